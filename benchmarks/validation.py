"""Cross-validation, "cv" and forecasts beside their peers, on simulated data."""

import warnings

import numpy as np
import pandas as pd
from scipy.optimize import curve_fit
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.model_selection import GridSearchCV, LeaveOneOut, PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer
from statsmodels.tsa.api import VAR, AutoReg
from timing import best_time, heading, race, row

import symfit_dsl as sf

TARGET = 2
random = np.random.default_rng(0)


class Saturation(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.params_ = curve_fit(self.curve, X[:, 0], y, p0=[1, 1])[0]
        return self

    def predict(self, X):
        return self.curve(X[:, 0], *self.params_)

    @staticmethod
    def curve(x, top, half):
        return top * x / (half + x)


def folded(work, formula, estimator, X, y, **options):
    data = {f"x{j}": np.ascontiguousarray(column) for j, column in enumerate(X.T)} | {"y": y}
    labels = random.permutation(len(y)) % 10
    race(
        f"10 folds, {work}, {len(y):,} rows",
        "cross_val_predict",
        lambda: cross_val_predict(estimator, X, y, cv=PredefinedSplit(labels)),
        lambda: sf.cross_validate(formula, data, labels, **options).predictions,
        TARGET,
    )


def linear(rows):
    X = random.normal(size=(rows, 10))
    return X, X @ np.arange(10) + random.normal(size=rows)


def wave(rows):
    X = random.uniform(0, 10, (rows, 1))
    return X, np.sin(X[:, 0]) + 0.2 * random.normal(size=rows)


def folds():
    for rows in (200, 2000, 200_000):
        folded("10 inputs", "y ~ .", LinearRegression(), *linear(rows))
    spline = SplineTransformer(8, knots="quantile", extrapolation="continue", include_bias=False)
    for rows in (200, 2000, 100_000):
        pipeline = make_pipeline(spline, LinearRegression())
        folded("spline", "y ~ spline(x0, knots=6)", pipeline, *wave(rows))
    for rows in (200, 2000, 200_000):
        X = random.uniform(0, 10, (rows, 1))
        y = Saturation.curve(X[:, 0], 2, 1.5) + 0.1 * random.normal(size=rows)
        start = {"top": 1, "half": 1}
        folded("nonlinear", "y = top*x0/(half + x0)", Saturation(), X, y, start=start)


def one_at_a_time(rows):
    X, y = linear(rows)
    data = pd.DataFrame(X).add_prefix("x").assign(y=y)
    ridge = RidgeCV([1e-9], store_cv_results=True, scoring="neg_mean_squared_error")
    peers = {"RidgeCV at one alpha": lambda: ridge.fit(X, y).cv_results_[:, 0]}
    if rows <= 200:
        peers["cross_val_predict"] = lambda: cross_val_predict(
            LinearRegression(), X, y, cv=LeaveOneOut()
        )
    for peer, call in peers.items():
        work = f"Leave one out, 10 inputs, {rows:,} rows"
        race(work, peer, call, lambda: sf.cross_validate("y ~ .", data, "loo").predictions, TARGET)


def degree(rows):
    X, y = wave(rows)
    pipeline = make_pipeline(PolynomialFeatures(), LinearRegression())
    grid = GridSearchCV(pipeline, {"polynomialfeatures__degree": range(1, 13)}, cv=5)
    theirs, search = best_time(lambda: grid.fit(X / 5 - 1, y), 0)
    ours, fit = best_time(lambda: sf.fit('y ~ poly(x, "cv")', {"x": X[:, 0], "y": y}))
    chosen = f"degree {len(fit.params) - 1} beside {next(iter(search.best_params_.values()))}"
    row(f"Choosing a degree, {rows:,} rows", "GridSearchCV, 5 folds", theirs, ours, TARGET, chosen)


def forecasts(steps):
    values = np.zeros((500, 2))
    for i in range(2, len(values)):
        values[i] = 1 + 0.6 * values[i - 1] - 0.2 * values[i - 2, ::-1] + random.normal(size=2)
    data = pd.DataFrame(values, columns=["y", "z"])
    one, theirs = sf.fit("y ~ lag(y, 1) + lag(y, 2)", data), AutoReg(values[:, 0], 2).fit()
    race(
        f"Forecast of {steps:,} steps",
        "AutoReg",
        lambda: theirs.forecast(steps),
        lambda: one.forecast(steps),
        TARGET,
    )
    two = sf.fit("[y, z] ~ lag(y, 1) + lag(z, 1) + lag(y, 2) + lag(z, 2)", data)
    both = VAR(values).fit(2)
    race(
        f"Forecast of {steps:,} steps, two responses",
        "VAR",
        lambda: both.forecast(values[-2:], steps).T,
        lambda: two.forecast(steps).T,
        TARGET,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    heading()
    folds()
    for size in (200, 2000, 200_000):
        one_at_a_time(size)
    for size in (200, 2000, 50_000):
        degree(size)
    for size in (20, 200, 5000):
        forecasts(size)

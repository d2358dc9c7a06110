"""The other calls and interfaces, each beside the peer that users would otherwise reach for."""

import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import lmfit
import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
import statsmodels.formula.api as smf
from linear import OURS, THEIRS, simulate
from nonlinear import DECAY, decay, decay_jacobian
from nonlinear import simulate as simulate_curve
from scipy.optimize import curve_fit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures
from timing import alone, heading, race

import symfit_dsl as sf
from symfit_dsl.sklearn import FormulaRegressor

TARGET = 2
PLAIN = "y ~ g + T + S + pH"


def inference(rows):
    data = simulate(rows).astype({"g": "category"})
    theirs, ours = smf.ols(THEIRS, data).fit(), sf.fit(OURS, data)
    plain = smf.ols(PLAIN, data).fit(), sf.fit(PLAIN, data)
    jobs = {
        "Fit with HC3 errors": (
            lambda: smf.ols(THEIRS, data).fit(cov_type="HC3").bse,
            lambda: sf.fit(OURS, data, cov="HC3").stderr,
        ),
        "Fit with Huber's loss": (
            lambda: smf.rlm(THEIRS, data).fit().params,
            lambda: sf.fit(OURS, data, loss="huber").params,
        ),
        "Prediction intervals": (
            lambda: theirs.get_prediction(data).conf_int(obs=True).T,
            lambda: ours.interval(data, kind="prediction"),
        ),
        "Type II tests": (
            lambda: sm.stats.anova_lm(plain[0], typ=2).F[:-1],
            lambda: [test.F for test in plain[1].anova().values()],
        ),
        "Fit and check the residuals": (
            lambda: diagnosed(smf.ols(THEIRS, data).fit()),
            lambda: (fit := sf.fit(OURS, data), fit.check())[0].params,
        ),
        "Fit and print the summary": (
            lambda: summarised(smf.ols(THEIRS, data).fit()),
            lambda: summarised(sf.fit(OURS, data)),
        ),
    }
    for work, (their_call, our_call) in jobs.items():
        race(f"{work}, {rows:,} rows", "statsmodels", their_call, our_call, TARGET)


def diagnosed(fit):
    """The nearest that statsmodels has to check()."""
    fit.get_influence().cooks_distance  # noqa: B018
    sm.stats.het_breuschpagan(fit.resid, fit.model.exog)
    sm.stats.durbin_watson(fit.resid)
    sm.stats.linear_reset(fit, power=2)
    return fit.params


def tables(rows):
    """A formula that is new each time has to be parsed and compiled."""
    text, knots = simulate(rows), itertools.count(1)
    kinds = {
        "pandas, text": (text, text),
        "pandas, categorical": 2 * (text.astype({"g": "category"}),),
        "Polars, text": (text, pl.from_pandas(text)),
        "Polars, categorical": (
            text.astype({"g": "category"}),
            pl.from_pandas(text).cast({"g": pl.Categorical}),
        ),
    }
    for kind, (theirs, ours) in kinds.items():
        race(
            f"Fit, then intervals, {rows:,} rows, {kind}",
            "statsmodels",
            lambda data=theirs: smf.ols(THEIRS, data).fit().get_prediction(data).conf_int().T,
            lambda data=ours: sf.fit(OURS, data).interval(data),
            TARGET,
        )

    def fresh(formula):
        return formula.replace("(pH", f"(pH + {next(knots)}")

    race(
        f"First fit of a formula, {rows:,} rows",
        "statsmodels",
        lambda: smf.ols(fresh(THEIRS), text).fit().params,
        lambda: sf.fit(fresh(OURS), text).params,
        TARGET,
    )


def storage(folder):
    data, path, pickled = simulate(200), Path(folder, "fit.json"), Path(folder, "fit.pickle")
    theirs, ours = smf.ols(THEIRS, data).fit(), sf.fit(OURS, data)
    ours.save(path)
    theirs.save(pickled)
    race(
        "Load a fit and predict, 200 rows",
        "statsmodels",
        lambda: sm.load(pickled).predict(data),
        lambda: sf.load(path).predict(data),
        TARGET,
    )
    alone("Save that fit", lambda: ours.save(path))
    for knots in (4, 40):
        fit = sf.fit(OURS.replace("knots=4", f"knots={knots}"), data)
        alone(f"Export to C, {knots} knots", lambda fit=fit: fit.export("c"))


def corrections(rows):
    data = simulate_curve(decay, (3, 0.5, 1), rows)
    exact = sf.fit(DECAY, data, noise={"x": 0})
    calls = {
        "fit(noise=)": lambda: sf.fit(DECAY, data, noise={"x": 0.02}),
        "predict(noise=)": lambda: exact.predict(data, noise={"x": 0.1}),
        "debiased()": exact.debiased,
    }
    for name, call in calls.items():
        alone(f"`{name}`, {rows:,} rows", call)


def summarised(fit):
    str(fit.summary())
    return fit.params


def curves(rows):
    data, start = simulate_curve(decay, (3, 0.5, 1), rows), {"a": 2, "k": 1, "c": 0.5}
    theirs, ours = lmfit.Model(decay).fit(data["y"], x=data["x"], **start), sf.fit(DECAY, data)

    def their_profile():
        found = lmfit.conf_interval(theirs, theirs, sigmas=[0.95])
        return [(ends[0][1], ends[-1][1]) for ends in found.values()]

    def our_profile():
        return ours.confint(method="profile")

    race(f"Profile intervals, {rows:,} rows", "lmfit", their_profile, our_profile, TARGET)

    def their_bootstrap():
        draws, at = np.random.default_rng(0), list(theirs.best_values.values())
        samples = (ours.fitted + draws.choice(ours.residuals, rows) for _ in range(500))
        found = [curve_fit(decay, data["x"], y, at, jac=decay_jacobian)[0] for y in samples]
        return np.quantile(found, [0.025, 0.975], axis=0).T

    def our_bootstrap():
        return ours.confint(method="bootstrap", resamples=500)

    if rows <= 10_000:
        work = f"Bootstrap of 500 resamples, {rows:,} rows"
        race(work, "curve_fit loop", their_bootstrap, our_bootstrap, TARGET)


def estimator(rows):
    data = simulate(rows)
    inputs, y = data.drop(columns="y"), data.y
    columns = make_column_transformer(
        (OneHotEncoder(drop="first"), ["g"]),
        (PolynomialFeatures(2, include_bias=False), ["S", "pH"]),
    )
    theirs = make_pipeline(columns, LinearRegression())
    ours = FormulaRegressor("~ g + poly(S, pH, degree=2)")
    race(
        f"Estimator's fit and predict, {rows:,} rows",
        "scikit-learn",
        lambda: theirs.fit(inputs, y).predict(inputs),
        lambda: ours.fit(inputs, y).predict(inputs),
        TARGET,
    )


def files(rows, folder):
    path = Path(folder) / "table.csv"
    simulate(rows).round(4).to_csv(path, index=False)
    race(
        f"Fit a CSV file, {rows:,} rows",
        "pandas, statsmodels",
        lambda: smf.ols(THEIRS, pd.read_csv(path)).fit().params,
        lambda: sf.fit(OURS, path).params,
        TARGET,
    )
    script = "import sys, pandas, statsmodels.formula.api as smf"
    script += "; print(smf.ols(sys.argv[1], pandas.read_csv(sys.argv[2])).fit().summary())"

    def intercept(*arguments):
        printed = subprocess.check_output([sys.executable, *arguments, path], text=True)
        return float(printed.split("\nIntercept")[1].split()[0])

    race(
        f"The same from the command line, {rows:,} rows",
        "pandas, statsmodels",
        lambda: intercept("-c", script, THEIRS),
        lambda: intercept("-m", "symfit_dsl", "fit", OURS),
        TARGET,
        " ",
    )


def main():
    np.seterr(all="ignore")
    heading()
    with tempfile.TemporaryDirectory() as folder:
        for rows in (200, 2000, 100_000):
            inference(rows)
            curves(rows)
            estimator(rows)
            files(rows, folder)
            corrections(rows)
        for rows in (200, 2000):
            tables(rows)
        storage(folder)


if __name__ == "__main__":
    main()

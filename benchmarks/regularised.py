"""Ridge, the lasso, PCR and PLS beside scikit-learn, on simulated columns that share five causes.

Both sides get the same pandas table. For a cross-validated method, the last cell is our error on
new rows over the peer's. The peer has its default of 5 folds to our 10, and fewer candidates.
"""

import time
import warnings

import numpy as np
import pandas as pd
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNetCV, Lasso, LassoCV, LinearRegression, Ridge, RidgeCV
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from timing import best_time, heading, race, row

import symfit_dsl as sf

NEW_ROWS = 2000
MOST_COMPONENTS = 15


def simulate(rows, columns):
    random, count = np.random.default_rng(columns), rows + NEW_ROWS
    x = random.normal(size=(count, 5)) @ random.normal(size=(5, columns))
    x += random.normal(size=x.shape)
    x /= x.std(axis=0)
    y = x[:, :10] @ random.normal(size=10) + random.normal(size=count)
    table = pd.DataFrame(x).add_prefix("x").assign(y=y)
    return table[:rows].copy(), table[rows:]


def tuned_pls(x, y):
    """One fit for each fold gives every number of components, which is quicker than a grid."""
    errors, values, most = 0.0, x.to_numpy(), min(MOST_COMPONENTS, x.shape[1])
    for train, test in KFold(5).split(values):
        model = PLSRegression(most, scale=False).fit(values[train], y[train])
        running = (model.transform(values[test]) * model.y_loadings_).cumsum(axis=1)
        errors += np.square(running + (y[train].mean() - y[test])[:, None]).sum(axis=0)
    return PLSRegression(errors.argmin() + 1, scale=False).fit(x, y)


TUNED = [
    (sf.Ridge(), "RidgeCV, 10 alphas", lambda x, y: RidgeCV(np.logspace(-1, 4, 10)).fit(x, y)),
    (sf.Lasso(), "LassoCV", lambda x, y: LassoCV().fit(x, y)),
    (sf.Lasso(l1_ratio=0.5), "ElasticNetCV", lambda x, y: ElasticNetCV().fit(x, y)),
    (sf.PLS(), "PLSRegression by fold", tuned_pls),
]
FIXED = [
    (sf.Ridge(1, scale=False), "Ridge", Ridge(1)),
    (sf.Lasso(0.02, scale=False), "Lasso", Lasso(0.02, precompute=True)),
    (sf.PCR(5), "PCA and LinearRegression", make_pipeline(PCA(5), LinearRegression())),
    (sf.PLS(5), "PLSRegression", PLSRegression(5, scale=False)),
]


def compare(rows, columns):
    old, new = simulate(rows, columns)
    x, y, new_x = old.drop(columns="y"), old["y"].to_numpy(), new.drop(columns="y")
    fixed = [(method, name, model.fit) for method, name, model in FIXED]
    for method, peer, call in TUNED + fixed:
        theirs, model = best_time(lambda call=call: call(x, y), 0.3)
        ours, fit = best_time(lambda method=method: sf.fit("y ~ .", old, method=method), 0.3)
        found, expected = fit.predict(new, outside="allow"), model.predict(new_x)
        if (method, peer, call) in TUNED:
            own, other = (np.sqrt(np.mean((each - new["y"]) ** 2)) for each in (found, expected))
            difference = f"RMSE ratio {own / other:.3f}"
        else:
            difference = f"{np.abs(found - expected).max() / np.abs(expected).max():.0e}"
        row(f"{method}, {rows:,} x {columns:,}", peer, theirs, ours, 2, difference)


def predictions(rows):
    old, _ = simulate(rows, 100)
    x, fit = old.drop(columns="y"), sf.fit("y ~ .", old, method=sf.PLS(5))
    model = PLSRegression(5, scale=False).fit(x, old["y"])
    work = f"PLS(5) predict, {rows:,} x 100"
    race(work, "PLSRegression", lambda: model.predict(x), lambda: fit.predict(x), 2)


def first_call():
    old, _ = simulate(60, 1999)
    start = time.perf_counter()
    sf.fit("y ~ .", old, method=sf.PLS())
    row("PLS(), 60 x 1,999, first call", "", None, time.perf_counter() - start, "1 s", "")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    heading()
    for shape in [(100_000, 100), (10_000, 100), (300, 10), (60, 400), (60, 2000)]:
        compare(*shape)
    predictions(100_000)
    first_call()

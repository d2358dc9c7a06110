"""Design matrices, linear fits and predictions, beside formulaic and statsmodels."""

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import statsmodels.formula.api as smf
from timing import heading, race

import symfit_dsl as sf

OURS = "y ~ g + poly(T, 2) + T:S + spline(pH, knots=4)"
THEIRS = "y ~ g + T + I(T**2) + T:S + bs(pH, df=7)"


def simulate(rows):
    random = np.random.default_rng(rows)
    T, S, pH = random.uniform([[280], [0], [3]], [[360], [35], [10]], (3, rows))
    g = random.integers(5, size=rows)
    y = (
        20
        - 0.004 * (T - 325) ** 2
        + 0.0008 * T * S
        + 3 * np.sin(pH)
        + g
        + random.normal(0, 0.4, rows)
    )
    return pd.DataFrame({"y": y, "T": T, "S": S, "pH": pH, "g": np.array(list("abcde"))[g]})


def their_matrix(data):
    matrix = formulaic.Formula(THEIRS[3:], _ordering="none").get_model_matrix(data, output="numpy")
    return np.asarray(matrix).T


def their_fit(data):
    fit = smf.ols(THEIRS, data).fit()
    return fit.params, fit.bse


def our_fit(data):
    fit = sf.fit(OURS, data)
    return fit.params, fit.stderr


def main():
    heading()
    large, small = simulate(1_000_000), simulate(200)
    kinds = {
        "pandas, text factor": (large, large),
        "pandas, categorical": 2 * (large.astype({"g": "category"}),),
        "Polars, text factor": (large, pl.from_pandas(large)),
    }
    for kind, (theirs, ours) in kinds.items():
        race(
            f"Design matrix, 1e6 rows, {kind}",
            "formulaic",
            lambda data=theirs: their_matrix(data),
            lambda data=ours: sf.design_matrix(OURS[2:], data).T,
            3,
        )
        race(
            f"Fit with errors, 1e6 rows, {kind}",
            "statsmodels",
            lambda data=theirs: their_fit(data),
            lambda data=ours: our_fit(data),
            20,
        )
    race(
        "Repeated fit with errors, 200 rows",
        "statsmodels",
        lambda: their_fit(small),
        lambda: our_fit(small),
        10,
    )
    theirs, ours, one = smf.ols(THEIRS, small).fit(), sf.fit(OURS, small), small.head(1)
    race(
        "Predict one row", "statsmodels", lambda: theirs.predict(one), lambda: ours.predict(one), 20
    )


if __name__ == "__main__":
    main()

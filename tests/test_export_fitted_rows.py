"""In every target, an export gives `predict`'s value at each fitted row, also where that value
passes through an infinity or an underflow."""

import functools

import numpy as np
import pandas as pd
import pytest
from export_runners import RUNNERS
from numpy.testing import assert_allclose
from test_export_running import FORMULAS, UNDEFINED, Case, job, predicted, table

import symfit_dsl as sf

DOSE = np.r_[0, 0, np.geomspace(1e-4, 1e4, 9), 0.5, 2, 3, 5]
WIDE = np.r_[-3000, -900, -3, -2, -1, -0.5, 0, 0.5, 1, 2, 3, 40, 900, 3000, 5000]
COUNT = np.array([-7, -3, -2, -1, 0, 0, 1, 2, 3, 4, 5, 6, 7, 100_000, 2_000_000])
HILL = 20 + 70 / (1 + (DOSE / 2) ** 1.3)
SIGMOID = 5 * (1 + np.tanh(0.6 * WIDE))
HILL_START = {"c": 20, "d": 90, "e": 2, "b": 1.3}
# For each: the formula, its mean, and the start of a nonlinear fit.
EXTREME_MODELS = {
    "log of zero": ("y = c + (d - c)/(1 + exp(b*(log(dose) - log(e))))", HILL, HILL_START),
    "log10 of zero": ("y = c + (d - c)/(1 + 10^(b*(log10(dose) - e)))", HILL, HILL_START),
    "division by zero": ("y = d + (c - d)/(1 + (e/dose)^b)", HILL, HILL_START),
    "power of zero": ("y = c + (d - c)*e^b/(e^b + dose^b)", HILL, HILL_START),
    "negative power of zero": ("y = d + (c - d)/(1 + (dose/e)^-b)", HILL, HILL_START),
    "steep power": ("y ~ I(1/(1 + (dose/2)^120)) + I(1/(1 + (dose/3)^-90.5))", HILL, None),
    "overflow": ("y = a/(1 + exp(-r*(u - m)))", SIGMOID, {"a": 10, "r": 1.2, "m": 0}),
    "overflow of a power": ("y = a/(1 + 10^(-r*u))", SIGMOID, {"a": 10, "r": 0.5}),
    "double exponential": ("y = a*exp(-b*exp(-r*u))", SIGMOID, {"a": 10, "b": 0.7, "r": 0.8}),
    "overflow of cosh": ("y ~ I(1/cosh(u)^2) + expit(u) + tanh(sinh(u))", SIGMOID, None),
    "tail": ("y = a*exp(-(u - m)^2/s)", np.exp(-(WIDE**2) / 3), {"a": 1, "m": 0, "s": 3}),
    "power of a tail": ("y ~ I(exp(-abs(u)/2)^2) + I(2^(-u^2))", SIGMOID, None),
    "limits at infinity": (
        "y ~ atan(1/dose) + tanh(log(dose)) + exp(-1/dose) + I((1 + dose)^(1/dose))",
        HILL,
        None,
    ),
    "clipped infinity": ("y ~ max(log(dose), -3) + min(1/dose, 4) + sign(log(dose))", HILL, None),
    "compared infinity": ("y ~ I(log(dose) < -1) + where(1/dose > 3, dose, 2)", HILL, None),
    "special functions": ("y ~ erf(log(dose)) + erfc(1/dose) + I(1/gamma(dose))", HILL, None),
    "branch not taken": (
        "y ~ where(dose > 0, dose*log(dose), 0) + where(u == 0, 1, sin(1/u)) "
        "+ where(u < 0, 0, sqrt(u) + u^0.3) + where(abs(u) > 1, 0, asin(u))",
        SIGMOID,
        None,
    ),
    "negative bases": ("y ~ I(u^3/1e9) + I((-1)^count) + I(sign(u)^abs(count))", SIGMOID, None),
    "angle at the origin": ("y ~ atan2(u, abs(u)*count) + I(dose^(dose/1e4))", SIGMOID, None),
    "integers": ("y ~ I(count^3/1e18) + I(1/(2*count + 1)) + floor(count/2)", SIGMOID, None),
}
WITH_SPECIAL_FUNCTIONS = ("special", "special functions")


def fit_extreme_model(key):
    formula, mean, start = EXTREME_MODELS[key]
    y = mean + np.random.default_rng(2).normal(0, 0.003 * np.ptp(mean), len(mean))
    rows = pd.DataFrame({"dose": DOSE, "u": WIDE, "count": COUNT, "y": y})
    return sf.fit(formula, rows, start=start), rows


@functools.cache
def list_cases():
    rows = table(64, seed=4)
    formulas = FORMULAS | UNDEFINED | {"steps in time": "y ~ step(day, 6) + C(dose)"}
    cases = {key: predicted(sf.fit(formula, rows), rows) for key, formula in formulas.items()}
    cases |= {key: predicted(*fit_extreme_model(key)) for key in EXTREME_MODELS}
    for key in ("overflow", "overflow of a power", "double exponential", "tail"):
        fit, rows = fit_extreme_model(key)
        upper, lower = (fit.predict({"u": WIDE + step}, outside="allow") for step in (1e-5, -1e-5))
        slopes = (upper - lower) / 2e-5
        cases[f"gradient of {key}"] = Case(fit, rows[["u"]], slopes, {"what": "gradient"}, 1e-7)
    rows = table(64, seed=4).eval("dose = dose - 1")
    fit = sf.fit("y ~ C(dose) + I(x + 1/(1 + 2/dose)) + I(1/(z + x/dose))", rows)
    control = rows[rows.dose == 0]
    cases["level fixed at zero"] = predicted(fit, control)._replace(
        inputs=control[["x", "z"]], options={"at": {"dose": 0}}
    )
    return cases


@pytest.mark.parametrize("target", RUNNERS)
def test_an_export_equals_predict_at_each_fitted_row(target, tmp_path):
    cases = {
        key: case
        for key, case in list_cases().items()
        if target not in ("javascript", "sql") or key not in WITH_SPECIAL_FUNCTIONS
    }
    jobs = [job(f"model{i}", case, target) for i, case in enumerate(cases.values())]
    values = np.array(RUNNERS[target](jobs, tmp_path))
    ends = np.cumsum([case.expected.size for case in cases.values()])
    assert len(values) == ends[-1]
    for (key, case), actual in zip(cases.items(), np.split(values, ends[:-1]), strict=True):
        assert np.isfinite(case.expected).all(), key
        tolerance = max(case.tolerance, 1e-11) * np.abs(case.expected).max()
        assert_allclose(actual, case.expected.ravel(), rtol=0, atol=tolerance, err_msg=key)

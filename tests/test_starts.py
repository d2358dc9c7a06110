"""Fits without starting values, against SciPy started at the truth."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import exp, geomspace, linspace, log, pi, sin, sqrt
from numpy.testing import assert_allclose
from scipy.optimize import least_squares
from scipy.special import erf

import symfit_dsl as sf

pytestmark = pytest.mark.filterwarnings("error")

PEAK = "y = c + a*exp(-((x - m)/w)^2)"
X = linspace(0, 10, 60)
NOISE = np.random.default_rng(0).normal(0, 0.03, 60)
PEAKED = {"x": X, "y": 1 + 3 * exp(-(((X - 6) / 0.8) ** 2)) + NOISE}

CURVES = {
    "lactation": (
        "y = a*x^b*exp(-c*x)",
        lambda x, a, b, c: a * x**b * exp(-c * x),
        [20, 0.3, 0.004],
        linspace(5, 305, 20),
    ),
    "growth over calendar years": (
        "y = a*exp(k*x)",
        lambda x, a, k: a * exp(k * x),
        [4e-26, 0.03],
        linspace(1950, 2020, 15),
    ),
    "a front in time stamps": (
        "y = c + a*erf((x - m)/s)",
        lambda x, c, a, m, s: c + a * erf((x - m) / s),
        [3, 2, 1.7e9 + 400, 120],
        1.7e9 + linspace(0, 1000, 30),
    ),
    "nanomolar doses with a control": (
        "y = lo + (hi - lo)/(1 + (x/mid)^h)",
        lambda x, lo, hi, mid, h: lo + (hi - lo) / (1 + (x / mid) ** h),
        [5, 95, 3e-8, 1.3],
        np.r_[0, geomspace(1e-10, 1e-5, 11)],
    ),
    "Lennard-Jones in SI units": (
        "y = 4*eps*((s/x)^12 - (s/x)^6)",
        lambda x, eps, s: 4 * eps * ((s / x) ** 12 - (s / x) ** 6),
        [1.6e-21, 3.4e-10],
        linspace(3.3e-10, 8e-10, 25),
    ),
    "Vogel viscosity": (
        "y = A*exp(B/(x - T0))",
        lambda x, a, b, t0: a * exp(b / (x - t0)),
        [0.03, 500, 150],
        linspace(273, 373, 15),
    ),
    "tight binding": (
        "y = a*(P + x + K - sqrt((P + x + K)^2 - 4*P*x))",
        lambda x, a, p, k: a * (p + x + k - sqrt((p + x + k) ** 2 - 4 * p * x)),
        [0.3, 5, 0.5],
        linspace(0, 15, 16),
    ),
    "Fano line": (
        "y = b + a*(q*g + x - m)^2/(g^2 + (x - m)^2)",
        lambda x, b, a, q, g, m: b + a * (q * g + x - m) ** 2 / (g**2 + (x - m) ** 2),
        [1, 2, 1.5, 0.2, 60],
        linspace(58, 62, 60),
    ),
    "chirp": (
        "y = a*sin(w*x + c*x^2)",
        lambda x, a, w, c: a * sin(w * x + c * x**2),
        [2, 2, 0.15],
        linspace(0, 10, 120),
    ),
    "a singularity beside the data": (
        "y = a*log(x - c) + b",
        lambda x, a, c, b: a * log(x - c) + b,
        [2, 99.5, 1],
        linspace(100, 120, 20),
    ),
    "plateau": (
        "y = min(a + b*x, c)",
        lambda x, a, b, c: np.minimum(a + b * x, c),
        [1, 2, 9.1],
        linspace(0, 10, 16),
    ),
    "two inputs": (
        "y = V*x/(K*(1 + z/Ki) + x)",
        lambda x, v, k, ki: v * x / (k * (1 + np.resize([0, 10, 40], len(x)) / ki) + x),
        [500, 2e-3, 12],
        geomspace(2e-4, 5e-2, 18),
    ),
}


@pytest.mark.parametrize("noise", [0, 0.01, 0.04])
@pytest.mark.parametrize("name", CURVES)
def test_the_search_finds_the_best_fit(name, noise):
    formula, function, truth, x = CURVES[name]
    mean = function(x, *truth)
    y = mean + np.random.default_rng(1).normal(0, noise * mean.std(), len(x))
    with np.errstate(all="ignore"):
        best = least_squares(
            lambda ratios: (function(x, *(ratios * truth)) - y) / mean.std(), np.ones(len(truth))
        )
    fit = sf.fit(formula, {"x": x, "y": y, "z": np.resize([0, 10, 40], len(x))})
    misfit = np.sum((function(x, *fit.params.values()) - y) ** 2) / mean.var()
    assert misfit <= 2 * best.cost * (1 + 1e-6) + 1e-14


@pytest.mark.parametrize(
    "start",
    [
        {"a": 1},
        {"m": 5.5},
        {"a": 1, "c": 1, "m": 500, "w": 1},
        {"a": 0, "c": 0, "m": 0, "w": 0},
        {"a": 1e200, "c": 1, "m": 1, "w": 1},
    ],
)
def test_partial_and_hopeless_starts_are_made_good(start):
    fit = sf.fit(PEAK, PEAKED, start=start)
    assert_allclose(list(fit.params.values()), [1, 3, 6, 0.8], rtol=0.02)


def test_a_start_where_the_slope_vanishes_is_left():
    fit = sf.fit("y = a^2*x + c", {"x": X, "y": 4 * X + 1}, start={"a": 0, "c": 0})
    assert_allclose([fit.params["a"] ** 2, fit.params["c"]], [4, 1])


def test_a_given_start_chooses_between_equal_optima():
    table = {"x": X, "y": 3 * exp(-2 * X) + exp(-0.2 * X)}
    for start in ({"a": 2, "k": 3, "b": 2, "m": 0.1}, {"a": 2, "k": 0.1, "b": 2, "m": 3}):
        fit = sf.fit("y = a*exp(-k*x) + b*exp(-m*x)", table, start=start)
        assert fit.params["k"] == pytest.approx(2 if start["k"] == 3 else 0.2)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("formula", "y", "tidy"),
    [
        ("y = a*sin(w*x + p)", -2 * sin(3 * X + 1), [2, 3, 1 - pi]),
        ("y = a*exp(-k*x) + b*exp(-m*x)", 3 * exp(-2 * X) + exp(-0.2 * X), [1, 0.2, 3, 2]),
        ("y = a*tanh(k*x)", -2 * np.tanh(0.5 * X), [-2, 0.5]),
        (
            "y = a*exp(-((x - m)/w)^2) + b*exp(-((x - n)/v)^2)",
            3 * exp(-(((X - 7) / 0.5) ** 2)) + exp(-((X - 3) ** 2)),
            [1, 3, 1, 3, 7, 0.5],
        ),
    ],
)
def test_signs_order_and_phases_are_canonical(formula, y, tidy, seed):
    fit = sf.fit(formula, {"x": X, "y": y + NOISE / 10}, seed=seed)
    assert_allclose(list(fit.params.values()), tidy, rtol=0.02)
    assert fit.alternatives == []


@pytest.mark.parametrize("rate", [1, 4, 5.5])
def test_evenly_spaced_inputs_give_the_lowest_alias(rate):
    x = linspace(0, 10, 20)
    fit = sf.fit("y = a*sin(w*x + p)", {"x": x, "y": 2 * sin(rate * x + 1) + NOISE[:20]})
    assert fit.params["w"] == pytest.approx(rate, abs=0.01)


def test_an_optimum_about_as_good_is_an_alternative():
    x = linspace(0, 10, 20)
    y = x - 2 * np.maximum(x - 5, 0) + np.random.default_rng(16).normal(0, 1, 20)

    def least_at(m):
        return np.linalg.lstsq(np.column_stack([x**0, x, np.maximum(x - m, 0)]), y)[1].item()

    fit = sf.fit("y = a + b*x + c*max(x - m, 0)", {"x": x, "y": y})
    m = fit.alternatives[0]["m"]
    assert abs(m - fit.params["m"]) > 0.5
    assert fit.rss < least_at(m) < fit.rss + 4 * fit.sigma**2
    assert least_at(m) < min(least_at(m - 0.01), least_at(m + 0.01))


def test_the_search_is_deterministic():
    assert dict(sf.fit(PEAK, PEAKED).params) == dict(sf.fit(PEAK, PEAKED).params)


@settings(max_examples=15)
@given(st.floats(-30, 30), st.floats(-30, 30), st.floats(-1e4, 1e4))
def test_units_and_origin_do_not_matter(x_power, y_power, origin):
    wide, tall = 10**x_power, 10**y_power
    fit = sf.fit(PEAK, PEAKED)
    other = sf.fit(PEAK, {"x": (X + origin) * wide, "y": PEAKED["y"] * tall})
    units = np.array([tall, tall, wide, wide])
    restored = list(other.params.values()) / units - [0, 0, origin, 0]
    assert_allclose(restored, list(fit.params.values()), rtol=1e-6)
    assert_allclose(list(other.stderr.values()) / units, list(fit.stderr.values()), rtol=1e-5)


@settings(max_examples=10)
@given(st.permutations(range(60)))
def test_the_order_of_rows_does_not_matter(order):
    shuffled = sf.fit(PEAK, {name: values[order] for name, values in PEAKED.items()})
    assert dict(shuffled.params) == pytest.approx(dict(sf.fit(PEAK, PEAKED).params), rel=1e-8)

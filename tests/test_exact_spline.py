"""smooth(x, knots="all") against Reinsch's equations in high precision, and against SciPy."""

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from local_reference import spline_covariance
from numpy.testing import assert_allclose
from scipy.interpolate import make_smoothing_spline
from scipy.optimize import brentq, minimize_scalar

import symfit_dsl as sf
from symfit_dsl.solvers.kalman import posterior

FORMULA = 'y ~ smooth(x, knots="all")'


def simulated(rows, seed=0, frequency=6):
    rng = np.random.default_rng(seed)
    x, w = np.sort(rng.uniform(size=rows)), rng.uniform(0.3, 3, rows)
    return {"x": x, "w": w, "y": np.sin(frequency * x) + rng.normal(0, 0.2, rows) / np.sqrt(w)}


@pytest.mark.parametrize("penalty", [1e3, 1e-3, 1e-12])
def test_close_knots_lose_no_digits(penalty):
    rng = np.random.default_rng(0)
    x = np.sort([*rng.uniform(size=7), 0.5, 0.5 + 1e-10, 0.5 + 2e-10, 0.2, 0.2 + 1e-14, 0.0])
    w, y = rng.uniform(0.1, 3, 13), rng.normal(size=13)
    covariance, found = spline_covariance(x, w, penalty), posterior(x, y, w, penalty)
    assert_allclose(found.taylor[0], covariance @ (w * y), atol=1e-10)
    assert_allclose(found.own[0, 0], covariance.diagonal(), rtol=1e-10)


def test_df_gives_scipys_spline_and_the_bayesian_band():
    data = simulated(14)
    x, w, y = data.values()
    fit = sf.fit('y ~ smooth(x, knots="all", df=5)', data, sigma=w**-0.5)
    log = brentq(
        lambda log: w @ spline_covariance(x, w, np.exp(log)).diagonal() - 5, -12, 0, xtol=1e-7
    )
    spline, new = make_smoothing_spline(x, y, w, np.exp(log)), np.linspace(x[0], x[-1], 40)
    assert_allclose(fit.predict({"x": new}), spline(new), atol=1e-5)
    assert_allclose(fit.sensitivity({"x": new})["x"], spline(new, 1), atol=1e-4)
    # A knot of no weight changes nothing, and has the posterior of the walk there.
    knots = np.sort([*x, -1, 0.3, 0.55, 0.8, 2])
    weights = np.zeros(len(knots))
    weights[knots.searchsorted(x)] = w
    covariance = spline_covariance(knots, weights, np.exp(log))
    low, high = fit.interval({"x": knots}, level=0.6826894921, outside="allow")
    assert_allclose((high - low) / 2, np.sqrt(covariance.diagonal()), rtol=1e-4)
    assert_allclose((high + low) / 2, covariance[:, weights > 0] @ (w * y), atol=1e-4)


@pytest.mark.parametrize("method", ["reml", "gcv"])
@pytest.mark.parametrize("known", [False, True])
def test_smoothness_minimises_the_criterion_on_tied_rows(method, known):
    data = simulated(60)
    data["x"], w, y = np.round(data["x"] * 20) / 20, data["w"] * 25, data["y"]
    knots, places = np.unique(data["x"], return_inverse=True)
    totals, picks = np.bincount(places, w), np.eye(len(knots))[places]
    bending = np.linalg.inv(spline_covariance(knots, totals, 1)) - np.diag(totals)

    def judged(log):
        normal = np.diag(totals) + np.exp(log) * bending
        hat = picks @ np.linalg.solve(normal, picks.T * w)
        left, edf = y - hat @ y, np.trace(hat)
        if method == "gcv":
            return w @ left**2 + 2 * edf if known else w @ left**2 / (60 - edf) ** 2, edf
        least, logs = w @ (left * y), np.linalg.slogdet(normal)[1] - (len(knots) - 2) * log
        return (least if known else 58 * np.log(least)) + logs, edf

    best = minimize_scalar(lambda log: judged(log)[0], bounds=(-9, 2)).x
    fit = sf.fit(FORMULA, data, method=method, **{"sigma": w**-0.5} if known else {"weights": w})
    assert fit.edf == pytest.approx(judged(best)[1], abs=0.01)


@pytest.mark.parametrize("frequency, error", [(6, 0.012), (1500, 0.07)])
def test_many_rows_follow_slow_and_fast_curves(frequency, error):
    data = simulated(12_000, frequency=frequency)
    fit = sf.fit(FORMULA, data, weights="w")
    assert np.std(fit.fitted - np.sin(frequency * data["x"])) < error


def test_one_far_input_leaves_the_rest_as_smooth():
    data = simulated(300)
    plain = sf.fit(FORMULA, data)
    data["x"][-1] = 1e8
    assert_allclose(sf.fit(FORMULA, data).fitted[:250], plain.fitted[:250], atol=0.01)


@settings(max_examples=25, deadline=None)
@given(st.integers(-16, -8), st.integers(-6, 6), st.integers(0, 100))
def test_near_ties_act_as_ties_in_any_unit(closeness, unit, seed):
    data, rng = simulated(90, seed), np.random.default_rng(seed)
    data["x"] = np.round(data["x"] * 30) / 30
    moved = (data["x"] + 10.0**closeness * rng.uniform(size=90)) * 10.0**unit
    assert_allclose(
        sf.fit(FORMULA, data | {"x": moved}).fitted, sf.fit(FORMULA, data).fitted, atol=1e-3
    )


def test_equation_is_exact_for_few_knots_and_close_for_many():
    new = {"x": np.linspace(-0.5, 1.5, 4001)}
    for rows, options, close in (40, {}, 1e-10), (3000, {"tolerance": 1e-5}, 1e-5):
        fit = sf.fit(FORMULA, simulated(rows))
        function = sympy.lambdify(sympy.Symbol("x"), fit.equation(**options).rhs)
        assert_allclose(function(new["x"]), fit.predict(new, "allow"), atol=close, rtol=0)
    with pytest.raises(sf.ExportError, match="3,000 knots"):
        fit.equation()


@pytest.mark.parametrize(
    "terms, message",
    [
        ('w + smooth(x, knots="all")', "only term"),
        ('smooth(x, w, knots="all")', "one input"),
        ('smooth(x, knots="all", df=2)', "above 2"),
        ('smooth(x, knots="all", df=31)', "out of reach"),
        ('smooth(floor(3*x), knots="all")', "4 distinct"),
    ],
)
def test_refusals(terms, message):
    with pytest.raises(sf.SymfitError, match=message):
        sf.fit(f"y ~ {terms}", simulated(30))

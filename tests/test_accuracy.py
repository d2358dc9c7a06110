"""Twelve digits on ill-conditioned problems, against least squares in 150-digit arithmetic."""

import mpmath
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import symfit_dsl as sf


@pytest.fixture(autouse=True)
def many_digits():
    with mpmath.workdps(150):
        yield


def exact(rows, y, weights=None):
    """The coefficients, their standard errors and the fitted values."""
    roots = mpmath.diag([mpmath.sqrt(w) for w in weights or [1] * len(y)])
    design = mpmath.matrix(rows)
    left, right = roots * design, roots * mpmath.matrix(list(y))
    inverse = (left.T * left) ** -1
    params = inverse * (left.T * right)
    variance = mpmath.norm(right - left * params) ** 2 / (left.rows - left.cols)
    errors = [mpmath.sqrt(variance * inverse[i, i]) for i in range(left.cols)]
    return [np.array(list(each), dtype=float) for each in (params, errors, design * params)]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("low", "high", "degree", "noise"),
    [(-9, -3, 10, 0.01), (1990, 2020, 5, 0.1), (1e5, 3e6, 2, 1e-4), (1.7e9, 1.7e9 + 60, 3, 0.1)],
)
def test_polynomials(low, high, degree, noise, weighted, evaluate):
    rng = np.random.default_rng(degree)
    x = rng.uniform(low, high, 30)
    table = {"x": x, "y": np.sin(3 * (x - low) / (high - low)) + rng.normal(0, noise, 30)}
    weights = rng.uniform(0.1, 10, 30).tolist() if weighted else None
    powers = [[mpmath.mpf(value) ** k for k in range(degree + 1)] for value in x]
    params, errors, fitted = exact(powers, table["y"], weights)
    fit = sf.fit(f"y ~ poly(x, {degree})", table, weights=weights)
    assert_allclose(fit.params, params, rtol=1e-12)
    assert_allclose(fit.stderr, errors, rtol=1e-10)
    assert_allclose(fit.predict(table), fitted, atol=1e-11)
    assert_allclose(evaluate(fit.equation().rhs, table), fitted, atol=1e-11)


@pytest.mark.parametrize("noise", [0, 1e3, 1e7])
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ poly(x, 5)",
        "y ~ x + I(x^2) + I(x^3) + I(x^4) + I(x^5)",
        "y = a + b*x + c*x^2 + d*x^3 + f*x^4 + g*x^5",
    ],
)
def test_small_coefficients_under_a_large_response(formula, noise):
    x = np.arange(25.0)
    y = np.polyval(np.ones(6), x) + np.round(np.random.default_rng(0).normal(0, noise, 25))
    params, _, _ = exact(np.vander(x, 6, increasing=True).tolist(), y)
    assert_allclose(sf.fit(formula, {"x": x, "y": y}).params, params, rtol=1e-12)


def test_longleys_collinear_series():
    table = sm.datasets.longley.load_pandas().data
    params, errors, _ = exact(sm.add_constant(table.to_numpy()[:, 1:]).tolist(), table.TOTEMP)
    fit = sf.fit("TOTEMP ~ .", table)
    assert_allclose(fit.params, params, rtol=1e-12)
    assert_allclose(fit.stderr, errors, rtol=1e-11)


def test_a_polynomial_for_each_level_far_from_zero(data):
    table = data[:40].assign(x=data.x + 1e4)
    pairs = zip(table.x.map(mpmath.mpf), 1 * (table.h == "v"), strict=True)
    params, _, _ = exact([[1, x, x**2, v, x * v, x**2 * v] for x, v in pairs], table.y)
    assert_allclose(sf.fit("y ~ poly(x, 2)*h", table).params, params, rtol=1e-12)


def test_a_polynomial_with_a_power_missing(data):
    table = data[:40].assign(x=data.x + 100)
    params, _, _ = exact([[1, x**2, x**3, x**4] for x in map(mpmath.mpf, table.x)], table.y)
    assert_allclose(sf.fit("y ~ x^2 + x^3 + x^4", table).params, params, rtol=1e-12)

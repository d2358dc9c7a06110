"""Box's bias, Bates and Watts' curvatures and Hougaard's skewness."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import symfit_dsl as sf

SATURATION = "y = V*x/(K + x)"
SIMULATED = {
    "x": np.repeat([0.5, 1, 2, 4, 8, 16], 2),
    "y": np.array([1.6, 1.34, 3.21, 3.54, 5.57, 5.05, 6.39, 6.27, 8.37, 8.82, 9.03, 8.27]),
}


def values(named):
    return np.array(list(named.values()))


def by_differences(fit, table, roots):
    """Bias and skewness from the textbook formulas, on numerical derivatives of the curve."""
    at, steps = values(fit.params), np.diag(1e-3 * values(fit.stderr))

    def curve(move):
        params = dict(zip(fit.model.parameters, at + move, strict=True))
        return roots * fit.model.evaluate(table, params)

    def slope(function, step):
        return lambda move: (function(move + step) - function(move - step)) / (2 * step.max())

    first = np.array([slope(curve, a)(0) for a in steps])
    second = np.array([[slope(slope(curve, a), b)(0) for a in steps] for b in steps])
    inverse = np.linalg.inv(first @ first.T)
    bias = -(fit.sigma**2) / 2 * inverse @ first @ np.einsum("ab,abi->i", inverse, second)
    third = -3 * np.einsum("ja,jb,jc,ai,bci->j", inverse, inverse, inverse, first, second)
    return bias, fit.sigma * third / np.diag(inverse) ** 1.5


def test_curvature_matches_r():
    """The figures are from MASS::rms.curv on these rows."""
    curvature = sf.fit(SATURATION, SIMULATED).curvature()
    assert curvature.intrinsic == pytest.approx(0.09151384675, rel=1e-6)
    assert curvature.parameter_effects == pytest.approx(0.25325716014, rel=1e-6)


def test_only_parameter_effects_depend_on_the_parameters_chosen():
    plain = sf.fit(SATURATION, SIMULATED).curvature()
    other = sf.fit("y = x/(a + b*x)", SIMULATED).curvature()
    assert other.intrinsic == pytest.approx(plain.intrinsic, rel=1e-5)
    assert other.parameter_effects != pytest.approx(plain.parameter_effects, rel=0.05)


@pytest.mark.parametrize(
    "formula", [SATURATION, "y = a*x^b*z^c; a ~ g", "y = a*exp(k*x); k ~ poly(z,2)"]
)
@pytest.mark.parametrize("weights", [None, "w"])
def test_bias_and_skewness_match_finite_differences(data, formula, weights):
    fit = sf.fit(formula, data, weights=weights)
    bias, skewness = by_differences(fit, data, np.sqrt(data.w.to_numpy()) if weights else 1)
    assert values(fit.parameter_bias()) == pytest.approx(bias, abs=2e-3 * np.abs(bias).max())
    assert values(fit.skewness()) == pytest.approx(skewness, abs=1e-3)


def test_the_logarithm_of_a_mean_has_its_known_bias(data):
    fit = sf.fit("y = exp(a)", data)
    relative_error = data.y.sem() / data.y.mean()
    assert fit.parameter_bias()["a"] == pytest.approx(-(relative_error**2) / 2, rel=1e-5)
    assert fit.skewness()["a"] == pytest.approx(-3 * relative_error, rel=1e-5)
    assert fit.curvature().intrinsic == pytest.approx(0, abs=1e-8)


def test_the_bias_is_that_of_repeated_experiments():
    """To second order, the bias is σ²/2 times the sum of each row's second difference."""
    x, truth, step = SIMULATED["x"], {"V": 10, "K": 2}, 0.1
    curve = 10 * x / (2 + x)
    moves = step * np.vstack([np.eye(len(x)), -np.eye(len(x))])
    refits = [sf.fit(SATURATION, {"x": x, "y": curve + move}, start=truth) for move in moves]
    bends = sum(values(fit.params) - values(truth) for fit in refits) / step**2
    fit = sf.fit(SATURATION, {"x": x, "y": curve}, sigma=0.5)
    assert values(fit.parameter_bias()) == pytest.approx(0.5**2 / 2 * bends, rel=0.01)


@settings(max_examples=10)
@given(st.floats(1e-3, 1e3), st.floats(1e-3, 1e3))
def test_units_change_neither_curvature_nor_skewness(x_unit, y_unit):
    fit = sf.fit(SATURATION, SIMULATED)
    other = sf.fit(SATURATION, {"x": SIMULATED["x"] * x_unit, "y": SIMULATED["y"] * y_unit})
    assert other.curvature() == pytest.approx(fit.curvature(), rel=1e-4)
    assert values(other.skewness()) == pytest.approx(values(fit.skewness()), rel=1e-4)


def test_debiased_is_a_fit_at_the_corrected_estimates():
    fit = sf.fit(SATURATION, SIMULATED)
    debiased, (top, half) = fit.debiased(), values(fit.params) - values(fit.parameter_bias())
    assert values(debiased.params) == pytest.approx([top, half])
    assert values(debiased.stderr) == pytest.approx(values(fit.stderr))
    curve = top * SIMULATED["x"] / (half + SIMULATED["x"])
    assert debiased.predict(SIMULATED) == pytest.approx(curve)
    assert debiased.residuals == pytest.approx(SIMULATED["y"] - curve)
    with pytest.raises(sf.OptionError):
        debiased.debiased()


def test_a_linear_model_has_none(data):
    fit = sf.fit("y ~ poly(x,3) + g", data)
    assert fit.curvature() == (0, 0)
    assert not values(fit.parameter_bias()).any()
    assert not values(fit.skewness()).any()


def test_a_parameter_at_its_bound_counts_as_fixed():
    bias = sf.fit(f"{SATURATION}; V < 9", SIMULATED).parameter_bias()
    fixed = sf.fit(f"{SATURATION}; V = 9", SIMULATED).parameter_bias()
    assert np.isnan(bias["V"])
    assert bias["K"] == pytest.approx(fixed["K"], rel=1e-4)


@pytest.mark.parametrize(
    ("formula", "options"),
    [(SATURATION, {"loss": "huber"}), ("y = b*min(x, k)", {})],
)
def test_other_fits_are_refused(formula, options):
    fit = sf.fit(formula, SIMULATED, **options)
    for method in (fit.parameter_bias, fit.curvature, fit.skewness):
        with pytest.raises(sf.OptionError):
            method()

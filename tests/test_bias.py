"""Noise in new inputs. The truth is the mean over that noise, by Gauss-Hermite quadrature."""

import math

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import symfit_dsl as sf

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(24)
WEIGHTS /= WEIGHTS.sum()
AT, NOISE = (2.5, 1.3), {"x": 0.2, "z": 0.1}


def as_function(expression):
    function = sympy.lambdify(sympy.symbols("x z"), expression, ["scipy", "numpy"])
    return lambda x, z: function(x, z) + 0 * (x + z)


def mean_of(function):
    x, z = AT[0] + NOISE["x"] * NODES[:, None], AT[1] + NOISE["z"] * NODES
    return WEIGHTS @ function(x, z) @ WEIGHTS


def over_noise(predict, new, spread):
    """The mean of `predict` for each row, when its x is read with noise."""
    read = new.loc[new.index.repeat(len(NODES))].reset_index(drop=True)
    found = predict(read.assign(x=read.x + spread * np.tile(NODES, len(new))))
    return np.tensordot(found.reshape(len(new), len(NODES), *found.shape[1:]), WEIGHTS, (1, 0))


def test_the_circle():
    diameter, sigma = sympy.symbols("D sigma")
    assert sf.nonlinear_bias("pi*D^2/4", {"D": "sigma"}) == sympy.pi * sigma**2 / 4
    area = sf.debias("pi*D^2/4", {"D": "sigma"})
    assert sympy.expand(area - sympy.pi * (diameter**2 - sigma**2) / 4) == 0
    areas = [float(area.subs({diameter: reading, sigma: 0.2})) for reading in (1.8, 2.2)]
    assert np.mean(areas) == pytest.approx(math.pi)


@pytest.mark.parametrize(
    "text",
    [
        "x^5*z^4",
        "(x - 2*z)^6",
        "x^2*exp(x - 2*z)*sin(3*x + z)",
        "sin(x)^3*cos(x - z)^2",
        "2^x*z",
        "x^2/exp(x + z)",
        "x*cosh(x)*sinh(x + z)",
        "(1 - exp(-x))^3*z",
    ],
)
def test_exact_forms(text):
    plain = as_function(sympy.sympify(text))
    assert mean_of(as_function(sf.debias(text, NOISE))) == pytest.approx(plain(*AT), rel=1e-10)
    bias = as_function(sf.nonlinear_bias(text, NOISE))(*AT)
    assert bias == pytest.approx(mean_of(plain) - plain(*AT), rel=1e-9)


@pytest.mark.parametrize("text", ["x/z", "log(x)*z", "sqrt(x + z)", "exp(-x)/z"])
def test_each_order_leaves_less_bias(text):
    plain = as_function(sympy.sympify(text))
    forms = [plain, *(as_function(sf.debias(text, NOISE, order=order)) for order in (2, 4, 6))]
    left = np.abs([mean_of(form) - plain(*AT) for form in forms])
    assert (left[1:] < left[:-1] / 10).all()


@settings(max_examples=20)
@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(0, 6), st.integers(0, 4)), max_size=4))
def test_any_corrected_polynomial_is_right_on_average(terms):
    text = " + ".join(["x^7*z", *(f"({c})*x^{i}*z^{j}" for c, i, j in terms)])
    truth = as_function(sympy.sympify(text))(*AT)
    assert mean_of(as_function(sf.debias(text, NOISE))) == pytest.approx(truth, abs=1e-7)


def test_what_is_straight_in_each_input_has_no_bias():
    assert sf.nonlinear_bias("3*x - x*z", NOISE) == 0


@pytest.mark.parametrize(
    "text",
    ["abs(x)", "max(x, 1)", "where(x > 1, x, 0)", "floor(x)", "sqrt(2*(x - 1)^2)", "(x^4)^0.25"],
)
def test_kinks_are_refused(text):
    with pytest.raises(sf.FormulaError, match="kink"):
        sf.debias(text, {"x": 0.1})


@pytest.mark.parametrize(
    ("text", "bend"), [("sqrt(x^2 + 5)", 5 / 27), ("sqrt(x^4)", 2), ("sqrt(x*z^2)", -(2**-3.5))]
)
def test_a_smooth_root_of_a_square_is_no_kink(text, bend):
    bias = sf.nonlinear_bias(text, {"x": 0.1})
    assert float(bias.subs({"x": 2, "z": 1})) == pytest.approx(bend * 0.1**2 / 2)


def test_a_kink_in_an_exact_input_is_allowed():
    bias = sf.nonlinear_bias("abs(z)*x^2", {"x": 0.5, "z": 0})
    assert float(bias.subs("z", -4)) == 1


@pytest.mark.parametrize(
    ("noise", "order"), [({"x": -1}, 2), ({"x": math.nan}, 2), ({"q": 1}, 2), (1, 2), ({"x": 1}, 3)]
)
def test_bad_options(noise, order):
    with pytest.raises(sf.OptionError):
        sf.debias("x^2", noise, order=order)


@pytest.mark.parametrize(
    ("formula", "share_left"),
    [
        ("y ~ poly(x,4)*g", 1e-9),
        ("y ~ poly(x, z, degree=3, raw=False)", 1e-9),
        ("y ~ fourier(x, 2, period=5) + offset(x^2)", 1e-9),
        ("y ~ x^2 + step(z, knots=2)", 1e-9),
        ("[y, y2] ~ poly(x,3) + g", 1e-9),
        ("y = a*exp(x/2) + c; a ~ g", 1e-9),
        ("y = a*x^b; b ~ z", 0.02),
        ("y ~ spline(x, knots=1)*h", 0.1),
    ],
)
def test_predictions(data, new, evaluate, formula, share_left):
    fit, noise = sf.fit(formula, data, noise={"x": 0}), {"x": 0.1}
    truth = fit.predict(new)
    bias = over_noise(lambda read: fit.predict(read, "allow"), new, 0.1) - truth
    corrected = over_noise(lambda read: fit.predict(read, "allow", noise), new, 0.1)
    allowed = share_left * np.abs(bias).max()
    assert np.abs(corrected - truth).max() < allowed
    assert np.abs(fit.input_bias(new, noise) - bias).max() < allowed

    equations = fit.equation(noise=noise)
    equations = equations if isinstance(equations, list) else [equations]
    written = np.transpose([evaluate(each.rhs, new) for each in equations])
    assert written.reshape(truth.shape) == pytest.approx(fit.predict(new, noise=noise))


@pytest.mark.parametrize("back", ["mean", "median"])
def test_noise_is_removed_on_the_scale_that_is_asked_for(data, new, back):
    fit = sf.fit("log(y) ~ x + g", data, noise={"x": 0})
    corrected = over_noise(lambda read: fit.predict(read, "allow", {"x": 0.5}, back), new, 0.5)
    assert corrected == pytest.approx(fit.predict(new, back=back), rel=1e-10)


def test_noise_by_row_and_missing_rows(data):
    fit = sf.fit("y ~ poly(x,2)", data, noise={"x": 0})
    new = {"x": [2, math.nan, 3, 4], "s": np.array([0.1, math.nan, 0, 0.3])}
    wanted = fit.predict(new) - fit.params["x^2"] * new["s"] ** 2
    for noise in ("s", new["s"]):
        assert fit.predict(new, noise={"x": noise}) == pytest.approx(wanted, nan_ok=True)


def test_nothing_is_corrected_twice(data, new):
    plain = sf.fit("y ~ poly(x,2)", data)
    with pytest.raises(sf.OptionError, match="did not declare"):
        plain.predict(new, noise={"x": 0.1})
    with pytest.raises(sf.OptionError, match="did not declare"):
        plain.equation(noise={"x": 0.1})
    fit = sf.fit("y ~ poly(x,2)", data, noise={"x": 0.1})
    assert fit.predict(new) == pytest.approx(np.polyval(list(fit.params.values())[::-1], new.x))


@pytest.mark.parametrize("term", ["step(x, knots=2)", "spline(x, degree=1)", "abs(x - 3)"])
def test_a_fit_with_a_kink_is_refused(data, new, term):
    with pytest.raises(sf.OptionError, match="kink"):
        sf.fit(f"y ~ {term}", data, noise={"x": 0}).predict(new, noise={"x": 0.1})

"""Registered functions that SymPy cannot use, and registrations that change after a save."""

import math
import pickle

import numpy as np
import pytest
import scipy.optimize
import scipy.special
import sympy
from numpy.testing import assert_allclose, assert_array_equal

import symfit_dsl as sf
from symfit_dsl.terms import registry

pytestmark = pytest.mark.usefixtures("scratch_registry")

UNDEFINED = sympy.Function("undefined")
X = np.linspace(0.5, 6, 40)
DATA = {"x": X, "y": 3 * np.log1p(0.8 * X) + 0.01 * np.sin(40 * X)}


@pytest.mark.parametrize(
    ("definition", "advice"),
    [
        ({"symbolic": lambda x: np.log1p(x)}, "`symbolic`"),
        ({"symbolic": lambda x: math.log(x)}, "`symbolic`"),
        ({"symbolic": lambda x: x if x > 0 else 0}, "Piecewise"),
        ({"symbolic": lambda x: "log(x)"}, "`symbolic`"),
        ({"symbolic": lambda x: x > 1}, "`symbolic`"),
        ({"symbolic": lambda x: x + sympy.Symbol("v0")}, "v0, which is not an argument"),
        ({"symbolic": np.log1p}, "`numeric`"),
        ({"symbolic": math.log}, "`numeric`"),
        ({"symbolic": UNDEFINED}, "`numeric`"),
        ({"symbolic": UNDEFINED, "numeric": np.log1p}, "`partials`"),
        ({"symbolic": UNDEFINED, "numeric": np.log1p, "partials": lambda x: 1 / x}, "list"),
        ({"symbolic": sympy.log, "numeric": math.log}, "elementwise"),
    ],
)
def test_unusable_definition_says_what_to_supply(definition, advice):
    with pytest.raises(sf.SymfitError) as caught:
        sf.register_function("custom", **definition)
        sf.fit("y = a*custom(b*x)", DATA)
    assert "custom" in caught.value.message
    assert advice in caught.value.message


@pytest.mark.parametrize("symbolic", [UNDEFINED, lambda x: np.log1p(x)])
def test_function_that_sympy_lacks_fits_with_numeric_and_partials(tmp_path, symbolic):
    sf.register_function("custom", symbolic, np.log1p, lambda x: [1 / (1 + x)])
    sf.fit("y = a*custom(b*x)", DATA).save(tmp_path / "fit.json")
    fit = sf.load(tmp_path / "fit.json")
    assert "Parameters" in fit.summary()
    with pytest.raises(sf.ExportError):
        fit.export("c")
    expected, covariance = scipy.optimize.curve_fit(
        lambda x, a, b: a * np.log1p(b * x), X, DATA["y"]
    )
    assert_allclose(fit.params, expected, rtol=1e-6)
    assert_allclose(fit.cov, covariance, rtol=1e-4)


def test_constant_argument_needs_no_derivative():
    sf.register_function("bessel", sympy.besselj)
    slopes = sf.model("y = bessel(1, k*x)", DATA).jacobian_matrix(DATA, [0.7])
    assert_allclose(slopes[:, 0], X * scipy.special.jvp(1, 0.7 * X))


def test_complex_value_is_outside_the_domain():
    sf.register_function("lambert", sympy.LambertW)
    assert_allclose(sf.design_matrix("~ 0 + lambert(x)", {"x": [math.e]}), [[1]])
    with pytest.raises(sf.DataError, match="undefined"):
        sf.design_matrix("~ lambert(x)", {"x": [1, -2]})


@pytest.mark.parametrize(
    ("symbolic", "built_in"),
    [
        (lambda x: sympy.Max(x, 0), "max(x - m, 0)"),
        (lambda x: x * sympy.Heaviside(x), "max(x - m, 0)"),
        (lambda x: x * sympy.sign(x), "abs(x - m)"),
    ],
)
def test_kink_behaves_as_a_built_in_one(symbolic, built_in):
    sf.register_function("kink", symbolic)
    fit, expected = (sf.fit(f"y = c + b*x + a*{term}", DATA) for term in ("kink(x - m)", built_in))
    assert_allclose(fit.params, expected.params, rtol=1e-6)
    assert "Parameters" in fit.summary()
    with pytest.raises(sf.FormulaError, match="kink"):
        sf.debias("kink(x)", {"x": 0.1})


def define_term(exponent, column_count=1):
    class Powers(sf.Term):
        def __init__(self, x):
            self.inputs, self.width = (x,), column_count

        def columns(self, x):
            return [x ** (exponent + i) for i in range(column_count)]

    return Powers


@pytest.mark.parametrize(
    "formula", ["y = a*custom(b*x)", "y ~ custom(x)", "custom(y) ~ x", "y ~ x + (custom(x) > 1.2)"]
)
@pytest.mark.parametrize(
    "redefinition",
    [
        {"symbolic": lambda x: sympy.log(2 + x)},
        {"symbolic": lambda x, k: sympy.log(k + x)},
        {"symbolic": lambda x: sympy.log(1 + x), "numeric": np.sqrt},
    ],
)
def test_load_refuses_another_function(tmp_path, formula, redefinition):
    sf.register_function("custom", lambda x: sympy.log(1 + x))
    fit = sf.fit(formula, DATA)
    fit.save(path := tmp_path / "fit.json")
    sf.register_function("custom", **redefinition, replace=True)
    with pytest.raises(sf.DataError, match="custom is registered with another definition"):
        sf.load(path)

    sf.register_function("custom", lambda u: sympy.log(2 * u + 2) - sympy.log(2), replace=True)
    assert_allclose(sf.load(path).predict(DATA), fit.fitted)

    del registry.CALLABLE["custom"]
    with pytest.raises(sf.DataError, match="custom, which is not registered"):
        sf.load(path)


def test_load_detects_a_change_beyond_the_fitted_range(tmp_path):
    sf.register_function("custom", lambda x: sympy.Min(x, 100))
    sf.fit("y ~ custom(x)", DATA).save(path := tmp_path / "fit.json")
    sf.register_function("custom", lambda x: sympy.Min(x, 8), replace=True)
    with pytest.raises(sf.DataError, match="custom"):
        sf.load(path)


@pytest.mark.parametrize(
    "define",
    [
        lambda version: lambda x: sympy.Piecewise((-4 * version, sympy.Eq(x, 0)), (x, True)),
        lambda version: (
            lambda x: sympy.Piecewise((1, x > 6 if version == 1 else x >= 6), (0, True))
        ),
    ],
)
def test_load_detects_a_change_at_zero_or_at_an_integer(tmp_path, define):
    sf.register_function("custom", define(1))
    sf.fit("y ~ custom(x)", {"x": np.arange(40) % 13, "y": X}).save(path := tmp_path / "fit.json")
    sf.register_function("custom", define(2), replace=True)
    with pytest.raises(sf.DataError, match="custom"):
        sf.load(path)


def test_function_that_refuses_inputs_beyond_its_table_is_saved(tmp_path):
    def interpolate(x):
        if np.any(x < 0):
            raise ValueError("below the table")
        return np.sqrt(x)

    sf.register_function("custom", lambda x: sympy.sqrt(x), interpolate)
    fit = sf.fit("y ~ custom(x)", DATA)
    fit.save(path := tmp_path / "fit.json")
    assert_array_equal(sf.load(path).predict(DATA), fit.predict(DATA))


@pytest.mark.parametrize("redefinition", [define_term(3), define_term(2, column_count=2)])
@pytest.mark.parametrize("create", [sf.fit, sf.nonlinear_map])
def test_load_refuses_another_term(tmp_path, create, redefinition):
    sf.register_term("powers")(define_term(2))
    create("y " * (create is sf.fit) + "~ x + powers(x)", DATA).save(path := tmp_path / "fit.json")
    assert sf.load(path).n == 40
    sf.register_term("powers", replace=True)(redefinition)
    with pytest.raises(sf.DataError, match="powers"):
        sf.load(path)


def test_load_refuses_a_replaced_built_in(tmp_path):
    sf.fit("y ~ log(x)", DATA).save(path := tmp_path / "fit.json")
    sf.register_function("log", lambda x: sympy.log(x, 10), replace=True)
    with pytest.raises(sf.DataError, match="built-in log"):
        sf.load(path)


def test_load_checks_the_inner_terms_of_components(tmp_path):
    sf.register_function("custom", lambda t: t**2)
    sf.fit("y ~ x", DATA, method=sf.PLS(1, inner="t + custom(t)")).save(path := tmp_path / "f.json")
    assert sf.load(path).n == 40
    sf.register_function("custom", lambda t: t**3, replace=True)
    with pytest.raises(sf.DataError, match="custom"):
        sf.load(path)


def test_unpickling_refuses_another_function():
    sf.register_function("custom", lambda x: sympy.log(1 + x))
    pickled = pickle.dumps(sf.fit("y ~ custom(x)", DATA))
    assert pickle.loads(pickled).n == 40
    sf.register_function("custom", lambda x: sympy.log(2 + x), replace=True)
    with pytest.raises(sf.DataError, match="custom"):
        pickle.loads(pickled)

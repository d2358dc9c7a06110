"""The fitted equation as SymPy."""

import pickle

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose

import symfit_dsl as sf

x, y = sympy.symbols("x y")


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ poly(x, 2) + x:z + spline(w, knots=4)",
        "y ~ g*h*x",
        "y ~ C(g, Sum)*C(dose, Helmert) + flag",
        "y ~ 0 + g:spline(x, 1)",
        "y ~ ns(x, 2):ns(z, 2)",
        "y ~ step(x, 2)*z",
        "y ~ I(g == 'a'):x + (z > 2 & h != 'u')",
        "y ~ where(x > 2, log(x - 2), 0) + abs(z - 2) + offset(w)",
        "y = a + b*(x - 3)^2 + z",
        "y = a + b*x; a ~ g; b ~ ns(z, 2)",
    ],
)
def test_the_equation_equals_predict(data, new, evaluate, formula):
    fit = sf.fit(formula, data)
    equation = fit.equation()
    assert equation.lhs == y
    assert {symbol.name for symbol in equation.rhs.free_symbols} == set(fit.model.variables)
    assert_allclose(evaluate(equation.rhs, new), fit.predict(new, "allow"), rtol=1e-11)
    assert_allclose(
        evaluate(pickle.loads(pickle.dumps(equation)).rhs, new), fit.predict(new, "allow")
    )


def test_the_left_side_is_as_written(data):
    assert sf.fit("log(y) ~ x", data).equation().lhs.doit() == sympy.log(y)


def test_several_responses_give_a_list(data, new, evaluate):
    fit = sf.fit("[y, y2] ~ x + g", data)
    assert [str(equation.lhs) for equation in fit.equation()] == ["y", "y2"]
    assert_allclose([evaluate(e.rhs, new) for e in fit.equation()], fit.predict(new).T)


def test_expand_gives_the_reported_coefficients(data):
    fit = sf.fit("y ~ poly(x, 3)", data.assign(x=data.x + 2000))
    coefficients = sympy.Poly(fit.equation(expand=True).rhs, x).all_coeffs()
    assert_allclose(np.array(coefficients[::-1], dtype=float), fit.params, rtol=1e-15)


def test_digits_round_for_reading():
    fit = sf.fit("y ~ x", {"x": [0, 1, 2], "y": np.pi + np.e * np.arange(3)})
    assert str(fit.equation(digits=3).rhs) == "2.72*x + 3.14"


def test_at_fixes_a_factor(data, evaluate):
    fit = sf.fit("y ~ x*C(g, Sum)", data)
    right = fit.equation(at={"g": "c"}).rhs
    assert right.free_symbols == {x}
    assert_allclose(evaluate(right, data), fit.predict(data.assign(g="c")))
    with pytest.raises(sf.OptionError, match="not a level"):
        fit.equation(at={"g": "d"})


def test_a_dropped_column_is_left_out(data, evaluate):
    fit = sf.fit("y ~ x + z", data.assign(z=2 * data.x), aliased="drop")
    assert fit.equation().rhs.free_symbols == {x}
    assert_allclose(evaluate(fit.equation().rhs, data), fit.fitted)


def test_at_fixes_every_use_of_a_factor(data):
    right = sf.fit("y ~ C(dose) + dose:x", data).equation(at={"dose": 2}).rhs
    assert right.free_symbols == {sympy.Symbol("x")}


def test_at_must_be_a_mapping(data):
    with pytest.raises(sf.OptionError):
        sf.fit("y ~ g", data).equation(at="a")


def test_a_constant_condition_inside_a_comparison(data):
    assert sympy.Symbol("z") in sf.model("y = a*x + b*(z == (0 < 0))", data).expr.free_symbols

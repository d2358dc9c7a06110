"""Which names are columns, parameters and definitions, and what a Model shows of them."""

import pickle

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose, assert_array_equal

import symfit_dsl as sf


def test_parameters_come_in_order_of_first_use(data):
    model = sf.model("y = top*z/(half + x) + base", data)
    assert model.parameters == ("top", "half", "base")
    assert model.variables == ("z", "x")


@pytest.mark.parametrize(
    "name", ["T", "S", "E", "I", "N", "C", "e", "lambda", "gamma", "exp", "θ", "p0", "v0", "a.b"]
)
def test_no_name_is_reserved(data, name):
    expected = np.polyfit(data.x, data.y, 1)
    as_column = sf.fit(f"y ~ {name}", {"y": data.y, name: data.x})
    assert as_column.params[name] == pytest.approx(expected[0])
    assert as_column.equation().rhs.free_symbols == {sympy.Symbol(name)}
    assert_allclose(sf.fit(f"y = {name}*x + base", data).params, expected)


def test_pi_is_the_constant_unless_it_is_a_column():
    assert sf.design_matrix("~ 0 + I(pi*x)", {"x": [2]}) == 2 * np.pi
    assert sf.design_matrix("~ 0 + I(pi*x)", {"x": [2], "pi": [3]}) == 6


def test_declaring_a_parameter_ignores_its_column(data):
    assert sf.model("y = a + z*x", data).parameters == ("a",)
    assert sf.model("y = a + z*x; z > 0", data, parameters=["z"]).parameters == ("a", "z")


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y = dosr*x", {"parameters": ["dosr"]}),
        ("y = dosr*x", {"start": {"dosr": 1}}),
        ("y = dosr*x; dosr > 0", {}),
    ],
)
def test_a_near_miss_of_a_column_can_be_declared(data, formula, options):
    slope = data.x @ data.y / (data.x @ data.x)
    assert sf.fit(formula, data, **options).params["dosr"] == pytest.approx(slope)


def test_definitions_are_written_out(data):
    model = sf.model("y = c0*exp(-k*x); k = A*exp(-Ea/(R*z)); R = 8.314", data)
    assert model.parameters == ("c0", "A", "Ea")
    expected = 2 * np.exp(-3 * np.exp(-5 / (8.314 * data.z)) * data.x)
    assert_allclose(model.evaluate(data, {"Ea": 5, "A": 3, "c0": 2}), expected)


def test_a_modelled_parameter_is_a_linear_model(data):
    equation = sf.fit("y = a + b*x; a ~ g; b ~ 0 + h", data)
    terms = sf.fit("y ~ g + h:x", data)
    assert list(equation.params) == ["a.Intercept", "a.g[b]", "a.g[c]", "b.h[u]", "b.h[v]"]
    assert_allclose(equation.params, terms.params)
    assert_allclose(equation.stderr, terms.stderr)


def test_an_unused_column_on_the_left_is_a_further_response(data):
    model = sf.model("y = a*x; y2 = a*z + b", data)
    assert model.responses == ("y", "y2")
    assert_allclose(model.evaluate(data, [2, 1]).T, [2 * data.x, 2 * data.z + 1])


@pytest.mark.parametrize(
    ("formula", "linear"),
    [
        ("y ~ spline(x)*h", True),
        ("y = a + b*log(x) + z", True),
        ("y = where(x > 2, a, b*x)", True),
        ("y = a*b*x", False),
        ("y = a*x^b", False),
        ("y = where(x > a, b, 0)", False),
    ],
)
def test_is_linear(data, formula, linear):
    assert sf.model(formula, data).is_linear is linear


def test_expr_and_jacobian_are_plain_sympy(data):
    model = sf.model("y = a*x/(b + x)", data)
    a, b, x = sympy.symbols("a b x")
    assert sympy.simplify(model.expr - a * x / (b + x)) == 0
    assert sympy.simplify(
        model.jacobian - sympy.Matrix([model.expr]).jacobian([a, b])
    ).is_zero_matrix


def test_jacobian_matrix_matches_finite_differences(data):
    model = sf.model("y = a*exp(-k*x) + z^p; a ~ h", data)
    at = np.array([2.0, 0.5, 0.3, 1.5])
    slopes = [
        (model.evaluate(data, at + step) - model.evaluate(data, at - step)) / 2e-6
        for step in 1e-6 * np.eye(4)
    ]
    assert_allclose(model.jacobian_matrix(data, at).T, slopes, atol=1e-7)


def test_a_model_pickles(data, new):
    model = sf.model("y ~ spline(x)*h + scale(z)", data)
    copy = pickle.loads(pickle.dumps(model))
    assert copy.parameters == model.parameters
    assert_array_equal(copy.design_matrix(new), model.design_matrix(new))

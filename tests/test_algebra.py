"""What the operators after ~ mean, and what the coefficients are called."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import symfit_dsl as sf


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("1", "Intercept"),
        ("z + x + z", "Intercept z x"),
        ("x:z + x", "Intercept x:z x"),
        ("x:z + z:x", "Intercept x:z"),
        ("0 + x", "x"),
        ("x - 1", "x"),
        ("-1 + x", "x"),
        ("0 + x + 1", "Intercept x"),
        ("x*z", "Intercept x z x:z"),
        ("x*z - z:x", "Intercept x z"),
        ("(x + z):w", "Intercept x:w z:w"),
        ("(x + z + w)^2", "Intercept x z w x:z x:w z:w"),
        ("(x + z)^5", "Intercept x z x:z"),
        ("x:x", "Intercept x^2"),
        ("x^-1 + x^0.5 + log(x)^2", "Intercept x^-1 x^0.5 log(x)^2"),
        ("(x:z)^2", "Intercept x^2:z^2"),
        ("x + poly(x, 2)", "Intercept x x^2"),
        ("x^2 + I(x*x)", "Intercept x^2"),
        ("poly(x, z, degree=2)", "Intercept x x^2 z x:z z^2"),
        ("g", "Intercept g[b] g[c]"),
        ("g^2", "Intercept g[b] g[c]"),
        ("flag", "Intercept flag[True]"),
        ("C(dose)", "Intercept C(dose)[2] C(dose)[4]"),
        ("C(dose, ref=2)", "Intercept C(dose)[1] C(dose)[4]"),
        ("0 + g + h", "g[a] g[b] g[c] h[v]"),
        ("g*h", "Intercept g[b] g[c] h[v] g[b]:h[v] g[c]:h[v]"),
        ("x:h", "Intercept x:h[u] x:h[v]"),
        ("x + x:h", "Intercept x x:h[v]"),
        ("h/x", "Intercept h[v] h[u]:x h[v]:x"),
        ("x %in% h", "Intercept x:h[u] x:h[v]"),
        ("spline(x, 1, 1)", "Intercept spline(x)[1] spline(x)[2]"),
        ("0 + spline(x, 1, 1) + h", "spline(x)[0] spline(x)[1] spline(x)[2] h[v]"),
        ("0 + h + spline(x, 1, 1)", "h[u] h[v] spline(x)[1] spline(x)[2]"),
        ("x + offset(z)", "Intercept x"),
        (". - g - h - y2 - dose", "Intercept x z w flag[True]"),
        ("u + x^p; u = x/z; p = 2", "Intercept u x^2"),
    ],
)
def test_coefficient_names(data, terms, names):
    assert list(sf.fit(f"y ~ {terms}", data).params) == names.split()


def test_powers_of_a_term_are_powers(data):
    x, z = data.x, data.z
    matrix = sf.design_matrix("~ 0 + x:x + x^-1 + log(x)^2 + (x:z)^2 + z^(1/3)", data)
    assert_allclose(matrix.T, [x**2, 1 / x, np.log(x) ** 2, (x * z) ** 2, np.cbrt(z)])


def test_the_dot_leaves_out_responses_and_what_options_use(data):
    table = data[["y", "y2", "x", "w"]]
    assert sf.fit("log(y) ~ .", table).model.variables == ("y2", "x", "w")
    assert sf.fit("[y, y2] ~ .", table, weights="w").model.variables == ("x",)
    assert sf.fit("y ~ .", table, sigma="1/sqrt(w)").model.variables == ("y2", "x")


def test_several_responses_prefix_their_coefficients(data):
    names = sf.model("[y, y2] ~ x", data).parameters
    assert names == ("y.Intercept", "y.x", "y2.Intercept", "y2.x")


def test_a_condition_is_a_factor(data):
    matrix = sf.design_matrix('~ (x > 3) + I(g == "a"):z', data)
    is_a = data.g == "a"
    assert_array_equal(matrix.T[1:], [data.x > 3, data.z * ~is_a, data.z * is_a])


@pytest.mark.parametrize(
    "terms",
    ["g:h", "0 + g:h", "g:h:flag", "x:g + x:h", "step(x, 2)*h", "step(x, 2):h", "ns(x, 2):h + h"],
)
def test_interactions_keep_full_rank(data, terms):
    matrix = sf.design_matrix(f"~ {terms}", data)
    assert np.linalg.matrix_rank(matrix) == matrix.shape[1]


def test_a_column_that_an_option_uses_may_be_removed_from_the_dot(data):
    assert sf.fit("y ~ . - w", data[["y", "x", "w"]], weights="w").model.variables == ("x",)

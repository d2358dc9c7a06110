"""A `Model`'s SymPy expressions, design matrix and offset agree with its values."""

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose

import symfit_dsl as sf


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x",
        "y ~ poly(x, 2) + x:z + spline(w, knots=2)",
        "y ~ log(x)*flag + offset(z)",
        "y = a*exp(-k*x); a ~ z",
        "y = a*`a.z`; a ~ z",
        "y ~ x + `beta[x]`",
    ],
)
def test_expr_and_jacobian_give_the_numeric_values(data, evaluate, formula):
    table = data.assign(**{"a.z": data.w, "beta[x]": data.w})
    model = sf.model(formula, table)
    symbols = model.parameter_symbols
    assert tuple(symbols) == model.parameters
    assert len(model.expr.free_symbols) == len(symbols) + len(model.variables)

    values = np.linspace(0.5, 1.5, len(symbols))
    inputs = table.assign(**dict(zip(map(str, symbols.values()), values, strict=True)))
    assert_allclose(evaluate(model.expr, inputs), model.evaluate(table, values))
    jacobian = [evaluate(entry, inputs) for entry in model.jacobian]
    assert_allclose(np.transpose(jacobian), model.jacobian_matrix(table, values), atol=1e-12)


def test_expr_prints_and_lambdifies_unambiguously(data):
    model = sf.model("y ~ x", data)
    assert str(model.expr) == "Intercept + beta[x]*x"
    assert sympy.lambdify([*model.parameter_symbols.values(), "x"], model.expr)(2, 3, 5) == 17


@pytest.mark.parametrize(
    "formula", ["y ~ x + offset(log(z))", "y = a + b*x + z^2", "y = a + b*x; a ~ offset(z)"]
)
def test_offset_completes_the_design_matrix(data, formula):
    with pytest.raises(sf.OptionError, match=r"offset\(data\)"):
        sf.design_matrix(formula, data)
    data.loc[3, "z"] = np.nan
    fit = sf.fit(formula, data)
    mean = fit.model.design_matrix(data) @ np.asarray(fit.params) + fit.model.offset(data)
    assert_allclose(mean, fit.fitted)


def test_offset_is_zero_by_default_and_refused_for_a_nonlinear_model(data):
    assert not sf.model("y ~ x", data).offset(data).any()
    with pytest.raises(sf.OptionError, match="linear"):
        sf.model("y = a*x^b", data).offset(data)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y = where(x <= 1, a*x, b/x)", {"a": 2, "b": 5}),
        ("y = where(x > 1, b*exp(-log(x)), a*x)", {"b": 5, "a": 2}),
        ("y = where(x <= 1, a*x, b/x^p)", {"a": 2, "b": 5, "p": 1}),
        ("y = a*where(x <= 1, x, 0) + where(x <= 1, 0, where(x < 9, b/x, 0))", {"a": 2, "b": 5}),
    ],
)
def test_where_ignores_a_singularity_in_the_other_branch(formula, expected):
    x = np.array([-1, -0.5, 0, 0.5, 1, 2, 3, 4, 6])
    table = {"x": x, "y": np.where(x <= 1, 2 * x, 5 / np.maximum(x, 1))}
    fit = sf.fit(formula, table)
    assert dict(fit.params) == pytest.approx(expected)
    assert_allclose(fit.predict(table), table["y"], atol=1e-7)
    assert_allclose(fit.sensitivity({"x": [0, 2]})["x"], [2, -5 / 4], rtol=1e-6)
    assert np.isfinite(fit.interval(table)).all()


def test_where_has_a_design_matrix_at_a_singularity():
    matrix = sf.design_matrix("y = where(x < 1, a, b/x)", {"x": [0, 2], "y": [1, 1]})
    assert_allclose(matrix, [[1, 0], [0, 0.5]])


@pytest.mark.parametrize(
    ("term", "column_count"),
    [
        ("s(x, z, k=15)", 16),
        ("s(x, z, k=30)", 30),
        ("s(x, z, k=4)", 9),
        ("s(x, z, w, k=50)", 48),
        ('s(x, z, k=20, bs="cc")', 20),
        ("s(x, z, k=[3, 5])", 15),
        ("s(x, k=15)", 15),
        ("te(x, z, k=4)", 16),
    ],
)
def test_k_of_s_counts_the_columns_of_the_surface(data, term, column_count):
    assert len(sf.model(f"y ~ {term}", data).parameters) == column_count

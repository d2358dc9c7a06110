"""What must hold for any formula."""

import contextlib
import itertools

import numpy as np
import pandas as pd
import patsy
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import symfit_dsl as sf


def crossed_table():
    rng = np.random.default_rng(6)
    cells = list(itertools.product("pq", "rst", "uv")) * 8
    table = pd.DataFrame(cells, columns=["a", "b", "c"])
    table[["x", "z", "w", "y"]] = rng.uniform(1, 3, (len(table), 4))
    return table


TABLE = crossed_table()
OPERATORS = ["+", "-", "*", "/", "^", "**", ":", "%in%", "<", "==", "&", "|"]


def expressions(leaves, operators, wrappers):
    return st.recursive(
        st.sampled_from(leaves),
        lambda inner: (
            st.tuples(inner, st.sampled_from(operators), inner).map(" ".join)
            | st.builds(str.format, st.sampled_from(wrappers), inner)
        ),
        max_leaves=8,
    )


def shape(node):
    """The tree without its places."""
    own = {k: v for k, v in vars(node).items() if k in ("name", "value", "operator", "operators")}
    return type(node), own, getattr(node, "function", None), [shape(c) for c in node.children]


@given(
    expressions(
        ["x", "θ.1", "`a b`", "`TRUE`", "2", "1.e-3", ".", "'q\\'\"'", "TRUE"],
        OPERATORS,
        ["({})", "-{}", "(!{})", "f({})", "f(x, k={})", "[{}, 1]"],
    )
)
@settings(max_examples=50)
def test_printing_and_parsing_keep_the_tree(text):
    formula = sf.parse(f"y ~ {text}")
    assert shape(sf.parse(str(formula)).statements[0]) == shape(formula.statements[0])


@given(
    st.sampled_from("~="),
    expressions(
        ["x", "z", "a", "k", "0", "1", "2", ".", "'p'"],
        OPERATORS,
        ["({})", "-{}", "I({})", "log({})", "C({})", "poly({}, 2)", "lag({})", "scale({})"],
    ),
)
@settings(max_examples=80)
def test_any_formula_compiles_or_raises_an_error_of_ours(operator, text):
    with contextlib.suppress(sf.SymfitError):
        model = sf.model(f"y {operator} {text}", TABLE)
        assert model.jacobian.shape == (1, len(model.parameters))


@given(st.lists(st.sampled_from("xy ~=+(),;`'\"\\#\n1.e²θ["), max_size=8))
def test_any_text_parses_or_is_refused_with_a_place(characters):
    text = "y ~ " + "".join(characters)
    try:
        formula = sf.parse(text)
    except sf.FormulaError as error:
        assert 0 <= error.span[0] <= error.span[1] <= len(text)
        assert "^" in str(error)
    else:
        assert sf.parse(str(formula)) == formula


products = st.lists(st.sampled_from("abcxz"), min_size=1, max_size=3, unique=True)
terms = st.builds(str.join, st.sampled_from(":*"), products)
formulas = st.builds(
    lambda intercept, parts: " + ".join([intercept, *parts]),
    st.sampled_from("01"),
    st.lists(terms, min_size=1, max_size=4),
)


@given(formulas)
@settings(max_examples=60)
def test_designs_have_full_rank_and_patsys_span(right):
    ours, theirs = sf.design_matrix(f"~ {right}", TABLE), patsy.dmatrix(right, TABLE)
    rank = np.linalg.matrix_rank
    assert ours.shape[1] == rank(ours) == rank(theirs) == rank(np.hstack([ours, theirs]))


@given(formulas)
@settings(max_examples=40)
def test_centring_does_not_show_in_the_coefficients(right):
    fit = sf.fit(f"y ~ {right} + x^2", TABLE)
    expected = np.linalg.lstsq(fit.model.design_matrix(TABLE), TABLE.y)[0]
    assert_allclose(fit.params, expected, atol=1e-8)


curves = st.sampled_from(["poly(x, 3)*a", "spline(x) + b", "ns(x, 3):z", "piecewise(x, 2) + z"])
equations = expressions(
    ["x", "z", "p", "q", "r", "2", "0.3"],
    ["+", "-", "*"],
    ["({})", "sin({})", "tanh({})", "exp(-({})^2)", "log(1 + ({})^2)", "p/(1 + ({})^2)", "x^({})"],
)


@given(equations, st.sampled_from(["", "; p ~ a", "; p ~ poly(w, 2)"]), st.integers(0, 1000))
@settings(max_examples=60)
def test_the_jacobian_matches_finite_differences(right, rest, seed):
    try:
        model = sf.model(f"y = p*z^2 + {right}{rest}", TABLE)
    except sf.FormulaError:  # such as a parameter that cancels
        reject()
    at = np.random.default_rng(seed).uniform(0.1, 0.4, len(model.parameters))
    rises = [
        model.evaluate(TABLE, at + h) - model.evaluate(TABLE, at - h)
        for h in 1e-6 * np.eye(len(at))
    ]
    assert_allclose(model.jacobian_matrix(TABLE, at), np.transpose(rises) / 2e-6, 1e-5, 1e-6)


pieces = ["poly({}, 3)", "spline({}, 2)", "log({})", "step({}, 2)", "smooth({}, k=5)", "scale({})"]
pieces += ["fourier({}, 1)", "ns({}, 2):a", "{}*b", "I(1/{})", "net({}, units=1)"]


@given(st.lists(st.sampled_from(pieces), min_size=3, max_size=3), st.sampled_from(["y", "log(y)"]))
@settings(max_examples=25)
def test_exported_and_loaded_fits_match_predict(tmp_path_factory, chosen, left):
    fit = sf.fit(f"{left} ~ " + " + ".join(map(str.format, chosen, "xzw")), TABLE)
    new = TABLE.assign(x=TABLE.x * 1.2, z=TABLE.z - 0.3)
    expected, namespace = fit.predict(new, "allow"), {}
    exec(fit.export("python"), namespace)
    exported = namespace["predict"](*(new[name].to_numpy() for name in fit.model.variables))
    assert_allclose(exported, expected, rtol=1e-9, atol=1e-11)
    fit.save(path := tmp_path_factory.mktemp("saved") / "fit.json")
    assert_array_equal(sf.load(path).predict(new, "allow"), expected)


@given(curves, st.integers(0, 1000))
@settings(max_examples=15)
def test_row_order_does_not_matter(right, seed):
    shuffled = TABLE.sample(frac=1, random_state=seed)
    fit, other = (sf.fit(f"y ~ {right}", t, weights="w", cov="HC3") for t in (TABLE, shuffled))
    assert_allclose(other.params, fit.params, rtol=1e-9)
    assert_allclose(other.stderr, fit.stderr, rtol=1e-9)
    assert_allclose(other.leverage, fit.leverage[shuffled.index], rtol=1e-9)


@given(curves, st.integers(-30, 30), st.integers(-30, 30), st.sampled_from([0, 273.15, -1e4]))
@settings(max_examples=30)
def test_units_do_not_matter(right, x_power, y_power, origin):
    converted = TABLE.assign(x=(TABLE.x + origin) * 10.0**x_power, y=TABLE.y * 10.0**y_power)
    fit, other = (sf.fit(f"y ~ {right}", table) for table in (TABLE, converted))
    assert_allclose(other.fitted, fit.fitted * 10.0**y_power, rtol=1e-8)
    assert_allclose(
        other.interval(converted), np.multiply(fit.interval(TABLE), 10.0**y_power), 1e-8
    )
    assert_allclose(other.r2, fit.r2, rtol=1e-7)

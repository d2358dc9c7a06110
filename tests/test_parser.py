"""Text to formulas, without data."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symfit_dsl as sf
from symfit_dsl.language.parser import grammar


def test_the_grammar_has_no_conflicts():
    assert grammar(strict=True).parse("y ~ x", start="formula").data == "formula"


@pytest.mark.parametrize(
    ("text", "tidy"),
    [
        ("y~x+z", "y ~ x + z"),
        ("~x", "~ x"),
        ("y ~ x**2", "y ~ x^2"),
        ("y ~ ((x))", "y ~ x"),
        ("y ~ (a+b):c", "y ~ (a + b):c"),
        ("y = a-(b-c)", "y = a - (b - c)"),
        ("y = (a^b)^c + a^(b^c)", "y = (a^b)^c + a^b^c"),
        ("y = (-a)^2 + -(a^2)", "y = (-a)^2 + -a^2"),
        ("y ~ x +\n  z", "y ~ x + z"),
        ("y ~ poly(x,\n 2\n)", "y ~ poly(x, 2)"),
        ("y ~ x + # first\n z # second", "y ~ x + z"),
        ("\n y = a*x\r\n\r\n a>0;;", "y = a*x; a > 0"),
        ("y ~ `x` + `flow rate` + `a``b`", "y ~ x + `flow rate` + `a``b`"),
        ("y ~ `a#b;c`", "y ~ `a#b;c`"),
        ("y ~ `TRUE`", "y ~ `TRUE`"),
        ("y ~ C(g, ref='a\"#')", 'y ~ C(g, ref="a\\"#")'),
        ('y ~ Q("flow rate")', "y ~ `flow rate`"),
        ("cbind(a, b) ~ np.log(x)", "[a, b] ~ log(x)"),
        ("y ~ bs(x, knots=c(1, 2))", "y ~ bs(x, knots=[1, 2])"),
        ("y ~ poly(x, 2, raw=TRUE)", "y ~ poly(x, 2, raw=True)"),
        ("y ~ poly(T, 2, raw=T)", "y ~ poly(T, 2, raw=True)"),
        ("y ~ C(g, contr.sum)", 'y ~ C(g, coding="sum")'),
        ("y ~ C(g, Treatment(reference='b'))", 'y ~ C(g, ref="b")'),
    ],
)
def test_tidy_form(text, tidy):
    assert str(sf.parse(text)) == tidy
    assert sf.parse(tidy) == sf.parse(text)
    assert hash(sf.parse(tidy)) == hash(sf.parse(text))


def test_names_come_in_order_of_first_use():
    formula = sf.parse("θ = a*exp(-k*Petal.Length) + a*`flow rate`; k > 0")
    assert formula.names == ("θ", "a", "k", "Petal.Length", "flow rate")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("-x^2", lambda x: -(x**2)),
        ("2^-x", lambda x: 2**-x),
        ("x^2^3", lambda x: x**8),
        ("8/x/2", lambda x: 4 / x),
        ("8/x*2", lambda x: 16 / x),
        ("8 - x - 2", lambda x: 6 - x),
        ("1.5e1*x + .5 + 2.", lambda x: 15 * x + 2.5),
        ("x*(1 < x < 3)", lambda x: x * (x == 2)),
        ("x*(!x > 2)", lambda x: x * (x <= 2)),
        ("x*(x == 1 | x > 1 & x > 2)", lambda x: x * (x != 2)),
        ("np.pi*x", lambda x: np.pi * x),
    ],
)
def test_precedence(written, meant):
    x = np.array([1.0, 2.0, 3.0])
    assert_allclose(sf.design_matrix(f"~ 0 + I({written})", {"x": x})[:, 0], meant(x))


def test_a_formula_pickles_and_stands_for_its_text(data):
    formula = pickle.loads(pickle.dumps(sf.parse("y ~ poly(x,2)")))
    assert formula == sf.parse("y ~ poly(x, 2)") != sf.parse("y ~ poly(x, 3)")
    assert sf.fit(formula, data).formula == formula


def test_formula_text_is_not_executed(data, tmp_path):
    target = tmp_path / "written"
    with pytest.raises(sf.FormulaError, match="no function 'open'"):
        sf.fit(f"y ~ I(open({str(target)!r}, 'w'))", data)
    assert not target.exists()


@pytest.mark.parametrize("text", ["y ~ `np.pi`", "y ~ np.np.log(x)"])
def test_module_prefixes_survive_printing(text):
    assert sf.parse(str(sf.parse(text))) == sf.parse(text)

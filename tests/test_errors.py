"""Refusals. In each formula, «…» marks the place that the error must underline."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symfit_dsl as sf

SYNTAX = [
    ("«»", "empty"),
    ("«x + z»", "response ~ terms"),
    ("y ~ x «+»", "must follow"),
    ("y ~ log«(»x", "never closed"),
    ("y ~ x«)»", "closes no bracket"),
    ("y ~ «`»flow rate", "never closed"),
    ("y ~ x «$» z", "Unexpected '$'"),
    ("y ~ x «~» z", "Unexpected '~'"),
    ("y ~ flow «rate»", "backticks"),
    ("y = 2«x»", "operator"),
    ("y ~ x«²»", "^2"),
    ("y = a «−» x", "Write -"),
    ("y ~ x\n«+ z»", "end the one before"),
    ("y ~ spline(x, knots=1, «knots»=2)", "twice"),
]
TERMS = [
    ("y ~ «1/x»", "I(1/x)"),
    ("y ~ w + «x/z»", "I(x/z)"),
    ("y ~ «(x - 1)^2»", "I((x - 1)^2)"),
    ("y ~ «2*x»", "I(2*x)"),
    ("y ~ «x^z»", "I(x^z)"),
    ("y ~ «x - z»", "I(x - z)"),
    ("«y + y2» ~ x", "[y, y2]"),
    ("«y + y2» ~ x", "I(y + y2)"),
    ("y ~ x + «2»", "not a term"),
    ("y ~ «0»", "no term"),
    ("y ~ «spline(x)^2»", "several columns"),
    ("y ~ «splin(x)»", "Did you mean 'spline'?"),
    ("y ~ «spline(x, knot=3)»", "Did you mean 'knots'?"),
    ("y ~ «spline(x, knots=2.5)»", "[2.5]"),
    ("y ~ «spline(x, degree=2, natural=True)»", "cubic"),
    ("y ~ «bs(x, df=6, knots=[2])»", "3 knots"),
    ("y ~ «poly(x)»", "poly(x, 2)"),
    ("y ~ «poly(x, 0)»", "whole number"),
    ("y ~ «fourier(x, 1, period=0)»", "above 0"),
    ("y ~ «lag(x, -1)»", "whole number"),
    ("y ~ «C(g, coding='effect')»", "'sum'"),
    ("y ~ «log(x, 2, 3)»", "too many"),
    ("y ~ log(«poly(x, 2)»)", "is a term"),
    ("y ~ I(«x:z»)", "multiply with *"),
    ("y ~ I(«x/0»)", "zero"),
    ("y ~ I(x*«log(-1)»)", "not a real number"),
    ("«log(y)» ~ y", "cannot also be an input"),
    ("«~ x»", "no response"),
    ("y ~ x; «a > 0»", "Bounds apply"),
]
EQUATIONS = [
    ("y = a*x; «x» = 2", "parameters=['x']"),
    ("y = a*x; «z» > 0", "parameters=['z']"),
    ("y = a*«dosr»", "'dose'"),
    ("y = a*«Dose»", "'dose'"),
    ("y = a*«e^x»", "exp(x)"),
    ("y = «a(x + 1)»", "a*(x + 1)"),
    ("«y = 2*x»", "no parameter"),
    ("y = a*k*x; k = 1; «k» = 2", "twice"),
    ("y = a*k*x; k = m; m = «k»", "itself"),
    ("y = a*x; «k = 2»", "neither used"),
    ("y = a*x; «b ~ g»", "not a parameter"),
    ("y = «a» - a + b*x", "cancels"),
    ("y = a + b*x; «a < b»", "one plain parameter"),
    ("y = a*x; a > 2; «a < 1»", "No value"),
    ("y = a*«spline(x)»", "f ~ spline(x)"),
]
DATA = [
    ("y ~ x + «doze»", "Did you mean 'dose'?"),
    ("«Y» ~ x", "Did you mean 'y'?"),
    ("y ~ «a»*exp(-k*x)", "y = a*exp(-k*x)"),
    ("y ~ log(«g»)", "should hold numbers"),
    ("«g» ~ x", "should hold numbers"),
    ("y = a*«g»", "a ~ g"),
    ("y ~ I(g == «'q'»)", "never 'q'"),
    ("y ~ «log(x - 2)»", "undefined"),
    ("y ~ exp(«log(x - 2)»)", "undefined"),
    ("y ~ I(«sqrt(x - 2)»^2)", "undefined"),
    ("«log(y - 7)» ~ x", "undefined"),
    ("y ~ spline(«log(x - 2)»)", "undefined"),
    ("y ~ I(«1/(dose - 1)»)", "infinite"),
    ("y ~ «spline(x, knots=[9])»", "no data for a knot at 9"),
    ("y ~ «poly(dose, 3, raw=False)»", "3 distinct values"),
]


@pytest.mark.parametrize(("marked", "words"), SYNTAX + TERMS + EQUATIONS)
def test_formula_errors(refused, marked, words):
    refused(marked, sf.FormulaError, words)


@pytest.mark.parametrize(("marked", "words"), DATA)
def test_data_errors(refused, marked, words):
    refused(marked, sf.DataError, words)


def test_a_column_takes_no_start(refused):
    refused("y = a*«x»", sf.FormulaError, "parameters=['x']", start={"x": 1})


def test_two_coefficients_cannot_share_a_name(refused, data):
    refused("y ~ «Intercept»", sf.FormulaError, "Two coefficients", data.assign(Intercept=data.x))


def test_bad_values_are_cited_by_their_row_in_the_table(refused, data):
    data.loc[[0, 1], "y"] = np.nan
    data.loc[[7, 20], "x"] = -1.0
    data.loc[5, "z"] = np.inf
    refused("y ~ «log(x)»", sf.DataError, "rows 7, 20", data)
    refused("y ~ x + «z»", sf.DataError, "'z' is infinite in row 5", data)
    refused("«y» ~ x", sf.DataError, "'y' is missing in rows 0, 1", data, missing="raise")


@pytest.mark.parametrize("kind", [object, str])
def test_a_stray_word_does_not_turn_numbers_into_a_factor(refused, data, kind):
    x = data.x.round(1).to_numpy().astype(kind)
    x[3] = "n/a"
    refused("y ~ «x»", sf.DataError, "'n/a' in row 3", {"y": data.y, "x": x})


def test_the_dot_refuses_a_column_of_identifiers(refused, data):
    table = data[["y", "x"]].assign(id=[f"s{i}" for i in range(len(data))])
    refused("y ~ «.»", sf.DataError, ". - id", table)
    assert sf.fit("y ~ . - id", table).model.variables == ("x",)


def test_an_error_underlines_its_line_and_pickles(data):
    with pytest.raises(sf.DataError) as caught:
        sf.fit("y ~ x +\n  doze +\n  z", data)
    assert str(caught.value).endswith("    y ~ x +\n      doze +\n      ^^^^\n      z")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"cov": "HC9"}, sf.OptionError, "'HC3'"),
        ({"missing": "keep"}, sf.OptionError, "'drop'"),
        ({"aliased": True}, sf.OptionError, "'raise'"),
        ({"weights": "w", "sigma": 1}, sf.OptionError, "either"),
        ({"sigma": 1, "cov": "HC0"}, sf.OptionError, "known"),
        ({"parameters": ["q"]}, sf.OptionError, "'q'"),
        ({"limits": {"depth": 3}}, sf.OptionError, "Limits"),
        ({"weights": "ww"}, sf.DataError, "Did you mean 'w'"),
        ({"weights": "g"}, sf.DataError, "numbers"),
        ({"weights": "x - 2"}, sf.DataError, "at least 0"),
        ({"weights": [1, 2]}, sf.DataError, "2 values"),
        ({"weights": 0}, sf.DataError, "No row"),
        ({"sigma": 0}, sf.DataError, "above 0"),
    ],
)
def test_bad_options(data, options, kind, words):
    with pytest.raises(kind, match=words):
        sf.fit("y ~ x", data, **options)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + (1 | dose)",
        "y ~ x + (z | dose)",
        "y ~ x + z | dose",
        "y ~ x & z",
        "y ~ x + (1 | g)",
    ],
)
def test_mixed_model_syntax_is_not_read_as_a_condition(data, formula):
    with pytest.raises(sf.FormulaError):
        sf.fit(formula, data)


def test_numbers_held_as_text_do_not_become_a_factor(data):
    with pytest.raises(sf.DataError):
        sf.fit("y ~ x", data.assign(x=data.x.round(1).astype(str)))


def test_each_removed_term_must_be_there(data):
    with pytest.raises(sf.FormulaError):
        sf.model("y ~ x*z - (x:z + w)", data)


def test_an_unquoted_level_is_told_to_take_quotes(data):
    with pytest.raises(sf.SymfitError, match='"b"'):
        sf.fit("y ~ C(g, ref=b)", data)


@pytest.mark.parametrize("terms", ["x + offset(z):g", "lag(C(dose), 1)"])
def test_a_term_formula_gets_no_advice_about_equations(data, terms):
    with pytest.raises(sf.FormulaError) as caught:
        sf.fit(f"y ~ {terms}", data)
    assert "In an equation" not in caught.value.message


def test_a_constant_expression_as_sigma(data):
    assert_allclose(
        sf.fit("y ~ x", data, sigma="1/2").stderr, sf.fit("y ~ x", data, sigma=0.5).stderr
    )


def test_swapped_arguments(data):
    with pytest.raises(sf.OptionError, match="formula comes first"):
        sf.fit(data, "y ~ x")


def test_a_middle_dot_is_not_part_of_a_name():
    with pytest.raises(sf.FormulaError, match=r"Write \* instead"):
        sf.parse("y = a·x")


def test_numpys_e_is_the_constant(data):
    found = sf.model("y = a*np.e**x", data).evaluate(data, {"a": 1})
    assert_allclose(found, np.exp(data.x))


def test_rs_way_to_change_the_reference_of_a_numeric_factor(data):
    level = data.dose.max()
    found = sf.design_matrix(f"~ relevel(factor(dose), ref={level})", data)
    assert_allclose(found, sf.design_matrix(f"~ C(dose, ref={level})", data))


def test_dependent_terms_of_a_modelled_parameter_are_named(data):
    with pytest.raises(sf.IdentifiabilityError, match=r"k\.twin\[b\] apart from k\.g\[b\]\..*drop"):
        sf.fit("y = a*x/(k + x); k ~ g + twin", data.assign(twin=data.g))

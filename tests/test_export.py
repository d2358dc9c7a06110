"""What exports say and refuse. `test_export_running` has them run by each language's tool."""

import contextlib
import pickle
import re
import sqlite3

import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sympy.parsing.latex import parse_latex

import symfit_dsl as sf
from symfit_dsl.export.code import TARGETS


def function(fit, **options):
    exec(fit.export("python", **options), namespace := {})
    return namespace["predict"]


def exactly(formula, curve, low=1.0, high=3.0, **options):
    x = np.linspace(low, high, 40)
    return sf.fit(formula, {"x": x, "y": curve(x)}, **options), x


@pytest.mark.parametrize("target", TARGETS)
def test_every_target_has_the_formula_the_range_and_all_the_digits(target):
    fit, _ = exactly("y ~ 0 + x", lambda x: x * np.pi, 1.25, 7.5)
    text = fit.export(target)
    assert "y ~ 0 + x" in text and "fitted from 1.25 to 7.5" in text
    assert repr(fit.params["x"]) in text
    assert re.search(r"3\.14(?!\d)", fit.export(target, digits=3))


def test_a_copy_of_a_fit_exports_the_same_text(data):
    fit = sf.fit("y ~ spline(x)*g + where(z > 2 & flag, w, 0)", data)
    copy = pickle.loads(pickle.dumps(fit))
    assert all(copy.export(target) == fit.export(target) for target in TARGETS)


@pytest.mark.parametrize(
    "arguments, options, words",
    [
        (["cobol"], {}, "cobol"),
        (["c", "my model"], {}, "my model"),
        (["c", None], {}, "None"),
        (["c", "exp"], {}, "exp"),
        (["python", "lambda"], {}, "lambda"),
        (["fortran", "SQRT"], {}, "SQRT"),
        (["c"], {"what": "hessian"}, "hessian"),
        (["c"], {"digit": 3}, "Did you mean 'digits'"),
        (["c"], {"solve_for": "x"}, "inverse"),
        (["c"], {"what": "inverse", "solve_for": "g"}, "'g'"),
    ],
)
def test_a_bad_option_is_named(data, arguments, options, words):
    with pytest.raises(sf.OptionError, match=words):
        sf.fit("y ~ x + g", data).export(*arguments, **options)


def test_a_gradient_needs_a_continuous_input(data):
    with pytest.raises(sf.ExportError, match="continuous"):
        sf.fit("y ~ g + flag", data).export("c", what="gradient")


def test_a_repeated_part_is_computed_once(data):
    assert sf.fit("y ~ g*log(x)", data).export("c").count(" log(x)") == 1


@pytest.mark.filterwarnings("error")
def test_python_is_quiet_in_the_tails_of_a_logistic():
    fit, _ = exactly("y = K/(1 + exp(-r*(x - m)))", lambda x: 5 / (1 + np.exp(6 - 3 * x)))
    assert_allclose(function(fit)([-1e6, 1e6]), [0, 5])
    fit, _ = exactly("y = K*expit(r*(x - m))", lambda x: 5 / (1 + np.exp(6 - 3 * x)))
    assert_allclose(function(fit, what="gradient")([-1e6, 1e6]), [0, 0])


def test_python_broadcasts_and_gives_a_float_for_scalars(data):
    fit = sf.fit("y ~ x*g", data)
    assert_allclose(function(fit)(data.x, "b"), fit.predict(data.assign(g="b")))
    assert isinstance(function(fit)(2, "b"), float)
    assert np.isnan(function(fit)(2, pd.array(["b", None], dtype="string"))).tolist() == [0, 1]


def test_small_arguments_of_log1p_and_expm1_keep_their_digits():
    for name in ("log1p", "expm1"):
        fit, x = exactly(f"y ~ 0 + {name}(x)", lambda x: 2 * x, 1e-12, 1e-11)
        assert_allclose(function(fit)(x), fit.predict({"x": x}), rtol=1e-14)


@pytest.mark.parametrize("row", [("", 1, 1), (2, "", 1), (2, 1, "no")])
def test_sql_does_not_read_text_as_zero(data, row):
    text = sf.fit("y ~ x + C(dose) + flag", data.assign(dose=data.dose - 1)).export("sql")
    query = f"SELECT {text} FROM (SELECT ? AS x, ? AS dose, ? AS flag)"
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        assert database.execute(query, row).fetchone() == (None,)
        assert database.execute(query, (2, 1, 1)).fetchone() != (None,)


@pytest.mark.parametrize(
    "terms", ["poly(x, 3) + x:z", "I(x/(1 + z)) + sqrt(x) + I(1/z^2)", "exp(-x^2/3) + log(z)"]
)
def test_latex_reads_back_as_the_same_function(data, evaluate, terms):
    fit = sf.fit(f"y ~ {terms}", data)
    layout = r"(?m)^%.*|\\(begin|end)\{aligned\}|\\\\|&|\\quad"
    right = re.sub(layout, "", fit.export("latex"))
    right = re.sub(r"\\ln\{(.*?)\}", r"\\ln\1", right.split("=")[1])
    # The parser is unsure how far a function's argument reaches, so each call is bracketed.
    right = re.sub(r"\\(ln|exp)\\left\(.*?\\right\)", r"(\g<0>)", right)
    parsed = parse_latex(" ".join(right.split()), backend="lark")
    assert_allclose(evaluate(parsed, data), fit.predict(data), rtol=1e-12)


def test_a_function_that_the_language_lacks_is_refused(data, scratch_registry):
    sf.register_function("bessel", lambda x: sympy.besselj(0, x))
    fit = sf.fit("y ~ bessel(x)", data)
    assert "J_{0}" in fit.export("latex")
    with pytest.raises(sf.ExportError, match="besselj"):
        fit.export("c")


def test_the_limits_of_excel_fortran_and_sql_are_kept(data):
    with pytest.raises(sf.ExportError, match="8,192"):
        sf.fit("y ~ spline(x, knots=60)", data).export("excel")
    with pytest.raises(sf.ExportError, match="trailing spaces"):
        sf.fit("y ~ h", data.replace({"h": {"v": "u "}})).export("fortran")
    nested = sf.fit("y ~ " + "max(log(" * 12 + "x" + ") + 2, z)" * 12, data)
    assert len(nested.export("c")) < 5000
    assert len(nested.export("sql")) < 10_000


@pytest.mark.parametrize(
    "formula, curve, low, high",
    [
        ("y ~ x", lambda x: 3 - 2 * x, 1, 3),
        ("y ~ log10(x)", np.log, 1, 3),
        ("y ~ sqrt(x)", np.sqrt, 0, 3),
        ("y ~ I(x^3)", lambda x: x**3, -2, 3),
        ("y ~ I(x^2)", lambda x: x**2, -3, -1),
        ("y ~ I(2^x)", np.exp2, 1, 3),
        ("y ~ abs(x)", np.abs, -3, -1),
        ("y ~ sin(x)", np.sin, 2, 4),
        ("y ~ atan(x)", np.arctan, -2, 4),
        ("y ~ poly(x, 2)", lambda x: (x - 4) ** 2, 1, 3),
        ("y ~ poly(x, 2)", lambda x: (x - 4) ** 2, 5, 8),
        ("y ~ poly(x, 2)", lambda x: x + 1e-13 * x**2, 1, 3),
        ("y ~ poly(x, 2)", lambda x: (x - 1e6 + 1) ** 2, 1e6, 1e6 + 3),
        ("y ~ poly(log(x), 2)", np.sqrt, 1, 3),
        ("y ~ x + I(1/x)", lambda x: x + 1 / x, 2, 3),
        ("y = a*x^b", lambda x: 2 * x**1.7, 1, 3),
        ("y = a*x^n/(k^n + x^n)", lambda x: 2 * x**2.5 / (3 + x**2.5), 0.2, 4),
        ("y = d + (a - d)/(1 + (x/c)^b)", lambda x: 1 + 4 / (1 + (x / 2) ** 1.5), 0.2, 9),
        ("y = a*exp(-b*exp(-c*x))", lambda x: 4 * np.exp(-3 * np.exp(-x)), 0, 5),
        ("y = a*exp(-k*(x - 2000))", lambda x: 4 * np.exp(-0.9 * (x - 2000)), 2000, 2005),
    ],
)
def test_the_inverse_gives_the_input_back(formula, curve, low, high):
    fit, x = exactly(formula, curve, low, high)
    got = function(fit, what="inverse")(fit.predict({"x": x}))
    assert_allclose(got[1:], x[1:], rtol=0, atol=1e-9 * (high - low))


@settings(max_examples=30)
@given(
    st.sampled_from(
        [
            "y = c + a*k^n/(k^n + x^n)",
            "y = c + a - a*x^n/(k^n + x^n)",
            "y = c + a/(1 + (x/k)^n)",
            "y = c + a - a/(1 + (k/x)^n)",
            "y = c + a/(1 + exp(n*(log(x) - log(k))))",
        ]
    ),
    st.floats(0.4, 4),
    st.integers(-9, 0),
)
def test_the_inverse_of_a_curve_that_starts_on_its_asymptote(formula, slope, log_midpoint):
    """The largest dose is 1000, so the curve can be flat over nearly all of the range."""
    midpoint = 10.0**log_midpoint
    x = np.r_[0, midpoint * np.geomspace(0.1, 10, 9), 1000]
    y = 7.3 + 81.9 / (1 + (x / midpoint) ** slope) + np.resize([0.01, -0.01], len(x))
    fit = sf.fit(formula, {"x": x, "y": y}, start={"c": 7, "a": 82, "k": midpoint, "n": slope})
    assert_allclose(function(fit, what="inverse")(fit.fitted[1:-1]), x[1:-1], rtol=1e-8)


def test_the_inverse_refuses_a_turn_in_the_lowest_decades_of_the_range():
    x = np.geomspace(1e-9, 1e3, 25)
    fit = sf.fit("y ~ poly(log(x), 2)", {"x": x, "y": np.log(x / 1e-7) ** 2})
    with pytest.raises(sf.ExportError, match="two solutions"):
        fit.export("python", what="inverse")


def test_the_inverse_has_no_value_for_a_reading_that_the_curve_never_gives():
    fit, _ = exactly("y ~ sqrt(x)", lambda x: 1 + np.sqrt(x))
    assert_allclose(function(fit, what="inverse")([0, 3]), [np.nan, 4])


def test_the_inverse_keeps_the_other_inputs_and_the_scale_of_the_left_side(data):
    fit = sf.fit("log(y) ~ x + z + g", data)
    assert "def predict(x, log_y, g):" in fit.export("python", what="inverse", solve_for="z")
    inverse = function(fit, what="inverse", solve_for="z")
    assert_allclose(inverse(data.x, fit.predict(data), data.g), data.z)
    rounded = function(fit, what="inverse", solve_for="z", digits=4)
    assert_allclose(rounded(data.x, fit.predict(data), data.g), data.z, rtol=0.02)


@pytest.mark.parametrize(
    "formula, words",
    [
        ("bowl ~ poly(x, 2)", "two solutions"),
        ("y ~ sin(x)", "two solutions"),
        ("y ~ poly(x, 3)", "closed form"),
        ("y ~ x + exp(x)", "closed form"),
        ("y ~ spline(x)", "closed form"),
        ("y ~ x + z", "solve_for"),
        ("y ~ g + C(dose)", "continuous"),
        ("[y, y2] ~ x", "one response"),
    ],
)
def test_an_inverse_is_refused_with_the_reason(data, formula, words):
    with pytest.raises(sf.ExportError, match=words):
        sf.fit(formula, data.assign(bowl=(data.x - 3) ** 2)).export("c", what="inverse")


def test_a_condition_on_a_value_that_depends_on_a_level(data):
    fit = sf.fit("y = a + b*(where(g == 'a', x, z) > 2.5)", data)
    exec(fit.export("python"), namespace := {})
    found = namespace["predict"](*(data[name].to_numpy() for name in fit.model.variables))
    assert found == pytest.approx(fit.predict(data), rel=1e-12)

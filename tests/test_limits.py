"""Formulas that would take for ever are refused, and large honest ones are not."""

import string

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symfit_dsl as sf

DOUBLING = "; ".join(f"k{i} = sin(k{i + 1})*cos(k{i + 1})" for i in range(18))


@pytest.mark.parametrize(
    ("marked", "limit"),
    [
        ("y ~ I(«9^9^9»*x)", "digits"),
        ("y ~ I(«(9*x)^387420489»)", "digits"),
        ("y ~ I(«1e999999999»*x)", "digits"),
        ("y ~ «spline(x, knots=1e9)»", "columns"),
        ("y ~ «fourier(x, 1e9)»", "columns"),
        ("y ~ «poly(x, z, w, degree=100)»", "columns"),
        ("y ~ «poly(x, 1e9)»", "degree"),
    ],
)
def test_the_error_marks_the_place_and_names_the_limit(refused, marked, limit):
    refused(marked, sf.LimitError, f"Limits({limit}=")


@pytest.mark.parametrize(
    ("formula", "limit"),
    [
        pytest.param("y ~ " + "(" * 10_000 + "x" + ")" * 10_000, "depth", id="brackets"),
        pytest.param("y = a*" + "-" * 5_000 + "x", "depth", id="signs"),
        pytest.param("y = " + "x^" * 2_000 + "a", "depth", id="powers"),
        pytest.param("y ~ x" + " + x" * 100_000, "length", id="length"),
        pytest.param(f"y = a*k0; {DOUBLING}; k18 = x", "size", id="definitions"),
        pytest.param("y ~ C(x):C(z):C(w)", "columns", id="levels"),
    ],
)
def test_runaway_formulas(data, formula, limit):
    with pytest.raises(sf.LimitError, match=f"Limits\\({limit}=") as caught:
        sf.fit(formula, data)
    assert len(str(caught.value)) < 1000


def test_crossing_many_columns_is_counted_before_it_is_expanded(refused):
    table = {name: [1.0, 2.0] for name in ["response", *string.ascii_lowercase]}
    refused("response ~ «.^6»", sf.LimitError, "columns", table)


def test_limits_can_be_lowered_and_raised(data):
    assert len(sf.model("y ~ poly(x, 3)", data).parameters) == 4
    with pytest.raises(sf.LimitError):
        sf.model("y ~ poly(x, 3)", data, limits=sf.Limits(degree=2))
    deep = "y ~ " + "(" * 70 + "x" + ")" * 70
    assert str(sf.parse(deep, limits=sf.Limits(depth=80))) == "y ~ x"


def test_limits_apply_to_the_expressions_of_options(data):
    with pytest.raises(sf.LimitError):
        sf.fit("y ~ x", data, weights="w*9^9^9")


@pytest.mark.parametrize("value", [0, -1, 2.5, "9"])
def test_a_limit_is_a_positive_whole_number(value):
    with pytest.raises(sf.OptionError, match="depth"):
        sf.Limits(depth=value)


def test_a_sum_of_a_thousand_terms():
    values = np.random.default_rng(0).normal(size=(1100, 3))
    table = {f"x{i}": column for i, column in enumerate(values)}
    assert_allclose(sf.design_matrix("~ 0 + " + " + ".join(table), table), values.T)


def test_a_raised_depth_limit_does_not_overflow_the_stack(data):
    with pytest.raises(sf.SymfitError):
        sf.model("y ~ " + "sin(" * 300 + "x" + ")" * 300, data, limits=sf.Limits(depth=1000))

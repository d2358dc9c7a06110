"""Tests of terms do not depend on whether a factor or a spline holds the intercept."""

import numpy as np
import pytest
import scipy.stats
import statsmodels.formula.api as smf
from conftest import simulate
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import symfit_dsl as sf

TERMS = [
    "g",
    "flag",
    "C(dose) + g",
    "g*h",
    "g:h",
    "x + g",
    "g*poly(x, 2)",
    "spline(x) + g",
    "ns(x, 3)",
    "piecewise(x, knots=2)",
    "step(x, knots=1):h",
]


def assert_same_tests(actual, expected):
    assert list(actual) == list(expected)
    assert_allclose(list(actual.values()), list(expected.values()), rtol=1e-4)


def get_summary_line(fit, label):
    return next(line for line in str(fit.summary()).splitlines() if line.startswith(label))


def test_cell_means_give_the_one_way_anova(data):
    expected = scipy.stats.f_oneway(*(group.y for _, group in data.groupby("g")))
    test = sf.fit("y ~ 0 + g", data).anova()["g"]
    assert_allclose([test.df, test.F, test.p], [2, expected.statistic, expected.pvalue])


@settings(max_examples=40)
@given(
    terms=st.sampled_from(TERMS),
    seed=st.integers(0, 100),
    options=st.sampled_from([{}, {"weights": "w"}, {"cov": "HC3"}]),
)
def test_linear_tests_do_not_depend_on_the_coding(terms, seed, options):
    data = simulate(90, seed)
    actual, expected = (sf.fit(f"y ~ {first} + {terms}", data, **options) for first in "01")
    assert_same_tests(actual.anova(), expected.anova())


@pytest.mark.parametrize("equation", ["y = a*z^b", "y = a + b*z"])
@pytest.mark.parametrize("terms", ["g", "g + h", "g:h", "g*x", "spline(x, knots=1)"])
def test_tests_of_a_modelled_parameter_do_not_depend_on_the_coding(data, equation, terms):
    actual, expected = (sf.fit(f"{equation}; b ~ {first} + {terms}", data) for first in "01")
    assert_same_tests(actual.anova(), expected.anova())


def test_several_responses_and_a_loaded_fit(data, tmp_path):
    sf.fit("[y, y2] ~ 0 + spline(x) + z", data).save(tmp_path / "fit.json")
    expected = sf.fit("[y, y2] ~ spline(x) + z", data).anova()
    assert_same_tests(sf.load(tmp_path / "fit.json").anova(), expected)


def test_a_basis_with_its_own_intercept(data):
    actual = sf.fit("y ~ 0 + bs(x, df=5, intercept=True)", data).anova()
    assert_same_tests(actual, sf.fit("y ~ bs(x, df=4)", data).anova())


def test_dropped_columns(data):
    data = data[(data.g != "b") | (data.h != "v")].assign(size=data.g.map({"a": 1, "b": 2, "c": 7}))
    actual, expected = (sf.fit(f"y ~ {first} + g:h", data, aliased="drop") for first in "01")
    assert_same_tests(actual.anova(), expected.anova())
    actual, expected = (sf.fit(f"y ~ {first} + size + g", data, aliased="drop") for first in "01")
    assert_allclose(actual.anova()["g"], expected.anova()["g"])
    assert actual.anova()["size"].df == 0


@pytest.mark.parametrize("term", ["g:x", "poly(x, 2)", "h:spline(x, knots=1)"])
def test_a_term_that_does_not_span_the_constant_is_tested_against_zero(data, term):
    fit = sf.fit(f"y ~ 0 + {term}", data)
    (test,) = fit.anova().values()
    assert_allclose([test.df, test.sum_sq], [len(fit.params), data.y @ data.y - fit.rss])


def test_summary_compares_cell_means_with_the_constant(data):
    fit, expected = sf.fit("y ~ 0 + g + z", data), smf.ols("y ~ 0 + g + z", data).fit()
    assert f"{expected.fvalue:.4g} on 3 and 86 " in get_summary_line(fit, "F ")
    assert f"{expected.rsquared:.6g} about the mean" in fit.summary()
    assert "about the mean" not in sf.fit("y ~ 0 + x + z", data).summary()
    assert fit.r2 == pytest.approx(1 - fit.rss / np.square(data.y).sum())

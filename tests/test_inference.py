"""Predictions, intervals, tests of terms and comparisons of fits."""

import numpy as np
import pytest
import scipy.stats
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.stats.anova import anova_lm

import symfit_dsl as sf


@pytest.mark.parametrize("kind", ["confidence", "prediction"])
@pytest.mark.parametrize("weighted", [False, True])
def test_intervals_match_statsmodels(data, new, kind, weighted):
    formula, weights = "y ~ bs(x, df=5) + g*z", "w" if weighted else None
    fit = sf.fit(formula, data, weights=weights)
    other = smf.wls(formula, data, weights=data.w if weighted else 1.0).fit()
    expected = other.get_prediction(new, weights=new.w if weighted else 1.0)
    band = fit.interval(new, kind, 0.9, weights=weights if kind == "prediction" else None)
    assert_allclose(fit.predict(new), expected.predicted_mean)
    assert_allclose(np.transpose(band), expected.conf_int(obs=kind == "prediction", alpha=0.1))


def test_with_known_sigma_intervals_are_normal(data):
    fit = sf.fit("y ~ 1", data, sigma=2)
    expected = scipy.stats.norm.interval(0.95, data.y.mean(), np.sqrt(4 / len(data) + 9))
    assert_allclose(np.ravel(fit.interval(data[:1], "prediction", sigma=3)), expected)


@pytest.mark.parametrize("option", ["weights", "sigma"])
def test_a_new_reading_needs_its_own_precision(data, new, option):
    with pytest.raises(sf.OptionError, match=f"{option}='w'"):
        sf.fit("y ~ x", data, **{option: "w"}).interval(new, "prediction")


@pytest.mark.parametrize("options", [{"level": 95}, {"kind": "band"}, {"outside": "clip"}])
def test_bad_interval_options(data, options):
    with pytest.raises(sf.OptionError, match=next(iter(options))):
        sf.fit("y ~ x", data).interval(data, **options)


@pytest.mark.filterwarnings("error")
def test_prediction_outside_the_fitted_range():
    fit = sf.fit("y ~ x", {"x": [1, 2, 3], "y": [2, 4, 6]})
    rows = {"x": [np.nan, 3, 4]}
    with pytest.warns(sf.ExtrapolationWarning, match="x is outside .* 1 to 3, in row 2") as caught:
        assert_allclose(fit.predict(rows), [np.nan, 6, 8])
    assert caught[0].filename == __file__
    assert_allclose(fit.predict(rows, outside="allow"), [np.nan, 6, 8])
    assert_allclose(fit.predict(rows, outside="nan"), [np.nan, 6, np.nan])
    assert_allclose(fit.interval(rows, outside="nan")[0], [np.nan, 6, np.nan])
    with pytest.raises(sf.DataError, match="outside"):
        fit.predict(rows, outside="raise")


def test_prediction_outside_a_functions_domain(data):
    with pytest.raises(sf.DataError, match=r"log\(x\) is undefined in row 1"):
        sf.fit("y ~ log(x)", data).predict({"x": [2, -1]}, outside="allow")


def test_in_range_sees_hidden_extrapolation(data):
    table = data.assign(z=data.x + 0.1 * data.z)
    fit = sf.fit("y ~ x + z + h", table)
    rows = {"x": [3, 2, 9, np.nan, 3], "z": [3.2, 4, 9.2, 3, 3.2], "h": list("uuuuq")}
    assert_array_equal(fit.in_range(rows), [True, False, False, False, False])
    assert fit.in_range(table).all()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("terms", ["x + z + g", "g*h", "g*x + z", "x*z*h", "bs(x, df=4)*h"])
def test_anova_is_type_two(data, terms, weighted):
    weights = data.w if weighted else 1.0
    expected = anova_lm(smf.wls(f"y ~ {terms}", data, weights=weights).fit(), typ=2)
    tests = sf.fit(f"y ~ {terms}", data, weights=weights).anova()
    assert_allclose(tests, expected.loc[[t.replace("bs(x)", "bs(x, df=4)") for t in tests]])
    assert len(tests) == len(expected) - 1


def test_anova_tests_a_polynomial_as_one_term(data):
    small, large = (smf.ols(f, data).fit() for f in ("y ~ g", "y ~ g + x + I(x**2)"))
    test = sf.fit("y ~ g + poly(x, 2)", data).anova()["poly(x)"]
    assert_allclose([test.F, test.p, test.df], large.compare_f_test(small))


def test_anova_uses_hc_errors(data):
    expected = anova_lm(smf.ols("y ~ g + x", data).fit(), typ=2, robust="hc3")
    tests = sf.fit("y ~ g + x", data, cov="HC3").anova()
    assert_allclose([test.F for test in tests.values()], expected.F[:2])


def test_compare_a_chain_of_fits(data):
    formulas = ["y ~ x", "y ~ x + g", "y ~ x*g + z"]
    fits = [sf.fit(formula, data) for formula in formulas]
    table, expected = sf.compare(*fits), anova_lm(*(smf.ols(f, data).fit() for f in formulas))
    assert_allclose(table["F"], expected.F)
    assert_allclose(table["aic"], [fit.aic for fit in fits])
    assert_allclose(table["p"][1:], scipy.stats.f.sf(expected.F[1:], [2, 3], fits[-1].df_resid))
    assert_allclose(sf.compare(*fits[::-1])["F"][1:], table["F"][:0:-1])


@pytest.mark.parametrize(
    ("small", "large", "nested"),
    [
        ("poly(x, 2)", "spline(x)", True),
        ("dose", "C(dose)", True),
        ("I(x + z)", "x + z", True),
        ("offset(z) + x", "z + x", True),
        ("x", "z + g", False),
        ("x", "z", False),
        ("offset(z) + x", "x + w", False),
        ("bs(x, 4)", "bs(x, 5)", False),
    ],
)
def test_only_nested_fits_are_tested(data, small, large, nested):
    table = sf.compare(sf.fit(f"y ~ {small}", data), sf.fit(f"y ~ {large}", data))
    assert np.isfinite([table["F"][1], table["p"][1]]).tolist() == [nested, nested]


def test_compare_refuses_unlike_fits(data):
    fit = sf.fit("y ~ x", data)
    for other, words in [
        (sf.fit("y ~ x + z", data[1:]), "rows"),
        (sf.fit("log(y) ~ x", data), "responses"),
        (sf.fit("y ~ x", data, weights="w"), "weights"),
        (sf.fit("y ~ x", data, sigma=1), "weights"),
    ]:
        with pytest.raises(sf.OptionError, match=words):
            sf.compare(fit, other)

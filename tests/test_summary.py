"""What a fit prints, in a terminal and in a notebook."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import symfit_dsl as sf


def numbers_after(label, summary):
    (line,) = [line for line in str(summary).splitlines() if line.startswith(f"{label}  ")]
    return [float(n) for n in re.findall(r"-?\d[\d.]*(?:e[-+]\d+)?", line[len(label) :])]


def test_the_printed_numbers_are_right(data):
    summary, other = sf.fit("y2 ~ x + w", data).summary(), smf.ols("y2 ~ x + w", data).fit()
    row = [
        other.params.w,
        other.bse.w,
        other.tvalues.w,
        other.pvalues.w,
        *other.conf_int().loc["w"],
    ]
    assert_allclose(numbers_after("w", summary), row, rtol=5e-3)
    assert_allclose(numbers_after("F", summary), [other.fvalue, 2, 87, other.f_pvalue], rtol=5e-3)
    assert_allclose(numbers_after("R-squared", summary), [other.rsquared, other.rsquared_adj], 1e-5)
    assert_allclose(numbers_after("Residual SD", summary), [other.scale**0.5, 87], rtol=1e-5)


@pytest.mark.parametrize(
    ("formula", "options", "phrases"),
    [
        ("y ~ g + spline(x, knots=[2, 3])", {}, ["g (levels a, b, c)", "spline(x): 2, 3"]),
        ("y ~ lag(x, 3)", {}, ["87 fitted, 3 left out"]),
        ("y ~ 0 + x", {}, ["no intercept"]),
        ("y ~ x", {"weights": "1/x"}, ["Weighted", "1/x"]),
        ("y ~ x", {"sigma": 0.3}, ["Chi-squared", " z "]),
        ("y ~ x", {"cov": "HC3"}, ["HC3"]),
        ("y ~ x + I(2*x)", {"aliased": "drop"}, ["I(2*x) had to be"]),
        ("[y, y2] ~ x", {}, ["R-squared of y2", "y2.x"]),
        ("y = a + b*k*x; k = 2; a ~ h", {}, ["a (modelled), b", "k = 2"]),
    ],
)
def test_the_summary_says_what_was_done(data, formula, options, phrases):
    text = str(sf.fit(formula, data, **options).summary())
    assert [phrase for phrase in phrases if phrase not in text] == []
    assert max(map(len, text.splitlines())) <= 100


def test_dates_are_shown_as_dates(data):
    table = data.assign(t=pd.date_range("2024-01-01", periods=len(data)))
    assert "2024-01-01 to 2024-03-30" in sf.fit("y ~ t", table).summary()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("y", [[1, 3], [0, 0, 0], [5, 5, 5], [1, 2, 3]])
def test_degenerate_fits_print_quietly(y):
    fit = sf.fit("y ~ x", {"x": np.arange(len(y)), "y": y})
    assert f"{len(y)} fitted" in fit.summary()
    assert f"{len(y)} fitted" in fit._repr_html_()


def test_html_escapes_names_and_levels(data):
    table = {"<u>y</u>": data.y, "$x & z$": data.x, "g": data.g.replace("b", "b<i>b</i>")}
    fit = sf.fit("`<u>y</u>` ~ `$x & z$` + g", table)
    for shown in (fit, fit.params, fit.table(), fit.confint()):
        page = ElementTree.fromstring(shown._repr_html_().replace("<br>", "<br/>"))
        assert not {"u", "i"} & {element.tag for element in page.iter()}
        assert "g[b<i>b</i>]" in "".join(page.itertext())
        assert "$x & z$" in "".join(page.itertext())


def test_html_typesets_the_equation(data):
    (typeset,) = re.findall(r"\$\$(.*)\$\$", sf.fit("y ~ poly(x, 2)", data)._repr_html_())
    assert "x^{2}" in typeset
    assert typeset.count("{") == typeset.count("}")


def test_named_values_are_ordered_mappings_that_print_as_tables():
    fit = sf.fit("y ~ slope", {"slope": [0, 1, 2], "y": [1.5, 3.5, 5.5]})
    assert repr(fit.params) == "Intercept  1.5\nslope        2"
    with pytest.raises(KeyError, match="Did you mean 'slope'"):
        fit.params["slop"]


def test_the_table_converts_to_a_data_frame(data):
    fit = sf.fit("y ~ x + g", data)
    frame = pd.DataFrame(dict(fit.table(level=0.8))).set_index("name")
    assert frame.estimate.to_dict() == dict(fit.params)
    assert_allclose(frame[["low", "high"]], fit.confint(0.8))


def test_the_printed_centre_keeps_its_digits(data):
    text = str(sf.fit("y ~ poly(x, 2)", data.assign(x=data.x + 1_712_345_678)).summary())
    assert float(re.search(r"\(x - ([^)]+)\)", text)[1]) == pytest.approx(1_712_345_681, abs=2)


def test_each_level_is_seen_to_have_its_own_spline(data):
    assert "[h = v]*spline(x)#2" in sf.fit("y ~ spline(x):h", data).summary()


def test_a_numpy_sigma_prints_as_a_number(data):
    assert "np.float64" not in sf.fit("y ~ x", data, sigma=np.float64(0.5)).summary()


def test_a_power_of_a_choice_is_typeset(data):
    assert "cases" in sf.fit("y ~ poly(where(x > 2, x, 2), 2)", data)._repr_html_()

"""A model that its own rows selected reports no tests."""

from pathlib import Path

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import symfit_dsl as sf

SELECTIONS = {
    "stepwise": lambda data: sf.search("y ~ x + z", data),
    "gmdh": lambda data: sf.search("y ~ x + z + w", data, method="gmdh"),
    "size": lambda data: sf.fit('y ~ poly(x, "cv") + z', data),
    "components": lambda data: sf.fit("y ~ x + z", data, method=sf.PCR()),
    "inner": lambda data: sf.fit("y ~ x + z", data, method=sf.PCR(inner="poly(t,2)")),
}


def assert_has_no_tests(fit):
    table, summary = fit.table(), " ".join(str(fit.summary()).split())
    assert np.isnan([list(fit.pvalues.values()), table["t"], table["p"]]).all()
    assert np.isfinite([table["stderr"], table["low"], table["high"]]).all()
    assert np.isnan([(test.F, test.p) for test in fit.anova().values()]).all()
    assert "Std. error 2.5%" in summary and "degrees of freedom, p" not in summary
    assert summary.count("P-values") == 1
    assert "conditional on that selection" in summary and "new rows" in summary


@pytest.mark.parametrize("kind", SELECTIONS)
def test_a_selected_model_has_no_tests_before_or_after_saving(data, kind, tmp_path):
    assert_has_no_tests(fit := SELECTIONS[kind](data))
    fit.save(tmp_path / "fit.json")
    assert_has_no_tests(sf.load(tmp_path / "fit.json"))


@pytest.mark.parametrize("name", ["searched", "gmdh", "tuned"])
def test_a_selected_model_in_format_2_has_no_tests(name):
    assert_has_no_tests(sf.load(Path(__file__).parent / "saved" / "2" / f"{name}.json"))


def test_debiasing_and_grouping_restore_no_test(data):
    assert_has_no_tests(sf.search("y ~ x + z", data).debiased())
    for fit in sf.fit_groups('y ~ poly(x, "cv")', data, "h").values():
        assert_has_no_tests(fit)


def test_a_smooth_beside_a_selected_size_has_no_test(data):
    (test,) = sf.fit('y ~ poly(z, "cv") + smooth(x)', data).smooths.values()
    assert test.edf > 1 and np.isnan([test.F, test.p]).all()


def test_compare_has_no_test_of_a_selected_model(data):
    constant, selected = sf.fit("y ~ 1", data), sf.search("y ~ x + z", data)
    assert np.isnan(sf.compare(constant, selected)["p"]).all()
    assert sf.compare(constant, sf.fit(selected.formula, data))["p"][1] < 1e-6


def test_the_selected_formula_has_tests_on_new_rows(data, new):
    formula = sf.fit('y ~ poly(z, "cv")', data).formula
    assert str(formula) == "y ~ poly(z, 1)"
    assert_allclose(np.asarray(sf.fit(formula, new).pvalues), smf.ols("y ~ z", new).fit().pvalues)


def test_a_given_number_of_components_keeps_its_tests(data):
    actual = sf.fit("y ~ x + z", data, method=sf.PCR(2)).pvalues
    assert_allclose(np.asarray(actual), smf.ols("y ~ x + z", data).fit().pvalues)

"""`check()` on rounded, exact and heteroscedastic responses: no false alarm, no round-off ratio."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import symfit_dsl as sf
from symfit_dsl.analysis.checks.rounding import find_step

pytestmark = pytest.mark.filterwarnings("error")

ROUNDOFF_RATIO = re.compile(r"\de\+\d|\d{6}|\binf\b|\bnan\b")


def get_findings(formula, data, **options):
    return {finding.code: finding for finding in sf.fit(formula, data, **options).check()}


@settings(max_examples=50)
@given(
    st.sets(st.integers(-200, 200), min_size=1, max_size=20),
    st.floats(1e-6, 1e6),
    st.floats(-1e3, 1e3),
)
def test_step_survives_a_change_of_unit_and_origin(integers, step, origin):
    multiples = np.array([*integers, 300, 302, 305])
    assert find_step(step * (multiples + origin)) == pytest.approx(step, rel=1e-6)


@pytest.mark.parametrize("row_count", [5, 20, 5000])
def test_continuous_values_have_no_step(row_count):
    samples = np.random.default_rng(0).normal(size=(50, row_count))
    assert not any(map(find_step, samples))


@pytest.mark.parametrize(
    ("formula", "x", "slope", "unit"),
    [
        ("y ~ x", np.arange(1.0, 5), 1, 1),
        ("y ~ x", np.arange(1.0, 9), 1, 0.1),
        ("y ~ x", np.arange(1.0, 9), 2, 5 / 9),
        ("y ~ x", np.repeat(np.arange(1.0, 6), 6), 1.3, 0.5),
        ("y ~ 1", np.full(8, 7.0), 1, 1),
        ("y ~ C(x)", np.resize([1.0, 2, 3], 15), 3.5, 1),
        ("log(y) ~ log(x)", np.arange(1.0, 9), 3, 1),
    ],
)
def test_rounding_raises_no_false_alarm(formula, x, slope, unit):
    samples = unit * np.random.default_rng(0).normal(slope * x, 0.3, (40, len(x))).round()
    assert sum(bool(get_findings(formula, {"x": x, "y": y})) for y in samples) <= 1


@pytest.mark.parametrize("formula", ["y ~ x", "y = a*x + b", "log(y) ~ log(x)"])
@pytest.mark.parametrize("slope", [3, np.pi])
def test_outlier_in_exact_data_is_found_without_a_roundoff_ratio(formula, slope):
    x = np.arange(1.0, 11)
    y = slope * x + 20 * (x == 4)
    findings = get_findings(formula, {"x": x, "y": y})
    assert "row 3" in findings["outliers"].message
    assert findings["outliers"].figure <= 1000
    assert not any(ROUNDOFF_RATIO.search(each.message) for each in findings.values())


def test_level_without_variance_quotes_no_roundoff_ratio():
    y = np.concatenate([np.full(15, 0.1), np.random.default_rng(0).normal(5, 1, 15)])
    findings = get_findings("y ~ g", {"g": np.repeat(["blank", "dosed"], 15), "y": y})
    assert "over 1,000-fold" in findings["heteroscedastic"].message


def test_level_with_far_more_variance_is_not_a_set_of_outliers():
    y = np.random.default_rng(0).normal(0, np.repeat([0.001, 1], [20, 15]))
    data = {"g": np.repeat(["blank", "dosed"], [20, 15]), "y": y}
    assert list(get_findings("y ~ g", data)) == ["heteroscedastic"]


def test_constant_response_has_no_wiggle():
    x = np.array([0, 0.1, 0.2, 0.3, 0.4, 9.6, 9.7, 9.8, 9.9, 10])
    assert not get_findings("y ~ poly(x, 4)", {"x": x, "y": np.resize([0.3, 0.1 + 0.2], 10)})


def test_robust_fit_of_exact_data_reports_only_its_outliers():
    x = np.linspace(0, 1, 40) ** 1.5
    y = np.e * x + 9 * np.isin(np.arange(40), [10, 11, 12])
    assert list(get_findings("y ~ x", {"x": x, "y": y}, loss="tukey")) == ["outliers"]


def test_robust_scale_that_rounding_collapses_is_serious():
    x = np.arange(30.0)
    data = {"x": x, "y": np.random.default_rng(0).normal(x, 0.35).round()}
    findings = get_findings("y ~ x", data, loss="huber")
    assert list(findings) == ["zero_scale"] and findings["zero_scale"].serious
    assert not get_findings("y ~ x", data, loss="huber", sigma=0.4)


@pytest.mark.parametrize("cov", ["HC3", "classic"])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ g"])
def test_outliers_are_judged_by_the_local_variance(formula, cov):
    rng, false_count, true_count = np.random.default_rng(0), 0, 0
    for _ in range(25):
        x, g = rng.uniform(0, 6, 150), np.resize(["low", "mid", "high"], 150)
        sd = 0.1 + x / 2 if formula == "y ~ x" else np.where(g == "high", 5.0, 1.0)
        data = {"x": x, "g": g, "y": rng.normal(0, sd)}
        false_count += "outliers" in get_findings(formula, data, cov=cov)
        data["y"][sd.argmax()] = 10 * sd.max()
        true_count += "outliers" in get_findings(formula, data, cov=cov)
    assert false_count <= 1 and true_count == 25


def test_gross_outlier_in_a_triplicate_is_found_under_hc3():
    y = np.random.default_rng(0).normal(size=24) + 500 * (np.arange(24) == 5)
    findings = get_findings("y ~ C(g)", {"g": np.arange(24) // 3, "y": y}, cov="HC3")
    assert "outliers" in findings

"""Each flaw is found and sound fits are left alone."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import symfit_dsl as sf
from symfit_dsl.analysis.checks import check


def draw(rows=100, seed=0):
    rng = np.random.default_rng(seed)
    return rng.uniform(0, 6, rows), rng.normal(size=rows)


def findings(formula, x, y, columns=None, **options):
    fit = sf.fit(formula, {"x": x, "y": y, **(columns or {})}, **options)
    return {finding.code: finding for finding in fit.check()}


@pytest.mark.parametrize(
    ("formula", "curve", "options"),
    [
        ("y ~ x", lambda x: x, {}),
        ("y ~ x", lambda x: x, {"sigma": 0.2}),
        ("y ~ x", lambda x: x, {"loss": "huber"}),
        ("y ~ poly(x,3)", np.square, {}),
        ("y ~ spline(x, knots=2)", lambda x: np.sin(x / 2), {}),
        ("y = a*exp(-k*x)", lambda x: 10 * np.exp(-x / 2), {}),
    ],
)
def test_sound_fits_rarely_have_a_finding(formula, curve, options):
    draws = (draw(seed=seed) for seed in range(30))
    assert sum(bool(findings(formula, x, curve(x) + 0.2 * e, **options)) for x, e in draws) <= 2


def test_many_rows_do_not_make_a_trifle_a_finding():
    x, e = draw(100_000)
    assert not findings("y ~ x", x, x + 0.01 * x**2 + lfilter([1], [1, -0.05], e) * (1 + x / 60))


def test_an_exact_fit_has_none():
    x, _ = draw()
    assert not findings("y ~ x", x, 2 * x + 1)


def test_an_outlier_is_cited_by_its_row_in_the_table():
    x, e = draw()
    e[2], e[40] = np.nan, 8
    fit = sf.fit("y ~ x", {"x": x, "y": x + e})
    (finding,) = fit.check()
    assert finding.code == "outliers"
    assert "row 40" in finding.message
    assert 6 < finding.figure < 10
    assert "row 40" in " ".join(str(fit.summary()).split())
    assert not findings("y ~ x", x, x + e, loss="huber")["outliers"].serious


def test_influence_is_cooks_distance():
    x, e = draw(40)
    x[0], e[0] = 20, -10
    (line, rss, *_), without = np.polyfit(x, x + e, 1, full=True), np.polyfit(x[1:], (x + e)[1:], 1)
    cook = np.square(np.polyval(line - without, x)).sum() / (2 * rss[0] / 38)
    assert findings("y ~ x", x, x + e)["influential"].figure == pytest.approx(cook)


def test_unequal_variance_and_its_remedies():
    x, e = draw(200)
    spread = 0.3 + x / 4
    assert "heteroscedastic" in findings("y ~ x", x, x + spread * e)
    assert not findings("y ~ x", x, x + spread * e, weights=spread**-2)
    assert "heteroscedastic" not in findings("y ~ x", x, x + spread * e, cov="HC3")


def test_unequal_variance_between_levels():
    x, e = draw(150)
    g = np.resize(["a", "b", "c"], 150)
    found = findings("y ~ x + g", x, x + e * np.where(g == "b", 3, 1), {"g": g})
    assert "with g" in found["heteroscedastic"].message


@pytest.mark.parametrize("correlation", [0.6, -0.6])
def test_autocorrelation(correlation):
    x, e = draw(300)
    found = findings("y ~ x", x, x + lfilter([1], [1, -correlation], e))
    assert found["autocorrelated"].figure == pytest.approx(correlation, abs=0.12)


def test_lack_of_fit_is_the_f_test_against_replicates():
    x, e = np.resize(np.arange(7.0), 70), draw(70)[1]
    y = 0.3 * x**2 + e
    pure = sum(np.square(y[x == level] - y[x == level].mean()).sum() for level in range(7))
    lack = np.polyfit(x, y, 1, full=True)[1][0] - pure
    assert findings("y ~ x", x, y)["lack_of_fit"].figure == pytest.approx(lack / 5 / (pure / 63))
    assert not findings("y ~ poly(x,2)", x, y)


def test_lack_of_fit_without_replicates():
    x, e = draw()
    assert "lack_of_fit" in findings("y ~ x", x, 0.6 * x**2 + e)


def test_a_wrong_sigma():
    x, e = draw()
    found = findings("y ~ x", x, x + e, sigma=0.5)
    assert found["sigma_mismatch"].figure == pytest.approx(2, rel=0.15)


def test_nearly_dependent_columns():
    x, e = draw()
    z = x + 0.002 * draw(seed=1)[1]
    found = findings("y ~ x + z", x, x + e, {"z": z})
    assert "x, z" in found["ill_conditioned"].message.replace(" and", ",")


def test_a_distant_origin_is_not_ill_conditioning():
    x, e = draw()
    assert not findings("y ~ poly(x,3)", x + 2000, x + e)


def test_a_dropped_column():
    x, e = draw()
    found = findings("y ~ x + z", x, x + e, {"z": 2 * x}, aliased="drop")
    assert "rank 2 of 3" in found["rank_deficient"].message


def test_runges_polynomial_wiggles():
    x = np.linspace(-1, 1, 11)
    assert {"wiggle", "no_freedom"} <= set(findings("y ~ poly(x,10)", x, 1 / (1 + 25 * x**2)))


def test_a_swing_across_a_gap():
    x = np.concatenate([np.linspace(0, 1, 20), np.linspace(9, 10, 20)])
    assert "swings" in findings("y ~ poly(x,7)", x, draw(40)[1])["wiggle"].message


def test_a_curve_that_never_levels_off_has_high_curvature():
    x, e = np.linspace(0.1, 1.5, 12), draw(12)[1]
    found = findings("y = V*x/(K + x)", x, 10 * x / (2 + x) + 0.3 * e)
    assert found["curvature"].serious


def test_a_parameter_at_its_bound():
    x, e = draw()
    assert "b = 0.9" in findings("y = a + b*x; b < 0.9", x, 1.1 * x + e)["at_bound"].message


def test_a_finding_names_its_response():
    x, e = draw()
    spoiled = x + e + 9 * (np.arange(100) == 5)
    found = findings("[y, y2] ~ x", x, x + e, {"y2": spoiled})
    assert found["outliers"].message.startswith("For y2")


def rate(make, code=None, runs=20):
    """The share of simulated fits that have this finding, or any."""
    found = (make(np.random.default_rng(seed)) for seed in range(runs))
    return np.mean([code in each if code else bool(each) for each in found])


@pytest.mark.parametrize("levels", [2, 150])
@pytest.mark.parametrize(
    "formula", ["y ~ x + z + g", "y ~ log(x) + log(z)", "y ~ poly(x,2) + z", "y = a*x + b*z + c"]
)
def test_nothing_hides_collinearity_between_terms(formula, levels):
    x, e = draw(600)
    columns = {"z": x + 1 + 0.003 * draw(600, 1)[1], "g": (np.arange(600) % levels).astype(str)}
    assert "ill_conditioned" in findings(formula, x + 1, x + e, columns)


@pytest.mark.parametrize(
    "formula",
    ["y ~ poly(x,6) + z", "y ~ x + log(x) + sqrt(x)", "y ~ poly(x, z, degree=3)", "y ~ x*z"],
)
def test_correlation_within_a_term_is_natural(formula):
    x, e = draw(200)
    z = 100 + x + draw(200, 1)[1]
    assert "ill_conditioned" not in findings(formula, x + 1, x + e, {"z": z})


def test_predictions_are_not_called_sound_beside_a_wiggle():
    x = np.linspace(-1, 1, 17)
    found = findings("y ~ poly(x,14)", x, 1 / (1 + 100 * x**2))
    assert "wiggle" in found
    assert "sound" not in found["ill_conditioned"].message


@pytest.mark.parametrize("means", [[0, 0, 0], [0, 3, 7]])
def test_rounded_readings_are_not_outliers(means):
    def make(rng, slip=0):
        y = rng.normal(np.resize(means, 300), 0.4).round()
        y[7] += slip
        return findings("y ~ x", np.resize(["a", "b", "c"], 300), y)

    assert rate(make, "outliers") < 0.1
    assert rate(lambda rng: make(rng, 8), "outliers") == 1


@pytest.mark.parametrize("options", [{}, {"sigma": 0.1}, {"noise": {"x": 0.01}}])
@pytest.mark.parametrize("formula", ["y ~ x", "y = a*x^b"])
@pytest.mark.parametrize("scatter", [0.1, 0])
def test_a_gross_outlier_is_only_an_outlier(formula, options, scatter):
    x, e = draw()
    y = 2 * x + scatter * e + 30 * (np.arange(100) == 50)
    found = findings(formula, x, y, **options)
    assert "row 50" in found["outliers"].message
    assert not {"autocorrelated", "heteroscedastic", "lack_of_fit"} & set(found)


def test_an_outlier_does_not_hide_another_flaw():
    x, e = draw()
    y = 0.4 * x**2 + e + 100 * (np.arange(100) == 50)
    assert {"outliers", "lack_of_fit"} <= set(findings("y ~ x", x, y))


@pytest.mark.parametrize(("formula", "power"), [("y ~ x", 1), ("y ~ poly(x,2)", 2)])
def test_a_sound_fit_sorted_by_its_noisy_input(formula, power):
    def make(rng):
        true = rng.normal(0, 1, 500)
        x, y = rng.normal(true, 0.5), rng.normal(2 * true**power, 0.3)
        return findings(formula, np.sort(x), y[np.argsort(x)], noise={"x": 0.5})

    assert rate(make) <= 0.1


def test_a_noisy_fit_can_be_autocorrelated():
    x, e = draw(300)
    y, read = x + lfilter([1], [1, -0.7], e), x + 0.2 * draw(300, 1)[1]
    assert "autocorrelated" in findings("y ~ x", read, y, noise={"x": 0.2})


def test_plain_curvature_in_few_rows():
    def make(rng):
        x = rng.uniform(0, 6, 40)
        return findings("y ~ x", x, rng.normal(0.3 * x**2))

    assert rate(make, "lack_of_fit", 60) > 0.7


@pytest.mark.parametrize(("rows", "levels"), [(1000, 2), (80_000, 500)])
def test_a_missing_interaction(rows, levels):
    (x, e), z = draw(rows), draw(rows, 1)[1]
    columns = {"z": z, "g": (np.arange(rows) % levels).astype(str)}
    found = findings("y ~ x + z + g", x, x * z + e, columns)
    assert "product of x and z" in found["lack_of_fit"].message
    assert not findings("y ~ x*z + g", x, x * z + e, columns)


def test_a_missing_interaction_with_a_factor():
    (x, e), g = draw(), np.resize(["a", "b"], 100)
    found = findings("y ~ x + g", x, x * (g == "a") + e, {"g": g})
    assert "product of x and g" in found["lack_of_fit"].message


def test_scatter_that_grows_towards_both_ends():
    def make(rng):
        x = rng.uniform(0, 6, 1000)
        return findings("y ~ x", x, rng.normal(x, 0.2 + abs(x - 3) / 2))

    assert rate(make, "heteroscedastic") > 0.9


def test_sound_small_fits_are_not_influential():
    def make(rng):
        x = rng.uniform(0, 6, 20)
        return findings("y ~ x", x, rng.normal(x, 0.1 + x / 5), sigma=0.1 + x / 5)

    assert rate(make, runs=200) < 0.04


def test_duplicates_are_not_heteroscedastic():
    groups = np.repeat(list("abcd"), 2)
    assert rate(lambda rng: findings("y ~ x", groups, rng.normal(size=8)), runs=200) < 0.03


def altered(**changes):
    """The messages for a sound line, with fields of its solution changed by these functions."""
    x, e = draw()
    solution = sf.fit("y ~ x", {"x": x, "y": x + e}).solution
    fields = {name: change(solution) for name, change in changes.items()}
    return {f.code: f.message for f in check(dataclasses.replace(solution, **fields))}


@pytest.mark.parametrize(("uncertainty", "is_reported"), [(0.9, False), (1.1, True)])
def test_noise_correction_is_judged_against_the_standard_error(uncertainty, is_reported):
    messages = altered(details=lambda _: {"correction_uncertainty": uncertainty})
    assert ("uncertain_correction" in messages) == is_reported


@pytest.mark.parametrize(("share", "words"), [(0.99, "about as well"), (0.5, "Leave out start")])
def test_a_rival_is_worded_by_how_well_it_fits(share, words):
    assert words in altered(rivals=lambda s: ((share * s.rss[0], s.params, True),))["ambiguous"]


@settings(max_examples=15)
@given(st.integers(0, 1000), st.floats(1e-6, 1e6), st.floats(-1e3, 1e3))
def test_findings_do_not_depend_on_the_units(seed, scale, origin):
    x, e = draw(60, seed)
    y = 0.3 * x**2 + e * (0.2 + x / 3)
    assert set(findings("y ~ x", x + origin, scale * y)) == set(findings("y ~ x", x, y))


@pytest.mark.parametrize("formula", ["y ~ x + z", "y = a*exp(b*x + c*z)"])
def test_in_range_sees_a_point_away_from_the_data(formula):
    x, e = draw()
    z = x + 0.2 * draw(seed=1)[1]
    table = {"x": x, "z": z, "y": np.exp((x + z) / 6) + 0.1 * e}
    fit = sf.fit(formula, table)
    assert fit.in_range(table).all()
    new = {"x": [3, 1, 7, np.nan], "z": [3, 5, 7, 3]}
    assert fit.in_range(new).tolist() == [True, False, False, False]


def test_an_unseen_level_is_out_of_range(data):
    fit = sf.fit("y ~ x + g", data)
    assert fit.in_range({"x": [3, 3], "g": ["a", "other"]}).tolist() == [True, False]


def test_replicated_inputs_beyond_the_integers_of_float64_are_checked():
    density = np.repeat([1e17, 2e17, 3e17, 4e17, 5e17], 3)
    y = np.random.default_rng(0).normal((density / 1e17) ** 2, 0.01)
    findings = sf.fit("y ~ density", {"density": density, "y": y}).check()
    assert "lack_of_fit" in [finding.code for finding in findings]

"""Problems on which a local solver, or a careless search, reports a wrong optimum as a success."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symfit_dsl as sf

pytestmark = pytest.mark.filterwarnings("error")

PEAK, DECAY = "y = c + a*exp(-((x - m)/w)^2)", "y = a*exp(-k*x) + c"
WAVE = "y = a*sin(w*x + p)"
X = np.linspace(0, 10, 40)
ERRORS = np.random.default_rng(0).normal(0, 0.05, 40)
PEAKED = {"x": X, "y": 1 + 3 * np.exp(-(((X - 6) / 0.8) ** 2)) + ERRORS}
DECAYING = 1 + 3 * np.exp(-0.5 * X) + ERRORS


def twin_peaks(left, right):
    return {"x": X, "y": left * np.exp(-((X - 2) ** 2)) + right * np.exp(-((X - 8) ** 2))}


@pytest.mark.parametrize(
    "start", [{"m": 1}, {"w": 100}, {"m": 500}, dict.fromkeys("acmw", 1)], ids=str
)
def test_a_poor_start_gives_way_to_the_optimum_that_explains_the_data(start):
    found = sf.fit(PEAK, PEAKED, start=start).params
    assert dict(found) == pytest.approx({"c": 1, "a": 3, "m": 6, "w": 0.8}, abs=0.05)


def test_a_start_picks_one_peak_of_two_and_the_other_is_reported():
    fit = sf.fit("y = a*exp(-(x - m)^2)", twin_peaks(1, 3), start={"a": 1, "m": 2.5})
    assert fit.params["m"] == pytest.approx(2)
    assert [other["m"] for other in fit.alternatives] == pytest.approx([8])


def test_a_ridge_between_two_optima_is_not_one():
    fit = sf.fit("y = a*exp(-(x - m)^2)", twin_peaks(1, 1), start={"a": 1, "m": 5})
    assert abs(fit.params["m"] - 5) == pytest.approx(3)


def test_a_close_rival_is_found():
    fit = sf.fit("y = a*exp(-(x - m)^2)", twin_peaks(1, 1.001))
    assert [fit.params["m"], fit.alternatives[0]["m"]] == pytest.approx([8, 2])


@pytest.mark.parametrize("seed", range(4))
def test_replicates_do_not_let_an_alias_in(seed):
    x = np.tile(np.linspace(0, 10, 20), 10)
    y = np.random.default_rng(seed).normal(2 * np.sin(2 * x + 1), 0.05)
    found = sf.fit(WAVE, {"x": x, "y": y}).params
    assert dict(found) == pytest.approx({"a": 2, "w": 2, "p": 1}, abs=0.03)


@pytest.mark.parametrize("levels", [3, 30, 150])
@pytest.mark.parametrize("varying", ["w", "p"])
def test_waves_that_differ_by_level_do_not_average_away(varying, levels):
    random = np.random.default_rng(1)
    g, x = np.repeat(np.arange(levels), 20), np.tile(np.linspace(0, 10, 20), levels)
    values, errors = random.uniform(0.5, 4, levels)[g], random.normal(0, 0.05, len(x))
    angle = values * x + 1 if varying == "w" else 2 * x + values
    fit = sf.fit(f"{WAVE}; {varying} ~ 0 + C(g)", {"x": x, "g": g, "y": 2 * np.sin(angle) + errors})
    assert fit.rss < errors @ errors


def test_a_squared_cosine_gets_a_positive_height():
    fit = sf.fit("y = a*cos(x - p)^2 + c", {"x": X, "y": 2 * np.cos(X - 1) ** 2 + 1 + ERRORS})
    assert dict(fit.params) == pytest.approx({"a": 2, "p": 1, "c": 1}, abs=0.05)


@pytest.mark.parametrize(
    ("formula", "y"),
    [(DECAY, np.full(40, 2.0)), ("y = a*exp(-k*x) + b*exp(-m*x)", 3 * np.exp(-X / 2))],
)
def test_an_amplitude_that_is_only_rounding_determines_no_rate(formula, y):
    with pytest.raises(sf.IdentifiabilityError):
        sf.fit(formula, {"x": X, "y": y})


@pytest.mark.parametrize("row", [0, 39])
@pytest.mark.parametrize("start", [None, {"a": 3, "k": 0.5, "c": 1}], ids=bool)
def test_a_wild_reading_at_an_end_does_not_bend_a_robust_fit(row, start):
    y = np.where(np.arange(40) == row, 999, DECAYING)
    found = sf.fit(DECAY, {"x": X, "y": y}, loss="tukey", start=start).params
    assert dict(found) == pytest.approx({"a": 3, "k": 0.5, "c": 1}, abs=0.1)


@pytest.mark.parametrize("loss", ["huber", "cauchy"])
def test_a_spike_is_not_taken_for_the_peak(loss):
    data = PEAKED | {"y": PEAKED["y"] + 15 * (np.arange(40) == 8)}
    assert sf.fit(PEAK, data, loss=loss).params["m"] == pytest.approx(6, abs=0.05)


def test_the_bootstrap_keeps_a_parameter_at_its_bound():
    data = {"x": X, "y": DECAYING}
    bounded, fixed = (sf.fit(f"{DECAY}; k {rule} 0.4", data) for rule in "<=")
    found, wanted = (
        fit.confint(method="bootstrap", resamples=500)["c"] for fit in (bounded, fixed)
    )
    assert_allclose(found, wanted, atol=0.01)


@pytest.mark.parametrize(
    "options", [{}, {"start": dict.fromkeys("acmw", 1)}, {"weights": "1/(2 + scale(x))^2"}], ids=str
)
def test_faint_groups_get_what_separate_fits_do(options):
    random = np.random.default_rng(3)
    g = np.repeat(np.arange(12), 40)
    x = np.tile(X, 12) + g
    y = random.normal(1 + 2 * np.exp(-((x - g - random.uniform(2, 8, 12)[g]) ** 2)), 0.4)
    groups = sf.fit_groups(PEAK, {"x": x, "y": y, "g": g}, by="g", **options)
    alone = [sf.fit(PEAK, {"x": x[g == key], "y": y[g == key]}, **options) for key in groups]
    assert_allclose(groups.params["m"], [fit.params["m"] for fit in alone], rtol=1e-4)

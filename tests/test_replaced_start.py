"""The optimum of a user's start is reported, whether or not a search replaces it."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import curve_fit, least_squares

import symfit_dsl as sf

pytestmark = pytest.mark.filterwarnings("error")

FORMULA = "y = h*exp(-((t - c)/s)^2)"
START = {"h": 0.6, "c": 31, "s": 1}


def compute_band(t, h, c, s):
    return h * np.exp(-(((t - c) / s) ** 2))


def make_spectrum(row_count=240, seed=0):
    """A major band at 12, and a minor band at 31 with under 1% of the variance."""
    rng, t = np.random.default_rng(seed), np.linspace(0, 40, row_count)
    mean = compute_band(t, 8, 12, 2) + compute_band(t, 0.6, 31, 1.2)
    return {"t": t, "y": rng.normal(mean, 0.03), "u": rng.uniform(0.5, 2, row_count)}


def get_start_note(fit):
    return dict(fit.solution.notes).get("Start", "")


def assert_replaced(fit, name="c"):
    """Return the alternative at the minor band, which the summary must report."""
    assert fit.params[name] == pytest.approx(12, abs=0.05)
    (alternative,) = fit.alternatives
    assert alternative[name] == pytest.approx(31, abs=0.1)
    assert "fit.alternatives" in fit.summary()
    assert "ambiguous" not in [finding.code for finding in fit.check()]
    return alternative


@pytest.mark.parametrize("method", ["auto", "gauss-newton", "lm", "trf", "dogbox"])
@pytest.mark.parametrize("weighted", [False, True])
def test_replaced_optimum_equals_scipy(method, weighted):
    data = make_spectrum()
    sigma = data["u"] if weighted else np.ones(240)
    expected, _ = curve_fit(compute_band, data["t"], data["y"], list(START.values()), sigma)
    options = {"weights": "1/u^2"} if weighted else {}
    fit = sf.fit(FORMULA, data, start=START, method=method, **options)
    alternative = assert_replaced(fit)
    assert [alternative[name] for name in START] == pytest.approx(expected, rel=2e-3)
    rss = np.square((data["y"] - compute_band(data["t"], *expected)) / sigma).sum()
    quoted = re.findall(r"residual sum (?:of|is) (\d+\.\d+)", get_start_note(fit))
    assert list(map(float, quoted)) == pytest.approx([rss, fit.rss], rel=1e-5)


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        ("", {"sigma": 0.03}),
        ("", {"cov": "HC3"}),
        ("", {"noise": {"t": 0.02}}),
        ("", {"aliased": "drop"}),
        ("", {"loss": "huber"}),
        ("", {"loss": "soft_l1"}),
        ("", {"loss": "cauchy"}),
        ("", {"loss": "tukey"}),
        ("; s > 0.1; 0 < h < 50", {}),
    ],
    ids=str,
)
def test_suggested_bound_keeps_the_alternative(suffix, options, tmp_path):
    data = make_spectrum()
    fit = sf.fit(FORMULA + suffix, data, start=START, **options)
    alternative = assert_replaced(fit)
    bound = re.search(r"such as (.*)\.$", get_start_note(fit))[1]
    kept = sf.fit(f"{FORMULA}{suffix}; {bound}", data, start=START, **options)
    assert dict(kept.params) == pytest.approx(dict(alternative), rel=1e-3)
    assert not get_start_note(kept)

    fit.save(tmp_path / "fit.json")
    loaded = sf.load(tmp_path / "fit.json")
    assert assert_replaced(loaded) == alternative
    assert get_start_note(loaded) == get_start_note(fit)


def test_robust_alternative_equals_scipy():
    data = make_spectrum()
    fit = sf.fit(FORMULA, data, start=START, loss="huber", sigma=0.03)

    def compute_residuals(params):
        return (data["y"] - compute_band(data["t"], *params)) / 0.03

    expected = least_squares(compute_residuals, list(START.values()), loss="huber", f_scale=1.345)
    alternative = assert_replaced(fit)
    assert [alternative[name] for name in START] == pytest.approx(expected.x, rel=1e-3)


def test_modelled_parameter():
    data = make_spectrum() | {"batch": np.resize(["p", "q"], 240)}
    assert_replaced(sf.fit(f"{FORMULA}; h ~ batch", data, start=START))


def test_smooth_baseline():
    data, formula = make_spectrum(), f"{FORMULA} + b; b ~ smooth(u)"
    fit = sf.fit(formula, data, start=START | {"b": 0})
    kept = sf.fit(f"{formula}; c > 25", data, start=START | {"b": 0})
    assert fit.params["c"] == pytest.approx(12, abs=0.05)
    assert fit.alternatives[0]["c"] == pytest.approx(kept.params["c"], abs=0.01)
    assert "fit.alternatives" in fit.summary()


def test_two_responses():
    data = make_spectrum() | {"z": 3 * make_spectrum(seed=1)["y"]}
    fit = sf.fit(f"{FORMULA}; z = g*exp(-((t - c)/s)^2)", data, start=START | {"g": 2})
    assert assert_replaced(fit)["g"] == pytest.approx(1.8, abs=0.15)
    assert " in y and " in get_start_note(fit)


def test_partial_start():
    assert_replaced(sf.fit(FORMULA, make_spectrum(), start={"c": 31, "s": 1}))


def test_rows_that_are_subsampled():
    assert_replaced(sf.fit(FORMULA, make_spectrum(20_000), start=START))


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_streamed_rows(loss):
    pandas, dask_frame = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    data = make_spectrum(3000)
    frame = dask_frame.from_pandas(pandas.DataFrame(data), npartitions=2)
    streamed, expected = (sf.fit(FORMULA, d, start=START, loss=loss) for d in (frame, data))
    assert dict(assert_replaced(streamed)) == pytest.approx(dict(expected.alternatives[0]), 1e-3)
    assert not get_start_note(sf.fit(FORMULA, frame, start={"h": 7, "c": 11, "s": 2}, loss=loss))


def test_each_group_reports_its_start():
    spectra = [make_spectrum(seed=seed) for seed in range(3)]
    data = {name: np.concatenate([each[name] for each in spectra]) for name in "ty"}
    groups = sf.fit_groups(FORMULA, data | {"run": np.arange(720) // 240}, "run", start=START)
    for key in groups:
        assert_replaced(groups[key])


@pytest.mark.parametrize("options", [{}, {"loss": "tukey"}, {"noise": {"t": 0.02}}], ids=str)
def test_start_that_does_not_converge_is_reported(options):
    fit = sf.fit(FORMULA, make_spectrum(), start={"h": 1, "c": 900, "s": 1}, **options)
    assert fit.params["c"] == pytest.approx(12, abs=0.05)
    assert "did not converge" in get_start_note(fit)
    assert not fit.alternatives


@pytest.mark.parametrize("options", [{}, {"loss": "tukey"}, {"noise": {"t": 0.02}}], ids=str)
@pytest.mark.parametrize("start", [None, {"c": 11}, {"h": 7, "c": 11, "s": 2}], ids=str)
def test_start_at_the_reported_optimum_has_no_note(start, options):
    fit = sf.fit(FORMULA, make_spectrum(), start=start, **options)
    assert not get_start_note(fit) and not fit.alternatives


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}], ids=str)
def test_signs_and_labels_of_the_start_are_kept(options):
    """With 14 noisy rows the search runs, and it would order the rates and make s positive."""
    t, errors = np.linspace(0, 6, 14), np.random.default_rng(2).normal(size=14)
    data = {"t": t, "y": compute_band(t, 2, 3, 1) + 0.2 * errors}
    fit = sf.fit(FORMULA, data, start={"h": 2, "c": 3, "s": -1}, **options)
    assert fit.params["s"] == pytest.approx(-1, abs=0.2) and not get_start_note(fit)

    data = {"t": t, "y": compute_band(t, 2, 1.5, 1) + compute_band(t, 3, 4.5, 1) + 0.2 * errors}
    formula = "y = a*exp(-(t - p)^2) + b*exp(-(t - q)^2)"
    fit = sf.fit(formula, data, start={"a": 3, "p": 4, "b": 2, "q": 1}, **options)
    assert fit.params["p"] > fit.params["q"] and not get_start_note(fit)


def test_change_of_sign_after_the_descent_is_reported():
    t = np.linspace(-3, 3, 60)
    data = {"t": t, "y": np.random.default_rng(0).normal(-2 * np.tanh(t), 0.02)}
    fit = sf.fit("y = a*tanh(k*t)", data, start={"a": 2, "k": 0.1})
    assert dict(fit.params) == pytest.approx({"a": -2, "k": 1}, abs=0.02)
    assert "k = -" in get_start_note(fit) and "equivalent" in get_start_note(fit)
    assert not fit.alternatives


def test_rival_of_two_responses_is_compared_under_the_same_weights():
    t, rng = np.linspace(0, 10, 80), np.random.default_rng(0)
    mean = compute_band(t, 1, 2, 1) + compute_band(t, 1.002, 8, 1)
    data = {"t": t, "y": rng.normal(mean, 0.001), "z": rng.normal(2 * mean, 0.001)}
    fit = sf.fit("y = a*exp(-(t - c)^2); z = b*exp(-(t - c)^2)", data)
    (message,) = (finding.message for finding in fit.check() if finding.code == "ambiguous")
    assert "about as well" in message


@settings(max_examples=10)
@given(st.floats(30.2, 31.8), st.floats(0.8, 1.6), st.sampled_from([-1, 1]))
def test_any_start_near_the_minor_band_is_reported(center, width, sign):
    fit = sf.fit(FORMULA, make_spectrum(), start={"h": 0.5, "c": center, "s": sign * width})
    assert abs(assert_replaced(fit)["s"]) == pytest.approx(1.2, abs=0.1)


def test_group_reports_a_start_that_does_not_converge():
    x = np.tile(np.linspace(0, 20, 81), 2)
    center = np.repeat([2, 15], 81)
    y = np.random.default_rng(0).normal(5 * np.exp(-((x - center) ** 2) / 0.5), 0.02)
    table, start = {"x": x, "y": y, "g": center}, {"a": 4, "m": 2.1, "w": 0.5}
    groups = sf.fit_groups("y = a*exp(-(x - m)^2/(2*w^2))", table, by="g", start=start)
    assert groups[15].params["m"] == pytest.approx(15, abs=0.01)
    assert "Start" in groups[15].summary()
    assert "Start" not in groups[2].summary()

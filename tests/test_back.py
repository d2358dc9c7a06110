"""From a transformed response back to its own scale."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import symfit_dsl as sf

INVERSES = {
    "y": lambda e: e,
    "log(y)": np.exp,
    "log10(y)": lambda e: 10**e,
    "log2(y + 1)": lambda e: 2**e - 1,
    "log(20 - y)": lambda e: 20 - np.exp(e),
    "sqrt(y)": np.square,
    "I(1/y)": np.reciprocal,
    "I(-1/y)": lambda e: -1 / e,
    "I(y^0.3)": lambda e: e ** (1 / 0.3),
    "I((y^0.5 - 1)/0.5)": lambda e: (e / 2 + 1) ** 2,
    "logit(y/20)": lambda e: 20 * expit(e),
    "log(y/(20 - y))": lambda e: 20 * expit(e),
}


@pytest.mark.parametrize("left", INVERSES)
def test_median_mean_and_intervals(data, new, left):
    fit, inverse = sf.fit(f"{left} ~ x + z", data), INVERSES[left]
    line = fit.predict(new)
    smeared = inverse(line + fit.residuals[:, None]).mean(axis=0)
    assert fit.predict(new, back="median") == pytest.approx(inverse(line))
    assert fit.predict(new, back="mean") == pytest.approx(smeared)
    for kind in ("confidence", "prediction"):
        ends = np.sort(inverse(np.array(fit.interval(new, kind))), axis=0)
        assert np.array(fit.interval(new, kind, back="median")) == pytest.approx(ends)
    low, high = fit.interval(new, back="mean")
    assert ((low < smeared) & (smeared < high)).all()


@pytest.mark.parametrize("left", ["log(y)", "sqrt(y)", "I(1/y)", "log(y/z)"])
@pytest.mark.parametrize("back", ["mean", "median"])
def test_the_equation_is_the_prediction(data, new, evaluate, left, back):
    fit = sf.fit(f"{left} ~ x + z + g", data)
    equation = fit.equation(back=back)
    assert str(equation.lhs) == "y"
    assert evaluate(equation.rhs, new) == pytest.approx(fit.predict(new, back=back))


def test_the_mean_is_right_for_skewed_errors():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 100_000)
    fit = sf.fit("log(y) ~ x", {"x": x, "y": np.exp(x - rng.exponential(1, len(x)))})
    truth, new = np.exp(0.5) / 2, {"x": [0.5]}
    assert fit.predict(new, back="mean") == pytest.approx(truth, rel=0.01)
    assert np.exp(fit.predict(new) + fit.sigma**2 / 2) > 1.15 * truth


def test_intervals_for_the_mean_cover_it():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 100)
    fits = (sf.fit("log(y) ~ x", {"x": x, "y": rng.lognormal(x, 0.6)}) for _ in range(300))
    low, high = np.hstack([fit.interval({"x": [0.5]}, back="mean") for fit in fits])
    truth = np.exp(0.5 + 0.6**2 / 2)
    assert 0.91 < np.mean((low < truth) & (truth < high)) < 0.98


@pytest.mark.parametrize(("option", "power"), [("sigma", 1), ("weights", -2)])
def test_the_mean_follows_each_readings_scatter(option, power):
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 50_000)
    spread = 0.1 + 0.6 * x
    fit = sf.fit("log(y) ~ x", {"x": x, "y": rng.lognormal(x, spread)}, **{option: spread**power})
    new, spreads = {"x": [0.5, 0.5]}, np.array([0.2, 0.7])
    found = fit.predict(new, back="mean", **{option: spreads**power})
    assert found == pytest.approx(np.exp(0.5 + spreads**2 / 2), rel=0.01)
    with pytest.raises(sf.OptionError, match=option):
        fit.predict(new, back="mean")


@settings(max_examples=20)
@given(st.lists(st.floats(1e-2, 1e2), min_size=3, max_size=30), st.sampled_from(["log", "sqrt"]))
def test_a_constant_model_gives_the_plain_mean(y, function):
    table = {"y": y}
    found = sf.fit(f"{function}(y) ~ 1", table).predict(table, back="mean")
    assert found == pytest.approx(np.mean(y))


def test_several_responses_and_missing_rows(data, new):
    new.loc[1, "x"] = np.nan
    both = sf.fit("[log(y), y2] ~ x", data).predict(new, back="mean")
    alone = [sf.fit(f"{left} ~ x", data).predict(new, back="mean") for left in ("log(y)", "y2")]
    assert both == pytest.approx(np.transpose(alone), nan_ok=True)
    assert np.isnan(both[1]).all()


def test_a_reciprocal_interval_that_reaches_zero_has_no_upper_end():
    rng, x = np.random.default_rng(1), np.linspace(0, 1, 50)
    fit = sf.fit("I(1/y) ~ x", {"x": x, "y": 1 / (0.5 + 3 * x + rng.uniform(-0.45, 0.45, 50))})
    low, high = fit.interval({"x": [0]}, "prediction", 0.999, back="median")
    assert 0 < low[0] < high[0] == np.inf


@pytest.mark.parametrize("left", ["I(y2^2)", "I(y + y2)", "sin(y)"])
def test_a_left_side_with_no_inverse_is_refused(data, new, left):
    with pytest.raises(sf.OptionError, match="cannot be undone"):
        sf.fit(f"{left} ~ x", data).predict(new, back="median")


def test_an_unknown_choice_is_refused(data, new):
    with pytest.raises(sf.OptionError, match="median"):
        sf.fit("log(y) ~ x", data).predict(new, back="mode")


def test_a_robust_fit_does_not_smear_the_outlier_that_it_set_aside():
    x = np.linspace(0, 1, 200)
    y = np.exp(np.random.default_rng(0).normal(x, 0.1)) * np.where(np.arange(200) == 7, 1000, 1)
    fit = sf.fit("log(y) ~ x", {"x": x, "y": y}, loss="tukey")
    assert fit.predict({"x": 0.5}, back="mean")[0] == pytest.approx(np.exp(0.505), rel=0.02)


def test_an_odd_power_is_undone_on_both_sides_of_zero():
    x = np.linspace(-2, 2, 20)
    fit = sf.fit("I(y^3) ~ x", {"x": x, "y": np.cbrt(4 * x)})
    assert fit.predict({"x": [-2, 0.25]}, back="median") == pytest.approx([-2, 1])


@pytest.mark.parametrize(
    ("left", "undo"),
    [("log(y)", lambda z, x: np.exp(z)), ("sqrt(y)", lambda z, x: z**2), ("I(y/x)", np.multiply)],
)
@pytest.mark.parametrize("option", ["weights", "sigma"])
def test_inverse_evaluates_weights_at_the_untransformed_response(left, undo, option):
    x = np.linspace(1, 4, 25)
    data = {"x": x, "y": undo(np.random.default_rng(0).normal(x, 0.05), x)}
    fit, readings = sf.fit(f"{left} ~ x", data, **{option: "y/500"}), np.array([2.0, 3.0])
    actual = fit.inverse(readings, **{option: "y/500"})
    expected = fit.inverse(readings, **{option: undo(readings, actual.value) / 500})
    assert np.array(actual) == pytest.approx(np.array(expected))

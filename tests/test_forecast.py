"""A forecast is prediction one row at a time, with each result written back into the table."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import symfit_dsl as sf

pytestmark = pytest.mark.filterwarnings("ignore::symfit_dsl.ExtrapolationWarning")


def simulated(rows=90, seed=0):
    random = np.random.default_rng(seed)
    values, u = np.full((rows, 2), 5.0), random.normal(size=rows)
    for i in range(1, rows):
        pull = values[i - 1] @ [[0.6, 0.2], [-0.1, 0.5]]
        values[i] = 2.5 + pull + 0.2 * u[i] + 0.3 * random.normal(size=2)
    labels = {"g": np.resize(list("abc"), rows), "h": random.choice(list("pq"), rows)}
    days = np.datetime64("2021-03-01") + np.arange(rows).astype("m8[D]")
    return pd.DataFrame({"y": values[:, 0], "z": values[:, 1], "u": u, "day": days, **labels})


def by_hand(fit, old, new, columns):
    table = pd.concat([old, new.assign(**dict.fromkeys(columns, np.nan))], ignore_index=True)
    for i in np.flatnonzero(table[columns].isna().any(axis=1)):
        found = fit.predict(table[: i + 1], outside="allow", back="median")[-1]
        table.loc[i, columns] = table.loc[i, columns].fillna(pd.Series(found, columns))
    return table[columns][len(old) :].to_numpy().squeeze()


MODELS = [
    "y ~ lag(y, 1) + lag(y, 3) + u + lag(u, 2) + day",
    "y ~ lag(lag(y), 2)*u + h + lag(h)",
    "y ~ spline(lag(y), knots=2, natural=True) + scale(lag(y, 2))",
    "y ~ lag(y) + I(lag(y) > 5)",
    "log(y) ~ lag(log(y), 1) + u",
    "y = a*lag(y)^b + c*u; a ~ h",
    "y ~ lag(y, 1, by=g) + lag(y, 2, by=g) + lag(u, by=g) + g",
    "y ~ lag(y, by=[g, h]) + u",
    "y ~ lag(y) + lag(y, 2, by=g)",
    "[y, z] ~ lag(y) + lag(z, 2) + u",
    "y = a + b*lag(z); sqrt(z) = c*lag(y)^d",
    "y ~ lag(u) + u",
    "y ~ u",
]


@pytest.mark.parametrize("gaps", [[], [79], [74, 76, 77, 78]])
@pytest.mark.parametrize("formula", MODELS)
def test_forecasts_match_prediction_row_by_row(formula, gaps, tmp_path):
    data = simulated()
    data.loc[gaps, "y"] = np.nan
    old, new, columns = data[:80], data[80:], ["y", "z"] if "z" in formula else ["y"]
    fit = sf.fit(formula, old)
    want = by_hand(fit, old, new, columns)
    assert np.isfinite(want).all()
    assert_allclose(fit.forecast(new, back="median"), want)
    fit.save(tmp_path / "fit.json", include_data=True)
    loaded = sf.load(tmp_path / "fit.json")
    assert_allclose(loaded.forecast(new.drop(columns=columns), back="median"), want)
    low, high = loaded.forecast_interval(new, back="median")
    assert ((low < want) & (want < high)).all()


def test_many_series_with_a_level_each():
    data = simulated(1200).assign(g=np.arange(1200) % 100)
    fit = sf.fit("y ~ lag(y, by=g) + C(g)", data[:1000])
    new = data[1000:][data["g"][1000:] % 40 == 0]
    assert_allclose(want := fit.forecast(new), by_hand(fit, data[:1000], new, ["y"]))
    assert_allclose(np.mean(fit.forecast_interval(new), axis=0), want, atol=0.1)
    assert fit.solution.details["recent"]["count"] == 100


def test_differences_add_up():
    data = simulated()
    fit = sf.fit("I(y - lag(y)) ~ u", data[:80])
    steps = fit.predict(data[80:], outside="allow")
    assert_allclose(fit.forecast(data[80:]), steps)
    assert_allclose(fit.forecast(data[80:], back="median"), data["y"][79] + steps.cumsum())


def test_steps_serve_when_nothing_else_is_needed():
    data = simulated()
    fit = sf.fit("log(y) ~ lag(log(y)) + lag(u, 2)", data)
    assert_allclose(np.exp(fit.forecast(2)), by_hand(fit, data, data[:2], ["y"]))
    assert fit.forecast(0).shape == fit.forecast_interval(0)[0].shape == (0,)
    with pytest.raises(sf.DataError, match="coming values of 'u'"):
        fit.forecast(3)


def test_the_fit_keeps_its_own_last_rows():
    data = {"y": simulated()["y"].to_numpy().copy()}
    fit = sf.fit("y ~ lag(y)", data)
    before, data["y"][-1] = fit.forecast(3), 0
    assert_allclose(fit.forecast(3), before)


@pytest.mark.parametrize("term", ["lag(y)", "I(lag(y) > 5)"])
def test_a_missing_input_blanks_all_that_follows_from_it(term):
    fit = sf.fit(f"y ~ {term} + h", simulated())
    assert np.isnan(fit.forecast({"h": ["p", None, "q"]})).tolist() == [False, True, True]


def test_fed_values_are_held_to_the_fitted_range():
    fit = sf.fit("y ~ lag(y)", {"y": 1.1 ** np.arange(20)})
    with pytest.warns(sf.ExtrapolationWarning, match=r"lag\(y, 1\) is outside") as caught:
        assert_allclose(fit.forecast(2), 1.1 ** np.array([20, 21]))
    assert caught[0].filename == __file__
    assert np.isnan(fit.forecast(2, outside="nan")).all()
    with pytest.raises(sf.DataError, match="outside"):
        fit.forecast(2, outside="raise")


@pytest.mark.parametrize(
    ("formula", "new", "message"),
    [
        ("y ~ lag(y)", -1, "whole number"),
        ("y ~ lag(y)", 2.5, "whole number"),
        ("y ~ lag(y)", 10**9, "whole number"),
        ("y ~ lag(y, by=g)", 2, "series for each 'g'"),
        ("y ~ lag(y, by=g)", {"g": ["a", "x"]}, "nothing to continue"),
        ("y ~ lag(y) + u", {"v": [1]}, "no column 'u'"),
        ("y ~ lag(y) + lag(z)", 1, r"lag\(z, 1\) is missing"),
        ("y ~ lag(y) + log(u + 9)", {"u": [0, -10]}, "row 1"),
        ("I(y*u) ~ lag(y)", 2, "cannot be undone"),
        ("y ~ lag(lag(y), by=g)", {"g": ["a"]}, "lag of a lag"),
    ],
)
def test_what_cannot_be_continued_is_refused(formula, new, message):
    data = simulated()
    data.loc[89, "z"] = np.nan
    with pytest.raises(sf.SymfitError, match=message):
        sf.fit(formula, data).forecast(new)


def test_a_file_without_the_last_rows_says_so():
    with pytest.raises(sf.DataError, match="history="):
        sf.load(Path(__file__).parent / "saved/1/dates_and_lags.json").forecast(1)


def test_the_first_interval_is_students():
    data = simulated(15).assign(w=np.linspace(1, 3, 15))
    fit = sf.fit("y ~ lag(y) + u", data[:14], weights="w")
    want = np.array(fit.interval(data, "prediction", weights="w"))[:, 14]
    found = np.ravel(fit.forecast_interval(data[14:], weights="w"))
    assert_allclose(found, want, atol=0.02 * np.ptp(want))


def test_intervals_widen_as_errors_feed_each_other():
    data = simulated(4000)
    data["z"] += data["y"]
    fit = sf.fit("[y, z] ~ lag(y) + lag(z)", data)
    gain, errors = np.reshape(fit.params, (2, 3))[:, 1:], np.cov(fit.residuals[1:].T)
    variance = errors
    for width in np.diff(fit.forecast_interval(6), axis=0)[0]:
        assert_allclose(width, 2 * 1.96 * np.sqrt(variance.diagonal()), rtol=0.04)
        variance = errors + gain @ variance @ gain.T


@settings(max_examples=20, deadline=None)
@given(st.sets(st.integers(60, 79), max_size=12), st.sampled_from([0, 6, 8]))
def test_any_gaps_are_bridged(gaps, model):
    data = simulated(84)
    data.loc[list(gaps), "y"] = np.nan
    fit = sf.fit(MODELS[model], data[:80])
    assert_allclose(fit.forecast(data[80:]), by_hand(fit, data[:80], data[80:], ["y"]))


def test_the_first_interval_is_students_for_poorly_known_coefficients():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.normal(10, 2, 41), "g": np.resize(["a", "b"], 41)})
    fit = sf.fit("y = A*lag(y)^B; A ~ g", data[:40])
    want = np.array(fit.interval(data, "prediction"))[:, 40]
    assert_allclose(np.ravel(fit.forecast_interval(data[40:])), want, atol=0.02 * np.ptp(want))


def test_a_fitted_function_forecasts_but_has_no_interval():
    fit = sf.fit("y ~ local(lag(y))", simulated(80))
    assert np.isfinite(fit.forecast(3)).all()
    with pytest.raises(sf.OptionError, match="draws coefficients"):
        fit.forecast_interval(3)

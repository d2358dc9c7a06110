"""A saved fit holds no data row unless `include_data` allows it."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import symfit_dsl as sf


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.json"


def read_numbers(path):
    numbers = []
    json.loads(path.read_bytes(), parse_float=lambda text: numbers.append(float(text)))
    return np.array(numbers)


def count_disclosed_values(path, column):
    """Count the values of `column` that the file holds, but for those near its ends."""
    interior = np.sort(column)[3:-3]
    return int(np.isclose(read_numbers(path)[:, None], interior, 1e-10, 0).any(axis=0).sum())


@pytest.mark.parametrize(
    ("formula", "row_count"),
    [
        ("y ~ local(x)", 90),
        ("y ~ z + lo(x, w)", 90),
        ('y ~ smooth(x, knots="all")', 90),
        ("y ~ smooth(x)", 18),
        ("y = a*z + f; f ~ smooth(x, k=30)", 30),
    ],
)
def test_model_that_determines_its_rows_needs_include_data(data, path, formula, row_count):
    fit = sf.fit(formula, data[:row_count])
    path.write_text("old")
    with pytest.raises(sf.OptionError, match="include_data=True"):
        fit.save(path)
    assert path.read_text() == "old"

    fit.save(path, include_data=True)
    loaded = sf.load(path)
    assert_array_equal(loaded.predict(data[:row_count]), fit.predict(data[:row_count]))
    with pytest.raises(sf.OptionError, match="include_data=True"):
        loaded.save(path)


@pytest.mark.parametrize(("row_count", "tolerance"), [(6, 1e-5), (16, 1e-12)])
def test_residuals_of_a_small_transformed_fit_are_not_saved(data, path, row_count, tolerance):
    rows = data[:row_count]
    fit = sf.fit("log(y) ~ x", rows)
    fit.save(path)
    assert not np.isclose(read_numbers(path)[:, None], fit.residuals, 1e-9, 0).any()
    smeared = np.exp(fit.fitted) * np.exp(fit.residuals).mean()
    assert_allclose(sf.load(path).predict(rows, back="mean"), smeared, rtol=tolerance)


def test_include_data_must_be_a_boolean(data, path):
    with pytest.raises(sf.OptionError, match="True or False"):
        sf.fit("y ~ local(x)", data).save(path, include_data="no")


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ lag(y, 1) + lag(x, 4)",
        "y ~ lag(y, 2, by=person) + z",
        "[y, y2] ~ lag(y, 1) + lag(y2, 1)",
    ],
)
def test_lagged_model_forecasts_from_a_given_history(data, path, formula):
    data["person"] = "name of " + data.g
    fit = sf.fit(formula, data)
    fit.save(path)
    assert not any(count_disclosed_values(path, data[name]) for name in ("x", "y", "y2"))
    assert "name of" not in path.read_text(encoding="utf-8")

    loaded, future = sf.load(path), data[:6]
    assert_array_equal(loaded.predict(data, "allow"), fit.predict(data, "allow"))
    with pytest.raises(sf.DataError, match=r"history=.*include_data=True"):
        loaded.forecast(future)
    expected = fit.forecast(future, "allow")
    assert_allclose(loaded.forecast(future, "allow", history=data[-20:]), expected)
    assert_allclose(loaded.forecast_interval(future, history=data), fit.forecast_interval(future))

    fit.save(path, include_data=True)
    assert_allclose(sf.load(path).forecast(future, "allow"), expected)


def test_history_replaces_the_fitted_table(data):
    fit = sf.fit("y ~ lag(y, 1)", data)
    intercept, slope = fit.params.values()
    first = intercept + slope * 6
    assert_allclose(fit.forecast(2, history={"y": [5, 6]}), [first, intercept + slope * first])
    with pytest.raises(sf.DataError, match="cannot begin"):
        sf.fit("y ~ lag(y, 2)", data).forecast(1, history={"y": [5]})


@settings(max_examples=25)
@given(seed=st.integers(0, 1000), input_count=st.integers(2, 4), center_count=st.integers(2, 25))
def test_no_radial_center_is_a_row(tmp_path_factory, seed, input_count, center_count):
    generator = np.random.default_rng(seed)
    names = list("abcd"[:input_count])
    table = pd.DataFrame(generator.lognormal(size=(40, input_count + 1)), columns=[*names, "y"])
    fit = sf.fit(f"y ~ rbf({', '.join(names)}, centers={center_count})", table)
    fit.save(path := tmp_path_factory.mktemp("saved") / "fit.json")

    learned = dict(json.loads(path.read_bytes())["bases"][0]["learned"])
    centers, rows = np.reshape(learned["centres"], (-1, 1, input_count)), table[names].to_numpy()
    pair_means = ((rows[:, None] + rows) / 2).reshape(-1, input_count)  # the rows are among them
    assert np.abs(centers - pair_means).max(axis=2).min() > 1e-7

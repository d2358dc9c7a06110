"""A file that is read in batches gives what its table in memory gives."""

import functools
import io
import json
import os
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import sympy
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from large_data import FITS, assert_same_fit, table
from numpy.testing import assert_allclose, assert_array_equal

import symfit_dsl as sf
from symfit_dsl.cli.commands import commands
from symfit_dsl.data import digest, files, large
from symfit_dsl.data.files import chunks
from symfit_dsl.estimate import sample
from symfit_dsl.estimate.batched.stream import Streamed
from symfit_dsl.terms import batched, statistics

DATA = table()


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """Every file counts as large, and no sample holds all of its rows."""
    monkeypatch.setattr(large, "LARGE_CELLS", 0)
    monkeypatch.setattr(large, "BATCH_CELLS", 170)
    monkeypatch.setattr(files, "LONG_TEXT_BYTES", 0)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 30_000)
    monkeypatch.setattr(digest, "SAMPLE_ROWS", 300)


@pytest.fixture
def no_room(monkeypatch):
    """Enough memory for one array of results, and not for the columns."""
    monkeypatch.setattr(large, "memory_size", lambda: 16 * len(DATA))


@pytest.fixture
def parquet(tmp_path):
    DATA.to_parquet(path := tmp_path / "rows.parquet", row_group_size=500)
    return path


@pytest.mark.parametrize(("formula", "options"), FITS)
def test_a_parquet_file_is_fitted_without_being_loaded(formula, options, parquet, no_room):
    found, expected = sf.fit(formula, parquet, **options), sf.fit(formula, DATA, **options)
    assert isinstance(found.solution.sample, Streamed)
    assert_same_fit(found, expected)
    assert f"{found.n:,} fitted" in found.summary()
    found.save(saved := parquet.with_suffix(".json"), include_data=True)
    loaded = sf.load(saved)
    assert_allclose(
        loaded.solution.cache["importance"],
        pd.DataFrame([*expected.importance().values()]),
        rtol=1e-5,
    )
    assert_array_equal(loaded.in_range(DATA), expected.in_range(DATA))


@pytest.mark.parametrize(("formula", "options"), FITS[:7:2])
def test_so_is_a_text_file(formula, options, tmp_path, no_room):
    DATA.to_csv(path := tmp_path / "rows.csv", index=False)
    assert_same_fit(sf.fit(formula, path, **options), sf.fit(formula, DATA, **options))


@pytest.mark.parametrize(("formula", "options"), [FITS[i] for i in (3, 6, 7, 9, 10, 11, 12)])
def test_many_rows_in_memory_are_worked_on_in_parts(formula, options, monkeypatch):
    expected = sf.fit(formula, DATA, **options)
    assert expected.press is not None and expected.r2 is not None
    monkeypatch.setattr(sample, "PART_ROWS", 200)
    assert_same_fit(sf.fit(formula, DATA, **options), expected)


def test_the_sample_does_not_depend_on_the_batches(parquet, monkeypatch):
    first = sf.fit("y ~ x + g", parquet).solution.sample.pilot
    monkeypatch.setattr(large, "BATCH_CELLS", 37)
    second = sf.fit("y ~ x + g", parquet).solution.sample.pilot
    assert_array_equal(first.rows.positions, second.rows.positions)
    assert 100 < first.count < 600


def test_a_network_is_trained_in_passes(parquet, no_room):
    found, expected = (sf.fit("y ~ net(x, z, units=2)", each) for each in (parquet, DATA))
    assert found.rss == pytest.approx(expected.rss, rel=0.01)


def test_a_start_picks_its_peak_even_one_that_the_sample_lacks(parquet, tmp_path):
    seen = sf.fit("y ~ x", parquet).solution.sample.pilot.rows.positions
    centre = seen[np.diff(seen).argmax()] + 20.0
    t, noise = np.arange(len(DATA)), np.random.default_rng(0).normal(0, 0.1, len(DATA))
    peaks = {(centre, 4): 9, (300, 30): 4, (900, 30): 6}
    for chosen in ([(centre, 4)], [(300, 30), (900, 30)]):
        data = pd.DataFrame(
            {
                "t": t,
                "y": noise + sum(peaks[m, w] * np.exp(-(((t - m) / w) ** 2)) for m, w in chosen),
            }
        )
        data.to_parquet(path := tmp_path / "peaks.parquet")
        start = dict(zip("amw", (5, *chosen[0]), strict=True))
        found, expected = (
            sf.fit("y = a*exp(-((t - m)/w)^2)", each, start=start) for each in (path, data)
        )
        assert found.params == pytest.approx(dict(expected.params), rel=1e-6)


def test_a_folder_is_read_in_order_with_its_keys(tmp_path):
    for number in range(12):
        part = DATA[100 * number : 100 * number + 100].assign(h="u" if number < 6 else "v w")
        (folder := tmp_path / f"h={part.h.iloc[0].replace(' ', '%20')}").mkdir(exist_ok=True)
        part.drop(columns="h").to_parquet(folder / f"part.{number}.parquet")
    (tmp_path / "_SUCCESS").touch()
    whole = DATA.assign(h=np.repeat(["u", "v w"], 600))
    assert_same_fit(sf.fit("y ~ x + h", tmp_path), sf.fit("y ~ x + h", whole))
    DATA[["y"]].to_parquet(tmp_path / "more.parquet")
    with pytest.raises(sf.DataError, match=r"more\.parquet has no column 'x'"):
        sf.fit("y ~ x", tmp_path)


def test_a_level_counts_only_where_its_rows_are_fitted(tmp_path):
    data = DATA.assign(y=DATA.y.mask(DATA.g == "a"))[:50]
    data.to_parquet(path := tmp_path / "rows.parquet")
    assert_same_fit(sf.fit("y ~ g", path), sf.fit("y ~ g", data))
    halves = sf.fit_groups("y ~ g", DATA, by=DATA.index < 600)
    assert_same_fit(halves[True], sf.fit("y ~ g", DATA[:600]))


def test_a_category_keeps_its_own_order(tmp_path):
    data = DATA.assign(g=pd.Categorical(DATA.g, ["c", "unused", "Rare", "a", "b"]))
    data.to_parquet(path := tmp_path / "rows.parquet", row_group_size=100)
    assert_same_fit(sf.fit("y ~ g", path), sf.fit("y ~ g", data))


@pytest.mark.parametrize(
    "formula",
    ["y ~ lag(y, 1) + lag(x, 200)", "y ~ lag(y, 2, by=many) + lag(g, 1, by=[h, flag])",
     "y ~ lag(lag(z, 1, by=g), 2, by=g) + spline(lag(gappy, 3), 2)"],
)  # fmt: skip
def test_lags_carry_across_batches(formula, parquet, no_room):
    assert_same_fit(sf.fit(formula, parquet), sf.fit(formula, DATA))


@pytest.mark.parametrize("formula", ["[y, y2] ~ lag(y, 3) + lag(y2)", "y ~ lag(y, 2, by=many) + z"])
def test_a_forecast_continues_the_file(formula, tmp_path, no_room):
    data = DATA.assign(y=DATA.y.mask((DATA.index > 900) & (DATA.index % 3 == 2)))
    data.to_parquet(path := tmp_path / "rows.parquet")
    found, expected = (sf.fit(formula, each) for each in (path, data))
    assert found.solution.details["recent"]["count"] == expected.solution.details["recent"]["count"]
    assert_allclose(found.forecast_interval(DATA[:30]), expected.forecast_interval(DATA[:30]), 1e-6)


def test_weights_may_be_an_array(parquet, no_room):
    weights = DATA.idle.to_numpy()
    assert_same_fit(
        sf.fit("y ~ x", parquet, weights=weights), sf.fit("y ~ x", DATA, weights=weights)
    )


def test_a_back_transformed_mean_uses_every_residual(parquet, no_room):
    found, expected = (
        sf.fit("log(y) ~ x", each).predict(DATA, back="mean") for each in (parquet, DATA)
    )
    assert_allclose(found, expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("formula", "column", "value", "options"),
    [
        ("y ~ x", "x", np.inf, {}),
        ("y ~ log(x)", "x", -1.0, {}),
        ("y ~ spline(log(x))", "x", -1.0, {}),
        ("log(y) ~ x", "y", -1.0, {}),
        ("y = a + b*log(z)^2*exp(k*x)", "z", -1.0, {}),
        ("y = a*exp(k*sqrt(z - w + 2))", "w", 4.5, {}),
        ("y ~ x", "x", np.nan, {"missing": "raise"}),
        ("y ~ x", "w", -1.0, {"weights": "w"}),
        ("y ~ x", "w", np.nan, {"weights": "w", "missing": "raise"}),
    ],
)
def test_errors_cite_the_rows_of_the_file(formula, column, value, options, tmp_path):
    data = DATA.copy()
    data.loc[[1001, 1003], "z"] = 2.0
    data.loc[[1001, 1003], column] = value
    data.to_parquet(path := tmp_path / "rows.parquet")
    with pytest.raises(sf.DataError) as expected:
        sf.fit(formula, data, **options)
    with pytest.raises(sf.DataError, match="rows 1001, 1003 ") as found:
        sf.fit(formula, path, **options)
    assert found.value.message == expected.value.message
    assert_array_equal(found.value.rows, expected.value.rows)


@pytest.mark.parametrize("formula", ["y ~ text", "y = a*exp(text)"])
def test_a_word_among_numbers_is_cited(formula, tmp_path, monkeypatch):
    monkeypatch.setattr(large, "memory_size", lambda: 0)
    text = (DATA.index % 9).astype(str).where(DATA.index != 1001, "?")
    DATA.assign(text=text).to_parquet(path := tmp_path / "rows.parquet")
    with pytest.raises(sf.DataError, match=r"text such as '\?' in row 1001 "):
        sf.fit(formula, path)


def test_checks_and_plots_see_an_outlier_that_the_sample_lacks(tmp_path, no_room):
    data = DATA.assign(y=DATA.x + np.random.default_rng(0).normal(size=len(DATA)))
    data.to_parquet(path := tmp_path / "rows.parquet")
    sound = sf.fit("y ~ x", path)
    assert not sound.check()
    row = np.setdiff1d(data.index, sound.solution.sample.pilot.rows.positions)[400]
    data.loc[row, "y"] += 7
    data.to_parquet(path)
    fit = sf.fit("y ~ x", path)
    assert [(f.code, f.serious) for f in fit.check()] == [("outliers", False)]
    assert f"row {row} " in fit.check()[0].message
    assert "Checks and plots see" in fit.summary()
    plt.switch_backend("Agg")
    figure = fit.plot().figure
    texts = [text.get_text() for text in figure.findobj(plt.Text)]
    assert any("of 1,200 rows drawn" in text for text in texts)
    assert fit.plot("residuals").size > 1
    plt.close("all")


NEEDS_ALL_ROWS = {
    "noise": lambda data: sf.fit("y ~ poly(x, 2)", data, noise={"x": 0.05}).params,
    "bootstrap": lambda data: sf.fit("y ~ x", data).confint(method="bootstrap", resamples=100),
    "compare": lambda data: {
        "F": sf.compare(sf.fit("y ~ x", data), sf.fit("y ~ x + z", data))["F"]
    },
    "groups": lambda data: sf.fit_groups("y ~ x", data, by="g", weights="w").params,
    "search": lambda data: sf.search("y ~ x + z + g", data).params,
    "local": lambda data: {"y": sf.fit("y ~ local(gappy)", data, loss="huber").residuals},
    "exact spline": lambda data: {"y": sf.fit("y ~ smooth(x, knots='all')", data).leverage},
    "cv": lambda data: sf.fit("y ~ poly(x, 'cv') + g", data).params,
    "validation": lambda data: {"y": sf.cross_validate("y ~ x + h", data, 3).predictions},
    "inner": lambda data: {
        "y": sf.fit("y ~ x + z", data, method=sf.PLS(1, inner="poly(t,2)")).fitted
    },
    "lags": lambda data: sf.fit("y ~ lag(lag(x, 1, by=g), 1, by=h)", data).params,
    "predict": lambda data: {"y": sf.fit("y ~ x + g", DATA).predict(data)},
}


@pytest.mark.parametrize("call", NEEDS_ALL_ROWS.values(), ids=list(NEEDS_ALL_ROWS))
def test_what_needs_all_rows_loads_them_or_refuses(call, parquet, request):
    assert_allclose(list(call(parquet).values()), list(call(DATA).values()), rtol=1e-7)
    request.getfixturevalue("no_room")
    with pytest.raises(sf.DataError, match=r"needs all the rows of .*rows\.parquet in memory"):
        call(parquet)


def test_a_term_of_ones_own_gets_whole_arrays(parquet, scratch_registry):
    @sf.register_term("hinge")
    class Hinge(sf.Term):
        def __init__(self, x):
            self.inputs = (x,)

        def learn(self, x):
            return {"at": np.quantile(x, 0.3)}

        def columns(self, x, at):
            return [sympy.Max(x - at, 0)]

    assert_same_fit(sf.fit("y ~ hinge(gappy)", parquet), sf.fit("y ~ hinge(gappy)", DATA))


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_a_file_that_has_changed_is_noticed(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    getattr(DATA, f"to_{kind}")("rows")
    fit = sf.fit("y ~ x + lag(g)", "rows", weights="1/z")
    monkeypatch.chdir(tmp_path.parent)
    assert_allclose(pickle.loads(pickle.dumps(fit)).fitted, fit.fitted)
    os.utime(tmp_path / "rows", (1, 1))
    with pytest.raises(sf.DataError, match="rows has changed since"):
        fit.summary()
    (tmp_path / "rows").unlink()
    with pytest.raises(sf.DataError, match="moved or deleted"):
        _ = fit.residuals
    assert np.isfinite(fit.predict(DATA)[1:]).all()


def test_a_column_of_names_is_refused_before_it_is_held(parquet):
    with pytest.raises(sf.DataError, match="'many' has over 50 distinct values"):
        sf.fit("y ~ many", parquet, limits=sf.Limits(columns=50))


@pytest.mark.parametrize("flags", [[], ["--json"], ["--interval", "prediction", "--weights", "w"]])
@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_the_command_line_predicts_in_batches(kind, flags, tmp_path, monkeypatch, no_room):
    sf.fit("y ~ lag(x) + g", DATA).save(model := tmp_path / "model.json")
    getattr(DATA, f"to_{kind}")(path := tmp_path / "rows", index=False)
    arguments = ["predict", str(model), str(path), *flags]
    found = CliRunner().invoke(commands, arguments, catch_exceptions=False).stdout
    monkeypatch.setattr(large, "LARGE_CELLS", np.inf)
    monkeypatch.setattr(files, "LONG_TEXT_BYTES", np.inf)
    expected = CliRunner().invoke(commands, arguments).stdout
    read = (
        (lambda t: pd.DataFrame(json.loads(t)))
        if "--json" in flags
        else lambda t: pd.read_csv(io.StringIO(t))
    )
    pd.testing.assert_frame_equal(read(found), read(expected))
    assert len(read(found)) == len(DATA)


class Lists:
    """The least that `Batched` needs of its batches."""

    def __init__(self, items):
        self.items = items

    def map(self, step):
        return Lists(list(map(step, self.items)))

    def merged(self, merge):
        return functools.reduce(merge, self.items)


@settings(max_examples=150)
@given(
    st.lists(st.floats(-1e6, 1e6) | st.sampled_from([0.0, 1.0, 2.0]), min_size=1, max_size=120),
    st.integers(1, 30), st.integers(1, 40), st.integers(2, 12), st.sampled_from([4, 1000]),
)  # fmt: skip
def test_statistics_of_batches_are_exact(values, size, sampled, count, room):
    x = np.array(values)
    column = batched.Batched(
        Lists([[x[i : i + size]] for i in range(0, len(x), size)]), 0, len(x), x[::sampled]
    )
    with pytest.MonkeyPatch.context() as patch:
        for name in ("MOST_COLLECTED", "MOST_DISTINCT", "_MOST_CUTS"):
            patch.setattr(batched, name, room)
        for within in (None, (0.0, 500.0)):
            assert statistics.quantiles(column, count, within) == statistics.quantiles(
                x, count, within
            )
        assert_array_equal(*(statistics.distinct_quantiles(each, count) for each in (column, x)))
        assert statistics.median(column) == np.median(x)
    assert_allclose(
        statistics.quantiles(x, count), np.quantile(x, np.linspace(0, 1, count)), atol=1e-6
    )
    assert statistics.distinct_count(column, count) == min(len(set(values)), count)
    assert_array_equal(*(statistics.some_rows(count, each) for each in (column, x)))

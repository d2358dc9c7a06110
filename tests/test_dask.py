"""A Dask DataFrame gives what its table in memory gives, on threads and on a real cluster."""

import os
import pickle
import signal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from large_data import FITS, assert_same_fit, table
from numpy.testing import assert_allclose, assert_array_equal

import symfit_dsl as sf
from symfit_dsl import groups as grouping
from symfit_dsl.data import digest, large, partitions

DATA = table()


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(digest, "SAMPLE_ROWS", 300)


@pytest.fixture
def frame():
    return dd.from_pandas(DATA, npartitions=5)


def assert_same_groups(found, expected):
    assert list(found) == list(expected)
    assert list(found.failed.items()) == list(expected.failed.items())
    for part in ("params", "stderr"):
        mine, theirs = (pd.DataFrame(dict(getattr(each, part))) for each in (found, expected))
        pd.testing.assert_frame_equal(mine, theirs, check_like=True, rtol=1e-6)


@pytest.mark.parametrize(("formula", "options"), [FITS[i] for i in (1, 3, 5, 6, 8, 11)])
def test_a_fit_on_threads_loads_no_column(formula, options, frame, monkeypatch):
    monkeypatch.setattr(large, "memory_size", lambda: 16 * len(DATA))
    assert_same_fit(sf.fit(formula, frame, **options), sf.fit(formula, DATA, **options))


def test_what_travels_does_not_grow_with_the_rows(monkeypatch):
    sizes, worked = [], partitions._worked

    def measured(*arguments):
        sizes.append(len(pickle.dumps(result := worked(*arguments))))
        return result

    monkeypatch.setattr(partitions, "_worked", measured)
    rows = pd.concat([DATA[["y", "x", "z", "g"]]] * 100, ignore_index=True)
    sf.fit("y = a + b*sin(k*x) + c*x*z; a ~ g", dd.from_pandas(rows, npartitions=3)).summary()
    assert max(sizes) < 20_000 < rows.memory_usage().sum() / 100


def test_empty_and_blank_partitions_change_nothing():
    data = DATA.assign(g=DATA.g.astype(object).where(DATA.index >= 240, None))
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_pandas(data, npartitions=10)
    kept = "x < 3 or x > 4"
    assert_same_fit(sf.fit("y ~ x + g", frame.query(kept)), sf.fit("y ~ x + g", data.query(kept)))
    with pytest.raises(sf.DataError, match="no usable rows"):
        sf.fit("y ~ x", frame.query("x < 0"))


def test_the_first_error_cites_the_rows_of_the_whole():
    data = DATA.assign(x=DATA.x.mask(DATA.index.isin([700, 1100]), -1.0))
    with pytest.raises(sf.DataError, match=r"log\(x\) is undefined in row 700 ") as caught:
        sf.fit("y ~ log(x)", dd.from_pandas(data, npartitions=12))
    assert caught.value.span == (4, 10)


def test_a_lag_is_fitted_in_memory_and_not_predicted(frame):
    fit = sf.fit("y ~ lag(x, 2, by=g)", frame)
    assert_same_fit(fit, sf.fit("y ~ lag(x, 2, by=g)", DATA))
    with pytest.raises(sf.OptionError, match="other partitions"):
        fit.predict(frame)


def test_weights_must_be_a_column_of_the_frame(frame):
    with pytest.raises(sf.DataError, match="Make weights a column"):
        sf.fit("y ~ x", frame, weights=frame.w)


def test_predictions_are_lazy(frame):
    seen = []
    watched = frame.map_partitions(lambda rows: seen.append(len(rows)) or rows, meta=frame._meta)
    fit = sf.fit("log(y) ~ spline(x) + g", DATA, weights="w")
    lazy = fit.predict(watched, back="mean", weights="w")
    low, _ = fit.interval(watched, "prediction", weights="w")
    inside = fit.in_range(watched)
    assert not seen
    assert_allclose(frame.assign(p=lazy).compute().p, fit.predict(DATA, back="mean", weights="w"))
    assert_allclose(low.compute(), fit.interval(DATA, "prediction", weights="w")[0])
    assert_array_equal(inside.compute(), fit.in_range(DATA))
    with pytest.raises(sf.DataError, match="no column 'g'"):
        fit.predict(frame[["x"]])


def test_several_responses_are_predicted_as_a_frame(frame):
    fit = sf.fit("[y, y2] ~ x + day + C(dose)", DATA)
    high = fit.interval(frame)[1].compute()
    assert list(high.columns) == ["y", "y2"]
    assert_allclose(high, fit.interval(DATA)[1])


@pytest.mark.parametrize(
    ("formula", "by", "options"),
    [
        ("y ~ x + gappy", "many", {"weights": "1/w"}),
        ("y ~ lag(y) + h", ["g", "flag"], {}),
        ("y ~ poly(x, 'cv')", "h", {}),
        ("y ~ x", "h", {"weights": "lag(w)"}),
        ("y = a*x^b", ["dose", "h"], {}),
        ("y ~ . - many - day - g - idle", "h", {"loss": "huber"}),
    ],
)
def test_groups_are_those_of_the_table(formula, by, options, frame, monkeypatch):
    monkeypatch.setattr(grouping, "_FETCHED_ROWS", 500)
    found, expected = (sf.fit_groups(formula, each, by, **options) for each in (frame, DATA))
    assert_same_groups(found, expected)
    for (_, mine), (_, theirs) in zip(found.fits(), expected.fits(), strict=True):
        assert_allclose(mine.residuals, theirs.residuals, atol=1e-7)


def test_a_group_that_fails_spares_the_others():
    data = DATA.assign(
        z=DATA.z.mask(DATA.g == "a").mask((DATA.g == "b") & (DATA.x > 4), np.inf),
        g=pd.Categorical(DATA.g, ["c", "Rare", "b", "a"]),
    )
    found = sf.fit_groups("y ~ z", dd.from_pandas(data, npartitions=9), "g")
    assert_same_groups(found, sf.fit_groups("y ~ z", data, "g"))
    assert list(found.failed) == ["b", "a"]
    with pytest.raises(sf.DataError, match="group is missing in row 900 "):
        gap = DATA.assign(g=DATA.g.mask(DATA.index == 900))
        sf.fit_groups("y ~ z", dd.from_pandas(gap, npartitions=9), "g", missing="raise")


@pytest.fixture(scope="module")
def client():
    """Two worker processes on loopback. It is the scheduler only where a test says so."""
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # the health page: any port
            silence_logs=50,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):  # fmt: skip
        yield client


@pytest.mark.parametrize(("formula", "options"), [FITS[i] for i in (0, 7, 8, 10, 13)])
def test_a_fit_on_a_cluster(formula, options, frame, client):
    with dask.config.set(scheduler=client):
        found, expected = sf.fit(formula, frame, **options), sf.fit(formula, DATA, **options)
        assert_same_fit(found, expected)
        assert_allclose(found.predict(frame).compute(), expected.predict(DATA), rtol=1e-6)


def test_groups_on_a_cluster(frame, client):
    with dask.config.set(scheduler=client), client.as_current():
        found = sf.fit_groups("y = a*x^b", frame, "many")
        assert_same_groups(found, sf.fit_groups("y = a*x^b", DATA, "many"))
        assert found["m007"].params["b"] == pytest.approx(found.params["b"][7])


def test_a_worker_may_be_killed_during_a_fit(frame, client, tmp_path):
    def fatal(rows, partition_info=None):
        """The worker that reads the third partition for the fourth time kills itself."""
        if partition_info["number"] == 2:
            with (tmp_path / "readers").open("a+") as readers:
                print(os.getpid(), file=readers, flush=True)
                readers.seek(0)
                if len(readers.readlines()) == 4:
                    os.kill(os.getpid(), signal.SIGKILL)
        return rows

    formula = "y = a + b*sin(k*x) + c*x*z; a ~ g"
    with dask.config.set(scheduler=client):
        found = sf.fit(formula, frame.map_partitions(fatal, meta=frame._meta))
        readers = (tmp_path / "readers").read_text().split()
        assert len(readers) > 4 and readers[3] not in (*readers[4:], str(os.getpid()))
        assert_same_fit(found, sf.fit(formula, DATA))

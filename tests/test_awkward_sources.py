"""Folders, long files and Dask frames as pipelines leave them, against the same rows in memory."""

import os
import pickle
import uuid

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from conftest import simulate
from large_data import assert_same_fit
from numpy.testing import assert_allclose

import symfit_dsl as sf
from symfit_dsl.cli.commands import commands
from symfit_dsl.data import files, large
from symfit_dsl.data.files import chunks
from symfit_dsl.data.files.wanted import wanted_by
from symfit_dsl.data.table import Hints
from symfit_dsl.estimate.batched.stream import Streamed

DATA = simulate(300, seed=1).assign(t=pd.date_range("2020-01-01", periods=300, unit="us"))
FIRST, SECOND = DATA[:150], DATA[150:]


@pytest.fixture(params=["loaded", "streamed"])
def folder(request, tmp_path, monkeypatch):
    """Writes each part as a file."""
    if request.param == "streamed":
        monkeypatch.setattr(large, "LARGE_CELLS", 0)
        monkeypatch.setattr(large, "BATCH_CELLS", 170)

    def write(*parts, name="rows"):
        (path := tmp_path / name).mkdir(parents=True)
        for number, part in enumerate(parts):
            part.to_parquet(path / f"{number}.parquet", index=False)
        return path

    return write


def in_chunks(monkeypatch, size=1500):
    monkeypatch.setattr(large, "LARGE_CELLS", 0)
    monkeypatch.setattr(files, "LONG_TEXT_BYTES", 0)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", size)


@pytest.mark.parametrize(
    ("column", "gaps"), [("g", "float64"), ("t", "float64"), ("z", "string"), ("z", "M8[us]")]
)
def test_the_type_of_a_file_of_gaps_does_not_count(column, gaps, folder):
    path = folder(FIRST.assign(**{column: pd.Series(None, FIRST.index, gaps)}), SECOND)
    data = DATA.assign(**{column: DATA[column].mask(DATA.index < 150)})
    assert_same_fit(*(sf.fit(f"y ~ x + {column}", each) for each in (path, data)))


def test_a_file_without_usable_rows_still_orders_the_levels(folder):
    path = folder(
        FIRST.assign(g=pd.Categorical(["c"] * 150), x=np.nan), SECOND.astype({"g": "category"})
    )
    assert_same_fit(*(sf.fit("y ~ x + g", each) for each in (path, pd.read_parquet(path))))


def test_dates_in_several_units_do_not_overflow(folder):
    data = DATA.assign(t=DATA.t.mask(DATA.index == 200, np.datetime64("2999-12-31", "us")))
    path = folder(data[:150].astype({"t": "M8[ns]"}), data[150:])
    assert_same_fit(sf.fit("y ~ t", path), sf.fit("y ~ t", data))


def test_a_time_zone_in_some_files_is_refused(folder):
    path = folder(FIRST.assign(t=FIRST.t.dt.tz_localize("Asia/Tokyo")), SECOND)
    with pytest.raises(sf.DataError, match=r"time zone in .*0\.parquet but not in .*1\.parquet"):
        sf.fit("y ~ t", path)


@pytest.mark.parametrize(
    ("formula", "texts", "values"),
    [
        ("y ~ C(k)", ["1.1", "1.10"], ["1.1", "1.10"]),
        ("y ~ k", ["1e-7", "2e-7"], [1e-7, 2e-7]),
        ("y ~ k", ["09", "10"], [9, 10]),
        ("y ~ k", ["2024-01-01", "2024-02-01"], np.array(["2024-01", "2024-02"], "M8[D]")),
        ("y ~ k", ["EU", "NA"], ["EU", "NA"]),
    ],
)
def test_keys_of_folders_are_read_as_cells(formula, texts, values, folder, tmp_path):
    for part, text in zip((FIRST, SECOND), texts, strict=True):
        folder(part, name=f"k={text}")
    data = DATA.assign(k=np.repeat(values, 150))
    assert_same_fit(sf.fit(formula, tmp_path), sf.fit(formula, data))


def test_a_narrow_file_is_streamed_for_its_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(large, "LARGE_CELLS", 5 * len(DATA))
    DATA[["y", "x"]].to_parquet(path := tmp_path / "rows.parquet")
    assert isinstance(sf.fit("y ~ x", path).solution.sample, Streamed)


def test_links_lose_no_rows(folder):
    path = folder(FIRST)
    (path / "more").symlink_to(folder(SECOND, name="elsewhere"))
    assert sf.fit("y ~ x", path).n == len(DATA)
    (path / "gone.parquet").symlink_to(path / "nowhere")
    with pytest.raises(sf.DataError, match=r"Cannot read .*gone\.parquet"):
        sf.fit("y ~ x", path)


def test_a_delta_table_is_refused(folder):
    ((path := folder(DATA, DATA)) / "_delta_log").mkdir()
    with pytest.raises(sf.DataError, match="Delta Lake"):
        sf.fit("y ~ x", path)


def test_dask_may_fuse_the_files_of_a_wide_table(tmp_path):
    for number in range(15):
        DATA[20 * number : 20 * number + 20].to_parquet(tmp_path / f"{number:02}.parquet")
    frame, options = dd.read_parquet(tmp_path), {"weights": "w"}
    assert_same_fit(*(sf.fit("y ~ x + g + t", each, **options) for each in (frame, DATA)))
    found, expected = (sf.fit_groups("y ~ x + z", each, "g", **options) for each in (frame, DATA))
    assert_allclose(found.params["z"], expected.params["z"])
    assert_allclose(found["b"].residuals, expected["b"].residuals)


@pytest.fixture
def restless():
    """Its rows come in another order in each pass, as they may after a shuffle."""
    random, frame = np.random.default_rng(0), dd.from_pandas(DATA, npartitions=3)
    return frame.map_partitions(lambda rows: rows.iloc[random.permutation(100)], meta=frame._meta)


@pytest.mark.parametrize(
    "call",
    [
        lambda data: sf.cross_validate("y ~ x", data, "g", weights="w").rmse,
        lambda data: sf.fit("y ~ poly(x, 2)", data, noise={"x": "w/20"}, weights="z").rss,
        lambda data: sf.search("y ~ x + z", data, weights="w").rss,
    ],
)
def test_columns_of_a_shuffled_frame_stay_in_line(call, restless):
    assert call(restless) == pytest.approx(call(DATA))


def test_a_column_that_would_be_out_of_line_is_refused(restless):
    table = sf.data.table.as_table(restless)
    table.column("x")
    with pytest.raises(sf.DataError, match="another order"):
        table.column("y")


def test_empty_rows_may_fill_the_first_chunks(tmp_path, monkeypatch):
    rows = DATA[["y", "g"]].to_csv(index=False, header=False)
    (path := tmp_path / "rows.csv").write_text("y,g\n" + ",\n" * 3000 + rows)
    in_chunks(monkeypatch)
    assert_same_fit(sf.fit("y ~ g", path), sf.fit("y ~ g", DATA))


@pytest.mark.parametrize("size", [None, 1500])
def test_a_total_is_seen_above_many_empty_rows(size, tmp_path, monkeypatch):
    total = f"Total,{DATA.y.sum()},{DATA.x.sum()}\n"
    text = DATA[["g", "y", "x"]].to_csv(index=False) + total + ",,\n" * 300_000
    (path := tmp_path / "rows.csv").write_text(text)
    if size:
        in_chunks(monkeypatch, size)
    with pytest.raises(sf.DataError, match="labelled 'Total'"):
        sf.fit("y ~ x", path)


def test_a_wide_encoding_is_not_held_whole(tmp_path, monkeypatch):
    DATA[["y", "x"]].to_csv(path := tmp_path / "rows.csv", index=False, encoding="utf-32")
    in_chunks(monkeypatch)
    heights = [
        len(grid.load([0])[0])
        for grid in chunks.Chunks(path, wanted_by(Hints(["y"])), "rows").grids()
    ]
    assert sum(heights) == len(DATA) and max(heights) < len(DATA) / 4


@pytest.mark.parametrize(
    ("usual", "late"), [("1,5", "n.d."), ("-", "hello"), ("1.234", "2,5"), ("1,234", "2.5")]
)
def test_predict_copies_a_column_alike_in_all_chunks(usual, late, tmp_path, monkeypatch):
    sf.fit("y ~ x", DATA).save(model := tmp_path / "model.json")
    data = DATA[["x"]].assign(note=np.where(DATA.index == 250, late, usual))
    data.to_csv(path := tmp_path / "rows.csv", index=False)

    def notes():
        printed = CliRunner().invoke(commands, ["predict", str(model), str(path)]).stdout
        return [line.rpartition(",")[0] for line in printed.splitlines()]

    expected = notes()
    in_chunks(monkeypatch)
    assert notes() == expected and len(expected) == len(DATA) + 1


def test_a_private_file_is_not_exposed_while_it_is_replaced(tmp_path):
    (path := tmp_path / "scores.csv").touch(0o600)
    with sf.atomic.replacing(path) as draft:
        draft.write_text("secret")
        assert not draft.stat().st_mode & 0o077


@pytest.mark.parametrize(
    "source", ["frame", "file", "long_file", "pandas_text", "polars_text", "dask", "parquet"]
)
@pytest.mark.parametrize(
    ("formula", "column"),
    [
        *[("y ~ x", column) for column in "xyw"],
        *[(formula, "x") for formula in ("y = a*x^b", "y ~ spline(x)", "y ~ poly(x, 'cv')")],
    ],
)
def test_a_word_among_numbers_fails_only_its_group(formula, column, source, tmp_path, monkeypatch):
    data, row = DATA.astype({column: object}), DATA.index[DATA.g == "b"][3]
    data.loc[row, column] = "n.d."
    if source != "frame":
        data.to_csv(data := tmp_path / "rows.csv", index=False)
    if source == "long_file":
        in_chunks(monkeypatch)
    elif source == "pandas_text":
        data = pd.read_csv(data)
    elif source == "polars_text":
        data = pl.read_csv(data, infer_schema_length=None)
    elif source == "dask":
        data = dd.from_pandas(pd.read_csv(data), npartitions=3)
    elif source == "parquet":
        pd.read_csv(data).to_parquet(data := tmp_path / "rows", partition_cols=["g"])
    found, expected = (sf.fit_groups(formula, each, "g", weights="w") for each in (data, DATA))
    assert list(found.failed) == ["b"] and "'n.d.' in row 3 " in found.failed["b"]
    for name, values in expected.params.items():
        actual = found.params.get(name, np.full(3, np.nan))  # "cv" may size group b differently
        assert_allclose(actual, values * [1, np.nan, 1], rtol=1e-6)
    assert_allclose(found["c"].residuals, expected["c"].residuals, atol=1e-6)


def test_words_in_a_declared_factor_or_in_every_group_are_as_in_one_fit():
    data = DATA.assign(k=[(1, 2, "none")[i % (3 if g == "a" else 2)] for i, g in enumerate(DATA.g)])
    assert not sf.fit_groups("y ~ C(k)", data, "g").failed
    with pytest.raises(sf.DataError, match="text such as 'none'"):
        sf.fit_groups("y ~ k", data, "h")


@pytest.mark.parametrize("title", ["y,x,remark", "# y,x,", "Y , X , "])
def test_a_later_row_with_more_of_the_names_is_the_header(title, tmp_path):
    rows = DATA[["y", "x", "z"]].to_csv(index=False, header=False)
    (path := tmp_path / "rows.csv").write_text(f"{title}\n# y, X ,z \n{rows}")
    assert_same_fit(sf.fit("y ~ x + z", path), sf.fit("y ~ x + z", DATA))


def test_a_word_in_an_expression_of_weights_fails_only_its_group():
    data = DATA.assign(w=DATA.w.astype(str).mask(DATA.index == DATA.index[DATA.g == "a"][0], "?"))
    found, expected = (sf.fit_groups("y ~ x", each, "g", weights="1/w") for each in (data, DATA))
    assert list(found.failed) == ["a"]
    assert_allclose(found.params["x"][1:], expected.params["x"][1:])


@pytest.mark.parametrize("uses_dask", [False, True])
def test_numbers_as_text_are_not_a_factor_in_small_groups(uses_dask):
    data = DATA[:60].assign(x=(DATA.index[:60] // 2 / 4).astype(str), run=DATA.index[:60] // 10)
    source = dd.from_pandas(data, npartitions=2) if uses_dask else data
    with pytest.raises(sf.DataError, match="'x' holds its numbers as labels"):
        sf.fit_groups("y ~ x + scale(z)", source, "run")


def test_dask_groups_keep_their_object_columns():
    data = DATA.assign(t=DATA.t.dt.date)
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_pandas(data, npartitions=3)
    found, expected = (sf.fit_groups("y ~ t", each, "g") for each in (frame, data))
    assert_allclose(found.params["t"], expected.params["t"])
    assert_allclose(pickle.loads(pickle.dumps(found))["b"].fitted, expected["b"].fitted)


CHANGES = {
    "last_digit": lambda rows: rows.assign(y=rows.y.mask(rows.index == 160, rows.y + 1e-12)),
    "signs": lambda rows: rows.assign(y=-rows.y, x=-rows.x),
    "pairing": lambda rows: rows.assign(y=rows.y.to_numpy()[::-1]),
    "swapped_columns": lambda rows: rows.assign(y=rows.x, x=rows.y),
    "label": lambda rows: rows.assign(h=rows.h.replace("v", "w")),
    "date": lambda rows: rows.assign(t=rows.t + pd.Timedelta(days=1)),
    "weights": lambda rows: rows.assign(w=2 * rows.w),
}


def make_mutable_frame():
    """Return a Dask DataFrame of DATA, and a list to which to append a change to its rows."""
    changes, frame = [], dd.from_pandas(DATA, npartitions=3)

    def apply_changes(rows, token):
        return changes[0](rows) if changes else rows

    # Without the token, Dask would reuse an earlier test's expression, whose closure hashes alike.
    return frame.map_partitions(apply_changes, uuid.uuid4().hex, meta=frame._meta), changes


@pytest.mark.parametrize("change", CHANGES)
def test_a_dask_source_that_changes_after_the_fit_is_refused(change):
    frame, changes = make_mutable_frame()
    fit = sf.fit("y ~ x + h + t", frame, weights="w")
    groups = sf.fit_groups("y ~ x + h + t", frame, "g", weights="w")
    changes.append(CHANGES[change])
    for read_rows in (lambda: fit.r2, lambda: fit.residuals, lambda: groups["a"]):
        with pytest.raises(sf.DataError, match="has changed"):
            read_rows()


@pytest.mark.parametrize("unchanged_read_count", range(0, 9, 3))
def test_a_dask_source_that_changes_between_passes_is_refused(unchanged_read_count):
    frame, changes = make_mutable_frame()
    scales = iter([1] * (3 + unchanged_read_count))
    changes.append(lambda rows: rows.assign(y=rows.y * next(scales, 2)))
    with pytest.raises(sf.DataError, match="has changed"):
        sf.fit("y ~ spline(x)", frame, weights="w")


def test_a_new_row_order_matters_only_beside_an_array():
    frame, changes = make_mutable_frame()
    by_name, by_array = (sf.fit("y ~ x + h", frame, weights=w) for w in ("w", DATA.w.to_numpy()))
    changes.append(lambda rows: rows[::-1].assign(z=0.0))
    assert by_name.press == pytest.approx(sf.fit("y ~ x + h", DATA, weights="w").press)
    with pytest.raises(sf.DataError, match="another order"):
        _ = by_array.press


@pytest.mark.parametrize("replacement", [None, DATA[:40], pd.concat([DATA, DATA])])
def test_a_file_that_is_replaced_under_dask_is_refused(replacement, tmp_path):
    DATA.to_parquet(path := tmp_path / "rows.parquet")
    fit = sf.fit("y ~ x", dd.read_parquet(path))
    path.unlink()
    if replacement is not None:
        replacement.to_parquet(path)
    with pytest.raises(sf.DataError, match="changed"):
        _ = fit.press


@pytest.mark.parametrize(
    "rewrite",
    [lambda frame: frame.drop(columns="x"), lambda frame: frame.assign(x="text")],
    ids=["dropped", "retyped"],
)
def test_csv_rewritten_with_other_columns_is_refused(tmp_path, rewrite):
    DATA.to_csv(path := tmp_path / "rows.csv", index=False)
    fit = sf.fit("y ~ x", dd.read_csv(path))
    rewrite(DATA).to_csv(path, index=False)
    with pytest.raises(sf.DataError, match="changed"):
        _ = fit.r2


def test_parquet_rewritten_with_its_size_and_time_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(large, "LARGE_CELLS", 0)
    DATA.to_parquet(path := tmp_path / "rows.parquet", compression=None)
    fit, status = sf.fit("y ~ x", tmp_path), path.stat()
    path.chmod(0o600)
    assert fit.r2 == pytest.approx(sf.fit("y ~ x", DATA).r2)
    CHANGES["pairing"](DATA).to_parquet(path, compression=None)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size
    with pytest.raises(sf.DataError, match="has changed"):
        _ = fit.residuals

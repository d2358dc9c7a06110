"""Each Arrow type, in each encoding and container, is read as the same Python values are."""

import datetime
import decimal
import io

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import symfit_dsl as sf
from symfit_dsl.data.table import as_table

STEPS = (3, 1, 7, 2, 10)
INTEGERS, FLOATS = list(STEPS), [step / 4 for step in STEPS]
DECIMALS = [decimal.Decimal(text) for text in ("0.35", "0.10", "0.57", "0.70", "1.13")]
STRINGS, BYTES = list("cadbe"), [letter.encode() for letter in "cadbe"]
DATES = [datetime.date(2023, 3, 3 * step) for step in STEPS]
NAIVE = [datetime.datetime(2023, 3, 3 * step, 5) for step in STEPS]
ZONED = [moment.replace(tzinfo=datetime.UTC) for moment in NAIVE]
DURATIONS = [datetime.timedelta(hours=9 * step) for step in STEPS]
TIMES = [datetime.time(step, 30) for step in STEPS]
VALUES = {
    **dict.fromkeys([pa.int8(), pa.uint64()], INTEGERS),
    **dict.fromkeys([pa.float16(), pa.float32(), pa.float64()], FLOATS),
    **dict.fromkeys([pa.decimal128(8, 2), pa.decimal128(38, 9), pa.decimal256(50, 3)], DECIMALS),
    pa.bool_(): [True, False, False, True, True],
    **dict.fromkeys([pa.string(), pa.large_string(), pa.string_view()], STRINGS),
    **dict.fromkeys([pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(1)], BYTES),
    **dict.fromkeys([pa.date32(), pa.date64()], DATES),
    **dict.fromkeys([pa.timestamp("s"), pa.timestamp("ns")], NAIVE),
    **dict.fromkeys([pa.timestamp("ms", "Europe/Oslo"), pa.timestamp("us", "Asia/Kolkata")], ZONED),
    **dict.fromkeys([pa.duration("s"), pa.duration("ns")], DURATIONS),
    **dict.fromkeys([pa.time32("s"), pa.time64("ns")], TIMES),
}
VIEW_TYPES = (pa.string_view(), pa.binary_view())
IN_MEMORY = {
    "table": lambda table: table,
    "record_batch": lambda table: table.to_batches()[0] if table["v"].num_chunks == 1 else table,
    "array": lambda table: {"v": table["v"].chunk(0) if table["v"].num_chunks == 1 else table["v"]},
    "pandas_arrow": lambda table: pd.DataFrame({"v": pd.arrays.ArrowExtensionArray(table["v"])}),
}


def assert_same_column(source, values):
    actual, expected = (sf.model("~ 0 + v", table) for table in (source, {"v": values}))
    assert actual.parameters == expected.parameters
    assert actual.learned.seen == expected.learned.seen
    assert_array_equal(actual.design_matrix({"v": values}), expected.design_matrix({"v": values}))
    assert_array_equal(expected.design_matrix(source), expected.design_matrix({"v": values}))


@pytest.mark.parametrize("row_count", [12, 600])
@pytest.mark.parametrize("data_type", VALUES, ids=str)
def test_every_type_in_every_container(data_type, row_count, tmp_path):
    values = [*VALUES[data_type], None] * (row_count // 6)
    table = pa.table({"v": pa.array(values, data_type)})
    pq.write_table(table, tmp_path / "part.parquet", row_group_size=row_count // 2 + 1)
    sources = [convert(table) for convert in IN_MEMORY.values()]
    sources += [tmp_path, tmp_path / "part.parquet", table.to_pandas()]
    if not pa.types.is_decimal256(data_type):  # which Polars lacks
        sources.append(pl.from_arrow(table))
    with dask.config.set({"dataframe.convert-string": False, "scheduler": "synchronous"}):
        sources.append(dd.from_pandas(table.to_pandas(), npartitions=2))
        for source in sources:
            assert_same_column(source, values)


@settings(max_examples=150)
@given(
    data_type=st.sampled_from([each for each in VALUES if each not in VIEW_TYPES]),
    container=st.sampled_from(list(IN_MEMORY)),
    chunks=st.lists(st.lists(st.integers(0, 5), max_size=6), max_size=3),
    run_length=st.sampled_from([1, 200]),
)
def test_sliced_and_chunked_runs(data_type, container, chunks, run_length):
    pool = [*VALUES[data_type], None]
    chunks = [[pool[i] for i in chunk for _ in range(run_length)] for chunk in [[0, 1, 2], *chunks]]
    arrays = [pc.run_end_encode(pa.array([None, *c], data_type))[1:] for c in chunks]
    source = IN_MEMORY[container](pa.table({"v": pa.chunked_array(arrays)}))
    assert_same_column(source, [value for chunk in chunks for value in chunk])


@settings(max_examples=100)
@given(
    data_type=st.sampled_from([pa.string(), pa.string_view(), pa.large_binary()]),
    index_type=st.sampled_from([pa.int8(), pa.uint32(), pa.int64()]),
    container=st.sampled_from(list(IN_MEMORY)),
    chunks=st.lists(
        st.tuples(
            st.lists(st.sampled_from([*"abc", None]), min_size=3, max_size=3),
            st.lists(st.sampled_from([0, 1, 2, None]), max_size=5),
        ),
        min_size=1,
        max_size=3,
    ),
)
def test_dictionaries_with_nulls_and_duplicates(data_type, index_type, container, chunks):
    arrays = [
        pa.DictionaryArray.from_arrays(pa.array(indices, index_type), pa.array(entries, data_type))
        for entries, indices in chunks
    ]
    table = pa.table({"v": pa.chunked_array(arrays)})
    column = as_table(IN_MEMORY[container](table) if len(table) else table).column("v")
    expected = [i if i is None else entries[i] for entries, indices in chunks for i in indices]
    assert [(*column.levels, None)[code] for code in column.values] == expected
    assert len(set(column.levels)) == len(column.levels)


@pytest.mark.parametrize("copies", [1, 100])
@pytest.mark.parametrize(
    ("values", "convert"),
    [
        (FLOATS, lambda values: pd.Series(values, dtype="Sparse[float]")),
        (INTEGERS, lambda values: pd.array(values, "UInt16")),
        ([True, False] * 2, lambda values: pd.array(values, "boolean")),
        (STRINGS, lambda values: pd.array(values, "string[python]")),
        (STRINGS, lambda values: np.array(values, np.dtypes.StringDType(na_object=None))),
        (ZONED, lambda values: pd.array(pd.to_datetime(values))),
        (INTEGERS, lambda values: pl.Series(values, dtype=pl.Int128)),
    ],
)
def test_other_array_types(values, convert, copies):
    values = [*values, None] * copies
    assert_same_column({"v": convert(values)}, values)


def test_a_list_of_durations_keeps_its_nanoseconds():
    durations = np.array([20, 450, 1300], "m8[ns]")
    for values in (list(durations), list(pd.to_timedelta(durations))):
        assert_allclose(sf.design_matrix("~ 0 + v", {"v": values})[:, 0] * 864e11, [20, 450, 1300])


def test_nested_types_are_refused():
    lists = pa.array([[1], [2]])
    for array in (lists, pa.DictionaryArray.from_arrays([0, 1], lists)):
        with pytest.raises(sf.DataError, match=r"real numbers|Arrow type dictionary"):
            sf.model("~ v", pa.table({"v": array}))


def test_an_array_subclass_with_astropys_mask_interface():
    class Masked(np.ndarray):
        mask = np.array([False, True, False])
        unmasked = property(np.asarray)

    assert_same_column({"v": np.array([1.0, 99, 3]).view(Masked)}, [1, None, 3])


def test_binary_labels_that_are_not_utf8_stay_distinct():
    table = {"key": [b"\xfe", b"\xfe", b"\xff", b"\xff"], "y": [1, 3, 10, 20]}
    groups = sf.fit_groups("y ~ 1", table, "key")
    assert [fit.params["Intercept"] for _, fit in groups.fits()] == pytest.approx([2, 15])


@pytest.mark.parametrize(
    ("first", "convert"),
    [
        (2**53, np.array),
        (2**64 - 2, lambda values: np.array(values, np.uint64)),
        (2**64 - 2, list),
        (10**20, list),
        (10**20, lambda values: list(map(decimal.Decimal, values))),
        (10**20, lambda values: pa.array(values, pa.decimal128(38))),
        (10**20, lambda values: pl.Series(values, dtype=pl.Int128)),
        (10**18, lambda values: np.array(values, "M8[ns]")),
    ],
)
def test_keys_that_would_collide_are_refused(first, convert):
    table = {"key": convert([first, first + 1] * 2), "y": [1, 10, 3, 20]}
    with pytest.raises(sf.DataError, match="to text"):
        sf.fit_groups("y ~ 1", table, "key")
    if not isinstance(table["key"][0], np.datetime64):
        with pytest.raises(sf.DataError, match="to text"):
            sf.fit("y ~ C(key)", table)


def test_large_magnitudes_that_do_not_collide_are_read():
    table = {"fluence": [10**20, 10**21] * 2, "y": [1, 10, 3, 20]}
    assert_allclose(sf.fit("y ~ 0 + C(fluence)", table).params, [2, 15])


def test_a_factor_of_dates_matches_new_dates_in_any_unit():
    moments = pd.to_datetime(["2022-05-01 07:00", "2022-05-04 08:00", "2022-06-09 01:00"] * 2)
    fit = sf.fit("y ~ C(day)", {"day": moments, "y": [1, 5, 9, 3, 7, 11]})
    for unit in ("s", "ns"):
        assert_allclose(fit.predict({"day": moments[[2, 1]].as_unit(unit)}), [10, 6])
    with pytest.raises(sf.DataError, match="not fitted"):
        fit.predict({"day": moments + pd.Timedelta(days=1)})


@pytest.mark.parametrize(
    "labels",
    [
        ["2021-04-01", "2021-04-09", "2021-06-30"],
        ["2021-04-01T08:00:00+02:00", "2021-04-01T09:00:00+02:00", "2021-04-02T08:00:00+02:00"],
        ["4/1/2021", "4/9/2021", "6/30/2021", "unknown"],
        ["01-Apr-21", "09-Apr-21", "30-Jun-21"],
        ["8:15", "9:40", "13:05"],
        ["0:00:05", "1 day, 0:10:00", "2 days 01:00:00"],
        [f"{i},5" for i in range(8)],
        [f"{10 * i}%" for i in range(8)],
        [f"${i},200.50" for i in range(1, 9)],
        [f"1e-{i}" for i in range(8)],
    ],
    ids=lambda labels: labels[0],
)
def test_unparsed_values_are_a_factor_only_if_declared(labels):
    table = {"v": labels * 2, "y": np.sqrt(np.arange(2 * len(labels)))}
    with pytest.raises(sf.DataError, match=r"write C\(v\)"):
        sf.fit("y ~ v", table)
    assert len(sf.fit("y ~ C(v)", table).params) == len(labels)


@pytest.mark.parametrize(
    "labels",
    [
        ["0.5", "1.0", "2.0"],
        ["1:10", "1:20", "1:40"],
        ["70:30", "50:50", "30:70"],
        ["1.2.10", "1.3.10", "2.1.12"],
        ["2019-20", "2020-21", "2021-22"],
        ["Jan", "Feb", "Mar"],
        [str(subject) for subject in range(101, 121)],
        [f"{age}-{age + 9}" for age in range(0, 90, 10)],
    ],
    ids=lambda labels: labels[0],
)
def test_labels_that_contain_digits_are_a_factor(labels):
    assert len(sf.model("~ v", {"v": labels}).parameters) == len(labels)


@pytest.mark.parametrize("values", [INTEGERS, DECIMALS, DATES, ZONED, DURATIONS, TIMES], ids=repr)
def test_values_that_dask_converted_to_text_are_refused(values):
    frame = pd.DataFrame({"v": pd.Series([*values, None] * 2, dtype=object), "y": np.arange(12)})
    with dask.config.set({"dataframe.convert-string": True}):
        converted = dd.from_pandas(frame, npartitions=3)
    with pytest.raises(sf.DataError, match=r"'v' holds .*convert-string"):
        sf.fit("y ~ v", converted)
    assert sf.fit("y ~ C(v)", converted).rss == pytest.approx(sf.fit("y ~ C(v)", frame).rss)


@pytest.mark.parametrize("labels", [["007", "012"], ["1", "2", "B"], [True, False, None]], ids=str)
def test_labels_that_dask_converted_to_text_are_a_factor(labels):
    frame = pd.DataFrame({"v": np.repeat(np.array(labels, dtype=object), 4)})
    frame["y"] = np.sqrt(frame.index)
    fit = sf.fit("y ~ v", dd.from_pandas(frame, npartitions=len(labels)))
    assert dict(fit.params) == pytest.approx(dict(sf.fit("y ~ v", frame).params))


def test_an_unnamed_index_stored_by_arrow_is_not_a_column(data):
    frame = data[["x", "y"]].sort_values("x")
    stored = pl.read_parquet(io.BytesIO(frame.to_parquet()))
    for table in (pa.Table.from_pandas(frame), stored):
        assert list(sf.fit("y ~ .", table).params) == ["Intercept", "x"]


def test_a_hidden_index_is_reported(data, tmp_path):
    frame = data[["x", "y"]].rename_axis("step")
    frame.to_parquet(path := tmp_path / "part.parquet")
    for source in (frame, dict(frame), pa.Table.from_pandas(frame), path, tmp_path):
        table = as_table(source)
        assert "step" not in table
        assert table.index_names == table.snapshot().take(np.arange(3)).index_names == ("step",)

"""Every kind of table and column gives the same numbers."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import symfit_dsl as sf

NAN = np.nan
TABLES = {
    "lists": lambda frame: frame.to_dict("list"),
    "arrays": lambda frame: {name: np.array(frame[name].tolist()) for name in frame},
    "series": dict,
    "structured": lambda frame: frame.to_records(index=False),
    "objects": lambda frame: frame.astype(object),
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": pa.Table.from_pandas,
}


def column_of(values, terms="v"):
    return sf.design_matrix(f"~ 0 + {terms}", {"v": values})[:, 0]


@pytest.mark.parametrize("copies", [1, 7], ids=["short", "long"])
@pytest.mark.parametrize("kind", TABLES)
def test_tables(data, new, kind, copies):
    data, formula = pd.concat([data] * copies, ignore_index=True), "y ~ x*g + flag + C(dose)"
    expected, fit = (sf.fit(formula, t, weights="w") for t in (data, TABLES[kind](data)))
    assert dict(fit.params) == dict(expected.params)
    assert_array_equal(expected.predict(TABLES[kind](new)), expected.predict(new))


@pytest.mark.parametrize(
    "values",
    [
        [1, None, 3],
        (1.0, NAN, 3.0),
        [decimal.Decimal(1), pd.NA, np.float32(3)],
        np.array([1, NAN, 3], dtype=np.float16),
        np.array([1, NAN, 3], dtype=">f8"),
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        np.array([24, "NaT", 72], dtype="m8[h]"),
        [datetime.timedelta(1), None, datetime.timedelta(3)],
        pd.Series([1, None, 3], dtype="Int8"),
        pd.Series([1, None, 3], dtype="Float32"),
        pd.Series([1, None, 3], dtype="int64[pyarrow]"),
        pd.to_timedelta([1, None, 3], unit="D"),
        pl.Series([1, None, 3], dtype=pl.UInt8),
        pl.Series([1.0, NAN, 3.0]),
        pl.Series([1, None, 3]).cast(pl.Decimal(5, 2)),
        pl.Series([datetime.timedelta(1), None, datetime.timedelta(3)]),
        pa.array([1, None, 3]),
        pa.chunked_array([[1.0], [None, 3.0]]),
        pa.chunked_array([[86400, None, 3 * 86400]], pa.duration("s")),
    ],
)
def test_numbers_and_durations_with_a_gap(values):
    assert_array_equal(column_of(values), [1, NAN, 3])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.float32])
def test_narrow_numbers_are_computed_in_float64(dtype):
    values = column_of(np.array([100, 127], dtype=dtype), "I(-v^7)")
    assert values.dtype == np.float64
    assert_array_equal(values, [-(100**7), -(127**7)])


LABELS, ORDER = ["b", "a", None, "B", "b"], ["unused", "b", "a", "B"]


@pytest.mark.parametrize("copies", [1, 120], ids=["short", "long"])
@pytest.mark.parametrize(
    ("make", "levels"),
    [
        (list, "Bab"),
        (lambda v: np.array([label or "" for label in v]), "Bab"),
        (lambda v: np.array([label or "" for label in v], dtype="S"), "Bab"),
        (lambda v: np.ma.masked_equal([label or "?" for label in v], "?"), "Bab"),
        (lambda v: pd.Series(v, dtype=object), "Bab"),
        (lambda v: pd.Series(v, dtype="string"), "Bab"),
        (lambda v: pd.Categorical(v, ORDER), "baB"),
        (pl.Series, "Bab"),
        (lambda v: pl.Series(v, dtype=pl.Categorical), "Bab"),
        (lambda v: pl.Series(v, dtype=pl.Enum(ORDER)), "baB"),
        (lambda v: pa.chunked_array([v]), "Bab"),
        (lambda v: pa.chunked_array([pa.array(pd.Categorical(v, ORDER))]), "baB"),
    ],
)
def test_labels_are_sorted_by_code_point_unless_they_have_an_order(make, levels, copies):
    table = {"v": make(LABELS * copies)}
    model = sf.model("~ 0 + v", table)
    assert model.parameters == tuple(f"v[{level}]" for level in levels)
    expected = [[label == level if label else NAN for level in levels] for label in LABELS]
    assert_array_equal(model.design_matrix(table), expected * copies)


@pytest.mark.parametrize(
    "values",
    [
        [True, None, False],
        np.ma.array([True, True, False], mask=[0, 1, 0]),
        pd.Series([True, None, False], dtype="boolean"),
        pl.Series([True, None, False]),
        pa.chunked_array([[True, None, False]]),
    ],
)
def test_booleans_with_a_gap(values):
    assert sf.model("~ v", {"v": values}).parameters == ("Intercept", "v[True]")
    assert_array_equal(column_of(values, "I(2*v)"), [2, NAN, 0])


DAYS = [datetime.date(2024, 3, 1), None, datetime.date(2024, 2, 27)]
MOMENTS = pd.to_datetime(DAYS)


@pytest.mark.parametrize(
    "values",
    [
        DAYS,
        np.array(DAYS, dtype="M8[D]"),
        MOMENTS,
        MOMENTS.as_unit("ns"),
        MOMENTS.tz_localize("Asia/Tokyo"),
        MOMENTS.tz_localize("UTC").tolist(),
        pl.Series(DAYS),
        pl.Series(DAYS).cast(pl.Datetime).dt.replace_time_zone("Asia/Tokyo"),
        pa.chunked_array([DAYS]),
        pa.chunked_array([pa.array(MOMENTS.tz_localize("Asia/Tokyo"))]),
    ],
)
def test_dates_are_days_since_the_earliest(values):
    assert_array_equal(column_of(values), [3, NAN, 0])


def test_new_dates_keep_the_origin_whatever_their_unit_or_zone():
    naive = sf.model("~ 0 + t", {"t": MOMENTS})
    zoned = sf.model("~ 0 + t", {"t": MOMENTS.tz_localize("UTC")})
    in_tokyo = {"t": pd.Timestamp("2024-02-28 21:00", tz="Asia/Tokyo")}
    assert naive.design_matrix({"t": datetime.date(2024, 2, 28)}) == 1
    assert zoned.design_matrix(in_tokyo) == 1.5
    for model, table in [(naive, in_tokyo), (zoned, {"t": MOMENTS}), (naive, {"t": 3})]:
        with pytest.raises(sf.DataError, match="time zone"):
            model.design_matrix(table)


def test_new_levels_are_matched_by_value_and_not_by_code(data):
    fit = sf.fit("y ~ g", data)
    means = data.groupby("g").y.mean()
    assert_allclose(
        fit.predict({"g": pd.Categorical(["c", "a"], ["z", "c", "a"])}), means[["c", "a"]]
    )
    with pytest.raises(sf.DataError, match="'d', in row 1"):
        fit.predict({"g": ["a", "d"]})
    with pytest.raises(sf.DataError, match="not fitted"):
        sf.fit("y ~ C(dose)", data).predict({"dose": [3]})


def test_one_row_can_be_scalars_or_a_series(data):
    fit = sf.fit("y ~ x + g", data)
    assert_allclose(fit.predict(data.iloc[4]), fit.fitted[4:5])
    assert_allclose(fit.predict({"x": data.x[4], "g": data.g[4]}), fit.fitted[4:5])
    assert fit.predict(data[:0]).shape == (0,)


def test_unused_columns_are_never_read(data):
    messy = data.assign(gaps=NAN, lists=[[1]] * len(data), big=np.inf)
    assert sf.fit("y ~ x", messy).n == len(data)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (np.ones((3, 2)), "named columns"),
        ({"y": [1, 2, 3], "x": [1, 2]}, "2 values"),
        ({"y": [1, 2, 3], "x": np.ones((3, 2))}, "one dimension"),
        ({"y": [1, 2, 3], "x": [1j, 2, 3]}, "real numbers"),
        ({"y": [], "x": []}, "no usable rows"),
        ({"y": [1, NAN], "x": [NAN, 2]}, "no usable rows"),
        (pd.DataFrame(np.eye(3), columns=["y", "x", "x"]), "Several columns"),
        ({"y": pd.Series([1, 2, 4]), "x": pd.Series([1, 2, 3], index=[2, 1, 0])}, "index"),
    ],
)
def test_bad_tables(table, words):
    with pytest.raises(sf.DataError, match=words):
        sf.fit("y ~ x", table)


def test_a_series_of_weights_must_have_the_tables_index(data):
    with pytest.raises(sf.DataError, match="index"):
        sf.fit("y ~ x", data, weights=data.w.sort_values())


def test_a_fit_and_the_callers_arrays_are_independent(data):
    table = {name: data[name].to_numpy(copy=True) for name in ("y", "x", "w")}
    expected, fit = (sf.fit("y ~ spline(x)", t, weights=t["w"]) for t in (data, table))
    for name, values in table.items():
        assert_array_equal(values, data[name])
        values[:] = 1.0
    fit.fitted[:] = fit.cov[:] = 0.0
    for figure in ("fitted", "residuals", "leverage", "r2", "press", "loglik", "cov"):
        assert_array_equal(getattr(fit, figure), getattr(expected, figure))


@pytest.mark.parametrize(("terms", "days"), [("I(end - start)", 10), ("I(end - lag(end, 1))", 1)])
def test_a_difference_of_dates_is_in_days(terms, days):
    start = pd.date_range("2020-01-01", periods=4)
    table = {"start": start, "end": start + pd.Timedelta(days=10)}
    assert_array_equal(sf.design_matrix(f"~ 0 + {terms}", table)[1:, 0], [days] * 3)


def test_nanosecond_dates_do_not_wrap_round():
    moments = pd.to_datetime(["1700-01-01", "2020-01-01"]).as_unit("ns")
    assert_array_equal(sf.design_matrix("~ 0 + t", {"t": moments})[:, 0], [0, 116_877])


def test_a_far_new_date_does_not_wrap_round():
    model = sf.model("~ 0 + t", {"t": pd.to_datetime(["2020-01-01", "2021-01-01"]).as_unit("ns")})
    assert model.design_matrix({"t": datetime.date(2400, 1, 1)}) == 138_792


@pytest.mark.parametrize(("unit", "days"), [("M", 31), ("Y", 366)])
def test_dates_in_months_or_years(unit, days):
    dates = np.datetime64("2020", unit) + np.arange(2).astype(f"timedelta64[{unit}]")
    assert_array_equal(sf.design_matrix("~ 0 + t", {"t": dates})[:, 0], [0, days])


def test_durations_in_months_are_refused():
    with pytest.raises(sf.DataError):
        sf.design_matrix("~ t", {"t": np.array([1, 2], "m8[M]")})


def test_large_arrow_integers():
    table = pa.table({"t": [1_700_000_000_000_000_001, 1_800_000_000_000_000_001]})
    assert_allclose(sf.design_matrix("~ 0 + t", table)[:, 0], [1.7e18, 1.8e18])


def test_an_integer_beyond_float64_is_refused():
    with pytest.raises(sf.DataError):
        sf.design_matrix("~ x", {"x": [1, 10**400]})


def test_an_arrow_dictionary_of_numbers_keeps_them(data):
    frame = data.assign(dose=pd.Categorical(data.dose))
    fit = sf.fit("y ~ dose", frame)
    assert_allclose(fit.predict(pa.Table.from_pandas(frame)), fit.fitted)


def test_an_arrow_dictionary_keeps_its_order():
    # The order of the dictionary, not of the rows.
    labels = pa.array(pd.Categorical(["hi", "lo", "mid"], ["lo", "mid", "hi"], ordered=True))
    for table in (
        pa.table({"v": labels}),
        pd.DataFrame({"v": pd.arrays.ArrowExtensionArray(labels)}),
    ):
        assert sf.model("~ 0 + v", table).parameters == ("v[lo]", "v[mid]", "v[hi]")


@pytest.mark.filterwarnings("error")
def test_enums_and_dictionaries_are_read_without_warnings():
    for values in (
        pl.Series(["b", "a"], dtype=pl.Enum(["b", "a"])),
        pa.chunked_array([pa.array(["b", "a"]).dictionary_encode()]),
    ):
        assert sf.model("~ 0 + v", {"v": values}).parameters == ("v[b]", "v[a]")


def test_dates_with_and_without_a_time_zone_are_not_subtracted():
    start = pd.date_range("2024-03-01", periods=4)
    table = pd.DataFrame({"start": start, "end": start.tz_localize("Asia/Tokyo")})
    with pytest.raises(sf.DataError, match="'end' has a time zone and 'start' has none"):
        sf.design_matrix("~ I(end - start)", table)

"""Columns from the series of data-frame libraries."""

import operator
import sys
from typing import Any

import narwhals as nw
import numpy as np

from symfit_dsl.data.column import (
    MAX_INTEGER_MAGNITUDE,
    Column,
    from_array,
    from_codes,
    from_objects,
)

_SEVERAL, _SMALL_CELLS = 16, 250_000
_FLOAT = np.dtype(float)
_FEW_ROWS = 500  # below this, a Python loop is quicker than a library's set-up


def is_pandas(value: object, kind: str) -> bool:
    module = sys.modules.get("pandas")
    return module is not None and isinstance(value, operator.attrgetter(kind)(module))


def is_arrow(value: object, *class_names: str) -> bool:
    module = sys.modules.get("pyarrow")
    return module is not None and isinstance(value, tuple(getattr(module, n) for n in class_names))


def from_arrow(array: Any) -> Column:
    from symfit_dsl.data import arrow_columns

    return arrow_columns.from_arrow(array)


def from_pandas(series: Any) -> Column:
    """Narwhals costs more than a whole one-row prediction, so pandas' usual types skip it."""
    if isinstance(series.dtype, np.dtype):
        return from_array(series.values)
    values = series.array
    if is_pandas(values, "Categorical"):
        return from_codes(values.codes, values.categories.tolist(), ordered=True)
    if is_pandas(series.dtype, "ArrowDtype"):
        return from_arrow(values.__arrow_array__())
    if not is_pandas(series.dtype, "StringDtype"):
        return from_narwhals(nw.from_native(series, series_only=True))
    if len(values) < _FEW_ROWS:
        return from_objects(np.asarray(values).tolist())
    codes, levels = values.factorize()
    return from_codes(codes, levels.tolist())


class FrameColumns:
    """Reads a pandas frame's columns by name. Each costs pandas some 10 µs, so once several have
    been asked for, all the floats of a small frame are taken together."""

    def __init__(self, frame: Any) -> None:
        self._frame, self._asked = frame, 0
        self._floats: dict[Any, Any] = {}

    def __call__(self, key: Any) -> Column:
        frame, self._asked = self._frame, self._asked + 1
        if self._asked == _SEVERAL and frame.size <= _SMALL_CELLS:
            floats = frame.iloc[
                :, np.flatnonzero([kind is _FLOAT for kind in frame.dtypes.tolist()])
            ]
            self._floats = dict(zip(floats.columns.tolist(), floats.to_numpy().T, strict=True))
        values = self._floats.get(key)
        return from_pandas(frame[key]) if values is None else Column("number", values)


def from_narwhals(series: nw.Series[Any]) -> Column:
    if series.implementation.is_pyarrow():
        return from_arrow(series.to_native())
    dtype = series.dtype
    if dtype == nw.Float64 and not series.implementation.is_pandas_like():
        return from_array(series.to_numpy())
    if dtype.is_numeric() or dtype == nw.Boolean:
        values = series.cast(nw.Float64).to_numpy().astype(float, copy=False)
        is_wide = dtype in (nw.Decimal, nw.Int128, nw.UInt128)
        if is_wide and (np.abs(values) >= MAX_INTEGER_MAGNITUDE).any():
            return from_objects(series.to_list())
        return Column("boolean" if dtype == nw.Boolean else "number", values)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        moments = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return from_array(moments.to_numpy())._replace(zoned=True)
    if dtype in (nw.Date, nw.Datetime, nw.Duration):
        return from_array(series.to_numpy())
    if isinstance(dtype, nw.Enum):
        levels = list(dtype.categories)
        return from_codes(_codes(series.cast(nw.String), levels), levels, ordered=True)
    # A Polars Categorical has no order of its own: that is what its Enum is for.
    if dtype == nw.Categorical and not series.implementation.is_polars():
        return from_arrow(series.to_arrow())
    if dtype in (nw.String, nw.Categorical) and len(series) >= _FEW_ROWS:
        levels = series.unique().drop_nulls().to_list()
        return from_codes(_codes(series, levels), levels)
    return from_objects(series.to_list())


def _codes(series: nw.Series[Any], levels: list[str]) -> Any:
    if not levels:
        return np.full(len(series), -1)
    codes = series.replace_strict(levels, range(len(levels)), return_dtype=nw.Int32)
    return codes.fill_null(-1).to_numpy().astype(np.int32, copy=False)

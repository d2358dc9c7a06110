"""Columns from Arrow arrays, whether they come from a table, from pandas or from Parquet.

PyArrow is optional, so import this module only where Arrow data is at hand.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from symfit_dsl.data.column import (
    MAX_INTEGER_MAGNITUDE,
    Column,
    from_array,
    from_codes,
    from_objects,
    joined,
)
from symfit_dsl.errors import DataError

_LARGE_TYPES = {
    pa.string(): pa.large_string(),
    pa.large_string(): pa.large_string(),
    pa.string_view(): pa.large_string(),
    pa.binary(): pa.large_binary(),
    pa.large_binary(): pa.large_binary(),
    pa.binary_view(): pa.large_binary(),
}


def from_arrow(array: Any) -> Column:
    """Convert an Arrow `Array` or `ChunkedArray` of any type."""
    try:
        return _convert_array(array)
    except pa.ArrowException as error:
        raise DataError(
            f"Cannot read a column of Arrow type {array.type}: {error}. Cast it to a numeric, "
            "string, boolean or temporal type."
        ) from None


def _convert_array(array: Any) -> Column:
    data_type, types = array.type, pa.types
    if types.is_floating(data_type) or types.is_integer(data_type) or types.is_duration(data_type):
        return _convert_primitive(array)
    if types.is_timestamp(data_type) or types.is_date(data_type):  # stored in UTC
        return _convert_primitive(array)._replace(zoned=bool(getattr(data_type, "tz", None)))
    if types.is_boolean(data_type):
        return _convert_primitive(array.cast(pa.float64()))._replace(kind="boolean")
    if types.is_decimal(data_type):  # a direct cast is not correctly rounded: 0.3 may exceed 0.3
        column = _convert_primitive(array.cast(pa.large_string()).cast(pa.float64()))
        if not (np.abs(column.values) >= MAX_INTEGER_MAGNITUDE).any():
            return column
    chunks = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
    if types.is_dictionary(data_type) and chunks:
        return _convert_dictionaries(chunks)
    if types.is_run_end_encoded(data_type) and chunks:
        return joined(list(map(_decode_runs, chunks)))
    if _is_label_type(data_type):
        return from_codes(*_factorize_array(array))
    return from_objects(array.to_pylist())


def _convert_primitive(array: Any) -> Column:
    return from_array(array.to_numpy(zero_copy_only=False))


def _is_label_type(data_type: Any) -> bool:
    return not isinstance(data_type, pa.BaseExtensionType) and data_type in _LARGE_TYPES


def _factorize_array(array: Any) -> tuple[Any, list[Any]]:
    """Return each row's code, or -1 for null, and the distinct values in order of appearance."""
    if _is_label_type(array.type):  # view types lack kernels, and 32-bit offsets may overflow
        array = array.cast(_LARGE_TYPES[array.type])
    encoded = array.dictionary_encode()
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()


def _convert_dictionaries(chunks: list[Any]) -> Column:
    """Each chunk has its own dictionary, which may hold nulls and duplicates."""
    entry_codes, levels = _factorize_array(pa.chunked_array([c.dictionary for c in chunks]))
    ends = np.cumsum([len(chunk.dictionary) for chunk in chunks])
    codes = [
        np.append(lookup, -1).take(chunk.indices.cast(pa.int32()).fill_null(-1).to_numpy())
        for chunk, lookup in zip(chunks, np.split(entry_codes, ends[:-1]), strict=True)
    ]
    return from_codes(np.concatenate(codes), levels, ordered=True)


def _decode_runs(chunk: Any) -> Column:
    """A slice keeps all the runs of its parent array, and only `offset` locates it."""
    runs = chunk.run_ends.to_numpy().searchsorted(chunk.offset + np.arange(len(chunk)), "right")
    first_run = chunk.find_physical_offset()
    values = chunk.values.slice(first_run, chunk.find_physical_length())
    return _convert_array(values).take(runs - first_run)

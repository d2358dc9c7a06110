"""The index of a pandas object, which is not a column, and the traces that it leaves in Arrow."""

from collections.abc import Iterable
from typing import Any


def get_index_names(index: Any) -> tuple[str, ...]:
    return tuple([name for name in index.names if isinstance(name, str)])


def get_range_index_names(schema: Any) -> tuple[str, ...]:
    """Return the name of a `RangeIndex`, which an Arrow schema holds only as metadata."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", ())
    names = (index.get("name") for index in indexes if isinstance(index, dict))
    return tuple(name for name in names if isinstance(name, str))


def drop_unnamed_index(column_names: Iterable[str]) -> list[str]:
    """Drop the columns in which Arrow stores an unnamed index, or `y ~ .` would fit them."""
    return [name for name in column_names if not name.startswith("__index_level_")]

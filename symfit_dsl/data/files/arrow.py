"""Arrow, which holds the cells of every kind of file, and a few questions to ask of them."""

from collections.abc import Iterable
from typing import Any, TypeAlias

from symfit_dsl.arrays import Array
from symfit_dsl.extras import require

pa = require("pyarrow", "files")
pc = require("pyarrow.compute", "files")

Cells: TypeAlias = Any  # an Arrow array of text, with null for an empty cell


def matching(cells: Cells, pattern: str) -> Any:
    """Whether each whole cell matches, or null where it is empty."""
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def flags(booleans: Any, null: bool = False) -> Array:
    values: Array = booleans.fill_null(null).to_numpy(zero_copy_only=False)
    return values


def without(cells: Cells, chosen: Any) -> Cells:
    return pc.if_else(chosen, None, cells)


def distinct(cells: Cells) -> tuple[Array, Cells]:
    """Each row's index into the distinct values, or -1, and those values."""
    encoded = cells.dictionary_encode()
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary


def chained(parts: Iterable[Cells]) -> Cells:
    tables = (pa.table({"cells": part}) for part in parts)
    return pa.concat_tables(tables, promote_options="permissive").column(0)

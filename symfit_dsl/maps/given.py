"""Distances that the caller has measured, checked to be distances."""

from typing import Any

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.data.column import LABELLED
from symfit_dsl.data.series import is_pandas
from symfit_dsl.data.table import as_table
from symfit_dsl.data.variables import not_numbers
from symfit_dsl.errors import DataError
from symfit_dsl.maps.columns import LARGEST
from symfit_dsl.terms.factor import level_name

_ROUNDING = 1e-6  # of the largest distance, which allows for float32
_NEAR = 0.1  # of the mean distance
_SQUARE = "distances must be a square matrix of numbers"


def read_distances(given: Any) -> tuple[Floats, list[str] | None]:
    """A symmetric copy, and the rows' labels if it has any."""
    values, labels = _numbers(given)
    if values.ndim != 2 or values.shape[0] != values.shape[1]:
        fix = " If it is condensed, use scipy.spatial.distance.squareform." * (values.ndim == 1)
        raise DataError(f"{_SQUARE}, but its shape is {values.shape}.{fix}")

    def refuse(bad: Any, rule: str, fix: str = "") -> None:
        if bad.any():
            i, j = np.unravel_index(bad.argmax(), values.shape)
            place = f"[{labels[i]!r}, {labels[j]!r}]" if labels else f"[{i}, {j}]"
            message = f"distances must {rule}, but the entry at {place} is {values[i, j]:g}"
            raise DataError(f"{message}{fix.format(values[j, i])}.")

    refuse(~np.isfinite(values), "be finite and not missing")
    slack = _ROUNDING * (largest := values.max(initial=0.0))
    refuse(values < -slack, "not be negative")
    if (values.diagonal() > slack).any():
        fix = ". If these are similarities, subtract them from their largest"
        refuse(np.diag(values.diagonal() > slack), "be 0 on the diagonal", fix)
    matrix = values + values.T
    matrix /= 2
    refuse(np.abs(values - matrix) > slack, "be symmetric", " and its mirror is {:g}")
    if not largest:
        raise DataError("A map needs rows that differ, and no distance here is above 0.")
    if not 1 / LARGEST < largest < LARGEST:
        raise DataError(f"The distances reach {largest:g}. Change their unit.")
    np.fill_diagonal(matrix, 0.0)
    np.maximum(matrix, 0.0, out=matrix)
    if np.count_nonzero(matrix) < matrix.size - len(matrix):
        from scipy.sparse import csgraph, csr_array

        # Items at no distance coincide, so a chain of them would fold the map up.
        groups = csgraph.connected_components(csr_array(matrix == 0), directed=False)[1]
        folded = (groups[:, None] == groups) & (matrix > _NEAR * matrix.mean())
        fix = ", and zeros link those two items. Give a small distance to items that differ"
        refuse(folded, "be 0 only between identical items", fix)
    return matrix, labels


def _numbers(given: Any) -> tuple[Floats, list[str] | None]:
    if np.ma.isMaskedArray(given):
        given = np.ma.filled(given.astype(float), np.nan)
    if isinstance(given, list | tuple) or (isinstance(given, np.ndarray) and not given.dtype.names):
        try:
            if np.iscomplexobj(given):
                raise TypeError
            return np.asarray(given, dtype=float), None
        except (TypeError, ValueError):
            raise DataError(f"{_SQUARE}, with a row and a column for each item.") from None
    table = as_table(given)
    names = list(table.names)
    labels = None
    if len(names) == table.height + 1 > 1:  # the first column may name the rows
        column = table.column(names[0]).labelled()
        first = [level_name(column.levels[code]) if code >= 0 else "" for code in column.values]
        if table.column(names[0]).kind in LABELLED or set(first) == set(names[1:]):
            labels, names = first, names[1:]
    elif is_pandas(given, "DataFrame") and list(given.index) != list(range(table.height)):
        labels = list(map(str, given.index))
    if labels and set(labels) == set(names) and len(set(labels)) == len(labels):
        names = labels  # the columns may be in another order than the rows
    for name in names:
        if table.column(name).kind != "number":
            raise not_numbers(name, table.column(name), None)
    return np.array([table.column(name).values for name in names]).T, labels or names

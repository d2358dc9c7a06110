"""Which rows are held out together, and which are fitted to predict them."""

import itertools
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from symfit_dsl.arrays import Array
from symfit_dsl.compiler.model import Model
from symfit_dsl.data.rows import Rows, cite_rows
from symfit_dsl.data.table import Table
from symfit_dsl.data.variables import group_codes
from symfit_dsl.errors import DataError, OptionError

_ROWS_TO_BEGIN = 3  # for each coefficient, before the first fold of a series


class Folds(NamedTuple):
    """`codes` has the fold of each row of the table, or -1 for one that is never held out. Going
    `forward`, a fold is predicted from the rows of lower code, and otherwise from all others."""

    codes: Array
    labels: Sequence[Any] | Array
    forward: bool = False

    def fitted_for(self, fold: int) -> Array:
        return np.flatnonzero(self.codes < fold if self.forward else self.codes != fold)

    def members(self, rows: Rows) -> tuple[Array, list[slice]]:
        """An order of these rows, and the stretch of it that has each code from -1 up."""
        codes = rows.gather(self.codes)
        order = np.argsort(codes, kind="stable")
        edges = codes[order].searchsorted(np.arange(-1, len(self.labels) + 1)).tolist()
        return order, [slice(*ends) for ends in itertools.pairwise(edges)]


def make_folds(given: Any, model: Model, rows: Rows, table: Table, seed: int) -> Folds:
    """From a count, "loo", a column's name or a label for each row."""
    series = series_of(model, table)
    if isinstance(given, str) and given == "loo":
        count = rows.count
    elif isinstance(given, numbers.Integral) and int(given) >= 2:
        count = int(given)
    elif hasattr(given, "__len__"):
        return _labelled(given, rows, table, series)
    else:
        raise OptionError(
            'folds is a count from 2 up, "loo", a column name or a label for each row, '
            f"not {given!r}."
        )
    if max(count, 2) > rows.count:
        raise DataError(
            f"{max(count, 2):,} folds need as many usable rows, and there are {rows.count:,}. "
            'Use fewer folds, or folds="loo".'
        )
    if series is not None:
        return _forward(count, _times(series), rows, len(model.parameters) // len(model.responses))
    return dealt(count, model, rows, seed)


def series_of(model: Model, table: Table) -> Array | None:
    """The series that each row belongs to, or None if the model has no lags."""
    groupings = {lag.by for variable in model.plan.variables for lag in variable.lags}
    if not groupings:
        return None
    by = groupings.pop() if len(groupings) == 1 else ()
    return group_codes([table.column(name) for name in by], table.height)


def dealt(count: int, model: Model, rows: Rows, seed: int, order: Array | None = None) -> Folds:
    """Equal folds at random. With `order`, the rows are dealt as if they had been so sorted."""
    codes = np.full(rows.height, -1, dtype=np.min_scalar_type(-count - 1))
    places = rows.in_table(slice(None))
    if count == rows.count:
        codes[places] = np.arange(count)
        return Folds(codes, places)
    order = np.arange(rows.count) if order is None else order
    hands = np.random.default_rng(seed).permutation(rows.count) % count
    for slot in model.plan.sources:
        _share_levels(hands, rows.inputs[slot][order], count)
    codes[places[order]] = hands
    return Folds(codes, range(count))


def _share_levels(hands: Array, levels: Array, count: int) -> None:
    """Move one row of each level that chance has put wholly into one fold."""
    sizes = np.bincount(levels)
    last = np.zeros(len(sizes), dtype=np.intp)
    np.maximum.at(last, levels, np.arange(len(levels)))
    together = np.bincount(levels, hands == hands[last][levels]) == sizes
    moved = last[together & (sizes > 1)]
    hands[moved] = (hands[moved] + 1) % count


def _times(series: Array) -> Array:
    """When each row was read: its place in its own series, unless the series are interleaved and
    out of step, when only the order of the rows can tell."""
    rows = np.arange(len(series))
    if not series.any():
        return rows
    order = np.argsort(series, kind="stable")
    places = np.empty_like(rows)
    places[order] = rows - series[order].searchsorted(series[order])
    known = series >= 0
    in_blocks = np.count_nonzero(np.diff(series[known])) < np.count_nonzero(places[known] == 0)
    periods = np.count_nonzero(np.diff(places[known]) < 0)
    return rows if periods and not in_blocks else places


def _forward(count: int, times: Array, rows: Rows, size: int) -> Folds:
    """Equal stretches of time, after a first one that is only ever fitted."""
    used = np.sort(rows.gather(times))
    first = max(rows.count // (count + 1), min(_ROWS_TO_BEGIN * size, rows.count // 2))
    starts = np.unique(used[first + np.arange(count) * (rows.count - first) // count])
    if not len(starts := starts[starts > used[0]]):
        raise DataError(
            "A lagged model is validated forward in time, and these series are too short for "
            "that. To hold out whole series, give their column as folds."
        )
    return Folds(starts.searchsorted(times, "right") - 1, range(len(starts)), forward=True)


def _labelled(given: Any, rows: Rows, table: Table, series: Array | None) -> Folds:
    column = table.column(given) if isinstance(given, str) else table.align(given, "folds")
    if column.kind == "other":
        raise DataError("Folds are labelled by text, numbers, booleans or dates.")
    _, codes, levels, _ = column.labelled()
    unlabelled = (
        rows.in_table(rows.gather(codes) < 0) if series is None else np.flatnonzero(codes < 0)
    )
    if len(unlabelled):
        message = f"folds is missing in {cite_rows(unlabelled)}. Give each row a fold."
        raise DataError(message, rows=unlabelled)
    if np.ptp(rows.gather(codes)) == 0:
        raise DataError("folds has one label in every usable row, so no row is left to fit.")
    if series is None:
        return Folds(codes.astype(np.min_scalar_type(-len(levels) - 1)), levels)
    order = np.argsort(series, kind="stable")
    order = order[series[order] >= 0]
    follows = np.diff(series[order]) == 0
    if not np.diff(codes[order])[follows].any():  # whole series are held out
        return Folds(codes, levels)
    present, firsts = np.unique(codes, return_index=True)
    for sequence in (present, present[firsts.argsort()]):
        ranks = np.zeros(len(levels), dtype=np.intp)
        ranks[sequence] = np.arange(len(sequence))
        if (np.diff(ranks[codes[order]])[follows] >= 0).all():
            first = rows.gather(ranks[codes]).min() + 1
            labels = [levels[code] for code in sequence[first:]]
            return Folds((ranks[codes] - first).clip(-1), labels, forward=True)
    raise DataError(
        "A lagged model is validated forward in time, so each fold must be one stretch of rows, "
        "or hold whole series. These labels alternate. Give such labels, or a number of folds."
    )

"""The last rows of a lagged fit's table: all that a forecast needs of it, as plain data.

They are the rows that a lag reaches from beyond the end of each series. Where one of those lacks
its response, a forecast must first predict that, so the rows that its own lags reach are kept too.
"""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.compiler.model import Model
from symfit_dsl.compiler.plan import Plan
from symfit_dsl.compiler.symbols import symbols_in
from symfit_dsl.data.column import Column
from symfit_dsl.data.large import LargeTable, stacked_tables, table_of
from symfit_dsl.data.table import Table
from symfit_dsl.data.variables import Seen, Variable, group_codes, replay_variables
from symfit_dsl.errors import DataError
from symfit_dsl.estimate.batched.passes import over_rows
from symfit_dsl.estimate.batched.stream import Streamed
from symfit_dsl.estimate.solution import Solution


def reach(variable: Variable) -> tuple[tuple[str, ...], int]:
    """The columns that tell a variable's series apart, and how many rows back it is read."""
    if len(variable.lags) == 1:
        return variable.lags[0].by, variable.lags[0].rows
    return variable.lags[0].by if variable.lags else (), sum(lag.rows for lag in variable.lags)


def given_variables(model: Model) -> list[tuple[Variable, Seen]]:
    """Those that a row brings with it: all but the responses in that row itself."""
    inputs = {variable.slot for variable in model.plan.inputs}
    pairs = zip(model.plan.variables, model.learned.seen, strict=True)
    return [
        (variable, seen) for variable, seen in pairs if variable.lags or variable.slot in inputs
    ]


@functools.lru_cache(maxsize=64)
def fed_columns(plan: Plan) -> Mapping[int, str]:
    """For each response that a later row reads, the column that its value stands for."""
    lagged = {variable.column for variable in plan.variables if variable.lags}
    return {
        k: variable.column
        for k, response in enumerate(plan.responses)
        for variable in map(plan.scope.variables.__getitem__, symbols_in("v", response.observed))
        if variable.column in lagged and not variable.lags and variable not in plan.inputs
    }


def key_of(variable: Variable, seen: Seen) -> str:
    """A column's lags share its numbers, but each has level codes of its own."""
    return f"levels of {variable.name}" if seen.levels else variable.column


def values_in(table: Table, variable: Variable, seen: Seen, strict: bool) -> Floats:
    """A variable in each row, as kernels read it, with NaN where it is missing."""
    rows = replay_variables(table, [(variable._replace(slot=0), seen)], 1, strict)[0]
    return rows.spread(rows.inputs[0].astype(float))


def plain_labels(column: Column) -> list[Any]:
    """The levels of a column of labels, as a saved fit has them."""
    return [x if isinstance(x, str | int | float) else str(x) for x in column.levels]


def recent_rows(solution: Solution, table: Table) -> dict[str, Any]:
    in_batches = isinstance(solution.sample, Streamed)
    return extract_last_rows(solution.model, table, in_batches) | {"mixing": _mixing(solution)}


def extract_last_rows(model: Model, table: Table, in_batches: bool = False) -> dict[str, Any]:
    """`values` are by `key_of`, and `series` has the labels and codes of each `by` column."""
    given, depths = given_variables(model), dict[tuple[str, ...], int]()
    for by, rows in (reach(variable) for variable, _ in given if variable.lags):
        depths[by] = max(rows, depths.get(by, 0))
    fed = list(fed_columns(model.plan).values())
    if isinstance(table, LargeTable) and in_batches:
        names = [*(v.column for v, _ in given), *(name for by in depths for name in by)]
        end = functools.partial(_end_of, depths, fed)
        table = table.batches(names).map(end).merged(lambda *both: end(stacked_tables(both)))
    gaps = _gaps(table, fed)
    kept = _kept(table, depths, gaps)
    last, values = table.take(kept), dict[str, Floats]()
    for variable, seen in sorted(given, key=lambda pair: not pair[0].lags):
        if (key := key_of(variable, seen)) not in values:
            needed = gaps[kept] | bool(variable.lags)
            values[key] = np.full(len(kept), np.nan)
            if needed.any():
                with contextlib.suppress(DataError):  # an infinity, which no fitted row read
                    found = values_in(last, variable._replace(lags=()), seen, strict=False)
                    values[key][needed] = found[needed]
    series = {name: last.column(name).labelled() for by in depths for name in by}
    return {
        "count": len(kept),
        "values": values,
        "series": {name: [plain_labels(c), c.values] for name, c in series.items()},
    }


def _gaps(table: Table, fed: Sequence[str]) -> Array:
    gaps = np.zeros(table.height, dtype=bool)
    for name in fed:
        gaps |= table.column(name).missing()
    return gaps


def _end_of(depths: dict[tuple[str, ...], int], fed: Sequence[str], table: Table) -> Table:
    """The ends of batches, one below the other, have the same end as the whole table."""
    kept = _kept(table, depths, _gaps(table, fed)) if table.height else np.arange(0)
    return table_of(table.take(kept).held(), len(kept))


def _kept(table: Table, depths: dict[tuple[str, ...], int], gaps: Array) -> Array:
    if list(depths) == [()] and not gaps[-depths[()] :].any():
        return np.arange(max(table.height - depths[()], 0), table.height)
    groupings = [
        (group_codes([table.column(name) for name in by], table.height), depth)
        for by, depth in depths.items()
    ]
    kept, count = np.zeros(table.height, dtype=bool), -1
    while count < (count := int(kept.sum())):
        for series, depth in groupings:
            kept[_last_stretches(series, depth, gaps, kept)] = True
        if len(groupings) == 1:
            break
    return np.flatnonzero(kept)


def _last_stretches(series: Array, depth: int, gaps: Array, kept: Array) -> Array:
    """The rows of each series after the last that neither a gap nor the end reaches back to. A gap
    that is already `kept` must be among them."""
    order = np.argsort(series, kind="stable")
    series, gaps, places = series[order], gaps[order], np.arange(len(order))
    begins = np.append(True, series[1:] != series[:-1])

    def next_of(marked: Array) -> Array:
        """The place of the first marked row after each."""
        marks = np.append(np.where(marked, places, len(places))[1:], len(places))
        return np.minimum.accumulate(marks[::-1])[::-1]

    def last_of(marked: Array) -> Array:
        return np.maximum.accumulate(np.where(marked, places, -1))

    spare = next_of(gaps | begins) - places > depth
    if kept.any():
        spare &= last_of(gaps & kept[order]) < last_of(begins)
    return np.asarray(order[~spare & (next_of(spare) >= next_of(begins)) & (series >= 0)])


def _mixing(solution: Solution) -> Sequence[Sequence[float]] | Floats:
    """A root of the correlation between the responses' errors."""
    if len(solution.rss) == 1:
        return [[1.0]]

    def triangle(*parts: Floats) -> Any:
        return np.linalg.qr(np.vstack(parts), mode="r")

    corner = over_rows(solution, lambda s: triangle(s.sample.weigh(s.residuals).T), triangle)
    lengths = np.linalg.norm(corner, axis=0)
    return np.asarray((corner / np.where(lengths > 0, lengths, 1.0)).T)

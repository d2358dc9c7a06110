"""The rows of a forecast: the fit's last ones, then the new ones, and which each lag reads.

Every column ends in one more entry, NaN, which is what row -1 gives: the row before a series began.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.data.column import Column
from symfit_dsl.data.rows import cite_rows
from symfit_dsl.data.table import Table
from symfit_dsl.data.variables import Seen, Variable, group_codes
from symfit_dsl.errors import DataError, OptionError
from symfit_dsl.estimate.recent import (
    extract_last_rows,
    fed_columns,
    given_variables,
    key_of,
    plain_labels,
    reach,
    values_in,
)
from symfit_dsl.estimate.solution import Solution


class Source(NamedTuple):
    """A variable is `column` at `rows`. If it is `fed`, predictions fill that column."""

    variable: Variable
    seen: Seen
    column: Floats
    rows: Array
    fed: bool


class Timeline:
    """The fit's last rows, `past` in number, and then the new ones."""

    def __init__(self, solution: Solution, new: Table, history: Any) -> None:
        model, given = solution.model, given_variables(solution.model)
        for variable, _ in given:
            if len({lag.by for lag in variable.lags}) > 1:
                message = "A forecast cannot follow a lag of a lag with another `by`."
                raise OptionError(f"{message} Make the inner one a column.", variable.place)
        self.recent: dict[str, Any] = {
            "count": 0,
            "values": {},
            "mixing": np.eye(len(solution.rss)),
        }
        if any(variable.lags for variable, _ in given):
            self.recent = _get_recent_rows(solution, history)
        self.new, self.past = new, int(self.recent["count"])
        self.count = self.past + new.height
        self.feeds = fed_columns(model.plan)
        self.columns: dict[str, Floats] = {}
        self._series: dict[tuple[str, ...], Array] = {}
        self.sources = [self._source(variable, seen) for variable, seen in given]

    def _source(self, variable: Variable, seen: Seen) -> Source:
        key, rows = key_of(variable, seen), self._earlier(variable)
        fed = variable.column in self.feeds.values()
        if key not in self.columns:
            self.columns[key] = np.full(self.count + 1, np.nan)
            self.columns[key][: self.past] = self.recent["values"].get(key, ())
        if not fed and (rows >= self.past).any():
            if not self.new.names:
                raise DataError(
                    f"The model needs the coming values of {variable.column!r}. Pass a table of "
                    "them in place of a number of steps.",
                    variable.place,
                )
            coming = values_in(self.new, variable._replace(lags=()), seen, strict=True)
            self.columns[key][self.past : -1] = coming
        return Source(variable, seen, self.columns[key], rows, fed)

    def _earlier(self, variable: Variable) -> Array:
        """For each row, the row that the variable is read from, or -1."""
        by, lag = reach(variable)
        if not by:
            return np.maximum(np.arange(-lag, self.count - lag), -1)
        labels = {name: self._labels(name) for name in by}
        if by not in self._series:
            series = self._series[by] = group_codes(list(labels.values()), self.count)
            coming = series[self.past :]
            if (strange := ~np.isin(coming, series[: self.past]) & (coming >= 0)).any():
                raise DataError(
                    f"No earlier series has the {' and '.join(by)} of "
                    f"{cite_rows(np.flatnonzero(strange))}, so there is nothing to continue."
                )
        numbers = Column("number", np.arange(float(self.count)))
        table = Table(["", *by], self.count, lambda name: labels.get(name, numbers))
        earlier = values_in(table, variable._replace(column=""), Seen(), strict=True)
        return np.nan_to_num(earlier, nan=-1).astype(np.intp)

    def _labels(self, name: str) -> Column:
        if not self.new.names:
            raise DataError(
                f"The model has a series for each {name!r}. Pass a table with that column, and a "
                "row for each step of each series, in place of a number of steps."
            )
        labels, codes = self.recent["series"][name]
        known, coming = (
            {label: i for i, label in enumerate(labels)},
            self.new.column(name).labelled(),
        )
        lookup = np.array([*(known.setdefault(x, len(known)) for x in plain_labels(coming)), -1])
        joined = np.concatenate([np.array(codes, dtype=np.intp), lookup[coming.values]])
        return Column("category", joined, tuple(known))

    def waves(self) -> Iterator[tuple[Any, bool]]:
        """The rows to compute, in groups that read only earlier groups, and whether all of a
        group are new. A lone row is an int."""
        pending = np.arange(self.count) >= self.past
        for name in self.feeds.values():
            pending |= np.isnan(self.columns[name][:-1])
        rows, fed = np.flatnonzero(pending), [source for source in self.sources if source.fed]
        if not fed:
            return iter([(rows, False)])
        groupings = {reach(source.variable)[0] for source in fed}
        if len(groupings) > 1 or groupings == {()}:
            return zip(rows.tolist(), (rows >= self.past).tolist(), strict=True)
        series = self._series[groupings.pop()][rows]
        order = np.argsort(series, kind="stable")
        steps = np.arange(len(rows)) - series[order].searchsorted(series[order])
        rows, edges = rows[order[np.argsort(steps, kind="stable")]], np.bincount(steps).cumsum()
        return ((rows[low:high], False) for low, high in itertools.pairwise([0, *edges.tolist()]))


def _get_recent_rows(solution: Solution, history: Any) -> dict[str, Any]:
    """Return the last rows of `history`, or else those that the fit holds."""
    if "recent" not in solution.details and len(solution.rss) > 1:
        raise DataError(
            "A forecast of several responses needs the correlation of their errors, which files "
            "in format 1 lack. Fit the data and save it again."
        )
    recent = dict(solution.details.get("recent", {"mixing": [[1.0]]}))
    if history is not None:
        return recent | extract_last_rows(solution.model, solution.model.table(history))
    if "count" not in recent:
        raise DataError(
            "A forecast continues the last fitted rows, which this saved fit does not hold. Pass "
            "the table to continue as history=, or fit again and save with include_data=True."
        )
    return recent


class Run(NamedTuple):
    """`sides` is by response and new row, and `undone` the same on the responses' own scales.
    `columns` are the timeline's, filled in."""

    sides: Floats
    undone: Floats
    columns: dict[str, Floats]

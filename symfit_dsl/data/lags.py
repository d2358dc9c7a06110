"""Lagged columns: within one table, and carried from each batch of a file to the next."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from symfit_dsl.arrays import Array
from symfit_dsl.data.column import Column, group_codes, joined
from symfit_dsl.data.table import Table

if TYPE_CHECKING:
    from symfit_dsl.data.variables import Variable


def lagged(table: Table, variable: "Variable") -> Column:
    if (ready := lagged_name(variable)) in table:
        return table.column(ready)
    column = table.column(variable.column, variable.place)
    for lag in variable.lags:
        if lag.by:
            column = column.take(_earlier_rows(_groups(table, lag.by, variable), lag.rows))
        else:
            column = _shifted(column, min(lag.rows, table.height))
    return column


def _shifted(column: Column, rows: int) -> Column:
    empty = column.take(np.full(rows, -1)).values
    return column._replace(
        values=np.concatenate([empty, column.values[: len(column.values) - rows]])
    )


def lagged_name(variable: "Variable") -> str:
    """Under which a batch holds the variable, since its own rows are not enough to make it."""
    return f"{variable.column}\0{variable.lags}" if variable.lags else variable.column


def _groups(table: Table, by: Sequence[str], variable: "Variable") -> Array:
    return group_codes([table.column(name, variable.place) for name in by], table.height)


def _earlier_rows(groups: Array, rows: int) -> Array:
    """For each row, the one that many before it in its group, or -1."""
    order = np.argsort(groups, kind="stable")
    later, before = order[rows:], order[: max(len(groups) - rows, 0)]
    earlier = np.full(len(groups), -1)
    earlier[later] = np.where((groups[later] == groups[before]) & (groups[later] >= 0), before, -1)
    return earlier


def with_lags(
    read: Callable[[], Iterator[Table]], variables: Sequence["Variable"]
) -> Callable[[], Iterator[Table]]:
    """A pass over the same batches, each with its lagged variables as hidden columns."""
    variables = [variable for variable in variables if variable.lags]
    return functools.partial(_carried, read, variables) if variables else read


def _carried(
    read: Callable[[], Iterator[Table]], variables: Sequence["Variable"]
) -> Iterator[Table]:
    """Each batch is lagged below the last rows of every group so far."""
    needed = {name for v in variables for name in (v.column, *v.lags[0].by)}
    carried: dict[str, list[Column]] = {name: [] for name in needed}
    for batch in read():
        columns = {name: joined([*carried[name], batch.column(name)]) for name in needed}
        height = len(columns[variables[0].column].values)
        table = Table(columns, height, columns.__getitem__)
        kept = np.zeros(height, dtype=bool)
        for variable in variables:
            column = lagged(table, variable)
            own = column.values[height - batch.height :]
            batch.hide(lagged_name(variable), column._replace(values=own))
            groups = _groups(table, variable.lags[0].by, variable)[::-1]
            is_last = _earlier_rows(groups, sum(lag.rows for lag in variable.lags)) < 0
            kept |= (is_last & (groups >= 0))[::-1]
        carried = {name: [column.part(np.flatnonzero(kept))] for name, column in columns.items()}
        yield batch

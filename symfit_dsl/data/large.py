"""Tables that may not fit in memory. A fit reads them in batches, and anything else gets whole
columns as from any table, for as long as those fit."""

import contextlib
import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from symfit_dsl.data.batches import Batches, InTurn
from symfit_dsl.data.column import Column, Kind, joined
from symfit_dsl.data.lags import with_lags
from symfit_dsl.data.table import Table
from symfit_dsl.data.text_values import words_among
from symfit_dsl.data.variables import Variable, not_numbers
from symfit_dsl.errors import DataError, Place

LARGE_CELLS = 20_000_000  # in the columns used, from which a fit reads a file in batches
_WORKING_COLUMNS = 8  # a summary in memory takes more than that, however few the model has
BATCH_CELLS = 1 << 21
_FEWEST_ROWS, _MOST_ROWS = 1 << 12, 1 << 19
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class LargeTable(Table):
    """A subclass has a `height`, and tells the kinds of columns and reads their batches."""

    is_callers = False

    text_advice = ""
    """Appended to the fix in an error about text where numbers are needed."""

    def __init__(self, names: Sequence[str], source: str) -> None:
        self.names, self.source, self.index = tuple(names), source, None
        self._keys = {name: name for name in names}
        self._columns = {}
        self._kinds: dict[str, Kind] = {}

    def _survey(self, names: Sequence[str]) -> dict[str, Kind]:
        raise NotImplementedError

    def _batches(self, names: Sequence[str]) -> Batches:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_columns": {}}

    def kinds(self, names: Sequence[str]) -> tuple[Kind, ...]:
        if unknown := [name for name in dict.fromkeys(names) if name not in self._kinds]:
            for name in unknown:
                self.require(name)
            self._kinds |= self._survey(unknown)
        return tuple(self._kinds[name] for name in names)

    @property
    def in_use(self) -> list[str]:
        """The columns whose kind has been asked for, in the table's order."""
        return [name for name in self.names if name in self._kinds]

    def is_streamed(self, names: Sequence[str]) -> bool:
        """Whether a fit of these columns should read them in batches."""
        return not self.holds(names) and is_large(self.height, len(names))

    def holds(self, names: Sequence[str]) -> bool:
        return all(name in self._columns for name in names)

    def can_stream(self, variables: Iterable[Variable]) -> bool:
        """A lag of a lag in other groups can reach back any distance."""
        return all(len({lag.by for lag in variable.lags}) < 2 for variable in variables)

    def batches(self, names: Iterable[str], variables: Sequence[Variable] = ()) -> Batches:
        """Tables of these columns and of all that the variables need, lagged ones included."""
        groups = (name for variable in variables for lag in variable.lags for name in lag.by)
        names = list(dict.fromkeys([*names, *(variable.column for variable in variables), *groups]))
        self.kinds(names)
        batches = self._batches(names)
        return (
            InTurn(with_lags(batches.read, variables)) if isinstance(batches, InTurn) else batches
        )

    def _read(self, name: str) -> Column:
        self.require_room(len(self._columns) + 1, f"Loading the column {name!r} whole")
        return joined(list(self.batches([name]).map(lambda batch: batch.column(name))))

    def load(self, names: Sequence[str], purpose: str) -> None:
        """Hold these columns in memory, after one pass for all of them."""
        if names := [name for name in dict.fromkeys(names) if name not in self._columns]:
            self.require_room(len(self._columns) + len(names), purpose)
            parts = list(self.batches(names).map(lambda batch: {n: batch.column(n) for n in names}))
            for name in names:
                self._columns[name] = joined([part.pop(name) for part in parts])

    def require_room(self, columns: float, purpose: str) -> None:
        require_room(self.height * columns, purpose, self.source)

    def snapshot(self) -> Table:
        for name in self._kinds:
            self.column(name)
        return self.detach(self._columns)


def text_for_numbers(table: Table, name: str, place: Place, fix: str) -> DataError:
    """As `not_numbers`, from the first batch that has words if the table is large."""
    if not isinstance(table, LargeTable):
        return not_numbers(name, table.column(name), place, fix)
    fix += table.text_advice

    def refuse(batch: Table) -> None:
        if np.isin((column := batch.column(name)).values, words_among(column.levels)).any():
            raise not_numbers(name, column, place, fix)

    try:
        list(table.batches([name]).map(refuse))
    except DataError as error:
        return error
    return not_numbers(name, Column("text", np.zeros(0, dtype=int)), place, fix)


def table_of(columns: dict[str, Column], height: int) -> Table:
    return Table(columns, height, columns.__getitem__)


def stacked_tables(tables: Sequence[Table]) -> Table:
    columns = {name: joined([each.column(name) for each in tables]) for name in tables[0].names}
    return table_of(columns, sum(each.height for each in tables))


def is_large(rows: int, columns: int) -> bool:
    return rows * max(columns, _WORKING_COLUMNS) >= LARGE_CELLS


def batch_rows(columns: int) -> int:
    return min(max(BATCH_CELLS // max(columns, 1), min(_FEWEST_ROWS, BATCH_CELLS)), _MOST_ROWS)


def require_room(cells: float, purpose: str, source: str) -> None:
    """Whatever holds all the rows needs as much again to work in."""
    if (needed := 16 * cells) > (memory := memory_size()):
        raise DataError(
            f"{purpose} needs all the rows of {source} in memory, which takes about "
            f"{needed / 1e9:.3g} GB, and this machine has {memory / 1e9:.3g}. "
            "Use a sample of the rows."
        )


def memory_size() -> float:
    """In bytes, or infinite where the system does not say."""
    sizes = [math.inf]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for limit in _CONTAINER_LIMITS:
        with contextlib.suppress(ValueError, OSError):
            sizes.append(int(Path(limit).read_text()))
    return min(sizes)

"""The usable rows of a table, and the way back to its own row order."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from symfit_dsl.arrays import Array, Floats, Selection
from symfit_dsl.errors import DataError, listed

_NUMBERING: ContextVar[tuple[Callable[[Array], Array], ...]] = ContextVar("numbering", default=())


@dataclass(frozen=True, eq=False)
class Rows:
    """`inputs` are the arrays that kernels read, with None for those not needed. They hold
    `count` of the table's `height` rows: those at `positions`, or all if that is None."""

    inputs: list[Any]
    count: int
    height: int
    positions: Array | None = None

    def block(self, rows: Selection) -> list[Any]:
        if isinstance(rows, slice) and rows == slice(0, self.count):
            return self.inputs
        return [None if values is None else values[rows] for values in self.inputs]

    def take(self, rows: Selection) -> "Rows":
        positions = self.in_table(rows)
        return Rows(self.block(rows), len(positions), self.height, positions)

    def in_table(self, rows: Selection) -> Array:
        if self.positions is not None:
            return self.positions[rows]
        if isinstance(rows, slice):
            return np.arange(*rows.indices(self.count))
        return np.flatnonzero(rows) if rows.dtype == bool else rows

    def gather(self, values: Array) -> Array:
        """From one value for each row of the table, those of these rows."""
        return values if self.positions is None else values[..., self.positions]

    def spread(self, values: Floats) -> Floats:
        """One value for each row of the table, along the last axis, with NaN for those left out."""
        if self.positions is None:
            return values
        spread = np.full((*values.shape[:-1], self.height), np.nan)
        spread[..., self.positions] = values
        return spread

    def cite(self, chosen: Array) -> str:
        return cite_rows(self.in_table(chosen))


def cite_rows(positions: Array) -> str:
    cited = listed(in_whole(positions).tolist(), 5)
    return f"row{'s' * (len(positions) > 1)} {cited} (counting from 0)"


def in_whole(positions: Array) -> Array:
    """Where rows of the table at hand are in the user's, of which it may be a part."""
    for renumber in _NUMBERING.get():
        positions = renumber(positions)
    return positions


def first_row() -> int:
    """Where the batch at hand begins."""
    return int(in_whole(np.zeros(1, dtype=int))[0])


@contextlib.contextmanager
def renumbered(renumber: Callable[[Array], Array]) -> Iterator[None]:
    """For work on a part of a table, so that its errors cite the rows of the whole."""
    token = _NUMBERING.set((renumber, *_NUMBERING.get()))
    try:
        yield
    except DataError as error:
        error.rows = error.rows if error.rows is None else np.unique(renumber(error.rows))
        raise
    finally:
        _NUMBERING.reset(token)


def counting_from(first_row: int) -> contextlib.AbstractContextManager[None]:
    return renumbered(lambda positions: positions + np.int64(first_row))

"""The few rows of a large table that stand in for all of them.

They are the rows at the ends of each variable's range and the first few of each level, so that
ranges and levels learned from them are those of the whole table, and an even sample, from which
starting values and checks are taken. The sample comes in short runs, to keep neighbours together.
A hash of the position picks the runs, so they do not depend on where batches end.
"""

import functools
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from symfit_dsl.arrays import Array
from symfit_dsl.data.batches import Batches
from symfit_dsl.data.column import LABELLED, Column
from symfit_dsl.data.lags import lagged_name
from symfit_dsl.data.large import stacked_tables, table_of
from symfit_dsl.data.rows import first_row, in_whole
from symfit_dsl.data.table import Table
from symfit_dsl.data.variables import Variable, usable_rows
from symfit_dsl.errors import DataError
from symfit_dsl.language.syntax import quoted_name

SAMPLE_ROWS = 100_000
_SAMPLE_CELLS = 4_000_000
_RUN = 16
_ROWS_OF_A_LEVEL = 8
UNUSABLE = "\0unusable"
"""A column that a batch may have, which is 1 in the rows to leave out."""


class Digest(NamedTuple):
    """`table` has the rows at `positions`. For each batch with usable rows, `batches` has where it
    begins and how many those are."""

    table: Table
    positions: Array
    batches: list[tuple[int, int]]

    @property
    def usable(self) -> int:
        return sum(count for _, count in self.batches)


class Chooser(NamedTuple):
    """`coded` are the slots of the variables that are factors, each of up to `most_levels`, and
    `share` is that of the rows in the even sample."""

    variables: Sequence[Variable]
    coded: Collection[int]
    most_levels: int
    share: float = 1.0

    def sampling(self, rows: int) -> "Chooser":
        """With the share that suits that many rows."""
        wanted = min(SAMPLE_ROWS, _SAMPLE_CELLS // max(len(self.variables), 1))
        return self._replace(share=wanted / max(rows, 1))

    def rows(self, table: Table, positions: Array) -> Array:
        chosen = in_sample(positions, self.share)
        for variable in self.variables if table.height else ():
            column = table.column(lagged_name(variable))
            if column.kind in LABELLED or variable.slot in self.coded:
                chosen[self._first_of_levels(variable, column.labelled())] = True
            else:
                chosen[[column.values.argmin(), column.values.argmax()]] = True
        return np.flatnonzero(chosen)

    def _first_of_levels(self, variable: Variable, column: Column) -> Array:
        codes = column.values.astype(np.int16) if len(column.levels) < 2**15 else column.values
        counts = np.bincount(codes)
        if variable.slot in self.coded and np.count_nonzero(counts) > self.most_levels:
            raise DataError(
                f"{variable.column!r} has over {self.most_levels:,} distinct values, which is too "
                f"many for a factor. Convert it to numbers, leave {quoted_name(variable.column)} "
                "out, or raise the limit with limits=Limits(columns=…).",
                variable.place,
            )
        ranks = np.arange(_ROWS_OF_A_LEVEL)
        places = (counts.cumsum() - counts)[:, None] + ranks
        order: Array = np.argsort(codes, kind="stable")
        return np.asarray(order[places[ranks < counts[:, None]]])

    def condensed(self, table: Table, positions: Array, batches: list[tuple[int, int]]) -> Digest:
        rows = self.rows(table, positions)
        columns = {name: table.column(name).part(rows) for name in table.names}
        return Digest(table_of(columns, len(rows)), positions[rows], batches)

    def of_batch(self, refuse: bool, batch: Table) -> Digest:
        """One without usable rows still has its say on the order of a category's levels."""
        unusable = batch.column(UNUSABLE).values > 0 if UNUSABLE in batch else None
        rows = usable_rows(batch, self.variables, unusable, refuse)
        table = table_of(batch.held(), batch.height)
        table = table if rows.positions is None else table.take(rows.positions)
        if not rows.count:
            blank, held = Column("number", np.zeros(0)), table.held()
            table = table_of({n: c if c.kind in LABELLED else blank for n, c in held.items()}, 0)
        batches = [(first_row(), rows.count)] if rows.count else []
        return self.condensed(table, in_whole(rows.in_table(slice(None))), batches)

    def merge(self, first: Digest, second: Digest) -> Digest:
        """Condensing again is put off until the rows have doubled, so that it costs little."""
        table = stacked_tables([first.table, second.table])
        positions = np.concatenate([first.positions, second.positions])
        both = Digest(table, positions, first.batches + second.batches)
        has_doubled = len(positions).bit_length() > len(first.positions).bit_length()
        return self.condensed(*both) if has_doubled else both


def in_sample(positions: Array, share: float) -> Array:
    """Whether each of these ascending positions is in the even sample of that share."""
    if share >= 1 or not len(positions):
        return np.ones(len(positions), dtype=bool)
    runs = positions // _RUN
    first, span = int(runs[0]), int(runs[-1] - runs[0]) + 1
    is_dense = span < len(runs)
    hashes = (np.arange(first, first + span) if is_dense else runs).astype(np.uint64) + np.uint64(1)
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        hashes *= np.uint64(factor)
        hashes ^= hashes >> np.uint64(31)
    chosen: Array = hashes < np.uint64(share * 2.0**64)
    return chosen.take(runs - first) if is_dense else chosen


def digest_of(
    batches: Batches, height: int, chooser: Chooser, refuse: bool
) -> tuple[Digest | None, Chooser]:
    """One pass, or two if so few rows are usable that the first one's sample is too small."""
    while True:
        chooser = chooser.sampling(height)
        found = batches.map(functools.partial(chooser.of_batch, refuse)).merged(chooser.merge)
        if found is None or not found.usable:
            return None, chooser
        if 4 * found.usable > height or chooser.share >= 1:
            return chooser.condensed(*found), chooser
        height = found.usable

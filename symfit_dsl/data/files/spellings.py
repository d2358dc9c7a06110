"""Reading a column of text chunk by chunk, as it would be read whole.

What a cell means can hang on any other cell of its column: one `31/01/2024` settles the order of
all the dates, and one letter turns codes into labels. So a column is read in one of three ways.

- Plain numbers need nothing else, for as long as every chunk has only those.
- Of a column with few distinct cells, each row is kept as a code, and those cells are read at the
  end, once.
- Otherwise some cells from all over the column are kept as witnesses, and a further pass reads each
  chunk together with them.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from symfit_dsl.arrays import Array
from symfit_dsl.data.column import LABELLED, Column, Kind, joint_kind
from symfit_dsl.data.files.arrow import Cells, flags, matching, pa, pc
from symfit_dsl.data.files.cells import SAMPLED_ROWS, has_padded_codes, parse_plain_numbers
from symfit_dsl.data.files.labels import count_missing_spellings
from symfit_dsl.data.files.numbers import EITHER_WAY, Marks
from symfit_dsl.data.rows import cite_rows, counting_from, renumbered
from symfit_dsl.data.text_values import words_among
from symfit_dsl.data.variables import not_numbers
from symfit_dsl.errors import DataError

FEW_DISTINCT, _FEW_LEVELS = 50_000, 2_000_000
_WITNESSES_IN_A_CHUNK = 8
_MONTH_OR_DAY = r"(?:0?\d|1[0-2])[-/]"
_DOUBTS = (  # cells that can be read in two ways, and the shape of those that may show which
    (EITHER_WAY, r".*\d[.,]\d.*"),
    (f"{_MONTH_OR_DAY}{_MONTH_OR_DAY}.*", r"\d\d?[-/]\d\d?[-/].*"),
)
_MODEL_ROWS = 20_000


class Spellings:
    """`take` is called on every chunk, then `finish`, until that says that no pass is left. What
    `take` gave in the last pass is then turned into columns by `column`."""

    def __init__(
        self, name: str, read: Callable[[Cells], Column], is_factor: bool, marks: Marks
    ) -> None:
        self._name, self._read, self._is_factor, self._marks = name, read, is_factor, marks
        self._way: Literal["plain", "codes", "witnesses", "chunks"] = (
            "codes" if is_factor else "plain"
        )
        self._head = self._witnesses = pa.array([], pa.string())
        self._witness_rows = np.zeros(0, dtype=int)
        self._has_numbers = False  # whether a chunk has been taken as plain, even an empty one
        self._kinds: set[Kind] = set()
        self._decoded: Column | None = None
        self._testimony: list[Any] | None = None
        self.error: DataError | None = None
        self.missing_counts = Counter[str]()
        self._start_pass()

    def _start_pass(self) -> None:
        self._is_whole = True  # whether every chunk of this pass has been taken in the present way
        self._distinct = pa.array([], pa.string())
        self._counts, self._first_rows = np.zeros((2, 0), dtype=int)

    @property
    def kind(self) -> Kind:
        return self._decoded.kind if self._decoded else joint_kind(self._kinds)

    def take(self, cells: Cells, first_row: int) -> Any:
        if first_row == len(self._head) < SAMPLED_ROWS:
            more = cells[: SAMPLED_ROWS - first_row]
            self._head = pa.concat_arrays([self._head, *more.chunks])
        if self._way == "plain":
            if (numbers := parse_plain_numbers(cells, self._marks, blank=True)) is not None:
                self._has_numbers = True
                return numbers
            self._way, self._is_whole = "codes", not self._has_numbers
        if self._way == "chunks":
            return self._with_witnesses(cells, first_row)
        self._add_witnesses(cells, first_row)
        return self._codes(cells, first_row) if self._way == "codes" else None

    def finish(self) -> bool:
        if self._way == "plain" and has_padded_codes(self._head):
            self._way, self._is_whole = "codes", False
        if self._way == "witnesses":
            self._way, self._is_whole = "chunks", False
            self._witnesses = pa.concat_arrays([self._head, self._witnesses])
            self._witness_rows = np.append(np.arange(len(self._head)), self._witness_rows)
        if not self._is_whole:
            self._start_pass()
            return False
        if self._way == "codes":
            self._decode()
        self._start_pass()
        return True

    def column(self, taken: Any) -> Column:
        if self._decoded:
            return self._decoded._replace(values=self._decoded.values.take(taken))
        return taken if isinstance(taken, Column) else Column("number", taken)

    def _codes(self, cells: Cells, first_row: int) -> Array | None:
        encoded = cells.combine_chunks().dictionary_encode(null_encoding="encode")
        own = encoded.indices.to_numpy()
        codes = pc.index_in(encoded.dictionary, self._distinct).fill_null(-1).to_numpy().copy()
        new = np.flatnonzero(codes < 0)
        if len(self._distinct) + len(new) > (_FEW_LEVELS if self._is_factor else FEW_DISTINCT):
            self._way = "witnesses"
            return None
        if len(new):  # cells are numbered in the order in which they first appear
            codes[new] = len(self._distinct) + np.arange(len(new))
            first_rows = first_row + np.maximum.accumulate(own).searchsorted(new)
            self._distinct = pa.concat_arrays([self._distinct, encoded.dictionary.take(new)])
            self._first_rows = np.append(self._first_rows, first_rows)
            self._counts = np.append(self._counts, 0 * new)
        self._counts[codes] += np.bincount(own)
        return np.asarray(codes.astype(np.min_scalar_type(len(self._distinct))).take(own))

    def _decode(self) -> None:
        """From a model of the column: its first rows, then each cell about as often as it comes."""
        repeats = -(-self._counts * min(_MODEL_ROWS, total := self._counts.sum()) // max(total, 1))
        cells = pa.chunked_array(
            [self._head, self._distinct.take(np.arange(len(repeats)).repeat(repeats))]
        )
        rows = np.append(np.arange(len(self._head)), self._first_rows.repeat(repeats))
        try:
            with renumbered(rows.take):
                column = self._read(cells)
            self._decoded = column.take(len(self._head) + repeats.cumsum() - repeats)
            self.missing_counts = count_missing_spellings(
                self._distinct, self._decoded, self._is_factor, self._counts
            )
        except DataError as error:
            self.error = error.with_traceback(None)

    def _add_witnesses(self, cells: Cells, first_row: int) -> None:
        """Some from all over the chunk, and if those are in doubt, some that may settle it."""
        rows = np.arange(0, len(cells), 1 + len(cells) // _WITNESSES_IN_A_CHUNK)
        for doubtful, telling in _DOUBTS:
            if flags(matching(cells.take(rows), doubtful)).any():
                found = np.flatnonzero(flags(matching(cells, telling)))
                found = found[~flags(matching(cells.take(found), doubtful))]
                rows = np.union1d(rows, found[:_WITNESSES_IN_A_CHUNK])
        self._witnesses = pa.concat_arrays([self._witnesses, *cells.take(rows).chunks])
        self._witness_rows = np.append(self._witness_rows, first_row + rows)

    def _with_witnesses(self, cells: Cells, first_row: int) -> Column | None:
        if self.error:
            return None
        count = len(self._witnesses)
        rows = np.append(self._witness_rows, first_row + np.arange(len(cells)))
        try:
            with renumbered(rows.take):
                both = self._read(pa.chunked_array([self._witnesses, *cells.chunks]))
            with counting_from(first_row):
                column = self._own_part(both, count)
            if column is not None:
                self.missing_counts += count_missing_spellings(cells, column, self._is_factor)
            return column
        except DataError as error:
            self.error = error.with_traceback(None)
            return None

    def _own_part(self, both: Column, count: int) -> Column | None:
        own, testimony = both._replace(values=both.values[count:]), both.values[:count]
        if both.kind == "mixed" and not self._is_factor:
            words = words_among(both.levels)
            if 0 < 2 * len(words) < len(both.levels):  # numbers, with a stray word in some chunk
                if np.isin(own.values, words).any():
                    raise not_numbers(self._name, own, None)
                return None
        if both.kind in LABELLED:
            testimony = np.array([*both.levels, np.nan], dtype=object)[testimony]
        said = [value if value == value else None for value in testimony.tolist()]
        if self._testimony not in (None, said):
            raise DataError(
                f"{self._name!r} is written in another way than above, from about "
                f"{cite_rows(np.zeros(1, dtype=int))}. Write all of its values alike."
            )
        self._testimony = said
        self._kinds |= set() if own.is_blank else {own.kind}
        return own

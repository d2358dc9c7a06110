"""From a header and cells of text to a table, whatever the file's format."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from symfit_dsl.arrays import Array
from symfit_dsl.data.batches import Batches, InTurn
from symfit_dsl.data.column import Column
from symfit_dsl.data.files.arrow import Cells, chained, flags, pc
from symfit_dsl.data.files.cells import Tidier, read_cells, read_factor, read_levels
from symfit_dsl.data.files.clock import refuse_wraparound
from symfit_dsl.data.files.header import column_names, make_second_table_error, record_headings
from symfit_dsl.data.files.labels import check_letter_case, count_missing_spellings
from symfit_dsl.data.files.numbers import Marks
from symfit_dsl.data.files.record import ReadRecord, SkippedLines
from symfit_dsl.data.files.totals import refuse_summary_rows
from symfit_dsl.data.files.wanted import Wanted
from symfit_dsl.data.lags import with_lags
from symfit_dsl.data.large import LargeTable
from symfit_dsl.data.table import Table
from symfit_dsl.errors import DataError

if TYPE_CHECKING:
    from symfit_dsl.data.variables import Variable

_SINGLE_LOADS = 3  # each is a pass over the file, and `y ~ .` asks for every column in turn


class Preview(NamedTuple):
    """The header, the first and last rows as text cells, and the format inferred from them."""

    source: str
    header: Sequence[str]
    header_line: int
    first_rows: Sequence[Sequence[str]]
    last_rows: Sequence[Sequence[str]]
    marks: Sequence[Marks]  # for each column
    skipped_lines: SkippedLines  # above the first row
    quotes_na: bool = False  # so NA is a label, and `load` spells a missing value otherwise
    encoding: str = "utf-8"


class Grid(NamedTuple):
    """`load` gives the cells below the header, for the columns at some positions. After that,
    `list_lines` gives the line number of each of their rows."""

    preview: Preview
    load: Callable[[Sequence[int]], Sequence[Cells]]
    list_lines: Callable[[], Array]
    comment_lines: Sequence[int] = ()
    is_last: bool = True  # and not a chunk of a file that goes on
    faults: Mapping[int, str] = {}  # the error message of each column that cannot be used


class FileTable(Table):
    """`cells` gives the column at a position as Arrow values, to be written out again."""

    is_callers = False

    def __init__(
        self,
        names: Sequence[str],
        height: int,
        read: Callable[[str], Column],
        cells: Callable[[int], Cells],
        record: ReadRecord | None = None,
    ) -> None:
        super().__init__(names, height, read)
        self.cells, self._record = cells, record

    def list_read_notes(self) -> tuple[str, ...]:
        return self._record.list_notes() if self._record else ()


class LongFile(LargeTable):
    """A file that is read in batches."""

    def __init__(self, names: Sequence[str], source: str, wanted: Wanted) -> None:
        super().__init__(names, source)
        self._wanted = wanted
        self._all_cells: list[Cells] | None = None
        self._named = [name for name in wanted.names if name in self]

    def _file_tables(self) -> Iterator[FileTable]:
        """A pass in which each batch has the cells of every column."""
        raise NotImplementedError

    def cells(self, position: int) -> Cells:
        """As a `FileTable` has them. Text takes several times the room of a number."""
        if self._all_cells is None:
            self.require_room(2 * len(self.names), "Writing its columns out again")
            parts = [list(map(t.cells, range(len(self.names)))) for t in self._file_tables()]
            self._all_cells = list(map(chained, zip(*parts, strict=True)))
        return self._all_cells[position]

    def file_batches(self, inputs: Sequence["Variable"]) -> Batches:
        """A `FileTable` for each batch, from which a model with these inputs can predict."""
        if not self.can_stream(inputs):
            raise DataError("A lag of a lag in other groups cannot be read from so large a file.")
        return InTurn(with_lags(self._file_tables, inputs))


def grid_table(grid: Grid, wanted: Wanted) -> FileTable:
    """Columns without a name, such as a data frame's index, are left out."""
    preview = grid.preview
    header = column_names(preview.header, wanted)
    named = [position for position, name in enumerate(header) if name]
    body = Body(grid, [position for position in named if header[position] in wanted.names] or [0])
    record = start_record(preview, header)
    record.add_skipped(body.skipped_lines)

    def read(name: str) -> Column:
        if (position := header.index(name)) in grid.faults:
            raise DataError(grid.faults[position])
        cells, formats = body.column(position), record.formats[name]
        reader = column_reader(name, wanted, preview.marks[position], preview.quotes_na, formats)
        column = reader(cells)
        record.missing_counts[name] = count_missing_spellings(cells, column, wanted.is_factor(name))
        if wanted.needs_elapsed_time(name):
            others = read_other_inputs(name, header, wanted, [body])
            refuse_wraparound(name, formats, [column.values], others, body.cite_line)
        return column

    def tidy(index: int) -> Cells:
        tidier, cells = Tidier(preview.marks[named[index]]), body.column(named[index])
        tidier.see(cells)
        return tidier.tidy(cells)

    table = FileTable([header[position] for position in named], body.height, read, tidy, record)
    refuse_summary_rows(
        table,
        wanted,
        index_sample_rows(preview, body.height),
        lambda name: [table.column(name).values],
        body.cite_line,
    )
    return table


def read_other_inputs(
    name: str, header: Sequence[str], wanted: Wanted, bodies: Iterable["Body"]
) -> Iterator[list[Cells]]:
    """Yield for each body the cells of the formula's columns, except `name` and the response."""
    names = [other for other in wanted.names[1:] if other != name and other in header]
    for body in bodies if names else ():
        yield [body.column(header.index(other)) for other in names]


def start_record(preview: Preview, names: Sequence[str]) -> ReadRecord:
    """Return the record of all that precedes the first row. `names` are the `column_names`."""
    record = ReadRecord(preview.encoding)
    record.add_skipped(preview.skipped_lines)
    record_headings(preview.header, names, record)
    return record


def index_sample_rows(preview: Preview, row_count: int) -> dict[int, Sequence[str]]:
    last_rows = zip(reversed(range(row_count)), reversed(preview.last_rows), strict=False)
    return dict(sorted([*last_rows, *enumerate(preview.first_rows[:row_count])]))


def column_reader(
    name: str, wanted: Wanted, marks: Marks, quotes_na: bool, formats: set[str] | None = None
) -> Callable[[Cells], Column]:
    """The reader adds each reinterpretation of the cells to `formats`."""
    formats, levels = set() if formats is None else formats, wanted.levels.get(name, ())
    if any(isinstance(level, str) for level in levels):
        return functools.partial(read_levels, name, marks=marks, known=levels, formats=formats)
    is_declared = name in wanted.factors

    def read(cells: Cells) -> Column:
        reader = read_factor if is_declared else read_cells
        column = reader(name, cells, marks, quotes_na, formats)
        check_letter_case(name, column, is_declared, formats)
        return column

    return read


class Body:
    """The rows that are neither empty nor comments, loaded column by column."""

    def __init__(self, grid: Grid, used: Sequence[int]) -> None:
        self._grid, self._width = grid, len(grid.preview.header)
        self._loaded: dict[int, Cells] = {}
        self._loads = 0
        self._load(used)
        self._refuse_repeated_header(used)
        is_comment = np.isin(grid.list_lines(), grid.comment_lines) if grid.comment_lines else False
        is_empty = self._empty_rows(np.asarray(is_comment))
        is_kept = ~(is_empty | is_comment)
        self.height = int(np.count_nonzero(is_kept))
        self._kept = is_kept if self.height < len(is_kept) else None
        if grid.is_last and is_empty.any():  # empty rows below the table are not part of it
            is_empty &= ~_mask_trailing(~is_kept)
        empty_lines = grid.list_lines()[is_empty] if is_empty.any() else ()
        self.skipped_lines: SkippedLines = {"comment": grid.comment_lines, "empty": empty_lines}

    def cite_line(self, row: int) -> str:
        lines = self._grid.list_lines()
        line = (lines if self._kept is None else lines[self._kept])[row]
        return f"line {line} of {self._grid.preview.source}"

    def column(self, position: int) -> Cells:
        if position not in self._loaded:
            self._load([position] if self._loads < _SINGLE_LOADS else range(self._width))
        cells = self._loaded[position]
        return cells if self._kept is None else cells.filter(self._kept)

    def _load(self, positions: Iterable[int]) -> None:
        if wanted := [position for position in positions if position not in self._loaded]:
            self._loaded.update(zip(wanted, self._grid.load(wanted), strict=True))
            self._loads += 1

    def _refuse_repeated_header(self, positions: Sequence[int]) -> None:
        source, header, header_line, *_ = self._grid.preview
        row = pc.index(self._loaded[positions[0]], header[positions[0]]).as_py()
        cells = (self._loaded[position][row].as_py() == header[position] for position in positions)
        if row >= 0 and len(positions) > 1 and all(cells):
            raise make_second_table_error(self._grid.list_lines()[row], header_line, source)

    def _empty_rows(self, is_comment: Array) -> Array:
        empty = _all_blank(self._loaded.values())
        if self._width == 1:  # a gap in a lone column is a missing value
            empty = _mask_trailing(empty) & self._grid.is_last
        elif (empty & ~is_comment).any():
            self._load(range(self._width))
            empty = _all_blank(self._loaded.values())
        is_empty: Array = empty & ~is_comment
        return is_empty


def _mask_trailing(mask: Array) -> Array:
    return np.logical_and.accumulate(mask[::-1])[::-1]


def _all_blank(columns: Iterable[Cells]) -> Array:
    blank = np.array(True)
    for cells in columns:
        if blank.any():
            blank = blank & flags(pc.utf8_is_space(cells), null=True)
    return blank

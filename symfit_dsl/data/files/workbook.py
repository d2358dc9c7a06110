"""Spreadsheets. Cells go through exact text, as numbers and dates are often typed in as text."""

import datetime
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from symfit_dsl.data.files.arrow import Cells, pa
from symfit_dsl.data.files.grid import Grid, Preview
from symfit_dsl.data.files.header import (
    SEARCHED_ROWS,
    Likeness,
    count_unit_rows,
    likeness,
    refuse_earlier_table,
    words,
)
from symfit_dsl.data.files.numbers import EITHER_WAY, infer_marks
from symfit_dsl.data.files.row_statistics import LAST_ROWS
from symfit_dsl.data.files.workbook_xml import read_sheet_details
from symfit_dsl.errors import DataError, listed, suggest
from symfit_dsl.extras import require

_EPOCHS = (datetime.date(1899, 12, 31), datetime.date(1904, 1, 1))  # of the two date systems
_MAX_ELAPSED_DAYS = 60  # a date within these of an epoch is a time that passed 24 hours


class _Header(NamedTuple):
    sheet: Any
    row: int
    likeness: Likeness


def workbook_grid(content: bytes, names: Sequence[str], source: str, sheet: str) -> Grid:
    calamine = require("python_calamine", "files")
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet and sheet not in book.sheet_names:
            fix = suggest(sheet, book.sheet_names, "sheets")
            raise DataError(f"{source} has no sheet {sheet!r}. {fix}")
        shown = [
            each.name
            for each in book.sheets_metadata
            if each.visible == calamine.SheetVisibleEnum.Visible
            and each.typ == calamine.SheetTypeEnum.WorkSheet
        ]
        can_merge = b"opendocument" not in content[:100]  # calamine has no merged cells for ods
        sheets = [
            book.get_sheet_by_name(name, load_merged_cells=can_merge)
            for name in ([sheet] if sheet else shown)
        ]
    except calamine.CalamineError as error:
        message = f"Cannot read {source} as a workbook: {error}. Save it again as xlsx or CSV."
        raise DataError(message) from None
    found = _find_header(sheets, names, source)
    rows, details = _rows(found.sheet), read_sheet_details(content, found.sheet.name)
    merged_ranges = found.sheet.merged_cell_ranges if can_merge else details.merged_ranges
    _fill_merged(rows, merged_ranges, found.row)
    preview = _preview_rows(rows, found.row, names, source)
    start = max([preview.header_line, *preview.skipped_lines["units"]])
    body = rows[start:]

    def load(positions: Sequence[int]) -> list[Cells]:
        columns = (_texts([row[i] for row in body], preview.marks[i].for_comma) for i in positions)
        return [pa.chunked_array([column], pa.string()) for column in columns]

    faults = {
        column: (
            f"{preview.header[column]!r} has a formula without a calculated value in line "
            f"{row + 1} of {source}. Recalculate the workbook in a spreadsheet program and save it."
        )
        for row, column in reversed(details.uncalculated_cells)
        if row >= start and column < len(preview.header)
    }
    return Grid(preview, load, lambda: np.arange(start, len(rows)) + 1, faults=faults)


def _preview_rows(
    rows: Sequence[list[Any]], header_index: int, names: Sequence[str], source: str
) -> Preview:
    def number_rows(indices: Iterable[int]) -> Iterator[tuple[int, list[str]]]:
        numbered = ((index + 1, list(map(_text, rows[index]))) for index in indices)
        return ((line, row) for line, row in numbered if any(map(str.strip, row)))

    header, titles = list(map(_text, rows[header_index])), list(number_rows(range(header_index)))
    refuse_earlier_table([*titles, (header_index + 1, header)], names, source)
    indices = range(header_index + 1, len(rows))
    below = list(number_rows(indices[:SEARCHED_ROWS]))
    unit_count = count_unit_rows([row for _, row in below])
    last_rows = [row for _, row in itertools.islice(number_rows(reversed(indices)), LAST_ROWS)]
    typed_rows = [
        [cell if isinstance(cell, str) else "" for cell in rows[line - 1]]
        for line, _ in below[unit_count:]
    ]
    return Preview(
        source,
        header,
        header_index + 1,
        [row for _, row in below[unit_count:]],
        last_rows[::-1],
        infer_marks(typed_rows, len(header)),
        {"title": [line for line, _ in titles], "units": [line for line, _ in below[:unit_count]]},
    )


def _rows(sheet: Any, count: int | None = None) -> list[list[Any]]:
    return list(sheet.to_python(skip_empty_area=False, nrows=count, preserve_errors=True))


def _find_header(sheets: Sequence[Any], names: Sequence[str], source: str) -> _Header:
    headers = []
    for sheet in sheets:
        rows = [list(map(_text, row)) for row in _rows(sheet, SEARCHED_ROWS)]
        ranks = {i: (likeness(row, names), words(row)) for i, row in enumerate(rows) if any(row)}
        if ranks:
            row = max(ranks, key=ranks.__getitem__)
            headers.append(_Header(sheet, row, ranks[row][0]))
    if not headers:
        raise DataError(f"{source} is empty.")
    best = max(headers, key=lambda header: header.likeness)
    rivals = [header.sheet.name for header in headers if header.likeness == best.likeness]
    if len(rivals) > 1 and best.likeness.names:
        raise DataError(
            f"Several sheets of {source} have these columns: {listed(map(repr, rivals))}. "
            f"Name one after the file, as in {source}#{rivals[0]}"
        )
    return best


def _fill_merged(rows: list[list[Any]], ranges: Sequence[Any], header: int) -> None:
    """A cell that is merged down several rows, as a group's label often is, belongs to each."""
    for (top, left), (bottom, _) in ranges:
        if top < len(rows) and left < len(rows[top]) and top != header:
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]


def _texts(cells: list[Any], mark: str | None) -> list[str | None]:
    """True numbers are spelt with the `mark` of those typed as text, and must not suggest one."""
    days = [cell.toordinal() for cell in cells if isinstance(cell, datetime.date)]
    for epoch in map(datetime.date.toordinal, _EPOCHS):
        if days and all(-1 <= day - epoch < _MAX_ELAPSED_DAYS for day in days):
            cells = [_format_hours(c, epoch) if isinstance(c, datetime.date) else c for c in cells]
    typed = (cell.strip() for cell in cells if isinstance(cell, str) and "," in cell)
    if not mark and any(re.fullmatch(EITHER_WAY, cell) for cell in typed):
        cells = [_unmarked(cell) if isinstance(cell, float) else cell for cell in cells]
    return [_text(cell, mark or ".") or None for cell in cells]


def _format_hours(moment: datetime.date, epoch: int) -> str:
    time = moment.time() if isinstance(moment, datetime.datetime) else datetime.time()
    return f"{24 * (moment.toordinal() - epoch) + time.hour}:{time:%M:%S.%f}"


def _unmarked(number: float) -> str:
    whole, _, fraction = np.format_float_positional(number).partition(".")
    return f"{whole}{fraction}e-{len(fraction)}" if fraction else whole


def _text(cell: Any, mark: str = ".") -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", mark)
    if isinstance(cell, datetime.timedelta):
        return _text(cell / datetime.timedelta(days=1), mark)
    return str(getattr(cell, "value", cell))  # an error, such as #DIV/0!, has a value

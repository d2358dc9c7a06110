"""Text files, with cells between commas, semicolons, tabs, bars or spaces."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from symfit_dsl.arrays import Array
from symfit_dsl.data.files.arrow import Cells, matching, pa, pc, without
from symfit_dsl.data.files.comments import CommentRule, strip_header_prefix
from symfit_dsl.data.files.grid import Grid, Preview
from symfit_dsl.data.files.header import (
    SEARCHED_ROWS,
    best_likeness,
    count_unit_rows,
    likeness,
    make_second_table_error,
    refuse_earlier_table,
    words,
)
from symfit_dsl.data.files.labels import UNQUOTED_NA
from symfit_dsl.data.files.numbers import infer_marks
from symfit_dsl.data.files.record import SkippedLines
from symfit_dsl.data.files.row_statistics import LAST_ROWS
from symfit_dsl.data.files.wanted import Wanted
from symfit_dsl.errors import DataError, listed
from symfit_dsl.extras import require

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_ENCODINGS = ["utf-8", "windows-1252"]  # for files without a byte-order mark
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_END_MARKS = ("```", "\x1a")
SEARCHED_CHARACTERS = 200_000
_BLOCK = 1 << 20  # bytes that Arrow parses at a time, which must hold whole rows


class _Layout(NamedTuple):
    separator: str
    header: list[str]
    header_index: int
    rows: list[tuple[int, list[str]]]  # the file's first, each with the number of its last line


def text_grid(content: bytes, wanted: Wanted, source: str) -> Grid:
    decoded = require("bs4", "files").UnicodeDammit(content, user_encodings=_ENCODINGS)
    text, encoding = decoded.unicode_markup, decoded.original_encoding or "utf-8"
    if text and decoded.contains_replacement_characters:
        raise not_text(source)
    utf8 = decoded.markup if encoding == "utf-8" else text.encode()
    sheet = Sheet(text, text, b'"' in utf8 and b'"NA"' in utf8, wanted, source, encoding)
    return sheet.grid(utf8, sheet.start, sheet.line_count_above, is_last=True)


class Sheet:
    """What the two ends of a text show of it. Its rows begin at byte `start` in UTF-8."""

    def __init__(
        self, head: str, tail: str, has_quoted_na: bool, wanted: Wanted, source: str, encoding: str
    ) -> None:
        self._names, self.lines = wanted.names, _first_lines(head)
        separator, header, index, numbered = _find_layout(self.lines, wanted.names, source)
        refuse_earlier_table(numbered[: index + 1], wanted.names, source)
        header_line, self.separator = numbered[index][0], separator
        self.comments = CommentRule(header, [row for _, row in numbered[index + 1 :]], wanted)
        self.has_comment_header = self.lines[header_line - 1].lstrip().startswith("#")

        below = [(line, row) for line, row in numbered[index + 1 :] if self._is_table_row(row)]
        unit_lines = [line for line, _ in below[: count_unit_rows([row for _, row in below])]]
        first_rows = [row for _, row in below[len(unit_lines) :]]
        self.line_count_above = max([header_line, *unit_lines])
        self.start = len("".join(self.lines[: self.line_count_above]).encode())
        other_lines = [line for line, _ in numbered[index + 1 :] if line not in unit_lines]
        skipped_lines: SkippedLines = {
            "title": [line for line, _ in numbered[:index]],
            "units": unit_lines,
            "comment": [line for line in other_lines if line < self.line_count_above],
        }

        ending = _filled_end(tail, f" \t\r\n{separator}").splitlines()
        rows = [row for _, row in _rows(ending[-4 * LAST_ROWS :], separator)]
        last_rows = list(filter(self._is_table_row, rows))[-LAST_ROWS:]
        marks = infer_marks([*first_rows, *last_rows[-1:]], len(header), separator)
        # R quotes labels but not numbers or gaps. Where all cells have quotes, they show nothing.
        quotes_na = has_quoted_na and bool(
            re.search(rf"(?<![^\r\n{separator}]) *-?\d", "".join(self.lines[header_line:]))
        )
        self.preview = Preview(
            source,
            header,
            header_line,
            first_rows,
            last_rows,
            marks,
            skipped_lines,
            quotes_na,
            encoding,
        )
        if any(len(row) != len(header) for row in first_rows):
            self.require_header()

    def require_header(self) -> None:
        """Raise if the header has none of the names, which explains rows of another width."""
        if self._names and not likeness(self.preview.header, self._names).names:
            raise DataError(
                f"Cannot find a header in the first {SEARCHED_ROWS} lines of "
                f"{self.preview.source}: none has any of {listed(map(repr, self._names))} as a "
                "cell. Add a header, or delete any other table above it."
            )

    def _is_table_row(self, row: Sequence[str]) -> bool:
        return self.comments.classify(row) != "comment" and row[0] not in _END_MARKS

    def grid(self, content: bytes, start: int, above: int, is_last: bool) -> Grid:
        """Of the rows from byte `start`, which have that many lines `above` them."""
        body = _Body(content, start, above, self, is_last)
        return Grid(self.preview, body.load, body.list_lines, body.comment_lines, is_last)


def _filled_end(text: str, blank: str) -> str:
    """A sheet may be saved with a million empty rows below its table."""
    end = text[-SEARCHED_CHARACTERS:].rstrip(blank)
    return end if 2 * len(end) > SEARCHED_CHARACTERS else text.rstrip(blank)[-SEARCHED_CHARACTERS:]


def _is_comment(row: Sequence[str]) -> bool:
    return row[0][:2].rstrip() == "#"


def count_line_ends(content: bytes) -> int:
    carriage_returns = content.count(b"\r") - content.count(b"\r\n") if b"\r" in content else 0
    return content.count(b"\n") + carriage_returns


def not_text(source: str) -> DataError:
    return DataError(
        f"{source} is not text in a known encoding, a workbook or a Parquet file. "
        "Unpack it if it is compressed, or save it as CSV UTF-8."
    )


def _first_lines(text: str) -> list[str]:
    lines: list[str] = []
    for line in itertools.islice(_LINE.finditer(text), SEARCHED_ROWS):
        if line.start() > SEARCHED_CHARACTERS and len(lines) > 20:
            break
        lines.append(line[0])
    return lines


def _rows(lines: Sequence[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the number of its last line."""
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        yield from ((reader.line_num, row) for row in reader if any(map(str.strip, row)))
    except csv.Error:  # an endless cell: this is not the separator, or Arrow will say what is wrong
        return


def _find_layout(lines: Sequence[str], names: Sequence[str], source: str) -> _Layout:
    """The separator and the header are chosen together, as each shows the other."""
    best: tuple[Any, _Layout] | None = None
    best_line = 0
    for separator in _SEPARATORS:
        if separator not in "".join(lines) and separator != "\t":
            continue  # the tab is always tried, so that a lone column may hold any other
        numbered = list(_rows(lines, separator))
        rows = [row for _, row in numbered]
        widths = Counter(len(row) for row in rows if not _is_comment(row))
        for index, (line, row) in enumerate(numbered):
            widths[len(row)] -= not _is_comment(row)
            if index == 1 and best and best[0][0] > best_likeness(rows[1:], names):
                break  # the usual case: the header was the first row
            if index and not any(map(str.isalpha, "".join(row))):
                continue
            below = itertools.filterfalse(_is_comment, rows[index + 1 :])
            first = list(itertools.islice(below, 1))
            header = _widened(strip_header_prefix(row, names, separator), first, lines[line - 1])
            needed = widths.total() / 2 if len(header) > 1 else widths.total()
            over_table = widths[len(header)] >= needed > 0 or len(rows) == 1
            if not over_table and best and best[0][0].is_words_over_table and best_line == line:
                continue  # a name inside a heading, as in `time (s)`, does not show the separator
            rank = likeness(header, names, over_table), separator != " ", words(header)
            if best is None or rank > best[0]:
                best, best_line = (rank, _Layout(separator, header, index, numbered)), line
    if best is None:
        raise DataError(f"{source} is empty.")
    if not best[0][0].names and "\0" in "".join(lines):
        raise not_text(source)
    return best[1]


def _widened(header: list[str], below: Sequence[list[str]], line: str) -> list[str]:
    """The header, lined up with the first row where the two differ in a known way."""
    for row in below:
        shorter = min(len(header), len(row))
        if shorter > 1 and not "".join(header[shorter:] + row[shorter:]).strip():
            return (header + [""] * len(row))[: len(row)]  # only one ends in a separator
        if len(row) == len(header) + 1 and re.match(r'"[^"]*"[ \t]"', line) and row[0] == "1":
            return ["", *header]  # R's write.table has no heading over its row numbers
    return header


class _Body:
    """The text below the header, from which Arrow reads some columns at a time."""

    def __init__(self, content: bytes, start: int, above: int, sheet: Sheet, is_last: bool) -> None:
        self._sheet, self._source, self._above = sheet, sheet.preview.source, above
        self._width, self._is_last = len(sheet.preview.header), is_last
        separator, lines = sheet.separator, sheet.lines
        if separator == " ":
            spaced = (b" ".join(line.split()) for line in content[start:].splitlines())
            content, start = b"".join(line + b"\n" for line in spaced), 0
        elif f'{separator} "' in "".join(lines):  # Arrow sees a quote only at the start of a cell
            padding = f'(?<=[{separator}]) +(?=")'.encode()
            content, start = re.sub(padding, b"", content[start:]), 0
        self._content, self._start = content, start
        self.comment_lines: list[int] = []
        if content.find(b"#", start) >= 0:
            self._content, self._start = self._without_comments(), 0
        self.quotes_na = sheet.preview.quotes_na
        self._block = max(_BLOCK, 8 * max(map(len, lines)))
        self._has_quotes = self._content.find(b'"', self._start) >= 0
        self._is_checked = not self._has_quotes
        self._row_count = 0
        self._cell_line_ends: Array | int = 0  # for each row, the count of those inside its cells

    @property
    def _empty_row(self) -> bytes:
        return (self._sheet.separator * (self._width - 1) or " ").encode()

    def _without_comments(self) -> bytes:
        """Each comment becomes an empty row, so that lines keep their numbers."""
        sheet, body = self._sheet, self._content[self._start :]
        line, offset = self._above + 1, 0

        def replace(found: re.Match[bytes]) -> bytes:
            nonlocal line, offset
            if not found[1]:
                return found[0]
            line, offset = line + count_line_ends(body[offset : found.start()]), found.start()
            text = found[1].decode(errors="replace")
            row = next(_rows([text], sheet.separator), (0, [text]))[1]
            if (kind := sheet.comments.classify(row)) == "row":
                return found[0]
            if kind == "ambiguous":
                raise DataError(
                    f"Line {line} of {self._source} starts with {row[0]!r}, which may be a comment "
                    "or a label. Start a comment with ##, or put quotes around a label."
                )
            if sheet.has_comment_header and sheet.comments.is_other_header(row, sheet.separator):
                raise make_second_table_error(line, sheet.preview.header_line, self._source)
            self.comment_lines.append(line)
            return self._empty_row

        if not re.search(rb"[\r\n] *#", b"\n" + body):
            return body
        quoted = rf'(?<![^\r\n{sheet.separator}])"[^"]*(?:""[^"]*)*"'
        return re.sub(rf"{quoted}|(?<![^\r\n]) *(#[^\r\n]*)".encode(), replace, body)

    def load(self, positions: Sequence[int]) -> list[Cells]:
        columns = self._parse(positions)
        self._row_count = len(columns[0])
        if not self._is_checked:
            self._is_checked = True
            self._check_multiline_cells()
        return columns

    def list_lines(self) -> Array:
        line_counts = np.ones(self._row_count, dtype=int) + self._cell_line_ends
        lines: Array = self._above + 1 + line_counts.cumsum() - line_counts
        return lines

    def _slice_rows(self) -> memoryview:
        """Omit blank lines that end the file, since an empty row makes `Body` load every column."""
        ending = self._content[-1000:] if self._is_last else b""
        end = len(self._content) - len(ending) + len(ending.rstrip(b"\r\n"))
        return memoryview(self._content)[self._start : end]

    def _parse(self, positions: Sequence[int]) -> list[Cells]:
        if not (content := self._slice_rows()):
            return [pa.chunked_array([], pa.string()) for _ in positions]
        reader = require("pyarrow.csv", "files")
        separator, width = self._sheet.separator, self._width
        keys = list(map(str, positions))
        faults, blank_lines = [], set()

        def on_misfit(row: Any) -> str:
            if not (text := row.text.replace(separator, " ").strip()) or text in _END_MARKS:
                blank_lines.add(re.escape(row.text.encode()))
                return "skip"
            faults.append(row)
            return "error"

        try:
            table = reader.read_csv(
                pa.BufferReader(content),
                reader.ReadOptions(
                    column_names=list(map(str, range(width))), block_size=self._block
                ),
                reader.ParseOptions(
                    delimiter=separator,
                    newlines_in_values=self._has_quotes,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_misfit,
                ),
                reader.ConvertOptions(
                    include_columns=keys,
                    column_types=dict.fromkeys(keys, pa.string()),
                    null_values=["NA" if self.quotes_na else ""],
                    quoted_strings_can_be_null=not self.quotes_na,
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid as error:
            if faults:
                raise self._misfit(min(faults, key=lambda row: self._line(row.text))) from None
            message = f"Cannot read {self._source}: {error}. Look for a quote that is not closed."
            raise DataError(message) from None
        if blank_lines:  # as empty rows, they keep the rows in step with the lines
            pattern = rb"(?<![^\r\n])(?:%b)(?![^\r\n])" % b"|".join(blank_lines)
            self._content, self._start = re.sub(pattern, self._empty_row, content), 0
            return self._parse(positions)
        if self.quotes_na:
            filled = (cells.fill_null(UNQUOTED_NA) for cells in table.columns)
            return [without(cells, pc.equal(cells, "")) for cells in filled]
        return list(table.columns)

    def _line(self, text: str, whole: bool = True) -> int:
        """The number of the first line that is, or else holds, this text."""
        pattern = re.escape(text.encode())
        pattern = rb"(?<![^\r\n])%b(?![^\r\n])" % pattern if whole else pattern
        found = re.compile(pattern).search(self._content, self._start)
        before = self._content[self._start : found.start() if found else None]
        return self._above + len((before + b".").splitlines())

    def _misfit(self, row: Any) -> DataError:
        sheet, count = self._sheet, row.actual_columns
        sheet.require_header()
        fix = "Give each column a cell, even if empty or NA, or delete the line if it is a note."
        if '"' in row.text and len(row.text.splitlines()) > 1:
            fix = "Look for a quote that is not closed."
        elif count > 1 and words(row.text.split(sheet.separator)) == count:
            fix = "Delete the line if it is a note, or move a second table to a file of its own."
        elif count > row.expected_columns:
            fix = (
                f"Put quotes around any value that holds {_SEPARATORS[sheet.separator]}, and give "
                "each column a heading."
            )
        return DataError(
            f"Line {self._line(row.text)} of {self._source} has {count} cell{'s' * (count != 1)}, "
            f"but the header in line {sheet.preview.header_line} has {row.expected_columns}: "
            f"{row.text[:80]!r}. {fix}"
        )

    def _check_multiline_cells(self) -> None:
        """A stray quote makes one cell of all the rows down to the next, and Arrow accepts that."""
        content, width = np.frombuffer(self._slice_rows(), np.uint8), self._width
        line_end = b"\n" if self._content.find(b"\n", self._start) >= 0 else b"\r"
        if self._row_count > np.count_nonzero(content[:-1] == ord(line_end)):
            return
        separator = self._sheet.separator
        beside_digit = rf"(?s).*(\d[{separator}]|[{separator}]\d).*" if width > 1 else "(?s).*"
        for cells in self._parse(range(width)):
            line_ends = pc.count_substring(cells, line_end.decode()).fill_null(0)
            self._cell_line_ends += line_ends.to_numpy()
            broken = cells.filter(pc.match_substring_regex(cells, r"[\r\n]."))
            for cell in broken.filter(matching(broken, beside_digit)).to_pylist():
                if cell.count(separator) >= width - 1:
                    line = self._line('"' + cell.partition('"')[0][:80], whole=False)
                    raise DataError(
                        f"A quote in line {line} of {self._source} is not closed in that line, so "
                        f"the rows below have run into one cell: {cell[:80]!r}. Close or delete it."
                    )

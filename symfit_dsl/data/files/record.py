"""The record of the rows that the reader skipped and the columns that it reinterpreted.

Its sentences are saved with a fit, so it holds counts, line numbers and spellings, but no values.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from symfit_dsl.arrays import Array
from symfit_dsl.errors import listed

SkipCause: TypeAlias = Literal["title", "units", "comment", "empty"]
SkippedLines: TypeAlias = Mapping[SkipCause, Sequence[int] | Array]

_DESCRIPTIONS: dict[SkipCause, str] = {
    "title": "line{s} above the header",
    "units": "row{s} of units",
    "comment": "comment{s} starting with #",
    "empty": "empty row{s}",
}
_MAX_CITED_LINES = 3


class SkippedRows(NamedTuple):
    row_count: int = 0
    first_lines: tuple[int, ...] = ()


class ReadRecord:
    """What differs between a file and the table that was read from it.

    Attributes
    ----------
    skipped : dict
        The skipped rows, by cause.
    formats : dict
        For each column read, phrases that complete "Read 'x' ...".
    missing_counts : dict
        For each column of labels read, the row count of each spelling taken as missing.
    encoding : str
        The encoding of a text file.
    """

    def __init__(self, encoding: str = "utf-8") -> None:
        self.skipped: dict[SkipCause, SkippedRows] = {}
        self.formats: defaultdict[str, set[str]] = defaultdict(set)
        self.missing_counts: dict[str, Counter[str]] = {}
        self.encoding = encoding

    def add_skipped(self, skipped_lines: SkippedLines) -> None:
        """Add line numbers, which follow those already added."""
        for cause, lines in skipped_lines.items():
            row_count, first_lines = self.skipped.get(cause, SkippedRows())
            first_lines += tuple(map(int, lines[: _MAX_CITED_LINES - len(first_lines)]))
            self.skipped[cause] = SkippedRows(row_count + len(lines), first_lines)

    def list_notes(self) -> tuple[str, ...]:
        return (*self._describe_file(), *self._describe_columns())

    def _describe_file(self) -> Iterator[str]:
        if not self.encoding.startswith("utf"):
            yield (
                f"Decoded the file as {self.encoding}, because it is not UTF-8. "
                "If its labels look wrong, save it as UTF-8"
            )
        for cause, description in _DESCRIPTIONS.items():
            row_count, first_lines = self.skipped.get(cause, SkippedRows())
            if row_count:
                plural = "s" * (row_count > 1)
                lines = listed(first_lines) + ", ..." * (row_count > len(first_lines))
                yield f"Skipped {row_count:,} {description.format(s=plural)} (line{plural} {lines})"

    def _describe_columns(self) -> Iterator[str]:
        """Columns with the same format share a sentence, since a file may have hundreds."""
        names_by_format = defaultdict(list)
        for name, formats in sorted(self.formats.items()):
            for column_format in formats:
                names_by_format[column_format].append(repr(name))
        for column_format, names in sorted(names_by_format.items()):
            yield f"Read {listed(names)} {column_format}"
        for name, counts in sorted(self.missing_counts.items()):
            for spelling, row_count in sorted(counts.items()):
                yield (
                    f"Read {spelling!r} as missing in {row_count:,} row{'s' * (row_count > 1)} of "
                    f"{name!r}. If it is a level, rename it"
                )

"""Lines that start with #, which may be comments, rows with labels such as #6, or the header."""

import re
from collections.abc import Sequence
from typing import Literal

from symfit_dsl.data.files.header import column_names, is_value
from symfit_dsl.data.files.wanted import Wanted
from symfit_dsl.data.text_values import is_temporal_text

_SHEET_ERROR = re.compile(r"#(?:N/A|NV|NAME\?|[A-Z/0]+!|#{2,})")
_COMMENT = re.compile(r"#(?:[\s#].*)?", re.DOTALL)
_NUMBERED = re.compile(r"# ?\d+")
_MARKER = re.compile(r"(?:[#%!]+|//)")
_PROSE = {"vs", "vs.", "versus", "against", "and", "of", "="}


class CommentRule:
    """Classifies the rows below `header`, by what the first column holds in the sample `rows`."""

    def __init__(
        self, header: Sequence[str], rows: Sequence[Sequence[str]], wanted: Wanted
    ) -> None:
        self._header = header
        cells = [row[0] for row in rows if row[0] and not _COMMENT.fullmatch(row[0])]
        unmarked = [cell for cell in cells if cell[0] != "#"]
        self._has_values = 2 * sum(map(is_value, unmarked)) > len(unmarked)
        self._has_marked_labels = not self._has_values and 2 * len(unmarked) <= len(cells)
        name = column_names(header, wanted)[0]
        self._may_be_identifier = name not in wanted.names or name in wanted.factors

    def classify(self, row: Sequence[str]) -> Literal["row", "comment", "ambiguous"]:
        if not (cell := row[0].strip()).startswith("#"):
            return "row"
        if len(row) != len(self._header):
            return "comment"
        if _SHEET_ERROR.fullmatch(cell):
            return "row"
        if _COMMENT.fullmatch(cell):
            return "ambiguous" if _NUMBERED.fullmatch(cell) and not self._has_values else "comment"
        if self._has_marked_labels:
            return "row"
        may_be_identifier = self._may_be_identifier and not is_temporal_text(cell[1:])
        return "comment" if self._has_values and not may_be_identifier else "ambiguous"

    def is_other_header(self, comment: list[str], separator: str) -> bool:
        """Whether the `comment` has some of the header's names, but for other columns."""
        cells = strip_header_prefix(comment, self._header, separator)
        is_different = len(cells) == len(self._header) and cells != list(self._header)
        return is_different and not set(cells).isdisjoint(self._header)


def strip_header_prefix(row: list[str], names: Sequence[str], separator: str) -> list[str]:
    """Remove a comment marker and a caption, as in `# Columns: x y`, which are no headings."""
    first_cell = row[0].strip()
    if separator != " ":
        if first_cell in names or not first_cell.startswith("#"):
            return row
        heading = re.sub(r"^#+\s*(?:[^:]*:\s+)?", "", first_cell)
        return [heading, *row[1:]] if row[0].startswith("# ") or heading in names else row
    if _MARKER.fullmatch(first_cell):
        row = row[1:] or row
    elif first_cell.lstrip("#") in names and first_cell not in names:
        row = [first_cell.lstrip("#"), *row[1:]]
    captions = [index for index, cell in enumerate(row[:-1]) if cell.endswith(":")]
    row = row[captions[0] + 1 :] if len(captions) == 1 else row
    return [" ".join(row)] if _PROSE.intersection(row).difference(names) else row

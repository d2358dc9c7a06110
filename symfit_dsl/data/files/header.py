"""Which row of a file is its header, and what its columns are called. The formula's names tell."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from symfit_dsl.data.files.record import ReadRecord
from symfit_dsl.data.files.wanted import Wanted
from symfit_dsl.data.text_values import NO_VALUE
from symfit_dsl.errors import DataError, listed

SEARCHED_ROWS = 200

_WORD = re.compile(r"[^\W\d_]")
_VALUE = re.compile(r"\s*[-+−]?[.,]?\d")  # the start of a number, a date or a time
_BRACKETED = re.compile(r"(?i)[(\[].*[)\]]|units?:?|einheit(en)?|unités?")
_UNIT = re.compile(r"[^\W\d_].*|[%‰°℃$€£¥/].{0,8}|(1|10\^?\S+ ?)/\D.*|10\^.*")
_AMOUNT = re.compile(r"[-−($€£¥ ]+[.,]?\d[\d.,' ]*[)%$€£¥ ]*")  # as in accounts: (3) or $6.40
_NON_DETECT = re.compile(r"(?i)n\.?d\.?|b[dlq]{2}|l?lo[dq]|inf(inity)?|err(or)?|over\w*|fail\w*")
_MAX_UNIT_ROWS = 3


class Likeness(NamedTuple):
    """How much a row looks like the header. The fields are compared in order."""

    has_names_over_table: bool  # a title may have names too, but no table of its shape below
    has_first_name: bool  # the response, which cannot be a parameter that a label happens to spell
    names: int
    is_words_over_table: bool


def likeness(row: Sequence[str], names: Sequence[str], over_table: bool = True) -> Likeness:
    cells = set(map(_folded, row))
    found = [_folded(name) in cells for name in names]
    is_words = words(row) >= max(2, len(row) / 2)
    return Likeness(any(found) and over_table, any(found[:1]), sum(found), is_words and over_table)


def best_likeness(rows: Iterable[Sequence[str]], names: Sequence[str]) -> Likeness:
    """What none of these rows can surpass, from one look at all of their cells together."""

    def bare(text: str) -> str:
        return _tidy(text).casefold().replace(" ", "").replace("#", "")

    cells = "\0" + bare("\0".join(itertools.chain.from_iterable(rows))) + "\0"
    found = [f"\0{bare(name)}\0" in cells for name in names]
    return Likeness(any(found), any(found[:1]), sum(found), True)


def words(row: Sequence[str]) -> int:
    return len({cell for cell in row if _WORD.match(cell.strip())})


def count_unit_rows(rows: Sequence[Sequence[str]]) -> int:
    """Count the rows of units at the start of `rows`, the first nonempty rows below the header."""
    for index, row in enumerate(rows[:_MAX_UNIT_ROWS]):
        if not _is_unit_row([cell.strip() for cell in row], rows[index + 1 :]):
            return index
    return min(len(rows), _MAX_UNIT_ROWS)


def _is_unit_row(row: Sequence[str], rows_below: Sequence[Sequence[str]]) -> bool:
    """Each cell is missing, in brackets, or text that occurs once above a column of values."""
    filled = {index: cell for index, cell in enumerate(row) if cell.lower() not in NO_VALUE}
    if (len(filled) == 1 and words(row) > 1) or any(map(_AMOUNT.fullmatch, row)):
        return False  # an observation such as `control,NA` or `(3),(6.4)`
    for index, cell in filled.items():
        if not _BRACKETED.fullmatch(cell):
            if len(row) == 1 or not _UNIT.fullmatch(cell) or _NON_DETECT.fullmatch(cell):
                return False
            cells = [other[index].strip() for other in rows_below if index < len(other)]
            present = [other for other in cells if other.lower() not in NO_VALUE]
            if cell in cells or 2 * sum(map(is_value, present)) < max(len(present), 1):
                return False
    return bool(filled) and any(is_value(cell) for other in rows_below for cell in other)


def is_value(cell: str) -> bool:
    return bool(_VALUE.match(cell))


def refuse_earlier_table(
    rows: Sequence[tuple[int, Sequence[str]]], names: Sequence[str], source: str
) -> None:
    """Raise if a title has the header's `names` above values. `rows` end with the header."""
    header_line, header = rows[-1]
    expected = set(map(_folded, names)) & set(map(_folded, header))
    for (line, row), (_, next_row) in itertools.pairwise(rows):
        cells = dict(zip(map(_folded, row), next_row, strict=False))
        if expected and expected <= cells.keys() and any(is_value(cells[n]) for n in expected):
            raise make_second_table_error(header_line, line, source)


def make_second_table_error(line: int, header_line: int, source: str) -> DataError:
    return DataError(
        f"Line {line} of {source} is a second header, after that in line {header_line}. Delete it "
        "if its rows continue the table, or move the second table to a file of its own."
    )


def record_headings(header: Sequence[str], names: Sequence[str], record: ReadRecord) -> None:
    """Record each of the `column_names` that matched its heading in another letter case."""
    for heading, name in zip(header, names, strict=True):
        if _tidy(heading) != _tidy(name):
            record.formats[name].add(f"from the column headed {_tidy(heading)!r}")


def column_names(header: Sequence[str], wanted: Wanted) -> list[str]:
    """The header, spelt as the formula does where they differ only in letter case or spacing."""
    cells = [_tidy(cell) for cell in header]
    spellings = {_tidy(name): name for name in wanted.names}
    alike = {
        name: [cell for cell in cells if _folded(cell) == _folded(name) and cell not in spellings]
        for name in wanted.names
        if _tidy(name) not in cells
    }
    matched = [name for name in alike if name in wanted.columns]
    if all(name in alike for name in wanted.unsure):  # an equation needs a column, but has none
        guesses = [name for name in alike if name in wanted.unsure and alike[name]]
        pairs = [f"{cell!r} for {name}" for name in guesses for cell in alike[name]]
        if len(pairs) > 1:
            raise DataError(
                f"The file has {listed(pairs)}, in another letter case, so it is not clear which "
                "are columns and which are parameters. Spell the columns as the file does."
            )
        matched += guesses
    spellings.update((alike[name][0], name) for name in matched if len(alike[name]) == 1)
    return [spellings.get(cell, cell) for cell in cells]


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split()))


@functools.lru_cache(maxsize=4096)
def _folded(text: str) -> str:
    return _tidy(text).casefold()

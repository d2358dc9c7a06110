"""Numbers as they are written around the world: 1,234.5 and 1.234,5 and 1 234,5."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symfit_dsl.data.files.arrow import Cells, flags, matching, pc
from symfit_dsl.data.rows import cite_rows
from symfit_dsl.errors import DataError

_OTHER = {".": ",", ",": "."}
_ALIKE = str.maketrans("23456789", "1" * 8)  # the patterns tell only 0 from other digits
_LONG_DIGIT_RUN = re.compile("[01]{4,}")  # no pattern tells such runs apart
EITHER_WAY = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"


def _written_with(mark: str) -> str:
    """The pattern of a number with this decimal mark. India groups its digits in pairs."""
    group = f"[{_OTHER[mark]} '’]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}})"
    return rf"[-+]?(?:(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))"


_PATTERNS = {mark: _written_with(mark) for mark in _OTHER}
NUMBER = "|".join(_PATTERNS.values())


class Marks(NamedTuple):
    """The decimal mark of a column whose own values do not show it, if it has values such as
    1.234, and if it has values such as 1,234. None where nothing tells."""

    for_point: str | None
    for_comma: str | None


def infer_marks(rows: Sequence[Sequence[str]], width: int, separator: str = "") -> list[Marks]:
    """For each column, what sample `rows` and the file's `separator` show of the decimal mark."""
    text = "\0".join(itertools.chain(*rows)).translate(_ALIKE)
    shapes = set(_LONG_DIGIT_RUN.sub("1111", text).split("\0"))
    fitting = (
        [mark for mark, pattern in _PATTERNS.items() if re.fullmatch(pattern, shape.strip())]
        for shape in shapes
    )
    shown = {marks[0] for marks in fitting if len(marks) == 1}
    mark = shown.pop() if len(shown) == 1 else None
    # Semicolons are the separator where 1.234 is a thousand, and commas are where it is not.
    if separator == ";":
        return [Marks(mark, mark)] * width
    if separator == "," or mark == ".":
        return [Marks(".", mark)] * width
    columns = ([row[index] for row in rows if index < len(row)] for index in range(width))
    return [Marks(None if mark or _may_have_thousands_points(c) else ".", mark) for c in columns]


def _may_have_thousands_points(cells: Sequence[str]) -> bool:
    """Whether 1.240 may be an integer here: the column has 42 or 420, or 4 and a trailing zero."""
    text = f" {' '.join(cells)} "
    min_digits = 1 if re.search(r"\.\d\d0 ", text) else 2
    return bool(re.search(rf" -?(?!0)\d{{{min_digits},3}} ", text))


def plain_numbers(name: str, cells: Cells, marks: Marks, formats: set[str]) -> Cells:
    """The cells as Python spells numbers, with null for each that is not a number."""
    fits = {mark: flags(matching(cells, pattern)) for mark, pattern in _PATTERNS.items()}
    points, commas = ((fits[mark] & ~fits[_OTHER[mark]]).sum() for mark in ".,")
    mark = "," if commas > points else "." if points else _assumed_mark(name, cells, marks)
    numbers = pc.if_else(fits[mark], cells, None)
    if mark == "," and has_substring(numbers, ","):
        formats.add("with decimal commas")
    groups = (group for group in f"{_OTHER[mark]} '’" if has_substring(numbers, group))
    formats.update(f"with {group!r} as the thousands separator" for group in groups)
    return with_point(numbers, mark)


def has_substring(cells: Cells, substring: str) -> bool:
    return bool(pc.any(pc.match_substring(cells, substring)).as_py())


def with_point(cells: Cells, mark: str) -> Cells:
    """Numbers that were written with this decimal mark, as Python spells them."""
    for group in f"{_OTHER[mark]} '’":
        cells = pc.replace_substring(cells, group, "")
    return pc.replace_substring(cells, ",", ".")


def all_fit(cells: Cells, mark: str) -> bool:
    """Whether each cell is empty or a number with this decimal mark. The first usually tell."""
    return all(flags(matching(c, _PATTERNS[mark]), null=True).all() for c in (cells[:20], cells))


def with_ascii_signs(cells: Cells) -> Cells:
    """Typeset numbers have spaces and minus signs of their own."""
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        cells = pc.replace_substring_regex(cells, r"\pZ", " ")
        cells = pc.replace_substring_regex(cells, "[−–]", "-")
    return cells


def _assumed_mark(name: str, cells: Cells, marks: Marks) -> str:
    rows = np.flatnonzero(flags(matching(cells, EITHER_WAY)))
    if not len(rows):
        return "."
    value = cells[rows[0]].as_py()
    if mark := marks.for_comma if "," in value else marks.for_point:
        return mark
    whole = re.sub("[.,]", "", value)
    raise DataError(
        f"{name!r} has {value!r} in {cite_rows(rows[:1])}, and nothing in the file shows whether "
        f"that is {whole} or a fraction. Save it without thousands separators or, if it is a "
        f"fraction, write one value with another number of decimals, as in {value}0.",
        rows=rows,
    )

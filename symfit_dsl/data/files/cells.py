"""What a column of text holds: numbers, booleans, dates or labels."""

import contextlib
import unicodedata
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.data.column import Column, from_codes
from symfit_dsl.data.files import dates
from symfit_dsl.data.files.arrow import Cells, distinct, flags, matching, pa, pc, without
from symfit_dsl.data.files.numbers import (
    EITHER_WAY,
    NUMBER,
    Marks,
    all_fit,
    has_substring,
    plain_numbers,
    with_ascii_signs,
    with_point,
)
from symfit_dsl.data.text_values import NO_LABEL, NO_VALUE
from symfit_dsl.errors import DataError

_PADDED_CODE = r"0\d\d+"  # 007 names something, while 07 is as likely to be a month or an hour
_DECORATED = rf"[-+(<>≤≥=~$€£¥ ]*(?:{NUMBER}|[０-９．]+)[-)%*$€£¥ ]*|[-+]?\d+[.,]\d+ ?[\pL°][^\d]*"
_HINT_OF_A_VALUE = r"(?is).*(?:[\d０-９．]|inf).*"  # which every number, date and time has
_RATIO = "|".join([r"1:[1-5]\d", *(f"{i}:{100 - i}" for i in range(101))])  # or a time
_DURATION = r".*\d:\d\d[:.,]\d.*"  # in a spelling that is not read, such as 0 days 00:01:30
_CLOCK_OR_VERSION = r"\d+:\d+|\d\d?\.\d\d?\.\d\d?"
SAMPLED_ROWS = 1000


def read_cells(name: str, cells: Cells, marks: Marks, quotes_na: bool, formats: set[str]) -> Column:
    """Infer the column's type, and add each reinterpretation of its text to `formats`."""
    sample = pc.utf8_trim_whitespace(cells[:SAMPLED_ROWS])
    if has_padded_codes(sample):
        return _as_written(cells)
    if (numbers := parse_plain_numbers(cells, marks)) is not None:
        return Column("number", numbers)
    if _share(sample, r"\d{4}-\d\d-\d\d.*") == 1 and (column := dates.iso_dates(cells)):
        return column
    # From here on the distinct values say what the column is, and labels have few of those.
    codes, levels = distinct(cells)
    values = _present(levels)
    if _share(values, "(?i:true|false)") == 1:
        truths = matching(values, "(?i:true)").cast(pa.float64())
        return Column("boolean", _by_row(truths, codes))
    if not _share(values, _HINT_OF_A_VALUE):  # each longer pattern takes a while to compile
        return _words(codes, levels, quotes_na)
    if _share(values, dates.MOMENT) >= 0.5:
        return dates.dates(name, _present(cells), formats)
    if _share(values, _RATIO) == 1:
        return _as_written(cells)
    if _share(values, dates.TIME_OF_DAY) > 0.5 and _share(values, r"1:[1-9]\d*") < 1:
        return dates.parse_times(name, _present(cells), formats)
    if _share(values, _DURATION) > 0.5:
        return _as_written(cells)
    is_quantity = flags(matching(values, _DECORATED))
    is_word = ~is_quantity & flags(values.is_valid())
    if not is_quantity.any() or _are_fewer(is_quantity, is_word, codes):
        return _words(codes, levels, quotes_na)
    present = _present(cells)
    plain = plain_numbers(name, present, marks, formats)
    if plain.null_count == present.null_count:
        return Column("number", plain.cast(pa.float64()).to_numpy(zero_copy_only=False))
    codes, levels = distinct(pc.coalesce(plain, present))
    return _labels(codes, list(map(_number, _texts(levels))))._replace(kind="mixed")


def has_padded_codes(first_cells: Cells) -> bool:
    sample = pc.utf8_trim_whitespace(first_cells)
    return bool(flags(matching(sample, _PADDED_CODE)).any()) and _share(sample, r"\d+") >= 0.5


def read_factor(
    name: str, cells: Cells, marks: Marks, quotes_na: bool, formats: set[str]
) -> Column:
    """Labels stay as written if their values are in doubt, or would merge as 1.1 and 1.10 do."""
    spellings = _present(distinct(cells)[1]).drop_null().unique()
    if _share(spellings, _CLOCK_OR_VERSION) < 0.5:
        with contextlib.suppress(DataError):
            column = read_cells(name, cells, marks, quotes_na, inferred_formats := set[str]())
            can_merge = column.kind in ("number", "mixed")
            if not can_merge or len(np.unique(column.values[~column.missing()])) >= len(spellings):
                formats |= inferred_formats
                return column
    return _as_written(_present(cells))


def read_levels(
    name: str, cells: Cells, marks: Marks, known: Sequence[Any], formats: set[str]
) -> Column:
    """A column that had these labels when a model was fitted, whatever it looks like now."""
    fitted = set(known)
    has_numbers = not all(isinstance(level, str) for level in known)
    if has_numbers:
        cells = pc.coalesce(plain_numbers(name, _present(cells), marks, formats), cells)

    def label(text: str) -> float | str | None:
        if text in fitted:
            return text
        if has_numbers:
            return None if text.lower() in NO_VALUE else _number(text)
        return _label(text)

    codes, levels = distinct(cells)
    return _labels(codes, list(map(label, _texts(levels))))


class Tidier:
    """Gives a column's cells as written, except that a column of numbers gets decimal points and
    no grouping. It must first `see` every chunk of the column, so as to treat them all alike."""

    def __init__(self, marks: Marks) -> None:
        self._marks, self._fitting = marks, {".", ","}
        self._is_plain = marks.for_point == "."
        self._has_values = False
        self._doubtful = ""  # the first cell that either decimal mark would suit

    def see(self, cells: Cells) -> None:
        if not self._fitting or (present := _present(cells)).null_count == len(cells):
            return
        self._has_values, is_plain = True, floats(present) is not None
        self._is_plain &= is_plain
        self._fitting = {m for m in self._fitting if (is_plain and m == ".") or all_fit(present, m)}
        if len(self._fitting) > 1 and not self._doubtful:
            self._doubtful = "".join(present.filter(matching(present, EITHER_WAY))[:1].to_pylist())

    def tidy(self, cells: Cells) -> Cells:
        mark: str | None = max(self._fitting, default=None)
        if len(self._fitting) > 1 and self._doubtful:
            mark = self._marks.for_comma if "," in self._doubtful else self._marks.for_point
        if mark is None or not self._has_values:  # what is ambiguous stays as it was written
            return pc.utf8_trim_whitespace(cells)
        return _present(cells) if self._is_plain else with_point(_present(cells), mark)


def _present(cells: Cells) -> Cells:
    cells = with_ascii_signs(pc.utf8_trim_whitespace(cells))
    return without(cells, pc.is_in(pc.utf8_lower(cells), pa.array(NO_VALUE)))


def _share(cells: Cells, pattern: str) -> float:
    """Of the cells that are not empty."""
    return pc.mean(matching(cells, pattern)).as_py() or 0.0


def _are_fewer(these: Array, those: Array, codes: Array) -> bool:
    """Whether these levels are fewer than those, and also fill fewer rows."""
    counts = np.bincount(codes + 1, minlength=len(these) + 1)[1:]
    return bool(these.sum() < those.sum() and counts @ these < counts @ those)


def _by_row(values: Cells, codes: Array) -> Floats:
    spread: Floats = np.append(values.to_numpy(zero_copy_only=False), np.nan)[codes]
    return spread


def parse_plain_numbers(cells: Cells, marks: Marks, blank: bool = False) -> Floats | None:
    """Return `floats`, unless the cells have a point that may be a thousands separator."""
    if marks.for_point != "." and has_substring(cells, "."):
        return None
    return floats(cells, blank)


def floats(cells: Cells, blank: bool = False) -> Floats | None:
    """The usual case, with its chunks converted side by side. With `blank`, all may be missing."""

    def convert(chunk: Cells) -> Cells:
        try:
            return chunk.cast(pa.float64())
        except pa.ArrowInvalid:
            return _present(chunk).cast(pa.float64())

    try:
        numbers = convert(cells[:SAMPLED_ROWS])
        if len(cells) > SAMPLED_ROWS:
            with ThreadPoolExecutor(pa.cpu_count()) as pool:
                numbers = pa.chunked_array(pool.map(convert, cells.chunks), pa.float64())
    except pa.ArrowInvalid:
        return None
    return numbers.to_numpy() if blank or numbers.null_count < len(numbers) else None


def _texts(levels: Cells) -> list[str]:
    return [unicodedata.normalize("NFC", text.strip().strip("\0")) for text in levels.to_pylist()]


def _label(text: str) -> str | None:
    return None if text in NO_LABEL else text


def _words(codes: Array, levels: Cells, quotes_na: bool) -> Column:
    texts = _texts(levels)
    keeps_na = quotes_na or _has_code_na(set(texts), has_gaps=bool((codes < 0).any()))
    return _labels(codes, [t if t == "NA" and keeps_na else _label(t) for t in texts])


def _as_written(cells: Cells) -> Column:
    """Labels that look like values, so they are a factor only where that is declared."""
    codes, levels = distinct(cells)
    return _labels(codes, list(map(_label, _texts(levels))))._replace(kind="mixed")


def _labels(codes: Array, labels: Sequence[Any]) -> Column:
    merged = {label: code for code, label in enumerate(dict.fromkeys(labels))}
    return from_codes(np.array([*map(merged.get, labels), -1], np.int32).take(codes), list(merged))


def _has_code_na(texts: set[str], has_gaps: bool) -> bool:
    """Whether NA is a code, as Namibia is beside DE and FR, and missing is spelt another way."""
    labels = texts - set(NO_LABEL)
    if not has_gaps and texts - labels == {"NA"}:
        return False
    capitals = all(label.isalpha() and label.isupper() and len(label) > 1 for label in labels)
    return capitals and any(len(label) == 2 for label in labels) and "YES" not in labels


def _number(text: str) -> float | str:
    try:
        number = float(text)
    except ValueError:
        return text
    is_code = "_" in text or not text.isascii() or (text.isdigit() and text != str(int(text)))
    return text if is_code else int(number) if number.is_integer() else number

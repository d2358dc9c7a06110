"""Spellings of dates, times and missing values, and text columns that hold them unparsed."""

import math
import re
from collections.abc import Sequence
from typing import Any

# Among labels, "None", "-" and "Na" may well be meant, so fewer words stand for a missing one.
NO_LABEL = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
NO_VALUE = (
    *(word.lower() for word in NO_LABEL),
    *("n.a.", "nat", "none", "missing", "#nv", "-", "--", "–", "—", ".", "..", "?"),
)
_MISSING_WORDS = {*NO_VALUE, "nd", "n.d."}  # a file reader must not drop these non-detects
_MIN_MEASUREMENT_LEVELS = 8  # fewer may be doses that were converted to text to make a factor
_MIN_TEMPORAL_LEVELS = 3  # with two, a factor and a number give the same fit

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?i:{'|'.join(MONTHS)})[a-zA-Z]*\.?"
_YEAR = r"(?:\d{4}|\d\d)"
# Each shape of date, with the orders of year, month and day in which it is written.
DATE_ORDERS = {
    r"\d{4}[-/.]\d\d?[-/.]\d\d?": ("ymd",),
    rf"\d\d?\.\d\d?\.{_YEAR}": ("dmy",),
    rf"\d\d?/\d\d?/{_YEAR}|\d\d?-\d\d?-\d{{4}}": ("dmy", "mdy"),
    r"\d\d-\d\d-\d\d": ("dmy", "mdy", "ymd"),
    rf"\d\d?\.?[- /]?{_MONTH}[- /,]*{_YEAR}": ("dmy",),
    rf"{_MONTH} \d\d?,? \d{{4}}": ("mdy",),
}
DATE = "|".join(DATE_ORDERS)
_CODE = r"\d\d?[-.]\d\d?[-.]\d\d$"  # 1.2.10 may be a version, and 12-34-56 a part number
# 1:10 is more often a dilution than a time, and 70:30 a mixture.
_TIME = r"\d+:\d\d(?::\d\d|\.\d)[\d.,]*|(?:[01]\d|2[0-3]|[02-9]):[0-5]\d"
_TEMPORAL = re.compile(
    rf"(?!{_CODE})(?:{DATE})(?:,?[T ]+\d\d?:.*)?"
    rf"|(?:-?\d+ days?,? \+?)?(?:{_TIME})(?: ?[ap]m|[-+][\d:]+)?",
    re.IGNORECASE,
)
_FORMATTED_NUMBER = re.compile(r"[-+]?[$€£¥]? ?\d+(?:\.\d{3})*(?:,\d+)*(?:\.\d+)? ?[%$€£¥]?")
_PADDED_CODE = re.compile(r"0\d+")


def parse_number(level: Any) -> float:
    """Return the level as a float, or NaN if it is not a number."""
    try:
        return float(level)
    except (TypeError, ValueError):
        return math.nan


def words_among(levels: Sequence[Any]) -> list[int]:
    return [code for code, level in enumerate(levels) if math.isnan(parse_number(level))]


def is_temporal_text(level: Any) -> bool:
    return isinstance(level, str) and bool(_TEMPORAL.fullmatch(level.strip()))


def has_padded_code(levels: Sequence[Any]) -> bool:
    return any(isinstance(level, str) and _PADDED_CODE.fullmatch(level) for level in levels)


def has_stray_words(levels: Sequence[Any]) -> bool:
    """Whether these labels look like the numbers of a column that a few words have spoilt, or
    like measurements, dates or times that were never converted from text."""
    words = [str(levels[code]).strip() for code in words_among(levels)]
    number_count = len(levels) - len(words)
    if not words:
        return number_count >= _MIN_MEASUREMENT_LEVELS and not all(map(str.isdigit, levels))
    words = [word for word in words if word.lower() not in _MISSING_WORDS]
    if not words:
        return number_count >= 3
    if number_count >= _MIN_MEASUREMENT_LEVELS * (len(levels) - number_count):
        return True
    temporal_count = sum(map(is_temporal_text, words))
    if temporal_count >= max(_MIN_TEMPORAL_LEVELS, len(levels) / 2):
        return True
    formatted_count = sum(bool(_FORMATTED_NUMBER.fullmatch(word)) for word in words)
    other_count = len(words) - formatted_count
    return number_count + formatted_count >= _MIN_MEASUREMENT_LEVELS * max(other_count, 1)


def are_printed_values(levels: Sequence[str]) -> bool:
    """Whether `str` may have made every level from a number, a date or a time."""
    words = (levels[code] for code in words_among(levels))
    return all(map(is_temporal_text, words)) and not has_padded_code(levels)

"""Dates and times of day. A column has one spelling, and only one may fit all of its values."""

import datetime
import re
from collections.abc import Sequence

import numpy as np

from symfit_dsl.arrays import Array
from symfit_dsl.data.column import DAY, Column
from symfit_dsl.data.files.arrow import Cells, distinct, flags, matching, pa, pc
from symfit_dsl.data.rows import cite_rows
from symfit_dsl.data.text_values import DATE, DATE_ORDERS, MONTHS
from symfit_dsl.errors import DataError

_TIME = r"(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))? ?([aApP][mM])?"
_ZONE = r" ?(?:Z|UTC|[-+]\d\d:?(?:\d\d)?)"

MOMENT = rf"(?:{DATE})(?:,?[T ]+{_TIME}(?:{_ZONE})?)?"
TIME_OF_DAY = r"\d+(?::[0-5]\d){1,2}(?:[.,]\d+)?|\d\d?:\d\d(?::\d\d)? ?[aApP][mM]"
CLOCK_FORMAT = "as times (hours:minutes), in days"
MINUTES_FORMAT = "as times (minutes:seconds), in days"
_ORDER_NAMES = {"ymd": "year", "dmy": "day", "mdy": "month"}
_MINUTES = r"(\d+):([0-5]\d(?:[.,]\d+)?)"
_VERSION = r"(?:[1-9]|1[0-2])\.[1-9]\d?\.\d\d"


def iso_dates(cells: Cells) -> Column | None:
    for zone in (None, "UTC"):
        try:
            moments = cells.cast(pa.timestamp("us", zone))
        except pa.ArrowInvalid:
            continue
        return Column("date", moments.to_numpy(zero_copy_only=False), zoned=bool(zone))
    return None


def dates(name: str, cells: Cells, formats: set[str]) -> Column:
    """Dates in any one spelling, perhaps with times. Each distinct day and time is read once."""
    _refuse(name, cells, ~flags(matching(cells, MOMENT), null=True), "is not a date")
    if column := iso_dates(pc.replace_substring_regex(cells, " ?UTC$", "Z")):
        return column
    zoned = flags(matching(cells, f".*{_TIME}{_ZONE}"))
    _refuse(name, cells, zoned, "has a time zone, so all must be as in 2024-01-31T12:00+01:00")
    day_cells = pc.replace_substring_regex(cells, rf",?[T ]+{_TIME}$", "")
    codes, days = distinct(day_cells)
    texts = days.to_pylist()
    if flags(matching(cells, _VERSION), null=True).all():
        raise DataError(
            f"{name!r} has {texts[0]!r} in {cite_rows(np.flatnonzero(codes == 0)[:1])}, which may "
            f"be a date or a label. Write dates with four-digit years, or C({name}) for labels."
        )
    readings = {order: _days(texts, order) for order in _ORDER_NAMES}
    orders = sorted(readings, key=lambda order: np.isnat(readings[order]).sum())
    best, *others = (readings[order] for order in orders)
    _refuse(name, cells, np.isnat(best)[codes] & (codes >= 0), "is not a date like the others")
    for other in (*others, *_year_first(texts, best)):
        if np.isnat(other).sum() == 1 and (differs := (other != best)[codes] & (codes >= 0)).any():
            row = np.flatnonzero(differs)[:1]
            raise DataError(
                f"{name!r} has {cells[row[0]].as_py()!r} in {cite_rows(row)}, which may be "
                f"{best[codes[row[0]]]} or {other[codes[row[0]]]}, and no other value shows which. "
                "Write the dates year first, as in 2024-01-31."
            )
    times = pc.replace_substring_regex(cells, rf"^(?:{DATE}),?[T ]*", "")
    spans = _since_midnight(times)
    _refuse(name, cells, spans > DAY, "has no such time of day")
    formats.add(f"as dates, {_ORDER_NAMES[orders[0]]} first")
    return Column("date", best[codes] + spans)


def parse_times(name: str, cells: Cells, formats: set[str]) -> Column:
    """In days, as times and durations from any other table are. Only seconds have decimals."""
    has_minutes_first = flags(matching(cells, r"\d+:\d\d[.,]\d+")).any()
    pattern = f"{_TIME}|{_MINUTES}" if has_minutes_first else _TIME
    _refuse(name, cells, ~flags(matching(cells, pattern), null=True), "is not a time")
    if not has_minutes_first and flags(matching(cells, r"\d+:\d\d:[\d.,]+")).any():
        is_short = flags(matching(cells, r"\d+:\d\d"))
        _refuse(name, cells, is_short, "lacks either the hours or the seconds that others have")
    formats.add(MINUTES_FORMAT if has_minutes_first else CLOCK_FORMAT)
    if has_minutes_first:
        cells = pc.replace_substring_regex(cells, f"^{_MINUTES}$", r"0:\1:\2")
    return Column("number", _since_midnight(cells) / DAY)


def _year_first(texts: Sequence[str], usual: Array) -> list[Array]:
    """24/01/05 may be year first, unless that scatters the dates over far more years. With points
    that order is rare, so it must bring the dates closer together."""
    days = _days([re.sub("[/.]", "-", text) for text in texts], "ymd")
    if not texts or np.isnat(days[:-1]).any():
        return []
    margin = (3650 if "/" in texts[0] else -365) * DAY
    return [days] if np.ptp(days[:-1]) < np.ptp(usual[:-1]) + margin else []


def _days(texts: Sequence[str], order: str) -> Array:
    """NaT for each that is no date in this order, and one more at the end, for code -1."""
    return np.array([*(_day(text, order) for text in texts), None], dtype="datetime64[D]")


def _day(text: str, order: str) -> datetime.date | None:
    if not any(
        order in orders and re.fullmatch(shape, text) for shape, orders in DATE_ORDERS.items()
    ):
        return None
    parts = dict(zip(order, re.findall(r"\d+|[a-z]+", text.lower()), strict=True))
    year, month = int(parts["y"]), parts["m"]
    if len(parts["y"]) == 2:
        year += 2000 if year < 69 else 1900  # as POSIX has it
    try:
        number = int(month) if month.isdigit() else MONTHS.index(month[:3]) + 1
        return datetime.date(year, number, int(parts["d"]))
    except ValueError:
        return None


def _since_midnight(cells: Cells) -> Array:
    codes, times = distinct(cells)
    microseconds = [round(_seconds(text) * 1e6) for text in times.to_pylist()]
    spans: Array = np.array([*microseconds, None], dtype="timedelta64[us]")[codes]
    return spans


def _seconds(text: str) -> float:
    if not (match := re.fullmatch(r"(\d+):(\d+)(?::([\d.,]+))? ?(\w*)", text)):
        return 0.0
    hours, minutes, seconds, half = match.groups("")
    hour = int(hours) % 12 + 12 * (half.lower() == "pm") if half else int(hours)
    return 3600 * hour + 60 * int(minutes) + float(seconds.replace(",", ".") or 0)


def _refuse(name: str, cells: Cells, faulty: Array, fault: str) -> None:
    if len(rows := np.flatnonzero(faulty)):
        raise DataError(
            f"{name!r} holds dates or times, but {cells[rows[0]].as_py()!r} in "
            f"{cite_rows(rows[:1])} {fault}. Correct it, leave the cell empty, or write "
            f"C({name}) if the column holds labels.",
            rows=rows,
        )

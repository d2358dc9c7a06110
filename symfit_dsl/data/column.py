"""One column, in the one form that the rest of the library reads."""

import datetime
import decimal
import numbers
from collections.abc import Collection, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from symfit_dsl.arrays import Array
from symfit_dsl.errors import DataError

Kind: TypeAlias = Literal["number", "boolean", "date", "text", "category", "mixed", "other"]

LABELLED = ("text", "category", "mixed")
DAY = np.timedelta64(1, "D")
MAX_INTEGER_MAGNITUDE = 2.0**64
"""The bound of 64-bit integers. Only decimals and 128-bit or Python integers round above it."""

_FEW_ROWS = 500  # below this, a Python loop is quicker than a library's set-up


class Column(NamedTuple):
    """Numbers and booleans are float64 with NaN, and dates datetime64 with NaT. Labels are codes
    into `levels`, with -1 for missing. A "category" has its own order; "mixed" is text among
    numbers. Dates that had a time zone are `zoned`, and in UTC."""

    kind: Kind
    values: Array
    levels: tuple[Any, ...] = ()
    zoned: bool = False

    def missing(self) -> Array:
        gaps: Array = self.values < 0 if self.kind in LABELLED else np.isnan(self.values)
        return gaps

    @property
    def is_blank(self) -> bool:
        """Whether it is a column of nothing but gaps, which are read as numbers."""
        return self.kind == "number" and bool(np.isnan(self.values).all())

    def take(self, rows: Array) -> "Column":
        """The given rows, where row -1 stands for a missing value."""
        values = self.values[rows]
        values[rows < 0] = -1 if self.kind in LABELLED else "NaT" if self.kind == "date" else np.nan
        return self._replace(values=values)

    def part(self, rows: Array) -> "Column":
        """As `take`, for a table of its own. Text has only the levels that occur."""
        column = self.take(rows)
        if self.kind not in ("text", "mixed"):
            return column
        present = np.flatnonzero(np.bincount(column.values.astype(np.intp) + 1, minlength=1)[1:])
        if len(present) == len(self.levels):
            return column
        levels = tuple(self.levels[code] for code in present.tolist())
        return Column(self.kind, renumbering(present, len(self.levels)).take(column.values), levels)

    def labelled(self) -> "Column":
        """The same values as codes into their distinct values."""
        if self.kind in LABELLED:
            return self
        missing = self.missing()
        if not missing.any():
            levels, codes = distinct(self.values)
        else:
            codes = np.full(len(missing), -1)
            levels, codes[~missing] = distinct(self.values[~missing])
        return Column("category", codes, tuple(_labels(levels, self.kind)))


def group_codes(columns: Sequence[Column], height: int) -> Array:
    """Numbers that sort as the rows' combinations of values do, or -1 where a value is missing."""
    groups = np.zeros(height, dtype=np.int64)
    for position, column in enumerate(columns):
        _, codes, levels, _ = column.labelled()
        ranks = np.unique(groups, return_inverse=True)[1] if position > 1 else groups
        groups = np.where((groups < 0) | (codes < 0), -1, ranks * len(levels) + codes)
    return groups


def joint_kind(kinds: Collection[Kind]) -> Kind:
    """Of a column whose parts are of these kinds."""
    if len(kinds) < 2:
        return next(iter(kinds), "number")
    if "other" not in kinds and any(kind in LABELLED for kind in kinds):
        return "text" if set(kinds) == {"text", "category"} else "mixed"
    return "number" if set(kinds) == {"number", "boolean"} else "other"


def joined(parts: Sequence[Column]) -> Column:
    """The parts of a column, one below the other. Each may have levels of its own."""
    if len(parts) == 1:
        return parts[0]
    kinds = {part.kind for part in parts}
    telling = parts if len(kinds) == 1 else [part for part in parts if not part.is_blank]
    kind, first = joint_kind({part.kind for part in telling}), telling[0]
    if kind == "other":
        return Column(kind, np.zeros(sum(len(part.values) for part in parts)))
    if kind in LABELLED and any(part.levels != first.levels or not part.levels for part in parts):
        parts = [part.labelled() for part in parts]
        levels = dict.fromkeys(level for part in parts for level in part.levels)
        codes = {level: code for code, level in enumerate(levels)}
        lookups = (np.array([*map(codes.get, part.levels), -1], np.int32) for part in parts)
        values = np.concatenate([a.take(b.values) for a, b in zip(lookups, parts, strict=True)])
        order = codes if kind == "category" else sorted(codes, key=str)
        return _relabelled(kind, values, list(codes), [codes[level] for level in order])
    unit = first.values.dtype if kind == "date" else float
    arrays = (part.values.astype(unit) if part.kind != kind else part.values for part in parts)
    return first._replace(kind=kind, values=np.concatenate(list(arrays)))


def days_since(origin: np.datetime64, dates: Array) -> Array:
    """Nanoseconds wrap round after 292 years, so whole microseconds are subtracted first."""
    coarse = dates.astype("datetime64[us]", copy=False)
    days: Array = (coarse - origin) / DAY
    finer = np.datetime_data(dates.dtype)[0] in ("ns", "ps", "fs", "as")
    return days + (dates - coarse) / DAY if finer else days


def distinct(values: Array) -> tuple[Array, Array]:
    """The sorted distinct values, and each row's index into them."""
    if values.dtype.kind == "f" and len(values):
        low, high = values.min(), values.max()
        if 2**53 <= max(-low, high) <= MAX_INTEGER_MAGNITUDE:
            raise DataError(
                "Numbers of 16 digits or more cannot all be told apart as float64, so they cannot "
                "serve as labels. Convert the column to text."
            )
        if high - low < 2 * len(values):  # whole steps need no sorting
            steps = (values - low).astype(np.intp)
            if (steps + low == values).all():
                present = np.flatnonzero(np.bincount(steps))
                return present + low, renumbering(present, present[-1] + 1).take(steps)
    return np.unique(values, return_inverse=True)


def _labels(levels: Array, kind: Kind) -> list[Any]:
    if kind == "date":
        labels = levels.astype("datetime64[us]")
        if (is_merged := labels[1:] == labels[:-1]).any():
            raise DataError(
                f"Timestamps such as {levels[1:][is_merged][0]} differ by less than a microsecond, "
                "so they cannot serve as labels. Round them, or convert the column to text."
            )
        return list(labels.tolist())
    whole = (
        np.isfinite(levels).all()
        and (levels == levels.round()).all()
        and abs(levels).max(initial=0) < 2**53
    )
    return list(levels.astype(bool if kind == "boolean" else int if whole else float).tolist())


def from_array(values: Array) -> Column:
    if hasattr(values, "unmasked"):  # astropy's Masked is not a NumPy MaskedArray
        masked: Any = values
        values = np.ma.array(masked.unmasked, mask=masked.mask)
    if isinstance(values, np.ma.MaskedArray):
        rows = np.where(np.ma.getmaskarray(values), -1, np.arange(len(values)))
        return from_array(values.data).take(rows)
    kind = values.dtype.kind
    if kind in "fiub":
        return Column("boolean" if kind == "b" else "number", values.astype(float, copy=False))
    if kind == "M":
        coarse = np.datetime_data(values.dtype)[0] in ("Y", "M", "W", "generic")
        return Column("date", values.astype("datetime64[D]") if coarse else values)
    if kind == "m" and np.datetime_data(values.dtype)[0] not in ("Y", "M"):
        return Column("number", values / DAY)
    if kind in "US" and len(values) > _FEW_ROWS:
        levels = np.unique(values)
        return from_codes(np.searchsorted(levels, values), levels.tolist())
    return from_objects(values.tolist()) if kind in "USOT" else Column("other", values)


def from_objects(items: list[Any]) -> Column:
    """A column from Python values."""
    try:
        if set(map(type, items)) <= {float, int}:
            return Column("number", _round_to_floats(items))
        codes = {level: code for code, level in enumerate(dict.fromkeys(items))}
    except (TypeError, OverflowError):  # lists and the like, or integers beyond float64
        return Column("other", np.zeros(len(items)))
    return from_codes(np.fromiter(map(codes.__getitem__, items), np.intp, len(items)), list(codes))


def from_codes(codes: Array, levels: Sequence[Any], ordered: bool = False) -> Column:
    """A column from distinct values and each row's index into them, or -1."""
    if not ordered and set(map(type, levels)) == {str} and "" not in levels:
        order = sorted(range(len(levels)), key=levels.__getitem__)
        return Column("text", renumbering(order, len(levels)).take(codes), tuple(sorted(levels)))
    levels = [v.decode(errors="backslashreplace") if type(v) is bytes else v for v in levels]
    present = [i for i, level in enumerate(levels) if not _is_missing(level)]
    if ordered:
        return _relabelled("category", codes, levels, present)
    kinds = {_kind(levels[i]) for i in present}
    if "text" in kinds:
        present.sort(key=lambda i: str(levels[i]))
        return _relabelled("text" if len(kinds) == 1 else "mixed", codes, levels, present)
    values = _plain_values(kinds, [levels[i] for i in present])
    return values.take(renumbering(present, len(levels))[codes]) if present else _blank(codes)


def renumbering(kept: Sequence[int] | Array, count: int) -> Array:
    """A look-up from old codes to their positions in `kept`. Other codes, and -1, give -1."""
    lookup = np.full(count + 1, -1, dtype=np.int8 if len(kept) < 128 else np.int32)
    lookup[kept] = np.arange(len(kept))
    return lookup


def _relabelled(kind: Kind, codes: Array, levels: Sequence[Any], kept: list[int]) -> Column:
    labels = (levels[i].item() if isinstance(levels[i], np.generic) else levels[i] for i in kept)
    return Column(kind, renumbering(kept, len(levels)).take(codes), tuple(labels))


def _convert_to_days(duration: Any) -> Any:
    """NumPy and pandas durations hold nanoseconds, which a cast to microseconds would drop."""
    return duration / (DAY if isinstance(duration, np.timedelta64) else datetime.timedelta(1))


def _round_to_floats(numbers: list[Any]) -> Array:
    """Above 64 bits, `distinct` cannot tell identifiers from floats, so collisions fail here."""
    values = np.array(numbers, dtype=float)
    if len(values) > 1 and np.fmax.reduce(np.abs(values)) >= MAX_INTEGER_MAGNITUDE:
        originals: dict[float, Any] = {}
        for value, number in zip(values.tolist(), numbers, strict=True):
            if abs(value) >= 2**53 and originals.setdefault(value, number) != number:
                raise DataError(
                    f"{originals[value]} and {number} are equal as float64. Convert the column to "
                    "text if they are labels, or else to float."
                )
    return values


def _blank(codes: Array) -> Column:
    return Column("number", np.full(len(codes), np.nan))


def _is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return not value
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _kind(value: Any) -> str:
    if isinstance(value, str):
        return "text"
    if isinstance(value, bool | np.bool_):
        return "boolean"
    if isinstance(value, np.timedelta64) and np.datetime_data(value.dtype)[0] in ("Y", "M"):
        return "other"
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return "duration"
    if isinstance(value, numbers.Real | decimal.Decimal):
        return "number"
    if isinstance(value, datetime.date | np.datetime64):
        return "zoned" if getattr(value, "tzinfo", None) else "date"
    return "time" if isinstance(value, datetime.time) else "other"


def _plain_values(kinds: set[str], values: list[Any]) -> Column:
    if kinds <= {"number", "boolean"}:
        return Column("number" if "number" in kinds else "boolean", _round_to_floats(values))
    if kinds == {"zoned"}:
        values = [value.astimezone(datetime.UTC).replace(tzinfo=None) for value in values]
    if kinds in ({"date"}, {"zoned"}):
        return Column("date", np.array(values, dtype="datetime64[us]"), zoned="zoned" in kinds)
    if kinds == {"time"}:
        midnight = datetime.datetime.min
        values = [datetime.datetime.combine(midnight, time, None) - midnight for time in values]
    if kinds in ({"duration"}, {"time"}):
        return Column("number", np.array(list(map(_convert_to_days, values)), dtype=float))
    return Column("other", np.zeros(len(values)))

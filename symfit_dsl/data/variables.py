"""Reading a model's variables: first to learn their levels and ranges, then to replay them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from symfit_dsl.arrays import Array
from symfit_dsl.data.column import LABELLED, Column, Kind, days_since, renumbering
from symfit_dsl.data.column import group_codes as group_codes
from symfit_dsl.data.lags import lagged
from symfit_dsl.data.rows import Rows, cite_rows
from symfit_dsl.data.table import Table
from symfit_dsl.data.text_values import is_temporal_text, words_among
from symfit_dsl.errors import DataError, Place, listed, suggest

_FEW_COLUMNS, _FEW_ROWS, _MANY_ROWS = 8, 1000, 1 << 22


class Lag(NamedTuple):
    rows: int
    by: tuple[str, ...]


class Variable(NamedTuple):
    """A column, perhaps lagged, which kernels find at `slot` of their inputs."""

    name: str
    column: str
    kind: Kind
    lags: tuple[Lag, ...]
    slot: int
    place: Place


class Seen(NamedTuple):
    """A variable's range or levels in the fitted rows, and for a date, its `origin`."""

    low: float = -math.inf
    high: float = math.inf
    levels: tuple[Any, ...] = ()
    origin: np.datetime64 | None = None
    zoned: bool = False

    def span(self) -> str:
        """The range, in words."""
        if self.origin is None:
            return f"{self.low:g} to {self.high:g}"
        ends = self.origin + np.round(np.array([self.low, self.high]) * 86400).astype("m8[s]")
        return " to ".join(np.datetime_as_string(ends, unit="auto"))


def learn_variables(
    table: Table, variables: Sequence[Variable], slots: int, unusable: Array | None, refuse: bool
) -> tuple[Rows, tuple[Seen, ...]]:
    """The complete rows that are not `unusable`, and what they show of each variable."""
    columns, ranges = _read_all(table, variables, refuse)
    rows = _complete_rows(table, columns, ranges, slots, unusable)
    if not rows.count:
        gaps = [v.name for v, (low, _) in zip(variables, ranges, strict=True) if low != low]
        cause = f": each lacks a value of {listed(gaps)}" if gaps and table.height else ""
        raise DataError(f"The table has no usable rows{cause}.")
    _refuse_mixed_zones(variables, columns)
    # All dates count from one origin, so that their differences are true.
    dates = (rows.gather(column.values) for column in columns if column.kind == "date")
    earliest = min((each.min().astype("datetime64[us]") for each in dates), default=None)
    seen = []
    for variable, column, extent in zip(variables, columns, ranges, strict=True):
        values = rows.gather(column.values)
        if column.kind in LABELLED:
            values, levels = _present_levels(values, column, rows)
            seen.append(Seen(levels=levels))
        else:
            origin = earliest if column.kind == "date" else None
            values = values if origin is None else days_since(origin, values)
            if rows.positions is not None or origin is not None:
                extent = float(values.min()), float(values.max())
            _refuse_infinity(variable, values, extent, rows)
            seen.append(Seen(*extent, (), origin, column.zoned))
        rows.inputs[variable.slot] = values
    return rows, tuple(seen)


def _refuse_mixed_zones(variables: Sequence[Variable], columns: Sequence[Column]) -> None:
    pairs = zip(variables, columns, strict=True)
    by_zone = {column.zoned: variable for variable, column in pairs if column.kind == "date"}
    if len(by_zone) > 1:
        raise DataError(
            f"{by_zone[True].column!r} has a time zone and {by_zone[False].column!r} has none, so "
            "they cannot count from one origin. Give both a time zone, or neither.",
            by_zone[False].place,
        )


def usable_rows(
    table: Table, variables: Sequence[Variable], unusable: Array | None, refuse: bool
) -> Rows:
    """Those that `learn_variables` would learn from, without their inputs. There may be none."""
    columns, ranges = _read_all(table, variables, refuse)
    rows = _complete_rows(table, columns, ranges, 0, unusable)
    for variable, column, extent in zip(variables, columns, ranges, strict=True):
        if column.kind == "number" and rows.count and not math.isfinite(sum(extent)):
            values = rows.gather(column.values)
            _refuse_infinity(variable, values, (values.min(), values.max()), rows)
    return rows


def _read_all(
    table: Table, variables: Sequence[Variable], refuse: bool
) -> tuple[list[Column], list[tuple[float, float]]]:
    columns = [_read(table, variable) for variable in variables]
    ranges = _ranges(columns)
    for variable, column, (low, _) in zip(variables, columns, ranges, strict=True):
        if refuse and low != low:
            _refuse_missing(table, variable, column)
    return columns, ranges


def replay_variables(
    table: Table,
    variables: Sequence[tuple[Variable, Seen]],
    slots: int,
    strict: bool = True,
    unwanted: Array | None = None,
) -> tuple[Rows, list[tuple[Variable, Seen]]]:
    """The complete rows of new data, and the variables that leave their fitted range.

    Unless `strict`, an unseen level counts as missing.
    """
    columns = [
        _as_seen(_read(table, variable), variable, seen, strict) for variable, seen in variables
    ]
    ranges = _ranges(columns)
    rows = _complete_rows(table, columns, ranges, slots, unwanted)
    outside = []
    for (variable, seen), column, (low, high) in zip(variables, columns, ranges, strict=True):
        values = rows.inputs[variable.slot] = rows.gather(column.values)
        if rows.count and not seen.levels:
            if rows.positions is not None:
                low, high = values.min(), values.max()
            if low < seen.low or high > seen.high:
                _refuse_infinity(variable, values, (low, high), rows)
                outside.append((variable, seen))
    return rows, outside


def _read(table: Table, variable: Variable) -> Column:
    column = table.column(variable.column, variable.place)
    if column.kind == "other":
        message = (
            f"{variable.column!r} must hold real numbers, text, booleans or dates, of one kind."
        )
        raise DataError(message, variable.place)
    return lagged(table, variable) if variable.lags else column


def _ranges(columns: Sequence[Column]) -> list[tuple[float, float]]:
    """Many short columns, as spectra are, cost more in calls than in a copy."""
    is_wide = len(columns) > _FEW_COLUMNS and 0 < len(columns[0].values) <= _FEW_ROWS
    if not is_wide or any(column.kind != "number" for column in columns):
        return list(map(_range, columns))
    values = np.array([column.values for column in columns])
    return list(zip(values.min(axis=1).tolist(), values.max(axis=1).tolist(), strict=True))


def _range(column: Column) -> tuple[float, float]:
    """The least and greatest value of a number column. The first is NaN if any value is missing."""
    values = column.values
    if len(values) == 1 and column.kind == "number":
        return values.item(), values.item()
    if not len(values):
        return 0.0, 0.0
    if column.kind in LABELLED:
        return (math.nan if np.minimum.reduce(values) < 0 else 0.0), 0.0
    if column.kind == "date":
        return (math.nan if np.isnat(values).any() else 0.0), 0.0
    return float(np.minimum.reduce(values)), float(np.maximum.reduce(values))


def _complete_rows(
    table: Table,
    columns: Sequence[Column],
    ranges: Sequence[tuple[float, float]],
    slots: int,
    unusable: Array | None,
) -> Rows:
    for column, (low, _) in zip(columns, ranges, strict=True):
        if low != low:
            unusable = column.missing() if unusable is None else unusable | column.missing()
    if unusable is None:
        return Rows([None] * slots, table.height, table.height)
    positions = np.flatnonzero(~unusable)
    if _MANY_ROWS < table.height < 2**31:  # half the memory, for a little time
        positions = positions.astype(np.int32)
    return Rows([None] * slots, len(positions), table.height, positions)


def _present_levels(codes: Array, column: Column, rows: Rows) -> tuple[Array, tuple[Any, ...]]:
    if column.kind == "category" or rows.positions is not None:
        present = np.flatnonzero(np.bincount(codes))
        if len(present) < len(column.levels):
            levels = tuple(column.levels[i] for i in present)
            return renumbering(present, len(column.levels)).take(codes), levels
    return codes, column.levels


def _as_seen(column: Column, variable: Variable, seen: Seen, strict: bool) -> Column:
    """A new column, coded as the fitted one was."""
    if seen.levels:
        return _recoded(column.labelled(), variable, seen.levels, strict)
    if column.kind in LABELLED and not all(isinstance(v, int | float) for v in column.levels):
        if seen.origin is None:
            raise not_numbers(variable.column, column, variable.place)
    elif column.kind in LABELLED:
        column = Column("number", np.array([*column.levels, np.nan])[column.values])
    if seen.origin is None and column.kind != "date":
        return column
    if seen.origin is not None and column.kind == "date" and column.zoned == seen.zoned:
        return Column("number", days_since(seen.origin, column.values))
    if column.missing().all():
        return Column("number", np.full(len(column.values), np.nan))
    held = "numbers" if seen.origin is None else f"dates with{'out' * (not seen.zoned)} a time zone"
    message = f"{variable.column!r} held {held} when the model was built. Convert it to the same."
    message += " It is text now." * (column.kind in LABELLED)
    raise DataError(message, variable.place)


def _recoded(column: Column, variable: Variable, levels: tuple[Any, ...], strict: bool) -> Column:
    if column.levels == levels:
        return column
    codes = {level: code for code, level in enumerate(levels)}
    lookup = [_code_of(level, codes) for level in column.levels]
    recoded = np.array([*lookup, -1], dtype=np.int32).take(column.values)
    if strict and -1 in lookup and (unseen := (recoded < 0) & (column.values >= 0)).any():
        level = column.levels[column.values[unseen][0]]
        raise unseen_level(variable.name, level, levels, np.flatnonzero(unseen), variable.place)
    return Column("category", recoded, levels)


def _code_of(level: Any, codes: dict[Any, int]) -> int:
    """A saved fit has levels such as intervals and dates as text."""
    plain = isinstance(level, (str, int, float))
    return codes.get(level, -1 if plain else codes.get(str(level), -1))


def unseen_level(
    name: str, level: Any, known: Sequence[Any], rows: Array, place: Place
) -> DataError:
    fix = f"The levels are {listed(map(repr, known), 20)}."
    if all(isinstance(value, str) for value in (level, *known)):
        fix = suggest(level, known, "levels")
    message = f"{name!r} has a level that was not fitted, such as {level!r}, in {cite_rows(rows)}."
    return DataError(f"{message} {fix}", place, rows)


def not_numbers(name: str, column: Column, place: Place | None, fix: str = "") -> DataError:
    """The error for labels where numbers are needed, citing the rows that hold words."""
    rows = np.flatnonzero(np.isin(column.values, words_among(column.levels)))
    if not len(rows):
        return DataError(
            f"{name!r} holds its numbers as labels. Convert it to numbers{fix}.", place
        )
    example = column.levels[column.values[rows[0]]]
    if 2 * sum(map(is_temporal_text, column.levels)) > len(column.levels):
        example = next(filter(is_temporal_text, column.levels))
        return DataError(
            f"{name!r} holds dates or times as text, such as {example!r}. "
            f"Convert it to a date or duration type{fix}.",
            place,
        )
    return DataError(
        f"{name!r} should hold numbers, but has text such as {example!r} in {cite_rows(rows)}. "
        f"Correct those values or mark them as missing{fix}.",
        place,
    )


def _refuse_infinity(
    variable: Variable, values: Array, extent: tuple[float, float], rows: Rows
) -> None:
    if extent[0] == -math.inf or extent[1] == math.inf:
        raise DataError(
            f"{variable.name!r} is infinite in {rows.cite(np.isinf(values))}. "
            "Correct those values or mark them as missing.",
            variable.place,
            rows.in_table(np.isinf(values)),
        )


def _refuse_missing(table: Table, variable: Variable, column: Column) -> None:
    """The first rows of a lagged variable are empty by design, so only its source counts."""
    gaps = np.flatnonzero((table.column(variable.column) if variable.lags else column).missing())
    if len(gaps):
        raise DataError(
            f"{variable.column!r} is missing in {cite_rows(gaps)}. "
            'Fill the gaps, or leave those rows out with missing="drop".',
            variable.place,
            gaps,
        )

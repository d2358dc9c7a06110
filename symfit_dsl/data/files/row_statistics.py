"""Whether a row equals a statistic of a scope, which is a set of other rows.

The table is reduced to the moments of its segments, so a large file needs one pass. Matches in
proportional columns are one piece of evidence, because on a line through 0 each implies the others.
"""

from collections.abc import Iterable, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from symfit_dsl.arrays import Array, Floats

LAST_ROWS = 12
_BLOCK_ROWS = 200  # every row of the first block is tested, and one outlier of each other
_MIN_OUTLIER_RATIO = 6  # to the mean magnitude in its block


class Segments(NamedTuple):
    """A partition of the table in which each tested row is a segment of its own."""

    first_rows: Array
    values: Floats  # (segment, column), NaN unless the segment is one row
    moments: Floats  # (moment, segment, column): count, sum, sum of squares, -minimum, maximum
    origin: Floats  # subtracted from each column in `moments`, against cancellation


def split_rows(chunks: Iterable[Sequence[Floats]], row_count: int) -> Segments:
    first_rows, values, moments = [], [], []
    offset, origin = 0, np.zeros(0)
    for columns in (chunk for chunk in chunks if len(chunk[0])):
        size = len(columns[0])
        if not offset:
            origin = np.nan_to_num([column[0] for column in columns], posinf=0, neginf=0)
        tested = [
            np.arange(min(_BLOCK_ROWS - offset, size)),
            np.arange(max(row_count - LAST_ROWS - offset, 0), size),
            *map(_find_outliers, columns),
        ]
        rows = np.concatenate(tested)
        starts = np.unique(np.concatenate([[0], rows, rows[rows + 1 < size] + 1]))
        is_single = np.diff(starts, append=size) == 1
        values.append([np.where(is_single, column[starts], np.nan) for column in columns])
        pairs = zip(columns, origin, strict=True)
        moments.append([_compute_moments(column - shift, starts) for column, shift in pairs])
        first_rows.append(offset + starts)
        offset += size
    stacked = np.concatenate(moments, axis=2).transpose(1, 2, 0)
    return Segments(np.concatenate(first_rows), np.concatenate(values, axis=1).T, stacked, origin)


def _find_outliers(values: Floats) -> Array:
    """Find the rows that far exceed the rest of their block, as a sum of many rows does."""
    magnitudes = np.zeros(len(values) + -len(values) % _BLOCK_ROWS)
    np.abs(values, out=magnitudes[: len(values)], where=values == values)
    blocks = magnitudes.reshape(-1, _BLOCK_ROWS)
    rows = blocks.argmax(axis=1) + _BLOCK_ROWS * np.arange(len(blocks))
    outliers: Array = rows[magnitudes[rows] > _MIN_OUTLIER_RATIO * blocks.mean(axis=1)]
    return outliers


def _compute_moments(values: Floats, starts: Array) -> list[Floats]:
    extremes = [-np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)]
    counts = np.diff(starts, append=len(values))
    if not (is_finite := np.isfinite(values)).all():
        counts, values = np.add.reduceat(is_finite, starts), np.where(is_finite, values, 0)
    return [counts, np.add.reduceat(values, starts), np.add.reduceat(values**2, starts), *extremes]


def compute_units(values: Floats) -> Floats:
    """Return the unit of each value's last nonzero decimal, which is 1 for an integer or NaN."""
    units = 10.0 ** -np.arange(20)
    multiples = values[..., None] / units
    is_multiple = abs(multiples - multiples.round()) <= 1e-14 * abs(multiples)
    return np.asarray(units[is_multiple.argmax(axis=-1)])


class Comparison:
    """Compares the row of segment `index` with the segments in the mask `scope`, by column."""

    def __init__(self, segments: Segments, index: int, scope: Array) -> None:
        self._row, self._values = segments.values[index], segments.values[scope]
        self._count, total, squares = segments.moments[:3, scope].sum(axis=1)
        negated_minimum, maximum = np.fmax.reduce(segments.moments[3:, scope], axis=1)
        self._minimum, self._maximum = segments.origin - negated_minimum, segments.origin + maximum
        self._mean = segments.origin + total / self._count
        self._variance = np.maximum(squares - total**2 / self._count, 0) / (self._count - 1)
        self._ratio = abs(self._row) / np.maximum(abs(self._minimum), abs(self._maximum))
        self._unit = compute_units(self._row)
        self._scope_unit = compute_units(self._values).min(axis=0)
        is_constant = (self._minimum == self._maximum) & np.isclose(self._row, self._mean, 1e-9, 0)
        self._is_informative = np.isfinite(self._row - self._mean) & ~is_constant

    def count_evidence(self, statistic: str) -> int:
        """Count the columns that equal `statistic`, twice if precisely. One mismatch gives 0."""
        if self._count.max() < 2:  # the subtotal of one row repeats it
            return len(self._row) * (statistic == "sum" and not self._is_informative.any())
        if statistic == "sum":
            is_match = self._match_sum(0.01)
            is_precise = is_match & (self._count_steps() >= 30)
            is_exempt = is_precise.any() & (self._ratio <= 1)  # a rate beside the sums
        else:
            is_exact = statistic in ("minimum", "maximum", "count")
            rounding = self._unit / 2 + np.minimum(self._scope_unit / 4, abs(self._row) / 100)
            limit = 1e-9 if is_exact else 0.05 if statistic == "dispersion" else np.inf  # relative
            tolerance = np.fmin(rounding, limit * abs(self._row))
            errors = abs(self._row - np.array(self._list_estimates(statistic)))
            is_match = max((errors <= tolerance) & self._is_informative, key=np.sum)
            is_precise, is_exempt = is_match & (self._variance > (20 * self._unit) ** 2), False
        is_consistent = (is_match | is_exempt | ~self._is_informative).all()
        return int(is_match.sum() + is_precise.sum()) if is_consistent else 0

    def is_certain_sum(self) -> bool:
        """Whether the row is a sum beyond doubt. Designs such as 10, 20, 30, 40, 100 have few
        steps, and each value of a twofold dilution is close to the sum of the smaller ones."""
        is_match = self._match_sum(0.002)
        steps = self._count_steps()[is_match]
        is_mismatch = self._is_informative & ~is_match
        if not is_match.any() or (self._ratio[is_mismatch] > 1).any():
            return False
        is_large = is_match & (self._ratio > 1.2)
        values = np.nan_to_num(self._values[:, is_large])
        directions = values / np.linalg.norm(values, axis=0)
        if (abs(directions.T @ directions) < 0.97).any():  # two columns are not proportional
            return bool(self._count.max() >= 3 and steps.min() >= 5 and steps.prod() >= 100)
        is_outlier = is_large.any() and self._ratio[is_large].min() > 2.05
        min_steps = 1000 if is_mismatch.any() else 30
        return bool(self._count.max() >= 4 and is_outlier and steps.min() >= min_steps)

    def exceeds_scope(self) -> bool:
        """Whether the row exceeds every other, and half of their sum, in every column."""
        is_large = (self._ratio > 1) & (2 * abs(self._row) > abs(self._count * self._mean))
        return bool(self._is_informative.any() and is_large[self._is_informative].all())

    def _match_sum(self, max_relative_error: float) -> Array:
        limit = max_relative_error * abs(self._row)
        term_rounding = np.minimum(0.75 * np.sqrt(self._count) * self._scope_unit, limit / 4)
        tolerance = np.minimum(self._unit / 2 + term_rounding, limit)
        error = abs(self._row - self._count * self._mean)
        return np.asarray((error <= tolerance) & self._is_informative)

    def _count_steps(self) -> Floats:
        """Return the row in multiples of each column's greatest common divisor."""
        multiples = np.vstack([self._row, self._values]) / np.minimum(self._unit, self._scope_unit)
        integers = np.nan_to_num(multiples, posinf=0, neginf=0).round().astype(np.int64)
        return np.asarray(abs(multiples[0]) / np.maximum(np.gcd.reduce(integers), 1))

    def _list_estimates(self, statistic: str) -> list[Floats]:
        count, deviation = self._count, np.sqrt(self._variance)
        if statistic == "dispersion":
            deviations = [deviation, deviation * np.sqrt(1 - 1 / count)]
            factors = [1, 1 / np.sqrt(count), 1 / self._mean, 100 / self._mean]  # SD, SE and CV
            scaled = [each * factor for each in deviations for factor in factors]
            return [*scaled, *np.square(deviations), self._maximum - self._minimum]
        if statistic == "median":  # exact where the scope has single rows only
            return [
                np.array([median(v[np.isfinite(v)].tolist() or [np.nan]) for v in self._values.T])
            ]
        estimates = {"mean": self._mean, "minimum": self._minimum, "maximum": self._maximum}
        return [estimates.get(statistic, count)]

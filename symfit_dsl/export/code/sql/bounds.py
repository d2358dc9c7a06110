"""Interval arithmetic on doubles, with a lower bound on the nonzero magnitudes.

Rounding is monotonic, so an operation on the endpoints bounds its rounded results. An infinite
endpoint shows that the operation can overflow, and a `min_nonzero` of 0 that it can underflow.
"""

import decimal
import math
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

MAX_MAGNITUDE = 1.79e308  # below the largest double, by a margin for the rounding of thresholds
MIN_SUBNORMAL = math.ulp(0.0)
MIN_NORMAL = sys.float_info.min
# A nonzero sum of doubles is at least this fraction of its smallest nonzero term.
MAX_CANCELLATION = 2.0**-54


class Bounds(NamedTuple):
    """Every value is in [`low`, `high`], and is 0 or has a magnitude of at least `min_nonzero`."""

    low: float
    high: float
    min_nonzero: float = MIN_SUBNORMAL

    @property
    def max_magnitude(self) -> float:
        return max(-self.low, self.high)

    @property
    def includes_zero(self) -> bool:
        return self.low <= 0 <= self.high

    def negate(self) -> "Bounds":
        return Bounds(-self.high, -self.low, self.min_nonzero)

    def add_zero(self) -> "Bounds":
        return Bounds(min(self.low, 0.0), max(self.high, 0.0), self.min_nonzero)

    def take_magnitude(self) -> "Bounds":
        return Bounds(max(self.low, -self.high, 0.0), self.max_magnitude, self.min_nonzero)

    def invert(self) -> "Bounds":
        """Return the bounds of the reciprocals of the nonzero values."""
        low, high = 1 / max(self.max_magnitude, MIN_SUBNORMAL), 1 / self.min_nonzero
        return Bounds(-high if self.low < 0 else low, high if self.high > 0 else -low, low)

    def clip(self, min_magnitude: float, max_magnitude: float) -> "Bounds":
        """Return the bounds once smaller magnitudes are 0 and larger ones are removed."""
        low, high = (min(max(end, -max_magnitude), max_magnitude) for end in self[:2])
        low = 0.0 if 0 < low < min_magnitude else low
        high = 0.0 if 0 < -high < min_magnitude else high
        return Bounds(low, high, max(self.min_nonzero, min_magnitude, low, -high, MIN_SUBNORMAL))


def bound_constant(value: float) -> Bounds:
    return Bounds(value, value, abs(value) or MAX_MAGNITUDE)


def bound_union(alternatives: Iterable[Bounds]) -> Bounds:
    lows, highs, min_nonzeros = zip(*alternatives, strict=True)
    return Bounds(min(lows), max(highs), min(min_nonzeros))


def bound_sum(terms: Sequence[Bounds]) -> Bounds:
    """Bound a sum from left to right. A last operand that is never 0 limits the cancellation."""
    last_operands = terms if len(terms) == 2 else terms[-1:]
    scales = [term.min_nonzero for term in last_operands if not term.includes_zero]
    scale = max(scales, default=min(term.min_nonzero for term in terms))
    low, high = 0.0, 0.0
    for term in terms:  # The built-in sum is compensated, unlike a database's.
        low, high = low + term.low, high + term.high
    return Bounds(low, high, max(scale * MAX_CANCELLATION, low, -high, MIN_SUBNORMAL))


def bound_product(left: Bounds, right: Bounds) -> Bounds:
    corners = [a * b if a and b else 0.0 for a in left[:2] for b in right[:2]]
    return Bounds(min(corners), max(corners), left.min_nonzero * right.min_nonzero)


def shorten_threshold(threshold: float, rounding: str, tolerance: float | None = None) -> float:
    """Return the shortest decimal within the relative `tolerance`, in the direction `rounding`.

    The default moves log(`threshold`) by under 0.01%, so it also suits the base of any power.
    """
    if not threshold or math.isinf(threshold):
        return threshold
    if tolerance is None:
        tolerance = 1e-4 * abs(math.log(abs(threshold)))
    for digit_count in range(1, 17):
        rounded = float(decimal.Context(digit_count, rounding).create_decimal(repr(threshold)))
        if abs(rounded - threshold) <= tolerance * abs(threshold):
            return rounded
    return threshold

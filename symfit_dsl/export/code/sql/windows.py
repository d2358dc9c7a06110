"""The magnitudes that an operation can accept from an operand without overflow or underflow.

c·u passes its own window, divided by |c|, on to u. So c·exp(x) needs one CASE and not two.
"""

import math
from decimal import ROUND_CEILING, ROUND_DOWN, ROUND_FLOOR, ROUND_UP
from typing import NamedTuple

import numpy as np

from symfit_dsl.export.code import tree
from symfit_dsl.export.code.sql.bounds import (
    MAX_CANCELLATION,
    MAX_MAGNITUDE,
    Bounds,
    shorten_threshold,
)
from symfit_dsl.export.code.sql.extended import (
    FALSE,
    NULL,
    ZERO,
    Extended,
    build_case,
    build_or,
    create_constant,
)

# A `Rounded` has errors as large as its threshold, so a CASE replaces it above this one.
_MAX_ROUNDING_THRESHOLD = 1e-60


class Rounded(tree.Total):
    """(u + e) - e, which is 0 for |u| far below e and u far above. It mentions u only once."""


class Window(NamedTuple):
    """Magnitudes below `low` must become 0, and those above `high` infinite.

    `min_result` is the smallest magnitude that the database computes without an underflow error,
    or 0 if it has no such error. `tolerance` is an absolute error that the caller can ignore.
    """

    min_result: float
    low: float = 0.0
    high: float = MAX_MAGNITUDE
    tolerance: float = 1e-250

    @property
    def result_low(self) -> float:
        """The counterpart of `low` for an operation that can underflow."""
        return max(self.low, self.min_result)

    def divide_by(self, scale: float) -> "Window":
        """Return the window for u that puts `scale`·u in this one."""
        low = self.result_low if scale <= 0.5 else self.low  # No larger factor rounds to 0.
        high = min(self.high / scale, MAX_MAGNITUDE)
        return Window(self.min_result, low / scale, high, self.tolerance / scale)

    def split_between(self, left: Bounds, right: Bounds, is_division: bool) -> list["Window"]:
        """Return two operand windows that prevent underflow, or none if they lose accuracy."""
        unrestricted = Window(self.min_result)
        right = right.invert() if is_division else right
        smallest = left.min_nonzero * right.min_nonzero
        if smallest >= self.low and (smallest or not self.min_result):
            return [unrestricted, unrestricted]
        root = math.sqrt(self.result_low)
        if is_division or right.min_nonzero >= root:
            lows = self.result_low / right.min_nonzero, 0.0
        else:
            lows = root, self.result_low / max(left.min_nonzero, root)
        windows = [
            Window(self.min_result, low, tolerance=self.tolerance / (other.max_magnitude or 1))
            for low, other in zip(lows, (right, left), strict=True)
        ]
        if any(window.low > window.tolerance for window in windows):
            return []
        return [windows[0], unrestricted if is_division else windows[1]]

    def find_exponent_limits(self, rate: float = 1.0) -> tuple[float, float]:
        """Return the interval of x in which exp(`rate`·x) is in this window, for `rate` > 0."""
        lower, upper = map(float, np.log([self.result_low, self.high]) / rate)
        return (
            shorten_threshold(lower, ROUND_CEILING, 1e-3),
            shorten_threshold(upper, ROUND_FLOOR, 1e-5),
        )

    def restrict_number(self, number: Extended) -> Extended:
        value, bounds, is_infinite, sign = number
        if (constant := number.get_constant()) is not None:
            constant *= math.inf if abs(constant) > self.high else abs(constant) >= self.low
            return create_constant(constant)
        magnitude, is_small, is_large = number.take_magnitude(), FALSE, FALSE
        if bounds.min_nonzero < self.low <= _MAX_ROUNDING_THRESHOLD:
            offset = float(f"1e{math.ceil(math.log10(self.low / MAX_CANCELLATION))}")
            value = Rounded(value, tree.number(offset), tree.Negative(tree.number(offset)))
            bounds = Bounds(bounds.low + offset - offset, bounds.high + offset - offset)
        elif bounds.min_nonzero < self.low:
            is_small = magnitude.test_value("<", shorten_threshold(self.low, ROUND_UP))
            bounds = bounds.add_zero()
        if bounds.max_magnitude > self.high:
            is_large = magnitude.test_value(">", shorten_threshold(self.high, ROUND_DOWN))
            is_infinite, sign = build_or(is_infinite, is_large), number.build_sign()
        value = build_case([(is_small, ZERO), (is_large, NULL)], value)
        return Extended(value, bounds.clip(self.low, self.high), is_infinite, sign)

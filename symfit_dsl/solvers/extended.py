"""Arithmetic with about 32 digits, on pairs of float64 arrays.

A number is `high + low`. The rounding error of a sum (Knuth) or a product (Dekker) of two floats is
itself a float that can be computed exactly, and `low` carries it. Unlike `longdouble`, this is the
same on every platform.
"""

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from symfit_dsl.arrays import Floats

_SPLITTER = 2.0**27 + 1


def _two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _halves(a: Any) -> tuple[Any, Any]:
    spread = _SPLITTER * a
    high = spread - (spread - a)
    return high, a - high


def _two_product(a: Any, b: Any) -> tuple[Any, Any]:
    product, (a1, a2), (b1, b2) = a * b, _halves(a), _halves(b)
    return product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2


class Extended(NDArrayOperatorsMixin):
    """+, -, * and / keep the extra digits. Every other function sees the nearest float64."""

    def __init__(self, high: Any, low: Any = 0.0) -> None:
        self.high, self.low = high, low

    @staticmethod
    def of(value: Any) -> "Extended":
        return value if isinstance(value, Extended) else Extended(value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.asarray(self.high + self.low, dtype=dtype)

    def __array_ufunc__(self, function: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if function is np.negative:
            return Extended(-self.high, -self.low)
        if function not in (np.add, np.subtract, np.multiply, np.divide) or method != "__call__":
            return getattr(function, method)(*map(np.asarray, inputs), **options)
        a, b = map(Extended.of, inputs)
        if function is np.multiply:
            high, low = _two_product(a.high, b.high)
            return Extended(high, low + (a.high * b.low + a.low * b.high))
        if function is np.divide:
            first = np.asarray(a) / np.asarray(b)
            return Extended(first, np.asarray(a - b * first) / np.asarray(b))
        b = b if function is np.add else -b
        high, low = _two_sum(a.high, b.high)
        return Extended(*_two_sum(high, low + (a.low + b.low)))

    def sum(self, axis: int) -> "Extended":
        """Rump's extraction: rounded to one coarse grid, the leading parts add up exactly."""
        largest = np.abs(self.high).max(axis=axis, keepdims=True)
        grid = np.ldexp(1.0, np.frexp(largest * (self.high.shape[axis] + 2))[1])
        leading = (self.high + grid) - grid
        rest = (self.high - leading) + self.low
        return Extended(*_two_sum(leading.sum(axis=axis), rest.sum(axis=axis)))

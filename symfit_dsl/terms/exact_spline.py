"""The smoothing spline with a knot at every distinct input."""

import math
from typing import Any, NamedTuple

import numpy as np
import sympy

from symfit_dsl.arrays import Floats
from symfit_dsl.terms.base import number
from symfit_dsl.terms.fitted import Fitted, FittedTerm


class Cubics(NamedTuple):
    """Flat arrays, whose rows have an entry for each of the `knots`.

    `taylor` has the coefficients of the four powers to the right of the knot. With s for the value
    and the slope at a knot, `own` has the variance of s, and `onward` the covariance of the next
    knot's s with it. `diffusion` is the variance that the slope gains in a unit of the input.
    """

    knots: Floats
    taylor: Floats
    own: Floats
    onward: Floats
    diffusion: Floats

    def values(self, points: Floats, orders: tuple[int, ...]) -> Floats:
        (x,), (order,) = points, orders
        knot, offset = self._located(x)
        taylor = self.taylor.reshape(4, -1).take(knot, axis=1)
        taylor[2:, offset < 0] = 0.0
        total = np.zeros(len(x))
        for power in range(3, order - 1, -1):
            total = total * offset + math.perm(power, order) * taylor[power]
        return total

    def variances(self, points: Floats) -> Floats:
        """Wahba's posterior: Hermite's cubic in the s on either side, or a line beyond the ends,
        plus what the walk does on the way."""
        knot, offset = self._located(points[0])
        following = np.minimum(knot + 1, len(self.knots) - 1)
        gap = self.knots[following] - self.knots[knot]
        t = offset / np.where((offset > 0) & (gap > 0), gap, np.inf)
        rise = t * t * (3 - 2 * t)
        left, right = np.array([[1 - rise, offset * (1 - t) ** 2], [rise, offset * t * (t - 1)]])
        own, onward = self.own.reshape(2, 2, -1), self.onward.reshape(2, 2, -1)
        forms = [
            (left, own[..., knot], left),
            (2 * right, onward[..., knot], left),
            (right, own[..., following], right),
        ]
        wander = self.diffusion * np.abs(offset * (1 - t)) ** 3 / 3
        return np.asarray(wander + sum(np.einsum("in,ijn,jn->n", *form) for form in forms))

    def corners(self) -> Floats:
        return self.knots

    def _located(self, x: Floats) -> tuple[Any, Floats]:
        order = x.argsort()  # a search for sorted values is several times quicker
        knot = np.empty_like(order)
        knot[order] = self.knots[1:].searchsorted(x[order], "right")
        return knot, x - self.knots[knot]


class SplineFit(Fitted):
    label, shape = "smooth", Cubics


class ExactSpline(FittedTerm):
    """What `smooth(x, knots="all")` stands for."""

    node = SplineFit

    def __init__(self, x: sympy.Expr, df: Any = None) -> None:
        self.inputs = (x,)
        self.df = None if df is None else number(df, "df", above=2)

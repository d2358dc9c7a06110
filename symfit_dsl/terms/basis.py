"""Families of piecewise polynomials that are evaluated together, and the placing of their knots."""

import math
from typing import Any, ClassVar

import numpy as np
import sympy

from symfit_dsl.arrays import Floats
from symfit_dsl.errors import listed, one_of
from symfit_dsl.terms import statistics
from symfit_dsl.terms.base import number, whole
from symfit_dsl.terms.functions import Opaque


class Basis(Opaque):
    """`Basis(x, state, degree, order, index)`: that derivative of one member of a family.

    A kernel calls `values` once for all the members that it needs.
    """

    closed_right: ClassVar[bool] = False
    """Whether a break belongs to the piece on its left."""

    @staticmethod
    def values(x: Floats, state: Floats, degree: int, order: int) -> Floats:
        """One row for each member, and one column for each of x."""
        raise NotImplementedError

    @staticmethod
    def pieces(state: Floats) -> tuple[Floats, Floats]:
        """The breaks, and a point in each piece about which to write its polynomial."""
        raise NotImplementedError

    @classmethod
    def knots(cls, state: Floats) -> Floats:
        return cls.pieces(state)[0]

    @classmethod
    def members(
        cls, x: sympy.Expr, state: sympy.Tuple, degree: int, count: int
    ) -> list[sympy.Expr]:
        return [cls(x, state, degree, 0, index) for index in range(count)]

    @classmethod
    def coefficients(cls, state: Floats, degree: int, order: int) -> Floats:
        """Taylor coefficients about each piece's point, by member, piece and power."""
        points = cls.pieces(state)[1]
        powers = range(max(degree - order, 0) + 1)
        slopes = [cls.values(points, state, degree, order + k) / math.factorial(k) for k in powers]
        return np.stack(slopes, axis=-1)

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        x, state, degree, order, index = self.args
        if argindex > 1 or order >= degree:
            return sympy.S.Zero
        return type(self)(x, state, degree, order + 1, index)


class Knots:
    """The `knots` and `spacing` options: a count of interior knots, or their places."""

    def __init__(self, knots: Any, spacing: Any = "quantile") -> None:
        self.spacing = one_of(spacing, "spacing", ("quantile", "uniform"))
        self.places = None
        if isinstance(knots, list):
            self.places = np.unique([number(knot, "Each knot") for knot in knots])
        elif isinstance(knots, float):
            raise ValueError(f"knots is a count, or a list of places such as [{knots:g}].")
        self.count = whole(knots, "knots", 0) if self.places is None else len(self.places)

    def learn(self, x: Floats, ends: tuple[float, float] | None = None) -> Floats:
        """The two ends with the knots between them. Tied knots are merged."""
        if self.places is None and self.spacing == "quantile":
            if not (quantiles := statistics.quantiles(x, self.count + 2, ends)):
                raise ValueError("No value of its input lies within the boundary.")
            (low, high), inner = ends or (quantiles[0], quantiles[-1]), quantiles[1:-1]
        else:
            low, high = ends or statistics.extent(x)
            even = np.linspace(low, high, self.count + 2)[1:-1]
            inner = (even if self.places is None else self.places).tolist()
        if low == high:
            raise ValueError(f"Its input is {low:g} in every row.")
        if self.places is not None and (stray := [k for k in inner if not low <= k <= high]):
            raise ValueError(
                f"The input runs from {low:g} to {high:g}, so there are no data for a knot at "
                f"{listed(f'{knot:g}' for knot in stray)}."
            )
        return np.array([low, *sorted({knot for knot in inner if knot < high}), high])


def interval_of(x: Floats, breaks: Floats, closed_right: bool = False) -> Any:
    """How many of the sorted breaks lie below each x."""
    if len(x) < 512 or len(breaks) > 64:
        return breaks.searchsorted(x, "left" if closed_right else "right")
    # Counting has no branches to mispredict, so it beats a binary search several times over.
    below = np.zeros(len(x), dtype=np.uint8)
    for point in breaks:
        below += (x > point if closed_right else x >= point).view(np.uint8)
    return below.astype(np.intp)


def scatter(values: Floats, first: Any, members: int) -> Floats:
    """A matrix of zeros, but that each column has `values` from its row `first` down."""
    count = values.shape[1]
    matrix = np.zeros((members, count))
    flat, cells = matrix.reshape(-1), first * count + np.arange(count)
    for row, nonzero in enumerate(values):
        flat[row * count :][cells] = nonzero
    return matrix

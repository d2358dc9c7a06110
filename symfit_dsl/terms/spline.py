"""Regression splines.

On the knot interval [t_i, t_{i+1}) only degree + 1 B-splines are not zero. De Boor's recurrence
raises them from degree j - 1 to j,

    share_r = N_r / (t_{i+1+r} - t_{i+1+r-j})
    N'_r    = (t_{i+1+r} - x)·share_r + (x - t_{i+r-j})·share_{r-1},

and with -j and +j in place of those two distances it differentiates instead. Beyond the ends the
outer polynomials continue. A natural spline is the part of the cubic basis that has no second
derivative at either end, and it continues as a line.
"""

import functools
from typing import Any

import numpy as np
import sympy

from symfit_dsl.arrays import Floats
from symfit_dsl.terms.base import Term, ends_of, flag, register_term, whole
from symfit_dsl.terms.basis import Basis, Knots, interval_of, scatter


@functools.lru_cache(maxsize=64)
def _nearby_knots(count: int, degree: int) -> Any:
    """For each interval, the indices of the knots that its splines depend on. The ends repeat."""
    return (np.arange(1 - degree, degree + 1)[:, None] + np.arange(count - 1)).clip(0, count - 1)


class BSpline(Basis):
    @staticmethod
    def values(x: Floats, state: Floats, degree: int, order: int) -> Floats:
        members = len(state) - 1 + degree
        if order > degree:
            return np.zeros((members, len(x)))
        interval = interval_of(x, state[1:-1])
        reach = state[_nearby_knots(len(state), degree)].take(interval, axis=1, mode="clip")
        reach -= x
        splines = np.zeros((degree + 1, len(x)))
        splines[0] = 1.0
        for j in range(1, degree + 1):
            before, after = reach[degree - j : degree], reach[degree : degree + j]
            share = after - before
            np.divide(splines[:j], share, out=share)
            differentiate = j > degree - order
            np.multiply(share, -j if differentiate else after, out=splines[:j])
            share *= -j if differentiate else before
            splines[1 : j + 1] -= share
        return scatter(splines, interval, members)

    @staticmethod
    def pieces(state: Floats) -> tuple[Floats, Floats]:
        return state[1:-1], state[:-1]


@functools.lru_cache(maxsize=64)
def _natural_combinations(knots: bytes) -> Floats:
    """Rows that combine cubic B-splines into the columns of R's `ns`."""
    state = np.frombuffer(knots)
    bends = BSpline.values(state[[0, -1]], state, 3, 2)[1:]
    free = np.linalg.qr(bends, mode="complete").Q[:, 2:]
    return np.hstack([np.zeros((free.shape[1], 1)), free.T])


def continued(x: Floats, knots: Floats, order: int) -> Floats:
    """Cubic B-splines that continue as lines beyond the ends."""
    inside = x.clip(knots[0], knots[-1])
    splines = BSpline.values(inside, knots, 3, order)
    if order > 1:
        splines[:, (x < knots[0]) | (x >= knots[-1])] = 0.0
    elif order == 0 and len(beyond := np.flatnonzero(inside != x)):
        splines[:, beyond] += BSpline.values(inside[beyond], knots, 3, 1) * (x - inside)[beyond]
    return splines


class NaturalSpline(Basis):
    @staticmethod
    def values(x: Floats, state: Floats, degree: int, order: int) -> Floats:
        return _natural_combinations(state.tobytes()) @ continued(x, state, order)

    @staticmethod
    def pieces(state: Floats) -> tuple[Floats, Floats]:
        return state, np.array([state[0], *state])

    @classmethod
    def knots(cls, state: Floats) -> Floats:
        return state[1:-1]

    @classmethod
    def coefficients(cls, state: Floats, degree: int, order: int) -> Floats:
        coefficients = super().coefficients(state, degree, order)
        coefficients[:, :2, max(2 - order, 0) : max(3 - order, 0)] = (
            0.0  # no bend at the first knot
        )
        coefficients[:, 0, max(2 - order, 0) :] = (
            0.0  # the line shares its point with the next piece
        )
        return coefficients


@register_term("spline")
class Spline(Term):
    in_batches = True

    def __init__(
        self,
        x: sympy.Expr,
        knots: Any = 4,
        degree: Any = 3,
        *,
        natural: Any = False,
        spacing: Any = "quantile",
        boundary: Any = None,
    ) -> None:
        self.inputs = (x,)
        self.knots = Knots(knots, spacing)
        self.degree = whole(degree, "degree", 1)
        self.natural = flag(natural, "natural")
        self.width = self.knots.count + self.degree
        self.ends = None
        self.full, self.completes = False, "alone"
        if self.natural and self.degree != 3:
            raise ValueError("A natural spline is cubic. Leave out degree.")
        if boundary is not None:
            self.ends = ends_of(boundary, "[0, 14]")

    def learn(self, x: Floats) -> dict[str, Any]:
        knots = self.knots.learn(x, self.ends)
        return {"knots": np.delete(knots, 1) if knots[1] == knots[0] else knots}

    def columns(self, x: sympy.Expr, knots: sympy.Tuple) -> list[sympy.Expr]:
        if self.natural:
            columns = NaturalSpline.members(x, knots, 3, len(knots) - 1)
        else:
            columns = BSpline.members(x, knots, self.degree, len(knots) - 1 + self.degree)[1:]
        return [self.constant(x, knots), *columns] if self.full else columns

    def constant(self, x: sympy.Expr, knots: sympy.Tuple) -> sympy.Expr:
        return sympy.S.One if self.natural else BSpline(x, knots, self.degree, 0, 0)

    def _as_in_r(
        self, x: sympy.Expr, df: Any, knots: Any, degree: Any, natural: bool, full: Any, others: Any
    ) -> None:
        """`df` counts columns, and `knots` are always places."""
        full = flag(others.pop("include_intercept", full), "intercept")
        boundary = others.pop("Boundary.knots", None)
        if {"lower_bound", "upper_bound"} <= others.keys():
            boundary = [others.pop("lower_bound"), others.pop("upper_bound")]
        if others:
            raise ValueError(
                f"It has no option {next(iter(others))!r}. Its options are df, knots, "
                f"{'degree, ' * (not natural)}intercept, and Boundary.knots or both "
                "lower_bound and upper_bound."
            )
        least = (1 if natural else whole(degree, "degree", 1)) + full
        count = 0 if df is None else whole(df, "df", least) - least
        places = knots if knots is None or isinstance(knots, list) else [knots]
        if places is not None and df is not None and len(places) != count:
            raise ValueError(f"df={df} means {count} knots, but {len(places)} are given.")
        placed = count if places is None else places
        Spline.__init__(self, x, placed, degree, natural=natural, boundary=boundary)
        if full:
            self.full, self.completes = True, "never"


@register_term("bs")
class RSpline(Spline):
    def __init__(
        self,
        x: sympy.Expr,
        df: Any = None,
        knots: Any = None,
        degree: Any = 3,
        intercept: Any = False,
        **others: Any,
    ) -> None:
        self._as_in_r(x, df, knots, degree, False, intercept, others)


@register_term("ns")
class RNaturalSpline(Spline):
    def __init__(
        self,
        x: sympy.Expr,
        df: Any = None,
        knots: Any = None,
        intercept: Any = False,
        **others: Any,
    ) -> None:
        self._as_in_r(x, df, knots, 3, True, intercept, others)

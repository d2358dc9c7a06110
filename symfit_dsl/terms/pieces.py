"""A constant, or a free polynomial, on each interval (a, b]. The outer two are open-ended."""

import math
from typing import Any

import numpy as np
import sympy

from symfit_dsl.arrays import Floats
from symfit_dsl.terms.base import Term, register_term, whole
from symfit_dsl.terms.basis import Basis, Knots, interval_of, scatter


class Pieces(Basis):
    """On each interval in turn, the powers of the distance from its upper end."""

    closed_right = True

    @staticmethod
    def values(x: Floats, state: Floats, degree: int, order: int) -> Floats:
        interval = interval_of(x, state[:-1], closed_right=True)
        distance = x - state[interval]
        powers = np.zeros((degree + 1, len(x)))
        power = 1.0 + 0.0 * distance  # NaN stays NaN
        for k in range(order, degree + 1):
            powers[k] = math.perm(k, order) * power
            power = power * distance
        return scatter(powers, interval * (degree + 1), len(state) * (degree + 1))

    @staticmethod
    def pieces(state: Floats) -> tuple[Floats, Floats]:
        return state[:-1], state


@register_term("piecewise")
class Piecewise(Term):
    completes = "always"
    in_batches = True

    def __init__(
        self, x: sympy.Expr, knots: Any = 4, degree: Any = 1, *, spacing: Any = "quantile"
    ) -> None:
        self.inputs = (x,)
        self.knots = Knots(knots, spacing)
        self.degree = whole(degree, "degree", 0)
        self.width = (self.knots.count + 1) * (self.degree + 1)

    def learn(self, x: Floats) -> dict[str, Any]:
        low, *ends = self.knots.learn(x)
        if self.degree and ends[0] == low:  # an interval of one value has a level but no slope
            del ends[0]
        if len(ends) == 1 and not self.degree:
            raise ValueError("No knot lies below the largest value, so there is no step.")
        return {"ends": ends}

    def columns(self, x: sympy.Expr, ends: sympy.Tuple) -> list[sympy.Expr]:
        return Pieces.members(x, ends, self.degree, len(ends) * (self.degree + 1))[1:]

    def constant(self, x: sympy.Expr, ends: sympy.Tuple) -> sympy.Expr:
        return Pieces(x, ends, self.degree, 0, 0)


@register_term("step")
class Step(Piecewise):
    def __init__(self, x: sympy.Expr, knots: Any = 4, *, spacing: Any = "quantile") -> None:
        super().__init__(x, knots, 0, spacing=spacing)

"""Sine and cosine pairs."""

import math
from collections.abc import Sequence
from typing import Any

import sympy

from symfit_dsl.terms.base import Term, number, register_term, whole
from symfit_dsl.terms.elementary import PI, Cos, Sin, scaled


@register_term("fourier")
class Fourier(Term):
    def __init__(self, t: sympy.Expr, order: Any, period: Any = 2 * math.pi) -> None:
        self.inputs = (t,)
        self.order = whole(order, "order", 1)
        self.period = number(period, "period", above=0)
        self.width = 2 * self.order

    def columns(self, t: sympy.Expr) -> list[sympy.Expr]:
        turn = (
            sympy.S.One
            if self.period == 2 * math.pi
            else 2 * PI / sympy.Rational(repr(self.period))
        )
        angles = [
            scaled(k * turn, t) if turn == 1 else k * turn * t for k in range(1, self.order + 1)
        ]
        return [wave(angle) for angle in angles for wave in (Sin, Cos)]

    def names(self, call: str, inputs: Sequence[str], count: int) -> Sequence[str]:
        return [f"{call}[{wave}{k + 1}]" for k in range(self.order) for wave in ("sin", "cos")]

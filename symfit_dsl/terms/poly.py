"""Polynomials: raw powers, or R's orthogonal columns.

The monic polynomials that are orthogonal over the fitted rows obey

    P_{k+1} = (x - a_k)·P_k - b_k²·P_{k-1},    a_k = Σx·P_k² / ΣP_k²,    b_k = ‖P_k‖ / ‖P_{k-1}‖.

Divided by their norms they are R's columns, with b_0 = √n.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import sympy

from symfit_dsl.arrays import Floats
from symfit_dsl.terms import statistics
from symfit_dsl.terms.base import Term, flag, register_term, whole
from symfit_dsl.terms.basis import Basis


class Orthogonal(Basis):
    """The state is a_0 … a_{d-1}, then b_0 … b_d."""

    @staticmethod
    def values(x: Floats, state: Floats, degree: int, order: int) -> Floats:
        a, b = state[:degree], state[degree:]
        lower = np.zeros((degree + 1, len(x)))
        for derivative in range(order + 1):
            rows = np.zeros_like(lower)
            rows[0] = 0.0 if derivative else 1 / b[0]
            for k in range(degree):
                rest = derivative * lower[k] - b[k] * rows[k - 1] if k else derivative * lower[0]
                rows[k + 1] = ((x - a[k]) * rows[k] + rest) / b[k + 1]
            lower = rows
        return lower

    @staticmethod
    def pieces(state: Floats) -> tuple[Floats, Floats]:
        return state[:0], state[:1]


def _recurrence(x: Floats, degree: int) -> Floats:
    if (distinct := statistics.distinct_count(x, degree + 1)) <= degree:
        raise ValueError(f"Degree {degree} needs more than the {distinct} distinct values here.")
    a, b = [], [math.sqrt(len(x))]
    x, weights = statistics.with_moments_of(x, 2 * degree)
    before = np.zeros(len(x))
    current = np.full(len(x), 1 / b[0]) if weights is None else np.sqrt(weights) / b[0]
    for _ in range(degree):
        a.append(float((x * current) @ current))
        following = (x - a[-1]) * current - b[-1] * before
        b.append(float(np.linalg.norm(following)))
        before, current = current, following / b[-1]
    return np.array(a + b)


def _exponents(count: int, degree: int) -> Iterator[dict[int, int]]:
    """Each monomial as input → power, with the first input varying fastest, as in R."""
    for last in range(count):
        for power in range(1, degree + 1):
            yield {last: power}
            if power < degree:
                yield from ({**rest, last: power} for rest in _exponents(last, degree - power))


@register_term("poly", "polym")
class Polynomial(Term):
    in_batches = True

    def __init__(self, *inputs: Any, degree: Any = None, raw: Any = True) -> None:
        if degree is None and inputs and not isinstance(inputs[-1], sympy.Basic):
            inputs, degree = inputs[:-1], inputs[-1]
        if degree is None or not inputs:
            raise ValueError("Give an input and a degree, as in poly(x, 2).")
        self.inputs = inputs
        self.degree = whole(degree, "The degree", 1)
        self.raw = flag(raw, "raw")
        self.width = math.comb(len(inputs) + min(self.degree, 10**6), len(inputs)) - 1

    def learn(self, *values: Floats) -> dict[str, Any]:
        return (
            {} if self.raw else {f"r{i}": _recurrence(x, self.degree) for i, x in enumerate(values)}
        )

    def columns(self, *inputs: sympy.Expr, **state: sympy.Tuple) -> list[sympy.Expr]:
        def power(i: int, k: int) -> sympy.Expr:
            x = inputs[i]
            return x**k if self.raw else Orthogonal(x, state[f"r{i}"], self.degree, 0, k)

        monomials = _exponents(len(inputs), self.degree)
        return [sympy.Mul(*(power(i, k) for i, k in powers.items())) for powers in monomials]

    def names(self, call: str, inputs: Sequence[str], count: int) -> Sequence[str]:
        if not self.raw:
            return super().names(call, inputs, count)
        return [
            ":".join(inputs[i] + (f"^{k}" if k > 1 else "") for i, k in powers.items())
            for powers in _exponents(len(inputs), self.degree)
        ]

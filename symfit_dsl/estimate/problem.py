"""A model's weighted residuals on a sample, linearised and reduced at any coefficients."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.compiler.curve import Curve
from symfit_dsl.estimate.sample import Sample
from symfit_dsl.solvers.descent import FINAL_OFFSET, Descent
from symfit_dsl.solvers.reduction import fold, triangle_of
from symfit_dsl.solvers.smoothness import penalised
from symfit_dsl.solvers.triangle import Triangle


class Problem:
    """`balance` weighs the responses against each other, and `bounds` are on the coefficients.
    With a `penalty`, each coefficient times its weight is a further residual."""

    def __init__(
        self,
        curves: Sequence[Curve],
        state: Floats,
        sample: Sample,
        balance: Floats,
        bounds: tuple[Floats, Floats] | None = None,
        penalty: Floats | None = None,
    ) -> None:
        self.curves, self.state, self.sample = curves, state, sample
        self.balance, self.bounds, self.penalty = balance, bounds, penalty
        self._guard = False

    def on(
        self,
        sample: Sample | None = None,
        balance: Floats | None = None,
        penalty: Floats | None = None,
    ) -> "Problem":
        """The same model on other rows, or with its responses or coefficients weighed otherwise."""
        balance = self.balance if balance is None else balance
        penalty = self.penalty if penalty is None else penalty
        return Problem(
            self.curves, self.state, sample or self.sample, balance, self.bounds, penalty
        )

    def holding(self, held: Array, at: Floats) -> "Problem":
        """The same, with the `held` coefficients fixed at these values."""
        low, high = self.bounds or (-np.inf, np.inf)
        bounds = np.where(held, at, low), np.where(held, at, high)
        return Problem(self.curves, self.state, self.sample, self.balance, bounds, self.penalty)

    def fixed(self, size: int) -> Array:
        """Whether the bounds of each coefficient are equal."""
        return np.equal(*self.bounds) if self.bounds else np.zeros(size, dtype=bool)

    def squares(self, values: Floats) -> Any:
        """The balanced sum of squares of a row for each response."""
        return self.balance.dot(np.vecdot(values, values))

    def descent(
        self, bounds: tuple[Floats, Floats] | None = None, final_offset: float = FINAL_OFFSET
    ) -> Descent:
        squares = self.sample.squares
        count, size = self.sample.count * len(squares), math.sqrt(self.balance.dot(squares))
        return Descent(self.reduce, count, size, bounds or self.bounds, final_offset)

    def reduce(self, coefficients: Floats) -> Any:
        is_one = len(self.curves) == 1
        reduced = self.reduce_one(0, coefficients) if is_one else self._stacked(coefficients)
        return reduced if self.penalty is None else penalised(reduced, self.penalty, coefficients)

    def _stacked(self, coefficients: Floats) -> Triangle:
        size = len(coefficients)
        stacked = []
        for k, curve in enumerate(self.curves):
            rows = np.zeros((curve.width + 1, size + 1))
            rows[:, [*curve.positions, size]] = self.reduce_one(k, coefficients).matrix
            stacked.append(math.sqrt(self.balance[k]) * rows)
        return Triangle(triangle_of(np.vstack(stacked)), size)

    def reduce_one(self, response: int, coefficients: Floats) -> Any:
        """Guards cost time, so they are used only once they have been seen to be needed."""
        reduced = self._reduce(response, coefficients, self._guard)
        if self._guard or reduced.is_finite:
            return reduced
        reduced = self._reduce(response, coefficients, True)
        self._guard = reduced.is_finite
        return reduced

    def _reduce(self, response: int, coefficients: Floats, guard: bool) -> Any:
        curve, sample = self.curves[response], self.sample
        if type(sample) is Sample and sample.weights is None and not curve.is_grouped:
            # This makes no array as long as the rows, so parts would only cost time.
            return _reduce_part(curve, self.state, response, coefficients, guard, sample)
        work = functools.partial(_reduce_part, curve, self.state, response, coefficients, guard)
        return sample.fold(work, _merged)


def _merged(first: Any, second: Any) -> Any:
    return first.merge(second)


def _reduce_part(
    curve: Curve, state: Floats, response: int, coefficients: Floats, guard: bool, sample: Sample
) -> Any:
    observed, roots = sample.observed[response], sample.roots
    roots = roots if roots is None or roots.ndim == 1 else roots[response]

    def subtract(block: slice, out: Floats) -> None:
        np.subtract(observed[block], out[-1], out=out[-1])
        if roots is not None:
            out *= roots[block]

    def fill(block: slice, out: Floats) -> None:
        curve.fill(sample.rows.block(block), state, coefficients, out, guard)
        subtract(block, out)

    if not curve.is_grouped:
        curve.compile(guard)
        return Triangle(fold(fill, len(observed), curve.width + 1), curve.width)
    from symfit_dsl.solvers.arrow import Arrow

    columns = curve.matrix(sample.rows, state, coefficients, guard)
    subtract(slice(None), columns)
    assert curve.slot is not None
    return Arrow(columns, sample.rows.inputs[curve.slot], curve.positions, curve.local)

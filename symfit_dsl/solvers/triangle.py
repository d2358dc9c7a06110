"""What is read from the triangle of [J r]:

    ⎡ R  z ⎤    the Gauss-Newton step solves R·δ = z and would lower the residual sum by ‖z‖²,
    ⎣ 0  ρ ⎦    leaving ρ². The covariance is σ²·R⁻¹R⁻ᵀ.

|R_jj| is the distance of column j from those before it. Beside the column's own length, that is a
test of rank that no choice of units can sway.
"""

import functools
import math
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.solvers.reduction import merge

RANK_TOLERANCE = 1e-10


class Triangle:
    """`size` counts the columns of J. Any further ones are targets; r is the first of them."""

    def __init__(self, matrix: Floats, size: int) -> None:
        self.matrix = matrix
        self.size = size
        self.upper, self.target = matrix[:size, :size], matrix[:size, size]
        self.explained, rho = float(self.target.dot(self.target)), matrix.item(size, size)
        self.unexplained: float = rho * rho
        self.is_finite = math.isfinite(np.add.reduce(matrix, None))

    @functools.cached_property
    def norms(self) -> Floats:
        """The length of each column of J."""
        norms: Floats = np.hypot.reduce(self.upper, initial=0.0)
        return norms

    @property
    def gradient(self) -> Floats:
        """Jᵀr, the direction in which the residual sum falls."""
        gradient: Floats = self.target @ self.upper
        return gradient

    def steps(self) -> Floats:
        """A column for each target. They are NaN if R is singular."""
        if not self.size:
            return self.matrix[:0]
        steps, singular = lapack.dtrtrs(self.upper, self.matrix[: self.size, self.size :])
        return np.full_like(steps, np.nan) if singular else np.asarray(steps)

    def step(self) -> Floats:
        return self.steps()[:, 0]

    def inverse(self) -> Any:
        return lapack.dtrtri(self.upper)[0] if self.size else self.upper

    def damped(self, diagonal: Floats, held: Array | None = None) -> Self:
        """The problem with a row added for each of `diagonal`, and the `held` columns emptied."""
        matrix = self.matrix
        added = np.zeros_like(matrix)
        np.fill_diagonal(added[: self.size], diagonal)
        if held is not None:
            matrix = matrix.copy()
            matrix[:, : self.size][:, held] = 0.0
        return type(self)(merge(matrix, added), self.size)

    def merge(self, other: Self) -> Self:
        """Of the rows of both."""
        return type(self)(merge(self.matrix, other.matrix), self.size)

    def dependent(self) -> Array:
        """Whether each column is a combination of those before it."""
        floor = RANK_TOLERANCE * self.norms
        dependent: Array = abs(self.matrix.diagonal()[: self.size]) <= floor
        if not dependent.any():
            return dependent
        # Pivots after a dependent column mean nothing, so sweep on from it, skipping each such one.
        work, rank = self.upper.copy(), int(dependent.argmax())
        for j in range(rank, self.size):
            column = work[rank : j + 1, j]
            length = np.hypot.reduce(column, initial=0.0)
            dependent[j] = length <= floor[j]
            if not dependent[j]:
                mirror = column / length
                mirror[0] += np.copysign(1.0, mirror[0])
                rest = work[rank : j + 1, j + 1 :]
                rest -= np.outer(mirror / abs(mirror[0]), mirror @ rest)
                rank += 1
        return dependent


def without(reduced: Any, held: Array) -> Any:
    """The problem in which the `held` coefficients do not move."""
    return reduced.damped(held.astype(float), held) if held.any() else reduced

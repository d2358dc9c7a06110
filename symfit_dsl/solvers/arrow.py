"""The triangle of a problem in which most coefficients each touch the rows of one group.

With each group's local columns first, R is an arrow:

    ⎡ R₁        C₁ ⎤
    ⎢    R₂     C₂ ⎥      Gram-Schmidt within all the groups at once gives every R_g and C_g. What
    ⎢       ⋱   ⋮  ⎥      it leaves of the shared columns and of r folds into the small triangle S.
    ⎣           S  ⎦      Time and memory are linear in the number of groups.

It offers what `Triangle` does, with coefficients in the model's own order.
"""

import functools
from typing import Any

import numpy as np
import scipy.sparse

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.solvers.reduction import fold, merge
from symfit_dsl.solvers.triangle import RANK_TOLERANCE, Triangle


class Arrow:
    """Made from the columns of [shared, local, r] as rows, which it overwrites. `local` has the
    coefficient's position for each local column and group, or -1 if there is none."""

    def __init__(
        self,
        columns: Floats,
        groups: Array,
        shared: Array,
        local: Array,
        rest: Floats | None = None,
    ) -> None:
        self.shared, self.local, self.exists = shared, local, local >= 0
        self.size = len(shared) + int(self.exists.sum())
        first, (count, levels) = len(shared), local.shape
        groups = groups.astype(np.intp, copy=False)

        def sums(values: Floats) -> Array:
            return np.bincount(groups, values, levels)

        columns[first:-1] *= self.exists.take(groups, axis=1)
        local_norms = np.sqrt([sums(np.square(column)) for column in columns[first:-1]])
        self.blocks = np.zeros((count, len(columns), levels))  # by row of R_g, column and group
        for i in range(count):
            pivot = columns[first + i]
            length = np.sqrt(sums(np.square(pivot)))
            length[length <= RANK_TOLERANCE * local_norms[i]] = 0.0
            pivot *= np.divide(1.0, length, out=np.zeros(levels), where=length > 0).take(groups)
            self.blocks[i, first + i] = length
            for j in (*range(first), *range(first + i + 1, len(columns))):
                self.blocks[i, j] = sums(pivot * columns[j])
                columns[j] -= pivot * self.blocks[i, j].take(groups)
        outside = [*range(first), -1]
        corner = fold(
            lambda rows, out: np.copyto(out, columns[outside, rows]), len(groups), first + 1
        )
        self.corner = Triangle(corner if rest is None else merge(corner, rest), first)
        self.corner.norms = np.hypot(
            self.corner.norms, np.linalg.norm(self.blocks[:, :first], axis=(0, 2))
        )
        self.norms = self._ordered(self.corner.norms, local_norms)

    def _ordered(self, shared: Array, local: Array) -> Array:
        ordered = np.empty(self.size, dtype=local.dtype)
        ordered[self.shared], ordered[self.local[self.exists]] = shared, local[self.exists]
        return ordered

    def _by_group(self, values: Array) -> Array:
        """Of the local coefficients. One that does not exist has zero."""
        return np.where(self.exists, values[self.local], values.dtype.type(0))

    @property
    def is_finite(self) -> bool:
        return self.corner.is_finite and bool(np.isfinite(self.blocks).all())

    @property
    def explained(self) -> float:
        return self.corner.explained + float(np.square(self.blocks[:, -1]).sum())

    @property
    def unexplained(self) -> float:
        return self.corner.unexplained

    @property
    def target(self) -> Floats:
        return self._ordered(self.corner.target, self.blocks[:, -1])

    @property
    def gradient(self) -> Floats:
        products = np.einsum("ijg,ig->jg", self.blocks[:, :-1], self.blocks[:, -1])
        first = len(self.shared)
        return self._ordered(self.corner.gradient + products[:first].sum(axis=1), products[first:])

    def _solve_groups(self, right: Floats) -> Floats:
        """R_g⁻¹ times `right`, which is by row, column and group."""
        square, solved = self.blocks[:, len(self.shared) : -1], right.copy()
        for i in reversed(range(len(square))):
            solved[i] -= np.einsum("jg,jkg->kg", square[i, i + 1 :], solved[i + 1 :])
            solved[i] /= np.where(self.exists[i], square[i, i], np.inf)
        return solved

    def step(self) -> Floats:
        shared = self.corner.step()
        right = self.blocks[:, -1] - np.einsum("ijg,j->ig", self.blocks[:, : len(shared)], shared)
        return self._ordered(shared, self._solve_groups(right[:, None])[:, 0])

    def _sparse(self, blocks: Floats, corner: Floats) -> Any:
        """A matrix of R's shape, from the groups' rows and the shared corner."""
        first, levels = len(self.shared), self.local.shape[1]
        places = np.vstack([np.repeat(self.shared[:, None], levels, axis=1), self.local])
        rows, columns = np.broadcast_arrays(self.local[:, None], places[None])
        kept = (rows >= 0) & (columns >= 0)
        rows = np.concatenate([rows[kept], np.repeat(self.shared, first)])
        columns = np.concatenate([columns[kept], np.tile(self.shared, first)])
        values = np.concatenate([blocks[kept], corner.ravel()])
        return scipy.sparse.csr_array((values, (rows, columns)), shape=(self.size, self.size))

    @functools.cached_property
    def upper(self) -> Floats:
        """As a dense array, for solvers that need one."""
        return np.asarray(self._sparse(self.blocks[:, :-1], self.corner.upper).toarray())

    def inverse(self) -> Any:
        first, (count, levels) = len(self.shared), self.local.shape
        corner = self.corner.inverse()
        coupled = -np.einsum("ijg,jk->ikg", self.blocks[:, :first], corner)
        identity = np.broadcast_to(np.eye(count)[:, :, None], (count, count, levels))
        return self._sparse(self._solve_groups(np.hstack([coupled, identity])), corner)

    def damped(self, diagonal: Floats, held: Array | None = None) -> "Arrow":
        first, count = len(self.shared), len(self.local)
        rows = np.concatenate([self.blocks, np.zeros_like(self.blocks)])
        if held is not None:
            rows[:, :first][:, held[self.shared]] = 0.0
            rows[:, first:-1] *= ~self._by_group(held)
        rows[count + np.arange(count), first + np.arange(count)] = self._by_group(diagonal)
        rest = self.corner.damped(
            diagonal[self.shared], None if held is None else held[self.shared]
        )
        return self._of_rows(rows, rest.matrix)

    def merge(self, other: "Arrow") -> "Arrow":
        """Of the rows of both."""
        rest = merge(self.corner.matrix, other.corner.matrix)
        return self._of_rows(np.concatenate([self.blocks, other.blocks]), rest)

    def _of_rows(self, rows: Floats, rest: Floats) -> "Arrow":
        """From some rows for each group, laid out as `blocks` are, and a triangle of others."""
        columns = rows.transpose(1, 0, 2).reshape(rows.shape[1], -1)
        groups = np.tile(np.arange(rows.shape[2]), len(rows))
        return Arrow(columns, groups, self.shared, self.local, rest)

    def dependent(self) -> Array:
        pivots = self.blocks[:, len(self.shared) : -1].diagonal().T
        return self._ordered(self.corner.dependent(), pivots == 0)

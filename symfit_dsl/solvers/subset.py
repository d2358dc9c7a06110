"""Least squares on a subset of columns, updated as columns come and go.

Each column a_j, and the target y as one more, is held as its regression on the chosen columns:
the coefficients b_j, and the remainder e_j. The remainder of y is the residual r. Each chosen
column i also has its dual d_i, the vector in their span with d_i·a_i = 1 that is orthogonal to
the other chosen ones. With t_ij = b_ij/‖d_i‖, the residual sum

    falls by (e_j·r)² / ‖e_j‖²                              if j is added,
    rises by t_iy²                                          if i is dropped, and then
    falls by (e_j·r + t_ij·t_iy)² / (‖e_j‖² + t_ij²)        if j takes its place.

Making a change is a rank-one update. The remainders are vectors, not differences of squares, so
nearly parallel columns keep their digits. Only inner products matter, so a triangle can stand for
the rows.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from symfit_dsl.arrays import Array, Floats


@dataclass(frozen=True, eq=False)
class Subset:
    """Each array has a row for each column. One whose squared remainder is below its `least` counts
    as dependent on those chosen."""

    chosen: tuple[int, ...]
    remainders: Floats
    duals: Floats
    coefficients: Floats
    least: Floats

    @classmethod
    def of(cls, columns: Floats, least: Floats, chosen: Sequence[int]) -> "Subset":
        """From scratch, which also clears the rounding that updates have gathered."""
        if not len(chosen):
            return cls((), columns, columns[:0], np.empty((0, len(columns))), least)
        basis, triangle = np.linalg.qr(columns[list(chosen)].T)
        inverse, along = lapack.dtrtri(triangle)[0], columns @ basis
        remainders = columns - along @ basis.T
        return cls(tuple(chosen), remainders, inverse @ basis.T, inverse @ along.T, least)

    @functools.cached_property
    def rss(self) -> float:
        return float(self.remainders[-1] @ self.remainders[-1])

    @functools.cached_property
    def _squares(self) -> Floats:
        return _squared_lengths(self.remainders[:-1])

    @functools.cached_property
    def _products(self) -> Floats:
        return np.asarray(self.remainders[:-1] @ self.remainders[-1])

    @functools.cached_property
    def _spreads(self) -> Floats:
        return _squared_lengths(self.duals)

    @property
    def is_independent(self) -> bool:
        """Whether each chosen column stands clear of all the others."""
        return bool((self._spreads * self.least[list(self.chosen)] < 10).all())

    @functools.cached_property
    def gains(self) -> Floats:
        """The fall in `rss` if each column is added, or -inf if it is dependent."""
        return np.where(self._squares > self.least, self._products**2 / self._squares, -np.inf)

    @functools.cached_property
    def losses(self) -> Floats:
        """The rise in `rss` if each chosen column is dropped."""
        return self.coefficients[:, -1] ** 2 / self._spreads

    def swap_gains(self) -> Floats:
        """The net fall in `rss` if each chosen column gives way to each column."""
        along = self.coefficients / np.sqrt(self._spreads)[:, None]
        return swap_gains(self._products, self._squares, along[:, :-1], along[:, -1], self.least)

    def joint_gains(self, groups: Array) -> Floats:
        """As `gains`, for each row of column numbers added together."""
        count, width = groups.shape
        if width >= self.remainders.shape[1]:
            return np.full(count, -np.inf)
        stacked = self.remainders[np.column_stack([groups, np.full(count, -1)])]
        triangles = np.asarray(np.linalg.qr(stacked.transpose(0, 2, 1), mode="r"))[:, :width]
        clear = triangles.diagonal(axis1=1, axis2=2) ** 2 > self.least[groups]
        return np.where(clear.all(axis=1), _squared_lengths(triangles[:, :, -1]), -np.inf)

    def joint_loss(self, places: Sequence[int]) -> float:
        """As `losses`, for the chosen columns at these places dropped together."""
        triangle = np.linalg.qr(self.duals[places].T, mode="r")
        along = lapack.dtrtrs(triangle, self.coefficients[places, -1], trans=1)[0]
        return float(along @ along)

    def adding(self, column: int) -> "Subset":
        remainder, own = self.remainders[column], self.coefficients[:, column]
        dual = remainder / (remainder @ remainder)
        shares = self.remainders @ dual
        return Subset(
            (*self.chosen, column),
            _less_outer(self.remainders, shares, remainder),
            np.concatenate([self.duals - own[:, None] * dual, dual[None]]),
            np.concatenate([self.coefficients - own[:, None] * shares, shares[None]]),
            self.least,
        )

    def dropping(self, column: int) -> "Subset":
        place = self.chosen.index(column)
        others = np.arange(len(self.chosen)) != place
        dual, own, duals = self.duals[place], self.coefficients[place], self.duals[others]
        remainder = dual / (dual @ dual)
        shares = (duals @ remainder)[:, None]
        return Subset(
            self.chosen[:place] + self.chosen[place + 1 :],
            _less_outer(self.remainders, -own, remainder),
            duals - shares * dual,
            self.coefficients[others] - shares * own,
            self.least,
        )


def swap_gains(
    products: Floats, squares: Floats, along: Floats, target: Floats, least: Floats
) -> Floats:
    """From e_j·r, ‖e_j‖², t_ij and t_iy."""
    squares = squares + along**2
    gains = (products + along * target[:, None]) ** 2 / squares
    return np.where(squares > least, gains - target[:, None] ** 2, -np.inf)


def thinned(triangle: Floats, rows: int, price: float, floor: float, known: bool) -> list[int]:
    """Backward elimination: the columns of the triangle, bar its last, that are worth their price.

    That is in units of the residual variance, which is 1 if `known`, and else comes from the
    number of `rows` and a residual sum of at least `floor`.
    """
    size = len(triangle) - 1
    duals = np.ascontiguousarray(lapack.dtrtri(triangle[:size, :size])[0])
    target, rss, left = triangle[:size, size], max(triangle[-1, -1] ** 2, floor), list(range(size))
    while left:
        losses = (duals @ target) ** 2 / _squared_lengths(duals)
        weakest = int(losses.argmin())
        if not losses[weakest] < price * (1.0 if known else rss / (rows - len(left))):
            break
        rss += losses[weakest]
        dual, left[weakest] = duals[weakest].copy(), left[-1]
        duals[weakest] = duals[-1]
        duals = duals[:-1]
        left.pop()
        if left:
            blas.dger(-1 / (dual @ dual), dual, duals @ dual, a=duals.T, overwrite_a=True)
    return sorted(left)


def _squared_lengths(rows: Floats) -> Floats:
    squares: Floats = np.vecdot(rows, rows)
    return squares


def _less_outer(matrix: Floats, left: Floats, right: Floats) -> Floats:
    updated: Floats = blas.dger(-1.0, right, left, a=matrix.T).T
    return updated

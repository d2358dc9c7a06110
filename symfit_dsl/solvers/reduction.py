"""Folding the rows of a tall matrix A = [J r] into one small triangle R, with RᵀR = AᵀA.

Least squares on R is least squares on A: the same steps, residual sum and covariance. Stacked
triangles fold again, so blocks are reduced separately, on threads, and merged in order.

Householder QR is always safe. Cross-products with a Cholesky factor are three times as quick, but
lose κ²ε, where κ is the condition number once the columns are scaled. They are tried if a sample of
rows shows a small κ, and kept only if their own factor confirms it. The last columns are targets,
which J may explain almost fully; so the sample's fit of them is subtracted first and restored
after.
"""

import functools
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.linalg import lapack

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.blocks import FEWEST_ROWS, block_rows, map_runs

Fill: TypeAlias = Callable[[slice, Floats], None]
"""Stores the columns of A for some rows, each as a row of the array that it is given."""

_SAFE_CONDITION = 1e3
_SAMPLE_ROWS = 2048


def fold(fill: Fill, rows: int, width: int, targets: int = 1) -> Floats:
    """The triangle, which is not finite if any row is not. Call it with overflow silenced."""
    if rows <= FEWEST_ROWS or rows <= block_rows(width):
        fill(slice(0, rows), columns := np.empty((width, rows)))
        return triangle_of(columns.T)
    sample = max(_SAMPLE_ROWS, 8 * width)
    if rows >= 8 * sample:
        pilot = _fold_rows(fill, slice(0, rows, rows // sample), width)
        quick = _fold_products(fill, rows, pilot, width - targets)
        if quick is not None:
            return quick

    def run(blocks: list[slice]) -> Floats:
        return functools.reduce(merge, (_fold_rows(fill, block, width) for block in blocks))

    return functools.reduce(merge, map_runs(run, rows, width))


def _fold_rows(fill: Fill, rows: slice, width: int) -> Floats:
    columns = np.empty((width, len(range(rows.start, rows.stop, rows.step or 1))))
    fill(rows, columns)
    return triangle_of(columns.T)


@functools.lru_cache(maxsize=4)
def _upper_ones(width: int) -> Array:
    return np.tri(width, dtype=float if width < 100 else bool).T


def triangle_of(matrix: Floats) -> Floats:
    """The square triangle of a matrix of any height. It may overwrite the matrix."""
    height, width = matrix.shape
    factored = lapack.dgeqrf(matrix, 32 * width, True)[0]
    if height < width:
        factored = np.vstack([factored, np.zeros((width - height, width))])
    triangle: Floats = factored[:width] * _upper_ones(width)
    return triangle


def merge(first: Floats, second: Floats) -> Floats:
    width = len(first)
    merged: Floats = lapack.dtpqrt(width, min(width, 32), first, second)[0]
    return merged


def _fold_products(fill: Fill, rows: int, pilot: Floats, count: int) -> Floats | None:
    width = len(pilot)
    if not count or not _is_safe(pilot[:count, :count]):
        return None
    guess = lapack.dtrtrs(pilot[:count, :count], pilot[:count, count:])[0]
    explained = np.abs(pilot[:count, count:]).max() > np.abs(pilot.diagonal()[count:]).min()

    def run(blocks: list[slice]) -> Floats:
        products, space = np.zeros((width, width)), np.empty(width * block_rows(width))
        for block in blocks:
            columns = space[: width * (block.stop - block.start)].reshape(width, -1)
            fill(block, columns)
            if explained:
                columns[count:] -= np.dot(guess.T, columns[:count])
            products += np.dot(columns, columns.T)
        return products

    triangle, failed = lapack.dpotrf(sum(map_runs(run, rows, width)))
    if failed or not _is_safe(triangle):
        return None
    if explained:
        triangle[:count, count:] += triangle[:count, :count] @ guess
    return np.asarray(triangle)


def _is_safe(triangle: Floats) -> bool:
    norms = np.hypot.reduce(triangle)
    if not ((norms > 1e-140) & (norms < 1e140)).all():  # squares must not overflow or underflow
        return False
    return bool(lapack.dtrcon(triangle / norms)[0] * _SAFE_CONDITION > 1)

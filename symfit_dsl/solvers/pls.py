"""Partial least squares from XᵀX and XᵀY, for many problems at once.

Each component's weights w are the direction in which what is left of X has most covariance with Y:
the first left singular vector of the deflated XᵀY. Its scores are t = X·r, where the rotation r is
w made orthogonal, under XᵀX, to the earlier rotations. These are the components of NIPALS, in the
kernel form of Dayal and MacGregor. Here each t has length 1, so X's loadings are XᵀX·r, and the
coefficients are the sum of r·(Yᵀt)ᵀ.

Once the components hold all that X can say of Y, no direction has any covariance. The column with
most variance left is then taken, which changes no fitted value.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from symfit_dsl.arrays import Floats

_ROUNDING = 1e-13
_SPENT = 1e-11  # of a column's squared length


class Component(NamedTuple):
    """Each has a row for each problem, which is zero if that problem has no more components."""

    rotation: Floats
    effects: Floats  # Yᵀt


def components(gram: Floats, cross: Floats, squares: Floats) -> Iterator[Component]:
    """`cross` is XᵀY for each problem, and `gram` is XᵀX for each, or one diagonal for all.
    `squares` are the squared lengths of X's columns, or bounds on them."""
    count, size, _ = cross.shape
    is_diagonal = gram.ndim == 1
    left = np.zeros((count, size)) + (gram if is_diagonal else gram.diagonal(axis1=1, axis2=2))
    lengths = np.sqrt(squares)[:, None]
    floor = _ROUNDING * lengths * np.abs(cross / lengths).max(axis=1, keepdims=True)
    rotations = loadings = np.zeros((count, 0, size))
    for _ in range(size):
        is_open = left > _SPENT * squares
        rotation = _direction(np.where(np.abs(cross) > floor, cross, 0.0))
        if (idle := ~rotation.any(axis=1)).any():
            rotation[idle, (left * is_open)[idle].argmax(axis=1)] = 1.0
        for _ in range(2):  # once leaves rounding errors that grow
            rotation -= ((loadings @ rotation[:, :, None]).mT @ rotations)[:, 0]
        loading = gram * rotation if is_diagonal else (gram @ rotation[:, :, None])[:, :, 0]
        square = np.vecdot(rotation, loading)
        is_real = is_open.any(axis=1) & (square > _ROUNDING * (np.square(rotation) @ squares))
        scale = np.where(is_real, square, np.inf)[:, None] ** -0.5
        rotation, loading = rotation * scale, loading * scale
        effects = (rotation[:, None] @ cross)[:, 0]
        yield Component(rotation, effects)
        cross = cross - loading[:, :, None] * effects[:, None]
        left -= np.square(loading)
        rotations = np.concatenate([rotations, rotation[:, None]], axis=1)
        loadings = np.concatenate([loadings, loading[:, None]], axis=1)


def _direction(cross: Floats) -> Floats:
    """The first left singular vector of each matrix, at any length."""
    cross = cross / np.maximum(np.abs(cross).max(axis=(1, 2), keepdims=True), 1e-300)
    if cross.shape[2] > 1:
        cross = cross @ np.linalg.eigh(cross.mT @ cross)[1][:, :, -1:]
    return np.asarray(cross[:, :, 0])

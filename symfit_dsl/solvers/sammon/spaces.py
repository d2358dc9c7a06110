"""What is mapped: rows with distances between them, in an order that the data alone decide."""

from typing import Any

import numpy as np
import scipy.linalg
from scipy.spatial.distance import cdist

from symfit_dsl.arrays import Array, Floats, Selection

_WIDE = 24  # columns, beyond which a matrix product is quicker than differences
_FLAT = 1e-13  # of the first axis: any that is smaller is only rounding


class Space:
    """`masses` count the copies of each row, and `index` has the row for each of the caller's."""

    masses: Floats
    index: Array

    def between(self, rows: Array, others: Array) -> Floats:
        """A new array of distances."""
        raise NotImplementedError

    def paired(self, rows: Array, others: Array) -> Floats:
        """The distance of each row from its own other."""
        raise NotImplementedError

    def principal(self, rows: Array, dims: int) -> Floats:
        """Those rows on the first principal axes."""
        raise NotImplementedError

    def exact(self, dims: int) -> Floats | None:
        """A map without stress, if one is known."""
        return None


class Points(Space):
    """The distinct rows of a table, centred and in the order of their first principal component."""

    def __init__(self, distinct: Floats, index: Array) -> None:
        masses = np.bincount(index).astype(float)
        centred = distinct - masses @ distinct / len(index)
        _, sizes, axes = np.linalg.svd(_short(centred * np.sqrt(masses)[:, None]), False)
        self.axes = signed(axes[sizes > _FLAT * sizes[0]].T)
        order = np.argsort(centred @ self.axes[:, 0], kind="stable")
        self.values, self.masses = centred[order], masses[order]
        self.index = _inverse(order)[index]

    def between(self, rows: Array, others: Array) -> Floats:
        return distances(self.values[rows], self.values[others])

    def paired(self, rows: Array, others: Array) -> Floats:
        return np.asarray(np.linalg.norm(self.values[rows] - self.values[others], axis=1))

    def principal(self, rows: Selection, dims: int) -> Floats:
        return _padded(self.values[rows] @ self.axes[:, :dims], dims)

    def exact(self, dims: int) -> Floats | None:
        return self.principal(slice(None), dims) if self.axes.shape[1] <= dims else None


class Matrix(Space):
    """Given distances, which need not be those of any points."""

    def __init__(self, given: Floats) -> None:
        remoteness = given.sum(axis=1)
        self._given, self._order = given, np.lexsort([remoteness, given[remoteness.argmax()]])
        self.masses, self.index = np.ones(len(given)), _inverse(self._order)

    def between(self, rows: Array, others: Array) -> Floats:
        return self._given.take(self._order[rows], axis=0).take(self._order[others], axis=1)

    def paired(self, rows: Array, others: Array) -> Floats:
        return self._given[self._order[rows], self._order[others]]

    def principal(self, rows: Array, dims: int) -> Floats:
        """Classical scaling: the eigenvectors of the doubly centred squares."""
        products = -(self.between(rows, rows) ** 2) / 2
        products -= products.mean(axis=0)
        products -= products.mean(axis=1, keepdims=True)
        sizes, axes = scipy.linalg.eigh(products, check_finite=False)
        sizes, axes = sizes[::-1][:dims], axes[:, ::-1][:, :dims]
        return _padded(signed(axes) * np.sqrt(sizes * (sizes > _FLAT * sizes[0])), dims)


def distinct_rows(values: Floats) -> tuple[Floats, Array]:
    """The distinct rows in sorted order, and which of them each row is."""
    order = values[:, 0].argsort()
    if not (is_new := np.diff(values[order, 0]) != 0).all():
        order = np.lexsort(values.T[::-1])
        is_new = np.diff(values[order], axis=0).any(axis=1)
    is_new = np.append(True, is_new)
    return values[order[is_new]], (is_new.cumsum() - 1)[_inverse(order)]


def sample(masses: Floats, most: int) -> tuple[Array, Floats]:
    """Up to that many rows, evenly spaced by mass, and the mass that each stands for."""
    if len(masses) <= most:
        return np.arange(len(masses)), masses
    # A row that outweighs the spacing is taken once, and leaves its other turns to the rest.
    heaviest = np.sort(masses)[::-1][:most]
    spacings = (masses.sum() - heaviest.cumsum() + heaviest) / np.arange(most, 0, -1)
    spacing = spacings[np.argmax(heaviest <= spacings)]
    turns = np.minimum(masses / spacing, 1.0).cumsum()
    rows = np.unique(turns.searchsorted(np.arange(most) + 0.499))
    return rows, np.maximum(masses[rows], spacing)


def distances(rows: Floats, others: Floats) -> Floats:
    if rows.shape[1] <= _WIDE:
        return np.asarray(cdist(rows, others))
    lengths = np.einsum("ij,ij->i", rows, rows)[:, None] + np.einsum("ij,ij->i", others, others)
    squares = lengths + (-2 * rows) @ others.T
    close = squares <= 1e-6 * lengths  # where that sum has cancelled most of its digits
    for i in np.flatnonzero(close.any(axis=1)):
        squares[i, close[i]] = cdist(rows[i, None], others[close[i]], "sqeuclidean")[0]
    return np.asarray(np.sqrt(squares, out=squares))


def signed(axes: Floats) -> Floats:
    """Each column turned so that its first large entry is positive."""
    sizes = np.abs(axes)
    leading = (sizes >= 0.499 * sizes.max(axis=0)).argmax(axis=0)
    return np.asarray(axes * np.copysign(1.0, axes[leading, np.arange(axes.shape[1])]))


def _short(rows: Floats) -> Any:
    """A matrix with the same cross-products, and no more rows than columns if that saves time."""
    return np.linalg.qr(rows, mode="r") if len(rows) > max(200, 2 * rows.shape[1]) else rows


def _padded(coordinates: Floats, dims: int) -> Floats:
    padded = np.zeros((len(coordinates), dims))
    padded[:, : coordinates.shape[1]] = coordinates
    return padded


def _inverse(order: Array) -> Array:
    inverse = np.empty_like(order)
    inverse[order] = np.arange(len(order))
    return inverse

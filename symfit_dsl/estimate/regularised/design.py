"""The problem that every regulariser sees: centred, perhaps scaled, columns Z and responses Y.

Penalties and components belong to the columns X as the formula has them. The rows are read in the
working columns W = X·T, so Z = (W - means)·T⁻¹ / scales. Only factors of Z and Y are kept.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from symfit_dsl.arrays import EPSILON, Floats
from symfit_dsl.compiler.model import Model
from symfit_dsl.errors import DataError, IdentifiabilityError, listed
from symfit_dsl.estimate.options import Options
from symfit_dsl.estimate.regularised.folds import fold_factors
from symfit_dsl.estimate.regularised.tuning import Folds
from symfit_dsl.estimate.sample import Sample

_CONSTANT = 1e-12  # a column's spread over its size
_FEWEST_TO_TUNE = 3
_SAFE_RATIO = 1e5  # of squared sizes, which is what products multiply ε by


class Axes(NamedTuple):
    """Z = U·diag(`sizes`)·`directions`ᵀ, without the sizes that are zero, and `targets` is UᵀY."""

    sizes: Floats
    directions: Floats
    targets: Floats


def axes_of(columns: Floats, responses: Floats) -> Axes:
    if 0 < 2 * len(columns) < columns.shape[1]:
        squares, left = np.linalg.eigh(columns @ columns.T)
        if 1e-200 < squares[-1] < _SAFE_RATIO * squares[0]:
            sizes, left = np.sqrt(squares[::-1]), left.T[::-1]
            return Axes(sizes, (left / sizes[:, None] @ columns).T, left @ responses)
    if len(columns) < columns.shape[1]:  # LAPACK is quicker on the tall transpose
        right, sizes, left = np.linalg.svd(columns.T, full_matrices=False)
    else:
        left, sizes, right = (each.T for each in np.linalg.svd(columns, full_matrices=False))
    rank = np.count_nonzero(sizes > 4 * max(*columns.shape, 16) * EPSILON * sizes[:1])
    return Axes(sizes[:rank], right[:, :rank], left[:rank] @ responses)


class Design:
    """`columns` and `responses` are the factors of Z and Y, and `weight` is the rows' total.
    `free` is 1 if there is an intercept, and otherwise 0: then nothing is centred."""

    def __init__(
        self, model: Model, sample: Sample, options: Options, scale: bool, folds: int
    ) -> None:
        self.model, self.sample, self.options = model, sample, options
        self.free = free = int(model.plan.predictors[0].intercept)
        self.width = width = len(model.layout.parts[0].columns)
        self.size = width - free
        self._factors, self.weight = fold_factors(
            model, sample, self.fold_count(folds), options.seed
        )
        rows = np.concatenate(self._factors)
        whole = scipy.linalg.qr(rows, mode="raw", overwrite_a=True, check_finite=False)[1]
        self.means = whole[0, 1:] / whole[0, 0] if free else np.zeros(whole.shape[1])
        self.norms = self._checked(whole[:, :width])
        self.conversion = model.layout.working.conversion.matrix(model.state)
        self._mixing = self._mixing_among_slopes()
        columns = self._in_plain_columns(whole[free:, free:width])
        lengths = np.sqrt(np.einsum("ij,ij->j", columns, columns))
        self.varies = lengths > _CONSTANT * self._in_plain_columns(self.norms[free:], abs)
        if not self.varies.any():
            raise IdentifiabilityError(
                "No column varies in the fitted rows, so none can be fitted."
            )
        self.scales = np.where(self.varies, lengths / self.weight**0.5 if scale else 1.0, np.inf)
        self.columns, self.lengths = columns / self.scales, lengths / self.scales
        responses = whole[free:, width:]
        is_real = np.hypot.reduce(responses) > 16 * EPSILON * np.hypot.reduce(whole[:, width:])
        self.responses = responses * is_real
        self.totals = np.square(self.responses).sum(axis=0)

    def fold_count(self, asked: int) -> int:
        if asked > 1 and self.sample.count < _FEWEST_TO_TUNE:
            raise IdentifiabilityError(
                f'Cross-validation needs {_FEWEST_TO_TUNE} rows or more. Give a number for "cv".'
            )
        return min(asked, self.sample.count)

    def _checked(self, columns: Floats) -> Floats:
        """The lengths of the columns, whose squares must be numbers too."""
        sizes = np.abs(columns).max(axis=0)
        for j in np.flatnonzero((sizes > 1e100) | ((sizes < 1e-100) & (sizes > 0))):
            name = self.model.parameters[j]
            raise DataError(f"{name} is near {sizes[j]:.0e}, too far from 1. Change its unit.")
        return np.asarray(np.sqrt(np.einsum("ij,ij->j", columns, columns)))

    @property
    def names(self) -> list[str]:
        """Of the columns, without the response in front."""
        part, prefix = self.model.layout.parts[0], self.model.plan.predictors[0].name
        return [c.name[len(prefix) + bool(prefix) :] for c in part.columns[self.free :]]

    def _mixing_among_slopes(self) -> Any:
        """T - I without the intercept, or None if that is zero, as it is without powers."""
        if not (self.model.layout.working.conversion.rows % self.width >= self.free).any():
            return None
        import scipy.sparse

        own = slice(self.free, self.width)
        block = self.conversion[own, own]
        return block - (np.eye if isinstance(block, np.ndarray) else scipy.sparse.eye_array)(
            self.size
        )

    def _in_plain_columns(self, matrix: Floats, bound: Any = None) -> Floats:
        """matrix·T⁻¹, or with `bound`, at least the size of its summands."""
        if self._mixing is None:
            return matrix
        return _undone(-bound(self._mixing.T) if bound else self._mixing.T, matrix.T).T

    def standardised(self, rows: Floats) -> Floats:
        """[Z, Y] from a factor, or from rows, of the working columns and responses."""
        centred = rows[:, self.free :] - rows[:, :1] * self.means
        centred[:, : self.size] = self._in_plain_columns(centred[:, : self.size]) / self.scales
        return centred

    def working(self, directions: Floats) -> Floats:
        """The coefficients of the working columns that give Z·`directions`."""
        slopes = directions / self.scales[:, None]
        slopes = slopes if self._mixing is None else _undone(self._mixing, slopes)
        return np.vstack([-self.means[: self.size] @ slopes, slopes]) if self.free else slopes

    @functools.cached_property
    def axes(self) -> Axes:
        axes = axes_of(self.columns, self.responses)
        axes.directions[~self.varies] = 0.0
        return axes

    def folds(self, directions: Floats | None = None) -> Folds:
        """With `directions`, the columns are Z times those."""
        heights = np.array([len(factor) for factor in self._factors])
        rows = np.concatenate(self._factors)
        body = self.standardised(rows)
        if directions is not None:
            body = np.hstack([body[:, : self.size] @ directions, body[:, self.size :]])
        filled = np.arange(heights.max()) < heights[:, None]
        lead, padded = np.zeros(filled.shape), np.zeros((*filled.shape, body.shape[1]))
        lead[filled], padded[filled] = rows[:, 0] * self.free, body
        return Folds(lead, padded, len(self.totals))

    def require_full_rank(self) -> None:
        if (rank := len(self.axes.sizes)) < self.size:
            raise IdentifiabilityError(
                f"With alpha=0 nothing is shrunk, and the {self.size:,} columns have rank "
                f"{rank:,}. Use an alpha above 0."
            )

    def notes(self) -> list[tuple[str, str]]:
        if self.varies.all():
            return []
        constant = [
            name for name, varies in zip(self.names, self.varies, strict=True) if not varies
        ]
        return [("Constant", f"{listed(constant)}, left with no effect")]


def _undone(mixing: Any, values: Floats) -> Floats:
    """(I + N)⁻¹·values, by substitution. Centring adds only lower powers, so that ends."""
    found = values
    for _ in range(len(values)):
        found, before = values - mixing @ found, found
        if np.array_equal(found, before, equal_nan=True):
            break
    return found

"""The least stress of all the rows at once, by SciPy's L-BFGS on the exact gradient.

For rows with masses m, and V the Laplacian of the weights m_i·m_j/D_ij,

    Σ m_i·m_j·(D_ij - d_ij)²/D_ij  =  Σ m_i·m_j·D_ij  +  tr(YᵀVY)  -  2·Σ m_i·m_j·d_ij.

With V = LLᵀ the search is over Z = LᵀY, where the middle term is ‖Z‖². That removes the stiffness
of close pairs, whose weights are huge, so near-duplicates and tight clusters cost no more steps. It
also leaves D out of the steps, which need only the map's own distances, a block at a time.

All but the last steps can be *rough*: in single precision, which is more than twice as quick.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.blocks import map_tasks, one_blas_thread

_BLOCK_CELLS = 1 << 16
_BLOCKS_IN_A_TASK = 8
_MOST_STEPS = 1000
NO_STRESS = 1e-14  # the rounding of the three terms above
_LEAST_ROUGH_STRESS, _MOST_CROWDING = 2e-3, 30  # the latter is a row's mean of size/D
_MAGNIFIED = 1e9  # SciPy's tolerance is relative only for values above 1


def own_threads() -> contextlib.AbstractContextManager[None]:
    """Holds BLAS to one thread at any size. Its triangular solves, SciPy's among them, start
    threads even for a few rows, and on a busy machine then wait far longer than they work."""
    return one_blas_thread(_BLOCK_CELLS, 1)


class Stress:
    """`closeness` is 1/D, with a zero diagonal, and `total` is Σ m_i·m_j·D_ij over the pairs."""

    def __init__(self, closeness: Floats, masses: Floats, total: float) -> None:
        self.masses, self.total = masses, total
        # V is singular, as a shift changes no distance. Adding c·mmᵀ holds the centre at zero.
        laplacian = masses.sum() ** 2 / (2 * total) - closeness
        laplacian *= masses
        laplacian *= masses[:, None]
        depths = closeness @ masses
        laplacian.flat[:: len(masses) + 1] += masses * depths
        self._crowding = depths.max() / masses.sum()
        self._root = lapack.dpotrf(laplacian.T, lower=1, overwrite_a=1, clean=0)[0]
        self._tasks = list(_tasks(len(masses)))

    def allows_rough(self, coordinates: Floats) -> bool:
        """Single precision blurs stress below about 1e-6, and distances below a thousandth of the
        map's size. So the map must have far more stress, and no tight cluster."""
        is_open = self._crowding * np.abs(coordinates).max() < _MOST_CROWDING
        return bool(is_open) and self(self.whitened(coordinates), True)[0] > _LEAST_ROUGH_STRESS

    def _each_axis(self, routine: Any, axes: Floats, transposed: bool) -> Floats:
        return np.array([routine(self._root, axis, lower=1, trans=transposed) for axis in axes])

    def inverse(self) -> Floats:
        return np.asarray(lapack.dpotrs(self._root, np.eye(len(self.masses)), lower=1)[0])

    def whitened(self, coordinates: Floats) -> Floats:
        """Z, with a row for each axis."""
        centred = coordinates - self.masses @ coordinates / self.masses.sum()
        return self._each_axis(blas.dtrmv, centred.T, transposed=True)

    def coordinates(self, whitened: Floats) -> Floats:
        return self._each_axis(blas.dtrsv, whitened, transposed=True).T.copy()

    def at(self, coordinates: Floats) -> float:
        return self(self.whitened(coordinates))[0]

    def __call__(self, whitened: Floats, rough: bool = False) -> tuple[float, Floats]:
        """The stress, and its gradient by Z. If `rough`, the stress may be off by a millionth."""
        spread, pulls = (self._rough_spread if rough else self._spread)(self.coordinates(whitened))
        gradient = whitened - self._each_axis(blas.dtrsv, pulls.T, transposed=False)
        stress = 1 + (np.vdot(whitened, whitened) - 2 * spread) / self.total
        return float(stress), gradient * (2 / self.total)

    def _spread(self, coordinates: Floats) -> tuple[float, Floats]:
        """Σ m_i·m_j·d_ij over the pairs, and its gradient."""
        masses = self.masses
        moments = np.column_stack([coordinates * masses[:, None], masses])

        def work(blocks: list[slice]) -> tuple[float, Floats]:
            spread, sums = 0.0, np.zeros_like(moments)
            for block in blocks:  # each meets the rows up to its own end, so a pair comes once
                start, stop = block.start, block.stop
                gaps = cdist(coordinates[block], coordinates[:stop])
                reach = masses[block] @ gaps
                spread += reach @ masses[:stop] - reach[block] @ masses[block] / 2
                gaps.reshape(-1)[start :: stop + 1] = np.inf
                if not gaps.min():
                    gaps[gaps == 0] = np.inf
                np.divide(1.0, gaps, out=gaps)
                sums[block] += gaps @ moments[:stop]
                if start:
                    sums[:start] += gaps[:, :start].T @ moments[block]
            return spread, sums

        spread, sums = 0.0, np.zeros_like(moments)
        for more, others in map_tasks(work, self._tasks):
            spread, sums = spread + more, sums + others
        return spread, moments[:, :-1] * sums[:, -1:] - masses[:, None] * sums[:, :-1]

    def _rough_spread(self, coordinates: Floats) -> tuple[float, Floats]:
        """As `_spread` in single precision, with the distances from a matrix product."""
        size = np.abs(coordinates).max()
        points, masses = coordinates / size, self.masses
        left, right = square_factors(points, 1e-12)
        moments = (left[:, :-1] * masses[:, None]).astype(np.float32)

        def work(blocks: list[slice]) -> Floats:
            sums = np.zeros(moments.shape)
            for block in blocks:
                start, stop = block.start, block.stop
                gaps = left[block] @ right[:, :stop]
                np.divide(1.0, np.sqrt(gaps, out=gaps), out=gaps)
                gaps.reshape(-1)[start :: stop + 1] = 0.0
                sums[block] += gaps @ moments[:stop]
                if start:
                    sums[:start] += gaps[:, :start].T @ moments[block]
            return sums

        sums = functools.reduce(np.add, map_tasks(work, self._tasks))
        pulls = (points * sums[:, -1:] - sums[:, :-1]) * masses[:, None]
        return float(np.vdot(coordinates, pulls)), pulls  # as the spread is homogeneous


def square_factors(points: Array, floor: float) -> tuple[Array, Array]:
    """Two matrices in single precision, for points of size about 1, whose product has the squared
    distances, with a little more to keep them above zero. The first is [y, 1, ‖y‖²]."""
    dims = points.shape[-1]
    left = np.ones((*points.shape[:-1], dims + 2), np.float32)
    right = left.mT.copy()
    left[..., :dims], right[..., :dims, :] = points, -2 * points.mT
    squares = np.square(points) @ np.full(dims, 1 + 1e-6, points.dtype) + floor
    left[..., -1] = right[..., dims, :] = squares
    return left, right


def _tasks(count: int) -> Iterator[list[slice]]:
    """Blocks of about equal numbers of pairs, in runs that are worth a thread."""
    blocks, start = [], 0
    while start < count:
        size = max(int(((start**2 + 4 * _BLOCK_CELLS) ** 0.5 - start) / 2), 8)
        blocks.append(slice(start, min(start + size, count)))
        start += size
    for first in range(0, len(blocks), _BLOCKS_IN_A_TASK):
        yield blocks[first : first + _BLOCKS_IN_A_TASK]


def descend(
    stress: Stress, start: Floats, tolerance: float, rough: bool = False
) -> tuple[Floats, float]:
    """Coordinates, and their stress, once a step gains less than that share of it."""
    origin = stress.whitened(start)
    first = stress(origin, rough)
    # SciPy's first step has length 1. In this unit it is the step of majorisation, which is safe.
    unit = float(np.linalg.norm(first[1])) * stress.total / 2
    if first[0] < NO_STRESS or not unit:
        return start, first[0]

    def objective(step: Floats) -> tuple[float, Floats]:
        value, gradient = (
            stress(origin + unit * step.reshape(origin.shape), rough) if step.any() else first
        )
        return value * _MAGNIFIED, gradient.ravel() * (unit * _MAGNIFIED)

    options = {"ftol": tolerance, "gtol": 0.0, "maxiter": _MOST_STEPS, "maxcor": 8}
    found = minimize(objective, np.zeros(origin.size), method="L-BFGS-B", jac=True, options=options)
    return stress.coordinates(origin + unit * found.x.reshape(origin.shape)), found.fun / _MAGNIFIED

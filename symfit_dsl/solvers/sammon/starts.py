"""A start for a small map, where a few rows that are wrongly placed together cost the most.

The principal components race against other views of the rows, and the winner then races against
shaken copies of itself. All the runners are in one array. A step is that of majorisation,
Y ← V⁻¹·∇Σ m_i·m_j·d_ij in the terms of `descent`, with momentum.
"""

import functools

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.solvers.sammon.descent import Stress, square_factors

EXTRA_AXES = 3
_MOST_RUNNERS, _MOST_POINTS, _MOST_PAIRS = 32, 1600, 60_000
_STEPS, _MOMENTUM = 10, 0.7
_SHAKES = (0.3, 0.3)  # of the map's size


def best_start(stress: Stress, principal: Floats, dims: int, rng: np.random.Generator) -> Floats:
    """`principal` has more axes than the map will."""
    count = len(principal)
    if (runners := min(_MOST_RUNNERS, _MOST_POINTS // count, _MOST_PAIRS // count**2)) < 2:
        return principal[:, :dims]
    size = np.abs(principal).max()
    views, inverse = _views(principal.shape[1], dims)[:runners], stress.inverse() * stress.masses
    inverse, masses = (inverse / size).astype(np.float32), stress.masses.astype(np.float32)
    maps, best = _race(principal / size @ views, inverse, masses)
    for shake in _SHAKES:
        shaken = maps[best] + rng.normal(0, shake * maps[best].std(), (runners, count, dims))
        # The principal components stay in, since they may be slow to come to a better end.
        maps, best = _race(np.concatenate([maps[sorted({0, best})], shaken]), inverse, masses)
    return np.asarray(maps[best].astype(float) * size)


@functools.lru_cache(maxsize=8)
def _views(axes: int, dims: int) -> Floats:
    """Projections: on the first axes, then in directions that are arbitrary but always the same."""
    turns = np.random.default_rng(0).standard_normal((_MOST_RUNNERS, axes, dims))
    return np.concatenate([np.eye(axes, dims)[None], np.linalg.qr(turns).Q])


def _race(maps: Array, inverse: Array, masses: Array) -> tuple[Array, int]:
    """The maps some steps on, and which leads. Their size is about 1, and single precision, which
    is twice as quick, is enough to choose by."""
    dims = maps.shape[-1]
    maps = before = maps.astype(np.float32)
    for step in range(_STEPS + 1):
        ahead = maps + _MOMENTUM * (maps - before) if 1 < step < _STEPS else maps
        left, right = square_factors(ahead, 1e-8)
        gaps = left @ right
        np.divide(masses, np.sqrt(gaps, out=gaps), out=gaps)
        sums = gaps @ left
        pulls = ahead * sums[..., dims, None] - sums[..., :dims]
        before, maps = maps, inverse @ pulls
    # After such a step the stress is at most 1 - tr(YᵀVY)/total.
    kept = np.einsum("vij,vij,i->v", maps, pulls, masses, dtype=float)
    return maps, int(kept.argmax())

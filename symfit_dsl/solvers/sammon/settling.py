"""A map of rows whose distances are all held at once."""

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.solvers.sammon.descent import NO_STRESS, Stress, descend
from symfit_dsl.solvers.sammon.placing import Anchors
from symfit_dsl.solvers.sammon.starts import best_start

SAME = 1e-9  # of the mean distance: rows that are closer are one row
SMALL = 300
_MOST_ROUNDS = 20
_WORTH_A_ROUGH_DESCENT = 100  # rows


def settled(distances: Floats, masses: Floats, start: Floats, dims: int) -> Floats:
    """Centred coordinates. `distances` are overwritten, and `start` may have further axes."""
    if not (total := float(masses @ distances @ masses) / 2):
        return np.zeros((len(masses), dims))
    least = SAME * 2 * total / masses.sum() ** 2
    np.fill_diagonal(distances, np.inf)
    if distances.min() <= least:
        groups, closeness, masses = _merged(distances, masses, least)
        start = start[np.unique(groups, return_index=True)[1]]
    else:
        groups, closeness = np.arange(len(masses)), np.divide(1.0, distances, out=distances)
    if len(masses) == 1:
        return np.zeros((len(groups), dims))
    stress = Stress(closeness, masses, total)
    start = start - masses @ start / masses.sum()
    if start.shape[1] > dims:
        start = _chosen(stress, closeness, start, dims)
    # The share of the stress that is worth another step, which costs the square of the rows.
    loose, fine = 1e-3 if len(masses) <= SMALL else 5e-3, min(4e-10 * len(masses) ** 2, 5e-5)
    rough = stress.allows_rough(start)
    coordinates = _untangled(stress, closeness, start, loose, rough)
    if rough and len(masses) > _WORTH_A_ROUGH_DESCENT:
        coordinates = descend(stress, coordinates, fine, rough)[0]
    return descend(stress, coordinates, fine)[0][groups]


def _chosen(stress: Stress, closeness: Floats, principal: Floats, dims: int) -> Floats:
    if (plain := stress.at(principal[:, :dims])) < NO_STRESS:
        return principal[:, :dims]
    # The rows of a regular design coincide on the axes, where no gradient would part them.
    rng = np.random.default_rng(0)
    principal = (
        principal + 1e-3 * rng.normal(size=principal.shape) / closeness.mean(axis=1)[:, None]
    )
    raced = best_start(stress, principal, dims, rng)
    return raced if stress.at(raced) < plain else principal[:, :dims]


def _untangled(
    stress: Stress, closeness: Floats, start: Floats, tolerance: float, rough: bool
) -> Floats:
    """Descend, move the rows that have a better place, and repeat while that helps."""
    coordinates, level = descend(stress, start, tolerance, rough)
    for _ in range(_MOST_ROUNDS):
        places, falls = Anchors(coordinates, stress.masses).moves(closeness)
        if falls.clip(0).sum() < (tolerance * level + NO_STRESS) * stress.total:
            break
        # Moves can spoil each other, but one alone is sure to help.
        for moved in (falls > 0, falls == falls.max()):
            trial = np.where(moved[:, None], places, coordinates)
            trial, lower = descend(stress, trial, tolerance, rough)
            if lower < level:
                break
        else:
            break
        coordinates, level = trial, lower
    return coordinates


def _merged(distances: Floats, masses: Floats, least: float) -> tuple[Array, Floats, Floats]:
    """Each row's group of rows at no distance, with the groups' mean 1/D and their masses."""
    from scipy.sparse import csgraph, csr_array

    is_same = distances <= least
    groups = csgraph.connected_components(csr_array(is_same), directed=False)[1]
    distances[is_same] = np.inf
    merged = np.bincount(groups, masses).astype(float)
    shares = csr_array((masses / merged[groups], (groups, np.arange(len(groups)))))
    closeness = shares @ (shares @ np.divide(1.0, distances, out=distances)).T
    np.fill_diagonal(closeness, 0.0)
    return groups, closeness, merged

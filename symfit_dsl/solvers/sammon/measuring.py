"""The stress of a finished map, straight from its definition."""

import numpy as np
from scipy.spatial.distance import cdist

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.blocks import map_tasks
from symfit_dsl.solvers.sammon.spaces import Space

MOST_EXACT = 10_000
_GROUP = 500
_BLOCK_CELLS = 1 << 17


def stress_of(space: Space, coordinates: Floats, exact: bool) -> float:
    """Unless `exact`, over the pairs within random groups of rows: a fair sample of all the pairs,
    in which every row has a part."""
    count = len(coordinates)
    groups = [np.arange(count)]
    if not exact:
        groups = np.array_split(np.random.default_rng(0).permutation(count), -(-count // _GROUP))
    size = max(_BLOCK_CELLS // len(groups[0]), 16)

    def sums(task: tuple[Array, int]) -> Floats:
        """Of a block of rows, with each other and with the group's earlier rows."""
        others, start = task
        rows = others[start:]
        true, errors = space.between(rows, others), cdist(coordinates[rows], coordinates[others])
        weights = space.masses[others]
        weights[start:] /= 2
        total = space.masses[rows] @ true @ weights
        errors -= true
        errors *= errors
        true[true == 0] = np.inf
        errors /= true
        return np.array([space.masses[rows] @ errors @ weights, total])

    tasks = [
        (each[: start + size], start) for each in groups for start in range(0, len(each), size)
    ]
    error, total = np.sum(list(map_tasks(sums, tasks)), axis=0)
    return float(error / total)

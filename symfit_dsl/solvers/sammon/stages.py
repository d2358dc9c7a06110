"""A map grown in stages: of a few rows, then of four times as many, and so on.

The first stage starts from principal components. Each later one places its rows among those of the
stage before, so that the costly stages start close to their end. Rows beyond the landmarks are
placed and not moved again, which takes time in proportion to their number.
"""

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.blocks import map_tasks
from symfit_dsl.progress import progress
from symfit_dsl.solvers.sammon.descent import own_threads
from symfit_dsl.solvers.sammon.placing import Anchors
from symfit_dsl.solvers.sammon.settling import SAME, SMALL, settled
from symfit_dsl.solvers.sammon.spaces import Space, sample, signed
from symfit_dsl.solvers.sammon.starts import EXTRA_AXES

_GROWTH = 4
_BLOCK_CELLS = 1 << 17


def sammon(space: Space, dims: int, landmarks: int) -> Floats:
    """Coordinates for the space's rows, centred and on their own principal axes."""
    count = len(space.masses)
    if (coordinates := space.exact(dims)) is not None:
        return coordinates
    with own_threads():
        rows, masses, coordinates = _mapped(space, min(count, landmarks), dims)
        if len(rows) < count:
            coordinates = _extended(space, rows, masses, coordinates, np.arange(count))
        coordinates = coordinates - space.masses @ coordinates / space.masses.sum()
        axes = np.linalg.eigh((coordinates.T * space.masses) @ coordinates)[1][:, ::-1]
        return signed(coordinates @ axes)


def _mapped(space: Space, size: int, dims: int) -> tuple[Array, Floats, Floats]:
    """That many rows, with their masses and coordinates."""
    rows, masses = sample(space.masses, size)
    if size <= SMALL:
        start = space.principal(rows, dims + EXTRA_AXES)
    else:
        start = _extended(space, *_mapped(space, size // _GROWTH, dims), rows)
    return rows, masses, settled(space.between(rows, rows), masses, start, dims)


def _extended(space: Space, known: Array, masses: Floats, at: Floats, rows: Array) -> Floats:
    """Coordinates for `rows`, among the `known` ones."""
    if not at.any():  # the known rows coincide, so only the distance from them means anything
        return space.between(rows, known[:1]) * np.eye(1, at.shape[1])
    anchors, size = Anchors(at, masses), max(_BLOCK_CELLS // len(known), 16)
    least = SAME * float(at.std())
    blocks = [rows[start : start + size] for start in range(0, len(rows), size)]
    placed = map_tasks(lambda block: anchors.place(space.between(block, known), least), blocks)
    return np.vstack(list(progress(placed, "Placing rows", len(blocks))))

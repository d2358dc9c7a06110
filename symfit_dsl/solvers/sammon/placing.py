"""The best place for one row among others that stay where they are.

But for a constant, a row at c has the stress

    s·‖c - g‖² - 2·F(c),    s = Σ m_j/D_j,    g = Σ (m_j/D_j)·y_j / s,    F(c) = Σ m_j·‖c - y_j‖.

It has several minima, and a descent leaves rows in the wrong ones. But F is convex, and the same
for every row. On its tangent plane h + p·c at any point, the least is at c = g + p/s, and is

    -2·(h + p·g + ‖p‖²/2s),

which bounds the row's stress from above. One matrix product tries every plane for every row.
"""

import functools

import numpy as np
from scipy.spatial.distance import cdist

from symfit_dsl.arrays import Floats

_PLANES = 160
_RINGS = (1.6, 2.4)  # of the map's radius
_STRIDES = (1.9, 1.9, 1.0)  # of the step to the least on the row's own plane; below 2 is safe
_BLOCK_ROWS = 64


class Anchors:
    """Rows that stay where they are. They are centred on their mean."""

    def __init__(self, coordinates: Floats, masses: Floats) -> None:
        self.coordinates, self.masses = coordinates, masses
        self._moments = np.column_stack([coordinates * masses[:, None], masses])
        sites = coordinates[:: -(-len(masses) // _PLANES)]
        # A row that is far from all the others in truth belongs on a ring around them.
        lengths = np.linalg.norm(sites, axis=1, keepdims=True)
        radius = np.average(_dots(coordinates, coordinates), weights=masses) ** 0.5
        radii = radius * np.resize(_RINGS, lengths.shape)
        self._sites = np.vstack([sites, sites * radii / np.where(lengths > 0, lengths, np.inf)])
        heights, self._slopes = self._tangents(self._sites)
        self._heights = heights - _dots(self._slopes, self._sites)

    @functools.cached_property
    def _triangulation(self) -> Floats:
        """Takes ‖y_j‖² - D_j² = 2·y_j·c - ‖c‖² to c. The centring removes the last term."""
        roots = np.sqrt(self.masses)[:, None]
        return np.asarray(np.linalg.pinv(self.coordinates * roots, 1e-7).T * roots / 2)

    def _tangents(self, points: Floats) -> tuple[Floats, Floats]:
        """F and its gradient at each point."""
        gaps = cdist(points, self.coordinates)
        heights = gaps @ self.masses
        if not gaps.min():
            gaps[gaps == 0] = np.inf
        sums = np.divide(1.0, gaps, out=gaps) @ self._moments
        return heights, points * sums[:, -1:] - sums[:, :-1]

    def _bowls(self, closeness: Floats) -> tuple[Floats, Floats]:
        """s, as a column, and g for each row."""
        sums = closeness @ self._moments
        return sums[:, -1:], sums[:, :-1] / sums[:, -1:]

    def _gains(self, depths: Floats, middles: Floats) -> Floats:
        """h + p·g + ‖p‖²/2s, by row and plane."""
        planes = np.vstack([self._slopes.T, self._heights, _dots(self._slopes, self._slopes)])
        return np.asarray(np.hstack([middles, np.ones_like(depths), 0.5 / depths]) @ planes)

    def place(self, distances: Floats, least: float) -> Floats:
        """Coordinates for new rows at these distances, of which any below `least` count as that."""
        # Triangulation is exact where the map is, and also reaches rows far beyond every plane.
        squares = _dots(self.coordinates, self.coordinates)
        surveyed = squares @ self._triangulation - distances**2 @ self._triangulation
        np.maximum(distances, least, out=distances)
        depths, middles = self._bowls(np.divide(1.0, distances, out=distances))
        gains = self._gains(depths, middles)
        heights, slopes = self._tangents(surveyed)
        own = heights + _dots(slopes, middles - surveyed + slopes / (2 * depths))
        is_better = gains.max(axis=1) > own
        slopes[is_better] = self._slopes[gains.argmax(axis=1)[is_better]]
        places: Floats = middles + slopes / depths
        for stride in _STRIDES:
            places += stride * (middles + self._tangents(places)[1] / depths - places)
        return places

    def moves(self, closeness: Floats) -> tuple[Floats, Floats]:
        """For each of the anchors themselves, its best place if it alone moved, and by how much
        its stress would fall at least. Its own distance is taken out of F."""
        here, masses = self.coordinates, self.masses
        depths, middles = self._bowls(closeness)
        gaps = cdist(here, self._sites)
        is_self = gaps == 0
        shares = masses[:, None] / np.where(is_self, np.inf, gaps)
        # The row's own part of a plane is u·(c - y), with u = share·(site - y).
        gains = self._gains(depths, middles)
        toward = np.hstack([middles - here, 1 / depths, -here / depths]) @ np.vstack(
            [self._sites.T, _dots(self._slopes, self._sites), self._slopes.T]
        )
        gains -= shares * (toward - _dots(here, middles - here)[:, None])
        gains += ~is_self * (masses[:, None] ** 2 / (2 * depths))
        best, rows = gains.argmax(axis=1), np.arange(len(here))
        slopes = self._slopes[best] - shares[rows, best, None] * (self._sites[best] - here)
        blocks = np.array_split(here, -(-len(here) // _BLOCK_ROWS))
        heights = np.concatenate([cdist(block, here) @ masses for block in blocks])
        now = heights - depths[:, 0] * _dots(here - middles, here - middles) / 2
        return middles + slopes / depths, 2 * masses * (gains[rows, best] - now)


def _dots(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", first, second))

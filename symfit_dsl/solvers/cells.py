"""The distinct rows of a local regression, cut into cells that are small beside any window that
reaches them, so that the kernel is nearly a polynomial across each.

The rows of a cell can then be replaced by a few Chebyshev nodes, with the loads that give every
polynomial the same sum. A window holds some hundred such sources, whatever its rows.
"""

import itertools
from collections.abc import Collection

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.terms.loess.surface import NODES, coordinates, powers, sheared
from symfit_dsl.terms.loess.windows import Windows

_FEW = {1: 16, 2: 48}  # by inputs, the rows in a cell that are cheaper as they are
_THINNEST = 1e-3  # of a box's sides. One of no length still needs nodes, for the derivative.

_GRID = -np.cos(np.pi * (np.arange(NODES) + 0.5) / NODES)
_SQUARE = np.array([_GRID.repeat(NODES), np.tile(_GRID, NODES)])
_CHEBYSHEV = np.polynomial.chebyshev.chebvander(_GRID, NODES - 1)
TO_POWERS = np.linalg.inv(np.polynomial.polynomial.polyvander(_GRID, NODES - 1))
TO_CHEBYSHEV = np.linalg.inv(_CHEBYSHEV)
_TO_ROUGH = TO_POWERS @ _CHEBYSHEV[:, :-2] @ TO_CHEBYSHEV[:-2]


class Cells:
    """Each of the `runs` of rows is a cell. The `full` ones have `boxes`, as patches do.
    Cutting reorders the `points` and `totals` in place, and `ranks` says where each was."""

    def __init__(self, windows: Windows) -> None:
        self._windows, self.points, self.totals = windows, windows.sources, windows.weights
        self.runs = [slice(0, len(self.totals))]
        self.ranks: Array | None = None
        self.full: list[int] = []
        self.boxes = np.zeros((0, 4, 2))

    def divide(self, width: float, heaviest: float) -> None:
        """Until no cell is wider than that share of a radius, or has more weight than that."""
        self._at = coordinates(self._windows, self.points)
        self._laid: dict[tuple[int, int], Floats] = {}
        pending, self.runs = self.runs, []
        if len(self.points) == 1:  # the radius turns where windows stop reaching either end
            x, last = self._windows.landmarks[0], self._windows.nearest - 1
            turns = self.points[0].searchsorted([(x[0] + x[last]) / 2, (x[-1] + x[-1 - last]) / 2])
            cuts = sorted({0, *turns.tolist(), len(self.totals)})
            pending = list(itertools.starmap(slice, itertools.pairwise(cuts)))
        while pending:
            low, high = np.transpose([self._extent(run) for run in pending], (1, 2, 0))
            widest = width * self._windows.radii((low + high) / 2)
            runs, pending = zip(pending, (high - low).max(axis=0) <= widest, strict=True), []
            for run, is_narrow in runs:
                if self._has_few(run) or (is_narrow and self.totals[run].sum() <= heaviest):
                    self.runs.append(run)
                else:
                    pending += self._halves(run)
        self.runs.sort(key=lambda run: run.start)
        self.halve(())

    def halve(self, chosen: Collection[int]) -> None:
        """`chosen` are places among the full cells."""
        halved = {self.full[k] for k in chosen}
        parts = (self._halves(run) if i in halved else [run] for i, run in enumerate(self.runs))
        self.runs = [run for each in parts for run in each]
        self.full = [i for i, run in enumerate(self.runs) if not self._has_few(run)]
        keys = [(self.runs[i].start, self.runs[i].stop) for i in self.full]
        self._laid |= {key: self._boxed(slice(*key)) for key in keys if key not in self._laid}
        self.boxes = np.reshape([self._laid[key] for key in keys], (-1, 4, 2))

    def powers(self, full: int) -> Floats:
        box = self.boxes[full]
        return powers(sheared(self._at[:, self.runs[self.full[full]]], box), box)

    def nodes(self) -> Floats:
        """By coordinate, full cell and node, with the second coordinate running fastest."""
        low, high, half, shear = self.boxes.transpose(1, 2, 0)[..., None]
        nodes = (low + high) / 2 + half * _SQUARE[:, None]
        nodes[1] += shear[0] * (nodes[0] - shear[1])
        return np.asarray(nodes)

    def sources(self) -> Floats:
        found, inputs = [self.points[:, run] for run in self.runs], len(self.points)
        for i, nodes in zip(self.full, self.nodes().swapaxes(0, 1), strict=True):
            found[i] = nodes[:inputs, :: NODES ** (2 - inputs)]
        return np.hstack(found)

    def gathered(self, loads: Floats) -> Floats:
        """From the rows to the sources: as well as can be, and then with two degrees fewer."""
        both, maps = np.broadcast_to(loads, (2, *loads.shape)), np.array([TO_POWERS, _TO_ROUGH])
        found = [both[..., run] for run in self.runs]
        for i, box in zip(self.full, self.boxes, strict=True):
            own = loads[:, self.runs[i]]
            each = powers(self.points[:, self.runs[i]], box[:, : len(self.points)])
            if len(self.points) == 1:
                found[i] = own @ each[:, 0].T @ maps
            else:
                moments = (own[:, None] * each[:, 0]) @ each[:, 1].T
                found[i] = (maps.mT[:, None] @ moments @ maps[:, None]).reshape(2, len(loads), -1)
        return np.concatenate(found, axis=2)

    def trials(self) -> Floats:
        """The first, middle and last row of each cell, and a point on the way to the next."""
        rows = [(run.start, (run.start + run.stop) // 2, run.stop - 1) for run in self.runs]
        points = self.points[:, rows]
        onward = (points[:, :, -1] + np.append(points[:, 1:, 0], points[:, -1:, -1], axis=1)) / 2
        return np.dstack([points, onward]).reshape(len(points), -1)

    def on_kinks(self, points: Floats, radii: Floats) -> Array:
        """The full cells that hold the centre of one of these windows, or some of its rim."""
        low, high = self.boxes.transpose(1, 2, 0)[:2, : len(points), :, None] - points[:, None]
        nearest = np.hypot.reduce(np.maximum(low, -high).clip(0), axis=0)
        farthest = np.hypot.reduce(np.maximum(-low, high), axis=0)
        return np.flatnonzero(
            ((nearest == 0) | (nearest < radii) & (radii <= farthest)).any(axis=1)
        )

    def _boxed(self, run: slice) -> Floats:
        box, at = np.zeros((4, 2)), self._at[:, run]
        if len(self.points) == 1:
            rise = at[:, -1] - at[:, 0]
            box[3] = rise[1] / rise[0], at[0, 0]
        at = sheared(at, box)
        box[0], box[1] = at.min(axis=1), at.max(axis=1)
        sides = box[1] - box[0]
        box[2] = np.maximum(sides, _THINNEST * sides.max()) / 2
        return box

    def _extent(self, run: slice) -> tuple[Floats, Floats]:
        points = self.points[:, run]
        if len(points) == 1:
            return points[:, 0], points[:, -1]
        return points.min(axis=1), points.max(axis=1)

    def _halves(self, run: slice) -> list[slice]:
        """Across its longest side. The rows of each half are moved together."""
        low, high = self._extent(run)
        axis = int((high - low).argmax())
        middle = max((low[axis] + high[axis]) / 2, np.nextafter(low[axis], np.inf))
        below = self.points[axis, run] < middle
        if len(low) > 1:
            self.ranks = np.arange(len(self.totals)) if self.ranks is None else self.ranks
            moved = np.concatenate([np.flatnonzero(below), np.flatnonzero(~below)])
            for values in (*self.points, self.ranks, self.totals):
                values[run] = values[run].take(moved)
        cut = run.start + int(np.count_nonzero(below))
        return [slice(run.start, cut), slice(cut, run.stop)]

    def _has_few(self, run: slice) -> bool:
        return bool(run.stop - run.start <= _FEW[len(self.points)])

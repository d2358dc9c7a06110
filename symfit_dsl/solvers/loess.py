"""Local regression as a linear smoother, in time that is nearly linear in the rows.

Few rows are fitted directly. Many are gathered in `Cells`, and fits are made only at the nodes of
each cell, to be interpolated as one patch of a `Surface`. The highest Chebyshev terms measure the
error of either step. Cells are halved while it is too large, and if that does not help a patch, its
rows are fitted one by one.

With two inputs the radii are then found from an even selection of the rows, since no quick way
gives them exactly.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.solvers.cells import TO_CHEBYSHEV, TO_POWERS, Cells
from symfit_dsl.terms.loess.surface import NODES, Surface, framed, interpolated
from symfit_dsl.terms.loess.windows import VALUES, Windows, arranged, places


class _Rules(NamedTuple):
    width: float  # of a cell, in radii
    share: float  # of a window's weight, in one cell
    error: float  # in standard deviations of the fitted values
    slack: float  # or, if that is more, in standard errors
    rougher: float  # how many times that error gathering may have with two degrees fewer


_RULES = {1: _Rules(0.2, 0.1, 4e-5, 0, 2.5), 2: _Rules(0.75, 0.25, 5e-3, 0.2, 10)}
_GATHERING_ROUNDS, _PATCH_ROUNDS = 8, 3
_LANDMARKS, _LANDMARKS_IN_A_WINDOW = 8192, 512


def window_rows(rows: int, span: float) -> int:
    return min(math.floor(rows * span + 1e-5), rows)


class Smoothing(NamedTuple):
    """`outputs` are those of `Windows.fits`, at each distinct row."""

    surface: Surface
    outputs: Floats


class Loess:
    """The smoother for these inputs and weights, with cells that are fine enough for `response`.
    `first` is its result for that. `places` has the distinct row that each row is, and `totals`
    their weights."""

    def __init__(
        self, inputs: Floats, weights: Floats | None, response: Floats, span: float, degree: int,
        is_gaussian: bool,
    ) -> None:  # fmt: skip
        self._frame, self._weights, rows = _frame(inputs), weights, len(response)
        points, self._order, self._firsts = arranged(framed(inputs, self._frame))
        count, distinct = window_rows(rows, span), len(self._firsts)
        is_large = _needs_cells(len(inputs), rows, distinct, count)
        landmarks = points
        if distinct < rows:
            landmarks = points.repeat(np.diff(self._firsts, append=rows), axis=1)
        if is_large and len(inputs) > 1:
            stride = max(min(rows // _LANDMARKS, count // _LANDMARKS_IN_A_WINDOW), 1)
            landmarks = landmarks[:, stride // 2 :: stride].copy()
        self.totals = np.ones(rows)
        if weights is not None or distinct < rows:
            self.totals = self._summed(self.totals[None])[0]
        stretch = math.sqrt(max(span, 1.0))  # as R computes it, for any number of inputs
        self._windows = Windows(
            round(count * landmarks.shape[1] / rows), stretch, degree, is_gaussian, landmarks,
            points, self.totals,
        )  # fmt: skip
        self._cells = cells = Cells(self._windows)
        if is_large:
            self._rules = _RULES[len(inputs)]
            cells.divide(self._rules.width, self._rules.share * count / rows * self.totals.sum())
        self.first = self._settled(response)
        self.places = places(self._order, self._firsts)
        if cells.ranks is not None:
            self.places = places(cells.ranks, np.arange(distinct))[self.places]

    def __call__(self, responses: Floats) -> Smoothing:
        """The surface of several responses, each of which is a row."""
        loads = self._cells.gathered(self._loads(responses))[0]
        return self._smoothing(loads, self._grids(loads))

    def _settled(self, response: Floats) -> Smoothing:
        cells, patch_rounds = self._cells, 0
        for rounds in itertools.count():
            if not rounds or cells.ranks is not None:
                loads = np.vstack([self.totals, self._loads(response[None])])
            fine, rough = cells.gathered(loads)
            self._windows = self._windows._replace(sources=cells.sources(), weights=fine[0])
            allowed, halved = self._tried(loads[1], fine, rough) if cells.full else (0.0, ())
            if not len(halved) or rounds >= _GATHERING_ROUNDS:
                self._nodes = cells.nodes().reshape(2, -1)
                is_line = len(cells.points) == 1
                self._radii = self._nodes[1] if is_line else self._windows.radii(self._nodes)
                grids, patch_rounds = self._grids(fine[1:]), patch_rounds + 1
                halved = np.flatnonzero(~(_errors(grids[:, VALUES.start]) <= allowed))
                if not len(halved) or patch_rounds > _PATCH_ROUNDS:
                    break
            cells.halve(halved)
        self._patched = np.delete(np.arange(len(cells.full)), halved)
        self._alone = np.ones(len(self.totals), dtype=bool)
        for k in self._patched:
            self._alone[cells.runs[cells.full[k]]] = False
        self._alone_radii = self._windows.radii(cells.points[:, self._alone])
        return self._smoothing(fine[1:], grids)

    def _grids(self, loads: Floats) -> Floats:
        """By full cell, the fits at its nodes."""
        fits = self._windows.fits(self._nodes[: len(self._cells.points)], self._radii, loads)
        return fits.reshape(len(fits), -1, NODES, NODES).swapaxes(0, 1)

    def _smoothing(self, loads: Floats, grids: Floats) -> Smoothing:
        cells, patches = self._cells, TO_POWERS @ grids[self._patched] @ TO_POWERS.T
        outputs = np.empty((grids.shape[1], len(self.totals)))
        if len(self._alone_radii):
            alone = cells.points[:, self._alone]
            outputs[:, self._alone] = self._windows.fits(alone, self._alone_radii, loads)
        for k, patch in zip(self._patched.tolist(), patches, strict=True):
            outputs[:, cells.runs[cells.full[k]]] = interpolated(patch, cells.powers(k))
        *settings, landmarks, sources, weights = self._windows
        arrays: Any = (
            settings,
            landmarks,
            sources,
            weights,
            loads,
            cells.boxes[self._patched],
            patches,
        )
        return Smoothing(Surface(self._frame, *map(np.ravel, arrays)), outputs)

    def _tried(self, loads: Floats, fine: Floats, rough: Floats) -> tuple[float, Any]:
        """From a few fits in each cell: the error that is allowed, and the cells that are too
        large to be gathered. Those lie where the kernel is not smooth, at its rim or its peak."""
        cells, rules, points = self._cells, self._rules, self._cells.trials()
        radii = self._windows.radii(points)
        (_, variances, fitted), (*_, rougher) = (
            self._windows._replace(weights=each[0]).fits(points, radii, each[1:])
            for each in (fine, rough)
        )
        sizes = [run.stop - run.start for run in cells.runs]
        middles, variances = fitted[1::4], np.abs(variances)
        typical = np.median(variances[1::4])
        variance = np.average(np.square(middles - np.average(middles, 0, sizes)), 0, sizes)
        allowed = max(rules.error * math.sqrt(variance), 1e-10 * np.abs(middles).max())
        if rules.slack:
            steps = np.square(np.diff(loads / self.totals))
            scatter = np.mean(steps / (1 / self.totals[1:] + 1 / self.totals[:-1]))
            allowed = max(allowed, rules.slack * math.sqrt(scatter * typical))
        looser = rules.rougher * np.sqrt(variances / typical).clip(1)  # as in a gap
        failed = ~(np.abs(fitted - rougher) <= looser * allowed)
        return allowed, cells.on_kinks(points[:, failed], radii[failed])

    def _loads(self, responses: Floats) -> Floats:
        loads, ranks = self._summed(responses), self._cells.ranks
        return loads if ranks is None else loads.take(ranks, axis=1)

    def _summed(self, responses: Floats) -> Floats:
        """Weight times response, at each distinct row."""
        loads = responses if self._weights is None else responses * self._weights
        loads = loads.take(self._order, axis=1)
        tied = len(self._firsts) < len(self._order)
        return np.add.reduceat(loads, self._firsts, axis=1) if tied else loads


def _needs_cells(inputs: int, rows: int, distinct: int, in_a_window: int) -> bool:
    """With two inputs cells cost some accuracy, so they are put off for longer."""
    if inputs == 1:
        return min(distinct, in_a_window) > 300
    return inputs == 2 and rows > 10_000 and distinct > 3000


def _errors(grids: Floats) -> Floats:
    """Of each patch: the sum of its highest Chebyshev terms."""
    series = np.abs(TO_CHEBYSHEV @ grids @ TO_CHEBYSHEV.T)
    return np.asarray(series[:, -1].sum(axis=1) + series[:, :-1, -1].sum(axis=1))


def _frame(inputs: Floats) -> Floats:
    """Several inputs are measured in their standard deviations, trimmed by 10% as in R."""
    low, high = inputs.min(axis=1), inputs.max(axis=1)
    # An origin among the rows would round away the small ones of a skewed input.
    origin = np.clip(0.0, low, high)
    unit = np.exp2(np.round(np.log2(high - low)))
    if len(inputs) > 1:
        ordered, trim = np.sort(framed(inputs, np.append(origin, unit))), -(-inputs.shape[1] // 10)
        inner = ordered[:, trim:-trim] if ordered.shape[1] > 3 else ordered
        varies = inner[:, 0] < inner[:, -1]
        unit *= np.where(varies, inner.std(axis=1), ordered.std(axis=1))
    return np.append(origin, unit)

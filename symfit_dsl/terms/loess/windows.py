"""Weighted polynomial fits, one about each of many points.

The window about x has the radius h of the q-th nearest row. With k_j the kernel at |x_j - x|/h, w_j
the weight of row j and p_j its monomials, the fit at x is Σ l_j·w_j·y_j, where

    l_j = k_j·p_jᵀa,    (Σ k_j·w_j·p_j·p_jᵀ)·a = p(x).

Its variance is σ²·Σ l_j²·w_j, and a row at x itself has the leverage w·p(x)ᵀa. Where it matters,
monomials are taken about the window's own mean, so that they stay apart across gaps. One that the
window cannot determine is left out, which lowers the degree there.

Cleveland and Devlin (1988), "Locally weighted regression", JASA 83.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.blocks import map_tasks, one_blas_thread

LEVERAGE, VARIANCE, VALUES = 0, 1, slice(2, None)  # the rows of what `Windows.fits` gives

_GAUSSIAN = 2.5  # standard deviations in a radius
_GAUSSIAN_REACH = 3.0  # radii, beyond which a weight is below 1e-12
_RIM = 1e-9  # a row that is this near to the radius is on it, but for rounding
_WELL_POSED, _DEPENDENT = 1e-5, 1e-12  # relative pivots
_PAIRS = 1 << 15  # of a point and a source, to work on at once
_NEAREST = 1e-100


class Windows(NamedTuple):
    """A radius holds that many `nearest` of the `landmarks`, and is then times `stretch`. Those of
    one input are sorted. Each of the `sources` stands for rows with that sum of `weights`."""

    nearest: int
    stretch: float
    degree: int
    is_gaussian: bool
    landmarks: Floats
    sources: Floats
    weights: Floats

    def radii(self, points: Floats) -> Floats:
        """Quickest if consecutive points are neighbours."""
        if not points.size:
            return np.zeros(0)
        if len(points) > 1:
            found = _in_chunks(lambda chunk: self._reach(points[:, chunk]), points.shape[1], 36)
        else:
            found = _reach_on_a_line(self.landmarks[0], self.nearest, points[0])
        return np.asarray(np.maximum(found * self.stretch, _NEAREST))

    def _reach(self, points: Floats) -> Floats:
        """A radius changes no faster than its centre moves, so only a ring of landmarks matters."""
        centre, rank = points.mean(axis=1, keepdims=True), self.nearest - 1
        ring = self.landmarks
        if points.shape[1] > 4:
            squares = _squares(ring, centre)[0]
            radius = math.sqrt(np.partition(squares, rank)[rank])
            slack = 2 * math.sqrt(_squares(points, centre).max()) + 1e-9 * radius
            inner = squares < max(radius - slack, 0.0) ** 2
            ring = ring.compress(~inner & (squares <= (radius + slack) ** 2), axis=1)
            rank -= int(np.count_nonzero(inner))
        squares = _squares(ring, points)
        squares.partition(rank)
        return np.sqrt(squares[:, rank])

    def fits(self, points: Floats, radii: Floats, loads: Floats) -> Floats:
        """At each point, the leverage, the variance and a value for each row of `loads`, which
        has the sources' sums of weight times response."""
        if not len(radii):
            return np.zeros((2 + len(loads), 0))
        share = min(2 * self.nearest / self.landmarks.shape[1], 1.0)
        size = min(max(int(_PAIRS / (share * len(self.weights))), 36), 256)
        with one_blas_thread(len(radii) * len(self.weights), 1):
            return _in_chunks(lambda c: self._fits(points[:, c], radii[c], loads), len(radii), size)

    def _fits(self, points: Floats, radii: Floats, loads: Floats) -> Floats:
        near = self._near(points, radii)
        sources, weights = self.sources[:, near], self.weights[near]
        kernel = self._kernel(_squares(sources, points), radii)
        # Monomials about one centre serve all the windows that are not too narrow or far from it.
        centre = points.mean(axis=1, keepdims=True)
        design, own = (monomials(x - centre, self.degree) for x in (sources, points))
        first, second, spread = _pairs(len(design))
        grams = ((design[first] * (design * weights)[second]) @ kernel.T)[spread]
        solved, pivots = _solve(grams, own)
        shares, leverages = solved.T @ design, (solved * own).sum(axis=0)
        if (hard := ~(pivots > _WELL_POSED)).any():
            weighted = kernel[hard] * weights
            centres = sources @ weighted.T / weighted.sum(axis=1)
            design = monomials(sources[:, None] - centres[:, :, None], self.degree).swapaxes(0, 1)
            own = monomials(points[:, hard] - centres, self.degree)
            grams = (design * weighted[:, None]) @ design.mT
            solved = _solve(grams.transpose(1, 2, 0), own)[0]
            shares[hard] = (solved.T[:, None] @ design)[:, 0]
            leverages[hard] = (solved * own).sum(axis=0)
        shares *= kernel
        values = loads[:, near] @ shares.T
        return np.vstack([leverages, np.square(shares, out=shares) @ weights, values])

    def _near(self, points: Floats, radii: Floats) -> Array:
        reach = radii * (_GAUSSIAN_REACH if self.is_gaussian else 1.001)
        low, high = (points - reach).min(axis=1), (points + reach).max(axis=1)
        if len(points) == 1:
            return np.arange(*self.sources[0].searchsorted([low[0], np.nextafter(high[0], np.inf)]))
        centre = points.mean(axis=1, keepdims=True)
        farthest = (np.sqrt(_squares(points, centre)[0]) + reach).max()
        return np.flatnonzero(_squares(self.sources, centre)[0] <= farthest**2)

    def _kernel(self, squares: Floats, radii: Floats) -> Floats:
        squares *= (radii**-2.0)[:, None]
        if self.is_gaussian:
            inside = squares < _GAUSSIAN_REACH**2
            return np.asarray(np.exp(squares.clip(max=99) * (-(_GAUSSIAN**2) / 2)) * inside)
        rest = np.sqrt(squares)
        rest *= squares
        np.maximum(np.subtract(1 - _RIM, rest, out=rest), 0.0, out=rest)
        kernel: Floats = np.square(rest)
        kernel *= rest
        if (empty := kernel.max(axis=1) == 0).any():  # all its rows are tied on the rim
            kernel[empty] = squares[empty] <= squares[empty].min(axis=1)[:, None] * (1 + 4 * _RIM)
        return kernel


def monomials(x: Floats, degree: int) -> Floats:
    """Of the inputs along the first axis, lowest first."""
    inputs = len(x)
    found = np.empty((math.comb(inputs + degree, degree), *x.shape[1:]))
    found[0] = 1.0
    if degree:
        found[1 : inputs + 1] = x
    pairs = itertools.combinations_with_replacement(x, 2)
    for out, (first, second) in zip(found[inputs + 1 :], pairs, strict=False):
        np.multiply(first, second, out=out)
    return found


def arranged(points: Floats) -> tuple[Floats, Array, Array]:
    """The distinct points, with neighbours next to each other; the order that arranges all of
    them so; and where in that order each distinct one begins. It depends on the values alone."""
    count = points.shape[1]
    if len(points) == 1 or count < 2:
        order = points[0].argsort()
    else:  # in strips across the first input
        step = 4 * math.isqrt(count)
        strips = np.sort(points[0])[step::step].searchsorted(points[0])
        along = points[1] - points[1].min()
        key = strips + along / (2 * along.max() or 1.0)
        order = key.argsort()
        if not np.diff(key[order]).all():
            order = (
                np.lexsort((*points, strips)) if len(points) == 2 else np.lexsort((*points, key))
            )
    ordered = points.take(order, axis=1)
    is_new = np.append(True, (ordered[:, 1:] != ordered[:, :-1]).any(axis=0))
    if is_new.all():
        return ordered, order, np.arange(count)
    return ordered.compress(is_new, axis=1), order, np.flatnonzero(is_new)


def places(order: Array, firsts: Array) -> Array:
    """For each of the points that were `arranged`, which of the distinct ones it is."""
    found = np.empty_like(order)
    tied = len(firsts) < len(order)
    found[order] = (
        np.arange(len(firsts)).repeat(np.diff(firsts, append=len(order))) if tied else firsts
    )
    return found


def _reach_on_a_line(ordered: Floats, count: int, x: Floats) -> Floats:
    """The window moves on by a row where x passes midway between that row and the next one in."""
    spare = len(ordered) - count
    if len(x) > spare and (x[1:] >= x[:-1]).all():  # as the rows themselves are
        ends = x.searchsorted((ordered[:spare] + ordered[count:]) / 2, "right")
        stays = np.diff(ends, prepend=0, append=len(x))
        below, above = ordered[: spare + 1].repeat(stays), ordered[count - 1 :].repeat(stays)
        np.subtract(x, below, out=below)
        above -= x
        return np.asarray(np.maximum(below, above, out=above))
    if len(x) * 64 > spare:
        first = (ordered[:spare] + ordered[count:]).searchsorted(2 * x)
    else:  # bisect, so that a few points do not cost a pass over the rows
        first = np.zeros(len(x), dtype=np.intp)
        for bit in reversed(range(spare.bit_length())):
            trial = np.minimum(first + (1 << bit), spare)
            first = np.where(ordered[trial - 1] + ordered[trial - 1 + count] < 2 * x, trial, first)
    return np.asarray(np.maximum(x - ordered.take(first), ordered[count - 1 :].take(first) - x))


def _squares(sources: Floats, points: Floats) -> Floats:
    """Squared distances, with a row for each point."""
    total: Floats = sources[0] - points[0][:, None]
    total *= total
    for along, at in zip(sources[1:], points[1:], strict=True):
        offsets = along - at[:, None]
        total += np.square(offsets, out=offsets)
    return total


@functools.cache
def _pairs(size: int) -> tuple[Array, Array, Array]:
    """The upper triangle of a symmetric matrix, and which of those entries each of its own is."""
    first, second = np.triu_indices(size)
    spread = np.empty((size, size), dtype=np.intp)
    spread[first, second] = spread[second, first] = np.arange(len(first))
    return first, second, spread


def _solve(grams: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """Gauss-Jordan elimination on systems that lie along the last axis, with 0 for an unknown that
    depends on earlier ones. Also each system's least pivot, relative to its diagonal."""
    work, pivots = np.hstack([grams, targets[:, None]]), np.empty_like(targets)
    for j, diagonal in enumerate(np.abs(grams.diagonal().T)):
        pivots[j] = work[j, j] / diagonal
        row = work[j] / np.where(pivots[j] > _DEPENDENT, work[j, j], np.inf)
        work -= work[:, j, None] * row
        work[j] = row
    return work[:, -1], pivots.min(axis=0)


def _in_chunks(work: Callable[[slice], Floats], count: int, size: int) -> Floats:
    def run(starts: range) -> Floats:
        return np.concatenate([work(slice(start, start + size)) for start in starts], axis=-1)

    starts = range(0, count, size)
    runs = [starts[i : i + 32] for i in range(0, len(starts), 32)]
    return np.concatenate(list(map_tasks(run, runs)), axis=-1)

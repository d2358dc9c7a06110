"""One descent from one start, and the verdict on where it ended."""

import math
from typing import NamedTuple

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.estimate.problem import Problem
from symfit_dsl.estimate.solution import Step
from symfit_dsl.solvers.descent import Descent, Point
from symfit_dsl.solvers.triangle import without

_MANY_ROWS = 16_000
_THINNING = 16
_ROUGH_OFFSET = 0.3
_NOTHING = 1000  # times the rounding
_NUDGE = 1e-6  # standard errors


class Outcome(NamedTuple):
    """`held` marks coefficients at a bound, and `dependent` those that are not determined.

    `replaces` is the outcome of the user's start, where this one is reported instead.
    """

    point: Point
    converged: bool
    held: Array
    dependent: Array
    history: tuple[Step, ...]
    replaces: "Outcome | None" = None

    @property
    def rss(self) -> float:
        return self.point.rss

    @property
    def is_good(self) -> bool:
        return self.converged and not self.dependent.any()


def descend(problem: Problem, start: Floats, method: str = "auto") -> Outcome:
    """On many rows, the early steps are taken on a sample of them."""
    can_thin = method == "auto" and problem.penalty is None and not problem.curves[0].is_grouped
    if problem.sample.count > _MANY_ROWS and can_thin and problem.sample.pilot is problem.sample:
        start = _rough_optimum(problem, start)
    descent = problem.descent()
    point, finished = descent.minimise(start, method)
    if not math.isfinite(point.rss + sum(point.at.tolist())):
        point = point._replace(rss=math.inf)
        nothing = np.zeros(len(start), dtype=bool)
        return Outcome(point, False, nothing, nothing, ())
    converged = finished or descent.has_converged(point)
    if not converged and (kinked := _kinked(problem, len(start))).any():
        point, converged = _settle_on_kink(problem, descent, point, kinked)
    held = descent.at_bounds(point)
    dependent = without(point.reduced, held).dependent()
    if converged and point.rss <= (_NOTHING * descent.rounding(point)) ** 2:
        dependent |= _dependent_if_exact(descent, point, held)
    return Outcome(point, converged, held, dependent, tuple(map(Step._make, descent.trail)))


def _dependent_if_exact(descent: Descent, point: Point, held: Array) -> Array:
    """On exact data, an amplitude that is only rounding gives its rate a column that is too."""
    nothing = np.abs(point.at) * point.reduced.norms <= _NOTHING * descent.rounding(point)
    if (
        not nothing.any()
        or (cleaned := descent.point(np.where(nothing, 0.0, point.at))).rss == np.inf
    ):
        return np.zeros(len(nothing), dtype=bool)
    return np.asarray(without(cleaned.reduced, held).dependent())


def spread_evenly(count: int, most: int) -> Array:
    """One row from each of `most` equal stretches, at places that keep in step with no cycle."""
    if count <= most:
        return np.arange(count)
    stretch = np.arange(float(most))
    turns = stretch * stretch * ((5**0.5 - 1) / 2)
    places = (stretch + turns - np.floor(turns)) * (count / most)
    return np.asarray(places, dtype=np.intp).clip(max=count - 1)


def _rough_optimum(problem: Problem, start: Floats) -> Floats:
    count = problem.sample.count
    rows = spread_evenly(count, count // _THINNING)
    thinned = problem.on(problem.sample.take(rows))
    nearer = _rough_optimum(thinned, start) if len(rows) > _MANY_ROWS else start
    point, finished = thinned.descent(final_offset=_ROUGH_OFFSET).minimise(nearer)
    return point.at if finished and not point.reduced.dependent().any() else start


def _kinked(problem: Problem, size: int) -> Array:
    kinked = np.zeros(size, dtype=bool)
    for curve in problem.curves:
        for part in curve.kinked:
            kinked[part.span] = True
    return kinked


def _settle_on_kink(
    problem: Problem, descent: Descent, point: Point, kinked: Array
) -> tuple[Point, bool]:
    """A breakpoint often ends on a data point, where the gradient jumps and is never zero. That is
    an optimum if, with the other coefficients at their best, it is uphill on either side."""
    low, high = problem.bounds or (np.full(len(kinked), -np.inf), np.full(len(kinked), np.inf))
    rest = problem.holding(kinked, point.at).descent()
    point = rest.minimise(point.at)[0]
    scatter = np.sqrt(point.rss / descent.count)
    for j in np.flatnonzero(kinked & (point.reduced.norms > 0)):
        for sign in (-1, 1):
            at = point.at.copy()
            at[j] += sign * _NUDGE * scatter / point.reduced.norms[j]
            if not low[j] <= at[j] <= high[j] or (beside := descent.point(at)).rss == np.inf:
                continue
            pull = sign * beside.reduced.gradient[j] / (beside.reduced.norms[j] * scatter)
            if pull > 1e-4:
                return point, False
    return point, rest.has_converged(point)

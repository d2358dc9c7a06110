"""The smoothing spline of any rows, and the choice of its smoothness.

With ρ = log λ, let D be the least penalised sum of squares and L the log determinant of REML. Then

    edf = 2 - L′,    rss = D - D′,    -2·REML = (n - 2)·log D + L,  or D + L if σ is known,

so every criterion follows from those two functions, which are smooth. They are computed on a wide
grid of ρ, then at Chebyshev nodes about the best of it, and interpolated.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from symfit_dsl.arrays import EPSILON, Floats
from symfit_dsl.solvers.kalman import evidence, posterior
from symfit_dsl.terms.exact_spline import Cubics

Score: TypeAlias = Callable[[Floats, Floats], Floats]

_GRID_STEP = 1.5
_NODES = np.polynomial.chebyshev.chebpts1(7)
_FINE = np.linspace(-1, 1, 201)
_INTERPOLATION = np.linalg.inv(np.polynomial.chebyshev.chebvander(_NODES, len(_NODES) - 1))
_AT_FINE = [
    np.polynomial.chebyshev.chebval(_FINE, np.polynomial.chebyshev.chebder(_INTERPOLATION, order))
    for order in (0, 1)
]
_GROUPS = 1024  # of neighbouring knots, which stand for them all on the wide grid
# ρ for a unit interquartile range. Below the first, rounding could make a false optimum.
_LOWEST, _LOWEST_FOR_DF = -32.0, -120.0
_ROUNDING = 1e-13  # of the sum of squares, below which D is not known


class Goal(NamedTuple):
    """`df` degrees of freedom if that is given, or else the best by GCV or by REML."""

    df: float | None
    is_gcv: bool
    known_sigma: bool


class Knots(NamedTuple):
    """`rows` merged into their mean `y` and total weight `w` at each `x`, which leaves out the sum
    of squares `within` the knots."""

    x: Floats
    y: Floats
    w: Floats
    rows: int
    within: float

    def merged(self, firsts: Any) -> "Knots":
        """The runs that begin at `firsts`, as one knot each."""
        if len(firsts) == len(self.x):
            return self
        w = np.add.reduceat(self.w, firsts)
        y, sizes = np.add.reduceat(self.w * self.y, firsts) / w, np.diff(firsts, append=len(self.x))
        x = self.x[firsts]
        x = x + np.add.reduceat(self.w * (self.x - x.repeat(sizes)), firsts) / w
        within = self.within + float(self.w @ np.square(self.y - y.repeat(sizes)))
        return Knots(x, y, w, self.rows, within)

    def curves(self, logs: Floats) -> Floats:
        """log D and L, at each ρ."""
        least, determinant = evidence(self.x, self.y, self.w, np.exp(logs))
        floor = self.within + max(_ROUNDING * float(self.w @ self.y**2), 1e-300)
        return np.array([np.log(least.clip(0) + floor), determinant])


def distinct_knots(x: Floats, y: Floats, weights: Floats | None) -> tuple[Knots, Any]:
    """Also which knot each row is at."""
    order = x.argsort()
    x, w = x[order], np.ones(len(x)) if weights is None else weights[order]
    is_new = np.append(True, x[1:] != x[:-1])
    places = np.empty_like(order)
    places[order] = is_new.cumsum() - 1
    return Knots(x, y[order], w, len(x), 0.0).merged(np.flatnonzero(is_new)), places


def smoothing_spline(knots: Knots, goal: Goal) -> Cubics:
    """It is solved for on a unit range with unit mean weight, and about the straight line."""
    width, heft = knots.x[-1] - knots.x[0], knots.w.mean()
    unit = 2.0 ** round(math.log2(width))
    x, w = knots.x / unit, knots.w / heft
    centred, level = x - np.average(x, weights=w), np.average(knots.y, weights=w)
    slope = (w * centred) @ (knots.y - level) / (w @ centred**2)
    # Otherwise the rounding errors of an exact line would pass for a curve.
    within = knots.within / heft + (64 * EPSILON) ** 2 * float(w @ knots.y**2)
    scaled = Knots(x, knots.y - level - slope * centred, w, knots.rows, within)
    bulk = x[3 * len(x) // 4] - x[len(x) // 4]
    lowest = (_LOWEST if goal.df is None else _LOWEST_FOR_DF) + 3 * math.log(bulk)
    penalty = math.exp(_chosen(scaled, _score(goal, knots.rows, heft), lowest))
    taylor, own, onward = posterior(x, scaled.y, w, penalty)
    taylor[0] += level + slope * centred
    taylor[1] += slope
    units = unit ** -np.arange(4.0)[:, None]
    spread = (units[:2] * units[:2].T / heft)[..., None]
    arrays = taylor * units, own * spread, onward * spread, units[3] / (heft * penalty)
    return Cubics(knots.x, *map(np.ravel, arrays))


def _score(goal: Goal, rows: int, heft: float) -> Score:
    """What is to be least, from log D and L and from their slopes."""

    def score(values: Floats, slopes: Floats) -> Floats:
        (logged, determinant), edf = values, 2 - slopes[1]
        if goal.df is not None:
            return np.asarray(np.square(edf - goal.df))
        least = np.exp(logged) * heft
        if not goal.is_gcv:
            return np.asarray((least if goal.known_sigma else (rows - 2) * logged) + determinant)
        rss = least * (1 - slopes[0])
        if goal.known_sigma:  # Mallows' Cp, which is what GCV estimates
            return np.asarray(rss + 2 * edf)
        # Near interpolation GCV is 0/0, and has false minima wherever two inputs are close.
        return np.where(edf <= max(0.9 * rows, 2.5), rss / (rows - edf) ** 2, np.inf)

    return score


def _chosen(knots: Knots, score: Score, lowest: float) -> float:
    """The best ρ, between where the spline is a line and where it interpolates."""
    high = math.log(1e3 * len(knots.x))
    low = max(3 * math.log(np.diff(knots.x).min()) + math.log(1e-5 * knots.w.min()), lowest)
    if len(knots.x) > 4 * _GROUPS:
        by_rank = np.arange(0, len(knots.x), len(knots.x) // _GROUPS)
        by_place = knots.x.searchsorted(np.linspace(knots.x[0], knots.x[-1], _GROUPS, False))
        groups = knots.merged(np.union1d(by_rank, by_place))
        # Groups give a start, unless they hide the curve: then their scatter exceeds neighbours'.
        steps = np.square(np.diff(knots.y)) / (1 / knots.w[1:] + 1 / knots.w[:-1])
        if groups.within - knots.within < 1.2 * steps.sum():
            centre, edf = _on_grid(groups, score, low, high)
            if edf < _GROUPS / 4:
                return _refined(knots, score, _refined(groups, score, centre, low, high), low, high)
    return _refined(knots, score, _on_grid(knots, score, low, high)[0], low, high)


def _refined(knots: Knots, score: Score, centre: float, low: float, high: float) -> float:
    """The best ρ within 1 of the centre, which moves on for as long as that is at one end."""
    came = 0
    while True:
        values = knots.curves(centre + _NODES)
        scores = score(values @ _AT_FINE[0], values @ _AT_FINE[1])
        best = int(scores.argmin())
        side = int(best == len(_FINE) - 1) - int(best == 0) if np.isfinite(scores[best]) else 1
        if side in (0, -came) or not low < centre + side < high:
            offset = _vertex(scores[max(best - 1, 0) : best + 2]) * (_FINE[1] - _FINE[0])
            return float(centre + _FINE[best] + offset)
        centre, came = centre + 1.8 * side, side


def _on_grid(knots: Knots, score: Score, low: float, high: float) -> tuple[float, float]:
    """The best ρ, roughly, and its degrees of freedom."""
    logs = np.arange(high, low - 2 * _GRID_STEP, -_GRID_STEP)[::-1]
    values = knots.curves(logs)
    slopes = np.gradient(values, _GRID_STEP, axis=1)
    slopes[:, 2:-2] = (
        4 * slopes[:, 2:-2] - (values[:, 4:] - values[:, :-4]) / (4 * _GRID_STEP)
    ) / 3
    scores = np.nan_to_num(score(values, slopes), nan=np.inf, posinf=np.inf)
    best = len(logs) - 1 - int(scores[::-1].argmin())  # of equals, the smoothest
    return logs[best] + _GRID_STEP * _vertex(scores[max(best - 1, 0) : best + 2]), 2 - slopes[
        1, best
    ]


def _vertex(scores: Floats) -> float:
    """Of the parabola through three scores, in steps from the middle one."""
    if len(scores) < 3 or not 0 < (bend := scores[0] - 2 * scores[1] + scores[2]) < np.inf:
        return 0.0
    return float((scores[0] - scores[2]) / (2 * bend))

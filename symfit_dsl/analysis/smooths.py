"""Each smooth term's degrees of freedom, and a test that it is zero.

The test is that of Wood (Biometrika 100, 2013), which mgcv uses. With F = I - (JᵀJ + D)⁻¹D, a term
has r = tr(2F - F²) degrees of freedom to test. Its fitted values are written in the principal
directions of their covariance, as independent z scores. The statistic takes the squares of the
first ⌊r⌋, and the share ν = r - ⌊r⌋ of the next, with a cross term of size √(2ν(1 - ν)) that gives
it the mean and variance of a χ² on r. That term's sign is arbitrary, so both are averaged.

That would lose its power on a term that can be shrunk to nothing, as a cyclic one can, which is
tested as a random effect, again as in mgcv. A fitted function that is the only
term has the F test of its fall in the residual sum, with any penalty, on tr(2S - SᵀS).
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from symfit_dsl.analysis.distributions import f_tail, reference_df
from symfit_dsl.analysis.selection import describe_selection
from symfit_dsl.arrays import Array, Floats, dense
from symfit_dsl.compiler.fitted import function_columns, functions_of
from symfit_dsl.compiler.penalties import shrunk_terms
from symfit_dsl.estimate.flexible.smoothed import Smoothed, target_of
from symfit_dsl.estimate.outcome import spread_evenly
from symfit_dsl.estimate.solution import Solution, remembered
from symfit_dsl.named import Named
from symfit_dsl.solvers.reduction import triangle_of
from symfit_dsl.solvers.smoothness import corner_of
from symfit_dsl.terms.exact_spline import ExactSpline

_MOST_ROWS = 2000  # in which a function's principal directions are found
_NOTHING = 1e-12  # degrees of freedom, below which there is only rounding


class SmoothTest(NamedTuple):
    """`edf` does not count the constant. The test has `df` degrees of freedom."""

    edf: float
    df: float
    F: float
    p: float


class _Tested(NamedTuple):
    """Each of the `statistics` is about χ² on `df`, if the term at these `positions` is zero."""

    name: str
    positions: Array
    df: float
    statistics: list[float]


def smooths(solution: Solution) -> Named[SmoothTest]:
    tests = smooth_tests(solution) if solution.shares is not None else []
    if describe_selection(solution):
        tests = [[name, edf, df, math.nan, math.nan] for name, edf, df, *_ in tests]
    return Named((name for name, *_ in tests), (SmoothTest(*figures) for _, *figures in tests))


@remembered
def smooth_tests(solution: Solution) -> list[list[Any]]:
    """In the order of the coefficients."""
    if (shares := solution.shares) is None:
        return []
    with np.errstate(all="ignore"):
        found = [*_penalised(solution), *_functions(solution)]
    tests = []
    for name, own, df, statistics in sorted(found, key=lambda test: test.positions[0]):
        p = np.mean([f_tail(max(each, 0) / df, df, reference_df(solution)) for each in statistics])
        figures = shares[own].sum(), df, np.maximum(np.mean(statistics), 0) / df, p
        tests.append([name, *map(float, figures)])
    return tests


def _penalised(solution: Solution) -> Iterator[_Tested]:
    if solution.penalty is None:
        return
    model = solution.model
    corner, positions = corner_of(solution.reduced())
    columns = np.arange(len(solution.working))[positions]
    shrunk = np.flatnonzero(solution.penalty)
    scaled = solution.penalty[shrunk, None] * dense(solution.bread[shrunk])
    tested = 1.0 - solution.held
    tested[shrunk] -= np.square(scaled @ scaled.T).sum(axis=1)  # the diagonal of (I - F)²
    for term in shrunk_terms(model.layout, model.state):
        own, free = term.positions, term.positions[~solution.held[term.positions]]
        df = min(max(tested[own].sum(), 1.0), len(own))
        if term.is_network or not len(free):
            statistics = [math.nan]
        elif solution.penalty[free].all():
            df, statistics = _wholly_shrunk(solution, free, scaled)
        else:
            design = triangle_of(corner.upper[:, columns.searchsorted(own)])
            root = design @ dense(solution.root[own])
            statistics = _statistics(design @ solution.working[own], root, df)
        yield _Tested(term.name, own, df, statistics)


def _wholly_shrunk(solution: Solution, own: Array, scaled: Floats) -> tuple[float, list[float]]:
    """βᵀV⁻¹β is a weighted sum of χ², here matched in three moments to one χ²."""
    root = dense(solution.root[own])
    if not np.isfinite(root).all() or not root.any(axis=1).all():
        return 1.0, [math.nan]
    statistic = np.square(
        np.linalg.solve(triangle_of(root.T.copy()).T, solution.working[own])
    ).sum()
    prior = scaled @ np.linalg.qr(dense(solution.bread[own]).T).Q
    weights = (1 - np.linalg.eigvalsh(prior.T @ prior)).clip(0)
    if weights.max() < _NOTHING:
        return 1.0, [0.0]
    first, second, third = (float(np.sum(weights**power)) for power in (1, 2, 3))
    df = second**3 / third**2
    return df, [df + (statistic - first) * second / third]


def _functions(solution: Solution) -> Iterator[_Tested]:
    if not isinstance(solution, Smoothed) or solution.shares is None:
        return
    model, sample = solution.model, solution.sample
    weights = np.ones(sample.count) if sample.weights is None else sample.weights
    if solution.robust_weights is not None:
        weights = weights * solution.robust_weights.ravel()
    noise, level = solution.details["noise"], model.plan.predictors[0].intercept
    own = np.flatnonzero(function_columns(model))
    for j, (at, function) in enumerate(zip(own, functions_of(model), strict=True)):
        edf = float(solution.shares[at])
        if len(model.plan.predictors[0].effects) > 1:
            df, some = max(edf, 1.0), spread_evenly(sample.count, _MOST_ROWS)
            points, roots = function.points(model, sample.rows.take(some)), np.sqrt(weights[some])
            curve = roots * function.shape(model).values(points, (0,) * len(points))
            root = (roots * math.sqrt(noise))[:, None] * solution.responses(j, points)[0]
            statistics = _statistics(curve, root, df)
        else:
            target, left = target_of(model, sample), solution.residuals[0]
            target = target - level * np.average(target, weights=weights)
            if isinstance(function.term, ExactSpline):  # the usual rule for a spline's trace
                used, fall = 1.25 * (edf + level) - 0.5, target * (target - left)
            else:
                used, fall = sample.count - solution.df[0], target**2 - left**2
            df, statistics = max(min(used, sample.count) - level, 1.0), [weights @ fall / noise]
        yield _Tested(model.parameters[at], np.array([at]), df, statistics)


def _statistics(curve: Floats, root: Floats, df: float) -> list[float]:
    if not np.isfinite(root).all() or not root.any():
        return [math.nan]
    directions, sizes, _ = np.linalg.svd(root, full_matrices=False)
    whole, share = int(df), df % 1
    kept = sizes > 1e-10 * sizes[0]
    scores = np.pad(curve @ directions[:, kept] / sizes[kept], (0, whole + 1))
    last, following = scores[whole - 1 : whole + 1]
    squares = float(scores[:whole] @ scores[:whole] + share * following**2)
    cross = math.sqrt(2 * share * (1 - share)) * float(last * following)
    return [squares + cross, squares - cross]

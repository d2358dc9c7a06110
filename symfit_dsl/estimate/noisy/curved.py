"""Choosing the estimate for a curve whose inputs are noisy.

Orthogonal distance is the most precise, but is biased where the curve bends within the noise.
Corrected scores have no such bias, but rest on a series that fails for a very sharp curve. So the
second takes over if the bias matters and its series has settled. Otherwise the first is kept, with
its estimated bias subtracted and the uncertainty of that estimate added to its covariance.
"""

import dataclasses

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.errors import ConvergenceError, DataError
from symfit_dsl.estimate.noisy.distances import least_distances
from symfit_dsl.estimate.noisy.scores import Corrected, corrected_scores
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.solvers.reduction import triangle_of

CORRECTION_UNCERTAINTY = "correction_uncertainty"
"""The key in `Solution.details` of the uncertainty of a subtracted bias, in standard errors.
It is NaN if the bias could not be subtracted."""

_NEGLIGIBLE = 0.25  # standard errors of bias, which cost a 95% interval under one point
_ROWS_FOR_A_SLIGHT_BIAS = 30  # for each coefficient; with fewer, the scores add more than they mend
_CLEARLY = 3
_MAX_RSS_RATIO = 3  # of vertical residuals, after a correction and before it


def orthogonal_distance(plain: Solution) -> Solution:
    try:
        nearest, feared = least_distances(plain)
    except (ConvergenceError, DataError):  # under heavy noise, distances can fail on sound data
        if (found := corrected_scores(plain)) and _has_settled(found, plain):
            return found.solution
        raise
    has_many = plain.sample.count >= _ROWS_FOR_A_SLIGHT_BIAS * plain.rank
    is_negligible = _in_errors(nearest, feared) < (1 if has_many else 2) * _NEGLIGIBLE
    found = None if is_negligible else corrected_scores(nearest)
    if found and not _fits_rows(nearest, found.solution.working):
        found = None
    if found and _has_settled(found, nearest):
        return found.solution
    bending = nearest.bending_bias
    assert bending is not None
    if (
        found
        and _in_errors(nearest, bending) > 1
        and _fits_rows(nearest, nearest.working - bending)
    ):
        return _unbent(nearest, bending, found)
    return _subtract_unverified_bias(nearest, bending, feared)


def _in_errors(solution: Solution, change: Floats) -> float:
    """The most that a change in the working coefficients moves any, in its standard errors."""
    return float(np.nan_to_num(np.abs(solution.conversion @ change) / solution.stderr).max())


def _fits_rows(nearest: Solution, working: Floats) -> bool:
    """Whether the curve at `working` still fits the rows. A correction is a local expansion, which
    can diverge where the rows barely determine a coefficient."""
    sample, curve = nearest.sample, nearest.form.curves[0]
    before, after = (
        np.square(
            sample.weigh(sample.observed - curve.values(sample.rows, nearest.model.state, at))
        )
        for at in (nearest.working, working)
    )
    return bool(after.sum() <= _MAX_RSS_RATIO * before.sum())


def _has_settled(found: Corrected, first: Solution) -> bool:
    """Whether what the series may have missed is negligible, or is small beside what it mends.
    One standard error of the change is put down to chance."""
    change = _in_errors(first, found.solution.working - first.working)
    return _in_errors(first, found.doubt) < max(_NEGLIGIBLE, (change - 1) / _CLEARLY)


def _unbent(nearest: Solution, bending: Floats, found: Corrected) -> Solution:
    """Subtracting the bias suits a steep step, but falls short at a peak. The scores show which:
    how far it lies from the nearer of their two series is added to its errors."""
    layout, working = nearest.model.layout, nearest.working - bending
    gaps = (working - found.solution.working, working - found.solution.working - found.doubt)
    gap = min(gaps, key=lambda each: _in_errors(nearest, each))
    is_outside = ((working < layout.low) | (working > layout.high)).any()
    if is_outside or _in_errors(nearest, gaps[0]) > 2 * _in_errors(nearest, found.doubt):
        return found.solution
    return _replace_estimates(nearest, working, gap)


def _subtract_unverified_bias(nearest: Solution, bias: Floats, bolder_bias: Floats) -> Solution:
    """Subtract `bias` as far as the bounds allow, where corrected scores cannot verify it.

    The uncertainty of the correction is its difference from `bolder_bias`, which does not vanish
    with the variance of the response.
    """
    layout, start = nearest.model.layout, nearest.working
    max_steps = (start - np.where(bias > 0, layout.low, layout.high)) / bias
    step_length = max_steps[bias != 0].min(initial=1.0)
    working = (start - step_length * bias).clip(layout.low, layout.high)
    uncertainty = bolder_bias - (start - working)
    if np.isfinite(uncertainty).all() and _fits_rows(nearest, working):
        solution, size = (
            _replace_estimates(nearest, working, uncertainty),
            _in_errors(nearest, uncertainty),
        )
    else:
        solution, size = (
            dataclasses.replace(nearest, bending_bias=np.full_like(bias, np.nan)),
            np.nan,
        )
    return dataclasses.replace(solution, details={**solution.details, CORRECTION_UNCERTAINTY: size})


def _replace_estimates(nearest: Solution, working: Floats, uncertainty: Floats) -> Solution:
    """Return the solution at `working`, with `uncertainty` as a further source of variance."""
    return dataclasses.replace(
        nearest,
        working=working,
        params=np.where(np.isnan(nearest.params), np.nan, nearest.conversion @ working),
        root=triangle_of(np.vstack([nearest.root.T, uncertainty])).T,
        bending_bias=np.zeros_like(working),
        estimator="orthogonal distance, less its bending",
    )

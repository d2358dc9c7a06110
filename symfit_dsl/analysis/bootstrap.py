"""Bootstrap intervals: refit to the fitted curve plus new errors, and take percentiles.

The new errors are the weighted residuals, resampled and enlarged by √(n / df). With known sigmas
they are normal, and under an HC covariance each row keeps its own residual with a random sign (the
wild bootstrap). Plain percentiles are too narrow on few rows, as z is beside t, so the tails are
those of Hesterberg's expanded interval: Φ(-t).
"""

import dataclasses
import numbers

import numpy as np

from symfit_dsl.analysis.distributions import critical_value
from symfit_dsl.arrays import Floats
from symfit_dsl.blocks import map_tasks
from symfit_dsl.errors import ConvergenceError, IdentifiabilityError, OptionError
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.estimate.solve import resolve
from symfit_dsl.estimate.starts.batch import Batch
from symfit_dsl.estimate.starts.skeleton import skeleton_of
from symfit_dsl.estimate.together import MOST_COEFFICIENTS
from symfit_dsl.progress import progress
from symfit_dsl.solvers.batch import marquardt

_CELLS_IN_A_TASK = 1 << 16
_MOST_RESAMPLES = 1_000_000
_WORST_CONDITION = 1e5


def bootstrap_intervals(solution: Solution, level: float, resamples: int) -> tuple[Floats, Floats]:
    from scipy.special import ndtr

    if not isinstance(resamples, numbers.Integral) or not 100 <= resamples <= _MOST_RESAMPLES:
        raise OptionError(f"resamples must be a whole number from 100 to {_MOST_RESAMPLES:,}.")
    if solution.estimator or solution.shares is not None:
        kind = f"by {solution.estimator}" if solution.estimator else "with a penalty"
        raise OptionError(f'A fit {kind} has no bootstrap. Use method="wald".')
    ends = np.full((2, len(solution.params)), np.nan)
    if not np.isnan(reach := critical_value(solution, level)):
        estimates = (_together if _can_batch(solution) else _in_turn)(solution, resamples)
        lost = np.isnan(estimates[~solution.held]).any(axis=0)
        if lost.mean() > (1 - level) / 2:
            raise ConvergenceError(
                f"{lost.sum():,} of {resamples:,} resamples could not be fitted, which would shift "
                'the interval. Use method="profile".'
            )
        ends = np.quantile(estimates[:, ~lost], [ndtr(-reach), ndtr(reach)], axis=1)
        ends[:, solution.held] = np.nan
    return ends[0], ends[1]


def _can_batch(solution: Solution) -> bool:
    if (
        solution.options.loss != "squared"
        or solution.held.any()
        or len(solution.params) > MOST_COEFFICIENTS
    ):
        return False
    scaled = solution.bread / np.linalg.norm(solution.bread, axis=1, keepdims=True)
    return solution.dropped is None and bool(np.linalg.cond(scaled) < _WORST_CONDITION)


def _responses(solution: Solution, first: int, count: int) -> Floats:
    """New values of the responses, by response, row and resample."""
    sample, options = solution.sample, solution.options
    random, shape = np.random.default_rng([options.seed, first]), (sample.count, count)
    residuals = sample.weigh(solution.residuals)
    if options.known_sigma and options.loss == "squared":
        errors = random.standard_normal((len(residuals), *shape))
    elif options.cov != "classic":
        residuals = residuals / np.sqrt((1 - solution.leverage).clip(1e-10))
        errors = residuals[..., None] * random.choice([-1.0, 1.0], shape)
    else:
        residuals = residuals * np.sqrt(sample.count / solution.df)[:, None]
        if options.loss == "squared":
            residuals -= residuals.mean(axis=1, keepdims=True)
        errors = residuals.take(random.integers(sample.count, size=shape), axis=1)
    return solution.fitted[..., None] + (
        errors if sample.roots is None else errors / sample.roots[..., None]
    )


def _together(solution: Solution, resamples: int) -> Floats:
    model, sample = solution.model, solution.sample
    skeleton = skeleton_of(model.layout, solution.form, True)
    rows, heights = np.arange(sample.count)[:, None], np.array([sample.count])
    batch = Batch(skeleton, model.state, sample, solution.balance, rows, heights)
    start, each = skeleton.from_model(solution.working), max(_CELLS_IN_A_TASK // sample.count, 1)
    solution.residuals, solution.leverage  # noqa: B018  (computed here, since workers may not compile)

    def work(first: int) -> Floats:
        count = min(each, resamples - first)
        resampled = batch.observing(_responses(solution, first, count))
        # A resample that runs away keeps its last iterate, and so counts in the tail that it is in.
        found = marquardt(
            resampled, start[:, None].repeat(count, axis=1), 0, skeleton.box, 200, 1e-3, 1e-6
        )
        return np.where(found.rss < np.inf, found.at, np.nan)

    firsts = range(0, resamples, each)
    at = np.hstack(list(progress(map_tasks(work, firsts), "Resampling", len(firsts))))
    return np.asarray(solution.conversion @ skeleton.to_model(at, len(start)))


def _in_turn(solution: Solution, resamples: int) -> Floats:
    estimates = np.full((len(solution.params), resamples), np.nan)
    for number in progress(range(resamples), "Resampling"):
        observed = _responses(solution, number, 1)[..., 0]
        try:
            sample = dataclasses.replace(solution.sample, observed=observed)
            estimates[:, number] = resolve(solution, sample)
        except (ConvergenceError, IdentifiabilityError) as error:
            if error.params:
                estimates[:, number] = list(error.params.values())
    return estimates

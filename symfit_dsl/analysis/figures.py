"""Figures of fit, as R defines them. Each array has an entry for each response."""

import functools
import math
from typing import Any

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.symbols import symbols_in
from symfit_dsl.data.large import require_room
from symfit_dsl.estimate.batched.passes import each_part, over_rows
from symfit_dsl.estimate.batched.stream import Streamed
from symfit_dsl.estimate.sample import Sample
from symfit_dsl.estimate.solution import Solution, remembered
from symfit_dsl.terms.statistics import Moments


def sigma(solution: Solution) -> Floats:
    """The residual standard deviation. With known sigmas, it is in their units, so near 1."""
    if solution.options.loss != "squared" and not solution.options.known_sigma:
        return np.sqrt(solution.variance)
    return np.sqrt(solution.rss / np.where(solution.df > 1e-9, solution.df, np.nan))


def has_intercept(solution: Solution) -> bool:
    """Whether R² is taken about the mean. For terms without an intercept, R takes it about zero."""
    layout = solution.model.layout
    if not layout.is_direct:
        return True
    return any(not c.cells and not symbols_in("v", c.numeric) for c in layout.parts[0].columns)


def r2(solution: Solution) -> Floats:
    totals = np.array(total_squares(solution))
    return np.asarray(1 - solution.rss / np.where(totals > 0, totals, np.nan))


@remembered
def total_squares(solution: Solution) -> list[float]:
    weight, mean, squares = over_rows(solution, _response_moments, Moments.merge)
    return list((squares if has_intercept(solution) else squares + weight * mean**2).tolist())


def _response_moments(solution: Solution) -> Moments:
    sample, model = solution.sample, solution.model
    observed = sample.observed
    if model.plan.roles.is_terms and model.plan.predictors[0].offset != 0:
        observed = observed - model.means(
            solution.form, sample.rows, np.zeros_like(solution.working)
        )
    return Moments.of(observed, sample.weights)


def adjusted_r2(solution: Solution) -> Floats:
    total = solution.sample.count - has_intercept(solution)
    return 1 - (1 - r2(solution)) * total / np.where(solution.df > 1e-9, solution.df, np.nan)


@remembered
def log_likelihood(solution: Solution) -> float:
    """Under independent normal errors. A fit that does not maximise it has none."""
    sample = solution.sample
    if not solution.is_likelihood:
        return math.nan
    count, logs = sample.count, 0.0
    with np.errstate(divide="ignore"):
        if sample.pilot.weights is not None:
            logs = sample.fold(_log_weights, np.add)
        known = solution.options.known_sigma
        misfit = solution.rss if known else count * (np.log(solution.rss / count) + 1)
    return float(logs - (misfit + count * math.log(2 * math.pi)).sum()) / 2


def _log_weights(sample: Sample) -> Any:
    assert sample.weights is not None
    return np.log(np.broadcast_to(sample.weights, sample.observed.shape)).sum()


def information(solution: Solution, bayesian: bool) -> float:
    """AIC or BIC. Each variance that is estimated counts as a parameter."""
    estimated = solution.edf + (0 if solution.options.known_sigma else len(solution.rss))
    cost = math.log(solution.sample.count * len(solution.rss)) if bayesian else 2
    return cost * estimated - 2 * log_likelihood(solution)


@remembered
def press(solution: Solution) -> list[float]:
    """The sum of squared leave-one-out errors; for a nonlinear model, of its linearisation."""
    if not solution.is_likelihood:
        return [math.nan] * len(solution.rss)
    return list(over_rows(solution, _left_out_squares, np.add).tolist())


def _left_out_squares(solution: Solution) -> Any:
    room = 1 - solution.leverage
    errors = solution.sample.weigh(solution.residuals) / np.where(room > 1e-10, room, np.nan)
    return np.square(errors).sum(axis=1)


def per_row(solution: Solution, what: str) -> Floats:
    """The fitted values, residuals or leverage of each response, for each row of the table."""
    sample = solution.sample
    if isinstance(sample, Streamed):
        require_room(sample.height * len(solution.rss) / 2, f"The array of {what}", sample.source)
    values, first = np.empty((len(solution.rss), sample.height)), 0
    for part in each_part(solution, functools.partial(_per_row, what)):
        values[:, first : (first := first + part.shape[1])] = part
    return values[0] if len(values) == 1 else values.T


def _per_row(what: str, solution: Solution) -> Floats:
    sample = solution.sample
    values = sample.rows.spread(getattr(solution, what))
    if idle := sample.idle:
        curves, state = solution.form.curves, solution.model.state
        fitted = np.array([curve.values(idle.rows, state, solution.working) for curve in curves])
        found: dict[str, Any] = {
            "fitted": fitted,
            "residuals": idle.observed - fitted,
            "leverage": 0.0,
        }
        values[:, idle.rows.in_table(slice(None))] = found[what]
    return values

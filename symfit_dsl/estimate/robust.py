"""M-estimation by reweighting the rows before they are folded.

With u = r/s, a loss ρ gives each row the weight ρ′(u)/u. The scale s is the median absolute
residual over 0.6745, renewed at each step as in MASS's `rlm`, unless `sigma` was given. Each tuning
constant keeps 95% efficiency on normal errors.

Reweighting finds the optimum nearest its start. For a linear model that is least squares, by way of
Huber's fit if the loss is not convex. One wild reading can bend a nonlinear model out of all shape,
so that is also started from a fit without such readings, and the lower loss wins.

The covariance is Huber's (Robust Statistics, 1981, section 7.6), with ψ = ρ′:

    κ² · s² · [Σψ² / (n - p)] / mean(ψ′)² · (JᵀJ)⁻¹,    κ = 1 + (p/n)·var(ψ′)/mean(ψ′)²
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from symfit_dsl.arrays import EPSILON, Array, Floats
from symfit_dsl.errors import ConvergenceError
from symfit_dsl.estimate.batched.passes import of_part, on, over_rows
from symfit_dsl.estimate.problem import Problem
from symfit_dsl.estimate.sample import Sample
from symfit_dsl.estimate.solution import Solution, Step, inverse_root
from symfit_dsl.named import Named
from symfit_dsl.progress import progress
from symfit_dsl.terms import statistics

Refit: TypeAlias = Callable[[Solution, Sample], Solution]

_MOST_ROUNDS, _SCALED_ROUNDS = 1000, 100
_ROUGHLY = 0.1
_QUARTILE = 0.6744897501960817


class Loss(NamedTuple):
    """`weight`, `slope` (which is ψ′) and `cost` (ρ, up to a factor) take (u / tuning)²."""

    tuning: float
    weight: Callable[[Floats], Array]
    slope: Callable[[Floats], Array]
    cost: Callable[[Floats], Array]
    is_convex: bool


LOSSES = {
    "huber": Loss(
        1.345,
        lambda z: np.maximum(z, 1) ** -0.5,
        lambda z: 1.0 * (z <= 1),
        lambda z: np.where(z <= 1, z, 2 * z**0.5 - 1),
        True,
    ),
    "soft_l1": Loss(
        1.287, lambda z: (1 + z) ** -0.5, lambda z: (1 + z) ** -1.5, lambda z: (1 + z) ** 0.5, True
    ),
    "cauchy": Loss(2.385, lambda z: 1 / (1 + z), lambda z: (1 - z) / (1 + z) ** 2, np.log1p, False),
    "tukey": Loss(
        4.685,
        lambda z: (1 - z).clip(0) ** 2,
        lambda z: (1 - z).clip(0) * (1 - 5 * z),
        lambda z: -((1 - z).clip(0) ** 3),
        False,
    ),
}


def _misfits(solution: Solution) -> Floats:
    return np.abs(solution.sample.weigh(solution.residuals))


def _squares(loss: Loss, scale: Floats, solution: Solution) -> Floats:
    """What the loss's functions take."""
    return np.square(solution.sample.weigh(solution.residuals) / (loss.tuning * scale[:, None]))


def _scale(solution: Solution) -> Floats:
    """The robust standard deviation of each response's weighted residuals."""
    if solution.options.known_sigma:
        return np.ones(len(solution.rss))
    misfits, pilot = solution.sample.columns(of_part(solution, _misfits)), solution.sample.pilot
    spread = np.array(list(map(statistics.median, misfits))) / _QUARTILE
    some = np.abs(pilot.weigh(pilot.observed)[:, :: 1 + pilot.count // 1000])
    return np.asarray(np.maximum(spread, 64 * EPSILON * np.median(some, axis=1)).clip(1e-150))


def _weights(loss: Loss, scale: Floats, solution: Solution) -> Floats:
    return np.asarray(np.nan_to_num(loss.weight(_squares(loss, scale, solution))))


def _reweighed(loss: Loss, scale: Floats, solution: Solution) -> Sample:
    sample, weights = solution.sample, _weights(loss, scale, solution)
    weights = weights if sample.weights is None else weights * sample.weights
    weights = weights[0] if len(weights) == 1 else weights / scale[:, None] ** 2
    return dataclasses.replace(sample, weights=weights)


def reweighted(
    solution: Solution, sample: Sample, name: str, refit: Refit, settled: float = 1e-8
) -> Solution:
    """The fit whose weights are those that the loss gives to its own residuals. It has `settled`
    when no fitted value moves by more than that share of the scale."""
    loss, history, pilot = LOSSES[name], list(solution.history), sample.pilot
    if solution.model.layout.has_networks:  # whose training ends well short of an optimum
        settled = max(settled, _ROUGHLY)
    judged = on(solution, sample)
    fitted = on(judged, pilot).fitted
    for rounds in progress(range(_MOST_ROUNDS), "Reweighting"):
        if rounds < _SCALED_ROUNDS:  # a median can make the rounds cycle, so in the end it is held
            scale = _scale(judged)
        weighed = sample.map(of_part(judged, functools.partial(_reweighed, loss, scale)))
        solution = refit(solution, weighed)
        history.append(Step(name, float(solution.rss.sum()), solution.working))
        last, judged = judged, on(solution, sample)
        before, fitted = fitted, on(judged, pilot).fitted
        slack = settled * scale[:, None] + 64 * EPSILON * np.abs(pilot.weigh(fitted))
        if (np.abs(pilot.weigh(fitted - before)) <= slack).all():
            weights = _weights(loss, scale, last) if pilot is sample else None
            return dataclasses.replace(solution, history=tuple(history), robust_weights=weights)
    params = Named(solution.model.parameters, solution.params.tolist())
    fix = "Simplify the model." if name == "huber" else 'Try loss="huber".'
    raise ConvergenceError(f"The {name} weights did not settle. {fix}", params)


def least_loss(solutions: list[Solution], sample: Sample) -> Solution:
    """Judged on one scale, the least of theirs. Of equals, the first."""
    if len(solutions) == 1:
        return solutions[0]
    loss, judged = LOSSES[solutions[0].options.loss], [on(each, sample) for each in solutions]
    scale = np.min(list(map(_scale, judged)), axis=0)

    def cost(part: Solution) -> Floats:
        return np.asarray(loss.cost(_squares(loss, scale, part)).sum())

    costs = np.array([over_rows(each, cost, np.add) for each in judged])
    return solutions[int((costs <= costs.min() + 1e-3).argmax())]


def robust_variances(solution: Solution, sample: Sample) -> tuple[Floats, Floats]:
    """Each response's scale, and the variance that gives the estimates' errors."""
    return _variances(on(solution, sample))[:2]


def _variances(solution: Solution) -> tuple[Floats, Floats, Floats]:
    """And the residual sums, from the same pass."""
    loss, count, df = LOSSES[solution.options.loss], solution.sample.count, solution.df
    scale = _scale(solution)

    def sums(part: Solution) -> Floats:
        residuals, z = _misfits(part), _squares(loss, scale, part)
        slopes = loss.slope(z)
        terms = slopes, np.square(slopes), np.square(residuals * loss.weight(z)), residuals**2
        return np.array([each.sum(axis=1) for each in terms])

    slopes, slope_squares, pulls, rss = over_rows(solution, sums, np.add)
    mean, spread = slopes / count, pulls / df
    kappa = 1 + (count - df) * (slope_squares - slopes * mean) / ((count - 1) * count * mean**2)
    if solution.options.known_sigma:
        kappa, spread, mean = _under_normal_errors(loss, len(scale))
    return scale, np.where((df > 1e-9) & (mean > 0), kappa**2 * spread / mean**2, np.nan), rss


def with_robust_errors(solution: Solution, sample: Sample) -> Solution:
    """The reweighted solution, restated on the sample's own weights."""
    solution, df = on(solution, sample), solution.df
    scale, effective, rss = _variances(solution)
    balance = np.ones(1) if len(scale) == 1 else np.nan_to_num(effective[0] / effective, nan=1.0)
    penalty = solution.penalty
    if penalty is not None and len(scale) > 1:  # it was chosen with each response on its own scale
        penalty = penalty * scale[0]
    problem = Problem(solution.form.curves, solution.model.state, sample, balance, None, penalty)
    bread = inverse_root(problem.reduce(solution.working), solution.held)
    return dataclasses.replace(
        solution,
        bread=bread,
        root=np.sqrt(effective[0]) * bread,
        rss=rss,
        variance=np.where(df > 1e-9, scale**2, np.nan),
        balance=balance,
    )


def _under_normal_errors(loss: Loss, responses: int) -> tuple[Floats, Floats, Floats]:
    """κ, the mean of ψ² and that of ψ′, when the errors are known rather than estimated."""
    u = np.linspace(-8, 8, 16001)
    density, z = np.exp(-(u**2) / 2), (u / loss.tuning) ** 2
    means = [
        np.average(each, weights=density) for each in ((u * loss.weight(z)) ** 2, loss.slope(z))
    ]
    return np.ones(responses), np.full(responses, means[0]), np.full(responses, means[1])

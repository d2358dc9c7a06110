"""Training a network: a race between random starts, and then weight decay by the evidence.

The starts run under a mild decay, on some of the rows, and the field is cut after each heat. The
winner takes turns between Levenberg-Marquardt steps and a choice of the decay, for the hidden and
the output weights apart, by MacKay's evidence procedure, which aims at REML
(Neural Computation 4, 1992). A network has no sharp optimum, so training ends when the fit and its
degrees of freedom have stopped changing by amounts that matter.
"""

import itertools
import math

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.estimate import nonlinear
from symfit_dsl.estimate.flexible.chooser import Chooser
from symfit_dsl.estimate.outcome import Outcome, spread_evenly
from symfit_dsl.estimate.problem import Problem
from symfit_dsl.estimate.starts.piloted import search
from symfit_dsl.progress import progress

_HEATS = ((8, 10), (3, 20))  # how many run, and for how many steps
_RACING_ROWS, _ROWS_FOR_EACH = 500, 50
_TYPICAL_WEIGHT = 2.0  # of a standardised input, or in standard deviations of the response
_MOST_TURNS, _STEPS_IN_A_TURN = 30, 10
_WORTHWHILE_GAIN = 3e-4  # of the residual sum, in a turn
_WORTHWHILE_CHANGE = 0.1  # degrees of freedom
_STIFFER = 30.0
_WEAK = 100  # residual variances explained, for each coefficient


def train(chooser: Chooser, plain: Problem, given: Floats) -> tuple[Problem, Outcome]:
    at, decay = _race(chooser, plain, given)
    problem, outcome = _settle(chooser, plain, at, decay)
    # The evidence can have a second peak, where the network fits next to nothing.
    explained = (_spread(plain) / max(outcome.rss, 1e-300) - 1) * plain.sample.count
    if explained < _WEAK * len(at):
        score, stiff = chooser.score, _steps(plain.on(penalty=_STIFFER * decay), at).point.at
        rival = _settle(chooser, plain, stiff, _STIFFER * decay)
        return rival if chooser.score < score else (problem, outcome)
    return problem, outcome


def _settle(chooser: Chooser, plain: Problem, at: Floats, decay: Floats) -> tuple[Problem, Outcome]:
    chooser.start_from(decay)
    turns = itertools.islice(chooser.turns(plain, at, _steps), _MOST_TURNS)
    for turn in progress(turns, "Training", _MOST_TURNS):
        problem, outcome, change = turn
        if outcome.converged and change < _WORTHWHILE_CHANGE:
            break
    return problem, outcome


def _steps(problem: Problem, at: Floats, most: int = _STEPS_IN_A_TURN) -> Outcome:
    descent = problem.descent()
    first = point = descent.point(at)
    if first.rss < math.inf:
        point = descent.marquardt(first, most, _WORTHWHILE_GAIN / most)
    has_settled = first.rss - point.rss <= _WORTHWHILE_GAIN * point.rss
    held = descent.at_bounds(point)
    return Outcome(point, has_settled, held, np.zeros_like(held), ())


def _race(chooser: Chooser, plain: Problem, given: Floats) -> tuple[Floats, Floats]:
    """The winner, and the decay that it ran under. A start for every weight runs alone."""
    model, rough = chooser.model, chooser.rough
    hidden = np.zeros(len(rough), dtype=bool)
    for term in chooser.terms:
        hidden[term.positions] = term.is_network & (term.roughness[0] > 0)
    count = max(_RACING_ROWS, _ROWS_FOR_EACH * len(given))
    if plain.sample.count > count and not plain.curves[0].is_grouped:
        plain = plain.on(plain.sample.take(spread_evenly(plain.sample.count, count)))
    field = [given]
    if np.isnan(given).any():  # each unit starts with a slope of about 1 across the data
        base = _without_networks(chooser, plain, np.where(rough, 0.0, given))
        sizes = np.array([len(part.columns) for part in model.layout.parts for _ in part.columns])
        draws = np.random.default_rng(chooser.options.seed).normal(size=(_HEATS[0][0], len(base)))
        field = list(np.where(hidden, draws * np.sqrt(2 / sizes), base))
    first = plain.descent().point(field[0])
    if first.rss == math.inf:
        nonlinear.require_optimum(model, chooser.form, plain.sample, _steps(plain, field[0]))
    spread, misfit = _spread(plain), first.rss
    for runners, steps in _HEATS:
        variance = min(max(misfit, 1e-20 * spread), spread / 100) / plain.descent().count
        decay = _decay(rough, hidden, first.reduced.norms / math.sqrt(spread), variance)
        heat = plain.on(penalty=decay)
        ends = sorted((_steps(heat, at, steps) for at in field[:runners]), key=lambda o: o.rss)
        field, misfit = [outcome.point.at for outcome in ends], ends[0].rss
    return field[0], decay


def _spread(problem: Problem) -> float:
    sample = problem.sample.pilot
    centred = sample.weigh(sample.observed - sample.observed.mean(axis=1, keepdims=True))
    return float(problem.squares(centred)) * (problem.sample.count / sample.count) or 1.0


def _decay(rough: Array, hidden: Array, reach: Floats, variance: float) -> Floats:
    """σ over the size that each coefficient is expected to have. `reach` is by how many of the
    response's standard deviations a unit of each moves it."""
    sizes = _TYPICAL_WEIGHT / np.where(hidden, 1.0, np.where(reach > 0, reach, reach.max()))
    return np.asarray(rough * math.sqrt(variance) / sizes)


def _without_networks(chooser: Chooser, plain: Problem, given: Floats) -> Floats:
    """The other coefficients at their best."""
    stiff = plain.holding(chooser.rough, given)
    if chooser.model.plan.roles.is_terms:
        return stiff.descent().minimise(np.nan_to_num(given), "gauss-newton")[0].at
    return search(chooser.model, chooser.form, stiff, given, chooser.options, False)[0].point.at

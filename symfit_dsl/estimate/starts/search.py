"""Which optimum to report, with starts for none, some or all of the parameters.

The user's starts are tried first. If they fail, the search takes over. If they lead to an optimum
that looks wrong, it gets a second look, and gives way only to one that explains the data: a start
is also how a user picks one peak of two. A better optimum that does not is reported beside it.
An outcome that is not the start's own records that one in `replaces`.
"""

import math

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.blame import culprit
from symfit_dsl.compiler.curve import Curve
from symfit_dsl.compiler.kernels import evaluate
from symfit_dsl.compiler.layout import Form
from symfit_dsl.compiler.model import Model
from symfit_dsl.estimate.options import Options
from symfit_dsl.estimate.outcome import Outcome, descend, spread_evenly
from symfit_dsl.estimate.problem import Problem
from symfit_dsl.estimate.solution import inverse_root
from symfit_dsl.estimate.starts.batch import changes_sign
from symfit_dsl.estimate.starts.doubt import ABOUT_AS_GOOD, NEARLY_ALL, has_pattern, is_weak
from symfit_dsl.estimate.starts.searcher import GUIDING_ROWS, Searcher
from symfit_dsl.estimate.starts.skeleton import denominators, skeleton_of


def search(
    model: Model, form: Form, problem: Problem, given: Floats, options: Options, trusted: bool
) -> list[Outcome]:
    """The outcome to report, then its rivals. A `trusted` start gets no second look."""
    own = [] if math.isnan(given.sum()) else [descend(problem, given, options.method)]
    if own and (model.is_linear or (own[0].is_good and trusted)):
        return own
    is_settled = bool(own) and own[0].is_good and not _is_doubtful(problem, own[0])
    if is_settled and not _changed_sign(model, form, given, own[0]):
        return own
    if is_settled:
        tidied = Searcher(model, form, problem, options).tidied(own[0], given)
        return [tidied._replace(replaces=None if tidied is own[0] else own[0])]
    every = np.ones(problem.sample.count, dtype=bool)
    if error := culprit(model.plan, problem.sample.rows, model.state, every, infinite=False):
        raise error
    searcher, nothing = Searcher(model, form, problem, options), np.full(len(given), np.nan)
    if not own and not np.isnan(given).all():
        own = searcher.outcomes(given)
    ranked = best_first(problem, own) if own else []
    from_start, signs_from = next(iter(ranked), None), given
    if not (from_start and from_start.is_good):
        ranked, signs_from = best_first(problem, own + searcher.outcomes(nothing)), nothing
    elif _is_doubtful(problem, from_start):
        ranked[0] = _off_a_saddle(problem, from_start, options)
        found = best_first(problem, searcher.outcomes(nothing))
        if found[0].is_good and found[0].rss < ranked[0].rss - _margin(problem, found[0]):
            explains = _left_over(problem, found[0]) < NEARLY_ALL or not _has_pattern(
                problem, found[0]
            )
            ranked, signs_from = (found, nothing) if explains else ([*ranked, found[0]], given)
    best = searcher.tidied(ranked[0], signs_from)
    # A partial start selects no signs or labels of its own, so tidying replaces nothing.
    if (ranked[0] if np.isnan(given).any() else best) is not from_start:
        best = best._replace(replaces=from_start)
    return [best, *ranked[1:]]


def _changed_sign(model: Model, form: Form, start: Floats, outcome: Outcome) -> bool:
    """Whether a width or the like has gone from positive to negative."""
    crossed = (start > 0) & (outcome.point.at < 0)
    if not np.count_nonzero(crossed) or len(start) > 40:
        return False
    skeleton = skeleton_of(model.layout, form, False)
    return bool((skeleton.from_model(crossed)[skeleton.linear :] == 1).any())


def _left_over(problem: Problem, outcome: Outcome) -> float:
    """The residual sum, as a share of the responses' own spread."""
    sample = problem.sample
    if sample.count > GUIDING_ROWS:
        sample = sample.take(spread_evenly(sample.count, GUIDING_ROWS))
    centred = sample.weigh(
        sample.observed - np.add.reduce(sample.observed, 1, keepdims=True) / sample.count
    )
    return float(outcome.rss * sample.count / (problem.sample.count * problem.squares(centred)))


def _is_doubtful(problem: Problem, outcome: Outcome) -> bool:
    left = _left_over(problem, outcome)
    # Full steps that each kept their promise, to a fit that leaves next to nothing, need no more.
    if left < NEARLY_ALL and {step[0] for step in outcome.history} <= {"start", "gauss-newton"}:
        return False
    size = len(outcome.held)
    return size <= 40 and bool(
        is_weak(left, problem.sample.count) or _has_pattern(problem, outcome)
    )


def _has_pattern(problem: Problem, outcome: Outcome) -> bool:
    sample, at = problem.sample, outcome.point.at
    if outcome.rss <= (100 * problem.descent().rounding(outcome.point)) ** 2:
        return False
    if sample.count > GUIDING_ROWS:
        sample = sample.take(spread_evenly(sample.count, GUIDING_ROWS))
    means = [curve.values(sample.rows, problem.state, at) for curve in problem.curves]
    residuals = sample.weigh(sample.observed - means) * np.sqrt(problem.balance)[:, None]
    inputs = [values[:, None] for values in sample.rows.inputs if values is not None]
    return bool(has_pattern(residuals[..., None], inputs, np.array([sample.count]), len(at))[0])


def _off_a_saddle(problem: Problem, outcome: Outcome, options: Options) -> Outcome:
    """A symmetric start can sit where the slope is zero but the sum is at a ridge."""
    bread = inverse_root(outcome.point.reduced, outcome.held)
    nudge = bread @ np.random.default_rng(options.seed).normal(size=bread.shape[1])
    scatter = math.sqrt(outcome.rss / problem.sample.count)
    again = descend(problem, outcome.point.at + 0.1 * scatter * nudge, options.method)
    return again if again.is_good and again.rss < outcome.rss * (1 - 1e-6) else outcome


def _margin(problem: Problem, best: Outcome) -> float:
    """By how much another residual sum may exceed this one and still be about as good."""
    if best.rss == math.inf:
        return 0.0
    variance = best.rss / max(problem.sample.count * len(problem.curves) - len(best.held), 1)
    return ABOUT_AS_GOOD * variance + (8 * problem.descent().rounding(best.point)) ** 2


def best_first(problem: Problem, outcomes: list[Outcome]) -> list[Outcome]:
    """Of those that fit about as well as the best, a proper optimum with no pole among the data
    goes first: the others are usually a limit or a spike that has fitted one row's noise."""
    best, *_ = outcomes = sorted(outcomes, key=lambda outcome: outcome.rss)
    margin = _margin(problem, best)
    close = [each for each in outcomes if each.rss <= best.rss + margin]
    if len(close) > 1:
        close.sort(key=lambda each: (not each.is_good, _has_pole(problem, each.point.at)))
    distinct = close[:1]
    for other in close[1:]:
        exact = other.rss < (8 * problem.descent().rounding(other.point)) ** 2 if margin else True
        apart = all(abs(other.rss - each.rss) > 1e-7 * each.rss for each in distinct)
        if apart and not exact and (other.is_good or other.rss < close[0].rss):
            distinct.append(other)
    return distinct


def _has_pole(problem: Problem, at: Floats) -> bool:
    rows = problem.sample.pilot.rows

    def crosses_zero(curve: Curve) -> bool:
        own = curve.own(rows.inputs, at)
        values = evaluate(denominators(curve.mean), rows.inputs, problem.state, rows.count, own)
        return bool(changes_sign(values))

    return any(map(crosses_zero, problem.curves))

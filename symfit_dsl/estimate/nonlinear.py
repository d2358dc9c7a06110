"""Least squares for any model: from the user's start if it has one that works, or by a search."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from symfit_dsl.arrays import EPSILON, Array, Floats
from symfit_dsl.compiler.blame import culprit, undefined
from symfit_dsl.compiler.curve import Curve, Part
from symfit_dsl.compiler.layout import Form
from symfit_dsl.compiler.model import Model
from symfit_dsl.compiler.penalties import rough_columns
from symfit_dsl.errors import ConvergenceError, listed
from symfit_dsl.estimate.identify import first_form, unidentified
from symfit_dsl.estimate.options import Options
from symfit_dsl.estimate.outcome import Outcome, descend
from symfit_dsl.estimate.problem import Problem
from symfit_dsl.estimate.sample import Sample
from symfit_dsl.estimate.solution import Solution, inverse_root, row_lengths, variances
from symfit_dsl.estimate.starts.given import given_start
from symfit_dsl.estimate.starts.piloted import search, undefined_rows
from symfit_dsl.estimate.starts.replacement import START_OUTCOME
from symfit_dsl.named import Named
from symfit_dsl.solvers.triangle import without

_MOST_BALANCINGS = 200


def solve_nonlinear(
    model: Model,
    sample: Sample,
    options: Options,
    start: Floats | None = None,
    held: Array | None = None,
) -> Solution:
    """`start`, in working coefficients, is known to be near the optimum, and takes the place of
    that in the options. The `held` coefficients stay at it."""
    form, problem, given, dropped = set_up(model, sample, options, start, held)
    outcome, *rivals = search(model, form, problem, given, options, trusted=start is not None)
    require_optimum(model, form, sample, outcome)
    start_outcome = outcome.replaces
    if len(form.curves) > 1 and not options.known_sigma:
        problem, outcome = _balanced(model, form, problem, outcome, options)
        # Residual sums are comparable only under the same response weights.
        rivals = [each._replace(point=problem.descent().point(each.point.at)) for each in rivals]
    solution = solution_at(model, form, problem, outcome, options, dropped)
    if rivals:
        others = tuple((r.rss, reported(model, form, r.point.at), r.is_good) for r in rivals)
        solution = dataclasses.replace(solution, rivals=others)
    if start_outcome:
        solution.cache[START_OUTCOME] = start_outcome
    return solution


def set_up(
    model: Model, sample: Sample, options: Options, start: Floats | None, held: Array | None
) -> tuple[Form, Problem, Floats, frozenset[int] | None]:
    """The form and its problem, the starts that are known, and the columns that are dropped."""
    dropped = _dropped(model, sample, options) if options.aliased == "drop" else None
    form = model.layout.without(dropped)
    if (
        start is None
        and dropped is None
        and model.plan.roles.modelled
        and not model.layout.is_direct
    ):
        _require_full_rank(model, form, sample)
    problem = problem_for(model, form, sample, dropped, _first_balance(sample.pilot, options))
    given = given_start(model, form, sample.pilot, options.start) if start is None else start
    if held is not None and held.any():
        problem = problem.holding(held, given)
    return form, problem, given, dropped


def problem_for(
    model: Model, form: Form, sample: Sample, dropped: frozenset[int] | None, balance: Floats
) -> Problem:
    layout, bounds = model.layout, None
    if layout.is_bounded or dropped:
        bounds = layout.low.copy(), layout.high.copy()
        for ends in bounds:
            ends[list(dropped or ())] = 0.0
    return Problem(form.curves, model.state, sample, balance, bounds)


def _designs(model: Model, form: Form, sample: Sample) -> Iterator[tuple[Part, Any]]:
    """Each linear predictor, with its own columns reduced."""
    rough = rough_columns(model.layout, model.state)
    for curve in form.curves:
        for part in curve.parts:
            alone = Curve(part.symbol, [part._replace(start=0)], curve.slot)
            problem = Problem([alone], model.state, sample, np.ones(1))
            reduced = problem.reduce(np.zeros(len(part.columns)))
            yield part, pinned(reduced, rough[part.span]) if rough[part.span].any() else reduced


def pinned(reduced: Any, rough: Array) -> Any:
    """For a test of rank: a penalty determines the `rough` coefficients, whatever the data."""
    return reduced.damped(rough * np.where(reduced.norms > 0, reduced.norms, 1.0))


def _require_full_rank(model: Model, form: Form, sample: Sample) -> None:
    in_pilot = (reduced for _, reduced in _designs(model, form, sample.pilot))
    if sample.pilot is not sample and not any(each.dependent().any() for each in in_pilot):
        return
    for part, reduced in _designs(model, form, sample):
        if reduced.is_finite and (dependent := reduced.dependent()).any():
            raise unidentified(model, form, reduced, dependent, first=part.start)


def _dropped(model: Model, sample: Sample, options: Options) -> frozenset[int]:
    """The dependent columns of each linear predictor."""
    dropped, form = np.zeros(len(model.parameters), dtype=bool), first_form(model, options)
    while True:
        before = dropped.copy()
        for part, reduced in _designs(model, form, sample):
            dropped[part.span] |= without(reduced, dropped[part.span]).dependent()
        if (dropped == before).all():
            return frozenset(np.flatnonzero(dropped).tolist())
        form = model.layout.without(frozenset(np.flatnonzero(dropped).tolist()))


def _first_balance(sample: Sample, options: Options) -> Floats:
    if len(sample.observed) == 1 or options.known_sigma:
        return np.ones(len(sample.observed))
    centred = sample.observed - sample.observed.mean(axis=1, keepdims=True)
    spread = np.square(sample.weigh(centred)).mean(axis=1)
    return np.asarray(1 / np.where(spread > 0, spread, 1.0))


def _balanced(
    model: Model, form: Form, problem: Problem, outcome: Outcome, options: Options
) -> tuple[Problem, Outcome]:
    """Weigh each response by its own residual variance, until those settle."""
    for _ in range(_MOST_BALANCINGS):
        balance = balance_at(problem, outcome)
        if np.allclose(balance, problem.balance, rtol=1e-7, atol=0):
            break
        problem, history = problem.on(balance=balance), outcome.history
        outcome = descend(problem, outcome.point.at, options.method)
        outcome = outcome._replace(history=history + outcome.history[1:])
        require_optimum(model, form, problem.sample, outcome)
    return problem, outcome


def balance_at(problem: Problem, outcome: Outcome) -> Floats:
    sample = problem.sample
    rounding = (1e3 * EPSILON) ** 2 * sample.squares / sample.count + 1e-300
    rss, df = _by_response(problem, outcome, inverse_root(outcome.point.reduced, outcome.held))
    return np.asarray(1 / np.maximum(rss / df.clip(1), rounding))


def _shares(problem: Problem, outcome: Outcome, bread: Floats) -> Floats | None:
    """Under a penalty D, the diagonal of I - (JᵀJ + D)⁻¹D."""
    if problem.penalty is None:
        return None
    return np.asarray(~outcome.held - np.square(problem.penalty * row_lengths(bread)))


def _by_response(problem: Problem, outcome: Outcome, bread: Floats) -> tuple[Floats, Floats]:
    """Each response's residual sum, and its rows less its share of the parameters."""
    count = problem.sample.count
    if len(problem.curves) == 1 and (own := _shares(problem, outcome, bread)) is not None:
        assert problem.penalty is not None
        rss = outcome.rss - np.square(problem.penalty * outcome.point.at).sum()
        return np.array([max(rss, 0.0)]), np.array([count - own.sum()])
    if len(problem.curves) == 1:
        rank = len(outcome.held) - np.count_nonzero(outcome.held)
        return np.array([outcome.rss]), np.array([float(count - rank)])
    parts = [problem.reduce_one(k, outcome.point.at) for k in range(len(problem.curves))]
    shares = [
        np.square(row_lengths(part.upper @ bread[curve.positions])).sum()
        for part, curve in zip(parts, problem.curves, strict=True)
    ]
    rss = np.array([part.explained + part.unexplained for part in parts])
    return rss, count - problem.balance * shares


def reported(model: Model, form: Form, working: Floats) -> Floats:
    if not form.conversion.entries:
        return working.copy()
    return np.asarray(form.conversion.matrix(model.state) @ working)


def require_optimum(model: Model, form: Form, sample: Sample, outcome: Outcome) -> None:
    if outcome.is_good:
        return
    params = Named(model.parameters, reported(model, form, outcome.point.at).tolist())
    if outcome.rss == math.inf:
        curves, at = form.curves, outcome.point.at
        sample = undefined_rows(model, form, sample, at)
        values = np.vstack([curve.matrix(sample.rows, model.state, at) for curve in curves])
        bad = np.asarray(~np.isfinite(values).all(axis=0))
        if model.is_linear and bad.any():
            raise undefined(model.plan, sample.rows, model.state, bad)
        raise culprit(model.plan, sample.rows, model.state, bad) or ConvergenceError(
            "No values of the parameters were found at which the model and its slopes are finite "
            f"in every row{f'; see {sample.rows.cite(bad)}' * bool(bad.any())}. "
            "Check the equation, or give a start.",
            params,
        )
    if outcome.dependent.any():
        reduced = without(outcome.point.reduced, outcome.held)
        raise unidentified(model, form, reduced, outcome.dependent, params)
    reached = listed(f"{name} = {value:.6g}" for name, value in params.items())
    raise ConvergenceError(
        f"The fit was still improving when it stopped, at {reached}. If a value is very large or "
        "small, the best fit lies at infinity and the data do not pin it down: simplify the "
        "equation, or fix or bound that parameter. "
        "If an input is far from zero, as years are, subtract "
        "a constant from it. Otherwise give a start.",
        params,
    )


def solution_at(
    model: Model,
    form: Form,
    problem: Problem,
    outcome: Outcome,
    options: Options,
    dropped: frozenset[int] | None,
) -> Solution:
    bread = inverse_root(outcome.point.reduced, outcome.held)
    rss, df = _by_response(problem, outcome, bread)
    variance, params = variances(rss, df, options), reported(model, form, outcome.point.at)
    if dropped:
        params[list(dropped)] = np.nan
    root = bread * math.sqrt(
        variance[0] if len(rss) == 1 else 1.0 if variance.min() >= 0 else math.nan
    )
    return Solution(
        model, problem.sample, options, outcome.point.at, params, outcome.held, bread, root,
        rss, df, variance, problem.balance, dropped, outcome.history,
        shares=_shares(problem, outcome, bread), penalty=problem.penalty,
    )  # fmt: skip

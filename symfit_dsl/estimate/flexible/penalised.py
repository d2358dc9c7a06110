"""Least squares with penalties, whose weights are chosen from the data.

A linear model is reduced once, and everything follows from its triangle. Any other is linearised at
its present optimum, the weights are chosen for that, and the two take turns until they settle.
"""

import functools
import itertools

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.compiler.model import Model
from symfit_dsl.compiler.penalties import Shrunk
from symfit_dsl.errors import ConvergenceError, DataError
from symfit_dsl.estimate import nonlinear
from symfit_dsl.estimate.flexible.chooser import Chooser
from symfit_dsl.estimate.flexible.network import train
from symfit_dsl.estimate.options import Options
from symfit_dsl.estimate.outcome import Outcome, descend
from symfit_dsl.estimate.problem import Problem
from symfit_dsl.estimate.sample import Sample
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.estimate.starts.piloted import search
from symfit_dsl.estimate.starts.replacement import START_OUTCOME
from symfit_dsl.named import Named
from symfit_dsl.solvers.descent import Point
from symfit_dsl.solvers.smoothness import penalised
from symfit_dsl.solvers.triangle import without

_MOST_TURNS, _MOST_FAILURES = 200, 3
_SETTLED = 1e-6  # degrees of freedom
_STARTING_MODES = 4
_ROWS_FOR_EACH = 5


def solve_penalised(
    model: Model,
    sample: Sample,
    options: Options,
    start: Floats | None = None,
    held: Array | None = None,
) -> Solution:
    """The arguments are those of `solve_nonlinear`."""
    form, problem, given, dropped = nonlinear.set_up(model, sample, options, start, held)
    chooser, start_outcome = Chooser(model, form, options), None
    if model.is_linear and not model.layout.is_bounded and len(form.curves) == 1:
        problem, outcome = _in_one_fold(chooser, problem)
    elif model.layout.has_networks:
        problem, outcome = train(chooser, problem, given)
    else:
        if start is None and not model.is_linear:
            stiff = _stiff_optimum(chooser, problem, given)
            given, start_outcome = stiff.point.at, stiff.replaces
        problem, outcome = _in_turns(chooser, problem, given)
    solution = nonlinear.solution_at(model, form, problem, outcome, options, dropped)
    _require_targets(chooser.terms, solution)
    if start_outcome:
        solution.cache[START_OUTCOME] = start_outcome
    return solution


def _in_one_fold(chooser: Chooser, problem: Problem) -> tuple[Problem, Outcome]:
    zeros = np.zeros(len(chooser.model.parameters))
    reduced, held = problem.reduce(zeros), problem.fixed(len(zeros))
    weights, _ = chooser.weights(problem, Point(zeros, reduced, np.inf), held)
    reduced = without(penalised(reduced, weights, zeros), held)
    point = Point(reduced.step(), reduced, reduced.unexplained)
    return problem.on(penalty=weights), Outcome(point, True, held, np.zeros_like(held), ())


def _stiff_optimum(chooser: Chooser, problem: Problem, given: Floats) -> Outcome:
    """Where to start: the optimum with only each curve's smoothest modes, and no penalty."""
    rough, rougher = chooser.rough, chooser.rough.copy()
    for term in chooser.terms:
        order = term.positions[term.roughness.sum(axis=0).argsort()]
        rougher[order[rough[order]][:_STARTING_MODES]] = False
    has_room = problem.sample.count >= _ROWS_FOR_EACH * np.count_nonzero(~rougher)
    for held in (rougher, rough) if has_room else (rough,):
        stiff = problem.holding(held, np.zeros(len(given)))
        outcome, *_ = search(chooser.model, chooser.form, stiff, given, chooser.options, False)
        if outcome.is_good:
            break
    return outcome


def _in_turns(chooser: Chooser, plain: Problem, at: Floats) -> tuple[Problem, Outcome]:
    model, form, options = chooser.model, chooser.form, chooser.options
    turns = chooser.turns(plain, at, functools.partial(descend, method=options.method))
    failures = 0
    for problem, outcome, change in itertools.islice(turns, _MOST_TURNS):
        failures += not outcome.converged
        if change < _SETTLED or failures > _MOST_FAILURES:
            nonlinear.require_optimum(model, form, plain.sample, outcome)
            return problem, outcome
    raise ConvergenceError(
        "The smoothness did not settle. Fix it, as in smooth(x, df=5).",
        Named(model.parameters, nonlinear.reported(model, form, outcome.point.at).tolist()),
    )


def _require_targets(terms: list[Shrunk], solution: Solution) -> None:
    assert solution.shares is not None
    for term in terms:
        reached = solution.shares[term.positions].sum()
        if term.df is not None and abs(reached - term.df) > 0.01:
            fix = "at most" if reached < term.df else "at least"
            raise DataError(
                f"{term.name} cannot have df={term.df + 1:g}: with its knots and these rows it "
                f"has {fix} {reached + 1:.3g}, counting the constant.",
                term.place,
            )

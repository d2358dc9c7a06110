"""Choosing a model's penalties, for one linearisation of it after another."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.compiler.layout import Form
from symfit_dsl.compiler.model import Model
from symfit_dsl.compiler.penalties import shrunk_terms
from symfit_dsl.estimate import nonlinear
from symfit_dsl.estimate.identify import unidentified
from symfit_dsl.estimate.options import Options
from symfit_dsl.estimate.outcome import Outcome
from symfit_dsl.estimate.problem import Problem
from symfit_dsl.named import Named
from symfit_dsl.solvers.descent import Point
from symfit_dsl.solvers.smoothness import Smoothness, Target
from symfit_dsl.solvers.triangle import without

_BOLD_TURNS = 15


class Chooser:
    """Each choice starts from the last. `rough` marks the coefficients that a penalty bears on, and
    `decays` the penalties that are a network's."""

    def __init__(self, model: Model, form: Form, options: Options) -> None:
        self.model, self.form, self.options = model, form, options
        self.terms = shrunk_terms(model.layout, model.state)
        self.roughness = np.zeros(
            (sum(len(t.roughness) for t in self.terms), len(model.parameters))
        )
        self.targets, first = [], 0
        for term in self.terms:
            rows = np.arange(first, first := first + len(term.roughness))
            self.roughness[np.ix_(rows, term.positions)] = term.roughness
            if term.df is not None:
                self.targets.append(Target(rows, term.positions, term.df))
        self.rough = np.asarray(self.roughness.any(axis=0))
        self.decays = np.array([t.is_network for t in self.terms for _ in t.roughness])
        self.logs: Floats | None = None

    def start_from(self, weights: Floats) -> None:
        rows = ((weights[row > 0], row[row > 0]) for row in self.roughness)
        self.logs = np.array([np.log(own**2 / row).mean() for own, row in rows])

    @property
    def score(self) -> float:
        """The criterion at the last choice."""
        assert self.logs is not None
        return self.latest.score(self.logs)

    def weights(
        self, problem: Problem, point: Point, held: Array, boldness: float = 1.0
    ) -> tuple[Floats, Floats]:
        """The penalty's weights and each coefficient's degrees of freedom, for an unpenalised
        point. log λ moves by the share `boldness` of the way."""
        model, reduced, options = self.model, point.reduced, self.options
        if not reduced.is_finite:
            nonlinear.require_optimum(
                model, self.form, problem.sample, Outcome(point, False, held, held, ())
            )
        pinned = without(nonlinear.pinned(reduced, self.rough), held)
        if (dependent := pinned.dependent()).any():
            reached = Named(
                model.parameters, nonlinear.reported(model, self.form, point.at).tolist()
            )
            raise unidentified(model, self.form, pinned, dependent, reached)
        count = problem.sample.count * len(problem.curves)
        smoothness = Smoothness(
            reduced, point.at, held, self.roughness, count, options.criterion, options.known_sigma
        )
        logs = self.logs
        if logs is not None and self.decays.any():
            logs = np.where(self.decays, smoothness.evidence(logs, point.at), logs)
        logs = smoothness.choose(self.targets, logs, ~self.decays)
        self.logs = logs if self.logs is None else self.logs + boldness * (logs - self.logs)
        self.latest = smoothness
        return smoothness.weights(self.logs), smoothness.shares(self.logs)

    def turns(
        self, plain: Problem, at: Floats, advance: Callable[[Problem, Floats], Outcome]
    ) -> Iterator[tuple[Problem, Outcome, float]]:
        """Choose, `advance` under that choice, and repeat. Each turn also says by how much it
        changed any degrees of freedom, or the log of any response's variance."""
        at = at if plain.bounds is None else at.clip(*plain.bounds)
        held, before = plain.fixed(len(at)), np.full(len(at), np.inf)
        for turn in itertools.count(1):
            boldness = min(1.0, _BOLD_TURNS / turn) ** 2  # in case the turns go in a circle
            weights, shares = self.weights(plain, plain.descent().point(at), held, boldness)
            problem = plain.on(penalty=weights)
            outcome, balance = advance(problem, at), plain.balance
            if len(balance) > 1 and not self.options.known_sigma and outcome.rss < np.inf:
                balance = nonlinear.balance_at(problem, outcome)
            changes = np.append(shares - before, np.log(balance / plain.balance))
            yield problem, outcome, float(np.abs(changes).max())
            plain, before = plain.on(balance=balance), shares
            at, held = outcome.point.at, outcome.held

"""The search for a streamed fit: on its pilot sample in memory, then with passes over all rows."""

import math

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.layout import Form
from symfit_dsl.compiler.model import Model
from symfit_dsl.estimate.batched.stream import Streamed, stacked
from symfit_dsl.estimate.options import Options
from symfit_dsl.estimate.outcome import Outcome, descend
from symfit_dsl.estimate.problem import Problem
from symfit_dsl.estimate.sample import Sample
from symfit_dsl.estimate.starts import search as in_memory

_MOST_TRIES = 3
_MOST_ADDED = 1000


def search(
    model: Model, form: Form, problem: Problem, given: Floats, options: Options, trusted: bool
) -> list[Outcome]:
    """The outcome to report, then its rivals."""
    sample = problem.sample
    if not isinstance(sample, Streamed):
        return in_memory.search(model, form, problem, given, options, trusted)
    if model.is_linear or trusted:
        own = descend(problem, given, options.method)
        if model.is_linear or own.is_good:
            return [own]
    pilot = sample.pilot
    for _ in range(_MOST_TRIES):
        found = in_memory.search(model, form, problem.on(pilot), given, options, False)
        # A limit that runs away would cost hundreds of passes.
        found = [each for each in found if each.is_good] or found[:1]
        outcomes = [_finished(problem, each, options) for each in found]
        if min(each.rss for each in outcomes) < math.inf or found[0].rss == math.inf:
            break
        # The model has no value in some row that the sample lacks.
        pilot = stacked([pilot, undefined_rows(model, form, sample, found[0].point.at)])
    if np.isnan(given).all():
        return in_memory.best_first(problem, outcomes)
    first = outcomes[0]
    from_start = found[0].replaces or first
    if not (trusted or np.isnan(given).any()) and not _leads_to(problem.on(pilot), given, found[0]):
        from_start = descend(problem, given, options.method)  # a peak may lie between its rows
        outcomes.append(from_start)
    best, *rivals = ranked = in_memory.best_first(problem, outcomes)
    if first.is_good and any(rival.rss < found[0].rss for rival in found):  # the start picked it
        best, rivals = first, [each for each in ranked if each is not first]
    return [best._replace(replaces=None if best is from_start else from_start), *rivals]


def _leads_to(problem: Problem, start: Floats, outcome: Outcome) -> bool:
    reached = descend(problem, start)
    return reached.is_good and math.isclose(reached.rss, outcome.rss, rel_tol=1e-6)


def _finished(problem: Problem, rough: Outcome, options: Options) -> Outcome:
    return rough if rough.rss == math.inf else descend(problem, rough.point.at, options.method)


def undefined_rows(model: Model, form: Form, sample: Sample, at: Floats) -> Sample:
    """A sample in memory that has the first rows in which the model or a slope is not finite."""
    if not isinstance(sample, Streamed):
        return sample
    curves = form.curves

    def is_undefined(part: Sample) -> Floats:
        finite = [np.isfinite(c.matrix(part.rows, model.state, at)).all(axis=0) for c in curves]
        return np.asarray(1.0 - np.all(finite, axis=0))

    return sample.largest(is_undefined, _MOST_ADDED)

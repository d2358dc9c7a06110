"""Starting the folds of a nonlinear model from its fit to all the rows.

That is fair only if the optimum is so plain that no fold's rows can have decided which it is.
Otherwise each fold must search for itself, or it would borrow from the rows that it predicts.
"""

import math

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.blocks import one_blas_thread
from symfit_dsl.estimate.problem import Problem
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.estimate.validating.folds import Folds
from symfit_dsl.estimate.validating.shortcuts import outside_each
from symfit_dsl.solvers.descent import Descent
from symfit_dsl.solvers.triangle import Triangle

_PLAIN_TO_SEE = 0.25  # of the response's spread, left over by a fit
_ROWS_TO_TRUST = 3  # for each coefficient
_OFFSET = 1e-3  # standard errors, before a last step that leaves far less


def is_plain_to_see(whole: Solution) -> bool:
    sample = whole.sample
    centred = sample.weigh(sample.observed - sample.observed.mean(axis=1, keepdims=True))
    return bool(
        (whole.rss < _PLAIN_TO_SEE * np.vecdot(centred, centred)).all()
        and sample.observed.size >= _ROWS_TO_TRUST * len(whole.working)
        and not whole.rivals
    )


@np.errstate(all="ignore")
def descended_predictions(whole: Solution, folds: Folds) -> Floats:
    """For a model that learns nothing, so that a fold needs only a few steps from the whole fit.
    A fold whose descent does not end cleanly is left undone, as NaN."""
    sample, (curve,), state = whole.sample, whole.form.curves, whole.model.state
    if curve.is_grouped:
        return np.full(sample.observed.shape, np.nan)
    order, members = folds.members(sample.rows)
    problem = Problem([curve], state, sample, whole.balance)
    size = math.sqrt(problem.squares(sample.weigh(sample.observed)))
    # With the rows laid out twice, those outside any fold are one stretch, and need no copy.
    twice, predictions = sample.take(np.tile(order, 2)), np.full(sample.observed.shape, np.nan)

    def triangle(rows: slice) -> Floats:
        if rows.stop == rows.start:
            return np.zeros((curve.width + 1, curve.width + 1))
        return np.asarray(problem.on(twice.take(rows)).reduce(whole.working).matrix)

    with one_blas_thread(sample.count, curve.width + 1):
        # The triangles at the whole fit merge, so one pass gives the first step of every fold.
        rests = outside_each(map(triangle, members), forward=False)
        for rows, merged in zip(members[1:], rests, strict=False):
            start = whole.working + Triangle(merged, curve.width).step()
            rest = twice.take(slice(rows.stop, sample.count + rows.start))
            descent = Descent(problem.on(rest).reduce, rest.count, size, None, _OFFSET)
            point, finished = descent.minimise(start)
            if finished and not point.reduced.dependent().any():
                predictions[0, order[rows]] = curve.values(twice.rows.take(rows), state, point.at)
    return np.where(np.isfinite(predictions), predictions, np.nan)

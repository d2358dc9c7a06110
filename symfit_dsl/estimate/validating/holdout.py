"""Predicting each fold of rows from a fit that has not seen it."""

from typing import NamedTuple

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.compiler.learning import values_of
from symfit_dsl.compiler.model import Model
from symfit_dsl.data.rows import cite_rows
from symfit_dsl.errors import (
    ConvergenceError,
    DataError,
    IdentifiabilityError,
    LimitError,
    SymfitError,
)
from symfit_dsl.estimate.job import Job
from symfit_dsl.estimate.sample import Sample
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.estimate.solve import check_job, solve
from symfit_dsl.estimate.validating.folds import Folds
from symfit_dsl.estimate.validating.shortcuts import (
    has_shortcut,
    is_least_squares,
    linear_left_out,
    merged_predictions,
)
from symfit_dsl.estimate.validating.span import span_is_fixed
from symfit_dsl.estimate.validating.warm import descended_predictions, is_plain_to_see
from symfit_dsl.progress import progress

FAILURES = (ConvergenceError, DataError, IdentifiabilityError, LimitError)
"""What may go wrong with some rows and not with others."""


class HeldOut(NamedTuple):
    """`predictions` and `errors` are by response and row of the sample, NaN where there is none.
    By fold, `failed` says why, and `formulas` has what a fold made of each "cv"."""

    predictions: Floats
    errors: Floats
    failed: dict[int, SymfitError]
    formulas: dict[int, str]


def hold_out(job: Job, model: Model, sample: Sample, folds: Folds) -> HeldOut:
    """`model` and `sample` are those of all the job's rows."""
    check_job(model, job.options)
    codes = sample.rows.gather(folds.codes)
    whole = None if job.is_tuned or folds.forward else _fair_start(job, model, sample)
    predictions = _without_refitting(job, model, sample, folds, whole)
    found = HeldOut(predictions, sample.observed - predictions, {}, {})
    undone = np.bincount(codes[np.isnan(predictions).any(axis=0) & (codes >= 0)])
    if not (pending := np.flatnonzero(undone).tolist()):
        return found
    start = dict(zip(model.parameters, np.nan_to_num(whole.params), strict=True)) if whole else {}
    job, places = job.divisible(), sample.rows.in_table(slice(None))
    for fold in progress(pending, "Cross-validating"):
        try:
            solution = _fitted(job.take(folds.fitted_for(fold)), start)
            if job.is_tuned:
                found.formulas[fold] = str(solution.model.formula)
            _predict(solution, job, places, np.flatnonzero(codes == fold), found)
        except FAILURES as error:
            found.failed[fold] = error.with_traceback(None)
    return found


def _fair_start(job: Job, model: Model, sample: Sample) -> Solution | None:
    if model.is_linear or model.plan.roles.is_terms or job.options.loss != "squared":
        return None
    try:
        whole = solve(model, sample, job.options)
    except FAILURES:
        return None
    return whole if is_plain_to_see(whole) else None


def _without_refitting(
    job: Job, model: Model, sample: Sample, folds: Folds, whole: Solution | None
) -> Floats:
    """The predictions that one model can give for every fold, and NaN for the others."""
    options = job.options
    if not job.is_tuned and span_is_fixed(model) and not job.learns_from_rows():
        if has_shortcut(model, sample, options):
            several = folds.forward or len(folds.labels) < sample.count
            if several or np.bincount(sample.rows.gather(folds.codes)).max() > 1:
                return merged_predictions(model, sample, folds)
            return sample.observed - linear_left_out(model, sample, options)[0]
        free = not (model.layout.is_bounded or (whole and whole.held.any()))
        if whole and free and is_least_squares(options) and len(sample.observed) == 1:
            return descended_predictions(whole, folds)
    return np.full(sample.observed.shape, np.nan)


def _fitted(job: Job, start: dict[str, float]) -> Solution:
    model, sample = (job := job.tuned()[0]).prepare()
    if start.keys() == set(model.parameters):
        return solve(model, sample, job.options._replace(start=start), trust_start=True)
    return solve(model, sample, job.options)


def _predict(solution: Solution, job: Job, places: Array, held: Array, found: HeldOut) -> None:
    """Store what can be predicted of the `held` rows, then raise if that is not all of them."""
    model, chosen = solution.model, np.zeros(job.table.height, dtype=bool)
    chosen[places[held]] = True
    rows = model.read(job.table, strict=False, chosen=chosen)[0]
    means = model.means(solution.form, rows, solution.working)
    means[~np.isfinite(means)] = np.nan
    sides = [response.observed for response in model.plan.responses]
    read = held if rows.count == len(held) else places.searchsorted(rows.in_table(slice(None)))
    found.predictions[:, read] = means
    found.errors[:, read] = values_of(model.plan, sides, rows, model.state) - means
    if rows.count < len(held):
        unseen = places[np.setdiff1d(held, read)]
        raise DataError(
            f"The rows that were fitted lack a level that is in {cite_rows(unseen)}. Merge rare "
            "levels, or leave those rows out.",
            rows=unseen,
        )
    if (lacking := np.isnan(means.sum(axis=0))).any():
        raise DataError(f"The fitted model has no finite value in {rows.cite(lacking)}.")

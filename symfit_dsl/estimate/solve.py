"""The way from a sample to its solution, for every kind of model and option."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.blocks import one_blas_thread
from symfit_dsl.compiler.model import Model
from symfit_dsl.errors import ConvergenceError, DataError, IdentifiabilityError, OptionError
from symfit_dsl.estimate.batched.parts import in_parts
from symfit_dsl.estimate.batched.passes import on
from symfit_dsl.estimate.flexible.nonparametric import (
    check_functions,
    solve_functions,
    solve_robustly,
)
from symfit_dsl.estimate.flexible.penalised import solve_penalised
from symfit_dsl.estimate.identify import first_form, require_levels, require_rows
from symfit_dsl.estimate.linear import solve_linear
from symfit_dsl.estimate.noisy.curved import orthogonal_distance
from symfit_dsl.estimate.noisy.moments import corrected_moments, has_exact_moments
from symfit_dsl.estimate.nonlinear import solve_nonlinear
from symfit_dsl.estimate.options import Options
from symfit_dsl.estimate.robust import LOSSES, least_loss, reweighted, with_robust_errors
from symfit_dsl.estimate.sample import Sample
from symfit_dsl.estimate.sandwich import with_sandwich
from symfit_dsl.estimate.screening import without_wild_rows
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.estimate.starts.given import check_starts, given_start
from symfit_dsl.estimate.starts.replacement import (
    START_OUTCOME,
    report_start,
    select_nearest_to_start,
)
from symfit_dsl.terms.exact_spline import ExactSpline

_Finish: TypeAlias = Callable[[Solution], Solution]


def check_job(model: Model, options: Options) -> None:
    """Refuse options that do not suit the model, whatever the rows."""
    if options.loss != "squared" and options.cov != "classic":
        raise OptionError("A robust loss has standard errors of its own. Leave out cov.")
    if options.method == "lm" and model.layout.is_bounded:
        raise OptionError('method="lm" knows no bounds. Use "auto", "trf" or "dogbox".')
    if model.layout.has_functions:
        check_functions(model, options)
    if options.criterion and not (
        any(column.modes for column in model.layout.columns)
        or any(isinstance(basis.term, ExactSpline) for basis in model.plan.bases)
    ):
        raise OptionError(
            f"method={options.criterion!r} chooses the smoothness of smooth(…), which the formula "
            "does not have. Leave out method."
        )
    if options.noise and model.layout.is_penalised:
        raise OptionError("Noise in the inputs is not corrected under a penalty. Use spline(…).")
    check_starts(model, options.start)
    if flat := model.layout.flat_parameters:
        raise IdentifiabilityError(
            f"{flat[0].name} acts only through a condition or a step, so the fit has no slope by "
            "it. Make the change smooth, as in expit((x - m)/w), or continuous, as in "
            "max(x - m, 0), or give it a fixed value.",
            flat[0].place,
        )


def solve(model: Model, sample: Sample, options: Options, trust_start: bool = False) -> Solution:
    """With `trust_start`, the options' start is known to be at the best optimum."""
    check_job(model, options)
    if options.regulariser:
        return options.regulariser.solve(model, sample, options)
    if options.aliased == "raise" or not model.is_linear:
        require_rows(model, sample.count)
    if options.aliased == "raise":
        require_levels(model)
    with one_blas_thread(sample.count, len(model.parameters) + 1):
        if model.layout.has_functions:
            parts = sample = sample.loaded
        else:
            is_plain = options.loss == "squared" and (
                model.is_linear or not model.plan.roles.modelled
            )
            parts = sample if is_plain else in_parts(model, sample)
        solution = _estimate(model, parts, options, trust_start)
        solution = solution if parts is sample else on(solution, sample)
    if not math.isfinite(sum(solution.working.tolist())):
        name = model.parameters[np.isfinite(solution.working).argmin()]
        raise DataError(f"The estimate of {name} is beyond float64. Change the unit of its input.")
    return solution


def _estimate(model: Model, sample: Sample, options: Options, trust_start: bool) -> Solution:
    if sample.noise:
        _check_noise_options(model, sample, options)
    elif options.loss != "squared":
        return _robust(model, sample, options)
    start = (
        given_start(model, first_form(model, options), sample, options.start)
        if trust_start and not sample.noise
        else None
    )
    initial = _least_squares(model, sample, options, start)
    solution = _finish_estimate(initial)
    if sample.noise and initial.rivals:
        solution = dataclasses.replace(solution, rivals=tuple(_correct_rivals(initial)))
    if trust_start or START_OUTCOME not in initial.cache:
        return solution
    return report_start(solution, _estimate_from_start(initial, _finish_estimate))


def _finish_estimate(initial: Solution) -> Solution:
    """Apply `noise` or `cov` to a least-squares solution."""
    if not initial.sample.noise:
        return initial if initial.options.cov == "classic" else with_sandwich(initial)
    with np.errstate(all="ignore"):
        return (corrected_moments if has_exact_moments(initial) else orthogonal_distance)(initial)


def _correct_rivals(initial: Solution) -> Iterator[tuple[float, Floats, bool]]:
    """Yield the other optima of `initial`, each corrected for noise."""
    model = initial.model
    for _, params, is_optimum in initial.rivals:
        named = dict(zip(model.parameters, params, strict=True))
        working = given_start(model, initial.form, initial.sample, named)
        if is_optimum and (rival := _estimate_near(initial, working, _finish_estimate)):
            yield float(rival.rss[0]), rival.params, True


def _estimate_from_start(initial: Solution, finish: _Finish) -> Solution | None:
    """Return the estimate from the start that `initial` replaced; None if it does not converge."""
    outcome = initial.cache[START_OUTCOME]
    return _estimate_near(initial, outcome.point.at, finish) if outcome.is_good else None


def _estimate_near(initial: Solution, working: Floats, finish: _Finish) -> Solution | None:
    """Return the estimate at another optimum than `initial`; None if it does not converge."""
    try:
        solution = _least_squares(initial.model, initial.sample, initial.options, working)
        return None if START_OUTCOME in solution.cache else finish(solution)
    except (ConvergenceError, DataError, IdentifiabilityError):
        return None


@np.errstate(all="ignore")
def resolve(solution: Solution, sample: Sample) -> Floats:
    """The estimates for a like sample, roughly, under the same loss and with the same held."""
    options = solution.options
    if options.loss == "squared":
        return _least_squares(
            solution.model, sample, options, solution.working, solution.held
        ).params
    held = functools.partial(_refit_as_weighted, held=solution.held)
    return reweighted(solution, sample, options.loss, held, settled=1e-2).params


def refit(solution: Solution, sample: Sample) -> Solution:
    """Least squares for the same model on a like sample, starting from this solution."""
    return _least_squares(solution.model, sample, solution.options, solution.working)


@np.errstate(all="ignore")  # whatever overflows is found in the triangle
def _least_squares(
    model: Model,
    sample: Sample,
    options: Options,
    start: Floats | None = None,
    held: Array | None = None,
) -> Solution:
    layout = model.layout
    if layout.has_functions:
        return solve_functions(model, sample, options, _least_squares)
    if layout.is_penalised:
        return solve_penalised(model, sample, options, start, held)
    weights = sample.pilot.weights
    in_one_fold = (
        layout.is_direct
        and not layout.is_bounded
        and options.method == "auto"
        and (weights is None or weights.ndim == 1)
        and not first_form(model, options).curves[0].is_grouped
    )
    if in_one_fold:
        return solve_linear(model, sample, options)
    return solve_nonlinear(model, sample, options, start, held)


def _check_noise_options(model: Model, sample: Sample, options: Options) -> None:
    lagged = any(variable.lags and variable.slot in sample.noise for variable in model.plan.inputs)
    if options.loss != "squared" or options.cov != "classic" or len(sample.observed) > 1 or lagged:
        raise OptionError(
            "Noise in the inputs is corrected for one response, with the default loss and cov, "
            "and not for a lagged input."
        )


@np.errstate(all="ignore")
def _robust(model: Model, sample: Sample, options: Options) -> Solution:
    if model.layout.has_functions:
        return solve_robustly(model, sample, options, _least_squares)

    def reweight(initial: Solution) -> Solution:
        if initial.sample is sample and not LOSSES[options.loss].is_convex:
            initial = reweighted(initial, sample, "huber", _refit_as_weighted, settled=1e-3)
        return reweighted(initial, sample, options.loss, _refit_as_weighted)

    found, from_start, errors = [], [], []
    for rows in (sample,) if model.is_linear else (without_wild_rows(sample.pilot), sample):
        try:
            if rows is not sample:
                require_rows(model, rows.count)
            initial = _least_squares(model, rows, options)
            found.append(reweight(initial))
        except (ConvergenceError, IdentifiabilityError) as error:
            errors.append(error)
            continue
        if START_OUTCOME not in initial.cache:
            from_start.append(found[-1])
        elif candidate := _estimate_from_start(initial, reweight):
            from_start.append(candidate)
    if not found:
        raise errors[-1]
    # Least squares can prefer an optimum that fits outliers, so the loss ranks the start's too.
    best = least_loss(list(dict.fromkeys(found + from_start)), sample)
    solution = with_robust_errors(best, sample)
    if not options.start or model.is_linear or model.layout.has_networks:
        return solution
    nearest = select_nearest_to_start(from_start)
    if nearest is best:
        return solution
    return report_start(solution, nearest and with_robust_errors(nearest, sample))


def _refit_as_weighted(solution: Solution, sample: Sample, held: Array | None = None) -> Solution:
    """Robust weights hold each response's scale, so the responses are not balanced again."""
    several = len(solution.rss) > 1
    options = solution.options._replace(weighting="sigma") if several else solution.options
    refitted = _least_squares(solution.model, sample, options, solution.working, held)
    return dataclasses.replace(refitted, options=solution.options)

"""Fitting a model that has local() or the exact smoothing spline among its terms."""

import dataclasses
import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.blocks import one_blas_thread
from symfit_dsl.compiler.fitted import Function, function_columns, functions_of, with_shapes
from symfit_dsl.compiler.model import Model
from symfit_dsl.compiler.records import Family
from symfit_dsl.errors import DataError, FormulaError, OptionError
from symfit_dsl.estimate.flexible.additive import additive
from symfit_dsl.estimate.flexible.smoothed import Smoothed, loess_for, smoothed, target_of
from symfit_dsl.estimate.options import Options
from symfit_dsl.estimate.robust import LOSSES, reweighted, robust_variances
from symfit_dsl.estimate.sample import Sample
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.solvers.exact_spline import Goal, distinct_knots, smoothing_spline
from symfit_dsl.terms.exact_spline import ExactSpline
from symfit_dsl.terms.fitted import Shape

LeastSquares: TypeAlias = Callable[[Model, Sample, Options], Solution]

_LEAST_WEIGHT = 1e-10  # so that a window of nothing but outliers still has a fit
_PROBES = 100
_SETTLED = 1e-3  # of the scale


def check_functions(model: Model, options: Options) -> None:
    """Refuse what cannot be done with such terms, whatever the rows."""
    plan = model.plan
    for basis, term, place in functions_of(model):
        is_spline = isinstance(term, ExactSpline)
        name = 'smooth(…, knots="all")' if is_spline else "local(…)"
        fix = "Use smooth(…) with a number of knots."
        effects = plan.predictors[0].effects
        crossed = (a for effect in effects if len(effect.atoms) > 1 for a in effect.atoms)
        if not plan.roles.is_terms or not model.is_linear:
            raise FormulaError(f"{name} cannot be in an equation or beside net(…). {fix}", place)
        if len(plan.responses) > 1:
            raise FormulaError(f"{name} is for one response. Fit each by itself.", place)
        if any(isinstance(atom, Family) and atom.learner == basis for atom in crossed):
            raise FormulaError(f"{name} is in no interaction. Use fit_groups, or smooth(…).", place)
        if is_spline and len(effects) > 1:
            raise FormulaError(f"{name} must be the only term. {fix}", place)
        if is_spline and term.df is not None and options.criterion:
            raise OptionError("df fixes the smoothness, so leave out method.", place)
        refused = {
            "noise": options.noise,
            "cov": options.cov != "classic",
            "that method": options.regulariser or options.method != "auto",
        }
        for option in (option for option, is_given in refused.items() if is_given):
            raise OptionError(f"{name} cannot be fitted with {option}. Use spline(…).", place)


def solve_functions(
    model: Model, sample: Sample, options: Options, least_squares: LeastSquares
) -> Smoothed:
    """`least_squares` fits a model of the other terms."""
    if len(model.plan.predictors[0].effects) > 1:
        with one_blas_thread(sample.count**2, _PROBES):  # its many small products gain nothing
            return additive(model, sample, options, least_squares)
    (function,), target = functions_of(model), target_of(model, sample)
    weights, has_intercept = sample.weights, model.plan.predictors[0].intercept
    level = float(np.average(target, weights=weights)) if has_intercept else 0.0
    centred = target - level
    if isinstance(function.term, ExactSpline):
        shape, fitted, leverage = _spline(function, model, sample, options, centred)
        df, estimator = sample.count - leverage.sum(), "a smoothing spline"
        by = "df" if function.term.df else (options.criterion or "reml").upper()
        settings = f"{len(shape.corners()):,} knots, smoothness by {by}"
    else:
        loess = loess_for(function, model, sample, centred)
        shape, (leverage, variances, fitted) = loess.first
        df = sample.count - 2 * loess.totals @ leverage + loess.totals @ variances
        fitted, leverage = fitted.take(loess.places), leverage.take(loess.places)
        leverage = leverage if weights is None else leverage * weights
        estimator, settings = "local regression", function.term.settings
    model = with_shapes(model, {function.basis: shape})
    own = function_columns(model)
    heft = sample.count if weights is None else weights.sum()
    return smoothed(
        model, sample, options, estimator, [settings], centred - fitted, leverage, df,
        working=np.where(own, 1.0, level),
        bread=np.diag(~own / math.sqrt(heft)),
        shares=np.where(own, leverage.sum() - has_intercept, 1.0),
    )  # fmt: skip


def solve_robustly(
    model: Model, sample: Sample, options: Options, least_squares: LeastSquares
) -> Smoothed:
    """Reweighted, with Huber's errors. The smoother's own variances are those under the last
    robust weights, and so are too large by the inverse of their mean."""
    floor = _LEAST_WEIGHT * (1.0 if sample.weights is None else sample.weights)
    latest = solve_functions(model, sample, options, least_squares)

    def refit(_: Solution, weighted: Sample) -> Solution:
        nonlocal latest
        kept = dataclasses.replace(sample, weights=np.fmax(np.asarray(weighted.weights), floor))
        return (latest := solve_functions(model, kept, options, least_squares))

    if not LOSSES[options.loss].is_convex:
        reweighted(latest, sample, "huber", refit, settled=1e-1)
    shares = np.asarray(reweighted(latest, sample, options.loss, refit, _SETTLED).robust_weights)
    scale, effective = robust_variances(latest, sample)
    noise = float(effective[0] * shares.mean())
    solution = dataclasses.replace(
        latest,
        sample=sample,
        root=math.sqrt(noise) * latest.bread,
        rss=np.square(sample.weigh(latest.residuals)).sum(axis=1),
        variance=np.where(latest.df > 0, scale**2, np.nan),
        robust_weights=shares,
        estimator=f"{latest.estimator}, with the {options.loss} loss",
        details={**latest.details, "noise": noise},
    )
    solution.cache.update(latest.cache)
    return solution


def _spline(
    function: Function, model: Model, sample: Sample, options: Options, target: Floats
) -> tuple[Shape, Floats, Floats]:
    """The spline, and its value and leverage in each row."""
    knots, places = distinct_knots(function.points(model, sample.rows)[0], target, sample.weights)
    count, df = len(knots.x), function.term.df
    if count < 4:
        message = f"A smoothing spline needs 4 distinct inputs, and there are {count}. Use a line."
        raise DataError(message, function.place)
    spline = smoothing_spline(knots, Goal(df, options.criterion == "gcv", options.known_sigma))
    edf = float(knots.w @ spline.own[:count])
    if df is not None and not abs(edf - df) <= 0.01 + 1e-5 * df:
        message = f"df={df:g} is out of reach with these {count:,} distinct inputs. Lower it."
        raise DataError(message, function.place)
    weights = 1.0 if sample.weights is None else sample.weights
    return spline, spline.taylor.take(places), spline.own.take(places) * weights

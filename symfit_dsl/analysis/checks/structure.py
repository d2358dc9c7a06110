"""Checks of the model against its inputs: rank, optima, wiggle, curvature and bounds."""

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np

from symfit_dsl.analysis.checks.conditioning import conditioning
from symfit_dsl.analysis.checks.finding import Finding
from symfit_dsl.analysis.curvature import MOST_COEFFICIENTS, curvature, is_measurable
from symfit_dsl.arrays import EPSILON, Array, Floats
from symfit_dsl.compiler.layout import Layout
from symfit_dsl.compiler.scored import ScoredModel
from symfit_dsl.compiler.smoothing import degree_in
from symfit_dsl.compiler.symbols import parts, symbol
from symfit_dsl.data.rows import Rows
from symfit_dsl.data.variables import Variable
from symfit_dsl.errors import DataError, listed
from symfit_dsl.estimate.batched.passes import on
from symfit_dsl.estimate.noisy.curved import CORRECTION_UNCERTAINTY
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.estimate.starts.replacement import START_RIVAL
from symfit_dsl.terms.basis import Basis

_CLEARLY_BETTER = 4  # residual variances, as for a t of 2
_MAX_CORRECTION_UNCERTAINTY = 1.0  # standard errors
_CURVED = 0.3
_SWING = 0.25  # of the response's range
_WIDEST_GAPS = 200
_MOST_INPUTS = 20


def structure_findings(solution: Solution) -> Iterator[Finding]:
    yield from _held(solution)
    yield from _rivals(solution)
    yield from _check_noise_correction(solution)
    wiggles = [
        finding
        for variable, _ in solution.model.continuous[:_MOST_INPUTS]
        for finding in itertools.islice(_wiggle(solution, variable), 1)
    ]
    if solution.has_tests:  # a regulariser is the cure for columns that are alike
        yield from conditioning(solution, predicts_well=not wiggles)
    if solution.df_resid < 1:
        message = (
            "The model has as many coefficients as rows, so it cannot be checked and has no "
            "errors. Add rows."
        )
        yield Finding("no_freedom", message, solution.df_resid)
    elif (
        not solution.model.is_linear
        and is_measurable(solution)
        and len(solution.params) <= MOST_COEFFICIENTS
    ):
        yield from _curved(solution)
    yield from wiggles


def _held(solution: Solution) -> Iterator[Finding]:
    names, dropped = np.array(solution.model.parameters, dtype=object), np.isnan(solution.params)
    if dropped.any():
        yield Finding(
            "rank_deficient",
            f"The columns have rank {len(names) - dropped.sum()} of {len(names)}, so "
            f"{listed(names[dropped])} had to be dropped. The coefficients that they depend on "
            "include their effect. Remove what is redundant.",
            float(dropped.sum()),
        )
    if (bounded := solution.held & ~dropped).any() and solution.model.layout.is_bounded:
        values = listed(
            f"{n} = {v:g}" for n, v in zip(names[bounded], solution.params[bounded], strict=True)
        )
        yield Finding(
            "at_bound",
            f"A bound holds back {values}. It has no standard error, and the others are as if it "
            "were fixed. Check the bound and the model.",
            float(bounded.sum()),
        )


def _rivals(solution: Solution) -> Iterator[Finding]:
    own = solution.rss @ solution.balance
    for index, (rss, params, is_optimum) in enumerate(solution.rivals):
        if index == solution.details.get(START_RIVAL):  # it has a summary line of its own
            continue
        pairs = zip(solution.model.parameters, params, strict=True)
        kind = "Another optimum" if is_optimum else "A limit in which some parameters run away"
        variance = 1.0 if solution.options.known_sigma else rss / max(solution.df.sum(), 1)
        verdict, remedy = "about as well", "Choose between them with bounds, a start or more data."
        if own - rss > _CLEARLY_BETTER * variance:
            verdict = "better"
            remedy = "Leave out start to get it." if is_optimum else "Check the model."
        yield Finding(
            "ambiguous",
            f"{kind} fits {verdict}, with a residual sum of {rss:.6g} against {own:.6g}: "
            f"{listed((f'{n} = {v:.4g}' for n, v in pairs), 12)}. {remedy}",
            rss,
        )


def _check_noise_correction(solution: Solution) -> Iterator[Finding]:
    uncertainty = solution.details.get(CORRECTION_UNCERTAINTY, 0.0)
    if uncertainty <= _MAX_CORRECTION_UNCERTAINTY:
        return
    effect = (
        "remains in the estimates, because its correction diverges"
        if math.isnan(uncertainty)
        else f"is removed only approximately: the correction is uncertain by {uncertainty:.2g} "
        "times the sampling error, which the standard errors include"
    )
    yield Finding(
        "uncertain_correction",
        f"The bias from the curve's second derivative within the input noise {effect}. Add rows, "
        "or measure the inputs more precisely.",
        uncertainty,
    )


def _curved(solution: Solution) -> Iterator[Finding]:
    pilot = solution.sample.pilot
    share = pilot.count / solution.sample.count
    if share < 1 and max(curvature(on(solution, pilot))) * share**0.5 < _CURVED / 10:
        return  # it falls as the root of the rows, so a sample can spare the passes
    intrinsic, effects = curvature(solution)
    if (worst := max(intrinsic, effects)) > _CURVED:
        yield Finding(
            "curvature",
            "The model is far from linear within its own uncertainty: its curvature is "
            f"{intrinsic:.2g} intrinsic and {effects:.2g} in the parameters, where {_CURVED} is "
            "the "
            'usual limit. Standard errors may mislead, so use confint(method="profile").',
            worst,
            serious=intrinsic > _CURVED or effects > 1,
        )


@functools.lru_cache(maxsize=256)
def _flexibility(layout: Layout, slot: int) -> tuple[float, bool]:
    """The highest power of an input, and whether it has a spline. Penalised columns aside."""
    named = symbol("v", slot)
    columns = {c.numeric for part in layout.parts for c in part.columns if not c.curve}
    degree = max((d for d in (degree_in(c, [named]) for c in columns) if d < np.inf), default=0)
    splined = any(isinstance(p, Basis) and named in set(parts(p.args[0])) for p in parts(*columns))
    return degree, splined


def _wiggle(solution: Solution, variable: Variable) -> Iterator[Finding]:
    if isinstance(solution.model, ScoredModel):  # whose curves are along no one input
        return
    degree, splined = _flexibility(solution.model.layout, variable.slot)
    if degree < 3 and not splined:
        return
    values, firsts = np.unique(solution.sample.pilot.rows.inputs[variable.slot], return_index=True)
    fix = "Use a lower degree, or a natural spline with few knots."
    swing, where = _largest_swing(solution, variable, values, firsts)
    if swing > _SWING:
        yield Finding(
            "wiggle",
            f"Between the data points the curve swings out by {swing:.0%} of the response's range, "
            f"near {variable.name} = {where:.4g}. {fix}",
            swing,
        )
    if degree >= 4 and (spare := min(len(values) - degree - 1, solution.df_resid)) < degree / 2:
        yield Finding(
            "wiggle",
            f"Degree {degree:g} in {variable.name}, on {len(values)} distinct values, leaves "
            f"{spare:g} degrees of freedom to hold it steady, so it will follow the noise. {fix}",
            spare,
        )


def _largest_swing(
    solution: Solution, variable: Variable, values: Floats, firsts: Array
) -> tuple[float, float]:
    """How far the curve strays, across a gap in the data, beyond its values at the gap's ends."""
    sample, gaps = solution.sample.pilot, np.argsort(np.diff(values))[-_WIDEST_GAPS:]
    shares = np.linspace(0, 1, 9)
    x = (values[gaps, None] * (1 - shares) + values[gaps + 1, None] * shares).ravel()
    inputs = sample.rows.block(firsts[gaps].repeat(len(shares)))
    inputs[variable.slot] = x
    try:
        curves = solution.model.means(solution.form, Rows(inputs, len(x), len(x)), solution.working)
    except DataError:  # the model has no value somewhere between the rows
        return 0.0, 0.0
    curves = curves.reshape(len(curves), len(gaps), len(shares))
    ends = curves[..., [0, -1]]
    beyond = np.maximum(
        curves - ends.max(axis=2, keepdims=True), ends.min(axis=2, keepdims=True) - curves
    )
    ranges = np.ptp(sample.observed, axis=1)
    ranges[ranges <= 1e3 * EPSILON * np.abs(sample.observed[:, 0])] = np.inf  # a constant response
    swings = np.nan_to_num(beyond.reshape(len(curves), -1) / ranges[:, None], posinf=0).max(axis=0)
    return (float(swings.max()), float(x[swings.argmax()])) if len(x) else (0.0, 0.0)

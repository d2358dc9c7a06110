"""Linear least squares: one fold, and a refinement where rounding would show in the coefficients.

Refinement computes the residuals r and Xᵀr in extended precision, from columns that are themselves
computed so, and corrects α by δ = R⁻¹R⁻ᵀ·Xᵀr. The sum α + δ has more digits than a float, and the
conversion to plain powers cancels, so it is done in exact arithmetic.
"""

import functools
import math
import operator
from typing import Any

import numpy as np

from symfit_dsl.arrays import EPSILON, Floats
from symfit_dsl.blocks import map_runs
from symfit_dsl.compiler.blame import undefined
from symfit_dsl.compiler.curve import Curve
from symfit_dsl.compiler.layout import Form
from symfit_dsl.compiler.model import Model
from symfit_dsl.estimate.identify import first_form, unidentified
from symfit_dsl.estimate.options import Options
from symfit_dsl.estimate.sample import Sample
from symfit_dsl.estimate.solution import Solution, variances
from symfit_dsl.solvers.extended import Extended
from symfit_dsl.solvers.reduction import fold
from symfit_dsl.solvers.triangle import Triangle, without

_TOLERATED = 1e-12  # relative error in a coefficient
_LARGE = 100_000  # cells, beyond which refinement is dear enough to need a statistical reason too


def solve_linear(model: Model, sample: Sample, options: Options) -> Solution:
    form, triangle, held = _full_rank(model, sample, options)
    size, count = triangle.size, sample.count
    responses = len(triangle.matrix) - size
    working, bread = triangle.steps().T, triangle.inverse()
    bread[held] = 0.0
    corner = triangle.matrix[size:, size:]
    rss = np.square(corner).sum(axis=0)
    df = np.full(responses, count - size + float(np.count_nonzero(held)))
    conversion = form.conversion.matrix(model.state)
    params = conversion @ working.ravel()
    block = conversion if responses == 1 else conversion[:size, :size]
    if _needs_refinement(triangle, count, block, bread, working, params):
        corrections, rss = _refine(form.curves[0], model.state, sample, working, bread, rss)
        params = form.conversion.exactly(model.state, working.ravel(), corrections.ravel())
        working = working + corrections
    variance = variances(rss, df, options)
    if responses == 1:
        root = math.sqrt(variance[0]) * bread
    else:  # the responses' errors are correlated, and so are their coefficients
        directions = np.eye(responses)
        if not options.known_sigma and (lengths := np.hypot.reduce(corner, initial=0.0)).all():
            directions = corner / lengths
        root = np.kron((directions * np.sqrt(variance)).T, bread)
        bread, held = np.kron(np.eye(responses), bread), np.tile(held, responses)
    params[held] = np.nan
    dropped = frozenset(held.nonzero()[0].tolist()) if options.aliased == "drop" else None
    return Solution(
        model, sample, options, working.ravel(), params, held, bread, root, rss, df, variance,
        np.ones(responses), dropped,
    )  # fmt: skip


def _full_rank(model: Model, sample: Sample, options: Options) -> tuple[Form, Triangle, Any]:
    """The triangle without dependent columns, and which those are."""
    form = first_form(model, options)
    size = form.curves[0].width
    held = np.zeros(size, dtype=bool)
    triangle = _reduce(model, form.curves[0], sample)
    while (dependent := triangle.dependent()).any():
        if options.aliased == "raise":
            raise unidentified(model, form, triangle, dependent)
        held |= dependent
        before = form
        form = model.layout.without(
            frozenset(np.flatnonzero(np.tile(held, len(form.curves))).tolist())
        )
        if any(
            held[entry.row % size] and not held[entry.column % size]
            for entry in before.conversion.entries
        ):
            triangle = _reduce(model, form.curves[0], sample)
        triangle = without(triangle, held)
    return form, triangle, held


def _reduce(model: Model, curve: Curve, sample: Sample) -> Triangle:
    triangle: Triangle = sample.fold(functools.partial(_reduce_part, model, curve), Triangle.merge)
    return triangle


def _reduce_part(model: Model, curve: Curve, sample: Sample) -> Triangle:
    size, observed, roots, design = curve.width, sample.observed, sample.roots, curve.design

    def fill(block: slice, out: Floats) -> None:
        design(sample.rows.block(block), model.state, (), out)
        np.subtract(observed[:, block], out[size], out=out[size:])
        if roots is not None:
            out *= roots[block]

    triangle = Triangle(fold(fill, sample.count, size + len(observed), len(observed)), size)
    if not triangle.is_finite:
        means = curve.values(sample.rows, model.state, np.zeros(len(model.parameters)))
        bad = ~np.isfinite(means)
        raise undefined(model.plan, sample.rows, model.state, bad if bad.any() else ~bad)
    return triangle


def _needs_refinement(
    triangle: Triangle, count: int, conversion: Any, bread: Floats, working: Floats, params: Floats
) -> bool:
    """Estimates the rounding error from the usual bound: each column and the response are off by
    a part in 1/ε, which acts through R⁻¹ directly, and through R⁻¹R⁻ᵀ on the residuals."""
    size, norms = triangle.size, triangle.norms
    with np.errstate(all="ignore"):
        misfit = np.hypot.reduce(triangle.matrix[size:, size:], initial=0.0)
        spreads = np.hypot.reduce(bread, axis=1, initial=0.0)
        noise = EPSILON * (np.abs(working) @ norms + misfit * (norms * spreads).max())
        # Over many rows the errors are independent, and average out.
        errors = np.outer(noise / max(1.0, count / 1000) ** 0.5, abs(conversion) @ spreads)
        matters = errors.ravel() > _TOLERATED * np.abs(params)
        if count * size > _LARGE:
            stderr = np.outer(misfit / math.sqrt(count), np.linalg.norm(conversion @ bread, axis=1))
            matters &= (errors > 1e-9 * stderr).ravel()
    return bool(matters.any())


def _refine(
    curve: Curve, state: Floats, sample: Sample, working: Floats, bread: Floats, rss: Floats
) -> tuple[Floats, Floats]:
    """The correction to each response's coefficients, and its residual sum."""
    size, work = curve.width, functools.partial(_extended_sums, curve, state, working)
    with np.errstate(all="ignore"):
        sums = np.asarray(sample.fold(work, operator.add))
    if not np.isfinite(sums).all():  # the halves of a number near the float64 limit overflow
        return np.zeros_like(working), rss
    explained = sums[:, :size] @ bread
    return explained @ bread.T, np.maximum(sums[:, size] - np.square(explained).sum(axis=1), 0.0)


def _extended_sums(curve: Curve, state: Floats, working: Floats, sample: Sample) -> Any:
    """For each response, Xᵀr and then rᵀr."""
    size, design = curve.width, curve.design

    def block_sums(block: slice) -> Extended:
        inputs = [
            v if v is None or v.dtype.kind != "f" else Extended(v) for v in sample.rows.block(block)
        ]
        results: list[Any] = [None] * (size + 1)
        design(inputs, state, (), results)
        high, low = np.zeros((2, size + 1, block.stop - block.start))
        for row, result in enumerate(map(Extended.of, results)):
            high[row], low[row] = result.high, result.low
        columns, sums = Extended(high, low), []
        for observed, own in zip(sample.observed, working, strict=True):
            residuals = observed[block] - (columns * np.append(own, 1.0)[:, None]).sum(0)
            weighted = residuals if sample.weights is None else residuals * sample.weights[block]
            products = (columns * weighted).sum(1)
            products.high[size], products.low[size] = (
                np.asarray(weighted) @ np.asarray(residuals),
                0,
            )
            sums.append((products.high, products.low))
        return Extended(*np.moveaxis(np.array(sums), 1, 0))

    def run(blocks: list[slice]) -> Any:
        return sum(map(block_sums, blocks[1:]), block_sums(blocks[0]))

    first, *rest = map_runs(run, sample.count, 8 * size)
    return sum(rest, first)

"""Predictions and their intervals, corrected for noise or taken back to the response's scale."""

import dataclasses
from typing import Any

import numpy as np
import sympy

from symfit_dsl.analysis.back import Z, backs
from symfit_dsl.analysis.bias import require_declared, smoothed
from symfit_dsl.analysis.distributions import critical_value
from symfit_dsl.analysis.ranges import predict_checked_rows
from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.calculus import derivative
from symfit_dsl.compiler.kernels import evaluate
from symfit_dsl.compiler.model import by_row
from symfit_dsl.compiler.smoothing import check_order
from symfit_dsl.compiler.symbols import Substitution, symbol
from symfit_dsl.data.rows import Rows
from symfit_dsl.data.table import Table
from symfit_dsl.errors import OptionError, one_of
from symfit_dsl.estimate.noisy.option import noise_variances
from symfit_dsl.estimate.options import check_noise, weighting_of
from symfit_dsl.estimate.sample import check_precisions, in_response_order, weights_by_response
from symfit_dsl.estimate.solution import Solution


def predict(
    solution: Solution,
    new: Any,
    outside: str,
    noise: Any,
    back: str | None,
    order: int,
    weights: Any,
    sigma: Any,
) -> Floats:
    model, table = solution.model, solution.model.table(new)
    if (weights is not None or sigma is not None) and back != "mean":
        raise OptionError('weights and sigma change a prediction only with back="mean".')
    rows, means = predict_checked_rows(solution, table, outside)
    if noise is None and back is None:
        return by_row(rows, means)
    noisy: tuple[tuple[sympy.Symbol, sympy.Expr], ...] = ()
    if noise is not None:
        require_declared(solution, noise)
        rows, noisy = _with_noise(solution, table, rows, noise, order)
    spreads = _relative_spreads(solution, table, rows, weights, sigma) if back == "mean" else None
    for k, curve in enumerate(solution.form.curves):
        own, undo = _undoing(solution, k, rows, back, spreads, smooth=bool(noisy))
        if noisy:
            corrected = smoothed(Substitution({Z: curve.mean})(undo), noisy, order, True)
            means[k] = curve.evaluate([corrected], own, model.state, solution.working)[0]
        else:
            means[k] = _applied([undo], means[k], own, solution)[0]
    return by_row(rows, np.where(np.isinf(means) & (back == "mean"), np.nan, means))


def input_bias(solution: Solution, new: Any, noise: Any, outside: str, order: int) -> Floats:
    model, table = solution.model, solution.model.table(new)
    rows, means = predict_checked_rows(solution, table, outside)
    rows, noisy = _with_noise(solution, table, rows, noise, order)
    biases = 0.0 * means
    for k, curve in enumerate(solution.form.curves):
        biases[k] += curve.evaluate(
            [smoothed(curve.mean, noisy, order, False)], rows, model.state, solution.working
        )[0]
    return by_row(rows, biases)


def interval(
    solution: Solution,
    new: Any,
    kind: str,
    level: float,
    outside: str,
    back: str | None,
    weights: Any,
    sigma: Any,
) -> tuple[Floats, Floats]:
    reach, table = critical_value(solution, level), solution.model.table(new)
    of_reading = one_of(kind, "kind", ("confidence", "prediction")) == "prediction"
    if (weights is not None or sigma is not None) and not of_reading and back != "mean":
        raise OptionError(
            'weights and sigma describe new readings, so they need kind="prediction".'
        )
    rows, means = predict_checked_rows(solution, table, outside)
    spread = solution.spreads(rows, solution.root)
    if of_reading:
        spread = np.sqrt(
            np.square(spread) + rows.gather(reading_variance(solution, table, weights, sigma))
        )
    if back is None:
        return by_row(rows, means - reach * spread), by_row(rows, means + reach * spread)
    back = "median" if one_of(back, "back", ("mean", "median")) and of_reading else back
    spreads = _relative_spreads(solution, table, rows, weights, sigma) if back == "mean" else None
    ends = np.empty((2, *means.shape))
    for k in range(len(means)):
        own, undo = _undoing(solution, k, rows, back, spreads, ends=True)
        if back == "mean":
            extra = _smearing_variance(
                solution, k, means[k], rows, 1.0 if spreads is None else spreads[k]
            )
            spread[k] = np.sqrt((np.square(spread[k]) + extra).clip(0))
        ends[:, k] = [
            _applied([undo], means[k] + side * reach * spread[k], own, solution)[0]
            for side in (-1, 1)
        ]
    return by_row(rows, ends.min(axis=0)), by_row(rows, ends.max(axis=0))


def _with_input(rows: Rows, values: Floats) -> tuple[Rows, sympy.Symbol]:
    return dataclasses.replace(rows, inputs=[*rows.inputs, values]), symbol("v", len(rows.inputs))


def _with_noise(
    solution: Solution, table: Table, rows: Rows, noise: Any, order: int
) -> tuple[Rows, tuple[tuple[sympy.Symbol, sympy.Expr], ...]]:
    """The rows with each variance as a further input, and the symbols of input and variance."""
    pairs = []
    for slot, values in noise_variances(
        solution.model, check_noise(noise), table, rows, check_order(order)
    ).items():
        rows, variance = _with_input(rows, values)
        pairs.append((symbol("v", slot), variance))
    return rows, tuple(pairs)


def _relative_spreads(
    solution: Solution, table: Table, rows: Rows, weights: Any, sigma: Any
) -> Floats | None:
    """How many times larger the errors of each new reading are than at weight 1."""
    transformed = not all(response.observed.is_Symbol for response in solution.model.plan.responses)
    if not transformed or (not solution.options.weighting and weights is None and sigma is None):
        return None
    return np.sqrt(
        rows.gather(reading_variance(solution, table, weights, sigma)) / solution.variance[:, None]
    )


def _undoing(
    solution: Solution,
    k: int,
    rows: Rows,
    back: str | None,
    spreads: Floats | None,
    smooth: bool = False,
    ends: bool = False,
) -> tuple[Rows, sympy.Expr]:
    """The expression in Z that `back` asks for, with the rows that it reads."""
    if back is None:
        return rows, Z
    undo = backs(solution)[k]
    if one_of(back, "back", ("mean", "median")) == "median":
        return rows, undo.smooth_median if smooth else undo.median
    rows, spread = (rows, sympy.S.One) if spreads is None else _with_input(rows, spreads[k])
    return rows, undo.mean(spread, smooth, monotone=ends)


def _applied(
    expressions: list[sympy.Expr], values: Floats, rows: Rows, solution: Solution
) -> Floats:
    rows, named = _with_input(rows, values)
    return evaluate(
        tuple(map(Substitution({Z: named}), expressions)),
        rows.inputs,
        solution.model.state,
        rows.count,
    )


def _smearing_variance(
    solution: Solution, k: int, means: Floats, rows: Rows, spread: Any
) -> Floats:
    """What the residuals' own sampling adds to the variance of a mean, on the left side's scale.

    It comes from the part of g⁻¹(η + e) that is not linear in e, since the fit's errors hold the
    rest.
    """
    undo = backs(solution)[k]
    expressions = [undo.smooth_median, derivative(undo.smooth_median, Z)]
    errors, sums = [node * spread for node in undo.rule[0]], np.zeros((4, rows.count))
    centre = _applied(expressions, means, rows, solution)[0]
    with np.errstate(all="ignore"):
        for error, weight in zip(errors, undo.rule[1], strict=True):
            value, slope = _applied(expressions, means + error, rows, solution)
            sums += weight * np.array(
                [value - centre, (value - centre) ** 2, slope, error**2 + 0 * value]
            )
        whole = (sums[1] - sums[0] ** 2) / sums[2] ** 2
    return np.asarray(np.nan_to_num(whole - sums[3]) / solution.sample.count)


def reading_variance(solution: Solution, table: Table, weights: Any, sigma: Any) -> Floats:
    """The variance of a new reading, for each response and each row of the table."""
    weighting, given = weighting_of(weights, sigma)
    fitted_with = solution.options.weighting
    if fitted_with and weighting not in (fitted_with, "sigma"):
        example = solution.options.weighted_by or "…"
        raise OptionError(
            f"The fit was made with {fitted_with}, so the scatter of a new reading depends on its "
            f"own. Pass {fitted_with}={example}."
        )
    variance = np.repeat(solution.variance[:, None], table.height, axis=1)
    if not weighting:
        return variance
    precision, _ = weights_by_response(given, weighting, table, solution.model.plan.limits)
    precision = in_response_order(precision, given, weighting, solution.model)
    check_precisions(precision, weighting, Rows([], table.height, table.height))
    with np.errstate(divide="ignore"):
        return (np.ones_like(variance) if weighting == "sigma" else variance) / precision

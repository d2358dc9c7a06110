"""The range and residual SD of each response, which set the tolerance of `rounding`."""

import math
from typing import Any

import numpy as np
import sympy

from symfit_dsl.analysis.figures import sigma
from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.symbols import position
from symfit_dsl.estimate.batched.passes import over_rows
from symfit_dsl.estimate.solution import Solution, remembered
from symfit_dsl.export.rounding import Scale


def get_column_scale(solution: Solution, column: sympy.Symbol) -> Scale:
    """The fitted range of the column with this compiler symbol."""
    variables = zip(solution.model.plan.variables, solution.model.learned.seen, strict=True)
    seen = next(seen for variable, seen in variables if variable.slot == position(column))
    return Scale() if seen.levels else Scale(seen.low, seen.high)


def compute_response_scales(solution: Solution) -> list[Scale]:
    """The scale of each left side as it is written."""
    responses, residual_sds = solution.model.plan.responses, sigma(solution).tolist()
    scales = []
    for response, residual_sd, (low, high, mean_weight) in zip(
        responses, residual_sds, summarize_responses(solution), strict=True
    ):
        if response.observed.is_Symbol:
            low, high, _ = get_column_scale(solution, response.observed)
        # sigma is for a weight of 1, so under large weights the residuals are smaller than it.
        scales.append(Scale(low, high, residual_sd / math.sqrt(max(mean_weight, 1))))
    return scales


@remembered
def summarize_responses(solution: Solution) -> list[list[float]]:
    """For each left side, its minimum and maximum, and the mean weight.

    The range is NaN where the columns' ranges suffice, or where a saved file lacks it. A mean
    weight that a saved file lacks is infinite, which gives the strictest tolerance.
    """
    responses, is_weighted = solution.model.plan.responses, bool(solution.options.weighting)
    is_transformed = not all(response.observed.is_Symbol for response in responses)
    if not (solution.has_rows and (is_weighted or is_transformed)):
        return [[math.nan, math.nan, math.inf if is_weighted else 1.0] for _ in responses]
    low, high, weight = over_rows(solution, _summarize_batch, _merge_summaries)
    return list(np.column_stack([low, high, weight / solution.sample.count]).tolist())


def _summarize_batch(solution: Solution) -> Floats:
    observed, weights = solution.sample.observed, solution.sample.weights
    return np.array(
        [
            observed.min(axis=1, initial=np.inf),
            observed.max(axis=1, initial=-np.inf),
            np.broadcast_to(1.0 if weights is None else weights, observed.shape).sum(axis=1),
        ]
    )


def _merge_summaries(a: Any, b: Any) -> Floats:
    return np.array([np.minimum(a[0], b[0]), np.maximum(a[1], b[1]), a[2] + b[2]])

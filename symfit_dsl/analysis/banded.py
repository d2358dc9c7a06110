"""The forecast of one series whose means are linear in their own earlier values, without a loop.

With the responses of each row side by side, y - A·y = c, where A has the slopes by the values that
are still to be found and c is the mean with those at 0. A is banded and strictly lower triangular.
"""

import functools
import math
from typing import Any

import numpy as np
import sympy
from scipy.linalg import lapack

from symfit_dsl.analysis.timeline import Run, Timeline
from symfit_dsl.compiler.calculus import is_linear
from symfit_dsl.compiler.kernels import Kernel, kernel
from symfit_dsl.compiler.layout import Form
from symfit_dsl.compiler.plan import Plan
from symfit_dsl.compiler.symbols import symbol
from symfit_dsl.estimate.recent import reach
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.terms.elementary import Shifted

_MOST_CELLS = 1 << 23


def _uncentred(mean: sympy.Expr) -> sympy.Expr:
    return mean.replace(Shifted, lambda value, centre: value - centre)


@functools.lru_cache(maxsize=64)
def _kernels(plan: Plan, form: Form, slots: tuple[int, ...]) -> list[Kernel] | None:
    """For each response, its slopes by the inputs at these slots and then its mean, if linear."""
    fed, curves = {symbol("v", slot) for slot in slots}, form.curves
    labelled = {variable.slot for variable in plan.variables}
    if (
        any(not response.observed.is_Symbol for response in plan.responses)
        or not labelled.issuperset(plan.sources)  # a factor is made from numbers
        or not all(is_linear(_uncentred(curve.mean), fed) for curve in curves)
    ):
        return None
    return [kernel((*map(curve.slope, slots), curve.mean)) for curve in curves]


@np.errstate(all="ignore")
def linear_run(solution: Solution, timeline: Timeline) -> Run | None:
    """None if the model is not of this kind, or if any value is missing."""
    model, past, steps = solution.model, timeline.past, timeline.new.height
    fed, responses = [source for source in timeline.sources if source.fed], len(solution.rss)
    if not (fed and steps) or any(reach(source.variable)[0] for source in fed):
        return None
    kernels = _kernels(model.plan, solution.form, tuple(source.variable.slot for source in fed))
    depth = (max(reach(source.variable)[1] for source in fed) + 1) * responses
    if kernels is None or depth * steps * responses > _MOST_CELLS:
        return None
    inputs: list[Any] = [None] * model.plan.scope.input_count
    for variable, seen, column, rows, is_fed in timeline.sources:
        values = column[rows[past:]]
        if is_fed:
            values[reach(variable)[1] :] = 0.0
        if math.isnan(values.sum()):
            return None
        inputs[variable.slot] = values.astype(np.intp) if seen.levels else values
    # band[t, j, d] is the entry of I - A that lies d places below the diagonal, for y_j at step t.
    band, sides = np.zeros((steps, responses, depth)), np.empty((steps, responses))
    out, owners = np.empty((len(fed) + 1, steps)), {name: j for j, name in timeline.feeds.items()}
    for k, (curve, compute) in enumerate(zip(solution.form.curves, kernels, strict=True)):
        compute(inputs, model.state, curve.own(inputs, solution.working), out)
        sides[:, k] = out[-1]
        for source, slopes in zip(fed, out, strict=False):
            lag, j = reach(source.variable)[1], owners[source.variable.column]
            band[: max(steps - lag, 0), j, lag * responses + k - j] -= slopes[lag:]
    found = lapack.dtbtrs(band.reshape(-1, depth).T, sides.reshape(-1, 1), "L", "N", "U")[0]
    sides = found.reshape(steps, responses).T
    if not np.isfinite(sides).all():
        return None
    columns = {name: timeline.columns[name].copy() for name in owners}
    for name, j in owners.items():
        columns[name][past:-1] = sides[j]
    return Run(sides, sides, columns)

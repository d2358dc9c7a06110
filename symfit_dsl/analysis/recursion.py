"""Running a lagged model forward, with its own predictions as later inputs.

A row is computed once all those that it reads have been, so the series of a panel advance side by
side. For a simulation, coefficients and values have a last axis with an entry for each path.

The covariance of a nonlinear model's coefficients is that of its linearisation, and a draw from it
can be far from any curve that fits. So a path's coefficients act through that linearisation too.
"""

import functools
from typing import Any

import numpy as np
import sympy

from symfit_dsl.analysis.back import Back, Z
from symfit_dsl.analysis.timeline import Run, Timeline
from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.curve import Curve
from symfit_dsl.compiler.kernels import Kernel, kernel
from symfit_dsl.compiler.symbols import Substitution, symbol
from symfit_dsl.estimate.solution import Solution


@np.errstate(all="ignore")
def run(
    solution: Solution,
    timeline: Timeline,
    undo: bool,
    errors: Floats | None = None,
    shocks: Floats | None = None,
) -> Run:
    """Unless `undo`, only the responses that feed back are undone. By path, `errors` are added to
    the coefficients, and `shocks` to each left side in each row."""
    model, state = solution.model, solution.model.state
    paths = () if errors is None else errors.shape[1:]
    slots, curves = model.plan.scope.input_count, solution.form.curves
    inputs: list[Any] = [None] * (slots + 1)  # the last is the left side, while it is undone
    sides, undone = np.full((2, len(curves), timeline.count, *paths), np.nan)
    columns = {name: _widened(timeline.columns[name], paths) for name in timeline.feeds.values()}
    # A condition would turn a missing input into a number, so `blanks` carry the NaN instead.
    blanks, given, fed = np.zeros((timeline.count, *(1 for _ in paths))), [], []
    for variable, seen, column, rows, is_fed in timeline.sources:
        if is_fed:
            fed.append((variable.slot, columns[variable.column], rows))
            continue
        blanks[np.isnan(values := column[rows])] = np.nan
        values = np.nan_to_num(values).astype(np.intp) if seen.levels else values
        given.append((variable.slot, values.reshape(blanks.shape)))
    steps = [
        (
            *_mean(curve, solution.working, errors),
            _undoing(solution, k, slots) if undo or k in timeline.feeds else None,
            columns.get(timeline.feeds.get(k, "")),
            sides[k],
            undone[k],
            None if shocks is None else shocks[k],
        )
        for k, curve in enumerate(curves)
    ]
    labelled = {source.variable.slot for source in timeline.sources}
    coders = [
        (slot, kernel((source.value,)), np.array(model.layout.levels[slot], dtype=float))
        for slot, source in model.plan.sources.items()
        if slot not in labelled
    ]
    out: list[Any] = [None]
    for wave, is_new in timeline.waves():
        blank = blanks[wave]
        for slot, values in given:
            inputs[slot] = values[wave]
        for slot, values, rows in fed:
            inputs[slot] = values[rows[wave]]
            blank = blank + 0.0 * inputs[slot]
        for slot, value, levels in coders:
            value(inputs, state, (), out)
            inputs[slot] = levels.searchsorted(out[0]).clip(max=len(levels) - 1)
            blank = blank + np.where(levels[inputs[slot]] == out[0], 0.0, np.nan)
        for mean, coefficients, undoing, fills, side, own, shock in steps:
            mean(inputs, state, coefficients(inputs), out)
            side[wave] = inputs[slots] = out[0] + (blank if shock is None else blank + shock[wave])
            if undoing:
                undoing(inputs, state, (), out)
                own[wave] = out[0]
            if fills is not None:
                fills[wave] = (
                    out[0] if is_new else np.where(np.isnan(fills[wave]), out[0], fills[wave])
                )
    return Run(sides[:, timeline.past :], undone[:, timeline.past :], columns)


def _mean(curve: Curve, working: Floats, errors: Floats | None) -> tuple[Kernel, Any]:
    """A kernel, and what gives its coefficients from a row's inputs."""
    if errors is None or curve.is_direct:
        drawn = working if errors is None else working[:, None] + errors
        return kernel((curve.mean,)), _Coefficients(curve, drawn).at
    fitted, drawn_at = _Coefficients(curve, working[:, None]).at, _Coefficients(curve, errors).at
    return _linearised(curve), lambda inputs: [*fitted(inputs), *drawn_at(inputs)]


@functools.lru_cache(maxsize=16)
def _linearised(curve: Curve) -> Kernel:
    """Its coefficients are the fitted ones, and then their errors."""
    changes = (slope * symbol("p", curve.width + j) for j, slope in enumerate(curve.jacobian))
    return kernel((sympy.Add(curve.mean, *changes),), guarded=1)


def _widened(values: Floats, paths: tuple[int, ...]) -> Floats:
    return values[:, None].repeat(paths[0], axis=1) if paths else values.copy()


def _undoing(solution: Solution, response: int, slot: int) -> Kernel:
    """The response's own column, from the value of its left side at this slot of the inputs."""
    side, key = symbol("v", slot), f"undoing {response}"
    if key not in solution.cache:
        inverse = Z
        if not solution.model.plan.responses[response].observed.is_Symbol:
            inverse = Back(solution, response, knows_lags=True).median
        solution.cache[key] = kernel((Substitution({Z: side})(inverse),))
    undoing: Kernel = solution.cache[key]
    return undoing


class _Coefficients:
    """What a curve's kernels take as `p`, where each coefficient may have a value for each path."""

    def __init__(self, curve: Curve, working: Floats) -> None:
        self.shared, self.slot = list(working[curve.positions]), curve.slot
        self.by_level = None
        if curve.is_grouped:
            self.by_level = np.concatenate([working, np.zeros_like(working[:1])])[curve.local]

    def at(self, inputs: list[Any]) -> list[Any]:
        if self.by_level is None or self.slot is None:
            return self.shared
        codes = inputs[self.slot]
        return [*self.shared, *self.by_level[:, codes[..., 0] if self.by_level.ndim > 2 else codes]]

"""Calibration: the input at which the fitted curve takes a given value.

The standard error is that of the curve and of the reading together, over the curve's slope. The
interval is where the prediction band holds the reading, so it is lopsided where the curve bends.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from symfit_dsl.analysis.back import Back
from symfit_dsl.analysis.derived import Estimate
from symfit_dsl.analysis.distributions import critical_value
from symfit_dsl.analysis.prediction import reading_variance
from symfit_dsl.analysis.settings import fixed_inputs
from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.symbols import symbol
from symfit_dsl.data.rows import Rows
from symfit_dsl.data.table import as_table
from symfit_dsl.errors import DataError, OptionError, listed
from symfit_dsl.estimate.solution import Solution

_GRID = 2048
_HALVINGS = 60
_DOUBLINGS = 24


def inverse(
    solution: Solution, y: Any, level: float, at: Mapping[str, Any] | None, weights: Any, sigma: Any
) -> Estimate:
    model, reach, fixed = (
        solution.model,
        critical_value(solution, level),
        fixed_inputs(solution.model, at),
    )
    unknown = [(variable, seen) for variable, seen in model.seen if variable not in fixed]
    if len(model.responses) > 1 or len(unknown) != 1 or unknown[0] not in model.continuous:
        raise OptionError(
            "inverse solves one response for one numeric input. Fix all the others of "
            f"{listed(model.variables)} with at={{…}}."
        )
    (variable, seen), curve = unknown[0], solution.form.curves[0]
    column = as_table({"y": y}).column("y")
    if column.kind != "number" or not np.isfinite(readings := column.values).all():
        raise DataError("Each reading must be a finite number.")

    def mean(x: Floats) -> Floats:
        return curve.values(model.rows_at({variable: x, **fixed}), model.state, solution.working)

    def spread(x: Floats) -> Floats:
        return np.asarray(solution.spreads(model.rows_at({variable: x, **fixed}), solution.root)[0])

    # Curves over doses that span decades do most of their moving near the low end.
    shares = np.union1d(np.linspace(0, 1, _GRID), np.geomspace(1e-9, 1, _GRID // 4))
    grid = np.unique(seen.low * (1 - shares) + seen.high * shares)
    x = _only_roots(mean, grid, readings, f"{variable.name} from {seen.span()}")
    rows = model.rows_at({variable: x, **fixed})
    columns = {model.responses[0]: readings, variable.name: x, **(at or {})}
    if weights is not None or sigma is not None:
        columns = _compute_response_column(solution, readings, rows) | columns
    noise = reading_variance(solution, as_table(columns), weights, sigma)[0]
    with np.errstate(all="ignore"):
        slope = curve.evaluate([curve.slope(variable.slot)], rows, model.state, solution.working)[0]
        stderr = np.sqrt(spread(x) ** 2 + noise) / np.abs(slope)

        def in_band(x: Floats) -> Any:
            return np.square(mean(x) - readings) <= reach**2 * (spread(x) ** 2 + noise)

        first = np.where(
            np.isfinite(stderr) & (stderr > 0), reach * stderr / 8, 1e-9 * (seen.high - seen.low)
        )
        ends = [
            np.where(np.isnan(stderr), np.nan, _edge(in_band, x, side * first)) for side in (-1, 1)
        ]
    return Estimate(
        *(values.item() if np.ndim(y) == 0 else values for values in (x, stderr, *ends))
    )


def _compute_response_column(solution: Solution, readings: Floats, rows: Rows) -> dict[str, Floats]:
    """Return the column under a transformed left side, which `weights` or `sigma` may read.

    The result is empty if the left side has no inverse, so that reading the column is an error.
    """
    try:
        back = Back(solution, 0)
    except OptionError:
        return {}
    name = next(v.name for v in solution.model.plan.variables if symbol("v", v.slot) == back.column)
    return {name: back.evaluate_inverse(readings, rows)[0]}


def _bisect(holds: Callable[[Floats], Any], inside: Floats, outside: Floats) -> Floats:
    for _ in range(_HALVINGS):
        middle = (inside + outside) / 2
        holding = holds(middle)
        inside, outside = np.where(holding, middle, inside), np.where(holding, outside, middle)
    return inside


def _only_roots(
    mean: Callable[[Floats], Floats], grid: Floats, readings: Floats, where: str
) -> Floats:
    values = mean(grid)
    grid, values = grid[np.isfinite(values)], values[np.isfinite(values)]
    slack = 1e-12 * np.abs(values).max()
    crossings = []
    for reading in readings:
        signs = np.sign(values - reading) * (np.abs(values - reading) > slack)
        touched = np.flatnonzero(signs == 0)
        crossed = np.flatnonzero(signs[:-1] * signs[1:] < 0)
        touched = touched[np.diff(grid[touched], prepend=-np.inf) > 1e-9 * (grid[-1] - grid[0])]
        crossings.append([*((i, i) for i in touched), *((i, i + 1) for i in crossed)])
    owners = np.repeat(np.arange(len(readings)), list(map(len, crossings)))
    left, right = (
        np.array([pair for each in crossings for pair in each], dtype=int).reshape(-1, 2).T
    )
    below = values[left] < readings[owners]
    roots = _bisect(lambda x: (mean(x) < readings[owners]) == below, grid[left], grid[right])
    # At a pole or a step the curve changes sides without taking the value.
    real = (
        np.abs(mean(roots) - readings[owners])
        <= 1e-6 * np.abs(values[left] - values[right]) + slack
    )
    for number in np.flatnonzero(np.bincount(owners[real], minlength=len(readings)) != 1):
        found, reading = np.sort(roots[real & (owners == number)]), readings[number]
        if len(found):
            places = listed((f"{root:g}" for root in found), 4)
            raise DataError(f"The curve is {reading:g} more than once for {where}: at {places}.")
        raise DataError(
            f"The curve is never {reading:g} for {where}. "
            f"It stays between {values.min():g} and {values.max():g}."
        )
    return roots.compress(real)


def _edge(holds: Callable[[Floats], Any], start: Floats, step: Floats) -> Floats:
    """Where `holds` first fails on the way out from `start`, or infinity."""
    inside, outside, going = start, start, np.ones(len(start), dtype=bool)
    for doubling in range(_DOUBLINGS):
        outside = np.where(going, start + step * 2.0**doubling, outside)
        going &= holds(outside)
        inside = np.where(going, outside, inside)
        if not going.any():
            break
    return np.where(going, np.sign(step) * np.inf, _bisect(holds, inside, outside))

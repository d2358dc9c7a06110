"""The highest or lowest point of the fitted surface, within the fitted ranges.

The ranges are scaled to a unit box. Every combination of levels is tried at evenly scattered
points, and the best few are refined on the exact gradient.
"""

import itertools
import math
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from symfit_dsl.analysis.ranges import compute_means_and_faults
from symfit_dsl.analysis.settings import fixed_inputs
from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.calculus import derivative
from symfit_dsl.compiler.symbols import parts, symbol
from symfit_dsl.data.variables import Seen, Variable
from symfit_dsl.errors import DataError, ExtrapolationWarning, OptionError, listed, one_of
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.estimate.starts.batch import changes_sign
from symfit_dsl.named import Named, cell

_POINTS = 4096
_REFINED = 8
_MOST_CELLS = 1000
_EDGE = 1e-7


class Optimum(NamedTuple):
    """`kind` is "maximum" or "minimum" inside the ranges. Otherwise `at` is on their edge, and it
    is "saddle" if the surface has one inside, whose place is `saddle`, or else "boundary"."""

    at: Named[Any]
    value: float
    kind: str
    saddle: Named[Any] | None = None

    def __repr__(self) -> str:
        at = listed((f"{name} = {cell(value)}" for name, value in self.at.items()), 20)
        return f"<Optimum {cell(self.value)} ({self.kind}) at {at}>"


class _Surface:
    """The height to be minimised over the unit box, with the other inputs `fixed`."""

    def __init__(
        self,
        solution: Solution,
        response: int,
        sign: int,
        free: list[tuple[Variable, Seen]],
        fixed: dict[Variable, Any],
    ) -> None:
        self.solution, self.curve, self.sign = solution, solution.form.curves[response], sign
        self.variables, self.fixed = [variable for variable, _ in free], fixed
        self.low, self.high = np.reshape([(seen.low, seen.high) for _, seen in free], (-1, 2)).T

    def inputs(self, points: Floats) -> dict[Variable, Any]:
        places = (self.low * (1 - points) + self.high * points).T
        return dict(zip(self.variables, places, strict=True)) | self.fixed

    def _values(self, expressions: list[Any], points: Floats) -> Floats:
        model = self.solution.model
        rows = model.rows_at(self.inputs(points))
        return self.sign * self.curve.evaluate(
            expressions, rows, model.state, self.solution.working
        )

    def heights(self, points: Floats) -> Floats:
        (heights,) = self._values([self.curve.mean], points)
        return np.where(np.isnan(heights), np.inf, heights)

    def has_pole(self, points: Floats) -> bool:
        powers = (part for part in parts(self.curve.mean) if part.is_Pow and part.exp.is_negative)
        return bool(changes_sign(self._values([part.base for part in powers], points)))

    def gradient(self, point: Floats) -> Floats:
        slopes = self._values([self.curve.slope(v.slot) for v in self.variables], point[None])[:, 0]
        return np.asarray(np.nan_to_num(slopes * (self.high - self.low)).clip(-1e100, 1e100))

    def hessian(self, point: Floats) -> Floats:
        pairs = itertools.product(self.variables, repeat=2)
        bends = [derivative(self.curve.slope(a.slot), symbol("v", b.slot)) for a, b in pairs]
        values, widths = self._values(bends, point[None]), self.high - self.low
        return np.asarray(np.nan_to_num(values.reshape(len(point), -1) * np.outer(widths, widths)))

    def refined(self, point: Floats, level: float, relief: float) -> Floats:
        from scipy.optimize import minimize

        def scaled(at: Floats) -> tuple[float, Floats]:
            return min((self.heights(at[None])[0] - level) / relief, 1e10), self.gradient(
                at
            ) / relief

        options = {"ftol": 1e-15, "gtol": 1e-11}
        found = minimize(
            scaled,
            point,
            jac=True,
            method="L-BFGS-B",
            bounds=[(0, 1)] * len(point),
            options=options,
        )
        return np.asarray(found.x)

    def saddle(self) -> Floats | None:
        """The point that Newton's method reaches from the middle, if it is a saddle inside."""
        point = np.full(len(self.variables), 0.5)
        for _ in range(30 if 1 < len(point) <= 30 else 0):
            values, vectors = np.linalg.eigh(self.hessian(point))
            if not np.abs(values).min() > 1e-9 * np.abs(values).max():
                return None
            point = point - (step := vectors @ (self.gradient(point) @ vectors / values))
            if not _is_inside(point):
                return None
            if np.abs(step).max() < 1e-10:
                return point if values[0] < 0 < values[-1] else None
        return None

    def named(self, point: Floats) -> Named[Any]:
        values = self.inputs(point)
        seen = self.solution.model.seen
        return Named((v.name for v, _ in seen), (_as_given(v, s, values[v]) for v, s in seen))


def _as_given(variable: Variable, seen: Seen, value: Any) -> Any:
    if seen.origin is not None:
        return seen.origin + np.timedelta64(round(value * 86400e6), "us")
    return (
        seen.levels[value]
        if seen.levels
        else bool(value)
        if variable.kind == "boolean"
        else float(value)
    )


def _is_inside(point: Floats) -> bool:
    return bool(((point > _EDGE) & (point < 1 - _EDGE)).all())


def _choices(solution: Solution, variable: Variable, seen: Seen) -> Any:
    layout = solution.model.layout
    if seen.levels or variable.kind == "boolean" or seen.low == seen.high:
        return range(len(seen.levels)) if seen.levels else sorted({seen.low, seen.high})
    for slot, source in layout.plan.sources.items():
        if source.value == symbol("v", variable.slot):
            return list(map(float, layout.levels[slot]))
    return None


def optimum(
    solution: Solution, goal: str, at: Mapping[str, Any] | None, response: str | None
) -> Optimum:
    model, sign = solution.model, -1 if one_of(goal, "goal", ("max", "min")) == "max" else 1
    single = response is None and len(model.responses) == 1
    index = 0 if single else model.responses.index(one_of(response, "response", model.responses))
    fixed = fixed_inputs(model, at)
    choices = {v: _choices(solution, v, seen) for v, seen in model.seen if v not in fixed}
    free = [(v, seen) for v, seen in model.seen if v in choices and choices[v] is None]
    discrete = {variable: values for variable, values in choices.items() if values is not None}
    if not model.variables or math.prod(map(len, discrete.values())) > _MOST_CELLS:
        raise OptionError(
            f"optimum needs an input to vary, and at most {_MOST_CELLS:,} combinations of levels. "
            f"Fix some with at={{…}}."
        )
    points = _scattered(len(free))
    cells = (
        dict(zip(discrete, chosen, strict=True)) for chosen in itertools.product(*discrete.values())
    )
    surfaces = [_Surface(solution, index, sign, free, fixed | chosen) for chosen in cells]
    if any(surface.has_pole(points) for surface in surfaces):
        raise DataError("The model divides by zero within the fitted ranges, so it has no optimum.")
    heights = np.array([surface.heights(points) for surface in surfaces])
    finite = heights[np.isfinite(heights)]
    level, relief = finite.min(), np.ptp(finite) or 1.0
    found = []
    for chosen in np.argsort(heights.min(axis=1), kind="stable")[:_REFINED]:
        surface = surfaces[chosen]
        for start in _distinct_best(points, heights[chosen]):
            point = surface.refined(start, level, relief) if free else start
            found.append((surface.heights(point[None])[0], point, surface))
    height, point, surface = min(found, key=lambda each: each[0])
    _warn_of_extrapolation(solution, surface, point)
    if _is_inside(point):
        return Optimum(surface.named(point), float(sign * height), f"{goal}imum")
    saddle = surface.saddle()
    beside = None if saddle is None else surface.named(saddle)
    return Optimum(
        surface.named(point), float(sign * height), "saddle" if beside else "boundary", beside
    )


def _warn_of_extrapolation(solution: Solution, surface: _Surface, point: Floats) -> None:
    """Warn if `predict` would at `point`: the box of the ranges can extend far beyond the data."""
    rows = solution.model.rows_at(surface.inputs(point[None]))
    fixed = [
        (variable, seen) for variable, seen in solution.model.seen if variable in surface.fixed
    ]
    if faults := compute_means_and_faults(solution, rows, fixed)[1]:
        causes = " ".join(f"{fault} at the optimum." for fault in faults)
        fix = "Its value is an extrapolation. Add rows near it, or fix inputs with at={…}."
        warnings.warn(f"{causes} {fix}", ExtrapolationWarning, stacklevel=4)


def _scattered(size: int) -> Floats:
    """Points of the unit box, many on its faces and corners, and some close to its low end."""
    if not size:
        return np.zeros((1, 0))
    points = np.random.default_rng(0).random((_POINTS, size))
    return np.vstack([(1.3 * points - 0.15).clip(0, 1), points[: _POINTS // 4] ** 8])


def _distinct_best(points: Floats, heights: Floats) -> list[Floats]:
    best: list[Floats] = []
    for point in points[np.argsort(heights, kind="stable")[:200]]:
        if len(best) < _REFINED and all(np.abs(point - other).max() > 0.02 for other in best):
            best.append(point)
    return best

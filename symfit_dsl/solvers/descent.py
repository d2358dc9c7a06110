"""Local nonlinear least squares, on reduced problems.

Convergence is judged here and never taken from SciPy. The measure is Bates and Watts' relative
offset: how far the residual still reaches along the model's tangent plane, beside how far it stands
off it, each per degree of freedom. That is the distance to the optimum in standard errors, whatever
the units. On exact data both vanish together, and the first is compared with rounding instead.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from symfit_dsl.arrays import EPSILON, Array, Floats
from symfit_dsl.solvers.triangle import Triangle, without

_ACCEPTED_OFFSET = 1e-4
FINAL_OFFSET = 1e-9
_LAST_STEP, _LEFT_AFTER = 1e-7, 1e-9  # of each coefficient: a last step, and the error after it
_WARY_STEPS, _MOST_STEPS = 40, 500
_MOST_EVALUATIONS = 3000


class Point(NamedTuple):
    """Coefficients with their `Triangle` or `Arrow`. If that is not finite, nor is `rss`."""

    at: Floats
    reduced: Any
    rss: float


class Descent:
    """`reduce` linearises the residuals; `count` is their number and `size` the length of the
    response. A coefficient whose bounds are equal is fixed. `trail` records the accepted points."""

    def __init__(
        self,
        reduce: Callable[[Floats], Any],
        count: int,
        size: float,
        bounds: tuple[Floats, Floats] | None,
        final_offset: float = FINAL_OFFSET,
    ) -> None:
        self.final_offset = final_offset
        self.reduce, self.count, self.size, self.bounds = reduce, count, size, bounds
        self.trail: list[tuple[str, float, Floats]] = []

    def point(self, at: Floats) -> Point:
        reduced = self.reduce(at)
        rss = reduced.explained + reduced.unexplained if reduced.is_finite else math.inf
        return Point(at, reduced, rss)

    def minimise(self, start: Floats, method: str = "auto") -> tuple[Point, bool]:
        """The best point reached, and True if that is already known to be stationary."""
        point = self.point(start if self.bounds is None else start.clip(*self.bounds))
        if point.rss == math.inf:
            return point, False
        self.trail.append(("start", point.rss, point.at))
        if method == "gauss-newton":
            return self._gauss_newton(point)
        if method == "auto":
            reached, finished = self._gauss_newton(point, wary=True)
            if finished:
                return reached, True
            # A step that only looked good may have left the start's own basin, so begin again.
            del self.trail[1:]
        sparse = method == "auto" and not isinstance(point.reduced, Triangle)
        point = (
            self.marquardt(point) if sparse else self._scipy(point, method.replace("auto", "trf"))
        )
        return self._gauss_newton(point)

    def at_bounds(self, point: Point) -> Array:
        """The coefficients that a bound holds back."""
        if self.bounds is None:
            return np.zeros(len(point.at), dtype=bool)
        (low, high), downhill = self.bounds, point.reduced.gradient
        held: Array = ((point.at <= low) & (downhill <= 0)) | ((point.at >= high) & (downhill >= 0))
        return held

    def has_converged(self, point: Point) -> bool:
        """Whether no direction that the data determine still leads downhill."""
        if point.rss == math.inf:
            return False
        free = without(point.reduced, self.at_bounds(point))
        free = without(free, free.dependent())
        return (
            self._offset(free) <= _ACCEPTED_OFFSET
            or free.explained <= (8 * self.rounding(point)) ** 2
        )

    def rounding(self, point: Point) -> float:
        """How far rounding alone can move the vector of residuals."""
        return EPSILON * (self.size + float(np.abs(point.at) @ point.reduced.norms))

    def _offset(self, free: Any) -> float:
        scatter = free.unexplained / max(self.count - free.size, 1)
        return math.sqrt(free.explained / free.size / scatter) if scatter else math.inf

    def _direction(self, point: Point, damping: Floats | None = None) -> tuple[Floats, Any]:
        """The step for the coefficients that are free to move, and the problem that it solves."""
        free = point.reduced if damping is None else point.reduced.damped(damping)
        if self.bounds is None:
            return free.step(), free
        held, (low, high) = self.at_bounds(point), self.bounds
        while True:
            step = (free := without(free, held)).step()
            outward = ((point.at <= low) & (step < 0)) | ((point.at >= high) & (step > 0))
            if not (outward & ~held).any():
                return np.where(held, 0.0, step), free
            held = held | outward

    def _advance(self, point: Point, step: Floats) -> tuple[Point, bool]:
        """The point after the step, and whether a bound cut that short."""
        if self.bounds is None:
            return self.point(point.at + step), False
        low, high = self.bounds
        ends = np.where(step < 0, low, high)
        room = np.where(step == 0, np.inf, (ends - point.at) / step)
        first = int(room.argmin())
        if not room[first] < 1:
            return self.point((point.at + step).clip(low, high)), False
        at = (point.at + room[first] * step).clip(low, high)
        at[first] = ends[first]
        trial = self.point(at)
        if trial.rss == math.inf:  # the model has no value on the bound itself, so stop just short
            at = at.copy()
            at[first] += 1e-12 * (point.at[first] - at[first])
            if (trial := self.point(at)).rss <= point.rss:
                self.bounds = low, high = low.copy(), high.copy()
                (low if step[first] < 0 else high)[first] = at[first]
        return trial, True

    def _gauss_newton(self, point: Point, wary: bool = False) -> tuple[Point, bool]:
        """Steps, halved until they help, and whether they ended at a stationary point.

        If `wary`, it gives up unless each step soon achieves a fair part of what it promised.
        """
        before, settled = math.inf, (EPSILON * self.size) ** 2
        for _ in range(_WARY_STEPS if wary else _MOST_STEPS):
            step, free = self._direction(point)
            promised = free.explained
            if self._is_last(step, point.at, self._offset(free), promised / before):
                at = (
                    point.at + step if self.bounds is None else (point.at + step).clip(*self.bounds)
                )
                return Point(at, point.reduced, max(point.rss - promised, 0.0)), True
            if promised <= settled:
                return point, True
            trial, cut = self._advance(point, step)
            fair = promised / 4 if wary and not cut else 0.0
            if not (trial.rss < point.rss - fair or self._is_nearer(trial, point, promised, cut)):
                if promised < 1e-6 * point.rss + 1e8 * settled and self.has_converged(point):
                    return point, True
                for halving in range(1, 4 if wary else 31):
                    trial = self._advance(point, step / 2**halving)[0]
                    if trial.rss < point.rss - fair / 2**halving:
                        break
                else:
                    return point, self.has_converged(point)
            point, before = trial, promised
            self.trail.append(("gauss-newton", point.rss, point.at))
        return point, False

    def _is_nearer(self, trial: Point, point: Point, promised: float, cut: bool) -> bool:
        """Once two sums differ only by rounding, the offset still shows which point is nearer."""
        noise = 8 * self.rounding(point)
        blurred = trial.rss <= point.rss + noise * (noise + 2 * math.sqrt(point.rss))
        return blurred and (cut or self._direction(trial)[1].explained < 0.999 * promised)

    def _is_last(self, step: Floats, at: Floats, offset: float, shrinkage: float) -> bool:
        """Whether the step is so small that the Jacobian at its end need not be computed."""
        if offset < self.final_offset:
            return bool(np.isfinite(step).all())
        allowed = min(_LAST_STEP, _LEFT_AFTER / math.sqrt(shrinkage or 1.0))
        return offset < 1e-5 and all((np.abs(step) <= allowed * np.abs(at)).tolist())

    def marquardt(self, point: Point, most: int = _MOST_STEPS, least_gain: float = 0.0) -> Point:
        """Levenberg-Marquardt with Moré's scaling, for problems too sparse to hand to SciPy, and
        for rough work, which ends once a step promises less than that share of the sum."""
        damping, scale = 1e-3, point.reduced.norms
        for _ in range(most):
            scale = np.maximum(scale, point.reduced.norms)
            # What has no effect yet stays where it is, even if a penalty pulls on it.
            unit = np.where(scale > 0, scale, 1e8 * scale.max() or 1.0)
            step, free = self._direction(point, math.sqrt(damping) * unit)
            if damping > 1e10 or (damping < 1e-3 and self._offset(free) < 1e-7):
                break
            if free.explained < least_gain * point.rss:
                break
            # Groups meet their bounds independently, so cutting the step at the first would crawl.
            at = point.at + step
            trial = self.point(at if self.bounds is None else at.clip(*self.bounds))
            if trial.rss < point.rss:
                point, damping = trial, max(damping / 5, 1e-24)
                self.trail.append(("lm", point.rss, point.at))
            else:
                damping *= 8
        return point

    def _scipy(self, start: Point, method: str) -> Point:
        """SciPy sees the triangle as a problem of p + 1 residuals, and takes the same steps."""
        from scipy.optimize import least_squares

        low, high = self.bounds or (np.full(len(start.at), -np.inf), np.full(len(start.at), np.inf))
        free, latest, best = low < high, start, start
        unit = math.sqrt(start.rss) or 1.0  # SciPy's tolerances and first radius are absolute

        def visit(values: Floats) -> Point:
            nonlocal latest
            if (values != latest.at[free]).any():
                at = start.at.copy()
                at[free] = values
                latest = self.point(at)
            return latest

        def residuals(values: Floats) -> Floats:
            if (point := visit(values)).rss == math.inf:
                return np.full(len(free) + 1, 1e100)
            rest = math.sqrt(point.reduced.unexplained)
            return np.append(point.reduced.target / -unit, rest / unit)

        def jacobian(values: Floats) -> Floats:
            nonlocal best
            if (point := visit(values)).rss < best.rss:
                best = point
                self.trail.append((method, point.rss, point.at))
            matrix = np.zeros((len(free) + 1, len(values)))
            matrix[:-1] = point.reduced.upper[:, free] / unit if point.rss < math.inf else 0.0
            return matrix

        if free.any():
            found = least_squares(
                residuals, start.at[free], jacobian, (low[free], high[free]), method,
                ftol=1e-13, xtol=1e-14, gtol=1e-15, x_scale="jac", max_nfev=_MOST_EVALUATIONS,
            )  # fmt: skip
            jacobian(found.x)
        return best

"""Profile intervals: the values of a coefficient at which the fit is not significantly worse.

With the coefficient fixed and the others refitted, τ = √((RSS - RSS₀)/σ²) would be its distance in
standard errors if the model were linear. Each end is where τ reaches Student's t. It is approached
in steps, each refit starting from the last, so that the profile follows one valley.
"""

import math

import numpy as np

from symfit_dsl.analysis.distributions import critical_value
from symfit_dsl.analysis.inference import wald_intervals
from symfit_dsl.arrays import Floats
from symfit_dsl.blocks import one_blas_thread
from symfit_dsl.errors import ConvergenceError, OptionError
from symfit_dsl.estimate.nonlinear import problem_for
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.named import Named
from symfit_dsl.progress import progress

_STAGES = 4
_FEW_STEPS = 6
_MOST_REFITS = 120
_FAR = 1e9  # standard errors, beyond which an end counts as infinite
_CLOSE = 1e-6


def profile_intervals(solution: Solution, level: float, chosen: list[int]) -> tuple[Floats, Floats]:
    if solution.shares is not None:
        raise OptionError('A fit with a penalty has no profile. Use method="wald".')
    if not solution.is_likelihood or solution.options.cov != "classic":
        raise OptionError(
            'A profile needs plain least squares, with cov="classic". Use another method.'
        )
    ends = np.array(wald_intervals(solution, level))
    if not solution.model.is_linear or solution.model.layout.is_bounded:
        target = critical_value(solution, level)
        with (
            np.errstate(all="ignore"),
            one_blas_thread(solution.sample.count, len(solution.params) + 1),
        ):
            for j in progress([j for j in chosen if solution.stderr[j] > 0], "Profiling"):
                profile = Profile(solution, j)
                ends[:, j] = [profile.end(side, target) for side in (-1, 1)]
    return ends[0], ends[1]


class Profile:
    """Distances are in standard errors of coefficient `j`. `trace` gathers each (value, ±τ)."""

    def __init__(self, solution: Solution, j: int) -> None:
        self.solution, self.j, self.unit = solution, j, float(solution.stderr[j])
        layout, form, root = solution.model.layout, solution.form, solution.root
        self.optimum, self.conversion = solution.working, solution.conversion
        if j in form.conversion.rows:  # the reported coefficient is no single working one
            form, root, self.optimum = (
                layout.plain,
                solution.conversion @ root,
                np.nan_to_num(solution.params),
            )
            self.conversion = form.conversion.matrix(solution.model.state)
        self.problem = problem_for(solution.model, form, solution.sample, None, solution.balance)
        self.low = np.where(solution.held, self.optimum, layout.low)
        self.high = np.where(solution.held, self.optimum, layout.high)
        self.tangent = root @ (root.T @ (np.arange(len(self.optimum)) == j)) / self.unit
        self.least = float(solution.rss @ solution.balance)
        self.variance = float(solution.variance[0] * solution.balance[0])
        self.trace = [(float(self.optimum[j]), 0.0)]

    def refit(
        self, distance: float, start: Floats, spare: Floats | None = None
    ) -> tuple[float, Floats]:
        """τ, which is infinite where the model has no value, and the coefficients there.

        The `spare` start is tried as well if the first goes badly.
        """
        low, high = self.low.copy(), self.high.copy()
        low[self.j] = high[self.j] = value = self._value(distance)
        descent = self.problem.descent((low, high), final_offset=1e-3)
        point, finished = descent.minimise(start)
        if spare is not None and not (finished and len(descent.trail) < _FEW_STEPS):
            point = min(point, descent.minimise(spare)[0], key=lambda each: each.rss)
        excess = (point.rss - self.least) / self.variance
        if excess < -1e-3:
            better = Named(self.solution.model.parameters, (self.conversion @ point.at).tolist())
            message = "The profile found a better fit. Fit again with start= this error's params."
            raise ConvergenceError(message, better)
        tau = math.sqrt(max(excess, 0.0))
        self.trace.append((value, math.copysign(tau, distance)))
        return tau, point.at

    def end(self, side: int, target: float) -> float:
        bound = float((self.high if side > 0 else self.low)[self.j])
        room = abs(bound - self.optimum[self.j]) / self.unit
        inside, tau, at = 0.0, 0.0, self.optimum
        slope, tangent, rise = 1.0, side * self.tangent, target / _STAGES
        outside, beyond = math.inf, math.inf
        for attempt in range(_MOST_REFITS):
            ahead = min(rise, target - tau) / slope if slope > 0 else math.inf
            step = min(ahead, max(4 * inside, 1.0), (outside - inside) / 2)
            if beyond < math.inf:  # interpolate, and halve now and then in case that is slow
                step = (outside - inside) * (
                    (target - tau) / (beyond - tau) if attempt % 5 else 0.5
                )
            if (distance := min(inside + step, room)) <= inside:  # no room is left between floats
                break
            step = distance - inside
            found, there = self.refit(side * distance, at + tangent * step, at)
            if abs(found - target) < _CLOSE:
                return self._value(side * distance)
            if found > target:
                outside, beyond = distance, found
            elif distance >= min(room, _FAR):
                return bound
            else:
                is_straight = abs((found - tau) / step - slope) < 0.01 * slope
                rise = target if is_straight else target / _STAGES
                slope, tangent = (found - tau) / step, (there - at) / step
                inside, tau, at = distance, found, there
            if outside - inside < 1e-7 * inside:
                # A jump is either the edge of the model's domain or a refit that lost the valley.
                if self.refit(side * outside, at)[0] >= target:
                    break
                outside = beyond = math.inf
        return bound if outside == math.inf else self._value(side * inside)

    def _value(self, distance: float) -> float:
        return float(self.optimum[self.j] + distance * self.unit)

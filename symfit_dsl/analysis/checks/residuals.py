"""One response's residuals, on the scale on which the checks judge them."""

import functools

import numpy as np

from symfit_dsl.analysis.checks.rounding import estimate_resolution
from symfit_dsl.arrays import EPSILON, Array, Floats
from symfit_dsl.data.rows import Rows
from symfit_dsl.estimate.outcome import spread_evenly
from symfit_dsl.estimate.solution import Solution

LEVEL = 0.002
FITTED = "the fitted value"
_MOST_ROWS = 10_000  # enough to see any pattern that is large enough to report
_MOST_ENTRIES = 10_000_000  # of the Jacobian of those rows
_MOST_INPUTS = 12
_NOISE_REACH = 3
_MAX_ROUNDING_RMS = 0.4  # of the step; rounding alone gives 0.29


class Residuals:
    """`values` are the residuals times `roots`, so that their errors scatter alike. `standard` also
    allows for leverage. Patterns are sought in `some` of the rows."""

    def __init__(self, solution: Solution, response: int) -> None:
        self.solution, self.sample, self.response = solution, solution.sample, response
        sample, self.curve = solution.sample, solution.form.curves[response]
        self.roots = np.broadcast_to(sample.weigh(np.ones((1, 1))), sample.observed.shape)[response]
        self.leverage, self.df = solution.leverage[response], float(solution.df[response])
        self.rank = sample.count - self.df
        size = np.abs(sample.observed[response] * self.roots).mean()
        misfit = np.abs(solution.residuals[response] * self.roots).mean()
        self.roundoff = 1e3 * EPSILON * size
        self.is_testable = self.df >= 2 and misfit > self.roundoff
        if sample.noise:
            self.roots = (solution.variance[0] / self.roots**2 + self.from_inputs) ** -0.5
        self.values: Floats = solution.residuals[response] * self.roots
        # A corrected fit is not drawn to a row as least squares is.
        shrinkage = 1.0 if sample.noise else np.sqrt(1 - self.leverage)
        self.standard = np.where(self.leverage < 1 - 1e-8, self.values / shrinkage, 0.0)
        self.some = spread_evenly(sample.count, min(_MOST_ROWS, _MOST_ENTRIES // self.curve.width))

    @functools.cached_property
    def from_inputs(self) -> Floats:
        """The variance that noisy inputs add. Chords stand in for the slopes, since noise
        also moves a reading at a peak, where the slope is zero."""
        solution, rows = self.solution, self.sample.rows
        total = np.zeros(rows.count)
        for slot, variance in self.sample.noise.items():
            rise = np.zeros(rows.count)
            for reach in (-_NOISE_REACH, _NOISE_REACH):
                inputs = list(rows.inputs)
                inputs[slot] = inputs[slot] + reach * np.sqrt(variance)
                moved = Rows(inputs, rows.count, rows.count)
                means = self.curve.values(moved, solution.model.state, solution.working)
                rise = np.fmax(rise, np.abs(means - solution.fitted[0]))
            total += np.square(rise / _NOISE_REACH)
        return total

    @functools.cached_property
    def robust_scale(self) -> float:
        """The median size, kept from collapsing where readings are rounded or tied."""
        observed, sizes = self.sample.observed[self.response], np.abs(self.standard)
        readings, counts = np.unique(observed[self.some], return_counts=True)
        sizes = sizes + self.resolution / 2
        if 0.5 < counts.max() / len(self.some) < 1:
            sizes = sizes[observed != readings[counts.argmax()]]
        median = float(np.median(sizes))
        return median / 0.6745 if self.sample.noise or median > self.roundoff else 0.0

    @functools.cached_property
    def resolution(self) -> Floats:
        """The step to which the response is rounded, in units of `values`."""
        return np.asarray(self.roots * estimate_resolution(self.solution, self.response, self.some))

    @property
    def is_rounding_error(self) -> bool:
        """Whether rounding accounts for the residuals, and so for any pattern in them."""
        if not (np.abs(self.values) <= self.resolution).all():
            return False
        is_binary = len(np.unique(self.sample.observed[self.response])) <= 2
        return not is_binary and bool(
            np.mean(np.square(self.values / self.resolution)) <= _MAX_ROUNDING_RMS**2
        )

    @functools.cached_property
    def tamed(self) -> Floats:
        """`standard`, clipped so that a few rows cannot make a pattern."""
        reach = 4 * self.robust_scale or np.inf
        return self.standard.clip(-reach, reach)

    @functools.cached_property
    def covariates(self) -> dict[str, Array]:
        """What a pattern may follow, in all rows: quantities, and the codes of factors."""
        inputs, seen = self.sample.rows.inputs, self.solution.model.seen[:_MOST_INPUTS]
        fitted = self.solution.fitted[self.response]
        return {FITTED: fitted, **{variable.name: inputs[variable.slot] for variable, _ in seen}}

    @functools.cached_property
    def along(self) -> dict[str, Array]:
        """The `covariates` that vary, in `some` rows."""
        found = {name: values[self.some] for name, values in self.covariates.items()}
        return {name: values for name, values in found.items() if values.min() < values.max()}

    def unexplained(self, columns: Floats) -> Floats:
        """(I - H)·`columns` in `some` rows, for columns that are zero in all the others."""
        solution, rows = self.solution, self.sample.rows.take(self.some)
        state, working = solution.model.state, solution.working
        jacobian = self.curve.projected(rows, slice(0, rows.count), state, working, None)
        roots = self.roots[self.some, None] * np.sqrt(solution.balance[self.response])
        step = solution.bread @ (solution.bread.T @ (jacobian.T @ (roots * columns)))
        return np.asarray(columns - roots * (jacobian @ step))

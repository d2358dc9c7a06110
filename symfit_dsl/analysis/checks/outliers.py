"""Checks of single rows: outliers and influence."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from symfit_dsl.analysis.checks.finding import MAX_RATIO, Finding, format_ratio
from symfit_dsl.analysis.checks.residuals import LEVEL, Residuals
from symfit_dsl.analysis.checks.scatter import unequal_variance
from symfit_dsl.arrays import Array, Floats
from symfit_dsl.errors import SymfitError
from symfit_dsl.estimate.batched.passes import fitted_count
from symfit_dsl.estimate.solve import refit, solve

_GROSS = 0.05  # of the residual sum
_MANY = 1e6  # degrees of freedom, for a scale that is known
_EXTREME = 3  # times the limit for a studentised residual
_MIN_WINDOW, _MAX_WINDOW = 10, 200  # rows that estimate a local variance
_COLLAPSED_SCALE = 0.1  # of the rounding step


class Outliers:
    """The rows of a least-squares fit that are too `far` off it for that many rows."""

    def __init__(self, residuals: Residuals) -> None:
        self.residuals, df, count = residuals, residuals.df, residuals.sample.count
        self.squares, self.rss = np.square(residuals.standard), residuals.values @ residuals.values
        # The other rows can fit exactly by chance, but their variance is at least rounding's.
        min_rest = (df - 1) * np.square(residuals.resolution) / 12 + 1e-30 * self.rss
        rest = np.maximum(self.rss - self.squares, min_rest)
        sizes = np.abs(residuals.standard)
        if residuals.sample.noise:
            # Where the curve is flat the scatter is mostly the response's own, which is poorly
            # known, so no row is judged by less than the typical scatter.
            sizes *= (np.median(residuals.roots) / residuals.roots).clip(max=1)
        self.distances = self.studentised = sizes * np.sqrt((df - 1) / rest)
        self.far = self.studentised > _limit(df - 1, count)
        # Several outliers hide each other from that test.
        if df >= 10 and residuals.robust_scale > 1e-6 * math.sqrt(self.rss / count):
            robust = sizes / residuals.robust_scale
            self.far |= robust > _limit(0.3 * df, 2 * count)
            self.distances = np.maximum(self.studentised, robust)
        # Whatever scale the rest have, rounding and the inputs' noise explain this much.
        known = _limit(_MANY, count) * np.sqrt(residuals.from_inputs) * residuals.roots
        self.far &= np.abs(residuals.values) > known + 1.5 * residuals.resolution
        solution = residuals.solution
        if self.far.any() and not residuals.sample.noise and _has_unequal_variance(residuals):
            is_extreme = self.studentised > _EXTREME * _limit(df - 1, count)
            self.far = _confirm_locally(residuals, self.far, is_extreme)
        is_sampled = fitted_count(solution) > count
        self.whole_rss = float(solution.rss[residuals.response] if is_sampled else self.rss)
        self.are_gross = bool(self.squares[self.far].sum() > _GROSS * self.rss)

    def findings(self) -> Iterator[Finding]:
        if self.far.any():
            worst, sample = float(self.distances[self.far].max()), self.residuals.sample
            remedy = "" if self.residuals.solution.estimator else ', or fit with loss="huber"'
            yield Finding(
                "outliers",
                f"The response is {'up to ' * (worst < MAX_RATIO)}{format_ratio(worst)} standard "
                "deviations off the fit in "
                f"{sample.rows.cite(self.far)}. Check those values{remedy}.",
                min(worst, MAX_RATIO),
                serious=self.are_gross and self.squares[self.far].sum() > _GROSS * self.whole_rss,
            )
        yield from self._influence()

    def _influence(self) -> Iterator[Finding]:
        residuals = self.residuals
        leverage, rank, df = residuals.leverage, residuals.rank, residuals.df
        cook = self.squares / (self.rss / df) * leverage / (1 - leverage).clip(1e-8) / rank
        # The inputs alone pick these rows, so the test need allow for only that many.
        lonely = leverage > max(0.5, 2 * rank / len(leverage))
        at_odds = lonely & (self.studentised > _limit(df - 1, max(lonely.sum(), 1)))
        if (steering := (cook > 1) & (self.far | at_odds)).any():
            yield Finding(
                "influential",
                f"The fit hangs on {residuals.sample.rows.cite(steering)}: Cook's distance is "
                f"{format_ratio(cook[steering].max())}, and above 1 a row moves the coefficients "
                "by about their whole confidence region. Check it, and compare a fit without it.",
                min(float(cook[steering].max()), MAX_RATIO),
            )

    def set_aside(self) -> Residuals | None:
        """The residuals of a fit without the gross outliers, whose pull would be a pattern in all
        the other rows. None if there is no such fit."""
        if not self.are_gross:
            return self.residuals
        solution, kept = self.residuals.solution, np.flatnonzero(~self.far)
        noise = {slot: variance[kept] for slot, variance in solution.sample.noise.items()}
        sample = dataclasses.replace(solution.sample.take(kept), noise=noise)
        try:
            if noise or solution.options.regulariser:
                return Residuals(
                    solve(solution.model, sample, solution.options), self.residuals.response
                )
            return Residuals(refit(solution, sample), self.residuals.response)
        except SymfitError:
            return None


def _has_unequal_variance(residuals: Residuals) -> bool:
    """Whether `cov` declares that the variance is not constant, or the residuals show it."""
    return residuals.solution.options.cov != "classic" or any(unequal_variance(residuals))


def _confirm_locally(residuals: Residuals, candidates: Array, is_extreme: Array) -> Array:
    """Return the `candidates` that are outliers also by the variance of their neighbours.

    A candidate that is not one, or whose neighbours are mostly candidates, becomes a neighbour of
    the rest. An extreme row is always kept, since it inflates the residuals of its neighbours.
    """
    outliers, count = candidates.copy(), residuals.sample.count
    some, squares = residuals.some, np.square(residuals.standard)
    window = int(np.clip(count // 4, _MIN_WINDOW, _MAX_WINDOW))
    # The largest of several local variances is less uncertain than one of them.
    limit = _limit(1.5 * window, count)
    while len(tested := np.flatnonzero(outliers & ~is_extreme)):
        inliers, is_inlier = some[~outliers[some]], np.zeros(len(tested), dtype=bool)
        for keys in residuals.covariates.values():
            variance = _average_neighbours(keys[inliers], squares[inliers], keys[tested], window)
            outlier_share = _average_neighbours(keys[some], outliers[some], keys[tested], window)
            is_inlier |= (squares[tested] <= limit**2 * variance) | (outlier_share > 0.5)
        if not is_inlier.any():
            break
        outliers[tested[is_inlier]] = False
    return outliers


def _average_neighbours(keys: Array, values: Array, queries: Array, window: int) -> Floats:
    """Return, for each query, the mean of `values` at the equal `keys`. For a quantity, these are
    extended to the `window` nearest in rank."""
    order = keys.argsort(kind="stable")
    start, stop = keys[order].searchsorted(queries), keys[order].searchsorted(queries, "right")
    if keys.dtype.kind == "f":
        width = np.maximum(stop - start, min(window, len(keys)))
        start = ((start + stop - width) // 2).clip(0, len(keys) - width)
        stop = start + width
    sums = np.concatenate([[0.0], values[order].cumsum()])
    return np.asarray((sums[stop] - sums[start]) / np.maximum(stop - start, 1))


def _limit(df: float, tests: int) -> float:
    """Bonferroni's limit for the largest of that many t statistics."""
    from scipy.special import stdtrit

    return -float(stdtrit(df, LEVEL / tests))


def downweighted(residuals: Residuals) -> Iterator[Finding]:
    fitted_scale = math.sqrt(residuals.solution.variance[residuals.response])
    steps = np.abs(residuals.values) / residuals.resolution
    is_collapsed = fitted_scale < _COLLAPSED_SCALE * residuals.resolution
    if (is_collapsed & (np.rint(steps) == 1)).any() and not residuals.solution.options.known_sigma:
        yield Finding(
            "zero_scale",
            "The response is rounded so coarsely that over half the rows lie on the fit, so the "
            "robust scale and the standard errors are too small. Pass sigma, or leave out loss.",
            fitted_scale,
        )
    scale = max(fitted_scale, residuals.robust_scale)
    limit = max(5, _limit(residuals.df, residuals.sample.count))
    if (far := np.abs(residuals.values) > limit * scale).any():
        yield Finding(
            "outliers",
            f"The loss gives little weight to {residuals.sample.rows.cite(far)}, which lie over "
            f"{limit:.2g} robust standard deviations off the fit. Check those values.",
            float(far.sum()),
            serious=False,
        )

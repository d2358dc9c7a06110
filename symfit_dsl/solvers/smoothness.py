"""Choosing the weights of penalties from the triangle alone.

The unpenalised columns are eliminated first, which leaves R, z and ρ² for the others. Each penalty
is diagonal, so with s_j its diagonal times its weight λ_j, D = Σs_j and M = (RᵀR + D)⁻¹,

    β = MRᵀz,    rss = ρ² + ‖z - Rβ‖²,    P = rss + βᵀDβ,    τ = (all the columns) - tr(MD).

With n rows and u unpenalised columns, the criteria are (Wood, Generalized Additive Models, 2017):

    REML    (n - u)·log P - log|M| - log|D|       or, with a known variance,  P - log|M| - log|D|
    GCV     n·log rss - 2n·log(n - τ)             or, with a known variance,  rss + 2τ

They are minimised by Newton's method in log λ. Every derivative follows from ∂M = -M·s_j·M, and
since s_j is diagonal, a trace such as tr(M·s_j·M·s_k) is just s_jᵀ(M∘M)s_k.

A criterion can have several minima, as when a line and a fast wave both suit the data. So it is
then traced along each λ in turn. If s_j^½·M·s_j^½ has eigenvalues e and vectors U, multiplying λ_j
by c takes V·diag(t)·Vᵀ from M, where V = M·s_j^½·U and t = (c - 1)/(1 + (c - 1)·e).
"""

import copy
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from symfit_dsl.arrays import EPSILON, Array, Floats
from symfit_dsl.solvers.reduction import merge, triangle_of
from symfit_dsl.solvers.triangle import Triangle

_SCANNED = 7
_FREE, _STIFF = 25.0, 20.0  # how far log λ may pass the range in which it matters
_LONGEST_STEP = 4.0
_RESERVE = 0.4
_FLAT = 1e-7
_MOST_STEPS = 100
_SPARE = 0.5  # of the rows. With fewer left, a further minimum of GCV has fitted the noise
_TRACED = np.linspace(0, 1, 41)
_MARGIN = 3.0  # of log λ, on either side of the range in which it matters
_PROMISING, _BETTER = 3.0, 0.01  # by how much another minimum may be worse at first, and must gain


class Target(NamedTuple):
    """The `columns` of these `penalties` must have `df` between them."""

    penalties: Array
    columns: Array
    df: float


class Jet(NamedTuple):
    """A function of log λ, with its gradient and Hessian."""

    value: float
    slope: Floats
    bend: Floats

    def plus(self, other: "Jet", times: float = 1.0) -> "Jet":
        value, slope, bend = other
        return Jet(self.value + times * value, self.slope + times * slope, self.bend + times * bend)

    def log(self, times: float) -> "Jet":
        slope = self.slope / self.value
        bend = self.bend / self.value - np.outer(slope, slope)
        return Jet(times * math.log(self.value), times * slope, times * bend)


def corner_of(reduced: Any) -> tuple[Triangle, Any]:
    """The triangle of the columns that are not a large factor's, and their positions."""
    if isinstance(reduced, Triangle):
        return reduced, slice(None)
    return reduced.corner, reduced.shared


def penalised(reduced: Any, weights: Floats, at: Floats) -> Any:
    """The problem with the further residuals -`weights`·`at`."""
    corner, positions = corner_of(reduced)
    added = np.diag(np.append(weights[positions], 0.0))
    added[:-1, -1] = -(weights * at)[positions]
    merged = Triangle(merge(corner.matrix, added), corner.size)
    merged.norms = corner.norms  # rank is judged beside the data, however stiff the penalty
    if corner is reduced:
        return merged
    arrow = copy.copy(reduced)
    arrow.corner = merged
    vars(arrow).pop("upper", None)
    return arrow


class Smoothness:
    """`reduced` is linearised `at` some coefficients, of which the `held` do not move. `roughness`
    has a row for each penalty. `count` is the number of rows."""

    def __init__(
        self,
        reduced: Any,
        at: Floats,
        held: Array,
        roughness: Floats,
        count: int,
        criterion: str,
        known_variance: bool,
    ) -> None:
        self.count, self.is_gcv, self.known_variance = count, criterion == "gcv", known_variance
        self.chosen = roughness.any(axis=0) & ~held
        self.roughness = roughness[:, self.chosen]
        self.unpenalised = int(np.count_nonzero(~self.chosen & ~held))
        corner, positions = corner_of(reduced)
        chosen, size = self.chosen[positions], self.roughness.shape[1]
        order = [*np.flatnonzero(~chosen & ~held[positions]), *np.flatnonzero(chosen), corner.size]
        matrix = triangle_of(corner.matrix[:, order])[-size - 1 :, -size - 1 :].copy()
        matrix[:size, size] += matrix[:size, :size] @ at[self.chosen]
        rounding = EPSILON * (np.hypot.reduce(corner.matrix[:, -1]) + np.abs(at) @ reduced.norms)
        matrix[size, size] = math.hypot(matrix[size, size], 64 * rounding + 1e-150)
        self.triangle = Triangle(matrix, size)
        # A column is shrunk by half where λ·roughness is its squared length.
        lengths = np.maximum(self.triangle.norms, 1e-6 * corner.norms[chosen]).clip(1e-150)
        rough = self.roughness > 0
        halves = 2 * np.log(lengths) - np.log(np.where(rough, self.roughness, 1.0))
        self.low = np.where(rough, halves, halves.max(initial=0)).min(axis=1, initial=1e3)
        self.high = np.where(rough, halves, self.low[:, None]).max(axis=1, initial=-1e3)

    def weights(self, logs: Floats) -> Floats:
        """The root of D, for all the coefficients."""
        weights = np.zeros(len(self.chosen))
        weights[self.chosen] = np.sqrt(np.exp(logs) @ self.roughness)
        return weights

    def shares(self, logs: Floats) -> Floats:
        """The degrees of freedom of each coefficient, if it is not held."""
        shares = np.ones(len(self.chosen))
        shares[self.chosen] = _Trial(self, logs).shares
        return shares

    def score(self, logs: Floats) -> float:
        return _Trial(self, logs).score

    def reml(self, misfit: Any, volume: Any) -> Floats:
        if self.known_variance:
            return np.asarray(misfit + volume)
        return np.asarray((self.count - self.unpenalised) * np.log(misfit) + volume)

    def gcv(self, rss: Any, df_resid: Any) -> Any:
        if self.known_variance:
            return rss - 2 * df_resid
        # As the curve comes to pass through every row, GCV is 0/0.
        return np.where(df_resid > 0.5, self.count * np.log(rss / np.square(df_resid)), np.inf)

    def rss(self, beta: Floats) -> float:
        left = self.triangle.target - self.triangle.upper @ beta
        return self.triangle.unexplained + float(left @ left)

    def evidence(self, logs: Floats, at: Floats) -> Floats:
        """MacKay's step towards REML: each λ becomes σ² times its degrees of freedom, over the
        roughness of `at`. It does not trust the linearisation anywhere but there."""
        trial, beta = _Trial(self, logs), at[self.chosen]
        # On few rows the steps would otherwise run on to a curve through every one.
        spare = trial.df_resid - _RESERVE * trial.shares.sum()
        variance = 1.0 if self.known_variance else self.rss(beta) / max(spare, 0.1)
        freedom = (trial.each / trial.diagonal) @ trial.shares
        best = np.log((variance * freedom).clip(1e-300) / (self.roughness @ beta**2).clip(1e-300))
        return self._within(best.clip(logs - _LONGEST_STEP, logs + _LONGEST_STEP))

    def choose(self, targets: Sequence[Target], start: Floats | None, free: Array) -> Floats:
        """The best log λ among those that meet the targets, where only the `free` ones move."""
        if not self.triangle.size:
            return np.zeros(len(self.roughness))
        free = free.copy()
        for target in targets:
            free[target.penalties] = False
        logs = self._scan(free) if start is None else self._within(start)
        for _ in range(_MOST_STEPS):
            before = logs
            for target in targets:
                logs = self._meet(target, logs)
            logs = self._lowest(logs, free) if free.any() else logs
            if len(targets) + free.any() <= 1 or np.abs(logs - before).max() < 1e-6:
                break
        return logs

    def _within(self, logs: Floats) -> Floats:
        return logs.clip(self.low - _FREE, self.high + _STIFF)

    def _scan(self, free: Array) -> Floats:
        """The criteria can have several minima, and are flat wherever a penalty is extreme."""
        shares = np.linspace(0, 1, _SCANNED if free.any() else 1)
        tried = [self.low + np.where(free, share, 0.5) * (self.high - self.low) for share in shares]
        return np.asarray(min(tried, key=self.score))

    def _lowest(self, logs: Floats, free: Array) -> Floats:
        best = self._newton(logs, free)
        for _ in range(_MOST_STEPS):
            rivals = (self._newton(start, free) for start in self._other_valleys(best, free))
            sound = (r for r in rivals if not self.is_gcv or r.df_resid > _SPARE * self.count)
            if not (better := next((r for r in sound if r.score < best.score - _BETTER), None)):
                break
            best = better
        return best.logs

    def _other_valleys(self, best: "_Trial", free: Array) -> list[Floats]:
        """Starts from which to look for a lower minimum."""
        low, high = self.low - _MARGIN, self.high + _MARGIN
        near = np.where(free, best.logs.clip(low, high), best.logs)  # beyond, digits are lost
        trial = best if (near == best.logs).all() else _Trial(self, near)
        gains, moved = np.full(len(near), -np.inf), near.copy()
        for j in np.flatnonzero(free & self.roughness.any(axis=1)).tolist():
            grid = np.sort(np.append(low[j] + _TRACED * (high[j] - low[j]), near[j]))
            scores, own = trial.along(j, grid), grid.searchsorted(near[j])
            ridges = np.append(
                np.maximum.accumulate(scores[own::-1])[:0:-1], np.maximum.accumulate(scores[own:])
            )
            padded = np.concatenate([[np.inf], scores, [np.inf]])
            is_apart = (scores < ridges - _BETTER) & (scores <= np.minimum(padded[2:], padded[:-2]))
            if is_apart.any():
                at = np.where(is_apart, scores, np.inf).argmin()
                gains[j], moved[j] = scores[own] - scores[at], grid[at]
        # Curves can hide each other, as what one leaves is noise to the rest. So all move together.
        groups = [gains > -np.inf, gains > -_PROMISING, gains > _BETTER, gains == gains.max()]
        distinct = {g.tobytes(): g for g in groups if g.any() and gains[g].max() > -_PROMISING}
        return [np.where(group, moved, best.logs) for group in distinct.values()]

    def _newton(self, logs: Floats, free: Array) -> "_Trial":
        trial = _Trial(self, logs)
        for _ in range(_MOST_STEPS):
            if not math.isfinite(trial.score):
                break
            _, slope, bend = trial.criterion()
            moving = free & (np.abs(slope) > _FLAT) & (self._within(logs - slope) != logs)
            if not moving.any():
                break
            values, vectors = np.linalg.eigh(bend[np.ix_(moving, moving)])
            step = np.zeros(len(logs))
            step[moving] = -vectors @ (slope[moving] @ vectors / np.abs(values).clip(1e-10))
            step *= min(1.0, _LONGEST_STEP / np.abs(step).max())
            # Towards a straight line the criterion decays as 1/λ, where Newton's step is always 1.
            step[(np.abs(slope) < 1e-2) & (np.abs(step - 1) < 0.02)] = _LONGEST_STEP
            noise = 1e-13 * (abs(trial.score) + self.count)
            for halving in range(12):
                after = _Trial(self, self._within(logs + step / 2**halving))
                if after.score <= trial.score + noise:
                    break
            else:
                break
            trial, logs = after, after.logs
            if np.abs(step).max() < 1e-5:
                break
        return trial

    def _meet(self, target: Target, logs: Floats) -> Floats:
        from scipy.optimize import brentq

        own = np.isin(np.arange(len(logs)), target.penalties)

        def excess(shift: float) -> float:
            return float(self.shares(logs + shift * own)[target.columns].sum() - target.df)

        least, most = (self.low - _FREE - logs)[own].min(), (self.high + _STIFF - logs)[own].max()
        if excess(least) <= 0 or excess(most) >= 0:
            return np.asarray(logs + own * (least if excess(least) <= 0 else most))
        return np.asarray(logs + own * brentq(excess, least, most, xtol=1e-9))


class _Trial:
    """The fit at one log λ."""

    def __init__(self, problem: Smoothness, logs: Floats) -> None:
        self.problem, self.logs = problem, logs
        self.each = np.exp(logs)[:, None] * problem.roughness
        self.diagonal = self.each.sum(axis=0)
        self.damped = problem.triangle.damped(np.sqrt(self.diagonal))

    @functools.cached_property
    def beta(self) -> Floats:
        return self.damped.step()

    @functools.cached_property
    def root(self) -> Floats:
        return np.asarray(self.damped.inverse())

    @property
    def shares(self) -> Floats:
        return np.asarray(1 - self.diagonal * np.einsum("ij,ij->i", self.root, self.root))

    @functools.cached_property
    def rss(self) -> float:
        return self.problem.rss(self.beta)

    @functools.cached_property
    def df_resid(self) -> float:
        return self.problem.count - self.problem.unpenalised - float(self.shares.sum())

    @functools.cached_property
    def score(self) -> float:
        problem = self.problem
        if problem.is_gcv:
            return float(problem.gcv(self.rss, self.df_resid))
        volume = np.log(self.damped.upper.diagonal() ** 2 / self.diagonal).sum()
        return float(problem.reml(self.damped.unexplained, volume))

    def along(self, j: int, logs: Floats) -> Floats:
        """The score, less a constant, as the jth of log λ alone takes these values."""
        problem, own = self.problem, np.flatnonzero(self.each[j])
        each, growth = self.each[j, own], np.exp(logs - self.logs[j])[:, None]
        scaled = np.sqrt(each)[:, None] * self.root[own]
        values, vectors = np.linalg.eigh(scaled @ scaled.T)
        stretch = 1 - (values := values.clip(0, 1)) + growth * values
        taken, parts = (growth - 1) / stretch, (np.sqrt(each) * self.beta[own]) @ vectors
        if not problem.is_gcv:
            shares = each / self.diagonal[own]
            volume = np.log(stretch / (1 - shares + growth * shares)).sum(axis=1)
            least = problem.triangle.unexplained
            return problem.reml((self.damped.unexplained + taken @ parts**2).clip(least), volume)
        upper = problem.triangle.upper
        moves = upper @ (self.root @ (scaled.T @ vectors))
        left = problem.triangle.target - upper @ self.beta + (taken * parts) @ moves.T
        df = self.df_resid + taken @ np.square(moves).sum(axis=0)
        scores = problem.gcv(problem.triangle.unexplained + np.square(left).sum(axis=1), df)
        return np.where(df > _SPARE * problem.count, scores, np.inf)

    def criterion(self) -> Jet:
        """The derivatives of `score`."""
        problem, s, d, beta = self.problem, self.each, self.diagonal, self.beta
        inverse = self.root @ self.root.T
        moves = -(s * beta) @ inverse
        traces, squares = s @ inverse.diagonal(), s @ np.square(inverse) @ s.T
        if not problem.is_gcv:
            misfit = _jet(self.damped.unexplained, s @ beta**2, 2 * moves @ (s * beta).T)
            if not problem.known_variance:
                misfit = misfit.log(problem.count - problem.unpenalised)
            return misfit.plus(_jet(0, traces - s @ (1 / d), (s / d) @ (s / d).T - squares))
        shrunk = (inverse * d) @ inverse
        crossed = s @ (inverse * shrunk) @ s.T
        left = _jet(self.df_resid, traces - s @ shrunk.diagonal(), 2 * (crossed - squares))
        fitted, pulls = moves @ problem.triangle.upper.T, (s * (inverse @ (d * beta))) @ moves.T
        rss = _jet(self.rss, -2 * moves @ (d * beta), 2 * (fitted @ fitted.T + pulls + pulls.T))
        if problem.known_variance:
            return rss.plus(left, -2)
        return rss.log(problem.count).plus(left.log(problem.count), -2)


def _jet(value: float, slope: Floats, rest: Floats) -> Jet:
    """Each s_j is its own derivative, which puts the gradient on the Hessian's diagonal."""
    return Jet(value, slope, np.diag(slope) + rest)

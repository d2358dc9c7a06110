"""Nonlinear PLS: weights that suit a curved inner relation u ≈ f(t), where t = X·w.

This is the error-based update of Baffi, Martin and Morris. Near the present weights,

    u - f(t) + f'(t)·t  ≈  f'(t)·X·w,

which is a regression for the next w. They solve it by least squares, which with many columns fits
the noise. Here it has a ridge, chosen by generalised cross-validation: with none it is their step,
and with a great one it is a step of linear PLS. As in NIPALS, u is the mixture of the responses
that f(t) explains best.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.errors import DataError, IdentifiabilityError
from symfit_dsl.estimate.regularised.inner import Relation, slopes
from symfit_dsl.estimate.solution import Solution

_MOST_STEPS, _MOST_IDLE = 60, 3
_SETTLED = 1e-10  # one minus the cosine between successive weights
_CAUTION = 1.4  # what a degree of freedom counts for, as Kim and Gu advise
_FEW_SCORES = (2, 4, 6)
_RIDGES = 10.0 ** np.arange(2, -12, -0.25)


class Direction(NamedTuple):
    """Weights of length 1, the degrees of freedom spent on them, and the criterion."""

    weights: Floats
    used: float
    score: float


class Pursuit:
    """Finds one component of what is left of the `columns` and `responses`."""

    def __init__(
        self, relation: Relation, columns: Floats, responses: Floats, weights: Floats | None
    ) -> None:
        self.relation, self.columns, self.responses = relation, columns, responses
        self.weights = weights
        self.shares = np.ones(len(columns)) if weights is None else weights
        cross = _tamed(columns.T @ (responses * self.shares[:, None]))
        self.mixture = np.linalg.eigh(cross.T @ cross)[1][:, -1]

    def best(self) -> Direction:
        fits, errors = [], []
        for start in self._starts():
            tried = []
            for sign in self.relation.signs:
                try:
                    tried.append((self._fit(sign * start, self.mixture), sign * start))
                except (DataError, IdentifiabilityError) as error:
                    errors.append(error)
            fits += sorted(tried, key=_misfit)[:1]
        if not fits:
            raise errors[0]
        followed = (self._follow(*each) for each in sorted(fits, key=_misfit)[:2])
        return min(followed, key=lambda found: found.score)

    def starting_at(self, weights: Floats) -> Direction:
        return self._follow(self._fit(weights, self.mixture), weights)

    def _starts(self) -> list[Floats]:
        """The linear weights see no curve that is symmetric, so we also try where the target bends
        most: by a quadratic in the first few principal scores, and by Li's moments in more."""
        columns, shares, target = self.columns, self.shares, self.responses @ self.mixture
        squares, axes = np.linalg.eigh(columns.T @ (columns * shares[:, None]))
        most = min(np.count_nonzero(squares > 1e-12 * squares[-1]), max(len(target) // 10, 1))
        basis = (axes / np.sqrt(squares))[:, ::-1][:, :most]
        scores = columns @ basis
        bends = [scores.T @ (scores * (shares * target)[:, None])]
        sizes = sorted({min(size, most) for size in _FEW_SCORES})
        bends += [_hessian(scores[:, :size], target, np.sqrt(shares)) for size in sizes]
        starts = [columns.T @ (shares * target), basis @ (scores.T @ (shares * target))]
        for bend in bends:
            amounts, ways = np.linalg.eigh(bend)
            starts.append(basis[:, : len(bend)] @ ways[:, np.abs(amounts).argmax()])
        return [_unit(start) for start in starts if start.any()] or [axes[:, -1]]

    def _fit(self, weights: Floats, mixture: Floats) -> Solution:
        scores, target = self.columns @ weights, self.responses @ mixture
        return self.relation.fit(scores[:, None], target[:, None], self.weights)

    def _follow(self, fit: Solution, weights: Floats) -> Direction:
        best, idle = Direction(weights, 0.0, math.inf), 0
        for _ in range(_MOST_STEPS):
            if (step := self._step(fit, weights)) is None:
                break
            following, used = step
            cosine = float(following @ weights)
            if idle or cosine < 0:  # a full step has overshot
                following = _unit(following + weights)
            mixture = _unit(self.responses.T @ (self.shares * fit.fitted[0]))
            try:
                fit, weights = self._fit(following, mixture), following
            except (DataError, IdentifiabilityError):
                break
            rss = fit.rss[0] + self.shares @ np.square(
                self.responses - np.outer(fit.sample.observed[0], mixture)
            ).sum(axis=1)
            score = float(criterion(rss, fit.edf + used, len(self.columns)))
            idle = 0 if score < best.score * (1 - 1e-5) else idle + 1
            best = Direction(weights, used, score) if score < best.score else best
            if idle >= _MOST_IDLE or 1 - cosine < _SETTLED:
                break
        return best

    def _step(self, fit: Solution, weights: Floats) -> tuple[Floats, float] | None:
        """The next weights and their degrees of freedom, or None if the curve is flat."""
        slope = slopes(fit)
        rows = np.column_stack([self.columns * slope[:, None], fit.residuals[0]])
        rows[:, -1] += rows[:, :-1] @ weights
        if self.relation.intercept:
            rows -= self.shares @ rows / self.shares.sum()
        rows *= np.sqrt(self.shares)[:, None]
        rows[:, :-1], rows[:, -1] = _tamed(rows[:, :-1]), _tamed(rows[:, -1])
        products = rows.T @ rows
        squares, axes = np.linalg.eigh(products[:-1, :-1])
        along = products[-1, :-1] @ axes
        if not (squares[-1] > 0 and along.any()):
            return None
        squares, along, total = (
            squares.clip(0) / squares[-1],
            _unit(along),
            along @ along / squares[-1],
        )
        shrunk = 1 / (squares + _RIDGES[:, None])
        # The length of w is free, since f takes it up, so each candidate has its best length.
        gain = shrunk @ np.square(along)
        length = gain / (np.square(shrunk) @ (squares * np.square(along)))
        rss = np.maximum(products[-1, -1] - total * gain * length, 1e-14 * products[-1, -1])
        used = np.maximum(length * (shrunk @ squares) - 1, 0.0)
        at = int(criterion(rss, fit.edf + used, len(rows)).argmin())
        return _unit(axes @ (shrunk[at] * along)), float(used[at])


def criterion(rss: Any, used: Any, rows: int) -> Any:
    """Generalised cross-validation, which flatters a fit that all but interpolates."""
    room = rows - _CAUTION * used
    return np.where((room > rows / 4) & (rss >= 0), rss / np.square(room), np.inf)


def _misfit(tried: tuple[Solution, Floats]) -> float:
    return float(tried[0].rss[0])


def _hessian(scores: Floats, target: Floats, roots: Floats) -> Floats:
    """Of the quadratic in the scores that fits the target best."""
    i, j = np.triu_indices(size := scores.shape[1])
    columns = np.column_stack([scores[:, i] * scores[:, j], scores, np.ones(len(scores))])
    lengths = np.linalg.norm(columns, axis=0) + 1e-300
    found = np.linalg.lstsq(columns * roots[:, None] / lengths, target * roots)[0] / lengths
    upper = np.zeros((size, size))
    upper[i, j] = found[: len(i)]
    return upper + upper.T


def _tamed(values: Floats) -> Floats:
    """In a unit in which their fourth powers do not overflow."""
    return np.asarray(values / np.abs(values).max(initial=1e-300))


def _unit(vector: Floats) -> Floats:
    return np.asarray(vector / np.hypot.reduce(vector, initial=1e-300))

"""Additive models: ordinary columns X, perhaps penalised, beside linear smoothers S_j.

The solution of backfitting has each part fit what the others leave, with each f_j centred:

    f_j = S_j·(y - Xβ - Σ_{k≠j} f_k),    β = (XᵀWX + P)⁻¹XᵀW·(y - Σ f_k).

Terms can trade with each other only along smooth directions, which a few orthonormal *probes* Q
span, together with X. With A_j = Q·S_j·Qᵀ and Π the hat matrix of X, the partial residuals c_j of a
response z, in those coordinates, solve a small system:

    c_j - A_j·c_j + (I - Π)·Σ A_k·c_k = (I - Π)·z.

It serves twice. As a preconditioner it lets GMRES solve the whole equations in a few steps, however
correlated the terms are. And its solutions for each probe as the response give the variance and the
trace of the joint fit. Across the probes, each smoother is taken to act as it would alone.

A penalty counts as further readings of zero. Their noise makes the bands Bayesian, as in mgcv.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.errors import ConvergenceError
from symfit_dsl.solvers.loess import Loess
from symfit_dsl.terms.loess.windows import LEVERAGE, VALUES, VARIANCE, monomials

_ALL_ROWS = 200  # up to which the probes span everything
_WAVES_PER_DF, _FEWEST_WAVES, _MOST_WAVES = 3, 12, 60
_SETTLED = 1e-10


class Responses(NamedTuple):
    """How the coefficients and each smoother's partial residuals respond to each probe, and then
    to each reading of the penalty. `leverage` is by row, and `scatter` is the trace of HᵀH."""

    coefficients: Floats
    partials: Floats
    column_shares: Floats
    smoother_shares: Floats
    leverage: Floats
    scatter: float


class Backfitting:
    """`columns` and each of the `inputs` have a column for each row."""

    def __init__(
        self, columns: Floats, smoothers: Sequence[Loess], inputs: Sequence[Floats], weights: Floats
    ) -> None:
        self._columns, self._smoothers, self._weights = columns, smoothers, weights
        self._probes = _probes(columns, smoothers, inputs, weights)
        self._read = (self._probes * weights).T
        smoothed = [smoother(self._probes) for smoother in smoothers]
        self.surfaces = [each.surface for each in smoothed]
        self._outputs = [
            each.outputs.take(smoother.places, axis=1)
            for each, smoother in zip(smoothed, smoothers, strict=True)
        ]
        self.means = np.array([each[VALUES] @ weights for each in self._outputs]) / weights.sum()
        self._uncentred = np.array([(each[VALUES] @ self._read).T for each in self._outputs])
        self._coarse = self._uncentred - self._read.sum(axis=0)[:, None] * self.means[:, None]
        self._design = (columns @ self._read).T
        self.penalise(np.zeros(len(columns)))

    def penalise(self, penalty: Floats) -> None:
        from scipy.linalg import block_diag, lu_factor, solve_triangular

        size = len(self._design)
        stacked = np.vstack([self._design, np.diag(penalty)[penalty > 0]])
        orthogonal, upper = np.linalg.qr(stacked)
        self._estimate = solve_triangular(upper, orthogonal.T)
        self._leave = np.eye(size, len(stacked)) - self._design @ self._estimate
        coupling = np.tile(np.hstack(self._leave[:, :size] @ self._coarse), (len(self._coarse), 1))
        self._system = lu_factor(block_diag(*(np.eye(size) - self._coarse)) + coupling)

    def solve(self, response: Floats) -> tuple[Floats, Floats]:
        """The coefficients, and each smoother's function at the rows."""
        from scipy.sparse.linalg import LinearOperator, gmres

        shape = len(self._smoothers), len(response)

        def equations(flat: Floats) -> Floats:
            functions = self._corrected(flat.reshape(shape))
            return (functions - self._smoothed(functions - self._left(functions.sum(0)))).ravel()

        target = self._smoothed(np.broadcast_to(self._left(response), shape)).ravel()
        operator = LinearOperator((len(target),) * 2, equations, dtype=float)
        floor = 1e-14 * float(np.linalg.norm(response))
        found, failed = gmres(operator, target, rtol=_SETTLED, atol=floor, restart=30, maxiter=3)
        if failed:
            raise ConvergenceError(
                "Backfitting did not settle, since the terms can stand in for each other. Remove "
                "one, or widen the spans."
            )
        functions = self._corrected(found.reshape(shape))
        return self._coefficients(response - functions.sum(axis=0)), functions

    def responses(self) -> Responses:
        size, weights = len(self._design), self._weights
        partials = self._partials(np.tile(self._leave, (len(self._coarse), 1)))
        taken = (self._coarse @ partials).sum(axis=0)
        coefficients = self._estimate - self._estimate[:, :size] @ taken
        fitted = coefficients[:, :size].T @ self._columns
        leverage, scatter, shares = np.zeros(len(weights)), 0.0, []
        for j, outputs in enumerate(self._outputs):
            alone, mixing = outputs[VALUES], partials[j, :, :size]
            fitted += mixing.T @ alone - (self.means[j] @ mixing)[:, None]
            beyond = weights * (outputs[LEVERAGE] - np.einsum("kn,kn->n", alone, self._probes))
            leverage += beyond
            scatter += weights @ (outputs[VARIANCE] - np.einsum("kn,kn->n", alone, alone))
            shares.append(beyond.sum() + np.trace(self._coarse[j] @ mixing))
        leverage += weights * np.einsum("kn,kn->n", fitted, self._probes)
        scatter += weights @ np.einsum("kn,kn->n", fitted, fitted)
        own = np.einsum("ik,ki->i", coefficients[:, :size], self._design)
        return Responses(coefficients, partials, own, np.array(shares), leverage, float(scatter))

    def _coefficients(self, values: Floats) -> Floats:
        return np.asarray(self._estimate[:, : len(self._design)] @ (values @ self._read))

    def _left(self, values: Floats) -> Floats:
        """What the ordinary columns leave."""
        return np.asarray(values - self._coefficients(values) @ self._columns)

    def _smoothed(self, partials: Floats) -> Floats:
        pairs = zip(self._smoothers, partials, strict=True)
        found = np.array([each(y[None]).outputs[VALUES.start, each.places] for each, y in pairs])
        return np.asarray(found - (found @ self._weights / self._weights.sum())[:, None])

    def _partials(self, targets: Floats) -> Floats:
        from scipy.linalg import lu_solve

        return np.asarray(lu_solve(self._system, targets).reshape(*self.means.shape, -1))

    def _corrected(self, misfits: Floats) -> Floats:
        """The functions that leave these misfits in the equations, as far as the probes tell."""
        seen = misfits @ self._read
        steps = self._partials((seen - self._leave[:, : seen.shape[1]] @ seen.sum(axis=0)).ravel())
        moves = zip(steps[..., 0], self._outputs, self.means, strict=True)
        return np.asarray(
            misfits + [step @ each[VALUES] - step @ mean for step, each, mean in moves]
        )


def _probes(
    columns: Floats, smoothers: Sequence[Loess], inputs: Sequence[Floats], weights: Floats
) -> Floats:
    """Rows that are orthonormal under the weights."""
    if len(weights) <= _ALL_ROWS:
        return np.diag(weights**-0.5)
    spanning = [columns]
    for smoother, points in zip(smoothers, inputs, strict=True):
        df = smoother.totals @ smoother.first.outputs[LEVERAGE]
        count = min(max(round(_WAVES_PER_DF * df), _FEWEST_WAVES), _MOST_WAVES)
        spanning += [polynomials(points, 2), _waves(points, count)]
    probes, roots = np.vstack(spanning), np.sqrt(weights)
    probes *= roots
    probes /= np.linalg.norm(probes, axis=1, keepdims=True).clip(1e-300)
    return np.asarray(_joined(probes[: len(columns)], probes[len(columns) :]) / roots)


def _joined(columns: Floats, waves: Floats) -> Floats:
    """The columns are spanned exactly, and of the waves, whatever stands clear of the rest."""
    exact = np.linalg.qr(columns.T).Q.T
    for _ in range(2):  # the second pass removes the rounding of the first
        waves = waves - (waves @ exact.T) @ exact
        sizes, directions = np.linalg.eigh(waves @ waves.T)
        waves = (directions[:, sizes > 1e-8] / np.sqrt(sizes[sizes > 1e-8])).T @ waves
    return np.vstack([exact, waves])


def polynomials(points: Floats, degree: int) -> Floats:
    """The monomials that a local fit of that degree reproduces, bar the constant."""
    centred = points - points.mean(axis=1, keepdims=True)
    return monomials(centred / np.abs(centred).max(axis=1, keepdims=True), degree)[1:]


def _waves(points: Floats, count: int) -> Floats:
    """About that many of the slowest cosines in the ranks, since windows are even in those."""
    highest = math.ceil(count ** (1 / len(points))) + (len(points) > 1)
    cosines = []
    for x in points:
        _, places, ties = np.unique(x, return_inverse=True, return_counts=True)
        angles = np.pi * (ties.cumsum() - ties / 2)[places] / len(x)
        cosines.append(np.polynomial.chebyshev.chebvander(np.cos(angles), highest).T)
    orders = list(itertools.product(range(highest + 1), repeat=len(points)))[1:]
    farthest = sorted(math.hypot(*order) for order in orders)[count - 1] + 1e-9
    slow = (order for order in orders if math.hypot(*order) <= farthest)
    return np.array(
        [math.prod(c[k] for c, k in zip(cosines, order, strict=True)) for order in slow]
    )

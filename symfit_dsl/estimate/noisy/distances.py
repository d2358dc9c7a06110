"""Any smooth model fitted to noisy inputs, by orthogonal distance.

Each row's true inputs x + δ are unknowns too, and the sum to minimise is

    Σ (y - f(x + δ))²/v + Σ δ²/t,

with v the variance of the response and t that of an input. For given coefficients each row's δ is
found on its own. With g the slopes there, the row then adds exactly r² to the sum, where

    r = (y - f + g·δ) / √(v + Σ t·g²),

and ∂f/∂θ over the same root is its Jacobian. So the usual reduction and descent apply. If v is not
known, it is set so that the sum equals its degrees of freedom.

This removes the flattening that noise causes, but not a bias from the curve's bending: r has the
mean -½·tr(H·P) over that root, with H the second derivatives by the inputs and P the covariance of
the true inputs about the fitted ones (Wolter and Fuller, 1982). Regressing that mean on J gives the
bias. `curved` decides what to do about it.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.calculus import derivative
from symfit_dsl.compiler.curve import Curve
from symfit_dsl.compiler.kernels import kernel
from symfit_dsl.compiler.symbols import symbol
from symfit_dsl.errors import ConvergenceError
from symfit_dsl.estimate.noisy.option import OVERSTATED, overstated
from symfit_dsl.estimate.solution import Solution, Step, inverse_root
from symfit_dsl.named import Named
from symfit_dsl.progress import progress
from symfit_dsl.solvers.descent import Descent, Point
from symfit_dsl.solvers.reduction import fold
from symfit_dsl.solvers.triangle import Triangle

_MOST_MOVES = 200
_SETTLED = 1e-7  # of an input's noise
_MOST_RESCALINGS = 40
_LEAST_VARIANCE = 1e-6  # of the plain fit's


class _Distances:
    """`scale` is the variance of a response of weight 1. Shifts are in units of their noise."""

    def __init__(self, plain: Solution) -> None:
        own = plain.form.curves[0]
        self.curve = Curve(own.outer, own.parts) if own.is_grouped else own
        self.sample, self.state, self.scale = plain.sample, plain.model.state, 1.0
        self.slots = list(plain.sample.noise)
        self.spreads = np.sqrt(list(plain.sample.noise.values()))
        self.shifts = np.zeros_like(self.spreads)
        slopes = [self.curve.slope(slot) for slot in self.slots]
        bends = tuple(
            derivative(slope, symbol("v", slot)) for slope in slopes for slot in self.slots
        )
        self._bends = kernel(bends, len(bends))
        self._along, self._across = (
            kernel((*slopes, self.curve.mean), len(slopes)),
            self.curve.guarded,
        )

    def reduce(self, coefficients: Floats, bending: bool = False, blur: float = 0.0) -> Triangle:
        """With `bending`, each residual is replaced by its expected value. That vanishes with the
        response's variance, where the bias does not, unless `blur` times ‖H‖² is added to it."""

        def fill(block: slice, out: Floats) -> None:
            inputs, spreads = self.sample.rows.block(block), self.spreads[:, block]
            weights = 1.0 if self.sample.weights is None else self.sample.weights[block]
            variance = np.broadcast_to(self.scale / weights, spreads.shape[1])
            shifts, slopes, residuals = self._nearest(block, inputs, variance, coefficients)
            self._across(
                self._moved(inputs, slice(None), shifts * spreads), self.state, coefficients, out
            )
            out[-1] = residuals + (slopes * shifts).sum(axis=0)
            total = variance + np.square(slopes).sum(axis=0)
            if bending:
                bends = np.empty((len(slopes) ** 2, len(total)))
                self._bends(
                    self._moved(inputs, slice(None), shifts * spreads),
                    self.state,
                    coefficients,
                    bends,
                )
                bends = bends.reshape(len(slopes), len(slopes), -1) * spreads * spreads[:, None]
                blurred = total + blur * np.square(bends).sum(axis=(0, 1))
                along = np.einsum("an,abn,bn->n", slopes, bends, slopes) / blurred
                out[-1] = (along - np.trace(bends)) / 2
            out /= np.sqrt(total)
            if np.isfinite(out).all():
                self.shifts[:, block] = shifts

        return Triangle(fold(fill, self.sample.count, self.curve.width + 1), self.curve.width)

    def _moved(self, inputs: list[Any], rows: Any, moves: Floats) -> list[Any]:
        moved = [None if values is None else values[rows] for values in inputs]
        for slot, move in zip(self.slots, moves, strict=True):
            moved[slot] = moved[slot] + move
        return moved

    def _nearest(
        self, block: slice, inputs: list[Any], variance: Floats, coefficients: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Each row's shifts, and the slopes and residual there, by Gauss-Newton with a secant."""
        spreads, observed = self.spreads[:, block], self.sample.observed[0, block]

        def visit(rows: Any, shifts: Floats) -> tuple[Floats, ...]:
            out = np.empty((len(shifts) + 1, shifts.shape[1]))
            self._along(
                self._moved(inputs, rows, shifts * spreads[:, rows]), self.state, coefficients, out
            )
            slopes, residuals = out[:-1] * spreads[:, rows], observed[rows] - out[-1]
            pull = (residuals + (slopes * shifts).sum(axis=0)) / (
                variance[rows] + np.square(slopes).sum(axis=0)
            )
            cost = np.square(residuals) / variance[rows] + np.square(shifts).sum(axis=0)
            return shifts, slopes, residuals, pull * slopes - shifts, cost

        shifts, slopes, residuals, steps, costs = state = visit(
            slice(None), self.shifts[:, block].copy()
        )
        lengths, rows = np.ones(len(costs)), np.arange(len(costs))
        for _ in range(_MOST_MOVES):
            rows = rows[(np.abs(steps[:, rows]).max(axis=0) > _SETTLED) & (lengths[rows] > 1e-9)]
            if not len(rows):
                break
            step = steps[:, rows]
            trial = visit(rows, shifts[:, rows] + lengths[rows] * step)
            better = trial[-1] <= costs[rows] * (1 + 1e-12)
            gain = np.square(step).sum(axis=0) / (step * (step - trial[3])).sum(axis=0)
            lengths[rows] *= np.where(better, np.where(gain > 0, gain.clip(0.1, 4), 2.0), 0.3)
            for kept, found in zip(state, trial, strict=True):
                kept[..., rows[better]] = found[..., better]
        return shifts, slopes, residuals


def least_distances(plain: Solution) -> tuple[Solution, Floats]:
    """With a bolder estimate of its bias, which holds up when the response is nearly exact."""
    layout, sample, known = plain.model.layout, plain.sample, plain.options.known_sigma
    distances, df, history = _Distances(plain), float(plain.df[0]), list(plain.history)
    dropped = np.isnan(plain.params)
    bounds = np.where(dropped, 0.0, layout.low), np.where(dropped, 0.0, layout.high)
    size = float(np.linalg.norm(sample.weigh(sample.observed)))

    def minimised(scale: float, start: Floats) -> tuple[Point, Descent]:
        distances.scale = scale
        descent = Descent(distances.reduce, sample.count, size / math.sqrt(scale), bounds, 1e-5)
        point, finished = descent.minimise(start)
        if not (finished or descent.has_converged(point)):
            params = Named(layout.names, (plain.conversion @ point.at).tolist())
            message = (
                "The orthogonal distances did not settle. "
                "The noise may be too large for this curve."
            )
            raise ConvergenceError(message, params)
        history.append(Step("orthogonal distance", point.rss, point.at))
        return point, descent

    scale = most = 1.0 if known else max(float(plain.rss[0]) / max(df, 1), (1e-12 * size) ** 2)
    point, descent = minimised(scale, plain.working)
    power = 0.7  # the sum goes about as scale^-power
    for _ in progress(range(0 if known or df < 1 else _MOST_RESCALINGS), "Finding the scatter"):
        before, excess = scale, point.rss / df
        scale = max(scale * np.clip(excess ** (1 / power), 0.1, 10), _LEAST_VARIANCE * most)
        if abs(excess - 1) < 1e-6 or scale == before or not excess:
            break
        point, descent = minimised(scale, point.at)
        power = float(
            np.clip(math.log(excess * df / point.rss) / math.log(scale / before), 0.01, 1)
        )
    if not known and df >= 1 and math.sqrt(point.rss) < math.sqrt(df) - OVERSTATED / math.sqrt(2):
        raise overstated()
    held = descent.at_bounds(point)
    root = inverse_root(point.reduced, held)
    df = float(sample.count - np.count_nonzero(~held))
    bending, feared = (
        root @ (root.T @ distances.reduce(point.at, True, blur).gradient) for blur in (0.0, 0.5)
    )
    return dataclasses.replace(
        plain,
        working=point.at,
        params=np.where(dropped, np.nan, plain.conversion @ point.at),
        held=held,
        bending_bias=bending,
        root=root * (1.0 if known or df else math.nan),
        rss=np.array([point.rss * distances.scale]),
        df=np.array([float(df)]),
        variance=np.array([distances.scale if known or df else math.nan]),
        history=tuple(history),
        rivals=(),
        estimator="orthogonal distance",
    ), feared

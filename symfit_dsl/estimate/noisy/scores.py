"""Any smooth model fitted to noisy inputs by a corrected score, which bending does not bias.

Let w be x read with noise of variance t, h any smooth function, and D the operator that undoes the
noise, so that D[g](w) has the mean g(x). Then, as in `moments`,

    ⟨h, g⟩ = Σ_m (-t)^m/m! · ∂ᵐh(w) · ∂ᵐD[g](w)    has the mean    E[h(w)]·g(x).

With g = y - f, the equation Σ⟨h, y - f⟩ = 0 is therefore right on average, whatever the true inputs
and whatever the distribution of y's errors (Nakamura, 1990). The choice of h affects only the
precision. It is ∂f/∂θ over the variance of y - f(w), both from a first fit, which keeps nearly all
the precision of orthogonal distance. The covariance is the sandwich, with each row's score enlarged
for its leverage.

Derivatives are those of the polynomial through a few points about w, so ⟨h, g⟩ is hᵀ·B·g for a
fixed matrix B, and no model needs more than its usual kernels. Leaving out the outermost points
shows how much the series may have missed, and that is added to the covariance.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from symfit_dsl.arrays import Array, Floats, dense
from symfit_dsl.blocks import map_runs
from symfit_dsl.compiler.calculus import derivative
from symfit_dsl.compiler.curve import Curve
from symfit_dsl.compiler.kernels import kernel
from symfit_dsl.compiler.symbols import symbol
from symfit_dsl.estimate.noisy.option import OVERSTATED, overstated
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.solvers.reduction import triangle_of

_POINTS = {1: 7, 2: 5, 3: 5}  # along each input, by the number of noisy inputs
_SPACINGS = (1.0, 0.3)  # in units of the noise; the second is for a model whose domain ends nearby
_BENDING = 4.0  # its share in the weights, raised from ½ so that they have no sharp peaks
_MOST_STEPS, _SETTLED = 30, 1e-4  # of a standard error
_MOST_LEVERAGE = 0.9
_FEWEST_ROWS = 10  # for each coefficient, below which the scores add more scatter than they mend
_CELLS = 1 << 18


class Corrected(NamedTuple):
    """`doubt` is how far the working coefficients move under a series two orders shorter."""

    solution: Solution
    doubt: Floats


@functools.lru_cache(maxsize=16)
def _pairing(points: int, spacing: float, inputs: int, unused: int = 0) -> Floats:
    """B, for noise of variance 1, with no weight on the `unused` points at each end."""
    count = points - 2 * unused
    powers = np.vander(spacing * (np.arange(count) - count // 2), increasing=True)
    taylor = np.linalg.inv(powers)  # row m gives the m-th derivative over m!
    pairing = np.zeros((count, count))
    for m in range(count):
        for j in range((count + 1 - m) // 2):
            weight = (-1) ** m * (-0.5) ** j / math.factorial(j) * math.factorial(m + 2 * j)
            pairing += weight * np.outer(taylor[m], taylor[m + 2 * j])
    factors: list[Any] = [np.pad(pairing, unused)] * inputs
    return np.asarray(functools.reduce(np.kron, factors))


class _Terms(NamedTuple):
    """By point and row, and the first two by coefficient before that."""

    instruments: Floats
    jacobian: Floats
    residuals: Floats
    precisions: Floats
    own: Any  # by row: the variance of y at a scatter of 1


class _Scores:
    """Coefficients are moved along the columns of `axes`, in which the first fit is about round."""

    def __init__(self, first: Solution, spacing: float) -> None:
        own, self.first, self.sample = first.form.curves[0], first, first.sample
        curve = Curve(own.outer, own.parts) if own.is_grouped else own
        self.slots, self.size = list(self.sample.noise), curve.width
        self.spreads = np.sqrt(list(self.sample.noise.values()))
        points, inputs = _POINTS[len(self.slots)], len(self.slots)
        line = spacing * (np.arange(points) - points // 2)
        self.offsets = np.array(list(itertools.product(line, repeat=inputs))).T
        self.pairing, self.shorter = (_pairing(points, spacing, inputs, k) for k in (0, 1))
        slopes = [curve.slope(slot) for slot in self.slots]
        bends = [derivative(slope, symbol("v", slot)) for slope in slopes for slot in self.slots]
        shape = (*curve.jacobian, *slopes, *bends)
        self._shape, self._count, self._values = (
            kernel(shape, len(shape)),
            len(shape),
            curve.guarded,
        )

    def _terms(self, rows: slice, at: Floats, axes: Floats) -> _Terms:
        first, sample, spreads, size = self.first, self.sample, self.spreads[:, rows], self.size
        inputs, grid = list(sample.rows.block(rows)), (self.offsets.shape[1], spreads.shape[1])
        for slot, offsets, spread in zip(self.slots, self.offsets, spreads, strict=True):
            inputs[slot] = inputs[slot] + offsets[:, None] * spread
        shape, values = np.empty((self._count, *grid)), np.empty((size + 1, *grid))
        self._shape(inputs, first.model.state, first.working, shape)
        self._values(inputs, first.model.state, at, values)
        own = np.ones(grid[1]) if sample.weights is None else 1 / sample.weights[rows]
        both = _BENDING * np.square(spreads * spreads[:, None]).reshape(-1, grid[1])
        scales = np.vstack([np.square(spreads), both])
        blur = np.einsum("akn,akn,an->kn", shape[size:], shape[size:], scales)
        precisions = 1 / (first.variance[0] * own + blur)
        return _Terms(
            np.tensordot(axes.T, shape[:size], 1) * precisions,
            np.tensordot(axes.T, values[:size], 1),
            sample.observed[0, rows] - values[size],
            precisions,
            own,
        )

    def summed(self, at: Floats, axes: Floats, of_terms: Callable[[_Terms], Floats]) -> Floats:
        height = max(_CELLS // (self.offsets.shape[1] * self._count), 16)

        def run(blocks: list[slice]) -> Any:
            start, stop = blocks[0].start, blocks[-1].stop
            pieces = (slice(i, min(i + height, stop)) for i in range(start, stop, height))
            return sum(of_terms(self._terms(rows, at, axes)) for rows in pieces)

        return np.asarray(
            sum(map_runs(run, self.sample.count, self.offsets.shape[1] * self._count))
        )

    def newton(self, terms: _Terms) -> Floats:
        """The equation's slopes, with its value beside them."""
        paired = (self.pairing.T @ terms.instruments).reshape(len(terms.instruments), -1)
        slopes = paired @ terms.jacobian.reshape(len(paired), -1).T
        return np.column_stack([slopes, paired @ terms.residuals.ravel()])

    def spread(self, terms: _Terms, inverse: Floats) -> Floats:
        """The sums of products of each row's: influence on the coefficients; that under the
        shorter series; the change in its corrected square under that series; its corrected square;
        the mean of that at a scatter of 1; and 1."""
        paired = np.tensordot(inverse, self.pairing.T @ terms.instruments, 1)
        leverage = np.einsum("pkn,pkn->n", paired, terms.jacobian).clip(0, _MOST_LEVERAGE)
        influence = np.einsum("pkn,kn->pn", paired, terms.residuals) / (1 - leverage)
        shorter = inverse @ np.einsum(
            "pkn,kn->pn", terms.instruments, self.shorter @ terms.residuals
        )
        weights, squares = np.square(terms.precisions) * terms.own, np.square(terms.residuals)
        full, short = self.pairing.T @ weights, self.shorter.T @ weights
        fitted_away = leverage * terms.precisions[len(weights) // 2] * terms.own
        scatter = (
            ((full - short) * squares).sum(axis=0),
            (full * squares).sum(axis=0) + fitted_away,
            full.sum(axis=0) * terms.own,
        )
        columns = np.vstack([influence, shorter, *scatter, np.ones(len(leverage))])
        return np.asarray(columns @ columns.T)


def corrected_scores(first: Solution) -> Corrected | None:
    """From a first fit, or None if the equation has no root near it or cannot be set up."""
    has_rows = first.sample.count >= _FEWEST_ROWS * first.rank > 0
    if (
        len(first.sample.noise) in _POINTS
        and has_rows
        and np.isfinite(first.stderr[~first.held]).all()
    ):
        for spacing in _SPACINGS:
            if found := _solved(_Scores(first, spacing)):
                return found
    return None


def _solved(scores: _Scores) -> Corrected | None:
    """By Newton's method. A coefficient that reaches a bound stays there."""
    first, layout = scores.first, scores.first.model.layout
    at, held = first.working, first.held
    axes = _axes(first, held)
    for _ in range(_MOST_STEPS):
        sums = scores.summed(at, axes, scores.newton)
        if not (sums.size and np.isfinite(sums).all()) or np.linalg.cond(sums[:, :-1]) > 1e10:
            return None
        inverse = np.asarray(np.linalg.inv(sums[:, :-1]), dtype=float)
        step = inverse @ sums[:, -1]
        wanted = at + axes @ step
        at = np.where(held, at, wanted.clip(layout.low, layout.high))
        if (stopped := (at != wanted) & ~held).any():
            axes = _axes(first, held := held | stopped)
        elif np.abs(step).max() < _SETTLED:
            return _finished(scores, at, held, axes, inverse)
    return None


def _axes(first: Solution, held: Array) -> Floats:
    """A root of the first fit's covariance, over the coefficients that are not held."""
    root = dense(first.root)
    axes = np.zeros((len(held), np.count_nonzero(~held)))
    axes[~held] = triangle_of(root[~held].T).T
    return axes


def _finished(
    scores: _Scores, at: Floats, held: Array, axes: Floats, inverse: Floats
) -> Corrected | None:
    first, count, size = scores.first, scores.sample.count, axes.shape[1]
    sums = scores.summed(at, axes, lambda terms: scores.spread(terms, inverse))
    missed, squares, unit = sums[-4:-1, -1]
    if not (np.isfinite(sums).all() and unit > 0):
        return None
    known, df = first.options.known_sigma, float(count - size)
    error = math.sqrt(max(sums[-3, -3] - squares**2 / count, 0.0))
    if not known and squares + abs(missed) < -OVERSTATED * error:
        raise overstated()
    scatter, doubt = max(squares / unit, 0.0), sums[size : 2 * size, -1]
    values, vectors = np.linalg.eigh(sums[:size, :size] + np.outer(doubt, doubt))
    solution = dataclasses.replace(
        first,
        working=at,
        params=np.where(np.isnan(first.params), np.nan, first.conversion @ at),
        held=held,
        root=axes @ (vectors * np.sqrt(values.clip(0))),
        bending_bias=np.zeros(len(at)),
        rss=np.array([scatter * df]),
        df=np.array([df]),
        variance=np.array([1.0 if known else scatter]),
        rivals=(),
        estimator=f"{first.estimator} and corrected scores".removeprefix(" and "),
    )
    return Corrected(solution, axes @ doubt)

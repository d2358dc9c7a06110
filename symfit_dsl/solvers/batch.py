"""Many small least-squares problems, stepped together as arrays.

The last axis of every array runs over the problems, so each NumPy call serves them all, and none
can affect another. Each problem is the cross-products of its [J r]. That squares the condition
number, which may slow the steps but does not move the point that they converge to.

The first `linear` coefficients may be solved exactly at each trial point (variable projection), so
that only the others are damped and searched.
"""

from typing import NamedTuple, Protocol, Self

import numpy as np

from symfit_dsl.arrays import Array, Floats

_RIDGE = 1e-13  # keeps nearly dependent columns from giving noise for a step


class Problems(Protocol):
    count: Array
    """The number of residuals in each."""
    noise: Floats
    """The residual sum that rounding alone would give."""

    def products(self, at: Floats, width: int) -> Floats:
        """Of the first `width` columns of J, and r."""

    def take(self, which: Array) -> Self: ...


class Box(NamedTuple):
    """Bounds, as columns. A coefficient whose bounds are equal is fixed."""

    low: Floats
    high: Floats

    def holds(self, at: Floats, downhill: Floats) -> Array:
        low, high = self.low[: len(at)], self.high[: len(at)]
        return np.asarray(((at <= low) & (downhill <= 0)) | ((at >= high) & (downhill >= 0)))


class Reached(NamedTuple):
    at: Floats
    rss: Floats
    converged: Array


def diagonal(products: Floats) -> Floats:
    """The squared lengths of J's columns: a view, if the products are contiguous."""
    width = len(products)
    return products.reshape(width * width, -1)[: -1 : width + 1]


def _eliminate(products: Floats, damping: Floats | float, held: Array | None) -> Floats:
    """Gaussian elimination. Row k is left holding its pivot, and multipliers to the right of it."""
    work = products.copy()
    pivots = diagonal(work)
    pivots += damping + 1e-300
    if held is not None:
        pivots[held] = np.inf
    for k in range(len(pivots)):
        multipliers = work[k, k + 1 :] / work[k, k]
        work[k + 1 :, k + 1 :] -= work[k, k + 1 :, None] * multipliers
        work[k, k + 1 :] = multipliers
    return work


def _solve(products: Floats, damping: Floats | float, held: Array | None) -> tuple[Floats, Floats]:
    """The step, and by how much it promises to lower the damped sum."""
    work = _eliminate(products, damping, held)
    step = work[:-1, -1]
    for k in range(len(step) - 1, 0, -1):
        step[:k] -= work[:k, k] * step[k]
    return step, np.einsum("ib,ib->b", step, products[:-1, -1])


def inverse_root(products: Floats, held: Array | None) -> Floats:
    """L, by row, column and problem, with L·Lᵀ the inverse of JᵀJ."""
    work = _eliminate(products, 0.0, held)
    size = len(work) - 1
    root = np.zeros((size, size, work.shape[-1]))
    np.einsum("iib->ib", root)[:] = diagonal(work) ** -0.5
    for k in range(size - 1, 0, -1):
        root[:k] -= work[:k, k, None] * root[k]
    return root


def project(problems: Problems, at: Floats, linear: int, box: Box | None) -> tuple[Floats, Floats]:
    """The points with their linear coefficients at the best values, and their residual sums."""
    products = problems.products(at, linear)
    rss = products[-1, -1]
    if linear:
        held = box and box.holds(at[:linear], products[:-1, -1])
        step, gain = _solve(products, _RIDGE * diagonal(products), held)
        if box:
            step = (at[:linear] + step).clip(box.low[:linear], box.high[:linear]) - at[:linear]
            pull = 2 * products[:-1, -1] - np.einsum("ijb,jb->ib", products[:-1, :-1], step)
            gain = np.einsum("ib,ib->b", step, pull)
        at = np.concatenate([at[:linear] + step, at[linear:]])
        rss = np.abs(rss - gain) + 1e-12 * rss  # what cancellation may have hidden
    return at, np.where(rss < np.inf, rss, np.inf)


def marquardt(
    problems: Problems,
    start: Floats,
    linear: int,
    box: Box | None,
    steps: int,
    offset: float,
    first_damping: float = 1e-3,
    last_products: Floats | None = None,
) -> Reached:
    """Levenberg-Marquardt, until each problem's relative offset is below `offset`.

    The products at which each one stopped are stored in `last_products`, if that is given.
    """
    size, total = start.shape
    at = project(problems, start, linear, box)[0] if linear else start
    products = problems.products(at, size)
    reached = Reached(at.copy(), np.full(total, np.inf), np.zeros(total, dtype=bool))
    which, active = np.arange(total), np.ones(total, dtype=bool)
    damping, scale = np.full(total, first_damping), np.zeros_like(at)
    for remaining in range(steps, -1, -1):
        rss, lengths = products[-1, -1], diagonal(products)
        scale[linear:] = np.maximum(scale, lengths)[linear:]
        held = box and box.holds(at, products[:-1, -1])
        step, gain = _solve(products, damping * scale + _RIDGE * lengths, held)
        trial = (at + step).clip(*box) if box else at + step
        enough = offset**2 * size * rss / problems.count + problems.noise
        # A small gain may be the damping's doing, so the undamped step has the last word.
        stopped = active & ~((gain > enough) & (damping < 1e12) & (remaining > 0))
        if len(stopped := np.flatnonzero(stopped)):
            own, holding = (
                products.take(stopped, axis=-1),
                None if held is None else held[:, stopped],
            )
            last, most = _solve(own, _RIDGE * diagonal(own), holding)
            settled, done = most <= enough[stopped], which[stopped]
            final = at.take(stopped, axis=1) + np.where(settled, last, 0.0)
            reached.at[:, done] = final.clip(*box) if box else final
            reached.rss[done] = np.where(own[-1, -1] < np.inf, own[-1, -1], np.inf)
            reached.converged[done] = settled
            if last_products is not None:
                last_products[..., done] = own
            slight = (damping[stopped] < 1e-2) & (damping[stopped] > 1e-18)
            creeping = np.isfinite(most) & ~settled & slight
            active[stopped] = creeping & (remaining > 0)
            if not active.any():
                break
            if active.sum() < 0.7 * len(active):
                kept = np.flatnonzero(active)
                problems = problems.take(kept)
                products, at, trial, scale = (
                    each.take(kept, axis=-1) for each in (products, at, trial, scale)
                )
                which, active, damping, rss = which[kept], active[kept], damping[kept], rss[kept]
        if linear:
            trial, trial_rss = project(problems, trial, linear, box)
            better = trial_rss <= rss * (1 + 2e-12)
            at = np.where(better, trial, at)
            products = problems.products(at, size)
        else:
            ahead = problems.products(trial, size)
            better = ahead[-1, -1] <= rss * (1 + 2e-12)
            at, products = np.where(better, trial, at), np.where(better, ahead, products)
        damping = np.where(better, damping / 10, np.maximum(damping * 10, 1e-7))
    return reached

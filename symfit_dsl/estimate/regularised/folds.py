"""The one pass over the rows, which leaves a small factor for each fold.

A *factor* of the weighted rows A = [columns, responses] is any F with FᵀF = AᵀA: a triangle, or the
rows themselves if there are fewer of them than columns. Stacked factors are a factor of all their
rows, so those of separate batches combine by `merged`.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.blocks import map_runs
from symfit_dsl.compiler.blame import undefined
from symfit_dsl.compiler.curve import Curve
from symfit_dsl.compiler.model import Model
from symfit_dsl.estimate.sample import Sample
from symfit_dsl.solvers.reduction import triangle_of

_SAFE_CONDITION = 3e3  # cross-products lose its square times ε
_PILOT_ROWS = 1024


def fold_of(positions: Array, folds: int, seed: int) -> Array:
    """Each run of `folds` fitted rows has one in every fold, from a random first one."""
    runs = (positions // folds).astype(np.uint64) + np.uint64(
        (seed + 1) * 0x632BE59BD9B4E019 % 2**64
    )
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        runs *= np.uint64(multiplier)
        runs ^= runs >> np.uint64(31)
    return np.asarray((positions + (runs >> np.uint64(33)).astype(np.intp)) % folds, np.uint8)


def make_fold_assigner(
    model: Model, row_count: int, folds: int, seed: int
) -> Callable[[Array], Array]:
    """Return a function from indices among `row_count` fitted rows to their folds.

    The folds of a lagged model are consecutive blocks, since a row's neighbours in time leak its
    value. If the series' label is an input, though, a block could hold all the rows of a level.
    """
    labels = {name for variable in model.plan.variables for lag in variable.lags for name in lag.by}
    is_lagged = any(variable.lags for variable in model.plan.variables)
    if is_lagged and labels.isdisjoint(variable.column for variable in model.plan.inputs):
        return functools.partial(_assign_blocks, row_count=row_count, folds=folds)
    return functools.partial(fold_of, folds=folds, seed=seed)


def _assign_blocks(indices: Array, row_count: int, folds: int) -> Array:
    return np.asarray(indices * folds // row_count, np.uint8)


def dense_curve(model: Model) -> Curve:
    """The first response's working curve, with a column for every level."""
    curve = model.layout.working.curves[0]
    return Curve(curve.outer, curve.parts) if curve.is_grouped else curve


def _stacked(factors: Sequence[Floats]) -> Floats:
    rows = np.concatenate([factor.T for factor in factors], axis=1).T
    return triangle_of(rows) if len(rows) > rows.shape[1] else rows


def _paired(first: Sequence[Floats], second: Sequence[Floats]) -> list[Floats]:
    return list(map(_stacked, zip(first, second, strict=True)))


class Reduced(NamedTuple):
    """A factor for each fold, and the rows' total weight."""

    factors: list[Floats]
    weight: float


def merged(first: Reduced, second: Reduced) -> Reduced:
    """For two batches of rows together."""
    return Reduced(_paired(first.factors, second.factors), first.weight + second.weight)


def fold_factors(model: Model, sample: Sample, folds: int, seed: int) -> Reduced:
    """For each fold, a factor of the working columns and the responses less any offset."""
    assign_folds = make_fold_assigner(model, sample.count, folds, seed)
    reduced: Reduced = sample.fold(functools.partial(_of_part, model, folds, assign_folds), merged)
    return reduced


def _of_part(
    model: Model, folds: int, assign_folds: Callable[[Array], Array], sample: Sample
) -> Reduced:
    curve, observed, roots, count = dense_curve(model), sample.observed, sample.roots, sample.count
    size, design, width = curve.width, curve.design, curve.width + len(observed)
    # Responses far from zero would be nearly parallel to the intercept.
    level = observed[:, :_PILOT_ROWS].mean(axis=1) * model.plan.predictors[0].intercept

    def columns(block: slice) -> Floats:
        out = np.empty((width, len(range(count)[block])))
        design(sample.rows.block(block), model.state, (), out)
        np.subtract(observed[:, block] - level[:, None], out[size], out=out[size:])
        return out if roots is None else np.multiply(out, roots[block], out=out)

    def parts(block: slice) -> list[Floats]:
        if folds == 1:
            return [columns(block).T]
        labels = assign_folds(sample.first + np.arange(block.start, block.stop))
        ordered = columns(block).take(labels.argsort(kind="stable"), axis=1).T
        ends = np.bincount(labels, minlength=folds).cumsum().tolist()
        return [ordered[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    factors = None
    if count >= 4 * (few := max(_PILOT_ROWS, 4 * width)):
        pilot = columns(slice(0, count, count // few))
        factors = _by_products(parts, count, width) if _is_safe(pilot @ pilot.T) else None
    factors = factors or _by_reflections(parts, count, width)
    if not all(np.isfinite(factor.sum()) for factor in factors):
        bad = ~np.isfinite(curve.values(sample.rows, model.state, np.zeros(size)))
        raise undefined(model.plan, sample.rows, model.state, bad if bad.any() else ~bad)
    for factor in factors:
        factor[:, size:] += factor[:, :1] * level
    return Reduced(factors, float(count if sample.weights is None else sample.weights.sum()))


def _by_reflections(parts: Callable[[slice], list[Floats]], count: int, width: int) -> list[Floats]:
    def run(blocks: list[slice]) -> list[Floats]:
        return list(map(_stacked, zip(*map(parts, blocks), strict=True)))

    return functools.reduce(_paired, map_runs(run, count, width))


def _by_products(
    parts: Callable[[slice], list[Floats]], count: int, width: int
) -> list[Floats] | None:
    def run(blocks: list[slice]) -> Floats:
        products = np.array([part.T @ part for part in parts(blocks[0])])
        for block in blocks[1:]:
            for total, part in zip(products, parts(block), strict=True):
                total += part.T @ part
        return products

    products = np.asarray(sum(map_runs(run, count, width)))
    if not _is_safe(whole := products.sum(axis=0)):
        return None
    lengths, factors = np.sqrt(whole.diagonal()), []
    for each in products / lengths / lengths[:, None]:
        # One fold alone may lack a level, so its factor is pivoted.
        triangle, order, rank, _ = lapack.dpstrf(each)
        factors.append(np.triu(triangle[:rank])[:, order.argsort()] * lengths)
    return factors


def _is_safe(products: Floats) -> bool:
    lengths = np.sqrt(products.diagonal())
    if not ((lengths > 1e-140) & (lengths < 1e140)).all():
        return False
    sizes = np.linalg.eigvalsh(products / lengths / lengths[:, None])
    return bool(sizes[0] * _SAFE_CONDITION**2 > sizes[-1])

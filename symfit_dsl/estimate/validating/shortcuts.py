"""Held-out predictions of linear least squares, exactly and without refitting.

A row that is left out alone has the error e/(1 - h), with e its residual and h its leverage. For
larger folds, the rows of each are reduced once to a triangle, and the fit without a fold is read
from the merger of those before it and those after it.

A fold that comes near to losing rank is left undone, as NaN, for a refit to settle or to explain.
"""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.blocks import each_block, one_blas_thread
from symfit_dsl.compiler.model import Model
from symfit_dsl.estimate.options import Options
from symfit_dsl.estimate.sample import Sample
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.estimate.solve import solve
from symfit_dsl.estimate.validating.folds import Folds
from symfit_dsl.solvers.reduction import fold, merge
from symfit_dsl.solvers.triangle import Triangle

_LEAST_ROOM = 1e-6  # of 1 - h, below which its rounding would show
_LEAST_PIVOT = 1e-8  # of a column's length
_MOST_CELLS = 1 << 24  # in the triangles of all the folds, unless the rows have more
_KEPT_CELLS = 1 << 18  # in a design matrix that is computed only once


def is_least_squares(options: Options) -> bool:
    """Whether the estimates are the plain ones, whatever their standard errors."""
    return options._replace(cov="classic").is_plain


def has_shortcut(model: Model, sample: Sample, options: Options) -> bool:
    same_weights = sample.weights is None or sample.weights.ndim == 1
    unbounded = model.layout.is_direct and not model.layout.is_bounded
    return unbounded and same_weights and is_least_squares(options)


def left_out(solution: Solution) -> tuple[Floats, Floats]:
    """The error of each row when it alone is left out, and its leverage, by response. For a
    nonlinear model they are those of its linearisation."""
    return _inflated(solution.residuals, solution.leverage), solution.leverage


def _inflated(residuals: Floats, leverage: Floats) -> Floats:
    return np.asarray(residuals / np.where(1 - leverage > _LEAST_ROOM, 1 - leverage, np.nan))


@np.errstate(all="ignore")
def linear_left_out(model: Model, sample: Sample, options: Options) -> tuple[Floats, Floats]:
    """As `left_out`, in two passes, and without the care that coefficients to report would need."""
    if model.layout.working.curves[0].is_grouped:
        return left_out(solve(model, sample, options))
    design, every = _Design(model, sample), slice(0, sample.count)
    residuals, leverage = np.empty_like(sample.observed), np.empty((1, sample.count))
    with one_blas_thread(sample.count, design.width):
        if not _is_sound(reduced := Triangle(design.triangle(every), design.size)):
            return left_out(solve(model, sample, options))
        steps, inverse = reduced.steps().T, reduced.inverse().T

        def measure(rows: slice, columns: Floats) -> None:
            residuals[:, rows] = sample.observed[:, rows] - steps @ columns[:-1] - columns[-1]
            projected = inverse @ columns[:-1]
            leverage[0, rows] = np.einsum("ij,ij->j", projected, projected)

        design.each(every, measure)
    leverage *= 1.0 if sample.weights is None else sample.weights
    return _inflated(residuals, leverage), leverage


@np.errstate(all="ignore")
def merged_predictions(model: Model, sample: Sample, folds: Folds) -> Floats:
    """By response and row."""
    curve, count = model.layout.working.curves[0], len(folds.labels)
    predictions, width = np.full(sample.observed.shape, np.nan), curve.width + len(sample.observed)
    too_many = not folds.forward and count * width**2 > max(_MOST_CELLS, sample.count * width)
    if curve.is_grouped or too_many:
        return predictions
    order, members = folds.members(sample.rows)
    design, ordered = _Design(model, sample.take(order)), predictions.copy()

    def predict(rows: slice, columns: Floats) -> None:
        ordered[:, rows] = steps @ columns[:-1] + columns[-1]

    with one_blas_thread(sample.count, width):
        rests = outside_each(map(design.triangle, members), folds.forward)
        for rows, rest in zip(members[1:], rests, strict=False):
            if _is_sound(reduced := Triangle(rest, curve.width)):
                steps = reduced.steps().T
                design.each(rows, predict)
    predictions[:, order] = ordered
    return predictions


def _is_sound(reduced: Triangle) -> bool:
    pivots = abs(reduced.upper.diagonal())
    return reduced.is_finite and bool((pivots > _LEAST_PIVOT * reduced.norms).all())


def outside_each(triangles: Iterator[Floats], forward: bool) -> Iterator[Floats]:
    """For each fold, the triangle of the rows that predict it. The first given is no fold's."""
    if forward:
        return itertools.accumulate(triangles, merge)
    each = list(triangles)
    after = list(itertools.accumulate(each[:1:-1], merge, initial=np.zeros_like(each[0])))
    return map(merge, itertools.accumulate(each, merge), reversed(after))


class _Design:
    """A sample's columns, with the offset last, for any stretch of its rows."""

    def __init__(self, model: Model, sample: Sample) -> None:
        curve = model.layout.working.curves[0]
        self.state, self.sample, self.kernel = model.state, sample, curve.design
        self.size, self.width = curve.width, curve.width + len(sample.observed)
        self.kept: Floats | None = None
        if sample.count * self.size <= _KEPT_CELLS:
            self.kept = self._columns(slice(0, sample.count))

    def _columns(self, rows: slice) -> Floats:
        out = np.empty((self.size + 1, rows.stop - rows.start))
        self.kernel(self.sample.rows.block(rows), self.state, (), out)
        return out

    def each(self, rows: slice, work: Callable[[slice, Floats], None]) -> None:
        def on_block(block: slice) -> None:
            work(own := _within(rows, block), self._columns(own))

        if self.kept is None:
            each_block(on_block, rows.stop - rows.start, self.width)
        else:
            work(rows, self.kept[:, rows])

    def triangle(self, rows: slice) -> Floats:
        sample, size = self.sample, self.size

        def fill(block: slice, out: Floats) -> None:
            block = _within(rows, block)
            if self.kept is None:
                self.kernel(sample.rows.block(block), self.state, (), out)
            else:
                out[: size + 1] = self.kept[:, block]
            np.subtract(sample.observed[:, block], out[size], out=out[size:])
            if sample.roots is not None:
                out *= sample.roots[block]

        if rows.stop == rows.start:
            return np.zeros((self.width, self.width))
        return fold(fill, rows.stop - rows.start, self.width, self.width - size)


def _within(rows: slice, block: slice) -> slice:
    return slice(rows.start + block.start, rows.start + block.stop, block.step)

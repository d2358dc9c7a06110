"""local() beside other terms. The smoothness of any smooth() is chosen for what the local terms
leave, and the two take turns."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.fitted import Function, function_columns, functions_of, with_shapes
from symfit_dsl.compiler.model import Model
from symfit_dsl.errors import DataError, FormulaError, IdentifiabilityError
from symfit_dsl.estimate.flexible.smoothed import Smoothed, loess_for, smoothed, target_of
from symfit_dsl.estimate.options import Options
from symfit_dsl.estimate.sample import Sample
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.solvers.backfitting import Backfitting, polynomials
from symfit_dsl.solvers.reduction import triangle_of
from symfit_dsl.solvers.triangle import Triangle

_MOST_TURNS = 30
_SETTLED = 1e-3  # degrees of freedom
_MOST_COLUMNS, _MOST_CELLS = 2000, 100_000_000


def additive(
    model: Model,
    sample: Sample,
    options: Options,
    least_squares: Callable[[Model, Sample, Options], Solution],
) -> Smoothed:
    functions, target = functions_of(model), target_of(model, sample)
    weights = np.ones(sample.count) if sample.weights is None else sample.weights
    if function_columns(model).all():
        raise _no_constant(functions[0])
    rest = with_shapes(model, dict.fromkeys(function.basis for function in functions))
    _require_room(rest, sample)
    others = least_squares(rest, sample, options)
    kept = ~others.held
    columns = _columns(others)
    inputs = [function.points(model, sample.rows) for function in functions]
    is_free = np.full(len(columns), True) if others.penalty is None else others.penalty[kept] == 0
    _require_separate(functions, inputs, columns[is_free])
    smoothers = [loess_for(function, model, sample, others.residuals[0]) for function in functions]
    backfitting, penalty = Backfitting(columns, smoothers, inputs, weights), others.penalty
    for _ in range(_MOST_TURNS):
        if (penalty := others.penalty) is not None:
            backfitting.penalise(penalty := penalty[kept])
        coefficients, values = backfitting.solve(target)
        if penalty is None:
            break
        left = dataclasses.replace(sample, observed=sample.observed - values.sum(axis=0))
        before, others = others, least_squares(rest, left, options)
        if np.abs(np.subtract(others.shares, before.shares)).sum() < _SETTLED:  # type: ignore[arg-type]
            break
    residuals = target - coefficients @ columns - values.sum(axis=0)
    shapes = {}
    for function, smoother, own in zip(functions, smoothers, values, strict=True):
        surface, (*_, found) = smoother((residuals + own)[None])
        shapes[function.basis] = surface.lowered(smoother.totals @ found / weights.sum())
    model, responses = with_shapes(model, shapes), backfitting.responses()
    is_function = function_columns(model)
    places = np.flatnonzero(~is_function)

    def merged(ordinary: Floats, of_functions: float | Floats) -> Floats:
        both = np.zeros((len(is_function), *ordinary.shape[1:]))
        both[places[kept]], both[is_function] = ordinary, of_functions
        return both

    arrays = {
        "partials": list(responses.partials),
        "means": list(backfitting.means),
        "loads": [surface.loads for surface in backfitting.surfaces],
        "patches": [surface.patches for surface in backfitting.surfaces],
    }
    return smoothed(
        model, sample, options, "backfitting", [f.term.settings for f in functions], residuals,
        responses.leverage, sample.count - 2 * responses.leverage.sum() + responses.scatter,
        working=merged(coefficients, 1.0),
        bread=merged(responses.coefficients, 0.0),
        shares=merged(responses.column_shares, responses.smoother_shares),
        penalty=None if penalty is None else merged(penalty, 0.0),
        arrays=arrays,
        dropped=None if others.dropped is None else frozenset(places[~kept].tolist()),
    )  # fmt: skip


def _require_room(rest: Model, sample: Sample) -> None:
    size = len(rest.parameters)
    if size > _MOST_COLUMNS or size * sample.count > _MOST_CELLS:
        raise DataError(
            f"Beside local(…) there can be up to {_MOST_COLUMNS:,} columns, with {_MOST_CELLS:,} "
            f"cells in all, and here are {size:,} on {sample.count:,} rows. Use smooth(…) instead."
        )


def _columns(solution: Solution) -> Floats:
    """Its working columns, bar those that were dropped."""
    rows, kept = solution.sample.rows, np.eye(len(solution.held))[:, ~solution.held]
    curve, state = solution.form.curves[0], solution.model.state
    return np.asarray(curve.projected(rows, slice(0, rows.count), state, solution.working, kept).T)


def _require_separate(
    functions: Sequence[Function], inputs: Sequence[Floats], free: Floats
) -> None:
    """A local fit reproduces the polynomials of its degree, so no other term may hold one."""
    if _rank(np.vstack([free, np.ones(free.shape[1])])) > len(free):
        raise _no_constant(functions[0])
    spanned = len(free)
    for function, points in zip(functions, inputs, strict=True):
        own = polynomials(points, function.term.degree)
        spanned += _rank(np.vstack([np.ones(own.shape[1]), own])) - 1
        if _rank(free := np.vstack([free, own])) < spanned:
            raise IdentifiabilityError(
                "The data cannot tell this term apart from the others: it already holds every "
                f"polynomial of degree {function.term.degree} in its inputs, and another term has "
                "one too. Remove what is redundant.",
                function.place,
            )


def _rank(rows: Floats) -> int:
    padded = np.pad(rows, [(0, 1), (0, len(rows) + 1)])
    return len(rows) - int(Triangle(triangle_of(padded.T), len(rows)).dependent().sum())


def _no_constant(function: Function) -> FormulaError:
    message = "Beside other terms, local(…) is centred, so the model needs its intercept."
    return FormulaError(message, function.place)

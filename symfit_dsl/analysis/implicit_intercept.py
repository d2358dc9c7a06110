"""The intercept that a term holds when the formula has none, as `g` does in `0 + g`.

Such a term has a column for every level, or the complete basis of a spline. Its indicators or
B-splines then sum to 1, so the constant is X·c, where c is 1 for those columns and 0 for the rest.
"""

import itertools
import math

import numpy as np
import sympy

from symfit_dsl.analysis.ranges import dependencies
from symfit_dsl.arrays import Array, Floats
from symfit_dsl.compiler.coding import Column
from symfit_dsl.compiler.curve import Part
from symfit_dsl.compiler.kernels import evaluate
from symfit_dsl.compiler.model import Model
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.terms.pieces import Pieces

_PROBE_ROWS = 256
_ROUNDOFF = 1e-9


def find_constant_coefficients(solution: Solution, part: Part) -> Floats:
    """Return c, with an entry for each of the model's coefficients. It is zero if `part` has an
    intercept of its own, or if none of its terms spans the constant."""
    constant = _find_constant_columns(solution.model, part).astype(float)
    if constant[dropped := sorted(solution.dropped or ())].any():
        # A dropped column is a combination of the others, which take over its share.
        null_space = solution.conversion @ np.array(dependencies(solution))
        constant -= null_space @ np.linalg.solve(null_space[dropped], constant[dropped])
        sizes = np.abs(constant) * solution.column_sizes
        constant[sizes < _ROUNDOFF * sizes.max()] = 0.0
    return constant


def _find_constant_columns(model: Model, part: Part) -> Array:
    mask = np.zeros(len(model.parameters), dtype=bool)
    if not part.columns or not part.columns[0].atoms:
        return mask
    indexed = zip(part.span, part.columns, strict=True)
    for _, group in itertools.groupby(indexed, key=lambda entry: entry[1].term):
        columns = dict(group)
        summands = {i: column for i, column in columns.items() if column.numeric == 1}
        summands = summands or {i: c for i, c in columns.items() if not _has_slope(c.numeric)}
        if len(columns) > 1 and summands and _sums_to_one(model, list(summands.values())):
            mask[list(summands)] = True
            break
    return mask


def _has_slope(numeric: sympy.Expr) -> bool:
    """Return whether it has a member of `piecewise` that is not the indicator of its interval."""
    members = (factor for factor in sympy.Mul.make_args(numeric) if isinstance(factor, Pieces))
    return any(index % (degree + 1) for _, _, degree, _, index in (m.args for m in members))


def _sums_to_one(model: Model, columns: list[Column]) -> bool:
    numerics = tuple(dict.fromkeys(column.numeric for column in columns))
    level_counts = {cell.slot: cell.levels for column in columns for cell in column.cells}
    if len(columns) != len(numerics) * math.prod(level_counts.values()):
        return False
    if len(numerics) == 1:
        return bool(numerics[0] == 1)
    # A basis omits only its first member, which is nonzero at an end of the range.
    generator = np.random.default_rng(0)
    inputs: list[Array | None] = [None] * model.plan.scope.input_count
    for variable, seen in model.seen:
        if seen.levels:
            inputs[variable.slot] = generator.integers(len(seen.levels), size=_PROBE_ROWS)
        else:
            shares = generator.uniform(-0.5, 1.5, _PROBE_ROWS).clip(0, 1)
            inputs[variable.slot] = seen.low * (1 - shares) + seen.high * shares
    with np.errstate(all="ignore"):
        totals = evaluate(numerics, inputs, model.state, _PROBE_ROWS).sum(axis=0)
    totals = totals[~np.isnan(totals)]  # a combination of inputs may be out of domain
    return bool(len(totals) and np.allclose(totals, 1, rtol=0, atol=1e-12))

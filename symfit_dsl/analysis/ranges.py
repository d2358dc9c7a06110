"""Whether new rows lie where the model was fitted, and what to do if not."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from symfit_dsl.analysis.leverage import (
    MAX_LEVERAGE_RATIO,
    compute_means_and_candidates,
    farthest,
    find_high_leverage_rows,
)
from symfit_dsl.analysis.outside import admitted, check_outside, range_faults
from symfit_dsl.arrays import Array, Floats
from symfit_dsl.compiler.penalties import rough_columns
from symfit_dsl.data.rows import Rows
from symfit_dsl.data.variables import Seen, Variable
from symfit_dsl.estimate.nonlinear import pinned
from symfit_dsl.estimate.sample import Sample
from symfit_dsl.estimate.solution import Solution, inverse_root, remembered

_SLACK = 1.05  # leverage can peak between two fitted rows
_UNDETERMINED = "The data did not determine the dropped coefficients, which matter"
_HIGH_LEVERAGE = (
    "The inputs are inside their ranges but far from the fitted rows, with over "
    f"{MAX_LEVERAGE_RATIO} times the largest fitted leverage,"
)


def in_range(solution: Solution, new: Any) -> Array:
    """Within every range, and with no more leverage than a fitted row has."""
    rows, outside = solution.model.read(new, strict=False)
    for variable, seen in outside:
        rows = rows.take(np.flatnonzero(~_beyond(rows, variable, seen)))
    most = np.array(farthest(solution))[:, None]
    near = (solution.spreads(rows, solution.bread) <= most * _SLACK).all(axis=0)
    return np.asarray(rows.spread(near.astype(float)) == 1)


@remembered
def dependencies(solution: Solution) -> list[list[float]]:
    """For each dropped coefficient, a column of weights under which J is zero in every fitted row.
    A row in which it is not, such as one from an empty cell, has no prediction of its own."""
    if not solution.dropped:
        return []
    sample, dropped = solution.sample, sorted(solution.dropped)
    reduced = solution.reduced()
    bread, model = solution.bread, solution.model
    if model.layout.has_functions:  # whose bread is not that of these columns
        bread = inverse_root(
            pinned(reduced, rough_columns(model.layout, model.state)), solution.held
        )
    weights = -bread @ (bread.T @ (reduced.upper.T @ reduced.upper[:, dropped]))
    weights[dropped, range(len(dropped))] = 1.0
    rows = sample.fold(_total_weight, np.add) @ solution.balance
    sizes = reduced.norms @ np.abs(weights) / np.sqrt(rows)
    return list((weights / np.where(sizes > 0, sizes, 1e-100)).tolist())


def _total_weight(sample: Sample) -> Any:
    return np.square(sample.weigh(np.ones_like(sample.observed))).sum(axis=1)


def _beyond(rows: Rows, variable: Variable, seen: Seen) -> Array:
    values = rows.inputs[variable.slot]
    return np.asarray((values < seen.low) | (values > seen.high))


def predict_checked_rows(solution: Solution, new: Any, outside: str) -> tuple[Rows, Floats]:
    """Apply `outside` to `new`. Return the rows that it keeps, and their means by response."""
    check_outside(outside)
    model = solution.model
    rows, out_of_range = model.read(new)
    if outside == "allow":
        return rows, model.means(solution.form, rows, solution.working)
    means, faults = compute_means_and_faults(solution, rows, out_of_range)
    if faults and (kept := admitted(rows, faults, outside, stacklevel=5)) is not rows:
        rows, means = kept, kept.gather(rows.spread(means))
    if not np.isfinite(means).all():
        model.means(solution.form, rows, solution.working)  # raises for an input out of domain
    return rows, means


def compute_means_and_faults(
    solution: Solution, rows: Rows, out_of_range: Sequence[tuple[Variable, Seen]] = ()
) -> tuple[Floats, dict[str, Array]]:
    """Return the means, which may be non-finite, and the extrapolation faults for `admitted`.

    `out_of_range` has the variables that may be outside their fitted ranges.
    """
    means, candidates = compute_means_and_candidates(solution, rows)
    if not (out_of_range or solution.dropped) and candidates is None:
        return means, {}
    faults = range_faults((each, seen, rows.inputs[each.slot]) for each, seen in out_of_range)
    if solution.dropped:
        spreads = Solution.spreads(solution, rows, np.array(dependencies(solution)))  # of J alone
        faults[_UNDETERMINED] = spreads.max(axis=0) > 1e-5
    if candidates is not None:
        candidates &= ~np.any(list(faults.values()), axis=0)
        faults[_HIGH_LEVERAGE] = find_high_leverage_rows(solution, rows, candidates)
    return means, {fault: mask for fault, mask in faults.items() if mask.any()}

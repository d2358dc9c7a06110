"""Hidden extrapolation: new rows with over ten times the largest fitted leverage.

The unweighted leverage of a row with gradient j is h = ‖Bᵀj‖², where B is the solution's `bread`.
That costs p² operations a row, against p for the mean, and its maximum over the fitted rows costs
as much as the fit. So both sides of the comparison are bounded first, and are computed exactly
only for the rows that the bounds do not clear.

- A subsample of the fitted rows gives a lower bound on their largest leverage.
- A matrix F with few columns gives an upper bound ‖Fᵀj‖² on h, in the same pass as the mean. For a
  narrow B, it is B. If a factor is eliminated, each row uses only the columns of its own level, so
  those of all levels are summed, which is exact. For a wide B it is √(5/32)·B·G, with 32 Gaussian
  columns in G. Then ‖Fᵀj‖² is 5h·χ²₃₂/32, which is below h with probability 3e-7.
"""

import functools
import math
from typing import Any

import numpy as np

from symfit_dsl.arrays import Array, Floats, dense
from symfit_dsl.blocks import each_block
from symfit_dsl.compiler.curve import Curve
from symfit_dsl.data.rows import Rows
from symfit_dsl.estimate.batched.passes import over_rows
from symfit_dsl.estimate.outcome import spread_evenly
from symfit_dsl.estimate.solution import Solution, remembered

MAX_LEVERAGE_RATIO = 10
_SUBSAMPLE_ROWS = 256
_PROBE_ROWS = 4096
_SKETCH_COLUMNS, _SKETCH_MARGIN = 32, 5


@remembered
def farthest(solution: Solution) -> list[float]:
    """For each response, the root of the greatest unweighted leverage among the fitted rows."""

    def compute_maximum(part: Solution) -> Any:
        return part.spreads(part.sample.rows, part.bread).max(axis=1)

    return list(over_rows(solution, compute_maximum, np.maximum).tolist())


def get_max_root_leverage(solution: Solution) -> list[float]:
    """Return `farthest` without reading a streamed source.

    For a streamed fit, `cache_max_leverage` has either cached it or found that the maximum over
    the pilot rows flags the same rows.
    """
    if "farthest" in solution.cache or solution.sample.pilot is solution.sample:
        return farthest(solution)
    if "pilot_root_leverage" not in solution.cache:
        root_leverage = solution.spreads(solution.sample.pilot.rows, solution.bread)
        solution.cache["pilot_root_leverage"] = root_leverage.max(axis=1).tolist()
    return list(solution.cache["pilot_root_leverage"])


@np.errstate(over="ignore")
def cache_max_leverage(solution: Solution) -> None:
    """Compute `farthest` for a streamed fit now, while its source exists, if `predict` needs it.

    The pass is skipped if no combination of extreme and typical input values reaches half of the
    pilot rows' limit. Neither that limit nor the exact one, which is higher, then flags a row.
    """
    pilot = solution.sample.pilot
    if pilot.count == solution.sample.count:
        return
    generator = np.random.default_rng(0)

    def draw_values(values: Array) -> Array:
        choices = values.min(), values.max(), generator.choice(values, _PROBE_ROWS)
        return np.asarray(np.choose(generator.integers(3, size=_PROBE_ROWS), choices))

    inputs = [None if values is None else draw_values(values) for values in pilot.rows.inputs]
    probes = solution.spreads(Rows(inputs, _PROBE_ROWS, _PROBE_ROWS), solution.bread)
    if (np.square(probes) > _compute_limits(get_max_root_leverage(solution)) / 2).any():
        farthest(solution)


def compute_means_and_candidates(solution: Solution, rows: Rows) -> tuple[Floats, Array | None]:
    """Return the means by response and row, which may be non-finite, and a mask of the rows whose
    leverage may exceed the limit, or None if there are none."""
    if (screen := solution.cache.get("leverage_screen")) is None:
        screen = solution.cache["leverage_screen"] = _Screen(solution)
    curves, state, working = solution.form.curves, solution.model.state, solution.working
    if solution.model.layout.has_functions:  # their leverage does not come from the gradient
        means = np.array([curve.values(rows, state, working) for curve in curves])
        upper_bounds = np.square(solution.spreads(rows, solution.bread))
    else:
        means, upper_bounds = (
            np.empty((len(curves), rows.count)),
            np.empty((len(curves), rows.count)),
        )
        for index, projection in enumerate(screen.projections):
            work = functools.partial(
                projection.evaluate_block, rows, state, working, means[index], upper_bounds[index]
            )
            each_block(work, rows.count, projection.curve.width)
    exceeds = upper_bounds > screen.limits
    return means, np.asarray(exceeds.any(axis=0)) if np.count_nonzero(exceeds) else None


def find_high_leverage_rows(solution: Solution, rows: Rows, candidates: Array) -> Array:
    """Return a mask of the rows whose leverage for any response exceeds the limit, among the
    `candidates` from `compute_means_and_candidates`."""
    screen, is_high = solution.cache["leverage_screen"], candidates.copy()
    with np.errstate(over="ignore"):
        leverage = np.square(
            solution.spreads(rows.take(np.flatnonzero(candidates)), solution.bread)
        )
    if (leverage > screen.limits).any():
        screen.limits = _compute_limits(get_max_root_leverage(solution))
    is_high[candidates] = (leverage > screen.limits).any(axis=0)
    return is_high


def _compute_limits(max_root_leverage: Any) -> Floats:
    """Return a column with the leverage limit of each response."""
    return np.asarray(MAX_LEVERAGE_RATIO * np.square(max_root_leverage)[:, None])


class _Screen:
    """`limits` are lower bounds on the leverage limits, until a row needs the exact ones."""

    def __init__(self, solution: Solution) -> None:
        if "farthest" in solution.cache:
            self.limits = _compute_limits(farthest(solution))
        else:
            rows = solution.sample.pilot.rows
            subsample = rows.take(spread_evenly(rows.count, _SUBSAMPLE_ROWS))
            self.limits = _compute_limits(solution.spreads(subsample, solution.bread).max(axis=1))
        curves = () if solution.model.layout.has_functions else solution.form.curves
        self.projections = [_Projection(curve, solution.bread) for curve in curves]


class _Projection:
    """Fᵀ for one curve: `shared` has the columns for its `positions`, and `local` a matrix for each
    row of its `local`, with a column for each level."""

    def __init__(self, curve: Curve, bread: Any) -> None:
        self.curve = curve
        curve.compile()
        if curve.is_grouped and not isinstance(bread, np.ndarray):
            bread = bread @ _build_level_sums(curve, bread.shape[1])
        elif not curve.is_grouped and curve.width < bread.shape[0]:  # other responses' columns
            bread = bread[:, np.flatnonzero(abs(bread[curve.positions]).sum(axis=0))]
        if bread.shape[1] > 2 * _SKETCH_COLUMNS:
            scale = math.sqrt(_SKETCH_MARGIN / _SKETCH_COLUMNS)
            shape = bread.shape[1], _SKETCH_COLUMNS
            bread = bread @ np.random.default_rng(0).normal(0, scale, shape)
        factor = dense(bread).T
        self.shared = factor.take(curve.positions, axis=1)
        self.local = [factor.take(indices, axis=1) * (indices >= 0) for indices in curve.local]

    def evaluate_block(
        self,
        rows: Rows,
        state: Floats,
        working: Floats,
        means: Floats,
        bounds: Floats,
        block: slice,
    ) -> None:
        """Store the mean and ‖Fᵀj‖² of each row in `block`."""
        curve, inputs, shared_count = self.curve, rows.block(block), self.shared.shape[1]
        columns = np.empty((curve.width + 1, block.stop - block.start))
        curve.fill(inputs, state, working, columns)
        means[block] = columns[-1]
        projected = self.shared.dot(columns[:shared_count])
        for index, by_level in enumerate(self.local, shared_count):
            projected += by_level.take(inputs[curve.slot or 0], axis=1) * columns[index]
        np.einsum("ij,ij->j", projected, projected, out=bounds[block])


def _build_level_sums(curve: Curve, column_count: int) -> Any:
    """Return the matrix that keeps each shared column and sums each local one over the levels."""
    import scipy.sparse

    targets, exists = np.zeros(column_count, dtype=np.intp), curve.local >= 0
    targets[curve.positions] = np.arange(len(curve.positions))
    targets[curve.local[exists]] = len(curve.positions) + exists.nonzero()[0]
    entries = np.ones(column_count), (np.arange(column_count), targets)
    return scipy.sparse.csr_array(entries, shape=(column_count, curve.width))

"""Starts for parameters that are modelled by factors, from a search within each cell of those.

One curve through all the cells can be a poor guide: peaks at different places average to a broad
one, and waves out of step to nothing. So the shared parameters are also taken from separate fits.
"""

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.data.column import Column
from symfit_dsl.data.variables import group_codes
from symfit_dsl.estimate.outcome import spread_evenly
from symfit_dsl.estimate.problem import Problem
from symfit_dsl.estimate.starts.batch import Batch, side_by_side
from symfit_dsl.estimate.starts.explore import BRISK, Explorer
from symfit_dsl.estimate.starts.skeleton import Skeleton
from symfit_dsl.estimate.starts.tidy import Tidier
from symfit_dsl.solvers.batch import Box

_ROWS_IN_A_CELL = 200
_ROWS_AT_ONCE = 20_000
_SEPARATE_FITS = 25


def values_by_cell(
    skeleton: Skeleton, problem: Problem, pooled: Floats, seed: int
) -> list[tuple[Floats, Floats]]:
    """Some choices, each of the shared coefficients and of all of them in every row."""
    factors = {
        j: {cell.slot: cell.levels for column in part.columns for cell in column.cells}
        for part, j in skeleton.collapsed
    }
    nonlinear = range(skeleton.linear, skeleton.size)
    if not any(factors.get(j) for j in nonlinear):
        return []
    levels = {slot: count for each in factors.values() for slot, count in each.items()}
    cells = _Cells(skeleton, problem, levels, seed)
    shared, choices = [j for j in nonlinear if not factors.get(j)], [pooled]
    if shared:
        separate = cells.searched(pooled, [], _SEPARATE_FITS)
        if (found := ~np.isnan(separate[0])).any():
            choices.insert(0, np.median(separate[:, found], axis=1))
    values = (cells.searched(at, shared, len(cells.sizes)) for at in choices)
    return [
        (at, np.where(np.isnan(each), at[:, None], each)[:, cells.codes])
        for at, each in zip(choices, values, strict=True)
    ]


class _Cells:
    def __init__(
        self, skeleton: Skeleton, problem: Problem, levels: dict[int, int], seed: int
    ) -> None:
        self.skeleton, self.problem, self.seed = skeleton, problem, seed
        inputs = problem.sample.rows.inputs
        columns = [Column("category", inputs[slot], tuple(range(n))) for slot, n in levels.items()]
        codes = group_codes(columns, problem.sample.count)
        _, self.codes, self.sizes = np.unique(codes, return_inverse=True, return_counts=True)

    def searched(self, at: Floats, fixed: list[int], most: int) -> Floats:
        """A column for each cell, which is NaN unless it is among `most` and converged."""
        skeleton, problem, free = self.skeleton, self.problem, np.full((len(at), 1), np.inf)
        box = Box(*(ends.copy() for ends in skeleton.box or (-free, free)))
        box.low[fixed, 0] = box.high[fixed, 0] = at[fixed]
        explorer, tidier = (
            Explorer(skeleton, fixed, box, BRISK, self.seed),
            Tidier(skeleton, fixed, box),
        )
        values = np.full((len(at), len(self.sizes)), np.nan)
        wanted: Array = np.flatnonzero(self.sizes > skeleton.size - len(fixed))
        wanted, order = (
            wanted[spread_evenly(len(wanted), most)],
            np.argsort(self.codes, kind="stable"),
        )
        for cells, rows, heights in side_by_side(
            order, self.sizes, wanted, _ROWS_IN_A_CELL, _ROWS_AT_ONCE
        ):
            batch = Batch(skeleton, problem.state, problem.sample, problem.balance, rows, heights)
            found = explorer.explore(batch, at[:, None].repeat(len(cells), axis=1))
            best = tidier.tidy(batch, found.at[:, :, 0])
            values[:, cells] = np.where(found.converged[:, 0], best, np.nan)
        return values

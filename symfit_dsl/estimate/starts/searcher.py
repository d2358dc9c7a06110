"""From the finalists of a search on the skeleton to optima of the model itself."""

import functools
from collections.abc import Iterator

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.compiler.curve import Curve
from symfit_dsl.compiler.layout import Form
from symfit_dsl.compiler.model import Model
from symfit_dsl.estimate.options import Options
from symfit_dsl.estimate.outcome import Outcome, descend, spread_evenly
from symfit_dsl.estimate.problem import Problem
from symfit_dsl.estimate.starts.batch import Batch
from symfit_dsl.estimate.starts.cells import values_by_cell
from symfit_dsl.estimate.starts.doubt import ABOUT_AS_GOOD
from symfit_dsl.estimate.starts.explore import THOROUGH, Effort, Explorer
from symfit_dsl.estimate.starts.given import coefficients_for
from symfit_dsl.estimate.starts.skeleton import Skeleton, skeleton_of
from symfit_dsl.estimate.starts.tidy import Tidier

GUIDING_ROWS = 2500
_SCREENING_ROWS = (100, 200, 500)
_MOST_POLISHED, _MOST_FAILED = 4, 2


def pinned_in(start: Floats) -> frozenset[int]:
    return frozenset(np.flatnonzero(~np.isnan(start)).tolist())


@functools.lru_cache(maxsize=128)
def tools_for(
    skeleton: Skeleton, pinned: frozenset[int], effort: Effort, seed: int
) -> tuple[Explorer, Tidier]:
    explorer = Explorer(skeleton, pinned, skeleton.box, effort, seed)
    return explorer, Tidier(skeleton, pinned, skeleton.box)


class Searcher:
    def __init__(self, model: Model, form: Form, problem: Problem, options: Options) -> None:
        self.model, self.form, self.problem, self.options = model, form, problem, options
        self.sample = sample = problem.sample
        # A smooth's rough modes are held while starts are sought, or they would mimic any peak.
        idle = np.flatnonzero(problem.fixed(len(model.parameters)) & model.layout.penalised)
        self.skeleton = skeleton_of(model.layout, form, False, frozenset(idle.tolist()))
        # Sorted, the rows give the same search in whatever order they came.
        rows = spread_evenly(sample.count, 20 * GUIDING_ROWS)
        columns = (*sample.observed, *sample.rows.inputs[::-1])
        rows = rows[np.lexsort([values[rows] for values in columns if values is not None])]
        self.batch = self._batch(rows, GUIDING_ROWS)
        self.thinned = [self._batch(rows, most) for most in _SCREENING_ROWS if most < len(rows)]
        self.thinned += [self.batch] * (len(rows) <= _SCREENING_ROWS[-1])

    def _batch(self, rows: Array, most: int) -> Batch:
        rows, problem = rows[spread_evenly(len(rows), most), None], self.problem
        heights = np.array([len(rows)])
        return Batch(self.skeleton, problem.state, self.sample, problem.balance, rows, heights)

    def _tools(self, start: Floats) -> tuple[Explorer, Tidier]:
        return tools_for(self.skeleton, pinned_in(start), THOROUGH, self.options.seed)

    def outcomes(self, given: Floats) -> list[Outcome]:
        """The search's best few, each taken to convergence on all the rows."""
        start = self._in_skeleton(given)
        explorer, tidier = self._tools(start)
        found = explorer.explore(self.batch, start[:, None], self.thinned, self.sample.count)
        outcomes: list[Outcome] = []
        for rank, at in enumerate(self._distinct(found.at[:, 0].T, found.rss[0])):
            tidied = tidier.tidy(self.batch, at[:, None])[:, 0]
            starts = self._starts(tidied, given, by_cell=not rank)
            outcomes += [descend(self.problem, each, self.options.method) for each in starts]
            good = sum(each.is_good for each in outcomes)
            failed = not good and rank + 1 >= _MOST_FAILED
            if failed or (good and self.problem.curves[0].is_grouped):
                break
        return outcomes

    def _distinct(self, finalists: Floats, sums: Floats) -> list[Floats]:
        """Those that differ, and that could be the best once all the rows and terms count."""
        variance = sums[0] / max(self.batch.count[0] - self.skeleton.size, 1)
        worst = np.inf if self.skeleton.collapsed else sums[0] + 3 * ABOUT_AS_GOOD * variance
        new = np.diff(sums) > 1e-5 * sums[1:] + 1e-20 * self.batch.total[0]
        return [finalists[0], *finalists[1:][new & (sums[1:] < worst)]][:_MOST_POLISHED]

    def tidied(self, outcome: Outcome, given: Floats) -> Outcome:
        """The last steps can cross zero, or move a peak past its neighbour. A nonlinear
        coefficient that has the sign of its start in `given` keeps it."""
        if self.skeleton.collapsed or not outcome.is_good:
            return outcome
        at = self.skeleton.from_model(outcome.point.at)
        start = self.skeleton.from_model(given)
        tidied = self._tools(start)[1].tidy(self.batch, at[:, None])[:, 0]
        loses_sign = (at * start > 0) & (tidied * start < 0)
        if (tidied == at).all() or loses_sign[self.skeleton.linear :].any():
            return outcome
        again = descend(
            self.problem, self.skeleton.to_model(tidied, len(given)), self.options.method
        )
        if not (
            again.is_good and again.rss <= outcome.rss * (1 + 1e-6) + 1e-20 * self.batch.total[0]
        ):
            return outcome
        return again._replace(history=outcome.history + again.history)

    def _in_skeleton(self, given: Floats) -> Floats:
        start = self.skeleton.from_model(given)
        for part, j in self.skeleton.collapsed:
            if not np.isnan(given[part.span]).any():
                alone = Curve(part.symbol, [part], self.form.curves[0].slot)
                start[j] = np.median(alone.values(self.sample.rows, self.problem.state, given))
        return start

    def _starts(self, at: Floats, given: Floats, by_cell: bool) -> Iterator[Floats]:
        """The model's own coefficients, with each modelled parameter at one value in all rows, and
        before that, if they have factors, at a value searched for in each cell of those."""
        skeleton = self.skeleton
        choices = values_by_cell(skeleton, self.problem, at, self.options.seed) if by_cell else []
        for shared, by_row in [*choices, (at, at[:, None])]:
            working = skeleton.to_model(shared, len(given))
            for part, j in skeleton.collapsed:
                found = coefficients_for(self.model, self.form, self.sample, part, by_row[j])
                working[part.span] = found if np.isnan(given[part.span]).any() else given[part.span]
            yield self._with_linear_solved(working) if skeleton.collapsed else working

    def _with_linear_solved(self, working: Floats) -> Floats:
        fixed = np.ones(len(working), dtype=bool)
        stand_ins = [(part, stand_in.start) for part, stand_in in self.skeleton.parts]
        for part, start in (*stand_ins, *self.skeleton.collapsed):
            fixed[part.span] = start >= self.skeleton.linear
        return (
            self.problem.holding(fixed, working).descent().minimise(working, "gauss-newton")[0].at
        )

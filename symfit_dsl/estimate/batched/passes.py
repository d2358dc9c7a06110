"""A solution on each batch of its rows, or on a sample of them. In memory, both are itself."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.data.batches import Merge
from symfit_dsl.estimate.batched.stream import Streamed, stacked
from symfit_dsl.estimate.sample import Sample
from symfit_dsl.estimate.solution import Solution

_MOST_OUTLIERS = 100
_OUTLYING = 0.002  # the chance that any row of a sound fit is taken for an outlier


def on(solution: Solution, sample: Any) -> Solution:
    """The same estimates, with other rows."""
    if sample is solution.sample:
        return solution
    moved = dataclasses.replace(solution, sample=sample)
    are_held = type(sample) is type(solution.sample) is Sample
    if are_held and sample.rows is solution.sample.rows and "fitted" in vars(solution):
        vars(moved)["fitted"] = solution.fitted  # a smoother has them more cheaply than its model
    return moved


def of_part(solution: Solution, work: Callable[[Solution], Any]) -> Callable[[Sample], Any]:
    """`work` as a step for the solution's batches. It can travel to them without the rest."""
    bare = on(solution, None) if isinstance(solution.sample, Streamed) else solution
    return functools.partial(_on_part, bare, work)


def _on_part(solution: Solution, work: Callable[[Solution], Any], part: Sample) -> Any:
    return work(on(solution, part))


def over_rows(solution: Solution, work: Callable[[Solution], Any], merge: Merge) -> Any:
    if solution.model.layout.has_functions:  # its leverages are known only for all rows together
        return work(solution)
    return solution.sample.fold(of_part(solution, work), merge)


def each_part(solution: Solution, work: Callable[[Solution], Any]) -> Iterator[Any]:
    return solution.sample.each(of_part(solution, work))


def sampled(solution: Solution) -> Solution:
    """For checks and plots: on the pilot's rows, and on the outliers among all the rows."""
    if not isinstance(sample := solution.sample, Streamed):
        return solution
    if "sampled" not in solution.cache:
        outliers = sample.largest(of_part(solution, _outlying(solution)), _MOST_OUTLIERS)
        both = stacked([sample.pilot, outliers])
        some = both.take(np.unique(both.rows.in_table(slice(None)), return_index=True)[1])
        # A sample has its share of the degrees of freedom.
        view = dataclasses.replace(
            solution, sample=some, df=solution.df * some.count / sample.count
        )
        view.cache["rows"] = sample.count
        solution.cache["sampled"] = view
    found: Solution = solution.cache["sampled"]
    return found


def noted(solution: Solution) -> Solution:
    """With a line for the summary, if checks and plots will see only a sample."""
    sample = solution.sample
    if (pilot := sample.pilot) is sample or pilot.count == sample.count:
        return solution
    note = (
        f"The figures are of all the rows. Checks and plots see {pilot.count:,} of them, and up to "
        f"{_MOST_OUTLIERS} outliers from the rest."
    )
    return dataclasses.replace(solution, notes=(*solution.notes, ("In batches", note)))


def fitted_count(solution: Solution) -> int:
    """The rows that were fitted, also for a solution that is `sampled`."""
    return int(solution.cache.get("rows", solution.sample.count))


def _outlying(solution: Solution) -> Callable[[Solution], Floats]:
    """By how much each row is farther off than the farthest of that many is likely to be."""
    from scipy.special import ndtri

    limit = -ndtri(_OUTLYING / solution.sample.count)
    pilot = on(solution, solution.sample.pilot)
    robust = np.median(np.abs(pilot.sample.weigh(pilot.residuals)), axis=1) / 0.6745
    plain = np.sqrt(solution.rss / solution.df.clip(1))
    # The median is not inflated by the outliers themselves, but it collapses where readings tie.
    scale = np.where(robust > 1e-6 * plain, np.minimum(1.02 * robust, plain), plain)[:, None]
    return lambda part: (np.abs(part.sample.weigh(part.residuals)) / scale).max(axis=0) - limit

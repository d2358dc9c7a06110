"""Results for each row of a Dask DataFrame, which stay as lazy as it is."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from symfit_dsl.analysis.leverage import get_max_root_leverage
from symfit_dsl.arrays import Array
from symfit_dsl.data.table import is_single
from symfit_dsl.errors import OptionError, SymfitError
from symfit_dsl.estimate.batched.passes import on
from symfit_dsl.estimate.solution import REMEMBERED, Solution


def by_partition(
    solution: Solution, frame: Any, names: list[str], work: Callable[..., Any], *options: Any
) -> list[Any]:
    """`work(solution, rows, *options)` gives an array for each of the `names`. Each comes back as
    a Series on the frame's index, or with several responses, as a DataFrame."""
    from symfit_dsl.data.partitions import packed

    if lagged := [variable for variable in solution.model.plan.inputs if variable.lags]:
        raise OptionError(
            f"{lagged[0].name} reaches into other partitions of the Dask DataFrame. Compute it "
            "first, or make the lag a column of its own.",
            lagged[0].place,
        )
    given = (each for o in options for each in (o.values() if isinstance(o, dict) else [o]))
    if not all(map(is_single, given)):
        raise OptionError("For a Dask DataFrame, give a column's name in place of an array.")
    # On no rows, this finds what is wrong with the call, and what it needs of the fitted rows.
    empty = _results(solution, work, options, frame._meta)
    step = packed(functools.partial(_results, _without_rows(solution), work, options))
    table = frame.map_partitions(_in_partition, step, meta=empty, enforce_metadata=False)
    width = len(empty.columns) // len(names)
    if width == 1:
        return [table[i].rename(name) for i, name in enumerate(names)]
    labels = [dict(enumerate(solution.model.responses, i * width)) for i in range(len(names))]
    return [table[list(each)].rename(columns=each) for each in labels]


def _results(solution: Solution, work: Callable[..., Any], options: Any, rows: Any) -> Any:
    import pandas

    found: Array | tuple[Array, ...] = work(solution, rows, *options)
    columns = np.column_stack(found if isinstance(found, tuple) else [found])
    return pandas.DataFrame(columns, rows.index)


def _in_partition(rows: Any, step: bytes) -> Any:
    from symfit_dsl.data.partitions import call_packed

    try:
        return call_packed(step, rows)
    except SymfitError as error:
        error.message += " Rows are counted within one partition."
        raise


class _Counted:
    """Stands in for the fitted rows, which stay behind."""

    def __init__(self, count: int) -> None:
        self.count = count


def _without_rows(solution: Solution) -> Solution:
    bare = on(solution, _Counted(solution.sample.count))
    bare.cache.update({name: each for name, each in solution.cache.items() if name in REMEMBERED})
    bare.cache["farthest"] = get_max_root_leverage(solution)
    return bare

"""The fitted curve's derivatives by its inputs."""

from typing import Any

import numpy as np

from symfit_dsl.analysis.ranges import predict_checked_rows
from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.model import by_row
from symfit_dsl.compiler.scored import ScoredModel
from symfit_dsl.data.rows import Rows
from symfit_dsl.estimate.batched.passes import over_rows
from symfit_dsl.estimate.solution import Solution, remembered
from symfit_dsl.named import Table
from symfit_dsl.terms.statistics import Moments


def _slopes(solution: Solution, rows: Rows) -> Floats:
    """By continuous input, response and row."""
    model = solution.model
    if isinstance(model, ScoredModel):
        return model.slopes(rows, solution.working, solution.dropped)
    slots = [variable.slot for variable, _ in model.continuous]
    found = [
        curve.evaluate(list(map(curve.slope, slots)), rows, model.state, solution.working)
        for curve in solution.form.curves
    ]
    return np.stack(found, axis=1)


def sensitivity(solution: Solution, new: Any, outside: str) -> Table:
    rows, means = predict_checked_rows(solution, new, outside)
    slopes = np.where(np.isfinite(means), _slopes(solution, rows), np.nan)
    pairs = zip(solution.model.continuous, slopes, strict=True)
    return Table({variable.name: by_row(rows, values) for (variable, _), values in pairs})


@remembered
def importance(solution: Solution) -> list[list[float]]:
    """By continuous input and response."""
    if not solution.model.continuous:
        return []
    with np.errstate(all="ignore"):
        slopes, inputs, responses = over_rows(solution, _spreads, _merged)
        typical = np.sqrt(slopes / solution.sample.count)
        return list((typical * np.sqrt(np.outer(inputs.squares, 1 / responses.squares))).tolist())


def _spreads(solution: Solution) -> tuple[Floats, Moments, Moments]:
    sample = solution.sample
    inputs = np.array([sample.rows.inputs[v.slot] for v, _ in solution.model.continuous])
    slopes = np.square(_slopes(solution, sample.rows)).sum(axis=2)
    return slopes, Moments.of(inputs), Moments.of(sample.observed)


def _merged(first: Any, second: Any) -> tuple[Floats, Moments, Moments]:
    return first[0] + second[0], first[1].merge(second[1]), first[2].merge(second[2])

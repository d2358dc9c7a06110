"""Forecasts of a lagged model, and their intervals.

An interval comes from simulated futures. Each draws its own error variance and coefficients from
their sampling distributions, and then a normal error for every step, which feeds the steps after.
One step ahead, that is Student's prediction interval.
"""

import numbers
from typing import Any

import numpy as np

from symfit_dsl.analysis.banded import linear_run
from symfit_dsl.analysis.distributions import check_level, reference_df
from symfit_dsl.analysis.outside import admitted, check_outside, range_faults
from symfit_dsl.analysis.prediction import reading_variance
from symfit_dsl.analysis.ranges import compute_means_and_faults
from symfit_dsl.analysis.recursion import run
from symfit_dsl.analysis.timeline import Run, Source, Timeline
from symfit_dsl.arrays import Array, Floats
from symfit_dsl.compiler.blame import culprit
from symfit_dsl.compiler.fitted import functions_of
from symfit_dsl.data.rows import Rows
from symfit_dsl.data.table import Table
from symfit_dsl.errors import DataError, OptionError, listed, one_of
from symfit_dsl.estimate.solution import Solution

_MOST_STEPS = 10_000_000
_MOST_CELLS = 20_000_000  # rows times responses times paths
_PATHS, _FEWEST_PATHS = 10_000, 200


def forecast(solution: Solution, new: Any, outside: str, back: str | None, history: Any) -> Floats:
    check_outside(outside)
    if back not in (None, "median"):
        raise OptionError(f'A forecast takes back="median", the plain inverse, not {back!r}.')
    timeline = Timeline(solution, _table(solution, new), history)
    if (found := linear_run(solution, timeline)) is None:
        found = run(solution, timeline, undo=bool(back))
        _require_a_start(timeline, found)
        _require_the_domain(solution, timeline, found)
    values = found.undone if back else found.sides
    if outside != "allow" and (faults := _find_faults(solution, timeline, found)):
        rows = admitted(Rows([], values.shape[1], values.shape[1]), faults, outside)
        values = rows.spread(rows.gather(values))
    return _by_row(values)


def _find_faults(solution: Solution, timeline: Timeline, found: Run) -> dict[str, Array]:
    """Return the extrapolation faults of the new rows, including the values that were fed back."""
    inputs = [(each.variable, each.seen, _read(each, timeline, found)) for each in timeline.sources]
    faults = range_faults(inputs)
    is_inside = np.asarray(np.isfinite(found.sides).all(axis=0))
    for _, seen, values in inputs:
        is_inside &= (seen.low <= values) & (values <= seen.high)
    if not (inputs and is_inside.any()):
        return faults
    rows = solution.model.rows_at(
        {
            variable: values[is_inside].astype(np.intp if seen.levels else float)
            for variable, seen, values in inputs
        }
    )
    for fault, mask in compute_means_and_faults(solution, rows)[1].items():
        faults[fault] = is_inside.copy()
        faults[fault][is_inside] = mask
    return faults


def forecast_interval(
    solution: Solution,
    new: Any,
    level: float,
    back: str | None,
    weights: Any,
    sigma: Any,
    history: Any,
) -> tuple[Floats, Floats]:
    tail, table = (1 - check_level(level)) / 2, _table(solution, new)
    for function in functions_of(solution.model):
        raise OptionError(
            "A forecast's interval draws coefficients, and this term has none. Write smooth() with "
            "a number of knots in its place.",
            function.place,
        )
    undo = back is not None and bool(one_of(back, "back", ("mean", "median")))
    timeline, responses = Timeline(solution, table, history), len(solution.rss)
    paths = min(_PATHS, _MOST_CELLS // max(timeline.count * responses, 1)) // 2 * 2
    if paths < _FEWEST_PATHS:
        raise OptionError(
            f"Intervals are simulated for up to {_MOST_CELLS // _FEWEST_PATHS // responses:,} "
            f"rows, and this forecast has {timeline.count:,}. Ask for fewer steps or fewer series."
        )
    _require_a_start(timeline, run(solution, timeline, undo=False))
    spreads = np.sqrt(reading_variance(solution, table, weights, sigma))
    # A gap among the fit's last rows is taken to be as precise as the first new row.
    spreads = np.hstack([spreads[:, :1].repeat(timeline.past, axis=1), spreads])
    if not table.height:
        return _by_row(spreads), _by_row(spreads)
    random, df = np.random.default_rng(solution.options.seed), reference_df(solution)
    half = paths // 2
    scales = np.sqrt(df / random.chisquare(df, half)) if df < np.inf else np.ones(half)

    def drawn(*shape: int) -> Floats:
        """In opposite pairs, so that the draws have no bias of their own."""
        draws = random.standard_normal((*shape, half)) * scales
        return np.concatenate([draws, -draws], axis=-1)

    def unsigned(root: Any) -> Any:
        """The signs of a triangle's columns depend on how the rows were folded."""
        signs = np.ones(root.shape[1])
        signs[np.flatnonzero(root.diagonal() < 0)] = -1.0
        return root * signs

    errors = unsigned(solution.root) @ drawn(solution.root.shape[1])
    mixing = unsigned(np.array(timeline.recent["mixing"], dtype=float))
    shocks = np.tensordot(mixing, drawn(mixing.shape[1], timeline.count), 1)
    shocks *= spreads[..., None]
    found = run(solution, timeline, undo, errors, shocks)
    return _ends(found.undone if undo else found.sides, tail)


def _ends(values: Floats, tail: float) -> tuple[Floats, Floats]:
    """A path that has left the model's domain could be anywhere, so it counts against both ends."""
    values.sort(axis=-1)  # with NaN last
    paths, lost = values.shape[-1], np.isnan(values).sum(axis=-1, keepdims=True)
    rank = int(tail * paths)
    low = np.take_along_axis(values, (rank - lost).clip(0), axis=-1)
    low = np.where(lost > rank, np.nan, low)[..., 0]
    return _by_row(low), _by_row(values[..., paths - 1 - rank].copy())


def _by_row(values: Floats) -> Floats:
    return values[0] if len(values) == 1 else values.T


def _table(solution: Solution, new: Any) -> Table:
    if not isinstance(new, numbers.Number):
        return solution.model.table(new)
    if (
        isinstance(new, bool)
        or not isinstance(new, numbers.Integral)
        or not 0 <= int(new) <= _MOST_STEPS
    ):
        raise OptionError(
            f"A forecast takes a table, or a whole number of steps up to {_MOST_STEPS:,}, "
            f"not {new!r}."
        )
    return Table((), int(new), {}.__getitem__)


def _require_a_start(timeline: Timeline, found: Run) -> None:
    if not timeline.new.height or not np.isnan(found.sides).all():
        return
    lacking = [
        source.variable.name
        for source in timeline.sources
        if source.rows[timeline.past] < timeline.past
        and np.isnan(_read(source, timeline, found)[0])
    ]
    if lacking:
        raise DataError(
            f"The forecast cannot begin: {listed(lacking)} is missing at the end of the "
            "table that it continues, and cannot be predicted there. Fill that gap, or end the "
            "table before it."
        )


def _require_the_domain(solution: Solution, timeline: Timeline, found: Run) -> None:
    """Blame an input such as a negative one under a logarithm, as a prediction does."""
    plan, bad = solution.model.plan, ~np.isfinite(found.sides.sum(axis=0))
    if not bad.any():
        return
    inputs: list[Any] = [None] * plan.scope.input_count
    for source in timeline.sources:
        inputs[source.variable.slot] = _read(source, timeline, found)
        bad &= np.isfinite(inputs[source.variable.slot])
    rows = Rows(inputs, len(bad), len(bad))
    if bad.any() and (error := culprit(plan, rows, solution.model.state, bad)):
        raise error


def _read(source: Source, timeline: Timeline, found: Run) -> Floats:
    """The values that a variable had in the new rows."""
    column = found.columns[source.variable.column] if source.fed else source.column
    return np.asarray(column[source.rows[timeline.past :]])

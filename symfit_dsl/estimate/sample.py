"""The rows to fit: inputs, responses and weights, as copies of the caller's data."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from symfit_dsl.arrays import Array, Floats, Selection
from symfit_dsl.compiler.blame import values_of
from symfit_dsl.compiler.model import Model, build
from symfit_dsl.compiler.plan import Plan
from symfit_dsl.compiler.roles import Request
from symfit_dsl.data.column import LABELLED
from symfit_dsl.data.rows import Rows, cite_rows
from symfit_dsl.data.table import Table
from symfit_dsl.data.variables import not_numbers
from symfit_dsl.errors import DataError, FormulaError, OptionError, listed
from symfit_dsl.limits import Limits

_SMALLEST = 1e-130
PART_ROWS = 1 << 19  # that a pass works on at a time, once there are over four times as many


@dataclass(frozen=True, eq=False)
class Sample:
    """`observed` has a row for each response. `weights` are precisions, for all or for each.
    `idle` are the rows of weight 0, which have a fitted value but no say. `noise` has the
    variance of each noisy input, by slot. Of one part in a pass, `first` counts the fitted rows
    before it."""

    rows: Rows
    observed: Floats
    weights: Floats | None = None
    idle: "Sample | None" = None
    noise: Mapping[int, Floats] = field(default_factory=dict)
    first: int = 0

    @property
    def count(self) -> int:
        return self.rows.count

    @property
    def height(self) -> int:
        """The number of rows in the table, fitted or not."""
        return self.rows.height

    @property
    def pilot(self) -> "Sample":
        """Rows in memory that stand for all of them."""
        return self

    @property
    def loaded(self) -> "Sample":
        """All the rows, in memory."""
        return self

    def fold(self, work: Callable[["Sample"], Any], merge: Callable[[Any, Any], Any]) -> Any:
        """One pass: the results of `work` on each part of the rows, merged in order."""
        return functools.reduce(merge, map(work, self.parts())) if self.has_parts else work(self)

    @property
    def has_parts(self) -> bool:
        return self.rows.count > 4 * PART_ROWS and not self.noise

    def parts(self) -> Iterator["Sample"]:
        for first in range(0, self.count, PART_ROWS):
            yield dataclasses.replace(self.take(slice(first, first + PART_ROWS)), first=first)

    def each(self, work: Callable[["Sample"], Any]) -> Iterator[Any]:
        """The results of `work` on each batch of the table, with its idle rows."""
        yield work(self)

    def map(self, change: Callable[["Sample"], "Sample"]) -> "Sample":
        """The same rows, with other weights or responses."""
        return change(self)

    def columns(self, work: Callable[["Sample"], Floats]) -> Any:
        """Each row of what `work` gives, in the form that `terms.statistics` takes."""
        return work(self)

    @property
    def squares(self) -> Any:
        """Each response's weighted sum of squares."""
        if self.weights is None:
            return np.vecdot(self.observed, self.observed)
        return self.fold(_squares, np.add)

    @functools.cached_property
    def roots(self) -> Floats | None:
        """What each row is multiplied by."""
        return None if self.weights is None else np.sqrt(self.weights)

    def weigh(self, values: Floats) -> Floats:
        return values if self.roots is None else values * self.roots

    def take(self, rows: Selection) -> "Sample":
        weights = None if self.weights is None else self.weights[..., rows]
        return Sample(
            self.rows.take(rows),
            self.observed[:, rows] if isinstance(rows, slice) else self.observed.take(rows, axis=1),
            weights,
        )


def _squares(sample: Sample) -> Any:
    weighted = sample.weigh(sample.observed)
    return np.vecdot(weighted, weighted)


def option_values(
    given: Any, option: str, table: Table, limits: Limits
) -> tuple[Floats, tuple[str, ...]]:
    """A column name, expression, array or number as a value for each row, with the columns used."""
    if isinstance(given, str) and given not in table:
        model, rows = build(Request(given, table.names, limits, is_expression=True), table)
        return expression_values(model, rows), model.plan.roles.columns
    column = table.column(given) if isinstance(given, str) else table.align(given, option)
    if column.kind in LABELLED:
        raise not_numbers(given if isinstance(given, str) else option, column, None)
    if column.kind not in ("number", "boolean"):
        raise DataError(f"{option} must be a column name, an expression, an array or a number.")
    return column.values, (given,) if isinstance(given, str) else ()


def expression_values(model: Model, rows: Rows) -> Floats:
    (values,) = values_of(model.plan, [model.plan.predictors[0].offset], rows, model.state)
    return rows.spread(values)


def precisions(
    given: Any, option: str, table: Table, limits: Limits
) -> tuple[Floats, tuple[str, ...]]:
    """`weights` or `sigma` as a precision for each row: NaN if missing, infinite if impossible."""
    values, columns = option_values(given, option, table, limits)
    with np.errstate(all="ignore"):
        weights = values**-2.0 if option == "sigma" else values
    impossible = (values < 0) | np.isinf(values)
    return np.where(impossible, np.inf, weights) if impossible.any() else weights, columns


def check_precisions(weights: Floats, option: str, rows: Rows) -> Floats:
    """The weights of these rows, once they are known to be possible."""
    weights = rows.gather(weights)
    if (bad := np.isinf(weights if weights.ndim == 1 else weights.max(axis=0))).any():
        least = "above" if option == "sigma" else "at least"
        message = f"{option} must be finite and {least} 0, but is not in {rows.cite(bad)}."
        raise DataError(message, rows=rows.in_table(bad))
    return weights


def weights_by_response(
    given: Any, option: str, table: Table, limits: Limits
) -> tuple[Floats, tuple[str, ...]]:
    """As `precisions`, with a row for each entry if `given` is a mapping."""
    if not isinstance(given, Mapping) or not given:
        return precisions(given, option, table, limits)
    found = [precisions(value, option, table, limits) for value in given.values()]
    return np.array([each for each, _ in found]), tuple(c for _, used in found for c in used)


def in_response_order(weights: Floats, given: Any, option: str, model: Model) -> Floats:
    if weights.ndim == 1:
        return weights
    if set(given) != set(model.responses):
        raise OptionError(f"{option} must have an entry for each of {listed(model.responses)}.")
    ordered = weights[[list(given).index(name) for name in model.responses]]
    return ordered[0] if len(ordered) == 1 else ordered


def prepare(
    request: Request, table: Table, weighting: str, given: Any, missing: str
) -> tuple[Model, Sample]:
    """Learn the model from the rows that can be fitted, and gather those."""
    weights = unusable = None
    if weighting:
        weights, used = weights_by_response(given, weighting, table, request.limits)
        request = request._replace(reserved=request.reserved + used)
        unusable = unusable_rows(weights, weighting, missing)
        if unusable is not None and unusable.all():
            raise DataError(f"No row has a usable value of {weighting}.")
    model, rows = build(request, table, missing, unusable)
    require_response(model)
    if table.is_callers and rows.count > PART_ROWS:
        table.release()
    if weights is not None and rows.positions is None:
        weights = weights.copy()
    sample = sample_of(model, table, rows, weights, weighting, given)
    check_magnitudes(model, sample.observed)
    if table.is_callers and rows.positions is None:
        _copy_inputs(rows)
    return model, sample


def _copy_inputs(rows: Rows) -> None:
    """One allocation is quicker than many. Long columns go one by one, as each may replace a
    converted copy."""
    slots = [i for i, v in enumerate(rows.inputs) if v is not None and v.dtype.kind == "f"]
    for group in [slots] if rows.count <= PART_ROWS else zip(slots):
        for slot, values in zip(group, np.array([rows.inputs[i] for i in group]), strict=True):
            rows.inputs[slot] = values


def unusable_rows(weights: Floats, weighting: str, missing: str) -> Array | None:
    """Those whose weight is missing or 0, if there are any."""
    least = _least(weights)
    if missing == "raise" and np.isnan(least).any():
        raise DataError(f"{weighting} is missing in {cite_rows(np.flatnonzero(np.isnan(least)))}.")
    return None if (usable := least > 0).all() else ~usable


def _least(weights: Floats) -> Floats:
    return weights if weights.ndim == 1 else weights.min(axis=0)


def require_response(model: Model) -> None:
    if not model.plan.responses:
        place = model.formula.statements[0].place
        raise FormulaError("There is no response to fit. Put one before the ~.", place)


def sample_of(
    model: Model, table: Table, rows: Rows, weights: Floats | None, weighting: str, given: Any
) -> Sample:
    """From the usable rows of a table, and the weights of all its rows."""
    observed = _observed(model, rows)
    for slot in _response_slots(model.plan):
        rows.inputs[slot] = None
    if weights is None:
        return Sample(rows, observed)
    idle = None
    if rows.positions is not None and (is_idle := _least(weights) == 0).any():
        idle = _idle(model, table, is_idle)
    weights = check_precisions(in_response_order(weights, given, weighting, model), weighting, rows)
    return Sample(rows, observed, weights, idle)


@functools.lru_cache(maxsize=256)
def _response_slots(plan: Plan) -> set[int]:
    """Of the variables that only the responses read."""
    return {v.slot for v in plan.variables} - {v.slot for v in plan.inputs}


def _observed(model: Model, rows: Rows) -> Any:
    sides = [response.observed for response in model.plan.responses]
    values = values_of(model.plan, sides, rows, model.state)
    is_copy = rows.positions is not None or not sides[0].is_Symbol
    return values[0][None] if is_copy and len(values) == 1 else np.array(values)


def check_magnitudes(model: Model, observed: Floats) -> None:
    for response, values in zip(model.plan.responses, observed, strict=True):
        if not _SMALLEST < abs(values.item(0)) < 1 / _SMALLEST:  # rare, and saves a pass otherwise
            size = np.abs(values).max()
            if size and not _SMALLEST < size < 1 / _SMALLEST:
                message = f"{response.name} reaches {size:g}, whose square is beyond float64."
                raise DataError(f"{message} Change its unit.", response.place)


def _idle(model: Model, table: Table, chosen: Any) -> Sample | None:
    """A weight of 0 is how users shut a bad row out, so nothing in these rows is an error."""
    try:
        rows = model.read(table, strict=False, chosen=chosen)[0]
        return Sample(rows, _observed(model, rows))
    except DataError:
        return None

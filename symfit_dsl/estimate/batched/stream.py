"""The rows to fit, when they stay in their file or on their workers."""

import bisect
import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from symfit_dsl.arrays import Floats, Selection
from symfit_dsl.compiler.model import Model, build_in_batches
from symfit_dsl.compiler.plan import plan_for
from symfit_dsl.compiler.roles import Request
from symfit_dsl.data.batches import Batches, Merge
from symfit_dsl.data.column import Column
from symfit_dsl.data.digest import UNUSABLE
from symfit_dsl.data.large import LargeTable, require_room
from symfit_dsl.data.rows import Rows, first_row, in_whole, renumbered
from symfit_dsl.data.table import Table
from symfit_dsl.errors import DataError
from symfit_dsl.estimate.batched.weighing import Weighing
from symfit_dsl.estimate.sample import (
    Sample,
    check_magnitudes,
    prepare,
    require_response,
    sample_of,
    unusable_rows,
)
from symfit_dsl.terms.batched import Batched


class Streamed(Sample):
    """Its `batches` are samples, and `pilot` is one of rows from all over them. What reads `rows`
    or `observed` itself has them all loaded, if they fit."""

    batches: Batches

    def __new__(cls, *parts: Any, **fields: Any) -> Any:
        """`dataclasses.replace` has loaded the rows, so it makes a plain sample."""
        return Sample(**fields) if fields else super().__new__(cls)

    def __init__(self, batches: Batches, pilot: Sample, count: int, source: str) -> None:
        self.__dict__.update(batches=batches, _pilot=pilot, _count=count, source=source, noise={})

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: self.__dict__[name] for name in ("batches", "_pilot", "_count", "source", "noise")
        }

    def __repr__(self) -> str:
        return f"<{self.count:,} rows of {self.source}>"

    _pilot: Sample
    _count: int
    source: str

    @property
    def pilot(self) -> Sample:
        return self._pilot

    @property
    def count(self) -> int:
        return self._count

    @property
    def height(self) -> int:
        return self._pilot.height

    @property
    def rows(self) -> Rows:
        return self.loaded.rows

    @property
    def observed(self) -> Floats:
        return self.loaded.observed

    @property
    def weights(self) -> Floats | None:
        return None if self._pilot.weights is None else self.loaded.weights

    @property
    def idle(self) -> Sample | None:
        return self.loaded.idle

    @functools.cached_property
    def loaded(self) -> Sample:
        columns = sum(values is not None for values in self._pilot.rows.inputs)
        require_room(self.count * (columns + len(self._pilot.observed) + 1), "This", self.source)
        return stacked(list(self.batches.map(functools.partial(placed, self.height))))

    @property
    def squares(self) -> Any:
        """These serve only as a scale, so the pilot's will do."""
        return self._pilot.squares * (self.count / self._pilot.count)

    def fold(self, work: Callable[[Sample], Any], merge: Merge) -> Any:
        return self.batches.map(_unless_empty).map(work).merged(merge)

    def each(self, work: Callable[[Sample], Any]) -> Iterator[Any]:
        return iter(self.batches.map(work))

    def map(self, change: Callable[[Sample], Sample]) -> Sample:
        batches = self.batches.map(_unless_empty).map(change)
        return Streamed(batches, change(self._pilot), self.count, self.source)

    def take(self, rows: Selection) -> Sample:
        """In memory, after one pass."""
        if isinstance(rows, slice) or rows.dtype == bool or (np.diff(rows) < 0).any():
            return self.loaded.take(rows)
        height = self.height

        def own(part: Sample) -> list[Sample]:
            first, last = rows.searchsorted([part.first, part.first + part.count])
            return [placed(height, part.take(rows[first:last] - part.first))]

        return stacked(self.fold(own, operator.add))

    def columns(self, work: Callable[[Sample], Floats]) -> Any:
        batches, some = self.batches.map(_unless_empty).map(work), work(self._pilot)
        return [Batched(batches, i, self.count, x[np.isfinite(x)]) for i, x in enumerate(some)]

    def largest(self, size: Callable[[Sample], Floats], most: int) -> Sample:
        """In memory, up to `most` of the rows whose size is above 0: the largest, or the first."""
        height = self.height

        def chosen(sample: Sample, sizes: Floats) -> tuple[Sample, Floats]:
            rows = np.flatnonzero(sizes > 0)
            rows = np.sort(rows[np.argsort(-sizes[rows], kind="stable")[:most]])
            return sample.take(rows), sizes[rows]

        def work(sample: Sample) -> tuple[Sample, Floats]:
            some, sizes = chosen(sample, size(sample))
            return placed(height, some), sizes

        def merge(*both: tuple[Sample, Floats]) -> tuple[Sample, Floats]:
            samples, sizes = zip(*both, strict=True)
            return chosen(stacked(samples), np.concatenate(sizes))

        found: Sample = self.fold(work, merge)[0]
        return found


def _unless_empty(sample: Sample) -> Sample | None:
    return sample if sample.count else None


def placed(height: int, sample: Sample) -> Sample:
    """A batch, with the positions that its rows have in the whole table."""
    positions = in_whole(sample.rows.in_table(slice(None)))
    rows = dataclasses.replace(sample.rows, height=height, positions=positions)
    return dataclasses.replace(sample, rows=rows, idle=sample.idle and placed(height, sample.idle))


def stacked(samples: Sequence[Sample]) -> Sample:
    """Of samples that have been placed."""

    def joined(arrays: Sequence[Any]) -> Any:
        return None if arrays[0] is None else np.concatenate(arrays, axis=-1)

    inputs = list(map(joined, zip(*(each.rows.inputs for each in samples), strict=True)))
    positions = joined([each.rows.positions for each in samples])
    idle = [each.idle for each in samples if each.idle]
    return Sample(
        Rows(inputs, len(positions), samples[0].height, positions),
        joined([each.observed for each in samples]),
        joined([each.weights for each in samples]),
        stacked(idle) if idle else None,
    )


def prepare_large(
    request: Request, table: LargeTable, weighting: str, given: Any, missing: str
) -> tuple[Model, Sample]:
    """As `prepare`, which takes over where the columns are small enough or must be held anyway."""
    weighing = Weighing(weighting, given, table, request.limits)
    request = request._replace(reserved=request.reserved + weighing.columns)
    plan = plan_for(request, table)
    variables = [*plan.variables, *weighing.variables]
    names = list(dict.fromkeys([*(v.column for v in variables), *weighing.columns]))
    if not (table.is_streamed(names) and table.can_stream(variables)):
        table.load(names, "This lag")
        return prepare(request, table, weighting, given, missing)
    weighing.learn(table)
    batches = table.batches(names, variables)
    if weighting:
        batches = batches.map(functools.partial(_with_weights, weighing, missing))
    model, passes = build_in_batches(plan, table, batches, missing)
    require_response(model)
    read = functools.partial(_batch_sample, model, weighting, _names_only(given))
    digest = passes.digest
    # The ends of the response's range are left out, since a wild reading would count too much.
    chooser = passes.chooser._replace(variables=plan.inputs)
    rows = chooser.rows(digest.table, digest.positions)
    rows = rows if len(rows) else np.arange(digest.table.height)
    try:
        with renumbered(digest.positions[rows].take):
            pilot = placed(table.height, read(digest.table.take(rows)))
    except DataError:
        for _ in batches.map(read).map(lambda _: None):  # to cite the first rows, not the sample's
            pass
        raise
    check_magnitudes(model, pilot.observed)
    starts, counts = zip(*digest.batches, strict=True)
    numbered = functools.partial(_numbered, starts, [0, *itertools.accumulate(counts)])
    return model, Streamed(batches.map(read).map(numbered), pilot, digest.usable, table.source)


def _numbered(starts: Sequence[int], before: Sequence[int], sample: Sample) -> Sample:
    """`before` has the fitted rows above each of the batches that begin at `starts`."""
    return dataclasses.replace(sample, first=before[bisect.bisect_left(starts, first_row())])


def _names_only(given: Any) -> Any:
    return dict.fromkeys(given) if isinstance(given, Mapping) else None


def _weight_name(row: int) -> str:
    return f"\0weight {row}"


def _with_weights(weighing: Weighing, missing: str, batch: Table) -> Table:
    """Weights become columns of the batch, so that they stay with their rows in the digest."""
    weights = weighing.of(batch)
    unusable = unusable_rows(weights, weighing.option, missing)
    unusable = np.zeros(batch.height, dtype=bool) if unusable is None else unusable
    batch.hide(UNUSABLE, Column("boolean", unusable))
    for row, values in enumerate(np.atleast_2d(weights)):
        batch.hide(_weight_name(row), Column("number", values))
    return batch


def _batch_sample(model: Model, weighting: str, given: Any, batch: Table) -> Sample:
    weights, chosen = None, np.ones(batch.height, dtype=bool)
    if weighting:
        names = itertools.takewhile(batch.__contains__, map(_weight_name, itertools.count()))
        each = [batch.column(name).values for name in names]
        weights = np.array(each) if given else each[0]
        chosen = batch.column(UNUSABLE).values == 0
    rows = model.read(batch, strict=False, chosen=chosen)[0]
    return sample_of(model, batch, rows, weights, weighting, given)

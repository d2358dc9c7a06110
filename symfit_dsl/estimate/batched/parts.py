"""Many rows in memory, solved as if they were streamed, so that no further array is as long."""

from collections.abc import Iterator
from typing import Any

from symfit_dsl.arrays import Selection
from symfit_dsl.compiler.model import Model
from symfit_dsl.compiler.passes import chooser_for
from symfit_dsl.data.batches import Batches, through
from symfit_dsl.data.column import Column
from symfit_dsl.data.lags import lagged_name
from symfit_dsl.data.large import table_of
from symfit_dsl.estimate.batched.stream import Streamed, stacked
from symfit_dsl.estimate.sample import Sample


class _Parts(Batches):
    def __init__(self, sample: Sample) -> None:
        self._sample = sample

    def __iter__(self) -> Iterator[Any]:
        results = (through(self.steps, part, 0) for part in self._sample.parts())
        return (result for result in results if result is not None)


class _InParts(Streamed):
    def take(self, rows: Selection) -> Sample:
        return self.loaded.take(rows)


def in_parts(model: Model, sample: Sample) -> Sample:
    """For reweighting, and the starts of modelled parameters. The rest needs only `Sample.fold`."""
    if isinstance(sample, Streamed) or not sample.has_parts:
        return sample
    chooser = chooser_for(model.plan)._replace(variables=model.plan.inputs).sampling(sample.count)

    def chosen(part: Sample) -> Sample:
        columns = {
            lagged_name(v): Column(
                "category" if seen.levels else "number", part.rows.inputs[v.slot], seen.levels
            )
            for v, seen in model.seen
        }
        return part.take(
            chooser.rows(table_of(columns, part.count), part.rows.in_table(slice(None)))
        )

    pilot = chosen(stacked(list(map(chosen, sample.parts()))))
    parts = _InParts(_Parts(sample), pilot, sample.count, "the table")
    parts.__dict__["loaded"] = sample
    return parts

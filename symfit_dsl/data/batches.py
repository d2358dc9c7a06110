"""Rows that are too many to hold, as batches that can be read again and again.

All work on them has one form: map each batch to something small, and merge those in order. A file's
batches come one after another, and Dask's are merged in a tree where they lie, so a merge must be
associative. A step may give None, to pass over its batch.
"""

import copy
import functools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np

from symfit_dsl.data.rows import counting_from
from symfit_dsl.data.table import Table
from symfit_dsl.progress import progress

Item = TypeVar("Item")
Step: TypeAlias = Callable[[Any], Any]
Merge: TypeAlias = Callable[[Any, Any], Any]


class Batches:
    """Each starts as a `Table`, and goes through the `steps`."""

    steps: tuple[Step, ...] = ()

    def map(self, step: Step) -> Self:
        mapped = copy.copy(self)
        mapped.steps = (*self.steps, step)
        return mapped

    def __iter__(self) -> Iterator[Any]:
        """One pass. Of the errors in several batches, the first one's is raised."""
        raise NotImplementedError

    def merged(self, merge: Merge) -> Any:
        """One pass, to one result, or None if every batch was passed over."""
        results = iter(self)
        return functools.reduce(merge, results, next(results, None))


def through(steps: Iterable[Step], item: Any, start: int) -> Any:
    """Overflow is silent, since callers check what comes out."""
    with counting_from(start), np.errstate(all="ignore"):
        for step in steps:
            if (item := step(item)) is None:
                break
    return item


class InTurn(Batches):
    """`read` starts a pass over tables whose columns are loaded."""

    def __init__(self, read: Callable[[], Iterator[Table]]) -> None:
        self.read = read

    def __iter__(self) -> Iterator[Any]:
        start = 0
        for table in progress(read_ahead(self.read()), "Reading batches"):
            if (result := through(self.steps, table, start)) is not None:
                yield result
            start += table.height


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, with the next one being made on a thread while this one is used."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = reader.submit(next, items, None)
            yield item

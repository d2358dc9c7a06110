"""A Dask DataFrame, whose partitions are worked on where they lie.

A pass is a graph of `dask.delayed`: a task for each partition, and a tree of merges. Scheduling,
retries and the loss of a worker are left to Dask. SymPy is not thread-safe, so in each process the
steps are unpacked and run under one lock; their kernels have threads of their own.
"""

import functools
import itertools
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from symfit_dsl.arrays import Array
from symfit_dsl.data.batches import Batches, Merge, through
from symfit_dsl.data.column import Column, Kind, joint_kind
from symfit_dsl.data.fingerprint import Fingerprint, compute_fingerprint, sum_fingerprints
from symfit_dsl.data.large import LargeTable, table_of
from symfit_dsl.data.pandas_index import get_index_names
from symfit_dsl.data.table import Table, as_table, is_single
from symfit_dsl.data.text_values import are_printed_values, has_stray_words
from symfit_dsl.errors import DataError, SymfitError
from symfit_dsl.extras import require

dask = require("dask", "dask")
cloudpickle = require("cloudpickle", "dask")

_MERGED_AT_ONCE = 8
_POSITION = "__symfit_row__"
_SCHEMA_ERRORS = (ValueError, KeyError)  # raised by a reader whose column is absent or retyped
_STEP_ERRORS = (SymfitError, *_SCHEMA_ERRORS)  # returned, so that they do not pass for a reader's
_LOCK = threading.RLock()
_SAMPLED_LEVEL_COUNT = 64  # of each text column in each partition


class _Expectation(NamedTuple):
    """The fingerprint that the columns `names` of one partition had when they were surveyed."""

    names: Sequence[str]
    fingerprint: Fingerprint
    requires_order: bool

    def check_table(self, table: Table) -> None:
        actual, expected = compute_fingerprint(table, self.names), self.fingerprint
        if not self.requires_order:
            actual = actual._replace(ordered_sum=expected.ordered_sum)
        if actual != expected:
            raise _changed()


class _Outline(NamedTuple):
    """One partition's fingerprints, of the columns surveyed before and of all of them, with the
    kinds of its non-blank columns and a sample of the levels of its text."""

    previous_fingerprint: Fingerprint
    fingerprint: Fingerprint
    kinds: dict[str, Kind]
    levels: dict[str, tuple[str, ...]]


class DaskTable(LargeTable):
    """Where Dask cuts the rows depends on the columns selected, as it fuses small partitions. So
    passes read the very parts that were last surveyed, which have all the columns in use."""

    text_advice = (
        ". Dask converts object columns to text, unless its dataframe.convert-string is False"
    )

    def __init__(self, frame: Any) -> None:
        super().__init__(list(map(str, frame.columns)), "the Dask DataFrame")
        self.frame, self.index_names = frame, get_index_names(frame._meta.index)
        self._labels = dict(zip(self.names, frame.columns, strict=True))
        self._parts: list[Any] = []
        self._surveyed_names: list[str] = []
        self._fingerprints: list[Fingerprint] = []
        self._requires_order = False

    @property
    def heights(self) -> list[int]:
        if not self._fingerprints:
            self._survey([])
        return [fingerprint.row_count for fingerprint in self._fingerprints]

    @property
    def height(self) -> int:  # type: ignore[override]
        return sum(self.heights)

    def is_streamed(self, names: Sequence[str]) -> bool:
        return not self.holds(names)

    def can_stream(self, variables: Any) -> bool:
        return not any(variable.lags for variable in variables)

    def align(self, values: Any, name: str) -> Any:
        if dask.is_dask_collection(values):
            raise DataError(f"Make {name} a column of the Dask DataFrame, and give its name.")
        self._requires_order |= not is_single(values)  # an array is matched to rows by position
        return super().align(values, name)

    def _read(self, name: str) -> Column:
        """Each pass may repeat work upstream, so the columns that are in use come together."""
        self.load([name, *self._kinds], f"Loading the column {name!r} whole")
        return self._columns[name]

    def load(self, names: Sequence[str], purpose: str) -> None:
        """After a shuffle, each pass may give a partition's rows in another order. The columns
        that are held come again, to show that the new ones line up with them."""
        if self.holds(names):
            return
        held, self._columns = self._columns, {}
        try:
            super().load([*held, *names], purpose)
            if not all(_are_same(column, self._columns[name]) for name, column in held.items()):
                raise _changed()
        except BaseException:
            self._columns = held
            raise

    def selected(self, names: Sequence[str]) -> Any:
        return self.frame[[self._labels[name] for name in names or self.names[:1]]]

    def _survey(self, names: Sequence[str]) -> dict[str, Kind]:
        previous_names = self._surveyed_names
        all_names = [*previous_names, *(name for name in names if name not in previous_names)]
        parts = list(self.selected(all_names).to_delayed())
        outline = dask.delayed(functools.partial(_outline, previous_names, all_names))
        outlines = (compute_again if self._fingerprints else dask.compute)(*map(outline, parts))
        totals = sum_fingerprints(outline.previous_fingerprint for outline in outlines)
        if self._fingerprints and totals != sum_fingerprints(self._fingerprints):
            raise _changed()
        self._parts, self._surveyed_names = parts, all_names
        self._fingerprints = [outline.fingerprint for outline in outlines]
        return {name: self._infer_kind(name, outlines) for name in names}

    def _infer_kind(self, name: str, outlines: Sequence[_Outline]) -> Kind:
        """Text that may stand for values is "mixed", which is a factor only where declared."""
        kind = joint_kind({outline.kinds[name] for outline in outlines if name in outline.kinds})
        if kind != "text":
            return kind
        levels = list({level for outline in outlines for level in outline.levels.get(name, ())})
        may_be_converted = self.frame.dtypes[self._labels[name]] == "string[pyarrow]"
        has_values = has_stray_words(levels) or (may_be_converted and are_printed_values(levels))
        return "mixed" if has_values else kind

    def _list_expectations(self) -> list[_Expectation]:
        if not self._fingerprints:
            self._survey([])
        names, requires_order = self._surveyed_names, self._requires_order
        return [_Expectation(names, each, requires_order) for each in self._fingerprints]

    def _batches(self, names: Sequence[str]) -> Batches:
        expectations = self._list_expectations()
        return Partitions(self._parts, expectations, names or self.names[:1])

    def numbered(self) -> Any:
        """A frame of the columns in use, with each row's position. Computing it checks them."""
        starts, meta = (
            itertools.accumulate(self.heights, initial=0),
            self.selected(self.in_use)._meta,
        )
        parts = [
            dask.delayed(functools.partial(_number_rows, expectation, meta.columns, start))(part)
            for expectation, part, start in zip(
                self._list_expectations(), self._parts, starts, strict=False
            )
        ]
        meta = meta.assign(**{_POSITION: np.arange(0)})
        with _LOCK, dask.config.set({"dataframe.convert-string": False}):  # keep object columns
            return require("dask.dataframe", "dask").from_delayed(parts, meta, verify_meta=False)


def _are_same(first: Column, second: Column) -> bool:
    return first.levels == second.levels and np.array_equal(first.values, second.values, True)


def _outline(previous_names: Sequence[str], names: Sequence[str], frame: Any) -> _Outline:
    """A column that is blank here says nothing of its kind."""
    table = as_table(frame)
    columns = {name: table.column(name) for name in names}
    return _Outline(
        compute_fingerprint(table, previous_names),
        compute_fingerprint(table, names),
        {name: column.kind for name, column in columns.items() if not column.is_blank},
        {
            name: column.levels[:: 1 + len(column.levels) // _SAMPLED_LEVEL_COUNT]
            for name, column in columns.items()
            if column.kind == "text"
        },
    )


def _changed() -> DataError:
    return DataError(
        "The Dask DataFrame has changed since it was first read: it gives other values, other "
        "rows or another order. Persist it, or fit it again."
    )


def compute_again(*collections: Any) -> Any:
    """Dask caches a file's path and metadata, so a rewritten file may fail before it is hashed."""
    try:
        return dask.compute(*collections)
    except (OSError, *_SCHEMA_ERRORS) as error:
        raise DataError(
            f"The Dask DataFrame cannot be read again, so its source may have changed: {error}"
        ) from error


class Partitions(Batches):
    def __init__(
        self, parts: Sequence[Any], expectations: Sequence[_Expectation], names: Sequence[str]
    ) -> None:
        self._parts, self._expectations, self._names = parts, expectations, names

    def _tasks(self) -> list[Any]:
        steps = dask.delayed(packed((self._names, self.steps)))
        heights = (expectation.fingerprint.row_count for expectation in self._expectations)
        starts = itertools.accumulate(heights, initial=0)
        return [
            dask.delayed(functools.partial(_worked, expectation, start))(steps, part)
            for expectation, part, start in zip(
                self._expectations, self._parts, starts, strict=False
            )
        ]

    def __iter__(self) -> Iterator[Any]:
        return (_raised(each) for each in compute_again(*self._tasks()) if each is not None)

    def merged(self, merge: Merge) -> Any:
        tasks, merging = self._tasks(), dask.delayed(packed(merge))
        while len(tasks) > 1:
            runs = (tasks[i : i + _MERGED_AT_ONCE] for i in range(0, len(tasks), _MERGED_AT_ONCE))
            tasks = [dask.delayed(_merged)(merging, *run) for run in runs]
        return _raised(compute_again(tasks[0])[0])


def packed(work: Any) -> bytes:
    """As bytes, since unpickling a model runs SymPy, which Dask would do outside the lock."""
    return bytes(cloudpickle.dumps(work))


@functools.lru_cache(maxsize=4)
def _unpacked(work: bytes) -> Any:
    return pickle.loads(work)


def call_packed(work: bytes, *arguments: Any) -> Any:
    with _LOCK:
        function: Callable[..., Any] = _unpacked(work)
        return function(*arguments)


def _worked(expectation: _Expectation, first_row: int, steps: bytes, frame: Any) -> Any:
    """Our own errors travel as results, so that the one raised does not depend on a race."""
    table: Table = as_table(frame)
    try:
        expectation.check_table(table)
        with _LOCK:
            names, unpacked = _unpacked(steps)
        table = table_of({name: table.column(name) for name in names}, table.height)
        with _LOCK:
            return through(unpacked, table, first_row)
    except _STEP_ERRORS as error:
        return error.with_traceback(None)


def _merged(merge: bytes, *results: Any) -> Any:
    try:
        found = [_raised(result) for result in results if result is not None]
        return functools.reduce(functools.partial(call_packed, merge), found) if found else None
    except _STEP_ERRORS as error:
        return error.with_traceback(None)


def _raised(result: Any) -> Any:
    if isinstance(result, _STEP_ERRORS):
        raise result
    return result


def by_whole_groups(table: DaskTable, by: Sequence[str], work: Callable[..., Any]) -> list[Any]:
    """The results of `work` on pandas frames of the columns in use, between which no group is
    split. Each has its rows in the table's order, and comes with their positions there."""
    labels = list(table.selected(by).columns)
    parts = table.numbered().shuffle(on=labels, ignore_index=True).to_delayed()
    step = dask.delayed(packed(work))
    results = compute_again(*(dask.delayed(_in_order)(step, part) for part in parts))
    return [_raised(result) for result in results if result is not None]


def _number_rows(expectation: _Expectation, labels: Any, start: int, frame: Any) -> Any:
    expectation.check_table(as_table(frame))
    return frame[labels].assign(**{_POSITION: np.arange(start, start + len(frame))})


def restore_row_order(frame: Any) -> tuple[Any, Array]:
    """Sort rows of `DaskTable.numbered` by position, and split the positions from the frame."""
    frame = frame.sort_values(_POSITION)
    return frame, frame.pop(_POSITION).to_numpy()


def _in_order(work: bytes, frame: Any) -> Any:
    frame, positions = restore_row_order(frame)
    try:
        return call_packed(work, frame, positions) if len(frame) else None
    except _STEP_ERRORS as error:
        return error.with_traceback(None)

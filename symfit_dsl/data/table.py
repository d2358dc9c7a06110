"""Any kind of table, as named columns that are read once and only when asked for."""

import functools
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import narwhals as nw
import numpy as np

from symfit_dsl.arrays import Array
from symfit_dsl.data.column import Column, Kind, from_array, from_objects
from symfit_dsl.data.pandas_index import drop_unnamed_index, get_index_names, get_range_index_names
from symfit_dsl.data.series import (
    FrameColumns,
    from_arrow,
    from_narwhals,
    from_pandas,
    is_arrow,
    is_pandas,
)
from symfit_dsl.errors import DataError, Place, suggest

if TYPE_CHECKING:
    from symfit_dsl.data.variables import Seen, Variable
    from symfit_dsl.language.formula import Formula


class Hints(NamedTuple):
    """What is wanted of a file, which shows where its header is and what its cells mean."""

    columns: Sequence[str] = ()
    formula: "Formula | None" = None  # one that is yet to meet data
    seen: "Sequence[tuple[Variable, Seen]]" = ()  # a fitted model's inputs
    factors: Sequence[str] = ()  # columns whose values serve as labels


class Table:
    """`index` is that of the pandas objects that it came from, if any."""

    is_callers = True
    """Whether a column may be the caller's own array, which a fit must copy."""

    index_names: tuple[str, ...] = ()
    """The names of the levels of a pandas or Dask index, which a formula cannot read."""

    def __init__(
        self, keys: Iterable[Any], height: int, read: Callable[[Any], Column], index: Any = None
    ) -> None:
        keys = list(keys)
        self.names = tuple(map(str, keys))
        self.height = height
        self.index = index
        self._keys = dict(zip(self.names, keys, strict=True))
        self._read = read
        self._columns: dict[str, Column] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._keys

    def column(self, name: str, place: Place | None = None) -> Column:
        if name not in self._columns:
            if name not in self._keys or len(self._keys) < len(self.names):
                self.require(name, place)
            self._columns[name] = self._read(self._keys[name])
        return self._columns[name]

    def require(self, name: str, place: Place | None = None) -> None:
        if name not in self._keys:
            raise unknown_column(name, self.names, place)
        if len(self._keys) < len(self.names) and self.names.count(name) > 1:
            raise DataError(f"Several columns are called {name!r}. Rename all but one.", place)

    def list_read_notes(self) -> tuple[str, ...]:
        """Return one sentence for each kind of row skipped and each column reinterpreted so far.

        The summary prints them and `save` writes them, so they must not quote a row's values.
        """
        return ()

    def release(self) -> None:
        """Let go of the columns read so far, which may be converted copies."""
        self._columns = {}

    def hide(self, name: str, column: Column) -> None:
        """Add a column of our own, which is not among the `names`."""
        self._keys[name], self._columns[name] = name, column

    def held(self) -> dict[str, Column]:
        """All the columns, hidden ones too."""
        return {name: self.column(name) for name in self._keys}

    def kinds(self, names: Sequence[str]) -> tuple[Kind, ...]:
        return tuple([self.column(name).kind for name in names])

    def snapshot(self) -> "Table":
        """A copy of the columns read so far, which does not change with the caller's data."""
        copies = {name: c._replace(values=c.values.copy()) for name, c in self._columns.items()}
        return self.detach(copies)

    def detach(self, columns: dict[str, Column]) -> "Table":
        """Return a table of these columns, with this table's metadata but no reference to it."""
        list_notes = functools.partial(tuple, self.list_read_notes())
        return DerivedTable(self, self.height, columns.__getitem__, list_notes)

    def take(self, rows: Array) -> "Table":
        return DerivedTable(self, len(rows), lambda name: self.column(name).part(rows))

    def align(self, values: Any, name: str) -> Column:
        """Values given beside the table, one for each row or one for all."""
        indexed = is_pandas(values, "Series") and self.index is not None
        if indexed and not values.index.equals(self.index):
            raise DataError(
                f"The index of {name} is not the table's, so their rows may not match. "
                "Reindex it, or pass its .to_numpy() if the order is already right."
            )
        return _column(values, name, self.height)


class DerivedTable(Table):
    """A table with the column names, index names and read notes of `source`.

    By default the notes are fetched on demand, since reading a column may add one.
    """

    def __init__(
        self,
        source: Table,
        height: int,
        read: Callable[[str], Column],
        list_notes: Callable[[], tuple[str, ...]] | None = None,
    ) -> None:
        super().__init__(source.names, height, read)
        self.index_names = source.index_names
        self._list_notes = list_notes or source.list_read_notes

    def list_read_notes(self) -> tuple[str, ...]:
        return self._list_notes()


def unknown_column(
    name: str, names: Iterable[str], place: Place | None, fix: str = ""
) -> DataError:
    names = list(names)
    with_unit = [each for each in names if re.match(rf"(?i){re.escape(name)} ?[(\[/]", each)]
    offer = f"Did you mean {with_unit[0]!r}?" if with_unit else suggest(name, names, "columns")
    return DataError(f"There is no column {name!r}. {offer}{fix}", place)


def is_dask(data: Any) -> bool:
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(data, module.DataFrame)


def as_table(data: Any, hints: Hints | None = None) -> Table:
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        from symfit_dsl.data.files import read_table

        return read_table(data, hints or Hints())
    if is_pandas(data, "DataFrame"):
        table = Table(data.columns.tolist(), len(data), FrameColumns(data), data.index)
        table.index_names = get_index_names(data.index)
        return table
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _from_mapping({name: data[name] for name in data.dtype.names})
    if is_pandas(data, "Series"):  # one row of a frame
        return _from_mapping(data.to_dict())
    if is_dask(data):
        from symfit_dsl.data.partitions import DaskTable

        return DaskTable(data)
    if is_arrow(data, "Table", "RecordBatch"):
        names = drop_unnamed_index(data.column_names)
        table = Table(names, len(data), lambda name: from_arrow(data.column(name)))
        table.index_names = get_range_index_names(data.schema)
        return table
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, nw.DataFrame):
        names = drop_unnamed_index(frame.columns)
        return Table(names, len(frame), lambda name: from_narwhals(frame.get_column(name)))
    raise DataError(
        "The data must have named columns: a pandas, Polars or Arrow table, a structured array, "
        f'or a dict such as {{"x": x, "y": y}}. It is {type(data).__name__}.'
    )


def _from_mapping(data: Mapping[Any, Any]) -> Table:
    lengths = {name: len(values) for name, values in data.items() if not is_single(values)}
    height = max(lengths.values(), default=1)
    indexes = [values.index for values in data.values() if is_pandas(values, "Series")]
    table: Table = Table(
        data, height, lambda key: table.align(data[key], repr(key)), indexes[0] if indexes else None
    )
    if indexes:
        table.index_names = get_index_names(indexes[0])
    return table


def is_single(values: Any) -> bool:
    if type(values) is np.ndarray:  # the usual case, sooner
        return not values.ndim
    unsized = not hasattr(values, "__len__") or getattr(values, "shape", None) == ()
    return unsized or isinstance(values, str | bytes)


def _column(values: Any, name: str, height: int) -> Column:
    if is_single(values):
        single = from_objects([values[()] if isinstance(values, np.ndarray) else values])
        return single if height == 1 else single._replace(values=single.values.repeat(height))
    if len(values) != height:
        raise DataError(f"{name} has {len(values):,} values, but the table has {height:,} rows.")
    if len(getattr(values, "shape", ())) > 1:
        raise DataError(f"{name} has the shape {values.shape}. A column has one dimension.")
    if isinstance(values, np.ndarray):
        return from_array(values)
    if isinstance(values, list | tuple | range):
        return from_objects(list(values))
    if is_pandas(values, "Series"):
        return from_pandas(values)
    if is_arrow(values, "Array", "ChunkedArray"):
        return from_arrow(values)
    if is_pandas(values, "Index") or is_pandas(values, "api.extensions.ExtensionArray"):
        import pandas

        return from_pandas(pandas.Series(values))
    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return from_narwhals(series)
    if not hasattr(values, "__array__"):
        raise DataError(f"{name} must be a list or an array, not {type(values).__name__}.")
    return from_array(np.asarray(values))

"""A large Parquet file, or a folder of them, read in batches."""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from symfit_dsl.data.batches import Batches, InTurn
from symfit_dsl.data.column import Column, Kind, from_codes, joint_kind, renumbering
from symfit_dsl.data.files.arrow import Cells, pa
from symfit_dsl.data.files.grid import FileTable, LongFile, column_reader
from symfit_dsl.data.files.header import column_names
from symfit_dsl.data.files.numbers import Marks
from symfit_dsl.data.files.parquet import opened, reading, stored_names
from symfit_dsl.data.files.stamp import Stamp
from symfit_dsl.data.files.wanted import Wanted
from symfit_dsl.data.fingerprint import compute_crc
from symfit_dsl.data.large import batch_rows, table_of
from symfit_dsl.data.pandas_index import get_range_index_names
from symfit_dsl.data.series import from_arrow
from symfit_dsl.data.table import Table
from symfit_dsl.errors import DataError, listed

_NO_KEY = "__HIVE_DEFAULT_PARTITION__"
_WRITTEN = 8  # times the memory, for a cell that is to be written out as text
_BUFFER = 1 << 20  # bytes of each column at a time, where a whole row group would be the default


class _Stored(NamedTuple):
    """A batch's column, as it is written out again, and as a model reads it."""

    cells: Cells
    read: Callable[[], Column]


class LongParquet(LongFile):
    """A folder named `key=value` gives its files that column, as Hive lays them out."""

    def __init__(self, path: Path, wanted: Wanted) -> None:
        self._stamp = stamp = Stamp(path)
        if not stamp.files:
            raise DataError(f"Cannot read {path}: it is a folder without Parquet files.")
        self._schemas, self.height = {}, 0
        for file in stamp.files:
            with reading(str(file)), opened(file) as reader:
                self._schemas[file] = reader.schema_arrow
                self.height += reader.metadata.num_rows
        self._folder_keys = _folder_keys(stamp)
        self._coarsened: set[str] = set()
        self._crcs: dict[tuple[tuple[str, ...], int], int] = {}
        self._status_times = _list_status_times(stamp.files)
        schemas = self._schemas.values()
        stored = stored_names(next(iter(schemas)))
        later = [*(key for schema in schemas for key in stored_names(schema)), *self._folder_keys]
        stored += [key for key in dict.fromkeys(later) if key not in stored]
        super().__init__(column_names(stored, wanted), str(path), wanted)
        self._stored = dict(zip(self.names, stored, strict=True))
        self.index_names = get_range_index_names(next(iter(schemas)))

    def _survey(self, names: Sequence[str]) -> dict[str, Kind]:
        return {name: self._kind(self._stored[name]) for name in names}

    def _kind(self, key: str) -> Kind:
        types = {}
        for file, schema in self._schemas.items():
            if key in schema.names:
                types[file] = schema.field(key).type
            elif key not in self._folder_keys:
                raise DataError(
                    f"{file} has no column {key!r}, unlike other files in its folder. "
                    f"Its columns are {listed(stored_names(schema), 20)}."
                )
        if len(set(types.values())) > 1:  # the type that a writer gives to mere gaps is a guess
            types = {file: each for file, each in types.items() if _has_values(file, key)}
        telling = {each: file for file, each in types.items() if not pa.types.is_null(each)}
        dated = {each: file for each, file in telling.items() if _kind_of(each) == "date"}
        zoned = {bool(getattr(each, "tz", None)): file for each, file in dated.items()}
        if len(zoned) > 1:
            raise DataError(
                f"{key!r} has a time zone in {zoned[True]} but not in {zoned[False]}. "
                "Give it one in every file, or in none."
            )
        if len(dated) > 1:
            self._coarsened.add(key)
        kinds = set(map(_kind_of, telling))
        if any(key not in schema.names for schema in self._schemas.values()):
            kinds.add(self._key_column(key).kind)
        return joint_kind(kinds)

    def _key_column(self, key: str) -> Column:
        """A row for each file. The names of folders are read as the cells of a text file are."""
        name = next(name for name in self.names if self._stored[name] == key)
        return column_reader(name, self._wanted, Marks(".", None), True)(self._folder_keys[key])

    def _batches(self, names: Sequence[str]) -> Batches:
        return InTurn(functools.partial(self._tables, names))

    def _tables(self, names: Sequence[str]) -> Iterator[Table]:
        """A rewrite that preserves the size and modification time passes the stamp's check. It
        does change the status time, but so does `chmod`, so the checksums then decide."""
        self._stamp.check()
        is_suspect = _list_status_times(self._stamp.files) != self._status_times
        batches = self._stamp.guarded(self._cells(names, as_codes=True))
        for index, (height, cells) in enumerate(batches):
            columns = {name: each.read() for name, each in cells.items()}
            if (key := (tuple(names), index)) not in self._crcs:
                self._crcs[key] = compute_crc(columns.values())
            elif is_suspect and self._crcs[key] != compute_crc(columns.values()):
                raise DataError(
                    f"{self.source} has changed since it was first read, and this needs its rows. "
                    "Fit it again."
                )
            yield table_of(columns, height)

    def _file_tables(self) -> Iterator[FileTable]:
        def read(cells: dict[str, _Stored], name: str) -> Column:
            return cells[name].read()

        for height, cells in self._stamp.guarded(self._cells(self.names, as_codes=False)):
            own = [each.cells for each in cells.values()]
            yield FileTable(self.names, height, functools.partial(read, cells), own.__getitem__)

    def _cells(
        self, names: Sequence[str], as_codes: bool
    ) -> Iterator[tuple[int, dict[str, _Stored]]]:
        """For each batch, its height and its columns. Text is quicker to read `as_codes`."""
        self.kinds(names)
        keys = {name: self._stored[name] for name in names}
        rows = batch_rows(len(keys) * (1 if as_codes else _WRITTEN))
        key_column = functools.cache(self._key_column)

        def of_folder(key: str, number: int, height: int) -> _Stored:
            cells = pa.repeat(self._folder_keys[key][number], height)
            return _Stored(cells, lambda: key_column(key).part(np.full(height, number)))

        def of_file(key: str, cells: Cells, is_text: bool) -> _Stored:
            return _Stored(cells, lambda: _column(cells, is_text, key in self._coarsened))

        for number, (file, schema) in enumerate(self._schemas.items()):
            own = [key for key in keys.values() if key in schema.names]
            texts = [key for key in own if as_codes and _is_text(schema.field(key).type)]
            options = {"read_dictionary": texts, "buffer_size": _BUFFER, "pre_buffer": False}
            with reading(str(file)), opened(file, **options) as reader:
                for batch in _record_batches(reader, own, rows):
                    yield batch.num_rows, {
                        name: of_file(key, batch.column(key), key in texts)
                        if key in own
                        else of_folder(key, number, batch.num_rows)
                        for name, key in keys.items()
                    }  # fmt: skip


def _list_status_times(files: Sequence[Path]) -> list[int]:
    return [file.stat().st_ctime_ns for file in files]


def _has_values(file: Path, key: str) -> bool:
    with reading(str(file)), opened(file, buffer_size=_BUFFER, pre_buffer=False) as reader:
        batches = _record_batches(reader, [key], batch_rows(1))
        return any(batch.column(key).null_count < batch.num_rows for batch in batches)


def _record_batches(reader: Any, keys: list[str], rows: int) -> Iterator[Any]:
    """An empty file gives one too, so that its columns have kinds."""
    if not reader.metadata.num_rows:
        return iter([reader.read(keys)])
    batches: Iterator[Any] = reader.iter_batches(rows, columns=keys)
    return batches


def _is_text(kind: Any) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


@functools.lru_cache(maxsize=64)
def _kind_of(kind: Any) -> Kind:
    if _is_text(kind) or pa.types.is_string_view(kind) or "binary" in str(kind):
        return "text"
    if pa.types.is_dictionary(kind):
        return "category"
    return "other" if pa.types.is_nested(kind) else from_arrow(pa.nulls(1, kind)).kind


def _column(cells: Cells, is_text: bool, coarsens: bool) -> Column:
    """Dates in several units meet in microseconds, since nanoseconds span only 584 years."""
    if cells.null_count == len(cells) and not pa.types.is_dictionary(cells.type):
        return Column("number", np.full(len(cells), np.nan))
    if not is_text:
        column = from_arrow(cells)
        if coarsens and column.kind == "date":
            return column._replace(values=column.values.astype("datetime64[us]"))
        return column
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    codes = cells.indices.fill_null(-1).to_numpy()
    present = np.flatnonzero(np.bincount(codes + 1, minlength=1)[1:])
    if len(present) < len(cells.dictionary):  # it is that of the whole row group
        codes = renumbering(present, len(cells.dictionary)).take(codes)
    return from_codes(codes, cells.dictionary.take(present).to_pylist())


def _folder_keys(stamp: Stamp) -> dict[str, Cells]:
    """For each key, its value in each file, as text."""
    by_file = [
        {unquote(key): unquote(text) for key, sign, text in folders if sign}
        for file in stamp.files
        for folders in [[part.partition("=") for part in file.relative_to(stamp.path).parts[:-1]]]
    ]
    found = {}
    for key in dict.fromkeys(key for keys in by_file for key in keys):
        texts = [None if keys.get(key) == _NO_KEY else keys.get(key) for keys in by_file]
        found[key] = pa.chunked_array([[text or None for text in texts]], pa.string())
    return found

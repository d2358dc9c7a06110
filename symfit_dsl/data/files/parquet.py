"""Parquet files, whose columns have types of their own."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from symfit_dsl.data.column import Column
from symfit_dsl.data.files.arrow import Cells, pa
from symfit_dsl.data.files.grid import FileTable
from symfit_dsl.data.files.header import column_names
from symfit_dsl.data.files.wanted import Wanted
from symfit_dsl.data.pandas_index import drop_unnamed_index, get_range_index_names
from symfit_dsl.data.series import from_arrow
from symfit_dsl.errors import DataError
from symfit_dsl.extras import require


def opened(file: Any, **options: Any) -> Any:
    return require("pyarrow.parquet", "files").ParquetFile(file, **options)


def parquet_reader(file: Path | bytes, source: str) -> Any:
    with reading(source):
        return opened(pa.BufferReader(file) if isinstance(file, bytes) else file)


def parquet_table(reader: Any, wanted: Wanted, source: str) -> FileTable:
    with reading(source):
        stored = stored_names(reader.schema_arrow)
        header = column_names(stored, wanted)
        pairs = zip(stored, header, strict=True)
        used = reader.read([key for key, name in pairs if name in wanted.names])

    def cells(position: int) -> Cells:
        key = stored[position]
        with reading(source):
            return (used if key in used.column_names else reader.read([key])).column(key)

    def read(name: str) -> Column:
        return from_arrow(cells(header.index(name)))

    table = FileTable(header, reader.metadata.num_rows, read, cells)
    table.index_names = get_range_index_names(reader.schema_arrow)
    return table


def stored_names(schema: Any) -> list[str]:
    return drop_unnamed_index(schema.names)


@contextlib.contextmanager
def reading(source: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, KeyError) as error:
        raise DataError(f"Cannot read {source} as Parquet: {error}") from None

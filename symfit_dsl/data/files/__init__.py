"""Tables from files, as people and spreadsheets save them.

A reader for each format finds the header and gives cells of text, column by column. `grid` drops
the empty rows and loads columns as they are asked for, and `cells` decides what each one holds.
`record` keeps what was skipped or reinterpreted, for the summary.
A large file is read by the same parts, a batch at a time, in `long_text` and `long_parquet`.
"""

import os
from pathlib import Path

from symfit_dsl.data import large
from symfit_dsl.data.files.grid import FileTable, LongFile, grid_table
from symfit_dsl.data.files.parquet import parquet_reader, parquet_table
from symfit_dsl.data.files.text import text_grid
from symfit_dsl.data.files.wanted import wanted_by
from symfit_dsl.data.files.workbook import workbook_grid
from symfit_dsl.data.table import Hints
from symfit_dsl.errors import DataError

LONG_TEXT_BYTES = 100_000_000
_PARQUET = b"PAR1"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # xlsx and ods are zip files; xls is not


def read_table(path: str | os.PathLike[str], hints: Hints) -> FileTable | LongFile:
    file, sheet = locate(path)
    try:
        start = _first_bytes(file) if file.is_file() else None  # a pipe can be read only once
        if start == _PARQUET:
            reader = parquet_reader(file, str(file))
            if not large.is_large(reader.metadata.num_rows, reader.metadata.num_columns):
                return parquet_table(reader, wanted_by(hints), str(file))
        if start == _PARQUET or file.is_dir():
            from symfit_dsl.data.files.long_parquet import LongParquet

            return LongParquet(file, wanted_by(hints))
        if start and start not in _WORKBOOKS and file.stat().st_size >= LONG_TEXT_BYTES:
            from symfit_dsl.data.files.long_text import LongText

            return LongText(file, wanted_by(hints))
        content = file.read_bytes()
    except OSError as error:
        raise DataError(
            f"Cannot read {error.filename or file}: {error.strerror or error}."
        ) from None
    return read_content(content, hints, str(file), sheet)


def read_content(content: bytes, hints: Hints, source: str, sheet: str = "") -> FileTable:
    """The format is told by the content, as extensions often lie. `source` is for messages."""
    if not content:
        raise DataError(f"{source} is empty.")
    wanted = wanted_by(hints)
    if content.startswith(_PARQUET):
        return parquet_table(parquet_reader(content, source), wanted, source)
    if content.startswith(_WORKBOOKS):
        return grid_table(workbook_grid(content, wanted.names, source, sheet), wanted)
    return grid_table(text_grid(content, wanted, source), wanted)


def _first_bytes(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(len(_PARQUET))


def locate(path: str | os.PathLike[str]) -> tuple[Path, str]:
    """The file, and the sheet if one follows it as in `book.xlsx#Sheet2`."""
    whole = os.path.expanduser(path)
    file, _, sheet = whole.rpartition("#")
    is_workbook = file.lower().endswith((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"))
    return (Path(file), sheet) if is_workbook and not os.path.exists(whole) else (Path(whole), "")

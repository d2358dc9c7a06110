"""A large text file. Parsing is slow, so it is done once, and passes read what it left on disk."""

import contextlib
import functools
import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from symfit_dsl.arrays import Floats
from symfit_dsl.data.batches import Batches, InTurn, read_ahead
from symfit_dsl.data.column import Column, Kind
from symfit_dsl.data.files.arrow import Cells
from symfit_dsl.data.files.cells import Tidier
from symfit_dsl.data.files.chunks import Chunks
from symfit_dsl.data.files.clock import refuse_wraparound
from symfit_dsl.data.files.grid import (
    Body,
    FileTable,
    LongFile,
    column_reader,
    index_sample_rows,
    read_other_inputs,
    start_record,
)
from symfit_dsl.data.files.header import column_names
from symfit_dsl.data.files.spellings import Spellings
from symfit_dsl.data.files.stamp import Stamp
from symfit_dsl.data.files.totals import refuse_summary_rows
from symfit_dsl.data.files.wanted import Wanted
from symfit_dsl.data.large import table_of
from symfit_dsl.data.table import Table
from symfit_dsl.errors import DataError
from symfit_dsl.progress import progress

_HELD_BYTES = 1 << 25  # of parsed columns, before they go to a temporary file


class LongText(LongFile):
    def __init__(self, file: Path, wanted: Wanted) -> None:
        self._stamp = Stamp(file)
        self._chunks = Chunks(self._stamp.path, wanted, str(file))
        self._header = column_names(self._chunks.sheet.preview.header, wanted)
        self._record = start_record(self._chunks.sheet.preview, self._header)
        super().__init__([name for name in self._header if name], str(file), wanted)
        self._heights: list[int] | None = None
        self._forget()

    def _forget(self) -> None:
        self._shelf = _Shelf()
        self._parsed: dict[str, tuple[Spellings, list[tuple[int, int]]]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_shelf": None, "_parsed": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._forget()

    @property
    def height(self) -> int:  # type: ignore[override]
        if self._heights is None:
            self._parse([])
        return sum(self._heights or ())

    def _survey(self, names: Sequence[str]) -> dict[str, Kind]:
        self._parse(names)
        return {name: self._spellings(name).kind for name in names}

    def _spellings(self, name: str) -> Spellings:
        spellings = self._parsed[name][0]
        if spellings.error:
            raise spellings.error
        return spellings

    def _parse(self, names: Sequence[str]) -> None:
        """Those that the formula names come along with the first that is asked for."""
        is_first, preview, wanted = self._heights is None, self._chunks.sheet.preview, self._wanted
        names = [*names, *self._named] or self.names[:1]
        positions = {name: self._header.index(name) for name in names}
        pending = {
            name: Spellings(
                name,
                column_reader(
                    name,
                    wanted,
                    preview.marks[position],
                    preview.quotes_na,
                    self._record.formats[name],
                ),
                wanted.is_factor(name),
                preview.marks[position],
            )
            for name, position in positions.items()
            if name not in self._parsed
        }
        while pending:
            places: dict[str, list[tuple[int, int]]] = {name: [] for name in pending}
            heights, first_row, record = [], 0, start_record(preview, self._header)
            for body in progress(read_ahead(self._read_bodies(list(pending))), "Parsing"):
                for name, spellings in pending.items():
                    cells = body.column(positions[name])
                    places[name].append(self._shelf.put(spellings.take(cells, first_row)))
                heights.append(body.height)
                record.add_skipped(body.skipped_lines)
                first_row += body.height
            self._heights, self._record.skipped = heights, record.skipped
            for name in [name for name, spellings in pending.items() if spellings.finish()]:
                self._parsed[name] = pending.pop(name), places[name]
                self._finish_column(name)
        if is_first:
            sample_rows = index_sample_rows(preview, self.height)
            refuse_summary_rows(self, wanted, sample_rows, self._read_parts, self._cite_line)

    def _finish_column(self, name: str) -> None:
        spellings, formats = self._parsed[name][0], self._record.formats[name]
        self._record.missing_counts[name] = spellings.missing_counts
        if self._wanted.needs_elapsed_time(name) and not spellings.error:
            bodies = self._read_bodies(self._named or [name])
            others = read_other_inputs(name, self._header, self._wanted, bodies)
            try:
                refuse_wraparound(name, formats, self._read_parts(name), others, self._cite_line)
            except DataError as error:
                spellings.error = error.with_traceback(None)

    def list_read_notes(self) -> tuple[str, ...]:
        return self._record.list_notes()

    def _read_bodies(self, names: Sequence[str]) -> Iterator[Body]:
        positions = [self._header.index(name) for name in names]
        return self._stamp.guarded(Body(grid, positions) for grid in self._chunks.grids())

    def _read_parts(self, name: str) -> Iterator[Floats]:
        return (self._part(chunk, name).values for chunk in range(len(self._heights or ())))

    def _cite_line(self, row: int) -> str:
        """For an error only, since it reads the file again."""
        for body in self._read_bodies(self.names[:1]):
            if row < body.height:
                break
            row -= body.height
        return body.cite_line(row)

    def _batches(self, names: Sequence[str]) -> Batches:
        return InTurn(functools.partial(self._tables, names))

    def _tables(self, names: Sequence[str]) -> Iterator[Table]:
        self._stamp.check()
        self._parse(names)
        for chunk, height in enumerate(self._heights or ()):
            yield table_of({name: self._part(chunk, name) for name in names}, height)

    def _file_tables(self) -> Iterator[FileTable]:
        named = [position for position, name in enumerate(self._header) if name]
        tidiers = self._tidiers

        def tidy(body: Body, index: int) -> Cells:
            return tidiers[index].tidy(body.column(named[index]))

        for chunk, body in enumerate(self._read_bodies(self.names)):
            read, cells = functools.partial(self._part, chunk), functools.partial(tidy, body)
            yield FileTable(self.names, body.height, read, cells)

    @functools.cached_property
    def _tidiers(self) -> list[Tidier]:
        """For each column, after a pass over all of them."""
        named = [position for position, name in enumerate(self._header) if name]
        tidiers = [Tidier(self._chunks.sheet.preview.marks[position]) for position in named]
        for body in self._read_bodies(self.names):
            for position, tidier in zip(named, tidiers, strict=True):
                tidier.see(body.column(position))
        return tidiers

    def _part(self, chunk: int, name: str) -> Column:
        if name not in self._parsed:
            self._parse([name])
        return self._spellings(name).column(self._shelf.get(self._parsed[name][1][chunk]))


class _Shelf:
    """Keeps values in a temporary file of its own, which has no name and goes with it."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_HELD_BYTES)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def put(self, value: Any) -> tuple[int, int]:
        content = pickle.dumps(value, protocol=5)
        with self._using():
            return self._file.seek(0, 2), self._file.write(content)

    def get(self, place: tuple[int, int]) -> Any:
        with self._using():
            self._file.seek(place[0])
            content = self._file.read(place[1])
        return pickle.loads(content)

    @contextlib.contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except OSError as error:
            raise DataError(
                f"A large text file is parsed into a temporary file, which failed: {error}. "
                "Set TMPDIR to a folder with room for 8 bytes a value, or use Parquet."
            ) from None

"""Noticing that a file has changed between two passes over it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from symfit_dsl.errors import DataError

Item = TypeVar("Item")

_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


class Stamp:
    """The size and time of last change of a file, or of each data file in a folder."""

    def __init__(self, path: Path) -> None:
        self.path, self._source = path.absolute(), str(path)
        self._taken = self._take()
        self.files = list(self._taken)

    def _take(self) -> dict[Path, tuple[int, int]]:
        files = data_files(self.path) if self.path.is_dir() else [self.path]
        return {
            file: (status.st_size, status.st_mtime_ns) for file in files for status in [file.stat()]
        }

    def check(self) -> None:
        try:
            fault = "has changed" * (self._take() != self._taken)
        except OSError:
            fault = "has been moved or deleted"
        if fault:
            raise DataError(
                f"{self._source} {fault} since it was first read, and this needs its rows. "
                "Fit it again."
            )

    def guarded(self, items: Iterator[Item]) -> Iterator[Item]:
        """A pass, which fails unless the file is the same before and after it."""
        self.check()
        try:
            yield from items
        except DataError:
            self.check()
            raise
        self.check()


def data_files(folder: Path) -> list[Path]:
    """In the order of their names, with part.10 after part.9. Spark and Dask keep their own
    records under names that start with _ or a point."""

    if tables := [name for name in _LOGS if (folder / name).is_dir()]:
        raise DataError(
            f"{folder} is a {_LOGS[tables[0]]} table, whose files may hold rows that were deleted. "
            "Read it with that format's own library, or export it as plain Parquet."
        )

    def order(file: Path) -> list[str | int]:
        runs = re.split(r"([0-9]+)", file.as_posix())
        return [int(run) if i % 2 else run for i, run in enumerate(runs)]

    return sorted(_visible_files(folder), key=order)


def _visible_files(folder: Path) -> Iterator[Path]:
    """Links are followed, and what cannot be listed is an error, so that no rows are lost."""
    with os.scandir(folder) as listing:
        entries = [each for each in listing if each.name[0] not in "._" or "=" in each.name]
    for entry in entries:
        yield from _visible_files(Path(entry)) if entry.is_dir() else [Path(entry)]

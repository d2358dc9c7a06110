"""The files that commands read and write, where `-` is standard input or output."""

import contextlib
import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import symfit_dsl as sf
from symfit_dsl.atomic import replacing

if TYPE_CHECKING:
    from symfit_dsl.data.files.grid import FileTable, LongFile
    from symfit_dsl.data.table import Hints, Table

STANDARD = "-"


def read_data(path: str, hints: "Hints") -> "FileTable | LongFile":
    from symfit_dsl.data.files import read_content, read_table

    if path == STANDARD:
        return read_content(sys.stdin.buffer.read(), hints, "standard input")
    return read_table(path, hints)


def print_read_notes(table: "Table", label: str = "Data") -> None:
    """Print how `table` was read to standard error, for output that has no summary to say it."""
    for note in table.list_read_notes():
        print(f"{label}: {note}.", file=sys.stderr)


def scored_parts(
    table: "FileTable | LongFile", model: "sf.Model", score: Callable[["FileTable"], Any]
) -> Callable[[], Iterable[Any]]:
    """Starts a pass over the scores: of a small file at once, and of a large one batch by batch."""
    from symfit_dsl.data.files.grid import FileTable

    if isinstance(table, FileTable):
        return [score(table)].__iter__
    batches = table.file_batches(model.plan.inputs).map(score)
    has_warned = False

    def parts() -> Iterator[Any]:
        nonlocal has_warned
        with warnings.catch_warnings(record=True) as caught:
            yield from batches
        for first in caught[: not has_warned]:
            more = f" So do rows in {len(caught) - 1:,} later batches." * (len(caught) > 1)
            warnings.warn(f"{first.message}{more}", first.category, stacklevel=1)
        has_warned = True

    return parts


def read_model(path: str) -> "sf.Fit | Any":
    if path != STANDARD:
        return sf.load(path)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "model.json")
        copy.write_bytes(sys.stdin.buffer.read())
        try:
            return sf.load(copy)
        except sf.SymfitError as error:
            error.message = error.message.replace(str(copy), "Standard input")
            raise


def saved(fit: "sf.Fit | sf.Map", **options: Any) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        fit.save(copy := Path(folder, "model.json"), **options)
        return copy.read_bytes()


def check_paths(inputs: Sequence[str], outputs: Iterable[str | None]) -> None:
    """Before the work: no output may be an input or another output, or lack its folder."""
    if inputs.count(STANDARD) > 1:
        raise sf.OptionError("Only one of the inputs can be standard input.")
    sources = set(map(_input_identity, inputs))
    targets = set()
    for path in filter(None, outputs):
        identity = path if path == STANDARD else _identity(path)
        if identity in sources:
            raise sf.OptionError(f"{path} is an input, so it is not overwritten. Choose another.")
        if identity in targets:
            raise sf.OptionError(f"Two outputs would go to {path}. Give each a path of its own.")
        if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
            fault = "it is a folder" if os.path.isdir(path) else "its folder does not exist"
            raise sf.DataError(f"Cannot write {path}: {fault}.")
        targets.add(identity)


def _input_identity(path: str) -> object:
    if path == STANDARD:
        with contextlib.suppress(OSError):  # it may be redirected from a file
            status = os.fstat(sys.stdin.fileno())
            return status.st_dev, status.st_ino
        return None
    if "#" in path:
        from symfit_dsl.data.files import locate

        path = str(locate(path)[0])
    return _identity(os.path.expanduser(path))


def _identity(path: str) -> object:
    """The same for one file, whatever links or letter case lead to it."""
    try:
        status = os.stat(path)
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def write(path: str, content: str | bytes) -> None:
    """Text is UTF-8, except on a terminal, and ends in a line end."""
    write_parts(path, [content.removesuffix("\n") + "\n" if isinstance(content, str) else content])


def write_parts(path: str, parts: Iterable[str | bytes]) -> None:
    """One after another, as they come."""
    if path == STANDARD:
        for part in parts:
            _print(part)
        return
    with replacing(path) as draft, draft.open("wb") as stream:
        stream.writelines(map(_encoded, parts))


def _encoded(part: str | bytes) -> bytes:
    return part.encode(errors="backslashreplace") if isinstance(part, str) else part


def _print(part: str | bytes) -> None:
    if isinstance(part, str) and sys.stdout.isatty():
        sys.stdout.write(part)
        return
    try:
        sys.stdout.buffer.write(_encoded(part))
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise  # the reader has had enough, as `head` does, and click ends quietly
    except OSError as error:
        raise sf.DataError(f"Cannot write standard output: {error.strerror}.") from None

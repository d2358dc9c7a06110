"""Writing a file so that a failure leaves the old one whole."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from symfit_dsl.errors import DataError


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives a path to write, which then takes the place of `path`."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f".{secrets.token_hex(8)}.part"
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device stays one
            yield Path(path)
            return
        if target.exists():  # which may be private
            draft.touch(0o600)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise DataError(f"Cannot write {os.fspath(path)}: {error.strerror}.") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()

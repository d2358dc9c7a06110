"""A progress bar for long work. It shows only on a terminal, and only once the work proves long."""

import sys
import threading
from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")

_DELAY = 1.0  # seconds


def progress(items: Iterable[Item], what: str, total: int | None = None) -> Iterable[Item]:
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    if not on_terminal or threading.current_thread() is not threading.main_thread():
        return items
    import tqdm

    bar: Iterable[Item] = tqdm.tqdm(items, what, total, leave=False, delay=_DELAY)
    return bar

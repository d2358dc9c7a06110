"""Work on rows in cache-sized blocks, spread over threads.

Workers run NumPy kernels only, which release the interpreter's lock; they never touch SymPy.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

Task = TypeVar("Task")
Result = TypeVar("Result")

_BLOCK_CELLS = 1 << 18
FEWEST_ROWS, _MOST_ROWS = 1 << 10, 1 << 15
_MOST_BLOCKS_IN_A_RUN = 16  # so that an interrupt is noticed soon
_SMALL_CELLS, _WIDE = 8000, 200
_MOST_WORKERS = 8  # more only queue for the interpreter's lock
_BLAS_LOCK = threading.Lock()


@functools.lru_cache(maxsize=256)
def block_rows(width: int) -> int:
    return min(max(_BLOCK_CELLS // max(width, 1), FEWEST_ROWS), _MOST_ROWS)


def map_runs(work: Callable[[list[slice]], Result], rows: int, width: int) -> Iterator[Result]:
    """Call `work` on runs of consecutive blocks, and yield its results in row order."""
    size = block_rows(width)
    blocks = [slice(start, min(start + size, rows)) for start in range(0, rows, size)]
    if len(blocks) < 3:
        return map_tasks(work, [blocks])
    step = min(-(-len(blocks) // (2 * _workers())), _MOST_BLOCKS_IN_A_RUN)
    return map_tasks(work, [blocks[i : i + step] for i in range(0, len(blocks), step)])


def each_block(work: Callable[[slice], object], rows: int, width: int) -> None:
    """Call `work`, which stores its own results, on every block."""

    if 0 < rows <= FEWEST_ROWS:  # a one-row prediction would spend a tenth of its time below
        with np.errstate(all="ignore"):
            work(slice(0, rows))
        return

    def run(blocks: list[slice]) -> None:
        for block in blocks:
            work(block)

    for _ in map_runs(run, rows, width):
        pass


def map_tasks(work: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
    """Results in the order of the tasks. Overflow is silent, since callers check what comes out."""

    def quietly(task: Task) -> Result:
        with np.errstate(all="ignore"):
            return work(task)

    def run_in_worker(task: Task) -> Result:
        with _limit_blas_threads():  # a new thread does not inherit a thread-local limit
            return quietly(task)

    if len(tasks) == 1 or _workers() == 1:
        yield from map(quietly, tasks)
        return
    with _limit_blas_threads():
        pool = ThreadPoolExecutor(min(_workers(), len(tasks)))
        try:
            yield from pool.map(run_in_worker, tasks)
        finally:
            pool.shutdown(cancel_futures=True)


def one_blas_thread(rows: int, width: int) -> contextlib.AbstractContextManager[None]:
    """On tall, narrow matrices BLAS's own threads cost far more than they save. It does not start
    them on small ones, and on wide ones they help."""
    is_tall = rows * width > _SMALL_CELLS and width < _WIDE
    return _limit_blas_threads() if is_tall else contextlib.nullcontext()


def _workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_WORKERS)


@functools.cache
def _get_blas_controller() -> Any:
    import scipy.linalg  # noqa: F401  (the controller sees only libraries already loaded)
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def _list_multithreaded_libraries() -> list[str]:
    libraries = _get_blas_controller().lib_controllers
    return [library.filepath for library in libraries if (library.num_threads or 1) > 1]


@contextlib.contextmanager
def _limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, so that its threads do not compete with the workers.

    A limit is process-wide or thread-local, depending on the library and on threadpoolctl's
    version. From 3.8, threadpoolctl also ignores all threads but the one that set a process-wide
    limit, until that thread exits the context manager. Two rules are correct in all of these cases:
    the thread that sets a limit restores it, and it restores only a limit that it changed.
    """
    with contextlib.ExitStack() as stack:
        with _BLAS_LOCK:  # or another thread's limit could be saved as the original
            if paths := _list_multithreaded_libraries():
                stack.enter_context(_get_blas_controller().select(filepath=paths).limit(limits=1))
                if _list_multithreaded_libraries() == paths:  # another thread owns the limit
                    stack.close()
        yield

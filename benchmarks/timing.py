"""Timing our call beside a peer's in one run, and printing the comparison."""

import subprocess
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

_SECONDS = 0.7
_FEWEST_RUNS = 3


class Seconds(float):
    """A time that remembers its call, so that the call's memory can be measured apart from it."""

    call = None


def peak_memory(call):
    """What Python and NumPy allocate during the call, beyond the data that they held before."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return f"{peak:,.0f} MB" if peak >= 1 else "<1 MB"


def best_time(call, seconds=_SECONDS):
    """The least time of repeated calls, after one to warm up, and that call's answer."""
    answer, times, begun = call(), [], time.perf_counter()
    while len(times) < _FEWEST_RUNS or time.perf_counter() - begun < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    best = Seconds(min(times))
    best.call = call
    return best, answer


def in_r(setup, call, columns, runs=_FEWEST_RUNS, seconds=_SECONDS):
    """As `best_time`, for R code that gives numbers and finds the columns in the data frame `d`."""
    script = f"""
        suppressMessages({{{setup}}})
        cells <- readBin("in", "double", file.size("in") / 8)
        d <- as.data.frame(matrix(cells, ncol={len(columns)}))
        names(d) <- c({", ".join(map(repr, columns))})
        now <- function() as.numeric(Sys.time())
        times <- c(); begun <- now()
        while (length(times) < {runs} || now() - begun < {seconds}) {{
            start <- now(); answer <- {call}; times <- c(times, now() - start)
        }}
        writeBin(c(min(times), as.numeric(answer)), "out")
    """
    with tempfile.TemporaryDirectory() as folder:
        np.array([columns[name] for name in columns], dtype=float).tofile(Path(folder, "in"))
        Path(folder, "run.R").write_text(script)
        subprocess.run(["Rscript", "run.R"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        numbers = np.fromfile(Path(folder, "out"))
    return numbers[0], numbers[1:]


COLUMNS = ["Work", "Peer", "Peer's time", "Ours", "Ratio", "Target", "Peak memory", "Answers"]


def line(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def heading():
    line(*COLUMNS)
    print("|---" * len(COLUMNS) + "|")


def shown(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def row(work, peer, theirs, ours, target, difference, memory=None):
    """With no peer, `theirs` is None. A ratio below its target is marked."""
    memory = memory or (peak_memory(ours.call) if isinstance(ours, Seconds) else "")
    if theirs is None:
        return line(work, peer, "", shown(ours), "", target, memory, difference)
    ratio = f"{theirs / ours:,.0f}x" if theirs > 100 * ours else f"{theirs / ours:.3g}x"
    ratio += " **missed**" * (bool(theirs < target * ours))
    return line(work, peer, shown(theirs), shown(ours), ratio, f"{target}x", memory, difference)


def race(work, peer, their_call, our_call, target, memory=None):
    """Both calls give the same numbers. Their difference is relative to the largest of each row."""
    (theirs, expected), (ours, found) = best_time(their_call), best_time(our_call)
    expected, found = (np.atleast_2d(np.asarray(each, dtype=float)) for each in (expected, found))
    gaps = np.abs(found - expected).max(axis=-1) / np.abs(expected).max(axis=-1)
    row(work, peer, theirs, ours, target, f"{gaps.max():.0e}", memory)


def alone(work, call, target=""):
    """For work that no peer does."""
    row(work, "", None, best_time(call)[0], target, "")

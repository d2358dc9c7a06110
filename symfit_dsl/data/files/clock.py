"""Clock times that wrap around, as at midnight, so that later rows would count as earlier."""

from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.data.files.arrow import Cells, chained, distinct, flags, matching
from symfit_dsl.data.files.dates import CLOCK_FORMAT, MINUTES_FORMAT, MOMENT
from symfit_dsl.errors import DataError

_PERIOD_SECONDS = {CLOCK_FORMAT: 86_400, MINUTES_FORMAT: 3_600}
_PERIOD = 86_400  # in ticks
_MAX_JITTER = 60  # ticks by which a log's rows may be out of order
_MAX_STEPS = 1_000_000  # that are examined, to bound the memory for a large file


def refuse_wraparound(
    name: str,
    formats: set[str],
    parts: Iterable[Floats],
    other_inputs: Iterable[Sequence[Cells]],
    cite_line: Callable[[int], str],
) -> None:
    """Raise if the times in `parts`, the consecutive chunks of a column, seem to wrap around.

    `other_inputs` has the same chunks of the formula's other inputs, and is read only if needed.
    """
    for column_format in formats & _PERIOD_SECONDS.keys():
        seconds = _PERIOD_SECONDS[column_format]
        rows, ticks = _find_changes(part * (_PERIOD * 86_400 / seconds) for part in parts)
        steps = np.diff(ticks)
        direction = -1 if np.sign(steps).sum() < 0 else 1  # the newest row may be first
        is_drop = direction * steps < -_MAX_JITTER
        is_wrapped = is_drop.any() and _is_wrapped(ticks[::direction], is_drop[::direction])
        if is_wrapped and not _are_drops_explained(rows, is_drop, other_inputs):
            index = int((direction * steps).argmin())
            start, end = (timedelta(0, int(t) * seconds // _PERIOD) for t in ticks[index:][:2])
            raise DataError(
                f"{name!r} wraps around in {cite_line(int(rows[index + 1]))}, from {start} to "
                f"{end}, as a clock does at midnight, after 12:59 or at a full hour. Add the "
                "dates, or write the later times as in 24:10, 13:10 or 1:00:10. If the times are "
                f"meant as written, sort the rows by {name!r}, or add their group to the formula."
            )


def _find_changes(parts: Iterable[Floats]) -> tuple[Array, Array]:
    """Return the rows whose tick differs from the previous one, and their ticks."""
    rows = ticks = np.zeros(0, dtype=int)
    offset = 0
    for part in parts:
        finite = np.flatnonzero(np.isfinite(part))
        rows = np.append(rows, offset + finite)
        ticks = np.append(ticks, (part[finite] + 1e-6).astype(int))
        is_change = np.diff(ticks, prepend=-1) != 0
        rows, ticks, offset = rows[is_change], ticks[is_change], offset + len(part)
        if len(rows) > _MAX_STEPS:
            break
    return rows, ticks


def _is_wrapped(ticks: Array, is_drop: Array) -> bool:
    """Whether mostly ascending `ticks` are rotated, continue through 0, or cluster around it."""
    steps, distinct_ticks = np.diff(ticks), np.unique(ticks)
    is_rotated = ticks[-1] <= ticks[0] and (steps[is_drop] == -np.ptp(ticks)).all()
    if is_rotated and len(distinct_ticks) >= 4:
        return True
    if ticks.max() > _PERIOD:  # elapsed times
        return False
    max_step = np.clip(2 * steps[steps <= _PERIOD / 2].max(), _PERIOD / 6, _PERIOD / 2)
    is_continuous = (steps > -_PERIOD) & (steps + _PERIOD <= max_step)
    is_log = is_continuous.any() and 10 * (is_drop & ~is_continuous).sum() < len(steps)
    return bool(is_log or np.diff(distinct_ticks).max() > _PERIOD * 14 / 24)


def _are_drops_explained(rows: Array, is_drop: Array, chunks: Iterable[Sequence[Cells]]) -> bool:
    """Whether another input holds dates, or each drop starts a new run of one, as of a subject."""
    samples, offset = [], 0
    for columns in filter(None, chunks):
        indices = rows[(rows >= offset) & (rows < offset + len(columns[0]))] - offset
        samples.append([cells.take(indices) for cells in columns])
        offset += len(columns[0])
    for cells in map(chained, zip(*samples, strict=True)):
        if flags(matching(cells, MOMENT)).mean() > 0.5:
            return True
        is_change = np.diff(distinct(cells)[0]) != 0
        if 2 * is_change[~is_drop].sum() < (~is_drop).sum():
            is_drop = is_drop & ~is_change
    return not is_drop.any()

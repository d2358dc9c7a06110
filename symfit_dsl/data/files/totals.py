"""Rows that summarize other rows, and must not be fitted with them.

A table with any has one that summarizes the rows above it, those below it or all the others: the
first subtotal, for instance. A label tells which statistic to compare. Without one, only a sum can
be told from an observation, since a mean or an extreme is a plausible value.
"""

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.data.files.row_statistics import (
    LAST_ROWS,
    Comparison,
    Segments,
    split_rows,
)
from symfit_dsl.data.files.summary_labels import STATISTICS, SampleRows, SummaryLabel, find_labels
from symfit_dsl.data.files.wanted import Wanted
from symfit_dsl.data.table import Table
from symfit_dsl.errors import DataError

_MAX_COLUMNS = 6
_NAMED_ROWS = 3
_WORDS = re.compile(r"\s*[^\W\d_]\D+")
_MAX_LABEL_ROWS = 5  # that are compared, of a repeated label
_MIN_EVIDENCE = 2  # Max is also a name and SD a state, so one imprecise match is not enough


def refuse_summary_rows(
    table: Table,
    wanted: Wanted,
    sample_rows: SampleRows,
    read_parts: Callable[[str], Iterable[Floats]],
    cite_line: Callable[[int], str],
) -> None:
    """Raise if a row of `table` summarizes others.

    `sample_rows` has the cells of the first and last rows by index, because a label is often in a
    column that is never loaded. `read_parts` gives a numeric column in consecutive chunks.
    """
    if table.height < 3 or not (names := _list_numeric_columns(table, wanted)):
        return
    levels = {level for column_levels in wanted.levels.values() for level in column_levels}
    # Without a response the rows are inputs to predict from, and a mean is a reasonable one.
    has_inputs_only = wanted.is_fitted and not all(name in table for name in wanted.names)
    statistics = {"sum"} if has_inputs_only else set(STATISTICS)
    with np.errstate(all="ignore"):
        segments = split_rows(zip(*map(read_parts, names), strict=True), table.height)
        labels = find_labels(sample_rows, levels) + _find_named_last_rows(segments, sample_rows)
        labels = [label for label in labels if statistics.intersection(label.statistics)]
        matches = [*_match_labels(segments, labels, statistics), *_match_sums(segments)]
        matches = matches or list(_match_inexact(segments, labels, table.height))
    if matches:
        row, reason = min(matches, key=lambda match: match[0])
        cells = [cell.strip() for cell in sample_rows.get(row, ())]
        texts = [label.text for label in labels if label.text and label.text in cells]
        texts += [cell for cell in cells if cell[:1].isalpha()]
        label = f" labelled {texts[0]!r}" if texts else ""
        raise DataError(
            f"The row{label} in {cite_line(row)} seems to be {reason}. Delete all summary rows. "
            "If it is an observation, pass the data as a data frame or a Parquet file."
        )


def _list_numeric_columns(table: Table, wanted: Wanted) -> list[str]:
    names: list[str] = []
    for name in filter(table.__contains__, wanted.names or table.names[:_MAX_COLUMNS]):
        with contextlib.suppress(DataError):  # it is raised again if the column is used
            if len(names) < _MAX_COLUMNS and name not in wanted.factors:
                names += [name] * (table.kinds([name]) == ("number",))
    return names


def _find_named_last_rows(segments: Segments, sample_rows: SampleRows) -> list[SummaryLabel]:
    """Find the last rows with a unique word for a label, which may name a statistic in a language
    that `find_labels` does not know."""
    counts = Counter(cell for cells in sample_rows.values() for cell in cells)
    midrange = (np.fmin.reduce(segments.values) + np.fmax.reduce(segments.values)) / 2
    is_center_point = np.isclose(segments.values[-_NAMED_ROWS:], midrange).all(axis=1)
    return [
        SummaryLabel("", [row], ("mean", "dispersion"))
        for row in segments.first_rows[-_NAMED_ROWS:][~is_center_point].tolist()
        if row >= 3
        and any(counts[cell] == 1 and _WORDS.fullmatch(cell) for cell in sample_rows.get(row, ()))
    ]


def _list_scopes(rows: Array, row: int, label_rows: Sequence[int]) -> list[tuple[str, Array]]:
    """List masks of `rows`. The other rows of a repeated label bound the scopes, or are omitted."""
    is_other = ~np.isin(rows, label_rows)
    is_adjacent = np.isin(np.searchsorted(label_rows, rows) - label_rows.index(row), (0, 1))
    sides = [("the rows above it", rows < row), ("the rows below it", rows > row)]
    scopes = [*sides, ("the other rows", rows != row)]
    scopes += [(name, side & is_adjacent) for name, side in sides if len(label_rows) > 1]
    return [(name, scope & is_other) for name, scope in scopes if (scope & is_other).any()]


def _match_labels(
    segments: Segments, labels: Sequence[SummaryLabel], statistics: Collection[str]
) -> Iterator[tuple[int, str]]:
    """Yield a row of each label of which half the rows equal a statistic that it names."""
    rows = segments.first_rows
    for label in labels:
        indices = np.flatnonzero(np.isin(rows, label.rows))[:_MAX_LABEL_ROWS]
        matches = []
        for index in indices:
            candidates = [
                (comparison.count_evidence(statistic), f"the {statistic} of {name}")
                for name, scope in _list_scopes(rows, rows[index], label.rows)
                for comparison in [Comparison(segments, index, scope)]
                for statistic in filter(statistics.__contains__, label.statistics)
            ]
            evidence, reason = max(candidates, key=lambda each: each[0], default=(0, ""))
            is_finite = np.isfinite(segments.values[index])  # a blank label needs precise values
            if evidence and (label.text or (is_finite.all() and evidence > len(is_finite))):
                matches.append((evidence, int(rows[index]), reason))
        total_evidence = sum(match[0] + label.is_explicit for match in matches)
        if 2 * len(matches) >= len(indices) and total_evidence >= _MIN_EVIDENCE:
            yield matches[0][1:]


def _match_sums(segments: Segments) -> Iterator[tuple[int, str]]:
    """Yield the complete rows that are sums whatever their labels. Cumulative sums select them."""
    rows, values = segments.first_rows, segments.values
    sums = segments.moments[1] + segments.moments[0] * segments.origin
    above, others = sums.cumsum(axis=0) - sums, sums.sum(axis=0) - sums
    is_close = abs(np.array([above, others - above, others]) - values) < 0.002 * abs(values)
    is_candidate = is_close.any(axis=(0, 2)) & np.isfinite(values).all(axis=1)
    for index in np.flatnonzero(is_candidate):
        for name, scope in _list_scopes(rows, rows[index], [rows[index]]):
            if Comparison(segments, int(index), scope).is_certain_sum():
                yield int(rows[index]), f"the sum of {name}"


def _match_inexact(
    segments: Segments, labels: Sequence[SummaryLabel], row_count: int
) -> Iterator[tuple[int, str]]:
    """Yield the rows whose numbers need not add up: an explicit label below all observations, and
    a total that exceeds them."""
    rows = segments.first_rows
    labels = [label for label in labels if len(label.rows) == 1 and label.text]
    is_other = ~np.isin(rows, [label.rows[0] for label in labels])
    observations = rows[is_other & np.isfinite(segments.values).any(axis=1)]
    for label in labels:
        row, index = label.rows[0], int(rows.searchsorted(label.rows[0]))
        if label.is_explicit and row > max(observations.max(initial=1), row_count - LAST_ROWS):
            yield row, "a summary of the rows above it"
        has_scope = label.names_total and len(observations) > 1
        if has_scope and Comparison(segments, index, is_other).exceeds_scope():
            yield row, "a total, since it exceeds all the other rows"

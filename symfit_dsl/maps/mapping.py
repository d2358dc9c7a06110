"""The entrance: a map of a formula's columns, or of given distances."""

from collections.abc import Mapping, Sequence
from typing import Any, Never

import numpy as np

from symfit_dsl.compiler.model import build, table_for
from symfit_dsl.compiler.roles import Request
from symfit_dsl.data.rows import Rows
from symfit_dsl.data.series import is_pandas
from symfit_dsl.data.table import Table
from symfit_dsl.errors import OptionError, one_of, suggest
from symfit_dsl.estimate.options import whole_number
from symfit_dsl.language.formula import Formula, text_of
from symfit_dsl.limits import Limits, limits_or_default
from symfit_dsl.maps.columns import Metric, check_formula
from symfit_dsl.maps.given import read_distances
from symfit_dsl.maps.result import Facts, Map, Mapped
from symfit_dsl.solvers.sammon.measuring import MOST_EXACT, stress_of
from symfit_dsl.solvers.sammon.spaces import Matrix, Points, Space, distinct_rows
from symfit_dsl.solvers.sammon.stages import sammon

_MOST_DIMS, _FEWEST_LANDMARKS, _MOST_LANDMARKS = 50, 10, 20_000
_OPTIONS = ("distances", "dims", "scale", "method", "landmarks", "missing", "limits")


def nonlinear_map(
    formula: str | Formula | None = None,
    data: Any = None,
    *,
    distances: Any = None,
    dims: int = 2,
    scale: bool = True,
    method: str = "sammon",
    landmarks: int = 3000,
    missing: str = "drop",
    limits: Limits | None = None,
    **unknown: Never,
) -> Map:
    """Place the rows of a table in `dims` dimensions, keeping their distances as well as possible.

    formula: the columns to measure distance in, as in "~ a + log(b) + g" or "~ .".
    distances: a square matrix, in place of the formula and the data.
    scale: whether each column is divided by its standard deviation.
    method: "sammon", which gives the most care to short distances.
    landmarks: the most rows that are moved together. Any others are placed among those.
    missing: "drop" gives incomplete rows NaN coordinates, and "raise" refuses them.
    """
    for name in unknown:
        fix = suggest(name, _OPTIONS, "options")
        raise OptionError(f"nonlinear_map has no option {name!r}. {fix}")
    one_of(method, "method", ["sammon"])
    one_of(missing, "missing", ["drop", "raise"])
    dims = whole_number(dims, "dims", 1, _MOST_DIMS)
    landmarks = whole_number(landmarks, "landmarks", _FEWEST_LANDMARKS, _MOST_LANDMARKS)
    if not isinstance(scale, bool | np.bool_):
        raise OptionError(f"scale must be True or False, not {scale!r}.")
    if (formula is None, data is None) != (distances is not None,) * 2:
        raise OptionError(
            'Give a formula and its data, as in nonlinear_map("~ a + b + c", data), or else '
            "distances= alone."
        )
    if formula is None:
        matrix, labels = read_distances(distances)
        count = len(matrix)
        rows, table = Rows([], count, count), Table([], count, {}.__getitem__)
        return _solved(Matrix(matrix), rows, table, None, labels, dims, landmarks)
    text, limits = text_of(formula), limits_or_default(limits)
    check_formula(text, limits)
    table = table_for(formula, _pinned(data), limits)
    model, rows = build(Request(text, table.names, limits), table, missing)
    count = rows.count
    distinct, index = distinct_rows(model.design_of(Rows(rows.inputs, count, count)))
    metric = Metric(model, distinct, index, bool(scale))
    space = Points(metric.stretched(distinct - metric.centre), index)
    rows = Rows([], count, rows.height, rows.positions)
    return _solved(space, rows, table, metric, None, dims, landmarks)


def _pinned(data: Any) -> Any:
    """Any column may later colour a plot, and is read only then. A shallow copy costs nothing, and
    keeps the rows and columns as they are now, should the caller sort or drop some."""
    if is_pandas(data, "DataFrame"):
        return data.copy(deep=False)
    return dict(data) if isinstance(data, Mapping) else data


def _solved(
    space: Space,
    rows: Rows,
    table: Table,
    metric: Metric | None,
    labels: Sequence[str] | None,
    dims: int,
    landmarks: int,
) -> Map:
    coordinates, distinct = sammon(space, dims, landmarks), len(space.masses)
    exact = distinct <= MOST_EXACT or metric is None
    facts = Facts(
        dims=dims,
        rows=rows.count,
        height=rows.height,
        landmarks=landmarks if landmarks < distinct else 0,
        stress=stress_of(space, coordinates, exact),
        is_exact=exact,
        is_scaled=metric is not None and metric.is_scaled,
        constant=metric.constant if metric else [],
    )
    return Map(facts, Mapped(space, coordinates, rows, table, metric, labels))

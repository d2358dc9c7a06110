"""The check for a smooth with too few knots: its residuals still vary along its inputs."""

import math
from collections.abc import Iterator

import numpy as np

from symfit_dsl.analysis.checks.finding import Finding
from symfit_dsl.analysis.checks.patterns import in_order, neighbours
from symfit_dsl.analysis.checks.residuals import LEVEL, Residuals
from symfit_dsl.analysis.distributions import f_tail
from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.kernels import evaluate
from symfit_dsl.compiler.penalties import multiplier, shrunk_terms

_CELLS_FOR_EACH_COLUMN = 4
_LEAST_SHARE = 0.02


def few_knots(residuals: Residuals) -> Iterator[Finding]:
    solution, some = residuals.solution, residuals.some
    if solution.shares is None or not solution.model.layout.is_penalised:
        return
    model, inputs = solution.model, residuals.sample.rows.block(some)
    columns = {j: c for p in residuals.curve.parts for j, c in zip(p.span, p.columns, strict=True)}
    terms = shrunk_terms(model.layout, model.state)
    for term in (term for term in terms if not term.is_network and term.positions[0] in columns):
        column = columns[term.positions[0]]
        along = [x for i, _ in column.modes for x in model.plan.bases[i].term.inputs]
        expressions = multiplier(model.layout, column).value, *along
        values = evaluate(expressions, inputs, model.state, len(some))
        (by, *places), left = values[:, values[0] != 0], residuals.tamed[some][values[0] != 0]
        if np.unique(places, axis=1).shape[1] <= len(term.positions) + 2:
            continue  # there is a knot at every value already
        share, p = _pattern(left * by, places, len(term.positions))
        if p * len(terms) < LEVEL and share > _LEAST_SHARE:
            edf = solution.shares[term.positions].sum()
            yield Finding(
                "few_knots",
                f"{term.name} is too stiff: it has {edf:.3g} of a possible {len(term.positions)} "
                f"degrees of freedom, and a pattern along it makes up {share:.0%} of the "
                f"residuals' variance. Raise {'k' if term.df is None else 'df'}, unless "
                "neighbouring errors are correlated.",
                share,
            )


def _pattern(left: Floats, places: list[Floats], width: int) -> tuple[float, float]:
    """The share of the variance that it has, and its p-value. Cells much finer than the knots see
    a faint pattern, and neighbours a fast one."""
    count = round((_CELLS_FOR_EACH_COLUMN * width) ** (1 / len(places)))
    cells = np.zeros(len(left), dtype=np.intp)
    for x in places:
        cells = cells * count + np.sort(x).searchsorted(x) * count // len(x)
    sums, squares = np.bincount(cells, left), np.bincount(cells, np.square(left))
    used = int(np.count_nonzero(squares))
    if not used:
        return 0.0, 1.0
    statistic = float((np.square(sums[squares > 0]) / squares[squares > 0]).sum())
    tests = [((statistic - used) / len(left), f_tail(statistic / used, used, math.inf))]
    if len(places) == 1:
        tests.append(neighbours(left[in_order(places[0])], width))
    share, p = min(tests, key=lambda test: (test[0] <= _LEAST_SHARE, test[1]))
    return share, p * len(tests)

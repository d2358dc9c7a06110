"""Inference from the covariance: tests, Wald intervals and correlations."""

from typing import NamedTuple

import numpy as np

from symfit_dsl.analysis.distributions import critical_value, reference_df, two_sided
from symfit_dsl.analysis.selection import has_valid_tests
from symfit_dsl.arrays import Floats, dense
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.named import Table


class Interval(NamedTuple):
    low: float
    high: float


def covariance(solution: Solution) -> Floats:
    root = solution.conversion @ solution.root
    matrix = root @ root.T
    matrix = dense(matrix)
    unknown = np.isnan(solution.stderr)
    matrix[unknown] = matrix[:, unknown] = np.nan
    return np.asarray(matrix)


def correlation(solution: Solution) -> Floats:
    with np.errstate(all="ignore"):
        return np.asarray(covariance(solution) / solution.stderr / solution.stderr[:, None])


def ratios(solution: Solution) -> Floats:
    with np.errstate(all="ignore"):
        # One coefficient of a curve means nothing by itself. The curve has a test of its own.
        untested = solution.model.layout.penalised | (not has_valid_tests(solution))
        return np.where(untested, np.nan, solution.params / solution.stderr)


def p_values(solution: Solution) -> Floats:
    return np.asarray(two_sided(ratios(solution), reference_df(solution)))


@np.errstate(all="ignore")
def wald_intervals(solution: Solution, level: float) -> tuple[Floats, Floats]:
    reach = critical_value(solution, level) * solution.stderr
    return solution.params - reach, solution.params + reach


def coefficient_table(solution: Solution, level: float) -> Table:
    low, high = wald_intervals(solution, level)
    return Table(
        {
            "name": list(solution.model.parameters),
            "estimate": solution.params.copy(),
            "stderr": solution.stderr.copy(),
            "t": ratios(solution),
            "p": p_values(solution),
            "low": low,
            "high": high,
        }
    )

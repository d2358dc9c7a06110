"""A solution's reference distributions: Student's t and F, or their limits if sigma is known."""

import math
from typing import Any

import numpy as np

from symfit_dsl.errors import OptionError
from symfit_dsl.estimate.options import finite
from symfit_dsl.estimate.solution import Solution


def reference_df(solution: Solution) -> float:
    if solution.options.known_sigma:
        return math.inf
    return solution.df_resid if solution.df_resid > 1e-9 else math.nan


def check_level(level: Any) -> float:
    if not 0 < finite(level, "level") < 1:
        raise OptionError(f"level lies between 0 and 1, as in 0.95. It is {level!r}.")
    return float(level)


def critical_value(solution: Solution, level: float) -> float:
    """How many standard errors a two-sided interval reaches."""
    from scipy.special import ndtri, stdtrit

    df, tail = reference_df(solution), (1 - check_level(level)) / 2
    return -float(ndtri(tail) if df == math.inf else stdtrit(df, tail))


def two_sided(statistic: Any, df: float) -> Any:
    from scipy.special import ndtr, stdtr

    return 2 * (ndtr(-np.abs(statistic)) if df == math.inf else stdtr(df, -np.abs(statistic)))


def f_tail(statistic: float, tested: float, df: float) -> float:
    from scipy.special import chdtrc, fdtrc

    return float(
        chdtrc(tested, statistic * tested) if df == math.inf else fdtrc(tested, df, statistic)
    )

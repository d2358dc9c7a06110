"""The fitted rows as points: which of them to draw, and how far each is from the fit."""

from typing import Any

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.errors import OptionError
from symfit_dsl.estimate.batched.passes import fitted_count
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.plots.canvas import at_least_zero

POINTS = 5000
_MOST_OUTLIERS = 100


def require_rows(solution: Solution, kind: str) -> None:
    if not solution.has_rows:
        raise OptionError(
            f"The {kind} plot needs the fitted rows, which a saved fit does not hold. "
            'Fit the data again, or plot "curve", "effects" or "contour".'
        )


def precisions(solution: Solution, response: int) -> Floats | None:
    if not solution.has_rows or (weights := solution.sample.weights) is None:
        return None
    return weights if weights.ndim == 1 else np.asarray(weights[response])


def scaled_residuals(solution: Solution, response: int) -> Floats:
    """In standard deviations of each reading."""
    weighted = solution.sample.weigh(solution.residuals)[response]
    return np.asarray(weighted / np.sqrt(solution.variance[response]))


def drawn_rows(solution: Solution, response: int, points: Any) -> Array:
    """All the rows, or `points` at random and the outliers, which a sample would likely miss."""
    from scipy.special import ndtri

    most = POINTS if points is True else int(at_least_zero(points, "points"))
    if not solution.has_rows or not most:
        return np.arange(0)
    count = solution.sample.count
    if count <= most:
        return np.arange(count)
    size = abs(scaled_residuals(solution, response))
    outliers = np.flatnonzero(size > -ndtri(0.025 / count))
    worst = outliers[np.argsort(size[outliers])[-_MOST_OUTLIERS:]]
    return np.union1d(np.random.default_rng(0).choice(count, most, replace=False), worst)


def thinning(solution: Solution, rows: Array) -> str:
    """A note for the panel, if only some of the rows are in it."""
    is_thinned = len(rows) and len(rows) < fitted_count(solution)
    return f"{len(rows):,} of {fitted_count(solution):,} rows drawn" if is_thinned else ""

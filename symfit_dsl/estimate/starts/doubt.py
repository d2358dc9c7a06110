"""Signs that an optimum may not be the best one."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from symfit_dsl.arrays import Array, Floats

ABOUT_AS_GOOD = 4.0  # residual variances, which is roughly a test at 5%
NEARLY_ALL = 0.01  # the share of the response's spread that a plainly good fit leaves
_FEWEST_FOR_A_PATTERN = 20
_PATTERN = 2.5  # standard errors of the correlation between neighbouring residuals


def is_weak(left_over: Any, rows: Any) -> Any:
    """Whether a fit explains too little, or has too few rows, for its residuals to vouch for it."""
    return (left_over > 0.5) | ((rows < _FEWEST_FOR_A_PATTERN) & (left_over > NEARLY_ALL))


def has_pattern(
    residuals: Floats, inputs: Iterable[Array | None], heights: Array, size: int
) -> Array:
    """For each group, whether neighbours along any input are more alike than noise would be.

    Residuals are by response, row and group, and zero beyond a group's height.
    """
    count, patterned = heights * len(residuals), np.zeros(residuals.shape[-1], dtype=bool)
    real = np.arange(residuals.shape[1])[:, None] < heights
    total = np.square(residuals).sum(axis=(0, 1))
    for values in (values for values in inputs if values is not None):
        order = np.argsort(np.where(real, values, np.inf), axis=0, kind="stable")
        ordered = residuals[:, order, np.arange(len(patterned))]
        alike = (ordered[:, 1:] * ordered[:, :-1]).sum(axis=(0, 1)) / total
        # Fitting makes neighbours unlike, by about a row's share of the coefficients.
        patterned |= (alike + size / count) * np.sqrt(count) > _PATTERN
    return patterned

"""The step to which a response is rounded, such as 0.1 or 0.5, from its values alone.

The step is the greatest common divisor of the differences between the values, by Euclid's algorithm
with a tolerance. It therefore survives a change of unit or origin.
"""

import numpy as np

from symfit_dsl.analysis.back import Back
from symfit_dsl.arrays import EPSILON, Array, Floats
from symfit_dsl.errors import OptionError
from symfit_dsl.estimate.solution import Solution

_TOLERANCE = 1e-3  # of the step, which allows for values stored as float32
_MIN_STEP = 1e-5  # of the range


def estimate_resolution(solution: Solution, response: int, indices: Array) -> Floats | float:
    """Return the rounding step in each row, in units of the left side, from the rows `indices`."""
    observed = solution.sample.observed[response]
    step = find_step(observed[indices])
    if step or solution.model.plan.responses[response].observed.is_Symbol:
        return step
    try:
        values, slopes = Back(solution, response).evaluate_inverse(observed, solution.sample.rows)
    except OptionError:  # the left side has no inverse
        return 0.0
    return np.asarray(np.nan_to_num(find_step(values[indices]) / np.abs(slopes), posinf=0.0))


def find_step(values: Floats) -> float:
    """Return the spacing of the coarsest grid that contains `values`, or 0 if there is none."""
    gaps = np.diff(np.sort(values))
    gaps = gaps[gaps > 1e3 * EPSILON * np.abs(values).max()]
    if len(gaps) != 1:
        return _find_common_divisor(gaps)
    # Any two values lie on some grid, so this one must contain 0 and the integers too.
    return _find_common_divisor(np.abs([values.min(), values.max(), 1.0]))


def _find_common_divisor(lengths: Floats) -> float:
    remainders, min_step = lengths[lengths > 0], _MIN_STEP * lengths.sum()
    step = 0.0
    while len(remainders):
        if (step := float(remainders.min())) < min_step:
            return 0.0
        remainders = np.abs(lengths - step * np.rint(lengths / step))
        remainders = remainders[remainders > _TOLERANCE * step]
    return step

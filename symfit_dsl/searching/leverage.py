"""A charge for terms that rest on a few rows.

A square or a product of skewed inputs is nearly zero in all rows but a few. It can fit those, and
so lower the residual sum, while the data say little about its shape, and a new row that lies a
little further out is then predicted wildly. With h a row's share of the centred column's sum of
squares, and h₀ the share that an ordinary row may have, the term's price is multiplied by about

    1 + 30·Σ h·(h - h₀)/(1 - h),    over the rows with h > h₀.

The charge grows only as a logarithm once it nears the number of rows, as the misfit itself does, so
strong evidence still pays it. An input in its simplest power is never charged.
"""

import math

import numpy as np

from symfit_dsl.searching.candidates import Candidates, Term
from symfit_dsl.searching.inputs import Readings

_ORDINARY, _ORDINARY_IN_ROWS = 0.1, 4  # h₀ is the larger: this share, or that of so many rows
_WARINESS, _MOST_SHARE = 30, 1 - 1e-4


def charge(term: Term, candidates: Candidates, readings: Readings, price: float) -> float:
    """In the units of the misfit. A factor cannot go beyond its levels, so it plays no part."""
    numeric = tuple(i for i in term if candidates.powers[i].exponent)
    if candidates.simplicity(numeric)[:2] <= (1, 0):
        return 0.0
    powers = map(candidates.powers.__getitem__, numeric)
    column = np.prod([power.of(readings.values[power.input]) for power in powers], axis=0)
    weights = None if readings.roots is None else readings.roots**2
    squares = np.square(readings.weigh(column - np.average(column, weights=weights)))
    ordinary, total = max(_ORDINARY, _ORDINARY_IN_ROWS / readings.count), squares.sum()
    shares = np.minimum(squares[squares > ordinary * total] / total, _MOST_SHARE)
    excess = _WARINESS * float(shares @ ((shares - ordinary) / (1 - shares)))
    return readings.count * math.log1p(price * excess / readings.count)

"""What a model costs: its misfit, a price for each column, and a surcharge for many candidates.

BIC admits a useless column with some probability p, so among M candidates it admits about M·p.
Where that is more than one or two, the k-th term must instead pass an F test at the level
0.05·k/M. That is the rule of Benjamini and Hochberg, which holds the share of false terms near
5%. The levels of k terms multiply to about 0.05^k / C(M, k), so this is an extended BIC.
"""

import math

import numpy as np
from scipy import special

from symfit_dsl.arrays import Floats
from symfit_dsl.searching.inputs import Readings

_FALSE_SHARE = 0.05
_TOLERATED_BY_CHANCE = 1.5
_ALWAYS_MANY = 300  # for AIC and PRESS admit a useless column as readily in any number of rows
_RESOLUTION = 4e-15  # of a residual, beside the numbers that it is the difference of


class Price:
    """`floor` is the residual sum that rounding accounts for. All fits within it are equally good.
    `bars` has the fall in misfit that the k-th term needs if it is not to be chance, or 0."""

    def __init__(
        self, readings: Readings, candidates: int, most_terms: int, bayesian: bool, known: bool
    ) -> None:
        self.rows = rows = readings.count
        self.known, self.most_terms = known, min(most_terms, candidates)
        self.unit = math.log(rows) if bayesian else 2.0
        self.room = rows - len(readings.pinned) - (2 if rows > 4 else 1)
        self.floor = max(
            (_RESOLUTION * np.linalg.norm(readings.weigh(readings.target))) ** 2, 1e-300
        )
        self.bars = self._bars(candidates, rows - len(readings.pinned))
        surcharges = np.maximum(self.bars - self.unit, 0.0)
        self.is_extended = bool(surcharges[:1].any())
        self._surcharges = np.concatenate([[0.0], surcharges.cumsum(), [np.inf]])
        logs = 0.0 if readings.roots is None else 2 * float(np.log(readings.roots).sum())
        variance = 0.0 if known else rows * (1 - math.log(rows)) + self.unit
        self._constant = rows * math.log(2 * math.pi) - logs + variance
        self._constant += self.unit * len(readings.pinned)

    def _bars(self, candidates: int, free: int) -> Floats:
        k, rows = np.arange(1, self.most_terms + 1), self.rows
        level = _FALSE_SHARE * k / candidates
        if self.known:
            by_chance, bars = special.chdtrc(1, math.log(rows)), special.chdtri(1, level)
        else:
            df = np.maximum(free - k, 1.0)
            by_chance = special.fdtrc(1, df, df * math.expm1(math.log(rows) / rows))
            bars = rows * np.log1p(special.stdtrit(df, level / 2) ** 2 / df)
        are_many = (candidates * by_chance > _TOLERATED_BY_CHANCE) | (candidates > _ALWAYS_MANY)
        return np.where(are_many, bars, 0.0)

    def misfit(self, rss: Floats | float) -> Floats:
        floored = np.maximum(rss, self.floor)
        return floored if self.known else self.rows * np.log(floored)

    def of_size(self, columns: int, terms: int) -> float:
        """Infinite for a model that is too large."""
        if columns > max(self.room, 0):
            return math.inf
        surcharge: float = self._surcharges.item(min(terms, self.most_terms + 1))
        return self._constant + self.unit * columns + surcharge

    def of_next(self, terms: int) -> float:
        """The price of a term of one column, in a model that has this many."""
        return max(self.unit, self.bar(terms))

    def bar(self, terms: int) -> float:
        return self.bars.item(min(terms, self.most_terms - 1))

    def allow_for_rounding(self, rss: float, summands: float, total: float) -> None:
        """Raise the floor, if a fit is as exact as the lengths of its `summands` allow. `total` is
        the residual sum with no term."""
        rounding = min((_RESOLUTION * summands) ** 2, 1e-12 * total)
        if rss < rounding:
            self.floor = max(self.floor, rounding)

"""A formula's columns as a space in which to measure distance.

Treatment coding would put a factor's first level nearer to the others than they are to each other.
Multiplying its L - 1 columns by (I + a·11ᵀ)/√2, with a = (√L - 1)/(L - 1), puts every two levels 1
apart. Scaling then gives the whole factor a variance of 1, like any other column.
"""

import collections

import numpy as np

from symfit_dsl.arrays import EPSILON, Array, Floats
from symfit_dsl.compiler.model import Model
from symfit_dsl.errors import DataError, FormulaError, Place
from symfit_dsl.language.formula import parse
from symfit_dsl.limits import Limits

LARGEST = 1e100


def check_formula(text: str, limits: Limits) -> None:
    form = 'A map\'s formula has no response: it lists columns after a ~, as in "~ a + b + c".'
    if "~" not in text:
        raise FormulaError(form, Place(text, 0, len(text)))
    if left := parse(text, limits=limits).statements[0].left:
        raise FormulaError(form, left.place)


class Metric:
    """Made from the `distinct` rows of the design matrix, and the `index` of each row in those."""

    def __init__(self, model: Model, distinct: Floats, index: Array, scale: bool) -> None:
        if (predictor := model.plan.predictors[0]).offset != 0:
            raise FormulaError("A map has no offset. Write it as a plain term.", predictor.place)
        self.model, self.is_scaled = model, scale
        ranges, sizes = np.ptp(distinct, axis=0), np.abs(distinct).max(axis=0)
        varies = ranges > 4 * EPSILON * sizes
        if not varies.any():
            raise DataError("A map needs rows that differ, and these are all the same.")
        columns = model.layout.columns
        self.constant = [c.name for c, v in zip(columns, varies, strict=True) if c.atoms and not v]
        self.constant += [str(source.node) for source in model.layout.idle_factors]
        shares = np.bincount(index) / len(index)
        self.centre = shares @ distinct
        self._factors = _factors(model)
        self._gains = varies / np.where(varies & scale, ranges, 1.0)
        for block, _ in self._factors:
            self._gains[block] *= 0.5**0.5
        if scale:
            variances = shares @ self.stretched(distinct - self.centre) ** 2
            for block, _ in self._factors:
                variances[block] = variances[block].sum()
            self._gains[varies] /= np.sqrt(variances[varies] * len(index) / (len(index) - 1))
        elif not 1 / LARGEST < (widest := ranges[varies].max()) < LARGEST:
            raise DataError(f"The columns span {widest:g}. Change their unit, or pass scale=True.")
        self.is_remote = np.abs(self.centre) > 100 * ranges

    def stretched(self, rows: Floats) -> Floats:
        """Times a symmetric matrix, which so takes weights back to the design's columns too."""
        scaled: Floats = rows * self._gains
        for block, coupling in self._factors:
            scaled[:, block] += coupling * scaled[:, block].sum(axis=1, keepdims=True)
        return scaled


def _factors(model: Model) -> list[tuple[list[int], float]]:
    """The columns of each main effect that is coded by indicators, with its a."""
    blocks = collections.defaultdict(list)
    for place, column in enumerate(model.layout.columns):
        if len(column.cells) == 1 and column.numeric == 1 and column.cells[0].coding == "treatment":
            blocks[column.cells[0].slot, column.cells[0].levels].append(place)
    return [
        (block, (levels**0.5 - 1) / len(block) * (len(block) < levels))
        for (_, levels), block in blocks.items()
        if levels > 1
    ]

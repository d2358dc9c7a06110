"""Centring polynomials wherever that keeps the span, and converting their coefficients back.

Powers of an x that is far from zero are nearly parallel. But

    (x - c)^k · r = Σ_j C(k, j)·(-c)^j · x^(k-j) · r,

so if the model also spans x^(k-1)·r … r, the column x^k·r can be replaced by the left side. That
gives *working* columns with coefficients α, and the reported ones are β = Tα, where the column of T
holds the sum's weights. If only the nearest d lower powers are there, x^(k-d)·(x - c)^d is used.
"""

import functools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import sympy

from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.coding import Column
from symfit_dsl.compiler.symbols import symbol, symbols_in
from symfit_dsl.terms.basis import Basis
from symfit_dsl.terms.elementary import Shifted, scaled
from symfit_dsl.terms.factor import Cell
from symfit_dsl.terms.fitted import Fitted

_Monomial: TypeAlias = frozenset[tuple[int, int]]  # (base, power), with bases numbered
_Combination: TypeAlias = list[tuple[int, Fraction]]  # (column, weight)

# Beyond this many lower terms, for one column or for all, further inputs stay as they are.
_MOST_FOR_ONE, _MOST_FOR_ALL = 256, 100_000
_LARGEST_DENSE = 400


class Entry(NamedTuple):
    """A summand of T off its diagonal: `weight` times minus each centre to its power."""

    row: int
    column: int
    weight: Fraction
    powers: tuple[tuple[int, int], ...]  # (slot of the state, power)


class Centring:
    """Centres one predictor's columns, leaving alone those that are `held`.

    `centres` maps each base to the slot of the state that has its centre. Slots for new bases are
    taken from `free_slots`; without that, new bases stay as they are.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        held: Collection[int],
        centres: dict[sympy.Expr, int],
        free_slots: Iterator[int] | None,
    ) -> None:
        self._most = min(_MOST_FOR_ONE, _MOST_FOR_ALL // len(columns))
        self._centres = centres
        self._free_slots = free_slots
        self._bases: dict[sympy.Expr, int] = {}
        self._factored = functools.cache(self._factor)
        self._working = functools.cache(self._centred)
        self._present: dict[tuple[_Monomial, tuple[Cell, ...]], _Combination] = {}
        for i, column in enumerate(columns):
            scale, powers = self._factored(column.numeric)
            if i not in held and scale:
                self._present.setdefault(
                    (frozenset(powers.items()), column.cells), [(i, 1 / scale)]
                )
        self._levels = {cell.slot: cell.levels for column in columns for cell in column.cells}
        self._found = functools.cache(self._find)
        self._ordered = list(self._bases)
        self._movable = [
            b in centres
            or bool(free_slots and not isinstance(b, Basis | Fitted) and symbols_in("v", b))
            for b in self._ordered
        ]
        self.entries: list[Entry] = []
        self.columns = [c if i in held else self._column(i, c) for i, c in enumerate(columns)]

    def _factor(self, numeric: sympy.Expr) -> tuple[Fraction, dict[int, int]]:
        scale, rest = numeric.as_coeff_Mul(rational=True)
        powers = {}
        for factor in sympy.Mul.make_args(rest) if rest != 1 else ():
            base, power = factor.args if factor.is_Pow and factor.exp.is_Integer else (factor, 1)
            base = base if power > 0 else 1 / base
            powers[self._bases.setdefault(base, len(self._bases))] = abs(int(power))
        return Fraction(scale.p, scale.q), powers

    def _slot(self, base: int) -> int:
        if self._ordered[base] not in self._centres and self._free_slots:
            self._centres[self._ordered[base]] = next(self._free_slots)
        return self._centres[self._ordered[base]]

    def _column(self, index: int, column: Column) -> Column:
        scale, powers = self._factored(column.numeric)

        def spanned(lowering: Mapping[int, int]) -> _Combination | None:
            lower = ((b, k - lowering.get(b, 0)) for b, k in powers.items())
            return self._found(frozenset((b, k) for b, k in lower if k), column.cells)

        depths: dict[int, int] = {}
        box: list[dict[int, int]] = [{}]
        for base, power in powers.items():
            depth, deepest = 0, min(power, self._most // len(box) - 1) * self._movable[base]
            while depth < deepest and all(spanned({**b, base: depth + 1}) for b in box):
                depth += 1
            if depth:
                depths[base] = depth
                box = [{**lowering, base: j} for lowering in box for j in range(depth + 1)]
        for lowering in box[1:]:
            weight = scale * math.prod(math.comb(depths[b], j) for b, j in lowering.items())
            centres = tuple((self._slot(b), j) for b, j in lowering.items() if j)
            for row, share in spanned(lowering) or ():
                self.entries.append(Entry(row, index, weight * share, centres))
        if not depths:
            return column
        return column._replace(numeric=self._working(column.numeric, tuple(depths.items())))

    def _centred(self, numeric: sympy.Expr, depths: tuple[tuple[int, int], ...]) -> sympy.Expr:
        scale, powers = self._factored(numeric)
        centred = dict(depths)
        factors = [self._ordered[b] ** (k - centred.get(b, 0)) for b, k in powers.items()]
        factors += [Shifted(self._ordered[b], symbol("s", self._slot(b))) ** d for b, d in depths]
        return scaled(sympy.Rational(scale.numerator, scale.denominator), sympy.Mul(*factors))

    def _find(self, monomial: _Monomial, cells: tuple[Cell, ...]) -> _Combination | None:
        """The monomial times the cells, as a combination of the model's columns."""
        for parts in self._rewritings(cells):
            found = [self._present.get((monomial, tuple(sorted(part)))) for part, _ in parts]
            if all(found):
                signs = (sign for _, sign in parts)
                return [(i, s * w) for f, s in zip(found, signs, strict=True) for i, w in f or ()]
        return None

    def _rewritings(self, cells: tuple[Cell, ...]) -> Iterator[list[tuple[tuple[Cell, ...], int]]]:
        """Ways to write the cells, given that a factor's indicators sum to 1."""
        yield [(cells, 1)]
        for slot, count in self._levels.items():
            own = next((cell for cell in cells if cell.slot == slot), None)
            rest = tuple(cell for cell in cells if cell is not own)
            every = [Cell(slot, "treatment", level, count) for level in range(count)]
            if own is None:
                yield [((*rest, cell), 1) for cell in every]
            elif own.coding == "treatment":
                yield [(rest, 1), *(((*rest, cell), -1) for cell in every if cell != own)]


class Conversion:
    """The matrix T, which depends on the centres that were learned."""

    def __init__(self, entries: Sequence[Entry], size: int) -> None:
        self.entries = entries
        self.size = size
        self.rows = np.array([entry.row for entry in entries], dtype=np.intp)
        self.columns = np.array([entry.column for entry in entries], dtype=np.intp)
        self._weights = np.array([float(entry.weight) for entry in entries])
        width = max((len(entry.powers) for entry in entries), default=0)
        padded = [[*e.powers, *[(0, 0)] * (width - len(e.powers))] for e in entries]
        self._slots, self._powers = (
            np.array(padded, dtype=np.intp).reshape(len(entries), width, 2).T
        )

    def matrix(self, state: Floats) -> Any:
        """T, as a sparse array if it is large."""
        values = self._weights * np.multiply.reduce((-state[self._slots]) ** self._powers)
        if self.size > _LARGEST_DENSE:
            import scipy.sparse

            above = scipy.sparse.csr_array((values, (self.rows, self.columns)), (self.size,) * 2)
            return above + scipy.sparse.eye_array(self.size, format="csr")
        matrix = np.eye(self.size)
        np.add.at(matrix, (self.rows, self.columns), values)
        return matrix

    def exactly(self, state: Floats, *summands: Floats) -> Floats:
        """T times the sum of the vectors, rounded once."""
        working = [sum(map(Fraction, parts)) for parts in zip(*summands, strict=True)]
        reported = list(working)
        for row, column, weight, powers in self.entries:
            shift = math.prod(Fraction(-state[slot]) ** power for slot, power in powers)
            reported[row] += weight * shift * working[column]
        return np.array(reported, dtype=float)


@np.errstate(all="ignore")
def choose_centres(samples: Floats) -> list[float]:
    """For each row, a round number near its mean: it reads well and usually subtracts exactly."""
    means = samples.sum(axis=1) / samples.shape[1]
    spreads = samples.max(axis=1) - samples.min(axis=1)
    places = np.floor(np.log10(spreads / 8))
    unit = 10.0 ** np.abs(places)  # which is exact, where a negative power is not
    rounded = np.where(places < 0, np.rint(means * unit) / unit, np.rint(means / unit) * unit)
    # What varies only in its last digits must stay uncentred, to be seen as the constant it is.
    varies = (1e-11 * np.abs(means) + 1e-300 < spreads) & (spreads < np.inf)
    return list(np.where(varies, rounded, 0.0).tolist())

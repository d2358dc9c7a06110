"""The terms on offer: products of powers of different inputs.

A *power* is an input with an exponent, or a factor. Its columns are *atoms*: one for a number, and
an indicator for each level of a factor but the first. Atom 0 is the constant. A *term* is a sorted
tuple of powers, and each of its columns is a product of atoms.
"""

import functools
import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple, TypeAlias

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.compiler.centring import choose_centres
from symfit_dsl.errors import DataError, LimitError
from symfit_dsl.searching.inputs import Frame, Readings, centred, raised

Term: TypeAlias = tuple[int, ...]

MOST_CANDIDATES = 1_000_000
MOST_LEVELS = 500
_MOST_LEVELS_IN_A_PRODUCT = 50
_MOST_CANCELLATION, _REMOTE = 1e7, 10  # the latter in standard deviations from zero
_LARGEST_DECADE = 140  # of a product, whose square must still be a float


class Power(NamedTuple):
    """((input - shift)/scale)^exponent, where the scale only keeps the numbers in range. A factor
    has the exponent 0."""

    input: int
    text: str
    width: int = 1
    exponent: Fraction = Fraction(0)
    shift: float = 0.0
    scale: float = 1.0

    def of(self, values: Array) -> Floats:
        return np.asarray(((values - self.shift) / self.scale) ** float(self.exponent))


class Space(NamedTuple):
    """The options that say which terms are on offer."""

    exponents: Sequence[Fraction]
    max_factors: int
    hierarchy: bool


def new_origins(frame: Frame, space: Space) -> dict[int, float]:
    """A round number near the mean of each input that is far from zero, provided that some
    candidate could not be told apart from its marginal terms in float64."""
    values = frame.readings.values
    numbers = (i for i, each in enumerate(frame.inputs) if not each.levels)
    remoteness = {i: abs(values[i].mean()) / s for i in numbers if (s := values[i].std())}
    farthest = sorted(remoteness.values())[-space.max_factors :]
    degree = int(max(filter(_is_natural, space.exponents), default=0))
    if degree * sum(math.log(max(each, 1)) for each in farthest) < math.log(_MOST_CANCELLATION):
        return {}
    return {i: choose_centres(values[i][None])[0] for i, r in remoteness.items() if r > _REMOTE}


class Candidates:
    """`spans` has the atoms of each input that enters products. A factor with many levels stands
    `alone`. Whole powers of the inputs in `origins` are taken about those."""

    def __init__(
        self, frame: Frame, space: Space, validation: Readings | None, origins: Mapping[int, float]
    ) -> None:
        self._inputs, self._hierarchy, self._origins = frame.inputs, space.hierarchy, origins
        self.max_factors = min(space.max_factors, len(frame.inputs) or 1)
        self.skipped: list[str] = []
        exponents = sorted(space.exponents, key=lambda e: (e.denominator > 1, abs(e), e < 0))
        offers = [self._offer(frame, i, exponents, validation) for i in range(len(frame.inputs))]
        offers = sorted(filter(None, offers), key=lambda offer: _stands_alone(offer[0]))
        self.powers = [power for offer in offers for power in offer]
        widths = [power.width for power in self.powers]
        self._first_atoms = [1, *(1 + np.cumsum(widths, dtype=int)).tolist()]
        self.power_of_atom = np.repeat(np.arange(-1, len(widths)), [1, *widths])
        self.siblings: dict[int, list[int]] = {}  # the powers of each input, the simplest first
        for i, power in enumerate(self.powers):
            self.siblings.setdefault(power.input, []).append(i)
        self._mixing = [s for s in self.siblings.values() if not _stands_alone(self.powers[s[0]])]
        self.alone = [(i,) for i, power in enumerate(self.powers) if _stands_alone(power)]
        self.spans = [(self._first_atoms[s[0]], self._first_atoms[s[-1] + 1]) for s in self._mixing]
        self.count = _products(map(len, self._mixing), self.max_factors) + len(self.alone)
        self.columns = _products((stop - start for start, stop in self.spans), self.max_factors)
        if self.columns > MOST_CANDIDATES:
            raise LimitError(
                f"There would be more than {MOST_CANDIDATES:,} candidate columns. Lower "
                "max_factors or lags, or list fewer inputs or exponents."
            )
        self.kept = self._kept(frame)
        self.needs, self.family = functools.cache(self._needs), functools.cache(self._family)

    def _offer(
        self, frame: Frame, index: int, exponents: list[Fraction], validation: Readings | None
    ) -> list[Power]:
        """The powers of an input that its values allow."""
        text, _, levels, _, is_date = frame.inputs[index]
        values = frame.readings.values[index]
        if len(levels) > MOST_LEVELS:
            raise DataError(
                f"{text} has {len(levels):,} levels, and a search takes at most {MOST_LEVELS}. "
                "Leave it out, or merge levels."
            )
        if values.min() == values.max():
            self.skipped.append(text)
            return []
        if levels:
            return [Power(index, text, len(levels) - 1)]
        shift = self._origins.get(index, 0.0)
        shifted = f"I({centred(text, shift)})" if shift else text
        if not all(map(_is_natural, exponents)):
            others = [validation.values[index]] if validation else []
            values = np.concatenate([frame.everywhere(index), *others])
        low, high = float(values.min()), float(values.max())
        is_switch = 0 in (low, high) and bool(((values == low) | (values == high)).all())
        offer: list[Power] = []
        for exponent in exponents:
            origin, base = (shift, shifted) if _is_natural(exponent) else (0.0, text)
            sizes = abs(low - origin), abs(high - origin)
            scale = max(sizes) if exponent > 0 else min(sizes)
            allowed = (
                (exponent > 0 or low > 0 or high < 0)
                and (exponent.denominator == 1 or low >= 0)
                and (_is_natural(exponent) or not is_date)
                and abs(exponent * math.log10(scale)) * self.max_factors < _LARGEST_DECADE
            )
            if not allowed:
                self.skipped.append(raised(base, exponent))
            elif not (is_switch and offer):  # whose powers are all alike
                offer.append(Power(index, raised(base, exponent), 1, exponent, origin, scale))
        return offer

    def _kept(self, frame: Frame) -> set[Term]:
        """The candidates that the kept terms name. x:g is coded so that it spans x as well."""
        known = {
            raised(self._inputs[power.input].name, power.exponent or Fraction(1)): i
            for i, power in enumerate(self.powers)
            if not power.shift
        }
        named = (sorted(map(known.__getitem__, k)) for k in frame.kept() if known.keys() >= set(k))
        choices = ([[i] if self.powers[i].exponent else [i, -1] for i in term] for term in named)
        return set().union(*map(_combined, choices))

    def terms(self) -> Iterator[Term]:
        yield from self.alone
        for size in range(1, self.max_factors + 1):
            for inputs in itertools.combinations(self._mixing, size):
                yield from itertools.product(*inputs)

    def text(self, term: Term) -> str:
        return ":".join(self.powers[i].text for i in term)

    def written(self, term: Term, model: Collection[Term]) -> str:
        """As `text`, in a formula. Where a kept term stands for a marginal one, as spline(x) does
        for x, x:g would be coded to span x again. So its columns are then written one by one."""
        powers = [self.powers[i] for i in term]
        if all(power.exponent for power in powers) or self.needs(term) <= set(model):
            return self.text(term)
        parts = (
            [power.text]
            if power.exponent
            else [f"where({test}, 1, 0)" for test in self._inputs[power.input].tests()]
            for power in powers
        )
        return " + ".join(map(":".join, itertools.product(*parts)))

    def width(self, term: Term) -> int:
        return math.prod(self.powers[i].width for i in term)

    def simplicity(self, term: Term) -> tuple[int, int, Term]:
        """A key that sorts the simplest terms first."""
        return len(term), sum(i - self.siblings[self.powers[i].input][0] for i in term), term

    @functools.cached_property
    def _lower(self) -> list[list[int]]:
        """For each power, the lower whole powers of its input."""
        return [
            [
                j
                for j in self.siblings[power.input]
                if j < i and _is_natural(self.powers[j].exponent)
            ]
            * _is_natural(power.exponent)
            for i, power in enumerate(self.powers)
        ]

    def _needs(self, term: Term) -> set[Term]:
        """The terms without which this one may not enter. A factor's first level and a date's
        origin are arbitrary, so they are always hierarchical."""

        def is_bound(power: Power) -> bool:
            return self._hierarchy or not power.exponent or self._inputs[power.input].is_date

        choices = [[i, *[*self._lower[i], -1] * is_bound(self.powers[i])] for i in term]
        return _combined(choices) - {term} - self.kept

    def _family(self, term: Term) -> set[Term]:
        """The terms with which this one is the same about any origin, itself included."""
        simplest = (self.siblings[self.powers[i].input][0] for i in term)
        choices = [[i, s, *self._lower[i], -1] for i, s in zip(term, simplest, strict=True)]
        return _combined(choices) - self.kept

    def neighbours(self, term: Term) -> set[Term]:
        """Those that differ in one exponent, or lack one input."""
        return {
            tuple(j for j in (*term[:place], other, *term[place + 1 :]) if j >= 0)
            for place, i in enumerate(term)
            for other in (*self.siblings[self.powers[i].input], -1)
        } - {()}

    def atoms_of(self, terms: Iterable[Term]) -> Array:
        """A row for each column of the terms, with its atoms, padded with the constant."""
        first = self._first_atoms
        rows = [
            (*atoms, *[0] * (self.max_factors - len(term)))
            for term in terms
            for atoms in itertools.product(*(range(first[i], first[i + 1]) for i in term))
        ]
        return np.array(rows, dtype=np.intp).reshape(-1, self.max_factors)

    def atoms(self, readings: Readings, rows: slice, powers: Iterable[int] | None = None) -> Floats:
        """Each atom in these rows. With `powers`, only the atoms of those are filled in."""
        atoms = np.empty((self._first_atoms[-1], len(readings.target[rows])))
        atoms[0] = 1.0
        for i in range(len(self.powers)) if powers is None else powers:
            power, first = self.powers[i], self._first_atoms[i]
            values = readings.values[power.input][rows]
            if power.exponent:
                atoms[first] = power.of(values)
            else:
                atoms[first : first + power.width] = values == np.c_[1 : power.width + 1]
        return atoms

    def fill(self, readings: Readings, columns: Array, rows: slice, out: Floats) -> None:
        """Store the pinned columns, those whose atoms are given and the target, all weighted."""
        atoms = self.atoms(readings, rows, set(self.power_of_atom[columns.ravel()].tolist()) - {-1})
        pinned = len(readings.pinned)
        out[:pinned], out[-1] = readings.pinned[:, rows], readings.target[rows]
        for row, (first, *others) in zip(out[pinned:-1], columns.tolist(), strict=True):
            np.multiply(atoms[first], atoms[others[0] if others else 0], out=row)
            for other in filter(None, others[1:]):
                row *= atoms[other]
        if readings.roots is not None:
            out *= readings.roots[rows]


def _stands_alone(power: Power) -> bool:
    return power.width >= _MOST_LEVELS_IN_A_PRODUCT


def _is_natural(exponent: Fraction) -> bool:
    return exponent > 0 and exponent.denominator == 1


def _products(sizes: Iterable[int], most: int) -> int:
    """The number of ways to choose one item from each of up to `most` sets of these sizes."""
    ways = [1] + [0] * min(most, 30)  # which are more than enough to pass the limit
    for size in sizes:
        ways[1:] = [own + size * fewer for fewer, own in itertools.pairwise(ways)]
    return sum(ways) - 1


def _combined(choices: Sequence[Sequence[int]]) -> set[Term]:
    """The terms with one of each list of powers, where -1 stands for none."""
    return {tuple(i for i in each if i >= 0) for each in itertools.product(*choices)} - {()}

"""Some of the candidates, folded into one triangle, and the models that can be made of them.

Once the pool is folded, trying a model costs nothing that grows with the number of rows.
"""

import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from symfit_dsl.arrays import EPSILON, Array, Floats
from symfit_dsl.searching.candidates import Candidates, Term
from symfit_dsl.searching.inputs import Readings
from symfit_dsl.searching.price import Price
from symfit_dsl.solvers.reduction import fold
from symfit_dsl.solvers.subset import Subset
from symfit_dsl.solvers.triangle import RANK_TOLERANCE

_TIE = 1e-3  # a cost that is too small to matter, but for choosing the simpler of equal models


class Pool:
    """Terms are numbered from the simplest. `columns` has a row for each of their columns and one
    for the target, with the pinned columns projected out. A term's `extras` are any `charge`, and a
    trifle that decides ties."""

    def __init__(
        self,
        candidates: Candidates,
        terms: Iterable[Term],
        readings: Readings,
        price: Price,
        charge: Callable[[Term], float] | None = None,
    ) -> None:
        self.candidates, self.price = candidates, price
        self.terms = sorted(set(terms) - candidates.kept, key=candidates.simplicity)
        self.numbers = {term: i for i, term in enumerate(self.terms)}
        self.atoms = candidates.atoms_of(self.terms)
        self.triangle, pinned = self.folded(readings), len(readings.pinned)
        self.columns = np.ascontiguousarray(self.triangle[pinned : readings.count, pinned:].T)
        self.lengths = np.linalg.norm(self.triangle[:, pinned:], axis=0)
        self.least = (10 * RANK_TOLERANCE * self.lengths[:-1]) ** 2
        self.total = float(self.columns[-1] @ self.columns[-1])
        self.widths = np.array([candidates.width(term) for term in self.terms], dtype=int)
        self.starts = self.widths.cumsum() - self.widths
        self.owners = np.repeat(np.arange(len(self.terms)), self.widths)
        self.spans = [range(s, s + w) for s, w in zip(self.starts, self.widths, strict=True)]
        self.wide = np.flatnonzero(self.widths > 1).tolist()
        keys = map(candidates.simplicity, self.terms)
        self.extras = _TIE * np.array([size + rank / 10 + sum(t) / 1e4 for size, rank, t in keys])
        if charge:
            self.extras += list(map(charge, self.terms))
        # needs[i, j] says that term i needs term j, which no kept term, such as a spline, spans.
        self.needs = np.zeros((len(self.terms),) * 2, dtype=bool)
        is_new = np.vecdot(self.columns, self.columns)[:-1] > self.least
        unspanned = np.bincount(self.owners, is_new) > 0
        for i, term in enumerate(self.terms):
            if needed := [self.numbers[each] for each in candidates.needs(term)]:
                self.needs[i, needed] = unspanned[needed]
        self.has_needs = bool(self.needs.any())

    def folded(self, readings: Readings) -> Floats:
        fill = functools.partial(self.candidates.fill, readings, self.atoms)
        return fold(fill, readings.count, len(readings.pinned) + len(self.atoms) + 1)

    @functools.cached_property
    def families(self) -> list[frozenset[int]]:
        families = (self.candidates.family(term) & self.numbers.keys() for term in self.terms)
        return [frozenset(map(self.numbers.__getitem__, family)) for family in families]

    def columns_of(self, terms: Iterable[int]) -> list[int]:
        return [column for term in terms for column in self.spans[term]]

    def completed(self, terms: Collection[int]) -> frozenset[int]:
        """With all that they need."""
        return frozenset([*terms, *self.needs[list(terms)].nonzero()[1].tolist()])

    def choose(self, terms: Collection[int]) -> "Choice":
        subset = Subset.of(self.columns, self.least, self.columns_of(sorted(terms)))
        return Choice(self, frozenset(terms), subset)


class Move(NamedTuple):
    """`cost` and `rss` are what it is expected to lead to."""

    cost: float
    rss: float
    added: tuple[int, ...]
    dropped: tuple[int, ...]


class Choice:
    """A model, which scores every change to itself."""

    def __init__(self, pool: Pool, terms: frozenset[int], subset: Subset) -> None:
        self.pool, self.terms, self.subset, self.rss = pool, terms, subset, subset.rss
        self._owners = pool.owners[list(subset.chosen)]
        self._extra = float(pool.extras[list(terms)].sum())
        self.is_sound = subset.is_independent and math.isfinite(self.rss)
        if self.is_sound and self.rss < 1e-12 * pool.total:
            summands = abs(subset.coefficients[:, -1]) @ pool.lengths[list(subset.chosen)]
            pool.price.allow_for_rounding(self.rss, summands, pool.total)

    @property
    def criterion(self) -> float:
        return float(self.pool.price.misfit(self.rss)) + self._size(0, 0)

    @property
    def cost(self) -> float:
        return self.criterion + self._extra if self.is_sound else math.inf

    def _size(self, columns: int, terms: int) -> float:
        return self.pool.price.of_size(len(self._owners) + columns, len(self.terms) + terms)

    def after(self, move: Move) -> "Choice":
        pool, subset = self.pool, self.subset
        terms = self.terms.difference(move.dropped).union(move.added)
        dropped, added = pool.columns_of(move.dropped), pool.columns_of(move.added)
        if len(dropped) + len(added) > 3:
            return pool.choose(terms)
        for column in dropped:
            subset = subset.dropping(column)
        for column in added:
            subset = subset.adding(column)
        return Choice(pool, terms, subset)

    @functools.cached_property
    def _open(self) -> Array:
        """Whether each term is absent, and has all that it needs."""
        absent = np.ones(len(self.pool.terms), dtype=bool)
        absent[self._owners] = False
        return absent & ~self.pool.needs[:, absent].any(axis=1) if self.pool.has_needs else absent

    @functools.cached_property
    def _loose(self) -> Array:
        """Whether each chosen column belongs to a term that no other needs."""
        return ~np.asarray(self.pool.needs[self._owners].any(axis=0))[self._owners]

    def _misfits(self, gains: Floats) -> Floats:
        """A difference cannot show a fall to less than rounding."""
        return self.pool.price.misfit(np.maximum(self.rss - gains, 16 * EPSILON * self.rss))

    def adds(self, most: int = 1, barred: Collection[int] = ()) -> Iterator[Move]:
        """The best, in order, as are the other kinds of move."""
        pool, subset = self.pool, self.subset
        gains = np.where(self._open, subset.gains[pool.starts], -np.inf)
        gains[list(barred)] = -np.inf
        sizes = np.full(len(gains), self._size(1, 1))
        wide = sorted((i for i in pool.wide if gains[i] > -np.inf), key=pool.widths.item)
        for width, same in itertools.groupby(wide, pool.widths.item):
            terms = list(same)
            gains[terms] = subset.joint_gains(pool.starts[terms, None] + np.arange(width))
            sizes[terms] = self._size(width, 1)
        costs = self._misfits(gains) + sizes + pool.extras + self._extra
        for i in _least(costs, most):
            yield Move(costs[i], self.rss - gains[i], (i,), ())

    def drops(self, most: int = 1) -> Iterator[Move]:
        pool, owners = self.pool, self._owners
        if not self.terms:
            return
        losses = np.where(self._loose, self.subset.losses, np.inf)
        sizes = np.full(len(losses), self._size(-1, -1))
        for term in self.terms.intersection(pool.wide):
            places = np.flatnonzero(owners == term).tolist()
            losses[places], sizes[places] = np.inf, self._size(-len(places), -1)
            if self._loose[places[0]]:
                losses[places[0]] = self.subset.joint_loss(places)
        costs = self._misfits(-losses) + sizes - pool.extras[owners] + self._extra
        for i in _least(costs, most):
            yield Move(costs[i], self.rss + losses[i], (), (owners.item(i),))

    def swaps(self, most: int = 1, barred: Collection[int] = ()) -> Iterator[Move]:
        """Of one column for another: the best for each that leaves."""
        pool, owners = self.pool, self._owners
        if not self.terms:
            return
        gains = self.subset.swap_gains()
        closed = ~self._open
        closed[[*barred, *pool.wide]] = True
        if pool.wide:
            gains = gains[:, pool.starts]
        gains[:, closed] = -np.inf
        if pool.has_needs:
            gains[pool.needs[:, owners].T] = -np.inf
            gains[~self._loose] = -np.inf
        gains[pool.widths[owners] > 1] = -np.inf
        costs = self._misfits(gains) + pool.extras
        best = costs.argmin(axis=1)
        costs = costs.min(axis=1) - pool.extras[owners] + self._size(0, 0) + self._extra
        for i in _least(costs, most):
            yield Move(costs[i], self.rss - gains[i, best[i]], (best.item(i),), (owners.item(i),))


def _least(costs: Floats, most: int) -> list[int]:
    order = [costs.argmin()] if most == 1 and len(costs) else costs.argsort(kind="stable")[:most]
    return [int(i) for i in order if costs[i] < np.inf]

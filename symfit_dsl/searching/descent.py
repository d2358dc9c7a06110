"""The best model in a pool: descent by adding, dropping and swapping, and ways out of its traps.

Powers of one input are so alike that a wrong one, once chosen, gathers others that correct it.
And (x - 2000)² is correlated with neither x nor x², but only with the two together. No single move
mends either. So where descent stops, it starts again from other models: what backward elimination
leaves of a much larger one, and the present one without a term or an input.
"""

import collections
import itertools
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from symfit_dsl.searching.pool import Choice, Move, Pool
from symfit_dsl.solvers.reduction import triangle_of
from symfit_dsl.solvers.subset import thinned

_GAIN = 1e-8  # the least fall in cost that counts
_FAMILIES, _REMOVALS, _MOST_ESCAPES = 4, 8, 40


class Descent:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._left: set[frozenset[int]] = set()  # models from which the way down is known
        self._flooded: set[frozenset[int]] = set()

    def improvements(self, start: Choice) -> Iterator[Choice]:
        """Ever better models."""
        best = start
        for best in self._steps(start):
            yield best
        for _ in range(_MOST_ESCAPES):
            ends = (_last(self._steps(other), other) for other in self._restarts(best))
            for end in ends:
                # Fresh numbers decide, so that rounding in the updates cannot lead in a circle.
                if end.terms != best.terms and end.cost < best.cost:
                    end = self._pool.choose(end.terms)
                    if end.cost < best.cost - _GAIN:
                        break
            else:
                return
            yield (best := end)

    def _steps(self, choice: Choice, barred: Collection[int] = ()) -> Iterator[Choice]:
        while choice.is_sound and (barred or choice.terms not in self._left):
            if not barred:
                self._left.add(choice.terms)
            moves = [*choice.adds(1, barred), *choice.drops(), *choice.swaps(1, barred)]
            better = (choice.after(m) for m in sorted(moves) if m.cost < choice.cost - _GAIN)
            following = next((each for each in better if each.cost < choice.cost - _GAIN), None)
            if following is None:
                return
            yield (choice := following)

    def _restarts(self, choice: Choice) -> Iterator[Choice]:
        pool = self._pool
        for extra in self._floods(choice):
            terms = self._drained(choice, extra)
            if terms is not None and terms not in self._left:
                yield pool.choose(terms)
        for removed in self._removals(choice):
            rest = choice.after(Move(0.0, 0.0, (), removed))
            yield _last(self._steps(rest, removed), rest)

    def _floods(self, choice: Choice) -> Iterator[Sequence[int]]:
        """Terms to add all at once, the most promising first."""
        pool = self._pool
        yield range(len(pool.terms))
        promising = self._families(choice)
        for family in promising[:_FAMILIES]:
            yield sorted(family)
        yield sorted(frozenset().union(*(pool.families[term] for term in choice.terms)))
        near = (pool.candidates.neighbours(pool.terms[term]) for term in choice.terms)
        yield sorted(pool.numbers[term] for term in pool.numbers.keys() & set().union(*near))
        ahead, added = choice, list[int]()
        for _ in range(4 + len(choice.terms) // 2):
            for move in ahead.adds():
                ahead = ahead.after(move)
                added += move.added
        yield added

    def _families(self, choice: Choice) -> list[frozenset[int]]:
        """What is absent of each family, ordered by its worth if added whole."""
        pool, by_width = self._pool, collections.defaultdict(list)
        worth: dict[frozenset[int], float] = {}
        for absent in dict.fromkeys(family - choice.terms for family in pool.families):
            if len(absent) > 1:
                columns = pool.columns_of(absent)
                by_width[len(columns)].append((absent, columns))
        for width, same in by_width.items():
            families, groups = zip(*same, strict=True)
            gains = choice.subset.joint_gains(np.array(groups))
            costs = pool.price.misfit(choice.rss - gains) + 2.0 * width  # less what chance gives
            worth.update(zip(families, costs.tolist(), strict=True))
        return sorted((each for each in worth if worth[each] < np.inf), key=worth.__getitem__)

    def _drained(self, choice: Choice, extra: Sequence[int]) -> frozenset[int] | None:
        """What backward elimination leaves of the model with as many of these as there is room for.
        It goes column by column, and descent then deals with whole terms."""
        pool, price = self._pool, self._pool.price
        terms = dict.fromkeys([*sorted(choice.terms), *extra])
        if frozenset(terms) in self._flooded or not terms:
            return None
        self._flooded.add(frozenset(terms))
        columns = np.array(pool.columns_of(terms)[: max(price.room * 3 // 4, 1)])
        while len(columns):
            triangle = triangle_of(pool.columns[[*columns, -1]].T)
            clear = triangle.diagonal()[:-1] ** 2 > pool.least[columns]
            if clear.all():
                each = price.of_next(len(choice.terms))
                left = thinned(triangle, price.room + 2, each, price.floor, price.known)
                return pool.completed(set(pool.owners[columns[left]].tolist()))
            columns = columns[clear]
        return None

    def _removals(self, choice: Choice) -> Iterator[tuple[int, ...]]:
        """Terms to do without: those most easily replaced, and then all those of an input."""
        pool = self._pool
        moves = sorted([*choice.drops(_REMOVALS), *choice.swaps(_REMOVALS)])
        easiest = list(dict.fromkeys(move.dropped for move in moves))[:_REMOVALS]
        yield from easiest
        by_input = collections.defaultdict(list)
        for term in sorted(choice.terms):
            for power in pool.terms[term]:
                by_input[pool.candidates.powers[power].input].append(term)
        shared = sorted((each for each in by_input.values() if len(each) > 1), key=len)
        for terms in itertools.islice(reversed(shared), _REMOVALS // 2):
            yield tuple(t for t in sorted(choice.terms) if t in terms or pool.needs[t, terms].any())


def _last(choices: Iterator[Choice], otherwise: Choice) -> Choice:
    return collections.deque(itertools.chain([otherwise], choices), maxlen=1)[0]

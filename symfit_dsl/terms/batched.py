"""A column that comes in batches, and its exact order statistics in bounded memory.

A sample's values cut the line into gaps. One pass counts the rows below each cut, which shows the
gap that holds each wanted rank, and the next collects the values in those gaps. The first pass also
collects those in the gaps that the sample suggests, so it is usually the only one.

Distinct values cannot be counted batch by batch. They are collected one stretch of the line at a
time, and of each stretch only every so-many-th is kept, to be looked between in a last pass.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from symfit_dsl.arrays import Array, Floats

MOST_COLLECTED = 1 << 21
MOST_DISTINCT = 1 << 23  # in one stretch
_MOST_CUTS = 1 << 13
_MOST_STRETCHES = 200


@dataclass(frozen=True, eq=False)
class Batched:
    """Each of the `batches` is a list of arrays, and this is the one at `position`. It has `count`
    finite values, of which `sample` are some."""

    batches: Any
    position: int
    count: int
    sample: Floats

    def __len__(self) -> int:
        return self.count

    def fold(self, work: Callable[[Floats], Any], merge: Callable[[Any, Any], Any]) -> Any:
        position = self.position
        return self.batches.map(lambda arrays: work(arrays[position])).merged(merge)

    def at_ranks(self, ranks: Array) -> Floats:
        """The values that sorting would put at these ascending positions."""
        sample = np.sort(self.sample)
        cuts = np.unique([*sample[:: 1 + len(sample) // _MOST_CUTS], *sample[-1:]])
        wanted, step = self._likely_gaps(sample, cuts, ranks), 1
        while True:
            below, up_to, kept = self.fold(functools.partial(_tally, cuts, wanted, step), _added)
            gaps = up_to.searchsorted(ranks, "right")
            starts, ends = np.append(0, up_to), np.append(below, self.count)
            inside = ranks < ends[gaps]  # and not on the cut above
            values = np.sort(np.concatenate(kept))
            if step == 1 and wanted[gaps[inside]].all():
                sizes = (ends - starts) * wanted
                found: Floats = np.append(cuts, np.nan)[gaps]
                found[inside] = values[(ranks + (sizes.cumsum() - sizes - starts)[gaps])[inside]]
                return found
            if step > 1:
                cuts, step = np.union1d(cuts, values), 1
                wanted = np.zeros(len(cuts) + 1, dtype=bool)
            else:
                wanted = np.isin(np.arange(len(cuts) + 1), gaps[inside])
                size = int((ends - starts)[wanted].sum())
                step = 1 if size <= MOST_COLLECTED else max(2, size // _MOST_CUTS)

    def _likely_gaps(self, sample: Floats, cuts: Floats, ranks: Array) -> Array:
        """Those within a few standard errors of where the sample has each rank."""
        wanted, count = np.zeros(len(cuts) + 1, dtype=bool), len(sample)
        shares = ranks[(ranks > 0) & (ranks < self.count - 1)] / self.count
        if count and len(shares) and self.count * len(shares) < MOST_COLLECTED * len(cuts):
            places = len(np.unique(shares.round(4)))
            reach = min(5 / count**0.5, MOST_COLLECTED / (2 * places * self.count))
            around = ((shares[:, None] + [-reach, reach]) * count).astype(int).clip(0, count - 1)
            for first, last in cuts.searchsorted(sample[around]):
                wanted[first : last + 2] = True
        return wanted

    @functools.cached_property
    def landmarks(self) -> tuple[Floats, Array]:
        """Some of the distinct values, the least and greatest too, with their ranks among those."""
        values, repeats = np.unique(self.sample, return_counts=True)
        lone = values[repeats == 1]  # each stands for its share of the rows, all perhaps distinct
        step = max(1, MOST_DISTINCT * len(self.sample) // self.count)
        ends = [-np.inf, *lone[step::step], np.inf]
        if len(ends) > _MOST_STRETCHES:
            raise ValueError(
                f"Its input has about {len(lone) * self.count / len(self.sample):.0e} distinct "
                "values, too many to rank. Give the places of the knots, or round the input."
            )
        marks, ranks, count = [], [], 0
        for low, high in itertools.pairwise(ends):
            found = self._distinct_in(np.array([low]), np.array([high]))
            every = 1 if len(found) <= _MOST_CUTS else 1 + len(found) // _MOST_CUTS
            kept = np.union1d(np.arange(0, len(found), every), np.arange(len(found))[-1:])
            marks.append(found[kept])
            ranks.append(kept + count)
            count += len(found)
            del found
        return np.concatenate(marks), np.concatenate(ranks)

    def distinct_at_ranks(self, ranks: Array) -> Floats:
        marks, known = self.landmarks
        before = known.searchsorted(ranks, "right") - 1
        found, between = marks[before], known[before] < ranks
        if between.any():
            gaps = np.unique(before[between])
            values = self._distinct_in(marks[gaps], marks[gaps + 1])
            found[between] = values[(values.searchsorted(found) + ranks - known[before])[between]]
        return found

    def _distinct_in(self, lows: Floats, highs: Floats) -> Floats:
        """From each of `lows` up to, but without, the one of `highs`."""

        def work(x: Floats) -> list[Floats]:
            if len(lows) == 1:
                return [sorted_distinct([x[(x >= lows[0]) & (x < highs[0])]])]
            x = sorted_distinct([x])
            spans = zip(x.searchsorted(lows), x.searchsorted(highs), strict=True)
            return [np.concatenate([x[first:last] for first, last in spans])]

        def merge(first: list[Floats], second: list[Floats]) -> list[Floats]:
            both = first + second
            is_long = sum(map(len, both[1:])) > max(len(both[0]), MOST_DISTINCT * 5 // 4)
            return [sorted_distinct(both)] if is_long else both

        return sorted_distinct(self.fold(work, merge))


def sorted_distinct(parts: Sequence[Floats]) -> Floats:
    values = np.concatenate(parts)
    values.sort()
    is_new = values[1:] != values[:-1]
    return values if is_new.all() else values[np.append(True, is_new)]


def _tally(cuts: Floats, wanted: Array, step: int, x: Floats) -> tuple[Array, Array, list[Floats]]:
    """The rows below each cut and up to it, and every step-th value in the wanted gaps."""
    x = np.sort(x)
    below, up_to = x.searchsorted(cuts), x.searchsorted(cuts, "right")
    starts, ends = np.append(0, up_to)[wanted], np.append(below, len(x))[wanted]
    spans = zip(starts.tolist(), ends.tolist(), strict=True)
    kept = [x[(start + min(start + step, end)) // 2 : end : step] for start, end in spans]
    return below, up_to, [np.concatenate([x[:0], *kept])]


def _added(first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    return [a + b for a, b in zip(first, second, strict=True)]

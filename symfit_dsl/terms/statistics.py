"""What terms learn from their inputs. A term that asks only these can learn in batches.

Each takes an array or a `Batched` column, and gives the same for both, apart from rounding in sums.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.terms.batched import Batched, sorted_distinct

_LONGEST = 1 << 20  # rows in memory that are worked on at once


def folded(work: Callable[..., Any], merge: Callable[[Any, Any], Any], *inputs: Any) -> Any:
    """The results of `work` on the inputs' values in each batch, merged into one."""
    if not isinstance(inputs[0], Batched):
        if len(inputs[0]) <= _LONGEST:
            return work(*inputs)
        starts = range(0, len(inputs[0]), _LONGEST)
        return functools.reduce(
            merge, (work(*(x[i : i + _LONGEST] for x in inputs)) for i in starts)
        )
    positions = [x.position for x in inputs]
    return inputs[0].batches.map(lambda arrays: work(*(arrays[i] for i in positions))).merged(merge)


def extent(x: Floats) -> tuple[float, float]:
    low, high = folded(
        lambda x: (x.min(), x.max()), lambda a, b: (min(a[0], b[0]), max(a[1], b[1])), x
    )
    return float(low), float(high)


def total(function: Callable[..., Any], *inputs: Any) -> Any:
    """The sum over the batches of `function`, which sums something over the rows it is given."""
    return folded(function, operator.add, *inputs)


class Moments(NamedTuple):
    """The total weight, the mean and the sum of squares about it, along the last axis."""

    weight: Any
    mean: Any
    squares: Any

    @staticmethod
    def of(values: Floats, weights: Floats | None = None) -> "Moments":
        first = values[..., :1]  # so that a constant has no spread at all
        spread = values - first
        weight = values.shape[-1] if weights is None else weights.sum(axis=-1)
        shift = (spread.sum(axis=-1) if weights is None else np.vecdot(spread, weights)) / weight
        spread -= shift[..., None]
        squares = np.vecdot(spread, spread if weights is None else spread * weights)
        return Moments(weight, first[..., 0] + shift, squares)

    def merge(self, other: "Moments") -> "Moments":
        """By Chan, Golub and LeVeque's formula, in which nothing cancels."""
        weight, apart = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        squares = self.squares + other.squares + apart**2 * self.weight * share
        return Moments(weight, self.mean + apart * share, squares)


def quantiles(x: Any, count: int, within: tuple[float, float] | None = None) -> list[float]:
    """That many evenly spaced quantiles of R's type 7, ends included, of the values `within` those
    bounds. There are none if no value is."""
    if isinstance(x, Batched):
        first, size = 0, len(x)
        if within:
            low, high = within
            first, size = total(
                lambda x: np.array([(x < low).sum(), ((low <= x) & (x <= high)).sum()]), x
            ).tolist()
        ranks = np.array([(size - 1) * i // (count - 1) for i in range(count)])
        ranks = np.union1d(ranks, ranks[:-1] + 1).clip(max=size - 1)
        found = x.at_ranks(first + ranks).tolist() if size else []
        ranked: Callable[[int], float] = dict(zip(ranks.tolist(), found, strict=False)).__getitem__
    else:  # sorting is quicker than NumPy's own selection
        x = np.sort(x if within is None else x[(within[0] <= x) & (x <= within[1])])
        size, ranked = len(x), x.item
    values = []
    for i in range(count if size else 0):
        below, remainder = divmod((size - 1) * i, count - 1)
        low = ranked(below)
        values.append(
            low + (ranked(below + 1) - low) * remainder / (count - 1) if remainder else low
        )
    return values


def median(x: Any) -> float:
    if not isinstance(x, Batched):
        return float(np.median(x))
    return float(x.at_ranks(np.array([(len(x) - 1) // 2, len(x) // 2])).mean())


def distinct_quantiles(x: Any, count: int) -> Floats:
    """That many evenly spaced quantiles of the distinct values, ends included, or all the distinct
    values if there are no more."""
    ranked: Callable[[Any], Floats]
    if isinstance(x, Batched):
        size, ranked = int(x.landmarks[1][-1]) + 1, x.distinct_at_ranks
    else:
        values = sorted_distinct([x])
        size, ranked = len(values), values.take
    if size <= count:
        return ranked(np.arange(size))
    below, remainder = np.divmod((size - 1) * np.arange(count), count - 1)
    low, high = ranked(np.append(below, np.minimum(below + 1, size - 1))).reshape(2, -1)
    return np.asarray(low + (high - low) * remainder / (count - 1))


def distinct_count(x: Any, enough: int) -> int:
    """The number of distinct values, or `enough` if there are more."""
    some = x.sample if isinstance(x, Batched) else x[: 64 * enough]
    if len(np.unique(some)) >= enough:
        return enough
    return len(folded(lambda x: np.unique(x)[:enough], lambda *ab: np.union1d(*ab)[:enough], x))


def some_rows(most: int, *inputs: Floats) -> Floats:
    """A row for each input, with up to `most` of the table's distinct rows. They are chosen by a
    hash of their values, so the order of the rows does not matter."""
    return np.asarray(
        folded(
            functools.partial(_lowest_hashes, most),
            lambda *both: _lowest_hashes(most, *np.hstack(both)),
            *inputs,
        )
    )


def _lowest_hashes(most: int, *inputs: Floats) -> Floats:
    columns = np.array(inputs)
    hashes = np.zeros(columns.shape[1], dtype=np.uint64)
    for bits in (columns + 0.0).view(np.uint64):
        hashes = (hashes ^ bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    chosen = np.argpartition(hashes, min(most, len(hashes) - 1))[:most]
    chosen = chosen[hashes[chosen].argsort()]
    if (np.diff(hashes[chosen]) == 0).any():  # the copies of a few rows would crowd out the rest
        chosen = np.unique(hashes, return_index=True)[1][:most]
    return columns[:, chosen]


class Rule(NamedTuple):
    """A Gauss quadrature rule: k values whose first 2k - 1 moments, under these weights, are
    those of all the values that it was made from. The weights add up to the number of those."""

    nodes: Floats
    weights: Floats
    most: int

    @staticmethod
    def of(most: int, values: Floats, weights: Floats | None = None) -> "Rule":
        """By Lanczos' recurrence, then Golub and Welsch."""
        from scipy.linalg import eigh_tridiagonal

        if not len(values):
            return Rule(values, values, most)
        weights = np.ones(len(values)) if weights is None else weights
        vectors, diagonal, beside = [np.sqrt(weights / weights.sum())], [], []
        least = 1e-10 * np.abs(values).max()
        for _ in range(most):
            following = values * vectors[-1]
            diagonal.append(following @ vectors[-1])
            for vector in 2 * vectors:
                following -= (following @ vector) * vector
            if (length := np.linalg.norm(following)) <= least:
                break
            beside.append(length)
            vectors.append(following / length)
        nodes, shapes = eigh_tridiagonal(diagonal, beside[: len(diagonal) - 1])
        return Rule(nodes, np.square(shapes[0]) * weights.sum(), most)

    def merge(self, other: "Rule") -> "Rule":
        return Rule.of(self.most, *np.hstack([self[:2], other[:2]]))


def with_moments_of(x: Any, degree: int) -> tuple[Floats, Floats | None]:
    """Values in memory, and their weights unless those are 1, over which every polynomial up to
    that degree has the sum that it has over x."""
    if not isinstance(x, Batched):
        return x, None
    middle = float(np.median(x.sample))
    rule = x.fold(lambda x: Rule.of(degree // 2 + 1, x - middle), Rule.merge)
    return rule.nodes + middle, rule.weights

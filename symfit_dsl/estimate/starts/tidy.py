"""Choosing one of several equivalent optima.

Signs are flipped, labels swapped and phases turned, the linear coefficients are solved again, and a
change is kept if the fit is the same and the result is tidier. In order of importance, tidy is:
positive rates and widths, positive amplitudes, like parts in rising order, and phases near zero.
"""

import itertools
from collections.abc import Collection

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.symbols import parts, position, symbols_in
from symfit_dsl.estimate.starts.batch import Batch
from symfit_dsl.estimate.starts.skeleton import Skeleton
from symfit_dsl.estimate.starts.waves import rate_at, waves_of
from symfit_dsl.solvers.batch import Box, project

_LARGEST_PERMUTED = 4
_MOST_PAIRED = 12


class Tidier:
    """Holds all that needs SymPy. The `pinned` coefficients keep their labels and phases."""

    def __init__(self, skeleton: Skeleton, pinned: Collection[int], box: Box | None) -> None:
        self.skeleton, self.box = skeleton, box
        free = [j for j in range(skeleton.linear, skeleton.size) if j not in pinned]
        self.phases = [phase for phase in waves_of(skeleton)[1] if phase.coefficient in free]
        turning = {phase.coefficient for phase in waves_of(skeleton)[1]}
        self.signed = [j for j in range(skeleton.size) if j not in turning]
        components = [c for c in skeleton.components if set(c) <= set(free)]
        pairs = list(itertools.combinations(free, 2))
        if len(free) > _MOST_PAIRED:
            pairs = [pair for c in components for pair in itertools.combinations(c, 2)]
        self.flips = [[j] for j in range(skeleton.linear, skeleton.size)] + [
            list(pair) for pair in pairs
        ]
        swaps: list[tuple[tuple[int, ...], ...]] = [((a,), (b,)) for a, b in pairs]
        for first, second in itertools.combinations(skeleton.components, 2):
            own, other = (
                tuple(j for j in a if j not in b) for a, b in ((first, second), (second, first))
            )
            if len(own) == len(other) > 1 and {*own, *other} <= set(free):
                orders = itertools.permutations(other) if len(own) <= _LARGEST_PERMUTED else [other]
                swaps += [(own, order) for order in orders]
        self.swaps = [([*a, *b], [*b, *a]) for a, b in swaps]
        # Like parts are ordered by their position if they have one, and then by the rest.
        located = _positions(skeleton) - turning
        self.ranking = sorted(set(free) - turning, key=lambda j: (j not in located, j))

    def tidy(self, batch: Batch, at: Floats) -> Floats:
        """`at` has a column for each group."""
        size, groups = at.shape
        rss = np.square(batch.residuals(at)).sum(axis=(0, 1))
        allowed = (1e-7 * rss + 1e-19 * batch.total)[:, None]
        for _ in range(3 * size if self.flips else 0):
            moved = np.stack([at, *self._moves(at, batch.state)], axis=2)
            each = batch.each(moved.shape[2])
            trials: Floats = moved.reshape(size, -1)
            for _ in range(2):  # the second solve removes the cancellation of the first
                trials, sums = project(each, trials, self.skeleton.linear, self.box)
            trials, sums = trials.reshape(moved.shape), sums.reshape(groups, -1)
            same = np.abs(sums - sums[:, :1]) <= allowed
            if self.box:
                same &= (
                    (trials >= self.box.low[..., None]) & (trials <= self.box.high[..., None])
                ).all(axis=0)
            choice = np.lexsort([*self._untidiness(trials, batch.state), ~same], axis=-1)[:, 0]
            if not choice.any():
                break
            at = np.where(choice > 0, trials[:, np.arange(groups), choice], at)
        return at

    def _moves(self, at: Floats, state: Floats) -> list[Floats]:
        moves = []
        for flipped in self.flips:
            moves.append(at.copy())
            moves[-1][flipped] *= -1
        for before, after in self.swaps:
            moves.append(at.copy())
            moves[-1][before] = at[after]
        for j, rate in self.phases:
            period = 2 * np.pi / np.abs(rate_at(rate, at, state))
            for turn in (0.0, 0.25, 0.5, 0.75):
                moves.append(at.copy())
                moves[-1][j] += period * (turn - np.rint(at[j] / period + turn))
        return moves

    def _untidiness(self, at: Floats, state: Floats) -> list[Floats]:
        """Sort keys, the least important first."""
        linear, negative = self.skeleton.linear, at < 0
        angles = [np.abs(at[j] * rate_at(rate, at, state)).round(6) for j, rate in self.phases]
        return [
            sum(angles, np.zeros_like(at[0])),
            *at[self.ranking[::-1]],
            negative[:linear].sum(axis=0),
            negative[[j for j in self.signed if j >= linear]].sum(axis=0),
        ]


def _positions(skeleton: Skeleton) -> set[int]:
    """The coefficients that are subtracted from something that varies with the data."""
    sums = (part for part in parts(*skeleton.means) if part.is_Add and symbols_in("v", part))
    negated = (-term for part in sums for term in part.args)
    return {position(term) for term in negated if term in skeleton.coefficients}

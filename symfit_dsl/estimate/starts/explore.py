"""The global search, for one group of rows or for many at once.

Each round draws candidates, solves their linear coefficients, gives the best a few damped steps and
takes the best of those on to convergence. Later rounds also redraw one part of the best model at a
time, looking first where it misses. A group is done when several candidates agree and what is left
looks like noise, since a wrong optimum nearly always leaves a smooth pattern; or failing that, when
more rounds bring nothing.
"""

import itertools
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.estimate.starts.batch import Batch
from symfit_dsl.estimate.starts.scales import Draw, drawing
from symfit_dsl.estimate.starts.skeleton import Skeleton
from symfit_dsl.estimate.starts.waves import (
    fastest_rate,
    likely_rates,
    rate_at,
    waves_of,
    weighted_picks,
)
from symfit_dsl.progress import progress
from symfit_dsl.solvers.batch import Box, Reached, marquardt, project


class Effort(NamedTuple):
    """`draws` and `stepped` are for each nonlinear coefficient, in the first round."""

    draws: int
    stepped: int
    finalists: int
    patience: int


THOROUGH = Effort(draws=160, stepped=12, finalists=8, patience=2)
BRISK = Effort(draws=48, stepped=3, finalists=4, patience=1)

_MOST_ROUNDS = 12
_FIRST_STEPS, _MORE_STEPS = 10, 60
_SAME = 1e-5  # relative difference between residual sums of one optimum
_COPIES = 3  # of one optimum, which show agreement and leave room for rivals


class Explorer:
    """Holds all that needs SymPy, so that `explore` can run on any thread.

    Candidates begin with the `pinned` coefficients as they are given.
    """

    def __init__(
        self,
        skeleton: Skeleton,
        pinned: Collection[int],
        box: Box | None,
        effort: Effort,
        seed: int,
    ) -> None:
        self.skeleton, self.box, self.effort, self.seed = skeleton, box, effort, seed
        self.free = frozenset(range(skeleton.linear, skeleton.size)).difference(pinned)
        pieces = [self.free.intersection(component) for component in skeleton.components]
        if len(pieces) < 2:
            pieces = [frozenset({j}) for j in self.free]
        elif len(pieces) < 6:
            pieces += [a | b for a, b in itertools.combinations(pieces, 2)]
        self.pieces = [piece for piece in dict.fromkeys(pieces) if piece and piece != self.free]
        self.drawings = {piece: drawing(skeleton, piece) for piece in (self.free, *self.pieces)}
        self.frequencies = waves_of(skeleton)[0]

    def explore(
        self, batch: Batch, given: Floats, thinned: list[Batch] | None = None, rows: int = 0
    ) -> Reached:
        """The finalists by group and rank. `given` has a column of starts for each group.

        For one large group, `thinned` has a sample for each early round, and `rows` its real size.
        """
        base = np.where(np.isnan(given), 0.0, given)
        if self.box:
            base = base.clip(*self.box)
        if not self.free:
            return self._stepped(batch, base[:, :, None], _MORE_STEPS, 1e-4)
        random, effort = np.random.default_rng(self.seed), self.effort
        best = Reached(
            base[:, :, None].repeat(effort.finalists, 2),
            np.full((batch.groups, effort.finalists), np.inf),
            np.zeros((batch.groups, effort.finalists), dtype=bool),
        )
        active, idle = np.arange(batch.groups), np.zeros(batch.groups, dtype=int)
        for number in progress(range(_MOST_ROUNDS), "Searching for starts"):
            own, before = batch.take(active), _of_groups(best, active)
            screen = thinned[min(number, len(thinned) - 1)] if thinned else own
            found = self._round(own, screen, base[:, active], before, number, rows, random)
            after = _varied(_joined(before, found), effort.finalists)
            best.at[:, active], best.rss[active], best.converged[active] = after
            margin = _SAME * after.rss[:, 0] + 1e-20 * own.total
            idle[active] = np.where(
                after.rss[:, 0] < before.rss[:, 0] - 100 * margin, 0, idle[active] + 1
            )
            agreed = (after.rss[:, :_COPIES] <= (after.rss[:, 0] + margin)[:, None]).all(axis=1)
            plausible = after.converged[:, 0] & ~own.has_pattern(after.at[:, :, 0])
            plausible &= agreed | (idle[active] > 0)
            exact = after.rss[:, 0] <= 1e-20 * own.total
            patience = effort.patience + len(self.free) // 3
            spent = idle[active] >= patience - agreed * (patience > 1)
            active = active[~(exact | plausible | spent)]
            if not len(active):
                break
        return best

    def _round(
        self,
        batch: Batch,
        screen: Batch,
        base: Floats,
        best: Reached,
        number: int,
        rows: int,
        random: np.random.Generator,
    ) -> Reached:
        effort, growth = self.effort, min(1 + number, 3)
        misfit = batch.weigh(batch.observed - np.median(batch.observed, axis=1, keepdims=True))
        trials = [(self.free, base, misfit, growth * len(self.free))]
        if number and np.isfinite(best.rss[:, 0]).any():
            leader = best.at[:, :, 0]
            left = np.nan_to_num(batch.residuals(leader))
            # What a part now explains is as good a place to look as what is left over.
            trials += [(piece, leader, each, 1) for piece in self.pieces for each in (left, misfit)]
        starts = []
        for piece, start, guide, amount in trials:
            drawn = self._drawn(batch, piece, start, guide, amount * effort.draws, rows, random)
            starts.append(self._screened(screen, drawn, base, amount * effort.stepped))
        stepped = self._stepped(
            screen, np.concatenate(starts, axis=2), _FIRST_STEPS + 5 * (growth - 1), 1e-2
        )
        finalists = _varied(self._without_aliases(batch, stepped), effort.finalists)
        return self._without_aliases(batch, self._stepped(batch, finalists.at, _MORE_STEPS, 1e-3))

    def _drawn(
        self,
        batch: Batch,
        piece: frozenset[int],
        start: Floats,
        misfit: Floats,
        count: int,
        rows: int,
        random: np.random.Generator,
    ) -> Floats:
        """Candidates by coefficient, group and number."""
        picks = random.random((3, count))
        chosen = (picks[:2, None, :] * batch.heights[:, None]).astype(np.intp)
        chosen[0, :, ::2] = weighted_picks(np.square(misfit).sum(axis=0).T, picks[0, ::2])
        cells = chosen * batch.groups + np.arange(batch.groups)[:, None]
        inputs = [None if values is None else values.take(cells) for values in batch.inputs]
        draw = Draw(start[:, :, None].repeat(count, axis=2), inputs, batch.state, self.box, random)
        self.drawings[piece](draw, np.array([values.take(cells[0]) for values in batch.observed]))
        strongest = misfit[np.square(misfit).sum(axis=(1, 2)).argmax()]
        for j, power, slot, rate in (
            each for each in self.frequencies if each.coefficient in piece
        ):
            wanted = likely_rates(batch.inputs[slot], strongest, rows, random.random(count))
            ratio = np.abs(wanted / rate_at(rate, draw.at, batch.state))
            draw.at[j] = np.where(
                draw.chance(0.8), np.abs(draw.at[j]) * ratio ** (1 / power), draw.at[j]
            )
        if not self.box:
            return draw.at
        return draw.at.clip(self.box.low[..., None], self.box.high[..., None])

    def _screened(self, batch: Batch, drawn: Floats, base: Floats, count: int) -> Floats:
        """The best of each group's candidates, with their linear coefficients solved."""
        size, groups, each = drawn.shape
        drawn[: self.skeleton.linear] = base[: self.skeleton.linear, :, None]
        at, rss = project(batch.each(each), drawn.reshape(size, -1), self.skeleton.linear, self.box)
        ranks = np.argsort(rss.reshape(groups, each), axis=1, kind="stable")[:, :count]
        return at.reshape(drawn.shape)[:, np.arange(groups)[:, None], ranks]

    def _stepped(self, batch: Batch, starts: Floats, steps: int, offset: float) -> Reached:
        size, groups, each = starts.shape
        flat = starts.reshape(size, -1)
        at, rss, converged = marquardt(
            batch.each(each), flat, self.skeleton.linear, self.box, steps, offset
        )
        at, rss = at.reshape(starts.shape), rss.reshape(groups, each)
        return Reached(at, rss, converged.reshape(groups, each))

    def _without_aliases(self, whole: Batch, found: Reached) -> Reached:
        """Evenly spaced rows fit a faster wave just as well as the real one."""
        for _, _, slot, rate in (
            each for each in self.frequencies if each.coefficient in self.free
        ):
            rates = np.abs(rate_at(rate, found.at, whole.state))
            found.rss[rates > fastest_rate(whole.inputs[slot])[:, None]] = np.inf
        return found


def _of_groups(reached: Reached, groups: Array) -> Reached:
    return Reached(reached.at[:, groups], reached.rss[groups], reached.converged[groups])


def _joined(first: Reached, second: Reached) -> Reached:
    return Reached(*(np.concatenate(pair, axis=-1) for pair in zip(first, second, strict=True)))


def _varied(reached: Reached, count: int) -> Reached:
    """The best of each group, in order, passing over further copies of one optimum."""
    groups = np.arange(len(reached.rss))[:, None]
    ranks = np.argsort(reached.rss, axis=1, kind="stable")
    sums, spare = reached.rss[groups, ranks], np.zeros(ranks.shape, dtype=bool)
    spare[:, _COPIES:] = sums[:, _COPIES:] <= sums[:, :-_COPIES] * (1 + 10 * _SAME)
    kept = np.sort(np.argsort(spare | (sums == np.inf), axis=1, kind="stable")[:, :count], axis=1)
    return Reached(*(values[..., groups, ranks[groups, kept]] for values in reached))

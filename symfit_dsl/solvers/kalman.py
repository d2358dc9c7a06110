"""The cubic smoothing spline as the posterior mean of an integrated random walk (Wahba, 1978).

The state s = (f, f′) crosses a gap h as s′ = [[1, h], [0, 1]]·s + e, where e has the covariance
[[h³/3, h²/2], [h²/2, h]]/λ, and the first state has a flat prior. Nothing here is divided by h, so
close knots do no harm, as they do to the banded equations of Reinsch.

A `Stretch` of knots is summed up by what it says given the state s at its first knot: the state
after it is N(A·s + b, C), and its readings have the deviance sᵀJs - 2ηᵀs + k, besides a log
determinant. Two neighbours join into one, so the whole is reduced pairwise, in log n steps on
arrays, and a sweep back down gives each knot what lies before and after it. See Särkkä and
García-Fernández (2021), "Temporal parallelization of Bayesian smoothers", IEEE TAC 66.

Small matrices have their own two axes first, then come one for λ and one for the knots.
"""

from typing import NamedTuple

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.blocks import map_tasks

_AT_ONCE = 1 << 15  # knots times penalties, to stay in the cache
_LEFT_OF_A_BLOCK = 128  # stretches. Fewer are joined for all the blocks together.


class Stretch(NamedTuple):
    """`move` is [A b], `noise` is C, `news` is [J -η], and `sums` are k and the log determinant."""

    move: Floats
    noise: Floats
    news: Floats
    sums: Floats

    def part(self, knots: slice) -> "Stretch":
        return Stretch(*(each[..., knots] for each in self))


class Posterior(NamedTuple):
    """As the fields of `Cubics`, but with their own axes."""

    taylor: Floats
    own: Floats
    onward: Floats


def evidence(x: Floats, y: Floats, w: Floats, penalties: Floats) -> tuple[Floats, Floats]:
    """For each λ, the least value of Σ w·(y - f)² + λ·∫f″², and the log determinant of REML."""
    gaps, size = np.diff(x, append=x[-1]), max(_AT_ONCE // len(penalties), 4 * _LEFT_OF_A_BLOCK)

    def reduced(start: int) -> Stretch:
        block = slice(start, start + size)
        return _reduced(_knots(gaps[block], y[block], w[block], penalties), _LEFT_OF_A_BLOCK)

    blocks = zip(*map_tasks(reduced, range(0, len(x), size)), strict=True)
    whole = Stretch(*(np.concatenate(each, axis=-1) for each in blocks))
    _, _, news, (deviance, logarithm) = _reduced(whole, 1)
    inverse, determinant = _inverted(news[:, :2])
    explained = (news[:, 2] * _times(inverse, news[:, 2:])[:, 0]).sum(axis=0)
    return (deviance - explained)[:, 0], (logarithm + np.log(determinant))[:, 0]


def posterior(x: Floats, y: Floats, w: Floats, penalty: float) -> Posterior:
    levels = [_knots(np.diff(x, append=x[-1]), y, w, np.array([penalty]))]
    while levels[-1].sums.shape[-1] > 1:
        levels.append(_paired(levels[-1]))
    whole = levels.pop()
    move, noise, news = *_nothing(whole)[:2], whole.news
    for level in reversed(levels):
        move, noise, news = _descended(level, move, noise, news)
    # All of that is given the first state, whose own uncertainty now comes in.
    first = _inverted(whole.news[:, :2])[0]
    given, spread = _updated(move, noise, news)[1:3]
    mean = given[:, 2:] - _times(given[:, :2], _times(first, whole.news[:, 2:]))
    own = spread + _times(_times(given[:, :2], first), _turned(given[:, :2]))
    knots = levels[0].part(slice(-1))
    ahead = news[..., 1:]
    onward = _times(_updated(knots.move, knots.noise, ahead)[1][:, :2], own[..., :-1])
    pull = -(ahead[:, 2:] + _times(ahead[:, :2], mean[..., 1:]))[:, 0, 0] / penalty
    is_long = (knots.noise[0, 0] * ahead[0, 0])[0] > 1
    taylor = _taylor(np.diff(x), mean[:, 0, 0], pull, is_long)
    return Posterior(taylor, own[:, :, 0], np.pad(onward[:, :, 0], [(0, 0), (0, 0), (0, 1)]))


def _taylor(gaps: Floats, states: Floats, pull: Floats, is_long: Floats) -> Floats:
    """The bend across a short gap comes from the pull of the later readings, as differences would
    lose it. Across a long one it is the pull that cancels."""
    (values, slopes), taylor = states, np.zeros((4, len(gaps) + 1))
    chords = np.diff(values) / gaps
    before, after = chords - slopes[:-1], slopes[1:] - chords
    taylor[:2] = states
    taylor[2, :-1] = np.where(is_long, (2 * before - after) / gaps, (pull[0] * gaps + pull[1]) / 2)
    taylor[3, :-1] = np.where(is_long, (after - before) / gaps**2, -pull[0] / 6)
    return taylor


def _knots(gaps: Floats, y: Floats, w: Floats, penalties: Floats) -> Stretch:
    """Each reading, with the gap after it."""
    shape = len(penalties), len(gaps)
    (move, news), sums = np.zeros((2, 2, 3, 1, len(gaps))), np.zeros((2, *shape))
    move[0, 0], move[0, 1], move[1, 1] = 1.0, gaps, 1.0
    news[0, 0], news[0, 2], sums[0] = w, -w * y, w * y * y
    half = gaps * gaps / 2
    noise = np.array([[half * gaps / 1.5, half], [half, gaps]])[:, :, None] / penalties[:, None]
    return Stretch(
        np.broadcast_to(move, (2, 3, *shape)), noise, np.broadcast_to(news, (2, 3, *shape)), sums
    )


def _nothing(like: Stretch) -> Stretch:
    empty = Stretch(*(np.zeros((*each.shape[:-1], 1)) for each in like))
    empty.move[0, 0] = empty.move[1, 1] = 1.0
    return empty


def _reduced(level: Stretch, most: int) -> Stretch:
    while level.sums.shape[-1] > most:
        level = _paired(level)
    return level


def _paired(level: Stretch) -> Stretch:
    """Neighbours joined two by two. An odd one out stays as it is."""
    count = level.sums.shape[-1]
    left, right = level.part(slice(0, count - 1, 2)), level.part(slice(1, count, 2))
    gain, move, noise, determinant = _updated(left.move, left.noise, right.news)
    news, pulled = _passed_back(right.news, gain, left)
    sums = left.sums + right.sums
    sums[0] += (left.move[:, 2] * pulled[:, 2] + right.news[:, 2] * move[:, 2]).sum(axis=0)
    sums[1] += np.log(determinant)
    joined = Stretch(*_carried(move, noise, right), news, sums)
    if count % 2 == 0:
        return joined
    return Stretch(*map(_appended, joined, level.part(slice(-1, None))))


def _descended(
    level: Stretch, move: Floats, noise: Floats, news: Floats
) -> tuple[Floats, Floats, Floats]:
    """From pairs to their members: the state at each start given the readings before it, and the
    news of the readings from there on."""
    count = level.sums.shape[-1]
    pairs, lefts, rights = count // 2, slice(0, count - 1, 2), slice(1, count, 2)
    left, right = level.part(lefts), level.part(rights)
    midway = _carried(*_updated(move[..., :pairs], noise[..., :pairs], left.news)[1:3], left)
    later = _appended(news[..., 1:], np.zeros_like(news[..., :1]))[..., :pairs]
    onward = _passed_back(later, _gain(right.noise, later)[0], right)[0]
    found = []
    for starts, middles in zip((move, noise, news), (*midway, onward), strict=True):
        found.append(both := np.empty((*starts.shape[:-1], count)))
        both[..., ::2], both[..., 1::2] = starts, middles
    return found[0], found[1], found[2]


def _gain(noise: Floats, news: Floats) -> tuple[Floats, Floats]:
    """(I + CJ)⁻¹, and the determinant of I + CJ."""
    matrix = _times(noise, news[:, :2])
    matrix[0, 0] += 1.0
    matrix[1, 1] += 1.0
    return _inverted(matrix)


def _updated(move: Floats, noise: Floats, news: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """A state once there is news of it: the gain, its [A b] and C, and the determinant."""
    gain, determinant = _gain(noise, news)
    move, noise = _times(gain, move), _times(gain, noise)
    move[:, 2:] -= _times(noise, news[:, 2:])
    return gain, move, noise, determinant


def _passed_back(news: Floats, gain: Floats, across: Stretch) -> tuple[Floats, Floats]:
    """News of the state after a stretch, as news of its first, and the step before Aᵀ in that."""
    felt = _times(_turned(gain), news)
    pulled = _times(felt[:, :2], across.move)
    pulled[:, 2] += felt[:, 2]
    return across.news + _times(_turned(across.move[:, :2]), pulled), pulled


def _carried(move: Floats, noise: Floats, across: Stretch) -> tuple[Floats, Floats]:
    step = across.move[:, :2]
    move = _times(step, move)
    move[:, 2] += across.move[:, 2]
    return move, _times(_times(step, noise), _turned(step)) + across.noise


def _times(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ijlk,jmlk->imlk", left, right))


def _turned(matrix: Floats) -> Floats:
    return matrix.swapaxes(0, 1)


def _inverted(matrix: Floats) -> tuple[Floats, Floats]:
    (a, b), (c, d) = matrix
    determinant = a * d - b * c
    return np.array([[d, -b], [-c, a]]) / determinant, determinant


def _appended(first: Floats, second: Floats) -> Floats:
    return np.concatenate([first, second], axis=-1)

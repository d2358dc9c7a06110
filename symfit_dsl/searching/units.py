"""The units of a GMDH network: quadratics in two signals, each an input or another unit.

Nested quadratics have a degree of 2^layers, and would explode just beyond the data. So a unit that
feeds another is clipped a little outside the range that it had in the rows that fitted it.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from symfit_dsl.arrays import Array, Floats

Powers: TypeAlias = Sequence[tuple[int, int]]

_MARGIN = 0.1  # of a unit's range
_STEPS, _SETTLED, _VANISHED = 12, 1e-3, 1e-11


@dataclasses.dataclass(frozen=True, eq=False)
class Signal:
    """An input, whose values are its `text` over `scale`, or else a unit, with `weights` for these
    `powers` of its `sources`. The values of a unit are not yet clipped to its `bounds`."""

    values: Floats
    text: str = ""
    scale: float = 1.0
    sources: tuple["Signal", ...] = ()
    powers: Powers = ()
    weights: Floats = dataclasses.field(default_factory=lambda: np.zeros(0))
    bounds: tuple[float, float] = (-math.inf, math.inf)

    @property
    def used(self) -> tuple["Signal", ...]:
        return tuple(s for i, s in enumerate(self.sources) if any(p[i] for p in self.powers))

    def output(self, rows: Array | slice = slice(None)) -> Floats:
        return self.values[rows].clip(*self.bounds)

    def mentions(self) -> int:
        """How often it names an input, once the units below it are written out."""
        times = [source for pair in self.powers for source, _ in self.factors(pair)]
        return sum(times.count(source) * source.mentions() for source in set(times)) or 1

    def factors(self, pair: tuple[int, int]) -> list[tuple["Signal", int]]:
        return [(source, k) for source, k in zip(self.sources, pair, strict=False) if k]

    def below(self) -> list["Signal"]:
        """All that it is made from, each after its own sources, and then itself."""
        return list(dict.fromkeys([*(each for s in self.used for each in s.below()), self]))


def monomials(first: Floats, second: Floats, powers: Powers) -> Floats:
    return np.array([first**i * second**j for i, j in powers])


def unit(sources: tuple[Signal, ...], powers: Powers, weights: Floats, fitted: Array) -> Signal:
    """Its bounds have two decimals, since it is on the scale of the standardised response."""
    values = weights @ monomials(sources[0].output(), sources[1].output(), powers)
    low, high = values[fitted].min(), values[fitted].max()
    margin = _MARGIN * (high - low)
    bounds = np.floor(100 * (low - margin)) / 100, np.ceil(100 * (high + margin)) / 100
    return Signal(values, "", 1.0, sources, powers, weights, bounds)


def rebuilt(top: Signal, weights: Sequence[Floats], fitted: Array) -> Signal:
    """The network with other weights for its units, less the terms whose weight has vanished."""
    copies: dict[Signal, Signal] = {}
    for old, own in zip(units_of(top), weights, strict=True):
        sources = tuple(copies.get(source, source) for source in old.sources)
        left = [i for i, weight in enumerate(own) if not i or abs(weight) > _VANISHED]
        copies[old] = unit(sources, [old.powers[i] for i in left], own[left], fitted)
    return copies[top]


def units_of(top: Signal) -> list[Signal]:
    return [signal for signal in top.below() if signal.sources]


class _Pass(NamedTuple):
    """A network at some weights: each signal's values, and each unit's monomials."""

    weights: Floats
    values: dict[Signal, Floats]
    columns: list[Floats]
    residuals: Floats
    rss: float


def tuned(top: Signal, target: Floats, roots: Floats, rows: Array) -> list[Floats]:
    """Weights for all the units, fitted together to these rows by Levenberg-Marquardt steps.

    A unit that was fitted alone has bent to mimic the inputs that it lacked. This undoes that.
    """
    units, target, roots = units_of(top), target[rows], roots[rows]
    cuts = np.cumsum([len(each.powers) for each in units])[:-1]
    inputs = {source: source.values[rows] for each in units for source in each.sources}

    def forward(weights: Floats) -> _Pass:
        values, columns = dict(inputs), []
        for each, own in zip(units, np.split(weights, cuts), strict=True):
            columns.append(monomials(values[each.sources[0]], values[each.sources[1]], each.powers))
            values[each] = own @ columns[-1]
        residuals = roots * (target - values[top])
        return _Pass(weights, values, columns, residuals, float(residuals @ residuals))

    def jacobian(at: _Pass) -> Floats:
        slopes = dict.fromkeys(at.values, np.zeros(len(rows))) | {top: roots}
        for each, own in reversed(list(zip(units, np.split(at.weights, cuts), strict=True))):
            for side, source in enumerate(each.sources):
                x, other = at.values[source], at.values[each.sources[1 - side]]
                for weight, pair in zip(own, each.powers, strict=True):
                    if source.sources and (k := pair[side]):
                        slope = k * weight * x ** (k - 1) * other ** pair[1 - side]
                        slopes[source] = slopes[source] + slopes[each] * slope
        return np.vstack([slopes[each] * own for each, own in zip(units, at.columns, strict=True)])

    best, damping = forward(np.concatenate([each.weights for each in units])), 1e-3
    for _ in range(_STEPS):
        before, matrix = best, jacobian(best)
        gram, gradient = matrix @ matrix.T, matrix @ best.residuals
        ridge = np.eye(len(gram)) * gram.diagonal().mean()
        while best is before and damping < 1e3:
            trial = forward(best.weights + np.linalg.solve(gram + damping * ridge, gradient))
            best = trial if trial.rss < best.rss else best
            damping = max(damping / 10, 1e-12) if best is trial else damping * 10
        if not best.rss < before.rss * (1 - _SETTLED):
            break
    return np.split(best.weights, cuts)

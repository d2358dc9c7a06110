"""Ivakhnenko's group method of data handling: quadratics of pairs, layer on layer.

Every pair of signals is fitted to the learning rows and judged on the held-back ones. The best few
of these units join the inputs as signals of the next layer, until a layer brings no real gain. The
network under each layer's best unit is also tuned as a whole, which keeps networks small.

The normal equations of all the pairs are sums of aⁱ·bʲ, so they come from a few matrix products.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.compiler.centring import choose_centres
from symfit_dsl.errors import LimitError, OptionError
from symfit_dsl.progress import progress
from symfit_dsl.searching.found import Found, Step
from symfit_dsl.searching.inputs import Frame, Readings, centred
from symfit_dsl.searching.nesting import indicator, written
from symfit_dsl.searching.units import Signal, monomials, rebuilt, tuned, unit, units_of
from symfit_dsl.solvers.reduction import triangle_of
from symfit_dsl.solvers.subset import thinned
from symfit_dsl.solvers.triangle import Triangle

MOST_SIGNALS = 500
_POWERS = ((0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2))
_SURVIVORS, _TUNED, _MOST_LAYERS = 8, 2, 8
_MOST_MENTIONS = 1500  # which keeps a network well within the default limits of a formula
_LEAST_GAIN = 0.01  # of the held-back sum of squares
_ALIKE = 0.98  # a correlation
_BLOCK, _MOST_TUNING_ROWS, _MOST_ROWS = 4096, 20_000, 60_000
_EXACT = 1e-20  # a mean square, beside the response's variance


class Network:
    """Its arrays have the fitted rows, and then those of any validation table."""

    def __init__(self, frame: Frame, validation: Readings | None) -> None:
        if not frame.intercept:
            raise OptionError('method="gmdh" needs the intercept.')
        self._frame, fitted = frame, _sampled(frame.readings)
        count, parts = fitted.count, [fitted, *([validation] if validation else [])]
        self._roots = np.concatenate([part.weigh(np.ones(part.count)) for part in parts])
        target = np.concatenate([part.target for part in parts])
        self._spread = float(target[:count].std()) or 1.0
        self._target = (target - target[:count].mean()) / self._spread
        self._inputs = list(self._standardised(parts))
        self._fitted = np.arange(count)
        self._held, self._learning = np.arange(count, len(target)), self._fitted
        if not validation:
            self._held, self._learning = self._fitted[1::3], np.delete(self._fitted, np.s_[1::3])

    def _standardised(self, parts: Sequence[Readings]) -> Iterator[Signal]:
        inputs = self._frame.inputs
        if sum(max(len(each.levels) - 1, 1) for each in inputs) > MOST_SIGNALS:
            raise LimitError(f"GMDH takes at most {MOST_SIGNALS} inputs, lags and levels.")
        for i, each in enumerate(inputs):
            values, own = np.concatenate([part.values[i] for part in parts]), parts[0].values[i]
            for code, test in enumerate(each.tests(), 1):
                yield Signal((values == code) - 0.5, indicator(test))
            if not each.levels and own.min() < own.max():
                centre, scale = choose_centres(own[None])[0], float(own.std())
                yield Signal((values - centre) / scale, centred(each.text, centre), scale)

    def run(self) -> Found:
        nothing = Signal(np.zeros(len(self._target)))
        best, signals, held = self._unit(nothing, nothing), self._inputs, len(self._held)
        path, fresh = [self._step("start", best)], len(signals)
        # A layer must gain what BIC asks of a coefficient, and what the best pair would by chance.
        prices = math.log(held), 2 * math.log(fresh + 1)
        for layer in progress(range(1, _MOST_LAYERS + 1), "Layers"):
            units = sorted(self._layer(signals, fresh), key=self._error)[:_SURVIVORS]
            for place, each in enumerate(units[:_TUNED]):
                units[place] = min(each, self._tuned(each, self._learning), key=self._error)
            top = min(units, key=self._cost, default=best)
            needed = max((sum(prices) if layer == 1 else max(prices)) / held, _LEAST_GAIN)
            if not self._cost(top) < self._cost(best) - needed:
                break
            best, fresh = top, len(units)
            path.append(self._step(f"layer {layer}", best))
            signals = [*units, *signals[: -len(self._inputs)][: _SURVIVORS // 2], *self._inputs]
        layers = f"{len(path) - 1} layer{'s' * (len(path) != 2)}"
        notes = [("Search", f"GMDH, with {layers} chosen on {held:,} held-back rows")]
        if len(path) > 2:
            notes.append(("Units", "fitted too, but not counted in degrees of freedom, AIC or BIC"))
        error = math.sqrt(self._error(best) / self._weight(self._held))
        terms, definitions = written(self._tuned(best, self._fitted), self._frame, error)
        return Found(terms, definitions, "held-back RMSE", path, notes)

    def _weight(self, rows: Array) -> float:
        return float(np.square(self._roots[rows]).sum())

    def _squares(self, top: Signal, rows: Array) -> float:
        return float(np.square(self._roots[rows] * (top.values[rows] - self._target[rows])).sum())

    def _error(self, top: Signal) -> float:
        squares = max(self._squares(top, self._held), _EXACT * self._weight(self._held))
        return squares if math.isfinite(squares) else math.inf

    def _cost(self, top: Signal) -> float:
        """A larger network must pay for its weights, as under AIC."""
        return math.log(self._error(top)) + 2 * _size(top) / len(self._fitted)

    def _step(self, action: str, top: Signal) -> Step:
        size = _size(top)
        error = self._spread * math.sqrt(self._error(top) / self._weight(self._held))
        return Step(action, "", "", size, self._squares(top, self._fitted) * self._spread**2, error)

    def _tuned(self, top: Signal, rows: Array) -> Signal:
        if len(units_of(top)) == 1:  # which least squares has fitted already
            return top
        sample = rows[:: -(-len(rows) // _MOST_TUNING_ROWS)]
        return rebuilt(top, tuned(top, self._target, self._roots, sample), rows)

    def _layer(self, signals: Sequence[Signal], fresh: int) -> Iterator[Signal]:
        """The best units of the pairs that have one of the first `fresh` signals."""
        first, second = np.triu_indices(len(signals), int(len(signals) > 1))
        first, second = first[first < fresh], second[first < fresh]
        if not len(first):
            return
        (gram, right), (held_gram, held_right) = (
            self._equations(signals, fresh, rows, first, second)
            for rows in (self._learning, self._held)
        )
        solved = np.linalg.solve(gram + np.eye(6) * (1e-11 * gram + 1e-300), right[..., None])
        errors = np.vecdot(solved[..., 0], (held_gram @ solved)[..., 0] - 2 * held_right)
        seen: set[tuple[Signal, ...]] = {()}
        for pair in np.argsort(errors, kind="stable")[: 4 * _SURVIVORS]:
            new = self._unit(signals[first[pair]], signals[second[pair]])
            is_copy = sum(map(sum, new.powers)) == 1 and new.used[0].sources
            if new.used not in seen and not is_copy and new.mentions() <= _MOST_MENTIONS:
                seen.add(new.used)
                yield new
            if len(seen) > 2 * _SURVIVORS:
                return

    def _equations(
        self, signals: Sequence[Signal], fresh: int, rows: Array, first: Array, second: Array
    ) -> tuple[Floats, Floats]:
        """XᵀWX and XᵀWy for each pair."""
        sums = {(i, j): np.zeros((fresh, len(signals))) for i in range(5) for j in range(5 - i)}
        with_target = {powers: np.zeros((fresh, len(signals))) for powers in _POWERS}
        for start in range(0, len(rows), _BLOCK):
            block = rows[start : start + _BLOCK]
            values = np.array([signal.output(block) for signal in signals])
            weights = self._roots[block] ** 2
            powers = [np.ones((1, len(block))), *itertools.accumulate([values] * 4, np.multiply)]
            for totals, vector in ((sums, weights), (with_target, weights * self._target[block])):
                for (i, j), total in totals.items():
                    total += (powers[i][:fresh] * vector) @ powers[j].T
        gram = [[sums[i + k, j + m][first, second] for k, m in _POWERS] for i, j in _POWERS]
        return np.transpose(gram), np.transpose([with_target[p][first, second] for p in _POWERS])

    def _unit(self, first: Signal, second: Signal) -> Signal:
        """Fitted to the learning rows, without the terms that are dependent or of no use."""
        rows = self._learning
        a, b = first.output(rows), second.output(rows)
        # The square of a small difference has large weights, which cancel only within the data.
        is_alike = first.sources and second.sources and abs(np.corrcoef(a, b)[0, 1]) > _ALIKE
        powers = list(_POWERS[: 4 if is_alike else 6][: max(len(rows) - 2, 1)])
        columns = np.vstack([monomials(a, b, powers), self._target[rows]]) * self._roots[rows]
        triangle = triangle_of(columns.T)
        while not (clear := _is_clear(triangle)).all():
            del powers[place := int(clear.argmin())]
            triangle = triangle_of(np.delete(triangle, place, axis=1))
        places, floor = [0], _EXACT * triangle[0, 0] ** 2
        if len(powers) > 1:
            places += [1 + i for i in thinned(triangle[1:, 1:], len(rows) - 1, 2.0, floor, False)]
        triangle = triangle_of(triangle[:, [*places, -1]])
        weights = Triangle(triangle, len(places)).step()
        return unit((first, second), [powers[i] for i in places], weights, rows)


def _size(top: Signal) -> int:
    return sum(len(each.powers) for each in units_of(top))


def _sampled(readings: Readings) -> Readings:
    """In the order of the response, so that every third row is a fair sample however the table
    was ordered."""
    order = readings.target.argsort()
    if not np.diff(readings.target[order]).all():
        order = np.lexsort([*readings.values, readings.target])
    rows = order[:: -(-len(order) // _MOST_ROWS)]
    roots = None if readings.roots is None else readings.roots[rows]
    values = [each[rows] for each in readings.values]
    return Readings(values, readings.target[rows], roots, readings.pinned[:, rows])


def _is_clear(triangle: Floats) -> Array:
    """Whether each column but the target stands clear of those before it."""
    return np.asarray(abs(triangle.diagonal()) > 1e-6 * np.linalg.norm(triangle, axis=0))[:-1]

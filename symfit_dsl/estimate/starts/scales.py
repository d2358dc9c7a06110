"""Drawing candidates on scales read from how each parameter meets the data.

Each candidate picks two rows of the data, and the expression is walked from the top with a *wish*
for each part: a value near which it should lie at the first row, give or take a scale.

    the whole       wishes to be the response, and a linear coefficient's column to be near 1
    exp, sin, …     wish their argument to be near 1, or the logarithm of their own wish
    k·u             divides its wish by u, or by u's change between the two rows, and hands it to k
    u + b           wishes b to cancel u, like a position, or to be of u's size, like a constant

Nothing here has units of its own, so the candidates change with the units just as the optimum does.
The walk depends only on the formula, so it is done once, and leaves a function of arrays.
"""

import functools
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import sympy

from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.kernels import kernel
from symfit_dsl.compiler.symbols import position, symbols_in
from symfit_dsl.estimate.starts.skeleton import Skeleton
from symfit_dsl.solvers.batch import Box
from symfit_dsl.terms import elementary
from symfit_dsl.terms.elementary import Power, Where

_POSITIVE = 0.75  # people mostly write their parameters so as to be positive
_SPREADS = (0.4, 1.0, 2.2)  # standard deviations of the logarithm of a scale


class Wish(NamedTuple):
    """A value of 0 asks only for a magnitude."""

    value: Any = 0.0
    scale: Any = 1.0

    @property
    def magnitude(self) -> Any:
        return np.where(self.value == 0, self.scale, np.abs(self.value))


class Draw:
    """The candidates being drawn: `at` is by coefficient, group and candidate, and each input by
    the two rows, group and candidate. All groups share their random numbers, so that what one
    gets does not depend on which others are present."""

    def __init__(
        self,
        at: Floats,
        inputs: list[Any],
        state: Floats,
        box: Box | None,
        random: np.random.Generator,
    ) -> None:
        self.at, self.inputs, self.state, self.box, self.random = at, inputs, state, box, random
        self.count = at.shape[-1]

    def chance(self, probability: float) -> Any:
        return self.random.random(self.count) < probability

    def set(self, j: int, wish: Wish) -> None:
        spread = np.take(_SPREADS, self.random.integers(len(_SPREADS), size=self.count))
        factor = np.exp(spread * self.random.standard_normal(self.count))
        value = wish.value + wish.scale * np.where(self.chance(_POSITIVE), factor, -factor)
        if self.box:
            low, high = self.box.low[j, 0], self.box.high[j, 0]
            value = np.where(
                value < low, 2 * low - value, np.where(value > high, 2 * high - value, value)
            )
            if high - low < np.inf:
                anywhere = low + (high - low) * self.random.random(self.count)
                value = np.where(
                    (low <= value) & (value <= high) & self.chance(0.7), value, anywhere
                )
        self.at[j] = value

    def size(self, values: Floats) -> Floats:
        """A magnitude: the value at the first row, or its change to the second."""
        first, change = np.abs(values[0]), np.abs(values[0] - values[1])
        size = np.where((self.chance(0.5) & (change > 0)) | (first == 0), change, first)
        return np.where(size > 0, size, np.nan)


Step: TypeAlias = Callable[[Draw, Wish], None]


def probe(expression: sympy.Expr) -> Callable[[Draw], Floats]:
    """A function for the expression's values at each candidate's two rows."""
    compute = kernel((expression,))

    def values(draw: Draw) -> Floats:
        out = np.empty((1, 2, *draw.at.shape[1:]))
        compute(draw.inputs, draw.state, draw.at, out)
        return out[0]  # type: ignore[no-any-return]

    return values


@functools.lru_cache(maxsize=512)
def drawing(skeleton: Skeleton, wanted: frozenset[int]) -> Callable[[Draw, Floats], None]:
    """A function that draws the `wanted` coefficients, given each response at the first row."""
    walk = _Walk({skeleton.coefficients[j] for j in wanted})
    columns = [walk.step(column) for shapes in skeleton.shapes for column in shapes[1:]]
    rests = [walk.step(shapes[0]) for shapes in skeleton.shapes]

    def run(draw: Draw, observed: Floats) -> None:
        for step in columns:
            step(draw, Wish())
        for step, values in zip(rests, observed, strict=True):
            step(draw, Wish(values, 0.3 * np.abs(values)))

    return run


def _has_data(node: sympy.Expr) -> bool:
    return bool(symbols_in("v", node))


def _in_turn(*steps: Step) -> Step:
    def run(draw: Draw, wish: Wish) -> None:
        for step in steps:
            step(draw, wish)

    return run


def _wishing(step: Step, change: Callable[[Draw, Wish], Wish]) -> Step:
    return lambda draw, wish: step(draw, change(draw, wish))


def _near_one(step: Step) -> Step:
    return _wishing(step, lambda draw, wish: Wish())


def _undone(wish: Wish, inverse: Callable[[Any], Any]) -> Wish:
    """The wish for a positive argument, from that for a power of it."""
    root = inverse(wish.magnitude)
    return Wish(np.where(wish.value == 0, 0.0, root), np.where(wish.value == 0, root, 0.3 * root))


class _Walk:
    """`unknown` are the coefficients that the steps made so far do not set."""

    def __init__(self, unknown: Collection[sympy.Symbol]) -> None:
        self.unknown = set(unknown)

    def is_open(self, node: sympy.Expr) -> bool:
        return not self.unknown.isdisjoint(symbols_in("p", node))

    def step(self, node: sympy.Expr) -> Step:
        if not self.is_open(node):
            return _in_turn()
        if node.is_Symbol:
            self.unknown.remove(node)
            return functools.partial(lambda j, draw, wish: draw.set(j, wish), position(node))
        if node.is_Add:
            return self._sum(node.args)
        if node.is_Mul:
            return self._product(node.args)
        if node.is_Pow or isinstance(node, Power):
            return self._power(*node.args)
        if type(node) in (elementary.Max, elementary.Min, *elementary.CONDITIONS.values()):
            return self._sum(
                [
                    *sympy.Add.make_args(node.args[0]),
                    *(-term for term in sympy.Add.make_args(node.args[1])),
                ]
            )
        if isinstance(node, Where | elementary.Abs):
            return _in_turn(*map(self.step, node.args))
        inner = _in_turn(*map(self.step, node.args))
        if isinstance(node, elementary.Sqrt):
            return _wishing(inner, lambda draw, wish: _undone(wish, np.square))
        if isinstance(node, elementary.Exp):
            return _wishing(inner, lambda draw, wish: Wish(np.log(wish.magnitude)))
        if base := elementary.LOGARITHMS.get(type(node)):
            return _wishing(inner, lambda draw, wish: Wish(0.0, base**wish.value))
        return _near_one(inner)

    def _power(self, base: sympy.Expr, exponent: sympy.Expr) -> Step:
        if not self.is_open(base) and not _has_data(base):  # such as 10^u
            radix = probe(base)

            def logarithm(draw: Draw, wish: Wish) -> Wish:
                unit = np.log(radix(draw)[0])
                return Wish(np.log(wish.magnitude) / unit, 1 / np.abs(unit))

            return _wishing(self.step(exponent), logarithm)
        first, power = _near_one(self.step(exponent)), probe(exponent)

        def root(draw: Draw, wish: Wish) -> Wish:
            return _undone(wish, lambda magnitude: magnitude ** (1 / power(draw)[0]))

        return _in_turn(first, _wishing(self.step(base), root))

    def _product(self, factors: tuple[sympy.Expr, ...]) -> Step:
        """One factor carries the wish, and the others take care of themselves first."""

        def aptness(factor: sympy.Expr) -> tuple[bool, bool, bool]:
            base = factor.base if factor.is_Pow else factor
            others = symbols_in("p", *(other for other in factors if other is not factor))
            unset = self.unknown.intersection(symbols_in("p", factor)).difference(others)
            anchored = base.is_Add and not all(map(self.is_open, base.args))
            return bool(unset), not _has_data(factor), not anchored

        carrier = max(filter(self.is_open, factors), key=aptness)
        others = [factor for factor in factors if factor is not carrier]
        first, rest = [_near_one(self.step(factor)) for factor in others], probe(sympy.Mul(*others))

        def divided(draw: Draw, wish: Wish) -> Wish:
            values = rest(draw)
            return Wish(
                np.where(wish.value == 0, 0.0, wish.value / values[0]),
                wish.scale / draw.size(values),
            )

        return _in_turn(*first, _wishing(self.step(carrier), divided))

    def _sum(self, terms: Collection[sympy.Expr]) -> Step:
        """Terms that vary with the data go first, so that a constant can then answer to them."""
        steps, pending = (
            [],
            sorted(filter(self.is_open, terms), key=lambda term: not _has_data(term)),
        )
        for term in pending:
            known = sympy.Add(*(other for other in terms if not self.is_open(other)))
            if known == 0:
                change = _whole if term is pending[-1] else _share
            else:
                change = functools.partial(
                    _beside, probe(known), not _has_data(term) and _has_data(known)
                )
            steps.append(_wishing(self.step(term), change))
        return _in_turn(*steps)


def _whole(draw: Draw, wish: Wish) -> Wish:
    return wish


def _share(draw: Draw, wish: Wish) -> Wish:
    return Wish(0.0, np.where(draw.chance(0.5), wish.magnitude, wish.scale))


def _beside(known: Callable[[Draw], Floats], may_locate: bool, draw: Draw, wish: Wish) -> Wish:
    """The wish for a term that is added to others, which are known."""
    values = known(draw)
    size, change = draw.size(values), np.abs(values[0] - values[1])
    completes = draw.chance(0.6) & (may_locate | (wish.value != 0))
    jitter = np.where(change > 0, change * np.where(draw.chance(0.7), 0.03, 1.0), wish.scale)
    return Wish(np.where(completes, wish.value - values[0], 0.0), np.where(completes, jitter, size))

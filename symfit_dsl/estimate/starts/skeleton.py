"""A model as the search sees it: few coefficients, with those that enter linearly first."""

import functools
from collections.abc import Collection, Sequence

import numpy as np
import sympy

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.compiler.calculus import derivative, is_linear
from symfit_dsl.compiler.coding import Column
from symfit_dsl.compiler.curve import Curve, Part
from symfit_dsl.compiler.kernels import Kernel, kernel
from symfit_dsl.compiler.layout import Form, Layout
from symfit_dsl.compiler.symbols import Substitution, parts, symbol, symbols_in
from symfit_dsl.errors import ConvergenceError
from symfit_dsl.solvers.batch import Box

_MOST_COLUMNS = 24
_MOST_PARAMETERS = 64


class Skeleton:
    """A modelled parameter is `collapsed` to one value for all rows, unless it is linear and
    small, or the skeleton must be `whole`. `parts` has each of the model's with its stand-in,
    which lacks the `idle` coefficients: those that are held at zero."""

    def __init__(
        self, layout: Layout, form: Form, whole: bool, idle: frozenset[int] = frozenset()
    ) -> None:
        self.idle = idle
        own = {part.start: part for curve in form.curves for part in curve.parts}
        originals = [own[start] for start in sorted(own)]
        outers = [curve.outer for curve in form.curves]
        if len(originals) > _MOST_PARAMETERS:
            raise ConvergenceError(
                f"Starts are searched for up to {_MOST_PARAMETERS} parameters, and this has "
                f"{len(originals)}. Give each a start from which the fit converges."
            )
        linear = _linear_parameters(outers, [part.symbol for part in originals])
        self.parts: list[tuple[Part, Part]] = []
        self.collapsed: list[tuple[Part, int]] = []
        self.size = self.linear = 0
        for part in sorted(originals, key=lambda part: part.symbol not in linear):
            columns = tuple(part.columns[j - part.start] for j in self._kept(part))
            stand_in = part._replace(start=self.size, columns=columns)
            is_plain = len(part.columns) == 1 and part.columns[0].value == 1 and part.offset == 0
            if not (whole or is_plain or (part.symbol in linear and len(columns) <= _MOST_COLUMNS)):
                stand_in = Part(part.symbol, (Column(""),), sympy.S.Zero, self.size)
                self.collapsed.append((part, self.size))
            else:
                self.parts.append((part, stand_in))
            own[part.start] = stand_in
            self.size += len(stand_in.columns)
            self.linear = self.size if part.symbol in linear else self.linear
        self.means = [self._in_order(outer, list(own.values())) for outer in outers]
        self.coefficients = [symbol("p", j) for j in range(self.size)]
        self.slopes = [
            [derivative(mean, named) for named in self.coefficients] for mean in self.means
        ]
        self.box = self._box(layout)
        self.poles = len(denominators(*self.means)), kernel(denominators(*self.means))
        self._kernels = {
            (width, guard): [
                kernel((*slopes[:width], mean), width * guard)
                for slopes, mean in zip(self.slopes, self.means, strict=True)
            ]
            for width, guard in {
                (0, False),
                (self.linear, False),
                (self.size, False),
                (self.size, True),
            }
        }

    def _kept(self, part: Part) -> list[int]:
        return [j for j in part.span if j not in self.idle] or list(part.span)

    @staticmethod
    def _in_order(outer: sympy.Expr, stand_ins: Sequence[Part]) -> sympy.Expr:
        return Curve(outer, sorted(stand_ins, key=lambda part: part.start)).mean

    def _box(self, layout: Layout) -> Box | None:
        if not layout.is_bounded:
            return None
        low, high = np.full((self.size, 1), -np.inf), np.full((self.size, 1), np.inf)
        for part, stand_in in self.parts:
            low[stand_in.span, 0], high[stand_in.span, 0] = (
                layout.low[self._kept(part)],
                layout.high[self._kept(part)],
            )
        return Box(low, high)

    def kernels(self, width: int, guard: bool) -> list[Kernel]:
        """For each response: the first `width` columns of the Jacobian, then the mean."""
        return self._kernels[width, guard and width == self.size]

    def from_model(self, working: Array) -> Floats:
        """The model's coefficients in this order, with NaN for those that are collapsed."""
        at = np.full((self.size, *working.shape[1:]), np.nan)
        for part, stand_in in self.parts:
            at[stand_in.span] = working[self._kept(part)]
        return at

    def to_model(self, at: Floats, size: int) -> Floats:
        working = np.full((size, *at.shape[1:]), np.nan)
        for part, stand_in in self.parts:
            working[part.span] = 0.0
            working[self._kept(part)] = at[stand_in.span]
        return working

    @functools.cached_property
    def shapes(self) -> list[list[sympy.Expr]]:
        """For each response: what is left with no linear coefficient, then each one's column."""
        zeroed = Substitution(dict.fromkeys(self.coefficients[: self.linear], sympy.S.Zero))
        pairs = zip(self.means, self.slopes, strict=True)
        return [[zeroed(mean), *slopes[: self.linear]] for mean, slopes in pairs]

    @functools.cached_property
    def components(self) -> list[tuple[int, ...]]:
        """The nonlinear coefficients of each additive part, such as one peak of a spectrum."""
        terms = (
            term
            for shapes in self.shapes
            for shape in shapes
            for term in sympy.Add.make_args(shape)
        )
        found = (tuple(map(self.coefficients.index, symbols_in("p", term))) for term in terms)
        return sorted(set(filter(None, found)))


def _linear_parameters(
    outers: Sequence[sympy.Expr], symbols: list[sympy.Symbol]
) -> Collection[sympy.Symbol]:
    """The largest set that is jointly linear; among equals, one that scales the whole curve."""

    def jointly(chosen: Collection[sympy.Symbol]) -> bool:
        return all(is_linear(outer, chosen) for outer in outers)

    singles = [named for named in symbols if jointly({named})]
    if jointly(set(singles)):
        return singles
    sets = []
    for first in singles:
        chosen = {first}
        for named in singles:
            chosen |= {named} if jointly(chosen | {named}) else set()
        sets.append(chosen)

    def merit(chosen: set[sympy.Symbol]) -> tuple[int, bool]:
        zeroed = Substitution(dict.fromkeys(chosen, sympy.S.Zero))
        return len(chosen), all(zeroed(outer) == 0 for outer in outers)

    return max(sets, key=merit)


@functools.lru_cache(maxsize=128)
def denominators(*means: sympy.Expr) -> tuple[sympy.Expr, ...]:
    """Those whose zeros the coefficients can move among the data."""
    bases = (part.base for part in parts(*means) if part.is_Pow and part.exp.is_negative)
    return tuple(base for base in bases if symbols_in("p", base) and symbols_in("v", base))


skeleton_of = functools.lru_cache(maxsize=128)(Skeleton)

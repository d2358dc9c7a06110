"""The compiler's expressions as plain SymPy, in the user's names, with learned numbers filled in.

Nothing here is evaluated: SymPy would turn `exp(t - 2000.0)` into `2.6e-869*exp(t)` and multiply
out `0.3*(t - 2000.0)`. Sums and products are flattened and sorted by hand instead, so that they
still compare equal to the same expression built the usual way.
"""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy
from sympy.core.symbol import Str

from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.layout import Layout
from symfit_dsl.compiler.symbols import position, stored, symbol
from symfit_dsl.errors import OptionError
from symfit_dsl.terms.basis import Basis
from symfit_dsl.terms.elementary import Shifted, cases, truth
from symfit_dsl.terms.factor import Cell, Coded
from symfit_dsl.terms.fitted import Fitted
from symfit_dsl.terms.functions import Opaque

ALL_DIGITS = 17


def checked_digits(digits: Any) -> int:
    """How many to write. None means all."""
    if digits is not None and (type(digits) is not int or digits < 1):
        raise OptionError(f"digits must be a whole number from 1 up, not {digits!r}.")
    return min(digits or ALL_DIGITS, ALL_DIGITS)


def _joined(operation: Any, operands: Iterable[sympy.Expr]) -> sympy.Expr:
    flat = [part for operand in operands for part in operation.make_args(operand)]
    number = operation(*(part for part in flat if part.is_Number))
    rest = [part for part in flat if not part.is_Number]
    rest.sort(key=functools.cmp_to_key(sympy.Basic.compare))
    if operation is sympy.Mul and not number:  # is_zero would deduce every assumption
        return sympy.S.Zero
    if number - operation.identity:
        rest.insert(0, number)
    return operation(*rest, evaluate=False)


def total(terms: Iterable[sympy.Expr]) -> sympy.Expr:
    return _joined(sympy.Add, terms)


def product(*factors: sympy.Expr) -> sympy.Expr:
    return _joined(sympy.Mul, factors)


def raised(base: sympy.Expr, exponent: Any) -> sympy.Expr:
    if exponent in (0, 1):
        return base if exponent else sympy.S.One
    return sympy.Pow(base, exponent, evaluate=False)


class Plain:
    """Call it on an expression. `given` has the replacement for each symbol."""

    def __init__(self, given: Mapping[sympy.Symbol, Any]) -> None:
        self.done = dict(given)

    def __call__(self, node: Any) -> Any:
        if node not in self.done:
            self.done[node] = self._convert(node)
        return self.done[node]

    def _convert(self, node: Any) -> Any:
        if not node.args:
            return sympy.Float(node, ALL_DIGITS) if node.is_Float else node
        arguments = [self(argument) for argument in node.args]
        if node.is_Add or node.is_Mul:
            return _joined(node.func, arguments)
        if node.is_Pow:
            value = raised(*arguments)
        else:
            value = (type(node).plain if isinstance(node, Opaque) else node.func)(*arguments)
        fitted = any(a.is_Float for a in arguments) and all(a.is_Number for a in arguments)
        return value.evalf(ALL_DIGITS) if fitted and isinstance(value, sympy.Expr) else value


class ModelPlain(Plain):
    """Knows a model's variables, levels and learned numbers, so only parameters need be `given`.

    With `expand`, the pieces of a spline are in plain powers rather than about a nearby point.
    """

    def __init__(
        self,
        layout: Layout,
        state: Floats,
        given: Mapping[sympy.Symbol, sympy.Expr] | None = None,
        expand: bool = False,
    ) -> None:
        scope = layout.plan.scope
        names = {named: sympy.Symbol(variable.name) for named, variable in scope.variables.items()}
        levels = {symbol("s", test.slot): self.level(test.level) for test in scope.level_tests}
        super().__init__({**names, **levels, **(given or {})})
        self.layout, self.state, self.expand = layout, state, expand
        self._taylor: Any = functools.cache(self._coefficients)

    def number(self, value: float) -> sympy.Expr:
        if float(value).is_integer() and abs(value) < 1e15:
            return sympy.Integer(int(value))
        return sympy.Float(repr(float(value)), ALL_DIGITS)

    def level(self, level: Any) -> sympy.Basic:
        if isinstance(level, int | float):
            return sympy.Integer(int(level)) if level == int(level) else sympy.Float(level)
        return Str(str(level))

    def _convert(self, node: Any) -> Any:
        if node.is_Symbol:
            return self.number(self.state[position(node)])
        if isinstance(node, Basis):
            return self.pieces([node], [1.0])
        if isinstance(node, Fitted):
            return self.function(node)
        if isinstance(node, Coded):
            return self.cell(Cell.of(position(node.args[0]), node))
        if isinstance(node, Shifted):
            return total([self(node.args[0]), self.number(-self.state[position(node.args[1])])])
        return super()._convert(node)

    def function(self, node: Fitted) -> sympy.Expr:
        """By its name only, with a prime for each derivative."""
        return sympy.Function(node.label + "'" * sum(node.args[1]))(*map(self, node.args[2:]))

    def cell(self, cell: Cell) -> sympy.Expr:
        if cell.coding != "treatment":
            return self.by_level(cell.slot, list(map(self.number, cell.by_level())))
        condition = self.is_level(cell.slot, self.layout.levels[cell.slot][cell.position])
        return cases([(1, condition), (0, True)])

    def is_level(self, slot: int, level: Any) -> Any:
        source = self.layout.plan.sources[slot]
        value = self(source.value)
        if source.is_logical and not value.is_Symbol:
            return truth(value) if level else sympy.Not(truth(value))
        return sympy.Eq(value, self.level(level), evaluate=False)

    def by_level(self, slot: int, values: Sequence[sympy.Expr]) -> sympy.Expr:
        """It has no default, so that a level that was not fitted has no value."""
        conditions = (self.is_level(slot, level) for level in self.layout.levels[slot])
        return cases(zip(values, conditions, strict=True))

    def _coefficients(self, family: type[Basis], *options: Any) -> tuple[Floats, Floats, Floats]:
        state = stored(self.state, options[0])
        return *family.pieces(state), family.coefficients(state, int(options[1]), int(options[2]))

    def pieces(self, members: Sequence[Basis], weights: Sequence[float]) -> sympy.Expr:
        """A weighted sum of members of one basis, as one `Piecewise`."""
        x, family = self(members[0].args[0]), type(members[0])
        breaks, points, taylor = self._taylor(family, *members[0].args[1:4])
        combined = np.tensordot(weights, taylor[[int(member.args[4]) for member in members]], 1)
        return self.piecewise(x, breaks, points, combined, family.closed_right)

    def piecewise(
        self, x: sympy.Expr, breaks: Floats, points: Floats, taylor: Floats, closed_right: bool
    ) -> sympy.Expr:
        """Each piece is a polynomial about its point, with a row of `taylor`."""
        below = sympy.Le if closed_right else sympy.Lt
        conditions = [
            *(below(x, self.number(point), evaluate=False) for point in breaks),
            True,
        ]
        values = list(map(functools.partial(self._polynomial, x), points, taylor))
        pairs = [
            (value, condition)
            for value, following, condition in zip(
                values, [*values[1:], None], conditions, strict=True
            )
            if value != following
        ]
        return cases(pairs) if len(pairs) > 1 else values[0]

    def _polynomial(self, x: sympy.Expr, point: float, coefficients: Floats) -> sympy.Expr:
        if np.isnan(coefficients).any():
            return sympy.nan
        if self.expand:
            shift = np.polynomial.Polynomial([-point, 1.0])
            coefficients, point = (
                np.array(np.polynomial.Polynomial(coefficients)(shift).coef, float),
                0.0,
            )
        distance = total([x, self.number(-point)])
        return total(
            product(self.number(c), raised(distance, k)) for k, c in enumerate(coefficients)
        )

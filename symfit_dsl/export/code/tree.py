"""The few operations that every language has. These nodes never evaluate or reorder themselves.

The leaves are SymPy's symbols, floats, `nan` and `Str`.
"""

import sympy
from sympy.core.symbol import Str

EITHER, BOTH, COMPARISON, SUM, PRODUCT, POWER, ATOM = range(7)


class Node(sympy.Basic):
    binding = ATOM


class Total(Node):
    binding = SUM


class Negative(Node):
    binding = SUM


class Times(Node):
    """Factors from left to right, of which any but the first may be a `Divisor`."""

    binding = PRODUCT


class Divisor(Node):
    pass


class Power(Node):
    binding = POWER


class Call(Node):
    """SymPy's name for a function, then its arguments."""


class Choice(Node):
    """Condition, value, condition, value and so on, then the value where no condition holds."""

    @property
    def branches(self) -> list[tuple[sympy.Basic, sympy.Basic]]:
        return list(zip(self.args[:-1:2], self.args[1::2], strict=True))

    @property
    def otherwise(self) -> sympy.Basic:
        return self.args[-1]


class Condition(Node):
    binding = COMPARISON


class Compare(Condition):
    """An operator, such as "<=", then two numbers."""


class Among(Condition):
    """An argument, then the levels that it may equal."""


class Finite(Condition):
    pass


class Both(Condition):
    binding = BOTH


class Either(Condition):
    binding = EITHER


def number(value: float) -> sympy.Basic:
    return sympy.Float(float(value))


def call(name: str, *arguments: sympy.Basic) -> Call:
    return Call(Str(name), *arguments)


def compare(left: sympy.Basic, operator: str, right: sympy.Basic) -> Compare:
    return Compare(Str(operator), left, right)


def joined(kind: type[Node], *parts: sympy.Basic) -> sympy.Basic:
    return kind(*parts) if len(parts) > 1 else parts[0]


def may_be_nan(node: sympy.Basic) -> bool:
    """False only where it is plain that finite arguments give a number."""
    if isinstance(node, Total | Negative | Times | Condition):
        return any(map(may_be_nan, node.args))
    return bool(node.args) or node is sympy.nan

"""Solving an expression for one of its symbols, by undoing one operation at a time."""

import math
from collections.abc import Callable
from typing import Any

import sympy

from symfit_dsl.compiler.calculus import derivative
from symfit_dsl.compiler.symbols import Substitution, parts
from symfit_dsl.terms import registry
from symfit_dsl.terms.elementary import (
    HALF,
    LOGARITHMS,
    PI,
    Abs,
    Exp,
    Log,
    Max,
    Min,
    Power,
    Shifted,
    Sign,
    Sqrt,
    power,
    scaled,
)

# Each function's inverse, and the range of its own values.
_INVERSES: dict[str, tuple[str, Any, Any]] = {
    "exp": ("log", 0, None),
    "expm1": ("log1p", -1, None),
    "log1p": ("expm1", None, None),
    "logit": ("expit", None, None),
    "expit": ("logit", 0, 1),
    "asinh": ("sinh", None, None),
    "sinh": ("asinh", None, None),
    "acosh": ("cosh", 0, None),
    "atanh": ("tanh", None, None),
    "tanh": ("atanh", -1, 1),
    "asin": ("sin", -PI / 2, PI / 2),
    "acos": ("cos", 0, PI),
    "atan": ("tan", -PI / 2, PI / 2),
    "sin": ("asin", -1, 1),
    "cos": ("acos", -1, 1),
    "tan": ("atan", None, None),
}


def solved(
    node: sympy.Expr, y: sympy.Symbol, z: sympy.Expr, sign: Callable[[sympy.Expr], int], clip: bool
) -> sympy.Expr | None:
    """The y at which `node` is z, or None. It may be on the wrong branch, so check it.

    `sign` says on which side of zero a part lies in the data. With `clip`, a z beyond the range of
    the node gives the y at the end of that range.
    """

    def has_y(part: sympy.Basic) -> bool:
        return y in set(parts(part))

    def within(value: sympy.Expr, low: Any, high: Any) -> sympy.Expr:
        value = Max(value, low) if clip and low is not None else value
        return Min(value, high) if clip and high is not None else value

    by_node = {registry.CALLABLE[name].build: entry for name, entry in _INVERSES.items()}
    while node != y:
        inner = [argument for argument in node.args if has_y(argument)]
        if node.is_Add or node.is_Mul:
            rest = node.func(*(argument for argument in node.args if argument not in inner))
            z = z - rest if node.is_Add else scaled(1 / rest, z) if rest.is_Number else z / rest
            if len(inner) > 1:
                if (ratio := _as_ratio(node.func(*inner), has_y)) is None:
                    return None
                inner[0], z = ratio(z)
        elif isinstance(node, Shifted):
            z = z + node.args[1]
        elif base := LOGARITHMS.get(type(node)):
            z = Exp(z) if base == math.e else Power(int(base), z)
        elif isinstance(node, Power) and inner == [node.args[1]]:
            z = Log(within(z, 0, None)) / Log(node.args[0])
        elif (node.is_Pow or isinstance(node, Power | Sqrt)) and inner == [node.args[0]]:
            exponent = HALF if isinstance(node, Sqrt) else node.args[1]
            if exponent.is_odd and exponent > 0:
                z = Sign(z) * power(Abs(z), 1 / exponent)
            else:
                z = sign(inner[0]) * power(within(sign(node) * z, 0, None), 1 / exponent)
        elif type(node) in by_node:
            name, low, high = by_node[type(node)]
            z = registry.CALLABLE[name].build(within(z, low, high))
        else:
            return None
        node = inner[0]
    return z


def _as_ratio(node: sympy.Expr, has_y: Callable[[sympy.Basic], bool]) -> Any:
    """For the two ways to write odds, a function from z to a simpler node and its value."""
    terms = [term.as_coeff_Mul() for term in sympy.Add.make_args(node)]
    if (
        len(terms) == 2
        and terms[0][0] == -terms[1][0]
        and all(isinstance(t, Log) for _, t in terms)
    ):
        (weight, above), (_, below) = terms
        return lambda z: (above.args[0] / below.args[0], Exp(z / weight))
    above, below = sympy.fraction(node)
    (u, *_) = (part for part in parts(node) if part.is_Symbol and has_y(part))
    (a, b), (c, d) = (
        (derivative(side, u), Substitution({u: sympy.S.Zero})(side)) for side in (above, below)
    )
    if has_y(a) or has_y(c):
        return None
    return lambda z: (u, (d * z - b) / (a - c * z))

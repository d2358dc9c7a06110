"""Derivatives, and which symbols an expression is linear in."""

import collections
import functools
from collections.abc import Collection

import sympy

from symfit_dsl.compiler.symbols import parts
from symfit_dsl.terms.elementary import KINKS, Where
from symfit_dsl.terms.functions import Opaque

_LONG_SUM = 16


def derivative(expression: sympy.Expr, by: sympy.Symbol) -> sympy.Expr:
    """The chain rule, applied once to each distinct part. `diff` is far slower on long sums."""

    @functools.cache
    def slope(node: sympy.Expr) -> sympy.Expr:
        if not node.args or isinstance(node, sympy.Tuple):
            return sympy.S.One if node == by else sympy.S.Zero
        if not (node.is_Add or node.is_Mul or node.is_Pow or isinstance(node, Opaque)):
            return node.diff(by)
        if node.is_Add and len(node.args) > _LONG_SUM:
            return sympy.Add(*map(slope, _terms_by_symbol(node).get(by, ())))
        if isinstance(node, Where):  # a product with an indicator would be 0·∞ at a pole
            condition, *branches = node.args
            slopes = list(map(slope, branches))
            return sympy.S.Zero if slopes == [0, 0] else Where(condition, *slopes)
        inner = [(i, d) for i, d in enumerate(map(slope, node.args)) if d != 0]
        if node.is_Add:
            return sympy.Add(*(d for _, d in inner))
        if node.is_Mul:
            return sympy.Add(*(sympy.Mul(*node.args[:i], d, *node.args[i + 1 :]) for i, d in inner))
        if not node.is_Pow:
            return sympy.Add(*(node.fdiff(i + 1) * d for i, d in inner))
        if node.exp.is_Number and inner:
            return sympy.Mul(node.exp, node.base ** (node.exp - 1), inner[0][1])
        return node.diff(by) if inner else sympy.S.Zero

    return slope(expression)


@functools.lru_cache(maxsize=16)
def _terms_by_symbol(total: sympy.Add) -> dict[sympy.Symbol, list[sympy.Expr]]:
    """So that a long sum is not walked whole for each of its symbols."""
    terms = collections.defaultdict(list)
    for term in total.args:
        for part in parts(term):
            if part.is_Symbol:
                terms[part].append(term)
    return terms


def is_linear(expression: sympy.Expr, symbols: Collection[sympy.Symbol]) -> bool:
    """Whether the expression is a sum of these symbols, each times something free of them all."""

    @functools.cache
    def degree(node: sympy.Basic) -> int:
        """0 if free of the symbols, 1 if linear in them, and otherwise more."""
        if not node.args:
            return int(node in symbols)
        degrees = [degree(argument) for argument in node.args]
        if node.is_Add or (isinstance(node, Where) and not degrees[0]):
            return max(degrees)
        return sum(degrees) if node.is_Mul else 2 * any(degrees)

    return degree(expression) <= 1


def is_kink(node: sympy.Basic) -> bool:
    """Whether the node's value or slope jumps as its arguments change."""
    if isinstance(node, Opaque) and node.has_kink():
        return True
    return isinstance(node, (*KINKS, sympy.Abs, sympy.Max, sympy.Min, sympy.Piecewise))

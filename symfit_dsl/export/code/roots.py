"""Solving `expression = value` for x in closed form, in steps that each shrink the expression.

Where x occurs in one operand, the operation is undone. Where it occurs in several, they must form
a ratio of polynomials, of degree two at most, in one inner expression. Nothing is evaluated, so
fitted numbers and centres stay as they are.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import sympy
from sympy.functions.elementary.piecewise import ExprCondPair

from symfit_dsl.compiler.plain import product, raised, total

Polynomial = list[sympy.Expr]  # coefficients, the constant first
Ratio = tuple[Polynomial, Polynomial]

_ONE, _MINUS = sympy.S.One, sympy.S.NegativeOne
_MOST_INNER_TRIED = 40


class _NotQuadratic(Exception):
    pass


def _call(function: Any, value: sympy.Expr) -> sympy.Expr:
    return function(value, evaluate=False)


def _minus(value: sympy.Expr) -> sympy.Expr:
    return total(product(_MINUS, term) for term in sympy.Add.make_args(value))


def _over(above: sympy.Expr, below: sympy.Expr) -> sympy.Expr:
    is_reciprocal = below.is_Pow and below.exp == -1
    return product(above, below.base if is_reciprocal else raised(below, _MINUS))


def _cases(*pairs: tuple[sympy.Expr, Any]) -> sympy.Expr:
    """Even unevaluated, `Piecewise` would rewrite a condition that holds another `Piecewise`."""
    made = (sympy.Tuple.__new__(ExprCondPair, *pair) for pair in pairs)
    return sympy.Basic.__new__(sympy.Piecewise, *made)


def _between(low: Any, high: Any, value: sympy.Expr) -> sympy.Expr:
    """No value outside what the undone function can give, where there would be a false root."""
    inner = value if high is None else _cases((value, sympy.Le(value, high, evaluate=False)))
    return _cases((inner, sympy.Ge(value, low, evaluate=False)))


def _either_sign(value: sympy.Expr) -> list[sympy.Expr]:
    return [value, _minus(value)]


def _turns(*angles: sympy.Expr) -> list[sympy.Expr]:
    return [total([angle, 2 * k * sympy.pi]) for k in (0, 1, -1) for angle in angles]


_UNDO: dict[Any, Callable[[sympy.Expr], list[sympy.Expr]]] = {
    sympy.exp: lambda v: [_call(sympy.log, v)],
    sympy.log: lambda v: [_call(sympy.exp, v)],
    sympy.sinh: lambda v: [_call(sympy.asinh, v)],
    sympy.asinh: lambda v: [_call(sympy.sinh, v)],
    sympy.tanh: lambda v: [_call(sympy.atanh, v)],
    sympy.atanh: lambda v: [_call(sympy.tanh, v)],
    sympy.cosh: lambda v: _either_sign(_call(sympy.acosh, v)),
    sympy.acosh: lambda v: [_call(sympy.cosh, _between(0, None, v))],
    sympy.Abs: lambda v: _either_sign(_between(0, None, v)),
    sympy.sin: lambda v: _turns(a := _call(sympy.asin, v), total([sympy.pi, _minus(a)])),
    sympy.cos: lambda v: _turns(*_either_sign(_call(sympy.acos, v))),
    sympy.tan: lambda v: _turns(a := _call(sympy.atan, v), total([sympy.pi, a])),
    sympy.asin: lambda v: [_call(sympy.sin, _between(-sympy.pi / 2, sympy.pi / 2, v))],
    sympy.acos: lambda v: [_call(sympy.cos, _between(0, sympy.pi, v))],
    sympy.atan: lambda v: [_call(sympy.tan, _between(-sympy.pi / 2, sympy.pi / 2, v))],
}


def roots(expression: sympy.Expr, value: sympy.Expr, x: sympy.Symbol) -> Iterator[sympy.Expr]:
    """A formula for each branch, or none if there is no closed form of these kinds."""
    if expression == x:
        yield value
        return
    inner, values = _undone(expression, value, x)
    for each in values:
        yield from roots(inner, each, x)


def _undone(node: Any, value: sympy.Expr, x: sympy.Symbol) -> tuple[Any, list[sympy.Expr]]:
    """A smaller expression that holds every x, and the values that it may have."""
    varying = [part for part in node.args if part.has(x)]
    fixed = [part for part in node.args if not part.has(x)]
    if len(varying) != 1:
        return _through_ratio(node, value, x)
    (inner,) = varying
    if node.is_Add:
        return inner, [total([value, *map(_minus, fixed)])]
    if node.is_Mul:
        return inner, [functools.reduce(_over, fixed, value)]
    if node.is_Pow and node.exp.has(x):
        return inner, [_over(_call(sympy.log, value), _call(sympy.log, node.base))]
    if node.is_Pow:
        return inner, _bases(value, node.exp)
    return inner, _UNDO[node.func](value) if node.func in _UNDO else []


def _bases(value: sympy.Expr, exponent: sympy.Expr) -> list[sympy.Expr]:
    root = 1 / exponent if exponent.is_Rational else _over(_ONE, exponent)
    if exponent == -1:
        return [_over(_ONE, value)]
    if exponent.is_Integer and exponent % 2:
        return [product(_call(sympy.sign, value), raised(_call(sympy.Abs, value), root))]
    if exponent.is_Integer:
        return _either_sign(raised(value, root))
    return [raised(_between(0, None, value), root)]


def _through_ratio(node: Any, value: sympy.Expr, x: sympy.Symbol) -> tuple[Any, list[sympy.Expr]]:
    """The outermost inner expression is tried first, which keeps a polynomial about its centre."""
    inners = (part for part in sympy.preorder_traversal(node) if part != node and part.has(x))
    for inner in itertools.islice(inners, _MOST_INNER_TRIED):
        try:
            above, below = _ratio(node, inner, x)
        except _NotQuadratic:
            continue
        return inner, _zeros(_plus(above, [product(_MINUS, value, c) for c in below]))
    return node, []


def _ratio(node: Any, inner: sympy.Expr, x: sympy.Symbol) -> Ratio:
    if node == inner:
        return [sympy.S.Zero, _ONE], [_ONE]
    if not node.has(x):
        return [node], [_ONE]
    if node.is_Pow and node.exp.is_Integer and abs(node.exp) <= 2:
        ratios = [_ratio(node.base, inner, x)] * abs(int(node.exp))
        above, below = functools.reduce(_multiplied, ratios)
        return (above, below) if node.exp > 0 else (below, above)
    if not (node.is_Add or node.is_Mul):
        raise _NotQuadratic
    ratios = [_ratio(part, inner, x) for part in node.args]
    return functools.reduce(_added if node.is_Add else _multiplied, ratios)


def _added(a: Ratio, b: Ratio) -> Ratio:
    if a[1] == b[1]:
        return _plus(a[0], b[0]), a[1]
    return _plus(_times(a[0], b[1]), _times(b[0], a[1])), _times(a[1], b[1])


def _multiplied(a: Ratio, b: Ratio) -> Ratio:
    return _times(a[0], b[0]), _times(a[1], b[1])


def _plus(p: Polynomial, q: Polynomial) -> Polynomial:
    return [total(pair) for pair in itertools.zip_longest(p, q, fillvalue=sympy.S.Zero)]


def _times(p: Polynomial, q: Polynomial) -> Polynomial:
    if (length := len(p) + len(q) - 1) > 3:
        raise _NotQuadratic
    return [
        total(product(a, q[k - i]) for i, a in enumerate(p) if 0 <= k - i < len(q))
        for k in range(length)
    ]


def _zeros(polynomial: Polynomial) -> list[sympy.Expr]:
    """Each root of a quadratic is in whichever of its two forms does not cancel."""
    if len(polynomial) == 2:
        return [_over(_minus(polynomial[0]), polynomial[1])]
    c, b, a = polynomial
    radical = raised(total([product(b, b), product(sympy.Integer(-4), a, c)]), sympy.S.Half)
    zeros = []
    for signed, is_safe in ((radical, sympy.Le), (_minus(radical), sympy.Ge)):
        usual = _over(total([_minus(b), signed]), product(sympy.Integer(2), a))
        other = _over(product(sympy.Integer(-2), c), total([b, signed]))
        if b.is_Number:
            zeros.append(usual if is_safe(b, 0) else other)
        else:
            zeros.append(_cases((usual, is_safe(b, 0, evaluate=False)), (other, True)))
    return zeros

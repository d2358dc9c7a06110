"""Rewriting an expression so that a spreadsheet gives its IEEE value.

An error value propagates as NULL does in SQL, so the guards of `sql.guards` serve, with #N/A for
NULL. An error aborts nothing here, so they are applied only to an operation that can turn an
infinity into a number, such as the division in 1/(1 + exp(x)). The rest stays as it is written.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import sympy
from sympy.core.symbol import Str

from symfit_dsl.compiler.symbols import parts
from symfit_dsl.export.code import tree
from symfit_dsl.export.code.routine import Argument
from symfit_dsl.export.code.sql.bounds import MAX_MAGNITUDE, Bounds
from symfit_dsl.export.code.sql.extended import (
    FALSE,
    NULL,
    ONE,
    ZERO,
    Extended,
    build_case,
    build_or,
)
from symfit_dsl.export.code.sql.guards import Guards
from symfit_dsl.export.code.sql.windows import Window
from symfit_dsl.export.code.tree import Choice, call, compare

_FINITE_AT_INFINITY = {"exp", "tanh", "atan", "atan2", "erf", "erfc", "sign", "Max", "Min"}
_ERROR_FUNCTION_LIMITS = {"erf": (-1, 1), "erfc": (2, 0)}
_MAX_GAMMA_ARGUMENT = 171.6
_MIN_LOG = -708.0  # of a normal float64
_MAX_SAFE_EXPONENT = 10  # to which no input above 1e-30 underflows
_EXTRAPOLATION_FACTOR = 1e30


class ExcelGuards(Guards):
    """Adds the functions that Excel has and SQL lacks."""

    def __init__(self, arguments: Sequence[Argument]) -> None:
        super().__init__({a.symbol: _bound_input(a) for a in arguments}, 0.0, {})
        self._guard_where_needed = functools.cache(self._guard_outermost)

    @np.errstate(all="ignore")
    def rewrite_expression(self, node: sympy.Basic) -> sympy.Basic:
        return _patch_functions(self._guard_where_needed(node))

    def _guard_outermost(self, node: Any) -> Any:
        operands = _list_absorbing_operands(node)
        if any(self._guard_node(operand).is_infinite is not FALSE for operand in operands):
            return self.guard_expression(node)
        return node.func(*map(self._guard_where_needed, node.args)) if node.args else node

    def _guard_call(self, name: str, arguments: Any, window: Window) -> Extended:
        if name in ("Max", "Min"):
            return self._guard_extremum(name, arguments, window)
        x = self._guard_node(arguments[0])
        if name == "sign":
            return Extended(
                build_case([(x.is_infinite, x.sign)], call(name, x.value)), Bounds(-1, 1, 1)
            )
        if name in _ERROR_FUNCTION_LIMITS:
            limits = map(tree.number, _ERROR_FUNCTION_LIMITS[name])
            branches = zip(map(x.test_infinity, (-1, 1)), limits, strict=True)
            return Extended(build_case(branches, call(name, x.value)), Bounds(-1, 2))
        if name in ("gamma", "loggamma"):
            overflows = x.test_value(">", _MAX_GAMMA_ARGUMENT) if name == "gamma" else FALSE
            is_infinite = build_or(x.test_value("==", 0), overflows, x.test_infinity(1))
            value = build_case([(is_infinite, NULL)], call(name, x.value))
            return Extended(value, Bounds(-MAX_MAGNITUDE, MAX_MAGNITUDE), is_infinite)
        return super()._guard_call(name, arguments, window)

    def _guard_extremum(self, name: str, arguments: Any, window: Window) -> Extended:
        a, b = (self._guard_node(argument, window) for argument in arguments)
        if a.is_infinite is FALSE and b.is_infinite is FALSE:
            low, high = map(max if name == "Max" else min, a.bounds[:2], b.bounds[:2])
            return Extended(call(name, a.value, b.value), Bounds(low, high))
        first, second = arguments
        wins, loses = (">=", "<") if name == "Max" else ("<=", ">")
        cases = compare(first, wins, second), first, compare(first, loses, second), second, NULL
        return self._guard_node(Choice(*cases), window)


def _bound_input(argument: Argument) -> Bounds:
    """A limit spares guards against the overflow of every product."""
    if argument.levels and argument.kind != "text":
        return Bounds(min(argument.levels), max(argument.levels))
    ends = (argument.seen.low, argument.seen.high) if argument.seen else ()
    limit = _EXTRAPOLATION_FACTOR * max([1, *filter(math.isfinite, map(abs, ends))])
    return Bounds(-min(limit, MAX_MAGNITUDE), min(limit, MAX_MAGNITUDE))


def _list_absorbing_operands(node: Any) -> Iterator[sympy.Basic]:
    """The operands of `node` that can be infinite where it is finite."""
    if isinstance(node, tree.Times):
        yield from (factor.args[0] for factor in node.args if isinstance(factor, tree.Divisor))
    elif isinstance(node, tree.Power) and not (node.args[1].is_Number and node.args[1] > 0):
        yield from node.args
    elif isinstance(node, tree.Compare) or (
        isinstance(node, tree.Call) and node.args[0].name in _FINITE_AT_INFINITY
    ):
        yield from node.args[1:]
    elif isinstance(node, tree.Choice | tree.Both | tree.Either):
        for condition in (part for part in node.args if isinstance(part, tree.Condition)):
            yield from _list_absorbing_operands(condition)


def _patch_functions(expression: sympy.Basic) -> sympy.Basic:
    """Cover the finite arguments at which POWER and ATAN2 depart from IEEE arithmetic."""

    @functools.cache
    def patch(node: Any) -> Any:
        node = node.func(*map(patch, node.args)) if node.args else node
        if isinstance(node, tree.Power):
            return build_case(_list_power_exceptions(*node.args), node)
        if isinstance(node, tree.Call) and node.args[0].name == "atan2":
            is_origin = tree.Both(*(compare(x, "==", ZERO) for x in node.args[1:]))
            return Choice(is_origin, ZERO, node)
        if isinstance(node, tree.Call) and node.args[0].name == "nullif":
            return node.args[1]  # It only keeps a 0 from a division or a logarithm.
        return node

    return patch(expression)


def _list_power_exceptions(base: Any, exponent: Any) -> Iterator[tuple[Any, Any]]:
    """Excel has no 0^0 and takes odd roots of negative numbers. LibreOffice has no underflow."""
    if base.is_Number:
        if not exponent.is_Number and base and (rate := math.log(abs(base))):
            limit = tree.number(math.trunc(_MIN_LOG / rate))
            yield compare(exponent, "<" if rate > 0 else ">", limit), ZERO
        return
    if not exponent.is_Number:
        yield compare(exponent, "==", ZERO), ONE
    elif 0 < abs(exponent) < 1 and round(1 / float(exponent), 9) % 2 == 1:
        yield compare(base, "<", ZERO), NULL
    is_tail = any(isinstance(node, Str) and node.name in ("exp", "erfc") for node in parts(base))
    if not exponent.is_Number or abs(exponent) > (1 if is_tail else _MAX_SAFE_EXPONENT):
        logarithm = tree.Times(exponent, call("log", call("Abs", base)))
        yield compare(logarithm, "<", tree.number(_MIN_LOG)), ZERO

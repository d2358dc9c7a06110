"""Rewriting an expression so that SQL gives its IEEE value and no operation raises an error.

Databases raise errors outside a function's domain, on division by zero and on overflow, and
PostgreSQL also on underflow. Each subexpression becomes an `Extended` real with bounds, and an
operation gets a guard only where the bounds of its operands allow such an error. Bounds go up the
tree, and the `Window` of magnitudes that an operation accepts goes down.

A guard reads only the operands of the operation that it protects, so constant folding cannot
separate the two. Each guarded value is therefore safe to evaluate on its own, in any branch.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy

from symfit_dsl.export.code import tree
from symfit_dsl.export.code.sql.arithmetic import (
    add_terms,
    guard_exponential,
    guard_monomial,
    multiply_factors,
)
from symfit_dsl.export.code.sql.bounds import (
    MAX_CANCELLATION,
    MAX_MAGNITUDE,
    Bounds,
    bound_constant,
    bound_sum,
    bound_union,
)
from symfit_dsl.export.code.sql.extended import (
    FALSE,
    NULL,
    ONE,
    ZERO,
    Extended,
    build_and,
    build_case,
    build_comparison,
    build_or,
    create_constant,
    is_nullable,
)
from symfit_dsl.export.code.sql.functions import Expansions, apply_atan2, apply_function
from symfit_dsl.export.code.sql.windows import Window


class Guards:
    """`min_result` is as in `Window`, and `expansions` replace the functions that they name.

    `safe_values` collects the subexpressions that raise no error whichever branch is taken.
    """

    def __init__(
        self, inputs: Mapping[sympy.Symbol, Bounds], min_result: float, expansions: Expansions
    ) -> None:
        self.inputs, self.expansions = inputs, expansions
        self.safe_values: set[sympy.Basic] = set()
        self._unrestricted = Window(min_result)
        self._interned: dict[sympy.Basic, sympy.Basic] = {}
        self._cache: dict[tuple[sympy.Basic, Window], Extended] = {}

    def guard_expression(self, node: sympy.Basic) -> sympy.Basic:
        with np.errstate(all="ignore"):
            return self._guard_node(node).value

    def _guard_node(self, node: Any, window: Window | None = None) -> Extended:
        window = window or self._unrestricted
        if (node, window) not in self._cache:
            operation = self._intern_number(self._guard_operation(node, window))
            result = self._intern_number(window.restrict_number(operation))
            self._cache[node, window] = result
            self.safe_values |= {operation.value, result.value, result.sign}
        return self._cache[node, window]

    def _intern_number(self, number: Extended) -> Extended:
        value, is_infinite, sign = map(
            self._intern_node, (number.value, number.is_infinite, number.sign)
        )
        return Extended(value, number.bounds, is_infinite, sign)

    def _intern_node(self, node: Any) -> Any:
        """Make equal nodes one object, since comparing two copies takes exponential time."""
        if not node.args:
            return node
        if node not in self._interned:
            canonical = node.func(*map(self._intern_node, node.args))
            self._interned[canonical] = canonical
        return self._interned[node]

    def _guard_operation(self, node: Any, window: Window) -> Extended:
        if node.is_Symbol:
            return Extended(node, self.inputs[node])
        if node.is_Number:
            return create_constant(float(node))
        if isinstance(node, tree.Negative):
            return self._guard_node(node.args[0], window).negate()
        if isinstance(node, tree.Total):
            return self._guard_sum(node, window)
        if isinstance(node, tree.Times):
            return self._guard_product(node, window)
        if isinstance(node, tree.Power):
            return self._guard_power(node, window)
        if isinstance(node, tree.Choice):
            return self._guard_choice(node, window)
        return self._guard_call(node.args[0].name, node.args[1:], window)

    def _guard_condition(self, node: Any) -> Any:
        if isinstance(node, tree.Compare):
            relation, left, right = node.args
            return build_comparison(self._guard_node(left), relation.name, self._guard_node(right))
        if isinstance(node, tree.Both | tree.Either):
            connect = build_and if isinstance(node, tree.Both) else build_or
            return connect(*map(self._guard_condition, node.args))
        return node

    def _guard_choice(self, node: tree.Choice, window: Window) -> Extended:
        conditions = [self._guard_condition(condition) for condition, _ in node.branches]
        options = [self._guard_node(value, window) for value in (*node.args[1::2], node.otherwise)]

        def select_value(values: list[Any]) -> Any:
            return build_case(zip(conditions, values, strict=False), values[-1])

        value = select_value([option.value for option in options])
        defined = [option for option in options if option.value is not NULL] or options
        bounds = bound_union(option.bounds for option in defined)
        signs = {option.sign for option in options if option.is_infinite is not FALSE}
        if not signs:
            return Extended(value, bounds)
        flag = select_value([build_case([(option.is_infinite, ONE)], ZERO) for option in options])
        sign = signs.pop() if len(signs) == 1 else select_value([option.sign for option in options])
        return Extended(value, bounds, tree.compare(flag, "==", ONE), sign)

    def _guard_sum(self, node: tree.Total, window: Window) -> Extended:
        # The rounding of a sum hides errors far below its constant term.
        unsigned = (term.args[0] if isinstance(term, tree.Negative) else term for term in node.args)
        errors = [abs(float(term)) * MAX_CANCELLATION for term in unsigned if term.is_Float]
        window = self._unrestricted._replace(tolerance=max([window.tolerance, *errors]))
        terms = [self._guard_node(term, window) for term in node.args]
        if bound_sum([term.bounds for term in terms]).max_magnitude > MAX_MAGNITUDE:
            large_count = sum(term.bounds.max_magnitude > 1e-20 * MAX_MAGNITUDE for term in terms)
            window = window._replace(high=MAX_MAGNITUDE / large_count)
            terms = [self._guard_node(term, window) for term in node.args]
        return add_terms(terms)

    def _guard_product(self, node: tree.Times, window: Window) -> Extended:
        """Guard the last multiplication or division. The earlier ones are its left operand."""
        left_node, last = tree.joined(tree.Times, *node.args[:-1]), node.args[-1]
        is_division = isinstance(last, tree.Divisor)
        right_node = last.args[0] if is_division else last
        left, right = self._guard_node(left_node), self._guard_node(right_node)
        left_constant, right_constant = left.get_constant(), right.get_constant()
        if left_constant is not None and right_constant is not None:
            operation = np.divide if is_division else np.multiply
            return create_constant(float(operation(left_constant, right_constant)))
        checks = set()
        if right_constant:
            scale = 1 / abs(right_constant) if is_division else abs(right_constant)
            left = self._guard_node(left_node, window.divide_by(scale))
        elif left_constant and is_division:
            return guard_monomial(
                left_constant, right, -1, lambda x: tree.Times(left.value, tree.Divisor(x)), window
            )
        elif left_constant:
            right = self._guard_node(right_node, window.divide_by(abs(left_constant)))
        elif windows := window.split_between(left.bounds, right.bounds, is_division):
            left, right = map(self._guard_node, (left_node, right_node), windows)
            checks = {"overflow"}
        else:
            checks = {"overflow", "underflow"}
        return multiply_factors(left, right, is_division, window, checks)

    def _guard_power(self, node: tree.Power, window: Window) -> Extended:
        base, exponent = map(self._guard_node, node.args)
        constant_base, constant_exponent = base.get_constant(), exponent.get_constant()
        if constant_base == 1 or constant_exponent == 0:
            return create_constant(1)
        if constant_exponent is not None:
            if constant_base is not None:
                return create_constant(float(np.power(constant_base, constant_exponent)))
            if constant_exponent > 1 and constant_exponent.is_integer():
                low = window.result_low ** (1 / constant_exponent)
                base = self._guard_node(node.args[0], self._unrestricted._replace(low=low))
            return guard_monomial(
                1, base, constant_exponent, lambda x: tree.Power(x, exponent.value), window
            )
        if constant_base is not None and constant_base > 0:
            power = tree.Power(base.value, exponent.value)
            return guard_exponential(exponent, math.log(constant_base), power, window)
        return self._guard_variable_power(node.args[0], node.args[1], window)

    def _guard_variable_power(self, x: Any, y: Any, window: Window) -> Extended:
        """Guard x^y, whose magnitude is exp(y·log|x|), and which for x < 0 needs an integer y."""
        base, exponent = self._guard_node(x), self._guard_node(y)
        power = tree.Power(base.value, exponent.value)
        logarithm = self._guard_node(tree.Times(y, tree.call("log", tree.call("Abs", x))))
        magnitude = guard_exponential(logarithm, 1, power, window)
        half = tree.Times(tree.number(0.5), y)
        is_integer, is_fractional, is_not_even = (
            self._guard_condition(tree.compare(tree.call("floor", value), relation, value))
            for value, relation in [(y, "=="), (y, "<"), (half, "<")]
        )
        is_pole = build_and(base.test_value("==", 0), exponent.test_value("<", 0))
        is_complex = build_and(base.test_value("<", 0), is_fractional)
        branches = [(build_or(is_pole, is_complex), NULL)]
        if is_nullable(power):  # These powers are 1 even if the other operand is not finite.
            is_one = build_or(
                base.test_value("==", 1),
                exponent.test_value("==", 0),
                build_and(base.test_value("==", -1), exponent.is_infinite),
            )
            branches.append((is_one, ONE))
        if logarithm.bounds.max_magnitude > MAX_MAGNITUDE / 2:  # It can overflow too.
            branches.append((logarithm.test_infinity(1), NULL))
        bounds = bound_union([magnitude.bounds, bound_constant(1)])
        is_real = build_or(base.test_value(">=", 0), base.is_infinite, is_integer)
        return Extended(
            build_case(branches, magnitude.value),
            bound_union([bounds, bounds.negate()]) if base.bounds.low < 0 else bounds,
            build_or(is_pole, build_and(magnitude.is_infinite, is_real)),
            build_case([(build_and(is_integer, is_not_even), base.build_sign())], ONE),
        )

    def _guard_call(self, name: str, arguments: Any, window: Window) -> Extended:
        if name in self.expansions:
            return self._guard_node(self.expansions[name](*arguments), window)
        if name == "Abs":
            return self._guard_node(arguments[0], window).take_magnitude()
        if name == "atan2":
            return apply_atan2(*map(self._guard_node, arguments))
        if name in ("sinh", "cosh"):
            window = self._unrestricted._replace(high=math.asinh(MAX_MAGNITUDE))
            return apply_function(name, self._guard_node(arguments[0], window))
        argument = self._guard_node(arguments[0])
        if name != "exp":
            return apply_function(name, argument)
        if (constant := argument.get_constant()) is not None:
            return create_constant(float(np.exp(constant)))
        return guard_exponential(argument, 1, tree.call(name, argument.value), window)

"""Extended reals in SQL, which has neither infinities nor NaN in most databases.

A number is a SQL value that is NULL where the number is infinite or NaN, a condition that tells
the two apart, and the sign of the infinity. SQL conditions have three values, so none is ever
negated: each is true exactly where its statement holds. The builders here omit every test that
the bounds decide.
"""

import math
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

import sympy

from symfit_dsl.export.code import tree
from symfit_dsl.export.code.sql.bounds import MAX_MAGNITUDE, Bounds, bound_constant

TRUE, FALSE, NULL = sympy.true, sympy.false, sympy.nan
ZERO, ONE, MINUS_ONE = map(tree.number, (0, 1, -1))
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
Branch = tuple[Any, Any]  # a condition and a value


class NotNull(tree.Condition):
    pass


class Extended(NamedTuple):
    """`bounds` are those of `value`. `sign` is 1 or -1, and is defined only where `is_infinite`."""

    value: Any
    bounds: Bounds
    is_infinite: Any = FALSE
    sign: Any = ONE

    def get_constant(self) -> float | None:
        """Return the value if it is a finite constant."""
        return float(self.value) if self.value.is_Float else None

    def test_finite(self) -> Any:
        if self.value is NULL:
            return FALSE
        return NotNull(self.value) if is_nullable(self.value) else TRUE

    def test_infinity(self, sign: float) -> Any:
        """Return the condition that this is the infinity with the given `sign`."""
        if self.sign.is_Number:
            return self.is_infinite if float(self.sign) * sign > 0 else FALSE
        return build_and(self.is_infinite, tree.compare(self.sign, ">" if sign > 0 else "<", ZERO))

    def test_value(self, relation: str, threshold: float) -> Any:
        """Return the condition that this is finite and has the `relation` to `threshold`."""
        low, high, _ = self.bounds
        if relation in _COMPARISONS:
            outcomes = {_COMPARISONS[relation](end, threshold) for end in (low, high)}
        else:
            equalities = {low <= threshold <= high, low == threshold == high}
            outcomes = {is_equal == (relation == "==") for is_equal in equalities}
        if True not in outcomes or self.value is NULL:
            return FALSE
        if False not in outcomes:
            return self.test_finite()
        return tree.compare(self.value, relation, tree.number(threshold))

    def take_magnitude(self) -> "Extended":
        if self.bounds.low >= 0:
            return self._replace(sign=ONE)
        return Extended(
            tree.call("Abs", self.value), self.bounds.take_magnitude(), self.is_infinite
        )

    def negate(self) -> "Extended":
        value, sign = negate_value(self.value), negate_value(self.sign)
        return Extended(value, self.bounds.negate(), self.is_infinite, sign)

    def get_zero_sign(self) -> Any:
        """Return the sign bit of this number where it is 0. Negation gives -0."""
        return MINUS_ONE if isinstance(self.value, tree.Negative) else ONE

    def build_sign(self) -> Any:
        """Return the sign bit as 1 or -1, for finite and infinite values."""
        is_negative = self.test_value("<=" if self.get_zero_sign() is MINUS_ONE else "<", 0)
        return build_case([(self.is_infinite, self.sign), (is_negative, MINUS_ONE)], ONE)


def create_constant(value: float) -> Extended:
    if math.isfinite(value):
        return Extended(tree.number(value), bound_constant(value))
    is_infinite = TRUE if math.isinf(value) else FALSE
    return Extended(NULL, Bounds(0, 0, MAX_MAGNITUDE), is_infinite, MINUS_ONE if value < 0 else ONE)


def is_nullable(value: sympy.Basic) -> bool:
    """Return whether `value` can be NULL for valid inputs."""
    pending, visited_ids = [value], set()
    while pending:
        node = pending.pop()
        if node is NULL or (isinstance(node, tree.Call) and node.args[0].name == "nullif"):
            return True
        if id(node) not in visited_ids and not isinstance(node, tree.Condition):
            visited_ids.add(id(node))
            pending += node.args
    return False


def negate_value(value: Any) -> Any:
    return -value if value.is_Number else tree.Negative(value)


def multiply_signs(left: Any, right: Any) -> Any:
    for constant, other in (left, right), (right, left):
        if constant.is_Number:
            return other if constant.is_positive else negate_value(other)
    return tree.Times(left, right)


def build_and(*conditions: Any) -> Any:
    return _connect_conditions(tree.Both, TRUE, FALSE, conditions)


def build_or(*conditions: Any) -> Any:
    return _connect_conditions(tree.Either, FALSE, TRUE, conditions)


def _connect_conditions(
    kind: type[tree.Condition], identity: Any, absorbing: Any, conditions: Iterable[Any]
) -> Any:
    operands = dict.fromkeys(
        operand
        for condition in conditions
        for operand in (condition.args if isinstance(condition, kind) else [condition])
        if operand is not identity
    )
    if absorbing in operands:
        return absorbing
    return tree.joined(kind, *operands) if operands else identity


def build_case(branches: Iterable[Branch], default: Any) -> Any:
    """Return a CASE without the branches that cannot be taken or that repeat `default`."""
    reachable: list[Branch] = []
    for condition, value in branches:
        if condition is TRUE:
            default = value
            break
        if condition is not FALSE:
            reachable.append((condition, value))
    while reachable and reachable[-1][1] == default:
        reachable.pop()
    return tree.joined(tree.Choice, *(part for branch in reachable for part in branch), default)


def select_sign(infinities: Iterable[Branch]) -> Any:
    """Return the sign of the first of `infinities` whose condition holds, given that one does."""
    possible = [branch for branch in infinities if branch[0] is not FALSE]
    return build_case(possible[:-1], possible[-1][1]) if possible else ONE


def build_comparison(left: Extended, relation: str, right: Extended) -> Any:
    """Return the condition that IEEE arithmetic finds `left` to have the `relation` to `right`."""
    if (constant := right.get_constant()) is not None:
        conditions = [left.test_value(relation, constant)]
    else:
        conditions = [tree.compare(left.value, relation, right.value)]
    holds = {**_COMPARISONS, "==": operator.eq, "!=": operator.ne}[relation]
    # An infinity is ordered by its sign, and against it every finite value is ordered as 0.
    left_cases, right_cases = (
        {-1: side.test_infinity(-1), 0: side.test_finite(), 1: side.test_infinity(1)}
        for side in (left, right)
    )
    conditions += (
        build_and(left_cases[i], right_cases[j])
        for i in left_cases
        for j in right_cases
        if (i or j) and holds(i, j)
    )
    return build_or(*conditions)

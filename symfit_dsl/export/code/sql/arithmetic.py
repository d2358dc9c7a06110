"""Sums, products and powers of extended reals, with the guards that their bounds call for."""

import math
from collections.abc import Callable, Sequence
from decimal import ROUND_DOWN, ROUND_UP
from typing import Any

import numpy as np

from symfit_dsl.export.code import tree
from symfit_dsl.export.code.sql.bounds import (
    MAX_MAGNITUDE,
    MIN_NORMAL,
    Bounds,
    bound_product,
    bound_sum,
    bound_union,
    shorten_threshold,
)
from symfit_dsl.export.code.sql.extended import (
    FALSE,
    NULL,
    ONE,
    ZERO,
    Extended,
    build_and,
    build_case,
    build_or,
    create_constant,
    multiply_signs,
    negate_value,
    select_sign,
)
from symfit_dsl.export.code.sql.windows import Window


def add_terms(terms: Sequence[Extended]) -> Extended:
    """Add `terms`, whose finite values must not overflow."""
    constants = [constant for term in terms if (constant := term.get_constant()) is not None]
    if len(constants) == len(terms):
        return create_constant(sum(constants))
    # An infinite term makes the sum infinite, unless another is NaN or the opposite infinity.
    unbounded = [term for term in terms if term.is_infinite is not FALSE]
    conditions = [term.test_finite() for term in terms if term.is_infinite is FALSE]
    if len(unbounded) > 1:
        agreements = (
            build_and(*(build_or(t.test_finite(), t.test_infinity(sign)) for t in unbounded))
            for sign in (1, -1)
        )
        conditions.append(build_or(*agreements))
    first, *others = (term.value for term in terms)
    others = [tree.Negative(-x) if x.is_Number and x.is_negative else x for x in others]
    return Extended(
        tree.Total(first, *others),
        bound_sum([term.bounds for term in terms]).clip(0, MAX_MAGNITUDE),
        build_and(build_or(*(term.is_infinite for term in unbounded)), *conditions),
        select_sign((term.is_infinite, term.sign) for term in unbounded),
    )


def multiply_factors(
    left: Extended, right: Extended, is_division: bool, window: Window, checks: set[str]
) -> Extended:
    """`checks` has "underflow" and "overflow", unless the operands' windows prevent them.

    Both are tested on log|left| ± log|right|, which can do neither.
    """
    bounds = bound_product(left.bounds, right.bounds.invert() if is_division else right.bounds)
    left_log, right_log = (
        tree.call("log", _exclude_zero(factor.take_magnitude())) for factor in (left, right)
    )
    logarithm = tree.Total(left_log, tree.Negative(right_log) if is_division else right_log)
    lower, upper = window.find_exponent_limits()
    is_zero = overflows = FALSE
    if "underflow" in checks:
        is_zero = tree.compare(logarithm, "<", tree.number(lower))
    if "overflow" in checks and bounds.max_magnitude > window.high:
        overflows = tree.compare(logarithm, ">", tree.number(upper))

    is_left_nonzero = build_or(left.is_infinite, left.test_value("!=", 0))
    if is_division:
        product = tree.Times(left.value, tree.Divisor(_exclude_zero(right)))
        is_zero = build_or(is_zero, build_and(right.is_infinite, left.test_finite()))
        from_left = build_and(left.is_infinite, right.test_finite())
        from_right = build_and(right.test_value("==", 0), is_left_nonzero)
        right_sign = right.get_zero_sign()
    else:
        product = tree.Times(left.value, right.value)
        from_left = build_and(left.is_infinite, right.test_value("!=", 0))
        from_right = build_and(right.is_infinite, is_left_nonzero)
        right_sign = right.sign
    infinities = [
        (from_left, multiply_signs(left.sign, right.build_sign())),
        (from_right, multiply_signs(left.build_sign(), right_sign)),
        (overflows, multiply_signs(left.build_sign(), right.build_sign())),
    ]
    if overflows is not FALSE:
        infinities = [(build_or(from_left, from_right, overflows), infinities[-1][1])]
    return Extended(
        build_case([(is_zero, ZERO), (overflows, NULL)], product),
        (bounds if is_zero is FALSE else bounds.add_zero()).clip(window.low, window.high),
        build_or(*(condition for condition, _ in infinities)),
        select_sign(infinities),
    )


def guard_monomial(
    scale: float, base: Extended, exponent: float, build_value: Callable[[Any], Any], window: Window
) -> Extended:
    """Guard `scale`·`base`^`exponent`, which `build_value` writes for a given base."""
    is_integer, is_odd = exponent % 1 == 0, exponent % 2 == 1
    is_complex = FALSE if is_integer else base.test_value("<", 0)
    magnitude = base.take_magnitude() if is_integer else base
    extremes = np.array([base.bounds.min_nonzero, base.bounds.max_magnitude])
    smallest, largest = sorted(map(float, abs(scale) * extremes**exponent))
    if exponent == -1:  # The reciprocal can overflow where the quotient does not.
        smallest, largest = map(float, abs(scale) / extremes[::-1])
    limits = np.log([window.result_low, window.high]) - math.log(abs(scale))
    low, high = sorted(map(float, np.exp(limits / exponent)))
    is_small = is_large = FALSE
    if base.bounds.min_nonzero * (1 + 1e-9) < low:
        is_small = magnitude.test_value("<", shorten_threshold(max(low, MIN_NORMAL), ROUND_UP))
    if base.bounds.max_magnitude > high:
        is_large = magnitude.test_value(">", shorten_threshold(high, ROUND_DOWN))

    operand = base.value
    if exponent > 0:
        is_zero, overflows, is_infinite = is_small, is_large, build_or(is_large, base.is_infinite)
    elif is_small is FALSE:
        operand, overflows = _exclude_zero(base), FALSE
        is_zero, is_infinite = build_or(is_large, base.is_infinite), base.test_value("==", 0)
    else:
        is_zero, overflows = build_or(is_large, base.is_infinite), is_small
        is_infinite = is_small if is_integer else build_and(is_small, base.test_value(">=", 0))
    branches = [(is_complex, NULL), (is_zero, ZERO), (overflows, NULL)]

    bounds = Bounds(smallest, largest, smallest)
    if is_odd and base.bounds.low < 0:
        bounds = bound_union([bounds, bounds.negate()])
    if is_zero is not FALSE or (exponent > 0 and base.bounds.includes_zero):
        bounds = bounds.add_zero()
    sign = base.build_sign() if is_odd else ONE
    if scale < 0:
        bounds, sign = bounds.negate(), negate_value(sign)
    value = build_case(branches, build_value(operand))
    return Extended(value, bounds.clip(window.low, window.high), is_infinite, sign)


def guard_exponential(x: Extended, rate: float, value: Any, window: Window) -> Extended:
    """Guard `value`, whose magnitude is exp(`rate`·`x`)."""
    lower, upper = window.find_exponent_limits(abs(rate))
    if rate > 0:
        underflows, overflows = x.test_value("<", lower), x.test_value(">", upper)
    else:
        underflows, overflows = x.test_value(">", -lower), x.test_value("<", -upper)
    is_zero = build_or(underflows, x.test_infinity(-rate))
    low, high = sorted(map(float, np.exp(rate * np.array(x.bounds[:2]))))
    bounds = Bounds(low, high, low)
    return Extended(
        build_case([(is_zero, ZERO), (overflows, NULL)], value),
        (bounds if is_zero is FALSE else bounds.add_zero()).clip(window.low, window.high),
        build_or(overflows, x.test_infinity(rate)),
    )


def _exclude_zero(number: Extended) -> Any:
    return tree.call("nullif", number.value, ZERO) if number.bounds.includes_zero else number.value

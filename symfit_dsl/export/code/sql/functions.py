"""The elementary functions of one argument on extended reals, and formulas for missing ones."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from symfit_dsl.export.code import tree
from symfit_dsl.export.code.sql.bounds import MAX_MAGNITUDE, MIN_SUBNORMAL, Bounds
from symfit_dsl.export.code.sql.extended import (
    FALSE,
    MINUS_ONE,
    NULL,
    ONE,
    TRUE,
    ZERO,
    Extended,
    build_and,
    build_case,
    build_or,
    create_constant,
    select_sign,
)
from symfit_dsl.export.code.tree import Choice, Divisor, Negative, Times, Total, call, compare

# No double but 0 is so near a root of these functions that the value is smaller.
_MIN_VALUE_NEAR_ROOT = 1e-20


class Function(NamedTuple):
    """`bounds` are given if the function is not monotonic on its domain, [`low`, `high`]."""

    evaluate: Callable[[float], Any]
    low: float = -math.inf
    high: float = math.inf
    bounds: Bounds | None = None


FUNCTIONS = {
    "log": Function(np.log, 0),
    "sqrt": Function(np.sqrt, 0),
    "sin": Function(np.sin, bounds=Bounds(-1, 1)),
    "cos": Function(np.cos, bounds=Bounds(-1, 1)),
    "tan": Function(np.tan, bounds=Bounds(-1 / _MIN_VALUE_NEAR_ROOT, 1 / _MIN_VALUE_NEAR_ROOT)),
    "asin": Function(np.arcsin, -1, 1),
    "acos": Function(np.arccos, -1, 1),
    "atan": Function(np.arctan),
    "sinh": Function(np.sinh),
    "cosh": Function(np.cosh, bounds=Bounds(1, MAX_MAGNITUDE)),
    "tanh": Function(np.tanh),
    "asinh": Function(np.arcsinh),
    "acosh": Function(np.arccosh, 1),
    "atanh": Function(np.arctanh, -1, 1),
    "floor": Function(np.floor),
    "ceiling": Function(np.ceil),
}


def apply_function(name: str, argument: Extended) -> Extended:
    """Call the function inside its domain only. NumPy gives its limit at each endpoint."""
    function = FUNCTIONS[name]
    if (constant := argument.get_constant()) is not None:
        return create_constant(float(function.evaluate(constant)))
    domain_tests, finite_limits, infinities, endpoints = [], [], [], []
    for endpoint, inward, outward in (function.low, ">", "<"), (function.high, "<", ">"):
        limit = create_constant(float(function.evaluate(endpoint)))
        if math.isinf(endpoint):
            is_at_endpoint = argument.test_infinity(endpoint)
            finite_limits += [(is_at_endpoint, limit.value)] * (limit.value is not NULL)
        else:
            is_at_endpoint, is_pole = argument.test_value("==", endpoint), limit.value is NULL
            if argument.test_value(outward + "=" * is_pole, endpoint) is not FALSE:
                domain_tests.append(argument.test_value(inward + "=" * (not is_pole), endpoint))
            if is_pole:
                endpoint = math.nextafter(endpoint, math.inf if inward == ">" else -math.inf)
        infinities += [(is_at_endpoint, limit.sign)] * (limit.is_infinite is TRUE)
        endpoints.append(endpoint)

    extremes = np.clip(argument.bounds[:2], min(endpoints), max(endpoints))
    values = [float(function.evaluate(x)) for x in extremes]
    values += (float(value) for condition, value in finite_limits if condition is not FALSE)
    low, high, _ = function.bounds or (min(values), max(values), 0)
    min_nonzero = _MIN_VALUE_NEAR_ROOT
    if function.evaluate(MIN_SUBNORMAL) < min_nonzero and function.evaluate(0.0) == 0:
        min_nonzero = min(argument.bounds.min_nonzero / 2, min_nonzero)
    value = call(name, build_case([(build_and(*domain_tests), argument.value)], NULL))
    return Extended(
        build_case(finite_limits, value),
        Bounds(low, high, min_nonzero).clip(0, MAX_MAGNITUDE),
        build_or(*(condition for condition, _ in infinities)),
        select_sign(infinities),
    )


def apply_atan2(y: Extended, x: Extended) -> Extended:
    is_origin = build_and(y.test_value("==", 0), x.test_value("==", 0))  # an error in SQL Server
    limits = [
        (build_and(y.is_infinite, x.test_infinity(1)), 0.25),
        (build_and(y.is_infinite, x.test_finite()), 0.5),
        (build_and(y.is_infinite, x.test_infinity(-1)), 0.75),
        (build_and(y.test_finite(), x.test_infinity(-1)), 1.0),
    ]
    branches = [
        (build_or(is_origin, build_and(y.test_finite(), x.test_infinity(1))), ZERO),
        *((test, Times(tree.number(k * math.pi), y.build_sign())) for test, k in limits),
    ]
    angle = build_case(branches, call("atan2", y.value, x.value))
    return Extended(angle, Bounds(-math.pi, math.pi))


# Each formula cancels near 0, where a series takes over. The relative error is below 1e-10.

_HALF, _TWO = tree.number(0.5), tree.number(2)


def _use_series_near_zero(x: Any, series: Any, formula: Any) -> Any:
    return Choice(compare(call("Abs", x), "<", tree.number(1e-5)), series, formula)


def _expand_expm1(x: Any) -> Any:
    series = Times(x, Total(ONE, Times(_HALF, x)))
    return _use_series_near_zero(x, series, Total(call("exp", x), Negative(ONE)))


def _expand_log1p(x: Any) -> Any:
    series = Times(x, Total(ONE, Negative(Times(_HALF, x))))
    return _use_series_near_zero(x, series, call("log", Total(ONE, x)))


def _expand_sinh(x: Any) -> Any:
    difference = Total(call("exp", x), Negative(call("exp", Negative(x))))
    return _use_series_near_zero(x, x, Times(_HALF, difference))


def _expand_cosh(x: Any) -> Any:
    return Times(_HALF, Total(call("exp", x), call("exp", Negative(x))))


def _expand_tanh(x: Any) -> Any:
    fraction = Times(_TWO, Divisor(Total(ONE, call("exp", Times(_TWO, x)))))
    return _use_series_near_zero(x, x, Total(ONE, Negative(fraction)))


def _expand_asinh(x: Any) -> Any:
    """The asymptote log(2|x|) takes over before x² can overflow."""
    magnitude = call("Abs", x)
    asymptote = Total(call("log", magnitude), tree.number(math.log(2)))
    formula = call("log", Total(magnitude, call("sqrt", Total(tree.Power(x, _TWO), ONE))))
    result = Choice(compare(magnitude, ">", tree.number(1e8)), asymptote, formula)
    return _use_series_near_zero(x, x, Times(Choice(compare(x, "<", ZERO), MINUS_ONE, ONE), result))


def _expand_acosh(x: Any) -> Any:
    roots = (call("sqrt", Total(x, term)) for term in (Negative(ONE), ONE))
    return call("log", Total(x, Times(*roots)))


def _expand_atanh(x: Any) -> Any:
    logarithms = Total(call("log", Total(ONE, x)), Negative(call("log", Total(ONE, Negative(x)))))
    return _use_series_near_zero(x, x, Times(_HALF, logarithms))


Expansions = Mapping[str, Callable[[Any], Any]]
COMMON_EXPANSIONS: Expansions = {"expm1": _expand_expm1, "log1p": _expand_log1p}
HYPERBOLIC_EXPANSIONS: Expansions = {
    "sinh": _expand_sinh,
    "cosh": _expand_cosh,
    "tanh": _expand_tanh,
    "asinh": _expand_asinh,
    "acosh": _expand_acosh,
    "atanh": _expand_atanh,
}

"""The built-in functions, powers and conditions.

A condition is 1.0 or 0.0, or NaN where an operand is, so that no branch hides a bad value.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import sympy
from sympy.functions.elementary.piecewise import ExprCondPair

from symfit_dsl.terms import registry
from symfit_dsl.terms.functions import Function, define_function, opaque

HALF = sympy.S.Half


def _special(name: str) -> Callable[..., Any]:
    def call(*values: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*values)

    return call


def _held(function: Any) -> Callable[[sympy.Expr], sympy.Expr]:
    return lambda x: function(x, evaluate=False)


def _unary(
    name: str, numeric: Any, slope: Callable[[Any], Any], plain: Any = None, *aliases: str
) -> Any:
    plain = plain or _held(getattr(sympy, name))
    node = define_function(name, plain, numeric, lambda x: [slope(x)])
    for alias in aliases:
        registry.register(alias, registry.CALLABLE[name], replace=False)
    return node


def _times(*factors: sympy.Expr) -> sympy.Expr:
    return sympy.Mul(*factors, evaluate=False)


def _plus(*terms: Any) -> sympy.Expr:
    return sympy.Add(*terms, evaluate=False)


def _negated(x: sympy.Expr) -> sympy.Expr:
    return -x if x.is_Atom else _times(sympy.S.NegativeOne, x)


def _inverse(x: sympy.Expr) -> sympy.Expr:
    return sympy.Pow(x, -1, evaluate=False)


def _log(x: sympy.Expr) -> sympy.Expr:
    return sympy.log(x, evaluate=False)


# Constants

Pi: Any = opaque("pi", lambda _: sympy.pi, lambda _: np.float64(np.pi), lambda _: [0])
PI = Pi(0)

# A number that multiplies a sum, which SymPy would distribute, undoing the writer's centring.
Held: Any = opaque("held", lambda number: number, np.float64, lambda _: [0])


# x - c, kept whole for the same reason.
Shifted: Any = opaque("shifted", lambda x, c: x - c, np.subtract, lambda x, c: [1, -1])


def scaled(number: sympy.Expr, value: sympy.Expr) -> sympy.Expr:
    return (Held(number) if value.is_Add and number not in (-1, 0, 1) else number) * value


# Powers and logarithms

Exp: Any = _unary("exp", np.exp, lambda x: Exp(x))
Log: Any = opaque("log", _log, np.log, lambda x: [1 / x])
Sqrt: Any = _unary(
    "sqrt", np.sqrt, lambda x: HALF / Sqrt(x), lambda x: sympy.sqrt(x, evaluate=False)
)
Power: Any = opaque(
    "power",
    lambda x, k: sympy.Pow(x, k, evaluate=False),
    np.power,
    lambda x, k: [k * power(x, k - 1), Power(x, k) * Log(x)],
)
_LARGEST_PRODUCT = 64


def power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    if exponent.is_Integer and (base.is_Rational or abs(exponent) <= _LARGEST_PRODUCT):
        return base**exponent
    return Sqrt(base) ** exponent.p if exponent in (HALF, -HALF) else Power(base, exponent)


registry.register(
    "log", Function(lambda x, base=None: Log(x) if base is None else Log(x) / Log(base)), False
)
registry.register("ln", Function(lambda x: Log(x)), False)
registry.register("power", Function(lambda x, k: Power(x, k)), False)
registry.register("I", Function(lambda x: x), False)
Log10 = _unary(
    "log10", np.log10, lambda x: 1 / (x * Log(10)), lambda x: _times(_log(x), 1 / sympy.log(10))
)
Log2 = _unary(
    "log2", np.log2, lambda x: 1 / (x * Log(2)), lambda x: _times(_log(x), 1 / sympy.log(2))
)
_unary("log1p", np.log1p, lambda x: 1 / (1 + x), lambda x: _log(_plus(1, x)))
Expm1 = _unary("expm1", np.expm1, Exp, lambda x: _plus(-1, sympy.exp(x, evaluate=False)))
LOGARITHMS = {Log: np.e, Log10: 10.0, Log2: 2.0}

# Angles

Sin = _unary("sin", np.sin, lambda x: Cos(x))
Cos: Any = _unary("cos", np.cos, lambda x: -Sin(x))
Sinh = _unary("sinh", np.sinh, lambda x: Cosh(x))
Cosh: Any = _unary("cosh", np.cosh, Sinh)
_unary("tan", np.tan, lambda x: Cos(x) ** -2)
Tanh = _unary("tanh", np.tanh, lambda x: Cosh(x) ** -2)
_unary("asin", np.arcsin, lambda x: 1 / Sqrt(1 - x**2), None, "arcsin")
_unary("acos", np.arccos, lambda x: -1 / Sqrt(1 - x**2), None, "arccos")
_unary("atan", np.arctan, lambda x: 1 / (1 + x**2), None, "arctan")
_unary("asinh", np.arcsinh, lambda x: 1 / Sqrt(x**2 + 1), None, "arcsinh")
_unary("acosh", np.arccosh, lambda x: 1 / Sqrt(x**2 - 1), None, "arccosh")
_unary("atanh", np.arctanh, lambda x: 1 / (1 - x**2), None, "arctanh")
define_function(
    "atan2",
    lambda y, x: sympy.atan2(y, x, evaluate=False),
    np.arctan2,
    lambda y, x: [x / (x**2 + y**2), -y / (x**2 + y**2)],
)

# Special functions

Polygamma: Any = opaque(
    "polygamma",
    lambda order, x: sympy.polygamma(order, x, evaluate=False),
    _special("polygamma"),
    lambda order, x: [0, Polygamma(order + 1, x)],
)
Gamma: Any = _unary("gamma", _special("gamma"), lambda x: Gamma(x) * Polygamma(0, x))
_unary("erf", _special("erf"), lambda x: 2 * Exp(-(x**2)) / Sqrt(PI))
_unary("erfc", _special("erfc"), lambda x: -2 * Exp(-(x**2)) / Sqrt(PI))
Expit: Any = _unary(
    "expit",
    lambda x: 1 / (1 + np.exp(-x)),
    lambda x: Expit(x) * Expit(-x),
    lambda x: _inverse(_plus(1, sympy.exp(_negated(x), evaluate=False))),
    "plogis",
)
_unary(
    "logit",
    _special("logit"),
    lambda x: 1 / (x * (1 - x)),
    lambda x: _log(_times(x, _inverse(_plus(1, _negated(x))))),
    "qlogis",
)

# Conditions


def truth(value: sympy.Expr) -> Any:
    """A plain number as a plain condition."""
    if isinstance(value, sympy.Piecewise) and [piece.expr for piece in value.args] == [1, 0]:
        return value.args[0].cond
    return sympy.Ne(value, 0, evaluate=value.is_Number)


def cases(pairs: Iterable[tuple[Any, Any]]) -> sympy.Expr:
    """A Piecewise as it is given. Even unevaluated, SymPy's own rewrites a condition that holds
    another Piecewise, and fails if that one compares a level."""
    return sympy.Expr.__new__(
        sympy.Piecewise, *(sympy.Tuple.__new__(ExprCondPair, *pair) for pair in pairs)
    )


def _choice(condition: Any, then: Any, otherwise: Any) -> sympy.Expr:
    if condition in (sympy.true, sympy.false):
        return sympy.S(then if condition else otherwise)
    return cases([(then, condition), (otherwise, True)])


def _condition(name: str, plain: Callable[..., Any], test: Callable[..., Any]) -> Any:
    def numeric(a: Any, b: Any) -> Any:
        return np.where(np.isnan(a) | np.isnan(b), np.nan, test(a, b))

    def compared(a: Any, b: Any) -> sympy.Expr:
        return _choice(plain(a, b, evaluate=bool(a.is_Number and b.is_Number)), 1, 0)

    return opaque(name, compared, numeric, lambda a, b: [0, 0])


CONDITIONS = {
    symbol: _condition(test.__name__, plain, test)
    for symbol, plain, test in [
        ("<", sympy.Lt, np.less),
        ("<=", sympy.Le, np.less_equal),
        (">", sympy.Gt, np.greater),
        (">=", sympy.Ge, np.greater_equal),
        ("==", sympy.Eq, np.equal),
        ("!=", sympy.Ne, np.not_equal),
    ]
}


def _connective(name: str, plain: Any, decisive: bool) -> Any:
    """One decisive operand settles the result, so `x > 0 & log(x) < 1` is false at -1."""

    def numeric(a: Any, b: Any) -> Any:
        settled = (np.abs(a) > 0) | (np.abs(b) > 0) if decisive else (a == 0) | (b == 0)
        return np.where(settled, decisive, np.where(np.isnan(a + b), np.nan, not decisive))

    return opaque(
        name, lambda a, b: _choice(plain(truth(a), truth(b)), 1, 0), numeric, lambda a, b: [0, 0]
    )


CONDITIONS |= {"&": _connective("and", sympy.And, False), "|": _connective("or", sympy.Or, True)}


def _where(condition: Any, then: Any, otherwise: Any) -> Any:
    return np.where(condition == 0, otherwise, np.where(np.isnan(condition), np.nan, then))


Where: Any = define_function(
    "where",
    lambda condition, then, otherwise: _choice(truth(condition), then, otherwise),
    _where,
    lambda condition, then, otherwise: [0, Where(condition, 1, 0), Where(condition, 0, 1)],
)
registry.register("ifelse", registry.CALLABLE["where"], False)

# Kinks and steps

Sign = _unary("sign", np.sign, lambda x: 0)
Abs = _unary("abs", np.abs, Sign, _held(sympy.Abs), "fabs")
Floor = _unary("floor", np.floor, lambda x: 0)
Ceiling = _unary("ceil", np.ceil, lambda x: 0, _held(sympy.ceiling), "ceiling")


def _extreme(name: str, plain: Any, numeric: Any, wins: str, loses: str) -> Any:
    node = opaque(
        name,
        lambda a, b: plain(a, b, evaluate=False),
        numeric,
        lambda a, b: [CONDITIONS[wins](a, b), CONDITIONS[loses](a, b)],
    )

    def build(*values: sympy.Expr) -> sympy.Expr:
        half = len(values) // 2
        return node(build(*values[:half]), build(*values[half:])) if half else values[0]

    for spelling in (name, f"p{name}", f"{name}imum"):
        registry.register(spelling, Function(build, lambda a, b, *others: None), False)
    return node


Max = _extreme("max", sympy.Max, np.maximum, ">=", "<")
Min = _extreme("min", sympy.Min, np.minimum, "<=", ">")
KINKS = (Abs, Sign, Floor, Ceiling, Max, Min, *CONDITIONS.values())

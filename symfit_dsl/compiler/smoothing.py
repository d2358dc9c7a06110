"""The mean of an expression under Gaussian noise in its inputs, and the inverse of that.

With independent noise of variance t_x in each x, the mean is exp(½·Σ t_x·∂²/∂x²) applied to the
expression. With -t_x it gives the expression whose mean is the original: the corrected one.

For a polynomial the series ends. It also has a closed form for a polynomial P times the exponential
and the sine of linear forms. If Q is P smoothed, and a and b are the two slopes by x,

    e^u·sin(θ)·P(x)  →
        e^(u + t·(a² - b²)/2) · Σ_k (t·b)^k/k! · Q⁽ᵏ⁾(x + t·a) · sin(θ + t·a·b + k·π/2)

Any other term keeps the series up to the power `order` of the standard deviations.
"""

import functools
import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import sympy

from symfit_dsl.compiler.calculus import derivative, is_kink
from symfit_dsl.compiler.symbols import Substitution, parts
from symfit_dsl.errors import LimitError, OptionError
from symfit_dsl.terms.basis import Basis
from symfit_dsl.terms.elementary import (
    HALF,
    Cos,
    Cosh,
    Exp,
    Expm1,
    Log,
    Power,
    Shifted,
    Sin,
    Sinh,
    Sqrt,
    scaled,
)
from symfit_dsl.terms.pieces import Pieces
from symfit_dsl.terms.poly import Orthogonal

HIGHEST_ORDER = 8
_MOST_TERMS = 512
_MOST_PARTS = 20_000
_HIGHEST_DEGREE = 100


def check_order(order: object) -> int:
    if type(order) is not int or order not in range(2, HIGHEST_ORDER + 1, 2):
        raise OptionError(f"order is an even number from 2 to {HIGHEST_ORDER}, not {order!r}.")
    return order


def rough_in(expression: sympy.Expr, x: sympy.Symbol, order: int) -> bool:
    """Whether the expression has a kink or jump along x, in itself or in a derivative needed."""

    def is_rough(part: sympy.Basic) -> bool:
        if isinstance(part, Basis) and not isinstance(part, Orthogonal):
            return isinstance(part, Pieces) or bool(part.args[2] < order)
        return is_kink(part) or any(x in set(parts(u)) for u in _folded(part, order))

    return any(is_rough(part) and x in set(parts(part)) for part in parts(expression))


def _folded(node: sympy.Basic, order: int) -> list[sympy.Expr]:
    """Each u for which the node hides a power of |u| below the order, as sqrt(u^2) does."""
    if not isinstance(node, (Sqrt, Power)):
        return []
    base, root = (*node.args, HALF)[:2]
    if not root.is_Number or root.is_Integer:
        return []
    powers = (factor.as_base_exp() for factor in sympy.Mul.make_args(base))
    return [u for u, k in powers if k.is_even and 0 < k * root < order]


def degree_in(expression: sympy.Expr, symbols: Collection[sympy.Symbol]) -> float:
    """The total degree as a polynomial, which is infinite if it is none."""

    @functools.cache
    def degree(node: sympy.Basic) -> float:
        degrees = [degree(argument) for argument in node.args]
        if not any(degrees):
            return float(node in symbols)
        if node.is_Add or isinstance(node, Shifted):
            return max(degrees)
        if (
            (node.is_Pow or isinstance(node, Power))
            and node.args[1].is_Integer
            and node.args[1] > 0
        ):
            return degrees[0] * int(node.args[1])
        if isinstance(node, Orthogonal):
            return degrees[0] * max(int(node.args[4] - node.args[3]), 0)
        return sum(degrees) if node.is_Mul else math.inf

    return degree(expression)


class _Wave(NamedTuple):
    """polynomial · exp(exponent) · sin(angle + quarters·π/2)"""

    polynomial: sympy.Expr = sympy.S.One
    exponent: sympy.Expr = sympy.S.Zero
    angle: sympy.Expr = sympy.S.Zero
    quarters: int = 1

    def value(self) -> sympy.Expr:
        wave = (Sin, Cos)[self.quarters % 2](self.angle) if self.angle != 0 else self.quarters % 2
        growth = Exp(self.exponent) if self.exponent != 0 else 1
        return (1 if self.quarters % 4 < 2 else -1) * self.polynomial * growth * wave

    def times(self, other: "_Wave") -> list["_Wave"]:
        both = self.polynomial * other.polynomial, self.exponent + other.exponent
        for flat, wave in ((self, other), (other, self)):
            if flat.angle == 0 and flat.quarters == 1:
                return [_Wave(*both, wave.angle, wave.quarters)]
        half = scaled(HALF, both[0]), both[1]  # sin A·sin B = (cos(A - B) - cos(A + B))/2
        return [
            _Wave(*half, self.angle - other.angle, self.quarters - other.quarters + 1),
            _Wave(*half, self.angle + other.angle, self.quarters + other.quarters - 1),
        ]


class Smoothing:
    """`variances` are expressions, which count as constants even if they hold a noisy symbol."""

    def __init__(self, variances: Mapping[sympy.Symbol, sympy.Expr], order: int = 2) -> None:
        self.order = order
        self._held = {x: sympy.Symbol(f"t{i}", real=True) for i, x in enumerate(variances)}
        self._released = Substitution({self._held[x]: t for x, t in variances.items()})

    def __call__(self, expression: sympy.Expr) -> sympy.Expr:
        return self._released(self._apply(expression, keep=True))

    def excess(self, expression: sympy.Expr) -> sympy.Expr:
        """The smoothed expression less the original."""
        return self._released(self._apply(expression, keep=False))

    def _degree(self, node: sympy.Expr) -> float:
        return degree_in(node, self._held)

    def _apply(self, node: sympy.Expr, keep: bool) -> sympy.Expr:
        if not (degree := self._degree(node)):
            return node if keep else sympy.S.Zero
        if node.is_Add:
            return sympy.Add(*(self._apply(term, keep) for term in node.args))
        constant = sympy.Mul(*(f for f in sympy.Mul.make_args(node) if not self._degree(f)))
        if constant != 1:
            rest = sympy.Mul(*(f for f in node.args if self._degree(f)))
            number, others = constant.as_coeff_Mul()
            return scaled(number, others * self._apply(rest, keep))
        if degree < math.inf:
            return self._series(node, self._held, degree, keep)
        if (waves := self._waves(node)) is None:
            return self._series(node, self._held, self.order, keep)
        for x in self._held:
            waves = [moved for wave in waves for moved in self._moved(wave, x)]
            _check_size(len(waves), _MOST_PARTS)
        return sympy.Add(*(wave.value() for wave in waves)) - (0 if keep else node)

    def _series(
        self, node: sympy.Expr, symbols: Collection[sympy.Symbol], order: float, keep: bool
    ) -> sympy.Expr:
        _check_size(order, _HIGHEST_DEGREE)
        terms = [node]
        for k in range(1, int(order) // 2 + 1):
            bends = ((x, derivative(derivative(terms[-1], x), x)) for x in symbols)
            terms.append(
                sympy.Add(
                    *(t * self._held[x] / (2 * k) for x, b in bends for t in sympy.Add.make_args(b))
                )
            )
            _check_size(sum(1 for _ in parts(terms[-1])), _MOST_PARTS)
        return sympy.Add(*terms[not keep :])

    def _waves(self, node: sympy.Expr) -> list[_Wave] | None:
        """The node as a sum of waves, if it is one."""
        if self._degree(node) < math.inf:
            return [_Wave(node)]
        if isinstance(node, Expm1):
            return self._waves(Exp(node.args[0]) - 1)
        if isinstance(node, Shifted):
            return self._waves(node.args[0] - node.args[1])
        base, power = node.args if node.is_Pow and node.exp.is_Integer else (node, 1)
        if isinstance(base, Exp) or (isinstance(base, Power) and not self._degree(base.args[0])):
            exponent = base.args[0] if isinstance(base, Exp) else base.args[1] * Log(base.args[0])
            return (
                [_Wave(exponent=scaled(sympy.S(power), exponent))]
                if self._degree(exponent) == 1
                else None
            )
        if isinstance(node, Sin | Cos) and self._degree(node.args[0]) == 1:
            return [_Wave(angle=node.args[0], quarters=int(isinstance(node, Cos)))]
        if isinstance(node, Sinh | Cosh) and self._degree(node.args[0]) == 1:
            return [
                _Wave(HALF, node.args[0]),
                _Wave(HALF if isinstance(node, Cosh) else -HALF, -node.args[0]),
            ]
        if not (node.is_Add or node.is_Mul or 1 < power <= _MOST_TERMS):
            return None
        found = [self._waves(each) for each in ([base] * power if node.is_Pow else node.args)]
        if None in found:
            return None
        waves = found[0] or []
        for more in found[1:]:
            pairs = itertools.product(waves, more or ())
            waves = (
                waves + (more or []) if node.is_Add else [w for a, b in pairs for w in a.times(b)]
            )
            _check_size(len(waves), _MOST_TERMS)
        return waves

    def _moved(self, wave: _Wave, x: sympy.Symbol) -> Iterator[_Wave]:
        t, a, b = self._held[x], derivative(wave.exponent, x), derivative(wave.angle, x)
        degree = degree_in(wave.polynomial, [x])
        smoothed, shift = (
            self._series(wave.polynomial, [x], degree, True),
            Substitution({x: x + t * a}),
        )
        exponent, angle = wave.exponent + t * a**2 / 2 - t * b**2 / 2, wave.angle + t * a * b
        for k in range(int(degree) + 1 if b != 0 else 1):
            yield _Wave(
                (t * b) ** k / math.factorial(k) * shift(smoothed),
                exponent,
                angle,
                wave.quarters + k,
            )
            smoothed = derivative(smoothed, x)


def _check_size(size: float, most: int) -> None:
    if size > most:
        raise LimitError("The correction is too large to write out. Simplify it, or lower order.")

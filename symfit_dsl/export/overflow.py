"""Rewriting a derivative so that it has a value where an exponential overflows.

The chain rule gives E/(c + k·E)² for a logistic and exp(u)·exp(-exp(u)) for a Gompertz curve, which
are ∞/∞ and ∞·0 in a tail. So E/(c + k·E) becomes 1/(c/E + k), and exponentials are multiplied by
adding their exponents.
"""

import functools
from typing import Any

import sympy

from symfit_dsl.terms.elementary import Exp, Power


def avoid_overflow(expression: sympy.Expr) -> sympy.Expr:
    """An equal expression, in the compiler's functions."""

    @functools.cache
    def rewrite(node: Any) -> Any:
        arguments = tuple(map(rewrite, node.args))
        node = node if arguments == node.args else node.func(*arguments)
        return _merge_exponentials(_cancel_exponentials(node)) if node.is_Mul else node

    return rewrite(expression)


def _cancel_exponentials(product: sympy.Expr) -> sympy.Expr:
    factors = sympy.Mul.make_args(product)
    divisors = [f.base for f in factors if f.is_Pow and f.base.is_Add and f.exp.is_negative]
    for factor in factors:
        if isinstance(factor, Exp) or (isinstance(factor, Power) and factor.args[0].is_Number):
            for divisor in divisors:
                if any(factor in sympy.Mul.make_args(term) for term in divisor.args):
                    reduced = sympy.Add(*(term / factor for term in divisor.args))
                    return product / factor * divisor / reduced
    return product


def _merge_exponentials(product: sympy.Expr) -> sympy.Expr:
    factors = sympy.Mul.make_args(product)
    exponents = [factor.args[0] for factor in factors if isinstance(factor, Exp)]
    if len(exponents) < 2:
        return product
    return sympy.Mul(*(f for f in factors if not isinstance(f, Exp)), Exp(sympy.Add(*exponents)))

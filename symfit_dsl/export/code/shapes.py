"""Taking unevaluated sums and products apart for printing, without evaluating them."""

from typing import NamedTuple

import sympy

from symfit_dsl.compiler.plain import raised

_LARGEST_DIVISOR = 10**6


class Term(NamedTuple):
    is_negative: bool
    above: list[sympy.Expr]
    below: list[sympy.Expr]


def is_divisor(factor: sympy.Expr) -> bool:
    return bool(factor.is_Pow and factor.exp.is_Rational and factor.exp < 0)


def term_of(product: sympy.Expr) -> Term:
    is_negative, above, below = False, [], []
    for factor in sympy.Mul.make_args(product):
        if factor.is_Number and factor.is_extended_negative:
            is_negative, factor = not is_negative, -factor
        if factor.is_Mul:
            inner = term_of(factor)
            is_negative ^= inner.is_negative
            above += inner.above
            below += inner.below
        elif is_divisor(factor):
            below.append(raised(factor.base, -factor.exp))
        elif product.is_Mul and factor.is_Rational and factor.p == 1 < factor.q < _LARGEST_DIVISOR:
            below.append(sympy.Integer(factor.q))
        else:
            above.append(factor)
    return Term(is_negative, [f for f in above if f is not sympy.S.One] or [sympy.S.One], below)


def terms_of(total: sympy.Expr) -> list[Term]:
    """In rising powers, except that `x - 3` is not written `-3 + x`."""
    terms = sorted(map(term_of, sympy.Add.make_args(total)), key=_degree)
    if len(terms) == 2 and terms[0].is_negative and not terms[1].is_negative:
        terms.reverse()
    return terms


def _degree(term: Term) -> int:
    varying = (factor for factor in term.above if not factor.is_Number)
    return sum(int(f.exp) if f.is_Pow and f.exp.is_Integer else 1 for f in varying)

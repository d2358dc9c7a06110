"""Wilkinson-Rogers algebra: the right side of `~`, expanded to a list of products.

A product is a set of atoms (names and calls), each with a power. With A and B lists of products,

    A + B   their union                 A:B      every product of one from each
    A - B   A without B                 A*B      A + B + A:B
    A^n     all crossings up to n       A/B      A + (all of A's atoms):B

Unlike in R, the powers of a numeric atom add up, so that `x:x` and `x^2` are the square of x.
"""

import itertools
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from symfit_dsl.errors import FormulaError
from symfit_dsl.language.syntax import Call, Chain, Dot, Name, Node, Number, Prefix, is_condition
from symfit_dsl.limits import Limits


class Power(NamedTuple):
    atom: Node
    exponent: Fraction = Fraction(1)


Product: TypeAlias = dict[str, Power]  # by the atom's text, in the order written
_Products: TypeAlias = dict[frozenset[tuple[str, Fraction]], Product]


class Terms(NamedTuple):
    intercept: bool
    products: list[Product]


@dataclass(frozen=True)
class Algebra:
    """`kind` says whether an atom is a "number", a "factor" or a "basis" of several columns;
    `constant` gives the value of an exponent, or None; `dot` lists the columns that `.` means,
    and `undotted` those that it leaves out, which may be removed all the same."""

    kind: Callable[[Node], str]
    constant: Callable[[Node], Fraction | None]
    dot: Sequence[str]
    undotted: Collection[str]
    limits: Limits

    def expand(self, node: Node) -> Terms:
        intercept, products = self._sum(node)
        return Terms(intercept is not False, list(products.values()))

    def _sum(self, node: Node) -> tuple[bool | None, _Products]:
        """What the node says of the intercept, if anything, and its products."""
        if isinstance(node, Number) and node.value in (0, 1):
            return node.value == 1, {}
        if isinstance(node, Chain) and node.operators[0] in "+-":
            parts = [("+", node.operands[0]), *node.links()]
        elif isinstance(node, Prefix) and node.operator in "+-":
            parts = [(node.operator, node.operand)]
        else:
            return None, self._products(node)
        intercept: bool | None = None
        products: _Products = {}
        for sign, part in parts:
            says, found = self._sum(part)
            if says is not None:
                intercept = says == (sign == "+")
            if sign == "+":
                products.update({key: p for key, p in found.items() if key not in products})
                self.limits.check("columns", len(products), node.place)
                continue
            for absent in (found[key] for key in found if key not in products):
                if not all(getattr(p.atom, "name", None) in self.undotted for p in absent.values()):
                    raise FormulaError(
                        f"{part if len(found) == 1 else ':'.join(absent)} is not among the terms "
                        f"before it, so it cannot be removed. To subtract, write I({node}).",
                        node.place,
                    )
            for key in found:
                products.pop(key, None)
        return intercept, products

    def _products(self, node: Node) -> _Products:
        if isinstance(node, Dot):
            return _keyed([_single(Name(node.place, name)) for name in self.dot])
        logical = isinstance(node, Chain) and node.operators[0] in ("|", "&")
        if logical and not all(map(is_condition, node.children)):
            raise FormulaError(
                "There are no random effects or instruments here: for a value per group, add the "
                "group as a factor. For logic on columns, write it inside I(…).",
                node.place,
            )
        if isinstance(node, Name | Call) or is_condition(node):
            return _keyed([_single(node)])
        if not isinstance(node, Chain):
            raise FormulaError(f"{node} is not a term. Of numbers, only 0 and 1 are.", node.place)
        if node.operators == ("^",):
            return self._power(node)
        left = self._operand(node.operands[0], node)
        for operator, operand in node.links():
            right = self._operand(operand, node)
            self.limits.check("columns", len(left) * len(right), node.place)
            left = self._combine(left, operator, right, node)
            self.limits.check("columns", len(left), node.place)
        return left

    def _operand(self, operand: Node, whole: Node) -> _Products:
        if any(isinstance(part, Number) for part in _summands(operand)):
            raise _meant_arithmetic(whole)
        return self._sum(operand)[1]

    def _combine(self, left: _Products, operator: str, right: _Products, node: Node) -> _Products:
        if operator == "%in%":
            return _keyed([_union(inner, *right.values()) for inner in left.values()])
        if operator == "/":
            if self._all_numeric(left) and self._all_numeric(right):
                raise _meant_arithmetic(node)
            outer = _union(*left.values())
            return _keyed([*left.values(), *(_union(outer, inner) for inner in right.values())])
        crossed = [self._times(a, b) for a in left.values() for b in right.values()]
        return _keyed(crossed if operator == ":" else [*left.values(), *right.values(), *crossed])

    def _times(self, left: Product, right: Product) -> Product:
        product = _union(left, right)
        for text in left.keys() & right.keys():
            atom, exponent = left[text]
            if self.kind(atom) == "number":
                product[text] = Power(atom, exponent + right[text].exponent)
                if not product[text].exponent:
                    raise FormulaError(f"The powers of {text} cancel.", right[text].atom.place)
        return product

    def _power(self, node: Chain) -> _Products:
        base, exponent = self._operand(node.operands[0], node), self.constant(node.operands[1])
        if not exponent:
            raise _meant_arithmetic(node)
        if _is_one_term(node.operands[0]):
            (product,) = base.values()
            if self._all_numeric(base):
                raised = {text: Power(a, e * exponent) for text, (a, e) in product.items()}
                for _, power in raised.values():
                    size = max(abs(power.numerator), power.denominator)
                    self.limits.check("digits", math.log10(size), node.place)
                return _keyed([raised])
            if any(self.kind(power.atom) == "basis" for power in product.values()):
                message = f"{node.operands[0]} has several columns, so it has no power."
                raise FormulaError(message, node.place)
        if exponent < 1 or exponent.denominator != 1:
            raise _meant_arithmetic(node)
        orders = range(1, min(int(exponent), len(base)) + 1)
        for count in itertools.accumulate(math.comb(len(base), order) for order in orders):
            self.limits.check("columns", count, node.place)
        chosen = (c for order in orders for c in itertools.combinations(base.values(), order))
        return _keyed([_union(*products) for products in chosen])

    def _all_numeric(self, products: _Products) -> bool:
        atoms = (power.atom for product in products.values() for power in product.values())
        return all(self.kind(atom) == "number" for atom in atoms)


def _single(atom: Node) -> Product:
    return {str(atom): Power(atom)}


def _keyed(products: Sequence[Product]) -> _Products:
    keyed: _Products = {}
    for product in products:
        keyed.setdefault(frozenset((t, power.exponent) for t, power in product.items()), product)
    return keyed


def _union(*products: Product) -> Product:
    """Each atom once. Different powers of one atom are different terms, so they multiply."""
    union: Product = {}
    for product in products:
        for text, power in product.items():
            if text in union and union[text].exponent != power.exponent:
                power = Power(power.atom, union[text].exponent + power.exponent)
            union[text] = power
    return union


def _summands(node: Node) -> list[Node]:
    if isinstance(node, Prefix) or (isinstance(node, Chain) and node.operators[0] in "+-"):
        return [] if is_condition(node) else [s for part in node.children for s in _summands(part)]
    return [node]


def _is_one_term(node: Node) -> bool:
    if isinstance(node, Chain) and node.operators[0] == ":":
        return all(map(_is_one_term, node.operands))
    if isinstance(node, Chain) and node.operators[0] == "^":
        return _is_one_term(node.operands[0])
    return isinstance(node, Name | Call)


def _meant_arithmetic(node: Node) -> FormulaError:
    return FormulaError(
        f"After ~, operators combine terms, and {node} is no such combination. "
        f"For arithmetic, write I({node}).",
        node.place,
    )

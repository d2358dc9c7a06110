"""Syntax trees to SymPy. Literals are exact, and sizes are checked before the work."""

import functools
import inspect
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import sympy

from symfit_dsl.compiler.kernels import constant_value
from symfit_dsl.compiler.symbols import parts
from symfit_dsl.errors import FormulaError, LimitError, suggest
from symfit_dsl.language import syntax
from symfit_dsl.language.syntax import Call, Chain, Name, Node
from symfit_dsl.limits import Limits
from symfit_dsl.terms import registry
from symfit_dsl.terms.elementary import CONDITIONS, Where, power, scaled
from symfit_dsl.terms.functions import Function


def is_constant(expression: sympy.Expr) -> bool:
    return not any(part.is_Symbol for part in parts(expression))


class Arithmetic:
    """Subclasses say what names and terms stand for."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits

    def name(self, node: Name) -> sympy.Expr:
        raise NotImplementedError

    def term(self, node: Call) -> sympy.Expr:
        raise FormulaError(f"{node.function}(…) needs data, so it cannot be used here.", node.place)

    def compared(self, left: Node, comparison: str, right: Node) -> sympy.Expr:
        return CONDITIONS[comparison](self.value(left), self.value(right))

    def branch(self, node: Node) -> sympy.Expr:
        """A part that matters only in some rows."""
        return self.value(node)

    def partial(self, node: Node, value: sympy.Expr) -> None:
        """Hears of each value that may be undefined for some inputs."""

    def value(self, node: Node) -> sympy.Expr:
        match node:
            case syntax.Number() | syntax.Flag():
                value = sympy.Rational(node.value.numerator, node.value.denominator)
            case Name():
                return self.name(node)
            case syntax.Prefix(operator="!"):
                value = CONDITIONS["=="](self.value(node.operand), 0)
            case syntax.Prefix():
                value = self.value(node.operand) * (-1 if node.operator == "-" else 1)
            case Chain():
                value = self._chain(node)
            case Call():
                value = self._call(node)
            case _:
                fix = " A column's name goes in backticks, and a date counts in days." * isinstance(
                    node, syntax.Text
                )
                raise FormulaError(f"{node} is not a number.{fix}", node.place)
        self._check_constant(value, node)
        return value

    def raised(self, base: sympy.Expr, exponent: sympy.Expr, node: Node) -> sympy.Expr:
        coefficient = base.as_coeff_Mul()[0]
        if exponent.is_Integer and coefficient.is_Rational and _digits(coefficient):
            self.limits.check(
                "digits", _digits(coefficient) * min(abs(exponent), 10**9), node.place
            )
        value = power(base, exponent)
        self.partial(node, value if is_constant(exponent) else power(base, sympy.S.Half))
        return value

    def _chain(self, node: Chain) -> sympy.Expr:
        first = node.operators[0]
        if first in syntax.COMPARISONS:
            pairs = zip(itertools.pairwise(node.operands), node.operators, strict=True)
            return _joined("&", [self.compared(a, comparison, b) for (a, b), comparison in pairs])
        if first in ("&", "|"):
            return _joined(first, [self.branch(operand) for operand in node.operands])
        if first in (":", "%in%"):
            fix = "multiply with *" if first == ":" else 'write g == "a" | g == "b"'
            message = f"{first} combines terms after ~. In arithmetic, {fix}."
            raise FormulaError(message, node.place)
        values = [self.value(operand) for operand in node.operands]
        if first == "^":
            return self.raised(values[0], values[1], node)
        for i, sign in enumerate(node.operators, 1):
            values[i] = -values[i] if sign == "-" else values[i] ** -1 if sign == "/" else values[i]
        adding = first in "+-"
        coefficients = [value.as_coeff_Mul()[0] for value in values]
        for running in itertools.accumulate(coefficients, operator.add if adding else operator.mul):
            self.limits.check("digits", _digits(running), node.place)
        if adding:
            return sympy.Add(*values)
        rest = sympy.Mul(*(value.as_coeff_Mul()[1] for value in values))
        value = scaled(sympy.Mul(*coefficients), rest)
        self.partial(node, value)
        return value

    def _call(self, node: Call) -> sympy.Expr:
        function = self.callable(node)
        if not isinstance(function, Function):
            return self.term(node)
        translate = self.branch if function.build is Where else self.value
        bound = bind(function.signature, node, translate)
        bound.apply_defaults()
        try:
            value = sympy.S(function.build(*bound.args))
        except FormulaError as error:  # from a user's definition
            error.place = node.place
            raise
        self.partial(node, value)
        return value

    def callable(self, node: Call) -> Any:
        if node.function not in registry.CALLABLE:
            fix = suggest(node.function, registry.CALLABLE, "functions")
            if node.function in ("mean", "sd", "std", "median", "sum"):
                fix = "A formula works row by row. To centre or scale, use center(x) or scale(x)."
            elif len(node.arguments) == 1 and not node.options:
                fix += f" For a product, write {node.function}*({node.arguments[0]})."
            raise FormulaError(f"There is no function {node.function!r}. {fix}", node.place)
        return registry.CALLABLE[node.function]

    def _check_constant(self, value: sympy.Expr, node: Node) -> None:
        if any(part in (sympy.zoo, sympy.nan) for part in (value, *value.args)):
            raise FormulaError("This divides by zero.", node.place)
        constant = value if is_constant(value) else value.as_coeff_Mul()[0]
        number = constant_value(constant)
        if math.isnan(number):
            raise FormulaError(f"{node} is not a real number.", node.place)
        if math.isinf(number):
            raise LimitError("This constant is infinite, or too large for float64.", node.place)


def bind(
    signature: inspect.Signature, node: Call, translate: Callable[[Node], Any]
) -> inspect.BoundArguments:
    """Match a call's arguments to a Python signature, and only then translate them."""
    parameters = signature.parameters.values()
    named = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    if not any(p.kind is p.VAR_KEYWORD for p in parameters):
        for option in node.options.keys() - set(named):
            message = (
                f"{node.function} has no option {option!r}. {suggest(option, named, 'options')}"
            )
            raise FormulaError(message, node.place)
    try:
        signature.bind(*node.arguments, **node.options)
    except TypeError as error:
        form = ", ".join("…" if p.kind is p.VAR_POSITIONAL else p.name for p in parameters)
        message = f"This does not match {node.function}({form}): {error}."
        raise FormulaError(message, node.place) from None
    arguments = list(map(translate, node.arguments))
    return signature.bind(*arguments, **{key: translate(v) for key, v in node.options.items()})


@functools.lru_cache(maxsize=256)
def signature_of(term: type) -> inspect.Signature:
    return inspect.signature(term)


def _digits(number: sympy.Expr) -> float:
    return math.log10(max(abs(number.p), number.q)) if number.is_Rational else 0.0


def _joined(connective: str, conditions: Sequence[sympy.Expr]) -> sympy.Expr:
    """Joined as a balanced tree, so that a long chain is not a deep one."""
    if len(conditions) == 1:
        return conditions[0]
    half = len(conditions) // 2
    halves = conditions[:half], conditions[half:]
    return CONDITIONS[connective](*(_joined(connective, part) for part in halves))

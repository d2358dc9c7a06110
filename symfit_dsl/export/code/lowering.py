"""From plain SymPy to the operations that one language has.

Every comparison with NaN is false, so a plain "else" would give a value where the model has none.
A branch that follows a test of something like log(x) therefore also asks that the test has truly
failed: `log(x) < 1` is followed by `log(x) >= 1`, and then by NaN.
"""

import functools
import math
from collections.abc import Collection, Sequence
from typing import Any

import sympy
from sympy.core.relational import Relational
from sympy.core.symbol import Str

from symfit_dsl.errors import ExportError
from symfit_dsl.export.code import tree
from symfit_dsl.export.code.routine import Argument
from symfit_dsl.export.code.shapes import Term, is_divisor, terms_of
from symfit_dsl.export.code.tree import Both, Choice, Either, call, compare, joined, may_be_nan
from symfit_dsl.export.tape import Tape, to_float

_ZERO, _ONE = tree.number(0), tree.number(1)
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_LEAST_ARGUMENT = {"log": 0, "sqrt": 0, "log1p": -1, "acosh": 1}
_UP_TO_ONE = ("asin", "acos", "atanh")
_PERIODIC = ("sin", "cos", "tan")


class Lowering:
    """Call it on an expression. `functions` are those that the `language` has.

    With `fenced`, a function gets NaN in place of an argument outside its real domain, for
    languages that would throw or turn complex.
    """

    def __init__(
        self, language: str, functions: Collection[str], fenced: bool, arguments: Sequence[Argument]
    ) -> None:
        self.language, self.functions, self.fenced = language, functions, fenced
        self.arguments = arguments
        self._texts = {a.symbol: a.levels for a in arguments if a.kind == "text"}
        self._done: dict[sympy.Basic, sympy.Basic] = {}

    def validity(self) -> list[tree.Condition]:
        """For each argument, that it is neither missing nor an unseen level."""
        return [
            tree.Among(a.symbol, *map(Str if a.kind == "text" else tree.number, a.levels))
            if a.levels
            else tree.Finite(a.symbol)
            for a in self.arguments
        ]

    def __call__(self, node: Any) -> Any:
        if node not in self._done:
            self._done[node] = self._lowered(node)
        return self._done[node]

    def _lowered(self, node: Any) -> Any:
        if node.is_Symbol or node is sympy.nan:
            return node
        if node.is_Number or node.is_NumberSymbol:
            return tree.number(to_float(node))
        if node.is_number and (value := _fold_singular_constant(node)) is not None:
            return tree.number(value)
        if (accurate := _near_zero_form(node)) and accurate[0] in self.functions:
            return self._call(accurate[0], self(accurate[1]))
        if node.is_Add or node.is_Mul or is_divisor(node):
            return joined(tree.Total, *map(self._term, terms_of(node)))
        if node.is_Pow:
            return self._power(node)
        if isinstance(node, sympy.Piecewise):
            return self._piecewise(node)
        name = type(node).__name__
        if name in ("Max", "Min"):
            return functools.reduce(functools.partial(self._extreme, name), map(self, node.args))
        if name == "sign" and name not in self.functions:
            return self._step(self(node.args[0]), tree.number(-1), _ZERO)
        if name == "Heaviside":
            return self._step(self(node.args[0]), _ZERO, self(node.args[1]))
        self._require(name)
        return self._call(name, *map(self, node.args))

    def _require(self, name: str) -> None:
        if name not in self.functions:
            raise ExportError(
                f"The model needs {name}, which {self.language} export does not have."
            )

    def _term(self, term: Term) -> Any:
        divisors = (tree.Divisor(self(factor)) for factor in term.below)
        value = joined(tree.Times, *map(self, term.above), *divisors)
        return tree.Negative(value) if term.is_negative else value

    def _power(self, node: sympy.Pow) -> Any:
        base, exponent = self(node.base), self(node.exp)
        if node.exp is sympy.S.Half:
            return self._call("sqrt", base)
        if self.fenced and not node.exp.is_Integer and not (base.is_Number and base > 0):
            real = [compare(base, ">=", _ZERO)]
            if not exponent.is_Number or float(exponent).is_integer():
                real.append(compare(call("floor", exponent), "==", exponent))
            base = Choice(joined(Either, *real), base, sympy.nan)
        return tree.Power(base, exponent)

    def _call(self, name: str, *arguments: Any) -> Any:
        x = arguments[0]
        if self.fenced and not x.is_Number:
            if name in _LEAST_ARGUMENT:
                real = compare(x, ">=", tree.number(_LEAST_ARGUMENT[name]))
                return call(name, Choice(real, x, sympy.nan))
            if name in _UP_TO_ONE:
                return call(name, Choice(compare(call("Abs", x), "<=", _ONE), x, sympy.nan))
            if name in _PERIODIC and may_be_nan(x):
                is_finite = compare(call("Abs", x), "<", tree.number(math.inf))
                return call(name, Choice(is_finite, x, sympy.nan))
        return call(name, *arguments)

    def _extreme(self, name: str, a: Any, b: Any) -> Any:
        if name in self.functions:
            return call(name, a, b)
        wins = ">=" if name == "Max" else "<="
        if may_be_nan(a) or may_be_nan(b):
            return Choice(compare(a, wins, b), a, compare(a, _OPPOSITES[wins], b), b, sympy.nan)
        return Choice(compare(a, wins, b), a, b)

    def _step(self, x: Any, below: Any, at: Any) -> Choice:
        above, under, on = (compare(x, operator, _ZERO) for operator in (">", "<", "=="))
        return Choice(above, _ONE, under, below, on, at, sympy.nan)

    def _piecewise(self, node: sympy.Piecewise) -> Any:
        parts: list[Any] = []
        failed: dict[Any, Any] = {}  # by what may be NaN, a condition that shows that it is not
        for value, condition in node.args:
            if condition is sympy.true:
                if not failed:
                    return joined(Choice, *parts, self(value))
                return Choice(*parts, joined(Both, *failed.values()), self(value), sympy.nan)
            test = self._known(condition, True)
            doubt = frozenset(filter(may_be_nan, test.args))
            earlier = [proof for key, proof in failed.items() if key != doubt]
            parts += [joined(Both, *earlier, test), self(value)]
            if doubt:
                failed[doubt] = self._known(condition, False)
        return Choice(*parts, sympy.nan)

    def _known(self, condition: Any, truth: bool) -> Any:
        """A test that `condition` is known to have this truth, which NaN never passes."""
        if isinstance(condition, Relational):
            operator = condition.rel_op if truth else _OPPOSITES[condition.rel_op]
            return self._relation(condition.lhs, operator, condition.rhs)
        if isinstance(condition, sympy.Not):
            return self._known(condition.args[0], not truth)
        if isinstance(condition, sympy.And | sympy.Or):
            kind = Both if isinstance(condition, sympy.And) == truth else Either
            return kind(*(self._known(part, truth) for part in condition.args))
        if isinstance(condition, sympy.ITE):
            test, then, otherwise = condition.args
            return Either(
                Both(self._known(test, True), self._known(then, truth)),
                Both(self._known(test, False), self._known(otherwise, truth)),
            )
        if condition in (sympy.true, sympy.false):
            return compare(_ONE, "==", _ONE if bool(condition) == truth else _ZERO)
        raise ExportError(f"The condition {condition} cannot be written in {self.language}.")

    def _relation(self, left: Any, operator: str, right: Any) -> Any:
        if right in self._texts:
            left, right = right, left
        if left in self._texts:
            level = right.name if isinstance(right, Str) else str(_plain_number(right))
            if operator == "==":
                return tree.Among(left, Str(level))
            others = [Str(other) for other in self._texts[left] if other != level]
            return tree.Among(left, *others) if others else self._known(sympy.false, True)
        left, right = self(left), self(right)
        if operator == "!=" and (may_be_nan(left) or may_be_nan(right)):
            return Either(compare(left, "<", right), compare(left, ">", right))
        return compare(left, operator, right)


def _fold_singular_constant(node: sympy.Expr) -> float | None:
    """The value of a constant with a part such as 1/0, which `at=` can leave, or else None.
    Python and Fortran refuse that in literals."""
    tape = Tape([node])
    if tape.inputs:
        return None
    _, values = next(tape.evaluate_blocks({}))
    return None if all(map(math.isfinite, values)) else float(values[tape.outputs[0]])


def _near_zero_form(node: Any) -> tuple[str, sympy.Expr] | None:
    """exp(x) - 1 and log(1 + x), which lose digits as written, as a function and its argument."""
    if node.is_Add and -1 in node.args and (rest := _without(node, -1)).func is sympy.exp:
        return "expm1", rest.args[0]
    if node.func is sympy.log and node.args[0].is_Add and 1 in node.args[0].args:
        return "log1p", _without(node.args[0], 1)
    return None


def _without(total: sympy.Add, constant: int) -> sympy.Expr:
    terms = list(total.args)
    terms.remove(constant)
    return sympy.Add(*terms, evaluate=False)


def _plain_number(number: sympy.Expr) -> float:
    return int(number) if number.is_Integer else float(number)

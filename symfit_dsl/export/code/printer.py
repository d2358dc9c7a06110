"""The expression printer that all the languages share. Each says only how it differs.

SymPy's printers for single languages negate and regroup what they print, which evaluates it, and
none treats text or NaN as a model needs. This one prints the nodes of `tree` as they stand.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

import sympy
from sympy.core.symbol import Str
from sympy.printing.printer import Printer

from symfit_dsl.errors import ExportError
from symfit_dsl.export.code import tree
from symfit_dsl.export.code.lowering import Lowering
from symfit_dsl.export.code.routine import Argument, Routine
from symfit_dsl.export.code.text import BREAK

EVERYWHERE = "exp sqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"


def calls(names: str, prefix: str = "", **others: str) -> dict[str, str]:
    """Templates for the functions that keep SymPy's name, and for `others`.

    Each of those is the language's name, or a template with {0} and {1} for the arguments.
    """
    spellings = {name: name for name in names.split()} | others
    return {
        key: text if "{" in text else f"{prefix}{text}({{all}})" for key, text in spellings.items()
    }


def commas(items: Iterable[str]) -> str:
    return f",{BREAK}".join(items)


class Language(Printer):
    """In the templates, {0} is a value, and {1} is a level or a list of them."""

    title: ClassVar[str]
    functions: ClassVar[Mapping[str, str]]  # with "Pow" where there is no operator "^"
    operators: ClassVar[Mapping[str, str]] = {}  # those that differ from C's
    nan: ClassVar[str] = "NaN"
    infinity: ClassVar[str | None] = "Inf"
    is_finite: ClassVar[str] = "isfinite({0})"
    is_text: ClassVar[str] = "{0} == {1}"
    is_among: ClassVar[str | None] = None
    fenced: ClassVar[bool] = False

    def __init__(self, routine: Routine) -> None:
        super().__init__()
        self.routine = routine
        self.arguments = {argument.symbol: argument for argument in routine.arguments}
        self.names: dict[sympy.Symbol, str] = {}
        lower = Lowering(self.title, self.functions, self.fenced, routine.arguments)
        self.validity = lower.validity()
        self.values = [lower(equation.rhs) for equation in routine.equations]

    def source(self) -> str:
        raise NotImplementedError

    def quoted(self, text: str) -> str:
        raise NotImplementedError

    def literal(self, value: float) -> str:
        """The shortest digits that give this double back."""
        return repr(value)

    def exponent(self, node: sympy.Basic) -> str:
        """A whole exponent is an integer, which is quick and allows a negative base."""
        if node.is_Float and float(node).is_integer() and 0 <= node < 2**31:
            return str(int(node))
        return self.operand(node, tree.ATOM)

    def notes(self) -> list[str]:
        return [
            *self.routine.notes,
            *map(self.note, self.routine.arguments),
            f"Gives {', '.join(self.routine.labels)}.",
            f"A missing value or an unseen level gives {self.nan}.",
        ]

    def note(self, argument: Argument) -> str:
        return f"  {argument.name}: {argument.described()}"

    def operand(self, node: sympy.Basic, binding: int) -> str:
        """In brackets, unless it holds together at least as tightly as `binding`."""
        own = tree.SUM if node.is_Number and node.is_extended_negative else tree.ATOM
        text = self.doprint(node)
        return f"({text})" if getattr(node, "binding", own) < binding else text

    def infix(self, operator: str) -> str:
        return f" {self.operators.get(operator, operator)}{BREAK}"

    def _print_Symbol(self, node: sympy.Symbol) -> str:
        return self.names[node]

    def _print_Str(self, node: Str) -> str:
        return self.quoted(self.without_nul(node.name))

    def without_nul(self, text: str) -> str:
        if BREAK in text:
            raise ExportError(f"{text!r} holds a NUL character, which cannot be exported.")
        return text

    def _print_Number(self, node: sympy.Number) -> str:
        if not math.isinf(value := float(node)):
            return self.nan if math.isnan(value) else self.literal(value)
        if self.infinity is None:
            raise ExportError(f"The model needs infinity, which {self.title} does not have.")
        return "-" * (value < 0) + self.infinity

    def _print_Total(self, node: tree.Total) -> str:
        first, *others = node.args
        return self.operand(first, tree.SUM) + "".join(
            self.infix("-") + self.operand(term.args[0], tree.PRODUCT)
            if isinstance(term, tree.Negative)
            else self.infix("+") + self.operand(term, tree.PRODUCT)
            for term in others
        )

    def _print_Negative(self, node: tree.Negative) -> str:
        return "-" + self.operand(node.args[0], tree.PRODUCT)

    def _print_Times(self, node: tree.Times) -> str:
        first, *others = node.args
        return self.operand(first, tree.PRODUCT) + "".join(
            self.infix("/") + self.operand(factor.args[0], tree.POWER)
            if isinstance(factor, tree.Divisor)
            else self.infix("*") + self.operand(factor, tree.POWER)
            for factor in others
        )

    def _print_Power(self, node: tree.Power) -> str:
        if "Pow" in self.functions:
            return str(self.doprint(tree.call("Pow", *node.args)))
        base, exponent = node.args
        return (
            self.operand(base, tree.ATOM) + self.operators.get("^", "^") + self.exponent(exponent)
        )

    def _print_Call(self, node: tree.Call) -> str:
        name, *arguments = node.args
        texts = [self.doprint(argument) for argument in arguments]
        return self.functions[name.name].format(*texts, all=commas(texts))

    def _print_Compare(self, node: tree.Compare) -> str:
        operator, left, right = node.args
        return self.infix(operator.name).join([self.doprint(left), self.doprint(right)])

    def _print_Finite(self, node: tree.Finite) -> str:
        return self.is_finite.format(self.names[node.args[0]])

    def _print_Among(self, node: tree.Among) -> str:
        value, *levels = node.args
        if len(levels) > 1 and self.is_among:
            return self.is_among.format(self.doprint(value), commas(map(self.doprint, levels)))
        if len(levels) > 1:
            return self.operand(tree.Either(*(tree.Among(value, k) for k in levels)), tree.ATOM)
        if isinstance(levels[0], Str):
            return self.is_text.format(self.doprint(value), self.doprint(levels[0]))
        return self._print_Compare(tree.compare(value, "==", levels[0]))

    def _print_Both(self, node: tree.Both) -> str:
        return self.connected("&&", node.args)

    def _print_Either(self, node: tree.Either) -> str:
        return self.connected("||", node.args)

    def connected(self, operator: str, conditions: Sequence[sympy.Basic]) -> str:
        return self.infix(operator).join(self.operand(part, tree.COMPARISON) for part in conditions)

"""The fitted equation in brief, for a summary: as text, and typeset.

A spline appears by its name and a level as a condition in brackets, since the table has the rest.
"""

import collections
import math
import re
from collections.abc import Sequence
from typing import Any

import sympy
from sympy.printing.latex import LatexPrinter
from sympy.printing.str import StrPrinter

from symfit_dsl.compiler.coding import Column
from symfit_dsl.compiler.penalties import multiplier
from symfit_dsl.compiler.plain import product, total
from symfit_dsl.compiler.scored import ScoredModel
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.export.rounding import plan_rounding, replace_floats
from symfit_dsl.export.scales import compute_response_scales
from symfit_dsl.export.tape import to_float
from symfit_dsl.export.writer import Writer
from symfit_dsl.terms.basis import Basis
from symfit_dsl.terms.factor import level_name

_MOST_TERMS = 30
_MOST_LEVELS = 6
_LATEX_TEXT = {"\\": r"\backslash ", "^": r"\hat{}", "~": r"\sim ", " ": r"\ ", "-": r"\text{-}"}


def needed_digits(value: float, stderr: float) -> int:
    """Six, or more for a value that is known to more, such as a time stamp."""
    known = abs(value) / stderr if stderr > 1e-13 * abs(value) else 1.0
    return max(6, math.ceil(math.log10(max(known, 1.0))) + 2)


class _Brief(Writer):
    """Each curve of a spline that has several, as by a factor, gets a number."""

    def __init__(self, solution: Solution) -> None:
        super().__init__(solution, expand=False)
        if isinstance(solution.model, ScoredModel):
            self.done |= {sum_: sympy.Symbol(name) for sum_, name in solution.model.scores.items()}
        self._curves: collections.Counter[str] = collections.Counter()
        nested = solution.details.get("nested", ())  # whose definitions the summary lists
        defined = self.layout.plan.scope.defined.items()
        self.done |= {value: sympy.Symbol(name) for value, name in defined if name in nested}

    def pieces(self, members: Sequence[Basis], weights: Sequence[float]) -> sympy.Expr:
        name = self.layout.families[members[0].args[1]]
        if len(members) == 1:
            return product(self.number(weights[0]), sympy.Symbol(f"{name}[{members[0].args[4]}]"))
        return self._numbered(name)

    def _numbered(self, name: str) -> sympy.Symbol:
        self._curves[name] += 1
        return sympy.Symbol(name + f"#{self._curves[name]}" * (self._curves[name] > 1))

    def _gathered(self, weighted: Sequence[tuple[Column, float]]) -> list[sympy.Expr]:
        terms = super()._gathered([pair for pair in weighted if not pair[0].modes])
        for column in {column.curve: column for column, _ in weighted if column.modes}.values():
            states = (next(iter(self.layout.states[i].values())) for i, _ in column.modes)
            curve = self._numbered(":".join(self.layout.families[state] for state in states))
            terms.append(product(curve, self(multiplier(self.layout, column).value)))
        return terms

    def combined(
        self, members: Sequence[Any], weights: Sequence[float], rest: Column
    ) -> list[sympy.Expr]:
        if members[0] is None or isinstance(members[0], Basis):
            return super().combined(members, weights, rest)
        if members[0].coding != "treatment" or len(members) > _MOST_LEVELS:
            return [sympy.Symbol(f"effect({self.layout.plan.sources[members[0].slot].node})")]
        return [
            product(self.number(w), self.cell(c)) for c, w in zip(members, weights, strict=True)
        ]

    def cell(self, cell: Any) -> sympy.Expr:
        source = self.layout.plan.sources[cell.slot]
        if cell.coding != "treatment":
            return sympy.Symbol(f"{cell.coding}({source.node})[{cell.position + 1}]")
        level = self.layout.levels[cell.slot][cell.position]
        if source.is_logical:
            return sympy.Symbol(f"[{source.node}]" if level else f"[not {source.node}]")
        return sympy.Symbol(f"[{source.node} = {level_name(level)}]")


class _Text(StrPrinter):
    def _print_Pow(self, expr: sympy.Pow, rational: bool = False) -> str:
        return str(super()._print_Pow(expr, rational)).replace("**", "^")

    def _print_Float(self, expr: sympy.Float) -> str:
        return repr(to_float(expr)).removesuffix(".0")


class _Latex(LatexPrinter):
    """Users' names stay text, whatever they hold."""

    def _print_Symbol(self, expr: Any, style: str = "plain") -> str:
        if re.fullmatch(r"[^\W\d_]\d*", expr.name):
            return str(super()._print_Symbol(expr, style))
        text = re.sub(
            r"[\\^~ -]|([{}$&#_%])|\s",
            lambda m: "\\" + m[1] if m[1] else _LATEX_TEXT.get(m[0], r"\ "),
            expr.name,
        )
        return rf"\mathrm{{{text}}}"

    _print_Str = _print_Symbol

    def _print_Piecewise(self, expr: sympy.Piecewise, exp: str | None = None) -> str:
        text = str(super()._print_Piecewise(expr))  # which cannot itself be raised to a power
        return rf"\left({text}\right)^{{{exp}}}" if exp else text


def brief_equations(solution: Solution, typeset: bool) -> list[list[str]]:
    """For each response, the left side and then each term, with its sign or = in front."""
    printer = _Latex() if typeset else _Text()
    equations = []
    writer = _Brief(solution)
    model = solution.model
    digits = 6 if model.is_linear else max(map(needed_digits, solution.params, solution.stderr))
    for response, curve, scale in zip(
        model.plan.responses, writer.form.curves, compute_response_scales(solution), strict=True
    ):
        left, terms = writer(response.observed), writer.right_side(curve.outer)
        shown = terms[:_MOST_TERMS]
        round_float = plan_rounding([left, total(shown)], [scale, scale], model, digits)
        left, *shown = replace_floats([left, *shown], round_float)
        texts = list(map(printer.doprint, shown)) or ["0"]
        signed = [
            f"- {text[1:].lstrip()}" if text.startswith("-") else f"+ {text}" for text in texts[1:]
        ]
        more = [r"+ \dots" if typeset else "+ ..."] * (len(terms) > _MOST_TERMS)
        equations.append([printer.doprint(left), f"= {texts[0]}", *signed, *more])
    return equations

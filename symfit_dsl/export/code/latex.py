"""LaTeX, for use in mathematics mode with amsmath."""

import re
from typing import Any

import sympy
from sympy.core.alphabets import greeks
from sympy.printing.latex import LatexPrinter

from symfit_dsl.export.code.routine import Routine
from symfit_dsl.export.code.shapes import Term, is_divisor, terms_of
from symfit_dsl.export.code.text import commented, greek_name, printable
from symfit_dsl.export.tape import to_float

_LONGEST_LINE = 110
_ESCAPES = {character: f"\\{character}" for character in "{}$&#_%"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
_GREEK = {*greeks, *_CAPITALS.split()} - {"omicron"}  # those that LaTeX names


def _escaped(character: str) -> str:
    if (name := greek_name(character)) in _GREEK:
        return rf"\ensuremath{{\{name}}}"
    return _ESCAPES.get(character, character)


class Latex(LatexPrinter):
    """Sums and products are printed as they stand, where SymPy's printer would regroup them."""

    def __init__(self, routine: Routine) -> None:
        super().__init__({"ln_notation": True, "inv_trig_style": "full", "order": "none"})
        self.routine = routine
        # Beside a column θ, one named theta is spelled out.
        symbols = {symbol for equation in routine.equations for symbol in equation.free_symbols}
        self._greek_letters = {greek_name(symbol.name) for symbol in symbols}

    def source(self) -> str:
        notes = [f"  {a.name}: {a.described()}" for a in self.routine.arguments]
        rows = [row for equation in self.routine.equations for row in self._rows(equation)]
        if len(rows) == 1:
            lines = [rows[0].replace(" &= ", " = ", 1)]
        else:
            lines = [r"\begin{aligned}", " \\\\\n".join(rows), r"\end{aligned}"]
        return "\n".join([*commented([*self.routine.notes, *notes], "%"), *lines]) + "\n"

    def _rows(self, equation: sympy.Eq) -> list[str]:
        first, *others = self._signed(equation.rhs)
        rows = [f"{self._print(equation.lhs)} &= {first}"]
        for term in others:
            if len(rows[-1]) + len(term) > _LONGEST_LINE:
                rows.append(r"&\quad")
            rows[-1] += f" {term}"
        return rows

    def _signed(self, total: sympy.Expr) -> list[str]:
        texts = [("- " if t.is_negative else "+ ") + self._term(t) for t in terms_of(total)]
        return [texts[0].removeprefix("+ "), *texts[1:]]

    def _term(self, term: Term) -> str:
        if not term.below:
            return self._factors(term.above)
        above, below = (
            self._print(side[0]) if len(side) == 1 else self._factors(side)
            for side in (term.above, term.below)
        )
        return rf"\frac{{{above}}}{{{below}}}"

    def _factors(self, factors: list[sympy.Expr]) -> str:
        return r" \cdot ".join(
            self._bracketed(f) if f.is_Add or (f.is_Piecewise and factors[1:]) else self._print(f)
            for f in factors
        )

    def _bracketed(self, node: sympy.Expr) -> str:
        return rf"\left({self._print(node)}\right)"

    def _print_Add(self, expr: sympy.Expr, order: Any = None) -> str:
        return " ".join(self._signed(expr))

    _print_Mul = _print_Add

    def _print_Pow(self, expr: sympy.Pow) -> str:
        if is_divisor(expr):
            return self._print_Add(expr)
        if expr.exp is sympy.S.Half:
            return rf"\sqrt{{{self._print(expr.base)}}}"
        is_bare = expr.base.is_Symbol or (expr.base.is_Integer and expr.base > 0)
        base = self._print(expr.base) if is_bare else self._bracketed(expr.base)
        return f"{base}^{{{self._print(expr.exp)}}}"

    def _print_exp(self, expr: sympy.Expr, exp: Any = None) -> str:
        """Not a power of e, which may be a column."""
        return rf"\exp{self._bracketed(expr.args[0])}"

    def _print_Float(self, expr: sympy.Float) -> str:
        digits, _, exponent = repr(to_float(expr)).partition("e")
        digits = digits.removesuffix(".0")
        return rf"{digits} \cdot 10^{{{int(exponent)}}}" if exponent else digits

    def _print_Piecewise(self, expr: sympy.Piecewise) -> str:
        rows = (
            rf"{self._print(value)} & \text{{otherwise}}"
            if condition is sympy.true
            else rf"{self._print(value)} & \text{{if }} {self._print(condition)}"
            for value, condition in expr.args
        )
        return "\\begin{cases}\n" + " \\\\\n".join(rows) + "\n\\end{cases}"

    def _print_Derivative(self, expr: sympy.Derivative) -> str:
        above, below = self._print(expr.expr), self._print(expr.variables[0])
        return rf"\frac{{\partial {above}}}{{\partial {below}}}"

    def _print_Symbol(self, expr: sympy.Symbol, style: str = "plain") -> str:
        letter = greek_name(expr.name)
        if (name := letter or expr.name) in _GREEK and (letter or name not in self._greek_letters):
            return f"\\{name}"
        if match := re.fullmatch("([A-Za-z])([0-9]*)", expr.name):
            return f"{match[1]}_{{{match[2]}}}" if match[2] else match[1]
        return self._print_Str(expr)

    def _print_Str(self, s: Any) -> str:
        return rf"\text{{{''.join(map(_escaped, printable(s.name)))}}}"

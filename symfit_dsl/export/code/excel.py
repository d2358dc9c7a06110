"""Excel: a formula for each result, one to a line, with the inputs in A2, B2 and so on."""

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy as np
import sympy

from symfit_dsl.errors import ExportError
from symfit_dsl.export.code import tree
from symfit_dsl.export.code.excel_guards import ExcelGuards
from symfit_dsl.export.code.printer import EVERYWHERE, Language, calls
from symfit_dsl.export.code.routine import Argument, Routine
from symfit_dsl.export.code.sharing import Statements, inline_size
from symfit_dsl.export.code.sql.extended import NotNull
from symfit_dsl.export.code.text import BREAK, pieces, printable

_LONGEST_FORMULA = 8192
_DEEPEST_CALLS = 64
_MOST_ARGUMENTS, _MOST_NAMES = 254, 126
_LONGEST_TEXT = 120  # of 255, where a character may count twice
_MOST_NESTED_IFS = 16
_LARGEST_LITERAL = 9.99e307
_FIRST_DATE = np.datetime64("1900-03-01")  # Excel counts a 29 February 1900
_TICKS_PER_DAY = "864E7"  # of 10 µs, which is above the rounding error of a serial date
_FUNCTIONS = {n: n.upper() for n in f"{EVERYWHERE} sign erf erfc gamma Abs Max Min".split()}


def _column(index: int) -> str:
    return (_column(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


class Excel(Language):
    title = "Excel"
    functions = calls(
        "",
        **_FUNCTIONS,
        Pow="POWER",  # since -x^2 is (-x)^2
        log="LN",
        loggamma="GAMMALN",
        atan2="ATAN2({1},{0})",
        floor="INT",
        ceiling="(-INT(-({0})))",
    )
    operators: ClassVar = {"==": "=", "!=": "<>"}
    nan, infinity = "NA()", None
    is_text = "EXACT({0},{1})"  # since = ignores case

    def __init__(self, routine: Routine) -> None:
        super().__init__(routine)
        self.names = {a.symbol: f"{_column(i)}2" for i, a in enumerate(routine.arguments)}
        self.values = list(map(ExcelGuards(routine.arguments).rewrite_expression, self.values))
        self.dates = {a.symbol: self._format_days(a) for a in routine.arguments if a.kind == "date"}

    def literal(self, value: float) -> str:
        value = min(max(value, -_LARGEST_LITERAL), _LARGEST_LITERAL)
        return repr(value).removesuffix(".0").upper()

    def quoted(self, text: str) -> str:
        return "&".join(
            f"UNICHAR({piece})" if isinstance(piece, int) else '"' + piece.replace('"', '""') + '"'
            for piece in pieces(text, str.isprintable, _LONGEST_TEXT)
        )

    def note(self, argument: Argument) -> str:
        described = argument.described(dates_as_days=False)
        return f"{self.names[argument.symbol]} is {argument.name}: {described}."

    def _function(self, name: str, arguments: Iterable[str]) -> str:
        if len(texts := list(arguments)) > _MOST_ARGUMENTS:
            raise _too_large(f"{len(texts)} arguments in one call", _MOST_ARGUMENTS)
        return f"{name}({','.join(texts)})"

    def _format_days(self, argument: Argument) -> str:
        """DATE follows the workbook's date system, 1900 or 1904. ROUND removes the error of the
        subtraction, which would put a row that is on a knot on either side of it."""
        assert argument.origin is not None
        if (day := argument.origin.astype("datetime64[D]")) < _FIRST_DATE:
            raise ExportError(
                f"{argument.name!r} counts from {day}, and Excel has no correct dates before "
                f"{_FIRST_DATE}. Convert the column to a number of days and fit again."
            )
        year, month, day_of_month = day.item().timetuple()[:3]
        days = f"{self.names[argument.symbol]}-DATE({year},{month},{day_of_month})"
        if seconds := float((argument.origin - day) / np.timedelta64(1, "s")):
            days += f"-{self.literal(seconds)}/86400"
        return f"(ROUND(({days})*{_TICKS_PER_DAY},0)/{_TICKS_PER_DAY})"

    def _print_Symbol(self, node: sympy.Symbol) -> str:
        cell = self.names[node]
        return (
            f"N({cell})" if self.arguments[node].kind == "boolean" else self.dates.get(node, cell)
        )

    def _print_NotNull(self, node: NotNull) -> str:
        return f"ISNUMBER({self.doprint(node.args[0])})"

    def _print_Choice(self, node: tree.Choice) -> str:
        text = self.doprint(node.otherwise)
        branches = [(self._format_test(test), self.doprint(value)) for test, value in node.branches]
        if len(branches) > _MOST_NESTED_IFS:
            return self._function("IFS", [*itertools.chain(*branches), "TRUE", text])
        for test, value in reversed(branches):
            text = f"IF({test},{value},{text})"
        return str(text)

    def connected(self, operator: str, conditions: Sequence[sympy.Basic]) -> str:
        return self._function(
            "AND" if operator == "&&" else "OR", map(self._format_test, conditions)
        )

    def _format_test(self, condition: sympy.Basic) -> str:
        """A comparison with an error is false, as one with NaN is."""
        text = str(self.doprint(condition))
        can_fail = isinstance(condition, tree.Compare) and tree.may_be_nan(condition)
        return f"IFERROR({text},FALSE)" if can_fail else text

    def infix(self, operator: str) -> str:
        return self.operators.get(operator, operator)

    def _valid(self) -> list[str]:
        """An empty cell equals both 0 and empty text, so each cell's type is tested too."""
        tests = []
        for argument, test in zip(self.routine.arguments, self.validity, strict=True):
            cell = self.names[argument.symbol]
            if argument.kind == "boolean":
                tests.append(f"OR(ISLOGICAL({cell}),ISNUMBER({cell}))")
            elif argument.kind != "text":
                tests.append(f"ISNUMBER({cell})")
            elif "" in argument.levels:
                tests.append(f"ISTEXT({cell})")
            tests += [self.doprint(test)] if argument.levels else []
        return tests

    def source(self) -> str:
        labelled = zip(self.routine.labels, self.values, strict=True)
        return "\n".join(self._formula(label, value) for label, value in labelled)

    def _print_Dummy(self, node: sympy.Dummy) -> str:
        return self.names[node]

    def _guarded(self, text: str) -> str:
        if tests := self._valid():
            text = f"IF({self._function('AND', tests)},{text},NA())"
        return "=" + text.replace(BREAK, "")

    def _formula(self, label: str, value: sympy.Basic) -> str:
        """LET is new in Excel 2021, so it serves only where nothing else would fit."""
        # Nothing else says that a date must be in UTC, so those notes are never left out.
        zoned = [a for a in self.routine.arguments if a.seen and a.seen.zoned]
        required = "".join(self._format_comment(self.note(argument)) for argument in zoned)
        is_inlined = inline_size([value]) < 10**5
        text = self._guarded(self.doprint(value)) + required if is_inlined else ""
        if not 0 < len(text) <= _LONGEST_FORMULA:
            parts = Statements([value], named=self.dates)
            self.names |= {local: f"t_{i}" for i, local in enumerate(parts.locals, 1)}
            texts = map(self.doprint, [*itertools.chain(*parts.locals.items()), *parts.results])
            if 0 < len(parts.locals) <= _MOST_NAMES:
                text = self._guarded(self._function("LET", texts)) + required
            elif not text:
                raise _too_large(f"{len(parts.locals)} names", _MOST_NAMES)
        if len(text) > _LONGEST_FORMULA:
            raise _too_large(f"{len(text):,} characters", _LONGEST_FORMULA)
        if (depth := _depth(text)) > _DEEPEST_CALLS:
            raise _too_large(f"{depth} levels of nested calls", _DEEPEST_CALLS)
        others = (argument for argument in self.routine.arguments if argument not in zoned)
        for note in [f"Gives {label}.", *map(self.note, others), *self.routine.notes]:
            if len(text + (comment := self._format_comment(note))) <= _LONGEST_FORMULA:
                text += comment
        return str(text)

    def _format_comment(self, note: str) -> str:
        """N of a text is 0, which is the one way to put a comment in a formula."""
        return f"+N({self.quoted(printable(note))})"


def _depth(formula: str) -> int:
    """How deeply calls nest. Brackets that only group do not count."""
    is_call: list[bool] = []
    depths = []
    for bracket in re.findall(r"\w?\(|\)", re.sub('"[^"]*"', "", formula)):
        is_call = is_call[:-1] if bracket == ")" else [*is_call, bracket != "("]
        depths.append(sum(is_call))
    return max(depths, default=0)


def _too_large(needed: str, limit: int) -> ExportError:
    return ExportError(
        f"The formula needs {needed}, and Excel allows {limit:,}. "
        "Use fewer knots or levels, or fix a factor with at=."
    )

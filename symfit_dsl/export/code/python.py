"""Python, on NumPy, for scalars and arrays alike."""

import keyword
from collections.abc import Iterator, Sequence
from typing import ClassVar

import sympy

from symfit_dsl.export.code import tree
from symfit_dsl.export.code.printer import calls, commas
from symfit_dsl.export.code.procedure import Procedure, indented
from symfit_dsl.export.code.text import BREAK, WIDTH

_SPECIAL = calls("erf erfc gamma polygamma", "scipy.special.", loggamma="gammaln")
_NUMBER_CONVERTER = '''
def _to_float(value):
    """Convert durations to days, and masked or missing values to NaN."""
    array = np.asarray(value)
    if array.dtype.kind == "O" and array.ndim:
        array = np.frompyfunc(_to_float, 1, 1)(array)
    elif array.dtype.kind == "m":
        array = array / np.timedelta64(1, "D")
    elif isinstance(value, datetime.timedelta):
        array = value / datetime.timedelta(days=1)
    elif array.dtype.kind == "O" and str(value) in ("None", "<NA>", "NaT"):
        array = np.nan
    elif array.dtype.kind == "M" or isinstance(value, datetime.date):
        raise TypeError("Expected a number or a duration, not a date. Subtract the origin first.")
    array = np.asarray(array, dtype=float)
    return np.where(value.mask, np.nan, array) if np.ma.isMaskedArray(value) else array'''
_TEXT_CONVERTER = '''
def _to_text(value):
    """Convert levels to str, and masked or missing values to None."""
    def convert(item):
        is_missing = not isinstance(item, str) and str(item) in ("None", "nan", "<NA>", "NaT")
        return None if is_missing else str(item)

    array = np.asarray(np.frompyfunc(convert, 1, 1)(np.asarray(value, dtype=object)), dtype=object)
    return np.where(value.mask, None, array) if np.ma.isMaskedArray(value) else array'''


def _is_call(test: sympy.Basic) -> bool:
    return isinstance(test, tree.Finite) or (isinstance(test, tree.Among) and len(test.args) > 2)


def _enclosed(start: str, items: Sequence[str], end: str) -> list[str]:
    """On one line if that is short, and otherwise an item to a line."""
    if len(line := start + commas(items) + end) < WIDTH - 12:
        return [line]
    return [start, *indented(f"{item}," for item in items), end]


class Python(Procedure):
    title = "Python"
    functions = _SPECIAL | calls(
        "exp expm1 log log1p sqrt sin cos tan sinh cosh tanh sign floor",
        "np.",
        **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
        atan2="arctan2",
        Abs="abs",
        ceiling="ceil",
        Max="maximum",
        Min="minimum",
    )
    operators: ClassVar = {"^": "**", "&&": "&", "||": "|"}
    nan, infinity = "np.nan", "np.inf"
    is_finite = "np.isfinite({0})"
    is_among = "np.isin({0}, [{1}])"
    reserved = " ".join(keyword.kwlist) + " valid"
    library = "TypeError datetime float isinstance object str"

    def quoted(self, text: str) -> str:
        return repr(text)

    def connected(self, operator: str, conditions: Sequence[sympy.Basic]) -> str:
        """& and | bind more tightly than comparisons."""
        return self.infix(operator).join(
            self.doprint(part) if _is_call(part) else f"({self.doprint(part)})"
            for part in conditions
        )

    def assign(self, name: str, value: str) -> str:
        is_short = len(name) + len(value) < WIDTH - len(" = ") - 8
        return f"{name} = {value}" if is_short else f"{name} = ({value})"

    def choose(self, name: str, branches: list[tuple[str, str]], otherwise: str) -> Iterator[str]:
        if len(branches) == 1:
            lines = _enclosed(f"{name} = np.where(", [*branches[0], otherwise], ")")
        else:
            tests, values = (_enclosed("[", each, "],") for each in zip(*branches, strict=True))
            lines = [f"{name} = np.select(", *indented([*tests, *values, f"{otherwise},"]), ")"]
        yield from lines

    def lines(self) -> Iterator[str]:
        body = list(self.body())
        is_text = [argument.kind == "text" for argument in self.routine.arguments]
        yield from ["import datetime", ""] * (False in is_text)
        yield "import numpy as np"
        yield from ["import scipy.special"] * any("scipy.special." in line for line in body)
        yield from ["", "", *self.comment(), f"def {self.name}({commas(self.parameters)}):"]
        for name, takes_text in zip(self.parameters, is_text, strict=True):
            yield f"    {name} = {'_to_text' if takes_text else '_to_float'}({name})"
        yield "    " + self.assign("valid", self.valid())
        yield '    with np.errstate(all="ignore"):'
        yield from indented(body, 2)
        results = [f"np.where(valid, {name}, np.nan)" for name in self.results]
        if len(results) == 1:
            yield f"    return {results[0]}[()]"
        else:
            yield f"    return np.stack([{commas(results)}],{BREAK}axis=-1)"
        for takes_text in sorted(set(is_text)):
            yield from ["", *(_TEXT_CONVERTER if takes_text else _NUMBER_CONVERTER).splitlines()]

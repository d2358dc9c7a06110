"""Fortran 2008: a module with one function."""

from collections.abc import Iterator
from typing import ClassVar

from sympy.core.symbol import Str

from symfit_dsl.errors import ExportError
from symfit_dsl.export.code import tree
from symfit_dsl.export.code.printer import EVERYWHERE, calls, commas
from symfit_dsl.export.code.procedure import Procedure, indented
from symfit_dsl.export.code.text import BREAK, pieces

_MOST_CONTINUATIONS = 255


class Fortran(Procedure):
    """Its own `floor` gives an integer, and what its `max` does with a NaN is not defined."""

    title = "Fortran"
    functions = calls(
        f"{EVERYWHERE} log atan2 erf erfc gamma",
        Abs="abs",
        loggamma="log_gamma",
        floor=f"anint({{0}} -{BREAK}modulo({{0}}, 1d0))",
        ceiling=f"anint({{0}} +{BREAK}modulo(-({{0}}), 1d0))",
    )
    operators: ClassVar = {"^": "**", "!=": "/=", "&&": ".and.", "||": ".or."}
    nan, infinity = "nan", "ieee_value(1d0, ieee_positive_inf)"
    is_finite = "ieee_is_finite({0})"
    is_among = "any({0} == [{1}])"
    comment_mark, continuation = "!", " &"
    reserved = "char ieee_arithmetic ieee_quiet_nan iso_fortran_env out real64"

    def folded(self, name: str) -> str:
        """Case does not count, and the module's name is taken with the function's."""
        return name.lower().removesuffix("_module")

    def literal(self, value: float) -> str:
        digits, _, exponent = repr(value).partition("e")
        return f"{digits}d{int(exponent or 0)}"

    def quoted(self, text: str) -> str:
        octets = text.encode(errors="surrogatepass").decode("latin-1")
        return self.infix("//").join(
            f"char({piece})" if isinstance(piece, int) else "'" + piece.replace("'", "''") + "'"
            for piece in pieces(octets, lambda character: " " <= character <= "~", 30)
        )

    def _print_Among(self, node: tree.Among) -> str:
        value, *levels = node.args
        if len(levels) == 1 or not isinstance(levels[0], Str):
            return super()._print_Among(node)
        if len({level.name.rstrip(" ") for level in levels}) < len(levels):
            raise ExportError(
                f"Levels of {value} differ only in trailing spaces, which Fortran ignores."
            )
        longest = max(len(level.name.encode(errors="surrogatepass")) for level in levels)
        items = commas(map(self.doprint, levels))
        return f"any({self.doprint(value)} =={BREAK}[character(len={longest}) ::{BREAK}{items}])"

    def broken(self, line: str) -> list[str]:
        if len(lines := super().broken(line)) > _MOST_CONTINUATIONS + 1:
            raise ExportError(
                f"The model needs a statement of {len(lines)} lines, and Fortran allows "
                f"{_MOST_CONTINUATIONS + 1}. Export it to C."
            )
        return lines

    def choose(self, name: str, branches: list[tuple[str, str]], otherwise: str) -> Iterator[str]:
        for i, (test, value) in enumerate(branches):
            yield from [f"{'else ' * bool(i)}if ({test}) then", f"    {name} = {value}"]
        yield from ["else", f"    {name} = {otherwise}", "end if"]

    def lines(self) -> Iterator[str]:
        yield from [*self.comment(), f"module {self.name}_module"]
        yield "    use, intrinsic :: iso_fortran_env, only: real64"
        yield from ["    implicit none", "    private", f"    public :: {self.name}", "contains"]
        yield from [*indented(self._function()), f"end module {self.name}_module"]

    def _function(self) -> Iterator[str]:
        count, steps = len(self.results), list(self.steps)
        prefix, shape = ("elemental", "") if count == 1 else ("pure", f"({count})")
        yield f"{prefix} function {self.name}({commas(self.parameters)}){BREAK}result(out)"
        imported = commas(["ieee_is_finite", "ieee_positive_inf", "ieee_quiet_nan", "ieee_value"])
        yield f"    use, intrinsic :: ieee_arithmetic, only:{BREAK}{imported}"
        for argument, name in zip(self.routine.arguments, self.parameters, strict=True):
            kind = "character(len=*)" if argument.kind == "text" else "real(real64)"
            yield f"    {kind}, intent(in) :: {name}"
        yield f"    real(real64) :: out{shape}, nan"
        yield from (
            f"    real(real64) :: {commas(steps[i : i + 10])}" for i in range(0, len(steps), 10)
        )
        yield from ["    nan = ieee_value(1d0, ieee_quiet_nan)", "    out = nan"]
        yield from (f"    if (.not. ({self.doprint(test)})) return" for test in self.validity)
        yield from indented(self.body())
        yield (
            f"    out = {self.results[0]}" if count == 1 else f"    out = [{commas(self.results)}]"
        )
        yield f"end function {self.name}"

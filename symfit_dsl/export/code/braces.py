"""C and JavaScript."""

import json
from collections.abc import Iterator
from typing import ClassVar

from symfit_dsl.export.code import c_names, tree
from symfit_dsl.export.code.printer import EVERYWHERE, calls, commas
from symfit_dsl.export.code.procedure import Procedure, indented
from symfit_dsl.export.code.text import BREAK, WIDTH


class _Braces(Procedure):
    comment_mark = "//"

    def choose(self, name: str, branches: list[tuple[str, str]], otherwise: str) -> Iterator[str]:
        cases = [f"{test} ?{BREAK}{value} :" for test, value in branches]
        if len(cases) == 1 and len(cases[0] + otherwise) < WIDTH:
            yield self.assign(name, f"{cases[0]}{BREAK}{otherwise}")
        else:
            yield self.assign(name, "").removesuffix(" ;")
            yield from indented([*cases, f"{otherwise};"])


class C(_Braces):
    """C99, and also C++. It has no `Max` here because `fmax` drops a NaN."""

    title = "C"
    functions = calls(
        f"{EVERYWHERE} log log1p expm1 atan2 erf erfc floor",
        Pow="pow",
        Abs="fabs",
        ceiling="ceil",
        gamma="tgamma",
        loggamma="lgamma",
    )
    nan, infinity = "NAN", "INFINITY"
    is_text = "strcmp({0}, {1}) == 0"
    assignment = "const double {0} = {1};"
    reserved = f"{c_names.KEYWORDS} {c_names.MACROS} out"
    library = c_names.LIBRARY

    def quoted(self, text: str) -> str:
        """UTF-8, in octal where needed. A question mark could begin a trigraph."""
        characters = map(chr, text.encode(errors="surrogatepass"))
        escaped = (
            c if " " <= c <= "~" and c not in '"\\?' else f"\\{ord(c):03o}" for c in characters
        )
        return f'"{"".join(escaped)}"'

    def lines(self) -> Iterator[str]:
        texts = [self.names[a.symbol] for a in self.routine.arguments if a.kind == "text"]
        declared = [f"const char *{p}" if p in texts else f"double {p}" for p in self.parameters]
        valid = self.infix("&&").join([*texts, self.valid()])
        count = len(self.results)
        yield from [
            "#include <math.h>",
            *["#include <string.h>"] * bool(texts),
            "",
            *self.comment(),
        ]
        if count == 1:
            yield from [f"double {self.name}({commas(declared) or 'void'})", "{"]
            yield f"    if (!({valid})){BREAK}return NAN;"
            yield from indented([*self.body(), f"return {self.results[0]};"])
        else:
            yield from [f"void {self.name}({commas([*declared, f'double out[{count}]'])})", "{"]
            yield "    " + f" ={BREAK}".join([*(f"out[{i}]" for i in range(count)), "NAN;"])
            yield f"    if (!({valid})){BREAK}return;"
            yield from indented(self.body())
            yield from (f"    out[{i}] = {name};" for i, name in enumerate(self.results))
        yield "}"


class JavaScript(_Braces):
    title = "JavaScript"
    functions = calls(
        f"{EVERYWHERE} log log1p expm1 atan2 floor sign",
        "Math.",
        Pow="pow",
        Abs="abs",
        ceiling="ceil",
        Max="max",
        Min="min",
    )
    operators: ClassVar = {"==": "===", "!=": "!=="}
    infinity = "Infinity"
    is_finite = "Number.isFinite({0})"  # false for null, which arithmetic would take for 0
    is_text = "{0} === {1}"
    is_among = "[{1}].includes({0})"
    assignment = "const {0} = {1};"
    reserved = """
        arguments await break case catch class const continue debugger default delete do else enum
        eval export extends false finally for function if implements import in instanceof interface
        let new null package private protected public return static super switch this throw true
        try typeof undefined var void while with yield
    """
    library = """
        Array BigInt Boolean Date Error Function JSON Map Object Promise RegExp Set String Symbol
        console exports globalThis isFinite isNaN module parseFloat parseInt require window
    """

    def quoted(self, text: str) -> str:
        return json.dumps(text)

    def _print_Power(self, node: tree.Power) -> str:
        """Math.pow(1, Infinity) is NaN, where IEEE arithmetic gives 1."""
        base, exponent = node.args
        text = super()._print_Power(node)
        if base == tree.number(1):
            return self.literal(1.0)
        if base.is_Number or not tree.may_be_nan(exponent):
            return text
        return f"({self.doprint(base)} === 1 ?{BREAK}1 :{BREAK}{text})"

    def lines(self) -> Iterator[str]:
        def returned(values: list[str]) -> str:
            return f"return {values[0]};" if len(values) == 1 else f"return [{commas(values)}];"

        yield from [*self.comment(), f"function {self.name}({commas(self.parameters)}) {{"]
        for argument, name in zip(self.routine.arguments, self.parameters, strict=True):
            if argument.kind == "boolean":
                yield f'    if (typeof {name} === "boolean") {name} = Number({name});'
        # A line may not end after "return".
        yield f"    if (!({self.valid()})){BREAK}{returned(['NaN'] * len(self.results))}"
        yield from [*indented([*self.body(), returned(self.results)]), "}"]

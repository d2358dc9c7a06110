"""Julia: a function of scalars, which a dot broadcasts."""

from collections.abc import Iterator

from symfit_dsl.export.code.printer import EVERYWHERE, calls, commas
from symfit_dsl.export.code.procedure import Procedure, indented
from symfit_dsl.export.code.text import BREAK


def _from_libm(name: str) -> str:
    """Julia ships the C function, where its own is in a package."""
    return f"ccall((:{name}, Base.Math.libm), Float64, (Float64,), {{0}})"


class Julia(Procedure):
    title = "Julia"
    functions = calls(
        f"{EVERYWHERE} log log1p expm1 floor sign",
        atan2="atan",
        Abs="abs",
        ceiling="ceil",
        Max="max",
        Min="min",
        erf=_from_libm("erf"),
        erfc=_from_libm("erfc"),
        gamma=_from_libm("tgamma"),
        loggamma=_from_libm("lgamma"),
    )
    is_among = "{0} in [{1}]"
    fenced = True
    reserved = """
        baremodule begin break catch const continue do else elseif end export false finally for
        function global if import isa let local macro module quote return struct true try using
        where while coalesce nothing something Float64
    """
    library = "Core Main eval include missing"

    def quoted(self, text: str) -> str:
        escaped = (c if " " <= c <= "~" and c not in '"\\$' else f"\\U{ord(c):08x}" for c in text)
        return f'"{"".join(escaped)}"'

    def choose(self, name: str, branches: list[tuple[str, str]], otherwise: str) -> Iterator[str]:
        if len(branches) == 1:
            yield f"{name} = {branches[0][0]} ?{BREAK}{branches[0][1]} :{BREAK}{otherwise}"
            return
        for i, (test, value) in enumerate(branches):
            yield from [f"elseif {test}" if i else f"{name} = if {test}", f"    {value}"]
        yield from ["else", f"    {otherwise}", "end"]

    def lines(self) -> Iterator[str]:
        def returned(values: list[str]) -> str:
            fields = (f"{name} = {value}" for name, value in zip(self.results, values, strict=True))
            return f"return {values[0]}" if len(values) == 1 else f"return ({commas(fields)})"

        yield from [*self.comment(), f"function {self.name}({commas(self.parameters)})"]
        for argument, name in zip(self.routine.arguments, self.parameters, strict=True):
            if argument.kind == "text":
                yield f"    {name} = coalesce({name}, nothing)"
            else:
                yield f"    {name} = Float64(something(coalesce({name}, NaN), NaN))"
        yield f"    ({self.valid()}) ||{BREAK}{returned(['NaN'] * len(self.results))}"
        yield from [*indented([*self.body(), returned(self.results)]), "end"]

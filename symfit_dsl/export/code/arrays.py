"""R and MATLAB, which work on whole vectors."""

from collections.abc import Iterator
from typing import ClassVar

from symfit_dsl.export.code.printer import EVERYWHERE, calls, commas
from symfit_dsl.export.code.procedure import Procedure, indented
from symfit_dsl.export.code.text import pieces

_MATLAB_PICK = """
function value = pick(condition, chosen, other)
    shape = zeros(size(condition + chosen + other));
    condition = (condition + shape) ~= 0;
    chosen = chosen + shape;
    value = other + shape;
    value(condition) = chosen(condition);
end"""
# double() would give the codes of characters and of categories.
_MATLAB_TO_NUMBER = """
function value = to_number(value)
    if isa(value, 'duration')
        value = days(value);
    elseif ~(isnumeric(value) || islogical(value))
        error('Expected a number or a duration, not a %s.', class(value));
    end
    value = double(value);
end"""
# Arithmetic would keep a difftime's own units, and as.numeric would give the codes of a factor.
_R_TO_NUMBER = """\
to_number <- function(value) {
    if (inherits(value, c("Date", "POSIXt")))
        stop("Expected a number or a difftime, not a date. Subtract the origin first.")
    if (inherits(value, "difftime")) return(as.numeric(value, units = "days"))
    if (is.factor(value)) return(as.numeric(as.character(value)))
    value * 1
}"""


class _Vectorised(Procedure):
    selector: ClassVar[str]

    def choose(self, name: str, branches: list[tuple[str, str]], otherwise: str) -> Iterator[str]:
        """Last branch first, so that earlier ones overwrite it. R allows only 50 nested calls."""
        for test, value in reversed(branches):
            yield self.assign(name, f"{self.selector}({commas([test, value, otherwise])})")
            otherwise = name


class R(_Vectorised):
    title = "R"
    functions = calls(
        f"{EVERYWHERE} log log1p expm1 atan2 floor ceiling sign",
        gamma="ifelse({0} == 0, Inf, gamma({0}))",
        Abs="abs",
        Max="pmax",
        Min="pmin",
        loggamma="lgamma",
        polygamma="psigamma({1}, {0})",
        erf="(sign({0}) * pchisq(2 * ({0})^2, 1))",
        erfc="(2 * pnorm(-sqrt(2) * ({0})))",
    )
    operators: ClassVar = {"&&": "&", "||": "|"}
    nan = "NA_real_"
    is_finite = "is.finite({0})"
    is_among = "{0} %in% c({1})"
    assignment = "{0} <- {1}"
    selector = "ifelse"
    reserved = """
        break else FALSE for function if in NA NA_character_ NA_complex_ NA_integer_ NaN next NULL
        repeat TRUE while cbind ifelse lengths list max rep_len rows to_number valid
    """
    library = "all inherits return stop"

    def quoted(self, text: str) -> str:
        escaped = (c if " " <= c <= "~" and c not in '"\\' else f"\\U{{{ord(c):x}}}" for c in text)
        return f'"{"".join(escaped)}"'

    def lines(self) -> Iterator[str]:
        yield from [*self.comment(), f"{self.name} <- function({commas(self.parameters)}) {{"]
        if any(argument.kind != "text" for argument in self.routine.arguments):
            yield from indented(_R_TO_NUMBER.splitlines())
        # ifelse gives as many values as its condition has, so all get the same length first.
        if self.parameters:
            yield f"    rows <- lengths(list({commas(self.parameters)}))"
            yield "    rows <- max(rows) * all(rows > 0)"
        for argument, name in zip(self.routine.arguments, self.parameters, strict=True):
            value = f"as.character({name})" if argument.kind == "text" else f"to_number({name})"
            yield f"    {name} <- rep_len({value}, rows)"
        yield from indented([self.assign("valid", self.valid()), *self.body()])
        results = [f"ifelse(valid, {name}, NA_real_)" for name in self.results]
        columns = (f"{name} = {value}" for name, value in zip(self.results, results, strict=True))
        yield f"    {results[0]}" if len(results) == 1 else f"    cbind({commas(columns)})"
        yield "}"


class Matlab(_Vectorised):
    """Also for Octave. It has no `Max` here because `max` drops a NaN."""

    title = "MATLAB"
    functions = calls(
        f"{EVERYWHERE} log log1p expm1 atan2 floor sign erf erfc gamma",
        Abs="abs",
        ceiling="ceil",
        loggamma="gammaln",
        polygamma="psi",
    )
    operators: ClassVar = {"*": ".*", "/": "./", "^": ".^", "!=": "~=", "&&": "&", "||": "|"}
    is_text = "strcmp({0}, {1})"
    fenced = True
    comment_mark, continuation = "%", " ..."
    assignment = "{0} = {1};"
    selector = "pick"
    reserved = """
        arguments break case catch classdef continue do else elseif end end_try_catch
        end_unwind_protect endfor endfunction endif endparfor endswitch endwhile for function global
        if otherwise parfor persistent return spmd switch try until unwind_protect
        unwind_protect_cleanup while nargin nargout varargin varargout char double pick size valid
        zeros to_number endarguments endclassdef endenumeration endevents endmethods endproperties
        endspmd
    """
    library = "class days error isa islogical isnumeric"

    def quoted(self, text: str) -> str:
        parts = [
            f"char({piece})" if isinstance(piece, int) else "'" + piece.replace("'", "''") + "'"
            for piece in pieces(text, lambda character: character >= " ", 60)
        ]
        return parts[0] if len(parts) == 1 else f"[{commas(parts)}]"

    def lines(self) -> Iterator[str]:
        results = self.results[0] if len(self.results) == 1 else f"[{commas(self.results)}]"
        yield f"function {results} = {self.name}({commas(self.parameters)})"
        yield from self.comment()
        for argument, name in zip(self.routine.arguments, self.parameters, strict=True):
            if argument.kind != "text":
                yield f"    {name} = to_number({name});"
        yield from indented([self.assign("valid", self.valid()), *self.body()])
        yield from (f"    {name} = pick(valid, {name}, NaN);" for name in self.results)
        yield from ["end", *_MATLAB_PICK.split("\n"), *_MATLAB_TO_NUMBER.split("\n")]

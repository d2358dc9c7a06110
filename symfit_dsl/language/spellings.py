"""R's and patsy's ways of writing what our syntax has its own form for.

Terms that merely have another name or argument order (`bs`, `ns`, `factor`) are registered as
terms.
"""

from symfit_dsl.errors import FormulaError
from symfit_dsl.language.syntax import Call, Flag, Items, Name, Node, Text

_MODULES = ("np", "numpy", "math")
FACTOR_CALLS = ("C", "factor", "as.factor")
_CODINGS = ("treatment", "sum", "helmert", "poly")
_SWITCHES = ("raw", "intercept", "natural", "center", "scale")


def respell(call: Call) -> Node:
    """The call as we would have written it."""
    function, arguments = call.function, call.arguments
    module, _, bare = function.partition(".")
    function = bare if module in _MODULES and bare.isidentifier() else function
    if function in ("c", "cbind") and not call.options:
        return Items(call.place, arguments, function)
    if function == "Q":
        if call.options or len(arguments) != 1 or not getattr(arguments[0], "value", ""):
            raise FormulaError('Q takes one name in quotes, as in Q("flow rate").', call.place)
        if not isinstance(arguments[0], Text):
            raise FormulaError("The name in Q(…) needs quotes.", call.place)
        return Name(call.place, arguments[0].value)
    first = arguments[0] if arguments else None
    if (
        function in (*FACTOR_CALLS, "relevel")
        and isinstance(first, Call)
        and first.function in FACTOR_CALLS
        and len(first.children) == 1
    ):
        arguments = (*first.children, *arguments[1:])  # relevel(factor(g), …)
    options = {name: _switch(name, value) for name, value in call.options.items()}
    if function in FACTOR_CALLS and len(arguments) == 2 and (coding := _coding(arguments[1])):
        if coding.keys() & options.keys():
            raise FormulaError("The coding is given twice.", call.place)
        arguments, options = arguments[:1], coding | options
    return Call(call.place, function, arguments, options)


def _switch(option: str, value: Node) -> Node:
    """R's `raw=T`."""
    if option in _SWITCHES and isinstance(value, Name) and value.name in ("T", "F"):
        return Flag(value.place, value.name == "T")
    return value


def _coding(node: Node) -> dict[str, Node]:
    """The options that stand for `contr.sum`, `Sum` or `Treatment(reference="b")`."""
    word = node.name if isinstance(node, Name) else node.function if isinstance(node, Call) else ""
    coding = word.removeprefix("contr.").lower()
    if coding == "treatment" and len(node.children) == 1 and word == "Treatment":
        return {"ref": node.children[0]}
    return {"coding": Text(node.place, coding)} if coding in _CODINGS and not node.children else {}

"""A method from its text, as the command line has it. The text is parsed, and never evaluated."""

import inspect
import re
from typing import Any

from symfit_dsl.errors import OptionError, one_of
from symfit_dsl.estimate.options import CRITERIA, METHODS, Regulariser
from symfit_dsl.estimate.regularised.methods import PCR, PLS, Lasso, Ridge
from symfit_dsl.language import syntax
from symfit_dsl.language.parser import parse_expression
from symfit_dsl.limits import DEFAULT_LIMITS

_METHODS: dict[str, Any] = {"ridge": Ridge, "lasso": Lasso, "pcr": PCR, "pls": PLS}


def method_from(text: str) -> str | Regulariser:
    """`ridge`, `lasso(0.1)` or `pls(2, inner=poly(t,2))`, in any case. Or a plain method."""
    name = re.split(r"\W", text.strip())[0].lower()
    if name not in _METHODS:
        return one_of(text, "method", (*METHODS, *CRITERIA, *_METHODS))
    node = parse_expression(text, DEFAULT_LIMITS)
    if not isinstance(node, syntax.Name | syntax.Call):
        raise OptionError(f"A method is a name with any settings, as in pls(3), not {text!r}.")
    given, named = (node.arguments, node.options) if isinstance(node, syntax.Call) else ((), {})
    signature = inspect.signature(_METHODS[name])
    try:
        bound = signature.bind(*map(_value, given), **{k: _value(v) for k, v in named.items()})
    except TypeError:
        known = ", ".join(signature.parameters)
        raise OptionError(
            f"The settings of {name} are {known}, which {text!r} does not fit."
        ) from None
    method: Regulariser = _METHODS[name](*bound.args, **bound.kwargs)
    return method


def _value(node: syntax.Node) -> Any:
    """Whatever is not a constant is text, so that `cv` and terms need no quotes."""
    if isinstance(node, syntax.Number):
        return int(node.written) if node.written.isdigit() else float(node.written)
    return node.value if isinstance(node, syntax.Text | syntax.Flag) else str(node)

"""Local regression: `windows` makes one fit at each point, and `surface` is the whole function."""

from typing import Any

import sympy

from symfit_dsl.errors import OptionError, one_of
from symfit_dsl.terms.base import number, register_term, whole
from symfit_dsl.terms.fitted import Fitted, FittedTerm
from symfit_dsl.terms.loess.surface import Surface

_WIDEST = 1_000_000
_MOST_INPUTS = 6


class LocalFit(Fitted):
    label, shape = "local", Surface

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        if sum(self.args[1]) == 2:
            raise OptionError("local() has no derivative beyond the second. Use order=2.")
        return super().fdiff(argindex)


@register_term("local", "lo")
class Local(FittedTerm):
    node = LocalFit

    def __init__(
        self, x: sympy.Expr, *more: Any, span: Any = 0.75, degree: Any = 2, kernel: Any = "tricube"
    ) -> None:
        self.inputs = (x, *more)
        self.span = number(span, "span", above=0)
        self.degree = whole(degree, "degree", 0)
        self.kernel = one_of(kernel, "kernel", ("tricube", "gaussian"))
        if not all(isinstance(each, sympy.Basic) for each in self.inputs):
            raise ValueError("Give its inputs, then its options by name, as in local(x, span=0.5).")
        if len(set(self.inputs)) < len(self.inputs):
            raise ValueError("An input is given twice.")
        if len(self.inputs) > _MOST_INPUTS:
            raise ValueError(
                f"It takes up to {_MOST_INPUTS} inputs. Add terms instead: local(a) + local(b)."
            )
        if self.span > _WIDEST:
            raise ValueError(f"span is at most {_WIDEST:,}, which already weighs all rows alike.")
        if self.degree > 2:
            raise ValueError(f"degree is 0, 1 or 2, not {degree}.")

    @property
    def settings(self) -> str:
        return f"span {self.span:g}, degree {self.degree}, {self.kernel} weights"

"""What a term is. Built-in terms and those of other packages are registered the same way."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal, TypeVar

import sympy

from symfit_dsl.arrays import Floats
from symfit_dsl.errors import OptionError
from symfit_dsl.terms import registry

TermClass = TypeVar("TermClass", bound=type["Term"])


class Term:
    """A call that stands for several columns.

    The constructor receives the call's arguments: SymPy expressions for those that mention data,
    and numbers, text, booleans or lists for the others. It checks them, raising `ValueError` with
    the reason, and sets `inputs`. A term holds nothing learned, since many models share it.
    """

    inputs: tuple[sympy.Expr, ...]
    width: int = 1
    """The most columns that it gives. This and `degree` are checked against the limits first."""
    degree: int = 1
    completes: Literal["never", "alone", "always"] = "never"
    """When `constant` is added: as a main effect in a model with no intercept, like a spline, or
    wherever a factor would keep its first level."""
    stands_for: "Term | None" = None
    """Another term to use instead, which the constructor may choose from the options."""
    in_bulk: ClassVar[bool] = False
    """Whether each learned array reaches `columns` as one node, which kernels pass on whole."""
    in_batches: ClassVar[bool] = False
    """Whether `learn` reads its inputs through `terms.statistics` alone."""

    def learn(self, *values: Any) -> dict[str, Any]:
        """Named numbers and 1-D arrays, from the inputs' values in the fitted rows."""
        return {}

    def columns(self, *inputs: Any, **state: Any) -> Sequence[sympy.Expr]:
        """Each learned number arrives as a symbol, and each array as a `sympy.Tuple` of symbols."""
        raise NotImplementedError

    def constant(self, *inputs: Any, **state: Any) -> sympy.Expr:
        """One more column, with which the others span the constant."""
        raise NotImplementedError

    def names(self, call: str, inputs: Sequence[str], count: int) -> Sequence[str]:
        """Names for the columns. `call` is the call without its options, as in "spline(x)"."""
        return [f"{call}[{i + 1}]" for i in range(count)]


class Transform(Term):
    """A term of one column, which can also stand inside arithmetic and other terms."""

    learns: ClassVar[tuple[str, ...]] = ()
    """The names of the numbers that `learn` returns."""


class Penalised(Term):
    """A term whose coefficients are shrunk, by as much as the data call for. An option `by` makes
    it a separate curve for each level of a factor, or the slope of a number."""

    df: float | None = None
    """The degrees of freedom that it must have, counting the constant."""

    def penalties(self, **state: Any) -> Floats:
        """A row for each penalty, of what each column's squared coefficient is multiplied by."""
        raise NotImplementedError

    def roles(self, *inputs: Any, **state: Any) -> Sequence[tuple[sympy.Expr, bool]]:
        """For each column, what it stands for, such as x for a line in x, and whether it gives way
        to a simpler term that has that too."""
        return [(column, False) for column in self.columns(*inputs, **state)]


def register_term(*names: str, replace: bool = False) -> Callable[[TermClass], TermClass]:
    """A class decorator that makes a `Term` callable in formulas, under each of the names."""

    def register(term: TermClass) -> TermClass:
        if not (isinstance(term, type) and issubclass(term, Term)):
            raise OptionError("register_term decorates a subclass of Term.")
        for name in names:
            registry.register(name, term, replace)
        return term

    if not names or not all(isinstance(name, str) for name in names):
        raise OptionError('Give the term a name, as in @register_term("hinge").')
    return register


def _shown(value: Any) -> str:
    return "something that depends on the data" if isinstance(value, sympy.Basic) else repr(value)


def whole(value: Any, option: str, least: int) -> int:
    if value == "cv":
        raise ValueError(
            f'{option} must be a number here. Only a fit chooses "cv", and only for a degree, an '
            "order or a count of knots or centres: fit first, and use fit.model or fit.formula."
        )
    if type(value) is not int or value < least:
        raise ValueError(f"{option} must be a whole number from {least} up, not {_shown(value)}.")
    return value


def number(value: Any, option: str, above: float = -math.inf) -> float:
    if type(value) not in (int, float) or value <= above:
        size = f" above {above:g}" if above > -math.inf else ""
        raise ValueError(f"{option} must be a number{size}, not {_shown(value)}.")
    return float(value)


def ends_of(boundary: Any, example: str) -> tuple[float, float]:
    if not isinstance(boundary, list) or len(boundary) != 2:
        raise ValueError(f"The boundary is a list of two numbers, as in {example}.")
    low = number(boundary[0], "The lower boundary")
    return low, number(boundary[1], "The upper boundary", above=low)


def flag(value: Any, option: str) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{option} must be True or False, not {_shown(value)}.")
    return value

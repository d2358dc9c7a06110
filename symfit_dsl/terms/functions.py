"""Functions as SymPy nodes that never rewrite themselves.

SymPy's own functions simplify as they are built: `exp(log(x))` loses its domain, `exp(t - 2000.0)`
overflows and `gamma(1e9)` hangs. So inside the compiler each function is an `Opaque` node, which
knows three things: its value on arrays, its derivatives, and the plain SymPy that users are shown.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import sympy

from symfit_dsl.terms import registry


class Opaque(sympy.Function):
    is_commutative = True
    is_number = False  # or SymPy tries to evaluate a call on constants

    numeric: ClassVar[Callable[..., Any]]
    plain: ClassVar[Callable[..., sympy.Expr]]
    partials: ClassVar[Callable[..., Sequence[sympy.Expr]]]

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.S(type(self).partials(*self.args)[argindex - 1])

    def has_kink(self) -> bool:
        """Return whether the node hides a kink or a jump in a user's definition."""
        return False

    def _eval_evalf(self, prec: int) -> None:
        return None


def opaque(
    name: str,
    plain: Callable[..., sympy.Expr],
    numeric: Callable[..., Any],
    partials: Callable[..., Sequence[Any]],
) -> type[Opaque]:
    """A new kind of node."""
    return create_node_class(name, Opaque, plain=plain, numeric=numeric, partials=partials)


def create_node_class(name: str, base: type[Opaque], **members: Any) -> type[Opaque]:
    """Return a subclass of `base` with these static members."""
    methods = {key: staticmethod(member) for key, member in members.items()}
    node = type(f"Opaque_{name}", (base,), methods | {"__module__": __name__})
    globals()[node.__name__] = node  # where pickle looks for it, in another process too
    return node


class Function:
    """A registered function: `build` takes the SymPy arguments of a call and gives its value."""

    def __init__(self, build: Callable[..., sympy.Expr], like: Callable[..., Any] | None = None):
        self.build = build
        self._like = like or build

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self._like)


def define_function(
    name: str,
    plain: Callable[..., sympy.Expr],
    numeric: Callable[..., Any],
    partials: Callable[..., Sequence[Any]],
) -> type[Opaque]:
    """Register a built-in function, and return its node."""
    node = opaque(name, plain, numeric, partials)
    registry.register(name, Function(node, plain), replace=False)
    return node

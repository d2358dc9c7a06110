"""Functions that users register, whose values and derivatives follow from a SymPy expression.

The user's callable is traced once, on dummy symbols. Whatever SymPy cannot trace, evaluate on
arrays or differentiate is a `FormulaError` that names what to pass to `register_function`.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import sympy

from symfit_dsl.errors import FormulaError, OptionError, SymfitError, listed
from symfit_dsl.terms import registry
from symfit_dsl.terms.functions import Function, Opaque, create_node_class

_STEPS = (sympy.floor, sympy.ceiling, sympy.sign, sympy.Heaviside)
_NONSMOOTH = (*_STEPS, sympy.Abs, sympy.Max, sympy.Min, sympy.Mod)
_SYMBOLIC_ADVICE = (
    "`symbolic` must build a SymPy expression in its arguments alone: use sympy.exp for np.exp, "
    "and sympy.Piecewise for `if`. For a function that SymPy lacks, pass sympy.Function(name) with "
    "`numeric` and `partials`."
)


def register_function(
    name: str,
    symbolic: Callable[..., sympy.Expr],
    numeric: Callable[..., Any] | None = None,
    partials: Callable[..., Sequence[Any]] | None = None,
    *,
    replace: bool = False,
) -> Callable[..., sympy.Expr]:
    """Make `name(…)` available in formulas.

    Parameters
    ----------
    name : str
        The identifier by which formulas call the function.
    symbolic : callable
        Takes SymPy arguments and returns a SymPy expression. It alone is enough if SymPy can
        evaluate and differentiate that expression.
    numeric : callable, optional
        Computes the same on NumPy arrays, elementwise.
    partials : callable, optional
        Takes SymPy arguments and returns a list with the derivative by each.
    replace : bool, default False
        Whether to replace an existing function or term of this name.

    Returns
    -------
    callable
        The function's SymPy node, for use in `partials`.

    Raises
    ------
    OptionError
        If the name is invalid or taken, or `symbolic` is not a Python function. A definition that
        SymPy cannot use is a `FormulaError` from the first formula that needs it.
    """
    try:
        if isinstance(symbolic, np.ufunc):
            raise TypeError("a NumPy ufunc takes arrays")
        inspect.signature(symbolic)
    except (TypeError, ValueError) as error:
        raise OptionError(f"Cannot register {name}: {error}. {_SYMBOLIC_ADVICE}") from None
    definition = _Definition(name, symbolic, numeric, partials)
    node = create_node_class(name, _UserCall, definition=definition, plain=definition.build_plain)

    def build_call(*arguments: sympy.Expr) -> sympy.Expr:
        # A default of None, as in sympy.LambertW(x, k=None), stands for an absent argument.
        while arguments and arguments[-1] is None:
            arguments = arguments[:-1]
        arguments = tuple(map(sympy.S, arguments))
        definition.prepare_call(arguments)
        return node(*arguments)

    registry.register(name, Function(build_call, symbolic), replace)
    return node


class _UserCall(Opaque):
    definition: ClassVar["_Definition"]

    @classmethod
    def numeric(cls, *values: Any) -> Any:
        return cls.definition.evaluate(*values)

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return self.definition.differentiate(argindex - 1, self.args)

    def has_kink(self) -> bool:
        return bool(self.definition.trace(self.args)[1].has(*_NONSMOOTH))


class _Definition:
    """The callables of one registration, with what is derived for each number of arguments."""

    def __init__(
        self,
        name: str,
        symbolic: Callable[..., Any],
        numeric: Callable[..., Any] | None,
        partials: Callable[..., Any] | None,
    ) -> None:
        self.name, self.symbolic, self.numeric, self.partials = name, symbolic, numeric, partials
        self._trace = functools.cache(self._trace_constants)
        self._compile = functools.cache(self._compile_symbolic)

    def trace(self, arguments: Sequence[sympy.Expr]) -> tuple[tuple[sympy.Expr, ...], sympy.Expr]:
        """Return the arguments with a dummy for each that is not a number, and the value there."""
        return self._trace(tuple(each if each.is_Number else None for each in arguments))

    def _trace_constants(
        self, constants: tuple[sympy.Expr | None, ...]
    ) -> tuple[tuple[sympy.Expr, ...], sympy.Expr]:
        dummies = tuple(sympy.Dummy(real=True) if each is None else each for each in constants)
        with _explain_errors(f"SymPy cannot trace {self.name}", _SYMBOLIC_ADVICE):
            return dummies, _to_expression(self.build_plain(*dummies), dummies)

    def build_plain(self, *arguments: sympy.Expr) -> Any:
        """Return the value in SymPy, which is an undefined function if only `numeric` gives it."""
        try:
            return self.symbolic(*arguments)
        except Exception:
            if not self.numeric:
                raise
            return sympy.Function(self.name)(*arguments)

    def _compile_symbolic(self, argument_count: int) -> Callable[..., Any]:
        return compile_expression(*self._trace((None,) * argument_count), self.name)

    def prepare_call(self, arguments: Sequence[sympy.Expr]) -> None:
        """Trace and compile now, since the worker threads that evaluate must not run SymPy."""
        self.trace(arguments)
        if not self.numeric:
            self._compile(len(arguments))

    def evaluate(self, *values: Any) -> Any:
        function = self.numeric or self._compile(len(values))
        with _explain_errors(f"{self.name} failed", "`numeric` must work elementwise on arrays."):
            return _to_real(function(*values))

    def differentiate(self, index: int, arguments: Sequence[sympy.Expr]) -> sympy.Expr:
        """Return the derivative by one argument alone, since that by an order may not exist."""
        failure = f"{self.name} cannot be differentiated by argument {index + 1}"
        advice = (
            "Pass `partials` to register_function: it takes SymPy arguments, and returns a list "
            "with a SymPy expression for each."
        )
        dummies, value = self.trace(arguments)
        with _explain_errors(failure, advice):
            if self.partials:
                derivative = _to_expression(self.partials(*dummies)[index], dummies)
            else:
                derivative = value.rewrite(sympy.Mod, sympy.floor).diff(dummies[index])
            if (derivative := _remove_impulses(derivative)).has(sympy.Derivative):
                raise ValueError("SymPy has no rule for it")
        return derivative.xreplace(dict(zip(dummies, arguments, strict=True)))


def compile_expression(
    arguments: Sequence[sympy.Symbol], expression: sympy.Expr, name: str
) -> Callable[..., Any]:
    """Return a real, elementwise NumPy function for a plain SymPy `expression` called `name`."""
    advice = "Pass register_function `numeric`, which computes it on arrays, and `partials`."
    with _explain_errors(f"SymPy cannot evaluate {name} on arrays", advice):
        function = sympy.lambdify(arguments, _remove_impulses(expression), ["scipy", "numpy"])
        with np.errstate(all="ignore"):  # a call is the only way to find a name that NumPy lacks
            function(*np.ones((len(arguments), 2)))
    return lambda *values: _to_real(function(*values))


def _remove_impulses(expression: sympy.Expr) -> sympy.Expr:
    """Set the derivative of each step function to 0, as it is for the built-in steps."""

    def is_impulse(node: sympy.Basic) -> bool:
        node = node.expr if isinstance(node, sympy.Subs) else node
        is_step_derivative = isinstance(node, sympy.Derivative) and isinstance(node.expr, _STEPS)
        return is_step_derivative or isinstance(node, sympy.DiracDelta)

    impulses = filter(is_impulse, sympy.preorder_traversal(expression))
    return expression.xreplace(dict.fromkeys(impulses, sympy.S.Zero))


def _to_expression(result: Any, arguments: Sequence[sympy.Expr]) -> sympy.Expr:
    expression = sympy.sympify(result, strict=True)  # strict, so that text is never parsed
    if not isinstance(expression, sympy.Expr):
        raise TypeError(f"it returns {type(result).__name__}, which is not a numeric expression")
    if unknown := expression.free_symbols - sympy.Tuple(*arguments).free_symbols:
        raise ValueError(f"it uses {listed(sorted(map(str, unknown)))}, which is not an argument")
    return expression


def _to_real(values: Any) -> Any:
    """A value with an imaginary part is outside the function's real domain."""
    return np.where(values.imag == 0, values.real, np.nan) if np.iscomplexobj(values) else values


@contextlib.contextmanager
def _explain_errors(failure: str, advice: str) -> Iterator[None]:
    """Turn whatever the user's code or SymPy raises into a `FormulaError`, with it as the cause."""
    try:
        yield
    except (SymfitError, MemoryError):
        raise
    except Exception as error:
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
        raise FormulaError(f"{failure}: {reason}. {advice}") from error

"""The bias that noise in its inputs gives a curved function, and the function corrected for it."""

import functools
import numbers
from collections.abc import Mapping
from typing import Any

import sympy

from symfit_dsl.compiler.arithmetic import Arithmetic
from symfit_dsl.compiler.plain import Plain
from symfit_dsl.compiler.smoothing import Smoothing, check_order, rough_in
from symfit_dsl.compiler.symbols import symbol
from symfit_dsl.errors import FormulaError, OptionError, suggest
from symfit_dsl.estimate.options import check_noise, finite
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.language.parser import parse_expression
from symfit_dsl.language.syntax import PI_NAMES, Name
from symfit_dsl.limits import Limits, limits_or_default
from symfit_dsl.terms.elementary import PI


def nonlinear_bias(
    expression: str,
    noise: Mapping[str, float | str],
    *,
    order: int = 2,
    limits: Limits | None = None,
) -> sympy.Expr:
    """By how much the expression is too high on average, when its inputs have Gaussian noise.

    `noise` gives each noisy name's standard deviation, as a number or an expression. The result is
    exact for polynomials and for exp, sin and cos of linear forms, and otherwise to that `order`.
    """
    names = _Names(expression, noise, check_order(order), limits)
    return names.plain(Smoothing(names.variances, order).excess(names.expression))


def debias(
    expression: str,
    noise: Mapping[str, float | str],
    *,
    order: int = 2,
    limits: Limits | None = None,
) -> sympy.Expr:
    """The expression whose mean, over noisy inputs, is this one's value at the true inputs.

    The arguments are those of `nonlinear_bias`.
    """
    names = _Names(expression, noise, check_order(order), limits)
    return names.plain(
        Smoothing({x: -t for x, t in names.variances.items()}, order)(names.expression)
    )


class _Names(Arithmetic):
    """An expression and its noise, in which every name is just a symbol."""

    def __init__(
        self, text: str, noise: Mapping[str, Any], order: int, limits: Limits | None
    ) -> None:
        super().__init__(limits_or_default(limits))
        if not isinstance(text, str):
            raise OptionError('The expression is text, such as "pi*D^2/4".')
        self.symbols: dict[str, sympy.Symbol] = {}
        self.noise = check_noise(noise)
        node = parse_expression(text, self.limits)
        self.expression = self.value(node)
        inputs = dict(self.symbols)
        self.variances = {}
        for name, size in self.noise.items():
            spread = (
                self.value(parse_expression(size, self.limits))
                if isinstance(size, str)
                else deviation(size, name)
            )
            if name not in inputs:
                raise OptionError(
                    f"noise names {name!r}, which the expression lacks. "
                    f"{suggest(name, inputs, 'names')}"
                )
            if spread != 0 and rough_in(self.expression, inputs[name], order):
                raise FormulaError(
                    f"This has a kink or a jump along {name}, so the effect of its noise does not "
                    "follow from derivatives.",
                    node.place,
                )
            if spread != 0:
                self.variances[inputs[name]] = spread**2

    def name(self, node: Name) -> sympy.Expr:
        if node.name in PI_NAMES and node.name not in self.noise:
            return PI
        return self.symbols.setdefault(node.name, symbol("v", len(self.symbols)))

    def plain(self, expression: sympy.Expr) -> sympy.Expr:
        return Plain({named: sympy.Symbol(name) for name, named in self.symbols.items()})(
            expression
        )


def deviation(size: Any, name: str) -> sympy.Expr:
    """A standard deviation, as the exact decimal that was written."""
    if not isinstance(size, numbers.Real) or finite(size, f"The noise of {name}") < 0:
        raise OptionError(f"The noise of {name} must be a number from 0 up here, not {size!r}.")
    return sympy.Rational(repr(float(size)))


def require_declared(solution: Solution, noise: Mapping[str, Any]) -> None:
    """A plain fit has already absorbed the noise that its own inputs had."""
    columns = {variable.name: variable.column for variable in solution.model.plan.inputs}
    for name in check_noise(noise):
        if (
            columns.get(name, name) in columns.values()
            and columns.get(name, name) not in solution.options.noise
        ):
            raise OptionError(
                f"The fit did not declare the noise of {name}. If its own {name} was as noisy as "
                "the new one, predictions need no correction. Otherwise fit again with "
                f"noise={{{name!r}: …}}, giving 0 if it was exact."
            )


@functools.lru_cache(maxsize=128)
def smoothed(
    expression: sympy.Expr,
    variances: tuple[tuple[sympy.Symbol, sympy.Expr], ...],
    order: int,
    correct: bool,
) -> sympy.Expr:
    """The corrected expression, or else its bias."""
    if correct:
        return Smoothing({x: -t for x, t in variances}, order)(expression)
    return Smoothing(dict(variances), order).excess(expression)

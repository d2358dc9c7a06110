"""Functions of the coefficients, with errors by the delta method."""

import math
from typing import Any, NamedTuple

import numpy as np
import sympy

from symfit_dsl.analysis.distributions import critical_value
from symfit_dsl.compiler.arithmetic import Arithmetic
from symfit_dsl.compiler.calculus import derivative
from symfit_dsl.compiler.kernels import evaluate
from symfit_dsl.compiler.model import Model
from symfit_dsl.compiler.symbols import position, symbol, symbols_in
from symfit_dsl.errors import FormulaError, OptionError, suggest
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.language.parser import parse_expression
from symfit_dsl.language.syntax import PI_NAMES, Name, quoted_name
from symfit_dsl.terms.elementary import PI


class Estimate(NamedTuple):
    value: Any
    stderr: Any
    low: Any
    high: Any


class _InCoefficients(Arithmetic):
    def __init__(self, model: Model) -> None:
        super().__init__(model.plan.limits)
        self.positions, self.definitions = model.layout.positions, model.plan.roles.definitions

    def name(self, node: Name) -> sympy.Expr:
        if node.name in self.positions:
            return symbol("p", self.positions[node.name])
        if node.name in self.definitions:
            return self.value(self.definitions[node.name].right)
        if node.name in PI_NAMES:
            return PI
        fix = suggest(node.name, map(quoted_name, self.positions), "coefficients")
        raise FormulaError(f"{node} is not a coefficient. {fix}", node.place)


@np.errstate(all="ignore")
def derive(solution: Solution, expression: str, level: float) -> Estimate:
    if not isinstance(expression, str):
        raise OptionError('The expression is text, such as "log(2)/k".')
    model, reach = solution.model, critical_value(solution, level)
    text = quoted_name(expression) if expression in model.layout.positions else expression
    value = _InCoefficients(model).value(parse_expression(text, model.plan.limits))
    used = symbols_in("p", value)
    expressions = (value, *(derivative(value, named) for named in used))
    estimate, *slopes = evaluate(expressions, (), (), 1, solution.params)[:, 0].tolist()
    positions, gradient = list(map(position, used)), np.zeros(len(solution.params))
    gradient[positions] = slopes
    stderr = float(np.linalg.norm(solution.root.T @ (solution.conversion.T @ gradient)))
    if math.isnan(estimate) or (used and np.isnan(solution.stderr[positions]).all()):
        stderr = math.nan
    return Estimate(estimate, stderr, estimate - reach * stderr, estimate + reach * stderr)

"""Statements such as `0 < Km < 10`, as the least and greatest value of each parameter."""

import math

from symfit_dsl.compiler.arithmetic import is_constant
from symfit_dsl.compiler.kernels import constant_value
from symfit_dsl.compiler.scope import Scope
from symfit_dsl.errors import FormulaError
from symfit_dsl.language.syntax import PI_NAMES, Chain, Node


def bounds_of(scope: Scope) -> dict[str, tuple[float, float]]:
    bounds: dict[str, tuple[float, float]] = {}
    for node in scope.roles.bounds:
        name, low, high = _bound(scope, node)
        low, high = (
            max(low, bounds.get(name, (low,))[0]),
            min(high, bounds.get(name, (high,))[-1]),
        )
        if low >= high:
            message = f"No value of {name} lies between its bounds. To fix it, write `{name} = …`."
            raise FormulaError(message, node.place)
        bounds[name] = low, high
    return bounds


def _bound(scope: Scope, node: Node) -> tuple[str, float, float]:
    plain = scope.roles.parameters.keys() - scope.roles.modelled.keys()
    known = {*PI_NAMES, *scope.roles.definitions} - plain
    free = [name for name in scope.roles.expanded(node) if name.name not in known]
    rising = isinstance(node, Chain) and set(node.operators) <= {"<", "<="}
    falling = isinstance(node, Chain) and set(node.operators) <= {">", ">="}
    operands = node.children if rising else node.children[::-1]
    if not (rising or falling) or len(free) != 1 or free[0] not in operands:
        message = "A bound holds one plain parameter between constants, as in `0 < Km < 10`."
        raise FormulaError(message, node.place)
    if free[0].name not in plain:
        raise FormulaError(f"{free[0]} is not a plain parameter of the model.", free[0].place)
    at = operands.index(free[0])
    values = [scope.value(operand) for operand in operands]
    if not all(map(is_constant, values[:at] + values[at + 1 :])):
        raise FormulaError("A bound must be a constant.", node.place)
    low = max(map(constant_value, values[:at]), default=-math.inf)
    return free[0].name, low, min(map(constant_value, values[at + 1 :]), default=math.inf)

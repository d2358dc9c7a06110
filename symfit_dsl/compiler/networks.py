"""Networks, written out as parameters. `q ~ … + net(x, z, units=2)` turns each use of q into

    q + w1·tanh(h1) + w2·tanh(h2),    with each h ~ scale(x) + scale(z).

So a network is a nonlinear model like any other, except that these coefficients are penalised.
"""

from collections.abc import Iterator

import sympy

from symfit_dsl.compiler.arithmetic import bind, signature_of
from symfit_dsl.compiler.records import Predictor
from symfit_dsl.compiler.scope import Scope, located
from symfit_dsl.errors import FormulaError
from symfit_dsl.language.syntax import Call, Dot, Name, Node
from symfit_dsl.terms.elementary import Tanh
from symfit_dsl.terms.network import Network


def units_and_inputs(scope: Scope, call: Call) -> tuple[int, list[Node]]:
    """Numbers are standardised, so that one weight decay suits them all. Factors enter as such."""
    options = bind(signature_of(Network), call, lambda node: node).kwargs
    with located(call):
        network = Network(**{name: scope.argument(node) for name, node in options.items()})
    inputs: dict[str, Node] = {}
    for argument in call.arguments:
        is_dot = isinstance(argument, Dot)
        for node in [Name(argument.place, c) for c in scope.roles.dot] if is_dot else [argument]:
            if scope.kind(node) == "basis" or not scope.roles.expanded(node):
                message = "Give net its inputs, then its options by name, as in net(x, z, units=4)."
                raise FormulaError(message, node.place)
            is_number = scope.kind(node) == "number"
            inputs[str(node)] = Call(node.place, "scale", (node,), {}) if is_number else node
    if not inputs:
        raise FormulaError("net needs an input, as in net(x, z, units=4).", call.place)
    return network.units, list(inputs.values())


def written_out(
    hidden: Predictor, units: int, symbols: Iterator[sympy.Symbol]
) -> tuple[sympy.Expr, list[Predictor]]:
    """A network's value and its parameters, from the predictor that each hidden unit is."""
    value, predictors = sympy.S.Zero, []
    for unit in range(1, units + 1):
        weight, inner = next(symbols), next(symbols)
        value += weight * Tanh(inner)
        predictors += [
            hidden._replace(
                name=f"{hidden.curve}.w{unit}", symbol=weight, is_plain=True, effects=()
            ),
            hidden._replace(name=f"{hidden.curve}.h{unit}", symbol=inner),
        ]
    return value, predictors

"""One hidden layer of sigmoids. It has no columns of its own: the compiler makes its weights
parameters of the model."""

from typing import Any

from symfit_dsl.terms.base import Term, register_term, whole

_MOST_UNITS = 100


@register_term("net")
class Network(Term):
    def __init__(self, *inputs: Any, units: Any = 4) -> None:
        self.inputs = inputs
        self.units = whole(units, "units", 1)
        if self.units > _MOST_UNITS:
            raise ValueError(f"It takes up to {_MOST_UNITS} units.")

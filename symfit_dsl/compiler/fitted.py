"""A model's terms that are fitted functions, and putting their shapes in its state."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.learning import values_of
from symfit_dsl.compiler.model import Model
from symfit_dsl.compiler.symbols import stored
from symfit_dsl.data.rows import Rows
from symfit_dsl.errors import Place
from symfit_dsl.terms.fitted import Fitted, FittedTerm, Shape


class Function(NamedTuple):
    """`basis` is its place among the plan's bases."""

    basis: int
    term: Any
    place: Place

    def points(self, model: Model, rows: Rows) -> Floats:
        return np.array(values_of(model.plan, self.term.inputs, rows, model.state))

    def shape(self, model: Model) -> Shape:
        arrays = model.layout.states[self.basis].values()
        shape: Shape = self.term.node.shaped([stored(model.state, each) for each in arrays])
        return shape


def functions_of(model: Model) -> list[Function]:
    bases = enumerate(model.plan.bases)
    return [Function(i, b.term, b.node.place) for i, b in bases if isinstance(b.term, FittedTerm)]


def function_columns(model: Model) -> Any:
    """Which coefficients are those of functions."""
    return np.array([isinstance(column.numeric, Fitted) for column in model.layout.columns])


def with_shapes(model: Model, shapes: Mapping[int, Shape | None]) -> Model:
    """The model with these in place of what those bases held. None removes the term."""
    learned, at = model.learned, model.plan.scope.state_count
    pieces, described = [learned.state[:at]], list[Any]()
    for basis, old in enumerate(learned.shapes):
        start, at = at, at + sum(1 if length is None else length for _, length in old)
        if basis in shapes:
            arrays = {} if (shape := shapes[basis]) is None else shape._asdict()
            pieces += arrays.values()
            described.append(tuple((name, len(values)) for name, values in arrays.items()))
        else:
            pieces.append(learned.state[start:at])
            described.append(old)
    state = np.concatenate([*pieces, learned.state[at:]])
    return Model(model.plan, learned._replace(shapes=tuple(described), state=state))

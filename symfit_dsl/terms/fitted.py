"""Terms that have no small basis, so that their one column is the fitted function itself.

Such a term learns nothing from its inputs alone. The estimator, which knows the response, puts the
finished `Shape` in the model's state, and gives the column a coefficient of 1.
"""

from typing import Any, ClassVar, Protocol

import numpy as np
import sympy

from symfit_dsl.arrays import Floats
from symfit_dsl.errors import OptionError
from symfit_dsl.terms.base import Term
from symfit_dsl.terms.functions import Opaque


class Shape(Protocol):
    """A named tuple of flat arrays. `points` have a row for each input."""

    def values(self, points: Floats, orders: tuple[int, ...]) -> Floats:
        """The function, differentiated that many times by each input."""

    def variances(self, points: Floats) -> Floats:
        """Those of the smoother's values, if a reading of weight 1 has variance 1."""

    def corners(self) -> Floats:
        """Of one input: the ends of the data, and in order between them, where it is not smooth."""

    def _asdict(self) -> dict[str, Any]: ...


class Fitted(Opaque):
    """`Fitted(arrays, orders, *inputs)`: that derivative of the shape which the arrays make."""

    label: ClassVar[str]
    shape: ClassVar[Any]

    @classmethod
    def shaped(cls, arrays: Any) -> Shape:
        if len(arrays) == 1:
            raise OptionError(
                f"This {cls.label}() term is found from the response, so it has no column until "
                "it is fitted. Use fit with the default method, or write spline() in its place."
            )
        shape: Shape = cls.shape(*arrays)
        return shape

    @classmethod
    def numeric(cls, arrays: Any, orders: Any, *inputs: Any) -> Floats:
        stacked = np.array(np.broadcast_arrays(*inputs), dtype=float)
        points = stacked.reshape(len(inputs), -1)
        values, finite = np.full(points.shape[1], np.nan), np.isfinite(points).all(axis=0)
        if finite.any():
            chosen = slice(None) if finite.all() else finite
            values[chosen] = cls.shaped(arrays).values(points[:, chosen], tuple(map(int, orders)))
        return values.reshape(stacked.shape[1:])

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        arrays, orders, *inputs = self.args
        if argindex < 3:
            return sympy.S.Zero
        raised = (order + int(i == argindex - 3) for i, order in enumerate(orders))
        return type(self)(arrays, sympy.Tuple(*raised), *inputs)


class FittedTerm(Term):
    """With no state at all it has no column, which leaves a model of the other terms."""

    in_bulk = True
    node: ClassVar[type[Fitted]]

    def learn(self, *values: Floats) -> dict[str, Any]:
        for number, x in enumerate(values, 1):
            if x.min() == x.max():
                which = f" number {number}" * (len(values) > 1)
                raise ValueError(f"Its input{which} is {x[0]:g} in every row.")
        return {"pending": np.zeros(1)}

    def columns(self, *inputs: Any, **state: Any) -> list[sympy.Expr]:
        arrays, orders = sympy.Tuple(*state.values()), sympy.Tuple(*[0] * len(inputs))
        return [self.node(arrays, orders, *inputs)] if state else []

    def names(self, call: str, inputs: Any, count: int) -> list[str]:
        return [call] * count

"""The mapping network in a formula's columns: its values, its equations and its source code."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from symfit_dsl.analysis.outside import admitted, check_outside, range_faults
from symfit_dsl.arrays import Floats
from symfit_dsl.blocks import each_block
from symfit_dsl.compiler.model import Model
from symfit_dsl.compiler.plain import ModelPlain, checked_digits, product, total
from symfit_dsl.export.rounding import Scale, round_expressions


@dataclass(frozen=True, eq=False)
class Network:
    """With s = (columns - `centre`)·`weights` + `biases`, the coordinates are the first entries of
    s, plus the tanh of the others times `outer`. `error` is that on the mapped rows."""

    model: Model
    centre: Floats
    weights: Floats
    biases: Floats
    outer: Floats
    error: float

    def transform(self, new: Any, outside: str) -> Floats:
        check_outside(outside)
        rows, strayed = self.model.read(new)
        faults = range_faults((each, seen, rows.inputs[each.slot]) for each, seen in strayed)
        design = self.model.design_of(admitted(rows, faults, outside))
        return outputs(design - self.centre, self.weights, self.biases, self.outer)

    def equations(self, names: Sequence[str], digits: int | None) -> list[sympy.Eq]:
        layout = self.model.layout
        plain = ModelPlain(layout, self.model.state)
        used = np.flatnonzero(self.weights.any(axis=1))
        columns = [
            total([plain(layout.columns[j].value), plain.number(-self.centre[j])]) for j in used
        ]

        def weighted(weights: Floats, values: Sequence[sympy.Expr]) -> list[sympy.Expr]:
            return [product(plain.number(w), v) for w, v in zip(weights, values, strict=True)]

        sums = [
            total([plain.number(bias), *weighted(weights, columns)])
            for bias, weights in zip(self.biases, self.weights[used].T, strict=True)
        ]
        units = [sympy.tanh(each, evaluate=False) for each in sums[len(names) :]]
        exact = [
            total([linear, *weighted(outer, units)])
            for linear, outer in zip(sums, self.outer.T, strict=False)
        ]
        rounded = round_expressions(
            exact, [Scale()] * len(names), self.model, checked_digits(digits)
        )
        return [
            sympy.Eq(sympy.Symbol(name), right, evaluate=False)
            for name, right in zip(names, rounded, strict=True)
        ]


def outputs(rows: Floats, weights: Floats, biases: Floats, outer: Floats) -> Floats:
    dims = outer.shape[1]
    coordinates = np.empty((len(rows), dims))

    def compute(block: slice) -> None:
        sums = rows[block] @ weights + biases
        coordinates[block] = sums[:, :dims] + np.tanh(sums[:, dims:]) @ outer

    each_block(compute, len(rows), len(biases))
    return coordinates

"""Finding the part of a formula that is undefined for some rows.

Kernels never simplify a domain away, so a bad value always shows in their results. It is traced
only then, and good data pay nothing.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.compiler.kernels import evaluate
from symfit_dsl.compiler.plan import Plan
from symfit_dsl.compiler.symbols import position, symbols_in
from symfit_dsl.data.column import LABELLED
from symfit_dsl.data.rows import Rows
from symfit_dsl.errors import DataError
from symfit_dsl.language.syntax import Name

_BLOCK = 1 << 18
_FIX = "Correct or leave out those rows, or change the formula."


def culprit(
    plan: Plan, rows: Rows, state: Floats, bad: Array, infinite: bool = True
) -> DataError | None:
    """The error for the innermost part, free of parameters, that is NaN (or `infinite`) there."""
    starts = (start for start in range(0, rows.count, _BLOCK) if bad[start : start + _BLOCK].any())
    blocks = [slice(start, min(start + _BLOCK, rows.count)) for start in starts]

    def values_in(value: sympy.Expr, block: slice) -> Any:
        return evaluate((value,), rows.block(block), state, block.stop - block.start)[0]

    def failing(value: sympy.Expr, block: slice) -> Array:
        values = values_in(value, block)
        fails = ~np.isfinite(values) if infinite else np.isnan(values)
        return np.asarray(block.start + np.flatnonzero(fails & bad[block]))

    for value, node in plan.scope.partials.items() if blocks else ():
        variables = [plan.scope.variables[named] for named in symbols_in("v", value)]
        if not variables or any(rows.inputs[variable.slot] is None for variable in variables):
            continue
        if len(failed := np.concatenate([failing(value, block) for block in blocks])):
            (first,) = values_in(value, slice(failed[0], failed[0] + 1))
            found = ", ".join(
                v.name if v.kind in LABELLED else f"{v.name} = {rows.inputs[v.slot][failed[0]]:g}"
                for v in variables
            )
            part = node.name if isinstance(node, Name) else node
            problem = "undefined" if np.isnan(first) else "infinite"
            message = f"{part} is {problem} in {rows.cite(failed)}, first where {found}. {_FIX}"
            return DataError(message, node.place, rows.in_table(failed))
    return None


def undefined(plan: Plan, rows: Rows, state: Floats, bad: Array) -> DataError:
    message = f"The formula is not finite in {rows.cite(bad)}. {_FIX}"
    overflow = DataError(message, plan.roles.responses[0].place, rows.in_table(bad))
    return culprit(plan, rows, state, bad) or overflow


def values_of(
    plan: Plan, expressions: Sequence[sympy.Expr], rows: Rows, state: Floats
) -> list[Any]:
    """The values of expressions in the inputs, checked to be finite."""
    found = []
    for expression in expressions:
        if expression.is_Symbol:
            found.append(rows.inputs[position(expression)])
            continue
        (values,) = evaluate((expression,), rows.inputs, state, rows.count)
        if not np.isfinite(values).all():
            raise undefined(plan, rows, state, ~np.isfinite(values))
        found.append(values)
    return found

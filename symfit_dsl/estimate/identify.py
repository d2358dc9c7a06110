"""Refusing a model whose parameters the data cannot tell apart, and naming them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from symfit_dsl.arrays import Array
from symfit_dsl.compiler.layout import Form
from symfit_dsl.compiler.model import Model
from symfit_dsl.compiler.penalties import rough_columns
from symfit_dsl.errors import IdentifiabilityError, listed
from symfit_dsl.estimate.options import Options

_INVOLVED = 1e-6  # of the largest share in a dependency


def first_form(model: Model, options: Options) -> Form:
    """The working form, before anything is known to be dependent."""
    return model.layout.without(frozenset() if options.aliased == "drop" else None)


def require_rows(model: Model, count: int) -> None:
    names = model.parameters
    if model.layout.is_penalised:
        names = tuple(np.array(names)[~rough_columns(model.layout, model.state)])
    if count < -(-len(names) // len(model.plan.responses)):
        raise IdentifiabilityError(
            f"{len(names):,} parameters ({listed(names)}) cannot be found "
            f"from {count:,} usable row{'s' * (count > 1)}. Add data or simplify the model."
        )


def require_levels(model: Model) -> None:
    for source in model.layout.idle_factors:
        raise IdentifiabilityError(
            f"{source.node} has only one level in the fitted rows, so it can have no effect. "
            'Remove it, or pass aliased="drop".',
            source.node.place,
        )


def unidentified(
    model: Model,
    form: Form,
    reduced: Any,
    dependent: Array,
    reached: Mapping[str, float] | None = None,
    first: int = 0,
) -> IdentifiabilityError:
    """The error for the first dependent column of a reduced Jacobian, whose columns are the
    model's from the `first`."""
    names, column = model.parameters, int(dependent.argmax())
    # Column j of R⁻¹ is the combination that cancels column j, whatever the pivot R_jj is set to.
    is_column = np.arange(len(dependent)) == column
    pivots = dependent * np.where(reduced.norms > 0, reduced.norms, 1.0)
    null = reduced.damped(pivots, dependent & ~is_column).inverse() @ is_column.astype(float)
    shares = np.abs(null) * reduced.norms
    null[(shares <= _INVOLVED * shares.max()) & ~is_column] = 0.0
    around = first, len(names) - first - len(null)
    null, dependent, column = np.pad(null, around), np.pad(dependent, around), first + column
    conversion = form.conversion.matrix(model.state)
    involved = np.abs(conversion @ null) > _INVOLVED * (abs(conversion) @ np.abs(null))
    others = [names[i] for i in np.flatnonzero(involved) if i != column]
    if others:
        problem = f"The data cannot tell {names[column]} apart from {listed(others)}."
    else:
        problem = f"{names[column]} has no effect on any fitted row."
    if len(rest := [names[i] for i in np.flatnonzero(dependent)[1:]]):
        problem += f" Nor can they determine {listed(rest)}."
    if model.is_linear or reached is None:
        fix = 'Remove what is redundant, or pass aliased="drop" to leave it out as R does.'
        return IdentifiabilityError(f"{problem} {fix}")
    values = listed(f"{name} = {reached[name]:.4g}" for name in (*others, names[column]))
    error = IdentifiabilityError(
        f"{problem} The best fit found has {values}. Either the equation has more parameters than "
        "it needs, or its best fit to these data lies at infinity. Simplify it, fix or bound a "
        "parameter, or add data. If an input is far from zero, subtract a constant from it."
    )
    error.params = reached
    return error

"""A model's coefficients as scikit-learn arranges them: by response and feature."""

from collections.abc import Sequence

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.model import Model
from symfit_dsl.compiler.symbols import symbol, symbols_in
from symfit_dsl.estimate.solution import Solution


def split_intercepts(solution: Solution) -> tuple[Floats, Floats]:
    """Return the intercepts and the other coefficients by response, with 0 for a dropped one.

    Equations have no intercept and share their parameters, so those form one row.
    """
    plan, params = solution.model.plan, np.nan_to_num(solution.params)
    by_response = params.reshape(len(plan.responses) if plan.roles.is_terms else 1, -1)
    if plan.roles.is_terms and plan.predictors[0].intercept:
        return by_response[:, 0], by_response[:, 1:]
    return np.zeros(len(by_response)), by_response


def find_feature_indices(model: Model, features: Sequence[str]) -> list[int] | None:
    """Return the index of the feature in each column after the intercept, or None unless each
    column is a function of one feature that no other column uses."""
    plan = model.plan
    if not plan.roles.is_terms or model.layout.has_functions:
        return None
    names = {symbol("v", variable.slot): {variable.column} for variable in plan.inputs}
    for slot, source in plan.sources.items():
        inputs = symbols_in("v", source.value)
        names[symbol("v", slot)] = {name for each in inputs for name in names[each]}
    unused, indices = {name: index for index, name in enumerate(features)}, []
    for column in model.layout.parts[0].columns[plan.predictors[0].intercept :]:
        used = {name for each in symbols_in("v", column.value) for name in names[each]}
        if len(used) != 1 or not used <= unused.keys():
            return None
        indices.append(unused.pop(*used))
    return indices

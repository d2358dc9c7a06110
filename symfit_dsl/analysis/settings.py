"""Inputs that the user holds fixed while others vary."""

from collections.abc import Mapping
from typing import Any

from symfit_dsl.compiler.model import Model
from symfit_dsl.data.table import as_table
from symfit_dsl.data.variables import Variable, replay_variables
from symfit_dsl.errors import OptionError, suggest


def fixed_inputs(model: Model, at: Mapping[str, Any] | None) -> dict[Variable, Any]:
    """Each variable that `at` names, with its value as kernels read it."""
    if at is not None and not isinstance(at, Mapping):
        raise OptionError('at gives values by name, as in {"state": "treated"}.')
    for name in (at or {}).keys() - set(model.variables):
        raise OptionError(
            f"{name!r} is not a variable. {suggest(str(name), model.variables, 'variables')}"
        )
    chosen = [(variable, seen) for variable, seen in model.seen if variable.name in (at or {})]
    unlagged = [
        (variable._replace(column=variable.name, lags=()), seen) for variable, seen in chosen
    ]
    rows, _ = replay_variables(as_table(at or {}), unlagged, model.plan.scope.input_count)
    if rows.count != 1 or rows.height != 1:
        raise OptionError("at takes one value for each variable that it names.")
    return {variable: rows.inputs[variable.slot][0] for variable, _ in chosen}

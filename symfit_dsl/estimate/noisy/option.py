"""The `noise` option: which inputs it names, and their variance in each row."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.model import Model
from symfit_dsl.compiler.smoothing import rough_in
from symfit_dsl.compiler.symbols import symbol
from symfit_dsl.data.rows import Rows
from symfit_dsl.data.table import Table
from symfit_dsl.data.variables import Variable
from symfit_dsl.errors import DataError, OptionError, suggest
from symfit_dsl.estimate.sample import option_values

OVERSTATED = 5  # standard errors by which the scatter may fall short of what the noise alone gives


def overstated() -> DataError:
    return DataError(
        "The rows scatter much less than this noise alone would make them, so correcting for it "
        "would add a bias. Check that it is a standard deviation, in the input's own unit."
    )


def noisy_inputs(model: Model, name: str) -> list[Variable]:
    """The inputs that are read from this column, its lags included."""
    found = [variable for variable in model.plan.inputs if name in (variable.column, variable.name)]
    if not found:
        fix = suggest(str(name), model.variables, "inputs")
        if any(variable.column == name for variable in model.plan.variables):
            fix = "The noise of the response is given as sigma."
        raise OptionError(f"noise names {name!r}, which is not an input. {fix}")
    return found


def require_smooth(model: Model, variable: Variable, order: int = 2) -> None:
    named, smooth = symbol("v", variable.slot), [each for each, _ in model.continuous]
    if variable not in smooth or any(
        rough_in(c.mean, named, order) for c in model.layout.working.curves
    ):
        raise OptionError(
            f"The model has a kink or a jump along {variable.name}, so the effect of its noise "
            "does not follow from derivatives. Use a smooth form, such as a cubic spline"
            f"{', or a lower order' * (order > 2)}.",
            variable.place,
        )


def noise_variances(
    model: Model, noise: Mapping[str, Any], table: Table, rows: Rows, order: int = 2
) -> dict[int, Floats]:
    """By slot, for each of the rows. An input whose noise is 0 throughout is left out."""
    variances = {}
    for name, given in noise.items():
        variables, what = noisy_inputs(model, name), f"The noise of {name}"
        values = rows.gather(option_values(given, what, table, model.plan.limits)[0])
        if (bad := ~(np.isfinite(values) & (values >= 0))).any():
            message = f"{what} must be a finite number from 0 up, but is not in {rows.cite(bad)}."
            raise DataError(message, rows=rows.in_table(bad))
        for variable in variables if values.any() else ():
            if variable.lags and values.min() < values.max():
                raise OptionError(f"{what} must be one number, since the column is lagged.")
            require_smooth(model, variable, order)
            variances[variable.slot] = np.square(values)
    return variances

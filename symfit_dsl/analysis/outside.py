"""What the option `outside` does about rows that are extrapolations."""

import warnings
from collections.abc import Iterable, Mapping

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.data.rows import Rows
from symfit_dsl.data.variables import Seen, Variable
from symfit_dsl.errors import DataError, ExtrapolationWarning, one_of


def check_outside(outside: str) -> None:
    one_of(outside, "outside", ("warn", "raise", "nan", "allow"))


def range_faults(inputs: Iterable[tuple[Variable, Seen, Floats]]) -> dict[str, Array]:
    """For each variable that strays, the start of a sentence, and whether it does in each row."""
    return {
        f"{variable.name} is outside its fitted range, {seen.span()},": beyond
        for variable, seen, values in inputs
        if (beyond := (values < seen.low) | (values > seen.high)).any()
    }


def admitted(rows: Rows, faults: Mapping[str, Array], outside: str, stacklevel: int = 4) -> Rows:
    """The rows that are to have a value. `stacklevel` leads from here to the caller's own code."""
    if outside == "allow" or not faults:
        return rows
    if outside == "nan":
        return rows.take(np.flatnonzero(~np.any(list(faults.values()), axis=0)))
    found = [f"{fault} in {rows.cite(where)}." for fault, where in faults.items() if where.any()]
    message = " ".join(found[:5])
    if message and outside == "raise":
        raise DataError(message)
    if message:
        fix = 'Pass outside="allow" to accept this, or "nan" to blank those rows.'
        warnings.warn(f"{message} {fix}", ExtrapolationWarning, stacklevel=stacklevel)
    return rows

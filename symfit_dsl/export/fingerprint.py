"""Detecting that a registered function or term is not the one with which a model was fitted.

A saved model holds the names of users' functions and terms, and none of their code. Its
fingerprint is the model's value at fixed points in and around the fitted ranges. Unlike a hash of
source or of a SymPy tree, that survives refactoring and upgrades, and covers `numeric` too.
"""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.kernels import evaluate
from symfit_dsl.compiler.layout import Form
from symfit_dsl.compiler.model import Model
from symfit_dsl.data.rows import Rows
from symfit_dsl.errors import DataError, FormulaError, LimitError, listed
from symfit_dsl.terms import registry

# The points are part of the saved format.
_POINT_COUNT = 48
_DESIGNS = ((1, False), (3, False), (1, True))  # the multiple of each range, and whether to round
_RELATIVE_TOLERANCE = 1e-7


def compute_fingerprint(model: Model, form: Form, coefficients: Floats) -> dict[str, Any]:
    """Return the user-defined `names` that the model calls and, if there are any, its `values`."""
    names = sorted(set(model.plan.user_defined_names))
    return {"names": names, "values": _evaluate_model(model, form, coefficients) if names else []}


def check_fingerprint(
    fingerprint: dict[str, Any] | None, model: Model, form: Form, coefficients: Floats
) -> None:
    """Raise a `DataError` unless the restored model has this fingerprint, if there is one."""
    if fingerprint is None:
        return
    names = fingerprint["names"]
    if replaced := sorted(set(model.plan.user_defined_names) - set(names)):
        raise DataError(
            f"The model was fitted with the built-in {listed(replaced)}, which has since been "
            "replaced. Load the model in a process that does not replace it."
        )
    if not names:
        return
    actual = _evaluate_model(model, form, coefficients)
    expected = np.array(fingerprint["values"], dtype=float).reshape(actual.shape)
    for new, old in zip(actual, expected, strict=True):
        finite = np.abs(old[np.isfinite(old)])
        floor = _RELATIVE_TOLERANCE * np.median(finite) if len(finite) else 0.0
        if not np.allclose(new, old, _RELATIVE_TOLERANCE, floor, equal_nan=True):
            raise _create_mismatch_error(names)


def require_registered(names: Iterable[str]) -> None:
    if absent := [name for name in names if name not in registry.CALLABLE]:
        raise DataError(
            f"The model calls {listed(absent)}, which is not registered in this process. Repeat "
            "its register_function or register_term before loading the model."
        )


@contextlib.contextmanager
def attribute_errors(fingerprint: dict[str, Any] | None) -> Iterator[None]:
    """Report a failure to restore a model as a change in its user-defined names, if it has any."""
    names = fingerprint["names"] if fingerprint else []
    try:
        yield
    except (LimitError, DataError):
        raise
    except (FormulaError, ArithmeticError, LookupError, TypeError, ValueError) as error:
        if not names:
            raise
        raise _create_mismatch_error(names) from error


def _create_mismatch_error(names: Sequence[str]) -> DataError:
    subject = names[0] if len(names) == 1 else f"At least one of {listed(names)}"
    return DataError(
        f"{subject} is registered with another definition than the model was fitted with, which "
        "would change its predictions. Register the original definition, or fit again."
    )


def _evaluate_model(model: Model, form: Form, coefficients: Floats) -> Floats:
    """Return a row for each design and each mean, left side and factor made of numbers."""
    plan = model.plan
    others = (*(r.observed for r in plan.responses), *(s.value for s in plan.sources.values()))
    values = np.full((len(_DESIGNS), len(form.curves) + len(others), _POINT_COUNT), np.nan)
    for block, design in zip(values, _DESIGNS, strict=True):
        rows = _generate_rows(model, *design)
        with contextlib.suppress(FormulaError):  # a user's `numeric` may refuse these points
            means = [curve.values(rows, model.state, coefficients) for curve in form.curves]
            block[:] = [*means, *evaluate(others, rows.inputs, model.state, _POINT_COUNT)]
    return values.reshape(-1, _POINT_COUNT)


def _generate_rows(model: Model, range_multiple: float, is_rounded: bool) -> Rows:
    """Return points in the fitted ranges, widened by `range_multiple`. They disclose no row.

    Rounded points are where definitions have special cases: integers, and the ends of the range.
    """
    plan, indices = model.plan, np.arange(_POINT_COUNT)
    inputs: list[Any] = [None] * plan.scope.input_count
    for slot, levels in model.layout.levels.items():
        inputs[slot] = indices % len(levels)
    for variable, seen in zip(plan.variables, model.learned.seen, strict=True):
        if seen.levels:
            inputs[variable.slot] = indices % len(seen.levels)
        elif variable.kind == "boolean":
            inputs[variable.slot] = indices % 2.0
        else:
            # A Weyl sequence, since a random generator's stream may change between releases.
            fractions = (indices + 1) * np.sqrt(4 * variable.slot + 2) % 1 - 0.5
            center, width = (seen.low + seen.high) / 2, seen.high - seen.low
            values = inputs[variable.slot] = center + range_multiple * width * fractions
            if is_rounded:
                values[:] = np.clip([-np.inf, np.inf, 0, *values[3:].round()], seen.low, seen.high)
    return Rows(inputs, _POINT_COUNT, _POINT_COUNT)

"""The fitted equation solved for an input, on the branch that the fitted range lies on."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.errors import ExportError, listed, one_of
from symfit_dsl.export.code.python import Python
from symfit_dsl.export.code.roots import roots
from symfit_dsl.export.code.routine import Argument, Routine
from symfit_dsl.export.rounding import replace_floats
from symfit_dsl.export.tape import to_float

_UNIFORM_POINTS = 2001
_END_DISTANCES = np.geomspace(1e-15, 1e-3, 250)
_FRACTIONS = np.concatenate(
    [np.linspace(0, 1, _UNIFORM_POINTS + 2)[1:-1], _END_DISTANCES, 1 - _END_DISTANCES]
)
_POINTS = len(_FRACTIONS)
_MOST_BRANCHES = 64
_RELATIVE_STEP = 0.01
_ROUND_OFF = 1e-11  # of a reading, with room for cancellation


def inverted(shown: Routine, exact: Sequence[sympy.Eq], solve_for: str | None) -> Routine:
    """The reading takes the place of the input. `exact` is `shown` before any rounding."""
    if len(exact) > 1:
        raise ExportError(f"An inverse needs one response, not {listed(shown.labels)}.")
    unknown, reading = _unknown(shown.arguments, solve_for), Argument(shown.labels[0])
    if reading.name in (argument.name for argument in shown.arguments):
        reading = Argument(f"{reading.name} reading")
    arguments = [reading if argument is unknown else argument for argument in shown.arguments]

    def branches(equation: sympy.Eq) -> list[sympy.Eq]:
        # With spare bits, a product of rounded numbers such as b² has no trailing error digit.
        (right,) = replace_floats([equation.rhs], lambda n: sympy.Float(repr(to_float(n)), 30))
        found = itertools.islice(roots(right, reading.symbol, unknown.symbol), _MOST_BRANCHES)
        return [sympy.Eq(unknown.symbol, root, evaluate=False) for root in found]

    if not (candidates := branches(exact[0])):
        raise ExportError(
            f"The equation cannot be solved for {unknown.name} in closed form. "
            "Fit.inverse solves it numerically."
        )
    trial = _Trial(shown.arguments, exact[0], unknown)
    for candidate, rounded in zip(candidates, branches(shown.equations[0]), strict=False):
        if trial.is_undone_by(arguments, candidate):
            notes = [*shown.notes, f"Solved for {unknown.name}, {unknown.described()}."]
            return Routine(shown.name, arguments, [rounded], notes)
    raise ExportError(
        f"No one formula gives {unknown.name} back over the fitted ranges, as where the curve "
        "turns and a reading has two solutions. Fit a range in which it only rises or only falls."
    )


def _unknown(arguments: Sequence[Argument], solve_for: str | None) -> Argument:
    continuous = {argument.name: argument for argument in arguments if not argument.levels}
    if not continuous:
        raise ExportError("An inverse needs a continuous input, and the model has none.")
    if solve_for is not None:
        return continuous[one_of(solve_for, "solve_for", continuous)]
    if len(continuous) > 1:
        raise ExportError(
            f"Name the input to solve for, one of {listed(continuous)}, in solve_for=."
        )
    return next(iter(continuous.values()))


class _Trial:
    """Readings along the unknown's range, with the other inputs scattered over theirs.

    The points approach each end geometrically but exclude it: a reading on an asymptote has no
    inverse once it is rounded. A branch must return each point to within a step that is small
    beside its distance from the ends, wherever that step changes the reading beyond round-off.
    """

    def __init__(self, arguments: Sequence[Argument], forward: sympy.Eq, unknown: Argument) -> None:
        assert unknown.seen is not None
        low, high = unknown.seen.low, unknown.seen.high
        self.position = arguments.index(unknown)
        self.x = low + (high - low) * _FRACTIONS
        self.steps = _RELATIVE_STEP * np.minimum(self.x - low, high - self.x)
        generator = np.random.default_rng(0)
        self.inputs = [_scattered(argument, generator) for argument in arguments]
        self.readings, *neighbors = self._values(
            arguments, forward, self.x + np.outer([0, -1, 1], self.steps)
        )
        with np.errstate(invalid="ignore"):
            sizes = np.abs(self.readings)
            typical = sizes[:_UNIFORM_POINTS].max(where=sizes[:_UNIFORM_POINTS] < np.inf, initial=0)
            changes = np.abs(neighbors - self.readings).min(axis=0)
            self.is_telling = changes > _ROUND_OFF * np.maximum(sizes, typical)

    def is_undone_by(self, arguments: Sequence[Argument], inverse: sympy.Eq) -> bool:
        is_close = np.abs(self._values(arguments, inverse, self.readings) - self.x) <= self.steps
        return bool(self.is_telling.any() and is_close[self.is_telling].all())

    def _values(self, arguments: Sequence[Argument], equation: sympy.Eq, own: Floats) -> Any:
        """By the Python export, in which users' text appears only in literals and comments."""
        namespace: dict[str, Any] = {}
        exec(Python(Routine("curve", arguments, [equation])).source(), namespace)
        inputs = [*self.inputs[: self.position], own, *self.inputs[self.position + 1 :]]
        return namespace["curve"](*inputs)


def _scattered(argument: Argument, generator: np.random.Generator) -> Array:
    if argument.levels:
        return generator.permutation(np.resize(np.array(argument.levels, dtype=object), _POINTS))
    assert argument.seen is not None
    return generator.uniform(argument.seen.low, argument.seen.high, _POINTS)

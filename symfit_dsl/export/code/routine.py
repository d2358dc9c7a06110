"""What an export computes, in no language yet: its arguments, its results and its comment."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy

from symfit_dsl.compiler.model import Model
from symfit_dsl.compiler.symbols import symbol
from symfit_dsl.data.variables import Seen, Variable
from symfit_dsl.errors import listed


class Argument(NamedTuple):
    """`kind` is "number", "boolean", "date" or "text". With `levels`, no other value is valid."""

    name: str
    kind: str = "number"
    levels: tuple[Any, ...] = ()
    seen: Seen | None = None

    @property
    def symbol(self) -> sympy.Symbol:
        return sympy.Symbol(self.name)

    @property
    def origin(self) -> np.datetime64 | None:
        return self.seen.origin if self.seen else None

    def described(self, dates_as_days: bool = True) -> str:
        if self.kind == "boolean":
            return "1 for true, 0 for false"
        if self.seen is None:
            return "the reading"
        levels = f"one of {listed(map(repr, self.levels), 12)}"
        if self.seen.origin is None:
            return (
                levels
                if self.levels
                else f"fitted from {self.seen.low:.15g} to {self.seen.high:.15g}"
            )
        zone = " UTC" * self.seen.zoned
        days = f"days since {np.datetime_as_string(self.seen.origin, unit='auto')}{zone}, "
        span = f"fitted from {self.seen.span()}{zone}"
        if dates_as_days:
            return days + (levels if self.levels else span)
        return f"a date{' and time in UTC' * self.seen.zoned}, {span}"


class Routine(NamedTuple):
    """Each equation gives one result. `notes` are the first lines of the comment."""

    name: str
    arguments: Sequence[Argument]
    equations: Sequence[sympy.Eq]
    notes: Sequence[str] = ()

    @property
    def labels(self) -> list[str]:
        return [label(equation.lhs) for equation in self.equations]


def label(left: sympy.Expr) -> str:
    if isinstance(left, sympy.Derivative):
        return f"d{left.expr}/d{left.variables[0]}"
    return str(left)


def arguments_of(model: Model, without: Collection[str]) -> list[Argument]:
    factors = {
        source.value: model.layout.levels[slot] for slot, source in model.plan.sources.items()
    }
    return [
        _argument(variable, seen, seen.levels or factors.get(symbol("v", variable.slot), ()))
        for variable, seen in model.seen
        if variable.name not in without
    ]


def _argument(variable: Variable, seen: Seen, levels: Sequence[Any]) -> Argument:
    if not all(isinstance(level, int | float) for level in levels):
        return Argument(variable.name, "text", tuple(map(str, levels)), seen)
    if variable.kind == "boolean" or (levels and isinstance(levels[0], bool)):
        return Argument(variable.name, "boolean", tuple(map(int, levels)) or (0, 1), seen)
    return Argument(variable.name, "number" if seen.origin is None else "date", tuple(levels), seen)

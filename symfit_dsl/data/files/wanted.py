"""What a formula or a fitted model says of a file's columns, before the file is read."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from symfit_dsl.data.factors import declared_factors
from symfit_dsl.data.table import Hints
from symfit_dsl.language.syntax import PI_NAMES, Call, Name, Node, Number, Statement

_HARMONIC = re.compile(r"(sin|cos)\([2468]\*(pi|π)\*(\w+|\(\w+ [-+] \w+\))( [-+] \w+)?\)")


class Wanted(NamedTuple):
    names: Sequence[str]  # all that may be columns, with the response first
    columns: Collection[str]  # those that must be
    unsure: Collection[str]  # those that are parameters unless the file has them
    factors: Collection[str]
    levels: Mapping[str, Sequence[Any]]
    is_fitted: bool = False  # whether a fitted model reads the file
    periodic: Collection[str] = ()  # those that occur only in functions with a period of 1

    def is_factor(self, name: str) -> bool:
        return name in self.factors or name in self.levels

    def needs_elapsed_time(self, name: str) -> bool:
        """Whether a fit would be wrong if the column were a clock that wraps around."""
        return not (self.is_fitted or self.is_factor(name) or name in self.periodic)


def wanted_by(hints: Hints) -> Wanted:
    statements = hints.formula.statements if hints.formula else ()
    names = (*(hints.formula.names if hints.formula else ()), *hints.columns)
    columns, unsure = _roles(statements) if statements else (set(), set())
    columns.update(hints.columns)
    factors = {*hints.factors, *declared_factors(statements)}
    levels = {variable.column: seen.levels for variable, seen in hints.seen if seen.levels}
    names = tuple(dict.fromkeys(names))
    nodes = [node for part in statements for node in part.walk()]
    inner = {name for call in filter(_has_unit_period, nodes) for name in call.names()}
    outer = {node.name for node in nodes if isinstance(node, Name) and node not in inner}
    periodic = {node.name for node in inner} - outer
    return Wanted(names, columns, unsure - columns, factors, levels, bool(hints.seen), periodic)


def _has_unit_period(node: Node) -> bool:
    if isinstance(node, Call) and isinstance(period := node.options.get("period"), Number):
        return period.value.numerator == 1
    return isinstance(node, Call) and bool(_HARMONIC.fullmatch(str(node)))


def _roles(statements: Sequence[Statement]) -> tuple[set[str], set[str]]:
    """The names that must be columns, and those that may be."""
    first, *rest = statements
    read = {node.name for part in statements if part.operator for node in part.right.names()}
    columns, never = set[str](), set(PI_NAMES)
    for part in statements:
        left = {node.name for node in part.left.names()} if part.left else set()
        if part in rest and isinstance(part.left, Name) and left <= read:
            never |= left  # defined or modelled
        else:
            columns |= left
        if not part.operator:
            never.update(node.name for node in part.names())  # bounded
        elif "~" in (first.operator, part.operator):
            columns.update(node.name for node in part.right.names())
    return columns - never, read - never

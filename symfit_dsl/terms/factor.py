"""Factors and their codings."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy

from symfit_dsl.arrays import Floats
from symfit_dsl.errors import listed, one_of
from symfit_dsl.terms.base import Term, register_term
from symfit_dsl.terms.functions import opaque

CODINGS = ("treatment", "sum", "helmert", "poly")
_TRENDS = ("linear", "quadratic", "cubic")


@functools.lru_cache(maxsize=32)
def contrasts(coding: str, count: int) -> Floats:
    """One row for each column of the coding and one entry for each level, with R's values."""
    level, column = np.arange(count), np.arange(count - 1)[:, None]
    if coding == "sum":
        return np.asarray(1.0 * (level == column) - (level == count - 1))
    if coding == "helmert":
        return np.asarray((column + 1.0) * (level == column + 1) - (level <= column))
    rows = np.empty((count, count))
    rows[0] = count**-0.5
    for k in range(1, count):  # twice orthogonalised, since raw powers fail beyond some 20 levels
        row = (level - level.mean()) * rows[k - 1]
        for _ in range(2):
            row -= rows[:k].T @ (rows[:k] @ row)
        rows[k] = row / np.linalg.norm(row)
    return rows[1:]


class Cell(NamedTuple):
    """One column of a factor, whose codes kernels find at `slot`: the indicator of level
    `position` if `coding` is "treatment", and otherwise that contrast."""

    slot: int
    coding: str
    position: int
    levels: int

    def by_level(self) -> Floats:
        if self.coding == "treatment":
            return np.eye(1, self.levels, self.position).ravel()
        values: Floats = contrasts(self.coding, self.levels)[self.position]
        return values

    def node(self, codes: sympy.Expr) -> sympy.Expr:
        return Coded(codes, CODINGS.index(self.coding), self.position, self.levels)

    @staticmethod
    def of(slot: int, node: sympy.Expr) -> "Cell":
        coding, position, levels = map(int, node.args[1:])
        return Cell(slot, CODINGS[coding], position, levels)


def _coded(codes: Any, coding: float, position: float, levels: float) -> Any:
    if not coding:
        return (codes == int(position)).astype(float)
    return contrasts(CODINGS[int(coding)], int(levels))[int(position)].take(codes)


# Only a model knows the levels, so it is the model that writes this node as plain SymPy.
Coded: Any = opaque("coded", sympy.Function("coded"), _coded, lambda *_: [0, 0, 0, 0])


def level_name(level: Any) -> str:
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)


@register_term("C", "factor", "as.factor")
class Factor(Term):
    """The compiler learns the levels, and decides in each term whether the first is kept."""

    def __init__(self, g: sympy.Expr, coding: Any = "treatment", *, ref: Any = None) -> None:
        self.inputs = (g,)
        self.coding = one_of(coding, "coding", CODINGS)
        self.ref = ref
        if isinstance(ref, sympy.Basic | list):
            raise ValueError('ref is one level, such as "control" or 6.')
        if ref is not None and self.coding != "treatment":
            raise ValueError('ref belongs to coding="treatment".')

    def cells(self, slot: int, levels: Sequence[Any], full: bool) -> list[tuple[str, Cell]]:
        """The columns with their labels: one for each level if `full`, and otherwise one fewer."""
        names, count = list(map(level_name, levels)), len(levels)
        if self.coding == "treatment" or full:
            reference = self._reference(levels, names)
            kept = [i for i in range(count) if full or i != reference]
            return [(names[i], Cell(slot, "treatment", i, count)) for i in kept]
        labels = {
            "sum": [f"sum.{name}" for name in names[:-1]],
            "helmert": [f"helmert.{name}" for name in names[1:]],
            "poly": [*_TRENDS, *(f"^{k}" for k in range(4, count))][: count - 1],
        }[self.coding]
        return [(label, Cell(slot, self.coding, i, count)) for i, label in enumerate(labels)]

    def _reference(self, levels: Sequence[Any], names: Sequence[str]) -> int:
        if self.ref is None:
            return 0
        if self.ref in levels:
            return levels.index(self.ref)
        if level_name(self.ref) in names:
            return names.index(level_name(self.ref))
        raise ValueError(f"{self.ref!r} is not among the levels, which are {listed(names, 20)}.")


@register_term("relevel")
class Relevel(Factor):
    def __init__(self, g: sympy.Expr, ref: Any) -> None:
        super().__init__(g, ref=ref)

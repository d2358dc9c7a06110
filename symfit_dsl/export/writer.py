"""Writing fitted coefficients into a model's expressions.

All the columns of one spline become one `Piecewise`, and so do all the levels of one factor.
Polynomials are in plain powers unless those would lose digits, and then about their centre.
"""

import collections
import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import sympy

from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.coding import Column
from symfit_dsl.compiler.curve import Part
from symfit_dsl.compiler.fitted import functions_of
from symfit_dsl.compiler.layout import Form
from symfit_dsl.compiler.plain import ALL_DIGITS, ModelPlain, product, total
from symfit_dsl.compiler.symbols import Substitution, parts, stored, symbol
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.export.approximation import pieces_of
from symfit_dsl.terms.basis import Basis
from symfit_dsl.terms.fitted import Fitted

Operator: TypeAlias = Callable[[sympy.Expr], sympy.Expr]

_HARMLESS_CANCELLATION = 100


class Writer(ModelPlain):
    """`at` fixes factors, by slot, at the level with that code."""

    def __init__(
        self, solution: Solution, expand: bool, at: Mapping[int, int] | None = None
    ) -> None:
        super().__init__(solution.model.layout, solution.model.state, expand=expand)
        self.at = at or {}
        self.form, self.coefficients = _chosen_form(solution, expand)
        for slot, code in self.at.items():
            self._fix(slot, code)
        self.parts = {part.symbol: part for curve in self.form.curves for part in curve.parts}

    def _fix(self, slot: int, code: int) -> None:
        """Where a fixed factor's column is also used in arithmetic."""
        plan = self.layout.plan
        if (source := plan.sources[slot].value).is_Symbol:
            labelled = plan.scope.is_labelled(source)
            self.done[source] = self.level(code if labelled else self.layout.levels[slot][code])
            for test in (test for test in plan.scope.level_tests if test.variable.slot == slot):
                self.done[symbol("s", test.slot)] = self.level(int(self.state[test.slot]))

    def _convert(self, node: Any) -> Any:
        return total(self.right_side(node)) if node in self.parts else super()._convert(node)

    def right_side(
        self,
        outer: sympy.Expr,
        operator: Operator | None = None,
        along: Collection[sympy.Symbol] = (),
    ) -> list[sympy.Expr]:
        """The terms of an expression in the parameters, after a linear `operator` on it."""
        if outer in self.parts:
            return self._terms(self.parts[outer], operator or (lambda value: value))
        if operator is None:
            return [self(outer)]
        written = {}
        for named, part in self.parts.items():
            if not set(parts(part.offset, *(column.numeric for column in part.columns))).isdisjoint(
                along
            ):
                terms = (
                    sympy.Float(weight, ALL_DIGITS) * column.value
                    for column, weight in self._weighted(part)
                )
                written[named] = sympy.Add(part.offset, *terms)
        return [self(operator(Substitution(written)(outer)))]

    def _weighted(self, part: Part) -> Iterator[tuple[Column, float]]:
        for column, weight in zip(part.columns, self.coefficients[part.span].tolist(), strict=True):
            for cell in column.cells:
                weight *= cell.by_level()[self.at[cell.slot]] if cell.slot in self.at else 1.0
            yield (
                column._replace(cells=tuple(c for c in column.cells if c.slot not in self.at)),
                weight,
            )

    def _terms(self, part: Part, operator: Operator) -> list[sympy.Expr]:
        images, weighted = functools.cache(operator), []
        for column, weight in self._weighted(part):
            image = images(column.numeric)
            for term in sympy.Add.make_args(image) if image != column.numeric else [image]:
                number, rest = term.as_coeff_Mul()
                weighted.append((column._replace(numeric=rest), weight * float(number)))
        terms = [*self._gathered(weighted), self(operator(part.offset))]
        return [term for term in terms if term != 0]

    def _gathered(self, weighted: Sequence[tuple[Column, float]]) -> list[sympy.Expr]:
        """Columns that differ only in the member of a basis, or in a level, make one term."""
        families: dict[Any, list[tuple[Any, Column, float]]] = collections.defaultdict(list)
        for column, weight in weighted:
            factors = sympy.Mul.make_args(column.numeric)
            member: Any = next((factor for factor in factors if isinstance(factor, Basis)), None)
            family: Any
            if member is not None:
                rest = column._replace(numeric=column.numeric / member)
                family = type(member), member.args[:4]
            elif column.cells:
                member, rest = column.cells[-1], column._replace(cells=column.cells[:-1])
                family = member.slot
            else:
                rest, family = column, None
            families[family, rest.numeric, rest.cells].append((member, rest, weight))
        terms = []
        for entries in families.values():
            members, (rest, *_), weights = zip(*entries, strict=True)
            if any(weights):
                terms += [
                    product(value, self(rest.value))
                    for value in self.combined(members, weights, rest)
                ]
        return terms

    def combined(
        self, members: Sequence[Any], weights: Sequence[float], rest: Column
    ) -> list[sympy.Expr]:
        if members[0] is None:
            return [self.number(sum(weights))]
        if isinstance(members[0], Basis):
            return [self.pieces(members, weights)]
        values = np.zeros(members[0].levels)
        for cell, weight in zip(members, weights, strict=True):
            if cell.coding == "treatment":
                values[cell.position] += weight
            else:
                values += weight * cell.by_level()
        return [self.by_level(members[0].slot, list(map(self.number, values)))]


class ClosedWriter(Writer):
    """Writes out fitted functions too, which between them are within the `tolerance`."""

    def __init__(self, solution: Solution, tolerance: float | None, *options: Any) -> None:
        super().__init__(solution, *options)
        count = max(len(functions_of(solution.model)), 1)
        self._tolerance = None if tolerance is None else tolerance / count

    def function(self, node: Fitted) -> sympy.Expr:
        arrays, orders, *inputs = node.args
        shape = node.shaped([stored(self.state, array) for array in arrays])
        breaks, points, taylor = pieces_of(shape, node.label, len(inputs), self._tolerance)
        taylor = np.asarray(np.polynomial.polynomial.polyder(taylor, int(orders[0]), axis=1))
        return self.piecewise(self(inputs[0]), breaks, points, taylor, closed_right=False)


def _chosen_form(solution: Solution, expand: bool) -> tuple[Form, Floats]:
    plain = solution.model.layout.plain, np.nan_to_num(solution.params)
    return (
        plain
        if expand or _cancellation(solution) < _HARMLESS_CANCELLATION
        else (solution.form, solution.working)
    )


def _cancellation(solution: Solution) -> float:
    """How much larger a predictor's summands are in plain powers than about the centres.

    Plain powers add the summands of T·α to their lower columns, each of which then has to cancel.
    Those that fall on an uncentred column, such as the intercept, are as large as any.
    """
    if not solution.form.conversion.entries:
        return 1.0
    scales, working = solution.column_sizes, np.abs(solution.working)
    return float(((abs(solution.conversion) @ working) @ scales) / max(working @ scales, 1e-300))

"""A model in scores: terms in t1, t2 …, where each score is a learned sum of other terms' columns.

Two ordinary models make it. The `outer` one is the user's formula, and the `inner` one was learned
on a table of the scores. The inner one's terms, with each score written out in the outer one's
working columns, make a plan like any other, so that it predicts, differentiates and exports.

The state is the outer model's, then each score's mean and weights, then the inner model's.
"""

import copy
import functools
from typing import Any

import numpy as np
import sympy

from symfit_dsl.arrays import Floats
from symfit_dsl.blocks import each_block
from symfit_dsl.compiler.layout import Layout
from symfit_dsl.compiler.learning import layout_of
from symfit_dsl.compiler.model import Model
from symfit_dsl.compiler.plan import Plan
from symfit_dsl.compiler.records import Effect, Quantity
from symfit_dsl.compiler.symbols import Substitution, position, symbol, symbols_in
from symfit_dsl.data.rows import Rows
from symfit_dsl.terms.elementary import Shifted


def score_names(count: int) -> list[str]:
    return [f"t{a + 1}" for a in range(count)]


def projected(model: Model, projection: Floats, rows: Rows) -> Floats:
    """The first response's working columns times the projection."""
    curve, zeros = model.layout.working.curves[0], np.zeros(len(projection))
    scores = np.empty((rows.count, projection.shape[1]))
    curve.compile()

    def compute(block: slice) -> None:
        scores[block] = curve.projected(rows, block, model.state, zeros, projection)

    each_block(compute, rows.count, curve.width)
    return scores


class ScoredModel(Model):
    """`projection` has a row for each of the outer model's working columns, and a column for each
    score."""

    def __init__(self, outer: Model, inner: Model, projection: Floats) -> None:
        self.outer, self.inner, self.projection = outer, inner, projection
        plan, written = _plan(outer.layout, inner.plan, projection.shape[1])
        layout = layout_of(plan, inner.learned.shapes, outer.learned.levels)
        first = plan.scope.state_count
        centres = {
            written(_moved(base, first)): inner.state[slot]
            for base, slot in inner.layout.centres.items()
        }
        own = inner.state[: inner.layout.state_count], [centres[base] for base in layout.centres]
        free = plan.predictors[0].intercept
        by_score = np.column_stack([-projection[0] * free, projection[free:].T])
        state = np.concatenate([outer.state, by_score, *own], axis=None)
        super().__init__(plan, outer.learned._replace(shapes=inner.learned.shapes, state=state))

    def __reduce__(self) -> tuple[Any, ...]:
        return ScoredModel, (self.outer, self.inner, self.projection)

    @property
    def scores(self) -> dict[sympy.Expr, str]:
        """Each score's expression, with its name."""
        _, written = _plan(self.outer.layout, self.inner.plan, self.projection.shape[1])
        return {written(symbol("v", v.slot)): v.name for v in self.inner.plan.inputs}

    def slopes(self, rows: Rows, coefficients: Floats, dropped: frozenset[int] | None) -> Floats:
        """By continuous input, response and row. The chain rule is applied to numbers, since in
        SymPy it would write out each score again for every input."""
        curve, inner = self.outer.layout.working.curves[0], self.inner
        by_input = [curve.slope(variable.slot) for variable, _ in self.continuous]
        of_offset, *of_scores = (
            curve.evaluate(by_input, rows, self.outer.state, weights)
            for weights in (0 * self.projection[:, 0], *self.projection.T)
        )
        scores = projected(self.outer, self.projection, rows)
        at = inner.rows_at(dict(zip(inner.plan.inputs, scores.T, strict=True)))
        by_score = [
            each.evaluate(
                [each.slope(v.slot) for v in inner.plan.inputs], at, inner.state, coefficients
            )
            for each in inner.layout.without(dropped).curves
        ]
        chained = np.einsum("kar,air->ikr", np.array(by_score), np.array(of_scores) - of_offset)
        return np.asarray(chained + of_offset[:, None])


def _moved(expression: sympy.Expr, by: int) -> sympy.Expr:
    """With each learned number that many places later in the state."""
    later = {named: symbol("s", position(named) + by) for named in symbols_in("s", expression)}
    return Substitution(later)(expression)


@functools.lru_cache(maxsize=16)
def _plan(outer: Layout, inner: Plan, count: int) -> tuple[Plan, Substitution]:
    """The plan, and what writes an expression of the inner model as one of that plan."""
    part, has_intercept = outer.working.curves[0].parts[0], outer.plan.predictors[0].intercept
    columns = [column.value for column in part.columns[has_intercept:]]
    first, scores = outer.state_count + len(outer.centres), {}
    for name in score_names(count):
        weighted = (symbol("s", j) * column for j, column in enumerate(columns, first + 1))
        # SymPy keeps this whole, as it would a symbol, so both models get the same columns.
        scores[name] = Shifted(sympy.Add(*weighted), symbol("s", first))
        first += 1 + len(columns)
    written = Substitution({symbol("v", v.slot): scores[v.name] for v in inner.inputs})

    def rewritten(effect: Effect) -> Effect:
        atoms = (
            a._replace(value=written(a.value)) if isinstance(a, Quantity) else a
            for a in effect.atoms
        )
        return effect._replace(atoms=tuple(atoms))

    plan = copy.copy(outer.plan)
    plan.user_defined_names = (*plan.user_defined_names, *inner.user_defined_names)
    plan.scope = copy.copy(plan.scope)
    plan.scope.state_count = first
    effects = tuple(map(rewritten, inner.predictors[0].effects))
    plan.predictors = [predictor._replace(effects=effects) for predictor in plan.predictors]
    plan.bases = [basis._replace(term=copy.copy(basis.term)) for basis in inner.bases]
    for basis in plan.bases:
        basis.term.inputs = tuple(map(written, basis.term.inputs))
    return plan, written

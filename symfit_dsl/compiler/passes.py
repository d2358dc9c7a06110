"""The passes over a large table that learning takes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy

from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.blame import values_of
from symfit_dsl.compiler.kernels import evaluate
from symfit_dsl.compiler.plan import Plan, restore_plan
from symfit_dsl.compiler.records import Source
from symfit_dsl.compiler.symbols import position
from symfit_dsl.data.batches import Batches
from symfit_dsl.data.digest import UNUSABLE, Chooser, Digest, digest_of
from symfit_dsl.data.large import LargeTable
from symfit_dsl.data.rows import Rows
from symfit_dsl.data.table import Table
from symfit_dsl.data.variables import Seen, replay_variables
from symfit_dsl.errors import DataError, listed
from symfit_dsl.terms.batched import Batched


class Passes(NamedTuple):
    """The `batches` of the table, with the `digest` that the `chooser` made of them."""

    plan: Plan
    table: LargeTable
    batches: Batches
    digest: Digest
    chooser: Chooser

    def inputs(
        self, expressions: Sequence[sympy.Expr], seen: Sequence[Seen], some: Rows, state: Floats
    ) -> list[Any]:
        """The expressions as batched columns. `some` are the digest's rows."""
        plan = functools.partial(restore_plan, self.plan.roles.request, dict(self.plan.scope.kinds))
        batches = self.batches.map(functools.partial(_values, plan, expressions, seen, state))
        samples = evaluate(tuple(expressions), some.inputs, state, some.count)
        count = self.digest.usable
        return [Batched(batches, i, count, x[np.isfinite(x)]) for i, x in enumerate(samples)]

    def gathered(self, inputs: Sequence[Batched], term: str) -> list[Floats]:
        self.table.require_room(len(inputs), term)
        parts = list(inputs[0].batches) if inputs else []
        return [np.concatenate(each) for each in zip(*parts, strict=True)]

    def levels(self, source: Source, x: Batched) -> Floats:
        """The distinct values of an expression that serves as a factor."""
        limits, place = self.plan.limits, source.node.place

        def distinct(*parts: Floats) -> Floats:
            limits.check("columns", len(values := np.unique(np.concatenate(parts))), place)
            return values

        return np.asarray(x.fold(distinct, distinct))


def chooser_for(plan: Plan) -> Chooser:
    coded = {position(source.value) for source in plan.sources.values() if source.value.is_Symbol}
    return Chooser(plan.variables, coded, plan.limits.columns)


def first_pass(plan: Plan, table: LargeTable, batches: Batches, refuse: bool) -> Passes:
    digest, chooser = digest_of(batches, table.height, chooser_for(plan), refuse)
    if digest is None:
        names = listed(variable.name for variable in plan.variables)
        cause = f": each lacks a value of one of {names}, or a weight" * bool(table.height)
        raise DataError(f"The table has no usable rows{cause}.")
    return Passes(plan, table, batches, digest, chooser)


def _values(
    restored: Callable[[], Plan],
    expressions: Sequence[sympy.Expr],
    seen: Sequence[Seen],
    state: Floats,
    batch: Table,
) -> list[Floats] | None:
    plan = restored()  # a plan itself cannot be sent to a worker
    unusable = batch.column(UNUSABLE).values > 0 if UNUSABLE in batch else None
    variables = list(zip(plan.variables, seen, strict=True))
    rows, _ = replay_variables(batch, variables, plan.scope.input_count, False, unusable)
    return values_of(plan, expressions, rows, state) if rows.count else None

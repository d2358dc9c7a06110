"""`weights` or `sigma`, in any of their forms, for one batch of a large table at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.model import Model, build_in_batches
from symfit_dsl.compiler.plan import Plan, plan_for
from symfit_dsl.compiler.roles import Request
from symfit_dsl.data.large import LargeTable
from symfit_dsl.data.rows import in_whole
from symfit_dsl.data.table import Table, is_single
from symfit_dsl.estimate.sample import expression_values, option_values, weights_by_response
from symfit_dsl.limits import Limits


class Weighing:
    """`columns` are those that it reads, and `variables` those of its expressions."""

    def __init__(self, option: str, given: Any, table: LargeTable, limits: Limits) -> None:
        self.option, self._limits = option, limits
        self._keys = list(given) if isinstance(given, Mapping) and given else None
        entries = [given[key] for key in self._keys] if self._keys else [given] * bool(option)
        self._entries = [self._settled(entry, table) for entry in entries]
        plans = [entry for entry in self._entries if isinstance(entry, Plan)]
        self.variables = [variable for plan in plans for variable in plan.variables]
        named = (entry for entry in self._entries if isinstance(entry, str))
        self.columns = (*named, *(column for plan in plans for column in plan.roles.columns))

    def _settled(self, entry: Any, table: LargeTable) -> Any:
        if isinstance(entry, str) and entry not in table:
            return plan_for(Request(entry, table.names, self._limits, is_expression=True), table)
        if is_single(entry):
            return entry
        return option_values(entry, self.option, table, self._limits)[0].copy()

    def learn(self, table: LargeTable) -> None:
        """An expression may hold levels, dates or a centre, which come from all the rows."""
        for i, plan in enumerate(self._entries):
            if isinstance(plan, Plan):
                batches = table.batches([], plan.variables)
                self._entries[i] = build_in_batches(plan, table, batches, "drop")[0]

    def of(self, batch: Table) -> Floats:
        own = [self._in_batch(entry, batch) for entry in self._entries]
        given = dict(zip(self._keys, own, strict=True)) if self._keys else own[0]
        return weights_by_response(given, self.option, batch, self._limits)[0]

    @staticmethod
    def _in_batch(entry: Any, batch: Table) -> Any:
        if isinstance(entry, Model):
            return expression_values(entry, entry.read(batch, strict=False)[0])
        return entry if is_single(entry) else entry[in_whole(np.arange(batch.height))]

"""Naming the subexpressions of a value that would be too long or too deeply nested inline."""

import collections
import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any

import sympy

from symfit_dsl.export.code import tree
from symfit_dsl.export.code.sharing import inline_size
from symfit_dsl.export.code.sql.extended import ONE, ZERO

_MAX_INLINE_SIZE = 2000  # nodes
_MIN_SIZE_RATIO = 10  # of the inline form to the named form, for naming to be worth a subquery
_MIN_SHARED_SIZE = 8
Stage = dict[sympy.Symbol, sympy.Basic]


class NamedSubexpressions:
    """Each of `stages` defines names in terms of the earlier ones, and `result` uses them all.

    A database computes every name whichever branch is taken, so only conditions and `safe_values`
    are named. The first stage is `inputs`, which replaces invalid inputs with NULL.
    """

    def __init__(
        self,
        value: sympy.Basic,
        inputs: Mapping[sympy.Symbol, sympy.Basic],
        safe_values: Collection[sympy.Basic],
        get_nesting_cost: Callable[[sympy.Basic, int], int],
        max_nesting: int,
    ) -> None:
        self._value, self._inputs, self._safe_values = value, inputs, safe_values
        self._max_nesting = max_nesting
        self._get_nesting_cost = get_nesting_cost
        self._measure_nesting = functools.cache(self._compute_nesting)
        self.stages: list[Stage] = []
        self._stage_counts: dict[sympy.Basic, int] = {}  # the stages that a rewritten node needs
        self._rewritten: dict[sympy.Basic, sympy.Basic] = {}
        self._use_counts: collections.Counter[sympy.Basic] = collections.Counter()
        self._count_uses(value)
        self.result = self._rewrite_operands(value)

    def is_worthwhile(self) -> bool:
        """Return whether the inline form is too deeply nested, or far longer than this one."""
        definitions = [value for stage in self.stages for value in stage.values()]
        max_size = max(_MAX_INLINE_SIZE, _MIN_SIZE_RATIO * inline_size([*definitions, self.result]))
        is_too_deep = self._measure_nesting(self._value) > self._max_nesting
        return is_too_deep or inline_size([self._value]) > max_size

    def _compute_nesting(self, node: sympy.Basic) -> int:
        depths = (
            self._get_nesting_cost(node, index) + self._measure_nesting(operand)
            for index, operand in enumerate(node.args)
        )
        return max(depths, default=0)

    def _count_uses(self, node: sympy.Basic) -> None:
        self._use_counts[node] += 1
        if self._use_counts[node] == 1:
            for operand in node.args:
                self._count_uses(operand)

    def _rewrite_operands(self, node: Any) -> Any:
        if not node.args or isinstance(node, tree.Among):
            return node
        operands = [self._rewrite_node(operand) for operand in node.args]
        rewritten = node.func(*operands)
        self._stage_counts[rewritten] = max(self._stage_counts.get(x, 0) for x in operands)
        return rewritten

    def _rewrite_node(self, node: Any) -> Any:
        if node not in self._rewritten:
            rewritten = self._rewrite_operands(node)
            stage_index = self._stage_counts.get(rewritten, 0)
            if node in self._inputs:
                rewritten = self._define_name(self._inputs[node], 0)
            elif isinstance(node, tree.Condition) and self._needs_name(node, rewritten):
                name = self._define_name(tree.Choice(rewritten, ONE, ZERO), stage_index)
                rewritten = tree.compare(name, "==", ONE)
                self._stage_counts[rewritten] = stage_index + 1
            elif node in self._safe_values and self._needs_name(node, rewritten):
                rewritten = self._define_name(rewritten, stage_index)
            self._rewritten[node] = rewritten
        return self._rewritten[node]

    def _needs_name(self, node: sympy.Basic, rewritten: sympy.Basic) -> bool:
        # Half of the limit is left for the guard around a node, which may not be named on its own.
        return self._measure_nesting(rewritten) > self._max_nesting // 2 or (
            self._use_counts[node] > 1 and inline_size([rewritten]) >= _MIN_SHARED_SIZE
        )

    def _define_name(self, value: sympy.Basic, stage_index: int) -> sympy.Dummy:
        if stage_index == len(self.stages):
            self.stages.append({})
        name = sympy.Dummy()
        self.stages[stage_index][name] = value
        self._stage_counts[name] = stage_index + 1
        return name

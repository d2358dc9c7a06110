"""Cutting expressions into statements. SymPy's own `cse` would evaluate them."""

import collections
import functools
from collections.abc import Collection, Sequence

import sympy

from symfit_dsl.export.code import tree

_MOST_TERMS = 12
_SMALLEST_SHARED = 5
_LARGEST_INLINE = 80


def inline_size(values: Sequence[sympy.Basic]) -> int:
    """Without local variables, repeated parts are written out, and can grow exponentially."""

    @functools.cache
    def size(node: sympy.Basic) -> int:
        return 1 + sum(map(size, node.args))

    return sum(map(size, values))


def grouped(terms: Sequence[sympy.Basic]) -> list[sympy.Basic]:
    """The terms of a long sum as partial sums, since parsers limit how deep an expression is."""
    starts = range(0, len(terms), _MOST_TERMS)
    return [tree.joined(tree.Total, *terms[start : start + _MOST_TERMS]) for start in starts]


class Statements:
    """`locals` has each choice and each repeated or long part, in the order of computing. It also
    has the parts in `named`.

    All are computed whichever branch is taken, so no operation may throw.
    """

    def __init__(self, values: Sequence[sympy.Basic], named: Collection[sympy.Basic] = ()) -> None:
        self.locals: dict[sympy.Dummy, sympy.Basic] = {}
        self._named = named
        self._uses: collections.Counter[sympy.Basic] = collections.Counter()
        self._done: dict[sympy.Basic, sympy.Basic] = {}
        for value in values:
            self._count(value)
        self.results = [self._rebuilt(value) for value in values]

    def _count(self, node: sympy.Basic) -> None:
        self._uses[node] += 1
        if self._uses[node] == 1:
            for part in node.args:
                self._count(part)

    def _rebuilt(self, node: sympy.Basic) -> sympy.Basic:
        parts = [self._part(part) for part in node.args]
        while isinstance(node, tree.Total) and len(parts) > _MOST_TERMS:
            parts = [self._local(group) for group in grouped(parts)]
        return node.func(*parts) if parts else node

    def _part(self, node: sympy.Basic) -> sympy.Basic:
        if node not in self._done:
            rebuilt = self._rebuilt(node)
            self._done[node] = self._local(rebuilt) if self._is_named(node, rebuilt) else rebuilt
        return self._done[node]

    def _is_named(self, node: sympy.Basic, rebuilt: sympy.Basic) -> bool:
        if isinstance(node, tree.Condition | tree.Divisor | tree.Negative):
            return False
        if node in self._named:
            return True
        size = sum(1 for _ in sympy.preorder_traversal(rebuilt))
        is_costly = isinstance(node, tree.Call) or size >= _SMALLEST_SHARED
        is_shared = is_costly and self._uses[node] > 1
        return isinstance(node, tree.Choice) or is_shared or size > _LARGEST_INLINE

    def _local(self, value: sympy.Basic) -> sympy.Dummy:
        name = sympy.Dummy()
        self.locals[name] = value
        return name

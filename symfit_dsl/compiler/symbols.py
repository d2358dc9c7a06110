"""The compiler's own symbols, and walks over expressions that visit shared parts once.

Users' names never reach SymPy or generated code. A symbol is a letter and a position: `v` for an
input array, `s` for a learned number, `q` for a parameter and `p` for a coefficient.
"""

from collections.abc import Iterator, Mapping

import sympy

from symfit_dsl.arrays import Floats


class Vector(sympy.Tuple):
    """A Tuple that remembers its hash, since every column of a spline holds all of its knots."""

    __hash__ = sympy.Basic.__hash__


class Stored(sympy.Tuple):
    """`Stored(start, stop)`: a learned array that is too long to have a symbol for each entry."""

    @property
    def span(self) -> slice:
        return slice(*map(int, self.args))


def stored(state: Floats, node: sympy.Tuple) -> Floats:
    """The learned array that a `Vector` or `Stored` stands for."""
    return state[node.span] if isinstance(node, Stored) else state[list(map(position, node))]


def symbol(letter: str, position: int) -> sympy.Symbol:
    return sympy.Symbol(f"{letter}{position}", real=True)


def position(named: sympy.Symbol) -> int:
    return int(named.name[1:])


def parts(*expressions: sympy.Basic) -> Iterator[sympy.Basic]:
    """Every distinct subexpression."""
    seen, pending = set(expressions), list(dict.fromkeys(expressions))
    while pending:
        yield (part := pending.pop())
        for argument in part.args:
            if argument not in seen:
                seen.add(argument)
                pending.append(argument)


def symbols_in(letter: str, *expressions: sympy.Basic) -> list[sympy.Symbol]:
    found = (part for part in parts(*expressions) if part.is_Symbol and part.name[0] == letter)
    return sorted(found, key=position)


class Substitution:
    """Replaces subexpressions, remembering its work from one call to the next."""

    def __init__(self, replacements: Mapping[sympy.Basic, sympy.Basic]) -> None:
        self._done = dict(replacements)

    def __call__(self, expression: sympy.Basic) -> sympy.Basic:
        if expression not in self._done:
            arguments = tuple(map(self, expression.args))
            changed = arguments != expression.args
            self._done[expression] = expression.func(*arguments) if changed else expression
        return self._done[expression]

"""The sizes that a formula leaves to cross-validation, as in poly(x, "cv"), and filling them in."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from symfit_dsl.errors import Place
from symfit_dsl.language.formula import Formula, parse
from symfit_dsl.language.syntax import Call, Name, Node, Text
from symfit_dsl.limits import Limits

_COUNTS = (*range(1, 13), 14, 16, 19, 22, 26, 31, 37, 44, 52, 62, 75, 90, 110, 135, 165, 200)
_DEGREES = tuple(range(1, 21))
_Options: TypeAlias = dict[str, tuple[int | None, tuple[int, ...]]]
_KNOTS: _Options = {"knots": (1, (0, *_COUNTS)), "degree": (2, _DEGREES[:5])}

# For each term: option → its place among the arguments, if it has one, and the sizes to try.
_SIZES: dict[str, _Options] = {
    "poly": {"degree": (-1, _DEGREES)},
    "polym": {"degree": (-1, _DEGREES)},
    "spline": _KNOTS,
    "piecewise": _KNOTS | {"degree": (2, (0, *_DEGREES[:5]))},
    "step": {"knots": (1, _COUNTS)},
    "bs": {"df": (1, _COUNTS), "degree": (3, _DEGREES[:5])},
    "ns": {"df": (1, _COUNTS)},
    "fourier": {"order": (1, _COUNTS)},
    "rbf": {"centers": (None, _COUNTS)},
}


class Blank(NamedTuple):
    """One size to choose. Calls that are written alike share it, so it may have several places."""

    name: str
    sizes: tuple[int, ...]
    places: tuple[Place, ...]


@functools.lru_cache(maxsize=256)
def blanks_in(text: str, limits: Limits) -> tuple[Blank, ...]:
    found: dict[str, Blank] = {}
    for key, blank in _blanks(parse(text, limits=limits)):
        places = {*blank.places, *found.get(key, blank).places}
        found[key] = blank._replace(places=tuple(places))
    return tuple(found.values())


def _blanks(formula: Formula) -> Iterator[tuple[str, Blank]]:
    definitions = {
        statement.left.name: statement.right
        for statement in formula.statements[1:]
        if statement.operator == "=" and isinstance(statement.left, Name)
    }
    for call in formula.walk():
        if not isinstance(call, Call) or not call.arguments:
            continue
        for option, (index, sizes) in _SIZES.get(call.function, {}).items():
            written = _argument(call, option, index)
            value = definitions.get(written.name) if isinstance(written, Name) else written
            if isinstance(value, Text) and value.value == "cv":
                key = f"{option} {call}" if value is written else str(written)
                name = f"{option} of {call.function}({call.arguments[0]})"
                yield key, Blank(name, sizes, (value.place,))


def _argument(call: Call, option: str, index: int | None) -> Node | None:
    by_place = index is not None and index < len(call.arguments) and option not in call.options
    return call.arguments[index or 0] if by_place else call.options.get(option)


def filled(text: str, blanks: Sequence[Blank], sizes: Sequence[int], padded: bool = False) -> str:
    """The text with these sizes written in. If `padded`, all else stays in its place."""
    changes = [(place, size) for b, size in zip(blanks, sizes, strict=True) for place in b.places]
    for (_, start, end), size in sorted(changes, reverse=True):
        text = text[:start] + str(size).ljust(padded * (end - start)) + text[end:]
    return text

"""Identifiers, comments and line breaks."""

import itertools
import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterable

BREAK = "\0"  # a space where a line may end; no literal holds it
WIDTH = 96
_LONGEST_NAME = 30


class Identifiers:
    """Hands out distinct ASCII names. `fold` gives the form in which the language compares them."""

    def __init__(self, taken: Iterable[str], fold: Callable[[str], str]) -> None:
        self._taken, self._fold = set(map(fold, taken)), fold

    def new(self, wanted: str) -> str:
        stem = to_identifier(wanted)
        names = itertools.chain([stem, f"{stem}_"], (f"{stem}_{i}" for i in itertools.count(2)))
        name = next(name for name in names if self._fold(name) not in self._taken)
        self._taken.add(self._fold(name))
        return name


def to_identifier(name: str) -> str:
    letters = "".join(map(_in_ascii, unicodedata.normalize("NFKD", name)))
    stem = "_".join(re.findall("[A-Za-z0-9]+", letters))[:_LONGEST_NAME].rstrip("_")
    return stem if stem[:1].isalpha() else f"x{stem}"


def _in_ascii(character: str) -> str:
    return "" if unicodedata.combining(character) else greek_name(character) or character


def greek_name(text: str) -> str | None:
    """Such as "theta" or "Omega", if the text is one Greek letter."""
    described = unicodedata.name(text, "") if len(text) == 1 else ""
    if match := re.fullmatch(r"GREEK (\w+) LETTER (\w+)", described.replace("LAMDA", "LAMBDA")):
        return match[2].title() if match[1] == "CAPITAL" else match[2].lower()
    return None


def printable(text: str) -> str:
    """On one line, with escapes for whatever some language might take for a line's end."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def commented(notes: Iterable[str], mark: str) -> list[str]:
    lines = (
        line
        for note in notes
        for line in textwrap.wrap(printable(note), WIDTH - 4, subsequent_indent="    ")
    )
    # In C, a backslash or its trigraph would join the next line to the comment.
    return [f"{mark} {line}" + " ." * line.endswith(("\\", "??/")) for line in lines]


def wrapped(line: str, continuation: str = "") -> list[str]:
    """Lines that end at a `BREAK`, within as few brackets as leaves them reasonably full."""
    indent = " " * (len(line) - len(line.lstrip(" ")) + 4)
    lines = []
    while len(line) > WIDTH and BREAK in line:
        places = [i for i, character in enumerate(line[:WIDTH]) if character == BREAK]
        places = [i for i in places if i > WIDTH // 4] or places or [line.index(BREAK)]
        end = min(reversed(places), key=lambda i: _reluctance(line[:i]))
        lines.append(line[:end] + continuation)
        line = indent + line[end + 1 :]
    return [each.replace(BREAK, " ") for each in [*lines, line]]


def _reluctance(head: str) -> tuple[int, bool, bool]:
    return head.count("(") - head.count(")"), head.endswith(("*", "/")), head.endswith(("+", "-"))


def pieces(text: str, is_plain: Callable[[str], bool], longest: int) -> list[str | int]:
    """Short runs of characters that a literal may hold, and the code of each other character."""
    found: list[str | int] = []
    for plain, characters in itertools.groupby(text, is_plain):
        run = "".join(characters)
        if plain:
            found += (run[i : i + longest] for i in range(0, len(run), longest))
        else:
            found += map(ord, run)
    return found or [""]

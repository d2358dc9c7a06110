"""The errors that the library raises, and how they point into a formula."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

_SHOWN_LINES = 12
_SHOWN_WIDTH = 200


class Place(NamedTuple):
    """A stretch of a formula's text."""

    text: str
    start: int
    end: int

    def through(self, other: "Place") -> "Place":
        return Place(self.text, self.start, other.end)

    def underlined(self) -> str:
        """The formula with carets under this stretch; of a long one, only the part nearby."""
        lines = self.text.replace("\t", " ").split("\n")
        row = self.text.count("\n", 0, self.start)
        column = self.start - self.text.rfind("\n", 0, self.start) - 1
        cut = max(0, column - _SHOWN_WIDTH // 2) if len(lines[row]) > _SHOWN_WIDTH else 0
        shown = [line[:_SHOWN_WIDTH] for line in lines]
        shown[row] = lines[row][cut : cut + _SHOWN_WIDTH]
        width = max(1, min(self.end - self.start, len(shown[row]) - column + cut))
        shown[row] += "\n    " + " " * (column - cut) + "^" * width
        nearby = shown[max(0, row - _SHOWN_LINES) : row + _SHOWN_LINES]
        return "\n".join("    " + line for line in nearby)


class SymfitError(Exception):
    """The root of every error. `span` is (start, end) in the formula, where it has a place."""

    def __init__(self, message: str, place: Place | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.place = place

    @property
    def span(self) -> tuple[int, int] | None:
        return (self.place.start, self.place.end) if self.place else None

    def __str__(self) -> str:
        return f"{self.message}\n\n{self.place.underlined()}" if self.place else self.message


class FormulaError(SymfitError):
    """The formula cannot be read, or does not say what its writer is likely to mean."""


class LimitError(FormulaError):
    """The formula is larger than `Limits` allows."""


class DataError(SymfitError):
    """The table lacks a column, or holds a value that the model cannot use. `rows` has the
    positions of all the rows at fault, where the fault lies in some rows only."""

    def __init__(self, message: str, place: Place | None = None, rows: Any = None) -> None:
        super().__init__(message, place)
        self.rows = rows


class OptionError(SymfitError, ValueError):
    """An argument of a call is not one of those allowed."""


class IdentifiabilityError(SymfitError):
    """The data cannot tell some parameters apart. `params` is where a nonlinear fit ended."""

    params: Mapping[str, float] | None = None


class ConvergenceError(SymfitError):
    """No optimum was reached. `params` is the last iterate."""

    def __init__(self, message: str, params: Mapping[str, float] | None = None) -> None:
        super().__init__(message)
        self.params = params


class ExportError(SymfitError):
    """The target cannot express the model."""


class MissingExtraError(SymfitError, ImportError):
    """A feature needs a library that is not installed."""


class ExtrapolationWarning(UserWarning):
    """A prediction was asked for outside the fitted ranges, or far from the fitted rows."""


def listed(items: Iterable[object], most: int = 8) -> str:
    """Items joined by commas, with a count in place of those beyond `most`."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` most resembles, whatever its case, if any is close."""
    folded = {candidate.casefold(): candidate for candidate in known}
    matches = difflib.get_close_matches(name.casefold()[:100], folded, n=1)
    return folded[matches[0]] if matches else None


def suggest(name: str, known: Iterable[str], plural: str) -> str:
    """A sentence that offers the nearest of the known names, or else lists them."""
    known = list(known)
    if match := nearest(name, known):
        return f"Did you mean {match!r}?"
    return f"The {plural} are {listed(known, 20)}." if known else f"There are no {plural}."


def one_of(value: object, option: str, allowed: Iterable[str]) -> str:
    """`value`, once it is known to be an allowed word."""
    if isinstance(value, str) and value in allowed:
        return value
    raise OptionError(f"{option} must be one of {listed(map(repr, allowed), 20)}, not {value!r}.")

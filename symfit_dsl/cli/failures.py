"""Errors and warnings as a person at a shell needs them: a message and an exit code."""

import contextlib
import enum
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from symfit_dsl import errors


class Exit(enum.IntEnum):
    """Python and click use 1 for a crash and for an interruption."""

    USAGE = 2
    FORMULA = 3
    DATA = 4
    NO_FIT = 5
    EXPORT = 6
    MISSING_EXTRA = 7
    SERIOUS_FINDING = 8


_EXITS = {
    errors.OptionError: Exit.USAGE,
    errors.FormulaError: Exit.FORMULA,
    errors.IdentifiabilityError: Exit.NO_FIT,
    errors.ConvergenceError: Exit.NO_FIT,
    errors.ExportError: Exit.EXPORT,
    errors.MissingExtraError: Exit.MISSING_EXTRA,
}
_KEYWORD = re.compile(
    r"\b(aliased|at|back|cov|loss|method|missing|noise|outside|parameters|sigma|start"
    r"|tolerance|weights|what)="
    r"""(?:\[?["']([\w.-]+)["']\]?|\{["'](\w+)["']: ([^,}]+)\})?"""
)


@contextlib.contextmanager
def reported() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            yield
    except errors.SymfitError as error:
        place = f"\n\n{error.place.underlined()}" if error.place else ""
        print(f"Error: {with_flags(error.message)}{place}", file=sys.stderr)
        exits = (code for kind, code in _EXITS.items() if isinstance(error, kind))
        sys.exit(next(exits, Exit.DATA))


def warn(message: str) -> None:
    print(f"Warning: {with_flags(message)}", file=sys.stderr)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    warn(str(message))


def with_flags(message: str) -> str:
    """The library's advice, such as missing="drop", as it is typed here: --missing drop."""

    def flag(match: re.Match[str]) -> str:
        option, word, name, value = match.groups()
        if word or name:
            return f"--{option} {word or f'{name}={value}'}"
        stands_alone = re.match(r"[.,;]?(\s|$)", message[match.end() :])
        return f"--{option}" if stands_alone else f"--{option}="

    return _KEYWORD.sub(flag, message).replace("include_data=True", "--include-data")

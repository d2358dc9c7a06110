"""The one table of names that a formula can call."""

from typing import Any

from symfit_dsl.errors import OptionError

CALLABLE: dict[str, Any] = {}

_BUILT_IN: dict[str, Any] = {}
_replacements = 0


def register(name: str, entry: Any, replace: bool) -> None:
    global _replacements
    if not all(part.isidentifier() for part in name.split(".")):
        raise OptionError(f"{name!r} cannot be called in a formula, since it is not an identifier.")
    if name in CALLABLE:
        if not replace:
            raise OptionError(f"{name!r} is already registered. Pass replace=True to replace it.")
        _replacements += 1
    CALLABLE[name] = entry


def mark_built_in() -> None:
    """Record the entries so far as the library's own."""
    _BUILT_IN.update(CALLABLE)


def is_user_defined(name: str) -> bool:
    """Return whether a user registered `name`, perhaps in place of a built-in."""
    return name in CALLABLE and CALLABLE[name] is not _BUILT_IN.get(name)


def version() -> int:
    """Changes whenever a formula that compiled before might now compile differently."""
    return _replacements

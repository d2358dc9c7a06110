"""Converting the content of a file in an older saved format to the current one."""

from collections.abc import Callable
from typing import Any, TypeAlias

from symfit_dsl.language.formula import parse
from symfit_dsl.limits import Limits

Content: TypeAlias = dict[str, Any]


def _migrate_from_1(content: Content, limits: Limits) -> Content:
    added: Content = {
        "kind": "Solution",
        "shares": None,
        "penalty": None,
        "details": {},
        "notes": (),
    }
    return {**added, **content}


def _migrate_from_2(content: Content, limits: Limits) -> Content:
    """π was an ordinary name, and there was no fingerprint of the registered functions."""
    declared = content["declared"]
    is_column = "π" in dict(content["columns"])
    if "π" in parse(content["formula"], limits=limits).names and not is_column:
        declared = declared | {"parameters": [*declared["parameters"], "π"]}
    return content | {"declared": declared, "fingerprint": None}


_MIGRATIONS: dict[int, Callable[[Content, Limits], Content]] = {
    1: _migrate_from_1,
    2: _migrate_from_2,
}
VERSION = max(_MIGRATIONS) + 1


def migrate_content(content: Content, limits: Limits) -> Content:
    """Return the content as the current format has it."""
    for version in range(content["version"], VERSION):
        content = _MIGRATIONS[version](content, limits)
    return content

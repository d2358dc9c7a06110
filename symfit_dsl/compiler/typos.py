"""Formulas that are valid, but probably do not say what their author meant.

These checks apply when a formula meets a table, and never when a saved or pickled model is
restored. So a stricter check cannot make an existing model unloadable.
"""

import difflib
import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from symfit_dsl.compiler.products import (
    UNBRACKETED_FUNCTIONS,
    find_implicit_product,
    is_paired_with_column,
    split_power,
)
from symfit_dsl.compiler.roles import Roles
from symfit_dsl.data.column import LABELLED
from symfit_dsl.data.table import Table
from symfit_dsl.errors import FormulaError, Place
from symfit_dsl.language.syntax import Call, Chain, Items, Name, Node, Number, quoted_name

_PI_SPELLINGS = re.compile(r"Pi|PI|M_PI|.+\.(pi|Pi|PI)")
_MODULE_ATTRIBUTE = re.compile(r"(np|numpy|math|Math|scipy|sympy|constants)\..+")
_SIGN_OF_NEXT_NUMBER = re.compile(r"\s+[+-]")


class Typo(NamedTuple):
    """A probable mistake. If `numeric_column` is set, it is one only if that column is numeric."""

    message: str
    place: Place
    numeric_column: str | None = None


def check_typos(roles: Roles, table: Table) -> None:
    """Raise a `FormulaError` for the first probable mistake in the formula."""
    for message, place, column in _find_typos(roles, table.index_names):
        if column is None or table.kinds([column])[0] not in (*LABELLED, "boolean"):
            raise FormulaError(message, place)


@functools.lru_cache(maxsize=256)
def _find_typos(roles: Roles, index_names: tuple[str, ...]) -> tuple[Typo, ...]:
    typos = [*_find_binomial_response(roles), *_find_lists_without_commas(roles)]
    used = {*roles.columns, *roles.request.reserved, *roles.request.parameters}
    unused_columns = [column for column in roles.request.columns if column not in used]
    for node in roles.list_undeclared_parameters():
        advice = f" If it is a parameter, pass parameters=[{node.name!r}]."
        causes = (
            *_find_index_name(node, index_names),
            *_find_constant(node, roles),
            *_find_misspelt_column(node, unused_columns),
            *_find_product(node, roles),
        )
        typos += [typo._replace(message=typo.message + advice) for typo in causes]
    return tuple(typos)


def _find_index_name(node: Name, index_names: tuple[str, ...]) -> Iterator[Typo]:
    for index_name in index_names:
        if _normalize_name(index_name) == _normalize_name(node.name):
            yield Typo(
                f"{node} is not a column, but the table's index is named {index_name!r}. "
                "Make the index a column with reset_index().",
                node.place,
            )


def _find_constant(node: Name, roles: Roles) -> Iterator[Typo]:
    if _PI_SPELLINGS.fullmatch(node.name):
        yield Typo(f"{node} is an ordinary name. For the constant, write pi.", node.place)
    elif _MODULE_ATTRIBUTE.fullmatch(node.name) or node.name in ("nan", "NaN"):
        message = f"{node} is an ordinary name, since a formula is not Python. Write a number."
        yield Typo(message, node.place)
    elif node.name in ("e", "E", "ℯ", "exp"):
        # A capital E is often an energy or a modulus, as in E^2, or a dose, as in E^n + x^n.
        is_quantity = node.name == "E" and is_paired_with_column(node.name, roles)
        for part in roles.formula.walk():
            base, exponent = split_power(part)
            if isinstance(base, Name) and base.name == node.name:
                if node.name != "E" or not (is_quantity or isinstance(exponent, Number)):
                    advice = f"For the exponential, write exp({exponent})."
                    yield Typo(f"{node} is an ordinary name. {advice}", part.place)
            elif _is_call(part, "log", 2) and str(part.children[1]) == node.name:
                advice = f"For the natural logarithm, write log({part.children[0]})."
                yield Typo(f"{node} is an ordinary name. {advice}", part.place)


def _is_call(node: Node, function: str, argument_count: int) -> bool:
    return (
        isinstance(node, Call)
        and node.function == function
        and len(node.children) == argument_count
    )


def _find_misspelt_column(node: Name, unused_columns: list[str]) -> Iterator[Typo]:
    name, letter_count = _normalize_name(node.name), sum(map(str.isalpha, node.name))
    for column in unused_columns:
        if (
            name == _normalize_name(column)
            or re.match(rf"{re.escape(node.name)} ?[(\[]", column)  # t (s)
            or node.name.endswith(f".{column}")  # df.x
            or (letter_count >= 3 and _is_similar(name, _normalize_name(column)))
        ):
            # A one-letter parameter matches a factor's name by chance, and could not mean it.
            message = f"{node} is not a column, but {column!r} is."
            yield Typo(message, node.place, column if len(name) == 1 else None)


def _normalize_name(name: str) -> str:
    """Remove letter case and separators."""
    return "".join(filter(str.isalnum, name.casefold()))


def _is_similar(name: str, column: str) -> bool:
    """Return whether the two are within one edit or transposition, or two edits if long."""
    max_edits = 2 if len(name) >= 8 else 1
    if abs(len(name) - len(column)) > max_edits:
        return False
    matched = sum(b.size for b in difflib.SequenceMatcher(None, name, column).get_matching_blocks())
    swapped = sorted(name) == sorted(column) and sum(map(str.__ne__, name, column)) == 2
    return swapped or max(len(name), len(column)) - matched <= max_edits


def _find_product(node: Name, roles: Roles) -> Iterator[Typo]:
    if column := find_implicit_product(node.name, roles):
        prefix, name = node.name.removesuffix(column), quoted_name(column)
        meant = f"{prefix}({name})" if prefix in UNBRACKETED_FUNCTIONS else f"{prefix}*{name}"
        message = f"{node} is one name. To use the column {column!r}, write {meant}."
        yield Typo(message, node.place, column)


def _find_binomial_response(roles: Roles) -> Iterator[Typo]:
    left = roles.responses[0].left
    if not (isinstance(left, Items) and left.function == "cbind" and len(left.items) == 2):
        return
    pair = [_unwrap(item, roles) for item in left.items]
    for successes, failures in (pair, pair[::-1]):
        if isinstance(failures, Chain) and any(
            operator == "-" and str(_unwrap(operand, roles)) == str(successes)
            for operator, operand in failures.links()
        ):
            yield Typo(
                f"cbind({', '.join(map(str, left.items))}) states successes and failures, which "
                'need family="binomial", and only Gaussian responses are supported. '
                f"To fit two responses by least squares, write {left}.",
                left.place,
            )


def _unwrap(node: Node, roles: Roles) -> Node:
    """Return the expression that a definition or `I(…)` stands for."""
    if isinstance(node, Name) and node.name in roles.definitions:
        return _unwrap(roles.definitions[node.name].right, roles)
    return _unwrap(node.children[0], roles) if _is_call(node, "I", 1) else node


def _find_lists_without_commas(roles: Roles) -> Iterator[Typo]:
    """Find a printed NumPy array such as `[-2. -1.]`, which is a valid subtraction."""
    lists = (node for node in roles.formula.walk() if isinstance(node, Items))
    for item in (item for node in lists for item in node.items if isinstance(item, Chain)):
        for left, right in zip(item.operands, item.operands[1:], strict=False):
            separator = item.place.text[left.place.end : right.place.start]
            if isinstance(right, Number) and _SIGN_OF_NEXT_NUMBER.fullmatch(separator):
                yield Typo(
                    f"This list entry is the one number {item}. Separate the entries with commas, "
                    "as an array's tolist() does, or put a space after the operator.",
                    item.place,
                )

"""Telling a product that lacks its `*`, such as `bx`, from a subscripted name, such as `Kd`.

Both are a prefix followed by a column's name, so the spelling does not decide. The context does:
a name is a parameter if it is *paired* with a column, as a coefficient (`bx*x`), a location or
half-saturation constant (`x - mx`, `Kd^n + d^n`) or a scale (`(x - m)/sx`).
"""

import re
from collections.abc import Iterator

from sympy.core.alphabets import greeks

from symfit_dsl.compiler.roles import Roles
from symfit_dsl.language.syntax import PI_NAMES, Call, Chain, Name, Node, Prefix

UNBRACKETED_FUNCTIONS = ("exp", "ln", "log", "log10", "sqrt", "sin", "cos", "tan")  # as in logx
_ONE_LETTER_NAME = re.compile(r"[^\W\d_](_?\d+)?")


def find_implicit_product(name: str, roles: Roles) -> str | None:
    """Return the column that the parameter `name` probably has as a factor or argument."""
    if name.casefold() in greeks:
        return None
    for length in range(1, len(name)):
        prefix, column = name[:length], name[length:]
        if (
            roles.is_column(column)
            and column not in roles.list_response_names()
            and _could_be_factor(prefix, column, roles)
            and not _is_used_as_parameter(name, column, roles)
        ):
            return column
    return None


def _is_used_as_parameter(name: str, column: str, roles: Roles) -> bool:
    if column in roles.columns:
        return is_paired_with_column(name, roles) or _is_scale_of(name, column, roles)
    # The formula does not read this column, so the match may be chance. But subscripts are seldom
    # capitals, and RT or kT beside an unused T is a product.
    if len(name) == 2 and column.isupper():
        return False
    return is_paired_with_column(name, roles) or _multiplies_data(name, roles)


def _could_be_factor(prefix: str, column: str, roles: Roles) -> bool:
    """Return whether `prefix` reads as a whole name, as `b1` does and `Vma` in `Vmax` does not."""
    return bool(
        _ONE_LETTER_NAME.fullmatch(prefix)
        or prefix.casefold() in greeks
        or prefix in (*roles.formula.names, *PI_NAMES, *UNBRACKETED_FUNCTIONS)
        or (prefix[-1].islower() and column[0].isupper())
    )


def is_paired_with_column(name: str, roles: Roles) -> bool:
    """Return whether `name` is a factor beside a column, or is added to a like power of one."""
    right_sides = [statement.right for statement in roles.responses]
    for node in roles.formula.walk():
        powers = [_get_name_and_exponent(factor, roles) for factor, _ in _list_factors(node)]
        if any(base == name for base, _ in powers) and any(roles.is_column(b) for b, _ in powers):
            return True
        # At the top level, `x + bz` is a sum of terms rather than a shifted column.
        if isinstance(node, Chain) and node.operators[0] in "+-" and node not in right_sides:
            powers = [_get_name_and_exponent(operand, roles) for operand in node.operands]
            if any(roles.is_column(b) and (name, exponent) in powers for b, exponent in powers):
                return True
    return False


def _multiplies_data(name: str, roles: Roles) -> bool:
    """Return whether `name` is a factor of a product that reads a column."""
    return any(
        any(_get_name_and_exponent(factor, roles)[0] == name for factor, _ in _list_factors(node))
        and _reads_column(node, roles)
        for node in roles.formula.walk()
    )


def _reads_column(node: Node, roles: Roles) -> bool:
    return any(roles.is_column(name.name) for name in roles.expanded(node))


def _is_scale_of(name: str, column: str, roles: Roles) -> bool:
    """Return whether `name` divides an expression in `column`."""
    for node in roles.formula.walk():
        factors = list(_list_factors(node))
        divisors = (factor for factor, is_divisor in factors if is_divisor)
        dividends = (factor for factor, is_divisor in factors if not is_divisor)
        if any(_get_name_and_exponent(divisor, roles)[0] == name for divisor in divisors) and any(
            each.name == column for dividend in dividends for each in roles.expanded(dividend)
        ):
            return True
    return False


def _list_factors(node: Node, is_divisor: bool = False) -> Iterator[tuple[Node, bool]]:
    """Yield each factor of a product, through brackets and signs, and whether it is a divisor."""
    if isinstance(node, Prefix):
        yield from _list_factors(node.operand, is_divisor)
    elif isinstance(node, Chain) and node.operators[0] in "*/":
        for operator, operand in zip(("*", *node.operators), node.operands, strict=True):
            yield from _list_factors(operand, is_divisor != (operator == "/"))
    else:
        yield node, is_divisor


def _get_name_and_exponent(node: Node, roles: Roles) -> tuple[str, str]:
    """Return a name and its exponent, which reads no column, or empty text for any other node."""
    base, exponent = split_power(node)
    if isinstance(base, Name) and exponent and not _reads_column(exponent, roles):
        return base.name, str(exponent)
    return (node.name, "1") if isinstance(node, Name) else ("", "")


def split_power(node: Node) -> tuple[Node | None, Node | None]:
    """Return the base and the exponent of `a^b` or `power(a, b)`, or None for each."""
    is_call = isinstance(node, Call) and node.function == "power" and len(node.children) == 2
    is_power = is_call or (isinstance(node, Chain) and node.operators == ("^",))
    return (node.children[0], node.children[1]) if is_power else (None, None)

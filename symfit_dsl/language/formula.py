"""A parsed formula, before it has met any data."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field

from symfit_dsl.errors import FormulaError, OptionError
from symfit_dsl.language.parser import parse_statements
from symfit_dsl.language.syntax import Call, Node, Statement, is_condition
from symfit_dsl.limits import Limits, limits_or_default


@dataclass(frozen=True, eq=False)
class Formula:
    """`text` is what was written, and `str()` a tidy form that parses back to the same formula."""

    text: str
    statements: tuple[Statement, ...] = field(repr=False)

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        """The columns and parameters that it mentions, in order of first use."""
        return tuple({node.name: None for part in self.statements for node in part.names()})

    def list_function_names(self) -> list[str]:
        """Return the functions and terms that the formula calls, in order of first use."""
        return list({node.function: None for node in self.walk() if isinstance(node, Call)})

    def walk(self) -> Iterator[Node]:
        """Yield every node, in the order written."""
        return (node for statement in self.statements for node in statement.walk())

    def __str__(self) -> str:
        return "; ".join(map(str, self.statements))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))


def parse(text: str | Formula, *, limits: Limits | None = None) -> Formula:
    """Read a formula without data. The text is never executed."""
    return _parse(text_of(text), limits_or_default(limits))


def text_of(formula: str | Formula) -> str:
    if not isinstance(formula, str | Formula):
        kind = type(formula).__name__
        raise OptionError(f'The formula comes first, as text such as "y ~ x", not as {kind}.')
    return formula if isinstance(formula, str) else formula.text


@functools.lru_cache(maxsize=256)
def _parse(text: str, limits: Limits) -> Formula:
    first, *rest = statements = parse_statements(text, limits)
    if not first.operator:
        message = "A formula starts `response ~ terms` or `response = expression`."
        raise FormulaError(message, first.place)
    for statement in rest:
        if not statement.operator and not is_condition(statement.right):
            raise FormulaError(
                "This is not a statement. "
                "To continue a line, end the one before with the operator.",
                statement.place,
            )
        if statement.operator and statement.left is None:
            raise FormulaError("Name the parameter that these terms model.", statement.place)
    return Formula(text, statements)

"""The columns that a formula calls factors, which is known before any of them is read."""

from collections.abc import Sequence

from symfit_dsl.language.spellings import FACTOR_CALLS
from symfit_dsl.language.syntax import Call, Name, Statement


def declared_factors(statements: Sequence[Statement]) -> set[str]:
    calls = (node for part in statements for node in part.walk() if isinstance(node, Call))
    coded = (call for call in calls if call.function in (*FACTOR_CALLS, "relevel"))
    return {node.name for call in coded for node in call.arguments[:1] if isinstance(node, Name)}

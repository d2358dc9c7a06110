"""What the SQL dialects share: an expression over the column names, or a SELECT list of them."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import sympy

from symfit_dsl.errors import ExportError
from symfit_dsl.export.code import tree
from symfit_dsl.export.code.printer import EVERYWHERE, Language, calls
from symfit_dsl.export.code.routine import Argument, Routine
from symfit_dsl.export.code.sharing import grouped, inline_size
from symfit_dsl.export.code.sql.bounds import MAX_MAGNITUDE, Bounds, bound_constant, bound_union
from symfit_dsl.export.code.sql.extended import NULL, NotNull
from symfit_dsl.export.code.sql.functions import COMMON_EXPANSIONS, Expansions
from symfit_dsl.export.code.sql.guards import Guards
from symfit_dsl.export.code.sql.subexpressions import NamedSubexpressions
from symfit_dsl.export.code.sql.windows import Rounded
from symfit_dsl.export.code.text import BREAK, commented, wrapped

_MAX_TERM_COUNT = 100  # SQLite limits an expression's depth, to which each + adds
# Larger inputs give NULL. Without a limit, every product and sum would need a guard for overflow.
_INPUT_LIMITS = (1e30, 1e100, 1e300)
_MIN_EXTRAPOLATION_DIGITS = 10  # by which the limit exceeds the fitted magnitudes
_FUNCTIONS = {name: name.upper() for name in f"{EVERYWHERE} atan2 floor Abs nullif".split()}
Definitions = Mapping[str, str]  # SQL values by name


class Sql(Language):
    """It has no `Max` or `sign` because databases disagree on their names, NULLs and types."""

    title = "SQL"
    functions = calls("expm1 log1p", **_FUNCTIONS, log="LN", ceiling="CEILING", Pow="POWER")
    operators: ClassVar = {"==": "=", "!=": "<>", "&&": "AND", "||": "OR"}
    nan, infinity = "NULL", None
    is_text = "{0} = {1}"
    is_among = "{0} IN ({1})"

    float_type: ClassVar[str]
    exact_text: ClassVar[str]  # the column {0} in a form that is compared exactly
    boolean_as_integer: ClassVar[str] = "{0}"
    boolean_literals: ClassVar[tuple[str, str]] = ("FALSE", "TRUE")
    expansions: ClassVar[Expansions] = COMMON_EXPANSIONS  # for the functions that it lacks
    min_result: ClassVar[float] = 0.0  # the smallest magnitude that is not an underflow error
    max_nesting: ClassVar[int] = 60  # in the units of `get_nesting_cost`
    name_rule: ClassVar[str] = "ignores letter case"  # what `normalize_name` does

    def __init__(self, routine: Routine) -> None:
        super().__init__(routine)
        self.labels = [self.format_label(label) for label in routine.labels]
        self._check_distinct("columns", {a.name: a.name for a in routine.arguments})
        if len(self.labels) > 1:
            self._check_distinct("results", dict(zip(routine.labels, self.labels, strict=True)))
        self.names = {
            a.symbol: self.quote_name(self.without_nul(a.name)) for a in routine.arguments
        }
        self.guard_notes: set[str] = set()
        self.guards, self.guarded_values = self._guard_values()

    # What a dialect may change

    def quote_name(self, name: str) -> str:
        raise NotImplementedError

    def format_subquery(self, stages: Mapping[str, Definitions], result: str) -> list[str]:
        """Return the lines of a scalar subquery that has a one-row table for each of `stages`."""
        raise NotImplementedError

    def normalize_name(self, name: str) -> str:
        """Return the form in which the database compares the column `name`."""
        return name.lower()

    def format_label(self, label: str) -> str:
        return label

    def format_range_test(self, argument: Argument, limit: float) -> str:
        """Return a condition that the column is a number of magnitude up to `limit`."""
        return f"ABS({self.doprint(argument.symbol)}) <= {self.literal(limit)}"

    def get_nesting_cost(self, node: sympy.Basic, operand_index: int) -> int:
        """Return how much `node` adds to the nesting depth of one operand."""
        return 1

    def quoted(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    # Inputs

    def _check_distinct(self, kind: str, sql_names: Mapping[str, str]) -> None:
        names_by_key: dict[str, str] = {}
        for name, sql_name in sql_names.items():
            other = names_by_key.setdefault(self.normalize_name(sql_name), name)
            if other != name:
                raise ExportError(
                    f"The {kind} {other!r} and {name!r} have the same name in {self.title}, which "
                    f"{self.name_rule}. Rename one of the columns and fit again."
                )

    def _guard_values(self) -> tuple[Guards, list[sympy.Basic]]:
        """Use the widest limit on the inputs that needs no more guards than the narrowest."""
        accepted: list[tuple[Guards, list[sympy.Basic]]] = []
        for limit in _INPUT_LIMITS:
            inputs = {a.symbol: _bound_input(a, limit) for a in self.routine.arguments}
            guards = Guards(inputs, self.min_result, self.expansions)
            values = [guards.guard_expression(value) for value in self.values]
            if accepted and inline_size(values) > inline_size(accepted[0][1]):
                break
            accepted.append((guards, values))
        return accepted[-1]

    def _print_Finite(self, node: tree.Finite) -> str:
        symbol = node.args[0]
        limit = max(self.guards.inputs[symbol].max_magnitude, _INPUT_LIMITS[0])
        return self.format_range_test(self.arguments[symbol], limit)

    def _list_input_tests(self) -> dict[Argument, tree.Condition]:
        """Return the condition that each input is valid. Numeric levels must be numbers too."""
        return {
            argument: tree.Both(tree.Finite(argument.symbol), test)
            if argument.levels and argument.kind not in ("text", "boolean")
            else test
            for argument, test in zip(self.routine.arguments, self.validity, strict=True)
        }

    def _format_input_test(self, argument: Argument, test: tree.Condition) -> str:
        if argument.kind == "boolean":
            literals = ", ".join(self.boolean_literals[level] for level in argument.levels)
            return f"{self.names[argument.symbol]} IN ({literals})"
        return str(self.doprint(test))

    # Expressions

    def literal(self, value: float) -> str:
        """Without an exponent it would be a decimal, whose arithmetic rounds or overflows."""
        text = repr(value).replace("e+", "e")
        return text if "e" in text else f"{text.removesuffix('.0')}e0"

    def cast_to_float(self, text: str) -> str:
        return f"CAST({text} AS {self.float_type})"

    def _print_Symbol(self, node: sympy.Symbol) -> str:
        """Integer columns would be divided as integers, and could overflow."""
        name, kind = self.names[node], self.arguments[node].kind
        if kind == "text":
            return self.exact_text.format(name)
        return self.cast_to_float(
            self.boolean_as_integer.format(name) if kind == "boolean" else name
        )

    def _print_Dummy(self, node: sympy.Dummy) -> str:
        return self.names[node]

    def _print_NaN(self, node: sympy.Basic) -> str:
        return self.cast_to_float("NULL")

    def _print_NotNull(self, node: NotNull) -> str:
        return f"{self.operand(node.args[0], tree.ATOM)} IS NOT NULL"

    def _print_Total(self, node: tree.Total) -> str:
        while len(node.args) > _MAX_TERM_COUNT:
            node = tree.Total(*grouped(node.args))
        return super()._print_Total(node)

    def _print_Rounded(self, node: Rounded) -> str:
        self.guard_notes.add("Adding and subtracting a tiny number prevents an underflow error.")
        return self._print_Total(node)

    def _print_Negative(self, node: tree.Negative) -> str:
        """Two minus signs would begin a comment."""
        text = super()._print_Negative(node)
        return f"-({text[1:]})" if text.startswith("--") else text

    def _print_Choice(self, node: tree.Choice) -> str:
        return f"({self.format_case(node)})"

    def format_case(self, node: tree.Choice) -> str:
        clauses = [
            f"WHEN {self.doprint(test)} THEN{BREAK}"
            + ("NULL" if value is NULL else self.doprint(value))
            for test, value in node.branches
        ]
        if node.otherwise is not NULL:
            clauses.append(f"ELSE {self.doprint(node.otherwise)}")
        return f"CASE {BREAK.join(clauses)} END"

    def _format_value(self, value: Any) -> list[str]:
        inputs = {
            argument.symbol: tree.Choice(test, argument.symbol, NULL)
            for argument, test in self._list_input_tests().items()
            if argument.kind not in ("text", "boolean")
        }
        named = NamedSubexpressions(
            value, inputs, self.guards.safe_values, self.get_nesting_cost, self.max_nesting
        )
        if not named.is_worthwhile():
            text = self.doprint(value)
            return [self.cast_to_float(text) if value.is_Float else text]
        value_names, table_names = self._generate_names("v"), self._generate_names("t")
        self.names |= zip(itertools.chain(*named.stages), value_names, strict=False)
        stages = {
            table: {self.names[name]: self.doprint(part) for name, part in stage.items()}
            for stage, table in zip(named.stages, table_names, strict=False)
        }
        return self.format_subquery(stages, self.doprint(named.result))

    def _generate_names(self, prefix: str) -> Iterable[str]:
        """Yield names that hide no input column."""
        columns = {self.normalize_name(argument.name) for argument in self.routine.arguments}
        return (name for i in itertools.count(1) if (name := f"{prefix}{i}") not in columns)

    def source(self) -> str:
        lines: list[str] = []
        tests = list(itertools.starmap(self._format_input_test, self._list_input_tests().items()))
        for i, (label, value) in enumerate(zip(self.labels, self.guarded_values, strict=True), 1):
            parts = self._format_value(value)
            if tests:
                is_valid = self.infix("&&").join(tests)
                parts = [f"CASE WHEN {is_valid} THEN", *(f"    {part}" for part in parts), "END"]
            lines += [line for part in parts for line in wrapped(part)]
            if len(self.labels) > 1:
                name = self.quote_name(self.without_nul(label))
                lines[-1] += f" AS {name}" + "," * (i < len(self.labels))
        return "\n".join([*commented([*self.notes(), *self.guard_notes], "--"), *lines]) + "\n"


def _bound_input(argument: Argument, limit: float) -> Bounds:
    if argument.kind == "text":
        return Bounds(0, 0)
    if argument.levels:
        return bound_union(bound_constant(float(level)) for level in argument.levels)
    if argument.seen is None:  # The scale of an inverse's input is not known.
        return Bounds(-_INPUT_LIMITS[-1], _INPUT_LIMITS[-1])
    magnitude = min(max(-argument.seen.low, argument.seen.high, 1), MAX_MAGNITUDE)
    exponent = math.ceil(math.log10(magnitude)) + _MIN_EXTRAPOLATION_DIGITS
    limit = min(max(limit, float(f"1e{exponent}")), MAX_MAGNITUDE)
    return Bounds(-limit, limit)

"""How each SQL dialect differs."""

import re
import unicodedata
from collections.abc import Mapping
from typing import ClassVar

import sympy

from symfit_dsl.errors import ExportError
from symfit_dsl.export.code import tree
from symfit_dsl.export.code.printer import calls, commas
from symfit_dsl.export.code.routine import Argument
from symfit_dsl.export.code.sql.functions import COMMON_EXPANSIONS, HYPERBOLIC_EXPANSIONS
from symfit_dsl.export.code.sql.printer import Definitions, Sql
from symfit_dsl.export.code.text import BREAK, pieces


def _format_columns(definitions: Definitions) -> str:
    return commas(f"{value} AS {name}" for name, value in definitions.items())


class Ansi(Sql):
    """One text for SQLite, DuckDB and PostgreSQL."""

    float_type = "DOUBLE PRECISION"
    exact_text = "{0} || ''"  # It drops SQLite's NOCASE, and PostgreSQL's citext and enum types.
    boolean_as_integer = "CAST({0} AS INTEGER)"
    min_result = 1e-323
    max_nesting = 76  # Before version 3.46, SQLite's parser has a stack of 100 entries.
    name_rule = "ignores letter case (SQLite, DuckDB) and all but the first 63 bytes (PostgreSQL)"

    def quote_name(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def normalize_name(self, name: str) -> str:
        return name.encode().lower()[:63].decode(errors="ignore")

    def format_range_test(self, argument: Argument, limit: float) -> str:
        """SQLite allows text in any column, which a cast of the column would take for 0."""
        low, high = (self.cast_to_float(self.literal(end)) for end in (-limit, limit))
        return f"{self.names[argument.symbol]} BETWEEN {low} AND{BREAK}{high}"

    def get_nesting_cost(self, node: sympy.Basic, operand_index: int) -> int:
        """Return the most tokens of `node` on SQLite's parser stack while it reads the operand."""
        if isinstance(node, tree.Choice):  # CAST ( CASE operand branches WHEN condition THEN
            return 8 if operand_index % 2 else 6
        if isinstance(node, tree.Power | tree.Call):  # name ( DISTINCT arguments ,
            return 5 if operand_index > isinstance(node, tree.Call) else 3
        return 3 if operand_index else 1  # left operator (

    def _print_Choice(self, node: tree.Choice) -> str:
        """PostgreSQL reads every literal as NUMERIC, whose functions round to fixed decimals."""
        if all(value.is_Number for value in (*node.args[1::2], node.otherwise)):
            return self.cast_to_float(self.format_case(node))
        return super()._print_Choice(node)

    def format_subquery(self, stages: Mapping[str, Definitions], result: str) -> list[str]:
        """DISTINCT keeps the planner from inlining the definitions again."""
        lines, previous = [], None
        for table, definitions in stages.items():
            columns = _format_columns(definitions)
            if previous:
                columns = f"{previous}.*,{BREAK}{columns}{BREAK}FROM {previous}"
            lines.append(f"{',' if previous else '(WITH'} {table} AS (SELECT DISTINCT {columns})")
            previous = table
        return [*lines, f"SELECT {result} FROM {previous})"]


class MySql(Sql):
    """MySQL and MariaDB."""

    title = "MySQL"
    # These functions' results would have a fixed number of decimals, which division keeps.
    functions: ClassVar = {
        **Sql.functions,
        "floor": "CAST(FLOOR({0}) AS DOUBLE)",
        "ceiling": "CAST(CEILING({0}) AS DOUBLE)",
    }
    expansions: ClassVar = {**COMMON_EXPANSIONS, **HYPERBOLIC_EXPANSIONS}
    float_type = "DOUBLE"
    exact_text = "CAST(CONVERT({0} USING utf8mb4) AS BINARY)"
    max_table_count = 61

    def quote_name(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def quoted(self, text: str) -> str:
        """A hexadecimal literal depends on neither sql_mode nor the connection's character set."""
        if text.isascii() and text.isprintable() and "\\" not in text:
            return super().quoted(text)
        return f"X'{text.encode().hex().upper()}'"

    def format_range_test(self, argument: Argument, limit: float) -> str:
        """A cast would take the date 2020-03-01 for 20200301 days."""
        test = super().format_range_test(argument, limit)
        if argument.kind == "date":
            test += f" AND{BREAK}{self.names[argument.symbol]} NOT LIKE '____-__-__%'"
        return test

    def format_subquery(self, stages: Mapping[str, Definitions], result: str) -> list[str]:
        """In MariaDB, JSON_TABLE is the only table that can refer to the outer query."""
        if len(stages) > self.max_table_count:
            raise ExportError(
                f"The model is nested too deeply for MySQL: it needs a join of {len(stages)} "
                f"tables, and the limit is {self.max_table_count}. Export it to another target."
            )
        lines = [f"(SELECT {result}"]
        for table, definitions in stages.items():
            columns = commas(f"{name} DOUBLE PATH '$[{i}]'" for i, name in enumerate(definitions))
            lines.append(
                f"{'CROSS JOIN' if len(lines) > 1 else 'FROM'} JSON_TABLE(JSON_ARRAY("
                f"{commas(definitions.values())}),{BREAK}'$' COLUMNS ({columns})) AS {table}"
            )
        return [*lines, ")"]


class SqlServer(Sql):
    """Transact-SQL. POWER returns the type of its base, which is always FLOAT here."""

    title = "SQL Server"
    functions: ClassVar = {**Sql.functions, **calls("", log="LOG", atan2="ATN2")}
    expansions: ClassVar = {**COMMON_EXPANSIONS, **HYPERBOLIC_EXPANSIONS}
    float_type = "FLOAT"
    # Every collation ignores trailing spaces, so both sides get a terminator.
    exact_text = "CAST({0} AS NVARCHAR(MAX)) COLLATE Latin1_General_BIN2 + N'|'"
    boolean_literals = ("0", "1")
    min_result = 2.3e-308  # FLOAT has no subnormal numbers.
    max_nesting = 8  # The limit is 10, less the test of the inputs and one CASE of the caller's.
    name_rule = "ignores letter case, character width and trailing spaces"

    def quote_name(self, name: str) -> str:
        return "[" + name.replace("]", "]]") + "]"

    def normalize_name(self, name: str) -> str:
        return unicodedata.normalize("NFKC", name).casefold().rstrip(" ")

    def quoted(self, text: str) -> str:
        """In a literal, a backslash before a line break would remove both."""
        parts = pieces(f"{text}|", lambda character: character >= " ", len(text) + 1)
        quote = super().quoted
        return " + ".join(f"NCHAR({p})" if isinstance(p, int) else f"N{quote(p)}" for p in parts)

    def format_range_test(self, argument: Argument, limit: float) -> str:
        """A cast would take a DATETIME for days since 1900, where multiplication refuses it."""
        return f"ABS({self.names[argument.symbol]} * 1e0) <= {self.literal(limit)}"

    def get_nesting_cost(self, node: sympy.Basic, operand_index: int) -> int:
        """Count CASE, and NULLIF, which is rewritten as one."""
        is_nullif = isinstance(node, tree.Call) and node.args[0].name == "nullif"
        return int(is_nullif or isinstance(node, tree.Choice))

    def format_subquery(self, stages: Mapping[str, Definitions], result: str) -> list[str]:
        tables = (
            f"{'CROSS APPLY' if i else 'FROM'} (SELECT {_format_columns(definitions)}) AS {table}"
            for i, (table, definitions) in enumerate(stages.items())
        )
        return [f"(SELECT {result}", *tables, ")"]


class BigQuery(Sql):
    """GoogleSQL."""

    title = "BigQuery"
    float_type = "FLOAT64"
    exact_text = "COLLATE({0}, '')"
    boolean_as_integer = "CAST({0} AS INT64)"
    name_rule = "ignores letter case, and allows no punctuation in a result's name"

    def quote_name(self, name: str) -> str:
        return self._quote_with_escapes(name, "`")

    def quoted(self, text: str) -> str:
        return self._quote_with_escapes(text, "'")

    def _quote_with_escapes(self, text: str, quote: str) -> str:
        escapes = {"\\": "\\\\", quote: "\\" + quote, "\n": "\\n", "\r": "\\r"}
        return quote + text.translate(str.maketrans(escapes)) + quote

    def format_label(self, label: str) -> str:
        return re.sub(r"\W+", "_", label)

    def format_subquery(self, stages: Mapping[str, Definitions], result: str) -> list[str]:
        tables = (
            f"{'CROSS JOIN' if i else 'FROM'} UNNEST([STRUCT({_format_columns(stage)})]) AS {table}"
            for i, (table, stage) in enumerate(stages.items())
        )
        return [f"(SELECT {result}", *tables, ")"]


DIALECTS: dict[str, type[Sql]] = {
    "ansi": Ansi,
    "mysql": MySql,
    "sqlserver": SqlServer,
    "bigquery": BigQuery,
}

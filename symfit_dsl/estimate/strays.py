"""A stray word in a column of numbers, which should fail only the group that it is in."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from symfit_dsl.arrays import Array
from symfit_dsl.compiler.plan import Plan, plan_for
from symfit_dsl.compiler.roles import Request
from symfit_dsl.compiler.scope import NotNumbers
from symfit_dsl.data.column import LABELLED, Column, Kind
from symfit_dsl.data.large import LargeTable, text_for_numbers
from symfit_dsl.data.table import DerivedTable, Table
from symfit_dsl.data.text_values import has_padded_code, has_stray_words, parse_number
from symfit_dsl.data.variables import not_numbers
from symfit_dsl.errors import DataError, Place, SymfitError
from symfit_dsl.estimate.job import Job
from symfit_dsl.language.syntax import quoted_name


def without_stray_words(
    job: Job, by: Sequence[str], codes: Array
) -> tuple[Job, dict[int, SymfitError]]:
    """The job with numbers for each column that text has spoilt, and the errors of the groups that
    have such text. If they all do, the job fails as a whole."""
    table, errors = job.table, dict[int, SymfitError]()
    mistyped, numbers = find_mistyped_columns(job, by), {}
    for name in mistyped:
        column = table.column(name)
        values = np.array([*map(parse_number, column.levels), np.nan])
        is_verbatim = column.kind == "mixed" and all(isinstance(v, str) for v in column.levels)
        if is_verbatim or has_padded_code(column.levels) or not np.isnan(values[:-1]).any():
            continue  # no stray word explains why this column is text
        numbers[name] = Column("number", values[column.values])
        is_word = numbers[name].missing() & ~column.missing() & (codes >= 0)
        rows = np.flatnonzero(np.isin(codes, codes[is_word]))
        rows = rows[np.argsort(codes[rows], kind="stable")]
        groups, starts = np.unique(codes[rows], return_index=True)
        for group, own in zip(groups.tolist(), np.split(rows, starts[1:]), strict=False):
            errors.setdefault(group, not_numbers(name, column.part(own), None))
    if len(errors) > codes.max():
        numbers, errors = {}, {}
    for name, place in mistyped.items():
        if place and name not in numbers:  # one group may have too few levels to reveal it
            fix = f", or write C({quoted_name(name)}) if it is a factor"
            raise text_for_numbers(table, name, place, fix)
    if not numbers:
        return job, {}

    def read(name: str) -> Column:
        return numbers[name] if name in numbers else table.column(name)

    converted = DerivedTable(table, table.height, read)
    converted.index = table.index
    return job._replace(table=converted), errors


def find_mistyped_columns(job: Job, by: Sequence[str]) -> dict[str, Place | None]:
    """Find the columns that hold labels but should hold numbers.

    The value is the column's position in the formula if it would otherwise compile as a factor,
    and None if the formula or an option requires numbers. No column of a large table is loaded.
    """
    table, schema = job.table, _Schema(job.table)
    plan = schema.compile_plan(lambda: job._replace(table=schema).simplest().request)
    for text in (value for value in job.by_row if isinstance(value, str)):
        if text not in table:
            arguments = table.names, job.request.limits
            schema.compile_plan(functools.partial(Request, text, *arguments, is_expression=True))
        elif schema.kinds([text])[0] in LABELLED:
            schema.numeric_names.append(text)
    mistyped: dict[str, Place | None] = dict.fromkeys(schema.numeric_names)
    for source in plan.sources.values():
        if source.value.is_Symbol and not source.is_declared:
            variable = plan.scope.variables[source.value]
            if _is_unintended_factor(table, variable.column):
                mistyped.setdefault(variable.column, variable.place)
    return {name: place for name, place in mistyped.items() if name not in by}


def _is_unintended_factor(table: Table, name: str) -> bool:
    (kind,) = table.kinds([name])
    if kind != "text" or (isinstance(table, LargeTable) and not table.holds([name])):
        return kind == "mixed"
    return has_stray_words(table.column(name).levels)


class _Schema(DerivedTable):
    """The column kinds of `source` and no rows, with "number" for each of `numeric_names`."""

    def __init__(self, source: Table) -> None:
        super().__init__(source, 0, lambda name: Column("text", np.zeros(0, dtype=int)))
        self._source = source
        self.numeric_names: list[str] = []

    def kinds(self, names: Sequence[str]) -> tuple[Kind, ...]:
        pairs = zip(names, self._source.kinds(names), strict=True)
        return tuple("number" if name in self.numeric_names else kind for name, kind in pairs)

    def compile_plan(self, get_request: Callable[[], Request]) -> Plan:
        """Compile the request, adding to `numeric_names` each column that it needs as numbers."""
        while True:
            try:
                return plan_for(get_request(), self)
            except DataError as error:
                if not isinstance(error.__context__, NotNumbers):
                    raise
                self.numeric_names.append(error.__context__.variable.column)

"""A call to fit, with its arguments checked: what to fit, to which table, and how."""

import dataclasses
import inspect
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from symfit_dsl.arrays import Array
from symfit_dsl.compiler.model import Model, names_in
from symfit_dsl.compiler.plan import Plan, plan_for
from symfit_dsl.compiler.roles import Request
from symfit_dsl.data.large import LargeTable
from symfit_dsl.data.table import Table
from symfit_dsl.errors import OptionError, one_of, suggest
from symfit_dsl.estimate.batched.passes import noted
from symfit_dsl.estimate.batched.stream import prepare_large
from symfit_dsl.estimate.noisy.option import noise_variances
from symfit_dsl.estimate.options import Options, Regulariser, check_options
from symfit_dsl.estimate.recent import recent_rows
from symfit_dsl.estimate.sample import Sample, option_values, prepare
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.estimate.solve import solve
from symfit_dsl.language.blanks import blanks_in
from symfit_dsl.language.formula import Formula, text_of
from symfit_dsl.limits import Limits, limits_or_default


class Job(NamedTuple):
    """`weights` is what was given as weights or as sigma."""

    request: Request
    table: Table
    options: Options
    weights: Any
    noise: Mapping[str, Any]
    missing: str

    @property
    def by_row(self) -> list[Any]:
        """All that was given for the options that can have a value for each row."""
        weights = self.weights.values() if isinstance(self.weights, Mapping) else [self.weights]
        return [*weights, *self.noise.values()]

    def prepare(self) -> tuple[Model, Sample]:
        request, table = self.request, self.table
        if not self.noise and isinstance(table, LargeTable):
            return prepare_large(request, table, self.options.weighting, self.weights, self.missing)
        if not self.noise:
            return prepare(request, table, self.options.weighting, self.weights, self.missing)
        self.held("noise")
        texts = (given for given in self.noise.values() if isinstance(given, str))
        used = {column for text in texts for column in columns_of(text, table, request.limits)}
        request = request._replace(reserved=(*request.reserved, *sorted(used - set(self.noise))))
        model, sample = prepare(request, table, self.options.weighting, self.weights, self.missing)
        noise = noise_variances(model, self.noise, table, sample.rows)
        return model, dataclasses.replace(sample, noise=noise)

    def solve(self, trust_start: bool = False) -> Solution:
        job, choice = self.tuned()
        solution = noted(solve(*job.prepare(), self.options, trust_start))
        notes = [("Chosen", choice)] if choice else []
        notes += [("Data", note) for note in self.table.list_read_notes()]
        if notes:
            solution = dataclasses.replace(solution, notes=(*solution.notes, *notes))
        if any(variable.lags for variable in solution.model.plan.variables):
            details = {**solution.details, "recent": recent_rows(solution, self.table)}
            solution = dataclasses.replace(solution, details=details)
        return solution

    @property
    def is_tuned(self) -> bool:
        """Whether the formula leaves a size to cross-validation."""
        return "cv" in self.request.text and bool(blanks_in(self.request.text, self.request.limits))

    def tuned(self) -> tuple["Job", str]:
        """The job with each "cv" chosen and written in, and a sentence on any such choice."""
        if not self.is_tuned:
            return self, ""
        from symfit_dsl.estimate.validating.tuning import tune

        return tune(self.held('"cv"'))

    def simplest(self) -> "Job":
        """The job with the least size for each "cv", which reads the same rows as with any."""
        if not self.is_tuned:
            return self
        from symfit_dsl.estimate.validating.tuning import simplest

        return simplest(self)

    def learns_from_rows(self) -> bool:
        """Whether the weights in a row depend on which other rows there are."""
        texts = self.weights.values() if isinstance(self.weights, Mapping) else [self.weights]
        plans = (
            _plan_of(t, self.table, self.request.limits)
            for t in texts
            if isinstance(t, str) and t not in self.table
        )
        return any(plan.depends_on_other_rows for plan in plans)

    def divisible(self) -> "Job":
        """The job ready for `take`: each option that has a value for each row is text or an array.
        Lags in an option are taken now, while the rows are all there."""
        reserved, table, limits = list(self.request.reserved), self.table, self.request.limits

        def copied(given: Any) -> Any:
            if given is None or isinstance(given, int | float):
                return given
            if isinstance(given, str):
                reserved.extend(c for c in columns_of(given, table, limits) if c not in self.noise)
                if given in table or not any(
                    v.lags for v in _plan_of(given, table, limits).variables
                ):
                    return given
            return option_values(given, self.options.weighting or "noise", table, limits)[0].copy()

        weights, noise = _each(copied, self.weights), _each(copied, self.noise)
        request = self.request._replace(reserved=tuple(reserved))
        return self._replace(request=request, weights=weights, noise=noise)

    def held(self, purpose: str) -> "Job":
        """For work on all the rows at once. They are loaded together, since Dask may give them in
        another order in each pass."""
        if isinstance(table := self.table, LargeTable):
            for text in (each for each in self.by_row if isinstance(each, str)):
                columns_of(text, table, self.request.limits)
            plan_for(self.simplest().request, table)  # asks for the formula's columns
            table.load([*table.in_use, *filter(table.__contains__, self.request.reserved)], purpose)
        return self

    def snapshot(self) -> "Job":
        """The job on its own copy of the data, ready for `take`."""
        job = self.divisible()
        plan_for(job.simplest().request, self.table)  # reads the columns
        return job._replace(table=self.table.snapshot())

    def take(self, rows: Array) -> "Job":
        def chosen(given: Any) -> Any:
            return given[rows] if isinstance(given, np.ndarray) else given

        weights, noise = _each(chosen, self.weights), _each(chosen, self.noise)
        return self._replace(table=self.table.take(rows), weights=weights, noise=noise)


def columns_of(expression: str, table: Table, limits: Limits) -> tuple[str, ...]:
    if expression in table:
        table.kinds([expression])
        return (expression,)
    return _plan_of(expression, table, limits).roles.columns


def _plan_of(expression: str, table: Table, limits: Limits) -> Plan:
    return plan_for(Request(expression, table.names, limits, is_expression=True), table)


def _each(change: Any, given: Any) -> Any:
    if isinstance(given, Mapping):
        return {name: change(value) for name, value in given.items()}
    return change(given)


def make_job(
    formula: str | Formula,
    table: Table,
    *,
    reserved: tuple[str, ...] = (),
    start: Mapping[str, float] | None = None,
    parameters: Iterable[str] | None = None,
    weights: Any = None,
    sigma: Any = None,
    noise: Mapping[str, Any] | None = None,
    loss: str = "squared",
    cov: str = "classic",
    method: str | Regulariser = "auto",
    missing: str = "drop",
    aliased: str = "raise",
    seed: int = 0,
    limits: Limits | None = None,
    **unknown: Any,
) -> Job:
    for name in unknown:
        known = list(inspect.signature(make_job).parameters)[3:-1]
        raise OptionError(f"There is no option {name!r}. {suggest(name, known, 'options')}")
    options = check_options(start, weights, sigma, loss, cov, method, aliased, seed, noise)
    declared, started = names_in("parameters", parameters), tuple(options.start)
    request = Request(
        text_of(formula), table.names, limits_or_default(limits), declared, started, reserved
    )
    given = weights if sigma is None else sigma
    return Job(
        request, table, options, given, noise or {}, one_of(missing, "missing", ("drop", "raise"))
    )

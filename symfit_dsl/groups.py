"""One formula fitted to each group of a table, with the results that separate fits would give."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.compiler.model import Model, table_for
from symfit_dsl.compiler.plan import plan_for
from symfit_dsl.data.column import Column, group_codes, joined
from symfit_dsl.data.large import LargeTable, table_of
from symfit_dsl.data.rows import cite_rows, renumbered
from symfit_dsl.data.table import Table, as_table, is_dask, is_single
from symfit_dsl.errors import DataError, OptionError, SymfitError, listed
from symfit_dsl.estimate.job import Job, make_job
from symfit_dsl.estimate.solve import check_job
from symfit_dsl.estimate.strays import find_mistyped_columns, without_stray_words
from symfit_dsl.estimate.together import Estimates, can_batch, fit_together
from symfit_dsl.language.formula import Formula
from symfit_dsl.named import Table as Report
from symfit_dsl.progress import progress
from symfit_dsl.result import Fit

_FETCHED_ROWS = 1_000_000


def fit_groups(formula: str | Formula, data: Any, by: Any, **options: Any) -> "Groups":
    """Fit each group of rows separately, with the options of `fit`. A group that fails is reported
    and spares the others.

    by: a column name, a list of column names, or a label for each row.
    """
    table = table_for(formula, data, options.get("limits"), _likely_names(by))
    if not hasattr(by, "__len__"):
        raise OptionError(
            f"by is a column name, a list of them, or a label for each row, not {by!r}."
        )
    names = [by] if isinstance(by, str) else list(by) if _is_names(by, table) else []
    for name in names:
        table.require(name)
    job = make_job(formula, table, reserved=tuple(names), **options)
    if isinstance(table, LargeTable):
        table.kinds(names)
        if mistyped := find_mistyped_columns(job, names):  # asks for the formula's columns
            purpose = f"fit_groups, with text among the numbers of {listed(map(repr, mistyped))},"
        else:
            job, purpose = job.divisible(), "fit_groups"
            if names and is_dask(data) and all(map(is_single, job.by_row)):
                return _SpreadGroups(job, names)
        table.load(table.in_use, purpose)
    labels = [table.column(name) for name in names] or [table.align(by, "by")]
    keys, codes = _keys_and_codes(labels, job.missing)
    job, worded = without_stray_words(job, names, codes)
    return Groups(job.snapshot(), names or ["group"], _some(keys), codes, worded)


def _keys_and_codes(columns: Sequence[Column], missing: str) -> tuple[list[Any], Array]:
    """The groups in sorted order, and each row's position among them, or -1."""
    if any(column.kind == "other" for column in columns):
        raise DataError("Groups are labelled by text, numbers, booleans or dates.")
    columns = [column.labelled() for column in columns]
    codes = group_codes(columns, len(columns[0].values))
    if missing == "raise" and (codes < 0).any():
        raise DataError(f"The group is missing in {cite_rows(np.flatnonzero(codes < 0))}.")
    if len(columns) == 1:
        present = np.flatnonzero(np.bincount(codes + 1, minlength=1)[1:])
        keys = list(map(columns[0].levels.__getitem__, present.tolist()))
    else:
        present, first = np.unique(codes, return_index=True)
        present, first = present[present >= 0], first[present >= 0]
        keys = list(
            zip(*([c.levels[code] for code in c.values[first]] for c in columns), strict=True)
        )
    if keys and present[-1] >= len(present):
        codes = np.where(codes < 0, -1, present.searchsorted(codes))
    return keys, codes


def _some(groups: list[Any]) -> list[Any]:
    if not groups:
        raise DataError("No row belongs to a group.")
    return groups


def _is_texts(by: Any) -> bool:
    return isinstance(by, list | tuple) and bool(by) and all(isinstance(name, str) for name in by)


def _likely_names(by: Any) -> Sequence[str]:
    """The columns that a file must give as labels. Labels for each row repeat, and names do not."""
    if isinstance(by, str):
        return [by]
    return by if _is_texts(by) and len(set(by)) == len(by) else []


def _is_names(by: Any, table: Table) -> bool:
    return _is_texts(by) and (len(by) != table.height or all(name in table for name in by))


class Groups(Mapping[Any, Fit]):
    """Key → `Fit`, in sorted order. A `Fit` is made when it is first asked for.

    The keys include those of the groups that `failed`, for which look-up raises the error.
    """

    def _begin(self, job: Job, by: Sequence[str], keys: list[Any]) -> None:
        self._job, self._by, self._keys = job, by, keys
        self._fits: dict[int, Fit] = {}
        self._errors: dict[int, SymfitError] = {}
        self._params: dict[str, Floats] = {}
        self._stderr: dict[str, Floats] = {}
        self._rss, self._df = np.full((2, len(keys)), np.nan)
        self._starts: dict[str, Floats] = {}

    def __init__(
        self,
        job: Job,
        by: Sequence[str],
        keys: list[Any],
        codes: Array,
        failed: Mapping[int, SymfitError],
    ) -> None:
        self._begin(job, by, keys)
        self._codes = np.where(np.isin(codes, list(failed)), -1, codes) if failed else codes
        pending = np.ones(len(keys), dtype=bool)
        if together := self._together():
            model, found = together
            if not model.is_linear:
                self._starts = dict(zip(model.parameters, found.params.copy(), strict=True))
            self._params = dict(zip(model.parameters, found.params, strict=True))
            self._stderr = dict(zip(model.parameters, found.stderr, strict=True))
            self._rss, self._df, pending = found.rss, found.df, ~found.done
        pending[list(failed)] = False
        for group in progress(np.flatnonzero(pending).tolist(), "Fitting groups"):
            self._record(group)
        self._errors = dict(sorted({**self._errors, **failed}.items()))

    def _together(self) -> tuple[Model, Estimates] | None:
        """The batched fit, if the formula learns nothing, so that the groups share one model."""
        job = self._job
        if job.is_tuned:
            return None
        plan = plan_for(job.request, job.table)
        if plan.depends_on_other_rows or job.learns_from_rows():
            return None
        usable = self._codes >= 0
        while usable.any():
            rows = np.flatnonzero(usable)
            try:
                model, sample = (job if usable.all() else job.take(rows)).prepare()
            except DataError as error:
                if error.rows is None:
                    raise
                usable &= ~np.isin(self._codes, self._codes[rows[error.rows]])
                continue
            check_job(model, job.options)
            if (
                any(model.learned.shapes)
                or not job.options.is_plain
                or model.layout.idle_factors
                or not can_batch(model)
            ):
                return None
            codes = sample.rows.gather(self._codes[rows])
            return model, fit_together(model, sample, job.options, codes, len(self._keys))
        return None

    @functools.cached_property
    def _rows(self) -> tuple[Array, Array]:
        """The table's rows group by group, and where each group's begin."""
        order = np.argsort(self._codes, kind="stable")
        return order, self._codes[order].searchsorted(np.arange(len(self._keys) + 1))

    def _job_of(self, group: int) -> Job:
        order, edges = self._rows
        return self._job.take(order[edges[group] : edges[group + 1]])

    def _fit(self, group: int) -> Fit:
        job = self._job_of(group)
        start = {name: values[group] for name, values in self._starts.items()}
        if not (start and np.isfinite(list(start.values())).all()):
            return Fit(job.solve())
        return Fit(job._replace(options=job.options._replace(start=start)).solve(trust_start=True))

    def _record(self, group: int) -> None:
        try:
            fit = self._fits[group] = self._fit(group)
        except OptionError:
            raise
        except SymfitError as error:
            self._errors[group] = error.with_traceback(None)
            return
        for store, values in ((self._params, fit.params), (self._stderr, fit.stderr)):
            for name, value in values.items():
                if name not in store:
                    store[name] = np.full(len(self._keys), np.nan)
                store[name][group] = value
        self._rss[group], self._df[group] = fit.solution.rss.sum(), fit.df_resid

    @functools.cached_property
    def _numbers(self) -> dict[Any, int]:
        return {key: number for number, key in enumerate(self._keys)}

    def __getitem__(self, key: Any) -> Fit:
        group = self._numbers[key]
        if group in self._errors:
            raise self._errors[group].with_traceback(None)
        if group not in self._fits:
            self._fits[group] = self._fit(group)
        return self._fits[group]

    def __contains__(self, key: object) -> bool:
        return key in self._numbers

    def __iter__(self) -> Iterator[Any]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def fits(self) -> Iterator[tuple[Any, Fit]]:
        """Each key with its fit, passing over the groups that failed."""
        return ((key, self[key]) for i, key in enumerate(self._keys) if i not in self._errors)

    @property
    def params(self) -> Report:
        """Name → array in the order of the keys, with NaN for a group that failed."""
        return Report({name: values.copy() for name, values in self._params.items()})

    @property
    def stderr(self) -> Report:
        return Report({name: values.copy() for name, values in self._stderr.items()})

    @property
    def failed(self) -> dict[Any, str]:
        """Key → the reason. Rows are counted within the group."""
        return {self._keys[group]: error.message for group, error in self._errors.items()}

    def table(self) -> Report:
        """A row for each group: its key, each estimate with its `stderr(…)`, and figures of fit."""
        keys = zip(*self._keys, strict=True) if len(self._by) > 1 else [self._keys]
        columns: list[tuple[str, Any]] = list(zip(self._by, map(list, keys), strict=True))
        for name, values in self.params.items():
            columns += [(name, values), (f"stderr({name})", self._stderr[name].copy())]
        columns += [("df_resid", self._df.copy()), ("rss", self._rss.copy())]
        if self._errors:
            errors = (self._errors.get(group) for group in range(len(self)))
            columns.append(("failed", [type(error).__name__ if error else "" for error in errors]))
        return Report.of(columns)

    def __repr__(self) -> str:
        return repr(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()


class _Share(Groups):
    """The groups that one worker has. Once they are fitted, it keeps only what travels back."""

    def __init__(self, job: Job, by: Sequence[str], frame: Any, positions: Array) -> None:
        table = as_table(frame)
        columns = [table.column(name) for name in by]
        with renumbered(positions.take):
            keys, codes = _keys_and_codes(columns, job.missing)
        super().__init__(job._replace(table=table), by, keys, codes, {})
        order, edges = self._rows
        self.sizes, firsts = np.diff(edges), order[edges[:-1]]
        self.labels = [column.take(firsts) for column in columns]
        self.cells = frame.iloc[firsts, [table.names.index(name) for name in by]]
        del self._job, self._codes, self._rows, self._fits

    def _together(self) -> tuple[Model, Estimates] | None:
        try:
            return super()._together()
        except DataError:  # what spoils all of these groups may spare those of other workers
            return None


class _Fetched(NamedTuple):
    """Some groups' rows, and the group of each."""

    groups: range
    job: Job
    codes: Array


class _SpreadGroups(Groups):
    """Fitted on Dask's workers. To make a `Fit`, its rows are fetched, with its neighbours'."""

    def __init__(self, job: Job, by: Sequence[str]) -> None:
        import pandas

        from symfit_dsl.data.partitions import DaskTable, by_whole_groups

        assert isinstance(job.table, DaskTable)
        work = functools.partial(_Share, job._replace(table=table_of({}, 0)), by)
        shares = _some([each for each in by_whole_groups(job.table, by, work) if each])
        labels = map(joined, zip(*(each.labels for each in shares), strict=True))
        keys, numbers = _keys_and_codes(list(labels), "drop")
        self._begin(job, by, keys)
        order, self._frame = numbers.argsort(), job.table.numbered()
        self._cells = pandas.concat([each.cells for each in shares]).iloc[order]
        self._ends = np.concatenate([each.sizes for each in shares])[order].cumsum()
        self._fetched: _Fetched | None = None
        places = np.split(numbers, np.cumsum(list(map(len, shares)))[:-1])
        for own, share in sorted(zip(places, shares, strict=True), key=lambda pair: pair[0].min()):
            self._rss[own], self._df[own] = share._rss, share._df
            self._errors |= {int(own[group]): error for group, error in share._errors.items()}
            for store in ("_params", "_stderr", "_starts"):
                for name, values in getattr(share, store).items():
                    getattr(self, store).setdefault(name, np.full(len(keys), np.nan))[own] = values
        self._errors = dict(sorted(self._errors.items()))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_fetched": None}

    def _job_of(self, group: int) -> Job:
        from symfit_dsl.data.partitions import compute_again, restore_row_order

        if not self._fetched or group not in self._fetched.groups:
            last = self._ends.searchsorted(self._ends[group] + _FETCHED_ROWS, "right")
            cells, rows = self._cells.iloc[group:last], self._frame
            for label in cells.columns:
                rows = rows[rows[label].isin(cells[label].unique().tolist())]
            table = as_table(restore_row_order(compute_again(rows)[0])[0])
            keys, codes = _keys_and_codes([table.column(name) for name in self._by], "drop")
            numbers = np.array([*(self._numbers.get(key, -1) for key in keys), -1])
            self._fetched = _Fetched(
                range(group, last), self._job._replace(table=table), numbers[codes]
            )
        return self._fetched.job.take(np.flatnonzero(self._fetched.codes == group))

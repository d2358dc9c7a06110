"""Cross-validation: how well a formula predicts rows that it was not fitted to."""

import dataclasses
import functools
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.model import Model, by_row, table_for
from symfit_dsl.estimate.job import make_job
from symfit_dsl.estimate.sample import Sample
from symfit_dsl.estimate.validating.folds import Folds, make_folds
from symfit_dsl.estimate.validating.holdout import HeldOut, hold_out
from symfit_dsl.language.formula import Formula, parse
from symfit_dsl.named import Named, Table, cell, text_table

_SHOWN_FAILURES = 3


def cross_validate(
    formula: str | Formula, data: Any, folds: Any = 10, **options: Any
) -> "Validation":
    """Predict each fold of rows from a fit to the others, made with the options of `fit`.

    folds: a count, for rows dealt at random by `seed`; "loo", to leave out one row at a time; or a
        label for each row, or the name of a column of them.

    Knots, centres, levels and each "cv" are learned again in every fold. A lagged model predicts
    each stretch of time, one step ahead, from the rows before it.
    """
    named = (folds,) if isinstance(folds, str) and folds != "loo" else ()
    table = table_for(formula, data, options.get("limits"), named)
    job = make_job(formula, table, reserved=named, **options).held("cross_validate")
    model, sample = job.simplest().prepare()
    split = make_folds(folds, model, sample.rows, table, job.options.seed)
    found = hold_out(job, model, sample, split)
    if np.isnan(found.predictions).all():
        fold, error = next(iter(found.failed.items()))
        error.message = f"No fold could be predicted. In fold {split.labels[fold]}: {error.message}"
        raise error
    return Validation(parse(formula, limits=job.request.limits), model, sample, split, found)


class Validation:
    """Errors are on the scale of the left side as written. With several responses, each figure is
    by response, and each array of rows has a column for each."""

    def __init__(
        self, formula: Formula, model: Model, sample: Sample, folds: Folds, found: HeldOut
    ) -> None:
        self.formula = formula
        self._responses, self._folds, self._found = model.responses, folds, found
        self._rows = dataclasses.replace(sample.rows, inputs=[])
        self._observed, self._weights = sample.observed, sample.weights
        self._codes = sample.rows.gather(folds.codes)
        self._held = self._codes >= 0

    def _by_response(self, values: Floats) -> Any:
        first, *others = numbers = values.tolist()
        return Named(self._responses, numbers) if others else first

    @functools.cached_property
    def _squares(self) -> Floats:
        return np.square(self._found.errors[:, self._held])

    @property
    def predictions(self) -> Floats:
        """One for each row of the table, NaN for those that were not held out or that `failed`."""
        return by_row(self._rows, self._found.predictions.copy())

    @property
    def residuals(self) -> Floats:
        """The response less `predictions`."""
        return by_row(self._rows, self._found.errors.copy())

    @property
    def folds(self) -> list[Any]:
        """The fold of each row of the table, or None for one that is never held out."""
        labels = np.array([*self._labels, None], dtype=object)
        return list(labels[self._folds.codes])

    @property
    def _labels(self) -> Sequence[Any]:
        labels = self._folds.labels
        return labels.tolist() if isinstance(labels, np.ndarray) else labels

    @property
    def n(self) -> int:
        """The number of rows that were held out."""
        return int(np.count_nonzero(self._held))

    @property
    def rmse(self) -> Any:
        """The root-mean-square error over all those rows. It is NaN if any `failed`, since the rows
        that cannot be predicted are seldom the easy ones."""
        return self._by_response(np.sqrt(self._squares.mean(axis=1)))

    @property
    def partial_rmse(self) -> Any:
        """`rmse` over only the rows that could be predicted."""
        return self._by_response(np.sqrt(np.nanmean(self._squares, axis=1)))

    @property
    def weighted_rmse(self) -> Any:
        """`rmse` with each row counted by its weight, or by 1/sigma²."""
        if self._weights is None:
            return self.rmse
        weights = self._weights[..., self._held]
        return self._by_response(np.sqrt((self._squares * weights).sum(1) / weights.sum(-1)))

    @property
    def r2(self) -> Any:
        """The share of those rows' variance that the predictions explain. It may be negative."""
        spread = self._observed[:, self._held].var(axis=1)
        return self._by_response(1 - self._squares.mean(1) / np.where(spread > 0, spread, np.nan))

    @property
    def failed(self) -> dict[Any, str]:
        """Fold → why some or all of its rows have no prediction."""
        labels = self._labels
        return {labels[fold]: error.message for fold, error in self._found.failed.items()}

    def table(self) -> Table:
        """A row for each fold: `fold`, `n`, `rmse`, and the `formula` if it chose a size."""
        codes, labels = self._codes[self._held], self._labels
        sizes = np.bincount(codes)
        present = np.flatnonzero(sizes).tolist()
        columns: list[tuple[str, Any]] = [
            ("fold", [labels[fold] for fold in present]),
            ("n", sizes[present]),
        ]
        for name, squares in zip(self._responses, self._squares, strict=True):
            rmse = np.sqrt(np.bincount(codes, squares)[present] / sizes[present])
            columns.append((f"rmse({name})" if len(self._responses) > 1 else "rmse", rmse))
        if formulas := self._found.formulas:
            columns.append(("formula", [formulas.get(fold, "") for fold in present]))
        return Table.of(columns)

    def __repr__(self) -> str:
        count = np.count_nonzero(np.bincount(self._codes[self._held]))
        how = " forward in time" * self._folds.forward
        lines = [f"<Validation of {self.formula}, on {self.n:,} rows in {count:,} folds{how}>"]
        names = ["rmse", *["weighted_rmse"] * (self._weights is not None), "r2"]
        names += ["partial_rmse"] * bool(self._found.failed)
        several = len(self._responses) > 1
        figures = ((name, getattr(self, name)) for name in names)
        rows = [(name, *(each.values() if several else [each])) for name, each in figures]
        lines.append(text_table(["", *self._responses] * several, rows))
        failed = list(self.failed.items())
        for label, reason in failed[:_SHOWN_FAILURES]:
            lines.append(textwrap.fill(f"Fold {cell(label)} failed: {reason}", 100))
        if len(failed) > _SHOWN_FAILURES:
            lines.append(f"So did {len(failed) - _SHOWN_FAILURES:,} more: see .failed.")
        return "\n".join(lines)

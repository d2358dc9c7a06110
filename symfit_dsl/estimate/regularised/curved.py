"""PCR and PLS with a curve in each score. The result is an additive model in the scores."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.blocks import each_block
from symfit_dsl.compiler.scored import ScoredModel
from symfit_dsl.errors import DataError, IdentifiabilityError
from symfit_dsl.estimate.outcome import spread_evenly
from symfit_dsl.estimate.regularised import latent
from symfit_dsl.estimate.regularised.design import Design
from symfit_dsl.estimate.regularised.folds import dense_curve, make_fold_assigner
from symfit_dsl.estimate.regularised.inner import Relation
from symfit_dsl.estimate.regularised.solution import Regularised, errors_note
from symfit_dsl.estimate.regularised.stages import Observations, Stages
from symfit_dsl.estimate.solution import variances

_PATIENCE = {False: 5, True: 2}  # components, since principal ones come in no order of use
_TUNING_ROWS = 4000
_MOST_TUNED = 30


def solve_curved(
    design: Design, count: int | None, partial: bool, inner: str, folds: int
) -> Regularised:
    relation = Relation(inner, bool(design.free), design.options, design.model.plan.limits)
    rows = _read(design)
    curves: list[dict[str, Any]] = []
    if count is None:
        some = rows.take(spread_evenly(len(rows.columns), max(_TUNING_ROWS, 20 * design.size)))
        row_count, folds = len(some.columns), design.fold_count(folds)
        assign_folds = make_fold_assigner(design.model, row_count, folds, design.options.seed)
        errors = _errors(relation, some, partial, folds, assign_folds(np.arange(row_count)))
        count, curves = latent.choose(design, errors, _PATIENCE[partial], row_count)
    latent.require_components(design, count)
    *_, (rotation, used, _) = itertools.islice(Stages(relation, rows, partial), count)
    rotation = latent.normalised(design, rotation, may_flip=len(relation.signs) == 1)
    scores, known = rows.columns @ rotation, (rows.responses, rows.weights)
    fit = relation.fit(scores, *known, aliased=design.options.aliased)
    fewer = [relation.fit(scores[:, :a], *known).rss for a in range(1, scores.shape[1])]
    gains = -np.diff([design.totals, *fewer, fit.rss], axis=0)
    components = latent.described(design, rotation, gains)
    details = {"errors": "none" if partial else "tests", "curves": curves, "components": components}
    notes = (
        *latent.component_notes(details, curves),
        ("Inner relation", f"{inner}, in each score"),
        *design.notes(),
        *errors_note("none" if partial else "tests"),
    )
    df = np.maximum(fit.df - sum(used) / len(fit.df), 0.0)
    fields = {field.name: getattr(fit, field.name) for field in dataclasses.fields(fit)}
    fields |= {
        "model": ScoredModel(design.model, fit.model, components["projection"]),
        "sample": design.sample,
        "options": design.options,
        "root": np.full((len(fit.params), 1), np.nan) if partial else fit.root,
        "df": df,
        "variance": variances(fit.rss, df, design.options),
        "estimator": f"{latent.NAMES[partial]}, with a curve in each score",
        "details": details,
        "notes": notes,
    }
    return Regularised(**fields)


def _read(design: Design) -> Observations:
    sample, curve = design.sample, dense_curve(design.model)
    projection, kernel = design.working(design.axes.directions), curve.design
    columns, responses = np.empty((sample.count, projection.shape[1])), sample.observed.T.copy()

    def read(block: slice) -> None:
        out = np.empty((design.width + 1, block.stop - block.start))
        kernel(sample.rows.block(block), design.model.state, (), out)
        columns[block] = out[:-1].T @ projection
        responses[block] -= out[-1, :, None]

    each_block(read, sample.count, design.width)
    return Observations(columns, responses, sample.weights)


def _errors(
    relation: Relation, rows: Observations, partial: bool, folds: int, labels: Array
) -> Iterator[Floats]:
    """By fold and response, for one component and up. Each fold finds its own components."""

    def of_fold(fold: int) -> Iterator[Floats]:
        test, stages = (
            rows.take(labels == fold),
            Stages(relation, rows.take(labels != fold), partial),
        )
        for stage in stages:
            yield test.shares @ np.square(test.responses - stages.predict(stage, test.columns))

    together = zip(*map(of_fold, range(folds)), strict=False)
    if (first := next(together, None)) is None:
        raise IdentifiabilityError(
            "Without one of the folds no column varies. Give the number of components."
        )
    yield np.array(first)
    try:
        yield from map(np.array, itertools.islice(together, _MOST_TUNED - 1))
    except (DataError, IdentifiabilityError):  # the rows cannot bear more
        return

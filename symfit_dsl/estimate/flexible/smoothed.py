"""The solution of a model with fitted functions, whose errors are not those of its coefficients."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.blocks import block_rows, one_blas_thread
from symfit_dsl.compiler.fitted import Function, function_columns, functions_of
from symfit_dsl.compiler.learning import values_of
from symfit_dsl.compiler.model import Model
from symfit_dsl.data.rows import Rows
from symfit_dsl.errors import DataError, IdentifiabilityError
from symfit_dsl.estimate.options import Options
from symfit_dsl.estimate.sample import Sample
from symfit_dsl.estimate.solution import Solution, variances
from symfit_dsl.solvers.loess import Loess, window_rows
from symfit_dsl.terms.loess.windows import VALUES, VARIANCE

_MOST_ROWS_IN_THREE_INPUTS = 20_000


class Smoothed(Solution):
    """The coefficient of each function is held at 1.

    `details` has the `noise` variance that scales the bands. For an additive model it also has the
    arrays of `Backfitting`: for each function its `partials`, and the `means`, `loads` and
    `patches` of the smoothed probes. `bread` is then the response of the coefficients.
    """

    @property
    def is_likelihood(self) -> bool:
        """As under a penalty, the likelihood is charged for the effective degrees of freedom."""
        return self.options.loss == "squared"

    @functools.cached_property
    def leverage(self) -> Floats:
        """The estimator leaves it here, as only that has it cheaply."""
        return np.asarray(self.cache["leverage"])[None]

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state["cache"]["leverage"] = self.cache.get("leverage")
        return state

    def spreads(self, rows: Rows, root: Any) -> Floats:
        """`root` says only whether they are scaled by the noise."""
        size = block_rows(self.bread.shape[1] // 8)
        blocks = (rows.take(slice(i, i + size)) for i in range(0, rows.count, size))
        with np.errstate(all="ignore"), one_blas_thread(rows.count * self.bread.shape[1], 1):
            found = np.concatenate([np.zeros(0), *map(self._variances, blocks)])
        noise = 1.0 if root is self.bread else self.details["noise"]
        return np.asarray(np.sqrt(found.clip(0) * noise))[None]

    @functools.cached_property
    def _arrays(self) -> dict[str, list[Floats]]:
        """Those of a loaded fit are lists."""
        own = self.details.keys() & {"partials", "means", "loads", "patches"}
        return {key: list(map(np.asarray, self.details[key])) for key in own}

    def _variances(self, rows: Rows) -> Floats:
        model, arrays, whole = self.model, self._arrays, slice(0, rows.count)
        if not arrays:
            (function,) = functions_of(model)
            return function.shape(model).variances(function.points(model, rows))
        curve = self.form.curves[0]
        responses = curve.projected(rows, whole, model.state, self.working, self.bread)
        beyond = np.zeros(rows.count)
        for j, function in enumerate(functions_of(model)):
            own, variance = self.responses(j, function.points(model, rows))
            responses += own
            beyond += variance
        return np.asarray(beyond + np.square(responses).sum(axis=1))

    def responses(self, j: int, points: Floats) -> tuple[Floats, Floats]:
        """In an additive model, how the jth function responds to each probe at these points, and
        its variance beyond that."""
        arrays = self._arrays
        surface: Any = functions_of(self.model)[j].shape(self.model)
        probed = surface._replace(loads=arrays["loads"][j], patches=arrays["patches"][j])
        outputs = probed.outputs(points)
        own = (outputs[VALUES].T - arrays["means"][j]) @ arrays["partials"][j]
        return own, outputs[VARIANCE] - np.square(outputs[VALUES]).sum(axis=0)


def smoothed(
    model: Model,
    sample: Sample,
    options: Options,
    estimator: str,
    settings: Sequence[str],
    residuals: Floats,
    leverage: Floats,
    df: float,
    *,
    working: Floats,
    bread: Floats,
    shares: Floats,
    penalty: Floats | None = None,
    arrays: Mapping[str, Any] = {},
    dropped: frozenset[int] | None = None,
) -> Smoothed:
    """`settings` describe each function, for the summary."""
    own, weighted = function_columns(model), sample.weigh(residuals)
    rss, free = np.array([weighted @ weighted]), np.array([df if df > 1e-4 else 0.0])
    variance = variances(rss, free, options)
    notes = tuple(
        ("Smoother", f"{model.parameters[j]}: {text}")
        for j, text in zip(np.flatnonzero(own), settings, strict=True)
    )
    params, held = (
        model.layout.without(dropped).conversion.matrix(model.state) @ working,
        own.copy(),
    )
    params[list(dropped or ())], held[list(dropped or ())] = np.nan, True
    solution = Smoothed(
        model, sample, options, working, params, held, bread, math.sqrt(variance[0]) * bread, rss,
        free, variance, np.ones(1), dropped,
        estimator=estimator, shares=shares, notes=notes, penalty=penalty,
        details={"noise": variance[0], **arrays},
    )  # fmt: skip
    solution.cache["leverage"] = leverage
    vars(solution)["fitted"] = sample.observed - residuals
    return solution


def target_of(model: Model, sample: Sample) -> Floats:
    """The response, less any offset."""
    if (offset := model.plan.predictors[0].offset) == 0:
        return np.asarray(sample.observed[0])
    return np.asarray(
        sample.observed[0] - values_of(model.plan, [offset], sample.rows, model.state)[0]
    )


def loess_for(function: Function, model: Model, sample: Sample, response: Floats) -> Loess:
    term, rows = function.term, sample.count
    needed = (
        math.comb(len(term.inputs) + term.degree, term.degree) + 1
    )  # the farthest has no weight
    if (found := window_rows(rows, term.span)) < min(needed, rows) or rows < needed - 1:
        fix = (
            f"Raise span to {math.ceil(1000 * needed / rows) / 1000:g}"
            if rows >= needed
            else "Add rows"
        )
        raise IdentifiabilityError(
            f"A window has {found} of the {rows:,} rows, and degree {term.degree} needs {needed}. "
            f"{fix}, or lower the degree.",
            function.place,
        )
    if len(term.inputs) > 2 and rows > _MOST_ROWS_IN_THREE_INPUTS:
        raise DataError(
            f"With over two inputs, local(…) takes up to {_MOST_ROWS_IN_THREE_INPUTS:,} rows, as "
            "its time grows with their square. Use smooth(…), or add terms of fewer inputs.",
            function.place,
        )
    points, is_gaussian = function.points(model, sample.rows), term.kernel == "gaussian"
    return Loess(points, sample.weights, response, term.span, term.degree, is_gaussian)

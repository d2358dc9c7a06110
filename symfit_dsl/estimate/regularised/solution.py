"""The solution of a regularised fit, from coefficients of the standardised columns."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.linalg

from symfit_dsl.arrays import Floats
from symfit_dsl.estimate.regularised.design import Design
from symfit_dsl.estimate.solution import Solution, row_lengths, variances
from symfit_dsl.named import cell
from symfit_dsl.solvers.reduction import triangle_of

_LARGEST_DENSE = 20_000


class Regularised(Solution):
    """`bread` gives the leverage, and `root` is NaN where no covariance is valid. In `details`:

    errors: what `root` is good for: "none", "bands" of the curve, "coefficients" too, or "tests".
    norms: the lengths of one response's working columns.
    alpha, curves: for each response, its penalty and its cross-validation.
    components: see `latent.described`.
    """

    @property
    def edf(self) -> float:
        return float((self.sample.count - self.df).sum())

    @property
    def has_tests(self) -> bool:
        return bool(self.details["errors"] == "tests")

    @functools.cached_property
    def stderr(self) -> Floats:
        if self.details["errors"] in ("none", "bands"):
            return np.full(len(self.params), np.nan)
        stderr = row_lengths(self.conversion @ self.root)
        return np.where(self.root.any(axis=1) & ~self.held, stderr, np.nan)

    @property
    def column_sizes(self) -> Floats:
        if "norms" not in self.details:
            return super().column_sizes
        return np.tile(self.details["norms"], len(self.rss))


def assemble(
    design: Design,
    slopes: Floats,
    spans: Sequence[Floats],
    used: Floats,
    estimator: str,
    details: Mapping[str, Any],
    notes: Sequence[tuple[str, str]],
) -> Regularised:
    """For each response: a column of `slopes`, a span B for which Z·B·BᵀZᵀ is the hat matrix, and
    the degrees of freedom `used`. None of these has the intercept."""
    options, free = design.options, design.free
    working = design.working(slopes)
    working[0] += design.means[design.size :]
    params = (design.conversion @ working.T.ravel()).reshape(-1, design.width)
    params[:, free:] = slopes.T / design.scales + 0.0  # so that a zero is exact
    misfit = design.responses - design.columns @ slopes
    rss, df = np.square(misfit).sum(axis=0), np.maximum(design.sample.count - free - used, 0.0)
    variance = variances(rss, df, options)
    level = np.eye(design.width, free) / design.weight**0.5
    breads = [np.hstack([level, design.working(span)]) for span in spans]
    root = np.full((params.size, 1), np.nan)
    if details["errors"] != "none":  # the responses' errors are correlated, unless they are known
        mixing = np.eye(len(rss))
        if len(rss) > 1 and rss.all() and not options.known_sigma:
            mixing = triangle_of(misfit / np.sqrt(rss)).T
        rows = zip(mixing * np.sqrt(variance)[:, None], breads, strict=True)
        root = np.vstack([np.hstack([share * bread for share in row]) for row, bread in rows])
    return Regularised(
        design.model, design.sample, options, working.T.ravel(), params.ravel(),
        np.zeros(params.size, dtype=bool), _side_by_side(breads), root, rss, df, variance,
        np.ones(len(rss)), frozenset() if options.aliased == "drop" else None,
        estimator=estimator, details={**details, "norms": design.norms},
        notes=(*notes, *design.notes(), *errors_note(details["errors"])),
    )  # fmt: skip


def _side_by_side(blocks: Sequence[Floats]) -> Any:
    blocks = [block if block.shape[1] else np.zeros((len(block), 1)) for block in blocks]
    if len(blocks) == 1:
        return blocks[0]
    if len(blocks) * sum(block.size for block in blocks) <= _LARGEST_DENSE:
        return scipy.linalg.block_diag(*blocks)
    from scipy import sparse

    return sparse.csr_array(sparse.block_diag(list(map(sparse.coo_array, blocks))))


def errors_note(errors: str) -> list[tuple[str, str]]:
    text = {
        "none": "none, since those of least squares do not hold for this fit",
        "bands": "none for the coefficients, which are biased; intervals are given the scores",
        "coefficients": "Bayesian, with the penalty as the prior; there are no tests",
    }.get(errors)
    return [("Errors", text)] if text else []


def choice_note(
    label: str, values: Sequence[float], curves: Sequence[Mapping[str, Any]]
) -> tuple[str, str]:
    """`values` has the choice of each response, or one for all."""
    text = ", ".join(cell(value, 4) for value in values)
    if curves:
        chosen = list(values) * (len(curves) // len(values))
        errors = (c["rmse"][list(c["at"]).index(v)] for c, v in zip(curves, chosen, strict=True))
        text += (
            f", by {curves[0]['folds']}-fold cross-validation, with an RMSE of "
            f"{', '.join(cell(error, 4) for error in errors)}"
        )
    return label, text

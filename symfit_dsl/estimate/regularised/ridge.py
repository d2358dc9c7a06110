"""Ridge regression. Along an axis of size s, the coefficient is s·uᵀy / (s² + alpha).

Its errors are Bayesian, as a smooth's are: the covariance is σ²·(ZᵀZ + alpha·I)⁻¹, which allows for
the bias. With more columns than rows that is too large to keep, and there is none.
"""

import math
from typing import Any

import numpy as np
import scipy.linalg

from symfit_dsl.arrays import Floats
from symfit_dsl.estimate.regularised.design import Design
from symfit_dsl.estimate.regularised.solution import Regularised, assemble, choice_note
from symfit_dsl.estimate.regularised.tuning import best, curve

_IN_A_DECADE = 10


def solve_ridge(design: Design, alpha: float | None) -> Regularised:
    sizes, directions, targets = design.axes
    if alpha == 0:
        design.require_full_rank()
    alphas, curves = _tuned(design) if alpha is None else (np.full(len(design.totals), alpha), [])
    squares = np.square(sizes)[:, None]
    slopes = directions @ (sizes[:, None] * targets / (squares + alphas))
    used = (squares / (squares + alphas)).sum(axis=0)
    is_tall = design.width <= design.sample.count
    if is_tall and len(sizes) < design.varies.sum():  # where the data say nothing, the prior does
        rest = scipy.linalg.qr(directions[design.varies])[0][:, len(sizes) :]
        directions = np.pad(directions, [(0, 0), (0, rest.shape[1])])
        directions[design.varies, len(sizes) :] = rest
        squares = np.pad(squares, [(0, rest.shape[1]), (0, 0)])
    spans = [directions / np.sqrt(squares[:, 0] + each) for each in alphas]
    errors = "tests" if alpha == 0 else "coefficients" if is_tall else "none"
    details = {"errors": errors, "alpha": alphas, "curves": curves}
    notes = [choice_note("Alpha", alphas.tolist() if alpha is None else [alpha], curves)]
    return assemble(design, slopes, spans, used, "ridge regression", details, notes)


def _tuned(design: Design) -> tuple[Floats, list[dict[str, Any]]]:
    """Each response's alpha, from one that leaves nothing down to one that changes nothing."""
    sizes, rows = design.axes.sizes, design.sample.count
    steps = math.ceil(_IN_A_DECADE * (2 * math.log10(sizes[0] / sizes[-1]) + 11))
    grid = sizes[0] ** 2 * 10 ** (3 - np.arange(steps) / _IN_A_DECADE)
    folds = design.folds(design.axes.directions)
    squares, along, scores = folds.spectra(sizes)
    shrunk = 1 / (squares[:, :, None] + grid)
    chosen, curves = [], []
    for k in range(len(design.totals)):
        misfit = (scores * along[:, None, :, k]) @ shrunk - folds.responses[:, :, k, None]
        errors = np.einsum("fia,fia->af", misfit, misfit)
        chosen.append(grid[at := best(errors.sum(axis=1), rows)])
        shown = max(at + _IN_A_DECADE, steps - 5 * _IN_A_DECADE)  # the rest is flat
        curves.append(curve(grid[:shown], errors[:shown], rows))
    return np.array(chosen), curves

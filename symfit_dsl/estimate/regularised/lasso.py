"""The lasso and the elastic net, each response by itself.

The degrees of freedom are those of ridge regression on the columns that are kept (Zou, Hastie and
Tibshirani), which for the lasso is their rank.
"""

import math
from typing import Any

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.estimate.regularised.design import Design, axes_of
from symfit_dsl.estimate.regularised.solution import Regularised, assemble, choice_note
from symfit_dsl.estimate.regularised.tuning import best, curve
from symfit_dsl.solvers.lasso import Columns, Path, Products

_IN_A_DECADE = 20
_STAGE = 10  # penalties between looks at whether to go on
_DECADES = 9
_PATIENCE = 30  # columns


def solve_lasso(design: Design, alpha: float | None, l1_ratio: float) -> Regularised:
    if alpha == 0:
        design.require_full_rank()
    problems = _Problems(design, l1_ratio, is_tuned=alpha is None)
    alphas, curves, found = [], [], []
    for k in range(len(design.totals)):
        if alpha is None:
            chosen, rough, record = problems.tuned(k)
            curves.append(record)
        else:
            chosen, rough = alpha, problems.at(k, alpha)
        alphas.append(chosen)
        found.append(_polished(design, k, rough, chosen * design.weight, l1_ratio))
    slopes, spans, used = zip(*found, strict=True)
    kept = ", ".join(f"{np.count_nonzero(each):,}" for each in slopes)
    notes = [
        choice_note("Alpha", alphas if alpha is None else [alpha], curves),
        *[("L1 ratio", f"{l1_ratio:g}")] * (l1_ratio < 1),
        ("Kept", f"{kept} of {design.size:,} columns"),
    ]
    details = {"errors": "none", "alpha": alphas, "curves": curves}
    name = "the lasso" if l1_ratio == 1 else "the elastic net"
    return assemble(design, np.transpose(slopes), spans, np.array(used), name, details, notes)


class _Problems:
    """Those of all the rows, and then of the rows without each fold."""

    def __init__(self, design: Design, l1_ratio: float, is_tuned: bool) -> None:
        self.design, self.l1_ratio = design, l1_ratio
        self.is_wide = design.size > len(design.columns)
        columns, responses = design.columns, design.responses
        self.cross = columns.T @ responses
        self.pairs = [(columns, responses) if self.is_wide else (columns.T @ columns, self.cross)]
        if is_tuned:
            self.folds = folds = design.folds()
            each = map(folds.training, range(folds.count))
            self.pairs += each if self.is_wide else zip(*folds.products(), strict=True)

    def _paths(self, k: int) -> list[Path]:
        kind, design = Columns if self.is_wide else Products, self.design
        reach = math.sqrt(design.totals[k])
        return [Path(kind(a, b[:, k]), design.lengths, reach) for a, b in self.pairs]

    def _follow(self, path: Path, penalties: Floats) -> Floats:
        return path.follow(penalties * self.l1_ratio, penalties * (1 - self.l1_ratio))

    def _grid(self, k: int) -> Floats:
        """Values of alpha, from the least that keeps no column."""
        design, lengths = self.design, self.design.lengths[self.design.varies]
        top = np.abs(self.cross[:, k]).max() / design.weight / self.l1_ratio or 1.0
        # Short columns join late, and ridge's part must fade too.
        least = lengths.min() ** 2 / design.weight if self.l1_ratio < 1 else top
        decades = _DECADES + math.log10(max(lengths.max() / lengths.min(), top / least))
        return np.asarray(top * 10 ** -np.arange(0, decades, 1 / _IN_A_DECADE))

    def at(self, k: int, alpha: float) -> Floats:
        steps = self._grid(k)[:: _IN_A_DECADE // 4]
        penalties = np.append(steps[steps > alpha], alpha) * self.design.weight
        return np.asarray(self._follow(self._paths(k)[0], penalties)[-1])

    def tuned(self, k: int) -> tuple[float, Floats, dict[str, Any]]:
        design, folds, rows = self.design, self.folds, self.design.sample.count
        grid, (whole, *paths) = self._grid(k), self._paths(k)
        slopes, errors = np.zeros((0, design.size)), np.zeros((0, folds.count))
        for start in range(0, len(grid), _STAGE):
            penalties = grid[start : start + _STAGE] * design.weight
            slopes = np.vstack([slopes, self._follow(whole, penalties)])
            found = np.array(list(map(self._follow, paths, np.outer(folds.shares, penalties))))
            misfit = found @ folds.columns.mT - folds.responses[:, None, :, k]
            errors = np.vstack([errors, np.square(misfit).sum(axis=2).T])
            at = best(errors.sum(axis=1), rows)
            if self._is_done(k, slopes, errors.sum(axis=1), at):
                break
        record = curve(grid[: len(errors)], errors, rows)
        return float(grid[at]), slopes[at], record | {"kept": np.count_nonzero(slopes, axis=1)}

    def _is_done(self, k: int, slopes: Floats, errors: Floats, at: int) -> bool:
        """Whether the path has reached least squares, or has long been getting worse and least
        squares promises no better."""
        design, rows = self.design, self.design.sample.count
        floor = np.square(design.responses[design.size :, k]).sum()
        rss = np.square(design.responses[:, k] - design.columns @ slopes[-1]).sum()
        if rss - floor <= errors[-1] * 0.01 / rows:
            return True
        then, now = np.count_nonzero(slopes[[at, -1]], axis=1)
        spare = rows - design.width
        unshrunk = floor * (rows / spare) ** 2 if spare > 0 else math.inf
        is_past = len(errors) - at > _STAGE and now > 1.5 * then + _PATIENCE
        return bool(is_past and unshrunk > errors[at])


def _polished(
    design: Design, k: int, rough: Floats, penalty: float, l1_ratio: float
) -> tuple[Floats, Floats, float]:
    """The slopes, solved again from the kept columns and not their products, with their span and
    degrees of freedom. Identical columns that are kept share their effect equally."""
    if not len(kept := rough.nonzero()[0]):
        return rough, np.zeros((design.size, 0)), 0.0
    l1, l2, signs = penalty * l1_ratio, penalty * (1 - l1_ratio), np.sign(rough[kept])
    lengths = np.ones(len(kept)) if l2 else design.lengths[kept]
    sizes, directions, targets = axes_of(design.columns[:, kept] / lengths, design.responses[:, k])
    squares, pull = np.square(sizes), l1 * signs / lengths
    values = directions @ ((sizes * targets - pull @ directions) / (squares + l2))
    if l2 and len(sizes) < len(kept):
        values -= (pull - directions @ (pull @ directions)) / l2
    slopes, span = rough.copy(), np.zeros((design.size, len(sizes)))
    is_even = not l2 or design.lengths[kept].max() < 1e4 * design.lengths[kept].min()
    if is_even and (values * signs > 0).all():
        slopes[kept] = values / lengths
    span[kept] = directions / np.sqrt(squares + l2) / lengths[:, None]
    return slopes, span, float((squares / (squares + l2)).sum())

"""Cross-validation on the folds' factors, and the choice that it makes.

Each fold is predicted from the others, about their own means. The columns' scales are those of all
the rows, so that a column that hardly varies outside one fold is not blown up.
"""

from typing import Any

import numpy as np

from symfit_dsl.arrays import Floats

_TIE = 0.01  # of one row's squared error
_SMALL = 0.05  # of the least squared error
_STEEP = 1e5  # the ratio of singular values beyond which their squares lose the smallest


class Folds:
    """`body` has a factor of [Z, Y] for each fold, and `lead` its column for the intercept, or
    zeros. `columns` and `responses` are the same about the means of the other folds."""

    def __init__(self, lead: Floats, body: Floats, responses: int) -> None:
        self.count, self.size = len(body), body.shape[2] - responses
        self._lead, self._body, self._others = lead, body, 1 - np.eye(self.count)
        self._weights = self._others @ np.square(lead).sum(axis=1)
        # Of the whole weight, without each fold. With no intercept to show it, folds count alike.
        self.shares = np.full(self.count, 1 - 1 / self.count)
        if lead.any():
            self.shares = self._weights / np.square(lead).sum()
        sums = self._others @ (lead[:, None] @ body)[:, 0]
        self._means = sums / np.where(self._weights > 0, self._weights, 1.0)[:, None]
        held_out = body - lead[:, :, None] * self._means[:, None]
        self.columns, self.responses = held_out[:, :, : self.size], held_out[:, :, self.size :]

    def training(self, fold: int) -> tuple[Floats, Floats]:
        """Factors of Z and Y without this fold."""
        kept = np.arange(self.count) != fold
        rows = self._body[kept] - self._lead[kept, :, None] * self._means[fold]
        rows = rows.reshape(-1, rows.shape[2])
        return rows[:, : self.size], rows[:, self.size :]

    def products(self) -> tuple[Floats, Floats]:
        """ZᵀZ and ZᵀY without each fold."""
        own = self._body.mT @ self._body
        products = (self._others @ own.reshape(self.count, -1)).reshape(own.shape)
        products -= (self._weights[:, None] * self._means)[:, :, None] * self._means[:, None]
        return products[:, : self.size, : self.size], products[:, : self.size, self.size :]

    def spectra(self, sizes: Floats) -> tuple[Floats, Floats, Floats]:
        """For the principal axes V without each fold: their squared sizes, falling and infinite
        where there is no axis; VᵀZᵀY; and the fold's own Z·V. `sizes` are those of all the rows."""
        if sizes[0] < _STEEP * sizes[-1]:
            gram, cross = self.products()
            squares, axes = np.linalg.eigh(gram)
            squares, axes = squares[:, ::-1], np.ascontiguousarray(axes[:, :, ::-1])
            along, floor = axes.mT @ cross, 1e-13 * sizes[0] ** 2
        else:
            found = []
            for columns, responses in map(self.training, range(self.count)):
                left, own, right = np.linalg.svd(columns, full_matrices=False)
                found.append((own**2, right.T, own[:, None] * (left.T @ responses)))
            squares, axes, along = map(np.array, zip(*found, strict=True))
            floor = (1e-14 * sizes[0]) ** 2
        return np.where(squares > floor, squares, np.inf), along, self.columns @ axes


def best(errors: Floats, rows: int) -> int:
    """The first candidate, and so the simplest, of those that tie for the least summed error."""
    errors = np.where(np.isnan(errors), np.inf, errors)
    return int((errors <= errors.min() * (1 + _TIE / rows) + 1e-24 * errors[0]).argmax())


def fewest(errors: Floats, rows: int) -> int:
    """The first candidate whose excess over the best is both small and within its own standard
    error. `errors` are by candidate and fold."""
    least = errors[at := best(errors.sum(axis=1), rows)]
    excess = errors[: at + 1] - least
    chance = excess.std(axis=1, ddof=1) * errors.shape[1] ** 0.5
    return int((excess.sum(axis=1) <= np.minimum(chance, _SMALL * least.sum())).argmax())


def curve(candidates: Any, errors: Floats, rows: int) -> dict[str, Any]:
    """The record of one response's squared `errors`, which are by candidate and fold."""
    folds, rmse = errors.shape[1], np.sqrt(errors.sum(axis=1) / rows)
    spread = errors.std(axis=1, ddof=1) * folds**0.5 / rows
    stderr = spread / (2 * np.where(rmse > 0, rmse, 1.0))
    return {"at": candidates, "rmse": rmse, "stderr": stderr, "folds": folds}

"""Additive fits in one score, then two, and so on, on rows in memory.

Principal scores do not depend on the curves. Those of PLS do, and an early one is found while the
later ones' effects still pass for noise. So when a new score explains much, all are found again in
turn, each for what the others leave.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.errors import DataError, IdentifiabilityError
from symfit_dsl.estimate.regularised.design import axes_of
from symfit_dsl.estimate.regularised.inner import Relation, values_at
from symfit_dsl.estimate.regularised.pursuit import Pursuit, criterion
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.solvers.reduction import triangle_of

_MUCH, _SOME = 0.8, 0.98  # what is left of the criterion after a gain
_MOST_SWEEPS = 8


class Observations(NamedTuple):
    """The columns along their principal axes, and the responses less any offset."""

    columns: Floats
    responses: Floats
    weights: Floats | None

    def take(self, rows: Array) -> "Observations":
        weights = None if self.weights is None else self.weights[rows]
        return Observations(self.columns[rows], self.responses[rows], weights)

    @property
    def shares(self) -> Floats:
        return np.ones(len(self.columns)) if self.weights is None else self.weights


class Stage(NamedTuple):
    """The `fit` in the scores of a `rotation`, and the degrees of freedom that each one `used`."""

    rotation: Floats
    used: tuple[float, ...]
    fit: Solution

    @property
    def score(self) -> float:
        fit = self.fit
        return float(
            criterion(fit.rss.sum(), fit.edf / len(fit.rss) + sum(self.used), fit.sample.count)
        )


class Stages:
    def __init__(self, relation: Relation, rows: Observations, partial: bool) -> None:
        self.relation, self.rows, self.partial = relation, rows, partial
        self.centre = self._mean(rows.columns)
        self.columns, self.roots = rows.columns - self.centre, np.sqrt(rows.shares)[:, None]

    def _mean(self, values: Floats) -> Floats:
        shares = self.rows.shares
        return np.asarray(shares @ values / shares.sum() * self.relation.intercept)

    def __iter__(self) -> Iterator[Stage]:
        """For as long as the columns have more directions."""
        misfit = self.rows.responses - self._mean(self.rows.responses)
        axes = axes_of(self.columns * self.roots, misfit).directions
        stage = None
        for axis in axes.T:
            rotation, used = stage[:2] if stage else (axes[:, :0], ())
            if self.partial:
                weights, spent, _ = self._pursuit(rotation, misfit).best()
                found = self._stage(np.column_stack([rotation, weights]), (*used, spent))
                stage = (
                    self._revised(found) if stage and found.score < _MUCH * stage.score else found
                )
            else:
                tried = (np.column_stack([rotation, sign * axis]) for sign in self.relation.signs)
                stage = min(
                    (self._stage(each, ()) for each in tried), key=lambda s: s.fit.rss.sum()
                )
            misfit = stage.fit.residuals.T
            yield stage

    def predict(self, stage: Stage, columns: Floats) -> Floats:
        return values_at(stage.fit.model, stage.fit, (columns - self.centre) @ stage.rotation)

    def _stage(self, rotation: Floats, used: tuple[float, ...]) -> Stage:
        """With each score made orthogonal to those before it, and its weights of length 1."""
        if self.partial:
            triangle = triangle_of(self.columns @ rotation * self.roots)
            rotation = rotation @ np.linalg.inv(triangle / triangle.diagonal()[:, None])
            rotation /= np.abs(np.linalg.qr(rotation).R.diagonal())
        fit = self.relation.fit(self.columns @ rotation, self.rows.responses, self.rows.weights)
        return Stage(rotation, used, fit)

    def _pursuit(self, earlier: Floats, misfit: Floats) -> Pursuit:
        scores = self.columns @ earlier
        weighted = scores * np.square(self.roots)
        loadings = weighted.T @ self.columns / np.vecdot(weighted.T, scores.T)[:, None]
        return Pursuit(self.relation, self.columns - scores @ loadings, misfit, self.rows.weights)

    def _revised(self, best: Stage) -> Stage:
        with contextlib.suppress(DataError, IdentifiabilityError, np.linalg.LinAlgError):
            for _ in range(_MOST_SWEEPS):
                stage = before = best
                for component in range(len(stage.used)):
                    stage = self._found_again(stage, component)
                    best = min(best, stage, key=lambda each: each.score)
                if not best.score < _SOME * before.score:
                    break
        return best

    def _found_again(self, stage: Stage, a: int) -> Stage:
        rotation, used, fit = stage.rotation.copy(), list(stage.used), stage.fit
        own = values_at(fit.model, fit, self.columns @ rotation * np.eye(len(used))[a])
        pursuit = self._pursuit(rotation[:, :a], fit.residuals.T + own - self._mean(own))
        axes, triangle = np.linalg.qr(rotation)
        rotation[:, a], used[a], _ = pursuit.starting_at(axes[:, a] * np.sign(triangle[a, a]))
        return self._stage(rotation, tuple(used))

"""Criteria that the residual sum does not give: PRESS, and the error on a validation table.

The pool ranks all the moves by their residual sums, and a judge decides among the best of them.
"""

import math
from collections.abc import Collection, Iterator, Sequence

import numpy as np
from scipy.linalg import lapack

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.blocks import map_runs
from symfit_dsl.searching.inputs import Readings
from symfit_dsl.searching.pool import Choice, Pool
from symfit_dsl.solvers.reduction import triangle_of

_GAIN = 1e-9
_FEWEST_MOVES, _MOST_MOVES, _ROWS_JUDGED = 4, 64, 100_000


class Judge:
    """Scores models by the weighted sum of their squared errors of prediction: on `validation`
    if there is one, and else on each fitted row as it is left out."""

    def __init__(self, pool: Pool, readings: Readings, validation: Readings | None) -> None:
        self._pool, self._readings = pool, readings
        self._pinned = len(readings.pinned)
        self._validation = pool.folded(validation) if validation else None
        self._moves = min(max(_ROWS_JUDGED // readings.count, _FEWEST_MOVES), _MOST_MOVES)

    def improvements(self, choice: Choice, score: float) -> Iterator[tuple[Choice, float]]:
        price = self._pool.price
        while True:
            least = price.misfit(choice.rss) - price.bar(len(choice.terms))
            moves = [
                *choice.drops(len(choice.terms) if self._validation is not None else self._moves),
                *(move for move in choice.adds(self._moves) if price.misfit(move.rss) < least),
                *choice.swaps(self._moves),
            ]
            models = [choice.terms.difference(m.dropped).union(m.added) for m in moves]
            scores = self.scores(models)
            if not (scores < score * (1 - _GAIN)).any():
                return
            choice, score = self._pool.choose(models[scores.argmin()]), float(scores.min())
            if not choice.is_sound:
                return
            yield choice, score

    def scores(self, models: Sequence[Collection[int]]) -> Floats:
        pool = self._pool
        chosen = [np.array(pool.columns_of(sorted(terms)), dtype=np.intp) for terms in models]
        places = [np.r_[: self._pinned, self._pinned + columns, -1] for columns in chosen]
        solvers = [_solver(pool.triangle[:, each]) for each in places]
        if self._validation is None:
            scores = self._press(chosen, solvers)
        else:
            errors = (self._validation[:, p] @ s[-1] for p, s in zip(places, solvers, strict=True))
            scores = np.array([each @ each for each in errors])
        # Within rounding, all models are as good.
        return np.where(np.isnan(scores), math.inf, np.maximum(scores, 100 * pool.price.floor))

    def _press(self, models: Sequence[Array], solvers: Sequence[Floats]) -> Floats:
        """Σ(r/(1 - h))², where a row's leverage h is its squared length in an orthonormal basis."""
        pool, pinned = self._pool, self._pinned
        used = np.unique(np.concatenate([np.zeros(0, dtype=np.intp), *models]))
        places = [np.r_[:pinned, pinned + used.searchsorted(each), -1] for each in models]

        def run(blocks: list[slice]) -> Floats:
            sums = np.zeros(len(models))
            for rows in blocks:
                columns = np.empty((pinned + len(used) + 1, rows.stop - rows.start))
                pool.candidates.fill(self._readings, pool.atoms[used], rows, columns)
                for i, (own, solver) in enumerate(zip(places, solvers, strict=True)):
                    solved = solver @ columns[own]
                    rest = 1 - np.einsum("ij,ij->j", solved[:-1], solved[:-1])
                    sums[i] += np.square(solved[-1] / np.where(rest > 1e-9, rest, 0.0)).sum()
            return sums

        return np.asarray(sum(map_runs(run, self._readings.count, len(used) + pinned)))


def _solver(columns: Floats) -> Floats:
    """The matrix that takes a model's columns and target to an orthonormal basis and residual."""
    triangle = triangle_of(columns)
    triangle[-1, -1] = 1.0
    return np.asarray(lapack.dtrtri(triangle)[0].T)

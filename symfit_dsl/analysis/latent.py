"""What a regularised fit says of its penalty, its cross-validation and its components."""

import math
from typing import Any

import numpy as np

from symfit_dsl.analysis.ranges import predict_checked_rows
from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.model import Model
from symfit_dsl.compiler.scored import ScoredModel, projected, score_names
from symfit_dsl.data.rows import Rows
from symfit_dsl.errors import OptionError
from symfit_dsl.estimate.regularised.solution import Regularised
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.named import Named, Table


def _detail(solution: Solution, key: str) -> Any:
    return solution.details.get(key) if isinstance(solution, Regularised) else None


def alpha(solution: Solution) -> list[float]:
    """For each response, or NaN if the method has none."""
    found = _detail(solution, "alpha")
    return [math.nan] * len(solution.rss) if found is None else list(found)


def cv_curves(solution: Solution) -> list[Table]:
    """For each response, the error of each candidate."""
    if not (curves := _detail(solution, "curves")):
        raise OptionError(
            'Only a fit whose alpha or components were chosen by "cv" has a cross-validation '
            "curve, as with method=Ridge() or PLS()."
        )
    name = "alpha" if _detail(solution, "components") is None else "components"
    keys = {"at": name, "rmse": "rmse", "stderr": "stderr", "kept": "kept"}
    return [Table({keys[k]: np.array(each[k]) for k in keys if k in each}) for each in curves]


class Components:
    """The components of a fit by PCR or PLS. Matrices have a column for each, and unless they are
    scores or say otherwise, a row for each of `columns`. They are for the centred columns Z, which
    are scaled if the method says so."""

    def __init__(self, solution: Solution) -> None:
        if (found := _detail(solution, "components")) is None:
            raise OptionError("Only a fit with method=PCR() or PLS() has components.")
        self._solution, self._found = solution, found
        self.count = len(found["gains"])
        self.names = tuple(score_names(self.count))
        self.columns = tuple(found["columns"])

    def __len__(self) -> int:
        return self.count

    def __repr__(self) -> str:
        return repr(self.explained)

    def _array(self, key: str) -> Floats:
        return np.array(self._found[key], dtype=float)

    @property
    def weights(self) -> Floats:
        """Each score is these, of length 1, times what the earlier scores leave of Z."""
        return self._array("weights")

    @property
    def loadings(self) -> Floats:
        """The slope of each column on each score, so that Z is about scores·loadingsᵀ."""
        return self._array("loadings")

    @property
    def response_loadings(self) -> Floats:
        """The slope of each response on each score."""
        return self._array("response_loadings")

    @property
    def rotation(self) -> Floats:
        """In the data's units: the scores are the columns, less their means, times this."""
        projection, model = self._array("projection"), self._outer
        own = slice(len(projection))
        conversion = model.layout.working.conversion.matrix(model.state)[own, own]
        return np.asarray(conversion @ projection)[-len(self.columns) :]

    @property
    def explained(self) -> Table:
        """The share of the variance of the `columns`, and of each response, that each adds."""
        totals = self._array("totals")
        shares = self._array("gains") / np.where(totals > 0, totals, np.nan)
        own = [("component", list(self.names)), ("columns", self._array("of_columns"))]
        return Table.of([*own, *zip(self._solution.model.responses, shares.T, strict=True)])

    @property
    def vip(self) -> Named[float]:
        """Each column's variable importance in projection. The mean of their squares is 1."""
        gains = self._array("gains").sum(axis=1).clip(0)
        shares = np.square(self.weights) @ gains / (gains.sum() or np.nan)
        return Named(self.columns, np.sqrt(len(self.columns) * shares).tolist())

    @property
    def scores(self) -> Floats:
        """A row for each row of the fitted table, NaN for those left out."""
        sample = self._solution.sample
        scores = self.of_rows(sample.rows)
        if sample.idle:
            at = sample.idle.rows.in_table(slice(None))
            scores[at] = self.of_rows(sample.idle.rows)[at]
        return scores

    def transform(self, new: Any, outside: str = "warn") -> Floats:
        """The scores of new rows. `outside` is as in `predict`."""
        return self.of_rows(predict_checked_rows(self._solution, new, outside)[0])

    @property
    def _outer(self) -> Model:
        model = self._solution.model
        return model.outer if isinstance(model, ScoredModel) else model

    def of_rows(self, rows: Rows) -> Floats:
        return rows.spread(projected(self._outer, self._array("projection"), rows).T).T

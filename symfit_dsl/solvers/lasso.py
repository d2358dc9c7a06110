"""The elastic net by active sets: the exact minimum of ½‖y - Xb‖² + l1·‖b‖₁ + ½·l2·‖b‖².

If the set A of nonzero coefficients and their signs s are known, the minimum solves

    (X_AᵀX_A + l2·I)·b_A = X_Aᵀy - l1·s.

If a sign comes out wrong, we go towards that point until a coefficient reaches zero, and drop it.
If not, the columns whose product with the residuals exceeds l1 join A, and if there are none we are
done. Each move lowers the objective, so no set recurs (Osborne, Presnell and Turlach's method). One
factorisation tries a set on all the penalties ahead, so a path costs only its changes of set.

Dependent columns make the equations singular. A trace of ridge then sends the solution far along
the dependency, so that the first coefficient to reach zero is the one to swap out.
"""

import numpy as np
from scipy.linalg import lapack

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.errors import ConvergenceError

_TRACE = 1e-12  # of a column's squared length
_SLACK = 1e-11  # of the greatest product that a column could have with the response
_FEW_COLUMNS = 24
_ALIKE = 1e4  # the ratio of squared lengths up to which eigenvectors keep their digits
_WINDOW_CELLS = 4000


class Products:
    """A problem given by XᵀX and Xᵀy."""

    def __init__(self, gram: Floats, cross: Floats) -> None:
        self.matrix, self.cross, self.rank = gram, cross, len(cross)

    def choose(self, active: Array) -> None:
        self.active, self.chosen = active, self.matrix.take(active, axis=0)

    def gram(self) -> Floats:
        return self.chosen.take(self.active, axis=1)

    def correlations(self, values: Floats) -> Floats:
        """Xᵀ(y - Xb), for each row of values of the active coefficients."""
        return self.cross - values @ self.chosen

    def solve(self, signs: Floats, l1: Floats, l2: Floats, trace: Floats) -> Floats:
        """A row for each of the penalties, or for the first alone where more would be dear."""
        gram, cross, size = self.gram(), self.cross[self.active], len(signs)
        diagonal = gram.reshape(-1)[:: size + 1]
        diagonal += trace
        if not l2[0]:
            base, slope = _solved(gram, np.array([cross, signs]).T).T
            return np.asarray(base - l1[:, None] * slope)
        if size <= _FEW_COLUMNS and trace.max() < _ALIKE * trace.min():
            sizes, axes, _ = lapack.dsyev(gram)
            along = (cross - l1[:, None] * signs) @ axes
            return np.asarray(along / (np.abs(sizes) + l2[:, None]) @ axes.T)
        diagonal += l2[0]
        return _solved(gram, cross - l1[0] * signs)[None]


class Columns(Products):
    """A problem given by X and y, for when XᵀX would be the larger."""

    def __init__(self, columns: Floats, target: Floats) -> None:
        self.matrix = np.ascontiguousarray(columns.T)
        self.cross, self.rank = self.matrix @ target, len(target)

    def gram(self) -> Floats:
        return self.chosen @ self.chosen.T

    def correlations(self, values: Floats) -> Floats:
        return self.cross - (values @ self.chosen) @ self.matrix.T

    def solve(self, signs: Floats, l1: Floats, l2: Floats, trace: Floats) -> Floats:
        if len(signs) <= self.rank or l2[0] < 1e5 * trace.max():
            return super().solve(signs, l1, l2, trace)
        chosen, right = self.chosen, self.cross[self.active] - l1[0] * signs
        kernel = chosen.T @ chosen + l2[0] * np.eye(self.rank)  # Woodbury's identity
        return np.asarray((right - chosen @ _solved(kernel, right @ chosen)) / l2[0])[None]


def _solved(matrix: Floats, right: Floats) -> Floats:
    _, solution, failed = lapack.dposv(matrix.T, right)
    return np.asarray(np.linalg.solve(matrix, right) if failed else solution)


class Path:
    """Follows one problem down through falling penalties. `lengths` are those of the columns, and
    `reach` that of the response, or bounds on them: they say what is only rounding."""

    def __init__(self, problem: Products, lengths: Floats, reach: float) -> None:
        self._problem = problem
        self._trace = _TRACE * np.square(lengths)
        self._slack = np.where(lengths > 0, _SLACK * lengths * reach, np.inf)
        self._window = max(_WINDOW_CELLS // len(lengths), 2)
        self._active = np.zeros(0, dtype=np.intp)
        self._signs = self._values = np.zeros(0)
        self._intake = 4  # how many may join at once, which grows while they all stay

    def follow(self, l1: Floats, l2: Floats) -> Floats:
        """The coefficients, with a row for each pair of penalties."""
        problem, slack = self._problem, self._slack
        found, done, moves = np.zeros((len(l1), len(slack))), 0, 0
        while done < len(l1):
            if (moves := moves + 1) > 1000 + 50 * len(slack):
                raise ConvergenceError("The lasso did not settle. Use a larger alpha.")
            active, signs, ahead = self._active, self._signs, slice(done, done + self._window)
            problem.choose(active)
            if len(active):
                trials = problem.solve(signs, l1[ahead], l2[ahead], self._trace[active])
            else:
                trials = np.zeros((len(l1[ahead]), 0))
            crossed = np.asarray((trials * signs <= 0).any(axis=1))
            if crossed[0]:
                slack = self._retreat(trials[0], slack)
                continue
            correlations = problem.correlations(trials)
            correlations[:, active] = 0.0
            excess = np.abs(correlations) - slack - l1[done : done + len(trials), None]
            failed = [*(crossed | (excess.max(axis=1) > 0)).tolist(), True]
            if good := failed.index(True):
                found[done : done + good, active] = trials[:good]
                self._values, done, moves, slack = trials[good - 1], done + good, 0, self._slack
            if good < len(trials) and crossed[good]:
                self._retreat(trials[good], slack)
            elif good < len(trials):
                self._admit(trials[good], correlations[good], excess[good], bool(l2[done]))
        return found

    def _admit(self, values: Floats, correlations: Floats, excess: Floats, ridged: bool) -> None:
        joining = (excess > 0).nonzero()[0]
        room = len(excess) if ridged else max(self._problem.rank - len(values), 1)
        if len(joining) > (most := min(self._intake, room)):
            joining = joining[(-excess[joining]).argsort(kind="stable")[:most]]
            self._intake = 2 * most
        self._active = np.concatenate([self._active, joining])
        self._signs = np.concatenate([self._signs, np.sign(correlations[joining])])
        self._values = np.concatenate([values, np.zeros(len(joining))])

    def _retreat(self, trial: Floats, slack: Floats) -> Floats:
        """Drop what would change sign first. Gives the slack to go on with at this penalty."""
        values, crossing = self._values, trial * self._signs <= 0
        is_new = values == 0
        if (leaving := crossing & is_new).any():
            self._intake = max(self._intake // 2, 1)
            if not (is_new & ~leaving).any():  # only rounding can turn them all back
                slack = slack.copy()
                slack[self._active[leaving]] = np.inf
        else:
            shares = values[crossing] / (values - trial)[crossing]
            values = values + shares.min() * (trial - values)
            leaving = values * self._signs <= 0
            leaving[crossing.nonzero()[0][shares.argmin()]] = True
        kept = ~leaving
        self._active, self._signs = self._active[kept], self._signs[kept]
        self._values = values[kept]
        return slack

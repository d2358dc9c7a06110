"""What every estimator returns, and all that the analyses read."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.blocks import each_block
from symfit_dsl.compiler.curve import Curve
from symfit_dsl.compiler.layout import Form
from symfit_dsl.compiler.model import Model
from symfit_dsl.data.rows import Rows
from symfit_dsl.estimate.options import Options
from symfit_dsl.estimate.problem import Problem
from symfit_dsl.estimate.sample import Sample
from symfit_dsl.solvers.triangle import without

Result = TypeVar("Result")


class Step(NamedTuple):
    """One iterate: the method that reached it, its residual sum and its working coefficients."""

    method: str
    rss: float
    working: Floats


@dataclass(frozen=True, eq=False)
class Solution:
    """Coefficients are `working`, those of the centred form, and `params` as they are reported.

    The covariance of `working` is root·rootᵀ. `bread` is the like root of (JᵀWJ)⁻¹, where W has the
    rows' weights times the `balance` of each response. Either may be a sparse array. `held` marks
    the coefficients that were `dropped` or are at a bound, and their rows are zero.

    `rss`, `df` (residual) and `variance` (of a reading of weight 1) have an entry for each
    response. `rivals` fit about as well: each is a residual sum, its `params`, and whether it is an
    optimum. The optimum from a replaced `start` is among them, however much worse it is.

    Where coefficients are shrunk, `shares` has the degrees of freedom that each takes up. A
    `penalty` has a weight for each, by whose product with it the residuals are lengthened.

    `details` are plain lists, text and numbers, or arrays, that an estimator leaves for its own
    analyses, and `notes` are its lines of the summary. Both are saved. A subclass, which adds no
    field, is saved by its name.
    """

    model: Model
    sample: Sample
    options: Options
    working: Floats
    params: Floats
    held: Array
    bread: Any
    root: Any
    rss: Floats
    df: Floats
    variance: Floats
    balance: Floats
    dropped: frozenset[int] | None = None
    history: tuple[Step, ...] = ()
    robust_weights: Floats | None = None
    rivals: tuple[tuple[float, Floats, bool], ...] = ()
    estimator: str = ""  # what took the place of the plain optimum, if anything did
    bending_bias: Floats | None = None  # what orthogonal distance leaves in `working`
    shares: Floats | None = None
    penalty: Floats | None = None
    details: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    notes: tuple[tuple[str, str], ...] = ()

    @functools.cached_property
    def cache(self) -> dict[str, Any]:
        """For what analyses derive from this solution."""
        return {}

    @property
    def is_likelihood(self) -> bool:
        """Whether this is the plain optimum of least squares, which most of the theory assumes."""
        return self.options.loss == "squared" and not self.estimator

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, some of which holds generated code."""
        state = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return state | {"cache": {k: v for k, v in self.cache.items() if k in REMEMBERED}}

    @property
    def has_rows(self) -> bool:
        """False for a fit that was loaded from a file, whose `sample` must not be used."""
        return isinstance(self.sample, Sample)

    @property
    def form(self) -> Form:
        return self.model.layout.without(self.dropped)

    @functools.cached_property
    def conversion(self) -> Any:
        """T, where `params` is T·`working`."""
        return self.form.conversion.matrix(self.model.state)

    @functools.cached_property
    def stderr(self) -> Floats:
        centred = bool(self.form.conversion.entries)
        stderr = row_lengths(self.conversion @ self.root if centred else self.root)
        stderr[self.held] = np.nan
        return stderr

    @property
    def has_tests(self) -> bool:
        """Whether a coefficient over its standard error is a test of it."""
        return True

    @property
    def column_sizes(self) -> Floats:
        """What each working coefficient is multiplied by to give its share of the curve."""
        return 1 / np.where(self.held, np.inf, row_lengths(self.bread))

    @property
    def rank(self) -> int:
        return len(self.held) - int(np.count_nonzero(self.held))

    @property
    def edf(self) -> float:
        return self.rank if self.shares is None else float(self.shares.sum())

    @property
    def df_resid(self) -> float:
        return self.sample.count - self.edf / len(self.rss)

    @functools.cached_property
    def fitted(self) -> Floats:
        return self.model.means(self.form, self.sample.rows, self.working)

    @functools.cached_property
    def residuals(self) -> Floats:
        return self.sample.observed - self.fitted

    @functools.cached_property
    def leverage(self) -> Floats:
        spreads = self.spreads(self.sample.rows, self.bread)
        return self.sample.weigh(spreads) ** 2 * self.balance[:, None]

    @np.errstate(all="ignore")
    def reduced(self) -> Any:
        """The rows reduced at the estimates, without any penalty. It takes a pass over them."""
        problem = Problem(self.form.curves, self.model.state, self.sample, self.balance)
        return problem.reduce(self.working)

    def spreads(self, rows: Rows, root: Any) -> Floats:
        """For each response and row, ‖rootᵀ·j‖, where j is the gradient by the coefficients."""
        return np.array([self._spread(curve, rows, root) for curve in self.form.curves])

    def _spread(self, curve: Curve, rows: Rows, root: Any) -> Floats:
        spread = np.empty(rows.count)
        curve.compile()

        def compute(block: slice) -> None:
            projected = curve.projected(rows, block, self.model.state, self.working, root)
            spread[block] = row_lengths(projected)

        each_block(compute, rows.count, curve.width)
        return spread


REMEMBERED: dict[str, Callable[[Solution], Any]] = {}


def remembered(analysis: Callable[[Solution], Result]) -> Callable[[Solution], Result]:
    """For an analysis of the fitted rows whose result is small and plain. It is computed once, and
    is saved with the fit, so that a loaded fit has it without the rows."""

    @functools.wraps(analysis)
    def recall(solution: Solution) -> Result:
        if analysis.__name__ not in solution.cache:
            solution.cache[analysis.__name__] = analysis(solution)
        result: Result = solution.cache[analysis.__name__]
        return result

    REMEMBERED[analysis.__name__] = recall
    return recall


def row_lengths(matrix: Any) -> Floats:
    if not isinstance(matrix, np.ndarray):
        return np.asarray(np.sqrt(matrix.power(2).sum(axis=1)))
    if matrix.size < 1000:  # where it costs nothing to be safe from overflow
        return np.asarray(np.hypot.reduce(matrix, axis=1, initial=0.0))
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", matrix, matrix)))


def variances(rss: Floats, df: Floats, options: Options) -> Floats:
    if options.known_sigma:
        return np.ones(len(rss))
    return np.array(
        [
            total / free if free > 1e-9 else np.nan
            for total, free in zip(rss.tolist(), df.tolist(), strict=True)
        ]
    )


def inverse_root(reduced: Any, held: Array) -> Any:
    """R⁻¹, with zero rows for the coefficients that are held."""
    inverse = without(reduced, held).inverse()
    if not held.any():
        return inverse
    return (
        inverse * ~held[:, None]
        if isinstance(inverse, np.ndarray)
        else inverse.multiply(~held[:, None]).tocsr()
    )

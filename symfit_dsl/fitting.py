"""The entrances: fitting a formula, and comparing fits."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Never

from symfit_dsl.analysis import compare as comparing
from symfit_dsl.analysis.leverage import cache_max_leverage
from symfit_dsl.compiler.model import table_for
from symfit_dsl.errors import OptionError
from symfit_dsl.estimate.job import make_job
from symfit_dsl.estimate.options import Regulariser
from symfit_dsl.language.formula import Formula
from symfit_dsl.limits import Limits, limits_or_default
from symfit_dsl.named import Table
from symfit_dsl.result import Fit


def fit(
    formula: str | Formula,
    data: Any,
    *,
    start: Mapping[str, float] | None = None,
    parameters: Iterable[str] | None = None,
    weights: Any = None,
    sigma: Any = None,
    noise: Mapping[str, Any] | None = None,
    loss: str = "squared",
    cov: str = "classic",
    method: str | Regulariser = "auto",
    missing: str = "drop",
    aliased: str = "raise",
    seed: int = 0,
    limits: Limits | None = None,
    **unknown: Never,
) -> Fit:
    """Fit `response ~ terms` or `response = expression` to a table.

    start: values for any of the parameters; none is required.
    parameters: names that are parameters, even if they are columns or look like slips.
    weights, sigma: relative precisions, or known standard deviations of the response. Either is a
        column name, an expression, an array or a number, or a dict of those by response.
    noise: input → the standard deviation of its measurement error, in any of those forms. The
        curve is then estimated in the true inputs. Give 0 to declare an input exact.
    loss: "squared", or the robust "huber", "soft_l1", "cauchy" or "tukey".
    cov: "classic", or "HC0" to "HC3" for errors that allow for unequal variances.
    method: "auto", "gauss-newton", "lm", "trf" or "dogbox"; "reml" or "gcv" for smooths; or for
        terms, a `Ridge`, `Lasso`, `PCR` or `PLS`.
    missing: "drop" leaves incomplete rows out, and "raise" refuses them.
    aliased: "raise" refuses dependent columns, and "drop" leaves the later ones out.
    seed: of the search for starting values, and of the bootstrap.
    """
    job = make_job(
        formula, table_for(formula, data, limits), start=start, parameters=parameters,
        weights=weights, sigma=sigma, noise=noise, loss=loss, cov=cov, method=method,
        missing=missing, aliased=aliased, seed=seed, limits=limits, **unknown,
    )  # fmt: skip
    solution = job.solve()
    cache_max_leverage(solution)
    return Fit(solution)


def compare(*fits: Fit) -> Table:
    """A row for each fit of the same rows, response and weights. `F` and `p` test each against the
    one before, where one of the two contains the other."""
    if len(fits) < 2 or not all(isinstance(each, Fit) for each in fits):
        raise OptionError("compare takes two or more fits, as in compare(small, large).")
    return comparing.compare([each.solution for each in fits])


def load(path: str | os.PathLike[str], *, limits: Limits | None = None) -> Fit | Any:
    """A `Fit` or a `Map` that its `save` wrote. Nothing in the file is executed."""
    from symfit_dsl.export import saved
    from symfit_dsl.maps.result import FORMAT, Map, restore

    found = saved.load(path, limits_or_default(limits), {FORMAT: restore})
    return found if isinstance(found, Map) else Fit(found)

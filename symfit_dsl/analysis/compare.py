"""Comparing fits of the same rows, with an F test between neighbours where one contains the other.

Nesting is found from the numbers and not from the names, since `poly(x, 2)` lies within
`spline(x)`: one model contains another if it can reproduce an arbitrary curve of that one exactly.
"""

import dataclasses
import itertools
import math
from collections.abc import Sequence

import numpy as np

from symfit_dsl.analysis.distributions import f_tail, reference_df
from symfit_dsl.analysis.figures import information, log_likelihood
from symfit_dsl.analysis.selection import has_valid_tests
from symfit_dsl.errors import OptionError, SymfitError
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.estimate.solve import refit
from symfit_dsl.named import Table


def compare(solutions: Sequence[Solution]) -> Table:
    for number, other in enumerate(solutions[1:], 2):
        if difference := _difference(solutions[0], other):
            raise OptionError(f"Fits 1 and {number} cannot be compared: {difference}.")
    pairs = [sorted(pair, key=lambda each: each.edf) for pair in itertools.pairwise(solutions)]
    nested = [_contains(large, small) for small, large in pairs]
    largest = max(solutions, key=lambda each: each.edf)
    ranks = [each.edf for each in solutions]
    chain = (
        all(nested) and largest.model.is_linear and ranks in (sorted(ranks), sorted(ranks)[::-1])
    )
    tests = [
        _test(small, large, largest if chain else large) if is_nested else (math.nan, math.nan)
        for (small, large), is_nested in zip(pairs, nested, strict=True)
    ]
    statistics, p = np.transpose([(math.nan, math.nan), *tests])
    return Table(
        {
            "formula": [str(each.model.formula) for each in solutions],
            "edf": np.array([float(rank) for rank in ranks]),
            "df_resid": np.array([each.df_resid for each in solutions]),
            "rss": np.array([each.rss.sum() for each in solutions]),
            "loglik": np.array([log_likelihood(each) for each in solutions]),
            "aic": np.array([information(each, bayesian=False) for each in solutions]),
            "bic": np.array([information(each, bayesian=True) for each in solutions]),
            "F": statistics,
            "p": p,
        }
    )


def _difference(first: Solution, second: Solution) -> str:
    a, b = first.sample, second.sample
    if a.count != b.count:
        return (
            f"they use {a.count:,} and {b.count:,} rows. "
            "Fit both to the rows that are complete for both"
        )
    moved = (
        a.rows.height == b.rows.height
        and (a.rows.in_table(slice(None)) != b.rows.in_table(slice(None))).any()
    )
    if (
        moved
        or a.observed.shape != b.observed.shape
        or not np.allclose(a.observed, b.observed, rtol=1e-12, atol=0)
    ):
        return "their rows or their responses differ"
    weights = [1.0 if sample.weights is None else sample.weights for sample in (a, b)]
    if first.options.known_sigma != second.options.known_sigma or not np.allclose(
        weights[0], weights[1], rtol=1e-12, atol=0
    ):
        return "their weights differ"
    return "their losses differ" * (first.options.loss != second.options.loss)


def _contains(large: Solution, small: Solution) -> bool:
    classic = all(
        each.is_likelihood and each.options.cov == "classic" and has_valid_tests(each)
        for each in (large, small)
    )
    shrunk = large.shares is not None or small.shares is not None
    if large.rank == small.rank or len(large.rss) > 1 or shrunk or not classic:
        return False
    sample = large.sample
    scatter = math.sqrt(small.rss[0] / sample.count) * (1.0 if small.model.is_linear else 0.1)
    wobble = scatter * (small.bread @ np.random.default_rng(0).normal(size=small.bread.shape[1]))
    curve = small.model.means(small.form, small.sample.rows, small.working + wobble)
    try:
        misfit = refit(large, dataclasses.replace(sample, observed=curve)).rss[0]
    except SymfitError:
        return False
    return bool(misfit <= 1e-12 * scatter**2 + 1e-26 * np.square(sample.weigh(curve)).sum())


def _test(small: Solution, large: Solution, scaled_by: Solution) -> tuple[float, float]:
    tested = large.rank - small.rank
    with np.errstate(all="ignore"):
        statistic = float(max(small.rss[0] - large.rss[0], 0.0) / tested / scaled_by.variance[0])
    return statistic, f_tail(statistic, tested, reference_df(scaled_by))

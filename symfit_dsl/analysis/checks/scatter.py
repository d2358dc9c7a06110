"""Checks of the residuals' size: against the sigma given, and from place to place."""

import math
from collections.abc import Iterator

import numpy as np

from symfit_dsl.analysis.checks.finding import MAX_RATIO, Finding, format_ratio
from symfit_dsl.analysis.checks.residuals import LEVEL, Residuals
from symfit_dsl.analysis.distributions import f_tail, two_sided
from symfit_dsl.arrays import Array, Floats

_LEAST_RATIO = 1.5


def against_sigma(residuals: Residuals) -> Iterator[Finding]:
    options = residuals.solution.options
    if not options.known_sigma or options.loss != "squared":
        return
    reduced = float(residuals.values @ residuals.values) / residuals.df
    tail = f_tail(reduced, residuals.df, math.inf)
    if min(tail, 1 - tail) < LEVEL / 2 and not 0.7 < reduced < 1.4:
        yield Finding(
            "sigma_mismatch",
            f"The residuals are {reduced**0.5:.3g} times the sigma given, so the model or sigma "
            "is wrong, and with it the errors. If sigma is only relative, pass weights instead.",
            reduced**0.5,
        )


def unequal_variance(residuals: Residuals) -> Iterator[Finding]:
    """Glejser's test on ranks for a quantity, and Levene's for a factor."""
    if residuals.solution.options.cov != "classic":
        return
    some = residuals.some
    # Residuals within half a rounding step say nothing of the variance.
    sizes = np.maximum(np.abs(residuals.tamed[some]), residuals.resolution[some] / 2)
    # Fitting ties sizes together, as the two of a duplicate are equal, so fewer are independent.
    df = len(sizes) * residuals.df / residuals.sample.count - 2
    tests = []
    for name, values in residuals.along.items():
        if values.dtype.kind != "f":
            tests.append((*_sizes_by_level(sizes, values), name))
        elif df >= 1:
            ranks = _ranks(values)
            tests.append((*_trend_in_size(sizes, ranks, df), name))
            if (
                (ranks.min() < ranks) & (ranks < ranks.max())
            ).any():  # from the middle to both ends
                tests.append((*_trend_in_size(sizes, np.abs(ranks - 0.5), df), name))
    found = [
        (p, -ratio, name)
        for p, ratio, name in tests
        if p * len(tests) < LEVEL and ratio > _LEAST_RATIO
    ]
    if found:
        _, ratio, name = min(found)
        solution = residuals.solution
        takes_cov = solution.is_likelihood and not solution.model.layout.has_functions
        fix = (
            'Give weights, transform the response, or pass cov="HC3".'
            if takes_cov
            else "Give weights, or transform the response."
        )
        yield Finding(
            "heteroscedastic",
            f"The scatter changes {format_ratio(-ratio, 2)}-fold with {name}, so the errors are "
            f"not to be trusted. {fix}",
            min(-ratio, MAX_RATIO),
        )


def _ranks(values: Floats) -> Floats:
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[codes] / len(values))


def _trend_in_size(sizes: Floats, ranks: Floats, df: float) -> tuple[float, float]:
    u, v = ranks - ranks.mean(), sizes - sizes.mean()
    r = float(u @ v / np.sqrt((u @ u) * (v @ v)))
    if not (p := two_sided(r * math.sqrt(df / max(1 - r * r, 1e-300)), df)) < LEVEL:
        return float(p), 1.0
    low, high = np.quantile(ranks, [1 / 3, 2 / 3])
    ends = (
        sizes[(ranks <= low) & (ranks < ranks.max())].mean(),
        sizes[(ranks >= high) & (ranks > ranks.min())].mean(),
    )
    return float(p), float(max(ends) / min(ends))


def _sizes_by_level(sizes: Floats, codes: Array) -> tuple[float, float]:
    kept = np.bincount(codes)[codes] >= 5
    codes, sizes = np.unique(codes[kept], return_inverse=True)[1], sizes[kept]
    counts = np.bincount(codes)
    if len(counts) < 2:
        return 1.0, 1.0
    means = np.bincount(codes, sizes) / counts
    between = counts @ np.square(means - sizes.mean()) / (len(counts) - 1)
    within = np.square(sizes - means[codes]).sum() / (len(sizes) - len(counts))
    # Sizes from few rows are correlated, which makes the plain test too eager.
    statistic = between / within * (1 - 1.5 * len(counts) / len(sizes))
    return f_tail(statistic, len(counts) - 1, len(sizes) - len(counts)), float(
        means.max() / means.min()
    )

"""Checks for a pattern in the residuals: from row to row, or along the inputs."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from symfit_dsl.analysis.checks.finding import MAX_RATIO, Finding, format_ratio
from symfit_dsl.analysis.checks.residuals import FITTED, LEVEL, Residuals
from symfit_dsl.analysis.distributions import f_tail, two_sided
from symfit_dsl.arrays import Array, Floats
from symfit_dsl.data.column import Column
from symfit_dsl.data.variables import group_codes

_LEAST_CORRELATION = 0.2
_MOST_MULTIPLIED = 10
_FEW_LEVELS = 5


def serial(residuals: Residuals) -> Iterator[Finding]:
    correlation, p = neighbours(residuals.tamed, residuals.rank)
    if p < LEVEL and abs(correlation) > _LEAST_CORRELATION and not _is_sorted_by_noise(residuals):
        yield Finding(
            "autocorrelated",
            f"Each residual has a correlation of {correlation:.2f} with the one before it, so "
            "the errors are not to be trusted. If the rows are in time order, add a lag of the "
            "response. If they are sorted by an input, the model misses a trend.",
            correlation,
        )


def neighbours(ordered: Floats, rank: float) -> tuple[float, float]:
    """The correlation of each value with the next, and its p-value."""
    correlation = float(ordered[1:] @ ordered[:-1] / (ordered @ ordered))
    # Fitting makes neighbours unlike, by up to a row's share of the coefficients.
    excess = correlation + (rank if correlation < 0 else 1) / len(ordered)
    return correlation, float(two_sided(excess * math.sqrt(len(ordered)), math.inf))


def _is_sorted_by_noise(residuals: Residuals) -> bool:
    """Whether consecutive readings of an input are closer than independent noise would leave them,
    which is 0.95 standard deviations at the median. A sound fit has a trend along such an order."""
    inputs = residuals.sample.rows.inputs
    return any(
        np.mean(np.square(np.diff(inputs[slot])) < 0.5**2 * variance[1:]) > 0.5
        for slot, variance in residuals.sample.noise.items()
    )


def lack_of_fit(residuals: Residuals, independent: bool) -> list[Finding]:
    """The first test that fails. Autocorrelation would fail the later ones by itself."""
    tests = [_against_replicates, _added_terms, _trend] if independent else [_against_replicates]
    return list(itertools.islice((found for test in tests for found in test(residuals)), 1))


def _against_replicates(residuals: Residuals) -> Iterator[Finding]:
    sample, values, roots, df = residuals.sample, residuals.values, residuals.roots, residuals.df
    inputs = [v for v in sample.rows.inputs if v is not None]
    if (
        residuals.solution.options.loss != "squared"
        or not inputs
        or any(_all_distinct(v[residuals.some]) for v in inputs)
    ):
        return
    ranks = (np.unique(v, return_inverse=True)[1] for v in inputs)  # labels have a size limit
    codes = group_codes([Column("number", r.astype(float)) for r in ranks], sample.count)
    cells = np.unique(codes, return_inverse=True)[1]
    weights = np.bincount(cells, np.square(roots))
    lack = float((np.square(np.bincount(cells, values * roots)) / weights).sum())
    pure, pure_df = float(values @ values) - lack, sample.count - len(weights)
    if pure_df < 2 or df - pure_df < 0.5 or not pure > 1e-12 * lack:
        return
    # Rounding can make replicates agree more closely than its own variance.
    pure = max(pure, pure_df * float(np.mean(np.square(residuals.resolution))) / 12)
    ratio = lack / (df - pure_df) / (pure / pure_df)
    if f_tail(ratio, df - pure_df, pure_df) < LEVEL and lack * (1 - 1 / ratio) > 0.02 * pure:
        yield Finding(
            "lack_of_fit",
            "The model misses the means of repeated readings by more than their own scatter "
            f"allows: F is {format_ratio(ratio)} on {df - pure_df:.0f} and {pure_df} degrees of "
            "freedom. Add a term, or change the model's shape.",
            min(ratio, MAX_RATIO),
        )


def _all_distinct(values: Array) -> bool:
    return len(np.unique(values)) == len(values)


def _added_terms(residuals: Residuals) -> Iterator[Finding]:
    """A t test for adding each square and product, as in Tukey's test and Ramsey's RESET."""
    some, candidates = residuals.some, list(_candidates(residuals))
    df = len(some) * residuals.df / residuals.sample.count - 1
    if not candidates or df < 1:
        return
    added = np.array([values for _, values in candidates])
    added *= residuals.roots[some]
    clipped = residuals.tamed[some] * np.sqrt(1 - residuals.leverage[some].clip(max=1))
    *columns, left = residuals.unexplained(np.vstack([added, clipped]).T).T.copy()
    min_variance = float(np.mean(np.square(residuals.resolution[some]))) / 12
    tests = [
        (*_partial_correlation(column, left, df, min_variance), name)
        for (name, _), column, whole in zip(candidates, columns, added, strict=True)
        if column @ column > 1e-10 * (whole @ whole)  # the model does not have it already
    ]
    found = [(r, name) for r, p, name in tests if p * len(tests) < LEVEL]
    if found:
        # An input's name says more than the fitted value does, so the first wins a tie.
        correlation, name = max(found, key=lambda each: round(each[0], 6))
        yield Finding(
            "lack_of_fit",
            f"The residuals follow {name}, with a partial correlation of {correlation:.2f}. "
            "Add such a term, or change the model's shape.",
            correlation,
        )


def _candidates(residuals: Residuals) -> Iterator[tuple[str, Floats]]:
    """Products of the inputs and of small factors' indicators, and the fitted value's square."""
    inputs, fitted = [], []
    for name, values in residuals.along.items():
        if name == FITTED:
            fitted.append((name, values))
        elif values.dtype.kind == "f":
            inputs.append((name, values))
        elif len(levels := np.unique(values)) <= _FEW_LEVELS:
            inputs += [(name, (values == level) * 1.0) for level in levels[1:]]
    for group in (inputs[:_MOST_MULTIPLIED], fitted):
        scaled = [(name, (values - values.mean()) / np.ptp(values)) for name, values in group]
        for (a, u), (b, v) in itertools.combinations_with_replacement(scaled, 2):
            yield f"the square of {a}" if a == b else f"the product of {a} and {b}", u * v


def _partial_correlation(
    column: Floats, left: Floats, df: float, min_variance: float
) -> tuple[float, float]:
    """Its size and p-value. The error is the larger of the classic one and the sandwich, so that
    unequal variance does not pass for a missing term. `min_variance` is that of rounding."""
    length, score = column @ column, column @ left
    if not (correlation := abs(score) / np.sqrt(length * (left @ left))) > _LEAST_CORRELATION:
        return float(correlation), 1.0  # too small to report
    squares = np.square(left - column * score / length)
    variance = max(length * squares.mean(), np.square(column) @ squares) * len(left) / df
    variance = max(variance, length * min_variance)
    return float(correlation), float(two_sided(score / np.sqrt(variance), df))


def _trend(residuals: Residuals) -> Iterator[Finding]:
    tamed = residuals.tamed[residuals.some]
    tests = [
        (*neighbours(tamed[in_order(values)], residuals.rank), name)
        for name, values in residuals.along.items()
        if values.dtype.kind == "f"
    ]
    correlation, p, name = max(tests, default=(0.0, 1.0, ""))
    if p * len(tests) < LEVEL and correlation > _LEAST_CORRELATION:
        yield Finding(
            "lack_of_fit",
            f"The residuals follow a pattern along {name}: neighbours have a correlation of "
            f"{correlation:.2f}. Add a term, or change the model's shape.",
            correlation,
        )


def in_order(values: Floats) -> Array:
    """A stable sort, by way of the much quicker unstable one where there are no ties."""
    order = values.argsort()
    return order if np.diff(values[order]).all() else values.argsort(kind="stable")

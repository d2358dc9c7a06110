"""Checks that say when to trust a fit.

A finding needs both evidence and size: tests are at about 1 in 500 each, so that a sound fit rarely
has one, and each has a least effect, so that a million rows do not report what does not matter.
"""

from collections.abc import Iterator

import numpy as np

from symfit_dsl.analysis.checks.finding import Finding, Findings
from symfit_dsl.analysis.checks.knots import few_knots
from symfit_dsl.analysis.checks.outliers import Outliers, downweighted
from symfit_dsl.analysis.checks.patterns import lack_of_fit, serial
from symfit_dsl.analysis.checks.residuals import Residuals
from symfit_dsl.analysis.checks.scatter import against_sigma, unequal_variance
from symfit_dsl.analysis.checks.structure import structure_findings
from symfit_dsl.blocks import one_blas_thread
from symfit_dsl.estimate.batched.passes import sampled
from symfit_dsl.estimate.solution import Solution, remembered

__all__ = ["Finding", "Findings", "check"]


def check(solution: Solution) -> Findings:
    return Findings(Finding(*each) for each in findings(solution))


@remembered
def findings(solution: Solution) -> list[Finding]:
    """The serious ones first."""

    def found() -> Iterator[Finding]:
        yield from structure_findings(solution)
        for response in range(len(solution.rss)):
            prefix = f"For {solution.model.responses[response]}: " * (len(solution.rss) > 1)
            for finding in _residual_findings(Residuals(sampled(solution), response)):
                yield finding._replace(message=prefix + finding.message)

    with (
        np.errstate(all="ignore"),
        one_blas_thread(solution.sample.count, len(solution.params) + 1),
    ):
        return sorted(found(), key=lambda finding: not finding.serious)


def _residual_findings(residuals: Residuals) -> Iterator[Finding]:
    """In an order that keeps one flaw from being reported under the names of others."""
    if not residuals.is_testable:
        return
    if residuals.solution.options.loss != "squared":
        yield from downweighted(residuals)
        if not residuals.robust_scale:  # the rows that have weight are fitted exactly
            return
    else:
        outliers = Outliers(residuals)
        yield from outliers.findings()
        if (rest := outliers.set_aside()) is None or not rest.is_testable:
            return
        residuals = rest
    if not residuals.sample.noise:
        yield from against_sigma(residuals)
    if residuals.is_rounding_error:
        return
    yield from (autocorrelated := list(serial(residuals)))
    if not residuals.sample.noise:  # which gives a sound fit a trend, and uneven scatter
        misses = list(few_knots(residuals)) or lack_of_fit(residuals, not autocorrelated)
        yield from misses or unequal_variance(residuals)

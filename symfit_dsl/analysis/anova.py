"""Type II tests: each term after all the others, bar those that contain it.

For a set S of coefficients, the Wald statistic W(S) is by how much the residual sum would grow
without them, in units of the variance. The test of a term with relatives (the terms containing it)
is W(term and relatives) - W(relatives). Written so, it holds for robust covariances too, as in
Fox and Weisberg's `car::Anova`.

No test removes the intercept. If a term holds it, as `g` does in `0 + g`, the constant is X·c, and
W is minimised over the hypotheses β = t·c. The tests are then those of `1 + g`.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from symfit_dsl.analysis.distributions import f_tail, reference_df
from symfit_dsl.analysis.implicit_intercept import find_constant_coefficients
from symfit_dsl.analysis.selection import has_valid_tests
from symfit_dsl.analysis.smooths import smooths
from symfit_dsl.arrays import Array, Floats, dense
from symfit_dsl.errors import OptionError
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.named import Named
from symfit_dsl.solvers.reduction import triangle_of


class Test(NamedTuple):
    """`sum_sq` is NaN where the test is not one of sums of squares. `F` and `p` are NaN if the
    fitted rows also selected the model."""

    sum_sq: float
    df: float
    F: float
    p: float


def anova(solution: Solution) -> Named[Test]:
    if not solution.has_tests:
        raise OptionError(
            f"A fit by {solution.estimator} has no tests, since its coefficients are biased. "
            "Compare models by their cross-validated errors."
        )
    layout, curves = solution.model.layout, smooths(solution)
    tests: dict[str, Test] = {}
    for response, part in enumerate(layout.written):
        terms = {c.term: c.atoms for c in part.columns if c.atoms or len(part.columns) == 1}
        terms = {t: a for t, a in terms.items() if a or not layout.plan.roles.is_terms}
        constant = find_constant_coefficients(solution, part)
        for term, atoms in terms.items():
            names = (c.curve or c.name for c in part.columns if c.term == term)
            if shrunk := {name: None for name in names if name in curves}:
                tests |= {name: Test(math.nan, *curves[name][1:]) for name in shrunk}
                continue
            own, relatives = np.zeros((2, len(layout.names)), dtype=bool)
            own[part.span] = [column.term == term for column in part.columns]
            relatives[part.span] = [c.atoms > atoms and not c.modes for c in part.columns]
            scale = solution.variance[response if layout.is_direct and len(layout.parts) > 1 else 0]
            tests[term] = joint_test(solution, own, relatives, constant, scale)
    return Named(tests, tests.values())


def joint_test(
    solution: Solution, own: Array, relatives: Array, constant: Floats, variance: float
) -> Test:
    """Test the coefficients in `own`. `constant` is c, or zero if no term holds the intercept."""
    own, relatives = own & ~solution.held, relatives & ~solution.held
    holds_intercept = bool(constant[own].any() and not constant[relatives].any())
    if not (count := int(own.sum()) - holds_intercept):
        return Test(math.nan, 0, math.nan, math.nan)
    statistic = _wald(solution, own | relatives, constant) - _wald(solution, relatives, constant)
    statistic = max(statistic, 0.0)
    options, layout = solution.options, solution.model.layout
    exact = layout.is_direct and options.cov == "classic" and solution.is_likelihood
    exact &= solution.shares is None
    ratio = statistic / count if has_valid_tests(solution) else math.nan
    p = f_tail(ratio, count, reference_df(solution))
    return Test(statistic * float(variance) if exact else math.nan, count, ratio, p)


def _wald(solution: Solution, chosen: Array, constant: Floats) -> float:
    if not chosen.any():
        return 0.0
    # The reported coefficients vanish just when the working ones do, unless centring mixes in
    # others. Their rows of T may be nearly dependent, so T is undone among the chosen.
    conversion = dense(solution.conversion[chosen])
    values, root = solution.working[chosen], dense(solution.root[chosen])
    if conversion[:, ~chosen].any():
        mixed = np.linalg.solve(conversion[:, chosen], conversion[:, ~chosen])
        values, root = (
            values + mixed @ solution.working[~chosen],
            root + mixed @ solution.root[~chosen],
        )
    triangle = triangle_of(root.T.copy(order="F"))
    if not np.isfinite(triangle).all() or not triangle.diagonal().all():
        return math.nan
    scores = solve_triangular(triangle, values, trans="T")
    if constant[chosen].any():
        direction = np.linalg.solve(conversion[:, chosen], constant[chosen])
        direction = solve_triangular(triangle, direction, trans="T")
        scores -= direction * (direction @ scores) / (direction @ direction)
    return float(np.square(scores).sum())

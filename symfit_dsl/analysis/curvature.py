"""How far a model is from linear in its parameters, and the bias and skewness that follow.

Let L·Lᵀ = (JᵀJ)⁻¹. In the coordinates that L gives, row i has the slopes q_i = Lᵀ·j_i, which are
orthonormal over the rows, and the second derivatives A_i = Lᵀ·H_i·L. With T_a = Σ_i q_ia·A_i:

    bias (Box, 1971)                  -σ²/2 · L · Σ_i q_i·tr(A_i)
    curvature (Bates and Watts, 1980) σ·√(Σ (2‖A‖² + tr(A)²) / (p + 2)), over the faces T_a for the
                                      parameter effects, and over the rest of the A_i for intrinsic
    skewness (Hougaard, 1985)         -3σ · Σ u_a·u_b·u_c·T_abc, with u a row of L at unit length

Second derivatives are taken by parameters and not by coefficients, and only when asked for.
"""

import dataclasses
import functools
import math
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import sympy

from symfit_dsl.analysis.distributions import reference_df
from symfit_dsl.arrays import Floats
from symfit_dsl.blocks import map_runs
from symfit_dsl.compiler.calculus import derivative
from symfit_dsl.compiler.curve import Curve
from symfit_dsl.compiler.kernels import Kernel, kernel
from symfit_dsl.errors import OptionError, listed
from symfit_dsl.estimate.batched.passes import over_rows
from symfit_dsl.estimate.solution import Solution, inverse_root

MOST_COEFFICIENTS = 60
_CORRECTED = "less its bias"


class Curvature(NamedTuple):
    """Root mean squares, times √F at 95%. Below about 0.3, the usual intervals can be trusted."""

    intrinsic: float
    parameter_effects: float


@functools.lru_cache(maxsize=64)
def _second_derivatives(curve: Curve) -> tuple[list[Curve], list[tuple[int, int]], Kernel]:
    """Each parameter's own curve, the pairs that have a second derivative, and its kernel."""
    slopes = [derivative(curve.outer, part.symbol) for part in curve.parts]
    bends = {
        (s, t): derivative(slopes[s], curve.parts[t].symbol)
        for s in range(len(slopes))
        for t in range(s + 1)
    }
    bends = {pair: curve.inner(bend) for pair, bend in bends.items() if bend != sympy.S.Zero}
    alone = [Curve(part.symbol, [part], curve.slot) for part in curve.parts]
    for each in (curve, *alone):
        each.compile()
    return alone, list(bends), kernel(tuple(bends.values()), len(bends))


def is_measurable(solution: Solution) -> bool:
    is_smooth = not any(curve.kinked for curve in solution.form.curves)
    return solution.is_likelihood and solution.shares is None and is_smooth


def _bread(solution: Solution) -> Any:
    """L at the estimates themselves. The solver's may be from one tiny step before, and the sums
    here cancel enough for that to show."""
    if "bread" not in solution.cache:
        with np.errstate(all="ignore"):
            solution.cache["bread"] = inverse_root(solution.reduced(), solution.held)
    return solution.cache["bread"]


def _summed(solution: Solution, of_block: Any, width: int) -> Any:
    """Sums `of_block(q, bends)` over the rows. `bends` has, for each pair of parameters, its
    second derivative and their two slopes, so that A_i = Σ bend·(u·vᵀ + v·uᵀ)."""
    if not is_measurable(solution):
        raise OptionError(
            "Curvature is defined for least squares on exact inputs, with no penalty and no kink "
            "that a parameter moves."
        )
    work = functools.partial(_summed_part, of_block, width, _bread(solution))
    return over_rows(solution, work, operator.add)


def _summed_part(of_block: Any, width: int, bread: Any, solution: Solution) -> Any:
    sample, state, working = solution.sample, solution.model.state, solution.working
    roots = np.broadcast_to(sample.weigh(np.sqrt(solution.balance)[:, None]), sample.observed.shape)
    curves = [(curve, *_second_derivatives(curve)) for curve in solution.form.curves]

    def parts(block: slice) -> Iterator[Any]:
        inputs = sample.rows.block(block)
        for root, (curve, alone, pairs, compute) in zip(roots[:, block], curves, strict=True):
            values = np.empty((len(pairs), len(root)))
            compute(inputs, state, curve.own(inputs, working), values)
            u = [each.projected(sample.rows, block, state, working, bread) for each in alone]
            bends = [
                (root * v / (1 + (s == t)), u[s], u[t])
                for v, (s, t) in zip(values, pairs, strict=True)
            ]
            yield of_block(
                curve.projected(sample.rows, block, state, working, bread) * root[:, None], bends
            )

    return sum(
        map_runs(lambda blocks: sum(p for b in blocks for p in parts(b)), sample.count, width)
    )


def _scatter(solution: Solution) -> float:
    return math.sqrt(solution.variance[0] * solution.balance[0])


def working_bias(solution: Solution) -> Floats:
    if solution.bending_bias is not None:
        return solution.bending_bias
    if solution.estimator.endswith(_CORRECTED):
        raise OptionError("This fit has had its bias removed already.")

    def pull(q: Any, bends: Any) -> Any:
        return q.T @ sum(
            (2 * bend * (u * v).sum(axis=1) for bend, u, v in bends), np.zeros(q.shape[0])
        )

    width = 4 * max(curve.width for curve in solution.form.curves)
    return np.asarray(
        -(_scatter(solution) ** 2) / 2 * (_bread(solution) @ _summed(solution, pull, width))
    )


def parameter_bias(solution: Solution) -> Floats:
    return np.where(solution.held, np.nan, solution.conversion @ working_bias(solution))


def debiased(solution: Solution) -> Solution:
    if solution.bending_bias is not None and not solution.bending_bias.any():
        return solution  # `noise` has applied the correction
    model, layout = solution.model, solution.model.layout
    working = solution.working - working_bias(solution)
    params = np.where(np.isnan(solution.params), np.nan, solution.conversion @ working)
    if (strayed := (params < layout.low) | (params > layout.high) | ~np.isfinite(working)).any():
        names = listed(name for name, bad in zip(layout.names, strayed, strict=True) if bad)
        raise OptionError(
            f"The bias of {names} is too large to remove. Add data, or use profile intervals."
        )
    # Orthogonal distances have a residual sum of their own, which the correction barely moves.
    rss = solution.rss
    if solution.bending_bias is None:
        means = model.means(solution.form, solution.sample.rows, working)
        rss = np.square(solution.sample.weigh(solution.sample.observed - means)).sum(axis=1)
    estimator = f"{solution.estimator or 'least squares'}, {_CORRECTED}"
    return dataclasses.replace(
        solution, working=working, params=params, rss=rss, estimator=estimator, bending_bias=None
    )


def _by_row(q: Floats, bends: Any) -> Floats:
    """Each A_i."""
    outer = (np.einsum("ia,ib->iab", u * bend[:, None], v) for bend, u, v in bends)
    half: Floats = sum(outer, np.zeros((*q.shape, q.shape[1])))
    return half + half.transpose(0, 2, 1)


def _faces(solution: Solution) -> Floats:
    """T."""
    if (size := len(solution.params)) > MOST_COEFFICIENTS:
        raise OptionError(f"Curvature is computed for up to {MOST_COEFFICIENTS} coefficients.")
    faces: Floats = _summed(
        solution, lambda q, bends: np.tensordot(q.T, _by_row(q, bends), 1), size**2
    )
    return faces


def _mean_square(faces: Floats) -> float:
    return float(2 * np.vdot(faces, faces) + np.square(np.einsum("iaa->i", faces)).sum())


def curvature(solution: Solution) -> Curvature:
    from scipy.special import chdtri, fdtri

    if solution.model.is_linear:
        return Curvature(0.0, 0.0)
    faces, rank, df = _faces(solution), solution.rank, reference_df(solution)

    def off_the_plane(q: Floats, bends: Any) -> float:
        return _mean_square(_by_row(q, bends) - np.tensordot(q, faces, 1))

    sums = _summed(solution, off_the_plane, len(faces) ** 2), _mean_square(faces)
    f = chdtri(rank, 0.05) / rank if df == math.inf else fdtri(rank, df, 0.95)
    return Curvature(*(_scatter(solution) * np.sqrt(f * np.array(sums) / (rank + 2))).tolist())


def skewness(solution: Solution) -> Floats:
    if solution.model.is_linear:
        return np.where(solution.held, np.nan, 0.0)
    faces, rows = _faces(solution), solution.conversion @ _bread(solution)
    u = rows / np.where(solution.held, np.nan, np.linalg.norm(rows, axis=1))[:, None]
    return np.asarray(
        -3 * _scatter(solution) * np.einsum("ia,ib,ic,abc->i", u, u, u, faces, optimize=True)
    )

"""Polynomials and waves fitted to noisy inputs, by corrected moments (Cheng and Schneeweiss, 1998).

Least squares solves Σ φ·(y - φᵀβ) = 0. Let D turn a polynomial into the one whose mean, under the
noise, is the original. Then Σ D[φ·(y - φᵀβ)] = 0 is right on average in the true inputs. With t for
the variances and m for any orders of derivative,

    D[φ·ψ] = Σ_m (-t)^m/m! · ∂ᵐD[φ] · ∂ᵐD[ψ],

so only the derivatives of the corrected columns are needed. For a sine or an exponential the series
does not end, but falls off as fast as that of e^(t·rate²). The covariance is the sandwich of this
equation. Everything is summed in the coordinates that make the plain fit's columns orthonormal.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import sympy

from symfit_dsl.arrays import Floats, dense
from symfit_dsl.blocks import map_runs
from symfit_dsl.compiler.calculus import derivative
from symfit_dsl.compiler.kernels import Kernel, kernel
from symfit_dsl.compiler.layout import Form
from symfit_dsl.compiler.smoothing import Smoothing, degree_in
from symfit_dsl.compiler.symbols import symbol
from symfit_dsl.errors import IdentifiabilityError
from symfit_dsl.estimate.noisy.option import OVERSTATED, overstated
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.terms.elementary import Cos, Exp, Shifted, Sin

_WAVE_ORDERS = 24  # enough until the noise is so large that nothing of the wave is left


def _expressions(form: Form) -> tuple[sympy.Expr, ...]:
    (part,) = form.curves[0].parts
    return (*(column.value for column in part.columns), part.offset)


def has_exact_moments(solution: Solution) -> bool:
    """Whether each column is a polynomial in the noisy inputs, or a wave or exponential in one."""
    layout, noisy = solution.model.layout, [symbol("v", slot) for slot in solution.sample.noise]

    def is_exact(column: sympy.Expr) -> bool:
        if degree_in(column, noisy) < math.inf:
            return True
        wave, *others = (
            factor for factor in sympy.Mul.make_args(column) if degree_in(factor, noisy)
        )
        wave = wave.args[0] if isinstance(wave, Shifted) else wave
        alone = not others and isinstance(wave, Sin | Cos | Exp)
        return alone and sum(degree_in(wave.args[0], [x]) for x in noisy) == 1

    return (
        layout.is_direct
        and not layout.is_bounded
        and all(map(is_exact, _expressions(solution.form)))
    )


@functools.lru_cache(maxsize=64)
def _derivatives(
    form: Form, slots: tuple[int, ...], first_free: int
) -> list[tuple[tuple[int, ...], Kernel]]:
    """For each set of orders, a kernel for the corrected columns and offset, so differentiated."""
    noisy = [symbol("v", slot) for slot in slots]
    correct = Smoothing({x: -symbol("v", first_free + i) for i, x in enumerate(noisy)})
    found: list[tuple[tuple[int, ...], Any]] = [((), tuple(map(correct, _expressions(form))))]
    for x in noisy:
        found = [
            ((*orders, k), each)
            for orders, columns in found
            for k, each in enumerate(_ladder(columns, x))
        ]
    return [(orders, kernel(columns)) for orders, columns in found]


def _ladder(columns: tuple[sympy.Expr, ...], x: sympy.Symbol) -> Iterator[tuple[sympy.Expr, ...]]:
    degrees = (degree_in(column, [x]) for column in columns)
    for _ in range(1 + max(_WAVE_ORDERS if d == math.inf else int(d) for d in degrees)):
        yield columns
        columns = tuple(derivative(column, x) for column in columns)


def corrected_moments(plain: Solution) -> Solution:
    model, sample, size = plain.model, plain.sample, len(plain.working)
    bread = dense(plain.bread)
    bread = bread[:, ~plain.held]
    derivatives = _derivatives(plain.form, tuple(sample.noise), len(sample.rows.inputs))

    def terms(block: slice, working: Floats) -> Iterator[tuple[Any, Floats, Floats]]:
        """For each set of orders: its weight in each row, the columns, and the residuals."""
        variances = [values[block] for values in sample.noise.values()]
        weights = 1.0 if sample.weights is None else sample.weights[block]
        for orders, compute in derivatives:
            out = np.empty((size + 1, block.stop - block.start))
            compute([*sample.rows.block(block), *variances], model.state, (), out)
            factors = (
                (-t) ** k / math.factorial(k) for t, k in zip(variances, orders, strict=True)
            )
            residuals = (
                (0.0 if any(orders) else sample.observed[0, block]) - out[-1] - working @ out[:-1]
            )
            yield weights * math.prod(factors), bread.T @ out[:-1], residuals

    def summed(of_block: Any) -> Any:
        return sum(map_runs(lambda blocks: sum(map(of_block, blocks)), sample.count, 2 * size))

    def moments(block: slice) -> Any:
        return sum((w * a) @ np.vstack([a, r]).T for w, a, r in terms(block, plain.working))

    normal = summed(moments)
    if not np.linalg.eigvalsh(normal[:, :-1])[0] > 1e-8:
        raise IdentifiabilityError(
            "The noise is too large beside the spread of the inputs for these terms to be "
            "recovered. Check the noise, lower the degree, or add rows."
        )
    inverse = np.linalg.inv(normal[:, :-1])
    working = plain.working + bread @ inverse @ normal[:, -1]

    def scatter(block: slice) -> Any:
        scores: Any = sum(w * r * np.vstack([a, r]) for w, a, r in terms(block, working))
        products = scores @ scores.T
        return np.vstack([products, scores.sum(axis=1)])

    sums, df = summed(scatter), plain.df[0] or math.nan
    products, corrected = sums[:-1], sums[-1, -1]
    if corrected < -OVERSTATED * math.sqrt(
        max(products[-1, -1] - corrected**2 / sample.count, 0.0)
    ):
        raise overstated()
    values, vectors = np.linalg.eigh(products[:-1, :-1])
    rss = np.array([max(corrected, 0.0)])
    return dataclasses.replace(
        plain,
        working=working,
        params=np.where(plain.held, np.nan, plain.conversion @ working),
        root=bread @ inverse @ (vectors * np.sqrt(values.clip(0) * sample.count / df)),
        rss=rss,
        variance=plain.variance if plain.options.known_sigma else rss / df,
        bending_bias=np.zeros(size),
        estimator="corrected moments",
    )

"""Heteroscedasticity-consistent covariances: (JᵀJ)⁻¹ · Σ ω_i·r_i²·j_i·j_iᵀ · (JᵀJ)⁻¹.

ω is 1 for HC0, n/(n - p) for HC1, 1/(1 - h) for HC2 and 1/(1 - h)² for HC3, with h the leverage.
The sum is taken over the rows of J·R⁻¹, which are well conditioned. A penalty D is part of JᵀJ,
and adds σ²·D to the sum, which keeps the allowance for smoothing that Bayesian bands make.
"""

import dataclasses
import operator
from typing import Any

import numpy as np

from symfit_dsl.arrays import dense
from symfit_dsl.blocks import map_runs
from symfit_dsl.estimate.batched.passes import over_rows
from symfit_dsl.estimate.solution import Solution


def with_sandwich(solution: Solution) -> Solution:
    meat, free = over_rows(solution, _meat, operator.add), solution.df_resid
    if free < 1e-9 or np.isnan(meat.diagonal()).any():
        return dataclasses.replace(solution, root=np.full((len(solution.working), 1), np.nan))
    meat = dense(meat)
    if solution.options.cov == "HC1":
        meat = meat * (solution.sample.count / free)
    if solution.penalty is not None:
        prior = solution.bread * solution.penalty[:, None]
        meat = meat + solution.variance[0] * solution.balance[0] * (prior.T @ prior)
    scale = np.where(meat.diagonal() > 0, np.sqrt(meat.diagonal()), 1.0)
    values, vectors = np.linalg.eigh(meat / np.outer(scale, scale))
    root = solution.bread @ (scale[:, None] * vectors * np.sqrt(values.clip(0)))
    return dataclasses.replace(solution, root=root)


def _meat(solution: Solution) -> Any:
    sample, bread, kind = solution.sample, solution.bread, solution.options.cov
    scores = sample.weigh(sample.weigh(solution.residuals)) * solution.balance[:, None]
    if kind in ("HC2", "HC3"):
        room = 1 - solution.leverage
        room[room < 1e-10] = np.nan  # a row fitted exactly says nothing of its error
        scores /= room if kind == "HC3" else np.sqrt(room)
    for curve in (curves := solution.form.curves):
        curve.compile()

    def products(block: slice) -> Any:
        rows: Any = sum(
            curve.projected(sample.rows, block, solution.model.state, solution.working, bread)
            * score[block, None]
            for curve, score in zip(curves, scores, strict=True)
        )
        return rows.T @ rows

    width = sum(curve.width for curve in curves)
    return sum(map_runs(lambda blocks: sum(map(products, blocks)), sample.count, width))

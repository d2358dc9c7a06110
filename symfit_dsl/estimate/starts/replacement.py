"""Reporting a result that is not the optimum to which the user's `start` converges."""

import dataclasses

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.errors import listed
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.estimate.starts.given import given_start

START_OUTCOME = "start_outcome"
"""The key in `Solution.cache` of the `Outcome` from `start`, if the search replaced it."""
START_RIVAL = "start_rival"
"""The key in `Solution.details` of the index in `rivals` of the optimum from `start`."""

_STDERR_TOLERANCE = 0.1
_RELATIVE_TOLERANCE = 1e-6


@np.errstate(all="ignore")
def report_start(solution: Solution, from_start: Solution | None) -> Solution:
    """Add a summary line, and an alternative, unless `solution` is the optimum `from_start`.

    `from_start` is by the same estimator, and is None if the start did not converge.
    """
    if from_start is None:
        return _add_note(
            solution,
            "The descent from start did not converge to a unique optimum, so the estimates are "
            "from a search that ignores start.",
        )
    if from_start is solution or _has_params(solution, from_start.params):
        return solution
    pairs = zip(solution.model.parameters, from_start.params, strict=True)
    converged = f"start converges to {listed((f'{n} = {v:.6g}' for n, v in pairs), 12)}"
    if _is_same_curve(solution, from_start):
        return _add_note(solution, f"{converged}. The estimates are an equivalent optimum.")
    if not any(_has_params(from_start, params) for _, params, _ in solution.rivals):
        rival = float(from_start.rss @ solution.balance), from_start.params, True
        solution = dataclasses.replace(
            solution,
            rivals=(*solution.rivals, rival),
            details={**solution.details, START_RIVAL: len(solution.rivals)},
        )
    loss = solution.options.loss
    criterion = "" if loss == "squared" else f" with a lower {loss} loss"
    return _add_note(
        solution,
        f"{converged}, with a residual sum of {_format_rss(from_start)}. That optimum is in "
        f"fit.alternatives. It was replaced by one{criterion} whose residual sum is "
        f"{_format_rss(solution)}. To keep it, add bounds that exclude the reported estimates"
        f"{_suggest_bound(solution, from_start)}.",
    )


def select_nearest_to_start(candidates: list[Solution]) -> Solution | None:
    """Return the candidate whose curve is nearest the start's; for a partial start, the first."""
    if len(candidates) < 2:
        return next(iter(candidates), None)
    first = candidates[0]
    start = given_start(first.model, first.form, first.sample.pilot, first.options.start)
    initial = _evaluate_curves(first, start)
    distances = [np.abs(_evaluate_curves(first, c.working) - initial).sum() for c in candidates]
    return candidates[int(np.argmin(distances))]


def _add_note(solution: Solution, text: str) -> Solution:
    return dataclasses.replace(solution, notes=(*solution.notes, ("Start", text)))


def _has_params(solution: Solution, params: Floats) -> bool:
    """Whether `params` equal the estimates, to a small fraction of their standard errors."""
    tolerance = _STDERR_TOLERANCE * np.nan_to_num(solution.stderr)
    tolerance += _RELATIVE_TOLERANCE * np.abs(solution.params)
    return not (np.abs(params - solution.params) > tolerance).any()


def _evaluate_curves(solution: Solution, coefficients: Floats) -> Floats:
    """Return the weighted means of each response on the pilot rows."""
    pilot, state = solution.sample.pilot, solution.model.state
    means = [curve.values(pilot.rows, state, coefficients) for curve in solution.form.curves]
    return pilot.weigh(np.array(means))


def _is_same_curve(solution: Solution, other: Solution) -> bool:
    means, other_means = (_evaluate_curves(solution, each.working) for each in (solution, other))
    tolerance = _STDERR_TOLERANCE**2 * np.nan_to_num(solution.variance)
    tolerance += _RELATIVE_TOLERANCE**2 * np.square(means - means.mean(1, keepdims=True)).sum(1)
    # The residual sums cover the rows that are not in the pilot.
    return bool(
        (np.square(means - other_means).sum(axis=1) <= tolerance).all()
        and (np.abs(solution.rss - other.rss) <= tolerance + 1e-4 * solution.rss).all()
    )


def _format_rss(solution: Solution) -> str:
    names = solution.model.responses
    return " and ".join(
        f"{rss:.6g}" + f" in {name}" * (len(names) > 1)
        for name, rss in zip(names, solution.rss, strict=True)
    )


def _suggest_bound(solution: Solution, from_start: Solution) -> str:
    """Return the midpoint of the plain parameter that differs by the most standard errors."""
    names, kept, reported = solution.model.parameters, from_start.params, solution.params
    stderr = np.hypot(np.nan_to_num(solution.stderr), np.nan_to_num(from_start.stderr))
    is_plain = np.array([name.isidentifier() for name in names])
    separation = np.nan_to_num(np.abs(kept - reported) / stderr) * is_plain
    if not separation.any():
        return ""
    index = int(separation.argmax())
    operator = "<" if kept[index] < reported[index] else ">"
    return f", such as {names[index]} {operator} {(kept[index] + reported[index]) / 2:.6g}"

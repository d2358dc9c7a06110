"""Regression on principal components, or on those of partial least squares.

Both work along the principal axes of Z, where ZᵀZ is diagonal and no larger than the rows allow. A
*rotation* R there gives orthogonal scores Z·V·R, on which the responses are then regressed.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.errors import IdentifiabilityError
from symfit_dsl.estimate.regularised.design import Axes, Design
from symfit_dsl.estimate.regularised.solution import Regularised, assemble, choice_note
from symfit_dsl.estimate.regularised.tuning import Folds, best, curve, fewest
from symfit_dsl.solvers import pls

NAMES = {False: "principal component regression", True: "partial least squares"}
_PATIENCE = 8  # components
_MOST_PROBES, _PROBE_CELLS = 128, 2_000_000
_NUDGE = 1e-7


def solve_latent(design: Design, count: int | None, partial: bool) -> Regularised:
    sizes, directions, targets = axes = design.axes
    curves: list[dict[str, Any]] = []
    if count is None:
        folds = design.folds(directions)
        errors = _partial_errors(folds, sizes) if partial else _principal_errors(folds, sizes)
        count, curves = choose(design, errors, _PATIENCE if partial else len(sizes))
    require_components(design, count)
    if partial:
        found = _components(sizes, targets[None], count)
        rotation = np.transpose([each.rotation[0] for each in found])
        rotation = rotation[:, rotation.any(axis=0)]
    else:
        rotation = np.eye(len(sizes), count) / sizes[:count]
    effects = (sizes[:, None] * rotation).T @ targets
    span, used = directions @ rotation, np.full(len(design.totals), float(count))
    if partial and count < len(sizes):
        used = _degrees_of_freedom(axes, count)
    is_whole = count == design.size
    details = {
        "errors": "tests" if is_whole else "none" if partial else "bands",
        "curves": curves,
        "components": described(design, normalised(design, rotation), np.square(effects)),
    }
    notes = component_notes(details, curves)
    return assemble(
        design, span @ effects, [span] * len(used), used, NAMES[partial], details, notes
    )


def require_components(design: Design, count: int) -> None:
    if count > (rank := len(design.axes.sizes)):
        raise IdentifiabilityError(
            f"The columns vary in only {rank:,} direction{'s' * (rank > 1)} in the fitted rows, so "
            f"there cannot be {count:,} components. Ask for fewer."
        )


def choose(
    design: Design, errors: Iterable[Floats], patience: int, rows: int = 0
) -> tuple[int, list[dict[str, Any]]]:
    """The best number of components, and each response's curve. `errors` are by fold and response,
    for one component and up, and are read until that many more have brought no gain."""
    rows, seen, by_fold, overall = rows or design.sample.count, [], [], []
    worth = 1 / np.where(design.totals > 0, design.totals, np.inf)  # so that units do not count
    for each in errors:
        seen.append(each)
        by_fold.append(each @ worth)
        overall.append(by_fold[-1].sum())
        if len(seen) > patience and len(seen) - best(np.array(overall), rows) > patience:
            break
    counts = np.arange(1, len(seen) + 1)
    curves = [curve(counts, each, rows) for each in np.moveaxis(np.array(seen), 2, 0)]
    return fewest(np.array(by_fold), rows) + 1, curves


def _principal_errors(folds: Folds, sizes: Floats) -> Iterator[Floats]:
    squares, along, scores = folds.spectra(sizes)
    effects, misfit = along / squares[:, :, None], folds.responses
    for a in range(max(np.isfinite(squares).sum(axis=1).min(), 1)):
        misfit = misfit - scores[:, :, a, None] * effects[:, None, a]
        yield np.square(misfit).sum(axis=1)


def _partial_errors(folds: Folds, sizes: Floats) -> Iterator[Floats]:
    misfit = folds.responses
    for rotation, effects in pls.components(*folds.products(), np.square(sizes)):
        misfit = misfit - (folds.columns @ rotation[:, :, None]) * effects[:, None]
        yield np.square(misfit).sum(axis=1)


def _components(sizes: Floats, targets: Floats, count: int) -> Iterator[pls.Component]:
    squares = np.square(sizes)
    return itertools.islice(pls.components(squares, sizes[:, None] * targets, squares), count)


def _degrees_of_freedom(axes: Axes, count: int) -> Floats:
    """For each response, the trace of the fitted values' derivative by it (Krämer and Sugiyama).

    It is more than `count`, since the weights follow the responses too. Each probe nudges one of
    the targets, or if there are many, several with random signs, whose cross terms average out.
    """
    sizes, _, targets = axes
    probes = min(targets.size, _MOST_PROBES, max(_PROBE_CELLS // (len(sizes) * count), 8))
    places = np.arange(targets.size)
    signs = np.zeros((probes + 1, targets.size))
    signs[1 + places % probes, places] = np.random.default_rng(0).choice([-1, 1], targets.size)
    signs = signs.reshape(-1, *targets.shape)
    steps = _NUDGE * np.hypot.reduce(targets, initial=1e-140)
    fitted = np.zeros_like(signs)
    for rotation, effects in _components(sizes, targets + signs * steps, count):
        fitted += (sizes * rotation)[:, :, None] * effects[:, None]
    trace = ((fitted - fitted[0]) * signs).sum(axis=(0, 1)) / steps
    return np.asarray(trace.clip(count, len(sizes)))


def _weights(design: Design, rotation: Floats) -> tuple[Floats, Floats]:
    """What each rotation adds to the earlier ones: its direction in Z, and its length."""
    axes, triangle = np.linalg.qr(rotation)
    return design.axes.directions @ axes * np.sign(triangle.diagonal()), abs(triangle.diagonal())


def normalised(design: Design, rotation: Floats, may_flip: bool = True) -> Floats:
    """Scaled so that each component's weights have length 1, and their largest is positive."""
    weights, lengths = _weights(design, rotation)
    sizes = np.abs(weights)
    largest = (sizes >= sizes.max(axis=0) * (1 - 1e-9)).argmax(axis=0)  # rounding breaks no tie
    signs = np.sign(weights[largest, np.arange(len(lengths))]) if may_flip else 1.0
    return np.asarray(rotation / lengths * signs)


def described(design: Design, rotation: Floats, gains: Floats) -> dict[str, Any]:
    """What `analysis.latent` reports of a normalised rotation. `gains` are the falls in each
    response's residual sum, by component. `projection` takes working columns to scores."""
    sizes, directions, targets = design.axes
    scores = sizes[:, None] * rotation
    squares = np.square(scores).sum(axis=0)
    loadings = directions @ (sizes[:, None] * scores) / squares
    return {
        "columns": design.names,
        "weights": _weights(design, rotation)[0],
        "loadings": loadings,
        "response_loadings": targets.T @ scores / squares,
        "projection": design.working(directions @ rotation),
        "of_columns": squares * np.square(loadings).sum(axis=0) / np.square(sizes).sum(),
        "gains": gains,
        "totals": design.totals,
    }


def component_notes(details: dict[str, Any], curves: list[dict[str, Any]]) -> list[tuple[str, str]]:
    found = details["components"]
    of_responses = found["gains"].sum() / found["totals"].sum()
    return [
        choice_note("Components", [len(found["gains"])], curves),
        (
            "Explained",
            f"{found['of_columns'].sum():.1%} of the columns' variance, and {of_responses:.1%} of "
            f"the {'responses' if len(found['totals']) > 1 else 'response'}",
        ),
    ]

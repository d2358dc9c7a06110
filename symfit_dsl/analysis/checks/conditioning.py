"""The check for coefficients that the data barely separate."""

import collections
from collections.abc import Iterator

import numpy as np

from symfit_dsl.analysis.checks.finding import Finding
from symfit_dsl.arrays import Array, Floats
from symfit_dsl.compiler.curve import Part
from symfit_dsl.compiler.symbols import position, symbols_in
from symfit_dsl.errors import listed
from symfit_dsl.estimate.solution import Solution

_BETWEEN_TERMS = 100
# Powers and nonlinear parameters are correlated by nature, so they are allowed more.
_LINEAR, _NONLINEAR = 3e3, 3e4
_MOST_COEFFICIENTS = 1000


def conditioning(solution: Solution, predicts_well: bool) -> Iterator[Finding]:
    for blocks, limit in _comparisons(solution):
        if len(blocks) < 2 or sum(map(len, blocks)) > _MOST_COEFFICIENTS:
            continue
        condition, weakest = _condition(solution, blocks)
        if condition > limit:
            names = listed(solution.model.parameters[j] for j in np.sort(weakest))
            sound = "Predictions among the data are sound, but these" if predicts_well else "These"
            yield Finding(
                "ill_conditioned",
                f"The data barely separate {names}: the scaled condition number is "
                f"{condition:.3g}, at full rank {solution.rank}. {sound} coefficients mean little "
                "one by one. Remove or fix one, or add rows that separate them.",
                condition,
            )
            return


def _comparisons(solution: Solution) -> Iterator[tuple[list[list[int]], float]]:
    """Blocks of coefficients, and the condition number that is allowed between them."""
    layout = solution.model.layout
    compared = ~solution.held & ~layout.penalised
    for curve in solution.form.curves:  # the levels of a large factor are only allowed for
        compared[curve.local[curve.local >= 0]] = False
    for part in layout.parts:
        yield _by_inputs(part, compared), _BETWEEN_TERMS
    yield (
        [[j] for j in np.flatnonzero(compared).tolist()],
        _LINEAR if layout.is_linear else _NONLINEAR,
    )


def _by_inputs(part: Part, compared: Array) -> list[list[int]]:
    """A block for the terms that read the same inputs, such as all the powers of one."""
    columns = [(j, c) for j, c in zip(part.span, part.columns, strict=True) if compared[j]]
    inputs: dict[str, set[int]] = collections.defaultdict(set)
    for _, column in columns:
        inputs[column.term].update(map(position, symbols_in("v", column.numeric)))
        inputs[column.term].update(cell.slot for cell in column.cells)
    blocks = collections.defaultdict(list)
    for j, column in columns:
        if inputs[column.term]:
            blocks[frozenset(inputs[column.term])].append(j)
    return list(blocks.values())


def _condition(solution: Solution, blocks: list[list[int]]) -> tuple[float, Array]:
    """The condition number once each block's columns are orthonormal, as in a generalised variance
    inflation factor, and the coefficients behind it. All other columns are projected out."""
    chosen = np.concatenate(blocks)
    root = solution.bread[chosen]
    if not isinstance(root, np.ndarray):
        root = root[:, np.unique(root.indices)].toarray()
    root = root / np.abs(root).max(axis=1, keepdims=True)
    if not np.isfinite(root).all():  # a unit at the very edge of float64
        return 1.0, chosen
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    columns: Floats = np.linalg.inv(np.linalg.qr(root.T, mode="r")).T
    pieces = np.split(columns, np.cumsum([len(block) for block in blocks[:-1]]), axis=1)
    bases = [p / np.linalg.norm(p) if p.shape[1] == 1 else np.linalg.qr(p)[0] for p in pieces]
    _, sizes, directions = np.linalg.svd(np.hstack(bases))
    weakest = np.abs(directions[-1])
    return float(sizes[0] / sizes[-1]), chosen[weakest > 0.2 * weakest.max()]

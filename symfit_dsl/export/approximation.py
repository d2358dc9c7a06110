"""A fitted function of one input as cubic pieces: its own, or fewer that are within a tolerance.

Each piece passes through the function at its ends and at two points between. It is halved until it
is close enough at many points of its own, at each of the function's corners, and between those.
"""

from typing import NamedTuple

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.errors import ExportError
from symfit_dsl.terms.exact_spline import Cubics
from symfit_dsl.terms.fitted import Shape

MOST_PIECES = 500
_THROUGH = np.array([0.0, 0.25, 0.75, 1.0])
_CHECKED = np.linspace(0, 1, 33)
_MARGIN = 0.9  # of the tolerance, for what lies between the points that are checked
_CHECKS = 20_000
_ROUNDING = 1e-12  # of an input, which another language may compute a little differently


class Pieces(NamedTuple):
    """Each is a polynomial about its point, with a row of `taylor`. NaN gives it no value."""

    breaks: Floats
    points: Floats
    taylor: Floats


def pieces_of(shape: Shape, label: str, inputs: int, tolerance: float | None) -> Pieces:
    if inputs > 1:
        raise ExportError(
            f"{label}(…) of several inputs has no closed form. Use smooth(…), which has one."
        )
    if not isinstance(shape, Cubics):
        if tolerance is None:
            raise ExportError(
                f"{label}(…) has no closed form. Pass tolerance=, in the units of the response, "
                "for cubic pieces that are within it."
            )
        ends, taylor = _within(shape, tolerance)
        breaks, nothing = ends.copy(), np.full(4, np.nan)
        breaks[[0, -1]] += np.array([-1, 1]) * _ROUNDING * np.abs(ends).max()
        return Pieces(breaks, np.append(ends[0], ends), np.vstack([nothing, taylor, nothing]))
    ends, own = shape.knots, shape.taylor.reshape(4, -1).T
    taylor, fits = own[:-1], len(ends) <= MOST_PIECES
    if tolerance is not None:
        try:
            ends, taylor = min((ends, taylor), _within(shape, tolerance), key=lambda e: len(e[0]))
        except ExportError:
            if not fits:
                raise
    elif not fits:
        raise ExportError(
            f"The spline has {len(ends):,} knots, and an equation has up to {MOST_PIECES}. Pass "
            "tolerance=, in the units of the response, for fewer pieces that are within it."
        )
    return Pieces(
        ends, np.append(ends[0], ends), np.vstack([own[0] * [1, 1, 0, 0], taylor, own[-1]])
    )


def _within(shape: Shape, tolerance: float) -> tuple[Floats, Floats]:
    """The ends of the pieces, and their coefficients about the left ones."""
    corners = shape.corners()
    steps = np.linspace(0, 1, max(_CHECKS // len(corners), 2), endpoint=False)
    grid = (corners[:-1, None] + np.diff(corners)[:, None] * steps).ravel()
    ends, exact = corners[[0, -1]], shape.values(grid[None], (0,))
    while True:
        widths = np.diff(ends)[:, None]
        checked = ends[:-1, None] + widths * _CHECKED
        values = shape.values(checked.reshape(1, -1), (0,)).reshape(checked.shape)
        through = values[:, _CHECKED.searchsorted(_THROUGH)]
        taylor = np.linalg.solve(np.vander(_THROUGH, increasing=True), through.T).T
        taylor /= widths ** np.arange(4)
        x, wanted = np.append(grid, checked), np.append(exact, values)
        piece = ends[1:-1].searchsorted(x, "right")
        found = np.polynomial.polynomial.polyval(x - ends[piece], taylor[piece].T, tensor=False)
        failed = np.unique(piece[~(np.abs(found - wanted) <= _MARGIN * tolerance)])
        if not len(failed):
            return ends, taylor
        cuts = _cuts(ends[failed], ends[failed + 1], corners)
        if len(ends) + len(cuts) > MOST_PIECES or np.isin(cuts, ends).any():
            raise ExportError(
                f"{MOST_PIECES} cubic pieces are not enough for that tolerance: they are still off "
                f"by {np.abs(found - wanted).max():.2g}. Raise it."
            )
        ends = np.union1d(ends, cuts)


def _cuts(low: Floats, high: Floats, corners: Floats) -> Floats:
    """The corner that is nearest to the middle of each piece, or the middle if it holds none."""
    middle = (low + high) / 2
    after = corners.searchsorted(middle).clip(1, len(corners) - 1)
    nearest = corners[after - (middle - corners[after - 1] < corners[after] - middle)]
    return np.where((low < nearest) & (nearest < high), nearest, middle)

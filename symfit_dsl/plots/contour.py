"""The fitted mean over two inputs, veiled outside the convex hull of the data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.errors import OptionError
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.plots.canvas import (
    Axes,
    at_least_zero,
    dot_style,
    label,
    make_panels,
    matplotlib,
    returned,
    shortened,
)
from symfit_dsl.plots.inputs import Input
from symfit_dsl.plots.points import drawn_rows, thinning
from symfit_dsl.plots.surface import Surface, surfaces

_GRID = 120


def contour(
    solution: Solution,
    ax: Axes = None,
    *,
    x: str | None = None,
    y: str | None = None,
    at: Mapping[str, Any] | None = None,
    response: str | None = None,
    points: int = 1000,
    extend: float = 0.05,
    xscale: str | None = None,
    yscale: str | None = None,
) -> Axes:
    """A panel for each response. A point has the colour of its reading, adjusted to where the other
    inputs are held, so one that the model misses stands out."""
    chosen, extend = surfaces(solution, response, at), at_least_zero(extend, "extend")
    pairs = [_pair(surface, x, y) for surface in chosen]
    panels = make_panels(ax, len(chosen), "response=")
    for surface, (across, up), panel in zip(chosen, pairs, panels, strict=True):
        grids = (
            across.grid(panel, "x", _GRID, extend, xscale),
            up.grid(panel, "y", _GRID, extend, yscale),
        )
        _draw(panel, surface, across, up, grids, points)
    return returned(panels)


def _pair(surface: Surface, x: str | None, y: str | None) -> tuple[Input, Input]:
    named = [None if name is None else surface.input(name) for name in (x, y)]
    spare = (each for each in surface.numbers if each not in named)
    across, up = (each or next(spare, None) for each in named)
    if across is None or up is None or across is up or not {across, up} <= set(surface.numbers):
        raise OptionError(
            'A contour needs two different inputs that are numbers or dates. Try kind="curve".'
        )
    return across, up


def _draw(
    ax: Axes, surface: Surface, x: Input, y: Input, grids: tuple[Array, Array], points: int
) -> None:
    places, mesh = (x.place(grids[0]), y.place(grids[1])), np.meshgrid(*grids)
    mean = surface.mean({x: mesh[0].ravel(), y: mesh[1].ravel()}).reshape(mesh[0].shape)
    outline = _outline(ax, x, y)
    warped = ax.transScale.transform(
        np.column_stack([each.ravel() for each in np.meshgrid(*places)])
    )
    inside = matplotlib("path").Path(outline).contains_points(warped).reshape(mean.shape)
    # The colours are spent on what the data support, however the model runs away beyond them.
    known = mean[np.isfinite(mean) & (inside if inside.sum() > _GRID else True)]
    levels = (
        matplotlib("ticker")
        .MaxNLocator(14, steps=[1, 2, 2.5, 5, 10])
        .tick_values(known.min(), known.max())
    )
    filled = ax.contourf(*places, mean, levels, extend="both")
    filled.set_gid("mean")
    ax.contour(*places, mean, levels, colors="white", linewidths=0.4, linestyles="-", alpha=0.6)
    ax.figure.colorbar(filled, ax=ax).set_label(shortened(surface.name), parse_math=False)
    _veil(ax, ax.transScale.inverted().transform(outline))
    rows = drawn_rows(surface.solution, surface.response, points)
    if len(rows) and x.values is not None and y.values is not None:
        readings = surface.adjusted(rows, {x: x.values[rows], y: y.values[rows]})
        style = dot_style(len(rows))
        style |= {"s": 1.6 * style["s"], "alpha": 1, "linewidths": 0.4, "edgecolors": "0.1"}
        colours = {"c": readings, "cmap": filled.cmap, "norm": filled.norm}
        ax.scatter(x.place(x.values[rows]), y.place(y.values[rows]), zorder=4, **colours, **style)
    label(ax, x.name, y.name, surface.caption([x, y]), thinning(surface.solution, rows))


def _outline(ax: Axes, x: Input, y: Input) -> Floats:
    """The hull of the rows, or without them the box of the ranges, anticlockwise and on the axes'
    own scales, where its sides are straight."""
    from scipy.spatial import ConvexHull, QhullError

    def warped(across: Any, up: Any) -> Floats:
        return np.asarray(ax.transScale.transform(np.column_stack([x.place(across), y.place(up)])))

    box = warped(np.take(x.seen[:2], [0, 1, 1, 0]), np.take(y.seen[:2], [0, 0, 1, 1]))
    if x.values is None or y.values is None or not (size := box[2] - box[0]).all():
        return box
    rows = warped(x.values, y.values)
    try:
        return np.asarray(rows[ConvexHull((rows - box[0]) / size).vertices])
    except QhullError:  # the rows lie on one line, so all the plane is outside them
        return np.asarray(rows[[rows[:, 0].argmin(), rows[:, 0].argmax(), rows[:, 0].argmax()]])


def _veil(ax: Axes, outline: Floats) -> None:
    """The whole panel, with a hole where the data are."""
    path = matplotlib("path").Path
    frame = np.column_stack(
        [np.take(ax.get_xlim(), [0, 0, 1, 1]), np.take(ax.get_ylim(), [0, 1, 1, 0])]
    )
    rings = (path(np.vstack([ring, ring[:1]]), closed=True) for ring in (frame, outline))
    style = {"facecolor": (0.9, 0.9, 0.9, 0.7), "edgecolor": "0.4", "linewidth": 0.6, "zorder": 3}
    ax.add_patch(
        matplotlib("patches").PathPatch(path.make_compound_path(*rings), gid="outside", **style)
    )

"""One panel: the fitted mean along an input, for each group, with its bands and points.

Where other inputs are held fixed, the points are partial residuals: each row's residual added to
the curve. Where none is, those are the data themselves.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from symfit_dsl.analysis.distributions import critical_value
from symfit_dsl.analysis.prediction import reading_variance
from symfit_dsl.arrays import Array, Floats
from symfit_dsl.data.table import as_table
from symfit_dsl.plots.canvas import Axes, dot_style, label, legend
from symfit_dsl.plots.groups import NAMED_GROUPS, Group, split
from symfit_dsl.plots.inputs import Input
from symfit_dsl.plots.points import drawn_rows, precisions, thinning
from symfit_dsl.plots.surface import Setting, Surface

_GRID = 400
_MOST_BANDS, _MOST_ERROR_BARS = 6, 200
_OPACITY = {"confidence": 0.25, "prediction": 0.1}


class Look(NamedTuple):
    """The caller's options. `bands` is None to choose them, and `weights` and `sigma` are those
    of a new reading."""

    bands: tuple[str, ...] | None
    level: float
    points: int
    extend: float
    xscale: str | None
    most_groups: int
    weights: Any = None
    sigma: Any = None


class Section:
    def __init__(self, surface: Surface, x: Input, by: Sequence[Input], look: Look) -> None:
        self.surface, self.solution = surface, surface.solution
        self.x, self.by, self.look = x, by, look
        self.groups, self.note = split(by, look.most_groups)
        self.rows = drawn_rows(self.solution, surface.response, look.points)
        self.reach = critical_value(self.solution, look.level)
        self.bands = self._default_bands() if look.bands is None else look.bands

    def _default_bands(self) -> tuple[str, ...]:
        if np.isnan(self.reach):  # no degrees of freedom
            return ()
        is_known = self.look.weights is not None or self.look.sigma is not None
        is_single = not self.by and self.x.levels is None and not self.solution.options.weighting
        if is_known or (is_single and len(self.surface.held) == 1):
            return "confidence", "prediction"
        return ("confidence",) * (len(self.groups) <= _MOST_BANDS or self.x.levels is not None)

    def draw(self, ax: Axes) -> None:
        x, look = self.x, self.look
        wide, high = (ax.get_xlim(), ax.get_ylim()) if ax.has_data() else ((), ())
        grid = x.grid(ax, "x", _GRID, look.extend, look.xscale)
        entries, near, far = [], [], []
        for index, group in enumerate(self.groups):
            dodge = 0.0 if x.levels is None else 0.8 * ((index + 0.5) / len(self.groups) - 0.5)
            if x.levels is None:
                line, inside, whole = self._curve(ax, group, grid)
            else:
                line, inside, whole = self._means(ax, group, grid, dodge)
            near += [
                inside,
                self._points(ax, group, dodge, line.get_color() if self.by else "0.25"),
            ]
            far.append(whole)
            entries.append((line, group.name))
        ax.set_xlim(min([*ax.get_xlim(), *wide]), max([*ax.get_xlim(), *wide]))
        x.shade_outside(ax)
        _limit_height(ax, near, far, look.extend, high)
        caption = self.surface.caption([x, *self.by])
        label(ax, x.name, self.surface.name, caption, self.note, thinning(self.solution, self.rows))
        if self.by and len(entries) <= NAMED_GROUPS:
            legend(ax, entries, ", ".join(each.name for each in self.by))
        elif len(self.bands) == 2 and not self.by and x.levels is None:
            fills = [each for each in ax.collections if each.get_gid() in _OPACITY][-2:]
            legend(ax, [(fill, f"{100 * look.level:g}% {fill.get_gid()}") for fill in fills])

    def _intervals(self, setting: Setting, mean: Floats) -> dict[str, Floats]:
        """The low and high end of each band."""
        intervals, error = {}, self.surface.stderr(setting) if self.bands else 0.0
        for band in self.bands:
            spread = np.hypot(error, self._scatter(setting) if band == "prediction" else 0.0)
            spread = np.where(np.isfinite(spread), spread, np.nan)
            intervals[band] = mean + self.reach * np.array([-spread, spread])
        return intervals

    def _scatter(self, setting: Setting) -> Floats:
        """The standard deviation of a new reading, whose weights may depend on the numbers."""
        values = {**self.surface.held, **setting}
        for each in values:  # beyond the data, an expression for the weights may have no value
            values[each] = np.clip(values[each], each.seen.low, each.seen.high)
        table = as_table(
            {each.name: values[each] for each in values if each.variable.kind == "number"}
        )
        variance = reading_variance(self.solution, table, self.look.weights, self.look.sigma)
        return np.asarray(np.sqrt(variance[self.surface.response]))

    def _own_values(self, group: Group) -> Array | None:
        """The values of x in the group's rows."""
        values = self.x.values
        return values if values is None or group.members is None else values[group.members]

    def _curve(self, ax: Axes, group: Group, grid: Array) -> tuple[Any, Floats, Floats]:
        """The line, which is dotted beyond the group's data, and its heights within and in all."""
        own, seen = self._own_values(group), self.x.seen
        low, high = (seen.low, seen.high) if own is None else (own.min(), own.max())
        grid = np.union1d(grid, [low, high])
        setting, places = {**group.setting, self.x: grid}, self.x.place(grid)
        mean, inside = self.surface.mean(setting), (low <= grid) & (grid <= high)
        is_crowded = len(self.groups) > NAMED_GROUPS
        style = {"color": group.colour, "linewidth": 1 if is_crowded else 1.8, "zorder": 3}
        (line,) = ax.plot(places[inside], mean[inside], gid="mean", **style)
        colour, intervals = line.get_color(), self._intervals(setting, mean)
        if not is_crowded:
            ax.plot(places, mean, ":", color=colour, linewidth=1, gid="beyond")
        for band, ends in intervals.items():
            ax.fill_between(
                places, *ends, color=colour, alpha=_OPACITY[band], linewidth=0, gid=band
            )
        heights = np.vstack([mean, *intervals.values()])
        return line, heights[:, inside], heights

    def _means(
        self, ax: Axes, group: Group, levels: Array, dodge: float
    ) -> tuple[Any, Floats, Floats]:
        """As `_curve`, for the levels of a factor that the group has."""
        if (own := self._own_values(group)) is not None and all(
            b.levels is not None for b in self.by
        ):
            levels = levels[np.isin(levels, own)]
        setting, places = {**group.setting, self.x: levels}, self.x.place(levels) + dodge
        mean, size = self.surface.mean(setting), 1 if len(levels) <= 30 else 0.6
        style = {"color": group.colour, "markeredgecolor": "white", "markeredgewidth": size - 0.6}
        (line,) = ax.plot(places, mean, "D", markersize=6.5 * size, zorder=4, gid="mean", **style)
        intervals = self._intervals(setting, mean)
        for band, ends in intervals.items():
            width = size * (2.2 if band == "confidence" else 0.8)
            ax.vlines(places, *ends, color=line.get_color(), linewidth=width, zorder=3, gid=band)
        heights = np.vstack([mean, *intervals.values()])
        return line, heights, heights

    def _points(self, ax: Axes, group: Group, dodge: float, colour: Any) -> Floats:
        """Draw the group's rows, and give the heights that they reach."""
        rows = self.rows if group.members is None else self.rows[group.members[self.rows]]
        if self.x.values is None or not len(rows):
            return np.empty(0)
        values, style = self.x.values[rows], dot_style(len(self.rows))
        places = self.x.place(values)
        heights = self.surface.adjusted(rows, {**group.setting, self.x: values})
        if self.x.levels is not None:
            jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(rows))
            places = places + dodge + jitter / len(self.groups)
            style["alpha"] *= 0.6
        weights = precisions(self.solution, self.surface.response)
        if (
            weights is not None
            and self.solution.options.known_sigma
            and len(self.rows) <= _MOST_ERROR_BARS
        ):
            ends = heights + np.outer([-1, 1], weights[rows] ** -0.5)
            ax.vlines(places, *ends, color=colour, linewidth=0.8, alpha=0.6, gid="sigma")
            ax.scatter(places, heights, color=colour, zorder=2, **style)
            return np.asarray(ends)
        if weights is not None:
            style["s"] *= np.clip(weights[rows] / np.median(weights[self.rows]), 0.3, 4)
        ax.scatter(places, heights, color=colour, zorder=2, **style)
        return heights


def _limit_height(
    ax: Axes, near: list[Floats], far: list[Floats], extend: float, earlier: Sequence[float]
) -> None:
    """Show all that is `near` the data, but let no curve that runs away beyond them flatten it."""
    inner, outer = np.concatenate(near, axis=None), np.concatenate(near + far, axis=None)
    inner = inner[np.isfinite(inner)]
    if not len(inner) or not (span := np.ptp(inner)) or ax.get_yscale() != "linear":
        return
    low = max(np.nanmin(outer), inner.min() - 4 * extend * span)
    high = min(np.nanmax(outer), inner.max() + 4 * extend * span)
    margin = 0.04 * (high - low)
    ax.set_ylim(min([low - margin, *earlier]), max([high + margin, *earlier]))

"""An input as an axis shows it: numbers on some scale, dates, or levels side by side.

Its values are always those that kernels read: days for dates, and codes for text.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.compiler.symbols import symbol, symbols_in
from symfit_dsl.data.variables import Seen, Variable
from symfit_dsl.errors import one_of
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.plots.canvas import SHADE, Axes, matplotlib, shortened

_FEW_SETTINGS = 6
_TICKS_PER_INCH = 8
_GLANCE = 20_000  # rows, which are enough to choose a scale or a typical value


@dataclass(frozen=True, eq=False)
class Input:
    """`values` are the fitted rows', if the fit has them, and `levels` the values that a factor
    takes. An input that `has_gaps` feeds a factor, as in C(floor(x)), so may take only its own."""

    variable: Variable
    seen: Seen
    values: Array | None
    levels: Array | None
    has_gaps: bool

    @property
    def name(self) -> str:
        return self.variable.name

    @functools.cached_property
    def _glance(self) -> Array:
        if self.values is None:
            ends = self.seen.low, self.seen.high
            return np.linspace(*ends, 101) if self.levels is None else self.levels
        if len(self.values) <= _GLANCE:
            return self.values
        return np.random.default_rng(0).choice(self.values, _GLANCE)

    def quantiles(self, *shares: float) -> Array:
        """Values that occur, so that the model is defined at them."""
        return np.unique(np.quantile(self._glance, shares, method="lower"))

    @functools.cached_property
    def by_frequency(self) -> Array:
        """The levels, the commonest first."""
        assert self.levels is not None
        counts = np.bincount(self.levels.searchsorted(self._glance), minlength=len(self.levels))
        return self.levels[np.argsort(-counts, kind="stable")]

    @functools.cached_property
    def typical(self) -> Any:
        return (self.quantiles(0.5) if self.levels is None else self.by_frequency)[0]

    @functools.cached_property
    def settings(self) -> Array | None:
        """The values of a number that takes only a few, as in a designed experiment."""
        distinct = np.unique(self._glance)
        return distinct if len(distinct) <= _FEW_SETTINGS else None

    def text(self, value: Any) -> str:
        if self.seen.levels:
            return str(self.seen.levels[value])
        if self.variable.kind == "boolean":
            return str(bool(value))
        if self.seen.origin is not None:
            moment = self.seen.origin + np.timedelta64(round(value * 86400), "s")
            return str(np.datetime_as_string(moment, unit="auto"))
        if self.levels is not None or self.settings is not None:
            return f"{value:.12g}"
        # Enough digits to tell apart values a hundredth of the range from each other.
        digits = np.log10(max(abs(value) / (self.seen.high - self.seen.low), 1.0))
        return f"{float(f'{value:.{3 + int(digits)}g}'):.12g}"

    def place(self, values: Array) -> Floats:
        """Where the values lie on the axis."""
        if self.levels is not None:
            return self.levels.searchsorted(values).astype(float)
        return np.asarray(values + self._origin)

    @functools.cached_property
    def _origin(self) -> float:
        origin = self.seen.origin
        return 0.0 if origin is None else float(matplotlib("dates").date2num(origin))

    def grid(self, ax: Axes, side: str, count: int, extend: float, scale: str | None) -> Array:
        """Set up the "x" or "y" axis, and give values that lie evenly along it."""
        axis, set_limits = getattr(ax, f"{side}axis"), getattr(ax, f"set_{side}lim")
        if self.levels is not None:
            self._tick_levels(axis, self.levels)
            set_limits(-0.6, len(self.levels) - 0.4)
            return self.levels
        self._set_scale(ax, side, scale)
        warp, low, high = axis.get_transform(), self.seen.low, self.seen.high
        start, stop = warp.transform(self.place(np.array([low, high])))
        margin = extend * (stop - start) if stop > start else 0.5
        even = warp.inverted().transform(np.linspace(start - margin, stop + margin, count))
        set_limits(even[0], even[-1])
        if self.has_gaps and self.values is not None:
            return self.quantiles(*np.linspace(0, 1, count))
        values = np.union1d(even - self._origin, [low, high])
        # What was never negative is seldom meant to be, unless the caller looks far beyond it.
        return (
            values[values >= 0]
            if low == 0 and self.seen.origin is None and extend <= 0.05
            else values
        )

    def shade_outside(self, ax: Axes) -> None:
        if self.levels is None:
            left, right = ax.get_xlim()
            low, high = self.place(np.array([self.seen.low, self.seen.high]))
            ax.axvspan(left, low, **SHADE)
            ax.axvspan(high, right, **SHADE)

    def _set_scale(self, ax: Axes, side: str, scale: str | None) -> None:
        set_scale, low = getattr(ax, f"set_{side}scale"), self.seen.low
        if scale is not None:
            can_log = low >= 0 and self.seen.high > 0 and self.seen.origin is None
            one_of(
                scale, f"The scale of {self.name}", ("linear", "log") if can_log else ("linear",)
            )
        positive = np.unique(self._glance[self._glance > 0])
        if self.seen.origin is not None:
            axis, dates = getattr(ax, f"{side}axis"), matplotlib("dates")
            axis.axis_date()
            axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
            axis.set_major_formatter(dates.ConciseDateFormatter(locator))
        elif scale == "log" or (scale is None and low >= 0 and _spans_decades(positive)):
            if low > 0:
                set_scale("log")
            else:  # a zero dose stands a little to the left of the first decade
                set_scale(
                    "symlog", linthresh=10 ** math.floor(math.log10(positive[0])), linscale=0.7
                )

    def _tick_levels(self, axis: Any, levels: Array) -> None:
        inches = axis.axes.bbox.width / axis.figure.dpi
        ticks = range(0, len(levels), math.ceil(len(levels) / (_TICKS_PER_INCH * inches + 1)))
        texts = [shortened(self.text(levels[tick]), 20) for tick in ticks]
        is_crowded = len(texts) * (2 + max(map(len, texts))) > 13 * inches
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        if len(texts) > 12:
            slant = {"rotation": 90, "fontsize": "small"}
        axis.set_ticks(ticks, texts, parse_math=False, **(slant if is_crowded else {}))


def _spans_decades(positive: Array) -> bool:
    """Whether a linear axis would crowd these sorted values, and a logarithmic one would not."""
    if len(positive) < 3:
        return False
    low, middle, high = positive[0], np.median(positive), positive[-1]
    return bool(high >= 100 * low and middle < 0.15 * high and middle < low**0.3 * high**0.7)


def inputs_of(solution: Solution) -> list[Input]:
    model, found = solution.model, []
    made = {slot: source for slot, source in model.plan.sources.items() if not source.is_logical}
    declared = {source.value: model.layout.levels[slot] for slot, source in made.items()}
    feeding = symbols_in("v", *declared)
    for variable, seen in model.seen:
        named, levels = symbol("v", variable.slot), None
        if seen.levels:
            levels = np.arange(len(seen.levels))
        elif variable.kind == "boolean":
            levels = np.unique([seen.low, seen.high])
        elif named in declared:
            levels = np.array(declared[named], dtype=float)
        values = solution.sample.rows.inputs[variable.slot] if solution.has_rows else None
        found.append(Input(variable, seen, values, levels, named in feeding))
    return found

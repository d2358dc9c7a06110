"""Residual diagnostics, on standardised residuals: e·√w / (σ·√(1 - leverage))."""

import functools
from collections.abc import Iterable

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.compiler.model import names_in
from symfit_dsl.errors import OptionError, one_of
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.plots.canvas import GUIDE, Axes, dot_style, label, make_panels, returned, shortened
from symfit_dsl.plots.inputs import Input, inputs_of
from symfit_dsl.plots.points import POINTS, drawn_rows, require_rows, scaled_residuals, thinning
from symfit_dsl.plots.surface import chosen_responses

_PANELS = ("fitted", "normal", "scale", "leverage", "order")
_RESIDUAL = "Standardised residual"
_INFLUENTIAL = 50  # rows that thinning keeps


def residuals(
    solution: Solution,
    ax: Axes = None,
    *,
    panels: str | Iterable[str] | None = None,
    response: str | None = None,
    points: int = POINTS,
) -> Axes:
    """For each response, the `panels` named: any of `_PANELS`, or an input to plot against."""
    require_rows(solution, "residuals")
    inputs = {each.name: each for each in inputs_of(solution)}
    responses = chosen_responses(solution, response)
    names = [one_of(name, "Each panel", (*_PANELS, *inputs)) for name in names_in("panels", panels)]
    if not names:
        is_series = any(each.variable.lags for each in inputs.values())
        names = ["fitted", "normal", "order" if is_series else "scale", "leverage"]
        if not inputs:
            names = ["order", "normal"]
        if ax is not None:
            names = names[: max(np.size(ax) // len(responses), 1)]
    found = [_Diagnosis(solution, index, points) for index in responses]
    across = len(names) if len(responses) > 1 and len(names) > 1 else None
    axes = make_panels(ax, len(names) * len(found), "panels= and response=", across)
    remaining = iter(axes)
    for diagnosis in found:
        for name, panel in zip(names, remaining, strict=False):
            if name in _PANELS:
                getattr(diagnosis, name)(panel)
            else:
                diagnosis.against(panel, inputs[name])
    return returned(axes)


class _Diagnosis:
    """A method for each panel. A row of leverage 1 is fitted exactly, so it has no residual."""

    def __init__(self, solution: Solution, response: int, points: int) -> None:
        self.solution, self.response = solution, response
        self.name = solution.model.responses[response]
        self.hat = solution.leverage[response]
        room = np.where(self.hat < 1 - 1e-10, 1 - self.hat, np.nan)
        self.standard = scaled_residuals(solution, response) / np.sqrt(room)
        self.known = np.flatnonzero(np.isfinite(self.standard))
        if not len(self.known):
            raise OptionError(f"The fit of {self.name} is exact, so it has no residuals to plot.")
        self.rows = drawn_rows(solution, response, points)

    @functools.cached_property
    def _cook(self) -> Floats:
        """Cook's distance."""
        return np.asarray(
            np.nan_to_num(self.standard**2 * self.hat / (1 - self.hat)) / self.hat.sum()
        )

    def fitted(self, ax: Axes) -> None:
        self._cloud(ax, self.solution.fitted[self.response], f"Fitted {self.name}")

    def order(self, ax: Axes) -> None:
        self._cloud(ax, self.solution.sample.rows.in_table(slice(None)), "Row")

    def against(self, ax: Axes, along: Input) -> None:
        assert along.values is not None
        along.grid(ax, "x", 2, 0.05, None)
        along.shade_outside(ax)
        self._cloud(ax, along.place(along.values), along.name, along.levels is None)

    def scale(self, ax: Axes) -> None:
        fitted, size = self.solution.fitted[self.response], np.sqrt(abs(self.standard))
        self._scatter(
            ax, fitted, size, self.rows, f"Fitted {self.name}", "√|standardised residual|"
        )
        self._trend(ax, fitted, size)
        ax.set_ylim(bottom=0)

    def normal(self, ax: Axes) -> None:
        from scipy.special import ndtri

        count, order = len(self.known), self.known[np.argsort(self.standard[self.known])]
        shift = 3 / 8 if count <= 10 else 1 / 2  # as R's ppoints
        expected = np.full(len(self.standard), np.nan)
        expected[order] = ndtri((np.arange(1, count + 1) - shift) / (count + 1 - 2 * shift))
        even = expected[order].searchsorted(np.linspace(-1, 1, 500) * expected[order[-1]])
        rows = np.union1d(self.rows, order[even])  # a sample alone would leave the tails bare
        self._scatter(ax, expected, self.standard, rows, "Normal quantile", _RESIDUAL)
        quartiles = ndtri([0.25, 0.75]), np.quantile(self.standard[order], [0.25, 0.75])
        ax.axline(*zip(*quartiles, strict=True), **GUIDE)

    def leverage(self, ax: Axes) -> None:
        rows = np.union1d(self.rows, _largest(self._cook, _INFLUENTIAL))
        self._scatter(ax, self.hat, self.standard, rows, "Leverage", _RESIDUAL)
        ax.axhline(0, **GUIDE)
        ax.set(xlim=(0, min(1.1 * self.hat[self.known].max(), 1) or 1), ylim=ax.get_ylim())
        ax.locator_params(axis="x", nbins=4)
        hat = np.linspace(0, ax.get_xlim()[1], 200)[1:]
        limit = np.sqrt(0.5 * self.hat.sum() * (1 - hat) / hat)
        if limit[-1] < max(map(abs, ax.get_ylim())):
            lines = ax.plot(hat, np.outer(limit, [1, -1]), ":", color="C3", gid="cook")
            ax.legend(lines[:1], ["Cook's distance 0.5"], fontsize="small")
        self._number(ax, self.hat, self._cook, 0.5)

    def _cloud(self, ax: Axes, x: Array, name: str, has_trend: bool = True) -> None:
        from scipy.special import ndtri

        y = self.standard
        self._scatter(ax, x, y, self.rows, name, _RESIDUAL)
        ax.axhline(0, **GUIDE)
        if has_trend:
            self._trend(ax, x, y)
        self._number(ax, x, np.nan_to_num(abs(y)), -ndtri(0.025 / len(self.known)))

    def _scatter(self, ax: Axes, x: Array, y: Floats, rows: Array, across: str, up: str) -> None:
        ax.scatter(x[rows], y[rows], color="0.25", **dot_style(len(rows)))
        title = shortened(self.name) * (len(self.solution.model.responses) > 1)
        label(ax, across, up, title, thinning(self.solution, rows))

    def _trend(self, ax: Axes, x: Array, y: Floats) -> None:
        """The means of all the rows, in bins of about equal counts that keep ties together."""
        x, y = x[self.known], y[self.known]
        bins = min(round(np.sqrt(len(x)) / 1.8), 25)
        edges = np.unique(
            np.quantile(x[:: 1 + len(x) // 50_000], np.linspace(0, 1, bins + 1)[1:-1])
        )
        which = edges.searchsorted(x)
        counts = np.bincount(which)
        if np.count_nonzero(counts) >= 3:
            means = ((np.bincount(which, values) / counts)[counts > 0] for values in (x, y))
            ax.plot(*means, color="C3", linewidth=1.2, gid="trend")

    def _number(self, ax: Axes, x: Array, size: Floats, limit: float) -> None:
        """Mark the worst rows beyond the limit with their positions in the table."""
        for row in _largest(size, 3):
            if size[row] > limit:
                (position,) = self.solution.sample.rows.in_table(np.array([row]))
                style = {"textcoords": "offset points", "fontsize": "x-small", "va": "center"}
                ax.annotate(f"row {position}", (x[row], self.standard[row]), (4, 0), **style)


def _largest(values: Floats, count: int) -> Array:
    return np.argpartition(values, -min(count, len(values)))[-count:]

"""Profile traces: τ against each coefficient. The less straight, the worse a Wald interval is."""

from collections.abc import Iterable

import numpy as np

from symfit_dsl.analysis.distributions import critical_value
from symfit_dsl.analysis.profile import Profile, profile_intervals
from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.model import names_in
from symfit_dsl.errors import OptionError, one_of
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.plots.canvas import (
    GUIDE,
    MOST_PANELS,
    Axes,
    label,
    legend,
    make_panels,
    note_omitted,
    returned,
)
from symfit_dsl.plots.points import require_rows

_OVERSHOOT = 1.3  # of the critical value, so that the trace is seen to cross it
_WIDEST = 6  # Wald half-widths, beyond which a trace that does not close is cut


def profile(
    solution: Solution,
    ax: Axes = None,
    *,
    names: str | Iterable[str] | None = None,
    level: float = 0.95,
) -> Axes:
    """A panel for each coefficient in `names`, with the ends of its profile interval marked."""
    require_rows(solution, "profile")
    positions = solution.model.layout.positions
    free = np.flatnonzero(solution.stderr > 0).tolist()
    wanted = [positions[one_of(name, "Each name", positions)] for name in names_in("names", names)]
    chosen = wanted or free[:MOST_PANELS]
    if not chosen or not set(chosen) <= set(free):
        raise OptionError("Only a coefficient that has a standard error has a profile.")
    ends = np.array(profile_intervals(solution, level, chosen))
    panels = make_panels(ax, len(chosen), "names=")
    for j, panel in zip(chosen, panels, strict=True):
        _draw(panel, solution, j, ends[:, j], level)
    lines = {line.get_gid(): line for line in panels[0].lines}
    legend(panels[0], [(lines["profile"], "Profile"), (lines["wald"], "Wald")])
    if not wanted and len(chosen) < len(free):
        note_omitted(panels, f"the first {len(chosen)} coefficients of {len(free)}")
    return returned(panels)


def _trace(solution: Solution, j: int, reach: float) -> Floats:
    """Values of the coefficient in rising order, and τ at each."""
    if solution.model.is_linear and not solution.model.layout.is_bounded:
        tau = np.array([-reach, 0, reach])
        return np.array([solution.params[j] + tau * solution.stderr[j], tau])
    walk = Profile(solution, j)
    for side in (-1, 1):
        walk.end(side, reach)
    values, tau = np.array([point for point in walk.trace if np.isfinite(point[1])]).T
    values, first = np.unique(values, return_index=True)
    return np.array([values, tau[first]])


def _draw(ax: Axes, solution: Solution, j: int, ends: Floats, level: float) -> None:
    from scipy.interpolate import PchipInterpolator

    target = critical_value(solution, level)
    reach, estimate, error = _OVERSHOOT * target, solution.params[j], solution.stderr[j]
    values, tau = _trace(solution, j, reach)
    is_closed = np.isfinite(ends) & (
        ends != [solution.model.layout.low[j], solution.model.layout.high[j]]
    )
    widest = estimate + _WIDEST * target * error * np.array([-1, 1])
    low = max(values[0], min(widest[0], ends[0] if is_closed[0] else np.inf))
    high = min(values[-1], max(widest[1], ends[1] if is_closed[1] else -np.inf))
    grid = np.union1d(np.linspace(low, high, 200), values[(low <= values) & (values <= high)])
    smooth = PchipInterpolator(values, tau)(grid) if len(values) > 1 else tau
    (line,) = ax.plot(grid, smooth, linewidth=1.8, gid="profile")
    wald = np.array([-reach, reach])
    ax.plot(estimate + wald * error, wald, gid="wald", **GUIDE)
    crossings = np.array([-target, target])
    ax.plot(ends[is_closed], crossings[is_closed], "o", color=line.get_color(), gid="ends")
    ax.plot(estimate, 0, "o", color=line.get_color(), markerfacecolor="white")
    for height in crossings:
        ax.axhline(height, **{**GUIDE, "linestyle": ":"})
    ax.set_ylim(-1.05 * reach, 1.05 * reach)
    ax.locator_params(axis="x", nbins=5)
    digits = 3 + int(np.log10(max(abs(estimate) / error, 1)))
    interval = f"{100 * level:g}%: {ends[0]:.{digits}g} to {ends[1]:.{digits}g}"
    label(ax, solution.model.parameters[j], "τ", interval)

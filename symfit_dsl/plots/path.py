"""The path of a search: its criterion at each step."""

import numpy as np

from symfit_dsl.errors import OptionError
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.plots.canvas import Axes, label, make_panels, matplotlib, shortened

_MOST_NAMED = 25


def path(solution: Solution, ax: Axes) -> Axes:
    """Steps run down the page, so that each can be named beside its point."""
    if "path" not in solution.details:
        raise OptionError("Only a fit that search found has a path.")
    steps, criterion = solution.details["path"], solution.details["path_criterion"]
    (panel,) = make_panels(ax, 1, "nothing")
    scores = np.array(steps["criterion"], dtype=float)
    places = np.arange(len(scores))
    if criterion.endswith("IC"):  # whose differences alone mean anything, and span many decades
        scores, criterion = scores - scores[-1], f"{criterion}, above the last step's"
        panel.set_xscale("symlog", linthresh=10)
    elif scores.max() > 30 * scores.min() > 0:
        panel.set_xscale("log")
    panel.plot(scores, places, marker="o", markersize=4, gid="path")
    panel.plot(scores[-1], places[-1], marker="o", markersize=9, color="C1", gid="chosen")
    is_named = len(places) <= _MOST_NAMED
    if is_named:
        names = map(_name, steps["action"], steps["added"], steps["dropped"])
        panel.set_yticks(places, list(names), fontsize="small", parse_math=False)
    else:
        panel.yaxis.set_major_locator(matplotlib("ticker").MaxNLocator(integer=True))
    panel.invert_yaxis()
    panel.grid(axis="y", color="0.9")
    label(panel, criterion, "" if is_named else "step", f"coefficients: {steps['size'][-1]}")
    return panel


def _name(action: str, added: str, dropped: str) -> str:
    changes = [f"+ {added}"] * bool(added) + [f"− {dropped.replace(' + ', ' − ')}"] * bool(dropped)
    return shortened("  ".join(changes)) or action

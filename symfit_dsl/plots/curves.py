"""The data with the fitted curve, and the partial effect of each input."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from symfit_dsl.compiler.model import names_in
from symfit_dsl.errors import OptionError, one_of
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.plots.canvas import (
    MOST_PANELS,
    Axes,
    at_least_zero,
    make_panels,
    note_omitted,
    returned,
)
from symfit_dsl.plots.groups import FEW_GROUPS, MOST_GROUPS
from symfit_dsl.plots.inputs import Input
from symfit_dsl.plots.points import POINTS
from symfit_dsl.plots.section import Look, Section
from symfit_dsl.plots.surface import Surface, surfaces

_BANDS = {
    "auto": None,
    "confidence": ("confidence",),
    "prediction": ("prediction",),
    "both": ("confidence", "prediction"),
    "none": (),
}


def curve(
    solution: Solution,
    ax: Axes = None,
    *,
    x: str | None = None,
    by: str | Iterable[str] | None = None,
    at: Mapping[str, Any] | None = None,
    response: str | None = None,
    bands: str = "auto",
    level: float = 0.95,
    weights: Any = None,
    sigma: Any = None,
    points: int = POINTS,
    extend: float = 0.05,
    xscale: str | None = None,
) -> Axes:
    """A panel for each response: the mean along `x`, for each group of the inputs in `by`."""
    look = _look(bands, level, points, extend, xscale, MOST_GROUPS)._replace(
        weights=weights, sigma=sigma
    )
    sections = []
    for surface in surfaces(solution, response, at):
        named = [surface.input(name) for name in dict.fromkeys(names_in("by", by))]
        along = _main_input(surface, named) if x is None else surface.input(x)
        if along in named:
            raise OptionError(f"{along.name!r} cannot be both x and by.")
        sections.append(
            Section(surface, along, _grouping(surface, along) if by is None else named, look)
        )
    return returned(_draw(sections, make_panels(ax, len(sections), "response=")))


def effects(
    solution: Solution,
    ax: Axes = None,
    *,
    inputs: str | Iterable[str] | None = None,
    at: Mapping[str, Any] | None = None,
    response: str | None = None,
    bands: str = "auto",
    level: float = 0.95,
    points: int = POINTS,
    extend: float = 0.05,
    xscale: str | None = None,
) -> Axes:
    """A panel for each input, with all the terms that hold it. An input that interacts has a curve
    for each of a few values of its strongest partner."""
    look, sections = _look(bands, level, points, extend, xscale, FEW_GROUPS), []
    chosen = surfaces(solution, response, at)
    for surface in chosen:
        shown = [surface.input(name) for name in names_in("inputs", inputs)]
        for along in shown or _strongest(surface, max(MOST_PANELS // len(chosen), 3)):
            partner = surface.partner(along)
            sections.append(Section(surface, along, [partner] if partner else [], look))
    each, total = len(sections) // len(chosen), len(_free(chosen[0]))
    across = each if len(chosen) > 1 and 1 < each <= 4 else None
    panels = _draw(sections, make_panels(ax, len(sections), "inputs= and response=", across))
    if ax is None:  # on one scale, the sizes of a response's effects can be compared
        for first in range(0, len(panels), each):
            _share_height(panels[first : first + each])
    if inputs is None and each < total:
        note_omitted(panels, f"the {each} largest effects of {total}")
    return returned(panels)


def _look(
    bands: str, level: float, points: int, extend: float, xscale: str | None, most_groups: int
) -> Look:
    drawn = _BANDS[one_of(bands, "bands", _BANDS)]
    return Look(drawn, level, points, at_least_zero(extend, "extend"), xscale, most_groups)


def _draw(sections: list[Section], panels: list[Axes]) -> list[Axes]:
    for section, panel in zip(sections, panels, strict=True):
        section.draw(panel)
    return panels


def _share_height(panels: list[Axes]) -> None:
    ends = [end for panel in panels for end in panel.get_ylim()]
    for panel in panels:
        panel.set_ylim(min(ends), max(ends))


def _free(surface: Surface, taken: Iterable[Input] = ()) -> list[Input]:
    if free := [each for each in surface.inputs if each not in taken]:
        return free
    raise OptionError('There is no input left to plot along. Try kind="residuals".')


def _main_input(surface: Surface, taken: list[Input]) -> Input:
    """Of the numbers that move the response, the first with the most values; or else a factor."""

    def richness(each: Input) -> tuple[bool, bool, float]:
        values = each.settings if each.levels is None else each.levels
        count = math.inf if values is None else len(values)
        return each.levels is None, surface.swing(each) > 0, count

    return max(_free(surface, taken), key=richness)


def _grouping(surface: Surface, along: Input) -> list[Input]:
    """As many factors as give few groups, or else the input that interacts most."""
    chosen: list[Input] = []
    count, partner = 1, surface.partner(along)
    most = MOST_GROUPS if along.levels is None else FEW_GROUPS
    for each in sorted(surface.inputs, key=lambda each: each is not partner):
        if each is not along and each.levels is not None:
            is_first = not chosen and (each is partner or len(each.levels) <= most)
            if is_first or count * len(each.levels) <= FEW_GROUPS:
                chosen.append(each)
                count *= len(each.levels)
    return chosen or ([partner] if partner else [])


def _strongest(surface: Surface, most: int) -> list[Input]:
    """The inputs with the largest effects, in the formula's order."""
    free = _free(surface)
    kept = free if len(free) <= most else sorted(free, key=surface.swing)[-most:]
    return [each for each in free if each in kept]

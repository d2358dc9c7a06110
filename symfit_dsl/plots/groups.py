"""The groups of a panel: each has a curve of its own, and the rows that are drawn with it."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from symfit_dsl.arrays import Array
from symfit_dsl.errors import OptionError
from symfit_dsl.plots.canvas import matplotlib
from symfit_dsl.plots.inputs import Input
from symfit_dsl.plots.surface import Setting

FEW_GROUPS = 8
NAMED_GROUPS = 12  # the most that a legend lists
MOST_GROUPS = 50


class Group(NamedTuple):
    """`members` marks its rows among the fitted ones, if the fit has them."""

    name: str
    setting: Setting
    members: Array | None
    colour: Any = None


def split(by: Sequence[Input], most: int) -> tuple[list[Group], str]:
    """The groups that have rows, and a note if they are many: the rarest may be left out. A number
    is shown at a few values, and each row goes with the nearest."""
    if not by:
        return [Group("", {}, None)], ""
    choices = [_values_shown(each) for each in by]
    shape = tuple(map(len, choices))
    if (total := math.prod(shape)) > 10**7:
        raise OptionError(f"by gives {total:,} groups. Name fewer inputs.")
    columns = [each.values for each in by if each.values is not None]
    codes, kept = None, np.arange(min(total, most))
    if columns:
        nearest = [
            (c[1:] / 2 + c[:-1] / 2).searchsorted(v) for c, v in zip(choices, columns, strict=True)
        ]
        codes = np.ravel_multi_index(nearest, shape)
        counts = np.bincount(codes)
        total = int(np.count_nonzero(counts))
        kept = np.sort(np.argsort(-counts, kind="stable")[: min(total, most)])
    groups = []
    for code, colour in zip(kept, _colours(by, len(kept)), strict=False):
        places = np.unravel_index(code, shape)
        setting = {each: c[place] for each, c, place in zip(by, choices, places, strict=True)}
        name = ", ".join(each.text(value) for each, value in setting.items())
        groups.append(Group(name, setting, None if codes is None else codes == code, colour))
    names = ", ".join(each.name for each in by)
    if len(kept) < total:
        return groups, f"{len(kept)} of {total:,} groups by {names}"
    return groups, f"{total} groups by {names}" * (total > NAMED_GROUPS)


def _values_shown(by: Input) -> Array:
    if by.levels is not None:
        return by.levels
    return by.quantiles(0.1, 0.5, 0.9) if by.settings is None else by.settings


def _colours(by: Sequence[Input], count: int) -> Any:
    """The style's own for levels, as long as they last, and a gradient for numbers."""
    colormaps, style = matplotlib("pyplot").colormaps, matplotlib("pyplot").rcParams
    if len(by) == 1 and by[0].levels is None:
        return map(tuple, colormaps["viridis"](np.linspace(0, 0.8, count)))
    cycle = style["axes.prop_cycle"].by_key().get("color", [])
    return cycle if count <= len(cycle) else itertools.cycle(colormaps["tab20"].colors)

"""What all the plots ask of Matplotlib: panels, literal text, legends and clouds of points."""

import math
import numbers
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from symfit_dsl.errors import OptionError
from symfit_dsl.extras import require

Axes: TypeAlias = Any

MOST_PANELS = 12
GUIDE = {"color": "0.55", "linewidth": 0.8, "linestyle": "--", "zorder": 1}
SHADE = {"color": "0.5", "alpha": 0.15, "linewidth": 0, "zorder": 0, "gid": "outside"}


def matplotlib(module: str) -> Any:
    return require(f"matplotlib.{module}", "plots")


def make_panels(ax: Axes, count: int, fewer: str, across: int | None = None) -> list[Axes]:
    """The axes given, or those of a new figure. `fewer` names the options that choose panels."""
    if ax is not None:
        given = list(np.ravel(ax))
        if not all(isinstance(each, matplotlib("axes").Axes) for each in given):
            raise OptionError(f"ax must be Matplotlib axes, not {type(ax).__name__}.")
        if len(given) < count:
            raise OptionError(
                f"This plot has {count} panels, but ax has {len(given)}. "
                f"Pass {count} axes or none, or choose panels with {fewer}."
            )
        return given[:count]
    across = across or (2 if count == 4 else min(count, 3))
    down = math.ceil(count / across)
    size = None if count == 1 else (4.2 * across, 3.4 * down)
    figure = matplotlib("pyplot").figure(figsize=size, layout="constrained")
    return [figure.add_subplot(down, across, place + 1) for place in range(count)]


def returned(panels: Sequence[Axes]) -> Axes:
    return panels[0] if len(panels) == 1 else np.array(panels, dtype=object)


def shortened(text: str, most: int = 40) -> str:
    """Cut in the middle, since long names often differ only at one end."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def label(ax: Axes, x: str, y: str, *notes: str) -> None:
    """Names come from the data, so a `$` in one must not start mathematics."""
    ax.set_xlabel(shortened(x), parse_math=False)
    ax.set_ylabel(shortened(y), parse_math=False)
    if title := "\n".join(filter(None, notes)):
        ax.set_title(title, fontsize="small", color="0.35", parse_math=False)


def note_omitted(panels: Sequence[Axes], text: str) -> None:
    """Say above the first panel that there could have been more."""
    title = f"{text}\n{panels[0].get_title()}".strip()
    panels[0].set_title(title, fontsize="small", color="0.35", parse_math=False)


def legend(ax: Axes, entries: Sequence[tuple[Any, str]], title: str = "") -> None:
    """The texts are set afterwards, since Matplotlib hides a label that starts with `_`."""
    beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    made = ax.legend(
        [handle for handle, _ in entries],
        ["entry"] * len(entries),
        title=shortened(title) or None,
        fontsize="small",
        title_fontsize="small",
        **(beside if len(entries) > 6 else {"loc": "best"}),
    )
    made.get_title().set_parse_math(False)
    for text, (_, words) in zip(made.get_texts(), entries, strict=True):
        text.set(text=shortened(words), parse_math=False)


def dot_style(count: int) -> dict[str, Any]:
    """The more points share a panel, the smaller and fainter each is."""
    crowd = math.sqrt(max(count, 60) / 60)
    return {
        "s": max(22 / crowd, 5),
        "alpha": max(0.8 / math.sqrt(crowd), 0.25),
        "linewidths": 0,
        "rasterized": count > 2000,
        "gid": "points",
    }


def at_least_zero(value: Any, option: str) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise OptionError(f"{option} must be a number from 0 up, not {value!r}.")
    return float(value)

"""A map's points, and the Shepard plot of its distances against the true ones."""

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np

from symfit_dsl.arrays import Array
from symfit_dsl.data.column import Column
from symfit_dsl.data.series import is_pandas
from symfit_dsl.errors import OptionError, one_of
from symfit_dsl.named import cell
from symfit_dsl.plots import canvas
from symfit_dsl.plots.canvas import Axes

if TYPE_CHECKING:
    from symfit_dsl.maps.result import Map, Mapped

_MOST_PAIRS, _MOST_AXES = 20_000, 4
_MOST_LABELS, _OWN_LABELS = 1000, 60
_MOST_LEVELS = 20
_MISSING = "0.75"


def plot(result: "Map", mapped: "Mapped", kind: str, ax: Axes, color: Any, labels: Any) -> Axes:
    note = f"Stress {cell(result.stress, 3)}"
    if one_of(kind, "kind", ("map", "shepard")) == "shepard":
        if color is not None or labels is not None:
            raise OptionError("The Shepard plot shows pairs of rows, so it has no color or labels.")
        return _shepard(mapped, ax, note)
    colours = None if color is None else _column(mapped, color, "color")
    texts = _texts(mapped, labels)
    points, names = mapped.coordinates[mapped.space.index], result.names
    if len(names) == 1:
        points, names = (
            np.column_stack([points, mapped.rows.in_table(slice(None))]),
            [*names, "row"],
        )
    pairs = list(itertools.combinations(range(min(len(names), _MOST_AXES)), 2))
    if ax is not None and np.size(ax) == 1:
        pairs = pairs[:1]
    panels = canvas.make_panels(ax, len(pairs), "one axes, for the first two coordinates")
    for panel, (i, j) in zip(panels, pairs, strict=True):
        title = color if isinstance(color, str) else str(getattr(color, "name", None) or "")
        _scatter(panel, points[:, [i, j]], colours, title if panel is panels[-1] else None)
        for text, place in zip(texts, points[:, [i, j]], strict=False):
            style = {"textcoords": "offset points", "fontsize": "x-small", "parse_math": False}
            panel.annotate(canvas.shortened(text), place, (3, 3), **style)
        if names[1] != "row":
            panel.set_aspect("equal", adjustable="datalim")
        canvas.label(panel, names[i], names[j], note * (panel is panels[0]))
    return canvas.returned(panels)


def _column(mapped: "Mapped", given: Any, option: str) -> Column:
    table = mapped.table
    column = table.column(given) if isinstance(given, str) else table.align(given, option)
    if column.kind == "other":
        raise OptionError(f"{option} must hold numbers, text or dates.")
    return column._replace(values=mapped.rows.gather(column.values))


def _texts(mapped: "Mapped", labels: Any) -> list[str]:
    if labels is None:
        labels = mapped.labels is not None and mapped.rows.count <= _OWN_LABELS
    if labels is False:
        return []
    if mapped.rows.count > _MOST_LABELS and labels is True:
        raise OptionError(_too_many(mapped.rows.count))
    if labels is True:
        index = mapped.table.index
        labels = mapped.labels or (range(mapped.rows.height) if index is None else index)
    if is_pandas(labels, "Index"):
        labels = list(map(str, labels))
    column = _column(mapped, labels, "labels").labelled()
    names = [*(cell(level, 10) for level in column.levels), ""]
    texts = [names[code] for code in column.values]
    if (count := sum(map(bool, texts))) > _MOST_LABELS:
        raise OptionError(_too_many(count))
    return texts


def _too_many(count: int) -> str:
    return (
        f"{count:,} labels are too many to read. Give None for all but {_MOST_LABELS:,} or fewer."
    )


def _scatter(ax: Axes, points: Array, colours: Column | None, title: str | None) -> None:
    """The key to the colours is drawn unless `title` is None."""
    style = canvas.dot_style(len(points))
    if colours is None:
        ax.scatter(*points.T, **style)
    elif colours.kind in ("number", "date"):
        dates, values = canvas.matplotlib("dates"), colours.values
        values = dates.date2num(values) if colours.kind == "date" else values
        shades = canvas.matplotlib("pyplot").colormaps["viridis"].with_extremes(bad=_MISSING)
        dots = ax.scatter(*points.T, c=values, cmap=shades, plotnonfinite=True, **style)
        if title is not None:
            bar = ax.figure.colorbar(dots, ax=ax)
            bar.solids.set_alpha(1.0)
            bar.set_label(canvas.shortened(title), parse_math=False)
            if colours.kind == "date":
                bar.locator = dates.AutoDateLocator()
                bar.formatter = dates.ConciseDateFormatter(bar.locator)
    else:
        _by_level(ax, points, colours.labelled(), title, style)


def _by_level(
    ax: Axes, points: Array, column: Column, title: str | None, style: dict[str, Any]
) -> None:
    """The commonest levels have a colour each, and any others share the grey of missing values."""
    pyplot, codes = canvas.matplotlib("pyplot"), column.values
    counts = np.bincount(codes[codes >= 0], minlength=len(column.levels))
    shown = np.sort(np.argsort(-counts, kind="stable")[: min((counts > 0).sum(), _MOST_LEVELS)])
    palette = pyplot.rcParams["axes.prop_cycle"].by_key().get("color", [])
    palette = palette if len(shown) <= len(palette) else pyplot.colormaps["tab20"].colors
    entries = [(str(column.levels[code]), palette[i]) for i, code in enumerate(shown)]
    places = np.full(len(counts) + 1, len(shown))
    places[shown] = range(len(shown))
    if (places[codes] == len(shown)).any():
        entries.append(("other" if (counts > 0).sum() > len(shown) else "missing", _MISSING))
    rgba = canvas.matplotlib("colors").to_rgba_array([colour for _, colour in entries])
    ax.scatter(*points.T, c=rgba[places[codes]], **style)
    if title is not None:
        line = canvas.matplotlib("lines").Line2D
        keys = [(line([], [], marker="o", linestyle="", color=c), name) for name, c in entries]
        canvas.legend(ax, keys, title)


def _shepard(mapped: "Mapped", ax: Axes, note: str) -> Axes:
    index, count = mapped.space.index, mapped.rows.count
    if (pairs := count * (count - 1) // 2) <= _MOST_PAIRS:
        first, second = np.triu_indices(count, 1)
    else:
        rng = np.random.default_rng(0)
        first = rng.integers(count, size=_MOST_PAIRS)
        second = (first + rng.integers(1, count, _MOST_PAIRS)) % count
        note += f"; {_MOST_PAIRS:,} of {pairs:,} pairs drawn"
    first, second = index[first], index[second]
    drawn = np.linalg.norm(mapped.coordinates[first] - mapped.coordinates[second], axis=1)
    (panel,) = canvas.make_panels(ax, 1, "")
    panel.scatter(mapped.space.paired(first, second), drawn, **canvas.dot_style(len(drawn)))
    panel.axline((0, 0), slope=1, **canvas.GUIDE)
    canvas.label(panel, "True distance", "Distance on the map", note)
    return panel

"""Plots of a regularised fit: its cross-validation, coefficients and components."""

import numbers
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from symfit_dsl.analysis import latent
from symfit_dsl.analysis.latent import Components
from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.scored import ScoredModel
from symfit_dsl.data.rows import Rows
from symfit_dsl.errors import OptionError, one_of
from symfit_dsl.estimate.outcome import spread_evenly
from symfit_dsl.estimate.regularised.inner import values_at
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.plots.canvas import (
    GUIDE,
    MOST_PANELS,
    Axes,
    dot_style,
    label,
    legend,
    make_panels,
    matplotlib,
    note_omitted,
    returned,
    shortened,
)

_MOST_NAMED = 30
_MOST_POINTS = 20_000
_FIRST_FEW = 3


def cv(solution: Solution, ax: Axes, response: str | None = None) -> Axes:
    """The cross-validated error of each candidate, give or take a standard error."""
    curves, alphas = latent.cv_curves(solution), latent.alpha(solution)
    shown = _responses(solution, response)
    panels = make_panels(ax, len(shown), "response")
    for panel, k in zip(panels, shown, strict=True):
        name, rmse, stderr = next(iter(curves[k])), curves[k]["rmse"], curves[k]["stderr"]
        at, is_count = curves[k][name], name == "components"
        chosen = Components(solution).count if is_count else alphas[k]
        panel.fill_between(at, (rmse - stderr).clip(0), rmse + stderr, alpha=0.2, linewidth=0)
        panel.plot(at, rmse, marker="o" if is_count else "", markersize=3, gid="curve")
        panel.axvline(chosen, gid="chosen", **GUIDE)
        if is_count:
            _whole_ticks(panel)
        else:
            panel.set_xscale("log")
        if rmse.max() > 20 * rmse.min() > 0:
            panel.set_yscale("log")
        title = f"cross-validated RMSE of {solution.model.responses[k]}"
        label(panel, name, title, f"chosen: {chosen:.4g}")
    return _finished(panels, len(curves) if response is None else 1, "responses")


def coefficients(solution: Solution, ax: Axes, response: str | None = None) -> Axes:
    """The coefficients of terms, without the intercept."""
    model, shown = solution.model, _responses(solution, response)
    if not (model.plan.roles.is_terms and model.is_linear and model.plan.predictors[0].effects):
        raise OptionError("The coefficients plot is for terms, as in `y ~ x + z`.")
    panels, first = make_panels(ax, len(shown), "response"), int(model.plan.predictors[0].intercept)
    for panel, k in zip(panels, shown, strict=True):
        own, prefix = model.layout.parts[k].span[first:], f"{model.plan.predictors[k].name}."
        names = [model.parameters[j].removeprefix(prefix) for j in own]
        _by_column(
            panel, names, solution.params[own, None], f"coefficient for {model.responses[k]}"
        )
        panel.axhline(0, **GUIDE)
    return _finished(panels, len(model.responses) if response is None else 1, "responses")


def loadings(solution: Solution, ax: Axes, components: Any = None) -> Axes:
    found = Components(solution)
    shown, (panel,) = _chosen(found, components, _FIRST_FEW), make_panels(ax, 1, "")
    drawn = _by_column(panel, found.columns, found.loadings[:, shown], "loading")
    panel.axhline(0, **GUIDE)
    legend(panel, [(each, found.names[a]) for each, a in zip(drawn, shown, strict=True)])
    return panel


def vip(solution: Solution, ax: Axes) -> Axes:
    found, (panel,) = Components(solution), make_panels(ax, 1, "")
    _by_column(panel, found.columns, np.asarray(found.vip)[:, None], "VIP")
    panel.axhline(1, **GUIDE)
    return panel


def explained(solution: Solution, ax: Axes) -> Axes:
    """The shares of variance that the components have explained so far."""
    found, (panel,) = Components(solution), make_panels(ax, 1, "")
    entries = []
    for name, shares in list(found.explained.items())[1 : 2 + MOST_PANELS]:
        running = 100 * np.append(0, shares).cumsum()
        entries.append((panel.plot(running, marker="o", markersize=4)[0], name))
    _whole_ticks(panel)
    label(panel, "components", "variance explained, %")
    legend(panel, entries)
    return panel


def scores(
    solution: Solution, ax: Axes, components: Any = None, response: str | None = None
) -> Axes:
    """Two scores against each other, coloured by a response."""
    found = Components(solution)
    if len(shown := _chosen(found, components, 2)) == 1:
        return inner(solution, ax, components, response)
    if len(shown) > 2:
        raise OptionError("The scores plot takes two components, as in components=[1, 3].")
    k, (panel,) = _responses(solution, response)[0], make_panels(ax, 1, "")
    some, values = _some_scores(found, solution)
    colours = solution.sample.observed[k, some]
    dots = panel.scatter(*values[:, shown].T, c=colours, **dot_style(len(some)))
    bar = panel.figure.colorbar(dots, ax=panel)
    bar.set_label(shortened(solution.model.responses[k]), parse_math=False)
    panel.axhline(0, **GUIDE)
    panel.axvline(0, **GUIDE)
    label(panel, *(_titled(found, a) for a in shown))
    return panel


def inner(
    solution: Solution, ax: Axes, components: Any = None, response: str | None = None
) -> Axes:
    """A response along each score, with the other scores at zero, and the residuals about that."""
    found, k = Components(solution), _responses(solution, response)[0]
    shown = _chosen(found, components, 2 * _FIRST_FEW)
    panels, (some, values) = (
        make_panels(ax, len(shown), "components"),
        _some_scores(found, solution),
    )
    for panel, a in zip(panels, shown, strict=True):
        grid = np.linspace(values[:, a].min(), values[:, a].max(), 200)
        heights = _along(solution, found, a, np.append(grid, values[:, a]))[:, k]
        readings = heights[len(grid) :] + solution.residuals[k, some]
        panel.scatter(values[:, a], readings, color="0.4", **dot_style(len(some)))
        panel.plot(grid, heights[: len(grid)], gid="curve")
        label(panel, _titled(found, a), solution.model.responses[k])
    return _finished(panels, found.count if components is None else 1, "components")


def _along(solution: Solution, found: Components, component: int, scores: Floats) -> Floats:
    model = solution.model
    if isinstance(model, ScoredModel):
        return values_at(model.inner, solution, np.outer(scores, np.eye(found.count)[component]))
    sample, level = solution.sample, np.zeros(1)
    if model.plan.predictors[0].intercept:
        offset = model.means(solution.form, sample.rows, np.zeros_like(solution.working))
        level = np.average(sample.observed - offset, axis=1, weights=sample.weights)
    return level + np.outer(scores, found.response_loadings[:, component])


def _some_scores(found: Components, solution: Solution) -> tuple[Any, Floats]:
    some = spread_evenly(solution.sample.count, _MOST_POINTS)
    return some, found.of_rows(Rows(solution.sample.rows.block(some), len(some), len(some)))


def _responses(solution: Solution, response: str | None) -> list[int]:
    names = solution.model.responses
    if response is None:
        return list(range(min(len(names), MOST_PANELS)))
    return [names.index(one_of(response, "response", names))]


def _chosen(found: Components, components: Any, usual: int) -> list[int]:
    if components is None:
        return list(range(min(found.count, usual)))
    asked = list(components) if isinstance(components, list | tuple | range) else [components]
    if not asked or not all(
        isinstance(a, numbers.Integral) and 1 <= int(a) <= found.count for a in asked
    ):
        raise OptionError(f"components are numbers from 1 to {found.count}, not {components!r}.")
    return [a - 1 for a in asked]


def _titled(found: Components, component: int) -> str:
    return f"{found.names[component]} ({found.explained['columns'][component]:.1%} of the columns)"


def _whole_ticks(panel: Axes) -> None:
    panel.xaxis.set_major_locator(matplotlib("ticker").MaxNLocator(integer=True))


def _finished(panels: list[Axes], wanted: int, plural: str) -> Axes:
    if wanted > len(panels):
        note_omitted(panels, f"the first {len(panels)} of {wanted} {plural}")
    return returned(panels)


def _by_column(panel: Axes, names: Sequence[str], series: Floats, title: str) -> list[Any]:
    """Bars by name, or for many columns, lines along the numbers in their names."""
    if len(names) > _MOST_NAMED:
        axis, places = _places(names)
        label(panel, axis, title)
        return list(panel.plot(places, series, linewidth=1, gid="curve"))
    places, width = np.arange(len(names), dtype=float), 0.8 / series.shape[1]
    bars = [panel.bar(places - 0.4 + (i + 0.5) * width, s, width) for i, s in enumerate(series.T)]
    texts = [shortened(name, 20) for name in names]
    panel.set_xticks(places, texts, rotation=90 * (sum(map(len, texts)) > 30), parse_math=False)
    panel.tick_params(axis="x", labelsize="small" if len(names) > 15 else None)
    label(panel, "", title)
    return bars


def _places(names: Sequence[str]) -> tuple[str, Floats]:
    """Wavelengths and the like, if the names differ only in a number that runs one way."""
    found = [re.fullmatch(r"(\D*)(\d+(?:\.\d+)?)(\D*)", name) for name in names]
    matches = [each for each in found if each]
    if len(matches) == len(names) and len({each.group(1, 3) for each in matches}) == 1:
        places = np.array([float(each[2]) for each in matches])
        if (np.diff(places) > 0).all() or (np.diff(places) < 0).all():
            return " ".join(part.strip("._ []") for part in matches[0].group(1, 3)).strip(), places
    return "column", np.arange(1.0, len(names) + 1)

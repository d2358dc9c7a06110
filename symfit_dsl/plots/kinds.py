"""The kinds of plot by name, and the choice of one that suits a model."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from symfit_dsl.compiler.scored import ScoredModel
from symfit_dsl.errors import OptionError, one_of, suggest
from symfit_dsl.estimate.batched.passes import sampled
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.plots import latent
from symfit_dsl.plots.canvas import Axes
from symfit_dsl.plots.contour import contour
from symfit_dsl.plots.curves import curve, effects
from symfit_dsl.plots.groups import FEW_GROUPS
from symfit_dsl.plots.path import path
from symfit_dsl.plots.profiles import profile
from symfit_dsl.plots.residuals import residuals
from symfit_dsl.plots.surface import Surface

KINDS: dict[str, Callable[..., Axes]] = {
    "curve": curve,
    "effects": effects,
    "contour": contour,
    "residuals": residuals,
    "profile": profile,
    "path": path,
    "coefficients": latent.coefficients,
    "cv": latent.cv,
    "scores": latent.scores,
    "loadings": latent.loadings,
    "explained": latent.explained,
    "vip": latent.vip,
    "inner": latent.inner,
}


def plot(solution: Solution, kind: str = "auto", ax: Axes = None, **options: Any) -> Axes:
    if one_of(kind, "kind", ("auto", *KINDS)) == "auto":
        kind = _suited(sampled(solution), has_one_axes=ax is not None and np.size(ax) == 1)
        # An option that only another kind has shows which one is meant.
        kind = next((k for k in (kind, *KINDS) if options.keys() <= set(_options_of(k))), kind)
    for name in options:
        if name not in (known := _options_of(kind)):
            fix = suggest(name, known, "options")
            raise OptionError(f"The {kind} plot has no option {name!r}. {fix}")
    with np.errstate(all="ignore"):  # where the model has no value, the picture has a gap
        return KINDS[kind](solution if kind == "profile" else sampled(solution), ax, **options)


def _options_of(kind: str) -> list[str]:
    return list(inspect.signature(KINDS[kind]).parameters)[2:]


def _suited(solution: Solution, has_one_axes: bool) -> str:
    if solution.options.regulariser and len(solution.model.variables) > 2:
        return "inner" if isinstance(solution.model, ScoredModel) else "coefficients"
    surface = Surface(solution)
    numbers = surface.numbers
    counts = [len(each.levels) for each in surface.inputs if each.levels is not None]
    if not surface.inputs:
        return "residuals"
    if len(numbers) == 2 and not counts and surface.partner(numbers[0]):
        is_series = any(each.settings is not None for each in numbers)
        return "curve" if is_series and not solution.model.plan.roles.is_terms else "contour"
    is_grouped = len(numbers) == 1 and (len(counts) < 2 or math.prod(counts) <= FEW_GROUPS)
    is_table = not numbers and math.prod(sorted(counts)[:-1]) <= FEW_GROUPS and len(counts) <= 2
    return "curve" if is_grouped or is_table or has_one_axes else "effects"

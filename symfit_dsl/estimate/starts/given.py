"""The user's starting values, as working coefficients."""

from collections.abc import Mapping

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.curve import Curve, Part
from symfit_dsl.compiler.layout import Form
from symfit_dsl.compiler.model import Model
from symfit_dsl.errors import OptionError, suggest
from symfit_dsl.estimate.problem import Problem
from symfit_dsl.estimate.sample import Sample
from symfit_dsl.solvers.triangle import without


def check_starts(model: Model, start: Mapping[str, float]) -> None:
    if start and model.plan.roles.is_terms:
        raise OptionError("Terms are fitted exactly, without starting values. Leave out start.")
    layout = model.layout
    for name, value in start.items():
        if name not in layout.positions and name not in model.plan.roles.modelled:
            fix = suggest(
                name, dict.fromkeys([*model.plan.roles.parameters, *layout.names]), "parameters"
            )
            fix = "The formula defines it." if name in model.plan.roles.definitions else fix
            raise OptionError(f"start names {name!r}, which is not a parameter. {fix}")
        if layout.is_bounded and name in layout.positions:
            low, high = layout.low[layout.positions[name]], layout.high[layout.positions[name]]
            if not low <= value <= high:
                raise OptionError(
                    f"The start of {name}, {value:g}, is outside {low:g} to {high:g}."
                )


def given_start(model: Model, form: Form, sample: Sample, start: Mapping[str, float]) -> Floats:
    """NaN for a parameter with no start. A modelled parameter takes one value for every row, or
    values for its coefficients, with 0 for the rest. A linear model needs no start."""
    layout = model.layout
    working = np.array([start.get(name, np.nan) for name in layout.names])
    if model.is_linear:
        return np.zeros(len(working))
    for predictor, part in zip(model.plan.predictors, layout.parts, strict=True):
        if predictor.is_plain:
            continue
        reported = working[part.span]
        if predictor.name in start or not np.isnan(reported).all():
            block = form.conversion.matrix(model.state)[part.span][:, part.span]
            rest = np.zeros(len(reported))
            if predictor.name in start:
                rest = block @ coefficients_for(model, form, sample, part, start[predictor.name])
            working[part.span] = _unconverted(block, np.where(np.isnan(reported), rest, reported))
    return working


def _unconverted(conversion: Floats, reported: Floats) -> Floats:
    """T - I only lowers degrees, so this repetition ends after as many rounds as the degree."""
    working = reported
    for _ in range(len(reported)):
        before, working = working, reported - (conversion @ working - working)
        if np.allclose(working, before, rtol=1e-14, atol=0):
            break
    return working


def coefficients_for(
    model: Model, form: Form, sample: Sample, part: Part, values: Floats | float
) -> Floats:
    """The working coefficients that bring a modelled parameter nearest to these values."""
    curve = next(c for c in form.curves if any(own.start == part.start for own in c.parts))
    own = next(own for own in curve.parts if own.start == part.start)
    alone = Curve(own.symbol, [own._replace(start=0)], curve.slot)
    target = Sample(sample.rows, np.broadcast_to(values, (1, sample.count)))
    reduced = Problem([alone], model.state, target, np.ones(1)).reduce(np.zeros(len(own.columns)))
    return np.asarray(without(reduced, reduced.dependent()).step())

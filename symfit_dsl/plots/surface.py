"""One response's fitted mean as a function of the inputs, with those not in view held fixed."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from symfit_dsl.analysis.settings import fixed_inputs
from symfit_dsl.arrays import Array, Floats
from symfit_dsl.data.rows import Rows
from symfit_dsl.errors import OptionError, one_of, suggest
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.plots.canvas import shortened
from symfit_dsl.plots.inputs import Input, inputs_of

Setting: TypeAlias = Mapping[Input, Any]

_ROUNDING = 1e-9


class Surface:
    """`inputs` are those free to vary: all that `at` does not name."""

    def __init__(
        self, solution: Solution, response: int = 0, at: Mapping[str, Any] | None = None
    ) -> None:
        self.solution, self.response = solution, response
        self.name = solution.model.responses[response]
        every, fixed = inputs_of(solution), fixed_inputs(solution.model, at) if at else {}
        self.held = {each: fixed.get(each.variable, each.typical) for each in every}
        self.inputs = [each for each in every if each.variable not in fixed]
        self.numbers = [each for each in self.inputs if each.levels is None]

    def input(self, name: str) -> Input:
        named = {each.name: each for each in self.inputs}
        if isinstance(name, str) and name in named:
            return named[name]
        if any(each.name == name for each in self.held):
            raise OptionError(f"at holds {name!r} fixed, so the plot cannot also vary it.")
        raise OptionError(f"{name!r} is not an input. {suggest(str(name), named, 'inputs')}")

    def _rows(self, setting: Setting) -> Rows:
        values = {**self.held, **setting}
        return self.solution.model.rows_at({each.variable: values[each] for each in values})

    def mean(self, setting: Setting) -> Floats:
        """NaN where the model has no value."""
        solution = self.solution
        curve = solution.form.curves[self.response]
        means = curve.values(self._rows(setting), solution.model.state, solution.working)
        return np.where(np.isfinite(means), means, np.nan)

    def stderr(self, setting: Setting) -> Floats:
        return np.asarray(
            self.solution.spreads(self._rows(setting), self.solution.root)[self.response]
        )

    def adjusted(self, rows: Array, setting: Setting) -> Floats:
        """Partial residuals: what these rows would have read at this setting."""
        return np.asarray(self.mean(setting) + self.solution.residuals[self.response, rows])

    def caption(self, shown: Iterable[Input]) -> str:
        """Where the inputs that are not shown are held."""
        hidden = [each for each in self.held if each not in set(shown)]
        chosen = [each for each in hidden if each not in self.inputs]
        if hidden and len(words := self._describe(hidden)) <= 48:
            return f"at {words}"
        rest = "other inputs typical" * (len(chosen) < len(hidden))
        return "; ".join(filter(None, [shortened(self._describe(chosen), 48), rest]))

    def _describe(self, inputs: Iterable[Input]) -> str:
        return ", ".join(f"{each.name} = {each.text(self.held[each])}" for each in inputs)

    def swing(self, along: Input) -> float:
        """How far the mean moves along an input."""
        return _spread(self.mean({along: _probes(along)}))

    def partner(self, along: Input) -> Input | None:
        """The input that most changes the shape of the mean along this one, if any does.

        It is found from values, not from the formula, so that equations are served as terms are.
        """
        best, most, probes = None, 0.0, _probes(along)
        for other in self.inputs:
            if other is not along:
                ours, theirs = np.meshgrid(probes, _probes(other))
                means = self.mean({along: ours.ravel(), other: theirs.ravel()}).reshape(ours.shape)
                twist = _spread(means - means[:1] - means[:, :1])
                if twist > max(most, _ROUNDING * np.nan_to_num(abs(means)).max()):
                    best, most = other, twist
        return best


def surfaces(
    solution: Solution, response: str | None, at: Mapping[str, Any] | None
) -> list[Surface]:
    return [Surface(solution, index, at) for index in chosen_responses(solution, response)]


def chosen_responses(solution: Solution, response: str | None) -> list[int]:
    names = solution.model.responses
    if response is None:
        return list(range(len(names)))
    return [names.index(one_of(response, "response", names))]


def _probes(along: Input) -> Array:
    if along.levels is not None:
        return along.by_frequency[:12]
    return along.quantiles(0, 0.13, 0.31, 0.5, 0.71, 0.89, 1)  # uneven, to catch periodic terms


def _spread(values: Floats) -> float:
    known = values[np.isfinite(values)]
    return float(np.ptp(known)) if len(known) else 0.0

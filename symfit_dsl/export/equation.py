"""The fitted equation and its gradient, as plain SymPy that needs nothing from this library."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import sympy

from symfit_dsl.analysis.back import Z, backs
from symfit_dsl.analysis.bias import deviation, require_declared
from symfit_dsl.compiler.calculus import derivative
from symfit_dsl.compiler.plain import ALL_DIGITS, checked_digits, total
from symfit_dsl.compiler.smoothing import Smoothing, check_order
from symfit_dsl.compiler.symbols import Substitution, symbol
from symfit_dsl.errors import OptionError, one_of, suggest
from symfit_dsl.estimate.noisy.option import noisy_inputs, require_smooth
from symfit_dsl.estimate.options import finite
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.export.overflow import avoid_overflow
from symfit_dsl.export.rounding import Scale, round_expressions
from symfit_dsl.export.scales import compute_response_scales, get_column_scale
from symfit_dsl.export.writer import ClosedWriter, Writer


def equation(solution: Solution, **options: Any) -> Any:
    """The options are those of `Fit.equation`."""
    equations = [
        sympy.Eq(left, right, evaluate=False)
        for left, right in _Sides(solution, **options).written()
    ]
    return equations[0] if len(equations) == 1 else equations


def gradient(solution: Solution, **options: Any) -> list[sympy.Eq]:
    """For each response and each continuous input, `Derivative(left side, input)` and its value."""
    sides = _Sides(solution, **options)
    inputs = [symbol("v", variable.slot) for variable, _ in solution.model.continuous]
    by_input = [
        [
            sympy.Eq(sympy.Derivative(left, sides.writer(x)), right, evaluate=False)
            for left, right in sides.written(x)
        ]
        for x in inputs
    ]
    return [each for of_response in zip(*by_input, strict=True) for each in of_response]


class _Sides:
    def __init__(
        self,
        solution: Solution,
        expand: bool = False,
        digits: int | None = None,
        at: Mapping[str, Any] | None = None,
        noise: Mapping[str, float] | None = None,
        back: str | None = None,
        order: int = 2,
        tolerance: float | None = None,
    ) -> None:
        self._solution, self._digits, self._back = solution, checked_digits(digits), back
        if at is not None and not isinstance(at, Mapping):
            raise OptionError('at gives a level for each factor, as in {"state": "treated"}.')
        if tolerance is not None and finite(tolerance, "tolerance") <= 0:
            raise OptionError(f"tolerance must be above 0, not {tolerance!r}.")
        self.writer = ClosedWriter(solution, tolerance, expand, _codes(solution, at or {}))
        self._variances = _correction(solution, noise, order)
        self._correct = Smoothing(self._variances, order)
        self._sides = list(_in_parameters(solution, self.writer, back, bool(self._variances)))

    def written(self, by: sympy.Symbol | None = None) -> Iterator[tuple[sympy.Expr, sympy.Expr]]:
        """Each left side with its right side, or with the derivative of that `by` an input."""

        def operator(value: sympy.Expr) -> sympy.Expr:
            corrected = self._correct(value)
            return corrected if by is None else avoid_overflow(derivative(corrected, by))

        along = {*self._variances, by} - {None}
        rights = [
            total(self.writer.right_side(outer, operator if along else None, along))
            for _, outer in self._sides
        ]
        lefts = [self.writer(left) for left, _ in self._sides]
        return zip(self._round(lefts, None), self._round(rights, by), strict=True)

    def _round(self, sides: list[sympy.Expr], by: sympy.Symbol | None) -> list[sympy.Expr]:
        if self._digits == ALL_DIGITS:
            return sides
        scales = self._compute_scales(by)
        return round_expressions(sides, scales, self._solution.model, self._digits)

    def _compute_scales(self, by: sympy.Symbol | None) -> list[Scale]:
        """A derivative's range is the slope that crosses the response's range over the input's."""
        scales = compute_response_scales(self._solution)
        if self._back is not None:
            scales = [
                scale if response.observed.is_Symbol else get_column_scale(self._solution, column)
                for scale, response, (column, _) in zip(
                    scales, self._solution.model.plan.responses, self._sides, strict=True
                )
            ]
        if by is None:
            return scales
        low, high, _ = get_column_scale(self._solution, by)
        slopes = ((scale.high - scale.low) / (high - low or 1) for scale in scales)
        return [Scale(-slope / 2, slope / 2) for slope in slopes]


OPTIONS = tuple(inspect.signature(_Sides).parameters)[1:]


def _in_parameters(
    solution: Solution, writer: Writer, back: str | None, smooth: bool
) -> Iterator[tuple[sympy.Expr, sympy.Expr]]:
    """Each left side, with its right side in the parameters."""
    for k, (response, curve) in enumerate(
        zip(writer.layout.plan.responses, writer.form.curves, strict=True)
    ):
        if back is None:
            yield response.observed, curve.outer
            continue
        undo = backs(solution)[k]
        if one_of(back, "back", ("mean", "median")) == "median":
            inverse = undo.smooth_median if smooth else undo.median
        elif solution.options.weighting and not response.observed.is_Symbol:
            raise OptionError(
                f"The mean depends on each reading's {solution.options.weighting}, so it has no "
                "one "
                'equation. Use predict(back="mean"), or back="median".'
            )
        else:
            inverse = undo.mean(smooth=smooth)
        yield undo.column, Substitution({Z: curve.outer})(inverse)


def _correction(
    solution: Solution, noise: Mapping[str, Any] | None, order: int
) -> dict[sympy.Symbol, sympy.Expr]:
    """Minus the variance of each noisy input."""
    check_order(order)
    require_declared(solution, {} if noise is None else noise)
    variances = {}
    for name, size in (noise or {}).items():
        for variable in noisy_inputs(solution.model, name):
            if spread := deviation(size, name):
                require_smooth(solution.model, variable, order)
                variances[symbol("v", variable.slot)] = -(spread**2)
    return variances


def _codes(solution: Solution, at: Mapping[str, Any]) -> dict[int, int]:
    layout = solution.model.layout
    slots = {getattr(s.node, "name", str(s.node)): slot for slot, s in layout.plan.sources.items()}
    for name, level in at.items():
        if name not in slots:
            raise OptionError(
                f"{name!r} is not a factor of the model. {suggest(name, slots, 'factors')}"
            )
        if level not in layout.levels[slots[name]]:
            fix = suggest(str(level), map(str, layout.levels[slots[name]]), "levels")
            raise OptionError(f"{level!r} is not a level of {name}. {fix}")
    return {slots[name]: layout.levels[slots[name]].index(level) for name, level in at.items()}

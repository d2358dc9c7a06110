"""Rounding an equation's numbers to d significant digits, or to more where d are too few.

Rounding may move a value by max(σ/10, 10^(1-d)·range), with the response's residual SD and range.
That is checked at the points of `probes`. While it fails, the numbers whose own rounding error is
largest each gain a digit. A magnitude is rounded alike wherever it occurs, so a knot stays the
same in a condition and in the polynomial beside it.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy

from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.model import Model
from symfit_dsl.compiler.plain import ALL_DIGITS, product, total
from symfit_dsl.compiler.symbols import parts
from symfit_dsl.export.probes import generate_probes
from symfit_dsl.export.tape import Tape, to_float
from symfit_dsl.terms.elementary import cases

_FLOAT64_DIGITS = 15
_NEAR_LARGEST = 0.8  # errors within this factor of the largest are refined together
_MAX_SEPARATE_NUMBERS = 500  # above this all gain digits together, as measuring each is quadratic
_STRICT_FRACTION = 0.05


class Scale(NamedTuple):
    """The range of an expression's fitted values, which is NaN if unknown, and the residual SD."""

    low: float = np.nan
    high: float = np.nan
    residual_sd: float = 0.0


def round_expressions(
    expressions: Sequence[sympy.Expr], scales: Sequence[Scale], model: Model, digits: int
) -> list[sympy.Expr]:
    """Round the `Float`s of expressions in the variables of `model`, each with its `Scale`."""
    if digits >= ALL_DIGITS:
        return list(expressions)
    return replace_floats(expressions, plan_rounding(expressions, scales, model, digits))


def plan_rounding(
    expressions: Sequence[sympy.Expr], scales: Sequence[Scale], model: Model, digits: int
) -> Callable[[sympy.Float], sympy.Float]:
    """The function that rounds each `Float` of the expressions. Any other gets `digits`."""
    tape = Tape(expressions)
    # A level must stay equal to itself, and the effect of an argument of an input is unknown.
    tests = (node for node in tape.nodes if isinstance(node, sympy.Eq | sympy.Ne))
    exact = {abs(to_float(node)) for node in parts(*tests, *tape.inputs) if node.is_Float}
    counts = {number: digits for number in tape.numbers if number not in exact}
    if counts:
        counts = _add_needed_digits(counts, _ErrorMeter(tape, scales, model, digits))

    def round_float(number: sympy.Float) -> sympy.Float:
        value = to_float(number)
        count = ALL_DIGITS if abs(value) in exact else counts.get(abs(value), digits)
        # SymPy computes at a Float's own precision, so that is never less than float64's.
        precision = _FLOAT64_DIGITS if count <= _FLOAT64_DIGITS else ALL_DIGITS
        return sympy.Float(repr(_round_number(value, count)), precision)

    return round_float


def replace_floats(
    expressions: Sequence[sympy.Expr], replace: Callable[[sympy.Float], sympy.Float]
) -> list[sympy.Expr]:
    """Apply `replace` to each `Float`. Unlike `xreplace`, this evaluates nothing."""

    @functools.cache
    def rebuild(node: Any) -> Any:
        if node.is_Float:
            return replace(node)
        if node.is_Piecewise:
            return cases((rebuild(value), rebuild(condition)) for value, condition in node.args)
        if (arguments := tuple(map(rebuild, node.args))) == node.args:
            return node
        if node.is_Add or node.is_Mul:
            return total(arguments) if node.is_Add else product(*arguments)
        if node.is_Pow or node.is_Relational or isinstance(node, sympy.core.function.Application):
            return node.func(*arguments, evaluate=False)
        return node.func(*arguments)

    return list(map(rebuild, expressions))


def _round_number(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


class _ErrorMeter:
    """Measures rounding errors at the probes, as multiples of the tolerance."""

    def __init__(self, tape: Tape, scales: Sequence[Scale], model: Model, digits: int) -> None:
        self._tape, self._probes = tape, generate_probes(model, tape)
        self._exact = tape.evaluate_outputs(self._probes)
        self._is_defined = np.isfinite(self._exact)
        self._tolerances = [
            _compute_tolerances(values, scale, digits)
            for values, scale in zip(self._exact, scales, strict=True)
        ]

    @np.errstate(all="ignore")
    def measure_errors(self, trials: Sequence[Mapping[float, int]]) -> Floats:
        """The largest error of each trial, which maps some numbers to their digit counts."""
        if not self._is_defined.any():
            return np.array([np.inf if min(t.values()) < ALL_DIGITS else 0.0 for t in trials])
        errors = np.zeros(len(trials))
        for block, values in self._tape.evaluate_blocks(self._probes):
            for i, counts in enumerate(trials):
                rounded = {number: _round_number(number, n) for number, n in counts.items()}
                for k, output in enumerate(self._tape.reevaluate(values, rounded)):
                    ratios = np.abs(output - self._exact[k, block]) / self._tolerances[k][block]
                    error = ratios.max(where=self._is_defined[k, block], initial=0.0)
                    errors[i] = max(errors[i], np.inf if np.isnan(error) else error)
        return errors


@np.errstate(all="ignore")
def _compute_tolerances(values: Floats, scale: Scale, digits: int) -> Floats:
    """The tolerance at each probe.

    No fitted row is where a value is far outside the range, as near a pole or in an empty corner,
    so there the range is extended to the value. The nearest values always have the plain range.
    """
    if not (is_finite := np.isfinite(values)).any():
        return np.ones_like(values)
    low, high, residual_sd = scale
    if np.isnan(low):
        low, high = np.quantile(values[is_finite], [0.25, 0.75])
    excess = np.maximum(low - values, values - high).clip(min=0)
    excess = (excess - np.quantile(excess[is_finite], _STRICT_FRACTION)).clip(min=0)
    minimum = max(np.nan_to_num(residual_sd) / 10, np.finfo(float).tiny)
    return np.asarray(np.maximum(10.0 ** (1 - digits) * (high - low + excess), minimum))


def _add_needed_digits(counts: dict[float, int], meter: _ErrorMeter) -> dict[float, int]:
    errors: dict[float, float] = {}
    changed = list(counts)
    while changed and meter.measure_errors([counts])[0] > 1:
        if len(counts) > _MAX_SEPARATE_NUMBERS:
            errors = dict.fromkeys(counts, 1.0)
        else:
            own_errors = meter.measure_errors([{number: counts[number]} for number in changed])
            errors |= zip(changed, own_errors.tolist(), strict=True)
        inexact = [number for number, count in counts.items() if count < ALL_DIGITS]
        threshold = min(_NEAR_LARGEST * max(map(errors.__getitem__, inexact), default=0), 1)
        changed = [number for number in inexact if errors[number] >= threshold]
        counts = counts | {number: counts[number] + 1 for number in changed}
    return counts

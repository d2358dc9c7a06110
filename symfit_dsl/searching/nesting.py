"""A GMDH network as formula text: terms for its last unit, and a definition for all below."""

import math
from collections.abc import Mapping

from symfit_dsl.searching.inputs import Frame
from symfit_dsl.searching.units import Signal

_ALL_DIGITS = 17


def indicator(test: str) -> str:
    """A half where the test holds, and minus a half elsewhere. A transform, unlike plain
    arithmetic, is compiled once however often it is named."""
    return f"scale({test}, center=0.5, scale=False)"


def written(top: Signal, frame: Frame, error: float) -> tuple[list[str], list[str]]:
    """The terms and definitions. Rounding stays far below the network's relative `error`."""
    *signals, _ = top.below()
    inputs, units = [s for s in signals if s.text], [s for s in signals if s.sources]
    names = dict(zip(inputs, frame.fresh_names("z", len(inputs)), strict=True))
    names |= zip(units, frame.fresh_names("u", len(units)), strict=True)
    digits = min(max(5, 4 - round(math.log10(error))), _ALL_DIGITS)
    definitions = [f"{names[each]} = {each.text}" for each in inputs]
    definitions += [f"{names[each]} = {_clipped(each, names, digits)}" for each in units]
    if len(top.powers) == 6:
        return [f"poly({', '.join(names[s] for s in top.sources)}, degree=2)"], definitions
    return [":".join(_factors(top, pair, names)) for pair in top.powers[1:]], definitions


def _clipped(unit: Signal, names: Mapping[Signal, str], digits: int) -> str:
    summands = [f"{unit.weights[0]:.{digits}g}"]
    for weight, pair in zip(unit.weights[1:], unit.powers[1:], strict=True):
        scale = math.prod(source.scale**k for source, k in unit.factors(pair))
        summands.append("*".join([_signed(weight / scale, digits), *_factors(unit, pair, names)]))
    low, high = unit.bounds
    return f"min(max({' '.join(summands)}, {low:.2f}), {high:.2f})"


def _factors(unit: Signal, pair: tuple[int, int], names: Mapping[Signal, str]) -> list[str]:
    return [names[source] + "^2" * (k == 2) for source, k in unit.factors(pair)]


def _signed(value: float, digits: int) -> str:
    size = float(f"{abs(value):.{digits}g}")
    return f"{'-' if value < 0 else '+'} {size!r}".removesuffix(".0")

"""Sines and cosines, whose frequency must be guessed to within a cycle and whose phase repeats."""

import functools
from typing import NamedTuple

import numpy as np
import sympy

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.compiler.calculus import derivative
from symfit_dsl.compiler.kernels import Kernel, kernel
from symfit_dsl.compiler.symbols import parts, position, symbols_in
from symfit_dsl.estimate.starts.skeleton import Skeleton
from symfit_dsl.terms.elementary import Cos, Sin

_OVERSAMPLING = 4
_MOST_CYCLES = 1 << 16


class Frequency(NamedTuple):
    """An angle turns with the input at `slot`. Its `rate` goes as a coefficient's `power`."""

    coefficient: int
    power: int
    slot: int
    rate: Kernel


class Phase(NamedTuple):
    """An angle turns with a coefficient at a `rate` that is the same in every row."""

    coefficient: int
    rate: Kernel


@functools.lru_cache(maxsize=128)
def waves_of(skeleton: Skeleton) -> tuple[list[Frequency], list[Phase]]:
    frequencies: dict[int, Frequency] = {}
    phases: dict[int, Phase] = {}
    angles = {part.args[0] for part in parts(*skeleton.means) if isinstance(part, Sin | Cos)}
    for angle in sorted(angles, key=sympy.default_sort_key):
        for named in symbols_in("p", angle):
            if (rate := derivative(angle, named)) != 0 and not symbols_in("v", rate):
                phases.setdefault(position(named), Phase(position(named), kernel((rate,))))
        for variable in symbols_in("v", angle):
            rate = derivative(angle, variable)
            for factor in sympy.Mul.make_args(rate) if not symbols_in("v", rate) else ():
                base, power = factor.as_base_exp()
                if base in skeleton.coefficients and power.is_Integer:
                    found = Frequency(
                        position(base), int(power), position(variable), kernel((rate,))
                    )
                    frequencies.setdefault(found.coefficient, found)
    return list(frequencies.values()), list(phases.values())


def rate_at(rate: Kernel, at: Floats, state: Floats) -> Floats:
    out = np.empty((1, *at.shape[1:]))
    rate((), state, at, out)
    return out[0]  # type: ignore[no-any-return]


def likely_rates(x: Floats, misfit: Floats, rows: int, picks: Floats) -> Floats:
    """Angular frequencies by group and pick, drawn where the misfit's periodogram is high.

    `x` and `misfit` are by row and group. They may be a sample of more `rows`.
    """
    groups, cycles = x.shape[1], min(max(rows // 2, len(x) // 2, 4), _MOST_CYCLES)
    span = x.max(axis=0) - x.min(axis=0)
    along = np.nan_to_num((x - x.min(axis=0)) / span)
    centred = along - along.mean(axis=0)
    misfit = misfit - misfit.mean(axis=0)
    misfit = misfit - centred * np.nan_to_num(
        (centred * misfit).sum(axis=0) / np.square(centred).sum(axis=0)
    )
    bins = 1 << (8 * cycles).bit_length()
    cells = np.rint(along * bins).astype(np.intp) + (bins + 1) * np.arange(groups)
    binned = np.bincount(cells.ravel(), misfit.ravel(), groups * (bins + 1)).reshape(groups, -1)
    spectrum = np.fft.rfft(binned, _OVERSAMPLING * bins)[:, 1 : _OVERSAMPLING * cycles]
    rates = 2 * np.pi * np.arange(1, spectrum.shape[1] + 1) / _OVERSAMPLING / span[:, None]
    strength = np.abs(spectrum) * (rates <= fastest_rate(x)[:, None])
    chosen = weighted_picks((strength / strength.max(axis=1, keepdims=True)) ** 6, picks)
    return np.take_along_axis(rates, chosen, axis=1)


def fastest_rate(x: Floats) -> Floats:
    """Nyquist's limit for each group: half a turn between the closest rows that differ."""
    gaps = np.diff(np.sort(x, axis=0), axis=0)
    real = gaps > 1e-9 * gaps.sum(axis=0)
    return np.asarray(1.001 * np.pi / np.where(real, gaps, np.inf).min(axis=0, initial=np.inf))


def weighted_picks(weights: Floats, picks: Floats) -> Array:
    """For each row of weights, the index that each number in [0, 1) falls on."""
    groups, count = weights.shape
    shares = np.cumsum(np.nan_to_num(weights, posinf=0.0), axis=1)
    shares = np.nan_to_num(shares / shares[:, -1:], nan=1.0) + np.arange(groups)[:, None]
    found = shares.ravel().searchsorted(picks + np.arange(groups)[:, None], "right")
    return np.asarray((found - count * np.arange(groups)[:, None]).clip(0, count - 1))

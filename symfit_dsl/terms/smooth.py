"""Penalised cubic splines of one input, and their tensor products."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy

from symfit_dsl.arrays import Floats
from symfit_dsl.errors import one_of
from symfit_dsl.terms import statistics
from symfit_dsl.terms.base import Penalised, ends_of, flag, number, register_term, whole
from symfit_dsl.terms.basis import Basis
from symfit_dsl.terms.elementary import Floor
from symfit_dsl.terms.exact_spline import ExactSpline
from symfit_dsl.terms.modes import CyclicModes, Modes, NaturalModes, modes_on

_DEFAULT_KNOTS = {1: 20, 2: 8, 3: 5}  # for each input, by their number
_MOST_KNOTS, _MOST_COLUMNS = 500, 4000
_CALENDAR_PERIODS = (7, 12, 24, 52, 60, 360, 365, 366)
_TIED = 1e-10  # of the range
_Bent, _Periodic = sympy.Function("bent"), sympy.Function("periodic")  # any such curve in an input


class Margin(NamedTuple):
    """The spline of one input: `k` knots, or those at `places`, and perhaps its two `ends`."""

    k: int
    cyclic: bool
    places: Floats | None
    ends: tuple[float, float] | None

    @property
    def family(self) -> type[Basis]:
        return CyclicModes if self.cyclic else NaturalModes

    def knots(self, x: Floats) -> Floats:
        knots = statistics.distinct_quantiles(x, self.k) if self.places is None else self.places
        is_default_cycle = self.cyclic and self.places is None and not self.ends
        if ends := _find_calendar_cycle(x) if is_default_cycle else self.ends:
            low, high = ends
            if not low <= knots[0] <= knots[-1] <= high:
                raise ValueError(
                    f"Its knots run from {knots[0]:g} to {knots[-1]:g}, beyond the boundary."
                )
            knots = np.array([low, *(knots[1:-1] if self.places is None else knots), high])
        knots = knots[np.append(np.diff(knots) > _TIED * (knots[-1] - knots[0]), True)]
        if len(knots) < (least := 3 + self.cyclic):
            raise ValueError(
                f"A smooth needs {least} distinct values of each input, and one has {len(knots)}. "
                "Use that input as a plain term or a factor."
            )
        return np.asarray(knots)

    def centred(self, modes: Modes, x: Floats) -> Modes:
        """With a mean of zero over the rows, found from the sums of powers in each piece."""
        state, start, period = modes.packed(), modes.knots[0], np.ptp(modes.knots)
        breaks, points = self.family.pieces(state)

        def power_sums(x: Floats) -> Floats:
            x = np.sort(start + (x - start) % period if self.cyclic else x)
            edges = np.array([0, *x.searchsorted(breaks), len(x)])
            sums = np.zeros((len(points), 4))
            for piece, (first, last) in enumerate(itertools.pairwise(edges)):
                u = x[first:last] - points[piece]
                squares = u * u
                sums[piece] = len(u), u.sum(), squares.sum(), (squares * u).sum()
            return sums

        sums = statistics.total(power_sums, x)
        means = np.tensordot(self.family.coefficients(state, 3, 0), sums) / sums[:, 0].sum()
        return modes._replace(weights=modes.weights - means[:, None])  # B-splines sum to 1


def _find_calendar_cycle(x: Floats) -> tuple[float, float] | None:
    """Return the ends of the period if `x` numbers the units of a cycle, as 1 to 12 do months.

    The range is then one unit short, and would make December equal to January.
    """
    low, high = statistics.extent(x)
    if low not in (0, 1) or high - low + 1 not in _CALENDAR_PERIODS:
        return None
    return None if statistics.total(lambda x: np.count_nonzero(x % 1), x) else (low, high + 1)


@register_term("smooth")
class Smooth(Penalised):
    """Each option is one value, or a list with one for each input. The compiler reads `by`."""

    in_bulk = in_batches = True
    has_main_effects = True

    def __init__(
        self,
        *inputs: Any,
        k: Any = None,
        by: Any = None,
        cyclic: Any = False,
        df: Any = None,
        knots: Any = None,
        boundary: Any = None,
    ) -> None:
        if not inputs or not all(isinstance(x, sympy.Basic) for x in inputs):
            raise ValueError("Give its inputs, then its options by name, as in smooth(x, k=20).")
        if len(set(inputs)) < len(inputs):
            raise ValueError("An input is given twice.")
        if k is not None and knots is not None:
            raise ValueError("Give either k, which counts the knots, or their places.")
        if knots == "all":
            if len(inputs) > 1 or by is not None or cyclic or boundary is not None:
                raise ValueError('With knots="all" it takes one input, and no other option but df.')
            self.stands_for = ExactSpline(inputs[0], df)
            return
        self.inputs = inputs
        self.completes = "alone" if self.has_main_effects else "never"
        options = (
            _for_each(_DEFAULT_KNOTS.get(len(inputs), 4) if k is None else k, "k", len(inputs)),
            _for_each(cyclic, "cyclic", len(inputs)),
            _for_each(knots, "knots", len(inputs), depth=2),
            _for_each(boundary, "boundary", len(inputs), depth=2),
        )
        self.margins = list(map(_margin, *options))
        self.width = math.prod(margin.k - margin.cyclic for margin in self.margins)
        if self.width > _MOST_COLUMNS:
            raise ValueError(f"It would have over {_MOST_COLUMNS:,} columns. Lower k.")
        self.df = None if df is None else number(df, "df", above=0)

    def learn(self, *values: Floats) -> dict[str, Any]:
        learned: dict[str, Any] = {}
        for i, (margin, x) in enumerate(zip(self.margins, values, strict=True)):
            modes, roughness = modes_on(margin.knots(x), margin.cyclic)
            # A tensor's penalties are sums of squares only while its modes are left orthogonal.
            modes = margin.centred(modes, x) if len(values) == 1 else modes
            learned |= {f"modes{i}": modes.packed(), f"roughness{i}": roughness}
            if margin.cyclic:
                learned |= {f"start{i}": modes.knots[0], f"period{i}": np.ptp(modes.knots)}
        return learned

    def _crossed(self, factors: Sequence[Sequence[Any]], constant: Any) -> list[tuple[Any, ...]]:
        """For each column, its factor from each input."""
        if not self.has_main_effects:
            return list(itertools.product(*factors))
        return list(itertools.product(*([constant, *each] for each in factors)))[1:]

    def columns(self, *inputs: sympy.Expr, **state: Any) -> list[sympy.Expr]:
        factors = []
        for i, (margin, x) in enumerate(zip(self.margins, inputs, strict=True)):
            if margin.cyclic:
                start, period = state[f"start{i}"], state[f"period{i}"]
                x = x - period * Floor((x - start) / period)
            first, last = map(int, state[f"roughness{i}"])
            factors.append(margin.family.members(x, state[f"modes{i}"], 3, last - first))
        return [sympy.Mul(*each) for each in self._crossed(factors, sympy.S.One)]

    def roles(self, *inputs: sympy.Expr, **state: Any) -> list[tuple[sympy.Expr, bool]]:
        factors = []
        for i, (margin, x) in enumerate(zip(self.margins, inputs, strict=True)):
            first, last = map(int, state[f"roughness{i}"])
            line, bent = ([], _Periodic(x)) if margin.cyclic else ([x], _Bent(x))
            factors.append(line + [bent] * (last - first - len(line)))
        return [
            (sympy.Mul(*each), sympy.S.One in each or each == inputs)
            for each in self._crossed(factors, sympy.S.One)
        ]

    def constant(self, *inputs: sympy.Expr, **state: Any) -> sympy.Expr:
        return sympy.S.One

    def penalties(self, **state: Any) -> Floats:
        roughness = [state[f"roughness{i}"].tolist() for i in range(len(self.inputs))]
        return np.transpose(self._crossed(roughness, 0.0))


def _for_each(value: Any, option: str, inputs: int, depth: int = 1) -> list[Any]:
    """`depth` is that of a list with an entry for each input."""
    several = isinstance(value, list) and (depth == 1 or any(isinstance(v, list) for v in value))
    if several and len(value) != inputs:
        raise ValueError(f"{option} has {len(value)} entries, and there are {inputs} inputs.")
    return list(value) if several else [value] * inputs


def _margin(count: Any, cyclic: Any, knots: Any, boundary: Any) -> Margin:
    places = ends = None
    if knots is not None:
        if not isinstance(knots, list):
            raise ValueError('knots is a list of places, or "all". For their number, write k=….')
        places = np.unique([number(knot, "Each knot") for knot in knots])
        count = len(places)
    if boundary not in (None, []):
        ends = ends_of(boundary, "[0, 24]")
    if whole(count, "The number of knots", 3 + flag(cyclic, "cyclic")) > _MOST_KNOTS:
        raise ValueError(f'It takes up to {_MOST_KNOTS} knots. For more, write knots="all".')
    return Margin(count, cyclic, places, ends)


@register_term("te")
class MgcvSmooth(Smooth):
    """With mgcv's numbers of knots. Its thin-plate default is taken as a cubic spline."""

    def __init__(self, *inputs: Any, k: Any = None, bs: Any = "cr", by: Any = None) -> None:
        bases = [one_of(b, "bs", ("cr", "cc", "tp")) for b in _for_each(bs, "bs", len(inputs))]
        k = k if k is not None else 10 if len(inputs) == 1 else 5
        super().__init__(*inputs, k=k, cyclic=[basis == "cc" for basis in bases])


@register_term("s")
class MgcvThinPlate(MgcvSmooth):
    """As in mgcv, one `k` counts the columns of the whole surface, and not each input's knots."""

    def __init__(self, *inputs: Any, k: Any = None, bs: Any = "cr", by: Any = None) -> None:
        if len(inputs) > 1 and k is not None and not isinstance(k, list):
            counts = _factorize_column_count(min(whole(k, "k", 3), 2 * _MOST_COLUMNS), len(inputs))
            bases = _for_each(bs, "bs", len(inputs))
            k = [count + (basis == "cc") for count, basis in zip(counts, bases, strict=True)]
        super().__init__(*inputs, k=k, bs=bs)


def _factorize_column_count(column_count: int, input_count: int) -> list[int]:
    """Return nearly equal counts, each at least 3, whose product is nearest to `column_count`."""
    lower = max(int(column_count ** (1 / input_count)), 3)
    candidates = ([lower + 1] * i + [lower] * (input_count - i) for i in range(input_count + 1))
    return min(candidates, key=lambda counts: abs(math.prod(counts) - column_count))


@register_term("ti")
class MgcvInteraction(MgcvSmooth):
    has_main_effects = False

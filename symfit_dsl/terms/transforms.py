"""Terms of one column: centring and scaling, offsets and lags."""

import math
from typing import Any

import sympy

from symfit_dsl.arrays import Floats
from symfit_dsl.terms import statistics
from symfit_dsl.terms.base import Transform, flag, number, register_term, whole
from symfit_dsl.terms.statistics import Moments


@register_term("scale")
class Scale(Transform):
    """As in R, each option is a switch or a number, and an uncentred column is divided by its
    root mean square."""

    learns = ("shift", "unit")
    in_batches = True

    def __init__(self, x: sympy.Expr, center: Any = True, scale: Any = True) -> None:
        self.inputs = (x,)
        self.center = center if isinstance(center, bool) else number(center, "center")
        self.scale = scale if isinstance(scale, bool) else number(scale, "scale", above=0)
        self.lost_degrees = 1

    def learn(self, x: Floats) -> dict[str, Any]:
        count, mean, squares = statistics.folded(Moments.of, Moments.merge, x)
        shift = float(mean if self.center is True else self.center)
        if self.scale is not True:
            return {"shift": shift, "unit": float(self.scale or 1)}
        if not squares:
            raise ValueError(f"Its input is {mean:g} in every row, so it has no scale.")
        length = math.hypot(math.sqrt(squares), math.sqrt(count) * (float(mean) - shift))
        return {"shift": shift, "unit": length / math.sqrt(count - self.lost_degrees)}

    def columns(self, x: sympy.Expr, shift: sympy.Expr, unit: sympy.Expr) -> list[sympy.Expr]:
        centred = x if self.center is False else x - shift
        return [centred if self.scale is False else centred / unit]


@register_term("center")
class Center(Scale):
    def __init__(self, x: sympy.Expr) -> None:
        super().__init__(x, scale=False)


@register_term("standardize")
class Standardize(Scale):
    """patsy's spelling, which divides by n."""

    def __init__(
        self, x: sympy.Expr, center: Any = True, rescale: Any = True, ddof: Any = 0
    ) -> None:
        super().__init__(x, flag(center, "center"), flag(rescale, "rescale"))
        self.lost_degrees = whole(ddof, "ddof", 0)
        if rescale and not center:
            raise ValueError("Write scale(x, center=False), which divides by the root mean square.")


@register_term("offset")
class Offset(Transform):
    """A column whose coefficient is 1."""

    def __init__(self, x: sympy.Expr) -> None:
        self.inputs = (x,)

    def columns(self, x: sympy.Expr) -> list[sympy.Expr]:
        return [x]


@register_term("lag")
class Lagged(Transform):
    """The compiler reads the columns of `x` from `rows` rows earlier, within the groups of `by`."""

    def __init__(self, x: sympy.Expr, k: Any = 1, by: Any = None) -> None:
        self.inputs = (x,)
        self.rows = whole(k, "The lag", 0)
        self.by = [] if by is None else by if isinstance(by, list) else [by]

"""Gaussian radial functions, exp(-½·Σ_j ((x_j - c_j)/w_j)²), one for each centre c.

Wider functions follow a smooth curve better, but on centres h apart their condition number grows
as exp(π²w²/2h²). So each width is a multiple of the distance to the neighbouring centres, which
bounds that number however many centres there are and however unevenly they lie.
"""

from typing import Any

import numpy as np
import sympy

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.terms import statistics
from symfit_dsl.terms.base import Term, number, register_term, whole
from symfit_dsl.terms.elementary import Exp

_OVERLAP = 1.5
_CLUSTERED_ROWS, _ROWS_PER_CENTRE = 2000, 10
_MOST_SWEEPS = 30
_MIN_CLUSTER_SIZE = 3


@register_term("rbf")
class Radial(Term):
    in_batches = True

    def __init__(self, *inputs: Any, centers: Any = 10, width: Any = None) -> None:
        if not inputs or not isinstance(inputs[-1], sympy.Basic):
            raise ValueError("Give the inputs, and then options by name, as in rbf(x, centers=5).")
        self.inputs = inputs
        self.places = self.widths = None
        if isinstance(centers, list):
            if len(inputs) > 1:
                raise ValueError("With several inputs, centers is a count.")
            self.places = np.unique([number(centre, "Each centre") for centre in centers])
            centers = len(self.places)
        elif isinstance(centers, float):
            raise ValueError(f"centers is a count, or a list of places such as [{centers:g}].")
        self.width = whole(centers, "The number of centres", 1)
        if width is not None:
            widths = width if isinstance(width, list) else [width] * len(inputs)
            if len(widths) != len(inputs):
                raise ValueError("width is a number, or a list with one for each input.")
            self.widths = np.array([number(each, "width", above=0) for each in widths])

    def learn(self, *values: Floats) -> dict[str, Any]:
        for i, (low, high) in enumerate(map(statistics.extent, values)):
            if low == high:
                which = f"input {i + 1}" if len(values) > 1 else "input"
                raise ValueError(f"Its {which} is {low:g} in every row.")
        centres, units = self._along(*values) if len(values) == 1 else self._among(*values)
        if self.widths is None:
            widths = np.outer(_spacings(centres / units), _OVERLAP * units)
        else:
            widths = np.broadcast_to(self.widths, centres.shape)
        return {"centres": centres.ravel(), "widths": widths.ravel()}

    def _along(self, x: Floats) -> tuple[Floats, Floats]:
        """The centres of one input, and the unit in which a lone centre's spacing is 1."""
        low, high = statistics.extent(x)
        if (centres := self.places) is None:
            self._require(len(statistics.distinct_quantiles(x, self.width + 1)), "values")
            centres = (
                statistics.distinct_quantiles(x, self.width)
                if self.width > 1
                else np.median(statistics.distinct_quantiles(x, 3), keepdims=True)
            )
        return centres[:, None], np.array([(high - low) / 4])

    def _among(self, *values: Floats) -> tuple[Floats, Floats]:
        """The centres of several inputs, and each input's standard deviation in the rows used."""
        most = max(_CLUSTERED_ROWS, _ROWS_PER_CENTRE * self.width)
        rows = np.unique(statistics.some_rows(most, *values).T, axis=0)
        self._require(len(rows), "rows")
        ranges = np.ptp([statistics.extent(x) for x in values], axis=1)
        middle = rows.mean(axis=0)
        spreads = ((rows - middle) / ranges).std(axis=0)
        units = ranges * np.where(np.ptp(rows, axis=0) > 0, spreads, 1.0)
        return middle + units * cluster_centres((rows - middle) / units, self.width), units

    def _require(self, distinct: int, what: str) -> None:
        if distinct <= self.width:
            raise ValueError(
                f"{self.width} centres need more than the {distinct} distinct {what} here. "
                f"Use centers={distinct - 1} or fewer."
            )

    def columns(self, *inputs: Any, centres: Any, widths: Any) -> list[sympy.Expr]:
        squares = [
            (x - centre) ** 2 / width**2 / -2
            for x, centre, width in zip(inputs * self.width, centres, widths, strict=True)
        ]
        count = len(inputs)
        return [Exp(sympy.Add(*squares[i : i + count])) for i in range(0, len(squares), count)]


def _spacings(centres: Floats) -> Floats:
    """For each centre, the mean distance to the two nearest others."""
    from scipy.spatial import KDTree

    if len(centres) == 1:
        return np.ones(1)
    nearest = KDTree(centres).query(centres, min(3, len(centres)))[0]
    return np.asarray(nearest[:, 1:].mean(axis=1))


def cluster_centres(rows: Floats, count: int) -> Floats:
    """k-means of at least `count` distinct, centred rows, without chance: it starts by cutting the
    most scattered cluster across its longest side, until there are enough."""
    clusters, scatters = [rows], [1.0]
    while len(clusters) < count:
        scatters.pop(worst := _first_largest(np.array(scatters)))
        cluster = clusters.pop(worst)
        side = cluster[:, _first_largest(cluster.var(axis=0))]
        above = side - side.min() > (side - side.min()).mean() * (1 + 1e-9)
        for half in (cluster[~above], cluster[above]):
            clusters.append(half)
            scatters.append(len(half) * half.var(axis=0).sum())
    centres = np.array([cluster.mean(axis=0) for cluster in clusters])
    cluster_sizes = np.array(list(map(len, clusters)))
    # A slight lean to the earlier centres, so that rounding does not settle ties on a grid.
    lean, owners = 1e-10 * np.arange(count), np.full(len(rows), -1)
    for _ in range(_MOST_SWEEPS):
        scores = rows @ centres.T
        scores -= (centres**2).sum(axis=1) / 2 + lean
        before, owners = owners, scores.argmax(axis=1)
        sizes = np.bincount(owners, minlength=count)
        if not sizes.all() or (owners == before).all():
            break
        centres = np.transpose([np.bincount(owners, column) / sizes for column in rows.T])
        cluster_sizes = sizes
    return _quantize_small_clusters(centres, cluster_sizes)


def _quantize_small_clusters(centres: Floats, cluster_sizes: Array) -> Floats:
    """Round each centre that would disclose a row, since centres are saved and exported.

    The mean of one row is that row, and the mean of two gives one if the other is at the end of
    the ranges. Such a centre moves to a grid, by at most a quarter of the distance to the next.
    """
    is_small = cluster_sizes < _MIN_CLUSTER_SIZE
    if not is_small.any() or len(centres) == 1:
        return centres
    from scipy.spatial import KDTree

    distances = KDTree(centres).query(centres, [2])[0]
    # A power of two reveals little of the distance. The shift keeps round-off from breaking ties.
    steps = 2 ** np.floor(np.log2(distances / (2 * np.sqrt(centres.shape[1]))) + 1e-6)
    return np.where(is_small[:, None], steps * np.round(centres / steps + 1e-6), centres)


def _first_largest(values: Floats) -> int:
    """Ties go to the first, whichever way rounding has tipped them."""
    return int(np.argmax(values >= values.max() * (1 - 1e-9)))

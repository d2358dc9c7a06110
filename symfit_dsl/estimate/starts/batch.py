"""Groups of rows side by side, padded to one height, so that one kernel call serves them all."""

import copy
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from symfit_dsl.arrays import EPSILON, Array, Floats
from symfit_dsl.estimate.sample import Sample
from symfit_dsl.estimate.starts.doubt import has_pattern
from symfit_dsl.estimate.starts.skeleton import Skeleton

_CELLS_AT_ONCE = 1 << 17
_MOST_PADDING = 1.3


class Batch:
    """`rows` indexes the sample, with a column for each group, of which the first `heights` count.

    Arrays are by row and group. One group stands for any number of candidates without copies.
    """

    def __init__(
        self,
        skeleton: Skeleton,
        state: Floats,
        sample: Sample,
        balance: Floats,
        rows: Array,
        heights: Array,
    ) -> None:
        self.skeleton, self.state, self.heights = skeleton, state, heights
        self.inputs = sample.rows.block(rows)
        self.observed = sample.observed.take(rows, axis=1)
        self.roots: Floats | None = None
        if sample.roots is not None or len(balance) > 1 or (heights < len(rows)).any():
            roots = 1.0 if sample.roots is None else sample.roots.take(rows, axis=-1)
            real = np.arange(len(rows))[:, None] < heights
            self.roots = np.sqrt(balance)[:, None, None] * roots * real
        self.count = heights * len(balance)
        weighted = self.weigh(self.observed)
        self.total: Floats = np.einsum("kmg,kmg->g", weighted, weighted)
        self.noise = (64 * EPSILON) ** 2 * self.total
        self._guard = False

    @property
    def groups(self) -> int:
        return int(self.observed.shape[-1])

    def weigh(self, values: Floats) -> Floats:
        return values if self.roots is None else values * self.roots

    def take(self, which: Array | slice) -> Self:
        if self.groups == 1:
            return self

        def chosen(values: Any) -> Any:
            if values is None or values.shape[-1] == 1:
                return values
            return values[..., which] if isinstance(which, slice) else values.take(which, axis=-1)

        taken = copy.copy(self)
        taken.inputs = list(map(chosen, self.inputs))
        for name in ("observed", "roots", "heights", "count", "total", "noise"):
            setattr(taken, name, chosen(getattr(self, name)))
        return taken

    def observing(self, observed: Floats) -> Self:
        """One group's inputs with several sets of responses, each of which is then a group."""
        changed = copy.copy(self)
        changed.observed = observed
        return changed

    def each(self, candidates: int) -> Self:
        """Every group repeated, once for each of its candidates."""
        return self.take(np.arange(self.groups).repeat(candidates))

    def _columns(self, at: Floats, width: int, guard: bool) -> Iterator[Floats]:
        """For each response, that many columns of the weighted Jacobian, then the residuals."""
        for k, compute in enumerate(self.skeleton.kernels(width, guard)):
            out = np.empty((width + 1, self.observed.shape[1], at.shape[1]))
            compute(self.inputs, self.state, at, out)
            np.subtract(self.observed[k], out[-1], out=out[-1])
            if self.roots is not None:
                out *= self.roots[k]
            yield out

    def residuals(self, at: Floats) -> Floats:
        """Weighted, by response, row and group."""
        return np.array([out[0] for out in self._columns(at, 0, False)])

    def has_pattern(self, at: Floats) -> Array:
        return has_pattern(self.residuals(at), self.inputs, self.heights, len(at))

    def spread(self) -> Floats:
        """Each group's weighted sum of squares about its mean."""
        shifted = self.weigh(self.observed - self.observed[:, :1])
        roots = np.ones_like(shifted) if self.roots is None else self.roots
        sums, weights = (np.einsum("kmg,kmg->kg", roots, each) for each in (shifted, roots))
        return np.asarray(
            np.einsum("kmg,kmg->g", shifted, shifted) - (sums**2 / weights).sum(axis=0)
        )

    def has_pole(self, at: Floats) -> Array:
        count, compute = self.skeleton.poles
        values = np.empty((count, self.observed.shape[1], at.shape[1]))
        compute(self.inputs, self.state, at, values)
        return changes_sign(values)

    def products(self, at: Floats, width: int) -> Floats:
        most = max(_CELLS_AT_ONCE // ((width + 1) * self.observed.shape[1]), 16)
        if at.shape[1] > 1.5 * most:
            chunks = [slice(start, start + most) for start in range(0, at.shape[1], most)]
            return np.concatenate([self.take(c).products(at[:, c], width) for c in chunks], axis=-1)
        products: Any = sum(map(_products, self._columns(at, width, self._guard)))
        if not self._guard and width == self.skeleton.size:
            # Guards cost time, so they are used only once they have been seen to be needed.
            self._guard = bool((np.isnan(products[:-1, -1]) & (products[-1, -1] < np.inf)).any())
            if self._guard:
                return self.products(at, width)
        return np.asarray(products)


def changes_sign(values: Floats) -> Array:
    """Whether any of the values along the first axis does so along the second."""
    return np.asarray(((values < 0).any(axis=1) & (values > 0).any(axis=1)).any(axis=0))


def _products(columns: Floats) -> Any:
    width, height, count = columns.shape
    if count < 2 * height:  # few tall problems are better served by BLAS
        stacked = np.ascontiguousarray(columns.transpose(2, 0, 1))
        return np.ascontiguousarray((stacked @ stacked.transpose(0, 2, 1)).transpose(1, 2, 0))
    products = np.empty((width, width, count))
    for i in range(width):
        np.einsum("mb,jmb->jb", columns[i], columns[i:], out=products[i, i:])
        products[i + 1 :, i] = products[i, i + 1 :]
    return products


def side_by_side(
    order: Array, sizes: Array, wanted: Array, most_rows: int, most_cells: int
) -> Iterator[tuple[Array, Array, Array]]:
    """The `wanted` groups, in sets of like size, each with its `rows` and `heights` for a Batch.

    `order` lists the sample's rows group by group. A group of over `most_rows` is thinned.
    """
    starts, heights = np.cumsum(sizes) - sizes, sizes.clip(max=most_rows)
    wanted = wanted[np.argsort(heights[wanted], kind="stable")]
    ranked, first = heights[wanted], 0
    while first < len(wanted):
        last = int(ranked.searchsorted(ranked[first] * _MOST_PADDING + 1, "right"))
        shares = -(-(last - first) * int(ranked[last - 1]) // most_cells)
        for groups in np.array_split(wanted[first:last], min(shares, last - first)):
            within = np.minimum(np.arange(heights[groups].max())[:, None], heights[groups] - 1)
            if sizes[groups].max() > most_rows:
                within = within * sizes[groups] // heights[groups]
            yield groups, order[starts[groups] + within], heights[groups]
        first = last

"""Scoring more candidates than a pool holds, to nominate some for it, without ever forming them.

A candidate c is a shorter product p times an atom u, so its inner product with a vector v is
(p∘v)·u: for all u at once, a matrix product. Taking as v the residual and an orthonormal basis of
the model gives the gain from every addition and swap, as in `solvers.subset`.

A product of inputs that are far from zero may help only together with its marginal terms. So the
same is done with centred, orthogonal atoms, whose products stand for such families.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.blocks import map_runs
from symfit_dsl.searching.candidates import Candidates, Term
from symfit_dsl.searching.inputs import Readings
from symfit_dsl.solvers.reduction import triangle_of
from symfit_dsl.solvers.subset import swap_gains

_CELLS = 1 << 20  # of results at a time
_BATCH = 256  # of the products that stand on one side of a matrix product
_ADDS, _SWAPS, _FAMILIES = 100, 100, 12
_CANCELLATION = 1e-13
_SAMPLE = 20_000


class _Batch(NamedTuple):
    """The products of each row of atoms in `prefixes` with each atom in `last`."""

    prefixes: Array
    last: slice

    @property
    def size(self) -> int:
        return len(self.prefixes) * int(self.last.stop - self.last.start)

    def columns(self) -> Array:
        last = np.arange(self.last.start, self.last.stop)
        repeated = self.prefixes.repeat(len(last), axis=0)
        return np.column_stack([repeated, np.tile(last, len(self.prefixes))])


class Screen:
    def __init__(self, candidates: Candidates, readings: Readings) -> None:
        self._candidates, self._readings = candidates, readings
        self._batches = list(_batches(candidates.spans, candidates.max_factors))
        self._powers = range(len(candidates.powers) - len(candidates.alone))
        self._atoms = candidates.spans[-1][1]
        self._centring = self._orthogonalisers()
        columns = np.concatenate([batch.columns() for batch in self._batches])
        self._terms = candidates.power_of_atom[columns].astype(np.int32)
        self._owners: Array = np.arange(len(columns))
        if candidates.columns > candidates.count - len(candidates.alone):
            self._terms, self._owners = np.unique(self._terms, axis=0, return_inverse=True)
        self._widths = np.bincount(self._owners)
        weights = readings.weigh(readings.weigh(np.ones((1, readings.count))))
        self._squares = self._all_products(lambda rows: self._raw(rows) ** 2, weights)
        self._centred_squares = self._all_products(lambda rows: self._centred(rows) ** 2, weights)

    def nominees(self, terms: Sequence[Term], price: float) -> tuple[list[Term], list[Term]]:
        """The best additions to a model and swaps in it, and the heads of the best families."""
        readings = self._readings
        vectors, duals, target = self._model(terms)
        toll = price * float(vectors[-1] @ vectors[-1]) / readings.count
        vectors = readings.weigh(vectors)
        gains, swaps, at = np.empty(len(self._owners)), np.empty(len(self._owners)), 0
        places = np.zeros(len(self._owners), dtype=int)
        for products in self._products(self._raw, vectors):
            span, along = slice(at, at := at + len(products)), products[:, :-1]
            least = _CANCELLATION * self._squares[span] + 1e-300
            squares = np.maximum(self._squares[span] - np.vecdot(along, along), least)
            gains[span] = products[:, -1] ** 2 / squares
            if len(duals):
                each = swap_gains(products[:, -1], squares, duals @ along.T, target, 2 * least)
                swaps[span], places[span] = each.max(axis=0), each.argmax(axis=0)
        centred = self._all_products(self._centred, vectors[-1:]) ** 2
        heads = self._best(centred / (self._centred_squares + 1e-300), toll, _FAMILIES)
        found = self._best(gains, toll, _ADDS)
        for place in range(len(duals)):
            own = np.flatnonzero((places == place) & (self._widths[self._owners] == 1))
            best = own[np.argsort(-swaps[own], kind="stable")[: 2 + _SWAPS // len(duals)]]
            found += map(self._term, self._owners[best])
        return found, heads

    def _model(self, terms: Sequence[Term]) -> tuple[Floats, Floats, Floats]:
        """An orthonormal basis and the residual, the unit duals of the terms' columns in that
        basis, and the target along those."""
        candidates, readings = self._candidates, self._readings
        atoms, pinned = candidates.atoms_of(terms), len(readings.pinned)
        columns = np.empty((pinned + len(atoms) + 1, readings.count))
        for start in range(0, readings.count, _SAMPLE):
            rows = slice(start, start + _SAMPLE)
            candidates.fill(readings, atoms, rows, columns[:, rows])
        basis, triangle = scipy.linalg.qr(columns.T, overwrite_a=True, mode="economic")
        basis[:, -1] *= triangle[-1, -1]
        duals = np.linalg.inv(triangle[:-1, :-1])[pinned:]
        duals /= np.linalg.norm(duals, axis=1, keepdims=True)
        return basis.T, duals, duals @ triangle[:-1, -1]

    def _best(self, gains: Floats, toll: float, most: int) -> list[Term]:
        """A term of several columns gains roughly their sum, and pays a toll for each."""
        worth = np.bincount(self._owners, gains) - toll * self._widths
        return list(map(self._term, np.argsort(-worth, kind="stable")[:most]))

    def _term(self, number: int) -> Term:
        return tuple(power for power in self._terms[number].tolist() if power >= 0)

    def _raw(self, rows: slice) -> Floats:
        return self._candidates.atoms(self._readings, rows, self._powers)[: self._atoms]

    def _centred(self, rows: slice) -> Floats:
        atoms = self._raw(rows)
        for (start, stop), matrix in zip(self._candidates.spans, self._centring, strict=True):
            atoms[start:stop] = matrix[:, 1:] @ atoms[start:stop] + matrix[:, :1]
        return atoms

    def _orthogonalisers(self) -> list[Floats]:
        """For each input, what makes its atoms orthogonal to the constant and to each other."""
        candidates, readings, found = self._candidates, self._readings, []
        for start, stop in candidates.spans:
            powers = set(candidates.power_of_atom[start:stop].tolist())
            triangle = np.diag(np.full(stop - start + 1, 1e-9))  # in case of few distinct values
            for first in range(0, readings.count, _SAMPLE):
                rows = slice(first, first + _SAMPLE)
                atoms = candidates.atoms(readings, rows, powers)[[0, *range(start, stop)]]
                triangle = triangle_of(np.vstack([triangle, atoms.T]))
            found.append(np.linalg.inv(triangle).T[1:] * readings.count**0.5)
        return found

    def _all_products(self, atoms: Callable[[slice], Floats], vector: Floats) -> Floats:
        return np.concatenate(list(self._products(atoms, vector)))[:, 0]

    def _products(self, atoms: Callable[[slice], Floats], vectors: Floats) -> Iterator[Floats]:
        """The inner product of each candidate column with each vector, some columns at a time."""

        def run(batches: list[_Batch], blocks: list[slice]) -> Floats:
            total = np.zeros((sum(batch.size for batch in batches), len(vectors)))
            for rows in blocks:
                values, own, at = atoms(rows), np.ascontiguousarray(vectors[:, rows]), 0
                for batch in batches:
                    span = slice(at, at := at + batch.size)
                    total[span] += _triple(values, batch, own)
            return total

        for batches in _chunks(self._batches, _CELLS // len(vectors)):
            work = functools.partial(run, batches)
            yield functools.reduce(np.add, map_runs(work, self._readings.count, _BATCH))


def _triple(atoms: Floats, batch: _Batch, vectors: Floats) -> Floats:
    """The prefixes multiply whichever is the smaller: the last atoms, or the vectors."""
    last, parts = atoms[batch.last], []
    few, many = (last, vectors) if (is_last := len(last) < len(vectors)) else (vectors, last)
    step = max(_BATCH // len(few), 1)
    for start in range(0, len(batch.prefixes), step):
        first, *others = batch.prefixes[start : start + step].T
        prefixes = atoms[first]
        for other in filter(np.any, others):
            prefixes *= atoms[other]
        products = (prefixes[:, None] * few).reshape(-1, few.shape[1]) @ many.T
        products = products.reshape(len(prefixes), len(few), len(many))
        parts.append(products if is_last else products.transpose(0, 2, 1))
    return np.concatenate(parts).reshape(-1, len(vectors))


def _batches(spans: Sequence[tuple[int, int]], max_factors: int) -> Iterator[_Batch]:
    """Every column once. Prefixes that end in the same input can take the same last atoms."""
    end, width = spans[-1][1], max(max_factors - 1, 1)
    level = [_Batch(np.zeros((1, width), dtype=np.intp), slice(1, end))]
    for size in range(1, max_factors + 1):
        for batch in level:
            pieces = min(-(-batch.size // (16 * _BATCH)), len(batch.prefixes))
            yield from (_Batch(p, batch.last) for p in np.array_split(batch.prefixes, pieces))
        if size < max_factors and level:
            columns = np.concatenate([batch.columns() for batch in level])
            columns = columns[columns[:, -1].argsort(kind="stable")]
            cuts = columns[:, -1].searchsorted([stop for _, stop in spans])
            groups = zip(np.split(columns[:, 1:], cuts), spans[:-1], strict=False)
            level = [_Batch(each, slice(stop, end)) for each, (_, stop) in groups if len(each)]


def _chunks(batches: Sequence[_Batch], most: int) -> Iterator[list[_Batch]]:
    chunk: list[_Batch] = []
    count = 0
    for batch in batches:
        if chunk and count + batch.size > most:
            yield chunk
            chunk, count = [], 0
        chunk.append(batch)
        count += batch.size
    yield chunk

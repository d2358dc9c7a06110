"""Fitting one model to many groups of a sample at once.

Only a result that is beyond doubt is kept. Any other group is left for a fit of its own, which
searches harder and can say what is wrong.
"""

from typing import NamedTuple

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.blocks import map_tasks
from symfit_dsl.compiler.model import Model
from symfit_dsl.estimate.options import Options
from symfit_dsl.estimate.sample import Sample
from symfit_dsl.estimate.starts.batch import Batch, side_by_side
from symfit_dsl.estimate.starts.doubt import ABOUT_AS_GOOD, NEARLY_ALL, is_weak
from symfit_dsl.estimate.starts.explore import BRISK, THOROUGH
from symfit_dsl.estimate.starts.given import given_start
from symfit_dsl.estimate.starts.searcher import pinned_in, tools_for
from symfit_dsl.estimate.starts.skeleton import skeleton_of
from symfit_dsl.progress import progress
from symfit_dsl.solvers.batch import Reached, diagonal, inverse_root, marquardt

MOST_COEFFICIENTS = 40
MOST_ROWS = 2000
_CELLS_WITH_STARTS, _CELLS_TO_SEARCH = 1 << 17, 1 << 14  # rows in one task
_OFFSET = 1e-5  # before the last step, which leaves far less
_STEPS = 50
_FAINT = 0.25  # of the response's spread, left over by a fit
_WORST_CONDITION = 3e4  # cross-products then keep seven digits of each standard error


class Estimates(NamedTuple):
    """By coefficient and group, or by group. Only the groups that are `done` have values."""

    params: Floats
    stderr: Floats
    rss: Floats
    df: Floats
    done: Array


def can_batch(model: Model) -> bool:
    """Whether the model has few coefficients, one response and no factor to eliminate."""
    curves = model.layout.working.curves
    small = len(model.parameters) <= MOST_COEFFICIENTS and not curves[0].is_grouped
    return small and len(curves) == 1


def fit_together(
    model: Model, sample: Sample, options: Options, groups: Array, count: int
) -> Estimates:
    """`groups` has the number, below `count`, of each of the sample's rows."""
    fitter = _Fitter(model, sample, options, count)
    sizes = np.bincount(groups, minlength=count)
    order = np.argsort(groups.astype(np.min_scalar_type(count)), kind="stable")
    wanted = np.flatnonzero((sizes >= len(model.parameters)) & (sizes <= MOST_ROWS))
    cells = _CELLS_WITH_STARTS if fitter.has_start else _CELLS_TO_SEARCH
    if tasks := list(side_by_side(order, sizes, wanted, MOST_ROWS, cells)):
        list(progress(map_tasks(fitter.fit, tasks), "Fitting groups", len(tasks)))
    return fitter.found


class _Fitter:
    """Holds all that needs SymPy, so that `fit` can run on any thread."""

    def __init__(self, model: Model, sample: Sample, options: Options, count: int) -> None:
        self.model, self.sample, self.options = model, sample, options
        form, size = model.layout.working, len(model.parameters)
        self.skeleton = skeleton = skeleton_of(model.layout, form, True)
        with np.errstate(all="ignore"):
            start = skeleton.from_model(given_start(model, form, sample, options.start))[:, None]
        self.start = start.clip(*skeleton.box) if skeleton.box else start
        self.has_start = not np.isnan(start).any()
        # A search begins from the starts that were given, and failing that, from none.
        self.searches = [] if model.is_linear else [np.full_like(start, np.nan)]
        if not self.has_start and not np.isnan(start).all():
            self.searches.insert(0, self.start)
        self.tools = [
            tools_for(skeleton, pinned_in(given), BRISK, options.seed) for given in self.searches
        ]
        self.thorough = tools_for(skeleton, frozenset(), THOROUGH, options.seed)[0]
        self.conversion = form.conversion.matrix(model.state) @ skeleton.to_model(
            np.eye(size), size
        )
        params, stderr = np.full((2, size, count), np.nan)
        rss, df = np.full((2, count), np.nan)
        self.found = Estimates(params, stderr, rss, df, np.zeros(count, dtype=bool))

    def fit(self, task: tuple[Array, Array, Array]) -> None:
        members, rows, heights = task
        batch = Batch(self.skeleton, self.model.state, self.sample, np.ones(1), rows, heights)
        todo = np.isfinite(batch.total)
        if self.has_start:
            at = self._finish(batch, members, self.start.repeat(len(members), axis=1), None)
            if self.searches:
                self._look_again(batch, members, at)
            return  # only a group's own fit can report a start that it replaces
        for given, (explorer, tidier) in zip(self.searches, self.tools, strict=True):
            if len(left := np.flatnonzero(todo)):
                rest = batch.take(left)
                finalists = explorer.explore(rest, given.repeat(len(left), axis=1))
                if given is self.searches[-1]:
                    self._search_harder(rest, finalists)
                best = tidier.tidy(rest, finalists.at[:, :, 0])
                at = self._finish(rest, members[left], best, _is_clear(rest, finalists))
                todo &= ~self.found.done[members]
                if given is not self.searches[-1]:
                    self._look_again(rest, members[left], at)

    def _search_harder(self, batch: Batch, finalists: Reached) -> None:
        """Where the signal is faint, noise makes optima that a brisk search can miss."""
        if len(faint := np.flatnonzero(~(finalists.rss[:, 0] < _FAINT * batch.spread()))):
            given = self.searches[-1].repeat(len(faint), axis=1)
            found = self.thorough.explore(batch.take(faint), given)
            for store, values in zip(finalists, found, strict=True):
                store[..., faint, :] = values[..., : BRISK.finalists]

    def _look_again(self, batch: Batch, members: Array, at: Floats) -> None:
        """Give up on the groups whose start led to an optimum that a search beats."""
        rss = self.found.rss[members]
        left_over = rss / batch.spread()
        if not len(some := np.flatnonzero(left_over > NEARLY_ALL)):
            return
        doubtful = is_weak(left_over, batch.heights)[some] | batch.take(some).has_pattern(
            at[:, some]
        )
        if len(some := some[doubtful]):
            explorer, given = self.tools[-1][0], self.searches[-1].repeat(len(some), axis=1)
            best = explorer.explore(batch.take(some), given).rss[:, 0]
            beaten = members[some[best * (1 + ABOUT_AS_GOOD / batch.count[some]) < rss[some]]]
            for store in self.found:
                store[..., beaten] = False if store.dtype == bool else np.nan

    def _finish(self, batch: Batch, members: Array, start: Floats, clear: Array | None) -> Floats:
        """Converge, and keep what is beyond doubt. A search says which groups are `clear`."""
        box, size = self.skeleton.box, len(start)
        products = np.empty((size + 1, size + 1, len(members)))
        damping = 0.0 if self.model.is_linear else 1e-4 if clear is None else 1e-6
        at, rss, good = marquardt(batch, start, 0, box, _STEPS, _OFFSET, damping, products)
        held = box and box.holds(at, products[:-1, -1])
        root, lengths = inverse_root(products, held), diagonal(products)
        inflation = np.square(root).sum(axis=1) * lengths
        good &= ((inflation < _WORST_CONDITION**2) & (lengths > 1e-280)).all(axis=0)
        if clear is not None:
            good &= clear & ~batch.has_pole(at)
        else:  # a width that has crossed zero is tidied by a fit of its own
            good &= ~((start > 0) & (at < 0))[self.skeleton.linear :].any(axis=0)
        df = batch.count - size + (0 if held is None else held.sum(axis=0))
        variance = 1.0 if self.options.known_sigma else rss / np.where(df > 0, df, np.nan)
        stderr = np.sqrt(np.square(np.tensordot(self.conversion, root, 1)).sum(axis=1) * variance)
        if held is not None:
            stderr[self.skeleton.to_model(held, size) == 1] = np.nan
        results = (self.conversion @ at, stderr, rss, df, good)
        for store, values in zip(self.found, results, strict=True):
            store[..., members[good]] = values[..., good]
        return at


def _is_clear(batch: Batch, finalists: Reached) -> Array:
    """Whether the best optimum has no close rival, and is found more than once if it is weak."""
    best, others = finalists.rss[:, :1], finalists.rss[:, 1:]
    same = others <= best * (1 + 1e-4) + 1e-20 * batch.total[:, None]
    close = others <= best * (1 + 2 * ABOUT_AS_GOOD / batch.count[:, None])
    rivalled = (close & ~same & finalists.converged[:, 1:]).any(axis=1)
    convincing = best[:, 0] < _FAINT * batch.spread()
    return np.asarray(~rivalled & (convincing | same[:, :2].all(axis=1)))

"""Choosing the sizes that a formula writes as "cv".

Each size is scored by the errors of rows that are left out: one at a time, from the leverages, for
least squares and robust losses; forward in time for a lagged model; and otherwise in ten folds.
None of these depends on the order of the rows, bar time and the sample of a very long table.

The least error is not taken as it stands, since among many sizes one too large often wins by luck.
The choice is the smallest size whose excess over the least, row by row, is within three quarters
of a standard error of zero. A row of high leverage h is predicted wildly unless it is lucky, so it
is charged σ²·h²/(1 - h) as well, whatever its own error.

Nor does the search stop when a size fails to help, as every even degree does for an
odd function: it tries sizes far apart, and all those near or below the best so far.

Several sizes are chosen in turn, until none changes.
"""

import contextlib
import itertools
import math
from collections.abc import Sequence

import numpy as np

from symfit_dsl.arrays import EPSILON, Floats
from symfit_dsl.compiler.plan import Plan, plan_for
from symfit_dsl.errors import DataError, FormulaError, SymfitError
from symfit_dsl.estimate.job import Job
from symfit_dsl.estimate.outcome import spread_evenly
from symfit_dsl.estimate.solve import check_job, solve
from symfit_dsl.estimate.validating.folds import dealt, make_folds
from symfit_dsl.estimate.validating.holdout import FAILURES, hold_out
from symfit_dsl.estimate.validating.shortcuts import has_shortcut, left_out, linear_left_out
from symfit_dsl.language.blanks import blanks_in, filled
from symfit_dsl.progress import progress

_LUCK = 0.75  # standard errors
_NEAR = 4  # sizes on either side of the best
_FAR_APART, _WIDEST_PROBE = 5, 50  # sizes, and columns
_WIDEST, _SHARE_OF_ROWS = 300, 2 / 3  # columns
_MODEST = 3  # where the other sizes stand while the first is chosen
_MOST_ROUNDS = 4
_FOLDS = 10
_MOST_ROWS = 500_000

Sizes = tuple[int, ...]


def _with_sizes(job: Job, sizes: Sequence[int], padded: bool = False) -> Job:
    text, limits = job.request.text, job.request.limits
    text = filled(text, blanks_in(text, limits), sizes, padded)
    return job._replace(request=job.request._replace(text=text))


def _plan(job: Job, sizes: Sequence[int], padded: bool = False) -> Plan:
    return plan_for(_with_sizes(job, sizes, padded).request, job.table)


def least_sizes(job: Job) -> Sizes:
    """The smallest that the terms accept. Whatever else is wrong with the formula is raised."""
    blanks = blanks_in(job.request.text, job.request.limits)
    for floor in range(8):  # bs(x, df=) has a least size that depends on its other options
        sizes = tuple(
            max(blank.sizes[0], floor * blank.name.startswith(("df", "centers")))
            for blank in blanks
        )
        try:
            _plan(job, sizes, padded=True)
        except SymfitError as error:
            if error.place and len(error.place.text) == len(job.request.text):
                error.place = error.place._replace(text=job.request.text)
            failure = error
        else:
            return sizes
    raise failure


def simplest(job: Job) -> Job:
    """The job at its least sizes, which has the same rows and variables as at any others."""
    return _with_sizes(job, least_sizes(job))


def tune(job: Job) -> tuple[Job, str]:
    """The job with its sizes written in, and a sentence on the choice."""
    blanks, least = blanks_in(job.request.text, job.request.limits), least_sizes(job)
    judged = _thinned(job, least)
    scorer, sizes = _Scorer(judged, least), least
    ladders = [[n for n in b.sizes if n >= low] for b, low in zip(blanks, least, strict=True)]
    if len(blanks) > 1 and scorer.mean(modest := tuple(max(n, _MODEST) for n in least)) < math.inf:
        sizes = modest
    settled, turns = 0, list(range(len(blanks))) * _MOST_ROUNDS
    for i in progress(turns, "Choosing sizes"):
        chosen = _choose(scorer, [(*sizes[:i], n, *sizes[i + 1 :]) for n in ladders[i]]) or sizes
        settled, sizes = settled + 1 if chosen == sizes else 1, chosen
        if settled == len(blanks):
            break
    if scorer.mean(sizes) == math.inf:
        raise DataError('There are too few rows to choose a size by "cv". Write a number instead.')
    choices = ", ".join(
        f"{blank.name} = {size}" + " (the most that is tried)" * (size == blank.sizes[-1])
        for blank, size in zip(blanks, sizes, strict=True)
    )
    sampled = f", on {judged.table.height:,} of the rows" * (judged is not job)
    return _with_sizes(job, sizes), f"{choices}, by {scorer.method}{sampled}"


def _thinned(job: Job, least: Sizes) -> Job:
    """What more rows than these could add is too small to matter to a prediction."""
    if (height := job.table.height) <= _MOST_ROWS:
        return job
    is_lagged = any(variable.lags for variable in _plan(job, least).variables)
    rows = (
        np.arange(height - _MOST_ROWS, height) if is_lagged else spread_evenly(height, _MOST_ROWS)
    )
    return job.divisible().take(rows)


def _choose(scorer: "_Scorer", ladder: list[Sizes]) -> Sizes | None:
    """`ladder` rises in one of the sizes."""
    scorer.forget_all_but(ladder)
    base, means = scorer.width(ladder[0]), dict[int, float]()
    wanted = set(range(min(_NEAR, len(ladder))))
    probes = range(_NEAR - 1 + _FAR_APART, len(ladder), _FAR_APART)
    wanted.update(
        itertools.takewhile(lambda i: scorer.width(ladder[i]) - base <= _WIDEST_PROBE, probes)
    )
    while untried := sorted(wanted - means.keys()):
        means |= {i: scorer.mean(ladder[i]) for i in untried}
        best = min(sorted(means), key=means.__getitem__)
        wanted.update(range(len(ladder))[max(best - _NEAR, 0) : best + _NEAR + 1])
    if means[best] == math.inf:
        return None
    return next(s for s in ladder[: best + 1] if scorer.is_as_good(s, ladder[best]))


class _Scorer:
    """Scores each set of sizes on the rows that the least sizes can predict."""

    def __init__(self, job: Job, least: Sizes) -> None:
        # Noise in the inputs blurs a curve, but the sizes that the data can bear are the same.
        options = job.options._replace(cov="classic", noise={})
        model, sample = _with_sizes(job, least).prepare()
        check_job(model, job.options)
        request = job.request._replace(reserved=model.plan.roles.request.reserved)
        self.job = job._replace(request=request, options=options, noise={})
        self.folds = None
        self.method = "leaving out one row at a time"
        self.widest = min(_WIDEST, max(_SHARE_OF_ROWS * sample.count, self.width(least)))
        first = solve(*_with_sizes(self.job, least).prepare(), options)
        if any(variable.lags for variable in model.plan.variables):
            count = min(_FOLDS, sample.count)
            self.folds = make_folds(count, model, sample.rows, job.table, options.seed)
            self.method = "validation forward in time"
        elif first.estimator and not first.is_likelihood:
            keys = [values for values in sample.rows.inputs if values is not None]
            count, order = min(_FOLDS, sample.count), np.lexsort([*keys, *sample.observed])
            self.folds = dealt(count, model, sample.rows, options.seed, order)
            self.method = f"cross-validation in {count} folds"
        is_plain = first.shares is first.penalty is None and has_shortcut(model, sample, options)
        self._left_out = linear_left_out if is_plain else lambda *task: left_out(solve(*task))
        size = np.abs(sample.weigh(sample.observed)).mean(axis=1, keepdims=True)
        self.rounding = np.where(size > 0, 1e3 * EPSILON * size, 1.0)
        losses = self._row_losses(least)
        self.scored = np.isfinite(losses).all(axis=0)
        self._losses = {least: self._on_scored_rows(losses)}

    def width(self, sizes: Sizes) -> float:
        try:
            return sum(basis.term.width for basis in _plan(self.job, sizes).bases)
        except FormulaError:
            return math.inf

    def _row_losses(self, sizes: Sizes) -> Floats:
        """By response and row, in units of rounding, below which no size is better than another.
        A robust fit is scored by absolute errors, so that outliers do not decide."""
        job = _with_sizes(self.job, sizes)
        model, sample = job.prepare()
        power = 2 if job.options.loss == "squared" else 1
        if self.folds is not None:
            errors = sample.weigh(hold_out(job, model, sample, self.folds).errors) / self.rounding
            return np.asarray((np.abs(errors) ** power).clip(1))
        errors, leverage = self._left_out(model, sample, job.options)
        losses = np.abs(sample.weigh(errors) / self.rounding) ** power
        room = (1 - leverage).clip(EPSILON)
        typical = np.nansum(losses * room**power, 1, keepdims=True)
        typical /= (room ** (power / 2)).sum(1, keepdims=True)
        return np.asarray((losses + typical * power / 2 * leverage**2 / room).clip(1))

    def _on_scored_rows(self, losses: Floats) -> Floats | None:
        losses = losses if self.scored.all() else losses[:, self.scored]
        return losses if losses.size and np.isfinite(losses).all() else None

    def losses(self, sizes: Sizes) -> Floats | None:
        if sizes not in self._losses:
            self._losses[sizes] = None
            if self.width(sizes) <= self.widest:
                with contextlib.suppress(*FAILURES):
                    self._losses[sizes] = self._on_scored_rows(self._row_losses(sizes))
        return self._losses[sizes]

    def forget_all_but(self, wanted: list[Sizes]) -> None:
        self._losses = {sizes: self._losses[sizes] for sizes in wanted if sizes in self._losses}

    def mean(self, sizes: Sizes) -> float:
        """The logarithm of the mean loss, summed over the responses so that no unit matters."""
        losses = self.losses(sizes)
        return math.inf if losses is None else float(np.log(losses.mean(axis=1)).sum())

    def is_as_good(self, sizes: Sizes, best: Sizes) -> bool:
        own, least = self.losses(sizes), self.losses(best)
        if own is None or least is None:
            return False
        excess = ((own - least) / least.mean(axis=1, keepdims=True)).sum(axis=0)
        return bool(excess.mean() <= _LUCK * excess.std() / math.sqrt(len(excess)) + 1e-9)

"""What users pass as `method`: settings, checked when they are made."""

import dataclasses
import numbers
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np

from symfit_dsl.blocks import one_blas_thread
from symfit_dsl.compiler.model import Model
from symfit_dsl.compiler.scored import ScoredModel
from symfit_dsl.errors import OptionError
from symfit_dsl.estimate.options import Options, Regulariser, finite
from symfit_dsl.estimate.regularised.curved import solve_curved
from symfit_dsl.estimate.regularised.design import Design
from symfit_dsl.estimate.regularised.inner import check_inner
from symfit_dsl.estimate.regularised.lasso import solve_lasso
from symfit_dsl.estimate.regularised.latent import solve_latent
from symfit_dsl.estimate.regularised.ridge import solve_ridge
from symfit_dsl.estimate.sample import Sample
from symfit_dsl.estimate.solution import Solution

_MOST_FOLDS = 100


class _Method(Regulariser):
    scale: bool
    folds: int

    def __repr__(self) -> str:
        first, *others = dataclasses.fields(self)  # type: ignore[arg-type]
        changed = [f.name for f in others if getattr(self, f.name) != f.default]
        amount = getattr(self, first.name)
        parts = [repr(amount)] * (amount != "cv") + [f"{n}={getattr(self, n)!r}" for n in changed]
        return f"{type(self).__name__}({', '.join(parts)})"

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _check_shared(self, is_tuned: bool) -> None:
        if not isinstance(self.scale, bool | np.bool_):
            raise OptionError(f"scale must be True or False, not {self.scale!r}.")
        if not _is_whole(self.folds) or not 2 <= self.folds <= _MOST_FOLDS:
            raise OptionError(
                f"folds must be a whole number from 2 to {_MOST_FOLDS}, not {self.folds!r}."
            )
        if self.folds != 10 and not is_tuned:
            raise OptionError('folds is for choosing by "cv". Leave out one or the other.')
        self._set("scale", bool(self.scale))
        self._set("folds", int(self.folds))

    def _check_alpha(self, alpha: Any) -> None:
        if not _is_cv(alpha):
            if isinstance(alpha, bool) or not isinstance(alpha, numbers.Real) or alpha < 0:
                raise OptionError(f'alpha must be a number from 0 up or "cv", not {alpha!r}.')
            number = finite(alpha, "alpha")
            self._set("alpha", int(number) if _is_whole(alpha) else number)
        self._check_shared(_is_cv(alpha))

    def solve(self, model: Model, sample: Sample, options: Options) -> Solution:
        model = model.outer if isinstance(model, ScoredModel) else model
        _check_job(type(self).__name__, model, sample, options)
        # The work is on matrices whose shorter side is the lesser of these.
        short, long = sorted([len(model.layout.parts[0].columns), sample.count])
        with np.errstate(all="ignore"), one_blas_thread(long * self.folds, short):
            return self._solve(model, sample, options)

    def _solve(self, model: Model, sample: Sample, options: Options) -> Solution:
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class Ridge(_Method):
    """Minimises Σ w·r² + alpha·Σ b², as scikit-learn's `Ridge` does. The intercept is free.

    alpha: a number, or "cv" for the best by cross-validation in that many `folds`.
    scale: whether b is for columns of unit standard deviation. `params` are in the data's units.
    """

    alpha: float | Literal["cv"] = "cv"
    scale: bool = True
    _: KW_ONLY
    folds: int = 10

    def __post_init__(self) -> None:
        self._check_alpha(self.alpha)

    def _solve(self, model: Model, sample: Sample, options: Options) -> Solution:
        alpha = None if self.alpha == "cv" else float(self.alpha)
        folds = self.folds if alpha is None else 1
        return solve_ridge(Design(model, sample, options, self.scale, folds), alpha)


@dataclass(frozen=True, repr=False)
class Lasso(_Method):
    """Minimises Σ w·r² / (2·Σ w) + alpha·(l1_ratio·Σ|b| + (1 - l1_ratio)·Σ b²/2), as scikit-learn's
    `ElasticNet` does. The intercept is free, and the other settings are as in `Ridge`."""

    alpha: float | Literal["cv"] = "cv"
    l1_ratio: float = 1
    scale: bool = True
    _: KW_ONLY
    folds: int = 10

    def __post_init__(self) -> None:
        self._check_alpha(self.alpha)
        if isinstance(self.l1_ratio, bool) or not 0 < finite(self.l1_ratio, "l1_ratio") <= 1:
            raise OptionError(
                f"l1_ratio must be above 0 and at most 1, not {self.l1_ratio!r}. For 0, use Ridge."
            )
        self._set("l1_ratio", float(self.l1_ratio))

    def _solve(self, model: Model, sample: Sample, options: Options) -> Solution:
        alpha = None if self.alpha == "cv" else float(self.alpha)
        folds = self.folds if alpha is None else 1
        return solve_lasso(Design(model, sample, options, self.scale, folds), alpha, self.l1_ratio)


@dataclass(frozen=True, repr=False)
class _Projection(_Method):
    components: int | Literal["cv"] = "cv"
    inner: str | None = None
    scale: bool = False
    _: KW_ONLY
    folds: int = 10

    def __post_init__(self) -> None:
        if not _is_cv(count := self.components):
            if not _is_whole(count) or int(count) < 1:
                raise OptionError(
                    f'components must be a whole number from 1 up or "cv", not {count!r}.'
                )
            self._set("components", int(count))
        if self.inner is not None:
            check_inner(self.inner)
        self._check_shared(_is_cv(count))

    def _solve(self, model: Model, sample: Sample, options: Options) -> Solution:
        count, partial = None if self.components == "cv" else self.components, isinstance(self, PLS)
        if self.inner is None:
            design = Design(model, sample, options, self.scale, 1 if count else self.folds)
            return solve_latent(design, count, partial)
        design = Design(model, sample, options, self.scale, 1)
        return solve_curved(design, count, partial, self.inner, self.folds)


@dataclass(frozen=True, repr=False)
class PCR(_Projection):
    """Least squares on the first principal components of the columns.

    components: how many, or "cv" for the best number by cross-validation in that many `folds`.
    inner: terms in the score t, such as "poly(t,2)", for a curve in each score in place of a line.
    scale: whether each column is first divided by its standard deviation.
    """


@dataclass(frozen=True, repr=False)
class PLS(_Projection):
    """Partial least squares, with the components of NIPALS. The settings are as in `PCR`."""


def _is_cv(value: Any) -> bool:
    return isinstance(value, str) and value == "cv"


def _is_whole(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _check_job(name: str, model: Model, sample: Sample, options: Options) -> None:
    if not model.plan.roles.is_terms:
        raise OptionError(f"{name} fits terms, as in `y ~ x + z`, and not an equation with =.")
    if model.layout.is_penalised:
        raise OptionError(
            f"{name} cannot be combined with a term that has a penalty of its own, as smooth() and "
            "net() do. Use spline() in its place, or leave out the method."
        )
    unsuited = {
        "a robust loss": options.loss != "squared",
        "cov": options.cov != "classic",
        "noise in the inputs": bool(sample.noise),
        "start": bool(options.start),
        f"{options.weighting} for each response": np.ndim(sample.pilot.weights) > 1,  # type: ignore[arg-type]
    }
    for option in filter(unsuited.get, unsuited):
        raise OptionError(f"{name} does not take {option}. Leave out that or the method.")
    if not model.plan.predictors[0].effects:
        raise OptionError(f"{name} needs a term besides the intercept.")

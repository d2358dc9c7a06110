"""`search`: its options are checked, a method finds a formula, and that is fitted as usual."""

import dataclasses
import inspect
import math
import numbers
import os
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any, Never

import numpy as np

from symfit_dsl import fitting
from symfit_dsl.blocks import one_blas_thread
from symfit_dsl.compiler.model import names_in, table_for
from symfit_dsl.errors import DataError, IdentifiabilityError, OptionError, listed, one_of, suggest
from symfit_dsl.estimate.job import make_job
from symfit_dsl.estimate.options import whole_number
from symfit_dsl.language.formula import Formula
from symfit_dsl.limits import Limits
from symfit_dsl.result import Fit
from symfit_dsl.searching.candidates import Space
from symfit_dsl.searching.found import Found, Step
from symfit_dsl.searching.gmdh import Network
from symfit_dsl.searching.inputs import MOST_INPUTS, Frame
from symfit_dsl.searching.stepwise import Stepwise

_CRITERIA = ("bic", "aic", "press")
_EXPONENTS, _MAX_FACTORS, _MAX_TERMS = (1, 2), 2, 200
_MOST_EXPONENTS = 50
_ENOUGH_JUDGED = 0.9  # of the rows that are fitted in the end


def search(
    formula: str | Formula,
    data: Any,
    *,
    exponents: Iterable[float] = _EXPONENTS,
    max_factors: int = _MAX_FACTORS,
    lags: int | Iterable[int] = 0,
    criterion: Any = "bic",
    method: str = "stepwise",
    by: str | Iterable[str] | None = None,
    keep: str | Iterable[str] | None = None,
    hierarchy: bool = False,
    max_terms: int = _MAX_TERMS,
    weights: Any = None,
    sigma: Any = None,
    cov: str = "classic",
    missing: str = "drop",
    limits: Limits | None = None,
    **unknown: Never,
) -> Fit:
    """Find a short formula for `response ~ inputs`, and fit it. Its `path` shows the way there.

    exponents, max_factors: a candidate is a product of up to that many inputs, each raised to one
        of the exponents. Those that an input's values do not allow are skipped.
    lags: offer the last so many values of each input and of the response, or a list of lags.
    by: the column or columns within whose groups the lags are taken.
    criterion: "bic", "aic", "press", or a validation table.
    method: "stepwise", or "gmdh" for a network of quadratics.
    keep: terms that every model has.
    hierarchy: whether a term may enter only with its marginal terms.
    max_terms: the most terms to choose.
    The other options are those of `fit`.

    The p-values are NaN, since the same rows select the terms. To test the terms, fit the result's
    `formula` to new rows.
    """
    _refuse(unknown)
    powers, groups, kept = _exponents(exponents), names_in("by", by), names_in("keep", keep)
    shape = {
        "exponents": set(powers) != set(_EXPONENTS),
        "max_factors": whole_number(max_factors, "max_factors", 1) != _MAX_FACTORS,
        "max_terms": whole_number(max_terms, "max_terms", 1) != _MAX_TERMS,
        "keep": bool(kept),
        "hierarchy": hierarchy,
    }
    if not isinstance(hierarchy, bool | np.bool_):
        raise OptionError(f"hierarchy must be True or False, not {hierarchy!r}.")
    name, earlier = _criterion(criterion), _lags(lags)
    if one_of(method, "method", ("stepwise", "gmdh")) == "gmdh":
        for option in (key for key, given in shape.items() if given):
            raise OptionError(f'{option} belongs to the stepwise search, not to method="gmdh".')
        if name in ("aic", "press"):
            raise OptionError('method="gmdh" judges on held-back rows, or on a validation table.')
    if groups and not earlier:
        raise OptionError("by gives the groups within which lags are taken, so it needs lags.")
    table = table_for(formula, data, limits, groups)
    options = {"weights": weights, "sigma": sigma, "cov": cov, "missing": missing, "limits": limits}
    job = make_job(formula, table, reserved=groups, **options)
    space, aside = Space(powers, int(max_factors), hierarchy), list[str]()
    while True:
        frame = Frame(job, earlier, groups, kept, hierarchy, aside)
        rows = _enough_rows(frame)
        validation = frame.read(criterion) if name == "validation" else None
        with np.errstate(all="ignore"), one_blas_thread(1 << 20, 1):  # on tall or small matrices
            if method == "gmdh":
                found = Network(frame, validation).run()
            else:
                found = Stepwise(frame, space, name, validation, int(max_terms)).run()
        if not (found.terms or len(frame.readings.pinned)):
            raise IdentifiabilityError("No term is worth its place, and there is no intercept.")
        fit = fitting.fit(frame.formula(found.terms, found.definitions), table, **options)
        if not (costly := set(_costly_columns(frame, fit)).difference(aside)):
            return _labelled(fit, found, rows, aside)
        aside += sorted(costly)


def _enough_rows(frame: Frame) -> int:
    if (rows := frame.readings.count) < len(frame.readings.pinned) + 3:
        name, count = max(frame.gaps().items(), key=lambda gap: gap[1], default=("", 0))
        fix = f" {name!r} is missing in {count:,}, so try without it." * bool(count)
        raise DataError(f"Every input has a value in too few rows to search: {rows}.{fix}")
    return rows


def _costly_columns(frame: Frame, fit: Fit) -> list[str]:
    """Of the columns that the fit does not use, those whose gaps hid many rows from the search."""
    if frame.readings.count > _ENOUGH_JUDGED * fit.n:
        return []
    used = {variable.column for variable in fit.model.plan.variables}
    gaps = {name: count for name, count in frame.gaps().items() if count and name not in used}
    return [name for name, count in gaps.items() if 2 * count >= max(gaps.values())]


def _labelled(fit: Fit, found: Found, rows: int, aside: Sequence[str]) -> Fit:
    notes = [*fit.solution.notes, *found.notes]
    if aside:
        notes.append(("Set aside", f"{listed(aside)}, unused and with many missing values"))
    if rows != fit.n:
        notes.append(("Judged on", f"the {rows:,} rows that have every input and lag"))
    details = {
        **fit.solution.details,
        "path": dict(zip(Step._fields, map(list, zip(*found.path, strict=True)), strict=True)),
        "path_criterion": found.criterion,
        "nested": [definition.partition(" =")[0] for definition in found.definitions],
    }
    return Fit(dataclasses.replace(fit.solution, details=details, notes=tuple(notes)))


def _refuse(unknown: Iterable[str]) -> None:
    for name in unknown:
        if name in inspect.signature(fitting.fit).parameters:
            raise OptionError(
                f"A search is by plain least squares, and takes no {name}. Give that to "
                "fit, with the formula that the search finds."
            )
        known = list(inspect.signature(search).parameters)[2:-1]
        raise OptionError(f"There is no option {name!r}. {suggest(name, known, 'options')}")


def _lags(lags: Any) -> Sequence[int]:
    if isinstance(lags, Iterable) and not isinstance(lags, str):
        return sorted({whole_number(lag, "Each lag", 0) for lag in lags} - {0})
    return range(1, min(whole_number(lags, "lags", 0), MOST_INPUTS + 1) + 1)


def _exponents(given: Any) -> list[Fraction]:
    """As exact fractions, so that 1/3 is written as such. The exponent 0 is always on offer."""
    values = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(e, numbers.Real) and math.fabs(e) <= 100 for e in values):
        raise OptionError(f"exponents must be numbers from -100 to 100, not {given!r}.")
    exponents = {Fraction(float(e)).limit_denominator(10**6) for e in values} - {0}
    if not 0 < len(exponents) <= _MOST_EXPONENTS:
        raise OptionError(f"exponents must have from 1 to {_MOST_EXPONENTS} numbers besides 0.")
    return sorted(Fraction(e) for e in exponents)


def _criterion(given: Any) -> str:
    """Its name. Text that is no name may be the path of a validation table."""
    if isinstance(given, str) and given in _CRITERIA:
        return given
    is_word = isinstance(given, str) and "." not in given and not os.path.exists(given)
    if is_word or given is None or isinstance(given, numbers.Number):
        raise OptionError(
            f'criterion must be "bic", "aic", "press" or a validation table, not {given!r}.'
        )
    return "validation"

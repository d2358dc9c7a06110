"""The inner relation: the user's terms in t, fitted to scores as any formula is to a table."""

import functools

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.model import Model
from symfit_dsl.compiler.plan import restore_plan
from symfit_dsl.compiler.roles import Request
from symfit_dsl.compiler.scored import score_names
from symfit_dsl.data.column import Kind
from symfit_dsl.data.table import Table, as_table
from symfit_dsl.errors import OptionError, SymfitError
from symfit_dsl.estimate.options import Options
from symfit_dsl.estimate.sample import prepare
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.estimate.solve import solve
from symfit_dsl.language.formula import parse
from symfit_dsl.language.syntax import PI_NAMES, Dot
from symfit_dsl.limits import DEFAULT_LIMITS, Limits
from symfit_dsl.terms.fitted import FittedTerm

_KINDS: dict[str, Kind] = {"t": "number", "y": "number"}
_EXAMPLES = 'as in "poly(t,2)", "spline(t, knots=3)" or "smooth(t)"'


def check_inner(inner: object) -> None:
    if not isinstance(inner, str) or not inner.strip() or "~" in inner:
        raise OptionError(f"inner must be terms in the score t, {_EXAMPLES}, not {inner!r}.")
    formula = parse(f"~ {inner}")
    has_dot = any(isinstance(node, Dot) for node in formula.statements[0].walk())
    if set(formula.names) - set(PI_NAMES) != {"t"} or has_dot or len(formula.statements) > 1:
        raise OptionError(f"inner must be terms in t and no other name, {_EXAMPLES}: {inner!r}.")
    plan = restore_plan(Request(f"y ~ {inner}", ("t", "y"), DEFAULT_LIMITS), _KINDS)
    if any(isinstance(basis.term, FittedTerm) for basis in plan.bases):
        raise OptionError(f"inner must have columns of its own, {_EXAMPLES}, unlike {inner!r}.")
    first, *others = plan.predictors
    is_curve = first.intercept and first.effects and first.offset == 0 and not others
    if not is_curve or plan.sources or plan.depends_on_other_rows:
        raise OptionError(
            f"inner must be a curve in t, {_EXAMPLES}, with no factor, lag, offset, scaling or "
            f"network, and must leave the intercept to the formula: {inner!r}."
        )


@functools.lru_cache(maxsize=256)
def _formula(inner: str, scores: int, responses: int, intercept: bool) -> str:
    tidy = parse(str(parse(f"~ {inner}")))
    cuts = [name.place for name in tidy.statements[0].names() if name.name == "t"]
    starts, ends = [1, *(cut.end for cut in cuts)], [*(cut.start for cut in cuts), None]
    pieces = [tidy.text[start:end] for start, end in zip(starts, ends, strict=True)]
    terms = [f"({name.join(pieces).strip()})" for name in score_names(scores)]
    left = ", ".join(f"y{k + 1}" for k in range(responses))
    return (
        f"{left if responses == 1 else f'[{left}]'} ~ {' + '.join(['0'] * (not intercept) + terms)}"
    )


def _table(scores: Floats, responses: Floats) -> Table:
    columns = dict(zip(score_names(scores.shape[1]), scores.T.copy(), strict=True))
    return as_table(columns | {f"y{k + 1}": each for k, each in enumerate(responses.T.copy())})


class Relation:
    """Arrays have a row for each row of data, and a column for each score or response."""

    def __init__(self, inner: str, intercept: bool, options: Options, limits: Limits) -> None:
        self.inner, self.intercept, self.limits = inner, intercept, limits
        self.options = options._replace(regulariser=None)
        self.signs = (
            (1,) if _is_mirrored(inner) else (1, -1)
        )  # those of a score that are to be tried

    def fit(
        self, scores: Floats, responses: Floats, weights: Floats | None, aliased: str = "drop"
    ) -> Solution:
        text = _formula(self.inner, scores.shape[1], responses.shape[1], self.intercept)
        options = self.options._replace(aliased=aliased)
        return _fitted(text, _table(scores, responses), weights, options, self.limits)


def _fitted(
    text: str, table: Table, weights: Floats | None, options: Options, limits: Limits
) -> Solution:
    request, weighting = Request(text, table.names, limits), "" if weights is None else "weights"
    return solve(*prepare(request, table, weighting, weights, "raise"), options)


@functools.lru_cache(maxsize=64)
def _is_mirrored(inner: str) -> bool:
    """Whether the terms fit as well in -t as in t, which powers and splines do and exp(t) not."""
    t, text = np.sin(np.arange(400.0))[:, None] ** 3, _formula(inner, 1, 1, True)
    y, options = np.exp(t) + 0.1 * np.cos(50 * t), Options(aliased="drop")
    try:
        own, mirrored = (
            _fitted(text, _table(each, y), None, options, DEFAULT_LIMITS).rss[0] for each in (t, -t)
        )
    except SymfitError:
        return False
    return bool(abs(own - mirrored) <= 1e-4 * own)


def values_at(model: Model, solution: Solution, scores: Floats) -> Floats:
    """Of a model in the scores themselves, with the solution's coefficients."""
    rows = model.read(_table(scores, scores[:, :0]))[0]
    return model.means(model.layout.without(solution.dropped), rows, solution.working).T


def slopes(solution: Solution) -> Floats:
    """Of a relation with one score and one response, in its fitted rows."""
    model, (curve,) = solution.model, solution.form.curves
    slope = curve.slope(model.plan.inputs[0].slot)
    found = curve.evaluate([slope], solution.sample.rows, model.state, solution.working)[0]
    return np.where(np.isfinite(found), found, 0.0)

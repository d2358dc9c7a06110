"""Whether a model can reach the same fitted values whichever rows it learned from."""

import sympy

from symfit_dsl.compiler.model import Model
from symfit_dsl.compiler.records import Effect, Family, Quantity
from symfit_dsl.compiler.symbols import symbol, symbols_in
from symfit_dsl.terms.fourier import Fourier
from symfit_dsl.terms.pieces import Piecewise
from symfit_dsl.terms.poly import Polynomial
from symfit_dsl.terms.spline import Spline
from symfit_dsl.terms.transforms import Scale

_KNOWN = (Fourier, Piecewise, Polynomial, Spline)


def span_is_fixed(model: Model) -> bool:
    """Levels aside. A term that is not known here is taken to learn something that matters."""
    plan = model.plan
    if not (plan.scope.transforms or plan.bases or _dates(model)):
        return True
    return not _learns(
        model,
        *(part for response in plan.responses for part in (response.observed, response.mean)),
        *(source.value for source in plan.sources.values()),
        *(predictor.offset for predictor in plan.predictors),
    ) and all(_is_fixed(model, e, p.intercept) for p in plan.predictors for e in p.effects)


def _dates(model: Model) -> set[sympy.Symbol]:
    """Their days count from the first fitted one, which is learned."""
    return {symbol("v", each.slot) for each in model.plan.variables if each.kind == "date"}


def _learns(model: Model, *values: sympy.Expr) -> bool:
    return bool(symbols_in("s", *values)) or not _dates(model).isdisjoint(symbols_in("v", *values))


def _is_fixed(model: Model, effect: Effect, has_constant: bool) -> bool:
    """A main effect beside the constant may also be shifted and rescaled."""
    may_shift = has_constant and len(effect.atoms) == 1
    for atom in effect.atoms:
        if isinstance(atom, Quantity) and _learns(model, atom.value):
            return may_shift and (atom.value in _dates(model) or _is_scaled(model, atom.value))
        if not isinstance(atom, Family):
            continue
        term = model.plan.bases[atom.learner].term
        if isinstance(term, Polynomial) and _dates(model).issuperset(term.inputs):
            return may_shift
        if _learns(model, *term.inputs) or not isinstance(term, _KNOWN):
            return False
        if isinstance(term, Spline | Piecewise):
            ends_matter = isinstance(term, Spline) and term.natural and not term.ends
            return may_shift and term.knots.places is not None and not ends_matter
        if model.learned.shapes[atom.learner]:
            return may_shift
    return True


def _is_scaled(model: Model, value: sympy.Expr) -> bool:
    return any(
        [value] == term.columns(term.inputs[0], symbol("s", slot), symbol("s", slot + 1))
        for term, _, slot in model.plan.scope.transforms
        if isinstance(term, Scale) and slot is not None and not _learns(model, *term.inputs)
    )

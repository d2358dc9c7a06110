"""Fit a model from one formula string, and get it back as an equation."""

import importlib
from typing import TYPE_CHECKING

from symfit_dsl.errors import (
    ConvergenceError,
    DataError,
    ExportError,
    ExtrapolationWarning,
    FormulaError,
    IdentifiabilityError,
    LimitError,
    MissingExtraError,
    OptionError,
    SymfitError,
)

__version__ = "0.2.0"

# These load on first use, so that the command line can show its help without SymPy and SciPy.
_LAZY = {
    "analysis.bias": ("debias", "nonlinear_bias"),
    "compiler.model": ("Model", "design_matrix", "model"),
    "estimate.regularised.methods": ("PCR", "PLS", "Lasso", "Ridge"),
    "fitting": ("compare", "fit", "load"),
    "groups": ("Groups", "fit_groups"),
    "language.formula": ("Formula", "parse"),
    "limits": ("Limits",),
    "maps.mapping": ("nonlinear_map",),
    "maps.result": ("Map",),
    "result": ("Fit",),
    "searching.entrance": ("search",),
    "terms.base": ("Term", "Transform", "register_term"),
    "terms.user_functions": ("register_function",),
    "validation": ("Validation", "cross_validate"),
}

if TYPE_CHECKING:
    from symfit_dsl.analysis.bias import debias, nonlinear_bias
    from symfit_dsl.compiler.model import Model, design_matrix, model
    from symfit_dsl.estimate.regularised.methods import PCR, PLS, Lasso, Ridge
    from symfit_dsl.fitting import compare, fit, load
    from symfit_dsl.groups import Groups, fit_groups
    from symfit_dsl.language.formula import Formula, parse
    from symfit_dsl.limits import Limits
    from symfit_dsl.maps.mapping import nonlinear_map
    from symfit_dsl.maps.result import Map
    from symfit_dsl.result import Fit
    from symfit_dsl.searching.entrance import search
    from symfit_dsl.terms.base import Term, Transform, register_term
    from symfit_dsl.terms.user_functions import register_function
    from symfit_dsl.validation import Validation, cross_validate
else:

    def __getattr__(name: str) -> object:
        for module, names in _LAZY.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"{__name__}.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


__all__ = [
    "PCR",
    "PLS",
    "ConvergenceError",
    "DataError",
    "ExportError",
    "ExtrapolationWarning",
    "Fit",
    "Formula",
    "FormulaError",
    "Groups",
    "IdentifiabilityError",
    "Lasso",
    "LimitError",
    "Limits",
    "Map",
    "MissingExtraError",
    "Model",
    "OptionError",
    "Ridge",
    "SymfitError",
    "Term",
    "Transform",
    "Validation",
    "compare",
    "cross_validate",
    "debias",
    "design_matrix",
    "fit",
    "fit_groups",
    "load",
    "model",
    "nonlinear_bias",
    "nonlinear_map",
    "parse",
    "register_function",
    "register_term",
    "search",
]

"""The fitted equation as source text in other languages.

`routine` says what is computed, `lowering` turns its SymPy into the operations of `tree`, `sharing`
cuts those into statements, and a subclass of `printer.Language` writes them.
"""

import re
from typing import Any

from symfit_dsl.compiler.model import Model
from symfit_dsl.errors import ExportError, OptionError, one_of, suggest
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.export.code.arrays import Matlab, R
from symfit_dsl.export.code.braces import C, JavaScript
from symfit_dsl.export.code.excel import Excel
from symfit_dsl.export.code.fortran import Fortran
from symfit_dsl.export.code.inverse import inverted
from symfit_dsl.export.code.julia import Julia
from symfit_dsl.export.code.latex import Latex
from symfit_dsl.export.code.python import Python
from symfit_dsl.export.code.routine import Routine, arguments_of
from symfit_dsl.export.code.sql.dialects import DIALECTS
from symfit_dsl.export.equation import OPTIONS, equation, gradient

TARGETS: dict[str, type[Any]] = {
    "latex": Latex,
    "python": Python,
    "c": C,
    "javascript": JavaScript,
    "r": R,
    "julia": Julia,
    "matlab": Matlab,
    "fortran": Fortran,
    "excel": Excel,
    "sql": DIALECTS["ansi"],
}


def export(
    solution: Solution,
    target: str,
    name: str = "predict",
    *,
    what: str = "predict",
    solve_for: str | None = None,
    dialect: str | None = None,
    **options: Any,
) -> str:
    """`what` is "predict", "gradient" or "inverse", and `options` are those of `equation`."""
    language = _get_language(target, dialect)
    _check(name, one_of(what, "what", ("predict", "gradient", "inverse")), solve_for, options)
    equations = _listed((gradient if what == "gradient" else equation)(solution, **options))
    if not equations:
        raise ExportError("A gradient needs a continuous input, and the model has none.")
    used = {symbol.name for each in equations for symbol in each.rhs.free_symbols}
    arguments = arguments_of(solution.model, without=set(options.get("at") or ()) - used)
    notes = str(solution.model.formula).splitlines()
    if given := [f"{key}={value!r}" for key, value in options.items() if value is not None]:
        notes.append(f"With {', '.join(given)}.")
    routine = Routine(name, arguments, equations, notes)
    if what == "inverse":
        options.pop("digits", None)
        routine = inverted(routine, _listed(equation(solution, **options)), solve_for)
    return str(language(routine).source())


def source_of(
    model: Model, equations: list[Any], target: str, name: str, dialect: str | None = None
) -> str:
    """Any equations in a model's variables."""
    language = _get_language(target, dialect)
    _check(name, "predict", None, {})
    notes = str(model.formula).splitlines()
    return str(language(Routine(name, arguments_of(model, ()), equations, notes)).source())


def _get_language(target: str, dialect: str | None) -> type[Any]:
    language = TARGETS[one_of(target, "target", TARGETS)]
    if dialect is None:
        return language
    if target != "sql":
        raise OptionError(f"dialect={dialect!r} needs the target 'sql', not {target!r}.")
    return DIALECTS[one_of(dialect, "dialect", DIALECTS)]


def _listed(equations: Any) -> list[Any]:
    return equations if isinstance(equations, list) else [equations]


def _check(name: str, what: str, solve_for: str | None, options: dict[str, Any]) -> None:
    if not isinstance(name, str) or not re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,49}", name):
        raise OptionError(
            f"name must be an ASCII letter, then up to 49 letters, digits or _, not {name!r}."
        )
    if solve_for is not None and what != "inverse":
        raise OptionError('solve_for needs what="inverse".')
    known = ["what", "solve_for", "dialect", *OPTIONS]
    for option in options.keys() - known:
        raise OptionError(f"export has no option {option!r}. {suggest(option, known, 'options')}")

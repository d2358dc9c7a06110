"""What a fit says of itself, as text for a terminal and as HTML for a notebook."""

import html
import itertools
import math
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

from symfit_dsl.analysis import figures
from symfit_dsl.analysis.anova import joint_test
from symfit_dsl.analysis.checks import check
from symfit_dsl.analysis.distributions import reference_df
from symfit_dsl.analysis.implicit_intercept import find_constant_coefficients
from symfit_dsl.analysis.inference import coefficient_table
from symfit_dsl.analysis.selection import describe_selection, has_valid_tests
from symfit_dsl.analysis.smooths import smooths
from symfit_dsl.compiler.fitted import function_columns
from symfit_dsl.compiler.records import Predictor
from symfit_dsl.errors import listed
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.export.reading import brief_equations, needed_digits
from symfit_dsl.named import cell, html_table, html_text, text_table
from symfit_dsl.terms.factor import level_name

_WIDTH = 100
_TYPESET_TERMS_IN_A_LINE = 5
_POST_SELECTION = (
    "none, since the same rows selected {}. Any standard errors and intervals are post-selection: "
    "conditional on that selection, and too narrow. For valid tests, fit this model to new rows."
)


class Summary:
    def __init__(self, solution: Solution) -> None:
        self._solution = solution
        self._title = _title(solution)
        self._formula = textwrap.shorten(str(solution.model.formula), 2000, placeholder=" ...")
        self._tables = [
            table for table in (_coefficients(solution), _smooths(solution)) if table[1]
        ]
        self._sections = [list(_figures(solution)), list(_roles(solution)), list(_notes(solution))]

    def __str__(self) -> str:
        equations = map(_wrapped, brief_equations(self._solution, typeset=False))
        blocks = [
            f"{self._title}\n{self._formula}",
            "\n".join(equations),
            *(text_table(*table) for table in self._tables),
        ]
        indent = max(len(label) for section in self._sections for label, _ in section) + 2
        for section in filter(None, self._sections):
            lines = (
                textwrap.fill(
                    text, _WIDTH, initial_indent=label.ljust(indent), subsequent_indent=" " * indent
                )
                for label, text in section
            )
            blocks.append("\n".join(lines))
        return "\n\n".join(blocks)

    __repr__ = __str__

    def __contains__(self, text: str) -> bool:
        return text in str(self)

    def _repr_html_(self) -> str:
        lines = []
        for left, first, *rest in brief_equations(self._solution, typeset=True):
            terms = [
                rf"\\ &\quad {t}" if (i + 1) % _TYPESET_TERMS_IN_A_LINE == 0 else t
                for i, t in enumerate(rest)
            ]
            lines.append(" ".join([left, "&" + first, *terms]))
        typeset = html.escape(r"\begin{aligned}" + r" \\ ".join(lines) + r"\end{aligned}")
        tables = "".join(html_table(*table) for table in self._tables)
        left = 'style="text-align:left"'
        facts = "".join(
            f"<tr><th {left}>{html_text(label)}</th><td {left}>{html_text(text)}</td></tr>"
            for section in self._sections
            for label, text in section
        )
        return (
            f"<div><p><b>{self._title}</b><br><code>{html_text(self._formula)}</code></p>"
            f"<p>$${typeset}$$</p>{tables}"
            f"<table>{facts}</table></div>"
        )


def _wrapped(parts: list[str]) -> str:
    """An equation, broken only between its terms."""
    lines = [f"  {parts[0]} {parts[1]}"]
    for part in parts[2:]:
        if len(lines[-1]) + len(part) >= _WIDTH:
            lines.append(" " * (len(parts[0]) + 2))
        lines[-1] += f" {part}"
    return "\n".join(lines)


def _title(solution: Solution) -> str:
    kind, options = "linear" if solution.model.is_linear else "nonlinear", solution.options
    if options.regulariser or solution.model.layout.has_functions:
        return f"Fit by {solution.estimator}"
    if solution.estimator:
        return (
            f"{kind.capitalize()} fit by {solution.estimator}"
            + " (approximate)" * solution.estimator.startswith("orthogonal")
        )
    if options.loss != "squared":
        return f"Robust {kind} fit, with the {options.loss} loss"
    title = f"{'weighted ' * bool(options.weighting)}{kind} least squares".capitalize()
    if solution.penalty is not None:
        return f"{title}, with penalties by {(options.criterion or 'reml').upper()}"
    return title


def _p(value: float) -> str:
    return "<1e-16" if value < 1e-16 else cell(value, 3)


def _coefficients(solution: Solution) -> tuple[list[str], list[list[Any]]]:
    statistic = "z" if solution.options.known_sigma else "t"
    rows = [
        [
            name,
            cell(value, digits := needed_digits(value, error)),
            cell(error, 4),
            cell(ratio, 4),
            _p(p),
            cell(low, digits),
            cell(high, digits),
        ]
        for name, value, error, ratio, p, low, high in zip(
            *coefficient_table(solution, 0.95).values(), strict=True
        )
    ]
    if solution.penalty is not None or solution.model.layout.has_functions:
        hidden = solution.model.layout.penalised | function_columns(solution.model)
        rows = list(itertools.compress(rows, ~hidden))
    header = ["", "Estimate", "Std. error", statistic, "p", "2.5%", "97.5%"]
    if has_valid_tests(solution):
        return header, rows
    # Show only the statistics that the fit has, and only the columns that a regulariser kept.
    has = [any(row[j] != "NaN" for row in rows) for j in range(len(header))]
    kept = (
        list(itertools.compress(row, has)) for row in rows if row[1] != "0" or solution.has_tests
    )
    return list(itertools.compress(header, has)), list(kept)


def _smooths(solution: Solution) -> tuple[list[str], list[list[Any]]]:
    rows = [
        [name, cell(edf, 4), cell(df, 4), cell(statistic, 4), _p(p)]
        for name, (edf, df, statistic, p) in smooths(solution).items()
    ]
    return ["", "Effective df", "Tested df", "F", "p"], rows


def _figures(solution: Solution) -> Iterator[tuple[str, str]]:
    sample, options, responses = solution.sample, solution.options, solution.model.responses
    left_out = sample.height - sample.count
    reason = "for missing values" + " or a weight of 0" * (options.weighting == "weights")
    yield "Rows", f"{sample.count:,} fitted" + f", {left_out:,} left out {reason}" * bool(left_out)
    sigma, r2, adjusted = (
        figures.sigma(solution),
        figures.r2(solution),
        figures.adjusted_r2(solution),
    )
    is_counted = len(responses) == 1 and solution.shares is None and not options.regulariser
    for i, name in enumerate(responses):
        of, df = (
            f" of {name}" * (len(responses) > 1),
            f"{solution.df[i]:,.10g}" if is_counted else f"{solution.df[i]:,.1f}",
        )
        if options.known_sigma:
            yield (
                f"Chi-squared{of}",
                f"{cell(solution.rss[i])} on {df} degrees of freedom, {cell(sigma[i] ** 2, 4)} "
                "reduced",
            )
        else:
            label = "Residual SD" if options.loss == "squared" else "Robust scale"
            yield f"{label}{of}", f"{cell(sigma[i])} on {df} degrees of freedom"
        about = " (about zero, as there is no intercept)" * (not figures.has_intercept(solution))
        yield f"R-squared{of}", f"{cell(r2[i])}, adjusted {cell(adjusted[i])}{about}"
    if solution.model.plan.roles.is_terms and is_counted and 1 < solution.rank < 1000:
        yield from _describe_overall_test(solution)
    if solution.is_likelihood:
        aic, bic = (cell(figures.information(solution, bayesian)) for bayesian in (False, True))
        yield "Log-likelihood", f"{cell(figures.log_likelihood(solution))}, AIC {aic}, BIC {bic}"
    if options.weighting:
        yield options.weighting.capitalize(), options.weighted_by or "given for each row"
    if options.noise:
        yield (
            "Input noise",
            listed(f"{name}: {size or 'by row'}" for name, size in options.noise.items()),
        )
    if options.cov != "classic":
        yield "Errors", f"{options.cov}, which allow for unequal variances"
    # An older file has a "P-values" note, which says that they are merely too small.
    yield from (note for note in solution.notes if note[0] != "P-values")
    if selected := describe_selection(solution):
        yield "P-values", _POST_SELECTION.format(selected)


def _describe_overall_test(solution: Solution) -> Iterator[tuple[str, str]]:
    """Yield the F test of all terms against the constant, or zero if no term spans the constant."""
    layout = solution.model.layout
    slopes = np.array([bool(column.atoms) for column in layout.columns])
    constant = find_constant_coefficients(solution, layout.written[0])
    test = joint_test(solution, slopes, np.zeros_like(slopes), constant, solution.variance[0])
    if not figures.has_intercept(solution) and constant.any() and test.sum_sq >= 0:
        centered_r2 = test.sum_sq / ((test.sum_sq + solution.rss[0]) or math.nan)
        yield "", f"{cell(centered_r2)} about the mean"
    if has_valid_tests(solution):
        yield (
            "F",
            f"{cell(test.F, 4)} on {test.df} and {reference_df(solution):,.10g} degrees of "
            f"freedom, p {_p(test.p)}",
        )


def _roles(solution: Solution) -> Iterator[tuple[str, str]]:
    model = solution.model
    plan = model.plan
    yield "Response" + "s" * (len(model.responses) > 1), listed(model.responses, 20)
    described = []
    for variable, seen in model.seen:
        detail = f"levels {listed(map(level_name, seen.levels), 6)}" if seen.levels else seen.span()
        detail = "true or false" if variable.kind == "boolean" else detail
        described.append(f"{variable.name} ({detail}{_counted_from(seen.origin)})")
    if described:
        yield "Variables", listed(described, 20)
    if not plan.roles.is_terms:
        yield "Parameters", listed(map(_parameter, plan.predictors), 40)
    if solution.details.get("nested"):
        for i, definition in enumerate(plan.roles.definitions.values()):
            yield "Defined" * (not i), str(definition)
    elif plan.roles.definitions:
        yield "Defined", listed(plan.roles.definitions.values(), 20)
    layout = model.layout
    bases = {i for column in layout.columns for i, _ in column.modes}
    smoothed = {layout.families[state] for i in bases for state in layout.states[i].values()}
    for name, knots in model.knots.items():
        if not name.startswith(tuple(smoothed)):
            yield "Knots", f"{name}: {listed(map(cell, knots), 12)}"


def _counted_from(origin: np.datetime64 | None) -> str:
    return "" if origin is None else f", in days since {np.datetime_as_string(origin, 'auto')}"


def _parameter(predictor: Predictor) -> str:
    low, high = predictor.bounds
    if not predictor.is_plain:
        return f"{predictor.name} (modelled)"
    return f"{low:g} <= " * (low > -math.inf) + predictor.name + f" <= {high:g}" * (high < math.inf)


def _notes(solution: Solution) -> Iterator[tuple[str, str]]:
    findings = check(solution)
    for finding in findings:
        if finding.serious:
            yield "Warning", f"{finding.code}: {finding.message}"
    if minor := [finding.code for finding in findings if not finding.serious]:
        yield "See check()", listed(minor)

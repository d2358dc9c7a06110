"""What each command has to say, as plain values."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from symfit_dsl.cli.failures import with_flags
from symfit_dsl.cli.formats import records
from symfit_dsl.data.files.grid import FileTable
from symfit_dsl.errors import OptionError
from symfit_dsl.groups import Groups
from symfit_dsl.named import Table
from symfit_dsl.result import Fit

_FIGURES = ("n", "edf", "df_resid", "rss", "sigma", "r2", "adj_r2", "loglik", "aic", "bic")
_WIDTH = 100


def fit_report(fit: Fit, level: float) -> dict[str, Any]:
    return {
        "formula": str(fit.formula),
        **{figure: getattr(fit, figure) for figure in _FIGURES},
        "level": level,
        "coefficients": records(fit.table(level)),
    }


def groups_report(groups: Groups, by: Sequence[str], level: float) -> list[dict[str, Any]]:
    failed = groups.failed
    return [
        {
            "group": dict(zip(by, key if len(by) > 1 else [key], strict=True)),
            **({"failed": failed[key]} if key in failed else fit_report(groups[key], level)),
        }
        for key in groups
    ]


def predictions(
    fit: Fit, interval: str | None, level: float, options: dict[str, Any], table: FileTable
) -> Table:
    """The file's own columns, then the predictions and their intervals."""
    options = dict(options)
    scatter = {name: options.pop(name) for name in ("weights", "sigma") if name in options}
    if scatter and interval != "prediction":
        raise OptionError("--weights and --sigma need --interval prediction.")
    if interval and options.keys() & {"noise", "back"}:
        raise OptionError("Intervals are of plain predictions, without --noise or --back.")
    results = {"predicted": fit.predict(table, **options)}
    if interval:
        outside = "nan" if options.get("outside") == "nan" else "allow"  # one warning is enough
        ends = fit.interval(table, interval, level, outside=outside, **scatter)
        results.update(zip(("low", "high"), ends, strict=True))
    columns = [(name, table.cells(i).to_pylist()) for i, name in enumerate(table.names)]
    responses = fit.model.responses
    for position, response in enumerate(responses):
        for name, values in results.items():
            label = f"{name}({response})" if len(responses) > 1 else name
            columns.append((label, np.reshape(values, (-1, len(responses)))[:, position]))
    return Table.of(columns)


def findings_report(findings: Sequence[Any]) -> list[dict[str, Any]]:
    return [
        {"code": each.code, "serious": each.serious, "message": with_flags(each.message)}
        for each in findings
    ]


def findings_text(findings: Sequence[Any]) -> str:
    paragraphs = [
        textwrap.fill(
            f"{each.code}{' (serious)' * each.serious}: {with_flags(each.message)}",
            _WIDTH,
            subsequent_indent="  ",
            break_on_hyphens=False,
        )
        for each in findings
    ]
    return "\n".join(paragraphs) or "The checks found nothing."

"""The commands. Their docstrings are their help."""

import functools
import os
import re
import sys
from collections.abc import Sequence
from typing import Any

import click

import symfit_dsl as sf
from symfit_dsl.cli import formats, mapping, options, streams
from symfit_dsl.cli.failures import Exit, warn, with_flags
from symfit_dsl.cli.search import search
from symfit_dsl.cli.streams import STANDARD

_GROUP = "{}"
_UNSAFE = re.compile(r"[^\w .-]|(?<!\w)\.")  # in a file's name
_EXITS = """\b
Exit codes:
  0  done               4  bad data or file     7  an extra is not installed
  2  bad option         5  no fit was found     8  check found something serious
  3  bad formula        6  cannot be exported
"""


@click.group(context_settings={"help_option_names": ["-h", "--help"]}, epilog=_EXITS)
@click.version_option(sf.__version__)
def commands() -> None:
    """Fit a model from one formula string, and get it back as an equation.

    Data files are CSV, TSV, space-separated text, xlsx or Parquet. In place of any file, - is
    standard input or output.
    """


commands.add_command(mapping.map_command)
commands.add_command(search)


@commands.command()
@click.argument("formula")
@click.argument("file")
@click.option("--by", metavar="COLUMN", multiple=True, help="Fit each group. Repeat for more.")
@click.option("--save", metavar="PATH", help="Save the model. With --by, {} is the group.")
@options.include_data
@click.option("--plot", metavar="PATH", help="Draw to a .png, .svg or .pdf file; {} likewise.")
@click.option(
    "--plot-kind",
    metavar="KIND",
    default="auto",
    help="curve, effects, contour, residuals, profile, or a method's own, such as scores.",
)
@options.as_json
@click.option("--csv", "as_csv", is_flag=True, help="Write the table of coefficients as CSV.")
@options.level
@options.output
@options.fitting
def fit(
    formula: str,
    file: str,
    by: tuple[str, ...],
    save: str | None,
    include_data: bool,
    plot: str | None,
    plot_kind: str,
    as_json: bool,
    as_csv: bool,
    level: float,
    output: str,
    **fitting: Any,
) -> None:
    """Fit FORMULA to the data in FILE, and print a summary.

    \b
      symfit-dsl fit "y ~ poly(T,2) + batch" runs.csv --save model.json
      symfit-dsl fit "rate = Vmax*conc/(Km + conc)" assay.xlsx --by enzyme
    """
    if include_data and not save:
        raise click.UsageError("--include-data needs --save.")
    if as_json and as_csv:
        raise click.UsageError("Choose one of --json and --csv.")
    if level != options.LEVEL and not (as_json or (as_csv and not by)):
        raise click.UsageError("--level needs --json or, without --by, --csv.")
    for flag, path in (("--save", save), ("--plot", plot)):
        if by and path and _GROUP not in path:
            stem, suffix = os.path.splitext("fit.json" if path == STANDARD else path)
            raise click.UsageError(
                f"With --by, put {_GROUP} for the group in the path: {flag} {stem}-{_GROUP}{suffix}"
            )
    reporting = not save == output == STANDARD
    streams.check_paths([file], [output] if by else [output if reporting else None, save, plot])
    extension = formats.picture_format(plot) if plot else ""
    from symfit_dsl.cli import reports

    has_summary = reporting and not (as_json or as_csv or by)
    result = _fitted(formula, file, by, fitting, has_summary)
    if as_json:
        report = formats.json_text(
            reports.groups_report(result, by, level) if by else reports.fit_report(result, level)
        )
    elif as_csv:
        report = formats.csv_text(result.table() if by else result.table(level))
    else:
        report = str(result) if by else with_flags(str(result.summary()))
    fits = (result.fits() if by else [(None, result)]) if save or plot else []
    files = [(each, _path_for(key, save), _path_for(key, plot)) for key, each in fits]
    if by:
        streams.check_paths([file], [output, *(path for _, *paths in files for path in paths)])
    if reporting:
        streams.write(output, report)
    for each, model_path, plot_path in files:
        if model_path:
            streams.write(model_path, streams.saved(each, include_data=include_data))
        if plot_path:
            streams.write(plot_path, formats.picture(each, plot_kind, extension))
    if by and result.failed:
        for key, reason in result.failed.items():
            warn(f"The group {key!r} has no fit. {reason}")
        sys.exit(Exit.NO_FIT)


def _fitted(
    formula: str, file: str, by: Sequence[str], fitting: dict[str, Any], has_summary: bool = False
) -> Any:
    from symfit_dsl.data.table import Hints

    table = streams.read_data(file, Hints(by, sf.parse(formula), factors=by))
    fitting, columns = options.given(fitting), by[0] if len(by) == 1 else by
    result = (
        sf.fit_groups(formula, table, columns, **fitting)
        if by
        else sf.fit(formula, table, **fitting)
    )
    if not has_summary:
        streams.print_read_notes(table)
    return result


def _path_for(key: Any, path: str | None) -> str | None:
    """Labels come from the data, so they are escaped: none may lead to another folder."""
    if key is None or path is None:
        return path
    labels = key if isinstance(key, tuple) else [key]
    escaped = (_UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", str(each)) for each in labels)
    return path.replace(_GROUP, ",".join(escaped))


@commands.command()
@click.argument("model")
@click.argument("file")
@click.option(
    "--interval",
    type=click.Choice(["confidence", "prediction"]),
    help="Add the ends of an interval for the mean, or for a new reading.",
)
@options.level
@options.weighting
@click.option(
    "--outside", metavar="RULE", help="Beyond the fitted ranges: warn, raise, nan, allow."
)
@options.corrections
@options.as_json
@options.output
def predict(
    model: str,
    file: str,
    interval: str | None,
    level: float,
    as_json: bool,
    output: str,
    **predicting: Any,
) -> None:
    """Add a saved MODEL's predictions to the rows of FILE, as CSV.

    \b
      symfit-dsl predict model.json new.csv --interval prediction -o scored.csv
    """
    if output.lower().endswith((".xlsx", ".xls", ".parquet")):
        raise click.UsageError("Predictions are written as CSV, or with --json as JSON.")
    streams.check_paths([model, file], [output])
    from symfit_dsl.cli import reports
    from symfit_dsl.data.table import Hints

    fit = streams.read_model(model)
    table = streams.read_data(file, Hints(fit.model.plan.roles.columns, seen=fit.model.seen))
    given = options.given(predicting)
    score = functools.partial(reports.predictions, fit, interval, level, given)
    if isinstance(fit, sf.Map):
        given = options.given(predicting | {"interval": interval})
        score = functools.partial(mapping.placed, fit, predicting=given)
    parts = streams.scored_parts(table, fit.model, score)
    streams.write_parts(output, (formats.json_parts if as_json else formats.csv_parts)(parts))
    streams.print_read_notes(table)


@commands.command()
@click.argument("model")
@click.argument("target")
@click.option("--name", help="Name of the function.")
@click.option("--what", metavar="KIND", help="predict (default), gradient or inverse.")
@click.option("--dialect", help="For sql: ansi (default), mysql, sqlserver or bigquery.")
@click.option("--solve-for", metavar="INPUT", help="The input that an inverse gives.")
@click.option(
    "--at",
    metavar="NAME=LEVEL",
    multiple=True,
    callback=options.levels_by_name,
    help="Fix a factor. Repeat for more.",
)
@click.option(
    "--expand", is_flag=True, default=None, help="Plain powers, even if they lose digits."
)
@click.option("--digits", type=int, help="Round the numbers, for reading.")
@click.option("--tolerance", type=float, help="Write local() as a spline, to within this.")
@options.corrections
@options.output
def export(model: str, target: str, output: str, **exporting: Any) -> None:
    """Write a saved MODEL as code that needs nothing from this library.

    TARGET is latex, python, c, javascript, r, julia, matlab, fortran, excel or sql.

    \b
      symfit-dsl export model.json c --name flow -o flow.c
    """
    streams.check_paths([model], [output])
    streams.write(output, streams.read_model(model).export(target, **options.given(exporting)))


@commands.command()
@click.argument("subject", metavar="FORMULA|MODEL")
@click.argument("file", required=False)
@options.as_json
@options.output
@options.fitting
def check(subject: str, file: str | None, as_json: bool, output: str, **fitting: Any) -> None:
    """Look for faults in a fit of FORMULA to FILE, or in a saved MODEL.

    \b
      symfit-dsl check "y ~ poly(x,6)" runs.csv
      symfit-dsl check model.json
    """
    is_formula = re.search(".[~=]", subject) and not os.path.exists(subject)
    if file is None and (is_formula or options.given(fitting)):
        raise click.UsageError("A formula and the options of a fit need a FILE of data.")
    streams.check_paths([file or subject], [output])
    from symfit_dsl.cli import reports

    checked = _fitted(subject, file, (), fitting) if file else streams.read_model(subject)
    if isinstance(checked, sf.Map):
        raise click.UsageError("check is for a fit, and this is a map.")
    findings = checked.check()
    if as_json:
        streams.write(output, formats.json_text(reports.findings_report(findings)))
    else:
        streams.write(output, reports.findings_text(findings))
    if any(finding.serious for finding in findings):
        sys.exit(Exit.SERIOUS_FINDING)

"""The `search` command. Its docstring is its help."""

from fractions import Fraction
from typing import Any

import click

import symfit_dsl as sf
from symfit_dsl.cli import formats, options, streams
from symfit_dsl.cli.failures import with_flags
from symfit_dsl.cli.streams import STANDARD


def _exponents(_context: Any, _option: Any, text: str | None) -> list[float] | None:
    if text is None:
        return None
    try:
        return [float(each if "/" not in each else Fraction(each)) for each in text.split(",")]
    except (ValueError, ArithmeticError):
        raise click.BadParameter(f"{text!r} is not a list of numbers, as in -1,1/2,1,2.") from None


def _lags(_context: Any, _option: Any, text: str | None) -> int | list[int] | None:
    if text is None:
        return None
    try:
        return [int(each) for each in text.split(",") if each] if "," in text else int(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a count, or a list such as 1,12.") from None


@click.command()
@click.argument("formula")
@click.argument("file")
@click.option("--exponents", metavar="LIST", callback=_exponents, help="As in -1,0.5,1,2.")
@click.option("--max-factors", type=int, help="The most inputs in one product.")
@click.option("--max-terms", type=int, help="The most terms to choose.")
@click.option(
    "--lags",
    metavar="COUNT",
    callback=_lags,
    help="Offer so many earlier values of each input and the response, or a list, as in 1,12.",
)
@click.option("--by", metavar="COLUMN", multiple=True, help="Take the lags within these groups.")
@click.option("--keep", metavar="TERMS", multiple=True, help="Terms that every model has.")
@click.option("--hierarchy", is_flag=True, help="Keep each term's marginal terms.")
@click.option("--criterion", type=click.Choice(["bic", "aic", "press"]), help="By default, bic.")
@click.option("--validation", metavar="FILE", help="Judge by the error on these rows instead.")
@click.option("--method", metavar="NAME", help="stepwise (default) or gmdh.")
@options.weighting
@click.option("--cov", metavar="NAME", help="classic, or HC0 to HC3 for unequal variances.")
@click.option("--missing", metavar="RULE", help="drop incomplete rows (default), or raise.")
@click.option("--save", metavar="PATH", help="Save the model.")
@options.include_data
@click.option("--plot", metavar="PATH", help="Draw to a .png, .svg or .pdf file.")
@click.option("--plot-kind", metavar="KIND", default="path", help="path (default), or as for fit.")
@options.as_json
@click.option("--csv", "as_csv", is_flag=True, help="Write the table of coefficients as CSV.")
@options.level
@options.output
def search(
    formula: str,
    file: str,
    validation: str | None,
    save: str | None,
    include_data: bool,
    plot: str | None,
    plot_kind: str,
    as_json: bool,
    as_csv: bool,
    level: float,
    output: str,
    **searching: Any,
) -> None:
    """Find a formula in the inputs that FORMULA lists, and print its path and summary.

    \b
      symfit-dsl search "P ~ n + T + V" gas.csv --exponents=-1,1 --max-factors 3
      symfit-dsl search "flow ~ rain" river.csv --lags 3 --save model.json
    """
    if include_data and not save:
        raise click.UsageError("--include-data needs --save.")
    if as_json and as_csv:
        raise click.UsageError("Choose one of --json and --csv.")
    if level != options.LEVEL and not (as_json or as_csv):
        raise click.UsageError("--level needs --json or --csv.")
    if plot_kind != "path" and not plot:
        raise click.UsageError("--plot-kind needs --plot.")
    if validation and searching["criterion"]:
        raise click.UsageError("Choose one of --criterion and --validation.")
    reporting = not save == output == STANDARD
    sources = [file, *filter(None, [validation])]
    streams.check_paths(sources, [output if reporting else None, save, plot])
    extension = formats.picture_format(plot) if plot else ""
    from symfit_dsl.cli import reports
    from symfit_dsl.data.table import Hints

    hints = Hints(searching["by"], sf.parse(formula), factors=searching["by"])
    if validation:
        searching["criterion"] = streams.read_data(validation, hints)
    table = streams.read_data(file, hints)
    fit = sf.search(formula, table, **options.given(searching))
    if as_json or as_csv or not reporting:
        streams.print_read_notes(table)
    if validation:
        streams.print_read_notes(searching["criterion"], "Validation data")
    if as_json:
        report = formats.json_text(
            reports.fit_report(fit, level) | {"path": formats.records(fit.path)}
        )
    elif as_csv:
        report = formats.csv_text(fit.table(level))
    else:
        report = f"{fit.path}\n\n{with_flags(str(fit.summary()))}"
    # All is made before anything is written, so that a refusal leaves no file behind.
    files = [(save, streams.saved(fit, include_data=include_data))] if save else []
    if plot:
        files.append((plot, formats.picture(fit, plot_kind, extension)))
    for path, content in [(output, report)] * reporting + files:
        streams.write(path, content)

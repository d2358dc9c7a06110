"""The `map` command, and what `predict` does with a saved map."""

import sys
from collections.abc import Iterable
from typing import Any

import click

import symfit_dsl as sf
from symfit_dsl.cli import formats, options, streams
from symfit_dsl.cli.streams import STANDARD


@click.command("map")
@click.argument("formula", required=False)
@click.argument("file", required=False)
@click.option("--distances", metavar="FILE", help="A square table, in place of FORMULA and FILE.")
@click.option("--dims", type=int, help="Dimensions of the map; 2 by default.")
@click.option("--no-scale", is_flag=True, help="Measure distance in the columns' own units.")
@click.option("--landmarks", type=int, help="The most rows that are moved together.")
@click.option("--missing", metavar="RULE", help="drop incomplete rows (default), or raise.")
@click.option("--save", metavar="PATH", help="Save the network, for predict and export.")
@click.option("--plot", metavar="PATH", help="Draw to a .png, .svg or .pdf file.")
@click.option("--plot-kind", type=click.Choice(["map", "shepard"]), default="map")
@click.option("--color", metavar="COLUMN", help="Colour the points by this. `.` leaves it out.")
@click.option("--labels", metavar="COLUMN", help="Label the points by this. `.` leaves it out.")
@options.as_json
@options.output
def map_command(
    formula: str | None,
    file: str | None,
    distances: str | None,
    no_scale: bool,
    save: str | None,
    plot: str | None,
    plot_kind: str,
    color: str | None,
    labels: str | None,
    as_json: bool,
    output: str,
    **mapping: Any,
) -> None:
    """Add the coordinates of a Sammon map to the rows of FILE, as CSV.

    The stress goes to standard error, unless the output is JSON.

    \b
      symfit-dsl map "~ ." flowers.csv --color species --plot map.png -o mapped.csv
      symfit-dsl map --distances roads.csv
    """
    if (formula is None, file is None) != (distances is not None,) * 2:
        raise click.UsageError("Give a FORMULA and a FILE, or else --distances alone.")
    if (color or labels) and not (plot and plot_kind == "map"):
        raise click.UsageError("--color and --labels need --plot, of the map itself.")
    if plot_kind != "map" and not plot:
        raise click.UsageError("--plot-kind needs --plot.")
    if output.lower().endswith((".xlsx", ".xls", ".parquet")):
        raise click.UsageError("Coordinates are written as CSV, or with --json as JSON.")
    source, reporting = str(file or distances), not save == output == STANDARD
    streams.check_paths([source], [output if reporting else None, save, plot])
    extension = formats.picture_format(plot) if plot else ""
    from symfit_dsl.data.table import Hints
    from symfit_dsl.maps.columns import check_formula

    drawn = {name: column for name, column in (("color", color), ("labels", labels)) if column}
    mapping = options.given(mapping) | {"scale": not no_scale}
    if formula is None:
        table = streams.read_data(source, Hints())
        result = sf.nonlinear_map(distances=table, **mapping)
        columns = [("label", result.labels)]
    else:
        check_formula(formula, sf.Limits())
        table = streams.read_data(source, Hints(list(drawn.values()), sf.parse(formula)))
        for name in drawn.values():
            table.column(name)  # so that a slip is reported as one in an option
        result = sf.nonlinear_map(_leaving_out(formula, drawn.values()), table, **mapping)
        columns = _cells(table)
    streams.print_read_notes(table)
    # All is made before anything is written, so that a refusal leaves no file behind.
    files = [(save, streams.saved(result))] if save else []
    if plot:
        files.append((plot, formats.picture(result, plot_kind, extension, **drawn)))
    rows = _beside(columns, result, result.coordinates)
    if as_json:
        records = formats.records(formats.with_numbers(rows))
        report = formats.json_text({"stress": result.stress, "n": result.n, "rows": records})
    else:
        report = formats.csv_text(rows)
        print(result.summary(network=bool(save)), file=sys.stderr)
    for path, content in [(output, report)] * reporting + files:
        streams.write(path, content)


def _leaving_out(formula: str, columns: Iterable[str]) -> str:
    """The formula, with those columns taken out of each `.`."""
    from symfit_dsl.language.syntax import Dot, quoted_name

    removed = "".join(f" - {quoted_name(name)}" for name in dict.fromkeys(columns))
    nodes = (node for statement in sf.parse(formula).statements for node in statement.walk())
    for at in sorted((node.place.start for node in nodes if isinstance(node, Dot)), reverse=True):
        formula = f"{formula[:at]}(.{removed}){formula[at + 1 :]}" if removed else formula
    return formula


def placed(result: "sf.Map", table: Any, predicting: dict[str, Any]) -> Any:
    """The rows of a file, with their places on a saved map."""
    for name in predicting.keys() - {"outside"}:
        raise click.UsageError(f"--{name} is for a fit, and this is a map.")
    return _beside(_cells(table), result, result.transform(table, **predicting))


def _cells(table: Any) -> list[tuple[str, Any]]:
    return [(name, table.cells(i).to_pylist()) for i, name in enumerate(table.names)]


def _beside(columns: list[tuple[str, Any]], result: "sf.Map", coordinates: Any) -> Any:
    from symfit_dsl.named import Table

    return Table.of([*columns, *zip(result.names, coordinates.T, strict=True)])

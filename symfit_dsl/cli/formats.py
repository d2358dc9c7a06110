"""Results as CSV, JSON and pictures."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import symfit_dsl as sf
from symfit_dsl.extras import require

_HARMLESS = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)?")
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
# Where commas are decimal marks, a spreadsheet also starts a cell after each semicolon.
_FORMULA_START = re.compile(r"(?:^|(?<=;))(?=\s*[-=+@])")


def csv_parts(tables: Callable[[], Iterable[Mapping[str, Any]]]) -> Iterator[str]:
    return (csv_text(table, headed=not number) for number, table in enumerate(tables()))


def json_parts(tables: Callable[[], Iterable[Mapping[str, Any]]]) -> Iterator[str]:
    """One list of records. A first pass finds the columns of text that spell numbers throughout."""
    numbers, opening = set.intersection(*map(_spelt_numbers, tables())), "[\n"
    for table in tables():
        if rows := records(with_numbers(table, numbers)):
            yield opening + json_text(rows)[2:-2]
            opening = ",\n"
    yield "[]\n" if opening == "[\n" else "\n]\n"


def csv_text(columns: Mapping[str, Any], headed: bool = True) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    if headed:
        writer.writerow(map(_csv_cell, columns))
    writer.writerows(zip(*(map(_csv_cell, _listed(c)) for c in columns.values()), strict=True))
    return text.getvalue()


def _csv_cell(value: Any) -> Any:
    """A missing value is empty, and text that a spreadsheet would run gets an apostrophe."""
    if not isinstance(value, str):
        return None if value != value else value
    return value if _HARMLESS.fullmatch(value) else _FORMULA_START.sub("'", value).replace("\r", "")


def _listed(values: Any) -> Any:
    if isinstance(values, Mapping):
        return list(values.values())
    return values.tolist() if hasattr(values, "tolist") else values


def records(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    rows = zip(*map(_listed, columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def with_numbers(columns: Mapping[str, Any], names: set[str] | None = None) -> dict[str, Any]:
    """For JSON: the columns of text that spell numbers, or those named, become the numbers."""
    names = _spelt_numbers(columns) if names is None else names
    return {
        name: [cell and json.loads(cell) for cell in cells] if name in names else cells
        for name, cells in columns.items()
    }


def _spelt_numbers(columns: Mapping[str, Any]) -> set[str]:
    """The columns of text that spell numbers, without loss."""

    def spells_number(cell: Any) -> bool:
        return cell is None or (isinstance(cell, str) and bool(_JSON_NUMBER.fullmatch(cell)))

    return {name for name, cells in columns.items() if all(map(spells_number, cells))}


def json_text(value: Any) -> str:
    return json.dumps(_finite(value), indent=2, ensure_ascii=False, allow_nan=False, default=str)


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, Mapping):
        return {name: _finite(each) for name, each in value.items()}
    if isinstance(value := _listed(value), list | tuple):
        return [_finite(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def picture_format(path: str) -> str:
    known = require("matplotlib.backend_bases", "plots").FigureCanvasBase.get_supported_filetypes()
    if (extension := Path(path).suffix[1:].lower()) not in known:
        raise sf.OptionError(f"The plot's path must end in .png, .svg, .pdf or the like: {path}")
    return extension


def picture(fit: "sf.Fit | sf.Map", kind: str, extension: str, **options: Any) -> bytes:
    require("matplotlib", "plots").use("agg")  # no window, and no need of a display
    axes = fit.plot(kind, **options)
    figure = (axes.flat[0] if hasattr(axes, "flat") else axes).figure
    content = io.BytesIO()
    figure.savefig(content, format=extension, dpi=150, bbox_inches="tight")
    require("matplotlib.pyplot", "plots").close(figure)
    return content.getvalue()

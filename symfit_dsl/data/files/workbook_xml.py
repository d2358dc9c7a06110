"""What calamine does not report of a sheet: formulas without a saved value, and merges in ods."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias
from xml.etree import ElementTree

Address: TypeAlias = tuple[int, int]  # the row and the column, from 0

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
# The end of a formula that no nonzero value follows. Most sheets have none, and are not parsed.
_SUSPECT_FORMULA = re.compile(rb"f(?<=[</:]f)(?: [^>]*/|/)?>(?:</|<(?:\w+:)?v(?: ?/>|>0?<)|\s+<)")


class SheetDetails(NamedTuple):
    uncalculated_cells: list[Address]
    merged_ranges: list[tuple[Address, Address]]


def read_sheet_details(content: bytes, sheet_name: str) -> SheetDetails:
    """The binary formats, xls and xlsb, have no XML and give no details."""
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if "content.xml" in archive.namelist():
                return _read_ods_details(archive.read("content.xml"), sheet_name)
            if "xl/workbook.xml" in archive.namelist():
                return SheetDetails(_find_uncalculated_cells(archive, sheet_name), [])
    return SheetDetails([], [])


def _find_uncalculated_cells(archive: zipfile.ZipFile, sheet_name: str) -> list[Address]:
    workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    sheet = next(s for s in workbook.iterfind(".//{*}sheet") if s.get("name") == sheet_name)
    identifier = next(value for key, value in sheet.items() if key.endswith("}id"))
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(r.attrib["Target"] for r in relationships if r.get("Id") == identifier)
    xml = archive.read("xl/" + target.removeprefix("/").removeprefix("xl/"))
    if not _SUSPECT_FORMULA.search(xml):
        return []
    values = dict(_read_formula_values(xml))
    # XlsxWriter saves 0 for every formula, and asks for a calculation on opening.
    settings = workbook.find("{*}calcPr")
    is_stale = settings is not None and settings.get("fullCalcOnLoad") in ("1", "true")
    calculated_columns = {column for (_, column), value in values.items() if value != "0"}
    return [
        (row, column)
        for (row, column), value in values.items()
        if value is None or (is_stale and column not in calculated_columns)
    ]


def _read_formula_values(xml: bytes) -> Iterator[tuple[Address, str | None]]:
    """A row or a cell without the attribute r follows the previous one."""
    row = -1
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        if element.tag.endswith("}row"):
            row, column, namespace = int(element.get("r", row + 2)) - 1, -1, element.tag[:-3]
            for cell in element:
                letters = cell.get("r", "").rstrip("0123456789")
                column = _parse_column_letters(letters) if letters else column + 1
                if cell.find(f"{namespace}f") is not None:
                    value = cell.findtext(f"{namespace}v")
                    yield (row, column), value if cell.get("t") == "str" else value or None
            element.clear()


def _parse_column_letters(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(letters[::-1])) - 1


def _read_ods_details(xml: bytes, sheet_name: str) -> SheetDetails:
    details = SheetDetails([], [])
    if b"rows-spanned" not in xml and b":formula=" not in xml:
        return details
    tables = ElementTree.fromstring(xml).iter(f"{_TABLE}table")
    table = next(table for table in tables if table.get(f"{_TABLE}name") == sheet_name)
    row = 0
    for element in table.iter(f"{_TABLE}table-row"):
        column = 0
        for cell in element:
            if (row_span := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
                details.merged_ranges.append(((row, column), (row + row_span - 1, column)))
            has_value = cell.get(f"{_OFFICE}value-type") or len(cell)
            if cell.get(f"{_TABLE}formula") and not has_value:
                details.uncalculated_cells.append((row, column))
            column += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
        row += int(element.get(f"{_TABLE}number-rows-repeated", 1))
    return details

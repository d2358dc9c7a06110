"""Spreadsheets: their sheets, typed cells and merged cells."""

import datetime
import zipfile

import numpy as np
import pytest
import xlsxwriter

import symfit_dsl as sf
from symfit_dsl.data.files import read_table
from symfit_dsl.data.table import Hints

LINE = [["y", "x"], [1, 0], [3, 1], [5, 2]]


@pytest.fixture
def book(tmp_path):
    """Saves sheets of rows. `finish` may change the last sheet."""

    def save(finish=None, **sheets):
        path = tmp_path / "book.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy hh:mm"}) as workbook:
            for name, rows in sheets.items():
                sheet = workbook.add_worksheet(name)
                for number, row in enumerate(rows):
                    sheet.write_row(number, 1, row)
            if finish:
                finish(sheet)
        return path

    return save


def test_cells_keep_their_values_under_a_title(book):
    rows = [
        ["Assay of y"],
        [],
        ["Y ", "day", "ok", "id"],
        [1.234, datetime.datetime(2024, 2, 1), True, "007"],
        [],
        [" 1e-20", datetime.datetime(2024, 2, 3, 12), False, "012"],
        ["n/a", None, None, "012"],
    ]
    table = read_table(book(Notes=[["Read me"]], Data=rows), Hints(["y", "day"]))
    assert table.names == ("y", "day", "ok", "id")
    np.testing.assert_array_equal(table.column("y").values, [1.234, 1e-20, np.nan])
    days = np.array(["2024-02-01", "2024-02-03T12", "NaT"], "datetime64[us]")
    np.testing.assert_array_equal(table.column("day").values, days)
    np.testing.assert_array_equal(table.column("ok").values, [1, 0, np.nan])
    assert table.column("id").levels == ("007", "012")


def test_numbers_typed_as_text_join_the_true_ones(book):
    rows = [["y", "x", "z"], [1.234, 1.234, "1.200"], ["2,5", 2, "15"]]
    table = read_table(book(Data=rows), Hints(["y"]))
    assert [table.column(name).values.tolist() for name in "yx"] == [[1.234, 2.5], [1.234, 2]]
    with pytest.raises(sf.DataError, match="1200 or a fraction"):
        table.column("z")


def test_a_merged_label_belongs_to_each_of_its_rows(book):
    def merge(sheet):
        sheet.merge_range("D2:D3", "a")
        sheet.merge_range("D4:D5", "b")

    fit = sf.fit("y ~ 0 + g", book(merge, Data=[["y", "x", "g"], *LINE[1:], [7, 3]]))
    assert dict(fit.params) == pytest.approx({"g[a]": 2, "g[b]": 6})


def test_an_error_cell_is_named(book):
    path = book(lambda sheet: sheet.write_formula("C3", "=1/0", None, "#DIV/0!"), Data=LINE)
    with pytest.raises(sf.DataError, match="'#DIV/0!' in row 1"):
        sf.fit("y ~ x", path)


def test_one_of_several_like_sheets_must_be_named(book):
    path = book(May=LINE, June=[["y", "x"], [0, 0], [3, 1], [6, 2]])
    with pytest.raises(sf.DataError, match=r"'May', 'June'.*book.xlsx#May"):
        sf.fit("y ~ x", path)
    assert sf.fit("y ~ x", f"{path}#June").params["x"] == pytest.approx(3)
    with pytest.raises(sf.DataError, match="Did you mean 'June'"):
        sf.fit("y ~ x", f"{path}#Jun")


def test_a_hidden_sheet_is_passed_over(book):
    path = book(lambda sheet: sheet.hide(), New=LINE, Old=[["y", "x"], [0, 0]])
    assert sf.fit("y ~ x", path).params["x"] == pytest.approx(2)


def test_totals_and_empty_books_are_refused(book):
    with pytest.raises(sf.DataError, match="labelled 'Sum'"):
        sf.fit("y ~ x", book(Data=[["y", "x", "run"], *LINE[1:], [9, 3, "Sum"]]))
    with pytest.raises(sf.DataError, match="is empty"):
        sf.fit("y ~ x", book(Data=[]))


def test_a_summary_above_a_footnote_is_refused(book):
    rows = [["y", "x", "run"], *LINE[1:], [3, 1, "Media"], [], [None, None, "By Ann"]]
    with pytest.raises(sf.DataError, match="labelled 'Media'"):
        sf.fit("y ~ x", book(Data=rows))


def test_true_numbers_do_not_show_the_mark_of_typed_ones(book):
    with pytest.raises(sf.DataError, match=r"'2,500' in row 1 .* 2500 or a fraction"):
        sf.fit("y ~ x", book(Data=[["y", "x"], [1.5, 0], ["2,500", 1], [3.25, 2]]))


@pytest.mark.parametrize("date_1904", [False, True])
@pytest.mark.parametrize("days", [[0.25, 1, 1.5, 5.125], [1.25, 2.5]])
def test_times_may_pass_24_hours(tmp_path, days, date_1904):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx", {"date_1904": date_1904}) as workbook:
        style = workbook.add_format({"num_format": "h:mm"})
        workbook.add_worksheet().write_column(0, 0, ["t", *days], style)
    assert read_table(path, Hints(["t"])).column("t").values.tolist() == days


def replace_in_sheet(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(old, new) if "worksheets" in name else content)


@pytest.mark.parametrize("saved_value", [b"<v>0</v>", b"<v></v>", b"<v />", b""])
def test_uncalculated_formula_is_refused_if_its_column_is_used(book, saved_value):
    path = book(Notes=[["Read me"]], Data=[["y", "x", "z"], [1, 0, 4], [3, 1, "=B3*2"], [6, 2, 9]])
    replace_in_sheet(path, b"</f><v>0</v>", b"</f>" + saved_value)
    assert sf.fit("y ~ x", path).params["x"] == pytest.approx(2.5)
    with pytest.raises(
        sf.DataError, match="'z' has a formula without a calculated value in line 3"
    ):
        sf.fit("z ~ x", path)


def test_calculated_zero_is_a_value(book):
    def write_formulas(sheet):
        for row, value in enumerate([0, 2, 4], 1):
            sheet.write_formula(row, 1, f"=C{row + 1}*2", None, value)

    assert sf.fit("y ~ x", book(write_formulas, Data=LINE)).params["x"] == pytest.approx(2)


def write_ods(path, rows):
    """Each of `rows` is the XML of its cells."""
    prefix = "urn:oasis:names:tc:opendocument:xmlns"
    namespaces = " ".join(f'xmlns:{n}="{prefix}:{n}:1.0"' for n in ("office", "table", "text"))
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Data">{table}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return path


def format_ods_cell(text, row_span=1):
    attributes = f'office:value-type="string" table:number-rows-spanned="{row_span}"'
    return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"


def test_ods_merged_cells_and_uncalculated_formulas(tmp_path):
    indent, covered = (
        '<table:table-cell table:number-columns-repeated="2"/>',
        "<table:covered-table-cell/>",
    )
    labels = [
        format_ods_cell("g"),
        format_ods_cell("a", 2),
        covered,
        format_ods_cell("b", 2),
        covered,
    ]
    rows = [indent + g + format_ods_cell(y) for g, y in zip(labels, ["y", 1, 3, 6, 8], strict=True)]
    fit = sf.fit("y ~ 0 + g", write_ods(tmp_path / "book.ods", rows))
    assert dict(fit.params) == pytest.approx({"g[a]": 2, "g[b]": 7})
    rows[4] = indent + covered + '<table:table-cell table:formula="of:=4*2"/>'
    with pytest.raises(sf.DataError, match=r"'y' has a formula .* line 5"):
        sf.fit("y ~ g", write_ods(tmp_path / "book.ods", rows))

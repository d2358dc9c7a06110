"""Text files as people save them: each gives what the clean one does, or says what is wrong."""

import os
import sys

import numpy as np
import pandas as pd
import pyarrow.csv
import pytest

import symfit_dsl as sf
from symfit_dsl.data import files
from symfit_dsl.data.table import Hints

CLEAN = "y,x,site\n1234.5,0.5,Köln\n-2.25,1.5,New York\n7,2,Köln\n"
VALUES = {"y": [1234.5, -2.25, 7], "x": [0.5, 1.5, 2], "site": ["Köln", "New York", "Köln"]}
GERMAN = "y;x;site\n1.234,5;0,5;Köln\n-2,25;1,5;New York\n7;2;Köln\n"


def read_table(path, columns):
    return files.read_table(path, Hints(columns))


def values(table, name):
    column = table.column(name)
    if column.levels:
        return [column.levels[code] if code >= 0 else None for code in column.values]
    if column.kind == "date":
        return np.datetime_as_string(column.values, unit="auto").tolist()
    return [None if np.isnan(value) else value for value in column.values.tolist()]


@pytest.fixture
def save(tmp_path):
    def write(content):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def column(save):
    """Reads some cells as the column x, and gives its kind and values."""

    def read(*cells, separator=","):
        rows = [f'"{i}"{separator}"{cell}"' for i, cell in enumerate(cells)]
        table = read_table(save("\n".join([f"i{separator}x", *rows])), ["x"])
        return table.column("x").kind, values(table, "x")

    return read


SAME = {
    "clean": CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "separate accents": CLEAN.replace("ö", "o\u0308"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "separator line": "sep=;\n" + GERMAN,
    "grouping spaces": GERMAN.replace("1.234", "1\u202f234"),
    "grouping commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "typeset minus": CLEAN.replace("-", "−"),
    "padding": CLEAN.replace(",", " ,  ").replace("\n", " \n"),
    "padded quotes": CLEAN.replace("New York", '"New York"').replace(",", ", "),
    "aligned": '  y    x  site\n1234.5 0.5 Köln \n-2.25\t1.5  "New York"\n\n  7    2  Köln\n',
    "NumPy header": '# y x site\n1234.5 0.5 Köln\n-2.25 1.5 "New York"\n# pause\n7 2 Köln\n',
    "NumPy header with commas": "# " + CLEAN,
    "R row names": '"y" "x" "site"\n"1" 1234.5 0.5 "Köln"\n"2" -2.25 1.5 "New York"\n5 7 2 Köln',
    "pandas index": ",y,x,site\n0,1234.5,0.5,Köln\n1,-2.25,1.5,New York\n2,7,2,Köln\n",
    "title with the names": "y x site\nPlot of y against x, by site\n\n" + CLEAN,
    "title with accents": '"Größe, 2024"\n' + CLEAN,
    "padded title": "Assay;;\n;;\nOperator;Ann;\n" + GERMAN,
    "empty rows": CLEAN.replace("\n-", "\n\n,,\n   \n , ,\n-") + ",,\n,\n\n",
    "closing separators": CLEAN.replace("\n", ",\n"),
    "closing separators in the rows": CLEAN.replace("\n", ",\n").replace("site,", "site"),
    "closing separator in the header": CLEAN.replace("site", "site,"),
    "comments": CLEAN.replace("\n-", '\n#3,4,Rome\n # 5,6,"Rome\n#note\n-'),
    "capitals": CLEAN.replace("y,x,site", "Y,X,SITE"),
    "title case": CLEAN.replace("y,x,site", "Y,X,Site"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_variant_reads_as_the_clean_file(save, content):
    table = read_table(save(content), ["y", "a", "x", "site"])
    assert {name: values(table, name) for name in table.names} == VALUES


def test_a_fit_of_a_file_is_that_of_its_table(data, new, tmp_path):
    data.loc[3, "y"] = np.nan
    data.to_csv(tmp_path / "data.csv", sep=";", decimal=",", index=False)
    new.to_csv(tmp_path / "new.tsv", sep="\t")
    for formula in ("y ~ .", "y = a*x^b + c; c ~ g + flag"):
        ours, theirs = (sf.fit(formula, d, weights="w") for d in (tmp_path / "data.csv", data))
        assert dict(ours.params) == dict(theirs.params)
        np.testing.assert_array_equal(
            ours.predict(str(tmp_path / "new.tsv"), "allow"), theirs.predict(new, "allow")
        )


def test_only_the_columns_asked_for_are_loaded(save, monkeypatch):
    loads, read_csv = [], pyarrow.csv.read_csv

    def spy(source, reading, parsing, converting):
        loads.append(converting.include_columns)
        return read_csv(source, reading, parsing, converting)

    monkeypatch.setattr(pyarrow.csv, "read_csv", spy)
    table = read_table(save(CLEAN), ["y", "k", "x"])
    assert values(table, "x") == VALUES["x"]
    assert loads == [["0", "1"]]
    assert values(table, "site") == VALUES["site"]
    assert loads == [["0", "1"], ["2"]]


def test_a_long_file_is_judged_by_all_its_rows(save):
    rows = [f"{i},{i}.5,level{i % 3}" for i in range(150_000)]
    rows[-2] = "NA, 1.25 ,Köln"
    table = read_table(save("\n".join(["y,x,g", *rows]).encode("cp1252")), ["y", "x", "g"])
    assert [values(table, name)[-2] for name in "yxg"] == [None, 1.25, "Köln"]
    assert values(table, "x")[:-2] == [i + 0.5 for i in range(149_998)]
    with pytest.raises(sf.DataError, match=r"Line 150002 .* has 2 cells"):
        read_table(save("\n".join(["y,x,g", *rows, "1,2"])), ["y"])


def test_a_row_with_only_unused_values_keeps_its_place(save):
    table = read_table(save("x,note\n1,a\n,b\n,\n3,c\n"), ["x"])
    assert (values(table, "x"), values(table, "note")) == ([1, None, 3], ["a", "b", "c"])


def test_a_gap_in_a_lone_column_is_a_missing_value(save):
    assert values(read_table(save("x\n1,5\n\n3\n\n\n"), ["x"]), "x") == [1.5, None, 3]
    assert values(read_table(save("g\nNew York\nRome\n"), ["g"]), "g") == ["New York", "Rome"]


def test_a_cell_may_hold_a_line_end(save):
    table = read_table(save('x,"long\nnote"\n1,"one, and\ntwo"\n2,b\n'), ["x"])
    assert (values(table, "x"), values(table, "long note")) == ([1, 2], ["one, and\ntwo", "b"])


@pytest.mark.parametrize(
    ("header", "formula", "expected"),
    [
        ("Rate,Conc,G", "rate ~ conc + g", ("rate", "conc", "g")),
        ("Rate,Conc,G", "rate = k*conc; k ~ g", ("rate", "conc", "g")),
        ("t,y,Tau", "y = a*exp(-t/tau)", ("t", "y", "Tau")),
        ("T,Y,K", "y = a*exp(-k*t); k > 0", ("t", "y", "K")),
        ("Y,X,PI", "y ~ sin(pi*x)", ("y", "x", "PI")),
        ("Y,Z,x", "y = a*x; z = b*x", ("y", "z", "x")),
        ("y,t,T", "y ~ t", ("y", "t", "T")),
        ("y,DOSE,Dose", "y ~ dose", ("y", "DOSE", "Dose")),
    ],
)
def test_letter_case_turns_no_parameter_into_a_column(save, header, formula, expected):
    hints = Hints(formula=sf.parse(formula))
    assert files.read_table(save(f"{header}\n1,2,3\n"), hints).names == expected


def test_letter_case_that_leaves_a_choice_is_refused(save):
    with pytest.raises(sf.DataError, match=r"'K' for k.* 'T' for t"):
        sf.fit("y = a*exp(-k*t)", save("T,Y,K\n1,2,3\n"))


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (["1", "NA", "n/a", "#N/A", "-", ".", "NULL", ""], "number", [1, *[None] * 7]),
        (["1e3", "+2", ".5", "07"], "number", [1000, 2, 0.5, 7]),
        (["1.234", "2.345"], "number", [1.234, 2.345]),
        (["1,234", "2,5"], "number", [1.234, 2.5]),
        (["1,234", "0,125"], "number", [1.234, 0.125]),
        (["1,234", "1,234,567", "12,34,567"], "number", [1234, 1234567, 1234567]),
        (["1.234", "1.234.567"], "number", [1234, 1234567]),
        (["1'234.5", "1 000"], "number", [1234.5, 1000]),
        (["1 234,5", "2\xa0345,5"], "number", [1234.5, 2345.5]),
        (["TRUE", "false", "NA"], "boolean", [1, 0, None]),
        (["low", "NA", "None", "Na"], "text", ["low", None, "None", "Na"]),
        (["M", "F", "NA"], "text", ["M", "F", None]),
        (["EU", "NA", "APAC", ""], "text", ["EU", "NA", "APAC", None]),
        (["+", "-"], "text", ["+", "-"]),
        (["A12", "007", "B3"], "text", ["A12", "007", "B3"]),
        (["007", "7", "120"], "mixed", ["007", "7", "120"]),
        (["1", "2.5", "oops", "NA"], "mixed", [1, 2.5, "oops", None]),
        (["<0.1", "<0.1", "<0.1", "0.3"], "mixed", ["<0.1", "<0.1", "<0.1", 0.3]),
        (["5%", "$7", "1.5 mg"], "mixed", ["5%", "$7", "1.5 mg"]),
        (["1.5", "2.5", "3,5"], "mixed", [1.5, 2.5, "3,5"]),
        (["06:00:00", "6:00 PM", ""], "number", [0.25, 0.75, None]),
        (["6:00", "9:00", "12:00"], "number", [0.25, 0.375, 0.5]),
        (["1:10", "1:20"], "mixed", ["1:10", "1:20"]),
        (["1:10", "1:20", "1:100"], "text", ["1:10", "1:20", "1:100"]),
        (["WT", "KO", "NA"], "text", ["WT", "KO", None]),
    ],
)
def test_what_a_column_holds(column, cells, kind, expected):
    assert column(*cells) == (kind, expected)


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-01"],
        ["2024/1/31", "2024/2/1"],
        ["31/01/2024", "01/02/2024"],
        ["1/31/24", "2/1/24"],
        ["31.01.2024", "1.2.2024"],
        ["31.1.24", "1.2.24"],
        ["31/01/24", "01/02/24"],
        ["31 Jan 2024", "1-Feb-24"],
        ["January 31, 2024", "Feb 1, 2024"],
    ],
)
def test_spellings_of_dates(column, cells):
    assert column(*cells, "NA") == ("date", ["2024-01-31", "2024-02-01", "NaT"])


def test_dates_with_times(column, save):
    expected = ("date", ["2024-01-31T00:05", "2024-02-01T13:30:15"])
    assert column("1/31/2024 12:05 AM", "2/1/2024 1:30:15 PM") == expected
    assert column("2024-01-31 00:05", "2024-02-01T13:30:15") == expected
    assert column("2024-01-31T01:05+01:00", "2024-02-01 13:30:15 UTC") == expected
    assert read_table(save("t\n2024-01-31T01:05Z\n"), ["t"]).column("t").zoned


def test_other_columns_settle_a_decimal_mark(save):
    assert values(read_table(save("x;z\n1.234;0,5\n15;2\n"), ["x"]), "x") == [1234, 15]
    assert values(read_table(save("x;z\n1.234;0.5\n15;2\n"), ["x"]), "x") == [1.234, 15]
    assert values(read_table(save('x,z\n"1,234",0.5\n15,2\n'), ["x"]), "x") == [1234, 15]
    assert values(read_table(save('x,z\n1.234,"1,2"\n15,2\n'), ["x"]), "x") == [1.234, 15]


REFUSED = {
    'y,x\n1,"1,234"\n2,15\n': r"'x' has '1,234' in row 0 .* 1234 or a fraction",
    "y\tx\n1,5\t1.234\n": r"'x' has '1.234' in row 0",
    "y;x\n1;15\n2;1.234\n": r"'x' has '1.234' in row 1 .* as in 1.2340",
    "y,x\n1,01/01/2024\n2,01/02/2024\n": r"'01/02/2024' in row 1 .* 2024-02-01 or 2024-01-02",
    "y,x\n1,31/01/2024\n2,30/01/2024\n3,01/29/2024\n": r"'01/29/2024' in row 2 .* like the others",
    "y,x\n1,2024-02-28\n2,2024-02-30\n": r"'2024-02-30' in row 1",
    "y,x\n1,2024-02-28\n2,2024-02-29\n3,soon\n": r"'soon' in row 2 .* is not a date",
    "y,x\n1,2024-02-28 10:00\n2,2024-02-29 25:00\n": r"'2024-02-29 25:00' in row 1",
    "y,x\n1,2024-02-28 10:00\n2,2024-02-29 10:00Z\n": r"row 1 .* has a time zone",
    "y,x\n1,1\n2,2\n3,#DIV/0!\n": r"'#DIV/0!' in row 2 .* C\(x\)",
    "y,x\n1,1\nmg,s\n2,2\n3,4\n": r"'y' should hold numbers, .* 'mg' in row 1",
    "Title\n\ny,x\n1,1\n\n2\n3,3\n4,4\n": r"Line 6 of .* 1 cell, but the header in line 3 has 2",
    "y,x\n1,5,2,5\n2,5,3,5\n": r"Line 2 .* 4 cells.* quotes around any value that holds commas",
    "y x g\n1 1 Rome\n2 2 New York\n3 3 Rome\n": r"Line 3 .* holds spaces",
    'y,x,note\n1,1,a\n2,2,"big\n3,3,c\n4,4,d\n': r"quote in line 3 .* not closed",
    'y,note,x\n1,a,1\n2,",2\n3,",3\n4,d,4\n': r"quote in line 3 .* not closed",
    "run,y,x\na,1,1\nb,2,3\nc,4,3\nTotal,7,7\n,,\n": r"labelled 'Total'",
    "run,y,x\na,1,1\nb,2,3\nc,4,3\nTotal,7,7\n,,\nBy Ann,,\n": r"labelled 'Total'",
    "run,y,x\na,1,1\nb,2,3\nc,6,5\nMean,3,\nSD,2.6,\n": r"labelled 'Mean'",
    "run,y,x\na,1,1\nb,2,3\nc,4,3\nMoyenne,2.33,2.33\nn,3,3\n": r"labelled 'Moyenne'",
    "run,y,x\na,1,1\nb,2,3\nc,6,5\nSD,2.646,2\n": r"labelled 'SD'",
    "run;y;x\na;1;1\nb;2;3\nc;6;5\nMittelwert;3;3\n": r"labelled 'Mittelwert'",
    "y,x\n1,24/01/05\n2,24/01/06\n3,24/01/17\n4,24/01/29\n": r"2005-01-24 or 2024-01-05",
    "y,x\n1,24.01.05\n2,24.01.29\n": r"2005-01-24 or 2024-01-05",
    "id,y,x\na,1,1\n#b,2,3\nc,4,3\n": r"Line 3 .* '#b', which may be a comment or a label",
    "y,x\n1,1\n#2,2\n3\n4,4\n5,5\n": r"Line 4 .* 1 cell",
    "x (s),y (mM)\n1,2\n2,3": r"no column 'y'. Did you mean 'y \(mM\)'",
    "y,x,x\n1,2,3\n": r"Several columns are called 'x'",
    "Results for y\n\ny,xx\n1,2\n3,4\n": r"no column 'x'. Did you mean 'xx'\?",
    "Some results\n\nyy;xx\n1;2\n3;4\n": r"no column 'y'. Did you mean 'yy'\?",
    "y,x\n": r"no usable rows",
    "y,x": r"no usable rows",
    " \n\n": r"is empty",
    "": r"is empty",
    b"\x1f\x8b\x08\0\0\0\0\0\0\x03\xab\xd4": r"is not text",
    "y,x\n1,あ、\n".encode("shift_jis"): r"save it as CSV UTF-8",
    b"PAR1 cut short": r"as Parquet",
    b"PK\x03\x04 cut short": r"as a workbook",
}


@pytest.mark.parametrize("content", REFUSED)
def test_a_fault_is_named(save, content):
    with pytest.raises(sf.DataError, match=REFUSED[content]):
        sf.fit("y ~ x", save(content))


def test_a_level_called_total_is_data(save):
    assert read_table(save("g,y\nTotal,1\nFree,2\nFree,3\nTotal,4\n"), ["y"]).height == 4


def test_codes_and_mixed_labels_can_be_declared_factors(save):
    fit = sf.fit("y ~ 0 + C(id)", save("y,id\n1,007\n3,007\n5,120\n"))
    assert dict(fit.params) == pytest.approx({"C(id)[007]": 2, "C(id)[120]": 5})
    fit = sf.fit("y ~ 0 + C(dose)", save("y,dose\n1,none given\n3,10\n5,20\n"))
    assert fit.predict(save("dose\n20\n10\n")) == pytest.approx([5, 3])


def test_labels_that_only_sound_like_summaries_are_data(save):
    rows = "g,y,x\nPoor,1,1\nFair,2,2\nOK,4,3\nAverage,5,4\nSD,7,5\nGood,9,6\n"
    assert sf.fit("y ~ x", save(rows)).n == 6


def test_na_is_a_label_only_on_evidence(save):
    assert sf.fit("y ~ 0 + g", save('"g","y"\n"WT",1\n"KO",2\n"KO",3\nNA,9')).n == 3
    fit = sf.fit("y ~ 0 + g", save('"g","y"\n"EU",1\n"NA",2\n"NA",4\nNA,9\n"",9\n'))
    assert dict(fit.params) == pytest.approx({"g[EU]": 1, "g[NA]": 3})
    assert fit.predict(save("g\nNA\n")) == pytest.approx([3])


def test_comments_are_told_from_cells(save):
    assert values(read_table(save("y x\n# recalibrated\n1 2\n3 4\n"), ["y"]), "y") == [1, 3]
    assert values(read_table(save("y\n1\n# 2\n#N/A\n3\n"), ["y"]), "y") == [1, None, 3]
    assert values(read_table(save("g,y\n#1,1\n#2,2\n"), ["y"]), "g") == ["#1", "#2"]
    assert values(read_table(save('y,g\n1,"a\n# b"\n'), ["y"]), "g") == ["a\n# b"]


@pytest.mark.parametrize(
    "labels",
    [
        ("007", "101", "102"),
        ("1.1", "1.10", "1.2"),
        ("1.1", "1.10", "control"),
        ("False", "True", "Unknown"),
        ("10:00", "8:00", "9:00"),
        ("1.2.10", "1.2.11", "1.2.9"),
    ],
)
def test_a_model_keeps_its_labels_apart_and_finds_each_alone(save, labels):
    rows = [f"{y},{label}" for y, label in enumerate(labels)]
    fit = sf.fit("y ~ 0 + C(g)", save("\n".join(["y,g", *rows, *rows])))
    assert list(fit.params) == [f"C(g)[{label}]" for label in labels]
    assert fit.predict(save(f"G\n{labels[1]}\n")) == pytest.approx([1])


def test_levels_that_are_digits_are_found_in_a_file(save):
    fit = sf.fit("y ~ g", {"y": [1, 2, 4], "g": ["1", "2", "2"]})
    assert fit.predict(save("g\n2\n1\n")) == pytest.approx([3, 1])


def test_a_path_that_cannot_be_read(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(sf.DataError, match="Cannot read"):
            sf.fit("y ~ x", path)


@pytest.mark.skipif(sys.platform != "linux", reason="names a pipe through /dev/fd")
def test_a_pipe_is_read_once():
    reading, writing = os.pipe()
    os.write(writing, CLEAN.encode())
    os.close(writing)
    table = read_table(f"/dev/fd/{reading}", ["y"])
    os.close(reading)
    assert values(table, "site") == VALUES["site"]


def test_parquet_keeps_its_types(data, tmp_path):
    data["g"] = pd.Categorical(data.g, ["c", "a", "b"], ordered=True)
    data["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(data.index**2, "h")
    data = data.sample(frac=1, random_state=0)
    data.rename(columns={"flag": "Flag"}).to_parquet(path := tmp_path / "data.bin")
    formula = "y ~ . + flag"
    assert dict(sf.fit(formula, path).params) == pytest.approx(dict(sf.fit(formula, data).params))

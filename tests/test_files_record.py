"""Each skipped row and reinterpreted column gives the clean result and a note, or an error."""

import numpy as np
import pytest
from file_forms import ALL_FORMS, TEXT_FORMS, fit_lines, format_rows, list_notes
from hypothesis import given, settings
from hypothesis import strategies as st

import symfit_dsl as sf

X = [2, 5, 3, 8, 13, 10]
Y = [9.1, 21.4, 12.7, 33.8, 52.2, 41.9]
ROWS, SPACED_ROWS = format_rows(X, Y), format_rows(X, Y, separator=" ")


def assert_line_fit(fit, x=X):
    assert fit.n == len(x)
    assert list(fit.params.values()) == pytest.approx(np.polyfit(x, Y, 1)[::-1])


def format_column(cells):
    return format_rows(["x", *cells], ["y", *Y])


@pytest.mark.parametrize("form", ALL_FORMS)
def test_clean_file_has_no_notes(tmp_path, form):
    assert list_notes(fit_lines(tmp_path, ["x,y", *ROWS, ",", ""], form)) == []


@pytest.mark.parametrize("form", ALL_FORMS)
def test_skipped_rows_are_counted_by_cause(tmp_path, form):
    lines = ["Kiln 4", "", "By Ann", "X,y", "min,°C", *ROWS[:2], ",", *ROWS[2:5], "", ROWS[5]]
    assert_line_fit(fit := fit_lines(tmp_path, lines, form))
    assert list_notes(fit) == [
        "Skipped 2 lines above the header (lines 1, 3)",
        "Skipped 1 row of units (line 5)",
        "Skipped 2 empty rows (lines 8, 12)",
        "Read 'x' from the column headed 'X'",
    ]
    fit.save(tmp_path / "fit.json")
    assert "Skipped 1 row of units" in str(sf.load(tmp_path / "fit.json").summary())


@settings(max_examples=30)
@given(
    st.lists(st.sampled_from(["", "  ", ",", ",,", "# pause", '# a,"b,c']), max_size=6),
    st.randoms(use_true_random=False),
    st.sampled_from(TEXT_FORMS),
    st.sampled_from(["a", '"a\nb"', '"a\n\n# b"']),
)
def test_line_numbers_are_those_of_the_file(tmp_path_factory, fillers, random, form, remark):
    rows = [f"{row},{remark}" for row in ROWS]
    for filler in fillers:
        rows.insert(random.randrange(len(rows)), filler)
    lines = 2 + np.cumsum([0, *(1 + row.count("\n") for row in rows[:-1])])
    fit = fit_lines(tmp_path_factory.mktemp("lines"), ["x,y,remark", *rows], form)
    assert_line_fit(fit)
    comment_lines = lines[[row.startswith("#") for row in rows]]
    empty_lines = lines[[not row.strip(" ,") for row in rows]]
    expected = [skipped for skipped in (comment_lines, empty_lines) if len(skipped)]
    for note, skipped in zip(list_notes(fit), expected, strict=True):
        assert note.startswith(f"Skipped {len(skipped)} ")
        assert f" {', '.join(map(str, skipped[:3]))}{', ...' * (len(skipped) > 3)})" in note


@pytest.mark.parametrize("units", [["1/s,%"], ["[-],[kg m-3]"], [",µg/L"], ["h,V", "Smp,Avg"]])
def test_unit_rows_are_skipped(tmp_path, units):
    assert_line_fit(fit := fit_lines(tmp_path, ["x,y", *units, *ROWS]))
    assert list_notes(fit)[0].startswith(f"Skipped {len(units)} row")


@pytest.mark.parametrize(
    "row", ["0,BLQ", "n.d.,n.d.", "blank,NA", ">50,<2", "(4),(17.5)", "$4,$17.5"]
)
def test_observation_with_text_is_not_a_unit_row(tmp_path, row):
    with pytest.raises(sf.DataError, match="in row 0"):
        fit_lines(tmp_path, ["x,y", row, *ROWS])


@pytest.mark.parametrize("form", TEXT_FORMS)
@pytest.mark.parametrize(
    "identifiers", ["7 8 9 #10 11 12", "7 8 9 #9b 11 12", "a b c #_4 e f", "a b c #d e f"]
)
def test_identifier_that_may_be_a_comment_is_refused(tmp_path, identifiers, form):
    cells = [cell.replace("_", " ") for cell in identifiers.split()]
    with pytest.raises(sf.DataError, match=f"Line 5 .* '{cells[3]}', which may be a comment"):
        fit_lines(tmp_path, ["id,x,y", *format_rows(cells, X, Y)], form)


@pytest.mark.parametrize("comment", ["## 9,1,1", "# 9,1,1", "#2025-03-01,1,1"])
def test_disabled_row_is_a_comment(tmp_path, comment):
    assert_line_fit(fit := fit_lines(tmp_path, ["id,x,y", comment, *format_rows(range(6), X, Y)]))
    assert list_notes(fit) == ["Skipped 1 comment starting with # (line 2)"]


@pytest.mark.parametrize("header", ["# Columns: x y", "#x y", "% x y", "#Fields: x y", "## x y"])
def test_header_prefix_is_no_heading(tmp_path, header):
    assert_line_fit(fit_lines(tmp_path, [header, *SPACED_ROWS]))
    with pytest.raises(sf.DataError, match="3 cells, but the header in line 1 has 2"):
        fit_lines(tmp_path, [header, *(f"{row} 0.5" for row in SPACED_ROWS)])


def test_caption_is_no_header(tmp_path):
    with pytest.raises(sf.DataError, match="no column 'y'"):
        fit_lines(tmp_path, ["# y vs x", *(f"{row} 0.5" for row in SPACED_ROWS)])


@pytest.mark.parametrize("form", TEXT_FORMS)
def test_absent_header_is_reported(tmp_path, form):
    with pytest.raises(sf.DataError, match=r"Cannot find a header .* 'y', 'x'"):
        fit_lines(tmp_path, ["Logger: T-200", "Site: roof", *ROWS], form)


@pytest.mark.parametrize("form", ALL_FORMS)
@pytest.mark.parametrize(("header", "suffix"), [("x,y", ""), ("x,y,z", ",1")])
def test_second_table_with_the_same_names_is_refused(tmp_path, header, suffix, form):
    lines = ["x,y", *ROWS[:2], "", header, *(row + suffix for row in ROWS)]
    with pytest.raises(sf.DataError, match=r"Line 5 .* second header, after that in line 1"):
        fit_lines(tmp_path, lines, form)


def test_commented_header_with_other_columns_is_refused(tmp_path):
    assert fit_lines(tmp_path, ["# x y", *SPACED_ROWS, "# x y", *SPACED_ROWS]).n == 12
    with pytest.raises(sf.DataError, match=r"Line 8 .* second header"):
        fit_lines(tmp_path, ["# x y", *SPACED_ROWS, "# y x", *SPACED_ROWS])


REINTERPRETED = {
    "with decimal commas": ([f"{x},5" for x in X], np.add(X, 0.5)),
    "with ' ' as the thousands separator": ([f"{x} 000" for x in X], np.multiply(X, 1000)),
    "as dates, day first": ([f"{x:02}/03/2025" for x in X], np.subtract(X, 2)),
    "as dates, month first": ([f"3/{x}/2025" for x in X], np.subtract(X, 2)),
    "as times (hours:minutes), in days": ([f"{x}:30" for x in X], np.add(X, 0.5) / 24),
    "as times (minutes:seconds), in days": ([f"{x:02}:07.5" for x in X], np.add(X, 0.125) / 1440),
}


@pytest.mark.parametrize("form", TEXT_FORMS)
@pytest.mark.parametrize("column_format", REINTERPRETED)
def test_reinterpreted_column_is_noted_if_used(tmp_path, column_format, form):
    cells, expected = REINTERPRETED[column_format]
    lines = format_rows(["x", *cells], ["unused", *cells], ["y", *Y], separator="\t")
    assert_line_fit(fit := fit_lines(tmp_path, lines, form), expected)
    assert list_notes(fit) == [f"Read 'x' {column_format}"]


REFUSED_COLUMNS = {
    "22:30 23:15 23:45 0:20 1:00 2:30": "wraps around in line 5",
    "2:30 1:00 0:20 23:45 23:15 22:30": "wraps around in line 5",
    "0:20 23:15 2:30 22:30 1:00 23:45": "midnight",
    "8:00 14:00 20:00 2:00 8:00 14:00": "wraps around in line 5",
    "11:00 11:45 12:30 1:15 2:00 2:45": "wraps around in line 5",
    "58:00.0 59:00.5 59:59.0 00:58.5 02:00.0 03:00.0": "wraps around in line 5",
    "22:00 23:00 24:00 01:00 02:00 03:00": "wraps around in line 5",
    "57:00 58:00 59:00 00:00 01:00 02:00": "wraps around in line 5",
    "18:00 20:00 22:00 06:00 08:00 10:00": "wraps around in line 5",
    "16:00 17:00 18:00 08:00 09:00 16:00": "wraps around in line 5",
    "23:59:30 23:59:40 23:59:50 0:00:00 0:00:10 0:00:20": "wraps around in line 5",
    "97 1.315 1.672 2.004 3.118 4.561": "'1.315' in row 1",
    "57:10 58:30 59:50 1:01:10 1:02:30 1:03:50": "'57:10' in row 0 .* hours or the seconds",
    "2.4.11 2.4.12 3.1.10 2.4.11 2.4.12 3.1.10": r"'2.4.11' .* C\(x\)",
    "310 655 980 1.315 1.672 2.004": "'1.315' in row 3 .* 1315 or a fraction",
    "15 60 1.200 2.400 4.800 9.600": "'1.200' in row 2",
    "Sand Clay sand Clay Sand Clay": "'Sand', 'sand', which differ only in letter case",
    "50:50 60:40 70:30 50:50 60:40 70:30": r"C\(x\)",
    "-0:01:10 -0:00:40 -0:00:10 -0:01:10 -0:00:40 -0:00:10": r"C\(x\)",
}


@pytest.mark.parametrize("form", TEXT_FORMS)
@pytest.mark.parametrize("cells", REFUSED_COLUMNS)
def test_ambiguous_column_is_refused(tmp_path, cells, form):
    lines = format_rows(["x", *cells.split()], ["y", *X], separator="\t")
    with pytest.raises(sf.DataError, match=REFUSED_COLUMNS[cells]):
        fit_lines(tmp_path, lines, form)


@pytest.mark.parametrize(
    "hours",
    [
        [0, 1, 2, 21, 22, 23],
        [9, 12, 15, 9, 12, 15],
        [1, 6, 12, 1, 6, 12],
        [0, 12, 24, 0, 12, 24],
        [15, 4, 22, 9, 18, 11],
    ],
)
def test_times_that_do_not_wrap_are_fitted(tmp_path, hours):
    fit = fit_lines(tmp_path, format_column([f"{hour}:00" for hour in hours]))
    assert_line_fit(fit, np.divide(hours, 24))


HOURS = np.arange(60)
DAILY_CYCLE = (HOURS / 10 + np.sin(HOURS * np.pi / 12) + np.cos(HOURS**2) / 10).round(2)
HOURLY_LOG = [
    "d,t,load,y",
    *(f"2025-03-0{1 + h // 24},{h % 24}:00,{h % 7},{DAILY_CYCLE[h]}" for h in HOURS),
]


@pytest.mark.parametrize("form", TEXT_FORMS)
@pytest.mark.parametrize(
    ("formula", "clean_formula"),
    [
        ("y ~ I(d + t)", "y ~ t"),
        ("y ~ fourier(t, 1, period=1)",) * 2,
        ("y ~ sin(2*pi*t) + cos(2*pi*t)",) * 2,
    ],
)
def test_clock_with_a_date_or_a_daily_period_is_fitted(tmp_path, formula, clean_formula, form):
    fit = fit_lines(tmp_path, HOURLY_LOG, form, formula, chunk_bytes=400)
    expected = sf.fit(clean_formula, {"t": HOURS / 24, "y": DAILY_CYCLE}).fitted
    assert fit.fitted == pytest.approx(expected)
    assert fit.predict(tmp_path / "input") == pytest.approx(expected)


@pytest.mark.parametrize("form", TEXT_FORMS)
@pytest.mark.parametrize(
    "terms", ["t", "t + load", "t + fourier(t, 1, period=1)", "fourier(t, 1, period=7)"]
)
def test_log_of_several_days_is_refused_as_elapsed_time(tmp_path, terms, form):
    with pytest.raises(sf.DataError, match="wraps around in line 26"):
        fit_lines(tmp_path, HOURLY_LOG, form, f"y ~ {terms}", chunk_bytes=400)


@pytest.mark.parametrize("form", TEXT_FORMS)
def test_times_may_restart_with_each_group(tmp_path, form):
    lines = ["g,t,y", *format_rows("aaabbb", ["0:30", "6:00", "23:00"] * 2, Y)]
    data = {"g": list("aaabbb"), "t": np.tile([0.5, 6, 23], 2) / 24, "y": Y}
    fit = fit_lines(tmp_path, lines, form, "y ~ t + g")
    assert dict(fit.params) == pytest.approx(dict(sf.fit("y ~ t + g", data).params))
    groups = sf.fit_groups("y ~ t", tmp_path / "input", by="g")
    assert groups["b"].params["t"] == pytest.approx(np.polyfit(data["t"][3:], Y[3:], 1)[0])


def test_comma_separator_implies_decimal_points(tmp_path):
    x = [100, 77.881, 60.653, 47.237, 36.788, 28.651]
    lines = format_rows(["x", *x], ["y", *X])
    assert fit_lines(tmp_path, lines).params["x"] == pytest.approx(np.polyfit(x, X, 1)[0])


def test_three_decimals_beside_small_integers_are_fractions(tmp_path):
    x, y = [1, 1.414, 1.732, 2, 2.236], [3, 4, 6, 7, 9]
    fit = fit_lines(tmp_path, ["x\ty", *format_rows(x, y, separator="\t")])
    assert fit.params["x"] == pytest.approx(np.polyfit(x, y, 1)[0])


@pytest.mark.parametrize("form", ALL_FORMS)
@pytest.mark.parametrize(
    ("cells", "formula"), [("wt null ko wt null ko", "y ~ x"), ("5 None 9 5 None 9", "y ~ C(x)")]
)
def test_level_read_as_missing_is_noted(tmp_path, cells, formula, form):
    fit = fit_lines(tmp_path, format_column(cells.split()), form, formula)
    assert fit.n == 4
    assert list_notes(fit)[0].startswith(f"Read '{cells.split()[1]}' as missing in 2 rows of 'x'")


@pytest.mark.parametrize(
    ("levels", "term"), [(["BB", "Bb", "bb"], "x"), (["CO", "Co", "N"], "C(x)")]
)
def test_meaningful_letter_case_is_kept_and_noted(tmp_path, levels, term):
    fit = fit_lines(tmp_path, format_column(levels * 2), formula=f"y ~ 0 + {term}")
    assert list(fit.params.values()) == pytest.approx(np.reshape(Y, (2, 3)).mean(axis=0))
    assert "letter case" in list_notes(fit)[0]


def test_legacy_encoding_is_noted(tmp_path):
    lines = ["город,x,y", *format_rows(["Омск"] * 6, X, Y)]
    (path := tmp_path / "input.csv").write_text("\n".join(lines), encoding="cp1251")
    assert_line_fit(fit := sf.fit("y ~ x", path))
    assert "windows-1252" in list_notes(fit)[0]


def test_search_reports_the_notes(tmp_path):
    (path := tmp_path / "input.csv").write_text("\n".join(["x,y", "h,g", *ROWS]))
    assert list_notes(sf.search("y ~ x", path)) == ["Skipped 1 row of units (line 2)"]

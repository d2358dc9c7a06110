"""A text file that is read in chunks gives the columns, or the error, that it gives whole."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import symfit_dsl as sf
from symfit_dsl.compiler.model import table_for
from symfit_dsl.data import files, large
from symfit_dsl.data.files import chunks, spellings

ROWS = 1300  # more than are looked at first


def outcome(path, formula, chunk=None, few=spellings.FEW_DISTINCT):
    """The columns, or the message of the error."""
    with pytest.MonkeyPatch.context() as patch:
        if chunk:
            patch.setattr(files, "LONG_TEXT_BYTES", 0)
            patch.setattr(large, "LARGE_CELLS", 0)
            patch.setattr(chunks, "CHUNK_BYTES", chunk)
            patch.setattr(spellings, "FEW_DISTINCT", few)
        try:
            sf.model(formula, path)
            table = table_for(formula, path, None)
            return [table.column(name) for name in ("y", "x")]
        except sf.DataError as error:
            return error.message


def assert_same(found, expected):
    if isinstance(found, str) or isinstance(expected, str):
        assert found == expected
        return
    for mine, theirs in zip(found, expected, strict=True):
        assert (mine.kind, mine.levels) == (theirs.kind, theirs.levels)
        assert_array_equal(mine.values, theirs.values)


def lines(cells, separator=","):
    return [f"y{separator}x", *(f"{i * i % 97}{separator}{cell}" for i, cell in enumerate(cells))]


def late(usual, cell):
    return [cell if row == ROWS - 100 else usual(row) for row in range(ROWS)]


COLUMNS = {
    "a stray word": (late(lambda i: f"{i}.5", "n.d."), "y ~ x", "row 1200"),
    "a letter among codes": (late(lambda i: i % 3, "A"), "y ~ C(x)", ""),
    "codes that would merge": (late(lambda i: f"1.{i % 3}", "1.10"), "y ~ C(x)", ""),
    "padded codes": ([f"{i % 9:03}" for i in range(ROWS)], "y ~ C(x)", ""),
    "labels after gaps": (["NA"] * 1100 + ["a", "b"] * 100, "y ~ x", ""),
    "numbers after gaps": ([""] * 1100 + list(range(200)), "y ~ x", ""),
    "a late decimal comma": (late(lambda i: f"{1 + i % 9},{i % 1000:03}", "2,5"), "y ~ x", ""),
    "no decimal mark": (late(lambda i: i, "2,500"), "y ~ x", "row 1200"),
    "no day over 12": ([f"{1 + i % 9}/02/2024" for i in range(ROWS)], "y ~ x", "in row 0 "),
    "a late day": (late(lambda i: f"{1 + i % 9}/02/2024", "13/02/2024"), "y ~ x", ""),
    "sorted days": ([f"{1 + i // 50}/02/2024 8:{i % 50:02}" for i in range(ROWS)], "y ~ x", ""),
    "no such day": (late(lambda i: f"2024-01-{1 + i % 28:02}", "soon"), "y ~ x", "row 1200"),
    "a code NA": (late(lambda i: ("NA", "EU")[i % 2], ""), "y ~ x", ""),
    "truths": (late(lambda i: ("true", "False")[i % 2], "-"), "y ~ x", ""),
}  # fmt: skip


@pytest.mark.parametrize("few", [10_000, 5])
@pytest.mark.parametrize(("cells", "formula", "words"), COLUMNS.values(), ids=list(COLUMNS))
def test_a_column_is_read_as_a_whole(cells, formula, words, few, tmp_path):
    (path := tmp_path / "rows.csv").write_text("\n".join(lines(cells, ";")))
    found, expected = outcome(path, formula, 1500, few), outcome(path, formula)
    if words:
        assert words in found and words in expected
    else:
        assert not isinstance(expected, str)
        assert_same(found, expected)


def changed(number, line):
    text = lines([f"{i % 50}.25" for i in range(ROWS)])
    text[number] = line
    return "\n".join(text) + "\n"


PLAIN = changed(1, "1,2")
LAYOUTS = {
    "a title": ("Run of 3 May\n\n" + PLAIN).encode(),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ",").encode(),
    "spaces": PLAIN.replace(",", "   ").encode(),
    "CRLF": PLAIN.replace("\n", "\r\n").encode(),
    "CR": PLAIN.replace("\n", "\r").encode(),
    "UTF-16": PLAIN.replace(",", "\t").encode("utf-16"),
    "a byte-order mark": PLAIN.encode("utf-8-sig"),
    "a late accent": "\n".join(lines(late(lambda i: "ab"[i % 2], "é"))).encode("windows-1252"),
    "accents": "\n".join(lines(["é", "水"] * 600)).encode(),
    "a comment": changed(1200, "# paused, for lunch").encode(),
    "an empty row": changed(1200, ",").encode(),
    "a long line": changed(1200, "1,2,3").replace("\n", "\r\n").encode(),
    "a total": (PLAIN + "Total,1\n").encode(),
    "lines in a cell": "\n".join(lines(['"a\nb"', '"say ""a""\n\nb"', 'pipe 5"'] * 300)).encode(),
    "a header alone": b"y,x\n",
    "binary": bytes(range(256)) * 9,
}  # fmt: skip
FAULTY = ("a long line", "a total", "a header alone", "binary")


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_is_found_as_in_a_small_file(name, tmp_path):
    (path := tmp_path / "rows.csv").write_bytes(LAYOUTS[name])
    assert_same(outcome(path, "y ~ x", 997), expected := outcome(path, "y ~ x"))
    assert isinstance(expected, str) == (name in FAULTY)


def test_a_row_of_sums_is_refused(tmp_path):
    values = np.random.default_rng(0).normal(5, 1, (ROWS, 2)).round(3)
    rows = [f"row {i},{y},{x}" for i, (y, x) in enumerate(values)]
    sums = "All runs,{:.3f},{:.3f}".format(*values.sum(axis=0))
    (path := tmp_path / "rows.csv").write_text("\n".join(["name,y,x", *rows, sums]))
    assert "'All runs' in line 1302" in outcome(path, "y ~ x", 2000)


CELLS = [
    "1",
    "2.5",
    "-3",
    "",
    "NA",
    "a",
    '"b,\nc"',
    "1,5",
    "007",
    "true",
    "2024-01-31",
    "13/01/2024",
]


@settings(max_examples=40)
@given(st.lists(st.sampled_from(CELLS), min_size=1, max_size=3), st.data(), st.integers(8, 60))
def test_chunks_may_end_anywhere(tmp_path_factory, choices, data, chunk):
    cells = data.draw(st.lists(st.sampled_from(choices), min_size=4, max_size=25))
    (path := tmp_path_factory.mktemp("text") / "rows").write_text("\n".join(lines(cells, ";")))
    found, expected = outcome(path, "y ~ C(x)", chunk), outcome(path, "y ~ C(x)")
    if isinstance(expected, str):
        assert isinstance(found, str)
    else:
        assert_same(found, expected)

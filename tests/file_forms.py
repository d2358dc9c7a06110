"""Fitting the same lines as a small text file, as a streamed one and as a workbook."""

import csv
from pathlib import Path

import pytest
import xlsxwriter

import symfit_dsl as sf
from symfit_dsl.data import files, large
from symfit_dsl.data.files import chunks

TEXT_FORMS = ("small", "streamed")
ALL_FORMS = (*TEXT_FORMS, "workbook")


def fit_lines(directory, lines, form="small", formula="y ~ x", chunk_bytes=40):
    path = Path(directory, "input")
    if form == "workbook":
        with xlsxwriter.Workbook(path, {"strings_to_numbers": True}) as workbook:
            sheet = workbook.add_worksheet()
            for index, row in enumerate(csv.reader(lines)):
                sheet.write_row(index, 0, row)
    else:
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        if form == "streamed":
            patch.setattr(files, "LONG_TEXT_BYTES", 0)
            patch.setattr(large, "LARGE_CELLS", 0)
            patch.setattr(chunks, "CHUNK_BYTES", chunk_bytes)
        return sf.fit(formula, path)


def list_notes(fit):
    return [note for label, note in fit.solution.notes if label == "Data"]


def format_rows(*columns, separator=","):
    return [separator.join(map(str, cells)) for cells in zip(*columns, strict=True)]

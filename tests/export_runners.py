"""Running exported code. A runner takes many jobs, to start its tool once, and gives the numbers
that each job's code computes: for each row, each result in turn."""

import contextlib
import csv
import datetime
import json
import math
import os
import re
import shutil
import sqlite3
import subprocess
from typing import NamedTuple

import pytest


class Job(NamedTuple):
    """`rows` hold numbers, booleans, text and None. `texts` marks the columns of text."""

    name: str
    code: str
    columns: list
    texts: list
    rows: list
    results: int


def run(folder, program, *arguments):
    if shutil.which(program) is None and not (folder / program).exists():
        pytest.skip(f"{program} is not installed")
    child = subprocess.run(
        [program, *arguments],
        cwd=folder,
        env=os.environ | {"LC_ALL": "C.UTF-8"},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=300,
    )
    assert child.returncode == 0, (child.stderr + child.stdout)[-3000:]
    return child.stdout


def write(folder, name, lines):
    (folder / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return name


def numbers(output):
    return [math.nan if word == "NA" else float(word) for word in output.split()]


def each_call(jobs, text, no_text, no_number, number=lambda value: repr(float(value))):
    """Each job and row, with its arguments written by the given rules."""
    for job in jobs:
        for row in job.rows:
            written = (
                (no_text if is_text else no_number)
                if value is None
                else (text if is_text else number)(value)
                for value, is_text in zip(row, job.texts, strict=True)
            )
            yield job, list(written)


def octets(text):
    return ", ".join(map(str, text.encode()))


def run_python(jobs, folder):
    values = []
    for job in jobs:
        namespace = {}
        exec(job.code, namespace)
        for row in job.rows:
            values += namespace[job.name](*row).reshape(-1).tolist()
    return values


def run_c(jobs, folder):
    lines = [*(job.code for job in jobs), "#include <stdio.h>", "int main(void) { double o[99];"]
    for job, row in each_call(jobs, lambda text: f"(char[]){{{octets(text)}, 0}}", "NULL", "NAN"):
        several = job.results > 1
        lines.append(f"{'o[0] = ' * (not several)}{job.name}({', '.join(row + ['o'] * several)});")
        lines += [f'printf("%.17g\\n", o[{i}]);' for i in range(job.results)]
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-funsigned-char"]
    run(folder, "gcc", *flags, write(folder, "all.c", [*lines, "}"]), "-o", "all", "-lm")
    return numbers(run(folder, "./all"))


def run_javascript(jobs, folder):
    lines = ['"use strict";', *(job.code for job in jobs)]
    for job, row in each_call(jobs, json.dumps, "null", "null", json.dumps):
        lines.append(f"console.log([{job.name}({', '.join(row)})].flat().join(' '));")
    return numbers(run(folder, "node", write(folder, "all.js", lines)))


def run_r(jobs, folder):
    """All the rows in one call, as vectors."""
    lines = [job.code for job in jobs]
    for job in jobs:
        calls = each_call([job], lambda text: f"rawToChar(as.raw(c({octets(text)})))", "NA", "NA")
        columns = (f"c({', '.join(c)})" for c in zip(*(row for _, row in calls), strict=True))
        lines.append(f'cat(sprintf("%.17g\\n", t({job.name}({", ".join(columns)}))))')
    return numbers(run(folder, "Rscript", "--vanilla", write(folder, "all.R", lines)))


def run_julia(jobs, folder):
    lines = [job.code for job in jobs]
    for job, row in each_call(jobs, lambda t: f"String(UInt8[{octets(t)}])", "missing", "missing"):
        lines.append(f"foreach(println, {job.name}({', '.join(row)}))")
    return numbers(run(folder, "julia", "-O0", "--startup-file=no", write(folder, "all.jl", lines)))


def run_matlab(jobs, folder):
    """All the rows in one call, as columns."""
    lines = []
    for job in jobs:
        write(folder, f"{job.name}.m", [job.code])
        rows = (row for _, row in each_call([job], lambda t: f"char([{octets(t)}])", "''", "NaN"))
        columns = [
            ("{%s}" if is_text else "[%s]") % "; ".join(column)
            for is_text, column in zip(job.texts, zip(*rows, strict=True), strict=True)
        ]
        results = ", ".join(f"r{i}" for i in range(job.results))
        lines.append(f"[{results}] = {job.name}({', '.join(columns)});")
        lines.append(f"assert(isreal([{results}])); fprintf('%.17g\\n', [{results}].');")
    return numbers(run(folder, "octave-cli", "--norc", "--quiet", write(folder, "main.m", lines)))


def run_fortran(jobs, folder):
    def text(value):
        return "// &\n".join(f"char({octet})" for octet in value.encode())

    lines = [*(job.code for job in jobs), "program main", "use, intrinsic :: ieee_arithmetic"]
    lines += [f"use {job.name}_module" for job in jobs]
    nan = "ieee_value(1d0, ieee_quiet_nan)"
    for job, row in each_call(jobs, text, "''", nan, lambda v: f"{v:.17e}".replace("e", "d")):
        arguments = ", &\n".join(row)
        lines.append(f"print '(es26.17e3)', {job.name}({arguments})")
    source = write(folder, "all.f90", [*lines, "end program"])
    run(folder, "gfortran", "-std=f2008", "-Werror", source, "-o", "all")
    return numbers(run(folder, "./all"))


def run_sql(jobs, folder):
    """Whole numbers stay integers, as they would in a table."""
    values = []
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        try:
            database.execute("SELECT exp(1)")
        except sqlite3.OperationalError:
            pytest.skip("this SQLite has no mathematical functions")
        for job in jobs:
            columns = ", ".join('? AS "{}"'.format(c.replace('"', '""')) for c in job.columns)
            query = f"SELECT\n{job.code}FROM (SELECT {columns or 1})"
            for row in job.rows:
                values += database.execute(query, row).fetchone()
    return [math.nan if value is None else value for value in values]


def run_excel(jobs, folder, date_1904=False):
    """In LibreOffice, with each formula filled down beside its inputs."""
    xlsxwriter = pytest.importorskip("xlsxwriter")
    first = max(len(job.columns) for job in jobs)
    rows = [(job, row) for job in jobs for row in job.rows]
    options = {"use_future_functions": True, "date_1904": date_1904}
    with xlsxwriter.Workbook(folder / "all.xlsx", options) as book:
        sheet = book.add_worksheet()
        for i, (job, row) in enumerate(rows):
            for j, value in enumerate(row):
                is_text = isinstance(value, str)
                (sheet.write_string if is_text else sheet.write)(i, j, value)
            for j, formula in enumerate(job.code.split("\n")):
                sheet.write_formula(i, first + j, filled_down(formula, i + 1), None, "")
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    unformatted = "csv:Text - txt - csv (StarCalc):44,34,76,1,,1033,false,false,false"
    run(folder, "soffice", profile, "--headless", "--convert-to", unformatted, "all.xlsx")
    with open(folder / "all.csv", encoding="utf-8", newline="") as file:
        lines = zip(rows, csv.reader(file), strict=True)
        cells = [cell for (job, _), line in lines for cell in line[first : first + job.results]]
    errors = ("#N/A", "#NUM!", "#DIV/0!", "Err:502")  # the last is LibreOffice's for a bad argument
    return [math.nan if cell in errors else float(cell) for cell in cells]


def filled_down(formula, row):
    return re.sub(
        r'"[^"]*"|\b([A-Z]+)2\b(?!\()', lambda m: f"{m[1]}{row}" if m[1] else m[0], formula
    )


def as_argument(value, origin, target):
    """Excel takes a date as it is, and the others take the days since the origin."""
    if isinstance(value, datetime.datetime) and target != "excel":
        return (value - origin) / datetime.timedelta(days=1)
    return value


RUNNERS = {
    "python": run_python,
    "c": run_c,
    "javascript": run_javascript,
    "r": run_r,
    "julia": run_julia,
    "matlab": run_matlab,
    "fortran": run_fortran,
    "excel": run_excel,
    "sql": run_sql,
}

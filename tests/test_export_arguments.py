"""Exported functions convert durations and missing values, and refuse dates. Names that collide
with a target's own are respelled or refused."""

import datetime
import decimal
import inspect
import keyword
import re

import numpy as np
import pandas as pd
import pytest
from export_runners import RUNNERS, Job, numbers, run, run_excel, write
from numpy.testing import assert_allclose

import symfit_dsl as sf

NAN = np.nan
HOURS = np.array([0, 6, 18, 30, 48])
# Both are y = 2 + 4*days.
DURATION_FIT = sf.fit("y ~ t", {"t": HOURS.astype("m8[h]"), "y": 2 + HOURS / 6})
DATE_FIT = sf.fit("y ~ t", {"t": np.datetime64("2021-03-27T00") + HOURS, "y": 2 + HOURS / 6})
LEVEL_FIT = sf.fit("y ~ C(dose) + g", {"dose": [10, 20] * 2, "g": list("aabb"), "y": [1, 2, 5, 6]})


def load_export(fit):
    exec(fit.export("python"), namespace := {})
    return namespace["predict"]


@pytest.mark.parametrize("fit", [DURATION_FIT, DATE_FIT], ids=["duration", "date"])
@pytest.mark.parametrize(
    "values",
    [
        np.array([12, "NaT"], dtype="m8[h]"),
        np.array([43200 * 10**9, "NaT"], dtype="m8[ns]"),
        pd.Series(pd.to_timedelta(["12h", None])),
        pd.to_timedelta(["720min", None]),
        [datetime.timedelta(hours=12), None],
        [pd.Timedelta(hours=12), pd.NaT],
        np.array([np.timedelta64(720, "m"), pd.NA], dtype=object),
        np.ma.masked_array(np.array([12, 99], dtype="m8[h]"), [False, True]),
        np.ma.masked_equal([0.5, -99], -99),
        pd.array([0.5, None], dtype="Float64"),
        pd.Categorical([0.5, None]),
        [decimal.Decimal("0.5"), pd.NA],
    ],
)
def test_python_converts_durations_and_missing_values(fit, values):
    evaluate = load_export(fit)
    assert_allclose(evaluate(values), [4, NAN])
    assert_allclose([evaluate(value) for value in values], [4, NAN])


@pytest.mark.parametrize("fit", [DURATION_FIT, DATE_FIT], ids=["duration", "date"])
@pytest.mark.parametrize(
    "value",
    [
        np.datetime64("2021-03-28T00:00:00.000000000"),
        datetime.date(2021, 3, 28),
        [datetime.datetime(2021, 3, 28, tzinfo=datetime.UTC)],
        pd.Series(pd.to_datetime(["2021-03-28"])),
        pd.Series(pd.to_datetime(["2021-03-28"]).tz_localize("Europe/Oslo")),
        np.timedelta64(1, "M"),
    ],
)
def test_python_refuses_dates_and_months(fit, value):
    with pytest.raises(TypeError):
        load_export(fit)(value)


def test_python_converts_levels():
    masked = np.ma.masked_array(["b", "b"], [False, True])
    assert_allclose(load_export(LEVEL_FIT)(20, masked), [6, NAN])
    bands = pd.cut([1, 2, 7, 8], [0, 5, 10])
    assert_allclose(
        load_export(sf.fit("y ~ g", {"g": pd.Series(bands), "y": [1, 3, 5, 7]}))(bands),
        [2, 2, 6, 6],
    )


def test_r_converts_difftimes_and_factors_and_refuses_dates(tmp_path):
    calls = [
        'line(as.difftime(c(720, NA), units = "mins"))',
        'line(as.Date("2021-03-28") - as.Date("2021-03-27"))',
        "line(factor(c(2, 0.5)))",
        'levelled(factor(c(20, 10)), factor(c("b", "a"), levels = c("b", "a")))',
        'line(as.Date("2021-03-28"))',
        'line(as.POSIXct("2021-03-28", tz = "UTC"))',
    ]
    lines = [DATE_FIT.export("r", "line"), LEVEL_FIT.export("r", "levelled")]
    lines += [f'cat(tryCatch({call}, error = function(e) -1), "\\n")' for call in calls]
    actual = numbers(run(tmp_path, "Rscript", "--vanilla", write(tmp_path, "all.R", lines)))
    assert_allclose(actual, [4, NAN, 6, 10, 4, 6, 1, -1, -1])


def test_javascript_gives_nan_for_anything_but_a_number(tmp_path):
    values = '[0.5, new Date(0), null, undefined, "1", "", [1], true, 1n]'
    lines = [DATE_FIT.export("javascript"), f"console.log({values}.map(predict).join(' '));"]
    actual = numbers(run(tmp_path, "node", write(tmp_path, "all.js", lines)))
    assert_allclose(actual, [4, *[NAN] * 8])


def test_julia_refuses_periods_and_dates(tmp_path):
    values = "Any[1//2, Int8(1), missing, Hour(12), Day(1), Date(2021), DateTime(2021)]"
    lines = ["using Dates", DATE_FIT.export("julia")]
    lines.append(f"foreach(t -> println(try predict(t) catch; -1 end), {values})")
    script = write(tmp_path, "all.jl", lines)
    actual = numbers(run(tmp_path, "julia", "-O0", "--startup-file=no", script))
    assert_allclose(actual, [4, 6, NAN, -1, -1, -1, -1])


def test_matlab_converts_durations_and_integers_and_refuses_other_classes(tmp_path):
    """Octave has neither duration nor datetime, so minimal classes stand in for them."""
    for name in ("duration", "datetime"):
        (tmp_path / f"@{name}").mkdir()
        constructor = f"function d = {name}(h) d = class(struct('hours', h), '{name}'); end"
        write(tmp_path, f"@{name}/{name}.m", [constructor])
        write(tmp_path, f"@{name}/double.m", ["function x = double(d) x = d.hours; end"])
    write(tmp_path, "@duration/days.m", ["function x = days(d) x = d.hours / 24; end"])
    write(tmp_path, "predict.m", [DATE_FIT.export("matlab")])
    values = ["duration(12)", "int8(100)", "true", "'1'", "datetime(12)"]
    lines = [f"try, disp(predict({value})); catch, disp(-1); end" for value in values]
    actual = numbers(
        run(tmp_path, "octave-cli", "--norc", "--quiet", write(tmp_path, "m.m", lines))
    )
    assert_allclose(actual, [4, 402, 6, -1, -1])


def test_the_comment_gives_the_origin_of_dates_that_are_levels():
    fit = sf.fit("y ~ C(t)", {"t": np.datetime64("2021-03-27") + HOURS // 24, "y": HOURS})
    assert "days since 2021-03-27, one of 0, 1, 2" in fit.export("c")


@pytest.mark.parametrize("date_1904", [False, True])
def test_excel_takes_dates_in_either_date_system_and_zoned_dates_in_utc(date_1904, tmp_path):
    naive = pd.date_range("2021-03-27 09:20:07", periods=300, freq="37min")
    zoned = naive.tz_localize("Asia/Tokyo")
    y = np.sin(np.arange(300) / 9)
    jobs, expected = [], []
    for dates, cells, formula in [
        (naive, naive, "y ~ step(t, 12)"),
        (zoned, zoned.tz_convert("UTC").tz_localize(None), "y ~ t"),
    ]:
        fit = sf.fit(formula, {"t": pd.Series(dates), "y": y})
        source = fit.export("excel")
        assert ("A2 is t: a date and time in UTC" in source) == (dates is zoned)
        jobs.append(Job("", source, ["t"], [False], [[cell] for cell in cells], 1))
        expected += fit.fitted.tolist()
    assert_allclose(run_excel(jobs, tmp_path, date_1904), expected, atol=1e-12)


def test_excel_refuses_dates_that_it_cannot_hold():
    fit = sf.fit("y ~ t", {"t": np.datetime64("1899-12-01") + HOURS, "y": HOURS})
    with pytest.raises(sf.ExportError, match="1899-12-01"):
        fit.export("excel")


def make_name_table(names):
    table = pd.DataFrame(np.random.default_rng(0).random((3 * len(names) + 9, len(names))))
    return table.set_axis(names, axis=1).assign(
        response=np.arange(len(table)), level=np.resize(["a", "b"], len(table))
    )


def list_identifiers(source):
    code = re.sub(r'(?m)^\s*(#|//|%|!).*|""".*"""', "", source)
    return set(re.findall(r"(?<![\w.])[A-Za-z]\w*", code))


@pytest.mark.parametrize("target", sorted(RUNNERS.keys() - {"excel", "sql"}))
def test_every_identifier_of_an_export_is_usable_as_a_name_or_refused(target, tmp_path):
    table = make_name_table(["x"])
    fit = sf.fit("[response, x] ~ level + log(z) + spline(z, 1)", table.assign(z=table.x**2))
    names = list_identifiers(fit.export(target)) - {"response", "level"}
    names |= {"y1", "round", "gamma", "class", "EOF", "X", "ieee_class", *keyword.softkwlist[1:]}
    table = make_name_table(sorted(names))
    row = table.iloc[0]

    def create_job(fit, name):
        columns = list(fit.model.variables)
        is_text = [column == "level" for column in columns]
        return Job(name, fit.export(target, name), columns, is_text, [row[columns].tolist()], 1)

    wide = sf.fit("response ~ level + " + " + ".join(f"log(`{n}`)" for n in sorted(names)), table)
    assert_allclose(RUNNERS[target]([create_job(wide, "wide")], tmp_path), wide.fitted[:1])

    narrow, jobs = sf.fit("response ~ level + log(x)", table), {}
    for name in sorted(names - RUNNER_NAMES):
        try:
            jobs[name.lower()] = create_job(narrow, name)
        except sf.OptionError as error:
            assert repr(name) in error.message
    assert_allclose(RUNNERS[target](list(jobs.values()), tmp_path), narrow.fitted[0])


# The runners' own programs use these.
RUNNER_NAMES = {"t", "ieee_class"}


@pytest.mark.parametrize("compiler, extension", [("gcc", "c"), ("g++", "cpp")])
def test_c_compiles_beside_the_standard_headers(compiler, extension, tmp_path):
    columns = ["class", "new", "this", "not", "EOF", "M_PI", "stdin", "errno", "y1", "isnan"]
    table = make_name_table(columns)
    fit = sf.fit("response ~ level + " + " + ".join(f"`{name}`" for name in columns), table)
    lines = [f"#include <{header}.h>" for header in ("errno", "stdio", "stdlib", "time")]
    lines.append(fit.export("c"))
    for name in ["j0", "y0f", "erfl", "index", "time", "rand", "std", "template", "isnan"]:
        with pytest.raises(sf.OptionError, match=name):
            fit.export("c", name)
        lines.append(fit.export("c", f"fitted_{name}"))
    run(tmp_path, compiler, "-Wall", "-Werror", "-c", write(tmp_path, f"all.{extension}", lines))


def test_a_respelled_argument_does_not_take_the_name_of_another_column():
    fit = sf.fit("response ~ `a b` + a_b", make_name_table(["a b", "a_b"]))
    assert list(inspect.signature(load_export(fit)).parameters) == ["a_b_", "a_b"]


def test_latex_tells_a_greek_letter_from_its_name():
    text = sf.fit("response ~ θ + theta", make_name_table(["θ", "theta"])).export("latex")
    assert text.count(r"\theta") == 1 and r"\text{theta}" in text

"""The command line, as a user at a shell meets it."""

import ast
import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import symfit_dsl as sf
from symfit_dsl.cli import main
from symfit_dsl.cli.failures import with_flags

FORMULA = "y ~ poly(x,2) + g"


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def run(data, new, tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that has data.csv and new.csv."""
    monkeypatch.chdir(tmp_path)
    data.to_csv("data.csv", index=False)
    new.to_csv("new.csv", index=False)

    def command(*arguments, stdin=""):
        content = stdin.encode() if isinstance(stdin, str) else stdin
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        with pytest.raises(SystemExit) as caught:
            main(arguments)
        return Outcome(caught.value.code, *capsys.readouterr())

    return command


@pytest.fixture
def fit(run, data):
    """The fit that is saved as model.json."""
    assert run("fit", FORMULA, "data.csv", "--save", "model.json").code == 0
    return sf.fit(FORMULA, data)


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)


def strict_json(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def estimates(report):
    return {row["name"]: row["estimate"] for row in report["coefficients"]}


def test_fit_prints_the_summary(run, data):
    summary = with_flags(str(sf.fit(FORMULA, data).summary()))
    assert run("fit", FORMULA, "data.csv") == (0, f"{summary}\n", "")


def test_the_options_reach_the_fit(run, data):
    formula = "y = z + b*x^k"
    flags = ["--weights", "1/w", "--parameters", "z", "--start", "b=1,k=1", "--cov", "HC1"]
    report = strict_json(run("fit", formula, "data.csv", "--json", "--level", "0.9", *flags).out)
    expected = sf.fit(
        formula, data, weights="1/w", parameters=["z"], start={"b": 1, "k": 1}, cov="HC1"
    )
    assert estimates(report) == dict(expected.params)
    assert report["coefficients"][1]["low"] == expected.confint(0.9)["b"][0]
    assert (report["n"], report["rss"]) == (90, expected.rss)


def test_noise_and_sigma_reach_the_fit(run, data):
    flags = ["--noise", "x=0.1", "--json"]
    report = strict_json(run("fit", "y ~ x", "data.csv", *flags).out)
    assert estimates(report) == dict(sf.fit("y ~ x", data, noise={"x": 0.1}).params)
    rows = csv.DictReader(io.StringIO(run("fit", "y ~ 1", "data.csv", "--sigma", "3", "--csv").out))
    assert float(next(rows)["stderr"]) == pytest.approx(3 / 90**0.5)


def test_json_has_null_for_what_is_not_a_number(run):
    report = strict_json(run("fit", "y ~ x", "-", "--json", stdin="x,y\n0,1\n1,3\n").out)
    assert estimates(report) == pytest.approx({"Intercept": 1, "x": 2})
    assert report["coefficients"][0]["stderr"] is None


def test_parquet_on_standard_input(run, data):
    report = strict_json(run("fit", FORMULA, "-", "--json", stdin=data.to_parquet()).out)
    assert estimates(report) == dict(sf.fit(FORMULA, data).params)


def test_groups(run, data):
    reports = strict_json(run("fit", "y ~ x", "data.csv", "--by", "g", "--by", "h", "--json").out)
    assert reports[1]["group"] == {"g": "a", "h": "v"}
    expected = sf.fit("y ~ x", data.query("g == 'a' and h == 'v'"))
    assert estimates(reports[1]) == pytest.approx(dict(expected.params))


def test_a_failed_group_spares_the_others(run):
    rows = "g,x,y\n../up,0,1\n../up,1,3\n../up,2,5\n=b,0,1\n"
    code, out, err = run("fit", "y ~ x", "-", "--by", "g", "--csv", "--save", "{}.json", stdin=rows)
    assert code == 5
    assert "The group '=b' has no fit" in err
    good, bad = csv.DictReader(io.StringIO(out))
    assert (float(good["x"]), bad["g"], bad["x"]) == (pytest.approx(2), "'=b", "")
    assert sf.load("%2E%2E%2Fup.json").params["x"] == pytest.approx(2)


def test_plots(run):
    assert run("fit", FORMULA, "data.csv", "--plot", "fit.PNG").code == 0
    assert Path("fit.PNG").read_bytes().startswith(b"\x89PNG")
    assert run("fit", "y ~ x", "data.csv", "--plot", "r.svg", "--plot-kind", "residuals").code == 0
    assert "<svg" in Path("r.svg").read_text(encoding="utf-8")


def test_predict_adds_columns_to_each_row(run, fit, new):
    flags = ["--interval", "prediction", "--level", "0.8", "-o", "out.csv"]
    assert run("predict", "model.json", "new.csv", *flags) == (0, "", "")
    low, high = fit.interval(new, "prediction", 0.8)
    expected = new.assign(predicted=fit.predict(new), low=low, high=high)
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), expected, rtol=1e-14)


def test_predict_keeps_rows_and_labels_and_writes_plain_numbers(run, fit):
    rows = "id;x;g;cost\n007;2,5;a;-1.234,5\n008;NA;b;2\n"
    first, second = strict_json(run("predict", "model.json", "-", "--json", stdin=rows).out)
    predicted = fit.predict({"x": 2.5, "g": "a"}).item()
    assert first == pytest.approx(
        {"id": "007", "x": 2.5, "g": "a", "cost": -1234.5, "predicted": predicted}
    )
    assert second == {"id": "008", "x": None, "g": "b", "cost": 2, "predicted": None}


def test_written_text_is_no_spreadsheet_formula(run, fit):
    notes = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "a;=1", "-2.5", "-", "a-b"]
    rows = "x,g,=note\n" + "".join(f"2,a,{note}\n" for note in notes)
    written = [
        row[2] for row in csv.reader(io.StringIO(run("predict", "model.json", "-", stdin=rows).out))
    ]
    assert written == ["'=note", "'=1+1", "'+cmd", "'-2+3", "'@SUM(A1)", "a;'=1", *notes[-3:]]


def test_several_responses_and_back_transforms(run, data, new):
    model = run("fit", "[y, y2] ~ x", "data.csv", "--save", "-").out
    scored = pd.read_csv(io.StringIO(run("predict", "-", "new.csv", stdin=model).out))
    expected = sf.fit("[y, y2] ~ x", data).predict(new)
    np.testing.assert_allclose(scored[["predicted(y)", "predicted(y2)"]], expected)
    model = run("fit", "log(y) ~ x", "data.csv", "--save", "-").out
    scored = pd.read_csv(
        io.StringIO(run("predict", "-", "new.csv", "--back", "median", stdin=model).out)
    )
    np.testing.assert_allclose(scored.predicted, np.exp(sf.fit("log(y) ~ x", data).predict(new)))


def test_extrapolation_warns_once_in_the_words_of_the_shell(run, fit):
    code, _, err = run("predict", "model.json", "-", "--interval", "confidence", stdin="x,g\n9,a")
    assert code == 0
    assert err.startswith("Warning: x is outside") and err.count("--outside allow") == 1


def test_export(run, fit):
    out = run("export", "model.json", "c", "--name", "flow", "--at", "g=b").out
    assert out.strip() == fit.export("c", name="flow", at={"g": "b"}).strip()
    out = run("export", "model.json", "python", "--what", "gradient", "--digits", "3").out
    assert out.strip() == fit.export("python", what="gradient", digits=3).strip()


def test_check(run, data):
    data.loc[5, "y"] = 1000
    data.to_csv("spoilt.csv", index=False)
    expected = sf.fit("y ~ x", data).check()
    code, out, _ = run("check", "y ~ x", "spoilt.csv", "--json")
    assert "outliers" in [each["code"] for each in strict_json(out)]
    assert [each["serious"] for each in strict_json(out)] == [each.serious for each in expected]
    assert code == (8 if any(each.serious for each in expected) else 0)
    run("fit", "y ~ x", "spoilt.csv", "--save", "model.json")
    out = run("check", "model.json").out
    assert all(each.code in out for each in sf.load("model.json").check())


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["fit", "y ~ x +", "data.csv"], 3, "y ~ x +\n"),
        (["fit", "y = a*doze", "data.csv"], 3, "pass --parameters doze"),
        (["fit", "y ~ xx", "data.csv"], 4, "Did you mean 'x'"),
        (["fit", "y ~ x", "absent.csv"], 4, "Cannot read absent.csv"),
        (["fit", "y ~ x", "data.csv", "--by", "gg"], 4, "Did you mean 'g'"),
        (["fit", "y ~ x + I(2*x)", "data.csv"], 5, "--aliased drop"),
        (["fit", "y ~ x", "data.csv", "--loss", "hubert"], 2, "'huber'"),
        (["fit", "y ~ x", "data.csv", "--start", "a=1,5"], 2, "NAME=NUMBER"),
        (["fit", "y ~ x", "data.csv", "--plot", "plot.doc"], 2, ".png"),
        (["fit", "y ~ x", "data.csv", "--save", "absent/m.json"], 4, "folder does not exist"),
        (["fit", "y ~ x", "data.csv", "--save", "m", "-o", "./m"], 2, "Two outputs"),
        (["fit", "y ~ x", "data.csv", "--by", "g", "--save", "m.json"], 2, "--save m-{}.json"),
        (["fit", "y ~ x", "-", "--by", "g", "--save", "{}", "--plot", "k.png"], 2, "--plot k-{}"),
        (["fit", "y ~ x", "data.csv", "--level", "0.9"], 2, "--level needs"),
        (["predict", "-", "-"], 2, "Only one"),
        (["predict", "data.csv", "new.csv"], 4, "data.csv"),
        (["predict", "absent.json", "new.csv"], 4, "absent.json"),
        (["predict", "model.json", "new.csv", "--weights", "w"], 2, "--interval prediction"),
        (["export", "model.json", "cobol"], 2, "'fortran'"),
        (["check", "y ~ x"], 2, "need a FILE"),
    ],
)
def test_a_mistake_gets_a_message_and_a_code(run, fit, arguments, code, words):
    outcome = run(*arguments)
    assert (outcome.code, outcome.out) == (code, "")
    assert words in outcome.err


def test_a_damaged_model_on_standard_input(run):
    code, _, err = run("export", "-", "c", stdin="{")
    assert (code, err.startswith("Error: Standard input is not")) == (4, True)


@pytest.mark.skipif(sys.platform == "win32", reason="links need privileges")
def test_no_input_is_overwritten(run, fit):
    os.symlink("data.csv", "soft.csv")
    os.link("data.csv", "hard.csv")
    os.link("data.csv", "a.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for arguments in (
        ["fit", FORMULA, "data.csv", "--save", os.path.abspath("data.csv")],
        ["fit", FORMULA, "data.csv", "-o", "soft.csv"],
        ["fit", "y ~ x", "data.csv", "--by", "g", "--save", "{}.csv"],
        ["predict", "model.json", "soft.csv", "-o", "hard.csv"],
        ["export", "model.json", "c", "-o", "./model.json"],
        ["check", "model.json", "-o", "model.json"],
    ):
        code, _, err = run(*arguments)
        assert (code, "is an input" in err) == (2, True)
    with open("data.csv") as redirected:
        arguments = ["-m", "symfit_dsl", "fit", FORMULA, "-", "-o", "data.csv"]
        assert python(*arguments, stdin=redirected).returncode == 2
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_failed_write_leaves_the_old_file(run, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    Path("out.txt").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    code, _, err = run("fit", FORMULA, "data.csv", "-o", "out.txt")
    assert (code, err) == (4, "Error: Cannot write out.txt: No space left on device.\n")
    assert Path("out.txt").read_text() == "old"
    assert sorted(os.listdir()) == ["data.csv", "new.csv", "out.txt"]


@pytest.mark.parametrize(
    ("module", "extra"), [("click", "cli"), ("pyarrow", "files"), ("matplotlib", "plots")]
)
def test_a_missing_extra_gives_its_install_command(run, module, extra):
    script = f"import sys; sys.modules[{module!r}] = None; from symfit_dsl.cli import main; main()"
    plot = ["--plot", "fit.png"] * (extra == "plots")
    done = python("-c", script, "fit", FORMULA, "data.csv", *plot)
    assert done.returncode == 7
    assert f'pip install ".[{extra}]"' in done.stderr and "Traceback" not in done.stderr


def test_help_imports_no_numerical_library():
    done = python("-X", "importtime", "-m", "symfit_dsl", "fit", "--help")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--save" in done.stdout and "click.core" in imported
    assert not imported & {"numpy", "pyarrow", "scipy", "sympy"}


def test_each_lazy_name_loads_and_is_known_to_type_checkers():
    nodes = ast.walk(ast.parse(Path(sf.__file__).read_text(encoding="utf-8")))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    homes = {alias.name: node.module for node in imports for alias in node.names}
    assert set(sf.__all__) == set(homes) - {"TYPE_CHECKING"} <= set(dir(sf))
    for name in sf.__all__:
        assert getattr(sf, name) is getattr(sys.modules[homes[name]], name)
    assert not hasattr(sf, "absent")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_process_of_its_own_fits_without_importing_pandas(tmp_path, data, suffix):
    path = tmp_path / f"table.{suffix}"
    dated = data.assign(day=pd.date_range("2024-01-01", periods=len(data)))
    getattr(dated, f"to_{suffix}")(path, index=False)
    done = python("-X", "importtime", "-m", "symfit_dsl", "fit", "y ~ x + g + day", path)
    assert done.stdout[:1000] == str(sf.fit("y ~ x + g + day", dated).summary())[:1000]
    assert "pandas.core" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "stream"),
    [
        (["fit", "y ~ x", "-"], "out"),
        (["search", "y ~ x", "-"], "out"),
        (["fit", "y ~ x", "-", "--json"], "err"),
        (["fit", "y ~ x", "-", "--by", "g"], "err"),
        (["fit", "y ~ x", "-", "--save", "-"], "err"),
        (["search", "y ~ x", "-", "--csv"], "err"),
        (["search", "y ~ x", "data.csv", "--validation", "-"], "err"),
        (["check", "y ~ x", "-"], "err"),
        (["predict", "model.json", "-"], "err"),
        (["map", "~ x + y", "-"], "err"),
    ],
)
def test_read_notes_are_printed_once(run, fit, data, arguments, stream):
    outcome = run(*arguments, stdin="Batch 7\n" + data.to_csv(index=False))
    note = "Skipped 1 line above the header (line 1)"
    assert note in getattr(outcome, stream)
    assert (outcome.out + outcome.err).count(note) == 1 + ("--save" in arguments)


def test_model_that_holds_rows_is_saved_only_with_include_data(run, tmp_path):
    arguments = ["fit", "y ~ local(x)", "data.csv", "--save", "model.json"]
    code, _, error = run(*arguments)
    assert code == 2 and "pass --include-data." in error
    assert not (tmp_path / "model.json").exists()
    assert run(*arguments, "--include-data").code == 0
    assert run("predict", "model.json", "data.csv").code == 0
    assert run("fit", "y ~ x", "data.csv", "--include-data").code == 2

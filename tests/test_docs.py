"""The manual is true: its code runs and prints what it shows, and nothing public is left out."""

import dataclasses
import inspect
import re
import runpy
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import symfit_dsl as sf
from symfit_dsl.terms import registry

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
DOCS = sorted(ROOT.glob("docs/*.md"))
PAGES = [README, *DOCS]

FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# A text block straight after a Python block shows what that prints.
OUTPUT = re.compile(r"\s*```text\n(.*?)^```$", re.MULTILINE | re.DOTALL)

EXAMPLE_OUTPUT = {
    "first_fit.py": [
        "log(Volume) = 1.983*log(Girth) + 1.117*log(Height) - 6.632",  # as R's lm has it
        "rate = conc*(f1 + 208.6)/(conc + 0.05797)",  # as R's nls has it
        "if state is untreated: f1 = -42.03",
        "(simulated data)",
        "spline(pH)[7]",
        "otherwise: f1 = ",
    ],
    "enzyme_kinetics.py": ["44.9433", "Vmax.state[untreated]"],  # F, as R's anova of nls has it
    "dose_response.py": ["A is 125 times as potent as D"],  # the truth is 120
    "calibration_to_c.py": ["0.9 means 2.69", "double concentration(double density)"],
    "response_surface.py": ["(maximum) at temperature = 180."],
    "spectra_by_pls.py": ["0.46835", "PLS(): RMSE 0.2"],
    "searched_time_series.py": ["Eq(level, ", "lag(level, 2)"],
    "sammon_map.py": ["32 mapped", "Stress     0.0082"],
}


def read(path):
    return path.read_text(encoding="utf-8")


def short(path):
    return path.relative_to(ROOT).as_posix()


def prose(page):
    return FENCE.sub("", read(page))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`+[^`\n]*`+", "", prose(page)))
    return [target for target in targets if "://" not in target]


def words_in_code(pages):
    """The names in code spans and blocks, both whole and split at their dots."""
    code = " ".join(span for page in pages for span in re.findall(r"`+([^`]+)`+", read(page)))
    return {*re.findall(r"\w+", code), *re.findall(r"\w+(?:\.\w+)+", code)}


def assert_shown(shown, printed):
    """Each line is printed, in order. An ellipsis stands for anything, and spacing is free."""
    remaining = (" ".join(line.split()) for line in printed.splitlines())
    for line in filter(None, (" ".join(line.split()) for line in shown.splitlines())):
        pattern = ".*".join(map(re.escape, line.split("…")))
        assert any(re.fullmatch(pattern, each) for each in remaining), f"{line}\n\n{printed}"


@pytest.fixture
def folder(tmp_path, monkeypatch, scratch_registry):
    """An empty working folder, with no display."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("Agg")
    yield tmp_path
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=short)
def test_the_code_runs_and_prints_what_is_shown(page, folder, capsys):
    text, namespace = read(page), {"__name__": "__main__"}
    if "examples/data/" in text:  # where a reader finds it, at the root of a clone
        shutil.copytree(ROOT / "examples/data", folder / "examples/data")
    for block in FENCE.finditer(text):
        if block[1] != "python":
            continue
        padding = "\n" * text.count("\n", 0, block.start(2))  # so that tracebacks cite the page
        exec(compile(padding + block[2], page, "exec"), namespace)
        printed = capsys.readouterr().out
        if shown := OUTPUT.match(text, block.end()):
            assert_shown(shown[1], printed)


EXAMPLES = sorted(set(ROOT.glob("examples/*.py")) - {ROOT / "examples/gallery.py"})


@pytest.mark.parametrize("example", EXAMPLES, ids=short)
def test_an_example_prints_its_results(example, folder, capsys, monkeypatch):
    monkeypatch.syspath_prepend(example.parent)
    runpy.run_path(str(example), run_name="__main__")
    drawn = [picture.name for picture in folder.glob("*.png")]
    assert drawn == [each.name for each in ROOT.glob(f"examples/pictures/{example.stem}.png")]
    printed = capsys.readouterr().out
    assert [line for line in EXAMPLE_OUTPUT[example.name] if line not in printed] == []


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", *ROOT.glob("examples/**/README.md")], ids=short
)
def test_links_resolve(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in links(page) if not resolves(link)] == []


def test_the_readme_lists_every_page():
    assert set(map(short, DOCS)) - set(links(README)) == set()


def test_ci_runs_the_readmes_test_command():
    (command,) = (code for _, code in FENCE.findall(read(README)) if "pytest" in code)
    assert command.strip() in read(ROOT / ".ci/run")


def test_every_term_and_function_is_in_the_reference():
    assert set(registry.CALLABLE) - words_in_code([ROOT / "docs/language.md"]) == set()


def test_every_public_name_is_documented():
    members = {name for kind in (sf.Fit, sf.Groups) for name in vars(kind) if name[0] != "_"}
    options = set(inspect.signature(sf.fit).parameters) - {"unknown"}
    assert {*sf.__all__, *members, *options} - words_in_code([ROOT / "docs/api.md"]) == set()


def test_the_limits_are_as_documented():
    text = read(ROOT / "docs/embedding.md")
    for name, value in dataclasses.asdict(sf.Limits()).items():
        assert f"| `{name}` | {value:,} |" in text

"""Exported code is run by each language's own tool, and compared with the fit."""

import functools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
from conftest import simulate
from export_runners import RUNNERS, Job, as_argument, run, write
from numpy.testing import assert_allclose

import symfit_dsl as sf

FORMULAS = {
    "algebra": "y ~ log(x) + I(dose/count) + I(z^(1/3)) + log10(w) + abs(x - 3) + I(-z^2) + I(2^w)",
    "angles": "y ~ sin(x) + tan(z/3) + asin(w/3) + acos(z/4) + atan2(x - 3, z) + cosh(w) + tanh(x)",
    "rarer": "y ~ asinh(x) + acosh(z) + atanh(w/3) + log1p(x) + expm1(w) + I(x^z) + I(w^-2)",
    "steps": "y ~ floor(x - 3) + ceil(2 - z) + sign(w - 1) + max(x, z, 2.5) + min(log(x), w)",
    "special": "y ~ erf(x - 3) + erfc(z - 1) + gamma(w)",
    "spline": "y ~ spline(x, knots=5) + spline(z, knots=2, natural=True)",
    "pieces": "y ~ step(dose, knots=[1, 2]) + piecewise(x, knots=[3]) + fourier(z, 1)",
    "smooth": "y ~ smooth(x, k=6) + smooth(z, k=5, cyclic=True) + smooth(w, k=4, by=h)",
    "tensor": "y ~ smooth(x, z, k=3)",
    "network": "y ~ net(x, z, g, units=2)",
    "radial": "y ~ rbf(year, centers=4) + rbf(z, w, centers=3)",
    "factors": 'y ~ g*spline(x, knots=1) + flag*z + C(dose) + C(h, coding="sum")',
    "conditions": 'y ~ I(x > 3) + where(g != "a" & !(z > 2), w, 0) + where(flag | h == "u", x, 1)',
    "years": "y ~ poly(year, 6)",
    "date": "y ~ poly(day, 2)",
    "enzyme": "y = V*x/(K + x); V ~ g",
    "logistic": "share = K/(1 + exp(-r*(year - t0)))",
    "responses": "[y, y2] ~ poly(x, 2) + g",
    "long sum": "y ~ poly(x, z, w, degree=4)",
    "many levels": "y ~ site + x",
}
# Each has no value at the first of the rows in `UNDEFINED_AT`.
UNDEFINED = {
    "log": "y ~ log(x)",
    "root": "y ~ I(x^0.3) + sqrt(z)",
    "odd root": "y ~ I(x^(1/3))",
    "test of NaN": "y ~ where(log(x) < 1, z, w)",
    "unequal to NaN": "y ~ where(log(x) != 1, z, w)",
    "either of NaN": "y ~ where(log(x) < 1 | z > 2, z, w)",
    "max of NaN": "y ~ max(log(x), 1)",
    "step of NaN": "y ~ step(log(x), knots=[0.5, 1])",
}
UNDEFINED_AT = pd.DataFrame({"x": [-1.0, 2.0, 4.0], "z": 1.5, "w": 1.0})
INVERSES = {
    "inverse of a ratio": "y = V*x/(K + x); V ~ g",
    "inverse of a logistic": "share = K/(1 + exp(-r*(year - t0)))",
    "inverse of a quadratic": "rising ~ poly(x, 2)*h",
}
NAMES = ["lambda", "double", "end", "exp", "np", "Math", "out", "valid", "nan", "t1", "if", "pick"]
NAMES += ["flow rate", "flow.rate", "Flow_Rate", "θ", "流", "2nd", 'a"b', "*/ --", "p\\", "q??/"]
LEVELS = ["A", "a", "a*", "it's", 'say "hi"', "back\\", "two\nlines", "*/ -- # %", "naïve 🙂"]
LEVELS += ["%s${x}{0}", "None", "what??/", "long " * 30 + "end"]


class Case(NamedTuple):
    fit: Any
    inputs: pd.DataFrame
    expected: np.ndarray
    options: dict
    tolerance: float = 1e-12


def table(rows, seed):
    data = simulate(rows, seed)
    return data.assign(
        count=np.resize([3, 7, 5], rows),
        year=1990 + 6 * data.x,
        day=pd.Timestamp("2020-03-01") + pd.to_timedelta((data.x * 400).round(), unit="h"),
        share=80 / (1 + np.exp(4 - 1.5 * data.x)) + data.z,
        rising=data.x + 0.3 * data.x**2 + 0.1 * data.y,
        site=[f"site {i % 60}" for i in range(rows)],
    )


def predicted(fit, new, **options):
    inputs = new[list(fit.model.variables)]
    return Case(fit, inputs, fit.predict(new, outside="allow", **options), options)


def with_gaps(fit, new):
    """Each input missing in turn, then unseen levels, then a good row."""
    good = new[list(fit.model.variables)].iloc[0].to_dict()
    changes = [*({name: None} for name in good), {"g": "A"}, {"dose": 3}, {"flag": 2}, {}]
    rows = pd.DataFrame([good | change for change in changes], dtype=object)
    return Case(fit, rows, np.r_[[np.nan] * (len(rows) - 1), fit.predict(new[:1])], {})


def slopes(fit, new, names):
    def moved(name, step):
        return fit.predict(new.assign(**{name: new[name] + step}), outside="allow")

    differences = [(moved(name, 1e-5) - moved(name, -1e-5)) / 2e-5 for name in names]
    inputs = new[list(fit.model.variables)]
    return Case(fit, inputs, np.stack(differences, axis=-1), {"what": "gradient"}, 1e-7)


def inverted(fit, new):
    name = fit.model.variables[0]
    inputs = new[list(fit.model.variables)].assign(**{name: fit.predict(new, outside="allow")})
    inputs = inputs.rename(columns={name: fit.model.responses[0]})
    return Case(fit, inputs, new[name].to_numpy(), {"what": "inverse"}, 1e-11)


@functools.cache
def cases():
    data, new = table(180, seed=1), table(6, seed=3)
    new.loc[:1, "x"] = [0.7, 5.4]
    fit = functools.cache(lambda formula: sf.fit(formula, data))
    made = {key: predicted(fit(formula), new) for key, formula in FORMULAS.items()}
    made |= {key: inverted(fit(formula), new) for key, formula in INVERSES.items()}
    for key, formula in UNDEFINED.items():
        expected = np.r_[np.nan, fit(formula).predict(UNDEFINED_AT[1:])]
        made[key] = Case(
            fit(formula), UNDEFINED_AT[list(fit(formula).model.variables)], expected, {}
        )
    made["settled"] = predicted(fit("y ~ where(x > 0 & log(x) < 1, z, w)"), UNDEFINED_AT)
    made["gaps"] = with_gaps(
        fit('y ~ where(g == "b", z, 0) + step(x, knots=[3]) + flag + C(dose)'), data
    )
    made["gradient"] = slopes(fit("y ~ spline(x)*h + log(z):x"), new, ["x", "z"])
    made["gradients"] = slopes(fit("[y, y2] ~ poly(x, 2) + exp(z)"), new, ["x", "z"])
    made["logistic slope"] = slopes(fit(FORMULAS["logistic"]), new, ["year"])
    made["kinked slope"] = slopes(fit("y ~ abs(x - 3) + max(x, z) + I(x^z)"), new, ["x", "z"])
    made["back"] = predicted(fit("log(y) ~ x + g"), new, back="mean")
    declared = sf.fit("y ~ poly(x, 4) + x:I(z^2)", data, noise={"x": 0, "z": 0})
    made["corrected"] = predicted(declared, new, noise={"x": 0.1, "z": 0.2})
    fixed = predicted(fit("y ~ g*x"), new.assign(g="b"))
    made["fixed level"] = fixed._replace(inputs=new[["x"]], options={"at": {"g": "b"}})

    odd = pd.DataFrame(np.random.default_rng(1).uniform(1, 2, (180, len(NAMES))), columns=NAMES)
    odd = odd.assign(y=data.y, level=np.resize(LEVELS, 180))
    made["names"] = predicted(
        sf.fit("y ~ " + " + ".join(f"exp(`{n}`)" for n in NAMES), odd), odd[:2]
    )
    made["levels"] = predicted(sf.fit("y ~ level", odd), odd[: len(LEVELS)])
    return made


def job(name, case, target):
    origin = next((s.origin for _, s in case.fit.model.seen if s.origin is not None), None)
    records = case.inputs.to_dict("records")
    rows = [[as_argument(value, origin, target) for value in row.values()] for row in records]
    texts = [isinstance(value, str) for value in rows[-1]]
    code = case.fit.export(target, name, **case.options)
    return Job(name, code, list(case.inputs), texts, rows, case.expected.size // len(rows))


@pytest.mark.parametrize("target", RUNNERS)
def test_exported_code_computes_what_the_fit_does(target, tmp_path):
    chosen = dict(cases())
    if target in ("javascript", "sql"):
        with pytest.raises(sf.ExportError, match=r"needs (erf|gamma)"):
            chosen.pop("special").fit.export(target)
    jobs = [job(f"model{i}", case, target) for i, case in enumerate(chosen.values())]
    values = np.array(RUNNERS[target](jobs, tmp_path))
    ends = np.cumsum([case.expected.size for case in chosen.values()])
    assert len(values) == ends[-1]
    for (key, case), got in zip(chosen.items(), np.split(values, ends[:-1]), strict=True):
        tolerance = case.tolerance * np.nanmax(np.abs(case.expected))
        assert_allclose(got, case.expected.ravel(), rtol=0, atol=tolerance, err_msg=key)


def test_python_takes_whole_columns():
    for key, case in cases().items():
        if key != "date":
            exec(case.fit.export("python", **case.options), namespace := {})
            got = namespace["predict"](*(column for _, column in case.inputs.items()))
            assert_allclose(got.ravel(), case.expected.ravel(), rtol=1e-6, atol=1e-7, err_msg=key)


@pytest.mark.parametrize("target", sorted(RUNNERS.keys() - {"excel"}))
def test_lines_are_short(target):
    for key in ("long sum", "many levels", "factors", "names"):
        assert max(map(len, cases()[key].fit.export(target).split("\n"))) <= 100


def test_latex_is_typeset(tmp_path):
    # These two have characters for which pdfLaTeX has no font.
    shown = [case for key, case in cases().items() if key not in ("names", "levels")]
    odd = pd.DataFrame(
        {"θ_1 & $^~\\{%": np.resize(["#1 <a>", "naïve}", "two\nlines"], 9), "y": range(9)}
    )
    texts = [case.fit.export("latex", **case.options) for case in shown]
    texts.append(sf.fit(f"y ~ `{odd.columns[0]}`", odd).export("latex"))
    lines = [r"\documentclass{article}\usepackage{amsmath}\begin{document}"]
    lines += [*(f"\\[\n{text}\\]" for text in texts), r"\end{document}"]
    log = run(
        tmp_path, "pdflatex", "-draftmode", "-halt-on-error", write(tmp_path, "all.tex", lines)
    )
    assert "Missing character" not in log + (tmp_path / "all.log").read_text(errors="replace")

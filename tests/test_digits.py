"""`digits=` rounds correctly, and keeps the further digits that the fitted values need."""

import decimal
import re

import numpy as np
import pandas as pd
import pytest
import sympy
from conftest import simulate
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import symfit_dsl as sf


def load_export(fit, **options):
    exec(fit.export("python", "evaluate", **options), namespace := {})
    return namespace["evaluate"]


def evaluate_export(fit, table, **options):
    return load_export(fit, **options)(*(table[name] for name in fit.model.variables))


def list_numbers(equation):
    return sorted(abs(float(number)) for number in equation.rhs.atoms(sympy.Float))


def compute_tolerance(response, fitted, digits):
    """From the rows, which the library does not use, with a margin for the gaps between probes."""
    residual_sd = np.sqrt(np.mean((response - fitted) ** 2, axis=0))
    return 1.2 * np.maximum(residual_sd / 10, 10.0 ** (1 - digits) * np.ptp(response, axis=0))


def fit_proportion(slope):
    x = np.array([0.0, 1, 2, 4])
    return sf.fit("y ~ 0 + x", {"x": x, "y": slope * x})


def make_table():
    rng = np.random.default_rng(5)
    table = simulate(240, seed=5)
    noise = rng.normal(size=len(table))
    year = np.linspace(1991, 2023, len(table))
    wavelength = 1500 + np.r_[np.linspace(-900, 900, 40), np.linspace(17.2, 17.7, 200)]
    conc = np.resize(np.r_[0, np.geomspace(1e-9, 1e-2, 15)], len(table))
    start = rng.uniform(1.7e9, 1.8e9, len(table))
    duration = rng.uniform(10, 500, len(table))
    center = table.g.map({"a": 2003.37, "b": 2010.81, "c": 2015.26})
    return table.assign(
        year=year,
        trend=np.sin(year / 6) + 0.01 * noise,
        wavelength=wavelength,
        line=3 * np.exp(-(((wavelength - 1517.4372) / 0.0613) ** 2)) + 0.01 * noise,
        conc=conc,
        bound=5000.37 + 2 * conc / (3.1e-8 + conc) + 0.01 * noise,
        start=start,
        stop=start + duration,
        cost=0.0123456 * duration + 0.01 * noise,
        peaks=np.exp(-((year - center) ** 2) / 8) + 0.005 * noise,
        jump=5.0 * (year > year[121]) + 0.01 * noise,
        season=np.sin(2 * np.pi * year / 3.1234) + 0.01 * noise,
        tiny=1e-6 * (731.4159 + table.x + 0.01 * noise),
        level=np.resize([0.12345, 0.12349, 7.0], len(table)),
        day=pd.Timestamp("2001-02-03 04:05") + pd.to_timedelta((year - 1991) * 365, unit="D"),
    )


TABLE = make_table()
CASES = {
    "expanded polynomial": ("trend ~ poly(year, 5)", {}, {"expand": True}),
    "centered polynomial": ("trend ~ poly(year, 5)", {}, {}),
    "expanded spline": ("trend ~ spline(year, knots=4)", {}, {"expand": True}),
    "spline": ("trend ~ spline(year, knots=4)*h", {}, {}),
    "scaled input": ("trend ~ scale(year) + I(scale(year)^2)", {}, {}),
    "radial": ("trend ~ rbf(year, centers=7)", {}, {}),
    "narrow peak": (
        "line = a*exp(-((wavelength - m)/s)^2)",
        {"start": {"a": 3, "m": 1517.4, "s": 0.06}},
        {},
    ),
    "peak for each level": (
        "peaks = exp(-(year - m)^2/s); m ~ 0 + g",
        {"start": {"m": 2009, "s": 20}},
        {},
    ),
    "doses over decades": ("bound = c + a*conc/(k + conc)", {}, {}),
    "collinear inputs": ("cost ~ start + stop", {}, {}),
    "knot on a row": (f"jump ~ step(year, knots=[{TABLE.year[121]}])", {}, {}),
    "learned threshold": ("jump ~ I(scale(year) > 0.03)", {}, {}),
    "phase": ("season = sin(f*year + p)", {"start": {"f": 2 * np.pi / 3.1234, "p": 0}}, {}),
    "known sigma": ("tiny ~ x", {"sigma": 1e-8}, {}),
    "large weights": ("tiny ~ x", {"weights": np.full(len(TABLE), 1e12)}, {}),
    "numeric levels": ("y ~ C(level) + x", {}, {}),
    "two responses": ("[tiny, trend] ~ x + poly(year, 3)", {}, {"expand": True}),
}


@pytest.mark.parametrize("case", CASES)
def test_fitted_values_stay_within_tolerance_and_a_loaded_fit_agrees(case, tmp_path, evaluate):
    formula, fit_options, options = CASES[case]
    fit = sf.fit(formula, TABLE, **fit_options)
    fit.save(tmp_path / "fit.json")
    loaded = sf.load(tmp_path / "fit.json")
    response = TABLE[list(fit.model.responses)].to_numpy().squeeze()
    for digits in (2, 4):
        errors = np.abs(evaluate_export(fit, TABLE, digits=digits, **options) - fit.fitted)
        assert (errors <= compute_tolerance(response, fit.fitted, digits)).all()
    equation = fit.equation(digits=4, **options)
    assert str(loaded.equation(digits=4, **options)) == str(equation)
    if response.ndim == 1:
        exported = evaluate_export(fit, TABLE, digits=4, **options)
        assert_allclose(evaluate(equation.rhs, TABLE), exported, atol=1e-4 * np.ptp(response))


@settings(max_examples=60)
@given(st.floats(1e-8, 1e8), st.integers(1, 12))
def test_a_number_is_rounded_once(slope, digits):
    fit = fit_proportion(slope)
    expected = float(decimal.Context(prec=digits).create_decimal(fit.params["x"]))
    if not fit.params["x"].is_integer():
        assert float(fit.equation(digits=digits).rhs.subs("x", 1)) == expected
        assert load_export(fit, digits=digits)(1.0) == expected


@settings(max_examples=25)
@given(st.integers(0, 7), st.integers(1, 4), st.integers(1, 6), st.integers(0, 99))
def test_an_expanded_polynomial_stays_within_tolerance(log_offset, degree, digits, seed):
    rng = np.random.default_rng(seed)
    u = rng.uniform(0, 3, 30)
    table = {"x": 10 ** (log_offset / degree) + u, "y": rng.normal(np.cos(u), 0.02)}
    fit = sf.fit(f"y ~ poly(x, {degree})", table)
    errors = np.abs(evaluate_export(fit, table, digits=digits, expand=True) - fit.fitted)
    assert errors.max() <= compute_tolerance(table["y"], fit.fitted, digits)


def test_only_the_numbers_that_need_further_digits_get_them():
    t = np.linspace(1980, 1990, 50)
    y = 4.321987 * np.exp(-0.2468135 * (t - 1984.56789) ** 2)
    fit = sf.fit("y = a*exp(-k*(t - m)^2)", {"t": t, "y": y})
    assert list_numbers(fit.equation(digits=3)) == [0.247, 4.32, 1984.57]


def test_a_narrow_peak_in_two_inputs_keeps_the_digits_of_its_center():
    u, v = np.random.default_rng(1).normal([[1234.567], [765.432]], 1.5, (2, 80))
    u, v = np.r_[u, 0, 4096], np.r_[v, 0, 4096]
    table = {"u": u, "v": v, "y": np.exp(-((u - 1234.567) ** 2 + (v - 765.432) ** 2) / 3.21)}
    formula = "y = exp(-((u - a)^2 + (v - b)^2)/s)"
    fit = sf.fit(formula, table, start={"a": 1234, "b": 765, "s": 3})
    errors = np.abs(evaluate_export(fit, table, digits=3) - fit.fitted)
    assert errors.max() <= compute_tolerance(table["y"], fit.fitted, 3)


def test_a_knot_keeps_every_digit_only_at_a_jump():
    continuous = sf.fit("y ~ spline(x, knots=3)", TABLE).equation(digits=4)
    assert all(number == float(f"{number:.4g}") for number in list_numbers(continuous))
    fit = sf.fit("y ~ step(z, knots=1)", TABLE)
    assert next(iter(fit.model.knots.values()))[0] in list_numbers(fit.equation(digits=4))


def test_sympy_computes_with_the_printed_digits():
    equation, x = fit_proportion(0.1234499).equation(digits=3), sympy.Symbol("x")
    assert str(equation) == "Eq(y, 0.123*x)" and sympy.latex(equation) == "y = 0.123 x"
    assert float(equation.rhs.subs(x, 98765)) == 0.123 * 98765
    assert sympy.lambdify(x, equation.rhs)(98765.0) == 0.123 * 98765


def test_dates_stay_within_tolerance():
    fit = sf.fit("trend ~ spline(day, knots=3)", TABLE)
    errors = load_export(fit, digits=2, expand=True)(TABLE.day - TABLE.day.min()) - fit.fitted
    assert np.abs(errors).max() <= compute_tolerance(TABLE.trend, fit.fitted, 2)


def test_a_transformed_response_has_the_tolerance_of_the_scale_that_is_written(tmp_path):
    table = TABLE.assign(size=np.exp(0.123456 * (TABLE.year - 1900) + 0.01 * TABLE.trend))
    fit = sf.fit("log(size) ~ year", table)
    errors = evaluate_export(fit, table, digits=3) - fit.fitted
    assert np.abs(errors).max() <= compute_tolerance(np.log(table["size"]), fit.fitted, 3)
    errors = evaluate_export(fit, table, digits=3, back="median") - np.exp(fit.fitted)
    assert np.abs(errors).max() <= compute_tolerance(table["size"], np.exp(fit.fitted), 3)
    fit.save(tmp_path / "fit.json")
    assert sf.load(tmp_path / "fit.json").export("c", digits=3) == fit.export("c", digits=3)


@pytest.mark.parametrize("case", ["expanded polynomial", "narrow peak", "peak for each level"])
def test_a_gradient_keeps_the_digits_that_it_needs(case):
    formula, fit_options, options = CASES[case]
    fit = sf.fit(formula, TABLE, **fit_options)
    exact = evaluate_export(fit, TABLE, what="gradient", **options)
    rounded = evaluate_export(fit, TABLE, what="gradient", digits=3, **options)
    assert_allclose(rounded, exact, rtol=0, atol=0.02 * np.abs(exact).max())


def test_an_inverse_keeps_the_digits_that_it_needs_and_no_round_off():
    table = TABLE.assign(y=(TABLE.year - 1980.123) ** 2 / 77 + 0.01 * TABLE.trend)
    fit = sf.fit("y ~ poly(year, 2)", table)
    years = load_export(fit, what="inverse", digits=4, expand=True)(fit.fitted)
    errors = fit.predict({"year": years}, outside="allow") - fit.fitted
    assert np.abs(errors).max() <= compute_tolerance(table.y, fit.fitted, 4)
    assert not re.search(r"0000\d\b|9999\d\b", fit.export("c", what="inverse", digits=3))


def test_the_equation_in_the_summary_gives_the_fitted_values():
    fit = sf.fit("cost ~ start + stop", TABLE)
    right = str(fit.summary()).split("\n\n")[1].split("=")[1]
    values = sympy.lambdify(["start", "stop"], sympy.sympify(right))(TABLE.start, TABLE.stop)
    assert np.abs(values - fit.fitted).max() <= compute_tolerance(TABLE.cost, fit.fitted, 6)


def test_a_map_keeps_the_digits_that_it_needs():
    table = TABLE[:40].assign(stamp=1e6 + TABLE.w[:40])
    mapping = sf.nonlinear_map("~ x + z + stamp", table)
    exact = mapping.transform(table)
    errors = np.abs(evaluate_export(mapping, table, digits=3) - exact)
    assert (errors <= 0.01 * np.ptp(exact, axis=0)).all()
    assert len(str(mapping.equation(digits=3))) < 0.6 * len(str(mapping.equation()))


def test_an_argument_of_a_function_that_numpy_lacks_is_not_rounded(scratch_registry):
    function = sympy.Function("saturate")
    sf.register_function("saturate", function, np.tanh, lambda u: [1 - function(u) ** 2])
    fit = sf.fit("y ~ saturate(scale(x))", TABLE)
    (call,) = fit.equation(digits=3).rhs.atoms(function)
    expected = (TABLE.x - TABLE.x.mean()) / TABLE.x.std()
    assert_allclose(sympy.lambdify("x", call.args[0])(TABLE.x), expected, atol=1e-13)

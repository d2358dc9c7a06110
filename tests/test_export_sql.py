"""The SQL export gives `predict`'s value or NULL in each database, and never aborts a query."""

import functools
import math

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from export_runners import as_argument
from numpy.testing import assert_allclose, assert_array_equal
from sql_databases import database  # noqa: F401
from test_export_fitted_rows import WITH_SPECIAL_FUNCTIONS, list_cases
from test_export_running import cases, table

import symfit_dsl as sf
from symfit_dsl.cli.commands import commands

# ruff: noqa: F811

DOSES = np.repeat([0, 0.02, 0.1, 0.5, 2, 10, 50], 4)
WAVELENGTHS = np.linspace(200, 900, 141)
TINY = np.r_[5e-324, 1e-310, 10.0 ** np.linspace(-300, -2, 20), np.linspace(0.1, 1, 10)]


def compute_response(dose):
    return 5 + 70 * dose**1.4 / (0.8**1.4 + dose**1.4)


def compute_peak(x):
    return 3 * np.exp(-(((x - 550) / 9) ** 2))


def compute_step(x):
    return 2 + 2 * np.tanh((x - 550) / 0.4)


# Each passes through an infinity or an underflow at a fitted row: formula, x and the true curve.
EXTREME_MODELS = {
    "log dose": ("y = d + (c - d)/(1 + exp(b*(log(x) - m))); b > 0", DOSES, compute_response),
    "log2 dose": ("y = c + d*expit(b*log2(x) + m); b > 0", DOSES, compute_response),
    "ratio": ("y = c + d/(1 + (e/x)^b); e > 0; b > 0", DOSES, compute_response),
    "negative power": ("y = c + d/(1 + e*x^(-1.4))", DOSES, compute_response),
    "asymmetric": ("y = c + d/(1 + (0.8/x)^b)^0.05; b > 0", DOSES, compute_response),
    "slope by level": ("y = c + d/(1 + (0.8/x)^b); b ~ g", DOSES, compute_response),
    "weibull": ("y = c + d*exp(-exp(-b*(log(x) - m))); b > 0", DOSES, compute_response),
    "arrhenius": ("y = c + d*exp(-e/x); e > 0", DOSES, compute_response),
    "bounded functions": ("y ~ tanh(log(x)) + atan(1/x) + I(1/log(x))", DOSES, compute_response),
    "conditions": (
        "y ~ where(log(x) < -1, x, 1) + max(log(x), -3) + min(1/x, 4)",
        DOSES,
        compute_response,
    ),
    "peak": ("y = a*exp(-((x - m)/s)^2)", WAVELENGTHS, compute_peak),
    "powers of a tail": (
        "y ~ I(p^3) + I(p*p2) + I(0.001*x*p); p = exp(-((x - 550)/9)^2); p2 = exp(-(x - 545)^2/50)",
        WAVELENGTHS,
        compute_peak,
    ),
    "ratio of tails": (
        "y ~ I(p/(p + p2)); p = exp(-(x - 540)^2/220); p2 = exp(-(x - 560)^2/220)",
        WAVELENGTHS,
        compute_step,
    ),
    "logistic": ("y ~ I(1/(1 + exp(-5*(x - 550))))", WAVELENGTHS, compute_step),
    "softplus": ("y ~ log(1 + exp(2.027*(x - 550)))", WAVELENGTHS, compute_step),
    "sech": ("y ~ I(1/cosh(3*(x - 550))^2) + tanh(3*(x - 550))", WAVELENGTHS, compute_peak),
    "tiny inputs": ("y ~ x + I(x^2) + I(x^7) + log(x) + I(x^0.01)", TINY, np.sqrt),
    "log of a tiny product": ("y ~ log(x*(x + 0.5)*3)", TINY[4:], np.log),
    "huge inputs": ("y ~ poly(x, 3)", 1e60 * WAVELENGTHS, np.log),
    "tiny arguments": (
        "y ~ 0 + I(1e12*(log1p(x) + 2*expm1(x) + sinh(x) + tanh(x) + asinh(x) + atanh(x)))",
        1e-14 * WAVELENGTHS,
        lambda x: 1e12 * x,
    ),
}


@functools.cache
def fit_extreme_model(key):
    formula, x, compute_mean = EXTREME_MODELS[key]
    data = {"x": x, "g": np.resize(["a", "b"], len(x)).tolist()}
    y = np.random.default_rng(3).normal(compute_mean(x), 0.02)
    return sf.fit(formula, data | {"y": y}), data


def assert_values_close(actual, expected, tolerance=1e-12, message=""):
    tolerance *= np.nanmax(np.abs(expected))
    assert_allclose(actual.ravel(), np.ravel(expected), rtol=0, atol=tolerance, err_msg=message)


def convert_inputs(fit, inputs):
    """Return the columns as lists, with dates as days since the origin."""
    origin = next((seen.origin for _, seen in fit.model.seen if seen.origin is not None), None)
    columns = inputs.to_dict("list")
    return {name: [as_argument(x, origin, "sql") for x in columns[name]] for name in columns}


def list_exportable_cases():
    return {key: case for key, case in cases().items() if key not in ("special", "gaps")}


def assert_cases_match(database, cases_by_name, min_tolerance=0):
    for key, case in cases_by_name.items():
        columns = convert_inputs(case.fit, case.inputs)
        actual = database.evaluate_fit(case.fit, columns, **case.options)
        assert_values_close(actual, case.expected, max(case.tolerance, min_tolerance), key)


def test_every_export_test_model_has_its_expected_values(database):
    assert_cases_match(database, list_exportable_cases())


def test_export_equals_predict_at_each_fitted_row(database):
    exportable = {k: case for k, case in list_cases().items() if k not in WITH_SPECIAL_FUNCTIONS}
    assert_cases_match(database, exportable, 1e-11)


@pytest.mark.parametrize("key", EXTREME_MODELS)
def test_infinity_or_underflow_on_the_way_to_a_finite_value(database, key):
    fit, data = fit_extreme_model(key)
    assert_values_close(database.evaluate_fit(fit, data), fit.predict(data))


def test_no_input_aborts_a_query(database):
    magnitudes = [5e-324, 1e-200, 1e-20, 1, 1e4, 1e29, 1e99, 1e299, 1.797e308, math.inf]
    x = [None, math.nan, 0.0, *magnitudes, *(-magnitude for magnitude in magnitudes)]
    is_invalid = [value is None or not math.isfinite(value) for value in x]
    for key in EXTREME_MODELS:
        fit, _ = fit_extreme_model(key)
        for what in ("predict", "gradient"):
            actual = database.evaluate_fit(fit, {"x": x, "g": ["a"] * len(x)}, what=what)
            assert np.isnan(actual[is_invalid]).all(), key


def test_constants_in_place_of_columns_abort_no_query(database, data):
    """The planner evaluates constant subexpressions, even in a branch that no row takes."""
    fit = sf.fit("y ~ where(z > 2, log(x), 1/x) + exp(-x^2) + I(x^z)", data)
    database.create_inputs({"z": [1.5, 2.5]})
    for x in ("0", "-1", "1e-200", "5000"):
        inputs = f"(SELECT row_index, z, {x} AS x FROM inputs) AS constants"
        query = (
            f"SELECT {fit.export('sql', dialect=database.dialect)} FROM {inputs} ORDER BY row_index"
        )
        actual = database.run_query(query)
        if float(x) > 0:
            assert_allclose(
                actual, fit.predict({"x": [float(x)] * 2, "z": [1.5, 2.5]}, outside="allow")
            )
        else:
            assert np.isnan(actual).all()


def test_missing_value_or_unseen_level_gives_null(database, data):
    fit = sf.fit('y ~ where(g == "b", z, 0) + step(x, knots=[3]) + flag + C(dose)', data)
    valid = {"g": "a", "z": 2.0, "x": 4.0, "flag": True, "dose": 2}
    changes = [{name: None} for name in valid] + [{"g": "d"}, {"dose": 3}]
    changes += [{name: value} for name in "xz" for value in (math.nan, math.inf, -math.inf)]
    columns = {name: [(valid | change)[name] for change in [{}, *changes]] for name in valid}
    expected = fit.predict({name: [value] for name, value in valid.items()})
    assert_values_close(
        database.evaluate_fit(fit, columns), [*expected, *[math.nan] * len(changes)]
    )


@pytest.mark.parametrize(
    "term, x",
    [
        *[("log(x)", 0), ("log(x)", -1), ("sqrt(x)", -1e-320), ("I(x^40.5)", -1e-20)],
        *[("I(1/x)", 0), ("I(x^-2)", 0), ("exp(x)", 710), ("I(x*log(x))", 0), ("sin(1/x)", 0)],
        *[("asin(x/6)", 7), ("acosh(x)", 0.5), ("atanh(x/8)", 8), ("I(sqrt(x) > 1.5)", -1)],
    ],
)
def test_input_without_a_finite_value_gives_null(database, data, term, x):
    fit = sf.fit(f"y ~ {term}", data)
    actual = database.evaluate_fit(fit, {"x": [float(x), 2.0]})
    assert_values_close(actual, [math.nan, *fit.predict({"x": [2.0]})])


def test_integer_and_decimal_columns_are_computed_as_doubles(database):
    rng = np.random.default_rng(4)
    data = {"stamp": 2**60 + 1 + rng.integers(0, 2**50, 20), "n": rng.integers(1, 9, 20)}
    data |= {"price": rng.integers(100, 999, 20) / 100, "g": np.resize(["a", "b"], 20)}
    formula = (
        'y ~ stamp + I(1/n) + I(floor(price)/ceil(n + 6)) + I(where(g == "a", 0.003, 0.002)^9)'
    )
    fit = sf.fit(formula, data | {"y": rng.normal(size=20)})
    columns = {name: values.tolist() for name, values in data.items()}
    actual = database.evaluate_fit(fit, columns, {"price": "DECIMAL(5, 2)"})
    assert_values_close(actual, fit.fitted)


def test_levels_match_exactly_under_an_insensitive_collation(database):
    levels = ["e", "E", "é", "e ", " e", "\\", "\\' OR 1 = 1 --", "a\r\nb", "ß", "ss"]
    unseen = ["É", "E ", "", "SS"]
    fit = sf.fit("y ~ g", {"g": levels * 2, "y": np.arange(20.0)})
    types = {"g": "TEXT COLLATE NOCASE"} if database.name == "sqlite" else {}
    actual = database.evaluate_fit(fit, {"g": levels + unseen}, types)
    assert_values_close(actual, [*np.arange(5.0, 15), *[math.nan] * len(unseen)])


def test_names_and_comments_stay_text(database):
    names = ['a" + 1 --', "b] \\", "c\n; SELECT 1", "é'/*"]
    data = pd.DataFrame(np.random.default_rng(5).normal(size=(12, 5)), columns=[*names, "y"])
    data["d`"] = np.arange(12.0)
    fit = sf.fit("y ~ .", data)
    assert_values_close(database.evaluate_fit(fit, data.to_dict("list")), fit.fitted)


@functools.cache
def fit_nested_model(depth):
    data = table(40, seed=6).rename(columns={"z": "V1", "w": "t1"})
    units = (f"u{i + 1} = tanh(log(1 + exp(u{i}))/V1) + sin(u{i}*t1)" for i in range(depth))
    formula = "; ".join([f"y ~ u{depth} + g + flag + C(dose) + x:log(dose)", "u0 = 1/x", *units])
    return sf.fit(formula, data), data[["x", "V1", "t1", "g", "flag", "dose"]]


@pytest.mark.parametrize("depth", [2, 5])
def test_nested_model_names_its_subexpressions(database, depth):
    fit, data = fit_nested_model(depth)
    columns = data.to_dict("list")
    columns["x"][:4] = [None, math.nan, math.inf, 0.0]
    columns["dose"][4] = -1
    expected = np.r_[[math.nan] * 5, fit.fitted[5:]]
    assert_values_close(database.evaluate_fit(fit, columns), expected)


@pytest.mark.parametrize("dialect", ["ansi", "mysql", "sqlserver", "bigquery"])
def test_size_grows_linearly_with_nesting(dialect):
    shallow, deep = (len(fit_nested_model(n)[0].export("sql", dialect=dialect)) for n in (2, 5))
    assert deep < 4 * shallow


def test_ordinary_model_has_no_needless_guard(data):
    source = sf.fit("y ~ poly(x, 3) + x*z + spline(w, knots=3)", data).export("sql")
    assert source.count("CASE") == 2  # The test of the inputs, and the pieces of the spline.
    assert "SELECT" not in source


def test_date_in_place_of_days_gives_no_number(database):
    fit = cases()["date"].fit
    try:
        actual = database.evaluate_fit(fit, {"day": ["2020-04-01"]}, {"day": "DATE"})
    except Exception as error:
        assert database.name in ("duckdb", "postgresql") and "date" in str(error).lower()
    else:
        assert_array_equal(actual, [math.nan])


def fit_columns(formula, names):
    values = np.random.default_rng(7).uniform(1, 2, (len(names), 10))
    return sf.fit(formula, dict(zip(names, values, strict=True)))


@pytest.mark.parametrize(
    "dialect, first, second",
    [
        *((dialect, "pH", "ph") for dialect in ("ansi", "mysql", "sqlserver", "bigquery")),
        ("ansi", "é" * 31 + "x1", "é" * 31 + "x2"),
        ("mysql", "θ", "Θ"),
        ("sqlserver", "a b", "a b "),
    ],
)
def test_indistinguishable_columns_are_refused(dialect, first, second):
    fit = fit_columns(f"y ~ `{first}` + `{second}`", ["y", first, second])
    with pytest.raises(sf.ExportError, match=f"columns '{first}' and '{second}'"):
        fit.export("sql", dialect=dialect)


def test_indistinguishable_results_are_refused():
    with pytest.raises(sf.ExportError, match="results 'v' and 'V'"):
        fit_columns("[v, V] ~ x", ["v", "V", "x"]).export("sql")
    fit = fit_columns(f"{'y' * 62} ~ a + b", ["y" * 62, "a", "b"])
    with pytest.raises(sf.ExportError, match=r"results 'dy+/da' and 'dy+/db'"):
        fit.export("sql", what="gradient")


def test_dialect_is_checked(data):
    fit = sf.fit("y ~ x", data)
    with pytest.raises(sf.OptionError, match=r"'ansi', 'mysql', 'sqlserver'.*not 'oracle'"):
        fit.export("sql", dialect="oracle")
    with pytest.raises(sf.OptionError, match="needs the target 'sql', not 'c'"):
        fit.export("c", dialect="mysql")


def test_command_line_takes_a_dialect(data, tmp_path):
    fit = sf.fit("y ~ x", data)
    fit.save(path := tmp_path / "model.json")
    result = CliRunner().invoke(commands, ["export", str(path), "sql", "--dialect", "mysql"])
    assert result.output == fit.export("sql", dialect="mysql")


def test_map_export_equals_transform(database, data):
    inputs = data[["x", "z", "w"]][:30]
    mapping = sf.nonlinear_map("~ x + z + w", inputs)
    actual = database.evaluate_fit(mapping, inputs.to_dict("list"))
    assert_values_close(actual, mapping.transform(inputs))

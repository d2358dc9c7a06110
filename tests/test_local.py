"""local() against local regression written out plainly."""

import pickle

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from local_reference import loess_matrix
from numpy.testing import assert_allclose

import symfit_dsl as sf

SPREADS = {
    "even": lambda u: u,
    "tied": lambda u: np.round(40 * u),
    "gap": lambda u: u + 30 * (u > 0.4),
    "skewed": lambda u: (1.001 - u) ** -2,
    "far": lambda u: 1e9 + 100 * u,
}


def simulated(rows, spread="even", seed=0):
    rng = np.random.default_rng(seed)
    u, z = rng.uniform(size=(2, rows))
    y = np.sin(6 * u) + z**2 + rng.normal(0, 0.3, rows)
    return {"x": SPREADS[spread](u), "z": z, "y": y, "w": rng.uniform(0.3, 3, rows)}


def written(options):
    return ", ".join(f"{name}={value!r}" for name, value in options.items())


@pytest.mark.parametrize("spread", SPREADS)
@pytest.mark.parametrize("rows", [80, 6000])
@pytest.mark.parametrize(
    "options", [{"span": 0.5}, {"span": 0.2, "degree": 1, "kernel": "gaussian"}, {"span": 2}]
)
def test_values_and_errors_of_one_input(spread, rows, options):
    data = simulated(rows, spread)
    x, w = data["x"], data["w"]
    fit = sf.fit(f"y ~ local(x, {written(options)})", data, weights="w")
    some = x.argsort()[np.linspace(0, rows - 1, 30).astype(int)]
    at = np.append(x[some], np.linspace(x.min(), x.max(), 9))
    matrix = loess_matrix(x, at, weights=w, **options)
    close = {"atol": 1e-4 * fit.fitted.std(), "rtol": 1e-4}
    assert_allclose(fit.fitted[some], matrix[:30] @ data["y"], **close)
    assert_allclose(fit.predict({"x": at}, outside="allow"), matrix @ data["y"], **close)
    assert_allclose(fit.leverage[some], matrix[range(30), some], rtol=1e-3)
    low, high = fit.interval({"x": at}, level=0.6827, outside="allow")
    assert_allclose((high - low) / 2, fit.sigma * np.sqrt(matrix**2 @ (1 / w)), rtol=0.01)


@pytest.mark.parametrize("inputs", ["x", "xz", "xzw"])
def test_degrees_of_freedom_and_sigma(inputs):
    data = simulated(120)
    fit = sf.fit(f"y ~ local({', '.join(inputs)}, span=0.6)", data)
    left = np.eye(120) - loess_matrix([data[name] for name in inputs], span=0.6)
    assert_allclose(fit.residuals, left @ data["y"], atol=1e-7)
    assert fit.edf == pytest.approx(120 - np.trace(left))
    assert fit.sigma**2 == pytest.approx(fit.rss / np.square(left).sum())


def test_many_rows_of_two_inputs_are_interpolated_closely():
    data = simulated(25_000)
    fit, inputs = sf.fit("y ~ lo(x, z, span=0.4)", data), np.array([data["x"], data["z"]])
    direct = loess_matrix(inputs, inputs[:, :25], span=0.4) @ data["y"]
    assert_allclose(fit.fitted[:25], direct, atol=0.01 * fit.fitted.std())
    assert_allclose(fit.predict(data), fit.fitted, atol=1e-10)
    backwards = sf.fit(fit.formula, {name: values[::-1] for name, values in data.items()})
    assert_allclose(backwards.fitted[::-1], fit.fitted, atol=1e-9)


@settings(max_examples=60, deadline=None)
@given(st.lists(st.integers(0, 6), min_size=12, max_size=40), st.sampled_from([0.34, 0.5, 1, 3]))
def test_any_ties_give_a_finite_fit_that_follows_a_shift(values, span):
    x = np.array([*values, -1.0])
    y, new = np.cos(np.arange(len(x))), {"x": np.linspace(-2, 7, 19)}
    first, second = (
        sf.fit(f"y ~ local(x, span={span})", {"x": x, "y": y + shift}).predict(new, "allow")
        for shift in (0, 1000)
    )
    assert np.isfinite(first).all()
    assert_allclose(second - 1000, first, atol=1e-6)


def test_a_window_within_one_tie_gives_its_mean():
    data = {"x": np.repeat([0.0, 1, 5], 10), "y": np.arange(30.0)}
    fit = sf.fit("y ~ local(x, span=0.2)", data)
    assert_allclose(fit.predict({"x": [0, 1, 5, 0.5, 4]}), [4.5, 14.5, 24.5, 9.5, 24.5])


@pytest.mark.parametrize("formula, rows", [("local(x)", 90), ("local(x)", 3000), ("lo(x, z)", 90)])
def test_sensitivity_is_the_slope_of_predict(formula, rows):
    fit = sf.fit(f"y ~ {formula}", simulated(rows))
    new = {"x": np.linspace(0.11, 0.93, 7), "z": np.full(7, 0.4)}
    for name, slopes in fit.sensitivity(new).items():
        up, down = (fit.predict(new | {name: new[name] + step}) for step in (1e-7, -1e-7))
        assert_allclose(slopes, (up - down) / 2e-7, atol=1e-4)


@pytest.mark.parametrize("rows, tolerance", [(60, 1e-2), (60, 1e-5), (5000, 1e-3)])
def test_equation_is_within_its_tolerance(rows, tolerance):
    data = simulated(rows)
    data["x"] += 1
    fit = sf.fit("y ~ local(log(x), span=0.4)", data)
    x = np.append(np.linspace(data["x"].min(), data["x"].max(), 20_001), data["x"])
    function = sympy.lambdify(sympy.Symbol("x"), fit.equation(tolerance=tolerance).rhs)
    assert np.abs(function(x) - fit.predict({"x": x})).max() <= tolerance
    assert np.isnan(function(np.array([0.9, 2.1]))).all()


def test_exported_terms_share_the_tolerance():
    data, scope = simulated(150), {}
    fit = sf.fit("y ~ local(x) + w + local(z, span=0.3)", data)
    exec(fit.export("python", tolerance=1e-3), scope)
    assert np.abs(scope["predict"](data["x"], data["w"], data["z"]) - fit.fitted).max() <= 1e-3


@pytest.mark.parametrize(
    "term, options, message",
    [
        ("local(x)", {}, "Pass tolerance="),
        ("local(x)", {"tolerance": 1e-14}, "not enough"),
        ("local(x, z)", {"tolerance": 0.1}, "several inputs"),
    ],
)
def test_an_equation_that_cannot_be_written(term, options, message):
    with pytest.raises(sf.ExportError, match=message):
        sf.fit(f"y ~ {term}", simulated(100)).equation(**options)


@pytest.mark.parametrize("rows", [100, 2000])
@pytest.mark.parametrize(
    "terms",
    ["local(x)", "0 + local(x) + offset(z)", "local(x) + smooth(z)", 'smooth(x, knots="all")'],
)
def test_saving_and_pickling(terms, rows, tmp_path):
    data = simulated(rows)
    fit = sf.fit(f"y ~ {terms}", data)
    assert_allclose(fit.predict(data), fit.fitted, atol=1e-9)
    fit.save(tmp_path / "fit.json", include_data=True)
    for copy in sf.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit)):
        assert_allclose(copy.interval(data, "prediction"), fit.interval(data, "prediction"))
        assert str(copy.summary()) == str(fit.summary())
    assert_allclose(copy.leverage, fit.leverage)


@pytest.mark.parametrize("terms", ["local(x, span=0.4)", 'smooth(x, knots="all")', "lo(x) + z"])
def test_a_robust_loss_resists_outliers(terms):
    data = simulated(300)
    clean = sf.fit(f"y ~ {terms}", data)
    data["y"][::20] += 15
    fit = sf.fit(f"y ~ {terms}", data, loss="tukey")
    assert np.std(fit.fitted - clean.fitted) < 0.05
    widths = [np.subtract(*each.interval(data)).mean() for each in (fit, clean)]
    assert widths[0] == pytest.approx(widths[1], rel=0.2)


@pytest.mark.parametrize(
    "formula, options, message",
    [
        ("y ~ local(x, 0.5)", {}, "options by name"),
        ("y ~ local(x, degree=3)", {}, "0, 1 or 2"),
        ("y ~ local(x, span=0.02)", {}, "Raise span to 0.04"),
        ("y ~ local(x):z", {}, "no interaction"),
        ("y = a*z + b; b ~ local(x)", {}, "in an equation"),
        ("[y, w] ~ local(x)", {}, "one response"),
        ("y ~ x + local(x)", {}, "cannot tell"),
        ("y ~ local(x) + smooth(x)", {}, "cannot tell"),
        ("y ~ 0 + z + local(x)", {}, "intercept"),
        ("y ~ local(x)", {"cov": "HC3"}, "with cov"),
        ("y ~ local(x)", {"noise": {"x": 0.1}}, "with noise"),
        ("y ~ local(x) + z", {"method": sf.Ridge(1.0)}, "that method"),
        ("y ~ local(x)", {"method": "gcv"}, "Leave out method"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(sf.SymfitError, match=message):
        sf.fit(formula, simulated(100), **options)


def test_it_is_no_inner_relation():
    with pytest.raises(sf.OptionError, match="columns of its own"):
        sf.fit("y ~ x + z", simulated(50), method=sf.PCR(1, inner="local(t)"))


def test_there_is_no_design_matrix_before_the_fit():
    with pytest.raises(sf.OptionError, match="no column until"):
        sf.design_matrix("~ z + local(x)", simulated(50))


def test_a_lagged_input_has_intervals():
    data = {"y": np.random.default_rng(0).normal(size=60)}
    low, high = sf.fit("y ~ local(lag(y))", data).interval(data, outside="allow")
    assert (low < high)[1:].all()

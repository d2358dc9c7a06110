"""Penalised smooths, against mgcv, SciPy, finite differences and simulation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import make_smoothing_spline
from scipy.optimize import brentq

import symfit_dsl as sf
from symfit_dsl.solvers.reduction import triangle_of
from symfit_dsl.solvers.smoothness import Smoothness, _Trial
from symfit_dsl.solvers.triangle import Triangle


@pytest.fixture
def even():
    """By arithmetic alone, so that R has the same rows."""
    i = np.arange(300)
    x, z, error = (i**2 * root**0.5 % 1 for root in (2, 3, 5))
    g = np.array(list("abc"))[i % 3]
    return {"x": x, "z": z, "g": g, "y": np.sin(6 * x) + z * x + (g == "b") * x**2 + error - 0.5}


def wave(rows, seed=0, turns=6.0, noise=0.2):
    rng = np.random.default_rng(seed)
    x, t = rng.uniform(size=rows), rng.uniform(0, 5, rows)
    return {"x": x, "t": t, "y": np.sin(turns * x) + rng.normal(0, noise, rows)}


# From mgcv 1.8-41's gam, with bs="cr" or "cc": the edf and the fitted value of the second row.
@pytest.mark.parametrize(
    ("terms", "options", "edf", "fitted"),
    [
        ("g + smooth(x, k=12) + smooth(z, k=6)", {}, 12.48764, 1.0924577),
        ("smooth(x, k=12) + z", {"method": "gcv"}, 8.3501357, 0.9209099),
        ("smooth(x, k=12)", {"sigma": 0.3}, 9.0572489, 0.79548224),
        ("smooth(x, k=12)", {"sigma": 0.3, "method": "gcv"}, 7.9751042, 0.80398704),
        ("smooth(x, k=8, by=g)", {}, 19.757624, 0.88587399),
        ('s(x, k=9, bs="cc")', {}, 6.8359951, 0.80276512),
        ("te(x, z)", {}, 9.8205499, 0.97169683),
    ],
)
def test_fits_match_mgcv(even, terms, options, edf, fitted):
    fit = sf.fit(f"y ~ {terms}", even, **options)
    assert fit.edf == pytest.approx(edf, abs=2e-3)
    assert fit.fitted[1] == pytest.approx(fitted, abs=1e-5)
    assert fit.leverage.sum() == pytest.approx(fit.edf)


def test_errors_and_tests_match_mgcv(even):
    fit = sf.fit("y ~ g + smooth(x, k=12) + smooth(z, k=6)", even)
    assert fit.params["Intercept"] == pytest.approx(0.2454414)
    assert fit.stderr["g[b]"] == pytest.approx(0.04985172)
    assert_allclose(fit.smooths["smooth(x)"][:3], [7.6906318, 9.054474, 71.790447], rtol=1e-4)
    assert pytest.approx(21.87, rel=0.01) == fit.anova()["smooth(z)"].F
    assert np.isnan(fit.pvalues["smooth(x)[3]"])
    assert "smooth(x)[3]" not in fit.summary()


def test_a_knot_at_every_value_gives_scipys_smoothing_spline():
    data = wave(25)
    x, y = (values[data["x"].argsort()] for values in (data["x"], data["y"]))

    def excess(log):
        return np.trace(make_smoothing_spline(x, np.eye(25), lam=np.exp(log))(x)) - 6

    expected = make_smoothing_spline(x, y, lam=np.exp(brentq(excess, -15, 0)))
    grid = np.linspace(x[0], x[-1], 40)
    fit = sf.fit("y ~ smooth(x, k=25, df=6)", data)
    assert_allclose(fit.predict({"x": grid}), expected(grid), atol=1e-6)


@pytest.mark.parametrize("criterion", ["reml", "gcv"])
@pytest.mark.parametrize("known", [False, True])
def test_derivatives_of_the_criteria_match_finite_differences(criterion, known):
    rng = np.random.default_rng(0)
    reduced = Triangle(triangle_of(rng.normal(size=(40, 9))), 8)
    roughness = rng.uniform(size=(3, 8)) * (np.arange(8) > np.arange(1, 4)[:, None])
    problem = Smoothness(reduced, np.zeros(8), np.zeros(8, bool), roughness, 40, criterion, known)
    logs, steps = np.array([1.0, 3, 2]), 1e-5 * np.eye(3)
    _, slope, bend = _Trial(problem, logs).criterion()
    pairs = [(_Trial(problem, logs + step), _Trial(problem, logs - step)) for step in steps]
    assert_allclose(slope, [(a.score - b.score) / 2e-5 for a, b in pairs], atol=1e-7)
    changes = [(a.criterion().slope - b.criterion().slope) / 2e-5 for a, b in pairs]
    assert_allclose(bend, changes, atol=1e-7)


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(-40, 40), st.integers(-40, 40), st.sampled_from([0, 1e5]))
def test_units_and_row_order_do_not_matter(seed, x_power, y_power, origin):
    data = wave(60, seed)
    moved = {"x": (data["x"][::-1] + origin) * 10.0**x_power, "y": data["y"][::-1] * 10.0**y_power}
    first, second = (sf.fit("y ~ smooth(x)", table) for table in (data, moved))
    assert_allclose(second.fitted[::-1] / 10.0**y_power, first.fitted, atol=1e-6)


def test_bands_cover_the_truth_and_a_null_smooth_is_rarely_significant():
    fits = [
        (data, sf.fit("y ~ smooth(x) + smooth(t)", data))
        for data in map(wave, [150] * 100, range(100))
    ]
    bands = [(np.sin(6 * data["x"]), *fit.interval(data)) for data, fit in fits]
    assert 0.93 < np.mean([(low < truth) & (truth < high) for truth, low, high in bands]) < 0.995
    assert sum(fit.smooths["smooth(t)"].p < 0.05 for _, fit in fits) <= 11
    assert sum("few_knots" in [each.code for each in fit.check()] for _, fit in fits) <= 1


@pytest.mark.parametrize("turns", [25, 150])
def test_too_few_knots_are_reported(turns):
    data = wave(1500, turns=turns)
    (finding,) = sf.fit("y ~ smooth(x, k=6)", data).check()
    assert (finding.code, "Raise k" in finding.message) == ("few_knots", True)
    assert sf.fit("y ~ smooth(x, k=120)", data).check() == []


@pytest.mark.parametrize("right", ["2*x + 1", "3 + 0*x"])
def test_an_exact_line_stays_a_line(right):
    x = np.linspace(0, 1, 30)
    y = eval(right)
    fit = sf.fit("y ~ smooth(x)", {"x": x, "y": y})
    assert_allclose(fit.fitted, y)
    assert fit.edf == pytest.approx(2, abs=0.01)


def test_more_columns_than_rows():
    fit = sf.fit("y ~ smooth(x) + smooth(t)", wave(22, noise=0.1))
    assert 4 < fit.edf < 16
    assert fit.sigma == pytest.approx(0.1, rel=0.5)


def test_each_df_is_met_beside_a_free_smooth(data):
    fit = sf.fit("y ~ smooth(x, df=5, by=h) + smooth(z, df=2) + smooth(w)", data)
    assert_allclose([test.edf for test in fit.smooths.values()][:3], [4, 4, 1], atol=1e-4)


def test_by_brings_its_own_levels(data):
    short, long = (sf.fit(f"y ~ {t}", data) for t in ("smooth(x, by=g)", "g + smooth(x):g"))
    assert short.params == long.params
    assert list(short.smooths) == [f"smooth(x):g[{level}]" for level in "abc"]
    assert len(sf.fit("y ~ smooth(x) + smooth(x, by=g)", data).smooths) == 3


@pytest.mark.parametrize(("first", "period"), [(1, 12), (0, 24), (1, 7), (1, 365)])
@pytest.mark.parametrize("term", ["smooth(t, cyclic=True)", 's(t, bs="cc")'])
def test_cyclic_smooth_of_calendar_units_has_the_whole_period(term, first, period):
    t = first + np.arange(10 * period) % period
    mean = np.sin(2 * np.pi * t / period)
    fit = sf.fit(f"y ~ {term}", {"t": t, "y": np.random.default_rng(0).normal(mean, 0.02)})
    assert_allclose(fit.predict({"t": t + period}, outside="allow"), mean, atol=0.03)


def test_a_cyclic_smooth_repeats():
    hour = np.arange(240.0) % 24
    data = {"hour": hour, "y": np.cos(hour * np.pi / 12) + 0.1 * np.sin(np.arange(240) ** 2)}
    fit = sf.fit("y ~ smooth(hour, cyclic=True, boundary=[0, 24])", data)
    assert_allclose(fit.predict({"hour": [23.5, -0.5, 47.5]}, "allow"), 0.99, atol=0.04)
    assert np.ptp(fit.predict({"hour": [23.5, -0.5, 47.5]}, "allow")) < 1e-12


def test_a_large_factor_is_eliminated_without_changing_the_fit():
    data = wave(600) | {"unit": np.arange(600) % 120}
    fits = [sf.fit(f"y ~ smooth(x) + C(unit{how})", data) for how in ("", ', coding="sum"')]
    assert [fit.solution.form.curves[0].is_grouped for fit in fits] == [True, False]
    assert_allclose(fits[0].interval(data), fits[1].interval(data), atol=1e-6)
    assert fits[0].edf == pytest.approx(fits[1].edf)


@pytest.mark.parametrize("method", ["reml", "gcv"])
def test_each_response_has_its_own_smoothness(data, method):
    both = sf.fit("[y, y2] ~ smooth(x, k=8)", data, method=method)
    apart = [sf.fit(f"{y} ~ smooth(x, k=8)", data, method=method) for y in ("y", "y2")]
    assert_allclose(both.fitted.T, [fit.fitted for fit in apart], atol=1e-4)


def test_a_mechanism_beside_a_smooth():
    data = wave(400, noise=0.1)
    data["y"] += 3 * np.exp(-0.7 * data["t"])
    fit = sf.fit("y = a*exp(-k*t) + f; f ~ smooth(x)", data)
    assert abs(fit.params["k"] - 0.7) < 3 * fit.stderr["k"] < 0.06
    at_its_rate = sf.fit(f"y ~ exp(-{fit.params['k']!r}*t) + smooth(x)", data)
    assert_allclose(fit.fitted, at_its_rate.fitted, atol=1e-3)


def test_a_smooth_rate():
    data = wave(400, turns=0, noise=0.02)
    rate = 0.7 + 0.3 * np.sin(5 * data["x"])
    truth = 3 * np.exp(-rate * data["t"])
    fit = sf.fit("y = a*exp(-k*t); k ~ smooth(x)", data | {"y": data["y"] + truth})
    assert np.std(fit.fitted - truth) < 0.006


def test_a_robust_smooth_ignores_wild_readings():
    data = wave(300, noise=0.1)
    data["y"][::15] += 8
    fit = sf.fit("y ~ smooth(x)", data, loss="tukey")
    assert np.abs(fit.fitted - np.sin(6 * data["x"])).max() < 0.1
    assert fit.leverage.sum() == pytest.approx(fit.edf, rel=0.1)


@pytest.mark.parametrize("cov", ["HC0", "HC3"])
def test_sandwich_bands_keep_the_allowance_for_smoothing(cov):
    data = wave(3000, noise=1.0)
    widths = [
        np.diff(sf.fit("y ~ smooth(x)", data, cov=c).interval(data), axis=0)
        for c in (cov, "classic")
    ]
    assert np.mean(widths[0] / widths[1]) == pytest.approx(1, abs=0.02)


def test_a_line_in_disguise_is_refused_or_dropped(data):
    with pytest.raises(sf.IdentifiabilityError, match=r"smooth\(x\)\[1\] apart from"):
        sf.fit("y ~ scale(x) + smooth(x)", data)
    dropped = sf.fit("y ~ scale(x) + smooth(x)", data, aliased="drop")
    assert_allclose(dropped.fitted, sf.fit("y ~ smooth(x)", data).fitted, atol=1e-6)


@pytest.mark.parametrize(
    ("marked", "kind", "words"),
    [
        ("y ~ «smooth(x, 10)»", sf.FormulaError, "by name"),
        ("y ~ «smooth(x, k=2)»", sf.FormulaError, "from 3 up"),
        ("y ~ «smooth(x, k=5000)»", sf.FormulaError, 'knots="all"'),
        ("y ~ «smooth(x, z, k=100)»", sf.FormulaError, "Lower k"),
        ("y ~ «smooth(x, knots=5)»", sf.FormulaError, "k=…"),
        ("y ~ «smooth(x, z, k=[4, 4, 4])»", sf.FormulaError, "2 inputs"),
        ("y ~ smooth(x, by=«3»)", sf.FormulaError, "one column"),
        ("y ~ «smooth(x, df=4)»:smooth(z)", sf.FormulaError, "has no df"),
        ("y ~ «smooth(flag)»", sf.DataError, "3 distinct values"),
        ("y ~ «smooth(x, k=6, df=9)»", sf.DataError, "at most 6"),
        ("y ~ «smooth(x, cyclic=True, boundary=[0, 2])»", sf.DataError, "beyond the boundary"),
    ],
)
def test_bad_smooths_are_refused(refused, marked, kind, words):
    refused(marked, kind, words)


def test_what_assumes_no_penalty_is_refused(data):
    fit = sf.fit("y ~ smooth(x)", data)
    for method in ("profile", "bootstrap"):
        with pytest.raises(sf.OptionError, match="penalty"):
            fit.confint(method=method)
    with pytest.raises(sf.OptionError, match="penalty"):
        sf.fit("y ~ smooth(x)", data, noise={"x": 0.1})
    with pytest.raises(sf.OptionError, match="does not have"):
        sf.fit("y ~ x", data, method="gcv")
    assert np.isnan(sf.compare(sf.fit("y ~ x", data), fit)["p"]).all()

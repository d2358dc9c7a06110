"""Smooth terms beside others: the best smoothness, terms that overlap, and their tests."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symfit_dsl as sf
from symfit_dsl.sklearn import FormulaRegressor
from symfit_dsl.solvers.reduction import triangle_of
from symfit_dsl.solvers.smoothness import Smoothness, _Trial
from symfit_dsl.solvers.triangle import Triangle


def surface(rows=200, seed=0, noise=0.2):
    rng = np.random.default_rng(seed)
    x, z, w = rng.uniform(size=(3, rows))
    y = np.sin(5 * x) + z + rng.normal(0, noise, rows)
    return {"x": x, "z": z, "w": w, "g": rng.choice(list("abc"), rows), "y": y}


@pytest.mark.parametrize("criterion", ["reml", "gcv"])
@pytest.mark.parametrize("known", [False, True])
def test_the_criterion_is_traced_exactly_along_each_penalty(criterion, known):
    rng = np.random.default_rng(0)
    reduced = Triangle(triangle_of(rng.normal(size=(60, 9))), 8)
    roughness = np.array([[0, 1, 4, 9, 2, 0, 0, 0], [0, 0, 0, 3, 5, 1, 7, 2.0]])
    problem = Smoothness(reduced, np.zeros(8), np.zeros(8, bool), roughness, 60, criterion, known)
    grid = np.linspace(-6, 9, 7)
    traced = _Trial(problem, np.array([1.0, 2.0])).along(1, grid)
    assert np.ptp(traced - [problem.score(np.array([1.0, each])) for each in grid]) < 1e-9


@pytest.mark.parametrize("seed", [2, 3, 4, 12])
def test_a_fast_wave_is_not_left_as_a_line(seed):
    data = surface(80, seed, noise=0.3)
    data["y"] += np.sin(25 * data["w"]) - np.sin(5 * data["x"])
    fit = sf.fit("y ~ smooth(x, k=10) + smooth(z, k=10) + smooth(w, k=10)", data)
    assert fit.sigma < 0.55


@pytest.mark.parametrize("seed", [6, 13, 23])
def test_a_peak_is_found_on_a_smooth_baseline(seed):
    rng = np.random.default_rng(seed)
    t, place = rng.uniform(size=100), rng.uniform(0.2, 0.8)
    y = 2 * np.exp(-(((t - place) / 0.04) ** 2)) + t**2 + rng.normal(0, 0.2, 100)
    fit = sf.fit("y = a*exp(-((t - m)/w)^2) + f; f ~ smooth(t)", {"t": t, "y": y})
    assert fit.params["m"] == pytest.approx(place, abs=0.02)


@pytest.mark.parametrize(
    ("overlapping", "plain"),
    [
        ("x + smooth(x)", "smooth(x)"),
        ("smooth(x) + x", "smooth(x)"),
        ("0 + x + smooth(x)", "smooth(x)"),
        ("x*g + smooth(x, by=g)", "smooth(x, by=g)"),
        ("x*z + smooth(x, z)", "smooth(x, z)"),
        ("te(x, z) + s(x) + s(z)", "s(x) + s(z) + ti(x, z)"),
    ],
)
def test_a_smooth_leaves_out_what_simpler_terms_give(overlapping, plain):
    one, other = (sf.fit(f"y ~ {terms}", surface()) for terms in (overlapping, plain))
    assert len(one.params) == len(other.params)
    assert_allclose(one.fitted, other.fitted, atol=1e-5)


def test_beside_its_line_a_smooth_tests_linearity():
    tests = sf.fit("y ~ smooth(x) + x + smooth(z) + z", surface()).anova()
    assert max(tests["smooth(x)"].p, tests["z"].p) < 1e-10
    assert tests["smooth(z)"].p > 0.05


@pytest.mark.parametrize(
    "terms",
    [
        "local(w)",
        'smooth(w, knots="all")',
        "local(w) + local(x) + z",
        "smooth(w, k=8, cyclic=True) + smooth(x) + z",
    ],
)
def test_a_term_with_no_effect_has_even_p_values(terms):
    p = [next(iter(sf.fit(f"y ~ {terms}", surface(60, s)).smooths.values())).p for s in range(100)]
    assert 0.35 < np.mean(p) < 0.62


def test_a_window_of_all_the_rows_has_the_test_of_its_polynomial():
    data = surface(noise=3)
    for rest in ("", " + z"):
        found = sf.fit(f"y ~ local(x, span=1000000){rest}", data).anova()["local(x)"]
        assert_allclose(
            found[1:], sf.fit(f"y ~ poly(x, 2){rest}", data).anova()["poly(x)"][1:], 1e-4
        )


def test_columns_are_dropped_beside_local(tmp_path):
    data = surface()
    data["twice"] = 2 * data["z"]
    plain = sf.fit("y ~ local(x) + z + smooth(w)", data)
    sf.fit("y ~ local(x) + z + twice + smooth(w)", data, aliased="drop").save(
        tmp_path / "fit", include_data=True
    )
    loaded = sf.load(tmp_path / "fit")
    assert np.isnan(loaded.params["twice"])
    assert_allclose(loaded.interval(data, outside="raise"), plain.interval(data), atol=1e-6)
    assert np.isnan(loaded.predict(data | {"twice": data["z"]}, outside="nan")).all()
    assert_allclose(FormulaRegressor(str(plain.formula)).fit(data).predict(data), plain.fitted)


@pytest.mark.parametrize("seed", [12])
def test_gcv_is_not_led_to_a_curve_through_every_row(seed):
    assert sf.fit("y ~ smooth(x) + smooth(z)", surface(15, seed, 0.3), method="gcv").sigma > 0.15


def test_an_exact_line_is_not_given_a_curve():
    x = surface()["x"]
    assert sf.fit('y ~ smooth(x, knots="all")', {"x": x, "y": 2 * x}).edf < 2.1


def test_a_network_does_not_depend_on_the_unit_of_the_response():
    data = surface()
    small, large = (sf.fit("y ~ net(x, z)", data | {"y": unit * data["y"]}) for unit in (1, 1e6))
    assert_allclose(large.fitted / 1e6, small.fitted, atol=1e-3)


def test_a_tensor_has_knots_for_each_input():
    fit = sf.fit("y ~ smooth(x, z, k=[4, 6])", surface())
    sizes = {name: len(knots) for name, knots in fit.model.knots.items()}
    assert sizes == {"smooth(x, z)[1]": 2, "smooth(x, z)[2]": 4}
    assert "Knots" not in fit.summary()


@pytest.mark.parametrize(
    ("terms", "options", "takes_cov"),
    [
        ("smooth(x)", {}, True),
        ("local(x)", {}, False),
        ("x", {"loss": "huber"}, False),
        ("x", {"method": sf.Ridge(1)}, False),
    ],
)
def test_cov_is_advised_only_where_it_is_taken(terms, options, takes_cov):
    x, error = surface()["x"], np.random.default_rng(1).normal(size=200)
    findings = sf.fit(f"y ~ {terms}", {"x": x, "y": x + x * error}, **options).check()
    (message,) = (each.message for each in findings if each.code == "heteroscedastic")
    assert ("HC3" in message) == takes_cov

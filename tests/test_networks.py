"""net(), on simulated surfaces whose truth is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symfit_dsl as sf


def surface(truth, rows=300, noise=0.05, seed=0):
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(-1, 1, (2, rows))
    return {"a": a, "b": b, "y": truth(a, b) + rng.normal(0, noise, rows)}, truth(a, b)


def error(fit, truth):
    return np.sqrt(np.mean((fit.fitted - truth) ** 2))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "truth", [lambda a, b: a * b, lambda a, b: np.sin(4 * a) + b, lambda a, b: 2 * a]
)
def test_it_learns_well_below_the_noise(truth, seed):
    data, exact = surface(truth)
    fit = sf.fit("y ~ net(a, b, units=5)", data, seed=seed)
    assert error(fit, exact) < 0.025
    low, high = fit.interval(data)
    assert np.mean((low < exact) & (exact < high)) > 0.7


def test_it_finds_next_to_nothing_in_noise():
    samples = [surface(lambda a, b: 0 * a, noise=1.0, seed=seed) for seed in range(6)]
    errors = [error(sf.fit("y ~ net(a, b, units=6)", data), exact) for data, exact in samples]
    assert np.mean(errors) < 0.12  # 25 free coefficients would give 0.29


def test_it_does_not_run_through_a_few_rows():
    data, _ = surface(lambda a, b: np.sin(3 * a) * b, rows=20, noise=0.2)
    assert sf.fit("y ~ net(a, b, units=8)", data).df_resid > 5


def test_its_coefficients_are_its_equation(evaluate):
    data, _ = surface(lambda a, b: np.tanh(2 * a - b))
    fit = sf.fit("y ~ net(a, b, units=1)", data)
    intercept, weight, bias, *slopes = fit.params.values()
    scaled = [(data[name] - data[name].mean()) / data[name].std(ddof=1) for name in "ab"]
    assert_allclose(fit.fitted, intercept + weight * np.tanh(bias + np.dot(slopes, scaled)))
    assert_allclose(evaluate(fit.equation().rhs, data), fit.fitted)
    assert abs(weight) == pytest.approx(1, abs=0.05)


def test_units_do_not_matter():
    data, _ = surface(lambda a, b: a * b)
    moved = data | {"a": 1e3 * data["a"] + 1e5, "y": 1e-6 * data["y"]}
    first, second = (sf.fit("y ~ net(a, b)", table) for table in (data, moved))
    assert_allclose(1e6 * second.fitted, first.fitted, atol=2e-3)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ net(x, z, g)",
        "y ~ 0 + net(x, z) + g",
        "y ~ net(x, z) + smooth(w, k=5) + g",
        "[y, y2] ~ g + net(x, z)",
        "y = f + c*x*z^p; f ~ g + net(x, units=2)",
    ],
)
def test_it_stands_beside_other_terms(data, formula):
    fit = sf.fit(formula, data)
    assert np.array(fit.sigma).flat[0] == pytest.approx(0.3, abs=0.07)
    assert "net(" in fit.summary()


@pytest.mark.parametrize(
    ("marked", "words"),
    [
        ("y ~ «net(x)»:g", "no interaction"),
        ("y ~ net(x, «3»)", "by name"),
        ("y ~ «net(units=2)»", "needs an input"),
        ("y ~ «net(x, units=0)»", "from 1 up"),
        ("y ~ «net(x, units=1000)»", "up to 100"),
    ],
)
def test_bad_networks_are_refused(refused, marked, words):
    refused(marked, sf.FormulaError, words)

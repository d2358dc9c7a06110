"""Equations: the methods, bounds, modelled parameters, several responses, and refusals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit, least_squares

import symfit_dsl as sf

pytestmark = pytest.mark.filterwarnings("error")

DECAY = "y = a*exp(-k*x) + c"
METHODS = ["auto", "gauss-newton", "lm", "trf", "dogbox"]
START = {"a": 1, "k": 1, "c": 0}
X = np.linspace(0, 10, 40)


def decay(x, a, k, c):
    return a * np.exp(-k * x) + c


TABLE = {"x": X, "y": decay(X, 3, 0.5, 1) + np.random.default_rng(0).normal(0, 0.05, 40)}


def assert_like_scipy(fit, function, table, start, names=None, **options):
    params, cov = curve_fit(
        function, table["x"], table["y"], start, xtol=1e-14, ftol=1e-14, **options
    )
    names = names or list(fit.params)
    assert_allclose([fit.params[name] for name in names], params, rtol=1e-6, atol=1e-7)
    assert_allclose([fit.stderr[name] for name in names], np.sqrt(cov.diagonal()), rtol=1e-4)


@pytest.mark.parametrize("start", [None, START])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_reaches_the_optimum(method, start):
    assert_like_scipy(sf.fit(DECAY, TABLE, method=method, start=start), decay, TABLE, [3, 0.5, 1])


@pytest.mark.parametrize("method", METHODS[1:])
def test_history_runs_downhill_from_the_start(method):
    fit = sf.fit(DECAY, TABLE, method=method, start=START)
    history = fit.history
    path = np.column_stack([history[name] for name in START])
    assert history["step"][0] == "start"
    assert history["step"][1] == method
    assert_allclose(path[0], list(START.values()))
    assert_allclose(path[-1], list(fit.params.values()), rtol=1e-5)
    assert_allclose(history["rss"], [np.sum((TABLE["y"] - decay(X, *at)) ** 2) for at in path])
    assert (np.diff(history["rss"]) < 1e-12).all()


def test_gauss_newton_takes_the_textbook_step():
    a, k, c = start = np.array([2.5, 0.4, 1.2])
    jacobian = np.column_stack([np.exp(-k * X), -a * X * np.exp(-k * X), np.ones(40)])
    step = np.linalg.lstsq(jacobian, TABLE["y"] - decay(X, *start))[0]
    history = sf.fit(DECAY, TABLE, method="gauss-newton", start={"a": a, "k": k, "c": c}).history
    assert_allclose([history[name][1] for name in "akc"], start + step)


@pytest.mark.parametrize("method", METHODS)
def test_exact_data_are_fitted_to_rounding(method):
    fit = sf.fit(DECAY, {"x": X, "y": decay(X, 3, 0.5, 1)}, method=method, start=START)
    assert_allclose(list(fit.params.values()), [3, 0.5, 1], rtol=1e-12)


def test_weights_are_relative_and_sigma_is_absolute():
    spread = 0.02 + 0.01 * X
    relative, known = sf.fit(DECAY, TABLE, weights=spread**-2), sf.fit(DECAY, TABLE, sigma=spread)
    assert_like_scipy(relative, decay, TABLE, [3, 0.5, 1], sigma=spread)
    assert_like_scipy(known, decay, TABLE, [3, 0.5, 1], sigma=spread, absolute_sigma=True)


@pytest.mark.parametrize("method", ["auto", "gauss-newton", "trf", "dogbox"])
def test_a_bound_that_binds_fixes_its_parameter(method):
    fit = sf.fit(f"{DECAY}; 0 < k < 0.4", TABLE, method=method)
    assert fit.params["k"] == 0.4
    assert np.isnan(fit.stderr["k"])
    assert fit.df_resid == 38
    assert_like_scipy(fit, lambda x, a, c: decay(x, a, 0.4, c), TABLE, [3, 1], names="ac")


def test_a_slack_bound_changes_nothing():
    assert_like_scipy(sf.fit(f"{DECAY}; k > 0; 0 < c < 5", TABLE), decay, TABLE, [3, 0.5, 1])


def test_definitions_chain_and_numbers_fix():
    fit = sf.fit(f"{DECAY}; k = log(2)/half; c = 1", TABLE)
    assert list(fit.params) == ["a", "half"]
    assert_like_scipy(fit, lambda x, a, half: decay(x, a, np.log(2) / half, 1), TABLE, [3, 1])


def test_slopes_are_guarded_at_dose_zero():
    def hill(x, top, mid, h):
        return top / (1 + (x / mid) ** h)

    x = np.r_[0, 0, np.geomspace(0.01, 100, 12)]
    table = {"x": x, "y": hill(x, 90, 2, 1.3) + np.random.default_rng(1).normal(0, 2, 14)}
    assert_like_scipy(sf.fit("y = top/(1 + (x/mid)^h)", table), hill, table, [90, 2, 1.3])


def test_slopes_are_guarded_in_logistic_tails():
    def logistic(x, a, m, s):
        return a / 2 * (1 + np.tanh((x - m) / s / 2))

    x = np.r_[-5000, X, 5000]
    table = {"x": x, "y": logistic(x, 3, 5, 0.8) + np.random.default_rng(2).normal(0, 0.05, 42)}
    assert_like_scipy(sf.fit("y = a/(1 + exp((m - x)/s))", table), logistic, table, [3, 5, 0.8])


def test_many_rows_reach_the_optimum_of_them_all():
    rng = np.random.default_rng(3)
    x = rng.uniform(0, 10, 100_000)
    table = {"x": x, "y": decay(x, 3, 0.5, 1) + rng.normal(0, 0.3, len(x))}
    assert_like_scipy(sf.fit(DECAY, table), decay, table, [3, 0.5, 1])


def test_a_breakpoint_is_as_good_as_the_best_on_a_grid():
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x = np.sort(rng.uniform(0, 10, 25))
        y = 1 + 0.5 * x - np.maximum(x - 5, 0) + rng.normal(0, 0.4, 25)
        designs = (
            np.column_stack([x**0, x, np.maximum(x - m, 0)]) for m in np.r_[x[1:-1], 3:7:0.02]
        )
        least = min(np.linalg.lstsq(design, y)[1].item() for design in designs)
        fit = sf.fit("y = a + b*x + c*max(x - m, 0)", {"x": x, "y": y})
        assert least * 0.999 < fit.rss < least * (1 + 1e-8)


def rates_by_level(levels):
    rng = np.random.default_rng(4)
    codes, x = np.arange(levels).repeat(12), np.tile(np.linspace(0, 8, 12), levels)
    rates = rng.uniform(0.3, 1.5, levels)
    y = decay(x, 3, rates[codes], 1) + rng.normal(0, 0.05, len(x))
    return {"x": x, "y": y, "g": [f"g{code:03}" for code in codes]}, codes, rates


@pytest.mark.parametrize("levels", [3, 300])
def test_a_parameter_for_each_level(levels):
    table, codes, rates = rates_by_level(levels)
    fit = sf.fit(f"{DECAY}; k ~ 0 + g", table)
    a, *found, c = fit.params.values()
    x, k = table["x"], np.array(found)[codes]
    by_level = (-a * x * np.exp(-k * x))[:, None] * np.eye(levels)[codes]
    jacobian = np.column_stack([np.exp(-k * x), by_level, np.ones(len(x))])
    step, rss = np.linalg.lstsq(jacobian, table["y"] - decay(x, a, k, c))[:2]
    cov = np.linalg.inv(jacobian.T @ jacobian) * rss / (len(x) - levels - 2)
    assert_allclose(found, rates, rtol=0.2)
    assert_allclose(step, 0, atol=1e-7)
    assert_allclose(list(fit.stderr.values()), np.sqrt(cov.diagonal()), rtol=1e-6)
    contrasts = list(sf.fit(f"{DECAY}; k ~ g", table).params.values())[2:-1]
    assert_allclose(contrasts, np.subtract(found[1:], found[0]), atol=1e-6)


def test_a_parameter_modelled_on_a_covariate():
    def warmed(x, a, k0, k1, k2, c):
        return decay(x, a, k0 + k1 * z + k2 * z**2, c)

    rng = np.random.default_rng(5)
    z = rng.uniform(1, 3, 40)
    table = {"x": X, "z": z, "y": warmed(X, 3, 0.2, 0.1, 0.1, 1) + rng.normal(0, 0.01, 40)}
    fit = sf.fit(f"{DECAY}; k ~ poly(z, 2)", table)
    assert list(fit.params) == ["a", "k.Intercept", "k.z", "k.z^2", "c"]
    assert_like_scipy(fit, warmed, table, [3, 0.2, 0.1, 0.1, 1])


def test_several_responses_are_weighed_by_their_own_variances():
    product = 200 * (1 - np.exp(-0.5 * X)) + np.random.default_rng(6).normal(0, 10, 40)
    fit = sf.fit(f"{DECAY}; p = b*(1 - exp(-k*x))", {**TABLE, "p": product})

    def residuals(at):
        first, second = TABLE["y"] - decay(X, *at[:3]), product - at[3] * (1 - np.exp(-at[1] * X))
        return np.r_[first / fit.sigma["y"], second / fit.sigma["p"]]

    found = least_squares(residuals, [3, 0.5, 1, 200], method="lm", xtol=1e-14, ftol=1e-14)
    assert_allclose(list(fit.sigma.values()), [0.05, 10], rtol=0.3)
    assert_allclose(list(fit.params.values()), found.x, rtol=1e-6)
    assert_allclose(fit.cov, np.linalg.inv(found.jac.T @ found.jac), rtol=1e-4)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y = a*b*x + c", r"tell b apart from a\."),
        ("y = (a + b)*x + c", r"tell b apart from a\."),
        ("y = a*exp(b - k*x)", r"tell b apart from a\."),
        ("y = a*x/(b + c*x)", r"tell c apart from a, b\."),
        ("y = a + b*(x > m)", "m acts only through a condition"),
    ],
)
def test_parameters_that_cannot_be_found_are_named(formula, words):
    with pytest.raises(sf.IdentifiabilityError, match=words):
        sf.fit(formula, TABLE)


def test_fewer_rows_than_parameters_are_refused():
    with pytest.raises(sf.IdentifiabilityError, match="from 2 usable rows"):
        sf.fit(DECAY, {"x": [1, 2], "y": [3, 2]})


def test_an_optimum_at_infinity_is_refused_with_the_last_iterate():
    with pytest.raises((sf.IdentifiabilityError, sf.ConvergenceError), match="infinity") as caught:
        sf.fit("y = V*x/(K + x)", {"x": X, "y": 2 * X})
    assert caught.value.params["V"] / caught.value.params["K"] == pytest.approx(2, rel=1e-3)


def test_a_model_with_no_value_anywhere_is_refused():
    with pytest.raises(sf.ConvergenceError, match="finite in every row"):
        sf.fit("y = a*sqrt(-1 - k^2*x)", TABLE)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "lm"}, "knows no bounds"),
        ({"method": "newton"}, "method must be"),
        ({"start": {"k": -1}}, "outside"),
        ({"start": {"k": np.nan}}, "finite number"),
        ({"start": {"q": 1}}, "not a parameter"),
        ({"start": [1, 1, 1]}, "by name"),
    ],
)
def test_unsuitable_options_are_refused(options, words):
    with pytest.raises(sf.OptionError, match=words):
        sf.fit(f"{DECAY}; k > 0", TABLE, **options)

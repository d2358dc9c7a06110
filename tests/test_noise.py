"""Noise in the fitted inputs: corrected moments, orthogonal distance and corrected scores."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import least_squares

import symfit_dsl as sf
from symfit_dsl.estimate.noisy.scores import _pairing


def values(named):
    return np.array(list(named.values()))


def decay(rows=40):
    rng = np.random.default_rng(0)
    true = np.linspace(0.5, 6, rows)
    spread = 0.05 + 0.03 * true
    y = rng.normal(10 * np.exp(-0.5 * true), 0.2)
    return {"x": rng.normal(true, spread), "s": spread, "y": y}


def full_orthogonal_fit(table, sigma):
    """Every row's shift is an unknown beside the two parameters, whose bias is subtracted."""

    def residuals(p):
        curve = p[0] * np.exp(-p[1] * (table["x"] + p[2:]))
        return np.concatenate([(table["y"] - curve) / sigma, p[2:] / table["s"]])

    start = np.concatenate([[10, 0.5], np.zeros_like(table["x"])])
    found = least_squares(residuals, start, xtol=1e-14, ftol=1e-14)
    errors = np.sqrt(np.diag(np.linalg.inv(found.jac.T @ found.jac)))
    return found.x[:2] - compute_decay_bias(table, sigma, found.x), errors[:2], 2 * found.cost


def compute_decay_bias(table, sigma, unknowns):
    """Wolter and Fuller's bias: the regression of the residuals' expected value on the Jacobian."""
    (a, k), x = unknowns[:2], table["x"] + unknowns[2:]
    mean = a * np.exp(-k * x)
    variance = sigma**2 + (k * mean * table["s"]) ** 2
    expected = -(k**2) * mean * table["s"] ** 2 * sigma**2 / variance / 2
    jacobian = np.transpose([mean / a, -x * mean]) / np.sqrt(variance)[:, None]
    return np.linalg.lstsq(jacobian, expected / np.sqrt(variance))[0]


def test_a_line_has_the_textbook_slope(data):
    fit = sf.fit("y ~ x", data, noise={"x": 0.4})
    slope = np.cov(data.x, data.y, ddof=0)[0, 1] / (data.x.var(ddof=0) - 0.4**2)
    assert values(fit.params) == pytest.approx([data.y.mean() - slope * data.x.mean(), slope])


def test_a_weighted_parabola_solves_the_corrected_normal_equations(data):
    x, t = data.x.to_numpy(), (0.04 * data.z.to_numpy()) ** 2
    powers = np.array([x**0, x, x**2 - t, x**3 - 3 * t * x, x**4 - 6 * t * x**2 + 3 * t**2])
    moments = powers @ data.w.to_numpy()
    normal = [moments[i : i + 3] for i in range(3)]
    wanted = np.linalg.solve(normal, powers[:3] @ (data.w * data.y).to_numpy())
    for formula in ("y ~ poly(x,2)", "y = a + b*x + c*x^2"):
        fit = sf.fit(formula, data, noise={"x": "0.04*z"}, weights="w")
        assert values(fit.params) == pytest.approx(wanted, rel=1e-8)


def test_two_noisy_inputs_and_a_factor_are_recovered():
    rng, rows = np.random.default_rng(0), 40_000
    x, z, g = *rng.uniform(-2, 2, (2, rows)), rng.choice(["a", "b"], rows)
    y = rng.normal(1 + x * z + x**3 * (1 + (g == "b")), 0.5)
    table = {"x": rng.normal(x, 0.3), "z": rng.normal(z, 0.2), "g": g, "y": y}
    formula, truth = "y ~ x:z + x^3:g", [1, 1, 1, 2]
    fit = sf.fit(formula, table, noise={"x": 0.3, "z": 0.2})
    assert (np.abs(values(fit.params) - truth) < 4 * values(fit.stderr)).all()
    assert values(fit.stderr).max() < 0.02
    assert np.abs(values(sf.fit(formula, table).params) - truth).max() > 0.3


def test_the_errors_of_corrected_moments_match_the_scatter():
    rng, true = np.random.default_rng(0), np.linspace(-2, 2, 300)
    tables = (
        {"x": rng.normal(true, 0.2), "y": rng.normal(1 + true + true**2, 0.3)} for _ in range(250)
    )
    fits = [sf.fit("y ~ poly(x,2)", table, noise={"x": 0.2}) for table in tables]
    estimates = np.array([values(fit.params) for fit in fits])
    errors = np.mean([values(fit.stderr) for fit in fits], axis=0)
    assert estimates.mean(axis=0) == pytest.approx(1, abs=0.015)
    assert errors == pytest.approx(estimates.std(axis=0), rel=0.15)


@settings(max_examples=15)
@given(st.floats(1e-3, 1e3), st.floats(-1e4, 1e4))
def test_the_curve_does_not_depend_on_the_units(scale, origin):
    table = decay()
    moved = {**table, "x": scale * (table["x"] + origin), "s": scale * table["s"]}
    first, second = (sf.fit("y ~ poly(x,3)", each, noise={"x": "s"}) for each in (table, moved))
    assert second.predict(moved) == pytest.approx(first.predict(table), abs=1e-6)


def test_orthogonal_distance_matches_the_full_problem():
    fit = sf.fit("y = a*exp(-k*x)", decay(), noise={"x": "s"}, sigma=0.2)
    params, errors, total = full_orthogonal_fit(decay(), 0.2)
    assert values(fit.params) == pytest.approx(params, rel=1e-5)
    assert values(fit.stderr) == pytest.approx(errors, rel=1e-4)
    assert fit.rss == pytest.approx(total)
    assert "approximate" in str(fit.summary())


def test_an_unknown_scatter_makes_the_sum_its_degrees_of_freedom():
    fit = sf.fit("y = a*exp(-k*x)", decay(), noise={"x": "s"})
    params, _, total = full_orthogonal_fit(decay(), fit.sigma)
    assert values(fit.params) == pytest.approx(params, rel=1e-5)
    assert total == pytest.approx(38, rel=1e-4)


@pytest.mark.parametrize("formula", ["y ~ poly(x,2) + g", "y = a*x^b; a ~ g", "y ~ spline(x)"])
def test_little_or_no_noise_gives_the_plain_fit(data, formula):
    plain = values(sf.fit(formula, data).params)
    assert values(sf.fit(formula, data, noise={"x": 0}).params) == pytest.approx(plain)
    assert values(sf.fit(formula, data, noise={"x": 1e-5}).params) == pytest.approx(plain, abs=1e-4)


@pytest.mark.parametrize("formula", ["y ~ poly(x,2)", "y = a*x^b"])
def test_each_row_keeps_its_noise_among_gaps_and_groups(data, formula):
    noise = np.linspace(0.05, 0.2, len(data))
    data.loc[[3, 20], "y"] = np.nan
    groups = sf.fit_groups(formula, data, by="g", noise={"x": noise})
    for key, rows in data.dropna().groupby("g"):
        alone = sf.fit(formula, rows, noise={"x": noise[rows.index]})
        assert values(groups[key].params) == pytest.approx(values(alone.params), rel=1e-4)


@pytest.mark.parametrize(
    ("formula", "noise", "kind", "words"),
    [
        ("y ~ x", {"x": 5}, sf.IdentifiabilityError, "too large"),
        ("y ~ x", {"y": 0.1}, sf.OptionError, "sigma"),
        ("y ~ x", {"z": 0.1}, sf.OptionError, "not an input"),
        ("y ~ x", {"x": "z - 2"}, sf.DataError, "from 0 up"),
        ("y ~ abs(x - 3)", {"x": 0.1}, sf.OptionError, "kink"),
    ],
)
def test_refusals(data, formula, noise, kind, words):
    with pytest.raises(kind, match=words):
        sf.fit(formula, data, noise=noise)


@pytest.mark.parametrize("formula", ["log(y) ~ x", "log(y) = a*(x + b)"])
def test_the_mean_of_a_transformed_response_leaves_out_the_inputs_noise(formula):
    random = np.random.default_rng(0)
    true = random.uniform(0, 2, 20_000)
    data = {"x": random.normal(true, 0.3), "y": np.exp(random.normal(1 + 2 * true, 0.2))}
    fit = sf.fit(formula, data, noise={"x": 0.3})
    assert fit.predict({"x": 1.0}, back="mean")[0] == pytest.approx(np.exp(3.02), rel=0.03)


def wave(rows, noise, seed=0):
    random, true = np.random.default_rng(seed), np.linspace(0, 12, rows)
    return {"x": random.normal(true, noise), "y": random.normal(np.sin(true), 0.1)}


def assert_recovered(fit, truth):
    assert (np.abs(values(fit.params) - truth) < 3 * values(fit.stderr)).all()
    assert "bending" not in [finding.code for finding in fit.check()]


@pytest.mark.parametrize("noise", [0.2, 0.5])
def test_a_wave_is_not_biased_by_its_bending(noise, tmp_path):
    fit = sf.fit("y = a*sin(w*x)", wave(4000, noise), noise={"x": noise})
    assert_recovered(fit, [1, 1])
    assert fit.stderr["a"] < 0.03 * noise and "corrected scores" in fit.summary()
    assert fit.debiased().params == fit.params
    fit.save(tmp_path / "fit.json")
    assert sf.load(tmp_path / "fit.json").stderr == fit.stderr


def test_intervals_of_a_small_noisy_wave_cover():
    start = {"a": 1, "w": 1}
    tables = (wave(60, 0.3, seed) for seed in range(60))
    fits = [sf.fit("y = a*sin(w*x)", table, noise={"x": 0.3}, start=start) for table in tables]
    assert np.mean([fit.params["a"] for fit in fits]) == pytest.approx(1, abs=0.015)
    assert np.mean([np.prod(np.subtract(fit.confint()["a"], 1)) < 0 for fit in fits]) > 0.88


@pytest.mark.parametrize("points", [5, 7])
def test_the_pairing_has_the_right_mean_for_polynomials(points):
    nodes, weights = np.polynomial.hermite_e.hermegauss(12)
    read, weights = 0.7 + nodes, weights / weights.sum()
    grid = read[:, None] + np.arange(points) - points // 2
    paired = np.einsum("nj,jk,nk->n", grid**4 - grid, _pairing(points, 1.0, 1), (grid - 2) ** 4)
    assert weights @ paired == pytest.approx(weights @ (read**4 - read) * (0.7 - 2) ** 4)


def test_scores_take_two_noisy_inputs_weights_and_noise_by_row():
    random, rows = np.random.default_rng(0), 3000
    (x, z), spread = random.uniform(-2, 2, (2, rows)), random.uniform(0.1, 0.3, rows)
    weights, g = random.uniform(0.3, 3, rows), np.arange(rows) % 2
    y = random.normal((1 + g) * np.exp(-(x**2) - z**2 / 2), 0.05 / np.sqrt(weights))
    table = {"x": random.normal(x, spread), "z": random.normal(z, 0.25), "g": g, "y": y}
    noise = {"x": spread, "z": 0.25}
    fit = sf.fit("y = a*exp(-b*x^2 - c*z^2); a ~ g", table, noise=noise, weights=weights)
    assert_recovered(fit, [1, 1, 1, 0.5])
    assert "corrected scores" in fit.summary() and fit.sigma == pytest.approx(0.05, rel=0.1)


def test_scores_keep_to_bounds():
    fit = sf.fit("y = a*sin(w*x) + c; a > 1.03; c > 0.1", wave(2000, 0.3), noise={"x": 0.3})
    assert (fit.params["a"], fit.params["c"]) == (1.03, 0.1)
    assert fit.params["w"] == pytest.approx(1, abs=0.01) and np.isnan(fit.stderr["a"])


def test_a_step_too_sharp_for_scores_has_its_bending_subtracted():
    random, true = np.random.default_rng(0), np.linspace(-5, 5, 3000)
    table = {"x": random.normal(true, 0.6), "y": random.normal(10 / (1 + np.exp(-2 * true)), 0.2)}
    fit = sf.fit("y = top*expit(k*x)", table, noise={"x": 0.6})
    assert_recovered(fit, [10, 2])
    assert "less its bending" in fit.summary()


def list_codes(fit):
    return [finding.code for finding in fit.check()]


@pytest.mark.parametrize("row_count", [15, 40, 400])
@pytest.mark.parametrize("formula", ["y = a*sin(w*x)", "y ~ sin(x)", "y ~ spline(x, knots=4)"])
def test_debiased_changes_a_noise_fit_no_further(formula, row_count, tmp_path):
    fit = sf.fit(formula, wave(row_count, 0.15), noise={"x": 0.15})
    fit.save(tmp_path / "fit.json")
    for each in (fit, sf.load(tmp_path / "fit.json")):
        assert each.debiased().params == fit.params
        assert not values(each.parameter_bias()).any()
        assert "debiased" not in each.summary()


def test_steep_sigmoid_on_moderate_rows_is_unbiased():
    """Orthogonal distance alone overestimates the rate by 4.5% here."""
    rng, true, rates = np.random.default_rng(3), np.linspace(-4, 4, 160), []
    for _ in range(20):
        errors = rng.normal(0, [[0.5], [0.2]], (2, 160))
        for dx, dy in (errors, -errors):
            table = {"x": true + dx, "y": 10 / (1 + np.exp(-2 * true)) + dy}
            fit = sf.fit("y = h*expit(k*x)", table, noise={"x": 0.5}, start={"h": 10, "k": 2})
            rates.append(fit.params["k"])
    assert np.mean(rates) == pytest.approx(2, rel=0.02)


def test_uncertain_correction_is_a_finding_and_widens_the_intervals():
    """With 9 rows for each coefficient there are no corrected scores to verify the correction."""
    options = {"noise": {"x": 0.5}, "start": {"a": 1, "w": 1}}
    fits = [sf.fit("y = a*sin(w*x)", wave(18, 0.5, seed), **options) for seed in range(30)]
    flagged = [fit for fit in fits if "uncertain_correction" in list_codes(fit)]
    assert len(flagged) >= 3
    assert all(low < 1 < high for low, high in (fit.confint()["a"] for fit in flagged))


def test_correction_stops_at_a_bound():
    table, options = wave(15, 0.15), {"noise": {"x": 0.15}, "sigma": 0.1}
    limit = sf.fit("y = a*sin(w*x)", table, **options).params["a"] + 0.001
    bounded = sf.fit(f"y = a*sin(w*x); a > {limit}", table, **options)
    assert bounded.params["a"] == pytest.approx(limit, rel=1e-12) and bounded.params["a"] >= limit


@pytest.mark.parametrize("index", [185, 396])
def test_correction_that_diverges_is_not_applied(index):
    """These samples barely determine the rate, and a correction would ruin the fit."""
    true = np.linspace(-5, 5, 40)
    dx, dy = np.random.default_rng(1).normal(size=(400, 2, 40))[index]
    table = {"x": true + 0.5 * dx, "y": 10 / (1 + np.exp(-2 * true)) + 0.2 * dy}
    start = {"h": 10, "k": 2, "m": 0}
    fit = sf.fit("y = h*expit(k*(x - m))", table, noise={"x": 0.5}, start=start)
    assert fit.params["h"] == pytest.approx(10, abs=0.3) and fit.params["k"] > 0
    assert "uncertain_correction" in list_codes(fit)


def test_correction_that_is_not_finite_is_a_finding():
    """The second derivative of x^1.5 is infinite at x = 0."""
    x = np.linspace(0, 4, 15)
    table = {"x": x, "y": np.random.default_rng(0).normal(2 * x**1.5 + 1, 0.3)}
    fit = sf.fit("y = a*x^1.5 + c", table, noise={"x": "0.03*x"})
    assert values(fit.params) == pytest.approx([2, 1], abs=0.3)
    assert "uncertain_correction" in list_codes(fit)


def test_noise_fit_keeps_an_optimum_that_fits_about_as_well():
    x = np.linspace(0, 10, 60)
    table = {"x": x, "y": np.exp(-((x - 2) ** 2)) + 1.001 * np.exp(-((x - 8) ** 2))}
    fit = sf.fit("y = a*exp(-(x - m)^2)", table, noise={"x": 0.01})
    assert sorted([fit.params["m"], fit.alternatives[0]["m"]]) == pytest.approx([2, 8], abs=0.01)
    assert "ambiguous" in list_codes(fit)


@pytest.mark.parametrize("version", ["1", "2"])
def test_saved_uncorrected_fit_can_be_debiased(version):
    fit = sf.load(Path(__file__).parent / "saved" / version / "orthogonal.json")
    bias = values(fit.parameter_bias())
    assert bias.all()
    assert values(fit.debiased().params) == pytest.approx(values(fit.params) - bias, rel=1e-12)


@pytest.mark.parametrize("formula", ["y ~ x", "y = a*(x + b)"])
def test_noise_that_the_rows_contradict_is_refused(formula):
    x = np.linspace(0, 5, 200)
    data = {"x": x, "y": np.random.default_rng(0).normal(1 + 2 * x, 0.05)}
    with pytest.raises(sf.DataError, match="scatter much less"):
        sf.fit(formula, data, noise={"x": 0.3})


@pytest.mark.parametrize("terms", ["fourier(x, 2)", "x + exp(-x/4) + sin(x) + cos(2*x)"])
def test_waves_and_exponentials_as_terms_are_recovered(terms):
    random, true = np.random.default_rng(0), np.linspace(0, 12, 50_000)
    curve = np.sin(true) + 0.5 * np.cos(2 * true)
    data = {"x": random.normal(true, 0.3), "y": random.normal(curve, 0.1)}
    fit = sf.fit(f"y ~ {terms}", data, noise={"x": 0.3})
    assert fit.predict({"x": true[::997]}) == pytest.approx(curve[::997], abs=0.02)
    assert fit.sigma == pytest.approx(0.1, abs=0.02)

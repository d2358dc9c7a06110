"""Robust losses, and the standard errors that go with them."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import least_squares
from scipy.stats import norm

import symfit_dsl as sf

pytestmark = pytest.mark.filterwarnings("error")

DECAY = "y = a*exp(-k*x) + c"
TUNING = {"huber": 1.345, "soft_l1": 1.287, "cauchy": 2.385, "tukey": 4.685}
X = np.linspace(0, 10, 40)
MEAN = 3 * np.exp(-0.5 * X) + 1
SPOILT = MEAN + np.random.default_rng(0).normal(0, 0.05, 40) + 2 * (np.arange(40) % 12 == 5)


@pytest.mark.parametrize("formula", ["y ~ log(x)", "y = a + b*log(x)"])
@pytest.mark.parametrize(
    ("loss", "params", "stderr"),
    [
        # Computed with Rscript: summary(MASS::rlm(y ~ log(x), psi = …, acc = 1e-12)).
        ("huber", [2.342999214, 2.047102977], [0.2179099510, 0.1252082208]),
        ("tukey", [2.250627848, 2.061735426], [0.1774420878, 0.1019559135]),
    ],
)
def test_a_line_agrees_with_rlm(formula, loss, params, stderr):
    table = {"x": [0.5, 1, 2, 3, 5, 8, 12, 20], "y": [1.12, 2.21, 3.18, 9, 5.42, 6.81, 7.33, 8.52]}
    fit = sf.fit(formula, table, loss=loss)
    assert_allclose(list(fit.params.values()), params, rtol=1e-5)
    assert_allclose(list(fit.stderr.values()), stderr, rtol=1e-4)


@pytest.mark.parametrize(
    ("loss", "psi"), [("huber", sm.robust.norms.HuberT), ("tukey", sm.robust.norms.TukeyBiweight)]
)
def test_weighted_terms_agree_with_statsmodels(data, loss, psi):
    data.loc[::11, "y"] += 6
    fit, roots = sf.fit("y ~ x*z + g", data, loss=loss, weights="w"), np.sqrt(data.w.to_numpy())
    design = sf.design_matrix("~ x*z + g", data) * roots[:, None]
    truth = sm.RLM(data.y.to_numpy() * roots, design, psi()).fit(conv="coefs", tol=1e-12)
    assert_allclose(list(fit.params.values()), truth.params, rtol=1e-5)
    assert_allclose(list(fit.stderr.values()), truth.bse, rtol=1e-3)
    assert fit.sigma == pytest.approx(truth.scale, rel=1e-5)


@pytest.mark.parametrize("sigma", [None, 0.08])
@pytest.mark.parametrize("loss", ["huber", "soft_l1", "cauchy"])
def test_a_curve_minimises_the_loss_at_its_scale(loss, sigma):
    fit = sf.fit(DECAY, {"x": X, "y": SPOILT}, loss=loss, sigma=sigma)
    scale = sigma or np.median(np.abs(fit.residuals)) / norm.ppf(0.75)
    truth = least_squares(
        lambda at: at[0] * np.exp(-at[1] * X) + at[2] - SPOILT,
        [3, 0.5, 1],
        loss=loss,
        f_scale=TUNING[loss] * scale,
        ftol=1e-14,
        xtol=1e-14,
    )
    assert_allclose(list(fit.params.values()), truth.x, rtol=1e-6)


@pytest.mark.parametrize("loss", TUNING)
def test_a_curve_has_the_errors_of_its_tangent_plane(loss):
    fit = sf.fit(DECAY, {"x": X, "y": SPOILT}, loss=loss)
    a, k, _ = fit.params.values()
    plane = {"u": np.exp(-k * X), "v": -a * X * np.exp(-k * X), "r": fit.residuals}
    tangent = sf.fit("r = da*u + dk*v + dc", plane, loss=loss)
    assert_allclose(list(tangent.params.values()), 0, atol=1e-6)
    assert_allclose(fit.cov, tangent.cov, rtol=1e-4)
    assert loss in fit.history["step"]


@pytest.mark.parametrize("loss", ["soft_l1", "cauchy"])
def test_errors_match_the_scatter_of_simulated_estimates(loss):
    rng = np.random.default_rng(1)
    fits = [
        sf.fit("y ~ x", {"x": X, "y": X + rng.standard_t(2, 40)}, loss=loss) for _ in range(150)
    ]
    studentised = [(fit.params["x"] - 1) / fit.stderr["x"] for fit in fits]
    assert np.std(studentised) == pytest.approx(1, abs=0.17)


@pytest.mark.parametrize("loss", TUNING)
def test_exact_data_with_outliers_give_the_exact_curve(loss):
    fit = sf.fit(DECAY, {"x": X, "y": MEAN + 4 * np.isin(np.arange(40), [5, 20])}, loss=loss)
    assert_allclose(list(fit.params.values()), [3, 0.5, 1], rtol=1e-8)


def test_a_bound_holds_under_a_robust_loss():
    bounded, fixed = (
        sf.fit(f"{DECAY}; k {sign} 0.4", {"x": X, "y": SPOILT}, loss="huber") for sign in "<="
    )
    assert bounded.params["k"] == 0.4
    assert_allclose([bounded.params[name] for name in "ac"], list(fixed.params.values()), rtol=1e-6)
    assert_allclose([bounded.stderr[name] for name in "ac"], list(fixed.stderr.values()), rtol=1e-5)


def test_each_response_has_its_own_scale(data):
    data["y2"] *= 1000
    both = sf.fit("[y, y2] ~ x", data, loss="huber")
    for response in ("y", "y2"):
        alone = sf.fit(f"{response} ~ x", data, loss="huber")
        assert both.params[f"{response}.x"] == pytest.approx(alone.params["x"], rel=1e-6)
        assert both.stderr[f"{response}.x"] == pytest.approx(alone.stderr["x"], rel=1e-5)


def test_what_needs_least_squares_is_refused(data):
    with pytest.raises(sf.OptionError, match="errors of its own"):
        sf.fit("y ~ x", data, loss="huber", cov="HC3")
    with pytest.raises(sf.OptionError, match="plain least squares"):
        sf.fit("y ~ x", data, loss="huber").confint(method="profile")

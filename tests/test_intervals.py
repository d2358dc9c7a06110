"""Profile and bootstrap intervals, derived quantities and calibration."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import curve_fit

import symfit_dsl as sf

pytestmark = pytest.mark.filterwarnings("error")

SATURATION = "y = V*x/(K + x)"
X = np.array([0.5, 1, 2, 3, 5, 8, 12, 20])
Y = np.array([1.12, 2.21, 3.18, 4.41, 5.42, 6.81, 7.33, 8.52])
SHALLOW = {"x": [1, 2, 3, 4, 5], "y": [1.2, 1.7, 3.2, 3.4, 4.5]}
T = stats.t.ppf(0.975, 6)
(V, K), COV = curve_fit(lambda x, v, k: v * x / (k + x), X, Y, [10, 4], xtol=1e-14, ftol=1e-14)


@pytest.fixture
def fit():
    return sf.fit(SATURATION, {"x": X, "y": Y})


def ends(fit, method, **options):
    return np.array(list(fit.confint(method=method, **options).values()))


def least_at(k):
    shape = X / (k + X)
    return Y @ Y - (shape @ Y) ** 2 / (shape @ shape)


def test_errors_and_profiles_agree_with_r(fit):
    # Computed with Rscript: summary, confint and AIC of nls(y ~ V*x/(K + x)).
    assert_allclose(list(fit.params.values()), [10.077327074, 4.046385881], rtol=1e-7)
    assert_allclose(list(fit.stderr.values()), [0.2547966412, 0.2812288406], rtol=1e-6)
    assert fit.aic == pytest.approx(-1.593929004)
    assert_allclose(ends(fit, "profile"), [[9.478616, 10.743453], [3.406316, 4.809458]], rtol=1e-4)


def test_correlations(fit):
    assert_allclose(fit.corr, COV / np.sqrt(np.outer(COV.diagonal(), COV.diagonal())), rtol=1e-6)


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
def test_a_profile_ends_where_the_f_test_rejects(fit, level):
    low, high = fit.confint(level, "profile", names=["K"])["K"]
    assert low < K < high
    limit = least_at(K) * (1 + stats.f.ppf(level, 1, 6) / 6)
    assert_allclose([least_at(low), least_at(high)], limit, rtol=1e-5)


def test_a_profile_with_known_sigma_uses_chi_squared():
    interval = sf.fit(SATURATION, {"x": X, "y": Y}, sigma=0.3).confint(method="profile")["K"]
    excess = [(least_at(k) - least_at(K)) / 0.3**2 for k in interval]
    assert_allclose(excess, stats.chi2.ppf(0.95, 1), rtol=1e-5)


def test_a_profile_does_not_depend_on_the_parameterisation(fit):
    logged = sf.fit(f"{SATURATION}; K = exp(q)", {"x": X, "y": Y})
    assert_allclose(np.exp(ends(logged, "profile")[1]), ends(fit, "profile")[1], rtol=1e-6)


def test_a_profile_that_does_not_close_ends_at_infinity_or_its_bound():
    low, high = sf.fit(SATURATION, SHALLOW).confint(method="profile")["K"]
    bounded = sf.fit(f"{SATURATION}; K < 100", SHALLOW).confint(method="profile")["K"]
    assert high == np.inf
    assert bounded == pytest.approx((low, 100))


def test_a_linear_profile_is_the_wald_interval(data):
    fit = sf.fit("y = a + b*x; b > -100", data)
    assert_allclose(ends(fit, "profile"), ends(sf.fit("y ~ x", data), "wald"), rtol=1e-6)


@pytest.mark.parametrize("method", ["wald", "profile", "bootstrap"])
def test_intervals_that_cannot_be_found_are_nan(method):
    saturated = sf.fit(SATURATION, {"x": X[[1, 5]], "y": Y[[1, 5]]})
    held = ends(sf.fit(f"{SATURATION}; K < 3", {"x": X, "y": Y}), method, resamples=100)
    assert np.isnan(ends(saturated, method)).all()
    assert np.isnan(held).tolist() == [[False, False], [True, True]]


@pytest.mark.parametrize("options", [{}, {"weights": "x"}, {"sigma": 0.1}, {"cov": "HC2"}])
def test_the_bootstrap_nears_the_wald_interval_on_many_rows(options):
    x = np.linspace(0.5, 20, 200)
    y = 10 * x / (4 + x) + np.random.default_rng(0).normal(0, 0.2, 200) / np.sqrt(x)
    fit = sf.fit(SATURATION, {"x": x, "y": y}, **options)
    gaps = (ends(fit, "bootstrap") - ends(fit, "wald")).T / list(fit.stderr.values())
    assert_allclose(gaps, 0, atol=0.25)


def test_the_bootstrap_follows_the_skew_of_the_estimate():
    fit = sf.fit(SATURATION, {"x": X, "y": Y}, sigma=0.5)
    assert_allclose(ends(fit, "bootstrap"), ends(fit, "profile"), rtol=0.04)


def test_a_robust_bootstrap_ignores_outliers(data):
    data.loc[::15, "y"] += 100
    fit = sf.fit("y ~ x", data, loss="huber")
    widths = [np.diff(ends(fit, method, resamples=200)) for method in ("bootstrap", "wald")]
    assert_allclose(*widths, rtol=0.3)


def test_the_bootstrap_is_seeded(fit):
    assert (ends(fit, "bootstrap") == ends(fit, "bootstrap")).all()
    other = sf.fit(SATURATION, {"x": X, "y": Y}, seed=1)
    assert not np.allclose(ends(fit, "bootstrap"), ends(other, "bootstrap"), rtol=1e-6)


@pytest.mark.parametrize(
    "options",
    [{"level": 95}, {"method": "bca"}, {"names": ["Q"]}, {"method": "bootstrap", "resamples": 5}],
)
def test_bad_options_of_confint_are_refused(fit, options):
    with pytest.raises(sf.OptionError):
        fit.confint(**options)


def test_derive_is_the_delta_method(fit):
    gradient = np.array([1 / K, -V / K**2])
    error = np.sqrt(gradient @ COV @ gradient)
    assert_allclose(
        fit.derive("V/K"), [V / K, error, V / K - T * error, V / K + T * error], rtol=1e-5
    )


def test_derive_reads_definitions_and_quoted_names(fit, data):
    logged = sf.fit(f"{SATURATION}; K = exp(q)", {"x": X, "y": Y})
    assert_allclose(logged.derive("K")[:2], [K, np.sqrt(COV[1, 1])], rtol=1e-5)
    level = sf.fit("y = a*x^b; b ~ g", data).derive("b.Intercept + `b.g[c]`")
    cells = sf.fit("y = a*x^b; b ~ 0 + g", data)
    assert_allclose(level[:2], [cells.params["b.g[c]"], cells.stderr["b.g[c]"]], rtol=1e-6)


def test_derive_refuses_a_name_that_is_no_coefficient(fit):
    with pytest.raises(sf.FormulaError, match="x is not a coefficient"):
        fit.derive("V*x")


def test_inverse_includes_the_noise_of_the_reading(fit):
    found = fit.inverse(5.0)
    gradient = np.array([-K * 5 / (V - 5) ** 2, 5 / (V - 5)])
    variance = gradient @ COV @ gradient + (K * V / (V - 5) ** 2) ** 2 * least_at(K) / 6
    assert_allclose([found.value, found.stderr], [K * 5 / (V - 5), np.sqrt(variance)], rtol=1e-5)
    low, high = fit.interval({"x": [found.low, found.high]}, "prediction")
    assert_allclose([high[0], low[1]], 5)


def test_inverse_of_a_line_is_fiellers_interval():
    slope, intercept = np.polyfit(X, Y, 1)
    spread = T**2 * np.sum((Y - intercept - slope * X) ** 2) / 6
    gap, sxx = 5 - Y.mean(), np.sum((X - X.mean()) ** 2)
    roots = np.roots([slope**2 - spread / sxx, -2 * slope * gap, gap**2 - spread * (1 + 1 / 8)])
    found = sf.fit("y ~ x", {"x": X, "y": Y}).inverse(5)
    assert_allclose([found.low, found.high], np.sort(roots) + X.mean())


def test_inverse_takes_arrays_and_fixes_other_inputs(data):
    fit = sf.fit("y = a*x^b; a ~ g", data)
    readings = fit.predict({"x": [2, 3], "g": ["b", "b"]})
    assert_allclose(fit.inverse(readings, at={"g": "b"}).value, [2, 3])
    with pytest.raises(sf.OptionError, match="Fix all the others"):
        fit.inverse(readings)


def test_inverse_needs_the_sigma_of_the_new_reading():
    fit = sf.fit(SATURATION, {"x": X, "y": Y}, sigma=0.2)
    with pytest.raises(sf.OptionError, match="sigma"):
        fit.inverse(5)
    variances = [fit.inverse(5, sigma=sigma).stderr ** 2 for sigma in (1, 2)]
    assert np.diff(variances).item() == pytest.approx(3 * (K * V / (V - 5) ** 2) ** 2, rel=1e-5)


def test_inverse_needs_exactly_one_root(fit):
    with pytest.raises(sf.DataError, match="never 9"):
        fit.inverse(9)
    with pytest.raises(sf.DataError, match=r"more than once .* at 3, 7"):
        sf.fit("y ~ poly(x, 2)", {"x": X, "y": (X - 5) ** 2}).inverse(4)
    with pytest.raises(sf.DataError, match="finite"):
        fit.inverse(np.nan)

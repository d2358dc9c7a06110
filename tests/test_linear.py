"""A fit's numbers, against statsmodels and R."""

import pickle

import numpy as np
import pytest
import scipy.stats
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

import symfit_dsl as sf

SMALL = {
    "x": [1, 2, 4, 5, 7, 8, 11, 15],
    "z": [3, 1, 4, 1, 5, 9, 2, 6],
    "a": list("ppppqqqq"),
    "b": list("uvwuuvvu"),
    "y": [2.1, 2.9, 5.2, 5.8, 8.4, 8.7, 12.5, 15.9],
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("y ~ 1", "y ~ 1"),
        ("y ~ g + x*z", "y ~ g + x*z"),
        ("y ~ 0 + x + z", "y ~ 0 + x + z"),
        ("log(y) ~ poly(x, 3)", "np.log(y) ~ x + I(x**2) + I(x**3)"),
        ("y ~ spline(x, knots=4)", "y ~ bs(x, df=7)"),
        ("y = a + b*x + c/z", "y ~ x + I(1/z)"),
    ],
)
def test_figures_match_statsmodels(data, ours, theirs, weighted):
    weights = data.w.to_numpy() if weighted else np.ones(len(data))
    fit = sf.fit(ours, data, weights="w" if weighted else None)
    other = smf.wls(theirs, data, weights=weights).fit()
    leverage = np.square(np.linalg.qr(other.model.wexog).Q).sum(axis=1)
    expected = {
        "params": other.params,
        "stderr": other.bse,
        "pvalues": other.pvalues,
        "cov": other.cov_params(),
        "rss": other.ssr,
        "sigma": other.scale**0.5,
        "n": other.nobs,
        "df_resid": other.df_resid,
        "edf": len(other.params),
        "r2": other.rsquared,
        "adj_r2": other.rsquared_adj,
        "loglik": other.llf,
        "aic": other.aic + 2,  # R counts the variance as a parameter
        "bic": other.bic + np.log(other.nobs),
        "fitted": other.fittedvalues,
        "residuals": other.resid,
        "leverage": leverage,
        "press": np.square(other.wresid / (1 - leverage)).sum(),
    }
    for name, value in expected.items():
        assert_allclose(getattr(fit, name), value, rtol=1e-8, atol=1e-13, err_msg=name)
    assert_allclose(fit.confint(0.9), other.conf_int(0.1))


@pytest.mark.parametrize("cov", ["HC0", "HC1", "HC2", "HC3"])
def test_hc_errors(data, cov):
    fit = sf.fit("y ~ g + x*z", data, weights="w", cov=cov)
    other = smf.wls("y ~ g + x*z", data, weights=data.w).fit(cov_type=cov, use_t=True)
    assert_allclose(fit.cov, other.cov_params())
    assert_allclose(fit.pvalues, other.pvalues)


def test_known_sigma_is_not_rescaled(data):
    sigma = 0.3 / np.sqrt(data.w)
    fit = sf.fit("y ~ x", data, sigma="0.3/sqrt(w)")
    params, cov = np.polyfit(data.x, data.y, 1, w=1 / sigma, cov="unscaled")
    errors = np.sqrt(cov.diagonal())[::-1]
    assert_allclose(fit.params, params[::-1])
    assert_allclose(fit.stderr, errors)
    assert_allclose(
        fit.confint(), np.transpose(scipy.stats.norm.interval(0.95, params[::-1], errors))
    )
    assert_allclose(fit.loglik, scipy.stats.norm.logpdf(data.y, fit.fitted, sigma).sum())
    assert_allclose(fit.aic, 4 - 2 * fit.loglik)


def test_the_ways_to_give_weights_agree(data):
    expected = sf.fit("y ~ x", data, weights="w").stderr
    for weights in ("1000*w", data.w, data.w.to_numpy(), data.w.tolist(), {"y": "w"}):
        assert_allclose(sf.fit("y ~ x", data, weights=weights).stderr, expected)
    assert_allclose(sf.fit("y ~ x", data, weights=3).stderr, sf.fit("y ~ x", data).stderr)


def test_a_weight_of_zero_is_as_in_r():
    # Computed with Rscript, from lm(y ~ x, weights=w).
    fit = sf.fit("y ~ x", SMALL, weights=[1, 2, 1, 3, 0, 2, 1, 2])
    assert (fit.n, fit.df_resid) == (7, 5)
    assert_allclose(fit.params, [0.91727783283779, 1.00237859266601])
    assert_allclose(
        [fit.loglik, fit.aic, fit.bic], [0.342212036629, 5.315575926742, 5.153306373908]
    )
    assert_allclose([fit.adj_r2, fit.fitted[4]], [0.99723548800063, 7.93392798149984])


def test_an_offset_has_coefficient_one(data):
    fit, moved = sf.fit("y ~ x + offset(2*z)", data), smf.ols("I(y - 2*z) ~ x", data).fit()
    assert_allclose(fit.params, moved.params)
    assert_allclose(fit.fitted, moved.fittedvalues + 2 * data.z)
    assert_allclose(fit.r2, moved.rsquared)


def test_rows_with_gaps_keep_their_place(data):
    data.loc[2, "y"] = data.loc[5, "x"] = data.loc[7, "g"] = data.loc[9, "w"] = None
    fit, complete = (sf.fit("y ~ x + g", t, weights="w") for t in (data, data.dropna()))
    assert fit.n == len(data) - 4
    for name in ("fitted", "residuals", "leverage"):
        assert np.flatnonzero(np.isnan(getattr(fit, name))).tolist() == [2, 5, 7, 9]
        assert_allclose(np.delete(getattr(fit, name), [2, 5, 7, 9]), getattr(complete, name))
    assert np.flatnonzero(np.isnan(fit.predict(data, "allow"))).tolist() == [5, 7]


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"cov": "HC1"}, {"sigma": 0.5}])
def test_several_responses_are_fitted_as_if_alone(data, new, options):
    both = sf.fit("[y, y2] ~ poly(x, 2) + g", data, **options)
    alone = [sf.fit(f"{name} ~ poly(x, 2) + g", data, **options) for name in ("y", "y2")]
    for name in ("params", "stderr", "pvalues", "rss", "sigma", "r2", "adj_r2", "press"):
        assert_allclose(getattr(both, name), np.ravel([getattr(f, name) for f in alone]))
    assert_allclose(both.leverage.T, [f.leverage for f in alone])
    assert_allclose(both.predict(new).T, [f.predict(new) for f in alone])
    assert_allclose(both.interval(new)[0].T, [f.interval(new)[0] for f in alone])


def test_correlated_responses_have_correlated_coefficients(data):
    fit, design = sf.fit("[y, y2] ~ x", data), sm.add_constant(data.x.to_numpy())
    errors = fit.residuals.T @ fit.residuals / (len(data) - 2)
    assert_allclose(fit.cov, np.kron(errors, np.linalg.inv(design.T @ design)))


def test_dependent_columns_are_named(data):
    with pytest.raises(sf.IdentifiabilityError, match="tell total apart from x, z\\."):
        sf.fit("y ~ x + w + z + total", data.assign(total=data.x + 0.1 * data.z))
    with pytest.raises(sf.IdentifiabilityError, match="fixed apart from Intercept"):
        sf.fit("y ~ x + fixed", data.assign(fixed=0.1))
    with pytest.raises(sf.IdentifiabilityError, match="b apart from a"):
        sf.fit("y = (a + b)*x", data)
    with pytest.raises(sf.IdentifiabilityError, match="2 usable rows"):
        sf.fit("y ~ x + z", data[:2])


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("I(x + z) + x + z", [1.111970758452634, -0.038440450807188, 1.053457203777033, np.nan]),
        ("x + I(2*x) + x^2", [0.922677937244785, 1.045851899637762, np.nan, -0.002597176591603]),
        ("a*b", [3.95, 8.2, -1.05, 1.25, -0.5, np.nan]),
    ],
)
def test_aliased_columns_are_dropped_as_in_r(terms, expected):
    # The coefficients were computed with Rscript's lm.
    fit = sf.fit(f"y ~ {terms}", SMALL, aliased="drop")
    kept = ~np.isnan(expected)
    other = sm.OLS(SMALL["y"], fit.model.design_matrix(SMALL)[:, kept]).fit()
    assert_allclose(fit.params, expected)
    assert_allclose(np.asarray(fit.stderr)[kept], other.bse)
    assert np.isnan(fit.stderr)[~kept].all()
    assert fit.df_resid == other.df_resid
    assert_allclose(fit.predict(SMALL), other.fittedvalues)


def test_dropping_a_lower_power_leaves_the_higher_ones_raw(data):
    fit = sf.fit("y ~ I(3*x + 1) + x + x^2 + x^3", data, aliased="drop")
    other = smf.ols("y ~ I(3*x + 1) + I(x**2) + I(x**3)", data).fit()
    assert_allclose(fit.params, np.insert(other.params, 2, np.nan))


@pytest.mark.filterwarnings("error")
def test_no_degrees_of_freedom_give_nan_errors():
    fit = sf.fit("y ~ x", {"x": [1, 2], "y": [3, 5]})
    assert_allclose(fit.params, [1, 2])
    assert np.isnan([*fit.stderr.values(), *fit.pvalues.values(), fit.sigma, fit.adj_r2]).all()
    assert np.isnan(fit.interval({"x": 1.5})).all()


def test_a_fit_pickles_with_all_its_figures(data):
    data.loc[3, "x"] = np.nan
    fit = sf.fit("y ~ spline(x) + g", data, weights="w", cov="HC2")
    assert str(fit.summary()) == str(pickle.loads(pickle.dumps(fit)).summary())
    assert_array_equal(pickle.loads(pickle.dumps(fit)).leverage, fit.leverage)


def test_rows_of_weight_zero_keep_their_own_lags(data):
    fit = sf.fit("y ~ lag(x, 1)", data, weights=1.0 * (data.index % 10 != 5))
    assert_allclose(fit.fitted, fit.predict(data, "allow"))


@pytest.mark.parametrize("terms", ["x + g", "x + flag", "x + I(x > 100)"])
def test_a_factor_with_one_level_does_not_vanish(data, terms):
    with pytest.raises(sf.SymfitError):
        sf.fit(f"y ~ {terms}", data.assign(g="a", flag=True))


def test_a_bad_sigma_in_a_row_that_is_left_out_is_no_error(data):
    data.loc[0, ["y", "w"]] = np.nan, 0.0
    assert sf.fit("y ~ x", data, sigma="w").n == len(data) - 1


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_a_response_whose_square_is_beyond_float64_is_refused(data, unit):
    with pytest.raises(sf.DataError, match="Change its unit"):
        sf.fit("y ~ x", data.assign(y=data.y * unit))


def test_a_row_that_needs_a_dropped_coefficient_is_an_extrapolation(data):
    hollow = data[(data.g != "a") | (data.h != "v")]
    fit = sf.fit("y ~ g*h + x + I(2*x)", hollow, aliased="drop")
    new = {"g": ["a", "b"], "h": ["v", "v"], "x": hollow.x.median()}
    assert np.isfinite(fit.predict(hollow, outside="raise")).all()
    assert np.isnan(fit.predict(new, outside="nan")).tolist() == [True, False]
    with pytest.warns(sf.ExtrapolationWarning, match="dropped coefficients"):
        fit.predict(new)

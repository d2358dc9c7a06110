"""PCR and PLS: their components, curved inner relations and plots."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA

import symfit_dsl as sf


def simulate(rows, columns, curve=lambda u, v: u + v, seed=0):
    """Three causes, of which the weakest matter most, and noise of 0.1 in the response."""
    random = np.random.default_rng(seed)
    causes = random.normal(size=(rows, 3))
    x = 4 + (causes * [3, 2, 1]) @ random.normal(size=(3, columns))
    x += random.normal(0, 0.02 * columns**0.5, x.shape)
    y = curve(causes[:, 2] + causes[:, 1] / 2, causes[:, 0]) + random.normal(0, 0.1, rows)
    return x, pd.DataFrame(x).add_prefix("x").assign(y=y)


@pytest.mark.parametrize("shape", [(60, 8), (20, 50)], ids=str)
def test_pls_components_are_those_of_nipals(shape):
    x, data = simulate(*shape)
    data["z"] = np.sin(data.x0) + data.x1
    fit = sf.fit("[y, z] ~ .", data, method=sf.PLS(3))
    peer = PLSRegression(3, scale=False, tol=1e-24, max_iter=10**4).fit(x, data[["y", "z"]])
    found = fit.components
    assert_allclose(fit.scores, peer.x_scores_, atol=1e-6)
    assert_allclose(fit.loadings, peer.x_loadings_, atol=1e-6)
    assert_allclose(found.weights, peer.x_weights_, atol=1e-6)
    assert_allclose(found.rotation, peer.x_rotations_, atol=1e-6)
    assert_allclose(found.response_loadings, peer.y_loadings_, atol=1e-6)
    gains = (peer.x_scores_**2).sum(axis=0) * (peer.y_loadings_**2).sum(axis=0)
    assert_allclose(
        fit.vip, np.sqrt(shape[1] * peer.x_weights_**2 @ gains / gains.sum()), atol=1e-6
    )
    assert fit.explained_variance["z"].sum() == pytest.approx(fit.r2["z"])


def test_scaled_principal_components_and_their_loaded_copy(tmp_path):
    x, data = simulate(40, 6)
    fit = sf.fit("y ~ .", data, method=sf.PCR(3, scale=True))
    peer = PCA(3).fit(z := (x - x.mean(axis=0)) / x.std(axis=0))
    assert_allclose(fit.scores, peer.transform(z), atol=1e-9)
    assert_allclose(fit.explained_variance["columns"], peer.explained_variance_ratio_)
    fit.save(tmp_path / "fit.json")
    loaded = sf.load(tmp_path / "fit.json").components
    assert_allclose(loaded.transform(data), fit.scores)
    assert_allclose((x - x.mean(axis=0)) @ loaded.rotation, fit.scores, atol=1e-9)


@settings(max_examples=25, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 6), st.sampled_from([sf.PCR, sf.PLS]))
def test_a_whole_weight_is_as_good_as_repeating_the_row(seed, count, method):
    _, data = simulate(15, 8, seed=seed)
    repeats = np.random.default_rng(seed).integers(1, 4, 15)
    weighted = sf.fit("y ~ .", data, weights=repeats, method=method(count, scale=True))
    repeated = sf.fit(
        "y ~ .", data.loc[data.index.repeat(repeats)], method=method(count, scale=True)
    )
    assert_allclose(weighted.params, repeated.params, rtol=1e-6, atol=1e-8)


def test_the_edf_of_pls_is_the_trace_of_its_derivative():
    _, data = simulate(25, 12)
    fit = sf.fit("y ~ .", data, method=sf.PLS(4))
    moved = (data.assign(y=data.y + 1e-6 * step) for step in np.eye(25))
    changes = (
        np.array([sf.fit("y ~ .", each, method=sf.PLS(4)).fitted for each in moved]) - fit.fitted
    )
    assert fit.edf == pytest.approx(changes.trace() / 1e-6, rel=1e-3)
    assert fit.edf > 6


def test_components_go_on_when_the_first_holds_everything():
    levels = np.array(np.meshgrid(*[[-1.0, 1]] * 3)).reshape(3, -1)
    data = dict(zip("abc", levels, strict=True)) | {"y": [1, 2, 3] @ levels + levels.prod(axis=0)}
    fit = sf.fit("y ~ .", data, method=sf.PLS(3))
    assert_allclose(fit.params, [0, 1, 2, 3], atol=1e-12)
    assert_allclose(fit.scores.T @ fit.scores, 8 * np.eye(3), atol=1e-12)
    with pytest.raises(sf.IdentifiabilityError, match="only 3 directions"):
        sf.fit("y ~ .", data, method=sf.PLS(4))


@pytest.mark.parametrize(
    "curve, method, columns",
    [
        (lambda u, v: u**2, sf.PLS(1, "poly(t,2)"), 6),
        (lambda u, v: u**2, sf.PLS(1, "poly(t,2)"), 150),
        (lambda u, v: u**2 + v, sf.PLS(inner="poly(t,2)", folds=4), 20),
        (lambda u, v: np.tanh(2 * u), sf.PLS(1, "smooth(t)"), 6),
        (lambda u, v: np.tanh(2 * u), sf.PLS(1, "spline(t, natural=True)"), 6),
    ],
)
def test_nonlinear_pls_finds_the_direction_of_the_curve(curve, method, columns):
    _, data = simulate(400, columns, curve)
    fit = sf.fit("y ~ .", data[:100], method=method)
    errors = fit.predict(data[100:], outside="allow") - data.y[100:]
    assert np.sqrt(np.mean(errors**2)) < 0.17
    products = fit.scores.T @ fit.scores
    assert_allclose(products, np.diag(products.diagonal()), atol=1e-7)
    assert_allclose(np.linalg.norm(fit.components.weights, axis=0), 1)


@pytest.mark.parametrize("method", [sf.PCR, sf.PLS])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_lopsided_curve_gets_the_sign_that_suits_it(method, sign):
    t, noise = np.random.default_rng(0).normal(size=(2, 80))
    data = {"a": 0.6 * t, "b": 0.8 * t, "y": np.exp(sign * (t - t.mean())) + 0.01 * noise}
    assert sf.fit("y ~ .", data, method=method(1, "exp(t)")).sigma < 0.02


@pytest.mark.parametrize("unit", [1e-90, 1e90])
def test_nonlinear_pls_does_not_depend_on_the_unit(unit):
    data, method = simulate(60, 5, lambda u, v: u + u**2)[1], sf.PLS(1, "poly(t,2)")
    fit, other = (sf.fit("y ~ .", each, method=method) for each in (data, data * unit))
    assert_allclose(other.fitted / unit, fit.fitted, atol=1e-6)


def test_curved_pcr_is_the_additive_model_in_its_scores():
    _, data = simulate(150, 5, lambda u, v: np.sin(v) + u)
    fit = sf.fit("y ~ .", data, method=sf.PCR(2, "smooth(t, k=8)"))
    scores = {"t1": fit.scores[:, 0], "t2": fit.scores[:, 1], "y": data.y}
    direct = sf.fit("y ~ smooth(t1, k=8) + smooth(t2, k=8)", scores)
    assert_allclose(fit.interval(data), direct.interval(scores, outside="allow"), atol=1e-6)
    assert fit.edf == pytest.approx(direct.edf)
    assert pytest.approx(direct.anova()["smooth(t1)"].F) == fit.anova()["smooth(t1)"].F


def test_slopes_pass_through_the_scores():
    _, data = simulate(60, 3, lambda u, v: u**2)
    data["z"] = data.y + data.x0
    fit = sf.fit("[y, z] ~ x0*x1 + x2 + offset(x1^2/9)", data, method=sf.PLS(2, "poly(t,3)"))
    for name, slopes in fit.sensitivity(data).items():
        low, high = (
            fit.predict(data.assign(**{name: data[name] + h}), "allow") for h in (-1e-5, 1e-5)
        )
        assert_allclose(slopes, (high - low) / 2e-5, rtol=1e-5, atol=1e-6)


def test_other_fits_have_no_components_or_curve():
    fit = sf.fit("y ~ .", simulate(20, 3)[1], method=sf.Ridge(1))
    for name in ("scores", "vip", "cv_curve"):
        with pytest.raises(sf.OptionError, match="Only a fit"):
            getattr(fit, name)


@pytest.fixture
def figures():
    plt.switch_backend("Agg")
    yield
    plt.close("all")


def drawn(panel):
    return next(line for line in panel.lines if line.get_gid() == "curve").get_xydata().T


def test_the_plots_show_the_figures(figures):
    data = simulate(30, 40)[1].rename(
        columns=lambda c: c if c == "y" else f"nm{900 + 2 * int(c[1:])}"
    )
    fit = sf.fit("y ~ .", data, method=sf.PLS())
    assert_allclose(drawn(fit.plot()), [np.arange(900, 980, 2), np.asarray(fit.params)[1:]])
    assert_allclose(drawn(fit.plot("cv"))[1], fit.cv_curve["rmse"])
    assert_allclose(drawn(fit.plot("vip"))[1], fit.vip)
    assert_allclose(drawn(fit.plot("loadings", components=2))[1], fit.loadings[:, 1])
    assert_allclose(fit.plot("scores").collections[0].get_offsets(), fit.scores[:, :2])
    assert fit.plot("explained").lines[1].get_ydata()[-1] == pytest.approx(100 * fit.r2)
    with pytest.raises(sf.OptionError, match="numbers from 1 to"):
        fit.plot("scores", components=[0, 1])


@pytest.mark.parametrize("inner", [None, "poly(t,2)"])
def test_one_score_is_plotted_against_the_readings(inner, figures):
    data = simulate(30, 4)[1]
    fit = sf.fit("y ~ .", data, method=sf.PLS(1, inner))
    assert_allclose(fit.plot("inner").collections[0].get_offsets().T, [fit.scores[:, 0], data.y])

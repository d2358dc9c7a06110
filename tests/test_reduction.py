"""Tall tables, which are folded in blocks on threads, and factors with many levels."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import threadpoolctl
from numpy.testing import assert_allclose, assert_array_equal

import symfit_dsl as sf
from symfit_dsl import blocks
from symfit_dsl.solvers import reduction

ROWS = 100_003


@pytest.fixture(scope="module")
def tall():
    rng = np.random.default_rng(3)
    x, z, noise = rng.normal(size=(3, ROWS))
    return {
        "x": x,
        "z": z,
        "near": x + 1e-5 * z,
        "rare": 1.0 * (np.arange(ROWS) == 7),
        "w": rng.uniform(0.5, 2, ROWS),
        "y": 1 + 2 * x - z + noise,
    }


@pytest.fixture(params=[1, 4], ids=["serial", "threads"])
def workers(request, monkeypatch):
    monkeypatch.setattr(blocks, "_workers", lambda: request.param)


@pytest.fixture
def by_products(monkeypatch):
    """Records, for each fold that tries cross-products, whether it keeps them."""
    kept, original = [], reduction._fold_products

    def spy(*arguments):
        triangle = original(*arguments)
        kept.append(triangle is not None)
        return triangle

    monkeypatch.setattr(reduction, "_fold_products", spy)
    return kept


@pytest.mark.parametrize(("other", "quick"), [("z", True), ("near", False), ("rare", False)])
def test_both_paths_match_statsmodels(tall, workers, by_products, other, quick):
    fit = sf.fit(f"y ~ x + {other}", tall, weights="w")
    design = np.column_stack([np.ones(ROWS), tall["x"], tall[other]])
    expected = sm.WLS(tall["y"], design, tall["w"]).fit()
    assert by_products == [quick]
    assert_allclose(fit.params, expected.params, rtol=1e-8)
    assert_allclose(fit.stderr, expected.bse, rtol=1e-8)
    assert_allclose(fit.rss, expected.ssr, rtol=1e-10)
    assert_allclose(fit.fitted, expected.fittedvalues, atol=1e-8)


def test_further_passes_over_the_blocks(tall, workers):
    fit = sf.fit("y ~ x + z", tall, cov="HC3")
    design = np.column_stack([np.ones(ROWS), tall["x"], tall["z"]])
    assert_allclose(fit.stderr, sm.OLS(tall["y"], design).fit(cov_type="HC3").bse)
    assert_allclose(fit.leverage, np.square(np.linalg.qr(design).Q).sum(axis=1))
    assert_array_equal(sf.design_matrix("~ x + z", tall), design)


def test_cross_products_keep_a_tiny_residual_sum(tall, by_products):
    noise = 1e-9 * np.random.default_rng(4).normal(size=ROWS)
    fit = sf.fit("y ~ x + z", tall | {"y": 1 + 2 * tall["x"] - tall["z"] + noise})
    assert by_products == [True]
    assert fit.rss == pytest.approx(noise @ noise, rel=1e-3, abs=0)


def test_several_responses_in_blocks(tall):
    both = sf.fit("[y, w] ~ x", tall)
    expected = [np.polyfit(tall["x"], tall[name], 1)[::-1] for name in ("y", "w")]
    assert_allclose(both.params, np.ravel(expected))


def test_errors_are_found_in_a_late_block(tall, workers):
    w = np.where(np.arange(ROWS) == 99_998, -1.0, tall["w"])
    with pytest.raises(sf.DataError, match="row 99998"):
        sf.fit("y ~ log(w)", tall | {"w": w})
    with pytest.raises(sf.IdentifiabilityError, match="near"):
        sf.fit("y ~ x + z + near", tall)


def test_concurrent_fits_agree_and_restore_the_blas_threads(tall):
    expected = sf.fit("y ~ x*z", tall).params
    before = threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        for fit in pool.map(lambda _: sf.fit("y ~ x*z", tall), range(3)):
            assert_array_equal(fit.params, expected)
    assert threadpoolctl.threadpool_info() == before


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(5)
    unit = rng.permutation(np.arange(720) % 120)
    x, z = rng.normal(size=(2, 720))
    y = np.sin(unit) + x - 0.5 * z + rng.normal(size=720)
    g = [f"u{i:03}" for i in unit]
    return pd.DataFrame({"g": g, "x": x + 3, "z": z, "w": rng.uniform(1, 2, 720), "y": y})


@pytest.mark.parametrize("cov", ["classic", "HC3"])
@pytest.mark.parametrize("terms", ["g + x + z", "0 + g + x", "g*x + z", "x:g"])
def test_a_factor_with_many_levels(panel, terms, cov):
    fit = sf.fit(f"y ~ {terms}", panel, weights="w", cov=cov)
    expected = smf.wls(f"y ~ {terms}", panel, weights=panel.w).fit(
        cov_type=cov.replace("classic", "nonrobust"), use_t=True
    )
    order = [[n.replace("[T.", "[") for n in expected.params.index].index(n) for n in fit.params]
    assert_allclose(fit.params, expected.params.iloc[order], atol=1e-9)
    assert_allclose(fit.cov, expected.cov_params().iloc[order, order], atol=1e-9)
    assert_allclose([fit.rss, fit.loglik], [expected.ssr, expected.llf])
    band = expected.get_prediction(panel[:5]).conf_int()
    assert_allclose(np.transpose(fit.interval(panel[:5])), band)
    assert fit.leverage.sum() == pytest.approx(len(order))


def test_anova_with_many_levels(panel):
    expected = sm.stats.anova_lm(smf.ols("y ~ g + x", panel).fit(), typ=2)
    for term, test in sf.fit("y ~ g + x", panel).anova().items():
        assert_allclose(test, expected.loc[term])


def test_a_column_that_is_constant_within_many_levels(panel):
    table = panel.assign(size=panel.groupby("g").x.transform("mean"))
    with pytest.raises(sf.IdentifiabilityError):
        sf.fit("y ~ g + size + x", table)
    dropped, plain = sf.fit("y ~ g + size + x", table, aliased="drop"), sf.fit("y ~ g + x", table)
    assert_allclose(dropped.fitted, plain.fitted)
    assert dropped.stderr["x"] == pytest.approx(plain.stderr["x"])
    assert [name for name, value in dropped.params.items() if np.isnan(value)] == ["size"]

"""Additive models with local(), against the backfitting equations solved in full."""

import numpy as np
import pytest
from local_reference import backfit_matrices, loess_matrix
from numpy.testing import assert_allclose

import symfit_dsl as sf


def simulated(rows, correlation=0.0, seed=0):
    rng = np.random.default_rng(seed)
    x, z, v, errors = rng.normal(size=(4, rows))
    z = correlation * x + np.sqrt(1 - correlation**2) * z
    data = {"x": x, "z": z, "v": v + x**2, "w": rng.uniform(0.3, 3, rows)}
    return data | {"y": np.sin(x) + np.abs(z) + data["v"] + 0.3 * errors / np.sqrt(data["w"])}


@pytest.mark.parametrize("rows, close", [(90, 1e-6), (320, 0.01)])
@pytest.mark.parametrize("correlation", [0, 0.95])
def test_two_local_terms_beside_a_column(rows, close, correlation):
    data = simulated(rows, correlation)
    y, w = data["y"], data["w"]
    fit = sf.fit("y ~ local(x, span=0.4) + v + local(z, degree=1)", data, sigma=w**-0.5)
    smoothers = [
        loess_matrix(data["x"], span=0.4, weights=w),
        loess_matrix(data["z"], degree=1, weights=w),
    ]
    estimate, hat = backfit_matrices(np.column_stack([w**0, data["v"]]), smoothers, w)
    assert_allclose(fit.predict(data), hat @ y, atol=1e-6)
    assert fit.params["v"] == pytest.approx(estimate[1] @ y)
    assert fit.stderr["v"] == pytest.approx(np.sqrt(estimate[1] ** 2 @ (1 / w)), rel=close)
    assert fit.edf == pytest.approx(np.trace(hat), rel=close)
    assert_allclose(fit.leverage, hat.diagonal(), rtol=10 * close)
    low, high = fit.interval(data, level=0.6826894921)
    assert_allclose((high - low) / 2, np.sqrt(hat**2 @ (1 / w)), rtol=close)


def test_beside_a_penalised_smooth():
    data = simulated(120, 0.6)
    fit = sf.fit("y ~ local(x) + smooth(z, k=8) + v", data)
    ordinary = np.array(fit.model.parameters) != "local(x)"
    columns, penalty = fit.model.design_matrix(data)[:, ordinary], fit.solution.penalty[ordinary]
    _, hat = backfit_matrices(columns, [loess_matrix(data["x"])], np.ones(120), penalty)
    assert_allclose(fit.fitted, hat @ data["y"], atol=1e-6)
    assert fit.edf == pytest.approx(np.trace(hat))
    local = fit.model.design_matrix(data)[:, ~ordinary].ravel()
    alone = sf.fit("y ~ smooth(z, k=8) + v", data | {"y": data["y"] - local})
    assert_allclose(alone.fitted + local, fit.fitted, atol=1e-3)


def test_the_order_of_terms_and_rows_does_not_matter():
    data = simulated(1500, 0.5)
    first = sf.fit("y ~ local(x) + local(z) + v", data)
    second = sf.fit("y ~ v + local(z) + local(x)", {k: v[::-1] for k, v in data.items()})
    assert_allclose(second.interval(data), first.interval(data), atol=1e-7)


@pytest.mark.parametrize("terms", ["local(x) + local(z) + v", "local(x) + smooth(z, k=8) + v"])
def test_bands_cover_a_truth_that_the_terms_can_follow(terms):
    data, rng = simulated(100, 0.7), np.random.default_rng(1)
    truth, covered = data["x"] ** 2 - data["z"] + data["v"], []
    for _ in range(80):
        fit = sf.fit(f"y ~ {terms}", data | {"y": truth + rng.normal(size=100)})
        low, high = fit.interval(data, level=0.9)
        covered.append((low < truth) & (truth < high))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.035)

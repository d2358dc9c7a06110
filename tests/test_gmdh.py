"""GMDH networks, as formulas with nested definitions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import symfit_dsl as sf


def surface(rows, seed, reach=2.0, noise=0.1):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: rng.uniform(-reach, reach, rows) for name in "abcde"})
    data["g"] = rng.choice(["p", 'q"', "r"], rows)
    mean = data.a * data.b + np.sin(data.c) + 0.5 * data.d**2 + (data.g == 'q"')
    return data.assign(mean=mean, y=mean + rng.normal(0, noise, rows))


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


FORMULA = "y ~ a + b + c + d + e + g"


@pytest.fixture(scope="module")
def network():
    return sf.search(FORMULA, surface(600, 0), method="gmdh")


def test_it_predicts_new_rows(network):
    new = surface(500, 1)
    assert rms(network.predict(new, outside="allow") - new["mean"]) < 0.1 * new.y.std()
    assert (np.diff(network.path["criterion"]) < 0).all()


@pytest.mark.parametrize(("reach", "most"), [(2.3, 3), (4, 30)])
def test_it_stays_tame_beyond_the_data(network, reach, most):
    new = surface(2000, 2, reach)
    assert abs(network.predict(new, outside="allow") - new["mean"]).max() < most


def test_it_refits_saves_and_exports(network, tmp_path):
    new = surface(50, 3, reach=3)
    want = network.predict(new, outside="allow")
    assert dict(sf.fit(str(network.formula), surface(600, 0)).params) == dict(network.params)
    network.save(tmp_path / "fit.json")
    loaded, code = sf.load(tmp_path / "fit.json"), {}
    assert_allclose(loaded.predict(new, outside="allow"), want)
    exec(source := loaded.export("python"), code)
    assert_allclose(code["predict"](*(new[name] for name in loaded.model.variables)), want)
    assert len(source) < 10_000


def test_the_summary_has_a_line_for_each_unit(network):
    lines = [line.strip() for line in str(network.summary()).splitlines()]
    assert any(line.startswith("u1 = min(max(") for line in lines)
    assert not any("Max(" in line for line in lines)
    assert "post-selection" in network.summary()


def test_tuning_makes_nested_quadratics_exact():
    data = surface(200, 4).rename(columns={"a": "z1", "b": "u1"})
    fit = sf.search("y ~ z1 + u1 + c", data.assign(y=data.z1 * data.u1 + data.c), method="gmdh")
    assert fit.sigma < 1e-8
    assert fit.path["size"][-1] < 12


def test_noise_gives_no_network():
    data = surface(300, 5)
    assert (
        str(sf.search(FORMULA, data.assign(y=data.y - data["mean"]), method="gmdh").formula)
        == "y ~ 1"
    )


def test_weights_and_a_validation_table():
    old, new = surface(400, 6).assign(w=1.0), surface(200, 7).assign(w=1.0)
    old.loc[::4, ["y", "w"]] = 50.0, 1e-9
    fit = sf.search(FORMULA, old, method="gmdh", weights="w", criterion=new)
    assert rms(fit.predict(new, outside="allow") - new["mean"]) < 0.15 * new.y.std()
    assert "200 held-back rows" in fit.summary()

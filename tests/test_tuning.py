"""A size written as "cv" is chosen well, and becomes an ordinary number in the formula."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import symfit_dsl as sf
from symfit_dsl.cli import commands
from symfit_dsl.sklearn import FormulaRegressor


def simulated(truth, rows=150, noise=0.1, seed=0):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(dict(zip("xz", random.uniform(-1, 1, (2, rows)), strict=True)))
    return data.assign(y=data.eval(truth) + noise * random.normal(size=rows))


@pytest.mark.parametrize(
    ("truth", "formula", "sizes"),
    [
        ("64*x**7 - 112*x**5 + 56*x**3 - 7*x", "y ~ poly(x, @)", [7]),
        ("x**4 - x**2", "y ~ poly(x, degree=@, raw=False)", [4]),
        ("x*z + x**2", "y ~ poly(x, z, degree=@)", [2]),
        ("x**3 + z**2", "y ~ poly(x, @) + poly(z, @)", [3, 2]),
        ("sin(6*x)", "y ~ fourier(x, @, period=3.14159)", [3]),
        ("x**3", "y ~ bs(x, df=@)", [3]),
        ("x", "y ~ ns(x, @)", [1]),
        ("(2 + z**2)*exp(x)", "y = a*exp(k*x); a ~ poly(z, @)", [2]),
        ("x**2 + z**2", "y ~ poly(x, d) + poly(z, d); d = @", [2]),
    ],
)
def test_planted_sizes_are_found(truth, formula, sizes):
    data = simulated(truth, noise=0.05, seed=1)
    fit = sf.fit(formula.replace("@", '"cv"'), data)
    assert fit.formula.text == formula.replace("@", "{}").format(*sizes)
    assert_allclose(fit.fitted, sf.fit(fit.formula, data).fitted)
    assert f"= {sizes[0]}" in dict(fit.solution.notes)["Chosen"]


@pytest.mark.parametrize("term", ["spline", "piecewise", "step"])
def test_knots_keep_up_with_a_fast_wave(term):
    data = simulated("sin(40*x)", rows=2000)
    fit = sf.fit(f'y ~ {term}(x, knots="cv")', data)
    assert np.std(fit.fitted - np.sin(40 * data["x"])) < (0.15 if term == "step" else 0.05)


def test_centres_grow_with_the_detail():
    fits = (sf.fit('y ~ rbf(x, z, centers="cv")', simulated(f"sin({k}*x)*z", 400)) for k in (1, 5))
    gentle, wavy = fits
    assert len(gentle.params) < len(wavy.params) and wavy.sigma < 0.12


def test_luck_seldom_raises_the_degree():
    fits = (sf.fit('y ~ poly(x, "cv")', simulated("x", 40, seed=seed)) for seed in range(40))
    degrees = np.array([len(fit.params) - 1 for fit in fits])
    assert (degrees == 1).mean() >= 0.85 and degrees.max() <= 6


def test_exact_data_get_their_own_degree():
    assert len(sf.fit('y ~ poly(x, "cv")', simulated("x**3 + 5", noise=0)).params) == 4


def test_options_shape_the_choice():
    data = simulated("x**3", noise=0.03)
    data.loc[:4, "y"] += 30
    for options in ({"loss": "tukey"}, {"weights": np.where(data.index < 5, 1e-8, 1)}):
        assert len(sf.fit('y ~ poly(x, "cv")', data, **options).params) == 4
    assert len(sf.fit('y ~ poly(x, "cv")', data[5:], noise={"x": 0.01}).params) == 4


def test_lagged_models_choose_forward_in_time():
    data = simulated("x")
    data["y"] += data["z"].shift() ** 2 - data["x"]
    fit = sf.fit('y ~ poly(lag(z), "cv")', data)
    assert len(fit.params) == 3 and "forward in time" in str(fit.summary())


def test_every_entrance_chooses(tmp_path):
    data, formula = simulated("x**2"), 'y ~ poly(x, "cv")'
    both = pd.concat([data.assign(g="a"), simulated("x**3").assign(g="b")])
    assert [len(fit.params) for fit in sf.fit_groups(formula, both, "g").values()] == [3, 4]
    assert set(sf.cross_validate(formula, data, 3).table()["formula"]) == {"y ~ poly(x, 2)"}
    assert len(FormulaRegressor('~ poly(x, "cv")').fit(data[["x"]], data["y"]).coef_) == 2
    data.to_csv(tmp_path / "d.csv", index=False)
    assert "poly(x, 2)" in CliRunner().invoke(commands.fit, [formula, f"{tmp_path}/d.csv"]).output
    sf.fit(formula, data).save(tmp_path / "fit.json")
    assert "degree of poly(x) = 2" in str(sf.load(tmp_path / "fit.json").summary())


def test_cv_elsewhere_is_plain_text():
    data = simulated("x").assign(g=["cv", "other"] * 75, cv=np.arange(150))
    fit = sf.fit('y ~ cv + C(g, ref="cv") + x:I(g == "cv")', data)
    assert not fit.solution.notes


def test_errors_point_into_the_formula_as_written():
    formula = 'y ~ poly(x, "cv") + zz'
    with pytest.raises(sf.DataError) as caught:
        sf.fit(formula, simulated("x"))
    assert formula[slice(*caught.value.span)] == "zz" and formula in str(caught.value)
    with pytest.raises(sf.FormulaError, match="cv"):
        sf.design_matrix('~ poly(x, "cv")', simulated("x"))
    with pytest.raises(sf.DataError, match="too few rows"):
        sf.fit('y ~ poly(x, "cv")', simulated("x", rows=2))


@settings(max_examples=10, deadline=None)
@given(st.integers(0, 1000), st.floats(1e-6, 1e6))
def test_neither_order_nor_units_matter(seed, unit):
    data, formula = simulated("sin(3*x)", 50, seed=seed), 'y ~ spline(x, knots="cv")'
    other = unit * data.sample(frac=1, random_state=seed)
    assert sf.fit(formula, other).formula == sf.fit(formula, data).formula


def test_a_robust_choice_needs_no_folds_and_ignores_outliers():
    rng = np.random.default_rng(1)
    x = rng.uniform(-2, 2, 60)
    y = rng.normal(x**3 - 2 * x, 0.3) + 30 * (np.arange(60) % 12 == 0)
    fit = sf.fit('y ~ poly(x, "cv")', {"x": x, "y": y}, loss="huber")
    assert len(fit.params) == 4
    assert "one row at a time" in fit.summary()


@pytest.mark.parametrize("other", ["z", "lag(z)"])
def test_a_long_table_is_judged_on_a_sample_and_fitted_whole(monkeypatch, other):
    monkeypatch.setattr("symfit_dsl.estimate.validating.tuning._MOST_ROWS", 300)
    x, z, error = np.random.default_rng(0).normal(size=(3, 2000))
    data = {"x": x, "z": z, "y": x**3 + error}
    fit = sf.fit(f'y ~ poly(x, "cv") + {other}', data, weights=np.ones(2000))
    assert (str(fit.formula), fit.n) == (f"y ~ poly(x, 3) + {other}", 2000 - (other != "z"))
    assert "on 300 of the rows" in " ".join(str(fit.summary()).split())

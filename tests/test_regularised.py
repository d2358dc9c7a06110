"""Ridge and the lasso against scikit-learn and their own conditions, and what all methods share."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline

import symfit_dsl as sf
from symfit_dsl.estimate.regularised.folds import fold_factors, fold_of, merged
from symfit_dsl.estimate.regularised.spelling import method_from
from symfit_dsl.sklearn import FormulaRegressor

TIGHT = {"tol": 1e-13, "max_iter": 10**6}
METHODS = [
    sf.Ridge(),
    sf.Lasso(),
    sf.PCR(2),
    sf.PLS(),
    sf.PLS(2, "poly(t,2)"),
    sf.PCR(2, "smooth(t)"),
]


def table(x, y):
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def simulate(rows, columns, seed=0):
    random = np.random.default_rng(seed)
    causes = random.normal(size=(rows, 3))
    x = 5 + causes @ random.normal(size=(3, columns)) + random.normal(0, 0.5, (rows, columns))
    return x, 10 + causes @ [2, -1, 1] + random.normal(0, 0.5, rows)


@pytest.fixture(scope="module")
def mixed():
    random = np.random.default_rng(1)
    data = pd.DataFrame(random.normal(size=(90, 3)) + np.array([6, 0, 0]), columns=["a", "b", "c"])
    data["g"], data["w"] = random.choice(list("uvw"), 90), random.uniform(0.5, 2, 90)
    data["y"] = data.a + data.b**2 + (data.g == "u") + random.normal(0, 0.3, 90)
    return data.assign(z=data.c - data.a + random.normal(0, 0.3, 90))


@pytest.mark.parametrize("terms", ["poly(a,2)*g + b", "0 + g + a", "spline(b) + a + offset(c)"])
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("l1_ratio", [0, 0.4, 1])
def test_the_penalty_is_on_the_reported_columns(terms, scale, l1_ratio, mixed):
    method = sf.Lasso(0.05, l1_ratio, scale) if l1_ratio else sf.Ridge(3, scale)
    fit = sf.fit(f"y ~ {terms}", mixed, weights="w", method=method)
    free, offset = not terms.startswith("0"), mixed.c * ("offset" in terms)
    x = fit.model.design_matrix(mixed)[:, free:]
    centred = x - free * np.average(x, axis=0, weights=mixed.w)
    units = np.sqrt(np.average(centred**2, axis=0, weights=mixed.w)) if scale else 1.0
    peer = linear_model.ElasticNet(0.05, l1_ratio=l1_ratio, **TIGHT)
    peer = (peer if l1_ratio else linear_model.Ridge(3)).set_params(fit_intercept=free)
    peer.fit(x / units, mixed.y - offset, sample_weight=mixed.w)
    assert_allclose(np.asarray(fit.params)[free:], peer.coef_ / units, rtol=1e-6)
    assert_allclose(fit.predict(mixed), peer.predict(x / units) + offset, rtol=1e-7)
    assert fit.rss == pytest.approx(mixed.w @ fit.residuals**2)
    assert fit.edf == pytest.approx(fit.leverage.sum())


@settings(max_examples=60, deadline=None)
@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from([(4, 3), (12, 40), (40, 12), (30, 30)]),
    kind=st.sampled_from(["plain", "repeated", "binary", "flat"]),
    l1_ratio=st.sampled_from([1, 0.5, 0.01]),
    alpha=st.sampled_from([1e-5, 1e-2, 0.3]),
)
def test_the_lasso_meets_its_optimality_conditions(seed, shape, kind, l1_ratio, alpha):
    x, y = simulate(*shape, seed)
    x = {
        "plain": x,
        "repeated": x[:, np.arange(shape[1]) // 2],
        "binary": 1.0 * (x > np.median(x, axis=0)),
        "flat": x[:, :2] @ x[:2],
    }[kind]
    fit = sf.fit("y ~ .", table(x, y), method=sf.Lasso(alpha, l1_ratio, scale=False))
    b = np.asarray(fit.params)[1:]
    pull = (x - x.mean(axis=0)).T @ fit.residuals / len(y) - alpha * (1 - l1_ratio) * b
    slack = 1e-8 * x.std() * y.std()
    assert_allclose(pull[b != 0], alpha * l1_ratio * np.sign(b[b != 0]), rtol=0, atol=slack)
    assert (np.abs(pull) <= alpha * l1_ratio + slack).all()


@pytest.mark.parametrize("shape", [(53, 6), (30, 45), (4500, 8)], ids=str)
@pytest.mark.parametrize("name", ["Ridge", "Lasso", "PCR", "PLS"])
def test_the_cv_curve_is_that_of_refitting(name, shape):
    x, y = simulate(*shape)
    fit = sf.fit("y ~ .", table(x, y), method=getattr(sf, name)(scale=False, folds=5), seed=3)
    curve, labels = fit.cv_curve, fold_of(np.arange(len(y)), 5, 3)
    place = {"Ridge": 45, "Lasso": 15}.get(name, 2)
    at = next(iter(curve.values()))[place]
    peer = {
        "Ridge": lambda: linear_model.Ridge(at),
        "Lasso": lambda: linear_model.Lasso(at, precompute=True, **TIGHT),
        "PCR": lambda: make_pipeline(PCA(at, svd_solver="full"), linear_model.LinearRegression()),
        "PLS": lambda: PLSRegression(at, scale=False),
    }[name]()
    errors = [
        peer.fit(x[labels != f], y[labels != f]).predict(x[labels == f]) - y[labels == f]
        for f in range(5)
    ]
    expected = np.sqrt(np.mean(np.concatenate(errors) ** 2))
    assert curve["rmse"][place] == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("method", [sf.Ridge(), sf.Lasso(), sf.Lasso(l1_ratio=0.5)], ids=repr)
def test_the_chosen_alpha_gives_the_same_fit(method, mixed):
    both = sf.fit("[y, z] ~ a + b + c + g", mixed, method=method)
    for name in "yz":
        fixed = dataclasses.replace(method, alpha=both.alpha[name])
        alone = sf.fit(f"{name} ~ a + b + c + g", mixed, method=fixed)
        assert_allclose([both.params[f"{name}.{each}"] for each in alone.params], alone.params)
        curve = both.cv_curve[name]
        assert curve["rmse"][curve["alpha"] == both.alpha[name]] < 1.001 * curve["rmse"].min()


@pytest.mark.parametrize("name", ["Ridge", "Lasso", "PCR", "PLS"])
@pytest.mark.parametrize("scale", [False, True])
def test_cv_finds_a_signal_in_a_small_difference_of_unlike_columns(name, scale):
    a, b, c, noise = np.random.default_rng(2).normal(size=(4, 300))
    data = {"u": a, "v": a + 1e-3 * b, "big": 1e7 * c, "y": b + c + 0.01 * noise}
    assert sf.fit("y ~ .", data, method=getattr(sf, name)(scale=scale)).sigma < 0.012


def test_folds_are_balanced_and_can_be_read_in_batches():
    assert set(np.bincount(fold_of(np.arange(1003), 10, 0))) == {100, 101}
    assert len(set(fold_of(np.arange(0, 1000, 10), 10, 0))) == 10
    solution = sf.fit("y ~ .", table(*simulate(200, 4))).solution
    model, sample = solution.model, solution.sample
    first = fold_factors(model, sample.take(slice(0, 77)), 5, 1)
    second = fold_factors(model, dataclasses.replace(sample.take(slice(77, 200)), first=77), 5, 1)
    both, at_once = merged(first, second), fold_factors(model, sample, 5, 1)
    assert both.weight == at_once.weight == 200
    for parts, whole in zip(both.factors, at_once.factors, strict=True):
        assert_allclose(parts.T @ parts, whole.T @ whole, atol=1e-9)


@pytest.mark.parametrize("method", [sf.Ridge(0), sf.PCR(4), sf.PLS(4)], ids=repr)
def test_without_shrinkage_the_fit_is_least_squares(method, mixed):
    formula = "[y, z] ~ poly(a, 2) + g"
    fit, plain = (sf.fit(formula, mixed, weights="w", method=m) for m in (method, "auto"))
    assert_allclose(fit.params, plain.params)
    assert_allclose(fit.cov, plain.cov, rtol=1e-6)
    assert_allclose(fit.pvalues, plain.pvalues, rtol=1e-6)


def test_ridge_errors_are_the_posterior_even_for_dependent_columns():
    x, y = simulate(40, 3)
    x = np.column_stack([x, x[:, 0] - x[:, 1]])
    fit = sf.fit("y ~ .", table(x, y), method=sf.Ridge(2, scale=False))
    design = np.column_stack([np.ones(40), x])
    posterior = np.linalg.inv(design.T @ design + np.diag([0, 2, 2, 2, 2]))
    assert_allclose(fit.cov, fit.sigma**2 * posterior)
    assert np.isnan(fit.pvalues).all()
    with pytest.raises(sf.IdentifiabilityError, match="rank 3"):
        sf.fit("y ~ .", table(x, y), method=sf.Ridge(0))


@pytest.mark.parametrize("method", [sf.Lasso(0.1), sf.PLS(2), sf.PLS(1, "poly(t,2)")], ids=repr)
def test_figures_that_are_not_valid_are_nan_or_refused(method, mixed):
    fit = sf.fit("y ~ a + b + c", mixed, method=method)
    figures = [fit.stderr, fit.pvalues, fit.cov, fit.aic, fit.press, fit.interval(mixed)]
    assert all(np.isnan(each).all() for each in figures)
    assert sf.compare(fit, sf.fit("y ~ a", mixed))["edf"][0] == fit.edf
    with pytest.raises(sf.OptionError, match="no tests"):
        fit.anova()


@pytest.mark.parametrize("method", METHODS, ids=repr)
def test_constant_columns_and_unused_rows_change_nothing(method, mixed):
    spoilt = pd.concat([mixed[:2].assign(a=np.nan), mixed[:3].assign(w=0, y=99), mixed]).assign(
        k=0.1
    )
    fit = sf.fit("y ~ a + k + b + g", spoilt, weights="w", method=method)
    clean = sf.fit("y ~ a + b + g", mixed, weights="w", method=method)
    assert_allclose(fit.fitted[5:], clean.fitted, rtol=1e-6)
    assert "k, left with no effect" in fit.summary()


@pytest.mark.parametrize("method", METHODS, ids=repr)
def test_a_fit_saves_pickles_and_exports(method, mixed, tmp_path):
    fit = sf.fit("[y, z] ~ poly(a,2) + spline(b, knots=1) + g + offset(c)", mixed, method=method)
    fit.save(tmp_path / "fit.json")
    for copy in (sf.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert_allclose(copy.predict(mixed), fit.fitted)
        assert_allclose(copy.interval(mixed), fit.interval(mixed))
        assert str(copy.summary()) == str(fit.summary())
    exec(fit.export("python"), namespace := {})
    exported = namespace["predict"](*(mixed[name].to_numpy() for name in fit.model.variables))
    assert_allclose(exported, fit.fitted)


def test_a_wide_fit_saves_no_square_matrix(tmp_path):
    for method in (sf.Ridge(), sf.Lasso(), sf.PLS()):
        sf.fit("y ~ .", table(*simulate(12, 300)), method=method).save(tmp_path / "fit.json")
        assert (tmp_path / "fit.json").stat().st_size < 300**2 * 4


def test_a_factor_with_many_levels():
    random = np.random.default_rng(4)
    data = {"g": np.arange(400) % 120, "x": random.normal(size=400), "y": random.normal(size=400)}
    fit = sf.fit("y ~ x + C(g)", data, method=sf.Ridge(5, scale=False))
    x = fit.model.design_matrix(data)[:, 1:]
    assert_allclose(fit.fitted, linear_model.Ridge(5).fit(x, data["y"]).predict(x), atol=1e-10)


def test_each_group_makes_its_own_choice(mixed):
    groups = sf.fit_groups("y ~ a + b + c", mixed, by="g", method=sf.Lasso())
    for level, rows in mixed.groupby("g"):
        assert_allclose(
            groups[level].params, sf.fit("y ~ a + b + c", rows, method=sf.Lasso()).params
        )


def test_a_grid_search_can_name_the_settings():
    regressor = FormulaRegressor(method=sf.Ridge(1))
    assert clone(regressor).get_params()["method__alpha"] == 1
    search = GridSearchCV(regressor, {"method__alpha": [1e6, 2.0]}, cv=3).fit(*simulate(60, 5))
    assert search.best_estimator_.method == sf.Ridge(2) != regressor.method


@pytest.mark.parametrize(
    "text",
    [
        "Ridge()",
        "Ridge(3, scale=False)",
        "Lasso(l1_ratio=0.5, folds=5)",
        "PLS(2, inner='poly(t,2)')",
    ],
)
def test_a_method_is_a_value_that_reads_as_typed(text):
    method = method_from(text)
    assert repr(method) == text
    assert {pickle.loads(pickle.dumps(method)), method} == {method}
    with pytest.raises(dataclasses.FrozenInstanceError):
        method.scale = True


def test_the_spelling_of_a_method_needs_no_quotes():
    assert method_from("pls(cv, inner=poly(t, 2))") == sf.PLS(inner="poly(t, 2)")
    assert method_from("lasso(1e-3)") == sf.Lasso(0.001)
    assert method_from("gauss-newton") == "gauss-newton"
    assert method_from("pcr") == sf.PCR() != sf.PLS()


@pytest.mark.parametrize(
    "text, words",
    [
        ("ridge(-1)", "alpha must be"),
        ("ridge(1, scale=1)", "True or False"),
        ("ridge(1, folds=5)", "folds is for"),
        ("ridge(beta=1)", "settings of ridge"),
        ("lasso(l1_ratio=0)", "use Ridge"),
        ("pls(0)", "components must be"),
        ("pls(2.5)", "components must be"),
        ("pls(folds=1)", "folds must be"),
        ("pls(inner=poly(x, 2))", "no other name"),
        ("pls(inner=0 + t)", "intercept"),
        ("pcr(inner=C(t))", "no factor"),
        ("pcr + 1", "name with any settings"),
    ],
)
def test_bad_settings_are_refused_at_once(text, words):
    with pytest.raises(sf.OptionError, match=words):
        method_from(text)


@pytest.mark.parametrize(
    "formula, options, words",
    [
        ("y = p*a", {}, "not an equation"),
        ("y ~ 1", {}, "besides the intercept"),
        ("y ~ smooth(a)", {}, "penalty of its own"),
        ("y ~ a", {"loss": "huber"}, "robust loss"),
        ("y ~ a", {"cov": "HC1"}, "cov"),
        ("y ~ a", {"noise": {"a": 0.1}}, "noise"),
        ("[y, z] ~ a", {"weights": {"y": "w", "z": 1}}, "for each response"),
    ],
)
def test_what_cannot_be_combined_is_refused(formula, options, words, mixed):
    with pytest.raises(sf.OptionError, match=words):
        sf.fit(formula, mixed, method=sf.Ridge(), **options)


def test_a_bad_value_is_traced(mixed):
    with pytest.raises(sf.DataError, match="log"):
        sf.fit("y ~ a + log(b)", mixed, method=sf.Ridge())


def test_the_checks_find_an_outlier_among_more_columns_than_rows():
    x, y = simulate(50, 80)
    assert not sf.fit("y ~ .", table(x, y), method=sf.PCR(3)).check()
    y[7] += 12
    assert [each.code for each in sf.fit("y ~ .", table(x, y), method=sf.PCR(3)).check()] == [
        "outliers"
    ]


def simulate_random_walks():
    walks = np.random.default_rng(5).normal(size=(9, 101)).cumsum(axis=1)
    return pd.DataFrame(dict(zip("yabcdefgh", walks, strict=True)))


def test_a_lagged_model_is_tuned_on_consecutive_blocks():
    data = simulate_random_walks()
    fit = sf.fit("y ~ lag(a, 1) + .", data, method=sf.Ridge(scale=False))
    design, y = fit.model.design_matrix(data)[1:, 1:], data.y[1:]
    errors = y - cross_val_predict(linear_model.Ridge(fit.alpha), design, y, cv=10)
    (rmse,) = fit.cv_curve["rmse"][fit.cv_curve["alpha"] == fit.alpha]
    assert rmse == pytest.approx(np.sqrt(np.mean(errors**2)))


@pytest.mark.parametrize("method", [sf.Lasso(), sf.PLS(), sf.PCR(inner="poly(t,2)")])
def test_neighbours_in_time_do_not_leak_into_the_error_of_a_lagged_model(method):
    data = simulate_random_walks()
    blocked = sf.fit("y ~ lag(a, 1) + .", data, method=method)
    shuffled = sf.fit("y ~ .", data.assign(previous=data.a.shift()), method=method)
    assert blocked.cv_curve["rmse"].min() > 1.2 * shuffled.cv_curve["rmse"].min()


def test_blocks_do_not_hold_out_a_series_that_has_its_own_coefficient():
    data = simulate_random_walks().assign(series=np.arange(101) // 11)
    lagged = sf.fit("y ~ lag(a, 1, by=series) + C(series)", data, method=sf.Ridge())
    data["previous"] = data.groupby("series").a.shift()
    expected = sf.fit("y ~ previous + C(series)", data, method=sf.Ridge())
    assert_allclose(lagged.cv_curve["rmse"], expected.cv_curve["rmse"])

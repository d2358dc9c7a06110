"""Cross-validation agrees with refitting by hand, and never sees the rows that it predicts."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import symfit_dsl as sf
from symfit_dsl.estimate.options import Regulariser
from symfit_dsl.estimate.solve import solve
from symfit_dsl.estimate.validating import holdout
from symfit_dsl.estimate.validating.span import span_is_fixed


def simulated(rows=60, seed=0):
    random = np.random.default_rng(seed)
    x, z = random.uniform(1, 5, (2, rows))
    data = pd.DataFrame({"x": x, "z": z, "g": np.resize(list("abc"), rows)})
    data["y"] = 4 * x / (1 + x) + 0.1 * z + 0.05 * random.normal(size=rows)
    data["v"] = z - x + random.normal(size=rows)
    data["w"] = random.uniform(0.5, 2, rows)
    data["day"] = np.datetime64("2020-01-01") + random.permutation(rows).astype("m8[D]")
    return data.set_index(np.arange(rows)[::-1])


def by_hand(formula, data, labels, **options):
    parts = {}
    for label in np.unique(labels):
        fit = sf.fit(formula, data[labels != label], **options)
        parts[label] = fit.predict(data[labels == label], outside="allow")
    predictions = np.empty((len(data), *parts[label].shape[1:]))
    for label, part in parts.items():
        predictions[labels == label] = part
    return predictions


EXACT = [
    ("y ~ poly(x, 3)*g + offset(z)", {}),
    ("y ~ scale(x) + poly(z, 2, raw=False)", {"weights": "w"}),
    ("y ~ spline(x, knots=[3]) + step(z, knots=[3]) + fourier(w, 1)", {"sigma": "w/10"}),
    ("[log(y), v] ~ x + C(g, coding='sum')", {"cov": "HC1"}),
    ("y = a + b*log(x)", {}),
]
REFITTED = [
    ("y ~ spline(x, knots=3)", {}),
    ("y ~ spline(x, knots=[3], natural=True)", {}),
    ("y ~ 0 + center(x)", {}),
    ("y ~ center(x):z", {}),
    ("y ~ center(x)^2", {}),
    ("y ~ 0 + day", {}),
    ("y ~ x", {"weights": "exp(scale(w))"}),
    ("y ~ x + z", {"loss": "huber"}),
    ("y ~ poly(x, 2) + z", {"noise": {"x": "w/30"}}),
    ("y ~ x + I(2*x)", {"aliased": "drop"}),
    ("y = a*x/(b + x); a ~ z", {}),
    ("y = a*x/(b + x); a ~ spline(z, knots=1, natural=True)", {"weights": "w"}),
    ("y = a*x/(b + x); v = c*z - a*x", {}),
    ("y = a + b*x; b < 0.1", {}),
    ("y = a*x/(b + x); a ~ g", {"sigma": "w"}),
    ('y ~ poly(x, "cv") + z', {}),
]


@pytest.mark.parametrize("count", [4, 24])
@pytest.mark.parametrize(("formula", "options"), EXACT + REFITTED)
def test_predictions_are_those_of_refitting(formula, options, count):
    data = simulated(24 if count == 24 else 60)
    labels = np.arange(len(data)) % count
    found = sf.cross_validate(formula, data, "loo" if count == 24 else labels, **options)
    assert_allclose(found.predictions, by_hand(formula, data, labels, **options), 1e-5, 1e-8)


@pytest.mark.parametrize("folds", [5, "loo"])
@pytest.mark.parametrize(("formula", "options"), EXACT)
def test_linear_models_are_not_refitted(formula, options, folds, monkeypatch):
    monkeypatch.delattr(holdout, "_fitted")
    assert np.isfinite(sf.cross_validate(formula, simulated(), folds, **options).predictions).all()


def test_many_rows_and_many_levels():
    data = simulated(70_000).assign(h=np.arange(70_000) // 2 % 120)
    labels = np.arange(len(data)) % 2
    for formula in ("y ~ poly(x, z, degree=3)", "y ~ x + C(h)"):
        found = sf.cross_validate(formula, data, labels, weights="w")
        assert_allclose(found.predictions, by_hand(formula, data, labels, weights="w"))


def test_arrays_series_and_methods_reach_every_fold():
    class Counted(Regulariser):
        def solve(self, model, sample, options):
            seen.append(sample.weights.sum())
            return solve(model, sample, options._replace(regulariser=None))

    data, seen = simulated(), []
    labels = pd.Series(np.arange(60) % 3, data.index)
    want = by_hand("y ~ x", data, labels.to_numpy(), weights="w")
    for weights in (data["w"], data["w"].tolist()):
        found = sf.cross_validate("y ~ x", data, labels, weights=weights, method=Counted())
        assert_allclose(found.predictions, want)
    assert_allclose(seen[:3], [data["w"][labels != k].sum() for k in range(3)])


def test_figures_pool_the_rows_that_can_be_fitted():
    data = simulated()
    data.iloc[[3, 8], 0], data.iloc[5, data.columns.get_loc("w")] = np.nan, 0
    found = sf.cross_validate("y ~ x", data, 4, weights="w")
    assert np.flatnonzero(np.isnan(found.predictions)).tolist() == [3, 5, 8]
    squares = ((data["y"] - found.predictions) ** 2).dropna()
    assert (found.n, found.failed, found.folds[3]) == (57, {}, None)
    assert found.rmse**2 == pytest.approx(squares.mean())
    assert found.weighted_rmse**2 == pytest.approx(
        np.average(squares, weights=data["w"][squares.index])
    )
    assert found.r2 == pytest.approx(1 - squares.mean() / data["y"][squares.index].var(ddof=0))
    table = found.table()
    assert table["n"] @ table["rmse"] ** 2 == pytest.approx(squares.sum())
    assert repr(pickle.loads(pickle.dumps(found))) == repr(found)
    with pytest.raises(sf.DataError, match="missing in rows 3, 8"):
        sf.cross_validate("y ~ x", data, missing="raise")


def test_a_column_of_folds_is_not_an_input():
    data = simulated()[["x", "y", "g"]]
    found = sf.cross_validate("y ~ .", data, "g")
    assert_allclose(found.predictions, by_hand("y ~ x", data, data["g"].to_numpy()))
    assert found.table()["fold"] == ["a", "b", "c"]


def test_several_responses_have_figures_of_their_own():
    found = sf.cross_validate("[y, v] ~ x", simulated())
    assert found.rmse["v"] == pytest.approx(sf.cross_validate("v ~ x", simulated()).rmse)
    assert list(found.table()) == ["fold", "n", "rmse(y)", "rmse(v)"]
    assert "v" in repr(found).splitlines()[1]


@pytest.mark.parametrize("folds", [5, "loo"])
def test_a_level_that_a_fold_lacks_leaves_no_rmse(folds):
    data = simulated()
    data.iloc[7, 2] = "rare"
    found = sf.cross_validate("y ~ x + g", data, folds)
    assert np.flatnonzero(np.isnan(found.predictions)).tolist() == [7]
    assert np.isnan(found.rmse) and 0 < found.partial_rmse < 1
    assert list(found.failed) == [found.folds[7]] and "row 7" in repr(found)


def test_chance_puts_no_level_wholly_in_one_fold():
    data = simulated().assign(g=np.arange(60) // 2)
    assert not sf.cross_validate("y ~ C(g)", data, 2).failed


def test_a_fold_that_cannot_be_fitted_is_reported():
    data = simulated().assign(z=np.arange(60) == 0).astype({"z": float})
    found = sf.cross_validate("y ~ x + z", data, np.arange(60) % 3)
    assert list(found.failed) == [0] and np.isnan(found.rmse)
    with pytest.raises(sf.IdentifiabilityError, match="No fold could be predicted"):
        sf.cross_validate("y ~ x + I(2*x)", data)


def test_a_frequency_found_in_noise_is_not_lent_to_the_folds():
    data = simulated(40).assign(y=np.random.default_rng(1).normal(size=40))
    labels, formula = np.arange(40) % 2, "y = a*sin(k*x)"
    assert_allclose(
        sf.cross_validate(formula, data, labels).predictions, by_hand(formula, data, labels)
    )


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        (1, "count from 2"),
        (2.5, "count from 2"),
        (None, "count from 2"),
        (61, "61 folds need"),
        ("lo", "no column"),
        ([1, 2], "has 2 values"),
        ([1] * 60, "one label"),
        ([None, *range(59)], "missing in row 0"),
    ],
)
def test_bad_folds_are_refused(folds, message):
    with pytest.raises(sf.SymfitError, match=message):
        sf.cross_validate("y ~ x", simulated(), folds)


@pytest.mark.parametrize("folds", [4, "loo", np.repeat(["c", "a", "b"], 20)])
@pytest.mark.parametrize("formula", ["y ~ lag(y, 2) + x", "y ~ lag(y) + spline(x, knots=1)"])
def test_lagged_models_are_fitted_to_the_past(formula, folds):
    data = simulated()
    data.iloc[[11, 40], 0] = np.nan
    found = sf.cross_validate(formula, data, folds)
    assert found.n >= 35 and np.isfinite(found.rmse)
    for label in found.table()["fold"]:
        held = np.array([fold == label for fold in found.folds])
        past = sf.fit(formula, data[: held.argmax()])
        assert_allclose(found.predictions[held], past.predict(data, outside="allow")[held])


def test_series_go_forward_together_however_they_are_sorted():
    data, formula = simulated(), "y ~ lag(y, 1, by=g) + x + g"
    order = np.argsort(data["g"].to_numpy(), kind="stable")
    found = sf.cross_validate(formula, data, 3).predictions
    assert_allclose(sf.cross_validate(formula, data.iloc[order], 3).predictions, found[order])
    spoilt = data.assign(y=data["y"] + 9 * (np.arange(60) >= 51))
    assert_allclose(sf.cross_validate(formula, spoilt, 3).predictions[:51], found[:51])


def test_labels_of_a_lagged_model_are_stretches_or_series():
    data, formula = simulated(), "y ~ lag(y, 1, by=g)"
    found = sf.cross_validate(formula, data, "g")
    assert_allclose(found.predictions, by_hand(formula, data, data["g"].to_numpy()))
    with pytest.raises(sf.DataError, match="forward in time"):
        sf.cross_validate(formula, data, np.arange(60) % 2)


@settings(max_examples=25, deadline=None)
@given(st.integers(0, 29), st.integers(2, 30), st.sampled_from(["x", "spline(x, knots=1)"]))
def test_no_prediction_depends_on_its_own_response(row, folds, terms):
    data = simulated(30)
    spoilt = data.assign(y=data["y"] + 100 * (np.arange(30) == row))
    first, second = (sf.cross_validate(f"y ~ {terms}", d, folds) for d in (data, spoilt))
    assert second.predictions[row] == pytest.approx(first.predictions[row])


@pytest.mark.parametrize(
    ("terms", "is_fixed"),
    [("t + x", True), ("poly(t, 2)", True), ("t:x", False), ("0 + t", False), ("t^2", False)],
)
def test_a_trend_in_dates_is_refitted_only_if_its_origin_matters(terms, is_fixed):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 2)), columns=["x", "y"])
    data["t"], formula = pd.date_range("2020", periods=12), f"y ~ {terms}"
    want = [sf.fit(formula, data.drop(i)).predict(data, outside="allow")[i] for i in range(12)]
    assert_allclose(sf.cross_validate(formula, data, "loo").predictions, want)
    assert span_is_fixed(sf.model(formula, data)) == is_fixed

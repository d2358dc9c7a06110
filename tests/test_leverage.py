"""`outside` applies to rows inside every range with over ten times the largest fitted leverage."""

import pickle
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import saved_models
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import symfit_dsl as sf
from symfit_dsl.cli import main
from symfit_dsl.data import digest
from symfit_dsl.estimate.batched.stream import Streamed
from symfit_dsl.sklearn import FormulaRegressor

pytestmark = pytest.mark.filterwarnings("error::symfit_dsl.ExtrapolationWarning")

# Row 0 is on the diagonal that the fitted rows follow, and row 1 is far from it.
NEW = pd.DataFrame({"a": [5.0, 2.0], "b": [5.0, 8.0]})


def simulate_correlated(row_count=150, seed=0):
    rng = np.random.default_rng(seed)
    a = rng.uniform(1, 9, row_count)
    data = pd.DataFrame({"a": a, "b": rng.normal(a, 0.15), "w": rng.uniform(0.5, 20, row_count)})
    return data.assign(y=rng.normal(data.a + data.b, 0.1), u=rng.normal(data.a, 0.1))


def find_flagged_rows(fit, new):
    return np.isnan(fit.predict(new, outside="nan")).reshape(len(new), -1).any(axis=1)


def compute_expected_flags(fit, data, new, weights=1.0):
    """Apply the rule to the design matrices, with NumPy's QR factorisation."""
    fitted_design, new_design = fit.model.design_matrix(data), fit.model.design_matrix(new)
    upper = np.linalg.qr(fitted_design * np.sqrt(np.reshape(weights, (-1, 1))), mode="r")
    fitted_leverage, new_leverage = (
        np.square(np.linalg.solve(upper.T, design.T)).sum(axis=0)
        for design in (fitted_design, new_design)
    )
    return new_leverage > 10 * fitted_leverage.max()


def draw_rows_in_ranges(data, row_count=400):
    """Return rows whose distance from the diagonal varies from 0 to the whole range."""
    rng = np.random.default_rng(1)
    a = rng.uniform(data.a.min(), data.a.max(), row_count)
    b = rng.normal(a, np.geomspace(0.05, 5, row_count)).clip(data.b.min(), data.b.max())
    return pd.DataFrame({"a": a, "b": b})


def test_flags_match_the_standard_errors_of_statsmodels():
    data = simulate_correlated()
    new, reference = draw_rows_in_ranges(data), smf.wls("y ~ a*b", data, weights=data.w).fit()
    limit = 10 * reference.get_prediction(data).var_pred_mean.max()
    expected = reference.get_prediction(new).var_pred_mean > limit
    assert 0.1 < expected.mean() < 0.9
    assert_array_equal(find_flagged_rows(sf.fit("y ~ a*b", data, weights="w"), new), expected)


@settings(max_examples=20)
@given(
    seed=st.integers(0, 1000),
    row_count=st.sampled_from([30, 300, 3000]),
    terms=st.sampled_from(["a + b", "0 + a + b", "poly(a, b, degree=2)", "spline(a) + b"]),
)
def test_flags_match_the_definition_and_spare_fitted_rows(seed, row_count, terms):
    data = simulate_correlated(row_count, seed)
    fit, new = sf.fit(f"y ~ {terms}", data, weights="w"), draw_rows_in_ranges(data)
    assert_array_equal(find_flagged_rows(fit, new), compute_expected_flags(fit, data, new, data.w))
    assert_array_equal(fit.predict(data, outside="raise"), fit.predict(data, outside="allow"))


@pytest.mark.parametrize("terms", ["g + a + b", "g*a + b", "0 + g + a:g + b"])
def test_flags_with_an_eliminated_factor_match_the_definition(terms):
    levels = [f"level{index}" for index in range(110)]
    data = simulate_correlated(2200).assign(g=np.resize(levels, 2200))
    data["b"] = data.a + (data.b - data.a) / 10
    fit, new = sf.fit(f"y ~ {terms}", data), draw_rows_in_ranges(data, 1200)
    new["g"] = np.resize(levels, len(new))
    expected = compute_expected_flags(fit, data, new)
    assert expected.any() and not expected.all()
    assert_array_equal(find_flagged_rows(fit, new), expected)


@pytest.mark.parametrize("response", ["y", "[y, u]"])
def test_flags_with_many_columns_match_the_definition(response):
    data, rng = simulate_correlated(1500), np.random.default_rng(2)
    new, names = draw_rows_in_ranges(data, 1200), [f"x{index}" for index in range(80)]
    data[names], new[names] = rng.uniform(0, 1, (1500, 80)), rng.uniform(0.1, 0.9, (1200, 80))
    fit = sf.fit(f"{response} ~ a + b + {' + '.join(names)}", data)
    expected = compute_expected_flags(fit, data, new)
    assert expected.any() and not expected.all()
    assert_array_equal(find_flagged_rows(fit, new), expected)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ a + b", {"loss": "huber"}),
        ("y ~ a + b", {"sigma": "1/w"}),
        ("y ~ a + b", {"noise": {"a": 0.02}}),
        ("y ~ a + I(2*a) + b", {"aliased": "drop"}),
        ("y = p*a^q + r*b", {}),
        ("u = p*a; y = q*a + r*b", {}),
        ("y ~ smooth(a) + smooth(b)", {}),
        ("y ~ local(a) + b", {}),
        ("y ~ local(a, b, degree=1)", {}),
        ("y ~ a + b", {"method": sf.Ridge(0.01)}),
        ("y ~ a + b", {"method": sf.Lasso(0.001)}),
        ("[y, u] ~ a + b", {"method": sf.PLS(2)}),
        ("y ~ a + b", {"method": sf.PCR(2, inner="poly(t,2)")}),
    ],
)
def test_each_estimator_flags_only_the_distant_row(formula, options):
    data = simulate_correlated()
    fit = sf.fit(formula, data, **options)
    for copy in (pickle.loads(pickle.dumps(fit)), fit):
        assert find_flagged_rows(copy, NEW).tolist() == [False, True]
        assert_array_equal(copy.predict(data, outside="raise"), fit.predict(data, outside="allow"))


def test_a_fitted_row_of_high_leverage_raises_the_limit():
    data = simulate_correlated(5000)
    data.loc[1234, ["a", "b"]] = 2.0, 8.0
    assert not find_flagged_rows(sf.fit("y ~ a + b", data), NEW).any()
    data.loc[1234, "w"] = 0.0
    assert find_flagged_rows(sf.fit("y ~ a + b", data, weights="w"), NEW).tolist() == [False, True]


@pytest.mark.parametrize("method", ["predict", "interval", "sensitivity"])
def test_each_value_of_outside(method):
    call = getattr(sf.fit("y ~ a + b", simulate_correlated()), method)
    with pytest.warns(sf.ExtrapolationWarning, match=r"leverage, in row 1 ") as caught:
        call(NEW)
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.raises(sf.DataError, match="leverage"):
        call(NEW, outside="raise")
    blanked, allowed = (call(NEW, outside=outside) for outside in ("nan", "allow"))
    blanked, allowed = (
        np.array(r["a"] if method == "sensitivity" else r) for r in (blanked, allowed)
    )
    assert_allclose(blanked, allowed * [1, np.nan])
    assert np.isfinite(allowed).all()


def test_each_row_is_cited_for_one_cause():
    fit = sf.fit("y ~ log(a) + log(b)", simulate_correlated())
    new = {"a": [np.nan, -1, 5, 2, 50], "b": [5, 5, 5, 8, 5]}
    with pytest.raises(sf.DataError, match=r"a is outside .* rows 1, 4 .* leverage, in row 3 "):
        fit.predict(new, outside="raise")
    assert np.isfinite(fit.predict(new, outside="nan")).tolist() == [0, 0, 1, 0, 0]


def test_forecast_flags_an_input_that_conflicts_with_the_lag():
    rng = np.random.default_rng(3)
    x = 5 + 4 * np.sin(np.arange(208) / 33) + rng.normal(0, 0.02, 208)
    data = {"x": x, "y": rng.normal(x, 0.02), "g": np.resize(["p", "q"], 208)}
    fit, new = sf.fit("y ~ lag(y, 1) + x + g", data), {"x": [x[-1], 8.0], "g": ["p", "q"]}
    with pytest.warns(sf.ExtrapolationWarning, match="leverage, in row 1 "):
        allowed = fit.forecast(new)
    assert_allclose(fit.forecast(new, outside="nan"), allowed * [1, np.nan])


def test_optimum_warns_only_where_predict_does():
    data = simulate_correlated()
    fit = sf.fit("I(a - b + y/10) ~ a + b", data)
    with pytest.warns(sf.ExtrapolationWarning, match="leverage, at the optimum") as caught:
        best = fit.optimum()
    assert caught[0].filename == __file__
    assert np.isnan(fit.predict(dict(best.at), outside="nan")).all()
    assert sf.fit("y ~ a + b", data).optimum().at["a"] == data.a.max()
    with pytest.warns(sf.ExtrapolationWarning, match="a is outside .* at the optimum"):
        sf.fit("y ~ a + b", data).optimum(at={"a": 20})


def test_optimum_warns_of_an_empty_cell():
    data = {"g": list("aabbaa"), "h": list("uuuuvv"), "y": [0, 0.1, 1, 1.1, 2, 2.1]}
    with pytest.warns(sf.ExtrapolationWarning, match="dropped coefficients"):
        assert dict(sf.fit("y ~ g*h", data, aliased="drop").optimum().at) == {"g": "b", "h": "v"}


def test_validation_and_plots_use_distant_rows_silently():
    data = simulate_correlated()
    data.loc[0, ["a", "b"]] = 2.0, 8.0
    assert np.isfinite(sf.cross_validate("y ~ spline(a) + b", data).predictions).all()
    figure = pytest.importorskip("matplotlib.figure").Figure()
    assert sf.fit("y ~ a + b", data[1:]).plot("contour", figure.subplots()).collections


def test_saved_fit_command_line_and_regressor_flag_the_same_row(tmp_path, capsys):
    data = simulate_correlated()
    sf.fit("y ~ a + b", data).save(model_path := tmp_path / "fit.json")
    assert find_flagged_rows(sf.load(model_path), NEW).tolist() == [False, True]
    NEW.to_csv(new_path := tmp_path / "new.csv", index=False)
    with pytest.raises(SystemExit) as caught:
        main(["predict", str(model_path), str(new_path), "--outside", "raise"])
    assert caught.value.code and "leverage" in capsys.readouterr().err
    regressor = FormulaRegressor(outside="nan").fit(data[["a", "b"]], data.y)
    assert np.isnan(regressor.predict(NEW)).tolist() == [False, True]


@pytest.mark.parametrize("version", ["1", "2"])
def test_older_files_flag_no_fitted_row(version):
    table = saved_models.table()
    for path in sorted((Path(__file__).parent / "saved" / version).glob("*.json")):
        if isinstance(fit := sf.load(path), sf.Fit):
            assert_array_equal(fit.predict(table, "raise"), fit.predict(table, "allow"), path.name)


@pytest.fixture
def small_pilot(monkeypatch):
    monkeypatch.setattr(digest, "SAMPLE_ROWS", 200)


def forbid_passes(monkeypatch):
    for name in ("fold", "each"):
        monkeypatch.setattr(Streamed, name, lambda *_: pytest.fail("The source was read."))


@pytest.mark.parametrize("has_outlier", [False, True])
def test_streamed_fit_flags_the_same_rows_without_its_source(small_pilot, monkeypatch, has_outlier):
    data = simulate_correlated(4000)
    data.loc[1234, "b"] = data.a[1234] + has_outlier * 2 * np.sign(5 - data.a[1234])
    fit, new = sf.fit("y ~ a + b", dd.from_pandas(data, npartitions=3)), draw_rows_in_ranges(data)
    assert 1234 not in fit.solution.sample.pilot.rows.positions
    forbid_passes(monkeypatch)
    expected = compute_expected_flags(fit, data, new)
    assert expected.any()
    assert_array_equal(find_flagged_rows(fit, new), expected)
    lazy = fit.predict(dd.from_pandas(new, npartitions=2), outside="nan")
    assert_array_equal(lazy.compute().isna(), expected)
    assert not find_flagged_rows(fit, data).any()


def test_streamed_fit_of_independent_inputs_takes_no_pass_for_leverage(small_pilot, monkeypatch):
    data = simulate_correlated(4000)
    fit = sf.fit("y ~ a + w", frame := dd.from_pandas(data, npartitions=3))
    assert "farthest" not in fit.solution.cache
    forbid_passes(monkeypatch)
    assert_allclose(fit.predict(frame, outside="raise").compute(), fit.predict(data))


def test_dask_rows_are_flagged_after_a_fit_in_memory():
    fit = sf.fit("y ~ a + b", simulate_correlated(1000))
    low, _ = fit.interval(dd.from_pandas(NEW, npartitions=2), outside="nan")
    assert low.compute().isna().tolist() == [False, True]

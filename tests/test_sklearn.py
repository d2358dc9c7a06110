"""The scikit-learn estimators, against scikit-learn's own checks and against plain fits."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import symfit_dsl as sf
from symfit_dsl.sklearn import FormulaRegressor, FormulaTransformer

INPUTS = ["x", "z", "g"]


@estimator_checks.parametrize_with_checks(
    [FormulaRegressor(), FormulaRegressor("y ~ .", missing="drop"), FormulaTransformer()]
)
def test_estimator_checks(estimator, check):
    """None is expected to fail."""
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_set_output_transform",
        "check_set_output_transform_polars",
    ],
)
def test_checks_of_names_and_output(check):
    getattr(estimator_checks, check)("FormulaTransformer", FormulaTransformer())


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
@pytest.mark.parametrize(
    "formula", ["~ spline(x) + z*g", "y ~ spline(x) + z*g", "y = a*x^b*z; a ~ g"]
)
def test_predictions_are_those_of_a_plain_fit(data, new, frame, formula):
    model = FormulaRegressor(formula).fit(frame(data[INPUTS].to_dict("list")), data.y)
    plain = sf.fit(formula if formula[0] == "y" else f"y {formula}", data)
    assert_allclose(model.predict(frame(new[INPUTS].to_dict("list"))), plain.predict(new))
    params = dict(plain.params)
    assert model.intercept_ == pytest.approx(params.pop("Intercept", 0))
    assert_allclose(model.coef_, list(params.values()))
    assert list(model.feature_names_in_) == INPUTS


def test_the_columns_of_an_array_are_numbered(data):
    plain = sf.fit("y ~ x*z + g", data)
    for X in (data[INPUTS].to_numpy(), data[INPUTS].set_axis([0, 1, 2], axis=1)):
        assert_allclose(FormulaRegressor("~ x0*x1 + x2").fit(X, data.y).predict(X), plain.fitted)


def test_an_array_takes_the_names_of_the_fitted_frame(data):
    model = FormulaRegressor("~ x:z").fit(data[["x", "z"]], data.y)
    with pytest.warns(UserWarning, match="valid feature names"):
        assert_allclose(model.predict(data[["x", "z"]].to_numpy()), model.fit_.fitted)


@pytest.mark.parametrize("is_passed", [False, True])
def test_x_may_hold_the_response_which_is_no_feature(data, is_passed):
    table = data[["x", "y", "g"]]
    model = FormulaRegressor("y ~ .").fit(table, data.y if is_passed else None)
    assert list(model.feature_names_in_) == ["x", "g"]
    for X in (table, table[["x", "g"]]):
        assert_allclose(model.predict(X), sf.fit("y ~ x + g", data).fitted)


def test_a_feature_called_y_is_never_taken_for_the_target(data):
    X = data[["x", "y"]]
    model = FormulaRegressor("~ x + y").fit(X, data.y2)
    assert_allclose(model.predict(X), sf.fit("y2 ~ x + y", data).fitted)
    with pytest.raises(sf.OptionError, match="column of that name which is not y"):
        FormulaRegressor("y ~ .").fit(X, data.y2)


def test_a_transformed_response_is_predicted_on_the_scale_of_y(data):
    X, plain = data[INPUTS], sf.fit("log(y) ~ x + z", data)
    expected = {"mean": plain.predict(X, back="mean"), "median": np.exp(plain.fitted)}
    for back, values in {**expected, None: plain.fitted}.items():
        model = FormulaRegressor("log(price) ~ x + z", back=back).fit(X, data.y)
        assert_allclose(model.predict(X), values)
    assert FormulaRegressor("log(price) ~ x + z").fit(X, data.y).score(X, data.y) > 0.5


def test_the_mean_of_a_weighted_transformed_response_allows_for_the_weights(data):
    X, plain = data[["x", "w"]], sf.fit("log(y) ~ x", data, weights="w")
    by_column = FormulaRegressor("log(y) ~ x", weights="w").fit(X, data.y)
    assert_allclose(by_column.predict(X), plain.predict(X, back="mean", weights="w"))
    by_array = FormulaRegressor("log(y) ~ x").fit(X, data.y, data.w)
    average = 1 / np.mean(1 / data.w)
    assert_allclose(by_array.predict(X), plain.predict(X, back="mean", weights=average))


@pytest.mark.parametrize("formula", ["~ x", "[y, y2] ~ x", "y = a + b*u; y2 = c + d*u; u = 2*x"])
def test_several_responses(data, formula):
    X, Y = data[["x"]], data[["y", "y2"]]
    expected = LinearRegression().fit(X, Y).predict(X)
    assert_allclose(FormulaRegressor(formula).fit(X, Y.to_numpy()).predict(X), expected)


def test_the_columns_of_y_are_matched_by_name_and_its_rows_by_position(data):
    Y = data[["y2", "y"]].set_axis(data.index[::-1])
    model = FormulaRegressor("[y, y2] ~ x").fit(data[["x"]], Y)
    assert_allclose(model.predict(data[["x"]]), sf.fit("[y, y2] ~ x", data).fitted)


def test_weights_come_as_an_argument_or_from_x(data):
    X = data[["x", "z"]]
    expected = LinearRegression().fit(X, data.y, data.w).predict(X)
    assert_allclose(FormulaRegressor().fit(X, data.y, data.w).predict(X), expected)
    X = data[["x", "z", "w"]]
    assert_allclose(FormulaRegressor(weights="w").fit(X, data.y).predict(X), expected)
    with pytest.raises(sf.OptionError, match="only one"):
        FormulaRegressor(weights="w").fit(X, data.y, data.w)


def test_missing_values_are_refused_unless_dropped(data):
    gappy = data[INPUTS].assign(x=data.x.mask(data.index == 4))
    with pytest.raises(sf.DataError, match="'x' is missing in row 4"):
        FormulaRegressor().fit(gappy, data.y)
    with pytest.raises(sf.DataError, match="'x' is missing in row 4"):
        FormulaRegressor().fit(data[INPUTS], data.y).predict(gappy)
    predicted = FormulaRegressor(missing="drop").fit(gappy, data.y).predict(gappy)
    assert list(np.flatnonzero(np.isnan(predicted))) == [4]


@pytest.mark.filterwarnings("error")
def test_cross_validation_relearns_knots_and_is_quiet_unless_asked(data):
    model, expected = FormulaRegressor("~ spline(x) + g"), np.empty(len(data))
    for train, test in KFold(3).split(data):
        plain = sf.fit("y ~ spline(x) + g", data.iloc[train])
        expected[test] = plain.predict(data.iloc[test], outside="allow")
    assert_allclose(cross_val_predict(model, data[INPUTS], data.y, cv=3), expected)
    with pytest.warns(sf.ExtrapolationWarning):
        cross_val_predict(model.set_params(outside="warn"), data[INPUTS], data.y, cv=3)


def test_a_parallel_search_over_formulas_in_a_pipeline(data):
    best = "~ sin(x) + x:z + g"
    terms = FormulaTransformer(drop_intercept=True).set_output(transform="pandas")
    pipeline = make_pipeline(terms, FormulaRegressor())
    grid = {"formulatransformer__formula": ["~ x", best, "~ x + z + g"]}
    search = GridSearchCV(pipeline, grid, cv=3, n_jobs=2, error_score="raise")
    search.fit(data[INPUTS], data.y)
    assert search.best_params_ == {"formulatransformer__formula": best}
    assert_allclose(search.predict(data[INPUTS]), sf.fit(f"y {best}", data).fitted)


@pytest.mark.parametrize(("output", "frame"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
def test_the_transformer_replays_the_design_with_its_names(data, new, output, frame):
    terms = FormulaTransformer("~ spline(x) + z:g").set_output(transform=output)
    found = terms.fit(frame(data.to_dict("list"))).transform(frame(new.to_dict("list")))
    model = sf.model("~ spline(x) + z:g", data)
    assert isinstance(found, frame)
    assert list(found.columns) == list(model.columns)
    assert_allclose(found.to_numpy(), model.design_matrix(new))


def test_the_transformer_ignores_a_response_and_can_drop_the_intercept(data):
    terms = FormulaTransformer("log(y) ~ .", drop_intercept=True)
    for X in (data[["x", "g"]], data[["y", "x", "g"]]):
        found = terms.fit(X).transform(data[["x", "g"]])
        assert list(terms.get_feature_names_out()) == ["x", "g[b]", "g[c]"]
        assert_allclose(found.T, [data.x, data.g == "b", data.g == "c"])


def test_names_pass_through_a_step_that_gives_arrays(data):
    pipeline = make_pipeline(StandardScaler(), FormulaTransformer("~ x0*x1")).fit(data[["z", "x"]])
    assert list(pipeline.get_feature_names_out()) == ["Intercept", "z", "x", "z:x"]


def test_mistakes_are_named(data):
    with pytest.raises(sf.FormulaError, match="takes terms"):
        FormulaTransformer("y = a*x").fit(data)
    with pytest.raises(sf.OptionError, match="Pass y"):
        FormulaRegressor("y ~ x").fit(data[INPUTS])
    with pytest.raises(sf.OptionError, match="a column for each of y, y2"):
        FormulaRegressor("[y, y2] ~ x").fit(data[INPUTS], data.y)
    with pytest.raises(sf.DataError, match="The columns are x0, x1"):
        FormulaRegressor("~ dose").fit(data[["x", "z"]].to_numpy(), data.y)


def simulate_features():
    """Return five features, of which the second and the last determine y."""
    rng = np.random.default_rng(3)
    X = rng.uniform(1, 4, (80, 5))
    return X, rng.normal(100 + 2 * X[:, 1] - 4 * X[:, 4], 0.1)


@pytest.mark.parametrize("column_count", [None, 1, 2])
@pytest.mark.parametrize(
    ("regressor", "reference"),
    [
        (FormulaRegressor(), LinearRegression()),
        (FormulaRegressor("~ x4 + x2 + x0 + x1 + x3"), LinearRegression()),
        (FormulaRegressor("~ 0 + ."), LinearRegression(fit_intercept=False)),
        (FormulaRegressor(method=sf.PLS(5)), LinearRegression()),
        (FormulaRegressor(method=sf.Ridge(3, scale=False)), Ridge(3)),
    ],
)
def test_coefficients_are_those_of_scikit_learn(regressor, reference, column_count):
    X, y = simulate_features()
    y = y if column_count is None else np.column_stack([y, np.sqrt(y)])[:, :column_count]
    regressor.fit(X, y)
    assert regressor.coef_.shape == LinearRegression().fit(X, y).coef_.shape
    assert np.shape(regressor.intercept_) == y.shape[1:]
    assert_allclose(regressor.coef_.squeeze(), reference.fit(X, y).coef_.squeeze(), rtol=1e-6)
    assert_allclose(regressor.intercept_, reference.intercept_)


def test_a_dependent_feature_has_a_coefficient_of_zero():
    X, y = simulate_features()
    X[:, 2] = 2 * X[:, 1]
    regressor = FormulaRegressor("~ x4 + x3 + x1 + x2 + x0").fit(X, y)
    assert np.flatnonzero(regressor.coef_).tolist() == [0, 1, 3, 4]
    assert_allclose(X @ regressor.coef_ + regressor.intercept_, regressor.predict(X))


@pytest.mark.parametrize(
    "selector",
    [
        RFE(FormulaRegressor(), n_features_to_select=2),
        RFE(FormulaRegressor(method=sf.Lasso()), n_features_to_select=2),
        SelectFromModel(FormulaRegressor()),
        SelectFromModel(FormulaRegressor("~ log(x4) + x0 + x3 + x2 + x1"), threshold=1),
    ],
)
def test_selectors_choose_the_true_features(selector):
    assert selector.fit(*simulate_features()).get_support(indices=True).tolist() == [1, 4]


@pytest.mark.parametrize("formula", ["~ poly(x4, 2) + poly(x1, 3)", "~ x4 + x1"])
def test_other_coefficients_are_in_the_order_of_params(formula):
    regressor = FormulaRegressor(formula).fit(*simulate_features())
    assert_allclose([regressor.intercept_, *regressor.coef_], regressor.fit_.params)


def test_the_transformer_refuses_an_offset(data):
    with pytest.raises(sf.OptionError, match="offset"):
        FormulaTransformer("~ x + offset(log(z))").fit(data[INPUTS])

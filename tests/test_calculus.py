"""Sensitivity, importance and the optimum."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import symfit_dsl as sf

X, Z = (each.ravel() for each in np.meshgrid(np.linspace(-1, 1, 7), np.linspace(-1, 1, 7)))


def surface(y):
    return sf.fit("y ~ poly(x, z, degree=2)", {"x": X, "z": Z, "y": y})


def differences(fit, table, name):
    above, below = (
        fit.predict(table.assign(**{name: table[name] + step}), "allow") for step in (1e-6, -1e-6)
    )
    return (above - below) / 2e-6


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ poly(x, z, degree=3)",
        "y ~ spline(x)*h + log(z)",
        "log(y) ~ fourier(x, 2) + offset(z^2)",
        "y = a*x^b; a ~ g; b ~ z",
        "[y, y2] ~ x*z + g",
    ],
)
def test_sensitivity_matches_finite_differences(data, new, formula):
    new.loc[2, "x"] = np.nan
    fit = sf.fit(formula, data)
    slopes = fit.sensitivity(new)
    assert set(slopes) == {"x", "z"}
    for name in slopes:
        assert slopes[name] == pytest.approx(differences(fit, new, name), abs=1e-6, nan_ok=True)


def test_sensitivity_warns_outside_the_data(data):
    with pytest.warns(sf.ExtrapolationWarning):
        sf.fit("y ~ x", data).sensitivity({"x": [9]})


def test_importance_of_a_line_is_the_size_of_the_correlation(data):
    assert sf.fit("y2 ~ z", data).importance()["z"] == pytest.approx(abs(data.y2.corr(data.z)))


def test_importance_uses_the_fitted_rows(data):
    data.loc[:9, "y"] = np.nan
    fit, rows = sf.fit("y ~ poly(x,3)*z + g", data), data.dropna()
    for name in ("x", "z"):
        typical = np.sqrt(np.mean(differences(fit, rows, name) ** 2))
        assert fit.importance()[name] == pytest.approx(typical * rows[name].std() / rows.y.std())


@settings(max_examples=12)
@given(st.floats(-0.9, 0.9), st.floats(-0.9, 0.9), st.floats(-1.5, 1.5), st.booleans())
def test_any_peak_or_pit_inside_is_found(x, z, twist, peak):
    bowl = (X - x) ** 2 + twist * (X - x) * (Z - z) + (Z - z) ** 2
    best = surface(3 - bowl if peak else 3 + bowl).optimum("max" if peak else "min")
    assert best.kind == ("maximum" if peak else "minimum")
    assert [best.at["x"], best.at["z"], best.value] == pytest.approx([x, z, 3], abs=1e-6)


def test_a_peak_beyond_the_data_is_a_boundary():
    best = surface(-((X - 2) ** 2) - (Z - 0.5) ** 2).optimum()
    assert best.kind == "boundary"
    assert [best.at["x"], best.at["z"], best.value] == pytest.approx([1, 0.5, -1], abs=1e-6)


def test_a_saddle_is_named_beside_the_best_edge():
    best = surface((X - 0.2) ** 2 - (Z + 0.3) ** 2).optimum()
    assert best.kind == "saddle"
    assert dict(best.saddle) == pytest.approx({"x": 0.2, "z": -0.3})
    assert [best.at["x"], best.at["z"], best.value] == pytest.approx([-1, -0.3, 1.44], abs=1e-6)


def test_an_input_can_be_fixed():
    best = surface(X * Z - X**2).optimum(at={"z": 0.5})
    assert dict(best.at) == pytest.approx({"x": 0.25, "z": 0.5}, abs=1e-6)


@pytest.mark.parametrize(("goal", "pick"), [("max", np.argmax), ("min", np.argmin)])
def test_the_best_of_many_bumps_and_levels_is_found(data, goal, pick):
    fit = sf.fit("y ~ spline(x, knots=8)*g", data)
    x = np.linspace(data.x.min(), data.x.max(), 20_000)
    grid = {"x": np.tile(x, 3), "g": np.repeat(["a", "b", "c"], len(x))}
    heights = fit.predict(grid, outside="allow")
    with pytest.warns(sf.ExtrapolationWarning):  # some levels have no row near an end of x
        best = fit.optimum(goal)
    assert best.value == pytest.approx(heights[pick(heights)], abs=1e-4)
    assert best.at["g"] == grid["g"][pick(heights)]


def test_one_of_several_responses_must_be_named(data):
    fit = sf.fit("[y, y2] ~ x + z", data)
    with pytest.raises(sf.OptionError, match="response"):
        fit.optimum()
    alone = sf.fit("y2 ~ x + z", data).optimum()
    assert fit.optimum(response="y2").value == pytest.approx(alone.value)


def test_an_unknown_goal_is_refused():
    with pytest.raises(sf.OptionError, match="goal"):
        surface(X).optimum("best")


def test_a_pole_is_no_optimum():
    x = np.array([-2, -1, -0.5, 0.3, 1, 2])
    with pytest.raises(sf.DataError, match="divides by zero"):
        sf.fit("y ~ I(1/x)", {"x": x, "y": 1 / x + 0.01 * x}).optimum()

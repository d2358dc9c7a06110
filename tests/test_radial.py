"""Radial functions: their columns, where their centres go, and what they refuse."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import symfit_dsl as sf
from symfit_dsl.terms.radial import cluster_centres


def columns_of(terms, table):
    return sf.design_matrix(f"~ 0 + {terms}", table)


def test_given_centres_and_width_are_in_the_inputs_units(data):
    expected = np.exp(-((data.x.to_numpy()[:, None] - [2, 3.5]) ** 2) / (2 * 0.4**2))
    assert_allclose(columns_of("rbf(x, centers=[3.5, 2], width=0.4)", data), expected)


def test_one_input_has_centres_at_quantiles_and_widths_from_their_spacing():
    x = np.arange(41.0)
    spacings = np.array([15, 10, 10, 10, 15])
    expected = np.exp(-(((x[:, None] - [0, 10, 20, 30, 40]) / (1.5 * spacings)) ** 2) / 2)
    assert_allclose(columns_of("rbf(x, centers=5)", {"x": x}), expected)


def test_each_input_can_have_its_own_width(data):
    x, z = data.x - data.x.mean(), data.z - data.z.mean()
    expected = np.exp(-((x / 2) ** 2 + (z / 0.5) ** 2) / 2)
    assert_allclose(columns_of("rbf(x, z, centers=1, width=[2, 0.5])", data)[:, 0], expected)


def test_each_centre_is_the_mean_of_the_rows_nearest_to_it():
    rows = np.random.default_rng(0).normal(size=(150, 3))
    centres = cluster_centres(rows, 7)
    owners = cdist(rows, centres).argmin(axis=1)
    assert_allclose(centres, [rows[owners == i].mean(axis=0) for i in range(7)])


@settings(max_examples=20)
@given(st.integers(0, 99), st.floats(1e-6, 1e6), st.booleans(), st.sampled_from(["x", "x, z"]))
def test_neither_row_order_nor_units_matter(seed, unit, on_grid, inputs):
    rng = np.random.default_rng(seed)
    x, z = np.mgrid[:9, :9].reshape(2, -1) if on_grid else rng.normal(size=(2, 81))
    order, terms = rng.permutation(81), f"rbf({inputs}, centers=6)"
    changed = columns_of(terms, {"x": unit * (x[order] + 100), "z": z[order]})
    assert_allclose(changed, columns_of(terms, {"x": x, "z": z})[order], atol=1e-9)


@pytest.mark.parametrize("inputs", ["x", "x, z"])
@pytest.mark.parametrize("count", [5, 40, 200])
def test_the_columns_keep_full_rank_on_skewed_inputs(inputs, count):
    x, z = np.random.default_rng(count).lognormal(size=(2, 600))
    matrix = sf.design_matrix(f"~ rbf({inputs}, centers={count})", {"x": x, "z": z})
    assert matrix.shape[1] == count + 1
    assert np.linalg.cond(matrix / np.linalg.norm(matrix, axis=0)) < 1e7


def test_a_smooth_surface_is_predicted_well():
    x, z = np.random.default_rng(1).uniform(-2, 2, (2, 900))
    table = {"x": x, "z": 1000 * z, "y": np.sin(1.5 * x) * np.cos(z)}
    fit = sf.fit("y ~ rbf(x, z, centers=30)", {name: v[:500] for name, v in table.items()})
    assert np.std(fit.predict(table, "allow")[500:] - table["y"][500:]) < 0.02


def test_replicates_do_not_crowd_out_the_other_rows():
    x, z = np.mgrid[:5, :5].reshape(2, -1)
    many = columns_of("rbf(x, z)", {"x": np.tile(x, 1000), "z": np.tile(z, 1000)})
    assert_allclose(many[:25], columns_of("rbf(x, z)", {"x": x, "z": z}))


@pytest.mark.parametrize(
    "marked, kind, words",
    [
        ("y ~ «rbf(x, 5)»", sf.FormulaError, "centers=5"),
        ("y ~ «rbf(x, centers=0)»", sf.FormulaError, "from 1 up"),
        ("y ~ «rbf(x, centers=2.5)»", sf.FormulaError, "[2.5]"),
        ("y ~ «rbf(x, z, centers=[1, 2])»", sf.FormulaError, "is a count"),
        ("y ~ «rbf(x, width=0)»", sf.FormulaError, "above 0"),
        ("y ~ «rbf(x, z, width=[1])»", sf.FormulaError, "one for each input"),
        ("y ~ «rbf(x, centers=1e9)»", sf.LimitError, "columns"),
        ("y ~ «rbf(dose)»", sf.DataError, "centers=2 or fewer"),
        ("y ~ «rbf(dose, dose^2)»", sf.DataError, "3 distinct rows"),
        ("y ~ «rbf(x, sign(z))»", sf.DataError, "input 2 is 1 in every row"),
    ],
)
def test_refusals(refused, marked, kind, words):
    refused(marked, kind, words)

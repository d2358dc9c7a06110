"""Sammon maps as a user meets them: from columns or distances, and their networks."""

import pickle

import numpy as np
import pandas as pd
import pytest
from export_runners import RUNNERS, Job
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist, squareform

import symfit_dsl as sf

MIXED = "~ log(x) + z + w + g + flag"


def stress(true, mapped):
    apart = true > 0
    return np.sum((true - mapped)[apart] ** 2 / true[apart]) / true.sum()


def as_table(points):
    return {f"x{j}": column for j, column in enumerate(points.T)}


@pytest.fixture
def mixed(data):
    return sf.nonlinear_map(MIXED, data)


def test_the_stress_is_that_of_the_scaled_columns(data):
    columns = np.column_stack([np.log(data.x), data.z, data.w, data.flag])
    found = sf.nonlinear_map("~ log(x) + z + w + flag", data)
    true = pdist(columns / columns.std(axis=0, ddof=1))
    assert found.stress == pytest.approx(stress(true, pdist(found.coordinates)), rel=1e-10)


def test_the_stress_is_below_rs(data):
    # MASS::sammon(dist(scale(data[c("x", "z", "w", "y")])))$stress, with Rscript.
    assert sf.nonlinear_map("~ x + z + w + y", data).stress < 0.04503677


@pytest.mark.parametrize("terms", ["g", "0 + g", "C(g, ref='c')"])
def test_every_two_levels_are_equally_far_apart(terms):
    found = sf.nonlinear_map(f"~ {terms}", {"g": list("abcdaa")}, dims=3, scale=False)
    assert_allclose(pdist(found.coordinates[:4]), 1)
    scaled = sf.nonlinear_map(f"~ {terms}", {"g": list("abcdaa")}, dims=3)
    assert scaled.coordinates.var(axis=0, ddof=1).sum() == pytest.approx(1)


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(4, 60), st.floats(1e-9, 1e9))
def test_neither_row_order_nor_units_matter(seed, count, unit):
    rng = np.random.default_rng(seed)
    points, order = rng.normal(size=(count, 4)), rng.permutation(count)
    plain = sf.nonlinear_map("~ .", as_table(points)).coordinates
    assert_array_equal(sf.nonlinear_map("~ .", as_table(points[order])).coordinates, plain[order])
    changed = sf.nonlinear_map("~ .", as_table((points + 5) * [unit, 1, 1, 1])).coordinates
    assert_allclose(changed, plain, atol=0.01)


def test_missing_rows_keep_their_place_and_constant_columns_do_nothing(data):
    whole = sf.nonlinear_map("~ x + z + w", data.drop(index=[2, 7]))
    data.loc[[2, 7], "z"] = np.nan
    found = sf.nonlinear_map("~ x + z + w + one + site", data.assign(one=0.1, site="A"))
    assert np.isnan(found.coordinates[[2, 7]]).all()
    assert_allclose(np.delete(found.coordinates, [2, 7], axis=0), whole.coordinates, atol=1e-4)
    assert "2 left out" in found.summary()
    assert "one, site" in found.summary()
    assert np.isnan(found.transform(data.assign(one=0.1, site="A"))[2]).all()
    with pytest.raises(sf.DataError, match="missing"):
        sf.nonlinear_map("~ x + z", data, missing="raise")


@pytest.mark.parametrize("gap", [0, 1e-14, 1e-8, 1e-4])
@pytest.mark.parametrize("landmarks", [50, 3000])
def test_near_duplicates_land_together_and_cost_no_stress(gap, landmarks):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(60, 4))
    both = np.vstack([points, points + gap * rng.normal(size=points.shape)])
    found = sf.nonlinear_map("~ .", as_table(both), scale=False, landmarks=landmarks)
    assert_allclose(found.coordinates[:60], found.coordinates[60:], rtol=0, atol=300 * gap)
    alone = sf.nonlinear_map("~ .", as_table(points), scale=False)
    assert found.stress < alone.stress * (1.01 if landmarks > 120 else 1.1)


def test_landmarks_cost_little_stress_and_the_sampled_stress_is_near_the_truth(monkeypatch):
    rng = np.random.default_rng(1)
    points = rng.normal(size=(1500, 5)) + 3 * rng.normal(size=(4, 5))[rng.integers(4, size=1500)]
    whole = sf.nonlinear_map("~ .", as_table(points), scale=False)
    monkeypatch.setattr("symfit_dsl.maps.mapping.MOST_EXACT", 1000)
    found = sf.nonlinear_map("~ .", as_table(points), scale=False, landmarks=300)
    true = stress(pdist(points), pdist(found.coordinates))
    assert true < 1.06 * whole.stress
    assert found.stress == pytest.approx(true, rel=0.02)
    assert "sample of pairs" in found.summary(network=False)


def test_the_map_does_not_change_with_the_callers_data(data):
    columns = {name: data[name].to_numpy().copy() for name in "xzw"}
    found, same = sf.nonlinear_map("~ .", columns), sf.nonlinear_map("~ x + z + w", data)
    columns["x"][:] = 0
    assert_array_equal(found.transform(data), same.transform(data))


class TestDistances:
    def test_they_give_the_map_of_their_points(self, data):
        points = data[["x", "z", "w"]]
        found = sf.nonlinear_map(distances=squareform(pdist(points)))
        expected = sf.nonlinear_map("~ .", points, scale=False)
        assert found.stress == pytest.approx(expected.stress, rel=2e-3)

    def test_identical_items_coincide(self):
        points = np.random.default_rng(0).integers(3, size=(400, 3))
        true = pdist(points, "cityblock")
        found = sf.nonlinear_map(distances=squareform(true))
        assert not pdist(found.coordinates)[true == 0].any()
        assert found.stress == pytest.approx(stress(true, pdist(found.coordinates)))

    def test_labels_come_from_a_frame_or_a_file(self, tmp_path):
        names = list("abc")
        frame = pd.DataFrame([[0, 3, 4], [3, 0, 5], [4, 5, 0]], names, names)[list("cab")]
        frame.to_csv(tmp_path / "roads.csv", index_label="town")
        for source in (frame, tmp_path / "roads.csv"):
            found = sf.nonlinear_map(distances=source)
            assert found.labels == names
            assert_allclose(pdist(found.coordinates), [3, 4, 5])

    @pytest.mark.parametrize(
        "matrix, words",
        [
            ([1, 2, 3], "squareform"),
            ([[0, 1, 2], [1, 0, 3]], "square"),
            ([[0, 1], [1]], "square"),
            ([[0, 1], [2, 0]], r"symmetric.*\[0, 1\] is 1 and its mirror is 2"),
            ([[0, -1], [-1, 0]], "negative"),
            ([[0, np.nan], [np.nan, 0]], "missing"),
            ([[1, 0.2], [0.2, 1]], "similarities"),
            ([[0, 0], [0, 0]], "differ"),
            ([[0, 0, 1], [0, 0, 0], [1, 0, 0]], "zeros link"),
        ],
    )
    def test_refusals(self, matrix, words):
        with pytest.raises(sf.DataError, match=words):
            sf.nonlinear_map(distances=matrix)

    def test_there_is_no_network(self):
        found = sf.nonlinear_map(distances=[[0, 2], [2, 0]])
        assert np.isnan(found.transform_error)
        with pytest.raises(sf.OptionError, match="no network"):
            found.equation()


class TestNetwork:
    def test_its_stated_error_is_true_and_small(self, mixed, data):
        misses = mixed.transform(data) - mixed.coordinates
        error = np.linalg.norm(misses) / np.linalg.norm(mixed.coordinates)
        assert mixed.transform_error == pytest.approx(error)
        assert error < 0.1

    def test_new_rows_keep_their_distances(self, data, new):
        found, names = sf.nonlinear_map("~ x + z + w + y", data, scale=False), list("xzwy")
        placed = cdist(found.transform(new, "allow"), found.coordinates)
        assert stress(cdist(new[names], data[names]), placed) < 1.5 * found.stress

    def test_the_equations_equal_transform(self, data, new, evaluate):
        data, new = (each.assign(map1=each.w) for each in (data, new))
        found = sf.nonlinear_map("~ spline(x, knots=1) + g*z + map1", data[:12])
        assert [str(each.lhs) for each in found.equation()] == ["map1_", "map2_"]
        values = [evaluate(each.rhs, new[:4]) for each in found.equation()]
        assert_allclose(np.transpose(values), found.transform(new[:4], "allow"), atol=1e-10)

    def test_a_column_far_from_zero_keeps_its_digits(self, data):
        data = data.assign(w=data.w + 1e12)
        found = sf.nonlinear_map("~ x + z + w", data)
        exec(found.export("python"), namespace := {})
        exported = namespace["transform"](data.x, data.z, data.w)
        assert_allclose(exported, found.transform(data), rtol=0, atol=1e-12)

    def test_a_plane_needs_no_units(self, data):
        found = sf.nonlinear_map("~ x + z + I(x - z)", data)
        assert found.stress < 1e-20
        assert "tanh" not in str(found.equation())

    @pytest.mark.parametrize("target", RUNNERS)
    def test_exported_code_equals_transform(self, target, data, tmp_path):
        found, inputs = sf.nonlinear_map("~ x + log(z) + g", data[:24]), data[["x", "z", "g"]][:3]
        code, rows = found.export(target, "place"), inputs.to_numpy().tolist()
        job = Job("place", code, list(inputs), [False, False, True], rows, 2)
        assert_allclose(RUNNERS[target]([job], tmp_path), found.transform(inputs).ravel())

    def test_rows_beyond_the_ranges(self, mixed, new):
        with pytest.warns(sf.ExtrapolationWarning) as caught:
            mixed.transform(new.assign(z=9))
        assert caught[0].filename == __file__
        assert np.isnan(mixed.transform(new.assign(z=9), outside="nan")).all()

    @pytest.mark.parametrize("terms", [MIXED, "~ x + z"])
    def test_saving(self, terms, data, new, tmp_path):
        found = sf.nonlinear_map(terms, data)
        found.save(tmp_path / "map.json")
        loaded = sf.load(tmp_path / "map.json")
        assert_allclose(loaded.transform(new, "allow"), found.transform(new, "allow"), atol=1e-13)
        assert (loaded.summary(), loaded.export("c")) == (found.summary(), found.export("c"))
        with pytest.raises(sf.DataError, match="saved map"):
            loaded.plot()

    def test_pickling(self, mixed, data):
        copy = pickle.loads(pickle.dumps(mixed))
        assert_array_equal(copy.coordinates, mixed.coordinates)
        assert_array_equal(copy.transform(data), mixed.transform(data))


@pytest.mark.parametrize(
    "formula, options, kind, words",
    [
        ("y ~ x + z", {}, sf.FormulaError, "no response"),
        ("x + z", {}, sf.FormulaError, "after a ~"),
        ("~ x + offset(z)", {}, sf.FormulaError, "offset"),
        ("~ 1", {}, sf.DataError, "all the same"),
        ("~ log(x - 3)", {}, sf.DataError, "log"),
        ("~ I(x*1e200)", {"scale": False}, sf.DataError, "unit"),
        ("~ x", {"dims": 0}, sf.OptionError, "dims"),
        ("~ x", {"landmarks": 10**6}, sf.OptionError, "landmarks"),
        ("~ x", {"method": "tsne"}, sf.OptionError, "sammon"),
        ("~ x", {"dim": 3}, sf.OptionError, "dims"),
        ("~ x", {"distances": [[0, 1], [1, 0]]}, sf.OptionError, "alone"),
    ],
)
def test_refusals(data, formula, options, kind, words):
    with pytest.raises(kind, match=words):
        sf.nonlinear_map(formula, data, **options)

"""The algebra of the Sammon solver, against the definition of the stress."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist

from symfit_dsl.solvers.sammon.descent import Stress
from symfit_dsl.solvers.sammon.placing import Anchors
from symfit_dsl.solvers.sammon.spaces import distances, sample


class Problem:
    def __init__(self, count):
        rng = np.random.default_rng(count)
        self.points, self.masses = rng.normal(size=(count, 4)), rng.integers(1, 4, count) * 1.0
        self.map = self.points[:, :2] - np.average(self.points[:, :2], 0, self.masses)
        self.pairs = np.outer(self.masses, self.masses)[np.triu_indices(count, 1)]
        self.true = pdist(self.points)
        self.closeness = 1 / (cdist(self.points, self.points) + np.diag([np.inf] * count))
        self.total = self.pairs @ self.true

    def error(self, coordinates):
        return self.pairs @ ((self.true - pdist(coordinates)) ** 2 / self.true)


@pytest.mark.parametrize("count", [7, 1200])
def test_the_stress_and_its_gradient(count):
    problem = Problem(count)
    stress = Stress(problem.closeness, problem.masses, problem.total)
    whitened = stress.whitened(problem.map)
    value, gradient = stress(whitened)
    assert value == pytest.approx(problem.error(problem.map) / problem.total)
    step = 1e-4 * np.random.default_rng(0).normal(size=whitened.shape)
    above, below = (problem.error(stress.coordinates(whitened + each)) for each in (step, -step))
    assert 2 * np.vdot(gradient, step) == pytest.approx((above - below) / problem.total, rel=1e-4)


def test_a_move_gains_at_least_what_it_promises():
    problem = Problem(30)
    places, falls = Anchors(problem.map, problem.masses).moves(problem.closeness)
    assert (falls > 0).all()
    for row, (place, fall) in enumerate(zip(places, falls, strict=True)):
        moved = problem.map.copy()
        moved[row] = place
        assert problem.error(problem.map) - problem.error(moved) >= fall - 1e-9


def test_placed_rows_have_about_the_least_stress_on_a_fine_grid():
    problem = Problem(300)
    true = cdist(np.random.default_rng(1).normal(size=(40, 4)), problem.points)
    places = Anchors(problem.map, problem.masses).place(true.copy(), 1e-9)
    grid = cdist(np.mgrid[-5:5:70j, -5:5:70j].reshape(2, -1).T, problem.map)
    least = sum(((row - grid) ** 2 @ (problem.masses / row)).min() for row in true)
    assert np.sum((true - cdist(places, problem.map)) ** 2 / true * problem.masses) < 1.005 * least


@given(st.lists(st.integers(1, 1000), min_size=1, max_size=60), st.integers(1, 30))
def test_a_sample_has_the_size_asked_and_all_the_mass(masses, most):
    rows, stood_for = sample(np.array(masses, dtype=float), most)
    assert len(set(rows)) == min(most, len(masses))
    assert stood_for.sum() == pytest.approx(sum(masses))


def test_wide_rows_keep_the_digits_of_short_distances():
    rows = np.random.default_rng(0).normal(size=(10, 50))
    rows = np.vstack([rows, rows + 1e-10])
    assert_allclose(distances(rows, rows), cdist(rows, rows), rtol=1e-9)


def test_single_precision_is_close_and_is_kept_from_tight_clusters():
    def stress_for(points):
        true = np.linalg.norm(points[:, None] - points, axis=2)
        return Stress(1 / (true + np.diag(np.full(400, np.inf))), np.ones(400), true.sum() / 2)

    rng = np.random.default_rng(0)
    points = rng.normal(size=(400, 5))
    stress = stress_for(points)
    assert stress.allows_rough(points[:, :2])
    exact, rough = (stress(stress.whitened(points[:, :2]), each) for each in (False, True))
    assert rough[0] == pytest.approx(exact[0], abs=3e-6)
    assert np.linalg.norm(rough[1] - exact[1]) < 1e-3 * np.linalg.norm(exact[1])
    clusters = points[np.arange(400) % 8] + 1e-4 * points
    assert not stress_for(clusters).allows_rough(clusters[:, :2])

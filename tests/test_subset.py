"""Updated least squares, against fitting each subset afresh."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symfit_dsl.solvers.reduction import triangle_of
from symfit_dsl.solvers.subset import Subset, thinned

COLUMNS = np.random.default_rng(0).uniform(1, 2, (7, 20))


def rss(chosen):
    X, y = COLUMNS[list(chosen)].T, COLUMNS[-1]
    return np.sum((y - X @ np.linalg.lstsq(X, y)[0]) ** 2)


@settings(max_examples=30)
@given(st.lists(st.integers(0, 5), max_size=20))
def test_every_score_matches_a_refit(changes):
    subset = Subset.of(COLUMNS, np.full(6, 1e-18), [0, 1])
    for j in changes:
        subset = subset.dropping(j) if j in subset.chosen else subset.adding(j)
    chosen, now = set(subset.chosen), rss(subset.chosen)
    others = sorted(set(range(6)) - chosen)
    with np.errstate(all="ignore"):
        gains, swaps = subset.gains, subset.swap_gains()
    assert subset.rss == pytest.approx(now)
    assert (gains[list(chosen)] == -np.inf).all()
    assert gains[others] == pytest.approx([now - rss(chosen | {j}) for j in others])
    for place, i in enumerate(subset.chosen):
        assert subset.losses[place] == pytest.approx(rss(chosen - {i}) - now)
        assert swaps[place, others] == pytest.approx([now - rss(chosen ^ {i, j}) for j in others])
    if others:
        assert subset.joint_gains(np.array([others])) == pytest.approx(now - rss(range(6)))
    if len(chosen) > 1:
        assert subset.joint_loss([0, 1]) == pytest.approx(rss(subset.chosen[2:]) - now)


def test_backward_elimination_leaves_what_matters():
    columns = COLUMNS.copy()
    columns[-1] = columns[1] - columns[4] + 0.01 * (columns[-1] - 1.5)
    assert thinned(triangle_of(columns.T), 20, 10.0, 0.0, False) == [1, 4]

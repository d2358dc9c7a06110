"""Simulated data and checks that several test files share."""

import hypothesis
import numpy as np
import pandas as pd
import pytest
import scipy.special
import sympy
from sympy.core.symbol import Str

import symfit_dsl as sf
from symfit_dsl.terms import registry

hypothesis.settings.register_profile("repeatable", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("repeatable")


def simulate(rows, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "x": rng.uniform(1, 5, rows),
            "z": rng.uniform(1, 3, rows),
            "w": rng.uniform(0.5, 2, rows),
            "g": rng.permutation(np.resize(["a", "b", "c"], rows)),
            "h": rng.choice(["u", "v"], rows),
            "flag": rng.random(rows) > 0.5,
            "dose": rng.choice([1, 2, 4], rows),
        }
    )
    mean = 4 + np.sin(table.x) + 0.4 * table.x * table.z + (table.g == "b")
    table["y"] = mean + rng.normal(0, 0.3, rows) / np.sqrt(table.w)
    table["y2"] = 0.5 * table.y - table.z + rng.normal(0, 1, rows)
    return table


@pytest.fixture
def data():
    """Numbers x, z and w, text g and h, a boolean flag, a whole dose, and responses y and y2."""
    return simulate(90, seed=1)


@pytest.fixture
def new():
    """Other rows like `data`, well inside its ranges."""
    return simulate(40, seed=2).query("1.3 < x < 4.7 and 1.2 < z < 2.8").reset_index(drop=True)


@pytest.fixture
def refused(data):
    """Checks that a formula fails at the place marked «so», with a message that holds `words`."""

    def check(marked, kind, words, table=data, **options):
        with pytest.raises(sf.SymfitError) as caught:
            sf.fit(marked.replace("«", "").replace("»", ""), table, **options)
        assert type(caught.value) is kind
        assert words in caught.value.message
        assert caught.value.span == (marked.index("«"), marked.index("»") - 1)

    return check


@pytest.fixture
def evaluate():
    """Evaluates plain SymPy on each row of a table, with none of the library's kernels."""

    def values(expression, table):
        symbols = sorted(expression.free_symbols, key=str)
        labels = {atom: sympy.Dummy() for atom in expression.atoms(Str)}
        modules = [{"polygamma": scipy.special.polygamma}, "math"]
        function = sympy.lambdify(
            [*symbols, *labels.values()], expression.xreplace(labels), modules
        )
        return np.array(
            [
                float(function(*(row[s.name] for s in symbols), *(label.name for label in labels)))
                for row in pd.DataFrame(table).to_dict("records")
            ]
        )

    return values


@pytest.fixture
def scratch_registry():
    """Forgets whatever the test registers, and the formulas compiled with it."""
    before = dict(registry.CALLABLE)
    yield
    registry.CALLABLE.clear()
    registry.CALLABLE.update(before)
    registry.register("exp", before["exp"], replace=True)

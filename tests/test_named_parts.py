"""SQL and Excel name the parts of a model that would be too large written out."""

import contextlib
import re
import sqlite3

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import symfit_dsl as sf


@pytest.fixture(scope="module")
def nested():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=["u0", "t1", "y"])
    units = (f"u{i + 1} = min(max(0.9*u{i} - 0.2*u{i}^2 + 0.3*u{i}*t1, -1), 2)" for i in range(6))
    return sf.fit("; ".join(["y ~ u6", *units]), data), data


def test_sql(nested):
    fit, data = nested
    code = fit.export("sql")
    assert len(code) < 15_000
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.create_function("POWER", 2, pow)
        data.to_sql("rows", database)
        assert_allclose(
            np.ravel(database.execute(f"SELECT {code} FROM rows").fetchall()), fit.fitted
        )


def test_excel(nested):
    """Read as Python, in which each name of LET is an assignment."""
    fit, data = nested
    code = re.sub(r"(t_\d+),(?=MAX|MIN|[-\d(])", r"\1:=", fit.export("excel").split("+N(")[0][1:])
    scope = {"MAX": max, "MIN": min, "POWER": pow, "LET": lambda *parts: parts[-1], "NA": float}
    scope |= {"IF": lambda test, value, _: value, "AND": max, "ISNUMBER": bool}
    cells = dict(zip(["A2", "B2"], data.loc[0, list(fit.model.variables)], strict=True))
    code = re.sub(r"POWER\((t_\d+):=", r"POWER(\1,", re.sub(r"(M..)\((t_\d+):=", r"\1(\2,", code))
    assert eval(code, scope | cells) == pytest.approx(fit.fitted[0])

"""What the tests of files and of Dask share: the same fits, and what it means that two agree."""

import numpy as np
from conftest import simulate
from numpy.testing import assert_allclose

import symfit_dsl as sf

FITS = [
    ("y ~ g + poly(x, 2) + x:z + spline(z, knots=3)", {}),
    ("y ~ poly(x, 3, raw=False) + scale(z) + step(w, 2) + C(dose) + flag", {}),
    ("y ~ ns(x, df=3, Boundary.knots=c(2, 4)) + I(z > 2) + C(floor(3*w)) + offset(z)", {}),
    ("[y, y2] ~ 0 + x + gappy + h", {"weights": "idle"}),
    ("[y, y2] ~ x + z", {"weights": {"y2": "w", "y": "1/center(z + 9)^2"}}),
    ("log(y) ~ x + g", {"sigma": "where(g == 'a', 0.1, 0.2)"}),
    ("y ~ x + I(2*x) + day", {"aliased": "drop", "cov": "HC3", "weights": "w"}),
    ("y ~ x + many", {"cov": "HC1"}),
    ("y ~ smooth(x, k=8) + smooth(z, k=5, by=h) + h", {}),
    ("y ~ x + g", {"loss": "tukey"}),
    ("y = a + b*sin(k*x) + c*x*z; a ~ g", {}),
    ("y = a*x^b*z^c; y2 = d - a*z^c", {"weights": "w"}),
    ("y = a + c*x^b*z; b > 0.1", {"loss": "huber"}),
    ("y ~ x + z + gappy + g", {"method": sf.Ridge(), "weights": "w"}),
    ("y ~ x*z + w + g", {"method": sf.Lasso()}),
    ("[y, y2] ~ x + z + w + dose", {"method": sf.PLS()}),
    ("y ~ rbf(x, centers=4) + rbf(z, w, centers=3)", {}),
]


def table(rows=1200):
    """Sorted by x, so that no batch is like the whole, with a level and gaps that few have."""
    data, random = (
        simulate(rows, seed=3).sort_values("x", ignore_index=True),
        np.random.default_rng(4),
    )
    data.loc[rows - 20 :, "g"] = "Rare"
    data["gappy"] = np.where((data.index < 300) | (data.index % 7 == 0), np.nan, data.z)
    data["idle"] = np.where((data.index > rows - 200) | (data.index % 11 == 0), 0.0, data.w)
    data["many"] = [f"m{i:03}" for i in random.permutation(rows) % 110]
    data["day"] = np.datetime64("2020-01-01", "us") + random.integers(900, size=rows).astype(
        "m8[D]"
    )
    return data


def assert_same_fit(found, expected, rtol=1e-6):
    assert found.model.parameters == expected.model.parameters
    assert found.model.learned.seen == expected.model.learned.seen
    assert found.n == expected.n
    for name, knots in expected.model.knots.items():
        assert found.model.knots[name].tolist() == knots.tolist()
    for figure in ("params", "stderr", "rss", "sigma", "r2", "aic", "press", "edf"):
        mine, theirs = (getattr(fit, figure) for fit in (found, expected))
        mine, theirs = (list(v.values()) if hasattr(v, "values") else v for v in (mine, theirs))
        assert_allclose(mine, theirs, rtol=rtol, atol=1e-9, err_msg=figure)
    for figure in ("residuals", "leverage"):
        assert_allclose(getattr(found, figure), getattr(expected, figure), rtol=rtol, atol=1e-6)

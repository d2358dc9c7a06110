"""What fuzz.py has found, and a fixed run of it."""

import contextlib
import random

import fuzz
import pytest

import symfit_dsl as sf

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "text",
    [
        "y ~ scale(dose + w, scale=1e308)",
        "y = a*1e-320",
        "y ~ local([0.3, 1, 2, 4])",
        "y ~ scale(dose, center=1e308)",
        "y ~ scale(z, center=1e9, scale=1e308)",
        "log(y) ~ local(x, span=1e308)",
    ],
)
def test_formulas_that_once_escaped(text):
    with contextlib.suppress(sf.SymfitError):
        fuzz.use_formula(text)


def test_an_estimate_beyond_float64_is_refused():
    with pytest.raises(sf.DataError, match="beyond float64"):
        sf.fit("y = a*1e-320", fuzz.DATA)


@pytest.mark.parametrize(
    ("name", "keys", "value"),
    [
        ("1/dates_and_lags.json", ["variables", 0, "origin"], "2024-02-04T04T04T00"),
        ("1/responses.json", ["coefficients", 5, "working"], {"float": "inf"}),
        ("1/responses.json", ["rows", "fitted"], -1),
        ("1/polynomial.json", ["rows", "fitted"], 10**400),
        ("2/factors.json", ["variables", 0, "levels", 2], [1.0]),
        ("2/dot.json", ["factors", 1, "levels", 0], 10**400),
        ("2/transformed.json", ["formula"], "log(y) ~ !x + g"),
        ("2/exact_spline.json", ["bases", 0, "learned"], [["a", [1.0]], ["b", [1.0]]]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_saved_fits_that_once_escaped(name, keys, value):
    with pytest.raises(sf.DataError, match="damaged"):
        fuzz.use_saved((name, [(keys, value)]))


@pytest.mark.parametrize("kind", fuzz.KINDS)
def test_nothing_but_our_errors_come_out(kind):
    (make, use), rng, refused = fuzz.KINDS[kind], random.Random(0), 0
    for _ in range(150):
        try:
            use(make(rng))
        except sf.SymfitError:
            refused += 1
    assert 0 < refused < 150

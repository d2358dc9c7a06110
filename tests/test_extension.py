"""Registering terms and functions. The contracts that they then meet are with the built-ins'."""

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose

import symfit_dsl as sf

pytestmark = pytest.mark.usefixtures("scratch_registry")


class Roots(sf.Term):
    def __init__(self, x, count=2):
        if count < 1:
            raise ValueError("count must be at least 1.")
        self.inputs, self.width = (x,), count

    def learn(self, x):
        if x.min() < 0:
            raise ValueError("Its input is negative.")
        return {}

    def columns(self, x):
        return [x ** sympy.Rational(1, k + 2) for k in range(self.width)]


def test_an_outside_term_is_named_and_crossed_like_any_other(data):
    sf.register_term("roots")(Roots)
    fit = sf.fit("y ~ roots(x):h", data)
    assert list(fit.params)[1:3] == ["roots(x)[1]:h[u]", "roots(x)[2]:h[u]"]
    assert_allclose(fit.fitted, sf.fit("y ~ (x^0.5 + x^(1/3)):h", data).fitted)


def test_an_outside_terms_complaints_are_located(refused):
    sf.register_term("roots")(Roots)
    refused("y ~ z + «roots(x, 0)»", sf.FormulaError, "at least 1")
    refused("y ~ z + «roots(x, cuont=1)»", sf.FormulaError, "Did you mean 'count'?")
    refused("y ~ z + «roots(x, 1e6)»", sf.LimitError, "columns")
    refused("y ~ z + «roots(x - 3)»", sf.DataError, "negative")


def test_a_term_cannot_change_the_callers_data():
    @sf.register_term("careless")
    class Careless(Roots):
        def learn(self, x):
            x.sort()

    x = np.array([3.0, 1.0, 2.0])
    with pytest.raises(sf.DataError, match="read-only"):
        sf.model("~ careless(x)", {"x": x})
    assert x.tolist() == [3, 1, 2]


def test_replacing_is_explicit_and_takes_effect_at_once():
    sf.register_function("boost", lambda x: 2 * x)
    before = sf.model("~ 0 + boost(x)", {"x": [1]})
    with pytest.raises(sf.OptionError, match="replace=True"):
        sf.register_function("boost", lambda x: 3 * x)
    sf.register_function("boost", lambda x: 3 * x, replace=True)
    assert sf.design_matrix("~ 0 + boost(x)", {"x": [1]}) == 3
    assert before.design_matrix({"x": [1]}) == 2


def test_a_function_takes_keywords_and_defaults():
    sf.register_function("hill", lambda x, half, n=1: x**n / (half**n + x**n))
    matrix = sf.design_matrix("~ 0 + hill(x, 1) + hill(x, n=2, half=1)", {"x": [2]})
    assert_allclose(matrix, [[2 / 3, 4 / 5]])


@pytest.mark.parametrize(
    "register",
    [
        lambda: sf.register_function("two words", sympy.sin),
        lambda: sf.register_function("text", "sin(x)"),
        lambda: sf.register_term(Roots),
        lambda: sf.register_term("plain")(dict),
        lambda: sf.register_term("poly")(Roots),
    ],
)
def test_bad_registrations(register):
    with pytest.raises(sf.OptionError):
        register()

"""One contract for every function, with mpmath as the truth."""

import mpmath
import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose, assert_array_equal

import symfit_dsl as sf
from symfit_dsl.terms.registry import CALLABLE

SIGNED, POSITIVE, FRACTION = [-1.7, -0.3, 0.4, 2.6], [0.2, 0.9, 1.5, 7.3], [0.1, 0.35, 0.6, 0.9]
OTHER = [0.5, 1.25, -0.75, 2.0]

# The spellings, their true value, and the values of each argument.
FAMILIES = [
    *((name, getattr(mpmath, name), [SIGNED]) for name in ("exp", "expm1", "erf", "erfc", "gamma")),
    *((name, getattr(mpmath, name), [SIGNED]) for name in ("sin", "cos", "tan", "sign", "floor")),
    *((name, getattr(mpmath, name), [SIGNED]) for name in ("sinh", "cosh", "tanh")),
    *((name, getattr(mpmath, name), [POSITIVE]) for name in ("sqrt", "log10", "log1p")),
    ("log ln", mpmath.log, [POSITIVE]),
    ("log", mpmath.log, [POSITIVE, FRACTION]),
    ("log2", lambda x: mpmath.log(x, 2), [POSITIVE]),
    ("asin arcsin", mpmath.asin, [FRACTION]),
    ("acos arccos", mpmath.acos, [FRACTION]),
    ("atan arctan", mpmath.atan, [SIGNED]),
    ("asinh arcsinh", mpmath.asinh, [SIGNED]),
    ("acosh arccosh", mpmath.acosh, [[1.1, 2.0, 3.5, 9.0]]),
    ("atanh arctanh", mpmath.atanh, [FRACTION]),
    ("expit plogis", mpmath.sigmoid, [SIGNED]),
    ("logit qlogis", lambda p: mpmath.log(p / (1 - p)), [FRACTION]),
    ("abs fabs", abs, [SIGNED]),
    ("ceil ceiling", mpmath.ceil, [SIGNED]),
    ("I", lambda x: x, [SIGNED]),
    ("power", mpmath.power, [POSITIVE, OTHER]),
    ("atan2", mpmath.atan2, [SIGNED, OTHER]),
    ("max pmax maximum", max, [SIGNED, OTHER, FRACTION]),
    ("min pmin minimum", min, [SIGNED, OTHER, FRACTION]),
    ("where ifelse", lambda test, a, b: a if test else b, [[0, 1, 0, 2], SIGNED, OTHER]),
    ("softplus", lambda x: mpmath.log(1 + mpmath.exp(x)), [SIGNED]),
    ("hypot", mpmath.hypot, [SIGNED, OTHER]),
]
CASES = [
    pytest.param(name, truth, arguments, id=name)
    for names, truth, arguments in FAMILIES
    for name in names.split()
]


@pytest.fixture(autouse=True)
def outsiders(scratch_registry):
    sf.register_function("softplus", lambda x: sympy.log(1 + sympy.exp(x)))
    hypot = sf.register_function(
        "hypot",
        lambda a, b: sympy.sqrt(a**2 + b**2),
        np.hypot,
        lambda a, b: [a / hypot(a, b), b / hypot(a, b)],
    )


def test_every_function_has_a_case():
    functions = {name for name, entry in CALLABLE.items() if not isinstance(entry, type)}
    assert functions == {case.id for case in CASES}


@pytest.mark.parametrize(("name", "truth", "arguments"), CASES)
def test_contract(name, truth, arguments, evaluate):
    # Each argument has its own parameter as a factor, so the Jacobian holds every partial.
    table = {f"x{i}": values for i, values in enumerate(arguments)}
    call = f"{name}({', '.join(f'p{i}*x{i}' for i in range(len(arguments)))})"
    model, ones = sf.model(f"y = {call}", table | {"y": 0}), np.ones(len(arguments))
    expected = [float(truth(*row)) for row in zip(*arguments, strict=True)]
    assert_allclose(model.evaluate(table, ones), expected, rtol=1e-14)

    slopes = [
        (model.evaluate(table, ones + step) - model.evaluate(table, ones - step)) / 2e-6
        for step in 1e-6 * np.eye(len(ones))
    ]
    jacobian = model.jacobian_matrix(table, ones).T
    assert_allclose(jacobian, slopes, rtol=1e-7, atol=1e-8)

    everything = table | dict.fromkeys(model.parameters, 1.0)
    assert_allclose(evaluate(model.expr, everything), expected, rtol=1e-13)
    assert_allclose([evaluate(slope, everything) for slope in model.jacobian], jacobian, 1e-12)


def test_a_branch_may_be_undefined_where_it_is_not_taken():
    matrix = sf.design_matrix("~ 0 + where(x > 0, log(x), 7)", {"x": [-1, 0, 1]})
    assert_array_equal(matrix[:, 0], [7, 7, 0])


@pytest.mark.parametrize("call", ["where(log(x) > 0, 1, 2)", "max(log(x), 0)", "I(log(x) > 0)"])
def test_a_condition_does_not_hide_a_bad_value(call):
    with pytest.raises(sf.DataError, match=r"row 0"):
        sf.design_matrix(f"~ {call}", {"x": [-1, 1, 2]})


def test_a_large_shift_stays_inside_its_function(evaluate):
    table = {"t": [1999.0, 2001.0]}
    model = sf.model("~ 0 + exp(t - 2000.0)", table)
    (column,) = model.columns.values()
    assert_allclose(model.design_matrix(table)[:, 0], np.exp([-1, 1]))
    assert_allclose(evaluate(column, table), np.exp([-1, 1]))


def test_the_writers_centring_is_kept():
    matrix = sf.design_matrix("~ 0 + I((t - 1e15)/3)", {"t": [1e15 + 1, 1e15 + 2]})
    assert_allclose(matrix[:, 0], [1 / 3, 2 / 3], rtol=1e-15)

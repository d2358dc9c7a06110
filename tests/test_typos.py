"""Formulas that parse, but probably do not say what their author meant."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import symfit_dsl as sf


def make_table(*names):
    values = np.random.default_rng(0).uniform(1, 2, (len(names) + 1, 30))
    return dict(zip(("y", *names), values, strict=True))


def test_greek_pi_is_the_constant_wherever_pi_is(data):
    fit = sf.fit("y = a*sin(π*x/4) + c; c < 3*π", data)
    assert fit.params == sf.fit("y = a*sin(pi*x/4) + c; c < 3*pi", data).params
    assert fit.derive("a/π").value == pytest.approx(fit.params["a"] / np.pi)
    assert sf.debias("π*r^2", {"r": 0.1}) == sf.debias("pi*r^2", {"r": 0.1})
    inner_fits = (
        sf.fit("y ~ x + z", data, method=sf.PLS(1, inner=f"t + sin({name}*t)"))
        for name in ("π", "pi")
    )
    assert_allclose(*(each.fitted for each in inner_fits))
    assert sf.design_matrix("~ 0 + I(π*x)", {"x": [2], "π": [3]}) == 6
    assert sf.model("y = π*x", data, parameters=["π"]).parameters == ("π",)


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("y = a*sin(«Pi»*x)", "write pi"),
        ("y = a*sin(«Math.PI»*x)", "write pi"),
        ("y = a*sin(«sp.pi»*x)", "write pi"),
        ("y = a*sin(«math.tau»*x)", "not Python"),
        ("y = where(x > 2, a*x, «NaN»)", "not Python"),
        ("y = a*«E^(-k*x)»", "exp(-k*x)"),
        ("y = «exp^(-x)» + c", "exp(-x)"),
        ("y = x*«E**(-k*x)»", "exp(-k*x)"),
        ("y = a*«np.power(e, x)»", "exp(x)"),
        ("y = a*«E^u»; u = x/2", "exp(u)"),
        ("y = a*«log(x, e)» + c", "log(x)"),
    ],
)
def test_constant_is_not_estimated(refused, formula, advice):
    refused(formula, sf.FormulaError, advice)


@pytest.mark.parametrize(
    ("formula", "columns", "product"),
    [
        ("y = a*t^2 + «bt» + c", "t", "b*t"),
        ("y = t^2 + «bt» + c", "t", "b*t"),
        ("y = a*t*exp(-«kt»)", "t", "k*t"),
        ("y = a*t + «b_2T»", "t T", "b_2*T"),
        ("y = «Vs»/(K + s)", "s", "V*s"),
        ("y = «VmaxS»/(Km + S)", "S", "Vmax*S"),
        ("y = A*c*exp(-Ea/«(RT)»)", "c T", "R*T"),
        ("y = a*t + sin(«omegat» + phi)", "t", "omega*t"),
        ("y = a*dose/(1 + «bdose»)", "dose", "b*dose"),
        ("y = a*x/(x^2 + «b1x» + b2)", "x", "b1*x"),
        ("y = «RT»/V", "T V", "R*T"),
        ("y = a*z + «logT»", "z T", "log(T)"),
        ("y = a*t + sin(2*«pit»)", "t", "pi*t"),
        ("y = rate*x + exp(u); u = «ratex»", "x", "rate*x"),
    ],
)
def test_product_without_operator_is_refused(refused, formula, columns, product):
    refused(formula, sf.FormulaError, f"write {product}.", make_table(*columns.split()))


@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        ("y = Vmax*x/(Km + x)", "x m"),
        ("y = Bmax*d^n/(Kd^n + d^n)", "d"),
        ("y = B/(1 + Kd/d)", "d"),
        ("y = b0 + bx*x + bz*z", "x z"),
        ("y = h*exp(-(x - mx)^2/(2*sx^2) - (z - mz)^2/(2*sz^2))", "x z"),
        ("y = A0*exp(-Ea/(R*T)); R = 8.314", "T a"),
        ("y = ka/(ka - ke)*(exp(-ke*t) - exp(-ka*t))", "t a e"),
        ("y = K*(1 - exp(-(t - td)/tp))", "t p d"),
        ("y = Ks*exp(-a*h)", "h s"),
        ("y = mu + b*exp(-u/tau)", "u"),
        ("y = dy*exp(-k*t) + offset_t", "t"),
        ("y = top*x^n/(E^n + x^n)", "x"),
        ("y = E^2*x + pI", "x"),
        ("y = a*(T - refT)/(1 + exp((T - Tm)/deltaT))", "T m"),
    ],
)
def test_ordinary_names_need_no_declaration(formula, columns):
    assert sf.model(formula, make_table(*columns.split())).responses == ("y",)


def test_a_factor_is_not_mistaken_for_part_of_a_product(data):
    assert sf.model("y = G*exp(-k*x) + bg", data).parameters == ("G", "k", "bg")


@pytest.mark.parametrize(
    ("name", "column"),
    [("t", "T"), ("Rh", "RH"), ("x2", "x_2"), ("t", "t (s)"), ("P", " P"), ("df.z", "z")],
)
def test_unused_column_in_another_spelling_is_refused(refused, name, column):
    refused(f"y = a*x + «{name}»", sf.FormulaError, repr(column), make_table("x", column))


@pytest.mark.parametrize("index", [["time"], ["run", "time"], ["Time"]])
def test_index_name_is_refused(refused, index):
    table = pd.DataFrame(make_table("x", *index)).set_index(index)
    refused("y = a*x + «time»", sf.FormulaError, "reset_index()", table)
    with pytest.raises(sf.FormulaError, match="index"):
        sf.model("y = a*x + time", table)


@given(
    name=st.sampled_from(["Pi", "PI", "bx", "ph", "run", "df.z"]),
    declaration=st.sampled_from(["parameters", "start", "bound"]),
)
def test_declared_name_is_a_parameter_and_survives_pickling(name, declaration):
    table = pd.DataFrame(make_table("x", "z", "pH", "run")).set_index("run")
    options = {"parameters": {"parameters": [name]}, "start": {"start": {name: 1}}}
    formula = f"y = a*x + {name}" + f"; {name} > -100" * (declaration == "bound")
    fit = pickle.loads(pickle.dumps(sf.fit(formula, table, **options.get(declaration, {}))))
    assert_allclose(fit.params, np.polyfit(table.x, table.y, 1), rtol=1e-7)


@pytest.mark.parametrize(
    "formula",
    [
        "«cbind(y, z - y)» ~ x",
        "«cbind(z - y, y)» ~ x",
        "«cbind(y, I(1 - y))» ~ x",
        "«cbind(y, rest)» ~ x; rest = z - y",
    ],
)
def test_successes_and_failures_are_not_two_responses(refused, formula):
    refused(formula, sf.FormulaError, 'family="binomial"')


def test_other_pairs_are_two_responses(data):
    assert sf.fit("[y, z - y] ~ x", data).model.responses == ("y", "z - y")
    assert sf.fit("cbind(y, z - w) ~ x", data).model.responses == ("y", "z - w")


@pytest.mark.parametrize("values", [[-3.0, -2.0], [-3, -2, -1], [-2.5, -1.0], [-1e-9, -5e-10]])
def test_printed_array_is_refused(data, values):
    with pytest.raises(sf.FormulaError, match="commas"):
        sf.model(f"y ~ rbf(x, centers={np.array(values)})", data)


def test_syntax_from_other_languages_gets_specific_advice(refused):
    refused("y = a«.»/x", sf.FormulaError, "write / for MATLAB's ./")
    refused("y ~ spline(x, knots=[2. «3.»])", sf.FormulaError, "comma")

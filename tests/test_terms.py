"""One contract for every term, and each family's columns against an independent source."""

import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
import sympy
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline, CubicSpline

import symfit_dsl as sf
from symfit_dsl.terms.registry import CALLABLE

CASES = {
    "poly": ["poly(x, 3)", "poly(x, 3, raw=False)", "poly(log(x), z, degree=2)"],
    "polym": ["polym(x, z, degree=2, raw=False)"],
    "spline": [
        "spline(x, knots=2)",
        "spline(x, knots=[2, 3], degree=1)",
        "spline(log(x), 2, natural=True)",
        "0 + spline(x, 1, 2, spacing='uniform')",
    ],
    "bs": ["0 + bs(x, df=5, intercept=TRUE)"],
    "ns": ["ns(x, knots=3, Boundary.knots=c(2, 4))", "ns(x, 2)*h"],
    "step": ["step(x, knots=3)"],
    "piecewise": ["piecewise(x, knots=[3], degree=2)"],
    "fourier": ["fourier(x, 2)", "fourier(x, 1, period=3.5)"],
    "smooth": [
        "smooth(x, k=6)",
        "smooth(x, k=6, cyclic=True)",
        "smooth(log(x), k=4, by=h)",
        "0 + smooth(x, z, k=[4, 3])",
    ],
    "s": ["s(x, k=5, by=z)"],
    "te": ["te(x, z, k=4, bs=c('cc', 'cr'))"],
    "ti": ["ti(x, z, k=3)"],
    "net": ["net(x, z, g, units=2)"],
    "rbf": ["rbf(x, centers=4)", "rbf(x, centers=[2, 4], width=0.7)", "rbf(log(x), z, centers=5)"],
    "local": ["local(x)", "h + local(log(x), degree=1)"],
    "lo": ["lo(x, span=1.5)"],
    "C": ["C(g, ref='b')", *(f"C(g, coding='{c}'):x" for c in ("sum", "helmert", "poly"))],
    "factor": ["factor(dose)", "factor(dose > 1)"],
    "as.factor": ["as.factor(flag)"],
    "relevel": ["relevel(g, 'c')"],
    "center": ["center(x)^2"],
    "scale": ["scale(log(x))", "poly(scale(x, center=False), 2)"],
    "standardize": ["standardize(x)"],
    "offset": ["z + offset(log(x))"],
    "lag": ["lag(x, 2)"],
    "hinge": ["hinge(x)"],
    "unit": ["log(unit(x) + 1)"],
}


class Hinge(sf.Term):
    """A line that bends at each of the inner terciles."""

    width = 3

    def __init__(self, x):
        self.inputs = (x,)

    def learn(self, x):
        return {"bends": np.quantile(x, [1 / 3, 2 / 3]), "low": x.min()}

    def columns(self, x, bends, low):
        return [x - low, *(sympy.Max(x - bend, 0) for bend in bends)]


class Unit(sf.Transform):
    learns = ("top",)

    def __init__(self, x):
        self.inputs = (x,)

    def learn(self, x):
        return {"top": x.max()}

    def columns(self, x, top):
        return [x / top]


@pytest.fixture
def outsiders(scratch_registry):
    sf.register_term("hinge")(Hinge)
    sf.register_term("unit")(Unit)


WITHOUT_COLUMNS = {"net", "local", "lo"}


@pytest.fixture(params=[terms for cases in CASES.values() for terms in cases])
def fit(request, outsiders, data):
    return sf.fit(f"y ~ {request.param}", data)


@pytest.fixture(params=[t for name in CASES if name not in WITHOUT_COLUMNS for t in CASES[name]])
def model(request, outsiders, data):
    return sf.model(f"y ~ {request.param}", data)


@pytest.fixture
def rows(new):
    """New rows, some beyond the fitted range, with the lagged input as a column of its own."""
    new.loc[[3, 4], "x"] = 0.6, 5.5
    return new.assign(**{"lag(x, 2)": new.x.shift(2)})


def test_every_term_has_a_case(outsiders):
    assert {name for name, entry in CALLABLE.items() if isinstance(entry, type)} == set(CASES)


def slope(column, x):
    """SymPy leaves the derivative of a cyclic term's floor unevaluated."""
    return column.diff(x).replace(lambda part: isinstance(part, sympy.Subs), lambda _: 0)


class TestContract:
    def test_sympy_columns_equal_numeric_columns(self, model, rows, evaluate):
        columns = model.columns.values()
        assert {s.name for c in columns for s in c.free_symbols} <= set(model.variables)
        symbolic = np.transpose([evaluate(column, rows) for column in columns])
        assert_allclose(symbolic[2:], model.design_matrix(rows)[2:], atol=1e-11)

    def test_derivatives_equal_finite_differences(self, model, rows, evaluate):
        x = sympy.Symbol("lag(x, 2)" if "lag(x, 2)" in model.variables else "x")
        slopes = np.transpose([evaluate(slope(c, x), rows) for c in model.columns.values()])
        above, below = (model.design_matrix(rows.assign(x=rows.x + h)) for h in (1e-6, -1e-6))
        assert_allclose(slopes[2:], (above - below)[2:] / 2e-6, atol=1e-6)

    def test_state_is_replayed(self, fit, data, new):
        fitted = fit.fitted
        sf.fit(fit.formula, new.assign(x=new.x * 1.01))  # shares kernels, but must not share state
        assert_allclose(fit.predict(data[:3]), fitted[:3], rtol=1e-13)

    def test_the_equation_equals_predict(self, fit, rows, evaluate):
        if fit.model.layout.has_functions:
            pytest.skip("local() has an equation only within a tolerance")
        assert_allclose(evaluate(fit.equation().rhs, rows)[2:], fit.predict(rows, "allow")[2:])

    def test_pickling(self, fit, rows):
        copy = pickle.loads(pickle.dumps(fit))
        assert_array_equal(copy.predict(rows, "allow"), fit.predict(rows, "allow"))
        assert_array_equal(copy.stderr, fit.stderr)


def columns_of(terms, table):
    return sf.design_matrix(f"~ {terms}", table)[:, 1:]


@pytest.mark.parametrize("degree", [1, 2, 3, 5])
@pytest.mark.parametrize("count", [50, 2000])
def test_splines_match_scipy_inside_and_beyond_the_ends(data, degree, count):
    model = sf.model(f"~ spline(x, knots=4, degree={degree})", data)
    breaks = np.quantile(data.x, np.linspace(0, 1, 6))
    x = np.append(np.linspace(0, 6, count), breaks)
    expected = BSpline.design_matrix(x, np.pad(breaks, degree, "edge"), degree, extrapolate=True)
    assert_allclose(model.design_matrix({"x": x})[:, 1:], expected.toarray()[:, 1:], atol=1e-11)
    assert_allclose(model.knots["spline(x)"], breaks[1:-1])


def test_a_natural_spline_reproduces_scipys():
    knots = np.array([0.0, 1.0, 2.5, 3.0, 5.0])
    curve, x = CubicSpline(knots, [1, 3, 2, 5, 4], bc_type="natural"), np.linspace(0, 5, 30)
    fit = sf.fit("y ~ spline(x, knots=[1, 2.5, 3], natural=True)", {"x": x, "y": curve(x)})
    assert_allclose(fit.fitted, curve(x))
    assert_allclose(fit.predict({"x": 7}, "allow"), curve(5) + 2 * curve(5, 1))


def test_natural_and_orthogonal_columns_match_r():
    # Computed with Rscript: predict(ns(x, df=3), c(2, 8, -1, 20)) and poly(x, 3)[c(2, 6), ].
    table = {"x": [1, 2, 4, 5, 7, 8, 11, 15]}
    natural = [
        [-0.088853126881887, 0.225983649099696, -0.133916236503524],
        [0.432603632944174, 0.435055545583308, -0.180869405800209],
        [0.18827281962942, -0.46212419363585, 0.27385137400643],
        [-1.03390596745027, 0.49231464737794, 1.54159132007233],
    ]
    orthogonal = [
        [-0.372844468328225, 0.247739915860418, 0.041979988675726],
        [0.110845652746229, -0.382142421085565, -0.144048683970636],
    ]
    for terms in ("ns(x, df=3)", "spline(x, knots=2, natural=True)"):
        found = sf.model(f"~ {terms}", table).design_matrix({"x": [2, 8, -1, 20]})
        assert_allclose(found[:, 1:], natural, rtol=1e-12)
    assert_allclose(columns_of("poly(x, 3, raw=FALSE)", table)[[1, 5]], orthogonal, rtol=1e-12)


@pytest.mark.parametrize(
    "terms",
    [
        "bs(x, df=6)",
        "bs(x, 4, degree=2)",
        "bs(x, knots=[2, 3], lower_bound=0, upper_bound=6)",
        "0 + bs(x, df=6, include_intercept=True)",
        "C(g, Sum)",
        "C(g, Helmert)",
        "C(dose, Treatment(reference=4))",
        "C(g, Poly)",
        "center(x) + standardize(z) + standardize(w, ddof=1)",
        "np.log(x) + Q('z')",
    ],
)
def test_patsys_spellings_give_patsys_columns(data, terms):
    assert_allclose(sf.design_matrix(f"~ {terms}", data), patsy.dmatrix(terms, data), atol=1e-13)


def test_tied_knots_are_merged():
    x = np.r_[np.zeros(30), np.linspace(1, 2, 10), np.full(30, 3.0), np.linspace(4, 5, 10)]
    model = sf.model("~ spline(x, knots=7)", {"x": x})
    assert_allclose(model.knots["spline(x)"], np.unique(np.quantile(x, np.arange(3, 8) / 8)))
    assert np.linalg.matrix_rank(model.design_matrix({"x": x})) == len(model.parameters)


def test_steps_are_closed_on_the_right_and_open_ended():
    model = sf.model("~ 0 + step(x, knots=[2, 4])", {"x": [1, 3, 5]})
    assert_array_equal(model.design_matrix({"x": [-9, 2, 2.1, 4, 9]}), np.eye(3)[[0, 0, 1, 1, 2]])


def test_piecewise_fits_each_interval_on_its_own(data):
    fit = sf.fit("y ~ piecewise(x, knots=[2, 4], degree=2)", data)
    for _, part in data.groupby(np.digitize(data.x, [2, 4], right=True)):
        assert_allclose(fit.fitted[part.index], np.polyval(np.polyfit(part.x, part.y, 2), part.x))


def test_fourier(data):
    waves = [wave(2 * np.pi * k * data.x / 7) for k in (1, 2) for wave in (np.sin, np.cos)]
    assert_allclose(columns_of("fourier(x, 2, period=7)", data).T, waves, atol=1e-14)


def test_scale_is_rs(data):
    x, z = data.x, data.z
    expected = [(x - x.mean()) / x.std(), z / np.sqrt(z @ z / (len(z) - 1)), (data.w - 1) / 4]
    assert_allclose(columns_of("scale(x) + scale(z, FALSE) + scale(w, 1, 4)", data).T, expected)


def test_lags_are_taken_within_groups_before_rows_are_left_out(data):
    data.loc[[5, 6, 30], "y"] = np.nan
    shifted = data.assign(a=data.y.shift(1), b=data.groupby(["g", "h"]).x.shift(2))
    fit = sf.fit("y ~ lag(y, 1) + lag(x, 2, by=[g, h])", data)
    assert_allclose(fit.fitted, sf.fit("y ~ a + b", shifted).fitted)


def test_state_is_learned_from_the_fitted_rows_only(data):
    extra = data[:1].assign(x=100.0, g="A", y=np.nan)
    formula = "y ~ spline(x) + center(x):z + g"
    longer = sf.fit(formula, pd.concat([extra, data]))
    assert dict(longer.params) == pytest.approx(dict(sf.fit(formula, data).params))


def test_by_applies_when_the_lag_is_left_at_one():
    table = {"x": [1, 10, 2, 20], "g": list("abab")}
    assert_array_equal(sf.design_matrix("~ 0 + lag(x, by=g)", table)[:, 0], [np.nan, np.nan, 1, 10])


def test_a_boundary_that_holds_no_data_is_refused(data):
    with pytest.raises(sf.DataError):
        sf.model("y ~ spline(x, knots=4, boundary=[10, 20])", data)


def test_an_input_given_by_keyword_names_the_columns(data):
    assert sf.model("y ~ spline(knots=2, x=z)", data).parameters[1] == "spline(z)[1]"

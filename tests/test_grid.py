"""Every kind of fit with every pair of features. Each works, and shows that it was heeded, or is
refused for a reason that is listed here."""

import itertools
import warnings

import dask
import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from conftest import simulate
from numpy.testing import assert_allclose

import symfit_dsl as sf

KINDS = {
    "linear": ("{} ~ poly(x, 2) + z", {}),
    "nonlinear": ("y = a + b*x^p*z", {}),
    "tuned": ('{} ~ poly(x, "cv") + z', {}),
    "radial": ("{} ~ rbf(x, centers=4) + z", {}),
    "smooth": ("{} ~ smooth(x, k=6) + z", {}),
    "mixed": ("y = f + b*z^p; f ~ smooth(x, k=5)", {}),
    "net": ("{} ~ net(x, units=1) + z", {}),
    "local": ("{} ~ local(x) + z", {}),
    "exact": ('{} ~ smooth(x, knots="all")', {}),
    "ridge": ("{} ~ poly(x, 2) + z", {"method": sf.Ridge(3)}),
    "lasso": ("{} ~ poly(x, 2) + z", {"method": sf.Lasso(0.05)}),
    "pcr": ("{} ~ poly(x, 2) + z", {"method": sf.PCR(2)}),
    "pls": ("{} ~ poly(x, 2) + z", {"method": sf.PLS(2)}),
    "curved": ("{} ~ x + z", {"method": sf.PLS(1, inner="poly(t,2)")}),
}
REGULARISED = {"ridge", "lasso", "pcr", "pls", "curved"}
FUNCTIONS = {"local", "exact"}

# Those that must change the answer, and those that must not.
OPTIONS = {"weights": "w", "sigma": "z", "noise": {"x": 0.1}, "loss": "huber", "cov": "HC1"}
FEATURES = [*OPTIONS, "responses", "gaps", "groups", "file", "dask"]
SOURCES = {"file", "dask"}

REFUSED_KINDS = {
    "noise": {"smooth", "mixed", "net", *FUNCTIONS, *REGULARISED},
    "loss": REGULARISED,
    "cov": FUNCTIONS | REGULARISED,
    "responses": FUNCTIONS,
}
REFUSED_PAIRS = [
    "weights sigma",
    "sigma cov",
    "noise loss",
    "noise cov",
    "noise responses",
    "loss cov",
]

TABLE = simulate(100, seed=4)[["x", "z", "w", "y", "y2"]].round(6).assign(lot="b")
TABLE["y"] += 2 * TABLE.z**3 / 9


def fitted(kind, features, folder):
    formula, options = KINDS[kind]
    options = options | {name: OPTIONS[name] for name in features & OPTIONS.keys()}
    if "responses" in features:
        formula = formula.format("[y, y2]") if "{}" in formula else f"{formula}; y2 = c + d*z"
    formula, table = formula.format("y"), TABLE
    if "gaps" in features:
        table = pd.concat([TABLE[:9].assign(x=np.nan, y=50.0), table, TABLE[:5].assign(y=np.nan)])
    if "groups" in features:
        table = pd.concat([table, TABLE.assign(lot="a", y=2 * TABLE.y)])
    table = table.reset_index(drop=True)
    if "file" in features:
        table.to_csv(folder / "table.csv", index=False)
        table = folder / "table.csv"
    elif "dask" in features:
        table = dd.from_pandas(table, npartitions=3)
    with dask.config.set(scheduler="synchronous"):
        if "groups" in features:
            return sf.fit_groups(formula, table, by="lot", **options)["b"]
        return sf.fit(formula, table, **options)


def answer(fit):
    return np.concatenate([fit.predict(TABLE[:20]), *fit.interval(TABLE[:20])], axis=None)


@pytest.mark.parametrize("kind", KINDS)
def test_each_pair_of_features(kind, tmp_path):
    answers = {frozenset(): answer(fitted(kind, set(), tmp_path))}
    pairs = (pair for pair in itertools.combinations(FEATURES, 2) if set(pair) != SOURCES)
    for features in map(frozenset, [*([each] for each in FEATURES), *pairs]):
        refused = any(kind in REFUSED_KINDS.get(each, ()) for each in features)
        if refused or features in (frozenset(pair.split()) for pair in REFUSED_PAIRS):
            with pytest.raises((sf.OptionError, sf.FormulaError)):
                fitted(kind, features, tmp_path)
            continue
        found = answers[features] = answer(fitted(kind, features, tmp_path))
        for feature in features:
            without, case = answers[features - {feature}], f"{feature} in {set(features)}"
            if feature == "responses":
                assert len(found) == 2 * len(without), case
            elif feature in OPTIONS:
                assert not np.allclose(found, without, rtol=1e-5, equal_nan=True), case
            else:
                assert_allclose(found, without, rtol=5e-3 if kind == "net" else 1e-5, err_msg=case)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_plots_saves_and_exports(kind, tmp_path):
    fit, namespace = fitted(kind, {"weights", "gaps"}, tmp_path), {}
    fit.save(tmp_path / "fit.json", include_data=True)
    loaded = sf.load(tmp_path / "fit.json")
    assert_allclose(answer(loaded), answer(fit), rtol=1e-12)
    assert str(loaded.summary()) == str(fit.summary())
    exec(loaded.export("python", **{"tolerance": 1e-4} if kind == "local" else {}), namespace)
    exported = namespace["predict"](*(TABLE[name].to_numpy() for name in fit.model.variables))
    assert_allclose(exported, fit.predict(TABLE), atol=1e-4 if kind == "local" else 1e-10)
    plt.switch_backend("Agg")
    assert np.ravel(fit.plot())[0].has_data()
    plt.close("all")


CALLS = {
    "anova": lambda fit: fit.anova(),
    "check": lambda fit: fit.check(),
    "compare": lambda fit: sf.compare(fit, fit),
    "curvature": lambda fit: fit.curvature(),
    "debiased": lambda fit: fit.debiased().summary(),
    "derive": lambda fit: fit.derive(f"2*`{fit.model.parameters[-1]}`"),
    "figures": lambda fit: (fit.press, fit.aic, fit.corr, fit.leverage, fit.history, fit.smooths),
    "in_range": lambda fit: fit.in_range(TABLE),
    "input_bias": lambda fit: fit.input_bias(TABLE, {"x": 0.1}),
    "inverse": lambda fit: fit.inverse(8.0, at={"z": 2} if "z" in fit.model.variables else None),
    "optimum": lambda fit: fit.optimum(),
    "profile": lambda fit: fit.confint(method="profile"),
    "bootstrap": lambda fit: fit.confint(method="bootstrap", resamples=100),
    "skewness": lambda fit: fit.skewness(),
    "gradient": lambda fit: fit.export("c", what="gradient"),
    "symbols": lambda fit: (fit.model.expr, fit.model.jacobian, fit.model.columns, fit.model.knots),
    "residuals": lambda fit: (fit.plot("residuals"), plt.close("all")),
}


@pytest.mark.parametrize("source", ["memory", "dask"])
@pytest.mark.parametrize("kind", KINDS)
def test_each_analysis_answers_or_refuses(kind, source, tmp_path):
    fit, answered = fitted(kind, {source}, tmp_path), 0
    plt.switch_backend("Agg")
    with warnings.catch_warnings(action="error"), dask.config.set(scheduler="synchronous"):
        for call in CALLS.values():
            try:
                answered += bool(repr(call(fit)))
            except sf.SymfitError as error:
                assert len(error.message.split()) > 5
        inside = TABLE.query("1.3 < x < 4.7")
        above, below = (fit.predict(inside.assign(x=inside.x + h)) for h in (1e-6, -1e-6))
        assert_allclose(fit.sensitivity(inside)["x"], (above - below) / 2e-6, atol=0.05, rtol=1e-3)
    assert answered >= len(CALLS) / 2

"""The stepwise search: what it finds, what it leaves, and what it refuses."""

import itertools
import json
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import symfit_dsl as sf
from symfit_dsl.cli import main
from symfit_dsl.searching import screen, stepwise


def table(rows=300, names="abcd", low=1.0, high=3.0, seed=0):
    """Uniform inputs, and standard normal noise."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame({n: rng.uniform(low, high, rows) for n in names}), rng.normal(size=rows)


def column(data, term):
    return data.eval(term.replace(":", "*").replace("^", "**"))


def terms(fit):
    return set(fit.params) - {"Intercept"}


PLANTED = [
    (["a", "b^2", "a:c"], {}),
    (["a^0.5:b^-1", "c^-1", "a:d^0.5", "b^2"], {"exponents": (-1, 0.5, 1, 2)}),
    (["a:b:c^2", "a^2:b:d", "c:d^-1", "b"], {"exponents": (-1, 0.5, 1, 2), "max_factors": 3}),
    (["a^3", "a:b^2", "b^3:c", "c^2:d^2", "d"], {"exponents": (1, 2, 3)}),
    (["a:b^-1:c:d^-1"], {"exponents": (-1, 1, 2, 0.5), "max_factors": 4}),
    (["a^(1/3):b"], {"exponents": (1 / 3, 1)}),
]


@pytest.mark.parametrize("noise", [0, 0.005])
@pytest.mark.parametrize(("planted", "options"), PLANTED)
def test_planted_terms_are_recovered_and_refit(planted, options, noise):
    data, errors = table()
    data["y"] = 2 + sum((-1) ** i * column(data, t) for i, t in enumerate(planted)) + noise * errors
    fit = sf.search("y ~ .", data, **options)
    assert terms(fit) == set(planted)
    assert dict(sf.fit(str(fit.formula), data).params) == dict(fit.params)


@pytest.mark.parametrize("criterion", ["bic", "aic"])
@pytest.mark.parametrize("seed", range(4))
def test_the_best_of_all_subsets_is_found(seed, criterion):
    data, errors = table(60, "ab", seed=seed)
    y = data["y"] = np.sin(2 * data.a) * data.b + 0.2 * errors
    names = ["a", "a^2", "b", "b^2", "a:b", "a:b^2", "a^2:b", "a^2:b^2"]
    X, price = np.array([column(data, t) for t in names]), np.log(60) if criterion == "bic" else 2

    def score(chosen):
        rss = np.linalg.lstsq(np.column_stack([np.ones(60), *X[list(chosen)]]), y)[1][0]
        return 60 * np.log(2 * np.pi * np.e * rss / 60) + price * (len(chosen) + 2)

    best = min(score(c) for k in range(9) for c in itertools.combinations(range(8), k))
    fit = sf.search("y ~ a + b", data, criterion=criterion)
    assert getattr(fit, criterion) == pytest.approx(best)
    assert fit.path["criterion"][-1] == pytest.approx(best)


@pytest.mark.parametrize("criterion", ["bic", "aic", "press"])
@pytest.mark.parametrize("rows", [30, 300])
def test_many_candidates_do_not_fit_noise(rows, criterion):
    data, errors = table(rows, [f"x{i}" for i in range(25)])
    fit = sf.search("y ~ .", data.assign(y=errors), criterion=criterion)
    assert len(terms(fit)) <= 1
    assert "1,250 candidates" in fit.summary()


def test_screening_finds_what_one_pool_finds(data, monkeypatch):
    noise = np.random.default_rng(0).normal(0, 0.05, len(data))
    data = data.assign(y=data.x**2 * data.z + data.z * (data.g == "b") + noise)
    options = {"max_factors": 3, "weights": "w"}
    whole = sf.search("y ~ x + z + g + h + dose", data, **options)
    monkeypatch.setattr(stepwise, "_WHOLE", 0)
    monkeypatch.setattr(stepwise, "_NOMINATED", 40)
    monkeypatch.setattr(screen, "_CELLS", 100)
    assert sf.search("y ~ x + z + g + h + dose", data, **options).formula == whole.formula
    assert terms(whole) == {"z", "x^2:z", "z:g[b]", "z:g[c]"}


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize(("low", "span"), [(280, 40), (1990, 30), (1e6, 1), (1.7e9, 3600)])
def test_inputs_far_from_zero(low, span, noise):
    data, errors = table(names="abc", low=low, high=low + span)
    a, b = ((data[name] - low) / span * 2 - 1 for name in "ab")
    fit = sf.search("y ~ .", data.assign(y=a**2 + a * b + noise * errors))
    assert_allclose(fit.fitted, a**2 + a * b, atol=1e-6 + 2 * noise)
    assert len(terms(fit)) <= (5 if noise else 4)  # plain BIC admits one by chance


@settings(max_examples=10)
@given(st.integers(0, 1000), st.integers(-20, 20), st.sampled_from(["stepwise", "gmdh"]))
def test_units_and_row_order_do_not_matter(seed, decade, method):
    data, errors = table(100, "abc", seed=seed)
    data["y"] = np.log(data.a) * data.b + 0.1 * errors
    other = data.assign(a=data.a * 10.0**decade, y=data.y / 10.0**decade)[::-1]
    first, second = (sf.search("y ~ .", each, method=method) for each in (data, other))
    assert_allclose(second.fitted[::-1] * 10.0**decade, first.fitted, atol=1e-3)


def test_exponents_that_the_data_forbid_are_skipped():
    data, errors = table(names="abcd")
    data = data.assign(a=data.a - 2, y=1 / data.b + np.sqrt(data.d) + 0.01 * errors)
    data.loc[0, ["b", "c"]] = 0.0, np.nan  # which is not searched, but may be fitted
    fit = sf.search("y ~ .", data, exponents=(-1, 0.5, 1))
    assert "d^0.5" in terms(fit)
    assert "a^-1, a^0.5, b^-1, for their values" in fit.summary()


def test_transforms_definitions_offsets_and_odd_names():
    data, errors = table(names=["a", "b", "flow `rate`", "d"])
    mean = data.a * np.log(data.b) + data["flow `rate`"] ** 2 + data.d
    formula = "log(y) ~ 0 + a + u + v + `flow ``rate``` + offset(d); u = log(b); v = exp(d)"
    fit = sf.search(formula, data.assign(y=np.exp(mean + 0.01 * errors)))
    assert str(fit.formula) == "log(y) ~ 0 + `flow ``rate```^2 + a:u + offset(d); u = log(b)"


def test_lags_stay_in_their_groups_and_share_their_rows():
    data, errors = table(names="u", low=-1, high=1)
    data["site"], y = np.arange(300) % 3, np.zeros(300)
    for i in range(3, 300):
        y[i] = 0.6 * y[i - 3] + data.u[i - 3] ** 2 + 0.01 * errors[i]
    fit = sf.search("y ~ .", data.assign(y=y), lags=3, by="site")
    assert terms(fit) == {"lag(y, 1, by=site)", "lag(u, 1, by=site)^2"}
    assert fit.n == 297
    assert "the 291 rows" in fit.summary()


def test_factors_enter_whole(data):
    mean = data.x * (data.g == "c") + (data.dose == 2)
    data = data.assign(y=mean + np.random.default_rng(0).normal(0, 0.01, len(data)))
    fit = sf.search("y ~ x + z + g + C(dose) + flag", data)
    assert str(fit.formula) == "y ~ x + C(dose) + x:g"
    assert fit.path["size"][-1] == len(fit.params) == 6


def test_an_interaction_with_an_empty_cell_is_passed_over(data):
    data = data[(data.g != "a") | (data.h != "u")]
    fit = sf.search("y ~ g + h", data.assign(y=data.y + 20 * (data.g == "b") * (data.h == "v")))
    assert str(fit.formula) == "y ~ g + h"


def test_keep_and_hierarchy():
    data, errors = table()
    data["y"] = data.a**2 * data.b + 0.01 * errors
    assert terms(sf.search("y ~ a + b", data, keep="c")) == {"c", "a^2:b"}
    assert terms(sf.search("y ~ a + b", data, keep=["poly(a, 2)"])) == {"a", "a^2", "a^2:b"}
    marginal = {"a", "b", "a^2", "a:b", "a^2:b"}
    assert terms(sf.search("y ~ .", data, hierarchy=True)) == marginal
    kept = sf.search("y ~ a + b", data, hierarchy=True, keep="c^2:d")
    assert terms(kept) == marginal | {"c", "d", "c^2", "c:d", "c^2:d"}


@pytest.mark.parametrize("option", ["weights", "sigma"])
def test_weights_decide_and_are_no_input(option):
    data, errors = table()
    data["s"] = np.where(np.arange(300) % 2, 100, 0.01)
    data["y"] = data.a * data.b + data.s * errors
    fit = sf.search("y ~ .", data, **{option: "s" if option == "sigma" else "1/s^2"})
    assert terms(fit) == {"a:b"}
    assert fit.path["criterion"][-1] == pytest.approx(fit.bic)


def test_no_single_change_lowers_press():
    data, errors = table(80, "ab")
    data["y"] = np.exp(data.a) / data.b + 0.3 * errors
    fit = sf.search("y ~ .", data, criterion="press")
    assert fit.path["criterion"][-1] == pytest.approx(fit.press)
    for term in ["a", "a^2", "b", "b^2", "a:b", "a:b^2", "a^2:b", "a^2:b^2"]:
        assert sf.fit("y ~ " + "+".join(terms(fit) ^ {term}), data).press >= fit.press


def test_a_validation_table_vetoes_what_does_not_carry_over():
    (old, errors), (new, others) = table(), table(seed=1)
    old["y"], new["y"] = old.a**2 + old.b + 0.1 * errors, new.a**2 + 2 + 0.1 * others
    fit = sf.search("y ~ .", old, criterion=new)
    assert "a^2" in terms(fit)
    assert "b" not in fit.model.variables
    rmse = np.sqrt(np.mean((fit.predict(new, outside="allow") - new.y) ** 2))
    assert fit.path["criterion"][-1] == pytest.approx(rmse)


def test_the_path_leads_to_the_formula_and_is_saved(data, tmp_path):
    fit, model = sf.search("y ~ x + z + w", data), set()
    for added, dropped in zip(fit.path["added"], fit.path["dropped"], strict=True):
        model = (model | set(added.split(" + "))) - {"", *dropped.split(" + ")}
    assert model == terms(fit)
    assert (np.diff(fit.path["criterion"]) < 0).all()
    fit.save(tmp_path / "fit.json")
    plt.switch_backend("Agg")
    for copy in (sf.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert dict(copy.path) == dict(fit.path)
        assert "post-selection" in copy.summary()
        assert len(copy.plot("path").lines[0].get_xdata()) == len(fit.path["rss"])
    plt.close("all")
    with pytest.raises(sf.OptionError, match="path"):
        sf.fit("y ~ x", data).plot("path")


@pytest.mark.parametrize(("method", "label"), [("stepwise", "Searching"), ("gmdh", "Layers")])
def test_a_terminal_shows_progress(method, label, data, monkeypatch, capsys):
    monkeypatch.setattr("symfit_dsl.progress._DELAY", 0)
    monkeypatch.setattr("tqdm.tqdm.monitor_interval", 0)  # whose thread would outlive the test
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    sf.search("y ~ x + z", data, method=method)
    assert label in capsys.readouterr().err


def test_max_terms_is_reported(data):
    fit = sf.search("y ~ x + z", data, max_terms=1)
    assert len(terms(fit)) == 1
    assert "max_terms=1" in fit.summary()


@pytest.mark.parametrize(
    ("formula", "options", "kind", "words"),
    [
        ("y ~ x*z", {}, sf.FormulaError, "keep="),
        ("y ~ spline(x)", {}, sf.FormulaError, "keep="),
        ("y = a*x", {}, sf.FormulaError, "not an equation"),
        ("[y, y2] ~ x", {}, sf.FormulaError, "one response"),
        ("y ~ 0 + x + g", {}, sf.FormulaError, "intercept"),
        ("y ~ .", {"lags": 10**9}, sf.LimitError, "2,000 inputs"),
        ("y ~ .", {"lags": 9, "max_factors": 9}, sf.LimitError, "1,000,000 candidate"),
        ("y ~ x", {"lags": 88}, sf.DataError, "too few"),
        ("y ~ x", {"lags": -1}, sf.OptionError, "lags"),
        ("y ~ x", {"by": "g"}, sf.OptionError, "needs lags"),
        ("y ~ x", {"exponents": [np.nan]}, sf.OptionError, "exponents"),
        ("y ~ x", {"criterion": "cv"}, sf.OptionError, "validation table"),
        ("y ~ x", {"loss": "huber"}, sf.OptionError, "plain least squares"),
        ("y ~ x", {"max_factor": 3}, sf.OptionError, "max_factors"),
        ("y ~ x", {"keep": "z - 1"}, sf.OptionError, "intercept"),
        ("y ~ x", {"keep": "smooth(z)"}, sf.OptionError, "spline"),
        ("y ~ x", {"method": "gmdh", "keep": "z"}, sf.OptionError, "stepwise"),
        ("y ~ x", {"method": "gmdh", "criterion": "aic"}, sf.OptionError, "held-back"),
    ],
)
def test_refusals(formula, options, kind, words, data):
    with pytest.raises(kind, match=words):
        sf.search(formula, data, **options)


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data, errors = table()
    data["y"] = np.sqrt(data.a) / data.b + 0.01 * errors
    data[:200].to_csv("old.csv", index=False)
    data[200:].to_csv("new.csv", index=False)

    def run(*arguments):
        with pytest.raises(SystemExit) as caught:
            main(["search", "y ~ a + b", "old.csv", *arguments])
        return caught.value.code, capsys.readouterr().out

    code, out = run("--exponents=-1,1/2", "--json", "--save", "m.json", "--plot", "path.svg")
    assert code == 0
    assert json.loads(out)["formula"] == str(sf.load("m.json").formula) == "y ~ a^0.5:b^-1"
    assert json.loads(out)["path"][0]["action"] == "start"
    assert "<svg" in (tmp_path / "path.svg").read_text()
    assert "validation RMSE" in run("--validation", "new.csv")[1]
    assert "GMDH" in run("--method", "gmdh")[1]
    assert run("--exponents", "1/0")[0] == run("--save", "old.csv")[0] == 2
    assert "among 128 candidates" in run("--lags", "1,7")[1]
    assert run("--plot-kind", "residuals")[0] == run("--lags", "1.5")[0] == 2
    assert run("--plot", "x.png", "--plot-kind", "none", "--save", "other.json")[0]
    assert not (tmp_path / "other.json").exists()


def skewed(rows, seed, spread=1.0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.lognormal(0, spread, (rows, 4)), columns=list("abcd"))
    return data, rng.normal(size=rows)


def test_terms_that_rest_on_few_rows_are_passed_over(monkeypatch):
    def error(seed):
        data, errors = skewed(600, seed)
        data["y"] = np.log1p(data.a) + np.sqrt(data.b) + np.log1p(data.c * data.d) + 0.2 * errors
        fit = sf.search("y ~ .", data[:100])
        notes.append(str(fit.summary()))
        return np.std(fit.predict(data, outside="allow")[100:] - data.y[100:])

    notes = []
    wary = np.mean([error(seed) for seed in range(6)])
    assert any("Passed over" in summary for summary in notes)
    monkeypatch.setattr(stepwise, "_ALARMING", np.inf)
    assert wary < 0.7 * np.mean([error(seed) for seed in range(6)])


@pytest.mark.parametrize(("spread", "noise"), [(1, 1), (1.5, 1), (2, 1), (1.5, 0)])
def test_a_true_law_of_skewed_inputs_stands(spread, noise):
    data, errors = skewed(120, 1, spread)
    data["y"] = data.a * data.b + 0.3 * data.c**2 + 2 * data.d + noise * errors
    found = terms(sf.search("y ~ .", data))
    assert found >= {"a:b", "c^2", "d"}
    assert len(found) <= 4  # BIC admits one by chance


@pytest.mark.parametrize("keep", ["spline(a)", "I(2*a)"])
def test_a_kept_term_stands_for_the_slope_that_a_factor_changes(keep):
    data, errors = table(names="ab")
    data["g"] = np.resize(["p", 'q"', "r"], len(data))
    data["y"] = data.a * (1 + 2 * (data.g == 'q"') - (data.g == "r")) + 0.1 * errors
    fit = sf.search("y ~ .", data, keep=keep)
    assert_allclose(list(fit.params.values())[-2:], [2, -1], atol=0.03)
    assert fit.path["rss"][-1] == pytest.approx(fit.rss)
    assert fit.path["size"][-1] == len(fit.params)


@pytest.mark.parametrize("method", ["stepwise", "gmdh"])
def test_a_useless_column_of_gaps_hides_nothing(method):
    data, errors = table(names="abc")
    data["y"] = data.a * data.b + 0.5 * errors
    data.loc[6:, "c"] = np.nan
    fit = sf.search("y ~ .", data, method=method)
    assert (fit.n, set(fit.model.variables)) == (300, {"a", "b"})
    assert "Set aside" in fit.summary()
    assert sf.search("y ~ c", data.assign(y=1.0), method=method).n == 300
    with pytest.raises(sf.DataError, match="'c' is missing in 294"):
        sf.search("y ~ .", data[4:], method=method)

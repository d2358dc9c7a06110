"""`fit_groups` gives what separate fits would, and keeps each failure to its own group."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import curve_fit

import symfit_dsl as sf
from symfit_dsl.data.table import as_table

pytestmark = pytest.mark.filterwarnings("error")

DECAY = "y = a*exp(-k*x) + c"


@pytest.fixture
def runs():
    """Four ragged groups, with their rows shuffled."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"run": np.repeat(range(4), [12, 13, 20, 45])})
    table["x"], table["w"] = rng.uniform(0, 5, 90), rng.uniform(0.5, 2, 90)
    table["h"] = np.resize(["u", "v"], 90)
    table["y"] = (2 + table.run) * np.exp(-0.7 * table.x) + 1 + rng.normal(0, 0.03, 90)
    table["y2"] = 3 * np.exp(-0.7 * table.x) + rng.normal(0, 0.1, 90)
    table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(table.x, "D")
    table["gappy"] = table.x.mask(table.index % 9 == 0)
    return table.sample(frac=1, random_state=1)


def assert_like_separate_fits(groups, formula, table, **options):
    for number, key in enumerate(groups):
        if key in groups.failed:
            continue
        alone = sf.fit(formula, table[table.run == key], **options)
        for figure in ("params", "stderr"):
            expected = pytest.approx(dict(getattr(alone, figure)), rel=1e-4, nan_ok=True)
            assert {
                name: getattr(groups, figure)[name][number] for name in alone.params
            } == expected
            assert dict(getattr(groups[key], figure)) == expected
        assert groups.table()["df_resid"][number] == pytest.approx(alone.df_resid)
        assert_allclose(groups[key].fitted, alone.fitted, atol=1e-6)


@pytest.mark.parametrize("start", [None, {"a": 3, "k": 1, "c": 0}])
def test_many_groups_agree_with_scipy(start):
    def decay(x, a, k, c):
        return a * np.exp(-k * x) + c

    rng = np.random.default_rng(1)
    labels = np.arange(300).repeat(rng.integers(15, 35, 300))
    x, truth = rng.uniform(0, 5, len(labels)), rng.uniform([1, 0.4, 1], [5, 2, 2], (300, 3))
    y = decay(x, *truth[labels].T) + rng.normal(0, 0.02, len(x))
    groups = sf.fit_groups(DECAY, {"x": x, "y": y}, by=labels, start=start)
    found = [curve_fit(decay, x[labels == g], y[labels == g], truth[g]) for g in range(300)]
    for j, name in enumerate("akc"):
        assert_allclose(groups.params[name], [params[j] for params, _ in found], rtol=1e-5)
        assert_allclose(groups.stderr[name], [cov[j, j] ** 0.5 for _, cov in found], rtol=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"weights": "w"},
        {"sigma": "0.1*y"},
        {"loss": "huber"},
        {"cov": "HC3"},
        {"method": "dogbox"},
        {"start": {"k": 1}},
        {"start": {"a": 1, "k": 100, "c": 0}},
        {"noise": {"x": 0.02}},
    ],
    ids=str,
)
def test_options_mean_what_they_do_in_fit(runs, options):
    groups = sf.fit_groups(DECAY, runs, by="run", **options)
    assert groups.failed == {}
    assert_like_separate_fits(groups, DECAY, runs, **options)


@pytest.mark.parametrize(
    "formula",
    [
        f"{DECAY}; k < 0.6",
        f"{DECAY}; a ~ h",
        f"{DECAY}; k ~ w",
        f"{DECAY}; y2 = b*exp(-k*x)",
        "y = a*exp(-k*gappy) + c",
        "y = a*exp(-k*day) + c",
        "y ~ poly(x, 3)",
        "log(y) ~ x*h",
        "y ~ spline(x, knots=1)",
        "y ~ scale(x) + offset(w)",
        "y ~ lag(x, 1)",
        "[y, y2] ~ x",
    ],
)
def test_every_kind_of_formula_is_learned_in_each_group(runs, formula):
    groups = sf.fit_groups(formula, runs, by="run")
    assert groups.failed == {}
    assert_like_separate_fits(groups, formula, runs)


def test_an_array_of_weights_is_split_with_the_rows(runs):
    groups = sf.fit_groups(DECAY, runs, by="run", weights=runs.w.to_numpy())
    assert_like_separate_fits(groups, DECAY, runs, weights="w")


@pytest.mark.parametrize("formula", ["log(y) ~ x", "log(y) = a - k*x^b"])
@pytest.mark.parametrize(
    ("column", "value", "rows", "error"),
    [
        ("x", np.inf, 1, sf.DataError),
        ("y", -1.0, 1, sf.DataError),
        ("w", -1.0, 1, sf.DataError),
        ("y", np.nan, 13, sf.DataError),
        ("y", np.nan, 12, sf.IdentifiabilityError),
        ("x", 2.0, 13, sf.IdentifiabilityError),
    ],
)
def test_bad_rows_fail_only_their_group(runs, formula, column, value, rows, error):
    runs.loc[runs.index[runs.run == 1][:rows], column] = value
    groups = sf.fit_groups(formula, runs, by="run", weights="w")
    assert list(groups.failed) == [1]
    assert [key for key, _ in groups.fits()] == [0, 2, 3]
    assert list(groups.table()["failed"]) == ["", error.__name__, "", ""]
    for values in (*groups.params.values(), *groups.stderr.values()):
        assert np.isnan(values).tolist() == [False, True, False, False]
    with pytest.raises(error):
        groups[1]
    assert_like_separate_fits(groups, formula, runs, weights="w")


def test_a_group_with_no_spare_rows_has_nan_errors():
    groups = sf.fit_groups("y ~ x", {"x": [0, 1, 0, 1, 2], "y": [1, 3, 0, 2, 1]}, [0, 0, 1, 1, 1])
    assert_allclose(groups.params["x"], [2, 0.5])
    assert_allclose(groups.stderr["x"], [np.nan, np.sqrt(0.75)])


@pytest.mark.parametrize(
    ("by", "keys"),
    [
        (lambda t: "h", ["u", "v"]),
        (lambda t: ["h"], ["u", "v"]),
        (lambda t: list(t.h), ["u", "v"]),
        (lambda t: t.h == "u", [False, True]),
        (lambda t: t.run.to_numpy() / 2, [0, 0.5, 1, 1.5]),
        (lambda t: t.run.mask(t.run == 2), [0, 1, 3]),
        (lambda t: t.h.astype(pd.CategoricalDtype(["v", "unused", "u"])), ["v", "u"]),
        (lambda t: ["h", "run"], [(h, run) for h in "uv" for run in range(4)]),
        (
            lambda t: pd.Timestamp("2020-01-01") + pd.to_timedelta(t.run, "D"),
            [datetime.datetime(2020, 1, day) for day in (1, 2, 3, 4)],
        ),
    ],
)
def test_kinds_of_label(runs, by, keys):
    groups = sf.fit_groups("y ~ 1", runs, by=by(runs))
    assert list(groups) == keys
    assert_allclose(groups.params["Intercept"], runs.groupby(by(runs), observed=True).y.mean())


def test_a_dot_leaves_out_the_grouping_column(runs):
    assert list(sf.fit_groups("y ~ .", runs[["run", "x", "y"]], by="run").params) == [
        "Intercept",
        "x",
    ]


def test_mistakes_of_the_whole_call_are_raised(runs):
    with pytest.raises(sf.DataError, match="no column 'batch'"):
        sf.fit_groups(DECAY, runs, by="batch")
    with pytest.raises(sf.DataError, match="3 values"):
        sf.fit_groups(DECAY, runs, by=[1, 2, 3])
    with pytest.raises(sf.DataError, match="group is missing"):
        sf.fit_groups(DECAY, runs, by=runs.run.mask(runs.run == 2), missing="raise")
    with pytest.raises(sf.OptionError, match="not a parameter"):
        sf.fit_groups(DECAY, runs, by="run", start={"q": 1})


def test_a_fit_is_made_only_when_asked_for_and_then_kept(runs, monkeypatch):
    made, initialise = [], sf.Fit.__init__

    def counted(self, *arguments):
        made.append(self)
        initialise(self, *arguments)

    monkeypatch.setattr(sf.Fit, "__init__", counted)
    groups = sf.fit_groups(DECAY, runs, by="run")
    assert 2 in groups
    assert len(groups.table()["k"]) == 4
    assert made == []
    assert groups[2] is groups[2]
    assert made == [groups[2]]


def test_groups_pickle_with_their_failures(runs):
    runs.loc[runs.run == 1, "x"] = 2.0
    groups = sf.fit_groups(DECAY, runs, by="run")
    restored = pickle.loads(pickle.dumps(groups))
    assert restored.failed == groups.failed
    assert list(restored.failed) == [1]
    assert_like_separate_fits(restored, DECAY, runs)


def test_groups_share_nothing_with_the_caller(runs):
    arrays = {name: runs[name].to_numpy().copy() for name in ("run", "x", "y", "w")}
    groups = sf.fit_groups(DECAY, arrays, by="run", weights=arrays["w"])
    for name, values in arrays.items():
        assert_array_equal(values, runs[name])
        values[:] = 0
    groups.params["k"][:] = 0
    assert_like_separate_fits(groups, DECAY, runs, weights="w")


@pytest.mark.parametrize("labels", [("1.1", "1.10"), ("1.2.10", "1.2.11")])
def test_a_file_keeps_group_labels_as_written(tmp_path, labels):
    path = tmp_path / "groups.csv"
    rows = [(g, x, k * x + x % 2) for k, g in enumerate(labels, 1) for x in range(5)]
    path.write_text("g,x,y\n" + "".join(f"{g},{x},{y}\n" for g, x, y in rows))
    for by in ("g", ["g"], [row[0] for row in rows]):
        groups = sf.fit_groups("y ~ x", path, by)
        assert tuple(groups) == labels
        assert_allclose([groups[label].params["x"] for label in labels], [1, 2])


@pytest.mark.parametrize("has_stray_word", [False, True])
def test_each_group_reports_how_the_table_was_read(runs, has_stray_word):
    if has_stray_word:
        runs["y"] = runs.y.astype(object).mask(runs.index == 0, "lost")
    table = as_table(runs)
    table.list_read_notes = lambda: ("Skipped 2 comment lines.",)
    groups = pickle.loads(pickle.dumps(sf.fit_groups("y ~ x", table, by="run")))
    assert "Skipped 2 comment lines." in str(groups[3].summary())

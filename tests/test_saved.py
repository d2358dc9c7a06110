"""Saving, loading and pickling fits."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from saved_models import FOLDER, KINDS, REDEFINED, answers, fitted, table

import symfit_dsl as sf
from symfit_dsl.export.saved import _checksum

each_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.json"


FILES = sorted(FOLDER.parent.glob("*/*.json"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_a_file_of_each_format_still_opens(file):
    wanted, loaded = json.loads(file.with_suffix(".answers").read_text()), sf.load(file)
    found = answers(loaded)
    for name, values in wanted.items():
        assert_allclose(found[name], values, rtol=1e-10, err_msg=name)
    assert loaded.model.variables[0] in str(loaded.summary())


def test_each_kind_has_a_file():
    assert {file.stem for file in FOLDER.glob("*.json")} >= {*KINDS, "map"}
    assert {file.stem for file in FILES} >= set(REDEFINED)


@each_kind
def test_a_loaded_fit_is_identical(kind, path):
    fit = fitted(kind)
    fit.save(path, include_data=True)
    loaded = sf.load(path)
    assert_equal(answers(loaded), answers(fit))
    assert str(loaded.summary()) == str(fit.summary())
    if kind != "local_surface":  # which has no equation
        options = {"tolerance": 0.01} if kind == "local" else {}
        assert loaded.export("c", **options) == fit.export("c", **options)
    assert repr(loaded.importance()) == repr(fit.importance())
    assert repr(loaded.history) == repr(fit.history)
    assert_array_equal(loaded.in_range(table()), fit.in_range(table()))
    first = path.read_text(encoding="utf-8")
    pickle.loads(pickle.dumps(loaded)).save(path, include_data=True)
    assert path.read_text(encoding="utf-8") == first


@each_kind
def test_a_pickled_fit_keeps_its_rows(kind):
    fit = fitted(kind)
    wanted = answers(fit), str(fit.summary())
    copy = pickle.loads(pickle.dumps(fit))
    assert_equal((answers(copy), str(copy.summary())), wanted)
    assert_allclose(copy.residuals, fit.residuals, rtol=0, atol=1e-14 * (kind == "local"))


def test_a_loaded_fit_calibrates_derives_and_optimises(path):
    fit = sf.fit("y = a*exp(-k*x) + c", table())
    fit.save(path)
    loaded = sf.load(path)
    assert loaded.inverse(2.0) == fit.inverse(2.0)
    assert loaded.derive("log(2)/k") == fit.derive("log(2)/k")
    assert loaded.optimum().value == fit.optimum().value
    assert loaded.anova() == fit.anova()


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.residuals,
        lambda fit: fit.leverage,
        lambda fit: fit.confint(method="profile"),
        lambda fit: fit.confint(method="bootstrap"),
        lambda fit: fit.parameter_bias(),
        lambda fit: sf.compare(fit, fit),
    ],
)
def test_what_needs_the_rows_says_so(call):
    with pytest.raises(sf.DataError, match="fitted rows"):
        call(sf.load(FOLDER / "equation.json"))


def test_the_file_is_strict_json_and_names_no_other_column(path):
    sf.fit("y = a + b*x; a > 9", {**table(), "salary": np.ones(240)}).save(path)
    text = path.read_text(encoding="utf-8")
    assert json.loads(text, parse_constant=pytest.fail)["version"] == 3
    assert "salary" not in text
    assert np.isnan(sf.load(path).stderr["a"])


def test_levels_that_json_lacks_are_matched_by_their_text(path):
    data = pd.DataFrame(table()).assign(band=lambda d: pd.cut(d.x, 3))
    fit = sf.fit("y ~ band", data)
    fit.save(path)
    assert_array_equal(sf.load(path).predict(data), fit.predict(data))


def edited(path, change, reseal=False):
    content = json.loads((FOLDER / "bases.json").read_text(encoding="utf-8"))
    change(content)
    if reseal:
        content["checksum"] = _checksum({k: v for k, v in content.items() if k != "checksum"})
    path.write_text(json.dumps(content))
    return path


def test_layout_does_not_matter_but_every_number_does(path):
    assert sf.load(edited(path, lambda content: None)).n == 240
    with pytest.raises(sf.DataError, match="checksum"):
        sf.load(edited(path, lambda content: content["coefficients"][1].update(working=1.5)))


def test_a_newer_file_asks_for_an_upgrade(path):
    with pytest.raises(sf.DataError, match="Upgrade"):
        sf.load(edited(path, lambda content: content.update(version=4)))


@pytest.mark.parametrize("field", ["formula", "columns", "variables", "bases", "coefficients"])
@pytest.mark.parametrize("value", [None, 3, "x", [], {}], ids=repr)
def test_a_wrong_field_is_refused_even_with_a_right_checksum(path, field, value):
    with pytest.raises(sf.SymfitError):
        sf.load(edited(path, lambda content: content.update({field: value}), reseal=True))


def test_a_cut_or_absent_file_is_refused(path):
    with pytest.raises(sf.DataError, match="cannot be read"):
        sf.load(path)
    path.write_bytes((FOLDER / "bases.json").read_bytes()[:500])
    with pytest.raises(sf.DataError, match="cut short"):
        sf.load(path)


def test_the_loader_sets_the_limits():
    with pytest.raises(sf.LimitError):
        sf.load(FOLDER / "bases.json", limits=sf.Limits(columns=5))


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path.write_text("old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(sf.DataError, match="No space"):
        fitted("transformed").save(path)
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]

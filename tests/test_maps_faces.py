"""A map's pictures, and its command."""

import io
import json
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from test_cli import run  # noqa: F401

import symfit_dsl as sf


@pytest.fixture(autouse=True)
def no_display():
    plt.switch_backend("Agg")
    yield
    plt.close("all")


def test_points_keep_their_colours_and_labels_when_rows_are_left_out(data):
    data.loc[0, "x"] = np.nan
    found = sf.nonlinear_map("~ x + z + w", data)
    ax = found.plot(color="y", labels=[f"${i}" for i in data.index])
    assert_allclose(ax.collections[0].get_offsets(), found.coordinates[1:])
    assert_allclose(ax.collections[0].get_array(), data.y[1:])
    assert (ax.texts[0].get_text(), *ax.texts[0].xy) == ("$1", *found.coordinates[1])
    ax.figure.canvas.draw()


def test_levels_have_a_colour_each_and_a_legend(data):
    ax = sf.nonlinear_map("~ x + z + w", data).plot(color=data.g.where(data.x > 2))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [*"abc", "missing"]
    colours = ax.collections[0].get_facecolors()[(data.g == "b") & (data.x > 2)]
    assert len(np.unique(colours, axis=0)) == 1


def test_panels_follow_the_dimensions(data):
    assert len(sf.nonlinear_map("~ x + z + w + y", data, dims=3).plot()) == 3
    assert sf.nonlinear_map("~ x + z", data, dims=1).plot(labels=True).get_ylabel() == "row"


def test_the_shepard_plot_has_every_pair(data):
    found = sf.nonlinear_map("~ x + z + w", data, scale=False)
    expected = [pdist(data[["x", "z", "w"]]), pdist(found.coordinates)]
    assert_allclose(found.plot("shepard").collections[0].get_offsets().T, expected)
    with pytest.raises(sf.OptionError, match="pairs"):
        found.plot("shepard", color="g")


def test_the_command_maps_draws_saves_and_places(run, data, new, tmp_path):  # noqa: F811
    outcome = run("map", "~ .", "data.csv", "--color", "g", "--plot", "map.png", "--save", "m.json")
    expected = sf.nonlinear_map("~ . - g", data)
    written = pd.read_csv(io.StringIO(outcome.out))
    assert list(written) == [*data, "map1", "map2"]
    assert_allclose(written[["map1", "map2"]], expected.coordinates, atol=1e-3)
    assert "Stress" in outcome.err
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
    placed = pd.read_csv(io.StringIO(run("predict", "m.json", "new.csv").out))
    assert_allclose(placed[["map1", "map2"]], sf.load("m.json").transform(new, "allow"))
    assert "tanh" in run("export", "m.json", "c").out
    assert run("predict", "m.json", "new.csv", "--interval", "prediction").code == 2
    assert run("check", "m.json").code == 2


def test_the_command_takes_distances(run):  # noqa: F811
    outcome = run("map", "--distances", "-", "--json", stdin="a,b,c\n0,3,4\n3,0,5\n4,5,0\n")
    rows = pd.DataFrame(json.loads(outcome.out)["rows"])
    assert list(rows.label) == list("abc")
    assert_allclose(pdist(rows[["map1", "map2"]]), [3, 4, 5])
    assert run("map", "~ x", "--distances", "data.csv").code == 2


def test_unused_columns_are_read_only_for_a_plot():
    class Watched(list):
        reads = 0

        def __iter__(self):
            Watched.reads += 1
            return super().__iter__()

    columns = dict(zip("abc", np.random.default_rng(0).normal(size=(3, 20)), strict=True))
    result = sf.nonlinear_map("~ a + b + c", columns | {"tag": Watched(range(20))}, scale=np.True_)
    assert not Watched.reads
    drawn = pickle.loads(pickle.dumps(result)).plot(color="tag").collections[0].get_array()
    assert list(drawn) == list(range(20))


def test_colours_come_from_the_table_as_it_was_mapped():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 4)), columns=list("abcd"))
    result, before = sf.nonlinear_map("~ a + b + c", data), data.d.tolist()
    del data["d"]
    assert list(result.plot(color="d").collections[0].get_array()) == before

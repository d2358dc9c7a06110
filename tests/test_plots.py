"""The numbers that each plot draws, read back from its artists."""

import numpy as np
import pandas as pd
import pytest
import scipy.spatial
import scipy.stats
from numpy.testing import assert_allclose

import symfit_dsl as sf

matplotlib = pytest.importorskip("matplotlib")
matplotlib.use("Agg")
plt = pytest.importorskip("matplotlib.pyplot")

pytestmark = pytest.mark.filterwarnings("error")

OXYGEN = {"t": [1, 2, 3, 4, 5, 7], "y": [8.3, 10.3, 19.0, 16.0, 15.6, 19.8]}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def artists(ax, gid):
    return [child for child in ax.get_children() if child.get_gid() == gid]


def points(ax):
    return np.vstack([np.asarray(cloud.get_offsets()) for cloud in artists(ax, "points")]).T


def band(ax, gid, index=0):
    """x, low and high."""
    outline = pd.DataFrame(artists(ax, gid)[index].get_paths()[0].vertices).groupby(0)[1]
    return outline.min().index.to_numpy(), outline.min().to_numpy(), outline.max().to_numpy()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def median(values):
    return np.quantile(values, 0.5, method="lower")


@pytest.mark.parametrize("formula", ["y ~ spline(x)", "y = a*x/(b + x)", "log(y) ~ x"])
def test_a_curve_has_the_data_the_predictions_and_both_bands(data, formula):
    fit = sf.fit(formula, data)
    ax = fit.plot(level=0.9)
    x, mean = artists(ax, "mean")[0].get_data()
    assert (x[0], x[-1]) == (data.x.min(), data.x.max())
    assert_allclose(mean, fit.predict({"x": x}))
    assert_allclose(points(ax), [data.x, fit.fitted + fit.residuals])
    for kind in ("confidence", "prediction"):
        x, *ends = band(ax, kind)
        assert_allclose(ends, fit.interval({"x": x}, kind, 0.9, outside="allow"))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", fit.model.responses[0])
    assert legend(ax) == ["90% confidence", "90% prediction"]


def test_the_region_beyond_the_data_is_shaded_and_cannot_flatten_the_rest(data):
    ax = sf.fit("y ~ poly(x, 9)", data).plot(extend=0.5)
    low, high, span = data.x.min(), data.x.max(), np.ptp(data.x)
    shaded = [(box.get_x(), box.get_x() + box.get_width()) for box in artists(ax, "outside")]
    assert_allclose(shaded, [(low - span / 2, low), (high, high + span / 2)])
    assert (
        np.ptp(ax.get_ylim()) < 10 * np.ptp(data.y) < np.ptp(artists(ax, "beyond")[0].get_ydata())
    )


def test_each_group_has_its_curve_and_points(data):
    fit = sf.fit("y = a*x^b; a ~ g + flag", data)
    ax = fit.plot()
    assert legend(ax)[:3] == ["a, False", "a, True", "b, False"]
    drawn = zip(
        artists(ax, "mean"), artists(ax, "points"), data.groupby(["g", "flag"]), strict=True
    )
    for line, cloud, ((g, flag), rows) in drawn:
        x, mean = line.get_data()
        assert (x[0], x[-1]) == (rows.x.min(), rows.x.max())
        assert_allclose(mean, fit.predict({"x": x, "g": g, "flag": flag}))
        assert_allclose(cloud.get_offsets(), rows[["x", "y"]])


@pytest.mark.parametrize(("term", "name"), [("g", "g"), ("flag", "flag"), ("C(dose)", "dose")])
def test_a_factor_shows_the_mean_of_each_level(data, term, name):
    fit, means = sf.fit(f"y ~ {term}", data), data.groupby(name).y.mean()
    ax = fit.plot()
    assert [tick.get_text() for tick in ax.get_xticklabels()] == list(map(str, means.index))
    assert_allclose(artists(ax, "mean")[0].get_ydata(), means)
    bars = np.array(artists(ax, "confidence")[0].get_segments())[:, :, 1]
    assert_allclose(bars.T, fit.interval({name: means.index}))


def test_effects_are_the_terms_with_their_partial_residuals(data):
    fit = sf.fit("y ~ x + x^2 + log(z) + g", data)
    axes, b = fit.plot(at={"g": "b"}, kind="effects"), fit.params
    assert [ax.get_xlabel() for ax in axes] == ["x", "z"]
    rest = b["Intercept"] + b["g[b]"] + b["log(z)"] * np.log(median(data.z))
    partial = rest + b["x"] * data.x + b["x^2"] * data.x**2 + fit.residuals
    assert_allclose(points(axes[0]), [data.x, partial])
    z, *ends = band(axes[1], "confidence")
    assert_allclose(ends, fit.interval({"x": median(data.x), "z": z, "g": "b"}, outside="allow"))
    assert axes[0].get_title() == f"at z = {median(data.z):.3g}, g = b"
    assert axes[0].get_ylim() == axes[1].get_ylim()


def test_an_input_that_interacts_has_a_curve_for_each_value_of_its_partner(data):
    fit = sf.fit("y ~ x*z + w*h + dose", data)
    axes = {ax.get_xlabel(): ax for ax in fit.plot(at={"dose": 2}, inputs=["x", "w"])}
    assert legend(axes["w"]) == ["u", "v"]
    slopes = [np.polyfit(*line.get_data(), 1)[0] for line in artists(axes["x"], "mean")]
    z = np.quantile(data.z, [0.1, 0.5, 0.9], method="lower")
    assert_allclose(slopes, fit.params["x"] + fit.params["x:z"] * z)


@pytest.mark.parametrize(
    ("formula", "panels"),
    [
        ("y ~ 1", ["Row", "Normal quantile"]),
        ("y ~ g*h", ["g"]),
        ("y ~ g + h + flag", ["g", "h", "flag"]),
        ("y ~ x + z", ["x", "z"]),
        ("y ~ x*z", ["x"]),
        ("y = a*dose*x^b", ["x"]),
        ("[y, y2] ~ x", ["x", "x"]),
        ("y ~ lag(y, 1) + lag(x, 2)", ["lag(y, 1)", "lag(x, 2)"]),
        ("y ~ (x > 3) + C(floor(z))", ["x", "z"]),
    ],
)
def test_auto_suits_the_model(data, formula, panels):
    style = dict(matplotlib.rcParams)
    axes = np.ravel(sf.fit(formula, data).plot())
    assert [ax.get_xlabel() for ax in axes] == panels
    assert dict(matplotlib.rcParams) == style


def test_given_axes_are_used_and_returned(data):
    fit, (_, axes) = sf.fit("y ~ x + z", data), plt.subplots(2, 2)
    assert fit.plot(ax=axes[0, 0]) is axes[0, 0]
    assert fit.plot("residuals", axes[0, 1]) is axes[0, 1]
    assert list(fit.plot(ax=axes[1])) == list(axes[1])
    assert len(plt.get_fignums()) == 1


def test_a_second_fit_on_the_same_axes_keeps_the_first_in_view(data):
    ax = sf.fit("y ~ x", data).plot()
    limits = ax.get_xlim(), ax.get_ylim()
    sf.fit("y ~ x", data.query("2 < x < 3 and 6 < y < 7.5")).plot(ax=ax, bands="none")
    assert (ax.get_xlim(), ax.get_ylim()) == limits
    assert len({line.get_color() for line in artists(ax, "mean")}) == 2


def test_each_response_has_its_own_panel_and_sigma(data):
    fit = sf.fit("[y, y2] ~ x", data, sigma={"y": 0.3, "y2": "w"})
    ax = fit.plot()[1]
    assert_allclose(points(ax), [data.x, data.y2])
    bars = np.array(artists(ax, "sigma")[0].get_segments())[:, :, 1]
    assert_allclose(bars.T, [data.y2 - data.w, data.y2 + data.w])
    assert fit.plot(response="y2").get_ylabel() == "y2"


def test_each_equation_is_drawn_along_its_own_input(data):
    axes = sf.fit("y = a + b*x; y2 = c + b*z", data).plot("curve")
    assert [ax.get_xlabel() for ax in axes] == ["x", "z"]


def test_a_fit_with_no_degrees_of_freedom_has_no_bands():
    fit = sf.fit("y ~ t", {"t": [1, 2], "y": [1, 3]})
    assert not artists(fit.plot(), "confidence")
    with pytest.raises(sf.OptionError, match="no residuals"):
        fit.plot("residuals")


def test_a_weighted_fit_has_a_prediction_band_only_given_the_new_weights(data):
    fit = sf.fit("y ~ x", data, weights="1/x^2")
    assert not artists(fit.plot(), "prediction")
    x, *ends = band(fit.plot(weights="1/x^2", extend=0), "prediction")
    assert_allclose(ends, fit.interval({"x": x}, "prediction", weights="1/x^2", outside="allow"))
    with pytest.raises(sf.OptionError, match="Pass weights='1/x"):
        fit.plot(bands="prediction")


def test_dates_lie_on_a_date_axis(data):
    data["day"] = pd.date_range("2024-01-01", periods=len(data), freq="D")
    days = matplotlib.dates.date2num(data.day)
    assert_allclose(points(sf.fit("y ~ day", data).plot()), [days, data.y])
    paths = artists(sf.fit("y ~ x*day", data).plot(), "mean")[0].get_paths()
    heights = np.vstack([path.vertices for path in paths])[:, 1]
    assert_allclose([heights.min(), heights.max()], [days[0] - 4.45, days[-1] + 4.45])


@pytest.mark.parametrize(("first", "scale"), [(0, "symlog"), (0.001, "log")])
def test_doses_that_span_decades_are_spread_out(first, scale):
    dose = np.repeat([first, 0.01, 0.1, 1, 10, 100], 2)
    table = {"dose": dose, "y": 9 / (1 + dose) + np.tile([-0.1, 0.1], 6)}
    fit = sf.fit("y = a/(1 + dose/k)", table)
    ax = fit.plot()
    x = artists(ax, "mean")[0].get_xdata()
    assert (ax.get_xscale(), x[0]) == (scale, first)
    assert np.count_nonzero((x > 0.01) & (x < 0.1)) > 50
    assert fit.plot(xscale="linear").get_xscale() == "linear"


def test_even_values_near_zero_stay_linear_and_a_domain_leaves_a_gap():
    x = np.linspace(0.001, 1, 50)
    ax = sf.fit("y ~ log(x)", {"x": x, "y": np.log(x) + np.cos(40 * x)}).plot()
    beyond, mean = artists(ax, "beyond")[0].get_data()
    assert ax.get_xscale() == "linear"
    assert list(np.isnan(mean)) == list(beyond <= 0)


def test_awkward_names_stay_text(data):
    names = {"x": r"$\nope$", "y": r"_$\y$", "z": r"$\z$", "g": r"$\g$"}
    table = data.replace({"a": "_a", "b": r"$\b$"}).rename(columns=names)
    fit = sf.fit(r"`_$\y$` ~ `$\nope$`*`$\g$` + `$\z$`", table)
    axes = fit.plot()
    assert legend(axes[0]) == [r"$\b$", "_a", "c"]
    others = fit.plot("contour"), fit.plot("profile", names=r"$\z$"), fit.plot("residuals")[0]
    for ax in (axes[0], *others):
        ax.figure.draw_without_rendering()  # which would fail on any of these as mathematics


def test_many_rows_are_thinned_but_keep_their_outliers():
    rng = np.random.default_rng(0)
    x = rng.random(200_000)
    y = x + rng.normal(size=len(x))
    y[777] = 30
    fit = sf.fit("y ~ x", {"x": x, "y": y})
    ax = fit.plot()
    assert points(ax).shape[1] in (5000, 5001, 5002)
    assert points(ax)[1].max() == pytest.approx(30)
    assert "of 200,000 rows drawn" in ax.get_title()
    assert [text.get_text() for text in fit.plot("residuals")[0].texts][-1] == "row 777"


def test_many_terms_or_levels_show_the_main_ones_and_say_so():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((600, 15))).add_prefix("v")
    table["y"] = table @ (3.0 ** np.arange(15)) + rng.normal(size=600)
    axes = sf.fit("y ~ .", table).plot(points=0)
    assert [ax.get_xlabel() for ax in axes] == [f"v{i}" for i in range(3, 15)]
    assert "the 12 largest effects of 15" in axes[0].get_title()
    table["site"] = [f"s{i % 150}" for i in range(600)]
    ax = sf.fit("y ~ v1 + site", table).plot(by="site")
    assert (len(artists(ax, "mean")), ax.get_title()) == (50, "50 of 150 groups by site")


def test_contours_lie_at_their_levels_and_the_hull_is_unveiled(data):
    table = data.query("x + z < 6")
    fit = sf.fit("y ~ x*z + w", table)
    ax = fit.plot("contour", at={"w": 1})
    lines = next(each for each in ax.collections if not getattr(each, "filled", True))
    for level, path in zip(lines.levels, lines.get_paths(), strict=True):
        if len(path):
            x, z = path.vertices.T
            assert_allclose(fit.predict({"x": x, "z": z, "w": 1}, outside="allow"), level)
    adjusted = table.y - fit.params["w"] * (table.w - 1)
    assert_allclose(artists(ax, "points")[0].get_array(), adjusted)
    hole = artists(ax, "outside")[0].get_path().to_polygons()[1]
    corners = table[["x", "z"]].to_numpy()
    hull = corners[scipy.spatial.ConvexHull(corners).vertices]
    assert_allclose(np.unique(hole, axis=0), np.unique(hull, axis=0))


def test_residual_panels_show_standardised_residuals(data):
    data.loc[3, "x"] = np.nan
    fit = sf.fit("y ~ x + g", data, weights="w")
    kept = data.x.notna()
    standard = (fit.residuals * np.sqrt(data.w / (1 - fit.leverage)) / fit.sigma)[kept]
    fitted, normal, scale, leverage = fit.plot("residuals")
    assert_allclose(points(fitted), [fit.fitted[kept], standard])
    assert_allclose(points(scale)[1], np.sqrt(abs(standard)))
    assert_allclose(points(leverage)[0], fit.leverage[kept])
    assert_allclose(points(normal)[0], scipy.stats.norm.ppf((standard.rank() - 0.5) / fit.n))
    order, against = fit.plot(panels=["order", "x"])
    assert_allclose(points(order)[0], data.index[kept])
    assert_allclose(points(against), [data.x[kept], standard])


def test_a_profile_trace_matches_refits_and_marks_the_interval():
    fit = sf.fit("y = a*(1 - exp(-k*t))", OXYGEN)
    ax = fit.plot("profile")[1]
    assert_allclose(artists(ax, "ends")[0].get_xdata(), fit.confint(method="profile")["k"])
    t, y = np.array(OXYGEN["t"]), np.array(OXYGEN["y"])
    k, tau = artists(ax, "profile")[0].get_data()
    shape = 1 - np.exp(-np.outer(k, t))
    rss = y @ y - (shape @ y) ** 2 / (shape**2).sum(axis=1)
    exact = np.sign(k - fit.params["k"]) * np.sqrt(abs(rss - fit.rss)) / fit.sigma
    assert_allclose(tau, exact, atol=0.06)


def test_a_profile_that_does_not_close_has_one_end_marked():
    fit = sf.fit("y = a*(1 - exp(-k*t))", OXYGEN)
    ax = fit.plot("profile", names="k", level=0.99)
    assert len(artists(ax, "ends")[0].get_xdata()) == 1
    assert ax.get_title().endswith("to inf")
    assert ax.get_xlim()[1] < 10


def test_a_loaded_fit_draws_what_needs_no_rows(data, tmp_path):
    sf.fit("y ~ x*z + g + C(dose) + flag", data).save(tmp_path / "fit.json")
    fit = sf.load(tmp_path / "fit.json")
    ax = fit.plot("curve", by="g", at={"z": 2})
    x, mean = artists(ax, "mean")[2].get_data()
    assert_allclose(mean, fit.predict({"x": x, "z": 2, "g": "c", "dose": 1, "flag": False}))
    assert not any(artists(each, "points") for each in (ax, *fit.plot(), fit.plot("contour")))
    for kind in ("residuals", "profile"):
        with pytest.raises(sf.SymfitError, match="needs the fitted rows"):
            fit.plot(kind)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"kind": "pie"}, "kind must be one of"),
        ({"kind": "curve", "band": "none"}, "Did you mean 'bands'"),
        ({"x": "X"}, "Did you mean 'x'"),
        ({"x": "x", "by": "x"}, "both x and by"),
        ({"x": "x", "at": {"x": 2}}, "holds 'x' fixed"),
        ({"kind": "contour"}, "two different inputs"),
        ({"response": "y2"}, "response must be one of"),
        ({"extend": -1}, "from 0 up"),
        ({"ax": "left"}, "Matplotlib axes"),
    ],
)
def test_bad_options_are_named(data, options, words):
    with pytest.raises(sf.OptionError, match=words):
        sf.fit("y ~ x + g", data).plot(**options)


def test_too_few_axes_are_refused(data):
    with pytest.raises(sf.OptionError, match="2 panels, but ax has 1"):
        sf.fit("y ~ x + z", data).plot("effects", plt.gca())

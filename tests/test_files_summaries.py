"""Summary rows are refused wherever they stand, and observations that resemble them are fitted."""

import numpy as np
import pytest
from file_forms import ALL_FORMS, TEXT_FORMS, fit_lines, format_rows

import symfit_dsl as sf
from symfit_dsl.data.files import read_content
from symfit_dsl.data.table import Hints

HEADER = "farm,x,y"
FARMS = ["Alder", "Birch", "Cedar", "Elm", "Fir", "Hazel", "Larch", "Oak", "Pine"]
X = np.array([14, 31, 22, 47, 9, 38, 27, 52, 19])
Y = np.array([71.3, 40.8, 58.1, 12.6, 80.9, 25.2, 49.7, 3.4, 61.5])
ROWS = format_rows(FARMS, X, Y)


def summarize(label, statistic, rows=slice(None), digits=2):
    return f"{label},{statistic(X[rows]):.{digits}f},{statistic(Y[rows]):.{digits}f}"


def insert_row(index, row):
    return [*ROWS[:index], row, *ROWS[index:]], index + 2


SUMMARIES = {
    "dated total": insert_row(9, summarize("Total FY25", np.sum)),
    "first total": insert_row(0, summarize("All farms", np.sum)),
    "total sorted among the rows": insert_row(5, summarize("Globe", np.sum)),
    "unlabelled total": insert_row(9, summarize("", np.sum)),
    "total in an unlisted language": insert_row(9, summarize("Jumla", np.sum)),
    "rounded total": insert_row(9, summarize("Jumla", np.sum, digits=0)),
    "total beside a rate": insert_row(9, f"Region,30.5,{Y.sum():.1f}"),
    "total that does not add up": insert_row(9, "Total (all),300,500"),
    "subtotal": insert_row(2, summarize("East total", np.sum, slice(2))),
    "unlabelled subtotal": insert_row(4, summarize("", np.sum, slice(4))),
    "subtotal above its rows": insert_row(5, summarize("West", np.sum, slice(5, None))),
    "group mean": insert_row(4, summarize("Mean", np.mean, slice(4), digits=1)),
    "mean in an unlisted language": insert_row(9, summarize("Wastani", np.mean)),
    "first median": insert_row(0, summarize("Median", np.median)),
    "maximum": insert_row(9, summarize("Max.", np.max)),
    "first minimum": insert_row(0, summarize("Mínimo", np.min)),
    "first total with a suppressed row": insert_row(0, "Total,290,450"),
    "qualified total with a suppressed row": insert_row(9, "Total Wales,290,450"),
    "repeated total": ([*ROWS, *[summarize("Total", np.sum)] * 2], 11),
    "subtotal of one row": (
        [
            ROWS[0],
            summarize("Subtotal", np.sum, slice(1)),
            *ROWS[1:],
            summarize("Subtotal", np.sum, slice(1, None)),
        ],
        3,
    ),
    "coefficient of variation": insert_row(
        9, summarize("%CV", lambda v: 100 * v.std(ddof=1) / v.mean(), digits=1)
    ),
    "standard deviation": insert_row(9, summarize("Std. Dev.", lambda v: v.std(ddof=1))),
    "standard error": insert_row(9, summarize("SEM", lambda v: v.std(ddof=1) / 3)),
    "count": insert_row(9, summarize("N", len)),
}


@pytest.mark.parametrize("form", ALL_FORMS)
@pytest.mark.parametrize(("rows", "line"), SUMMARIES.values(), ids=SUMMARIES)
def test_summary_row_is_refused_with_its_line(tmp_path, rows, line, form):
    with pytest.raises(sf.DataError, match=f"in line {line} of .* Delete all summary rows"):
        fit_lines(tmp_path, [HEADER, *rows], form)


@pytest.mark.parametrize(
    "label", ["Std.Dev.", "St.Dev", "Std.dev", "Std.Err.", "StdErr", "STDEV.S", "StDevP", "S.D."]
)
def test_spelling_of_a_standard_deviation_is_refused(tmp_path, label):
    row = summarize(label, lambda v: v.std(ddof=1), digits=1)
    with pytest.raises(sf.DataError, match=r"line 11 .* the dispersion"):
        fit_lines(tmp_path, [HEADER, *ROWS, row])


@pytest.mark.parametrize("form", TEXT_FORMS)
@pytest.mark.parametrize("stop", [700, 1500], ids=["subtotal", "total"])
def test_unlabelled_sum_far_from_both_ends_is_refused(tmp_path, form, stop):
    x, y = np.random.default_rng(1).uniform(1, 9, (2, 1500)).round(2)
    rows = format_rows(x, y)
    rows.insert(700, f"{x[:stop].sum():.2f},{y[:stop].sum():.2f}")
    with pytest.raises(sf.DataError, match=r"line 704 .* the sum"):
        fit_lines(tmp_path, ["x,y", "", "# start", *rows], form, chunk_bytes=3000)


OBSERVATIONS = {
    "a person called Max": ([*FARMS[:7], "Max", "Pine"], X, Y),
    "a state called SD": ([*FARMS[:8], "SD"], X, Y),
    "an analyte": ([*FARMS[:8], "Total protein"], X, Y),
    "a repeated level": (["Free", "Bound", "Total"] * 3, X, Y),
    "a run of one level": (["Free"] * 4 + ["Total"] * 5, np.sort(X), np.sort(Y)),
    "a last analyte": ([*FARMS[:8], "Total protein"], np.sort(X), np.sort(Y)),
    "a control at the midpoint": (["T1", "T2", "Control", "T3", "T4"], range(5), range(0, 15, 3)),
    "a dilution series": (range(12), 1000 / 2.0 ** np.arange(12), 80 / 2.0 ** np.arange(12)),
    "doubling times": (range(7), [0, 1, 2, 3, 6, 12, 24], [0, 2, 4, 6, 12, 24, 48]),
    "the midpoint of a grid": (range(7), np.linspace(0, 1, 7), np.linspace(1, 4, 7)),
    "a repeated centre": (range(7), [-1, 1, -1.414, 1.414, 0, 0, 0], [3, 7, 2.172, 7.828, 5, 5, 5]),
}


@pytest.mark.parametrize(("labels", "x", "y"), OBSERVATIONS.values(), ids=OBSERVATIONS)
def test_observation_that_resembles_a_summary_is_fitted(tmp_path, labels, x, y):
    fit = fit_lines(tmp_path, [HEADER, *format_rows(labels, x, y)])
    assert fit.n == len(x)
    assert fit.params["x"] == pytest.approx(np.polyfit(x, y, 1)[0])


def test_random_small_integers_are_not_summaries():
    generator = np.random.default_rng(0)
    for row_count in generator.integers(3, 10, 200):
        labels = generator.permutation(["", *FARMS[1:row_count]])
        rows = format_rows(labels, *generator.integers(0, 10, (2, row_count)))
        table = read_content("\n".join([HEADER, *rows]).encode(), Hints(["y", "x"]), "input")
        assert table.height == row_count


DESIGNS = [
    [0, 10, 20, 30, 40, 100],
    [0, 5, 10, 15, 20, 50],
    [1, 2, 3, 4, 5, 15],
    [1, 2, 3, 4, 6, 8, 24],
    [0, 25, 50, 75, 100, 50],
    [10, 20, 40, 80, 10, 80],
    1000 / 2.0 ** np.arange(11),
]


@pytest.mark.parametrize("noise", [0, 0.001, 0.05])
def test_precise_lines_are_not_summaries(noise):
    generator = np.random.default_rng(0)
    random_designs = [generator.uniform(1, 20, size).round(1) for size in [6, 20] * 30]
    for x in [*DESIGNS * 6, *random_designs]:
        y = generator.choice([0.01, 2]) * np.array(x) + generator.normal(0, noise, len(x))
        rows = format_rows(x, y.round(generator.choice([1, 3])))[:: generator.choice([1, -1])]
        table = read_content("\n".join(["x,y", *rows]).encode(), Hints(["y", "x"]), "input")
        assert table.height == len(x)


def test_prediction_accepts_a_mean_but_not_a_total(tmp_path):
    fit, path = sf.fit("y ~ x", {"x": X, "y": Y}), tmp_path / "new.csv"
    path.write_text("case,x\nlow,10\nusual,20\nhigh,45\nMean,25\n")
    assert fit.predict(path) == pytest.approx(np.polyval(np.polyfit(X, Y, 1), [10, 20, 45, 25]))
    path.write_text("case,x\nlow,10\nusual,20\nhigh,45\nTotal,75\n")
    with pytest.raises(sf.DataError, match="'Total' in line 5"):
        fit.predict(path)


@pytest.mark.parametrize("statistic", [np.mean, np.std])
def test_last_row_under_an_unknown_label_is_refused_at_the_precision_of_the_data(
    tmp_path, statistic
):
    values = np.random.default_rng(3).uniform(10, 90, (6, 2)).round(1)
    rows = zip(["Ada", "Bo", "Cem", "Dua", "Eda", "Fer"], *values.T, strict=True)
    rows = [("name", "x", "y"), *rows, ("Sonuç", *statistic(values, axis=0).round(1))]
    (path := tmp_path / "data.csv").write_text(
        "\n".join(",".join(map(str, row)) for row in rows), encoding="utf-8"
    )
    with pytest.raises(sf.DataError, match="Sonuç"):
        sf.fit("y ~ x", path)

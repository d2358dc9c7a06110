"""local() and the exact smoothing spline beside R, statsmodels and SciPy, on simulated data."""

import numpy as np
from scipy.interpolate import make_smoothing_spline
from statsmodels.nonparametric.smoothers_lowess import lowess
from timing import best_time, heading, in_r, row

import symfit_dsl as sf

CHECKED = 100  # rows at which R's direct surface gives the exact answer
SECONDS = 0.7


def simulated(rows):
    rng = np.random.default_rng(rows)
    x, z = rng.uniform(size=(2, rows))
    return {"x": x, "z": z, "y": np.sin(8 * x) + z**2 + rng.normal(0, 0.3, rows)}


def in_sd(ours, theirs, exact):
    errors = (np.abs(each[:CHECKED] - exact).max() / exact.std() for each in (ours, theirs))
    return "from direct loess, {:.0e} sd against {:.0e}".format(*errors)


def local(rows, inputs="x", span=0.75, degree=2):
    data, options = simulated(rows), f"span={span}, degree={degree}"
    formula, work = f"y ~ local({inputs}, {options})", f"local({inputs}, {options}), {rows:,} rows"
    call = f'loess(y ~ {inputs.replace(",", "+")}, d, {options}, statistics="none")'
    direct = f'{{m$pars$surface <- "direct"; predict(m, d[1:{CHECKED}, ])}}'
    _, exact = in_r("", f"{{m <- {call}; {direct}}}", data, 1, 0)
    ours, fitted = best_time(lambda: sf.fit(formula, data).fitted, SECONDS)
    theirs, found = in_r("", f"fitted({call})", data, seconds=SECONDS)
    row(work, "loess", theirs, ours, 2, in_sd(fitted, found, exact))
    if rows <= 2000:
        theirs, found = in_r("", f'fitted({call[:-1]}, surface="direct"))', data, seconds=SECONDS)
        row(work, "loess, direct", theirs, ours, 2, in_sd(fitted, found, exact))
    if (inputs, degree) == ("x", 1):
        peer = {"frac": span, "it": 0, "delta": 0.01, "return_sorted": False}
        theirs, found = best_time(lambda: lowess(data["y"], data["x"], **peer), SECONDS)
        row(work, "lowess", theirs, ours, 2, in_sd(fitted, found, exact))


def bands(rows):
    data = simulated(rows)
    ours, (low, high) = best_time(lambda: sf.fit("y ~ local(x)", data).interval(data), SECONDS)
    call = "{p <- predict(loess(y ~ x, d), d, se=TRUE); qt(0.975, p$df) * p$se.fit}"
    theirs, reach = in_r("", call, data, seconds=SECONDS)
    gap = f"widths {np.abs((high - low) / 2 / reach - 1).max():.0e}"
    row(f"local(x) with its band, {rows:,} rows", "loess", theirs, ours, 2, gap)


def spline(rows, with_scipy=True):
    data, work = simulated(rows), f"Smoothing spline by GCV, {rows:,} rows"
    truth, order = np.sin(8 * data["x"]) + 1 / 3, data["x"].argsort()
    formula = 'y ~ smooth(x, knots="all")'
    ours, fitted = best_time(lambda: sf.fit(formula, data, method="gcv").fitted, SECONDS)

    def errors(found):
        return f"error {np.std(fitted - truth):.4f} against {np.std(found - truth):.4f}"

    call = "predict(smooth.spline(d$x, d$y, all.knots=TRUE), d$x)$y"
    theirs, found = in_r("", call, data, seconds=SECONDS)
    row(work, "smooth.spline", theirs, ours, 2, errors(found))
    if with_scipy:
        x, y = data["x"][order], data["y"][order]
        theirs, found = best_time(lambda: make_smoothing_spline(x, y)(data["x"]), SECONDS)
        row(work, "make_smoothing_spline", theirs, ours, 2, errors(found))


if __name__ == "__main__":
    heading()
    local(100_000)
    local(100_000, degree=1)
    local(100_000, span=0.1)
    local(100_000, "x, z")
    local(100_000, "x, z", span=0.1)
    for size in (200, 2000):
        local(size)
        local(size, "x, z")
        bands(size)
        spline(size)
    spline(100_000, with_scipy=False)

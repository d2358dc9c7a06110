"""Nonlinear fits, beside SciPy's curve_fit and lmfit."""

import subprocess
import sys

import lmfit
import numpy as np
import pandas as pd
from scipy.optimize import curve_fit
from timing import alone, heading, race

import symfit_dsl as sf

DECAY = "y = a*exp(-k*x) + c"
PEAKS = "y = a*exp(-k*x) + h1*exp(-((x - m1)/w1)^2) + h2*exp(-((x - m2)/w2)^2)"


def decay(x, a, k, c):
    return a * np.exp(-k * x) + c


def decay_jacobian(x, a, k, c):
    e = np.exp(-k * x)
    return np.column_stack([e, -a * x * e, np.ones_like(x)])


def peaks(x, a, k, h1, m1, w1, h2, m2, w2):
    return (
        a * np.exp(-k * x)
        + h1 * np.exp(-(((x - m1) / w1) ** 2))
        + h2 * np.exp(-(((x - m2) / w2) ** 2))
    )


def peaks_jacobian(x, a, k, h1, m1, w1, h2, m2, w2):
    e = np.exp(-k * x)
    columns = [e, -a * x * e]
    for h, m, w in ((h1, m1, w1), (h2, m2, w2)):
        u = (x - m) / w
        bell = np.exp(-u * u)
        slope = 2 * h / w * u * bell
        columns += [bell, slope, slope * u]
    return np.column_stack(columns)


def simulate(function, truth, rows):
    random = np.random.default_rng(rows)
    x = random.uniform(0, 10, rows)
    return {"x": x, "y": function(x, *truth) + random.normal(0, 0.05, rows)}


def their_fit(function, jacobian, x, y, start):
    params, cov = curve_fit(function, x, y, list(start.values()), jac=jacobian)
    return params, np.sqrt(cov.diagonal())


def our_fit(formula, data, start):
    fit = sf.fit(formula, data, start=start)
    return fit.params, fit.stderr


def many_rows():
    first = {"a": 2, "k": 1, "c": 0.5}
    second = {"a": 2, "k": 0.4, "h1": 1.5, "m1": 3.2, "w1": 0.8, "h2": 1.5, "m2": 6.7, "w2": 1}
    for formula, function, jacobian, truth, start in [
        (DECAY, decay, decay_jacobian, (3, 0.5, 1), first),
        (PEAKS, peaks, peaks_jacobian, (3, 0.5, 2, 3, 0.6, 1, 7, 1.2), second),
    ]:
        data = simulate(function, truth, 1_000_000)
        race(
            f"1e6 rows, {len(start)} parameters",
            "curve_fit, with Jacobian",
            lambda job=(function, jacobian, data["x"], data["y"], start): their_fit(*job),
            lambda job=(formula, data, start): our_fit(*job),
            8,
        )


def few_rows():
    data, start, model = (
        simulate(decay, (3, 0.5, 1), 100),
        {"a": 2, "k": 1, "c": 0.5},
        lmfit.Model(decay),
    )

    def theirs():
        params = model.fit(data["y"], x=data["x"], **start).params.values()
        return [each.value for each in params], [each.stderr for each in params]

    race("100 rows, repeated, with errors", "lmfit", theirs, lambda: our_fit(DECAY, data, start), 5)


def grouped(count, rate=None):
    random = np.random.default_rng(count)
    sizes = random.integers(20, 31, count)
    group = np.repeat(np.arange(count), sizes)
    a, k, c = random.uniform([[2], [0.3], [0]], [[4], [1], [2]], (3, count))[:, group]
    x = random.uniform(0, 10, len(group))
    x[np.cumsum(sizes) - sizes], x[np.cumsum(sizes) - sizes + 1] = 0.0, 1.0
    y = decay(x, a, rate or k, c) + random.normal(0, 0.05, len(x))
    return pd.DataFrame({"g": group, "x": x, "y": y}), np.cumsum(sizes)[:-1]


def many_groups():
    (data, edges), start = grouped(10_000), {"a": 3, "k": 0.6, "c": 1}
    pieces = list(
        zip(np.split(data.x.to_numpy(), edges), np.split(data.y.to_numpy(), edges), strict=True)
    )

    def theirs():
        return np.array([their_fit(decay, None, x, y, start) for x, y in pieces]).reshape(-1, 6).T

    def ours(**options):
        groups = sf.fit_groups(DECAY, data, by="g", **options)
        return [*groups.params.values(), *groups.stderr.values()]

    race("10,000 groups of about 25 rows", "curve_fit loop", theirs, lambda: ours(start=start), 30)
    race("The same, and we have no starts", "curve_fit loop", theirs, ours, 1)


def fresh_process():
    data = (
        "import numpy as np; x = np.linspace(0, 10, 100); y = 3*np.exp(-x/2) + 1 + np.sin(9*x)/20"
    )
    theirs = (
        "import lmfit; f = lambda x, a, k, c: "
        "a*np.exp(-k*x) + c; r = lmfit.Model(f).fit(y, x=x, a=2, k=1, c=0.5).best_values"
    )
    ours = (
        f"import symfit_dsl as sf; r = sf.fit({DECAY!r}, dict(x=x, y=y), start=dict(a=2, k=1, "
        "c=0.5)).params"
    )

    def run(code):
        return subprocess.check_output(
            [sys.executable, "-c", f"{data}; {code}; print(*r.values())"]
        ).split()

    race(
        "Fresh process: import and first fit",
        "lmfit",
        lambda: run(theirs),
        lambda: run(ours),
        1.2,
        " ",
    )


def shared_parameters():
    formula = f"{DECAY}; a ~ 0 + C(g); c ~ 0 + C(g)"
    for count in (500, 2000, 8000):
        data = grouped(count, rate=0.5)[0]
        assert abs(sf.fit(formula, data).params["k"] - 0.5) < 0.01
        work = f"{count:,} groups, with one shared and two own parameters"
        alone(work, lambda data=data: sf.fit(formula, data).stderr, "linear")


def main():
    heading()
    for job in (many_rows, few_rows, many_groups, fresh_process, shared_parameters):
        job()


if __name__ == "__main__":
    main()

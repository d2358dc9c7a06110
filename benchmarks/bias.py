"""A seeded simulation of each bias correction, and its time as the rows grow.

    python benchmarks/bias.py [simulation] [accuracy] [timing]

Each case fits many simulated data sets whose truth is known. A bias is the mean error over them,
as a percentage of the truth, and "±" is one standard error of that mean.
"""

import math
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from timing import best_time, shown

import symfit_dsl as sf

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(12)
WEIGHTS /= WEIGHTS.sum()


class Case(NamedTuple):
    """`trial(rng)` gives the plain estimate, the corrected one, and a 95% interval's two ends."""

    name: str
    truth: float
    trial: Callable
    repeats: int = 2000


def new_inputs(name, formula, curve, span, at, noise, scatter):
    """Fit on exact inputs, then average the predictions over the noise of a new one, by quadrature.

    The interval is for the curve at the true input.
    """
    x, read = np.linspace(*span, 200), {"x": at + noise * NODES}

    def trial(rng):
        fit = sf.fit(formula, {"x": x, "y": rng.normal(curve(x), scatter)}, noise={"x": 0})
        plain = fit.predict(read, outside="allow")
        corrected = fit.predict(read, outside="allow", noise={"x": noise})
        return WEIGHTS @ plain, WEIGHTS @ corrected, *np.ravel(fit.interval({"x": [at]}))

    return Case(f"{name} at x = {at}, noise {noise}", curve(at), trial, 1000)


def fitted_inputs(name, formula, curve, span, coefficient, truth, noise, scatter, rows, repeats):
    true = np.linspace(*span, rows)

    def trial(rng):
        data = {"x": rng.normal(true, noise), "y": rng.normal(curve(true), scatter)}
        plain, fit = sf.fit(formula, data), sf.fit(formula, data, noise={"x": noise})
        return plain.params[coefficient], fit.params[coefficient], *fit.confint()[coefficient]

    return Case(f"{name}, noise {noise}, {rows} rows", truth, trial, repeats)


def estimates(name, formula, curve, x, truths, coefficient, scatter):
    """Each draw of errors is used with both signs, which cancels most of the simulation error."""

    def one(errors):
        fit = sf.fit(formula, {"x": x, "y": curve(x) + errors}, start=truths)
        debiased = fit.debiased()
        return (
            fit.params[coefficient],
            debiased.params[coefficient],
            *debiased.confint()[coefficient],
        )

    def trial(rng):
        errors = rng.normal(0, scatter, len(x))
        return one(errors), one(-errors)

    return Case(f"{name}, scatter {scatter}, {len(x)} rows", truths[coefficient], trial, 1000)


def transformed(name, left, inverse, line, errors):
    """The truth is the mean of the response at x = 0.5, over four million errors."""
    x, new = np.linspace(0, 1, 200), {"x": [0.5]}
    truth = inverse(line(0.5) + errors(np.random.default_rng(0), 4_000_000)).mean()

    def trial(rng):
        fit = sf.fit(f"{left} ~ x", {"x": x, "y": inverse(line(x) + errors(rng, len(x)))})
        found = fit.predict(new, back="median"), fit.predict(new, back="mean")
        return np.ravel([*found, *fit.interval(new, back="mean")])

    return Case(f"`{left}`, {name}", truth, trial)


def normal(spread):
    return lambda rng, size: rng.normal(0, spread, size)


def skewed(spread):
    return lambda rng, size: spread * (rng.gamma(4, 0.5, size) - 2)


def circle(x):
    return math.pi * x**2 / 4


def decay(x):
    return 10 * np.exp(-0.5 * x)


def saturation(x):
    return 10 * x / (2 + x)


def peak(x):
    return np.exp(-(x**2) / 2)


def sigmoid(x):
    return 10 * expit(2 * x)


def line(x):
    return 1 + 2 * x


def parabola(x):
    return 1 + x + x**2


DECAY, SATURATION, WAVE = "y = a*exp(-k*x)", "y = V*x/(K + x)", "y = a*sin(w*x)"
PEAK, SIGMOID = "y = a*exp(-b*(x - m)^2)", "y = top*expit(k*(x - m))"

ACCURACY_REPEATS = 400
ACCURACY_CASES = [
    (
        "Sigmoid's rate",
        SIGMOID,
        sigmoid,
        (-5, 5),
        {"top": 10, "k": 2, "m": 0},
        "k",
        0.5,
        0.2,
        (40, 200),
    ),
    ("Decay's rate", DECAY, decay, (0, 6), {"a": 10, "k": 0.5}, "k", 0.3, 0.2, (15, 200)),
    ("Wave's height", WAVE, np.sin, (0, 12), {"a": 1, "w": 1}, "a", 0.3, 0.1, (15, 200)),
    ("Peak's height", PEAK, peak, (-4, 4), {"a": 1, "b": 0.5, "m": 0}, "a", 0.3, 0.03, (25, 200)),
    (
        "Saturation's K",
        SATURATION,
        saturation,
        (1, 12),
        {"V": 10, "K": 2},
        "K",
        0.4,
        0.1,
        (15, 200),
    ),
]


def cases():
    yield (
        "Noise in new inputs",
        [
            new_inputs("Circle's area", "y ~ 0 + x^2", circle, (1, 3), 2, 0.2, 0.05),
            new_inputs("Sine", "y ~ sin(x)", np.sin, (0, 6), 1.5, 0.5, 0.05),
            new_inputs("Logarithm", "y ~ log(x)", np.log, (0.5, 4), 2, 0.2, 0.01),
        ],
    )
    yield (
        "Noise in the fitted inputs",
        [
            fitted_inputs("Line's slope", "y ~ x", line, (-2, 2), "x", 2, 0.4, 0.3, 200, 2000),
            fitted_inputs(
                "Parabola's x^2", "y ~ poly(x,2)", parabola, (-2, 2), "x^2", 1, 0.2, 0.3, 500, 2000
            ),
            fitted_inputs("Decay's rate", DECAY, decay, (0, 6), "k", 0.5, 0.1, 0.2, 100, 500),
            fitted_inputs("Decay's rate", DECAY, decay, (0, 6), "k", 0.5, 0.3, 0.2, 100, 500),
            fitted_inputs(
                "Sine term", "y ~ sin(x)", np.sin, (0, 12), "sin(x)", 1, 0.3, 0.1, 200, 1000
            ),
            fitted_inputs("Wave's height", WAVE, np.sin, (0, 12), "a", 1, 0.1, 0.1, 100, 500),
            fitted_inputs("Wave's height", WAVE, np.sin, (0, 12), "a", 1, 0.3, 0.1, 100, 500),
            fitted_inputs("Wave's height", WAVE, np.sin, (0, 12), "a", 1, 0.3, 0.1, 20, 300),
            fitted_inputs("Wave's height", WAVE, np.sin, (0, 12), "a", 1, 0.5, 0.1, 200, 200),
            fitted_inputs("Peak's height", PEAK, peak, (-4, 4), "a", 1, 0.3, 0.03, 300, 300),
            fitted_inputs("Sigmoid's rate", SIGMOID, sigmoid, (-5, 5), "k", 2, 0.25, 0.2, 500, 300),
            fitted_inputs("Sigmoid's rate", SIGMOID, sigmoid, (-5, 5), "k", 2, 0.5, 0.2, 200, 200),
            fitted_inputs("Sigmoid's rate", SIGMOID, sigmoid, (-5, 5), "k", 2, 0.5, 0.2, 1000, 100),
        ],
    )
    doses, times = np.repeat([0.5, 1, 2, 4, 8, 16], 2), np.linspace(0, 6, 12)
    yield (
        "Bias of the estimates",
        [
            estimates("Saturation's K", SATURATION, saturation, doses, {"V": 10, "K": 2}, "K", 0.5),
            estimates("Decay's rate", DECAY, decay, times, {"a": 10, "k": 0.5}, "k", 0.7),
        ],
    )
    yield (
        "Transformed responses",
        [
            transformed("normal errors of 0.5", "log(y)", np.exp, line, normal(0.5)),
            transformed("skewed errors of 0.4", "log(y)", np.exp, line, skewed(0.4)),
            transformed("skewed errors of 0.4", "sqrt(y)", np.square, line, skewed(0.4)),
            transformed("skewed errors of 0.3", "I(1/y)", np.reciprocal, line, skewed(0.3)),
            transformed("normal errors of 0.8", "logit(y)", expit, line, normal(0.8)),
        ],
    )


def report(case):
    rng = np.random.default_rng(1)
    found = np.reshape([case.trial(rng) for _ in range(case.repeats)], (case.repeats, -1, 4))
    errors = 100 * (found[..., :2].mean(axis=1) / case.truth - 1)
    bias, error = errors.mean(axis=0), errors.std(axis=0, ddof=1) / math.sqrt(case.repeats)
    covered = 100 * ((found[..., 2] <= case.truth) & (case.truth <= found[..., 3])).mean(axis=1)
    misses = {
        "bias": abs(bias[1]) > max(abs(bias[0]) / 10, 2 * error[1]),
        "coverage": not 93 <= covered.mean() <= 97,
    }
    missed = " and ".join(name for name, miss in misses.items() if miss)
    cells = [
        case.name,
        f"{found[..., 0].size:,}",
        *(f"{b:+.3f} ± {e:.3f}" for b, e in zip(bias, error, strict=True)),
        f"{covered.mean():.1f} ± {covered.std() / math.sqrt(case.repeats):.1f}",
        f"misses {missed}" if missed else "met",
    ]
    print("| " + " | ".join(cells) + " |", flush=True)


def simulation():
    print("Target: a bias 10 times smaller or within two errors of 0, and coverage of 93 to 97%.")
    for title, group in cases():
        print(f"\n### {title}\n")
        print("| Case | Data sets | Bias before, % | Bias after, % | Coverage, % | Target |")
        print("|---|---|---|---|---|---|")
        for case in group:
            report(case)


def report_accuracy(name, formula, curve, span, truths, coefficient, noise, scatter, row_count):
    """Print the bias, RMSE and coverage of one coefficient, without and with `noise=`."""
    rng, true_inputs = np.random.default_rng(1), np.linspace(*span, row_count)
    truth, results, flagged_count = truths[coefficient], [], 0
    for _ in range(ACCURACY_REPEATS):
        data = {"x": rng.normal(true_inputs, noise), "y": rng.normal(curve(true_inputs), scatter)}
        try:
            fits = [sf.fit(formula, data, start=truths, noise={"x": sd}) for sd in (0, noise)]
        except sf.SymfitError:
            continue
        results.append([(fit.params[coefficient], *fit.confint()[coefficient]) for fit in fits])
        flagged_count += any(each.code == "uncertain_correction" for each in fits[1].check())
    estimate, low, high = np.transpose(results)
    errors = 100 * (estimate / truth - 1)
    cells = [
        f"{name}, noise {noise}, {row_count} rows",
        "{:+.1f} → {:+.1f}".format(*errors.mean(axis=1)),
        "{:.1f} → {:.1f}".format(*np.sqrt(np.square(errors).mean(axis=1))),
        "{:.0f} → {:.0f}".format(*100 * ((low <= truth) & (truth <= high)).mean(axis=1)),
        f"{100 * flagged_count / ACCURACY_REPEATS:.0f}",
        f"{100 * (1 - len(results) / ACCURACY_REPEATS):.0f}",
    ]
    print("| " + " | ".join(cells) + " |", flush=True)


def accuracy():
    print("\n### Few and many noisy rows\n")
    print("| Case | Bias, % | RMSE, % | Coverage, % | Flagged, % | Refused, % |")
    print("|---|---|---|---|---|---|")
    for *case, row_counts in ACCURACY_CASES:
        for row_count in row_counts:
            report_accuracy(*case, row_count)


def corrections(rows):
    """Results that a fit remembers are timed with the fit itself."""
    rng = np.random.default_rng(1)
    true = rng.uniform(0, 6, rows)
    data = {"x": rng.normal(true, 0.1), "y": decay(true) + 2 + rng.normal(0, 0.2, rows)}
    formula, start, noise = f"{DECAY} + c", {"a": 10, "k": 0.5, "c": 2}, {"x": 0.1}
    fit = sf.fit(formula, data, start=start, noise={"x": 0})
    return {
        "`predict(noise=)`": lambda: fit.predict(data, noise=noise),
        "`fit(noise=)`, cubic": lambda: sf.fit("y ~ poly(x,3)", data, noise=noise),
        "`fit(noise=)`, decay": lambda: sf.fit(formula, data, start=start, noise=noise),
        "`parameter_bias()`": fit.parameter_bias,
        "`curvature()`": fit.curvature,
        '`fit`, then `predict(back="mean")`': lambda: sf.fit("log(y) ~ x", data).predict(
            data, back="mean"
        ),
        "`fit`, then `check()`": lambda: sf.fit("y ~ poly(x,3)", data).check(),
    }


def timing():
    print("\n### Time\n")
    print("| Call | 1e4 rows | 1e5 rows | 1e6 rows | 1e6 over 1e5 |")
    print("|---|---|---|---|---|")
    by_size = [corrections(rows) for rows in (10_000, 100_000, 1_000_000)]
    for name in by_size[0]:
        times = [best_time(calls[name], seconds=0.1)[0] for calls in by_size]
        cells = [name, *map(shown, times), f"{times[2] / times[1]:.1f}x"]
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    for part in (simulation, accuracy, timing):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()

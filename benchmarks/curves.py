"""Simulated curve-fitting problems, each with random parameters, units and noise."""

from typing import NamedTuple

import numpy as np

import symfit_dsl as sf


class Curve(NamedTuple):
    field: str
    formula: str
    x: np.ndarray
    ranges: dict[str, tuple[float, float]]
    units: dict[str, tuple[int, int]]  # each parameter's powers of the units of x and y


X, Y, PER_X, NONE = (1, 0), (0, 1), (-1, 0), (0, 0)
TIMES = np.linspace(0, 10, 40)
DOSES = np.repeat([0, *np.geomspace(0.01, 100, 9)], 3)
CHANNELS = np.linspace(400, 700, 400)
YEARS = np.arange(1950.0, 2021)
SIGNAL = np.linspace(0, 20, 300)


def curve(field, formula, x, **parameters):
    ranges = {name: each[:2] for name, each in parameters.items()}
    return Curve(field, formula, x, ranges, {name: each[2] for name, each in parameters.items()})


def peaks(name, shape, count):
    formula = "y = c + " + " + ".join(shape.replace("#", str(i)) for i in range(count))
    parameters = {"c": (0, 2, Y)}
    for i, centre in enumerate(np.linspace(400, 700, count + 2)[1:-1]):
        parameters |= {f"a{i}": (2, 10, Y), f"m{i}": (centre - 15, centre + 15, X)}
        parameters |= {f"w{i}": (3, 14, X)}
    return name, curve("spectra", formula, CHANNELS, **parameters)


GAUSS, LORENTZ = "a#*exp(-(x - m#)^2/(2*w#^2))", "a#/(1 + ((x - m#)/w#)^2)"

CURVES = dict(
    [
        (
            "decay",
            curve(
                "kinetics",
                "y = a*exp(-k*x) + c",
                TIMES,
                a=(2, 9, Y),
                k=(0.2, 2, PER_X),
                c=(-1, 3, Y),
            ),
        ),
        (
            "two decays",
            curve(
                "kinetics",
                "y = a*exp(-k*x) + b*exp(-m*x)",
                TIMES,
                a=(4, 9, Y),
                k=(1.5, 3, PER_X),
                b=(2, 5, Y),
                m=(0.05, 0.3, PER_X),
            ),
        ),
        (
            "stretched decay",
            curve(
                "kinetics",
                "y = a*exp(-(x/tau)^b)",
                TIMES,
                a=(2, 9, Y),
                tau=(1, 5, X),
                b=(0.4, 3, NONE),
            ),
        ),
        (
            "absorption",
            curve(
                "kinetics",
                "y = D*ka/(ka - ke)*(exp(-ke*x) - exp(-ka*x))",
                TIMES,
                D=(2, 9, Y),
                ka=(1, 3, PER_X),
                ke=(0.1, 0.5, PER_X),
            ),
        ),
        (
            "substrate inhibition",
            curve(
                "kinetics",
                "y = V*x/(K + x + x^2/Ki)",
                DOSES,
                V=(2, 9, Y),
                K=(0.2, 2, X),
                Ki=(10, 50, X),
            ),
        ),
        (
            "Arrhenius",
            curve(
                "kinetics",
                "y = A*exp(-E/x)",
                np.linspace(290, 380, 25),
                A=(1e6, 1e9, Y),
                E=(3000, 9000, X),
            ),
        ),
        (
            "lagged onset",
            curve(
                "kinetics",
                "y = a*(1 - exp(-k*max(x - t0, 0)))",
                TIMES,
                a=(2, 9, Y),
                k=(0.3, 1.5, PER_X),
                t0=(1, 4, X),
            ),
        ),
        (
            "Hill",
            curve(
                "dose-response",
                "y = lo + (hi - lo)*x^h/(e50^h + x^h)",
                DOSES,
                lo=(0, 2, Y),
                hi=(6, 9, Y),
                h=(0.7, 3, NONE),
                e50=(0.2, 8, X),
            ),
        ),
        (
            "log-logistic",
            curve(
                "dose-response",
                "y = lo + (hi - lo)/(1 + exp(b*(log(x) - log(e50))))",
                DOSES,
                lo=(0, 2, Y),
                hi=(6, 9, Y),
                b=(0.7, 3, NONE),
                e50=(0.2, 8, X),
            ),
        ),
        (
            "five parameters",
            curve(
                "dose-response",
                "y = lo + (hi - lo)/(1 + (x/c)^b)^g",
                DOSES,
                lo=(0, 2, Y),
                hi=(6, 9, Y),
                c=(0.3, 3, X),
                b=(1, 2, NONE),
                g=(0.4, 1.2, NONE),
            ),
        ),
        (
            "two sites",
            curve(
                "dose-response",
                "y = a*x/(K1 + x) + b*x/(K2 + x)",
                DOSES,
                a=(3, 6, Y),
                K1=(0.03, 0.2, X),
                b=(3, 6, Y),
                K2=(5, 20, X),
            ),
        ),
        (
            "hormesis",
            curve(
                "dose-response",
                "y = (d + f*x)/(1 + (x/e50)^b)",
                DOSES,
                d=(2, 5, Y),
                f=(1, 3, (-1, 1)),
                e50=(1, 4, X),
                b=(1.6, 3, NONE),
            ),
        ),
        peaks("one peak", GAUSS, 1),
        peaks("three Gaussians", GAUSS, 3),
        peaks("three Lorentzians", LORENTZ, 3),
        peaks("five Gaussians", GAUSS, 5),
        (
            "narrow line",
            curve(
                "spectra",
                "y = b0 + b1*x + a*exp(-((x - m)/w)^2)",
                np.linspace(400, 700, 3000),
                b0=(0, 2, Y),
                b1=(0, 0.01, (-1, 1)),
                a=(2, 5, Y),
                m=(420, 680, X),
                w=(0.3, 1, X),
            ),
        ),
        (
            "Planck",
            curve(
                "spectra",
                "y = a/(x^5*(exp(b/x) - 1))",
                np.linspace(0.3, 3, 60),
                a=(2, 9, (5, 1)),
                b=(2, 6, X),
            ),
        ),
        (
            "sine",
            curve(
                "oscillations",
                "y = c + a*sin(w*x + p)",
                SIGNAL,
                c=(0, 5, Y),
                a=(1, 3, Y),
                w=(0.5, 25, PER_X),
                p=(-3, 3, NONE),
            ),
        ),
        (
            "damped",
            curve(
                "oscillations",
                "y = a*exp(-x/tau)*cos(2*pi*x/T + p)",
                SIGNAL,
                a=(1, 3, Y),
                tau=(3, 15, X),
                T=(0.4, 5, X),
                p=(-3, 3, NONE),
            ),
        ),
        (
            "two tones",
            curve(
                "oscillations",
                "y = a*sin(u*x + p) + b*sin(v*x + q)",
                SIGNAL,
                a=(2, 3, Y),
                u=(1, 6, PER_X),
                p=(-3, 3, NONE),
                b=(0.5, 2, Y),
                v=(7, 20, PER_X),
                q=(-3, 3, NONE),
            ),
        ),
        (
            "cycle on a trend",
            curve(
                "oscillations",
                "y = b0 + b1*x + a*sin(2*pi*(x - x0)/P)",
                YEARS,
                b0=(0, 2, Y),
                b1=(0.05, 0.2, (-1, 1)),
                a=(1, 3, Y),
                x0=(1950, 1960, X),
                P=(5, 25, X),
            ),
        ),
        (
            "resonance",
            curve(
                "oscillations",
                "y = a/sqrt((w0^2 - x^2)^2 + (g*x)^2)",
                SIGNAL,
                a=(20, 90, (2, 1)),
                w0=(4, 16, X),
                g=(0.3, 2, X),
            ),
        ),
        (
            "logistic",
            curve(
                "growth",
                "y = K/(1 + exp(-r*(x - m)))",
                YEARS,
                K=(2, 9, Y),
                r=(0.08, 0.5, PER_X),
                m=(1970, 2000, X),
            ),
        ),
        (
            "Gompertz",
            curve(
                "growth",
                "y = A*exp(-b*exp(-k*x))",
                TIMES,
                A=(2, 9, Y),
                b=(3, 30, NONE),
                k=(0.5, 1.5, PER_X),
            ),
        ),
        (
            "Richards",
            curve(
                "growth",
                "y = A/(1 + v*exp(-k*(x - m)))^(1/v)",
                TIMES,
                A=(2, 9, Y),
                v=(0.4, 3, NONE),
                k=(1, 2, PER_X),
                m=(3, 6, X),
            ),
        ),
        (
            "von Bertalanffy",
            curve(
                "growth",
                "y = L*(1 - exp(-k*(x - t0)))^3",
                TIMES,
                L=(2, 9, Y),
                k=(0.2, 0.6, PER_X),
                t0=(-1.5, -0.2, X),
            ),
        ),
        (
            "two waves",
            curve(
                "growth",
                "y = a*expit((x - m)/s) + b*expit((x - n)/u)",
                YEARS,
                a=(2, 9, Y),
                m=(1962, 1975, X),
                s=(1, 4, X),
                b=(2, 9, Y),
                n=(1995, 2008, X),
                u=(1, 4, X),
            ),
        ),
        (
            "power law",
            curve(
                "growth",
                "y = a*(x/x1)^b + c; x1 = 1",
                np.geomspace(1, 500, 30),
                a=(2, 9, Y),
                b=(0.3, 2.5, NONE),
                c=(0, 5, Y),
            ),
        ),
        (
            "broken line",
            curve(
                "growth",
                "y = a + b*x + c*max(x - m, 0)",
                TIMES,
                a=(0, 5, Y),
                b=(0, 1, (-1, 1)),
                c=(1, 3, (-1, 1)),
                m=(2, 8, X),
            ),
        ),
    ]
)


def simulate(name, seed):
    """The formula, a table and the true parameters, with units up to a million times changed."""
    _, formula, x, ranges, units = CURVES[name]
    random = np.random.default_rng([seed, list(CURVES).index(name)])
    x_unit, y_unit = 10.0 ** random.integers(-6, 7, 2)
    truth = {
        parameter: random.uniform(*ends)
        * x_unit ** units[parameter][0]
        * y_unit ** units[parameter][1]
        for parameter, ends in ranges.items()
    }
    formula = formula.replace("x1 = 1", f"x1 = {x_unit:g}")
    data = {"x": x * x_unit, "y": x}
    exact = sf.model(formula, data).evaluate(data, truth)
    data["y"] = exact + random.normal(0, exact.std() * random.choice([0.003, 0.02, 0.06]), len(x))
    return formula, data, truth

"""One fit of each kind, on simulated data. Run this file to add those that tests/saved lacks.

A file there stands for what a release wrote, so it is never written again.
"""

import json
from pathlib import Path

import numpy as np

import symfit_dsl as sf

FOLDER = Path(__file__).parent / "saved" / "3"
DECAY = "y = a*exp(-k*x) + c"

KINDS = {
    "polynomial": ("y ~ poly(year, 5) + x*z", {}),
    "bases": ("y ~ spline(x) + ns(z, 3) + poly(year, 2, raw=False) + fourier(w, 1, period=3)", {}),
    "pieces": ("y ~ piecewise(x, knots=2) + step(z, knots=[0.5]) + scale(w) + offset(z)", {}),
    "factors": ('y ~ g*x + C(dose, coding="poly") + on + I(g == "b"):z', {}),
    "many_levels": ("y ~ x + C(unit)", {}),
    "dates_and_lags": ("y ~ day + lag(x, 1, by=g)", {}),
    "dot": ("y ~ . - unit - day - year", {"weights": "w"}),
    "dropped": ("y ~ I(2*x) + poly(x, 2) + z", {"aliased": "drop"}),
    "responses": ("[y, z] ~ x + g", {"cov": "HC3"}),
    "transformed": ("log(y) ~ x + g", {}),
    "equation": (f"{DECAY}; k = log(2)/half", {"sigma": "0.05*w"}),
    "modelled": (f"{DECAY}; a ~ g; k ~ z", {}),
    "at_bound": (f"{DECAY}; c > 1.2", {}),
    "two_equations": (f"{DECAY}; u = b*(1 - exp(-k*x))", {}),
    "robust": (DECAY, {"loss": "tukey"}),
    "moments": ("y ~ poly(x, 2)", {"noise": {"x": 0.1}}),
    "orthogonal": (DECAY, {"noise": {"x": 0.02}}),
    "smooths": ("y ~ z + smooth(x, k=5, by=on) + smooth(z, k=5) + smooth(w, k=5, cyclic=True)", {}),
    "tensor": ("y ~ smooth(x, k=5) + smooth(x, z, k=3)", {"method": "gcv"}),
    "smooth_parameter": ("y = a*exp(-k*x) + c; c ~ smooth(z, k=5)", {}),
    "network": ("y ~ net(x, z, units=2) + g", {}),
    "radial": ("y ~ rbf(x, centers=4) + rbf(z, w, centers=3)", {}),
    "local": ("y ~ local(x, span=0.5) + z", {}),
    "local_surface": ('y ~ local(x, z, kernel="gaussian")', {}),
    "exact_spline": ('y ~ smooth(x, knots="all")', {}),
    "tuned": ('y ~ poly(x, "cv")', {}),
    "lagged": ("y ~ lag(y, 1) + lag(y, 3)", {}),
    "ridge": ("y ~ poly(x, 3) + g", {"method": sf.Ridge()}),
    "lasso": ("y ~ poly(x, 3) + z + w", {"method": sf.Lasso(0.01)}),
    "pcr": ("y ~ x + z + w", {"method": sf.PCR(2)}),
    "pls": ("[y, u] ~ x + z + w", {"method": sf.PLS(2)}),
    "curved_pls": ("y ~ x + z + w", {"method": sf.PLS(1, inner="poly(t,2)")}),
    "searched": ("y ~ x + z", {"exponents": (0.5, 1)}),
    "gmdh": ("y ~ x + z + w", {"method": "gmdh"}),
}

# Formulas that a release fitted and saved in format 2, and that are now refused or read otherwise.
REDEFINED = {
    "parameter_named_pi": "y = π*exp(-k*x) + c",
    "parameter_like_a_product": "y = a*x^2 + bx",
    "cbind_of_a_difference": "cbind(y, u - y) ~ x",
    "list_without_commas": "y ~ rbf(x, centers=[3 -1])",
    "k_for_each_input": "y ~ s(x, z, k=4)",
}


def table():
    """By arithmetic alone, since a generator's stream may change between releases of NumPy."""
    i = np.arange(240)
    x, z, w, first, second = (i**2 * root**0.5 % 1 for root in (2, 3, 5, 7, 11))
    x, g = 0.2 + 5 * x, np.array(["a", "b", "c"])[i % 3]
    return {
        "x": x,
        "z": z,
        "w": 1 + w,
        "g": g,
        "on": i % 5 < 2,
        "dose": np.array([1.0, 2.5, 4, 8])[i % 4],
        "unit": i % 120,
        "year": 1990 + i / 8,
        "day": np.datetime64("2024-02-01") + i.astype("timedelta64[D]"),
        "u": 2 * (1 - np.exp(-0.6 * x)) + 0.1 * (second - 0.5),
        "y": 3 * np.exp(-0.6 * x) + 1 + 0.2 * (first - 0.5),
    }


def fitted(kind):
    formula, options = KINDS[kind]
    call = sf.search if kind in ("searched", "gmdh") else sf.fit
    return call(formula, table(), **options)


def mapped():
    return sf.nonlinear_map("~ x + z + w + g", {name: v[:40] for name, v in table().items()})


def answers(fit):
    """The numbers that a fit must still give after it is loaded."""
    new = {name: values[3:11] for name, values in table().items()}
    if isinstance(fit, sf.Map):
        return {"stress": fit.stress, "transform": fit.transform(new).tolist()}
    found = {
        name: getattr(fit, name) for name in ("params", "stderr", "sigma", "r2", "aic", "press")
    }
    found["predict"] = fit.predict(new, outside="allow")
    found["interval"] = fit.interval(new, outside="allow")
    if fit.model.responses == ("log(y)",):
        found["mean"] = fit.predict(new, back="mean")
    if "lag(y, 3)" in fit.model.variables:
        found["forecast"] = fit.forecast(4)
    return {name: np.asarray(values, dtype=float).tolist() for name, values in found.items()}


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    for kind in [*KINDS, "map"]:
        if not (path := FOLDER / f"{kind}.json").exists():
            made = mapped() if kind == "map" else fitted(kind)
            made.save(path, **({} if kind == "map" else {"include_data": True}))
            path.with_suffix(".answers").write_text(json.dumps(answers(made)) + "\n")

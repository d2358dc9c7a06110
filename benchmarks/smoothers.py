"""Additive models beside mgcv, and networks beside scikit-learn, on simulated data."""

import warnings

import numpy as np
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import best_time, heading, in_r, row

import symfit_dsl as sf

SMOOTHS = "y ~ smooth(a, k=20) + smooth(b, k=20) + smooth(c, k=20)"
IN_MGCV = 'y ~ s(a, bs="cr", k=20) + s(b, bs="cr", k=20) + s(c, bs="cr", k=20)'
PEERS = {
    "bam, discrete": "bam({}, data=d, discrete=TRUE, nthreads=2)",
    "bam": "bam({}, data=d)",
    "gam, REML": 'gam({}, data=d, method="REML")',
}


def simulated(rows, seed=0):
    rng = np.random.default_rng(seed)
    a, b, c = rng.uniform(size=(3, rows))
    truth = np.sin(7 * a) + np.exp(2 * b) + 3 * np.exp(-40 * (c - 0.3) ** 2)
    return {"a": a, "b": b, "c": c, "y": truth + rng.normal(0, 0.5, rows)}, truth


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def smooths(work, formula, in_mgcv, rows, targets):
    data, _ = simulated(rows)
    ours, fit = best_time(lambda: sf.fit(formula, data))
    with_fitted, _ = best_time(lambda: sf.fit(formula, data).fitted)
    for peer, target in targets.items():
        theirs, fitted = in_r("library(mgcv)", f"fitted({PEERS[peer].format(in_mgcv)})", data)
        gap = f"{rms(fit.fitted - fitted) / fit.sigma:.0e} σ"
        row(f"{work}, {rows:,} rows", peer, theirs, ours, target, gap)
        row("The same, with fitted values", peer, theirs, with_fitted, target, gap)


def network(rows, units=8):
    (data, _), (new, truth) = simulated(rows), simulated(5000, seed=1)
    inputs, unseen = (np.transpose([table[name] for name in "abc"]) for table in (data, new))
    mlp = MLPRegressor(
        hidden_layer_sizes=[units], activation="tanh", solver="lbfgs", max_iter=1000, random_state=0
    )
    theirs, peer = best_time(lambda: make_pipeline(StandardScaler(), mlp).fit(inputs, data["y"]))
    ours, fit = best_time(lambda: sf.fit(f"y ~ net(a, b, c, units={units})", data))
    errors = rms(fit.predict(new, outside="allow") - truth), rms(peer.predict(unseen) - truth)
    gap = "test error {:.3f} against {:.3f}".format(*errors)
    row(f"Network of {units} units, {rows:,} rows", "MLPRegressor", theirs, ours, 2, gap)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    heading()
    smooths("3 smooths", SMOOTHS, IN_MGCV, 1_000_000, {"bam, discrete": 4})
    smooths("3 smooths", SMOOTHS, IN_MGCV, 10_000, {"bam, discrete": 2, "bam": 2, "gam, REML": 20})
    smooths("1 smooth", "y ~ smooth(a)", 'y ~ s(a, bs="cr", k=20)', 200, {"gam, REML": 2})
    smooths("Tensor", "y ~ smooth(a, c)", "y ~ te(a, c, k=8)", 100_000, {"bam, discrete": 2})
    network(500)
    network(5000)

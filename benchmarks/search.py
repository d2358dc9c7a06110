"""The search for terms: its speed, its memory, and its error on real data beside other methods.

The real data sets come from R's MASS and datasets packages, and from scikit-learn.
"""

import io
import itertools
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import alone, best_time, heading, in_r, row

import symfit_dsl as sf

PLANTED = {"x0": 2.0, "x1^2": -1.0, "x2:x3": 1.5, "x4^2:x5": 0.5, "x0:x6^2": -0.4, "x7": 0.3}
FOLDS = 5
GAM = """{
  inputs <- setdiff(names(d), c("y", "fold"))
  predicted <- numeric(nrow(d)); sizes <- c()
  for (k in unique(d$fold)) {
    old <- d[d$fold != k, ]
    distinct <- sapply(old[inputs], function(x) length(unique(x)))
    terms <- ifelse(distinct > 10, sprintf("s(%s, bs='cr')", inputs), inputs)
    fit <- mgcv::bam(reformulate(terms, "y"), data = old)
    predicted[d$fold == k] <- predict(fit, d[d$fold == k, ])
    sizes <- c(sizes, sum(fit$edf))
  }
  c(sqrt(mean((predicted - d$y)^2)), mean(sizes))
}"""


def simulate(rows, inputs):
    random = np.random.default_rng(rows)
    data = pd.DataFrame(random.uniform(0.5, 3, (rows, inputs))).add_prefix("x")
    mean = sum(weight * column(data, term) for term, weight in PLANTED.items())
    return data.assign(y=1 + mean + random.normal(0, 0.5, rows))


def column(data, term):
    return data.eval(term.replace(":", "*").replace("^", "**"))


def candidates(inputs):
    powers = [(f"x{i}", f"x{i}^2") for i in range(inputs)]
    pairs = (itertools.product(*pair) for pair in itertools.combinations(powers, 2))
    return [*itertools.chain(*powers), *map(":".join, itertools.chain(*pairs))]


def speed():
    from sklearn.linear_model import LassoLarsIC

    heading()
    terms = candidates(8)
    for rows in (5000, 50_000):
        data = simulate(rows, 8)
        work = f"Search, {len(terms)} candidates, {rows:,} rows"
        ours, fit = best_time(partial(sf.search, "y ~ .", data))
        if rows == 5000:
            scope = " + ".join(f"I({term.replace(':', '*')})" for term in terms)
            step = "BIC(step(lm(y ~ 1, d), scope, k = log(nrow(d)), trace = 0))"
            theirs, (bic,) = in_r(f"scope <- ~ {scope}", step, dict(data), runs=1)
            row(work, "R's step", theirs, ours, 50, f"BIC {fit.bic:.1f}, against {bic:.1f}")
        X = np.column_stack([column(data, term) for term in terms])
        X = (X - X.mean(axis=0)) / X.std(axis=0)
        theirs, lasso = best_time(partial(LassoLarsIC("bic").fit, X, data["y"]))
        sizes = f"{len(fit.params) - 1} terms, against {np.count_nonzero(lasso.coef_)}"
        row(work, "LassoLarsIC, given the columns", theirs, ours, 2, sizes)
        alone(f"GMDH, 8 inputs, {rows:,} rows", partial(sf.search, "y ~ .", data, method="gmdh"))


def large():
    """Run in a process of its own, so that the peak memory is the search's."""
    data = simulate(10_000, 100)
    start = time.perf_counter()
    fit = sf.search("y ~ .", data)
    seconds = time.perf_counter() - start
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    found = set(fit.params) - {"Intercept"}
    answer = f"{len(found & set(PLANTED))} of {len(PLANTED)} planted terms, in {len(found)} found"
    memory = f"{int(status['VmHWM'].split()[0]) / 1024:.0f} MB, for the whole process"
    row("Search, 20,000 candidates, 1e4 rows", "", None, seconds, "under 1 GB", answer, memory)


def real_data():
    from sklearn.datasets import load_diabetes

    def from_r(expression, response):
        command = ["Rscript", "-e", f"write.csv({expression}, row.names = FALSE)"]
        data = pd.read_csv(io.BytesIO(subprocess.check_output(command)))
        return data.rename(columns={response: "y"})

    yield "Boston house values", from_r("subset(MASS::Boston, select = -black)", "medv")
    yield "Fiji earthquakes, stations", from_r("quakes", "stations")
    yield "New York ozone", from_r("na.omit(airquality)[1:4]", "Ozone")
    yield "CPU performance, log", from_r("transform(MASS::cpus[2:8], perf = log(perf))", "perf")
    diabetes = load_diabetes(as_frame=True, scaled=False).frame
    yield "Diabetes progression", diabetes.rename(columns={"target": "y"})


def searched(**options):
    def method(old, new):
        fit = sf.search("y ~ .", old, **options)
        size = fit.path["size"][-1]
        return fit.predict(new, outside="allow"), size

    return method


def lasso(old, new):
    from sklearn.linear_model import LassoCV
    from sklearn.model_selection import KFold
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PolynomialFeatures, StandardScaler

    last = LassoCV(cv=KFold(5, shuffle=True, random_state=0))
    steps = StandardScaler(), PolynomialFeatures(2, include_bias=False), StandardScaler(), last
    model = make_pipeline(*steps).fit(old.drop(columns="y"), old["y"])
    return model.predict(new.drop(columns="y")), 1 + np.count_nonzero(last.coef_)


def boosting(old, new):
    from sklearn.ensemble import GradientBoostingRegressor

    model = GradientBoostingRegressor(random_state=0).fit(old.drop(columns="y"), old["y"])
    leaves = sum(tree.get_n_leaves() for tree in model.estimators_.flat)
    return model.predict(new.drop(columns="y")), leaves


def accuracy():
    methods = {
        "Search": searched(),
        "Search, exponents -1, 0.5, 1, 2": searched(exponents=(-1, 0.5, 1, 2)),
        "Search, hierarchy": searched(hierarchy=True),
        "GMDH": searched(method="gmdh"),
        "Quadratic lasso": lasso,
        "Gradient boosting": boosting,
    }
    print(f"RMSE over {FOLDS} folds (and mean size: coefficients, leaves, or the GAM's edf)\n")
    print("| Data | Rows | " + " | ".join(methods) + " | mgcv's GAM |")
    print("|---" * (len(methods) + 3) + "|")
    for name, data in real_data():
        fold, results = np.random.default_rng(0).permutation(len(data)) % FOLDS, []
        for method in methods.values():
            predicted, sizes = np.empty(len(data)), np.empty(FOLDS)
            for k in range(FOLDS):
                predicted[fold == k], sizes[k] = method(data[fold != k], data[fold == k])
            results.append((np.sqrt(np.mean((predicted - data["y"]) ** 2)), sizes.mean()))
        results.append(in_r("", GAM, dict(data, fold=fold), runs=1, seconds=0)[1])
        cells = (f"{error:.3g} ({size:.0f})" for error, size in results)
        print(f"| {name} | {len(data)} | " + " | ".join(cells) + " |", flush=True)


def main():
    warnings.filterwarnings("ignore", module="sklearn")
    speed()
    subprocess.run([sys.executable, __file__, "large"], check=True)
    print()
    accuracy()


if __name__ == "__main__":
    large() if sys.argv[1:] == ["large"] else main()

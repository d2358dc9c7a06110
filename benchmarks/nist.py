"""Accuracy on NIST's Statistical Reference Datasets, and the cost of having no starts.

    python benchmarks/nist.py FOLDER

FOLDER holds NIST's .dat files and an index.json with the lists "linear" and "nonlinear". Each entry
has name, file, skip_lines, columns, formula, and the certified params and rss; a nonlinear one also
has start1 and start2.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import sympy
from scipy.optimize import curve_fit
from timing import best_time, shown

import symfit_dsl as sf


def table(folder, problem):
    columns = np.loadtxt(folder / problem["file"], skiprows=problem["skip_lines"], unpack=True)
    return dict(zip(problem["columns"], columns, strict=True))


def digits(fit, certified):
    """Of the worst coefficient. Magnitudes are sorted, since like terms may swap or flip."""
    values = certified.values() if isinstance(certified, dict) else certified
    found, wanted = (np.sort(np.abs(list(each))) for each in (fit.params.values(), values))
    return -np.log10(max(np.abs(found / wanted - 1).max(), 1e-15))


def is_best(rss, problem):
    return abs(rss - problem["rss"]) <= 1e-6 * problem["rss"] + 1e-20


def peer(problem, data):
    """One run of curve_fit from NIST's second start."""
    model = sf.model(problem["formula"], data)
    function = sympy.lambdify(sympy.symbols([*model.variables, *model.parameters]), model.expr)
    inputs = [data[name] for name in model.variables]
    y = np.log(data["y"]) if problem["formula"].startswith("log") else data["y"]
    start = [problem["start2"][name] for name in model.parameters]
    return lambda: curve_fit(lambda _, *p: function(*inputs, *p), inputs[0], y, start, maxfev=10**5)


def main(folder):
    warnings.simplefilter("ignore", RuntimeWarning)
    index = json.loads((folder / "index.json").read_text())
    linear = [digits(sf.fit(p["formula"], table(folder, p)), p["params"]) for p in index["linear"]]
    print(f"Linear: {len(linear)} sets, with at least {min(linear):.1f} digits.")
    started, solved, ours, theirs = [], [], [], []
    for problem in index["nonlinear"]:
        formula, data = problem["formula"], table(folder, problem)
        for start in ("start1", "start2"):
            started.append(digits(sf.fit(formula, data, start=problem[start]), problem["params"]))
        solved += [is_best(sf.fit(formula, data, seed=seed).rss, problem) for seed in range(20)]
        ours.append(best_time(lambda job=(formula, data): sf.fit(*job), 0.2)[0])
        theirs.append(best_time(peer(problem, data), 0.1)[0])
    print(f"With NIST's starts: {len(started)} runs, with at least {min(started):.1f} digits.")
    print(f"Without starts, on 20 seeds: {sum(solved)} of {len(solved)} reach the certified sum.")
    ratio = np.median(np.divide(ours, theirs))
    print(f"Median time {shown(np.median(ours))}; median {ratio:.1f} times one curve_fit run.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

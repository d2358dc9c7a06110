"""Sammon maps beside R's MASS::sammon, on simulated data. Needs Rscript with MASS.

python benchmarks/maps.py           times and memory
python benchmarks/maps.py stress    the stress on many tables, R's own among them
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from timing import alone, best_time, heading, in_r, row

import symfit_dsl as sf

SAMMON = "MASS::sammon(dist(scale(d)), trace = FALSE)$stress"
REAL = """
library(MASS)
sets <- list(swiss, USArrests, iris[1:4], mtcars, trees, state.x77, USJudgeRatings, attitude,
  longley, LifeCycleSavings, rock, stackloss, airquality, quakes, Boston, crabs[4:8], fgl[1:9],
  biopsy[2:10], UScereal[2:10], Pima.tr[1:7], cpus[2:8], painters[1:4], road, hills)
for (i in seq_along(sets))
  write.table(unique(na.omit(sets[[i]])), file.path(commandArgs(TRUE), i), row.names = FALSE,
    col.names = FALSE)
"""


def simulate(kind, rows, columns=10, seed=0):
    rng = np.random.default_rng(seed)
    centres = rng.normal(0, 4 * (kind == "clustered"), (6, columns))
    return rng.normal(size=(rows, columns)) + centres[rng.integers(6, size=rows)]


def named(points):
    return {f"x{j}": column for j, column in enumerate(points.T)}


def mapped(points):
    return sf.nonlinear_map("~ .", named(points))


def speed():
    heading()
    for rows, target in ((50, 2), (200, 2), (500, 2), (2000, 8)):
        for kind in ("random", "clustered"):
            points = simulate(kind, rows)
            theirs, (stress,) = in_r("", SAMMON, named(points), runs=1, seconds=0.5)
            ours, found = best_time(partial(mapped, points), 0.5)
            stresses = f"stress {found.stress:.4f} against {stress:.4f}"
            row(f"Map of {rows:,} {kind} rows", "MASS::sammon", theirs, ours, target, stresses)


def growth():
    for rows in (10_000, 100_000):
        points = simulate("clustered", rows)
        alone(f"Map of {rows:,} rows", partial(mapped, points), "linear time, under 1 GB")
        alone(f"transform of {rows:,} rows", partial(mapped(points).transform, named(points)))


def quality():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["Rscript", "-e", REAL, folder], check=True)
        groups = {"R's data sets": [np.loadtxt(path) for path in Path(folder).iterdir()]}
    for rows in (10, 30, 100, 300):
        groups[f"Simulated, {rows} rows"] = [
            simulate(kind, rows, columns, seed)
            for kind in ("random", "clustered")
            for columns in (3, 5, 10)
            for seed in range(4)
        ]
    print("| Tables | Count | Our stress over R's: median | Largest | Above 1.001 |")
    print("|---|---|---|---|---|")
    for name, tables in groups.items():
        theirs = [in_r("", SAMMON, named(points), runs=1, seconds=0)[1][0] for points in tables]
        ratios = np.array([mapped(points).stress for points in tables]) / theirs
        figures = f"{np.median(ratios):.3f} | {ratios.max():.4f} | {(ratios > 1.001).sum()}"
        print(f"| {name} | {len(tables)} | {figures} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:] == ["stress"]:
        quality()
    else:
        speed()
        growth()

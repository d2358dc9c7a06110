"""How often a fit without starts finds the best optimum, on simulated curves in random units."""

import collections
import time

import numpy as np
from curves import CURVES, simulate
from timing import shown

import symfit_dsl as sf

SEEDS = range(100, 140)


def main():
    outcomes, times = collections.defaultdict(collections.Counter), collections.defaultdict(list)
    for name, curve in CURVES.items():
        for seed in SEEDS:
            formula, data, truth = simulate(name, seed)
            best = sf.fit(formula, data, start=truth).rss
            begun = time.perf_counter()
            try:
                outcome = "best" if sf.fit(formula, data).rss <= best * (1 + 1e-6) else "worse"
            except sf.SymfitError:
                outcome = "refused"
            times[curve.field].append(time.perf_counter() - begun)
            outcomes[curve.field][outcome] += 1
    print("| Field | Fits | As good as from the truth | Worse | Refused | Median time | Longest |")
    print("|---|---|---|---|---|---|---|")
    for field, counts in outcomes.items():
        cells = [field, counts.total(), counts["best"], counts["worse"], counts["refused"]]
        cells += [shown(np.median(times[field])), shown(max(times[field]))]
        print("| " + " | ".join(map(str, cells)) + " |")


if __name__ == "__main__":
    main()

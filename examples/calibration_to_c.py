"""An ELISA's standard curve, and C that reads a concentration from it. Real measurements."""

from pathlib import Path

from gallery import DATA, save

import symfit_dsl as sf

CURVE = "density = high + (low - high)/(1 + (conc/mid)^slope)"
fit = sf.fit_groups(CURVE, DATA / "dnase.csv", by="Run")[1]
print(fit.equation(digits=4))
read = fit.inverse(0.9)
print(f"A density of 0.9 means {read.value:.2f} (95%: {read.low:.2f} to {read.high:.2f}).\n")

source = fit.export("c", name="concentration", what="inverse")
Path("concentration.c").write_text(source, encoding="utf-8")
print(source)
save(fit.plot(), "calibration_to_c")

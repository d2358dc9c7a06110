"""The potency of four compounds from one 96-well plate. The data are simulated."""

import numpy as np
from gallery import save

import symfit_dsl as sf

rng = np.random.default_rng(0)
dose = np.tile([0, *np.geomspace(0.003, 100, 11)], 8)
compound = np.repeat(list("ABCD"), 24)
potency = np.repeat([0.05, 0.3, 1.2, 6], 24)
signal = 5 + 95 / (1 + (dose / potency) ** 1.2) + rng.normal(0, 3, 96)
signal[30] = 5  # a well that was missed
plate = {"dose": dose, "compound": compound, "signal": signal}

# The plate shares its plateaus and slope. Tukey's loss sets the bad well aside.
CURVE = "signal = low + (high - low)/(1 + (dose/ec50)^hill); ec50 ~ 0 + compound"
fit = sf.fit(CURVE, plate, loss="tukey")
print(fit.table(), end="\n\n")
ratio = fit.derive("`ec50.compound[D]`/`ec50.compound[A]`")
print(f"A is {ratio.value:.0f} times as potent as D (95%: {ratio.low:.0f} to {ratio.high:.0f}).")
save(fit.plot(), "dose_response")

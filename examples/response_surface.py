"""The best temperature and time for a reaction, from a composite design. The data are simulated."""

import numpy as np
from gallery import save

import symfit_dsl as sf

corners = [(a, b) for a in (-1, 1) for b in (-1, 1)]
arms = [(-1.41, 0), (1.41, 0), (0, -1.41), (0, 1.41)]
a, b = np.transpose(corners + arms + [(0, 0)] * 5)
error = np.random.default_rng(0).normal(0, 0.3, len(a))
runs = {
    "temperature": 175 + 10 * a,
    "minutes": 85 + 15 * b,
    "conversion": 80 + a + 0.5 * b - 1.4 * a**2 - b**2 + 0.6 * a * b + error,
}

fit = sf.fit("conversion ~ poly(temperature, minutes, degree=2)", runs)
print(fit.equation(digits=4), end="\n\n")
print(fit.optimum())
save(fit.plot(), "response_surface")

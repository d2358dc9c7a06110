"""A law for the lynx's ten-year cycle, found by search and run forward. Real measurements."""

import matplotlib.pyplot as plt
import numpy as np
from gallery import DATA, save

import symfit_dsl as sf

year, lynx = np.loadtxt(DATA / "lynx.csv", delimiter=",", skiprows=1, unpack=True)
level, known = np.log10(lynx), year <= 1920

fit = sf.search("level ~ 1", {"level": level[known]}, lags=3)
print(fit.path, end="\n\n")
print(fit.equation(digits=3))

ahead = year[~known]
ax = plt.figure(figsize=(8, 3.5)).add_subplot(xlabel="year", ylabel="log10 of lynx trapped")
ax.plot(year, level, ".-", color="0.4", linewidth=0.7, label="trapped")
ax.plot(ahead, fit.forecast(len(ahead)), label="forecast from 1920")
ax.fill_between(ahead, *fit.forecast_interval(len(ahead), level=0.8), alpha=0.25, label="80%")
ax.legend(loc="lower left", ncols=3)
save(ax, "searched_time_series")

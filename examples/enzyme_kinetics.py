"""Does puromycin change an enzyme's top speed, its affinity, or both? Real measurements."""

from gallery import DATA, save

import symfit_dsl as sf

LAW = "rate = Vmax*conc/(Km + conc)"
runs = DATA / "puromycin.csv"

same = sf.fit(LAW, runs)
speed = sf.fit(f"{LAW}; Vmax ~ state", runs)
both = sf.fit(f"{LAW}; Vmax ~ state; Km ~ state", runs)
print(sf.compare(same, speed, both), end="\n\n")

print("The top speed differs, and the affinity need not. Profile intervals:")
print(speed.confint(method="profile"))
save(speed.plot(), "enzyme_kinetics")

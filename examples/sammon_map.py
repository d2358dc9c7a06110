"""32 cars of 1974 on one page, with like ones near each other. Real measurements."""

from gallery import DATA, save

import symfit_dsl as sf

cars = sf.nonlinear_map("~ mpg + disp + hp + drat + wt + qsec", DATA / "mtcars.csv")
print(cars.summary(), end="\n\n")

new = {"mpg": 22, "disp": 140, "hp": 100, "drat": 3.9, "wt": 2.8, "qsec": 18}
print("A new car lands at", cars.transform(new).round(2))
save(cars.plot(color="cyl", labels="car"), "sammon_map")

"""The density of PET yarn from its near-infrared spectrum: 268 columns, 28 real measurements."""

from gallery import DATA, save

import symfit_dsl as sf

yarn = DATA / "yarn.csv"
fit = sf.fit("density ~ .", yarn, method=sf.PLS())
print(fit.explained_variance, end="\n\n")

# Each fold chooses its own number of components, so this error is an honest one.
for method in (sf.PLS(), sf.PCR(), sf.Ridge(scale=False)):
    print(f"{method}: RMSE {sf.cross_validate('density ~ .', yarn, method=method).rmse:.2f}")
save(fit.plot("loadings", components=[1, 2, 3]), "spectra_by_pls")

"""Sammon mapping on plain arrays: coordinates whose distances d keep the true distances D, by

    stress = Σ (D - d)²/D / Σ D,    over the pairs with D > 0.

`spaces` give D. `descent` minimises the stress of all the rows at once, and `starts` and `placing`
lead it to a low minimum, in `settling`. `stages` takes a map from a few rows to all of them,
`measuring` gives its stress, and `network` fits a function to it.
"""

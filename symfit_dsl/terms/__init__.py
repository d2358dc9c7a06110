"""The functions and terms that formulas can call. Importing a family registers it."""

from symfit_dsl.terms import (
    elementary,
    factor,
    fourier,
    loess,
    network,
    pieces,
    poly,
    radial,
    registry,
    smooth,
    spline,
    transforms,
)

registry.mark_built_in()

__all__ = [
    "elementary",
    "factor",
    "fourier",
    "loess",
    "network",
    "pieces",
    "poly",
    "radial",
    "smooth",
    "spline",
    "transforms",
]

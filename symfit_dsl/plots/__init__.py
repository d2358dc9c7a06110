"""Pictures of a solution. Each takes and returns Matplotlib axes: an array of them for several."""

from symfit_dsl.plots.kinds import plot

__all__ = ["plot"]

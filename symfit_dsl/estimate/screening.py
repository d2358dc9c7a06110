"""Setting wild readings aside without a model, so that they cannot steer a first nonlinear fit."""

import numpy as np

from symfit_dsl.estimate.outcome import spread_evenly
from symfit_dsl.estimate.sample import Sample

_MOST_ROWS = 5000
_NEIGHBOURS = 5
_FAR = 8  # times the usual distance from the neighbours' median, or half the response's spread


def without_wild_rows(sample: Sample) -> Sample:
    """Some of the rows, less those far from their neighbours. A good row that goes with them, as
    at the top of a sharp peak, is back in the very next step."""
    from scipy.spatial import KDTree

    sample = sample.take(spread_evenly(sample.count, _MOST_ROWS))
    inputs = [values for values in sample.rows.inputs if values is not None]
    if not inputs or sample.count < 2 * _NEIGHBOURS:
        return sample
    ranks = np.transpose([np.unique(values, return_inverse=True)[1] for values in inputs])
    places = ranks / ranks.max(axis=0).clip(1)
    around = sample.observed[:, KDTree(places).query(places, _NEIGHBOURS)[1]]
    usual = np.median(around, axis=2)
    distances = np.abs(sample.observed - usual)
    typical = np.median(np.abs(around - usual[..., None]).mean(axis=2), axis=1)
    far = np.maximum(_FAR * typical, np.ptp(usual, axis=1) / 2)
    return sample.take(np.flatnonzero((distances <= far[:, None]).all(axis=0)))

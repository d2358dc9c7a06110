"""A mapping network: y = [x, 1]·A + tanh([x, 1]·W)·C, for centred rows x.

Given W, the rest is a ridge regression, so SciPy searches over W alone. The gradient needs no term
for the change in A and C, since they are at their optimum. The weights decay towards the linear map
from the first principal axes, which is the whole answer for rows that lie in a plane.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from symfit_dsl.arrays import Floats
from symfit_dsl.solvers.sammon.descent import own_threads
from symfit_dsl.solvers.sammon.spaces import Points, sample

_MOST_ROWS, _MOST_AXES, _MOST_UNITS = 5000, 60, 24
_ROWS_PER_UNIT = 4
_DECAY, _STEPS = 3e-3, 250


class Weights(NamedTuple):
    """`inner` is [A, W], with the biases in its last row, and `outer` is C."""

    inner: Floats
    outer: Floats


def train(points: Points, coordinates: Floats) -> Weights:
    rows, dims = sample(points.masses, _MOST_ROWS)[0], coordinates.shape[1]
    axes = points.axes[:, :_MOST_AXES]
    with own_threads():
        scores = points.values[rows] @ axes
        size = np.linalg.norm(scores) / len(rows) ** 0.5
        inputs, targets = np.column_stack([scores / size, np.ones(len(rows))]), coordinates[rows]
        linear = np.zeros((inputs.shape[1], dims))
        leading = [*range(min(dims, axes.shape[1])), -1]
        linear[leading] = np.linalg.lstsq(inputs[:, leading], targets)[0]
        rest = (targets - inputs @ linear) / size
        inner, outer = linear, np.zeros((0, dims))
        if np.abs(rest).max() > 1e-7:
            units = min(-(-len(rows) // _ROWS_PER_UNIT), _MOST_UNITS)
            hidden, last = _fitted(inputs, rest, units)
            inner, outer = np.hstack([linear + size * last[units:], hidden]), size * last[:units]
    return Weights(np.vstack([axes @ inner[:-1] / size, inner[-1]]), outer)


def _fitted(inputs: Floats, targets: Floats, units: int) -> tuple[Floats, Floats]:
    """W, and C above A."""
    decay = _DECAY * np.eye(units + inputs.shape[1])
    layer = np.vstack([np.empty((units, len(inputs))), inputs.T])

    def last_layer(flat: Floats) -> Floats:
        np.tanh(flat.reshape(units, -1) @ layer[units:], out=layer[:units])
        return np.linalg.solve(layer @ layer.T + decay, layer @ targets)

    def objective(flat: Floats) -> tuple[float, Floats]:
        last = last_layer(flat)
        errors = last.T @ layer - targets.T
        slopes = (last[:units] @ errors) * (1 - layer[:units] ** 2)
        value = np.vdot(errors, errors) + _DECAY * (np.vdot(last, last) + flat @ flat)
        return float(value), 2 * ((slopes @ inputs).ravel() + _DECAY * flat)

    start = np.random.default_rng(0).standard_normal(units * inputs.shape[1])
    flat = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": _STEPS}).x
    return flat.reshape(units, -1).T, last_layer(flat)

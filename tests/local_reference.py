"""Local regression, backfitting and the smoothing spline, written out the slow and plain way."""

import itertools
import math

import mpmath
import numpy as np


def loess_matrix(inputs, at=None, span=0.75, degree=2, weights=None, kernel="tricube"):
    """What each row's response is multiplied by, for each point. Inputs are given as rows."""
    inputs = np.atleast_2d(inputs)
    at, count = inputs if at is None else np.atleast_2d(at), inputs.shape[1]
    if len(inputs) > 1:
        trim = math.ceil(count / 10)
        units = np.sort(inputs)[:, trim:-trim].std(axis=1, keepdims=True)
        inputs, at = inputs / units, at / units
    terms = [
        list(term)
        for power in range(degree + 1)
        for term in itertools.combinations_with_replacement(range(len(inputs)), power)
    ]
    rows = []
    for point in at.T:
        offsets = inputs - point[:, None]
        distances = np.linalg.norm(offsets, axis=0)
        radius = np.sort(distances)[min(int(count * span + 1e-5), count) - 1] * max(span, 1) ** 0.5
        u = distances / radius
        near = (
            (1 - u.clip(max=1) ** 3) ** 3 if kernel == "tricube" else np.exp(-((2.5 * u) ** 2) / 2)
        )
        roots = np.sqrt(near if weights is None else near * weights)
        design = np.array([(offsets[term] / radius).prod(axis=0) for term in terms]) * roots
        rows.append(np.linalg.pinv(design.T)[0] * roots)
    return np.array(rows)


def backfit_matrices(columns, smoothers, weights, penalty=None):
    """The matrices that give the coefficients, and the fitted values, from the response."""
    count, size = columns.shape
    gram = columns.T * weights @ columns + np.diag(
        np.zeros(size) if penalty is None else penalty**2
    )
    estimate = np.linalg.solve(gram, columns.T * weights)
    centre = np.eye(count) - weights / weights.sum()
    parts = [columns @ estimate, *(centre @ smoother for smoother in smoothers)]
    system = np.block([[np.eye(count) if a is b else a for b in parts] for a in parts])
    own = np.linalg.solve(system, np.vstack(parts)).reshape(len(parts), count, count)
    return estimate @ (np.eye(count) - own[1:].sum(axis=0)), own.sum(axis=0)


@mpmath.workdps(80)
def spline_covariance(x, weights, penalty):
    """(W + λK)⁻¹ for sorted, distinct inputs, from Reinsch's matrices at 80 digits."""
    count, gaps = len(x), [mpmath.mpf(b) - mpmath.mpf(a) for a, b in itertools.pairwise(x)]
    q, r = mpmath.zeros(count, count - 2), mpmath.zeros(count - 2)
    for j, (left, right) in enumerate(itertools.pairwise(gaps)):
        q[j, j], q[j + 1, j], q[j + 2, j] = 1 / left, -1 / left - 1 / right, 1 / right
        r[j, j] = (left + right) / 3
        if j:
            r[j, j - 1] = r[j - 1, j] = left / 6
    inverse = (mpmath.diag(list(map(float, weights))) + float(penalty) * q * r**-1 * q.T) ** -1
    return np.array(inverse.tolist(), dtype=float)

"""A cubic spline's modes: the basis in which its roughness is a plain sum of squares.

A natural or cyclic cubic spline is fixed by its values v at the knots. Its second derivative is
piecewise linear, with values δ = Bv at the knots, so its roughness is

    ∫f″² = δᵀGδ = ‖LᵀBv‖²,    G = LLᵀ,  G_ii = (h_{i-1} + h_i)/3,  G_i,i+1 = h_i/6,

where h are the knots' spacings. The right singular vectors of LᵀB are the modes, from the
smoothest to the roughest, and the squared singular values are their roughnesses. They are
orthogonal over the knots, which makes the roughness of a tensor product a sum of squares too.

Singular vectors differ between builds of LAPACK, so the modes are learned and saved, as B-splines.
"""

from typing import NamedTuple

import numpy as np

from symfit_dsl.arrays import EPSILON, Floats
from symfit_dsl.terms.spline import BSpline, NaturalSpline, continued


class Modes(NamedTuple):
    """`weights` has a row of B-spline coefficients for each mode. The constant is not one."""

    knots: Floats
    weights: Floats

    def packed(self) -> Floats:
        return np.concatenate([len(self.knots), *self], axis=None)

    @classmethod
    def unpack(cls, state: Floats) -> "Modes":
        count = int(state[0])
        return cls(state[1 : 1 + count], state[1 + count :].reshape(-1, count + 2))


def modes_on(knots: Floats, cyclic: bool) -> tuple[Modes, Floats]:
    """The modes, each of mean square 1 over the knots, and their roughnesses on a range of 1."""
    unit = (knots - knots[0]) / (knots[-1] - knots[0])
    values, slopes, bends = (BSpline.values(unit, unit, 3, order).T for order in range(3))
    if cyclic:
        free, ends = len(unit) - 1, [each[0] - each[-1] for each in (values, slopes, bends)]
    else:
        free, ends = len(unit), [bends[0], bends[-1]]
    conditions = np.vstack([values[:free], *(end / np.abs(end).max() for end in ends)])
    cardinal = np.linalg.inv(conditions)[:, :free]
    gaps = np.diff(unit)
    gram = np.diag(np.append(gaps, 0) + np.append(0, gaps)) / 3 + np.diag(gaps / 6, -1)
    root = np.linalg.cholesky(gram).T @ bends @ cardinal
    flat = np.vander(unit[:free], 1 if cyclic else 2, increasing=True)
    straight, bent = np.hsplit(np.linalg.qr(flat, mode="complete").Q, [flat.shape[1]])
    _, sizes, directions = np.linalg.svd(root @ bent, full_matrices=False)
    shapes = np.vstack([straight.T[1:], directions[::-1] @ bent.T])
    shapes *= np.sqrt(free) * np.where(shapes[:, :1] > 0, -1, 1)
    sizes = sizes[::-1].clip(EPSILON * sizes[0])
    roughness = np.append(np.zeros(len(shapes) - len(sizes)), free * sizes**2)
    return Modes(knots, shapes @ cardinal.T), roughness


class NaturalModes(NaturalSpline):
    """The state is packed `Modes`."""

    @staticmethod
    def values(x: Floats, state: Floats, degree: int, order: int) -> Floats:
        knots, weights = Modes.unpack(state)
        return weights @ continued(x, knots, order)

    @staticmethod
    def pieces(state: Floats) -> tuple[Floats, Floats]:
        return NaturalSpline.pieces(Modes.unpack(state).knots)

    @classmethod
    def knots(cls, state: Floats) -> Floats:
        return Modes.unpack(state).knots[1:-1]


class CyclicModes(BSpline):
    """Within one period."""

    @staticmethod
    def values(x: Floats, state: Floats, degree: int, order: int) -> Floats:
        knots, weights = Modes.unpack(state)
        return weights @ BSpline.values(x, knots, 3, order)

    @staticmethod
    def pieces(state: Floats) -> tuple[Floats, Floats]:
        return BSpline.pieces(Modes.unpack(state).knots)

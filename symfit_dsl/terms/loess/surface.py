"""A local regression as a function of its inputs.

Where the rows are dense, fits are made only at the nodes of *patches*, and interpolated by a
polynomial in two coordinates. For two inputs those are the inputs. For one they are the input and
the radius of its window: the radius is jagged along the input, but it is known exactly, and the fit
is smooth in the pair. Outside the patches, each point gets a fit of its own.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.blocks import one_blas_thread
from symfit_dsl.terms.loess.windows import VALUES, VARIANCE, Windows, arranged, places

NODES = 6  # along each side of a patch

_FINE, _COARSE = 1e-6, 0.1  # of a radius: the steps for a first and for a second derivative


class Surface(NamedTuple):
    """Flat arrays. `frame` has each input's origin and unit, in which all else is measured, and
    `settings` the first fields of `Windows`. By patch, `boxes` has the low corner, the high corner,
    the half-widths and the shear, and `patches` has coefficients for each row of `Windows.fits`."""

    frame: Floats
    settings: Floats
    landmarks: Floats
    sources: Floats
    weights: Floats
    loads: Floats
    boxes: Floats
    patches: Floats

    @property
    def windows(self) -> Windows:
        count, stretch, degree, is_gaussian = self.settings.tolist()
        inputs = len(self.frame) // 2
        landmarks, sources = self.landmarks.reshape(inputs, -1), self.sources.reshape(inputs, -1)
        return Windows(
            int(count), stretch, int(degree), bool(is_gaussian), landmarks, sources, self.weights
        )

    def values(self, points: Floats, orders: tuple[int, ...]) -> Floats:
        """Derivatives are central differences. The radius gives the function a slight kink between
        any two rows, so the step of a second derivative is long enough to pass over those."""
        if not any(orders):
            return np.asarray(self.outputs(points, VALUES)[0])
        distinct, back = self._distinct(points)
        axes = np.repeat(np.arange(len(orders)), orders)
        radii = self.windows.radii(distinct)
        step = np.maximum(radii * (_FINE if len(axes) == 1 else _COARSE), 1e-9)
        total = np.zeros(len(step))
        for signs in 1 - 2 * np.indices((2,) * len(axes)).reshape(len(axes), -1).T:
            moved = distinct.copy()
            for axis, sign in zip(axes, signs, strict=True):
                moved[axis] += sign * step
            anchors = distinct if len(axes) == 1 else moved
            total += signs.prod() * self._at(moved, VALUES, anchors)[0]
        units = self.frame.reshape(2, -1)[1, axes].prod()
        return np.asarray(total / (2 * step) ** len(axes) / units)[back]

    def variances(self, points: Floats) -> Floats:
        return np.asarray(self.outputs(points, slice(VARIANCE, VARIANCE + 1))[0].clip(0))

    def outputs(self, points: Floats, rows: slice = slice(None)) -> Floats:
        """Those rows of what `Windows.fits` gives."""
        distinct, back = self._distinct(points)
        with one_blas_thread(len(back), NODES**2):
            return self._at(distinct, rows, distinct).take(back, axis=1)

    def corners(self) -> Floats:
        """Where a row enters the window, and where its farther end changes sides."""
        x, count = self.landmarks, self.windows.nearest
        turns = [(x[: len(x) - k] + x[k:]) / 2 for k in (count - 1, count)]
        return np.asarray(self.frame[0] + self.frame[1] * np.unique(np.concatenate([x, *turns])))

    def lowered(self, level: float) -> "Surface":
        """The surface of one response, less a constant."""
        patches = self.patches.reshape(-1, 3, NODES**2).copy()
        patches[:, VALUES, 0] -= level
        return self._replace(loads=self.loads - level * self.weights, patches=patches.ravel())

    def _distinct(self, points: Floats) -> tuple[Floats, Array]:
        distinct, order, firsts = arranged(framed(points, self.frame))
        return distinct, places(order, firsts)

    def _at(self, points: Floats, rows: slice, anchors: Floats) -> Floats:
        """Each point is read from the patch that holds its anchor, if one does."""
        windows, loads = self.windows, self.loads.reshape(-1, len(self.weights))
        patches = self.patches.reshape(-1, 2 + len(loads), NODES, NODES)[:, rows]
        found, alone = np.empty((patches.shape[1], points.shape[1])), np.ones(points.shape[1], bool)
        if len(patches):
            at = coordinates(windows, points)
            anchored = at if anchors is points else coordinates(windows, anchors)
            for patch, box, members in self._members(anchored):
                own = powers(sheared(at.take(members, axis=1), box), box)
                found[:, members] = interpolated(patches[patch], own)
                alone[members] = False
        if alone.any():
            rest = points[:, alone]
            found[:, alone] = windows.fits(rest, windows.radii(rest), loads)[rows]
        return found

    def _members(self, at: Floats) -> Iterator[tuple[int, Floats, Array]]:
        boxes, order = self.boxes.reshape(-1, 4, 2), at[0].argsort()
        at = at.take(order, axis=1)
        starts = at[0].searchsorted(boxes[:, 0, 0])
        stops = at[0].searchsorted(boxes[:, 1, 0], "right")
        for patch in np.flatnonzero(starts < stops).tolist():
            box, strip = boxes[patch], slice(starts[patch], stops[patch])
            second, slack = sheared(at[:, strip], box)[1], 1e-6 * box[2, 1]
            inside = (box[0, 1] - slack <= second) & (second <= box[1, 1] + slack)
            if inside.any():
                yield patch, box, order[strip][inside]


def framed(points: Floats, frame: Floats) -> Floats:
    origin, unit = frame.reshape(2, -1, 1)
    return np.asarray((points - origin) / unit)


def coordinates(windows: Windows, points: Floats) -> Floats:
    return np.vstack([points, windows.radii(points)]) if len(points) == 1 else points


def sheared(at: Floats, box: Floats) -> Floats:
    """The radius less its chord across the box, so that the box follows the rows."""
    slope, start = box[3]
    return np.array([at[0], at[1] - slope * (at[0] - start)]) if slope else at


def powers(at: Floats, box: Floats) -> Floats:
    """By power, sheared coordinate and point. Each coordinate runs from -1 to 1 in the box."""
    found = np.empty((NODES, *at.shape))
    found[0] = 1.0
    np.subtract(at, (box[0] + box[1])[:, None] / 2, out=found[1])
    found[1] *= 1 / box[2][:, None]
    for power in range(2, NODES):
        np.multiply(found[power - 1], found[1], out=found[power])
    return found


def interpolated(patch: Floats, powers: Floats) -> Floats:
    along = (patch.reshape(-1, NODES) @ powers[:, 1]).reshape(len(patch), NODES, -1)
    return np.asarray(np.einsum("kin,in->kn", along, powers[:, 0]))

"""Brings folders to one convention: labellers differ on where a brow ends or a jaw begins."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from facealign.arrays import Floats
from facealign.shape import scheme
from facealign.shape.plane import Points, as_points
from facealign.training.neural.examples import Example, to_plane

LEAST_FACES = 100
"""A folder's convention is measured on at least this many of its faces."""

_MOST_FACES, _COMMON_POSES = 400, 0.97
# A point's offset follows the points around it: those further than this, in jaws, cost much more.
_RIDGE, _REACH = 1e-3, 0.4
_OPEN_MOUTH = 0.08  # The lips' gap, in frames.
_UPPER_LIP, _LOWER_LIP, _NOSTRILS = slice(49, 54), slice(55, 60), slice(30, 36)


class Convention(NamedTuple):
    """How a folder's labels differ from a network's points."""

    blend: Floats
    """(68, 68) Each point's offset as a sum of the face's points, so that it turns with them."""
    lean: Points
    """(68,) The offset that a mirror reverses: a fault, since the average face is symmetric."""

    @classmethod
    def measured(cls, faces: Sequence[Example], predicted: Floats) -> Convention:
        """`predicted` are a network's points (n, 68, 2) for the faces."""
        pairs = zip(faces, as_points(predicted), strict=True)
        shapes = np.array([to_plane(face.frame, points) for face, points in pairs])
        offsets = np.array([face.points for face in faces]) - shapes
        trust = np.array([face.trust for face in faces])
        mean = (offsets * trust).sum(0) / (trust.sum(0) + 1)
        shapes, offsets = (np.r_[each, scheme.mirrored(each)] for each in (shapes, offsets))
        trust = np.r_[trust, trust[:, scheme.MIRROR]]
        blend = [_blend(i, shapes, offsets[:, i], trust[:, i]) for i in range(scheme.COUNT)]
        return cls(np.array(blend), (mean - scheme.mirrored(mean)) / 2)

    def converted(self, face: Example, wanted: Convention) -> Example:
        """A face of this convention in the `wanted` one, with no lean."""
        points = np.asarray(face.points) - self.lean
        offsets = (wanted.blend - self.blend) @ points
        # A network draws shut eyes too open and wide mouths too narrow, so in these a folder may
        # differ from it in fact. Only labels that are narrower still are surely wrong.
        offsets.imag[scheme.LID_GAPS] = 0
        upper, lower = scheme.LIP_GAPS[1]
        is_open = (points[lower] - points[upper]).imag > _OPEN_MOUTH
        if not (is_open and offsets[lower].imag > offsets[upper].imag):
            offsets.imag[scheme.REGIONS["mouth"]] = 0
        return replace(face, points=points + offsets)


def comparable(faces: Sequence[Example], first: Sequence[Example]) -> list[Example]:
    """Some of the faces, in poses that the `first` folder has too.

    In a pose that only one folder has, a network just repeats that folder's convention.
    """
    most = np.quantile([abs(face.yaw) for face in first], _COMMON_POSES)
    alike = [face for face in faces if abs(face.yaw) <= most]
    return alike[:: len(alike) // _MOST_FACES + 1]


def under_moustache(face: Example) -> Example:
    """A moustache hides the upper lip's edge, and no more: it must not make the mouth hidden.

    Hardly anything else covers that lip and leaves the nose and the lower lip bare.
    """
    if (flags := face.hidden) is None or flags[_UPPER_LIP].mean() < 0.5:
        return face
    if max(flags[_LOWER_LIP].mean(), flags[_NOSTRILS].mean()) > 0.4:
        return face
    hidden = flags.copy()
    hidden[scheme.REGIONS["mouth"]], hidden[_UPPER_LIP] = 0, flags[_UPPER_LIP]
    return replace(face, hidden=hidden)


def _blend(point: int, shapes: Points, offsets: Points, trust: Floats) -> Floats:
    """(68,) A ridge regression of one point's offsets on the steps from it to the others."""
    steps = shapes - shapes[:, point, None]
    distances = np.linalg.norm(scheme.HEAD[:, :2] - scheme.HEAD[point, :2], axis=1)
    ridge = _RIDGE * (1 + (distances / _REACH) ** 2) ** 2 * (trust.sum() + LEAST_FACES)
    weighted = steps.conj().T * trust
    blend = np.linalg.solve((weighted @ steps).real + np.diag(ridge), (weighted @ offsets).real)
    blend[point] -= blend.sum()
    return blend

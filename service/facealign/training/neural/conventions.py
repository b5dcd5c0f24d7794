"""Brings folders to one convention: labellers differ on where a brow ends or a jaw begins."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from facealign.arrays import Floats
from facealign.shape import scheme
from facealign.shape.plane import Points, as_points
from facealign.training.neural.examples import Example, to_plane

LEAST_FACES, MOST_FACES = 100, 400
"""A folder's convention is measured on this many of its faces."""

# A folder of shut eyes or open mouths differs there in fact, not by convention.
_BY_CONVENTION = np.ones(scheme.COUNT, bool)
_BY_CONVENTION[scheme.LID_GAPS] = _BY_CONVENTION[scheme.REGIONS["mouth"]] = False
_UPPER_LIP, _LOWER_LIP, _NOSTRILS = slice(49, 54), slice(55, 60), slice(30, 36)


def convention(faces: Sequence[Example], predicted: Floats) -> Points:
    """(68,) The mean offset of the faces' labels from a network's points (n, 68, 2)."""
    pairs = zip(faces, as_points(predicted), strict=True)
    offsets = [np.asarray(face.points) - to_plane(face.frame, points) for face, points in pairs]
    trust = np.array([face.trust for face in faces])
    mean = (offsets * trust).sum(0) / (trust.sum(0) + 1)
    symmetric: Points = (mean - mean[scheme.MIRROR].conj()) / 2
    return symmetric * _BY_CONVENTION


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


def shifted(faces: Sequence[Example], offsets: Points) -> list[Example]:
    return [replace(face, points=np.asarray(face.points) + offsets) for face in faces]

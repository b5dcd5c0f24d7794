"""Which of the faces found are one face, placed twice."""

import math
from collections.abc import Callable
from itertools import compress

import cv2
import numpy as np

from facealign.arrays import Flags, Floats
from facealign.interruption import checkpoint
from facealign.result import Face
from facealign.shape.plane import Points, as_points

# A face that hides half of another overlaps it by a third.
_SAME_FACE_IOU = 0.45
# Faces whose rolls differ by this many degrees are rivals within this many sides of each other.
_RIVAL_ROLL, _RIVAL_REACH = 70, 0.8
# A face's core, in its sides from its centre. A much smaller face there is in front of it.
_CORE, _LIKE_SIZE = 0.42, 1.6
_FACES_AT_ONCE = 64


def distinct(faces: list[Face]) -> list[Face]:
    """Each face once, largest first."""
    if len(faces) < 2:
        return faces
    boxes, merits = [face.box for face in faces], list(map(_merit, faces))
    faces = [faces[i] for i in cv2.dnn.NMSBoxes(boxes, merits, 0, _SAME_FACE_IOU)]
    faces = _without_ghosts(_without_rivals(faces))
    return sorted(faces, key=lambda face: -face.box.width * face.box.height)


def _merit(face: Face) -> float:
    """Scores near 1 say little of which of two fits is right, so a reliable one comes first."""
    return face.score + face.fit.reliable


def _without_rivals(faces: list[Face]) -> list[Face]:
    """Above a mask, the same eyes can pass for an upright face and for one upside down."""
    centres, sizes = _places(faces)
    merits = np.array(list(map(_merit, faces)))
    headings = np.exp(1j * np.radians([face.pose.roll for face in faces]))

    def loses(some: slice) -> Flags:
        apart: Floats = np.abs(centres[some, None] - centres)
        smaller: Floats = np.minimum(sizes[some, None], sizes)
        near = apart < _RIVAL_REACH * smaller
        turned = (headings[some, None] / headings).real < math.cos(math.radians(_RIVAL_ROLL))
        beaten: Flags = near & turned & (merits[some, None] < merits)
        return beaten

    return _unbeaten(faces, loses)


def _without_ghosts(faces: list[Face]) -> list[Face]:
    """What is seen of a rear face lies outside the one in front. So a face that is seen within a
    more visible one is its ghost."""
    centres, sizes = _places(faces)
    visibility = np.array([face.visibility for face in faces]) ** 2
    seen = visibility.sum(1) + 1e-9
    seen_at = np.vecdot(visibility, as_points(np.array([face.landmarks for face in faces]))) / seen

    def loses(some: slice) -> Flags:
        within = np.abs(seen_at[some, None] - centres) < _CORE * sizes
        beaten: Flags = (
            within & (seen[some, None] < seen) & (_LIKE_SIZE * sizes[some, None] > sizes)
        )
        return beaten

    return _unbeaten(faces, loses)


def _places(faces: list[Face]) -> tuple[Points, Floats]:
    """The boxes' centres and mean sides."""
    x, y, width, height = np.array([face.box for face in faces]).T
    return x + width / 2 + 1j * (y + height / 2), np.sqrt(width * height)


def _unbeaten(faces: list[Face], loses: Callable[[slice], Flags]) -> list[Face]:
    """`loses` says of a few faces at a time, to bound the memory, which others beat each."""
    kept: list[Face] = []
    for start in range(0, len(faces), _FACES_AT_ONCE):
        checkpoint()
        some = slice(start, start + _FACES_AT_ONCE)
        kept += compress(faces[some], ~np.any(loses(some), axis=1))
    return kept

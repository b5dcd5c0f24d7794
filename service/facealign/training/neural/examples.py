"""The training data in memory.

Places are complex numbers in a *frame's plane*: the origin is the frame's centre, the unit its
side, and a face in it is upright.
"""

import cmath
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from facealign.arrays import Floats
from facealign.photos.photo import Photo
from facealign.shape import scheme
from facealign.shape.frame import Box, FaceFrame
from facealign.shape.plane import Points, as_points, as_xy

# A kept patch reaches this many frames from the face, which is this many pixels wide, or twice.
_PATCH_REACH, _PATCH_DETAIL = 1.8, 110


@dataclass(frozen=True)
class Example:
    """One frame of a photo, and what is known of it."""

    photo: Photo
    frame: FaceFrame
    share: float = 1.0
    """How often it is drawn, relative to others."""
    points: Points | None = None
    """(68,) In the frame's plane. None where they are unknown, or there is no face."""
    trust: Floats = field(default_factory=lambda: np.ones(scheme.COUNT))
    """(68,) The weight of each point's place: 0 for one that is only guessed."""
    hidden: Floats | None = None
    """(68,) The probability that the photo itself hides the point. None is unknown."""
    yaw: float = math.nan
    """Degrees."""
    yaw_trust: float = 0.0

    def with_points(self, points: Floats) -> Self:
        """Framed by these points (68, 2) of the photo."""
        frame = FaceFrame.around(points)
        return replace(self, frame=frame, points=to_plane(frame, as_points(points)))

    @property
    def photo_points(self) -> Floats:
        """(68, 2)"""
        assert self.points is not None
        return as_xy(self.points * axis(self.frame) + centre(self.frame))

    def errors(self, points: Points) -> Floats:
        """(68,) From each labelled point to these of the photo, in frames. NaN with no label."""
        assert self.points is not None
        return np.where(self.trust > 0, np.abs(to_plane(self.frame, points) - self.points), np.nan)


@dataclass(frozen=True)
class Scene:
    """A photo and all of its faces."""

    photo: Photo
    frames: Sequence[FaceFrame]
    exact: Sequence[bool]
    """False for a frame that is only guessed from a box."""
    complete: bool = True
    """False where the photo may have more faces."""


def centre(frame: FaceFrame) -> complex:
    return complex(frame.x, frame.y)


def axis(frame: FaceFrame) -> complex:
    """The frame's top side, as a step in the photo."""
    return cmath.rect(frame.size, frame.roll)


def to_plane(frame: FaceFrame, points: Points) -> Points:
    return (points - centre(frame)) / axis(frame)


def patch_around(photo: Photo, frame: FaceFrame) -> tuple[Photo, Floats]:
    """The part of a photo that training needs of a face, and the (2, 3) map to it."""
    view = photo.view(_PATCH_DETAIL / frame.size)
    middle, reach = view.from_photo @ (frame.x, frame.y, 1), frame.size * view.from_photo[0, 0]
    sides = np.array(view.pixels.shape[1::-1])
    left, top = (middle - _PATCH_REACH * reach).clip(0, sides - 1).astype(int)
    right, bottom = (middle + _PATCH_REACH * reach).clip(1, sides).astype(int) + 1
    to_patch = view.from_photo - [[0, 0, left], [0, 0, top]]
    return Photo.open(view.pixels[top:bottom, left:right].copy()), to_patch


def frame_of_head_box(box: Box) -> FaceFrame:
    """The landmarks' frame, guessed from a box that includes the forehead."""
    size = math.sqrt(box.width * box.height) * 0.87
    return FaceFrame(box.x + box.width / 2, box.y + box.height * 0.61, size)


def is_near(frame: FaceFrame, face: FaceFrame) -> bool:
    """Near enough that a crop there could fairly be called this face."""
    apart = abs(centre(frame) - centre(face))
    return apart < 0.6 * max(frame.size, face.size) and 0.45 < frame.size / face.size < 2.6


def is_touching(frame: FaceFrame, face: FaceFrame) -> bool:
    return abs(centre(frame) - centre(face)) < 0.9 * frame.size + 0.5 * face.size


def backgrounds(
    scenes: Sequence[Scene],
    count: int,
    rng: np.random.Generator,
    spoils: Callable[[FaceFrame, FaceFrame], bool],
) -> list[Example]:
    """Of `count` random frames, those that no face `spoils`."""
    found = []
    for index in rng.integers(len(scenes), size=count).tolist():
        photo, faces = scenes[index].photo, scenes[index].frames
        size = min(photo.width, photo.height) * math.exp(rng.uniform(-2.5, -0.2))
        x, y = (rng.uniform(size / 2, side - size / 2) for side in (photo.width, photo.height))
        frame = FaceFrame(x, y, size, rng.uniform(-math.pi, math.pi) * rng.integers(2))
        if not any(spoils(frame, face) for face in faces):
            found.append(Example(photo, frame))
    return found

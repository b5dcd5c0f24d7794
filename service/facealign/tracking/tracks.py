"""One face's track: where it should be next, and which face of a frame continues it."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from facealign.arrays import Floats
from facealign.result import Face
from facealign.shape.frame import FaceFrame
from facealign.tracking.result import TrackedFace
from facealign.tracking.smoothing import steadied

NO_ID = -1
"""The id of a face that is on trial, and so not reported."""

_VELOCITY_GAIN = 0.4
_MOST_DOUBTS = 15
_MOST_ROLL = 60
# An unseen face keeps this share of its speed each frame.
_COASTING = 0.95
# How far a face may be from where it was expected, in its own sides; and how much further for each
# frame in which it was missed. That is also a handicap against the tracks that were not missed.
_REACH, _REACH_A_MISS = 1.2, 0.02


class Track(NamedTuple):
    face: TrackedFace
    """As it was last reported."""
    belief: Floats
    expected: FaceFrame
    """Where it should be in the next frame."""
    velocity: complex = 0
    """Pixels a frame."""
    missed: int = 0
    """Frames since it was seen."""
    doubted: int = 0
    """Frames since its score would have sufficed for a new face."""
    run: int = 1
    """The frames in a row in which it has been seen."""

    @classmethod
    def begun(cls, face: Face, frame: FaceFrame, id: int = NO_ID) -> Self:
        return cls(TrackedFace.of(face, id), face.visibility, frame)

    @property
    def is_on_trial(self) -> bool:
        return self.face.id == NO_ID

    @property
    def may_be_doubted(self) -> bool:
        return not (self.is_on_trial or self.missed) and self.doubted < _MOST_DOUBTS

    def could_turn_to(self, face: Face) -> bool:
        """With only its eyes in view, a face may be placed upside down."""
        return abs(math.remainder(face.pose.roll - self.face.pose.roll, 360)) < _MOST_ROLL

    def is_upended_in(self, face: Face) -> bool:
        """Whether a face that a search found is likely to be this upright one, so misplaced."""
        x, y, width, height = face.box
        distance = math.hypot(x + width / 2 - self.expected.x, y + height / 2 - self.expected.y)
        is_upright = abs(self.face.pose.roll) < _MOST_ROLL
        return (
            is_upright and abs(face.pose.roll) > 180 - _MOST_ROLL and distance < self.expected.size
        )

    def continued(self, face: Face, frame: FaceFrame, *, sure: bool) -> Track:
        if self.missed:
            begun = self.begun(face, frame, self.face.id)
            return begun._replace(expected=_moved(frame, self.velocity), velocity=self.velocity)
        surprise = complex(frame.x - self.expected.x, frame.y - self.expected.y)
        velocity = self.velocity + _VELOCITY_GAIN * surprise
        steady, belief = steadied(face, self.face, self.belief)
        doubted = 0 if sure else self.doubted + 1
        return Track(steady, belief, _moved(frame, velocity), velocity, 0, doubted, self.run + 1)

    def coasted(self) -> Track:
        velocity = self.velocity * _COASTING
        expected = _moved(self.expected, velocity)
        return self._replace(expected=expected, velocity=velocity, missed=self.missed + 1)

    def scaled(self, across: float, down: float) -> Track:
        """For frames of a new size. It counts as missed, so that no old shape is blended in."""
        x, y = self.expected.x * across, self.expected.y * down
        expected = replace(
            self.expected, x=x, y=y, size=self.expected.size * (across * down) ** 0.5
        )
        return self._replace(expected=expected, velocity=0, missed=max(self.missed, 1))


def match(tracks: Sequence[Track], frames: Sequence[FaceFrame]) -> dict[int, int]:
    """For each of `frames` that continues a track, that track's place. The closest pairs win."""
    if not (tracks and frames):
        return {}
    expected = np.array([_place(track.expected) for track in tracks])
    seen = np.array([_place(frame) for frame in frames])
    distances = np.abs(seen[:, None] - expected).sum(2) / np.abs(expected[:, 1])
    slack = np.array([_REACH_A_MISS * track.missed for track in tracks])
    near = np.nonzero(distances < _REACH + slack)
    pairs: dict[int, int] = {}
    taken = set()
    for _, frame, track in sorted(
        zip((distances + slack)[near].tolist(), *(side.tolist() for side in near), strict=True)
    ):
        if frame not in pairs and track not in taken:
            pairs[frame] = track
            taken.add(track)
    return pairs


def _place(frame: FaceFrame) -> tuple[complex, complex]:
    """Its centre, and its side as a vector."""
    return complex(frame.x, frame.y), cmath.rect(frame.size, frame.roll)


def _moved(frame: FaceFrame, by: complex) -> FaceFrame:
    return FaceFrame(frame.x + by.real, frame.y + by.imag, frame.size, frame.roll)

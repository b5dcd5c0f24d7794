"""Steadying a face over time. Noise is averaged away, and real movement passes at once.

Each filter is a running mean whose gain rises with the size of the change, as in the 1€ filter of
Casiez, Roussel and Vogel. Changes are measured in the model's own expected errors, so one set of
constants serves every model, face size and frame rate. They were chosen on clips made of training
faces, with benchmarks/tracking.py.
"""

import math

import numpy as np

from facealign.arrays import Floats
from facealign.result import Face
from facealign.shape import scheme
from facealign.shape.frame import Box
from facealign.shape.plane import as_points, as_xy
from facealign.shape.pose import Pose
from facealign.tracking.result import TrackedFace

_LEAST_GAIN = 0.15
# The changes that get half the gain: of the whole head and of a part, in `sigma`; and in degrees.
_HEAD_MOVE, _PART_MOVE, _POSE_MOVE = 0.35, 0.45, 2.0
_VISIBILITY_GAIN = 0.5
# How far a point's probability leans to what it was, and to what its region was.
_POINT_HOLD, _REGION_HOLD = 0.45, 0.5


def _mean_over(groups: list[list[int]]) -> Floats:
    """(68, 68) Takes a value for each point to its mean over the point's group."""
    matrix = np.zeros((scheme.COUNT, scheme.COUNT))
    for group in groups:
        matrix[np.ix_(group, group)] = 1 / len(group)
    return matrix


_REGION_MEAN = _mean_over([list(range(scheme.COUNT)[span]) for span in scheme.REGIONS.values()])


def steadied(face: Face, last: TrackedFace, last_belief: Floats) -> tuple[TrackedFace, Floats]:
    """`face` as seen in this frame, blended with the last frame's; and the next `last_belief`.

    The belief is the running mean of the visibility, before it is held to its last side of 0.5.
    """
    landmarks = _landmarks(face, last.landmarks)
    belief = last_belief + _VISIBILITY_GAIN * (face.visibility - last_belief)
    # A point outside the frame has a visibility of 0, and is hidden at once.
    visibility = _held(belief, last.visibility) * (face.visibility > 0)
    steady = TrackedFace.of(
        face,
        last.id,
        landmarks=landmarks,
        visibility=visibility,
        inlier_mask=face.inlier_mask & (visibility >= 0.5),
        box=Box.around(landmarks),
        pose=Pose(*map(_angle, face.pose, last.pose, strict=True)),
    )
    return steady, belief


def _landmarks(face: Face, last: Floats) -> Floats:
    """The head's move and each region's own are filtered apart, so a blink shows on a still head,
    and a moving head keeps a steady shape."""
    seen, before = as_points(face.landmarks), as_points(last)
    weights = face.sigma**-2.0
    total = weights.sum()
    centred, change = before - (weights @ before) / total, seen - before
    weighted = weights * centred
    # The weighted least-squares similarity from `before` to `seen`, as a move of each point.
    shift, spread = complex(weights @ change) / total, np.vdot(weighted, centred).real
    turn = complex(np.vdot(weighted, change)) / spread
    head = centred * turn + shift
    parts = change - head
    head_move = (abs(shift) ** 2 * total + abs(turn) ** 2 * spread) / scheme.COUNT
    part_moves = _REGION_MEAN @ (np.abs(parts) ** 2 * weights)
    head_gain = _gain(head_move / _HEAD_MOVE**2)
    return as_xy(before + head_gain * head + _gain(part_moves / _PART_MOVE**2) * parts)


def _gain[Change: (float, Floats)](squared_change: Change) -> Change:
    return 1 - (1 - _LEAST_GAIN) / (1 + squared_change * squared_change)


def _angle(seen: float, last: float) -> float:
    change = math.remainder(seen - last, 360)
    return math.remainder(last + change * _gain((change / _POSE_MOVE) ** 2), 360)


def _held(belief: Floats, last_visibility: Floats) -> Floats:
    """Hysteresis: a point changes sides only on clear evidence, and a region on clearer still."""
    sides = np.copysign(1.0, last_visibility - 0.5)
    lean = _POINT_HOLD * sides + np.copysign(_REGION_HOLD, _REGION_MEAN @ sides - 1e-6)
    held: Floats = belief + lean * belief * (1 - belief)
    return held

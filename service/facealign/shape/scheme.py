"""The 68 points of iBUG 300-W. Left and right are the person's own."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facealign.arrays import Floats, Indices

NAME = "ibug68"
COUNT = 68

REGIONS = {
    "jaw": slice(0, 17),
    "right_eyebrow": slice(17, 22),
    "left_eyebrow": slice(22, 27),
    "nose": slice(27, 36),
    "right_eye": slice(36, 42),
    "left_eye": slice(42, 48),
    "mouth": slice(48, 68),
}
EYES = slice(36, 48)
OUTER_EYE_CORNERS = (36, 45)
MOUTH_CORNERS = (48, 54)
NOSE_TIP = 30
CHIN = 8
# Pairs of an upper and a lower point: two across each eye, the right first; three across the lips.
LID_GAPS: Indices = np.array([(37, 41), (38, 40), (43, 47), (44, 46)])
LIP_GAPS: Indices = np.array([(61, 67), (62, 66), (63, 65)])
OUTER_LIP_GAPS: Indices = np.array([(50, 58), (51, 57), (52, 56)])

NAMES = tuple(
    f"{region}_{i}" for region, span in REGIONS.items() for i in range(span.stop - span.start)
)


class Contour(NamedTuple):
    points: range
    closed: bool


CONTOURS = {
    "jaw": Contour(range(17), False),
    "right_eyebrow": Contour(range(17, 22), False),
    "left_eyebrow": Contour(range(22, 27), False),
    "nose_bridge": Contour(range(27, 31), False),
    "nose_base": Contour(range(31, 36), False),
    "right_eye": Contour(range(36, 42), True),
    "left_eye": Contour(range(42, 48), True),
    "outer_lips": Contour(range(48, 60), True),
    "inner_lips": Contour(range(60, 68), True),
}


def _neighbours(step: int) -> Indices:
    found = []
    for points, closed in CONTOURS.values():
        places = np.arange(len(points)) + step
        found.append(np.take(points, places, mode="wrap" if closed else "clip"))
    return np.concatenate(found)


# Each point's neighbours along its contour. The end of an open contour is its own neighbour.
PREVIOUS, NEXT = _neighbours(-1), _neighbours(1)

# MIRROR[i] is the point that i becomes in a mirrored photo.
MIRROR: Indices = np.r_[
    16:-1:-1, 26:16:-1, 27:31, 35:30:-1, 45:41:-1, 47, 46, 39:35:-1, 41, 40,
    54:47:-1, 59:54:-1, 64:59:-1, 67:64:-1,
]  # fmt: skip


def mirrored(shapes: NDArray[np.complex128]) -> NDArray[np.complex128]:
    """Shapes (..., 68) as a mirror at x = 0 shows them."""
    return -shapes[..., MIRROR].conj()


def _head() -> Floats:
    half = np.array([
        (-50, -26, 43), (-50, -13, 42), (-48, 0, 41), (-45, 13, 40), (-40, 25, 35), (-33, 35, 27),
        (-23, 44, 17), (-12, 51, 7), (0, 53, 4), (-41, -35, 7), (-34, -41, -1), (-26, -42, -9),
        (-16, -41, -14), (-8, -37, -18), (0, -27, -18), (0, -19, -23), (0, -10, -29), (0, -2, -34),
        (-10, 4, -18), (-5, 6, -21), (0, 7, -22), (-31, -26, 1), (-25, -29, -3), (-19, -29, -4),
        (-13, -25, -4), (-19, -24, -4), (-26, -24, -2), (-20, 19, 1), (-12, 17, -10), (-5, 15, -17),
        (0, 16, -18), (13, 26, -6), (6, 29, -11), (0, 30, -12), (-17, 20, 0), (-5, 19, -15),
        (0, 20, -16), (5, 23, -12), (0, 24, -13),
    ]) / 100  # fmt: skip
    listed = np.flatnonzero(np.arange(COUNT) <= MIRROR)
    head = np.empty((COUNT, 3))
    head[listed], head[MIRROR[listed]] = half, half * (-1, 1, 1)
    return head


# (68, 3) An average head, one jaw wide: x to the photo's right, y down, z away from the camera.
# The proportions come from a rigid factorisation of the 300-W labels.
HEAD = _head()

"""Where a face is: the turned square that detectors give and crops are cut from."""

import cmath
import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from facealign.arrays import Floats
from facealign.shape import scheme


class Box(NamedTuple):
    """An upright box in photo pixels."""

    x: float
    y: float
    width: float
    height: float

    @classmethod
    def around(cls, points: Floats) -> Self:
        """The box that bounds `points` (n, 2)."""
        xs, ys = points.T.tolist()  # Quicker than NumPy's reductions, on so few.
        left, top = min(xs), min(ys)
        return cls(left, top, max(xs) - left, max(ys) - top)

    def intersection(self, other: Box) -> float:
        width = min(self.x + self.width, other.x + other.width) - max(self.x, other.x)
        height = min(self.y + self.height, other.y + other.height) - max(self.y, other.y)
        return max(width, 0.0) * max(height, 0.0)

    def iou(self, other: Box) -> float:
        """Intersection over union."""
        shared = self.intersection(other)
        union = self.width * self.height + other.width * other.height - shared
        return shared / union if shared else 0.0


def _roll_weights() -> Floats:
    """Weights whose sum over the points is the axis from the face's right side to its left."""
    weights = np.zeros(scheme.COUNT)
    weights[scheme.REGIONS["left_eye"]] = 1
    return weights - weights[scheme.MIRROR]


def _down_weights() -> Floats:
    """Weights whose sum over the points is the axis from the eyes to the mouth."""
    weights = np.zeros(scheme.COUNT)
    for span, sign in ((scheme.EYES, -6), (scheme.REGIONS["mouth"], 6)):
        weights[span] = sign / (span.stop - span.start)
    return weights


# The eye line vanishes in profile, so the eyes-to-mouth line, turned a quarter, joins it.
_ACROSS = _roll_weights() - 1j * _down_weights()


@dataclass(frozen=True, slots=True)
class FaceFrame:
    """The square that bounds a face's landmarks once the face is turned upright.

    `x`, `y` (its centre) and `size` (its side) are photo pixels. `roll` is in radians, clockwise
    on the screen.
    """

    x: float
    y: float
    size: float
    roll: float = 0.0

    @classmethod
    def around(cls, points: Floats) -> Self:
        """The square of a face's landmarks (68, 2)."""
        z = np.ascontiguousarray(points, np.float64).view(np.complex128)[:, 0]
        roll = cmath.phase(_ACROSS @ z)
        turn = cmath.rect(1, roll)
        box = Box.around((z / turn).view(np.float64).reshape(-1, 2))
        centre = complex(box.x + box.width / 2, box.y + box.height / 2) * turn
        return cls(centre.real, centre.imag, max(box.width, box.height), roll)

    @classmethod
    def of_box(cls, box: Box) -> Self:
        """A first guess from a box of unknown convention."""
        size = math.sqrt(box.width * box.height)
        return cls(box.x + box.width / 2, box.y + box.height / 2, size)

    def crop_to_photo(self, side: int, margin: float, *, mirrored: bool = False) -> Floats:
        """The (2, 3) map to the photo from a crop, `side` px wide, of `margin` times the square."""
        step = cmath.rect(self.size * margin / side, self.roll)
        right, down = -step if mirrored else step, step * 1j
        origin = complex(self.x, self.y) - (right + down) * (side - 1) / 2
        return np.array(
            [[right.real, down.real, origin.real], [right.imag, down.imag, origin.imag]]
        )


def transform(matrix: Floats, points: Floats) -> Floats:
    """Apply a (2, 3) affine map to points (..., 2)."""
    moved: Floats = points @ matrix[:, :2].T + matrix[:, 2]
    return moved

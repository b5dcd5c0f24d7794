"""Geometry of the plane. A point is the complex number x + iy, so a similarity is a·z + b."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from facealign.arrays import Floats
from facealign.shape import scheme

Points = NDArray[np.complex128]


def as_points(xy: Floats) -> Points:
    """(..., 2) coordinates as (...) complex numbers."""
    return np.ascontiguousarray(xy, np.float64).view(np.complex128)[..., 0]


def as_xy(points: Points) -> Floats:
    """(...) complex numbers as (..., 2) coordinates."""
    return points[..., None].view(np.float64)


def inverse(matrices: Floats) -> Floats:
    """The inverses of symmetric matrices (..., 2, 2)."""
    adjugates = matrices[..., ::-1, ::-1] * ((1.0, -1.0), (-1.0, 1.0))
    determinants = np.vecdot(matrices[..., :1, :], adjugates[..., :1, :])
    inverted: Floats = adjugates / determinants[..., None]
    return inverted


def quadratic_form(matrices: Floats, vectors: Points) -> Floats:
    """vᵀMv for symmetric matrices (..., 2, 2) and vectors (...), which broadcast."""
    x, y = vectors.real, vectors.imag
    return (matrices[..., 0, 0] * x + 2 * matrices[..., 0, 1] * y) * x + matrices[..., 1, 1] * y * y


def normals(shape: Points) -> Points:
    """(68,) The unit normal of each point's contour."""
    across: Points = 1j * np.exp(1j * np.angle(shape[scheme.NEXT] - shape[scheme.PREVIOUS]))
    return across


class Similarity(NamedTuple):
    """The map z → turn·z + shift, from the shape model's frame to the photo."""

    turn: complex
    """The scale times e^(i·angle)."""
    shift: complex

    @classmethod
    def between(cls, centred: Points, target: Points) -> Self:
        """The least-squares map from points (n,) whose mean is 0 to `target` (n,)."""
        turn = complex(np.vdot(centred, target)) / float(np.vdot(centred, centred).real)
        # A target that has shrunk to one point must still leave a map that can be undone.
        return cls(turn if abs(turn) > 1e-9 else 1e-9, complex(target.sum()) / len(target))

    def apply(self, points: Points) -> Points:
        return points * self.turn + self.shift

    def undo(self, points: Points) -> Points:
        return (points - self.shift) * (1 / self.turn)

    def undo_covariances(self, covariances: Floats) -> Floats:
        """Covariances (..., 2, 2) of the photo as the model's frame has them: R·C·Rᵀ."""
        back = 1 / self.turn
        cc, cs, ss = back.real**2, back.real * back.imag, back.imag**2
        both_sides = np.array(
            ((cc, cs, cs, ss), (-cs, cc, -ss, cs), (-cs, -ss, cc, cs), (ss, -cs, -cs, cc))
        )
        moved: Floats = covariances.reshape(-1, 4) @ both_sides
        return moved.reshape(covariances.shape)

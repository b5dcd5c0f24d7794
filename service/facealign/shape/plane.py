"""Geometry of the plane. A point is the complex number x + iy, so a similarity is a·z + b."""

from typing import Any, NamedTuple, Self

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


class Ellipses(NamedTuple):
    """Symmetric 2×2 matrices, such as covariances, as the maps v → mean·v + skew·v̄.

    The eigenvalues are mean ± |skew|. In this form a whole array is turned or inverted in a few
    operations.
    """

    mean: Floats
    skew: Points

    @classmethod
    def of(cls, matrices: Floats) -> Self:
        """From matrices (..., 2, 2)."""
        first, second = matrices[..., 0, 0], matrices[..., 1, 1]
        mean = (first + second) * 0.5
        return cls(mean, as_points(matrices[..., 0, :]) - mean)

    def matrices(self) -> Floats:
        """(..., 2, 2)"""
        return as_xy(np.stack([self.mean + self.skew, 1j * (self.mean - self.skew)], -1))

    def at(self, index: Any) -> Ellipses:
        return Ellipses(self.mean[index], self.skew[index])

    def scaled(self, factors: Floats | float) -> Ellipses:
        return Ellipses(self.mean * factors, self.skew * factors)

    def mapped(self, scale_rotation: complex) -> Ellipses:
        """The covariances of points that have been multiplied by `scale_rotation`."""
        return Ellipses(self.mean * abs(scale_rotation) ** 2, self.skew * scale_rotation**2)

    def widened(self, variances: Floats | float) -> Ellipses:
        """With round covariances added."""
        return Ellipses(self.mean + variances, self.skew)

    def inverse(self) -> Ellipses:
        factors = 1 / (self.mean**2 - np.abs(self.skew) ** 2)
        return Ellipses(self.mean * factors, self.skew * -factors)

    def clipped(self, least: float, most: float) -> Ellipses:
        """The nearest matrices whose eigenvalues are in a range."""
        gap = np.abs(self.skew) + 1e-12
        low, high = np.clip([self.mean - gap, self.mean + gap], least, most)
        return Ellipses((high + low) / 2, self.skew * ((high - low) / (2 * gap)))

    def times(self, vectors: Points) -> Points:
        """Mv."""
        products: Points = self.mean * vectors + self.skew * vectors.conj()
        return products

    def quadratic_form(self, vectors: Points) -> Floats:
        """vᵀMv."""
        return (self.times(vectors) * vectors.conj()).real


def normals(shape: Points) -> Points:
    """(68,) The unit normal of each point's contour."""
    across: Points = 1j * np.exp(1j * np.angle(shape[scheme.NEXT] - shape[scheme.PREVIOUS]))
    return across


class Similarity(NamedTuple):
    """The map z → scale_rotation·z + shift, from the shape model's frame to the photo."""

    scale_rotation: complex
    """The scale times e^(i·angle)."""
    shift: complex

    @classmethod
    def between(cls, centred: Points, target: Points) -> Self:
        """The least-squares map from points (n,) whose mean is 0 to `target` (n,)."""
        scale_rotation = complex(np.vdot(centred, target)) / float(np.vdot(centred, centred).real)
        # A target that has shrunk to one point must still leave a map that can be undone.
        return cls(
            scale_rotation if abs(scale_rotation) > 1e-9 else 1e-9,
            complex(target.sum()) / len(target),
        )

    def apply(self, points: Points) -> Points:
        return points * self.scale_rotation + self.shift

    def undo(self, points: Points) -> Points:
        return (points - self.shift) * (1 / self.scale_rotation)

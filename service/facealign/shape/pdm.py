"""The point distribution model of "Face Alignment Robust to Occlusion" (eq. 1, 5 and 6)."""

from pathlib import Path
from typing import Self

import numpy as np

from facealign.arrays import Floats
from facealign.shape import scheme
from facealign.shape.frame import FaceFrame
from facealign.shape.plane import Points, Similarity, as_points, as_xy

SIMILARITY_VECTORS = 4
_SIZE = 2 * scheme.COUNT
# So broad that the prior holds the pose only when no point does.
_SIMILARITY_VARIANCE = float(scheme.COUNT)
_LEAST_VARIANCE = 4e-6


def generalised_procrustes(shapes: Points) -> tuple[Points, Points]:
    """The upright mean (68,) of shapes (n, 68), and the shapes in its tangent space.

    The mean is centred on 0 and its root-mean-square radius is 1.
    """
    centred = shapes - shapes.mean(1, keepdims=True)
    units = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    # Aligning to the mean and averaging, over and over, converges to this eigenvector.
    mean = np.linalg.eigh(units.T @ units.conj())[1][:, -1] * np.sqrt(scheme.COUNT)
    mean = mean * np.exp(-1j * FaceFrame.around(as_xy(mean)).roll)
    aligned = centred / (centred @ mean.conj() / scheme.COUNT)[:, None]
    return mean, aligned


class ShapeModel:
    """S = X + Φp (eq. 1) with a Gaussian prior on p, in a frame where X is upright and of radius 1.

    Φ keeps every eigenvector, so it can draw any shape; the prior says which are faces.
    """

    def __init__(self, mean: Points, basis: Floats, variances: Floats) -> None:
        self.mean = mean
        """(68,) X."""
        self.basis = basis
        """(136, 136) Φ, orthonormal, over (x0, y0, x1…). Its first four columns are the pose."""
        self.variances = variances
        """(136,) The prior variance of each parameter."""
        self.point_variances = self.variances_beyond(SIMILARITY_VECTORS)
        """(68,) How each point varies along one axis once the pose is known: Σ_m of eq. 7."""
        self._frame = FaceFrame.around(as_xy(mean))

    @classmethod
    def train(cls, shapes: Floats) -> Self:
        """Learn from shapes (n, 68, 2) and their mirror images."""
        points = as_points(shapes)
        mean, aligned = generalised_procrustes(np.vstack([points, scheme.mirrored(points)]))
        ones = np.ones_like(mean)
        pose = as_xy(np.stack([mean, 1j * mean, ones, 1j * ones])).reshape(-1, _SIZE).T
        pose = pose / np.sqrt(scheme.COUNT)
        rest = np.linalg.svd(pose)[0][:, SIMILARITY_VECTORS:]
        bends = as_xy(aligned - mean).reshape(-1, _SIZE)
        # One made-up sample of smooth warps, so that a dozen shapes do not forbid all others.
        warps = np.kron(0.01 * np.exp(-(np.abs(mean[:, None] - mean) ** 2)), np.eye(2))
        covariance = (bends.T @ bends + warps) / len(bends)
        variances, vectors = np.linalg.eigh(rest.T @ covariance @ rest)
        floor = _LEAST_VARIANCE + 2e-3 / len(bends)
        return cls(
            mean,
            np.hstack([pose, rest @ vectors[:, ::-1]]),
            np.r_[[_SIMILARITY_VARIANCE] * SIMILARITY_VECTORS, variances[::-1] + floor],
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as saved:
            return cls(as_points(saved["mean"]), saved["basis"], saved["variances"])

    def save(self, path: Path) -> None:
        np.savez(path, mean=as_xy(self.mean), basis=self.basis, variances=self.variances)

    def pose_of(self, shape: Points) -> Similarity:
        """The map to the photo from the frame in which `shape` (68,) lies in the tangent space."""
        return Similarity.between(self.mean, shape)

    def placed_in(self, frame: FaceFrame) -> Points:
        """(68,) The mean shape, moved so that `frame` is its frame."""
        own = self._frame
        scale_rotation = frame.size / own.size * np.exp(1j * frame.roll)
        placed: Points = (self.mean - complex(own.x, own.y)) * scale_rotation + complex(
            frame.x, frame.y
        )
        return placed

    def variances_beyond(self, count: int) -> Floats:
        """(68,) Each point's variance along one axis, from all but the first `count` vectors."""
        variances: Floats = self.basis[:, count:] ** 2 @ self.variances[count:]
        return (variances[::2] + variances[1::2]) / 2

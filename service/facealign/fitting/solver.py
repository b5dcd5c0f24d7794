"""The closed-form fit: eq. 5 and 6 of "Face Alignment Robust to Occlusion".

Everything here is in the shape model's frame, and a shape is its offsets from the mean.
"""

from typing import NamedTuple

import cv2
import numpy as np

from facealign.arrays import Indices
from facealign.shape import scheme
from facealign.shape.pdm import SIMILARITY_VECTORS, ShapeModel
from facealign.shape.plane import Ellipses, Points, as_points, as_xy


class Solution(NamedTuple):
    shape: Points
    """(68,) Φp."""
    energy: float
    """pᵀΛ⁻¹p: how unlike a face the shape is. On average, at most 1 for each mode."""


class Solver:
    """Solves for the pose and the first `modes` modes. The rest become each point's own detail."""

    def __init__(self, model: ShapeModel, modes: int, stiffness: float = 1) -> None:
        count = min(SIMILARITY_VECTORS + modes, len(model.variances) - 1)
        # Scaled so that each parameter's prior variance is 1, before `stiffness` divides it.
        self._flat = np.ascontiguousarray((model.basis * np.sqrt(model.variances))[:, :count].T)
        self._modes = self._flat.view(np.complex128)
        self._conjugates = self._modes.conj()
        self._prior = stiffness * np.eye(count)
        self._by_point = self._flat.T.copy().reshape(scheme.COUNT, 2, count)
        self._stiffness = stiffness
        self.detail = model.variances_beyond(count)
        """(68,) The variance along one axis that the modes leave to each point."""

    def fit(self, precisions: Ellipses, pulls: Points) -> Solution:
        """The shape for each point's A (68,) and b = A·offset (68,). An A of 0 leaves it out.

        The paper has no prior, which lets a few points draw a monster. With the prior Λ,
        p = (ΦᵀAΦ + Λ⁻¹)⁻¹Φᵀb.
        """
        weighted = precisions.mean * self._modes + precisions.skew * self._conjugates
        system = weighted.view(np.float64) @ self._flat.T + self._prior
        target = self._flat @ pulls.view(np.float64)
        p = cv2.solve(system, target[:, None], flags=cv2.DECOMP_CHOLESKY)[1].ravel()
        return Solution((p @ self._flat).view(np.complex128), float(p @ p))

    def hallucinate(self, landmarks: Indices, offsets: Points, covariances: Ellipses) -> Points:
        """The same fit to many small subsets at once: their shapes (n, 68).

        Subset i sees `landmarks[i]` (M,) at `offsets[i]` (M,) with `covariances[i]` (M,). By the
        Woodbury identity each needs a system of only 2M unknowns.
        """
        count, size = landmarks.shape
        rows = self._by_point[landmarks].reshape(count, 2 * size, -1)
        system = rows @ rows.mT.copy()
        own = np.arange(size)
        blocks = system.reshape(count, size, 2, size, 2)
        blocks[:, own, :, own] += covariances.scaled(self._stiffness).matrices().swapaxes(0, 1)
        p = np.linalg.solve(system, as_xy(offsets).reshape(count, -1, 1)).mT @ rows
        return as_points((p @ self._flat).reshape(count, -1, 2))

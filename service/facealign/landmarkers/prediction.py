"""What the landmark network says of a face, in the photo's pixels."""

import math
from typing import Any, NamedTuple

import numpy as np

from facealign.arrays import Floats, Singles
from facealign.shape import scheme
from facealign.shape.frame import FaceFrame
from facealign.shape.plane import Ellipses, Points

_SHARP_RANK = scheme.COUNT // 8


class Prediction(NamedTuple):
    frame: FaceFrame
    """The crop's."""
    points: Points
    """(68,)"""
    covariances: Ellipses
    """(68,)"""
    deviations: Floats
    """(68,) The root of each covariance's trace."""
    spread: float
    """The mean deviation, in fiftieths of the frame: about 1 for a clear face."""
    hidden: Singles
    """(68,) The uncalibrated logit."""
    face: float
    """The logit of "this is an upright face"."""
    quarters: int
    """The clockwise quarter turns by which the face seems rotated in the crop."""
    yaw: float | None

    @classmethod
    def of(
        cls,
        frame: FaceFrame,
        points: Points,
        covariances: Ellipses,
        hidden: Singles,
        face: float,
        quarters: int = 0,
        yaw: float | None = None,
    ) -> Prediction:
        deviations = np.sqrt(2 * covariances.mean)
        spread = float(deviations.sum()) * (50 / scheme.COUNT) / frame.size
        return cls(frame, points, covariances, deviations, spread, hidden, face, quarters, yaw)

    @property
    def sharpest(self) -> float:
        """The log deviation of the best peaks. A covered face has sharp ones, a lookalike none."""
        return math.log(np.partition(self.deviations, _SHARP_RANK)[_SHARP_RANK] / self.frame.size)

    def expected_nme(self, sigma: Floats) -> float:
        """In % of the eye distance, if the points' mean errors are `sigma` (68,)."""
        right, left = map(self.points.item, scheme.OUTER_EYE_CORNERS)
        return float(sigma.sum()) * (100 / scheme.COUNT) / max(abs(right - left), 1e-6)

    def merged(self, other: Prediction, looks: int) -> Prediction:
        """With one more look, where this one stands for `looks` of them.

        Each point follows the surer, and is less sure if they differ.
        """

        def mean(earlier: Any, latest: Any) -> Any:
            return (looks * earlier + latest) / (looks + 1)

        own, its = self.covariances, other.covariances
        share = own.mean**2 / (own.mean**2 + looks * its.mean**2)
        apart, rest = other.points - self.points, 1 - share
        gap = share * rest / 2
        covariances = Ellipses(
            rest * own.mean + share * its.mean + gap * np.abs(apart) ** 2,
            rest * own.skew + share * its.skew + gap * apart**2,
        )
        return Prediction.of(
            self.frame,
            self.points + share * apart,
            covariances,
            mean(self.hidden, other.hidden),
            mean(self.face, other.face),
            yaw=None if self.yaw is None or other.yaw is None else mean(self.yaw, other.yaw),
        )

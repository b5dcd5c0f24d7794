"""What the SVM responses say of a fitted shape: visibility, expected error, and face or not.

The paper calls an inlier visible. But a linear detector fires on many a mask's edge and misses
many a cheek, while cover hides neighbours together. So three small regressions read the responses
under the shape at every level, each point's own and those around it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from facealign.arrays import Floats, Singles
from facealign.fitting.base import Fit, Responses
from facealign.fitting.maps import SmoothedMaps
from facealign.landmarkers.base import Confidence
from facealign.shape import scheme
from facealign.shape.frame import FaceFrame
from facealign.shape.pdm import ShapeModel
from facealign.shape.plane import as_points

# In radii of the face.
_NEIGHBOURHOODS = np.array([0.15, 0.3, 0.6, 10.0])
_KERNEL = 0.1
_SHORTEST_ERROR, _LONGEST_ERROR = 1e-3, 0.5


def logistic[Scores: (Floats, Singles)](scores: Scores) -> Scores:
    chances: Scores = 1 / (1 + np.exp(-scores.clip(-30, 30)))
    return chances


class ConfidenceFeatures(NamedTuple):
    points: Floats
    """(68, n) For each point."""
    face: Floats
    """(m,) For the whole face."""


def support(responses: Responses, fit: Fit) -> Floats:
    """(68, 4) How each point's response under the shape compares with the rest of its map."""
    assert responses.maps
    under = SmoothedMaps(responses.maps, _KERNEL).strength_at(as_points(fit.shape))
    logs = np.log(np.stack([under, responses.maps.strengths.mean((1, 2))], 1) + 0.01) / 4
    return np.column_stack([under, responses.confidences[:, 0], logs])


def confidence_features(
    model: ShapeModel, supports: Sequence[Floats], fit: Fit
) -> ConfidenceFeatures:
    """The inputs of the regressions, from the `support` at each level."""
    shape, own = as_points(fit.shape), np.hstack(supports)
    upright = model.pose_of(shape).undo(shape)
    distances = np.abs(upright[:, None] - upright) / _NEIGHBOURHOODS[:, None, None]
    nearness = np.exp(-0.5 * np.minimum(distances**2, 60))
    around = nearness @ own / nearness.sum(2, keepdims=True)
    points = np.hstack([own, *around, np.eye(scheme.COUNT)])
    quarters = np.sort(own, 0).reshape(4, -1, own.shape[1]).mean(1)
    regions = [level[span, 0].mean() for level in supports for span in scheme.REGIONS.values()]
    return ConfidenceFeatures(points, np.r_[quarters.ravel(), regions, 1])


@dataclass(frozen=True, slots=True)
class ConfidenceModel:
    """The weights of the three regressions on the features."""

    visible: Floats
    """To the log-odds that a point is uncovered."""
    error: Floats
    """To the log of a point's expected error, in sides of the face's frame."""
    face: Floats
    """To the log-odds of a face."""

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as saved:
            return cls(*(saved[field.name] for field in fields(cls)))

    def save(self, path: Path) -> None:
        np.savez(path, visible=self.visible, error=self.error, face=self.face)

    def predict(self, features: ConfidenceFeatures, fit: Fit) -> Confidence:
        error = np.exp(features.points @ self.error).clip(_SHORTEST_ERROR, _LONGEST_ERROR)
        return Confidence(
            visibility=logistic(features.points @ self.visible),
            sigma=error * FaceFrame.around(fit.shape).size,
            score=float(logistic(np.asarray(features.face @ self.face))),
        )

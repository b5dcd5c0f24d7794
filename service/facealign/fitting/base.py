"""The aligner seam: responses go in, and a fit comes out."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, Self

import numpy as np

from facealign.arrays import Flags, Floats, Singles
from facealign.shape import scheme
from facealign.shape.plane import Ellipses, Points

AlignerName = Literal["ransac", "sparse", "btsm"]

_CERTAIN = np.ones((scheme.COUNT, 1))


class ResponseMaps(NamedTuple):
    """Each landmark's response map, on a grid that is laid over the photo."""

    strengths: Singles
    """(68, side, side) Each map's probabilities, in rows and columns of cells."""
    centres: Points
    """(68,) Where each map's middle cell lies."""
    step: complex
    """From a cell to the next in its row."""
    spread: Ellipses
    """(68,) How each landmark's response spreads around the true point (eq. 2), in cells."""


@dataclass(frozen=True, slots=True)
class Responses:
    """What a model sees of one face. Every length is in photo pixels."""

    start: Points
    """(68,) The shape that iterative aligners start from."""
    peaks: Points
    """(68, K) Each landmark's candidates, strongest first."""
    covariances: Ellipses
    """(68, K) Each peak's uncertainty: the inverse of A in the paper's eq. 3."""
    confidences: Floats
    """(68, K) Each peak's height, from 0 to 1. 0 marks an empty place."""
    covered: Floats
    """(68,) The probability that something hides the point; 0 where the model cannot tell."""
    maps: ResponseMaps | None = None
    """The maps that the peaks were found in. A network has none."""
    final: bool = True
    """False if the fit will only place the next search windows, and needs no refinement."""

    @classmethod
    def of_points(cls, points: Points, covariances: Ellipses, covered: Floats) -> Self:
        """A network's responses: one peak and one covariance (68,) for each landmark."""
        return cls(points, points[:, None], covariances.at(np.s_[:, None]), _CERTAIN, covered)


@dataclass(frozen=True, slots=True)
class Fit:
    """An aligner's answer."""

    shape: Floats
    """(68, 2) The landmarks, in photo pixels."""
    inliers: Flags
    """(68,) The points that were seen and that agree with the shape."""
    iterations: int
    """Subsets drawn by RANSAC; rounds of the other aligners."""
    median_residual: float | None
    """The median Mahalanobis distance (the root of eq. 7) of the points seen, if any is."""


class Aligner(Protocol):
    """Safe to share between threads. The same responses always give the same fit."""

    def fit(self, responses: Responses) -> Fit:
        """Fit the shape model to one face's responses."""

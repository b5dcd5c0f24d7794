"""The responses seam: what a model sees of one face, in the form that every aligner takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from facealign.arrays import Flags, Floats
from facealign.photos.photo import Photo
from facealign.shape.square import Square


@dataclass(frozen=True, slots=True)
class Look:
    """One look at a face: where, how many looks came before, and the last one's shape (68, 2)."""

    square: Square
    stage: int = 0
    shape: Floats | None = None


@dataclass(frozen=True, slots=True)
class Responses:
    """Each landmark's response map and its peaks. Every length is in photo pixels."""

    start: Floats
    """(68, 2) The shape that iterative aligners start from."""
    peaks: Floats
    """(68, K, 2) The peaks of each map, strongest first."""
    covariances: Floats
    """(68, K, 2, 2) Each peak's uncertainty: the inverse of A in the paper's eq. 3."""
    confidences: Floats
    """(68, K) Each peak's height, from 0 to 1. 0 marks an empty place."""
    cells: Floats
    """(68, V, 2) The places where each map is sampled."""
    strengths: Floats
    """(68, V) The map's value at each of them."""
    spread: Floats
    """(68, 2, 2) How each landmark's response spreads around the true point (eq. 2)."""
    covered: Floats
    """(68,) The probability that something hides the point; 0 where the model cannot tell."""
    score: float = 1.0
    """The probability that this is a face; 1 where the model cannot tell."""


@dataclass(frozen=True, slots=True)
class Fit:
    """An aligner's answer."""

    shape: Floats
    """(68, 2) The landmarks, in photo pixels."""
    inliers: Flags
    """(68,) The points that were seen and that agree with the shape."""
    iterations: int
    """Subsets drawn by RANSAC; rounds of the other aligners."""
    median_residual: float
    """The median Mahalanobis distance (the root of eq. 7) of the points not known as covered."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """How far a fit can be trusted."""

    visibility: Floats
    """(68,) The calibrated probability that nothing covers the point."""
    sigma: Floats
    """(68,) The expected error in photo pixels."""
    score: float
    """How surely this is a face. A detection below 0.5 is dropped."""


class Responder(Protocol):
    """Makes the response maps of a model. Safe to share between threads."""

    def respond(self, photo: Photo, looks: Sequence[Look]) -> list[Responses]:
        """The responses of each look."""

    def look_again(self, look: Look, responses: Responses, fit: Fit) -> Look | None:
        """The next look that the face needs, or None if this fit is final."""

    def judge(self, look: Look, responses: Responses, fit: Fit) -> Verdict:
        """The verdict on a final fit."""

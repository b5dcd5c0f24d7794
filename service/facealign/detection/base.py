"""The detector seam."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from facealign.arrays import Pixels
from facealign.photos.photo import Photo
from facealign.shape.frame import FaceFrame

DetectorName = Literal["auto", "neural", "viola_jones"]
"""`auto` means `neural`."""


class Vote(NamedTuple):
    """One window's or cell's claim that there is a face."""

    score: float
    centre: complex
    size: float
    heading: complex = 1
    """Its angle is the face's roll."""


class Detection(NamedTuple):
    """A candidate face, the detector's belief in it (0 to 1) and the detector's name."""

    frame: FaceFrame
    score: float
    detector: str
    evidence: float = 0.0
    """What that belief adds to the logit of the face's score."""


@dataclass(frozen=True, slots=True)
class DetectorSettings:
    """A manifest's `search`. The defaults are those of format 1. Sizes are a scan's pixels."""

    smallest: float = 24
    """The least face that one scan finds dependably."""
    faintest: float = 12
    """The least that it finds at all."""
    largest: float = 240
    log_light: bool = False
    """Whether it sees the logarithm of each colour."""
    knows_roll: bool = False
    """Whether it finds faces that are on their side or upside down."""
    candidate_score: float = 0.18
    """A detection under this is not worth another look."""
    sure_score: float = 0.75
    """A detection with this score is nearly always a face."""
    evidence_weight: float = 0.0
    """A detection's evidence over the logit of its score."""
    verifier_share: float = 0.0
    evidence_share: float = 0.0
    """Where the verifier has looked, its shares of the score's logit and of the evidence.

    The second is less, since the landmarker tends to make the verifier's mistakes.
    """
    verified_score: float = 0.0
    """A detection under this, after the verifier's look, is not worth a landmarker's time."""

    @property
    def likely_score(self) -> float:
        return (self.candidate_score + self.sure_score) / 2


class Detector(Protocol):
    """Safe to share between threads."""

    @property
    def name(self) -> str: ...

    @property
    def settings(self) -> DetectorSettings: ...

    def scan(self, pixels: Pixels, least_score: float) -> list[Vote]:
        """The votes in one RGB picture, in its pixels."""

    def verify(self, photo: Photo, found: Sequence[Detection]) -> Sequence[Detection]:
        """Each with a better frame and score, if the detector has a way to them."""

    def largest_in(self, width: float, height: float) -> float:
        """The largest face that a scan of this size finds."""

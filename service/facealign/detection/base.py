"""The detector seam."""

from dataclasses import dataclass
from typing import Literal

from facealign.shape.square import Square

DetectorName = Literal["auto", "neural", "viola_jones"]


@dataclass(frozen=True, slots=True)
class Detection:
    """A candidate face, the detector's belief in it (0 to 1) and the detector's name."""

    square: Square
    score: float
    detector: str

"""What a caller may choose for one photo."""

from dataclasses import dataclass
from typing import Literal

from facealign.detection.base import DetectorName
from facealign.shape.square import Box

AlignerName = Literal["ransac", "sparse", "btsm"]


@dataclass(frozen=True, slots=True)
class Options:
    aligner: AlignerName = "ransac"
    detector: DetectorName | None = None
    """None takes the model's own."""
    boxes: tuple[Box, ...] = ()
    """Faces from another detector. Each gets a face, and detection is skipped."""
    max_faces: int | None = None
    min_face_size: float | None = None
    """Pixels, of the longer side of the landmarks' box."""

"""What a caller may choose for one photo."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import get_args

from facealign.detection.base import DetectorName
from facealign.errors import BadParameter
from facealign.fitting.base import AlignerName
from facealign.shape.frame import Box

DEFAULT_MIN_SCORE = 0.5

_ALIGNERS, _DETECTORS = get_args(AlignerName), get_args(DetectorName)
_FARTHEST = 1_000_000
_NUMBER = (float, int, Real)  # The first two are the quickest to test.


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
    min_score: float = DEFAULT_MIN_SCORE

    def __post_init__(self) -> None:
        for name, value, choices in (
            ("aligner", self.aligner, _ALIGNERS),
            ("detector", self.detector or _DETECTORS[0], _DETECTORS),
        ):
            if value not in choices:
                raise BadParameter(f"`{name}` is {value!r}, not one of {', '.join(choices)}.")
        for box in self.boxes:
            # Written so that a NaN fails.
            if not (all(abs(value) <= _FARTHEST for value in box) and min(box[2:]) >= 1):
                raise BadParameter(
                    f"`box` is {','.join(f'{value:g}' for value in box)}. Its width and height "
                    f"must be at least 1 pixel, and no number may pass {_FARTHEST:,}."
                )
        most, size, score = self.max_faces, self.min_face_size, self.min_score
        if most is not None and not (isinstance(most, int | Integral) and most >= 1):
            raise BadParameter(f"`max_faces` is {most!r}; give a whole number, at least 1.")
        if size is not None and not (isinstance(size, _NUMBER) and 0 <= size <= _FARTHEST):
            raise BadParameter(f"`min_face_size` is {size!r}; it goes from 0 to {_FARTHEST:,}.")
        if not (isinstance(score, _NUMBER) and 0 <= score <= 1):
            raise BadParameter(f"`min_score` is {score!r}; it goes from 0 to 1.")


def as_boxes(boxes: Iterable[Sequence[float]]) -> tuple[Box, ...]:
    try:
        return tuple([Box(*map(float, box)) for box in boxes])
    except TypeError, ValueError:
        raise BadParameter("`boxes` takes a list of (x, y, width, height).") from None

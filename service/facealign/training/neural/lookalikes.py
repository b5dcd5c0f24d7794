"""What the detector takes for faces in scenes, rightly and wrongly."""

import cmath
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tqdm import tqdm

from facealign.detection.base import Detector
from facealign.detection.scans import scan
from facealign.photos.crop import cut
from facealign.photos.photo import Photo
from facealign.shape.frame import FaceFrame
from facealign.training.neural.examples import Scene, centre, is_near

_LEAST_SCORE = 0.08
# The zoom and roll of the views of each scene that are scanned.
_VIEWS = ((0.5, 0.0), (1.0, 0.0), (0.33, 0.5), (0.7, math.pi / 2), (0.6, math.pi))


class Candidate(NamedTuple):
    scene: int
    frame: FaceFrame
    score: float
    is_face: bool


def candidates(detector: Detector, scenes: Sequence[Scene]) -> Iterator[Candidate]:
    """Those that are plainly a labelled face, and those that are plainly none."""
    for index, scene in enumerate(tqdm(scenes, desc="lookalikes", unit="photo")):
        for frame, score in _detections(detector, scene.photo):
            if (is_face := verdict(frame, scene)) is not None:
                yield Candidate(index, frame, score, is_face)


def verdict(frame: FaceFrame, scene: Scene) -> bool | None:
    """Whether a frame is of one of the scene's faces. None where that is unclear."""
    near = [face for face in scene.frames if is_near(frame, face)]
    if any(_is_on(frame, face) for face in near):
        return True
    return False if scene.complete and not near else None


def _is_on(frame: FaceFrame, face: FaceFrame) -> bool:
    return (
        abs(centre(frame) - centre(face)) < 0.3 * face.size and 0.65 < frame.size / face.size < 1.5
    )


def _detections(detector: Detector, photo: Photo) -> Iterator[tuple[FaceFrame, float]]:
    for zoom, roll in _VIEWS:
        whole = FaceFrame(photo.width / 2, photo.height / 2, max(photo.width, photo.height), roll)
        side = math.ceil(whole.size * zoom)
        to_photo = whole.crop_to_photo(side, 1.0)
        origin, step = complex(*to_photo[:, 2]), complex(*to_photo[:, 0])
        view = Photo.open(cut(photo, to_photo, side, side))
        for frame, score, *_ in scan(view, detector, 1, _LEAST_SCORE):
            place = origin + step * centre(frame)
            size, turn = frame.size * abs(step), frame.roll + cmath.phase(step)
            yield FaceFrame(place.real, place.imag, size, turn), score

"""What the detector takes for faces in scenes, rightly and wrongly."""

import cmath
import math
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from facealign.arrays import Floats
from facealign.detection.base import Detection, Detector
from facealign.detection.scans import scan
from facealign.landmarkers.neural import NeuralLandmarker
from facealign.photos.crop import cut
from facealign.photos.photo import Photo
from facealign.shape.frame import FaceFrame
from facealign.training.neural.corpus import kept
from facealign.training.neural.examples import Example, Scene, centre, is_near

_LEAST_SCORE = 0.08
# A landmarker that gives a candidate less than this is sure that it is no face.
_REFUSED = 0.1
# The zoom and roll of the views of each scene that are scanned. A face gets every second one.
_VIEWS = ((0.5, 0.0), (1.0, 0.0), (0.33, 0.5), (0.7, math.pi / 2), (0.6, math.pi))


class Candidate(NamedTuple):
    scene: int
    frame: FaceFrame
    score: float
    is_face: bool


def candidates(detector: Detector, scenes: Sequence[Scene]) -> Iterator[Candidate]:
    """Those that are plainly a labelled face, and those that are plainly none."""
    for index, scene in enumerate(tqdm(scenes, desc="lookalikes", unit="photo")):
        for frame, score in _detections(detector, scene.photo, _VIEWS):
            if (is_face := verdict(frame, scene)) is not None:
                yield Candidate(index, frame, score, is_face)


def in_scenes(detector: Detector, scenes: Sequence[Scene], path: Path) -> list[Candidate]:
    """The lookalikes. They are kept in `path`, an .npz file, for a resumed run."""
    found = _kept(path, (each for each in candidates(detector, scenes) if not each.is_face))
    return [c for c in found if not any(is_near(c.frame, f) for f in scenes[c.scene].frames)]


def beside_faces(
    detector: Detector, landmarker: NeuralLandmarker, faces: Sequence[Example], path: Path
) -> list[Candidate]:
    """As `in_scenes`: the ears, hands and clothes that scenes seldom show so close.

    A face's photo may hold others that have no label, so the `landmarker` must refuse each.
    """

    def search() -> Iterator[Candidate]:
        for index, face in enumerate(tqdm(faces, desc="lookalikes", unit="face")):
            for frame, score in _detections(detector, face.photo, _VIEWS[1::2]):
                found = [Detection(frame, score, detector.name)]
                if not is_near(frame, face.frame) and not any(
                    landmarker.settle(face.photo, found, _REFUSED)
                ):
                    yield Candidate(index, frame, score, is_face=False)

    return _kept(path, search())


def _kept(path: Path, found: Iterator[Candidate]) -> list[Candidate]:
    def table() -> dict[str, Floats]:
        return {"rows": np.reshape([(c.scene, c.score, *astuple(c.frame)) for c in found], (-1, 6))}

    return [
        Candidate(int(index), FaceFrame(*frame), score, is_face=False)
        for index, score, *frame in kept(path, table)["rows"].tolist()
    ]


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


def _detections(
    detector: Detector, photo: Photo, views: Sequence[tuple[float, float]]
) -> Iterator[tuple[FaceFrame, float]]:
    for zoom, roll in views:
        whole = FaceFrame(photo.width / 2, photo.height / 2, max(photo.width, photo.height), roll)
        side = math.ceil(whole.size * zoom)
        to_photo = whole.crop_to_photo(side, 1.0)
        origin, step = complex(*to_photo[:, 2]), complex(*to_photo[:, 0])
        view = Photo.open(cut(photo, to_photo, side, side))
        for frame, score, *_ in scan(view, detector, 1, _LEAST_SCORE):
            place = origin + step * centre(frame)
            size, turn = frame.size * abs(step), frame.roll + cmath.phase(step)
            yield FaceFrame(place.real, place.imag, size, turn), score

"""The neural detector, with Viola-Jones as a second opinion on its near misses."""

from facealign.detection.base import Detection, Detector
from facealign.detection.neural import NeuralDetector, is_likely
from facealign.photos.crop import cut
from facealign.photos.photo import Photo

_BORDERLINE_SCORE = 0.24
_SIDE, _MARGIN = 48, 1.8


class AutoDetector:
    def __init__(self, neural: NeuralDetector, viola_jones: Detector) -> None:
        self._neural, self._viola_jones = neural, viola_jones

    def detect(
        self, photo: Photo, min_face_size: float | None, least_score: float = 0
    ) -> list[Detection]:
        found = []
        for face in self._neural.candidates(photo, min_face_size, least_score):
            if is_likely(face, photo):
                found.append(face)
            elif face.score >= _BORDERLINE_SCORE and self._seconded(photo, face):
                found.append(Detection(face.square, face.score, "viola_jones"))
        return found

    def _seconded(self, photo: Photo, face: Detection) -> bool:
        crop = cut(photo, face.square.crop_to_photo(_SIDE, _MARGIN), _SIDE, _SIDE)
        return bool(self._viola_jones.detect(Photo.open(crop), _SIDE / _MARGIN))

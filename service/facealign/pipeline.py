"""Photo in, faces out: the only place that knows all the steps."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import cv2
import numpy as np

from facealign.aligners.base import Aligner
from facealign.detection.base import Detection, Detector, DetectorName
from facealign.errors import BadParameter
from facealign.options import AlignerName, Options
from facealign.photos.photo import Photo, PhotoSource
from facealign.responses.base import Fit, Look, Responder, Verdict
from facealign.result import Alignment, Face, FitSummary
from facealign.shape.pose import facing, head_pose
from facealign.shape.square import Box, Square

_FACE_SCORE, _TURNED_FACE_SCORE, _SURE_DETECTION = 0.5, 0.9, 0.75
_SAME_FACE_IOU = 0.4
_RELIABLE_INLIERS = 12
_LOOKS_AT_ONCE = 32


@dataclass(frozen=True)
class Model:
    """A loaded model version. Safe to share between threads."""

    name: str
    version: int
    responder: Responder
    aligners: Mapping[AlignerName, Aligner]
    detectors: Mapping[DetectorName, Detector]
    default_detector: DetectorName

    def align(
        self,
        image: PhotoSource,
        *,
        aligner: AlignerName = "ransac",
        detector: DetectorName | None = None,
        boxes: Iterable[Sequence[float]] = (),
        max_faces: int | None = None,
        min_face_size: float | None = None,
    ) -> Alignment:
        """Find and align the faces of a path, bytes, a PIL image or an RGB array."""
        try:
            given = tuple(Box(*map(float, box)) for box in boxes)
        except (TypeError, ValueError):
            raise BadParameter("`boxes` takes a list of (x, y, width, height).") from None
        options = Options(aligner, detector, given, max_faces, min_face_size)
        return self.run(Photo.open(image), options)

    def run(self, photo: Photo, options: Options) -> Alignment:
        """Detect, crop, respond, fit, describe."""
        if options.boxes:
            found = [Detection(Square.of_box(box), 1.0, "provided") for box in options.boxes]
        else:
            detector = self.detectors[options.detector or self.default_detector]
            found = detector.detect(photo, options.min_face_size)
        faces = self._faces(photo, found, options.aligner)
        self._turn_refused(photo, found, faces, options.aligner)
        if not options.boxes:
            faces = _confirmed(faces, options.min_face_size or 0)
        kept = tuple(faces[: options.max_faces])
        return Alignment(self.name, self.version, photo.width, photo.height, len(faces), kept)

    def warm(self) -> None:
        """Run every step once, so that the first request is as quick as the rest."""
        photo = Photo.open(np.zeros((240, 320, 3), np.uint8))
        self.detectors[self.default_detector].detect(photo, None)
        self._faces(photo, [Detection(Square(160, 120, 100), 1, "provided")], "ransac")[0].to_dict()

    def _faces(self, photo: Photo, found: Sequence[Detection], aligner: AlignerName) -> list[Face]:
        """A face for each detection. All that need another look get it together."""
        faces: dict[int, Face] = {}
        looks = {i: Look(detection.square) for i, detection in enumerate(found)}
        while looks:
            batch = list(islice(looks.items(), _LOOKS_AT_ONCE))
            seen = self.responder.respond(photo, [look for _, look in batch])
            for (i, look), responses in zip(batch, seen, strict=True):
                fit = self.aligners[aligner].fit(responses)
                if closer := self.responder.look_again(look, responses, fit):
                    looks[i] = closer
                else:
                    del looks[i]
                    verdict = self.responder.judge(look, responses, fit)
                    faces[i] = _describe(photo, found[i], aligner, fit, verdict)
        return [faces[i] for i in range(len(found))]

    def _turn_refused(
        self, photo: Photo, found: Sequence[Detection], faces: list[Face], aligner: AlignerName
    ) -> None:
        """A sure detection that is no face may be one on its side, or upside down: try those."""
        for i, detection in enumerate(found):
            for quarters in (2, 1, -1):
                if faces[i].score >= _FACE_SCORE or detection.score < _SURE_DETECTION:
                    break
                square = replace(
                    detection.square, roll=detection.square.roll + quarters * math.pi / 2
                )
                (face,) = self._faces(photo, [replace(detection, square=square)], aligner)
                if face.score >= _TURNED_FACE_SCORE:
                    faces[i] = face


def _confirmed(faces: list[Face], least_size: float) -> list[Face]:
    """The real faces, each once, largest first."""
    faces = [f for f in faces if f.score >= _FACE_SCORE and max(f.box[2:]) >= least_size]
    if len(faces) > 1:
        kept = cv2.dnn.NMSBoxes([f.box for f in faces], [f.score for f in faces], 0, _SAME_FACE_IOU)
        faces = sorted((faces[i] for i in kept), key=lambda f: -f.box.width * f.box.height)
    return faces


def _describe(photo: Photo, found: Detection, aligner: str, fit: Fit, verdict: Verdict) -> Face:
    pose, box = head_pose(fit.shape), Box.around(fit.shape)
    visibility = verdict.visibility * facing(pose)
    far_corner = photo.width - 0.5, photo.height - 0.5
    visibility *= ((fit.shape >= -0.5) & (fit.shape <= far_corner)).all(1)
    inliers = fit.inliers & (visibility >= 0.5)
    reliable = verdict.score >= _FACE_SCORE and np.count_nonzero(inliers) >= _RELIABLE_INLIERS
    return Face(
        landmarks=fit.shape,
        visibility=visibility,
        sigma=verdict.sigma,
        inlier_mask=inliers,
        box=box,
        score=verdict.score,
        detector=found.detector,
        pose=pose,
        fit=FitSummary(aligner, fit.iterations, fit.median_residual, bool(reliable)),
    )

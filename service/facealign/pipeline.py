"""Photo in, faces out: the only place that knows all the steps."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from facealign.aligners.base import Aligner
from facealign.detection.base import Detection, Detector, DetectorName
from facealign.errors import BadParameter
from facealign.options import AlignerName, Options
from facealign.photos.photo import Photo, PhotoSource
from facealign.responses.base import Fit, Look, Responder, Verdict
from facealign.result import Alignment, Face, FitSummary, Pose
from facealign.shape.square import Box, Square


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
        given = tuple(Box(*box) for box in boxes)
        return self.run(
            Photo.open(image), Options(aligner, detector, given, max_faces, min_face_size)
        )

    def run(self, photo: Photo, options: Options) -> Alignment:
        """Detect, crop, respond, fit, describe."""
        if options.boxes:
            given = [Detection(Square.of_box(box), 1.0, "provided") for box in options.boxes]
            faces = self._faces(photo, given, options.aligner)
        else:
            name = options.detector or self.default_detector
            if name not in self.detectors:
                raise BadParameter(f"Model {self.name} has no detector {name!r}.")
            found = self.detectors[name].detect(photo, options.min_face_size)
            faces = [f for f in self._faces(photo, found, options.aligner) if f.score >= 0.5]
            faces.sort(key=lambda face: -face.box.width * face.box.height)
        kept = tuple(faces[: options.max_faces])
        return Alignment(self.name, self.version, photo.width, photo.height, len(faces), kept)

    def warm(self) -> None:
        """Run every step once, so that the first request is as quick as the rest."""
        photo = Photo.open(np.zeros((480, 640, 3), np.uint8))
        self.run(photo, Options())
        self.run(photo, Options(boxes=(Box(200, 150, 200, 200),))).to_json()

    def _faces(self, photo: Photo, found: Sequence[Detection], aligner: AlignerName) -> list[Face]:
        faces: dict[int, Face] = {}
        looks = {i: Look(detection.square) for i, detection in enumerate(found)}
        while looks:
            seen = self.responder.respond(photo, list(looks.values()))
            for (i, look), responses in zip(list(looks.items()), seen, strict=True):
                fit = self.aligners[aligner].fit(responses)
                if closer := self.responder.look_again(look, responses, fit):
                    looks[i] = closer
                else:
                    del looks[i]
                    verdict = self.responder.judge(look, responses, fit)
                    faces[i] = _describe(photo, found[i], aligner, fit, verdict)
        return [faces[i] for i in range(len(found))]


def _describe(photo: Photo, found: Detection, aligner: str, fit: Fit, verdict: Verdict) -> Face:
    inside = ((fit.shape >= -0.5) & (fit.shape <= (photo.width - 0.5, photo.height - 0.5))).all(1)
    visibility = verdict.visibility * inside
    inliers = fit.inliers & (visibility >= 0.5)
    reliable = verdict.score >= 0.5 and int(inliers.sum()) >= 12
    return Face(
        landmarks=fit.shape,
        visibility=visibility,
        sigma=verdict.sigma,
        inlier_mask=inliers,
        box=Box.around(fit.shape),
        score=verdict.score,
        detector=found.detector,
        pose=Pose(0.0, 0.0, float(np.degrees(Square.around(fit.shape).roll))),
        fit=FitSummary(aligner, fit.iterations, fit.median_residual, reliable),
    )

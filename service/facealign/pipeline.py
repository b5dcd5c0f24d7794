"""Photo in, faces out: search, place, describe."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from facealign.checks.answer import PhotoCheck
from facealign.checks.judge import check_photo
from facealign.checks.rules import Rules
from facealign.detection.base import Detection, Detector, DetectorName
from facealign.fitting.base import Aligner, AlignerName
from facealign.landmarkers.base import Landmarker, Placement
from facealign.options import DEFAULT_MIN_SCORE, Options, as_boxes
from facealign.photos.origin import NO_ORIGIN, Origin, open_photo, open_with_origin
from facealign.photos.photo import Photo, PhotoSource
from facealign.result import Alignment, Face, FitSummary
from facealign.search import Found, in_boxes, search
from facealign.shape.frame import Box
from facealign.shape.pose import facing, head_pose
from facealign.threads import one_opencv_thread
from facealign.tracking.tracker import Tracker

_RELIABLE_INLIERS = 12


@dataclass(frozen=True)
class Model:
    """A loaded model version. Safe to share between threads."""

    name: str
    version: int
    landmarker: Landmarker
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
        min_score: float = DEFAULT_MIN_SCORE,
        bgr: bool = False,
    ) -> Alignment:
        """Find and align the faces of a path, bytes, a PIL image or an RGB array.

        `bgr` says that an array is in OpenCV's order.
        """
        options = Options(aligner, detector, as_boxes(boxes), max_faces, min_face_size, min_score)
        photo, origin = open_with_origin(image, bgr)
        return self.run(photo, options, origin)

    def check(
        self,
        image: PhotoSource,
        *,
        skip: Iterable[str] = (),
        aligner: AlignerName = "ransac",
        detector: DetectorName | None = None,
        boxes: Iterable[Sequence[float]] = (),
        min_face_size: float | None = None,
        min_score: float = DEFAULT_MIN_SCORE,
        bgr: bool = False,
        **thresholds: float,
    ) -> PhotoCheck:
        """Say if a photo will do for a sign-up or an ID, and if not, what the person can do."""
        rules = Rules.of(skip, thresholds)
        options = Options(aligner, detector, as_boxes(boxes), None, min_face_size, min_score)
        photo = open_photo(image, bgr)
        return check_photo(photo, self.run(photo, options), rules)

    def tracker(
        self,
        *,
        aligner: AlignerName = "ransac",
        detector: DetectorName | None = None,
        max_faces: int | None = None,
        min_face_size: float | None = None,
        min_score: float = DEFAULT_MIN_SCORE,
    ) -> Tracker:
        """A tracker for one video. Give its `update` each frame in turn."""
        return Tracker(self, Options(aligner, detector, (), max_faces, min_face_size, min_score))

    def run(self, photo: Photo, options: Options, origin: Origin = NO_ORIGIN) -> Alignment:
        """With no `origin`, the result does not hold the photo."""
        faces, count, searched = self.find(photo, options)
        kept = tuple(faces[: options.max_faces])
        return Alignment(
            self.name, self.version, photo.width, photo.height, count, kept, searched, origin=origin
        )

    def find(self, photo: Photo, options: Options, known: Sequence[Face] = ()) -> Found:
        """The faces in the options' boxes, or else the `known` ones and those a search adds."""
        confirm = partial(self.faces_at, aligner=options.aligner)
        if options.boxes:
            return in_boxes(photo, options.boxes, confirm)
        detector = self.detectors[options.detector or self.default_detector]
        with one_opencv_thread:
            return search(photo, detector, confirm, options, known)

    def faces_at(
        self, photo: Photo, found: Sequence[Detection], least_score: float, aligner: AlignerName
    ) -> list[Face | None]:
        """The face at each detection, or None where its score is under `least_score`."""
        placements = self.landmarker.place(photo, found, self.aligners[aligner], least_score)
        return [
            placement and _describe(photo, detection, aligner, placement)
            for detection, placement in zip(found, placements, strict=True)
        ]

    def __repr__(self) -> str:
        return f"<Model {self.name}:{self.version}>"

    def warm(self) -> None:
        """Run every step once, so that the first request is as quick as the rest."""
        blank = np.zeros((96, 128, 3), np.uint8)
        self.align(blank)
        self.align(blank, boxes=[(30, 20, 60, 60)]).to_json()


def _describe(photo: Photo, found: Detection, aligner: str, placement: Placement) -> Face:
    fit, confidence = placement
    pose, box, visibility = head_pose(fit.shape), Box.around(fit.shape), confidence.visibility
    if confidence.yaw is None:
        visibility = visibility * facing(pose)
    else:
        pose = pose._replace(yaw=confidence.yaw)
    if min(box.x, box.y, photo.width - box.x - box.width, photo.height - box.y - box.height) < 1:
        visibility = visibility * photo.holds(fit.shape)
    inliers = fit.inliers & (visibility >= 0.5)
    reliable = (
        confidence.reliable
        and confidence.score >= DEFAULT_MIN_SCORE
        and np.count_nonzero(inliers) >= _RELIABLE_INLIERS
    )
    return Face(
        landmarks=fit.shape,
        visibility=visibility,
        sigma=confidence.sigma,
        inlier_mask=inliers,
        box=box,
        score=confidence.score,
        detector=found.detector,
        pose=pose,
        fit=FitSummary(aligner, fit.iterations, fit.median_residual, bool(reliable)),
    )

"""Which scans a photo gets, and in which orientations.

Every photo is scanned at the scale that its `min_face_size` needs. If that finds no face, or one
near that size, it is scanned once more, finer.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from facealign.detection.base import Detection, Detector
from facealign.detection.scans import scan
from facealign.detection.votes import SAME_FACE
from facealign.options import DEFAULT_MIN_SCORE, Options
from facealign.overlaps import distinct
from facealign.photos.photo import Photo
from facealign.result import Face
from facealign.shape.frame import Box, FaceFrame

Confirm = Callable[[Photo, Sequence[Detection], float], list[Face | None]]
"""Gives the face at each detection, or None where its score is under the given one."""

# The default `min_face_size`: pixels, and a share of the photo's shorter side.
_LEAST_FACE, _LEAST_FACE_SHARE = 24, 1 / 45
_LEAST_SCANNED_PIXELS, _MOST_SCANNED_PIXELS = 320 * 240, 30_000_000
# A face under this many times the size that a scan was made for suggests smaller ones.
_NEAR_LIMIT = 4
# The finer scan goes down to at least half of the first one's size, within these bounds in pixels.
_FINER_FACE = 15, 32
# A face upside down can pass for a masked upright one, so turned faces must be surer.
_TURNED_FACE_SCORE, _BEYOND_DOUBT = 0.9, 0.98
# An unlikely candidate of under this share of the size that a scan was made for is dropped.
_FAINT = 0.66
_WELL_FRAMED_SIZE = 40  # In a scan's pixels.
# Decoding a JPEG again, finer, costs as much as the first time. So an unlikely candidate with
# under this many of the pixels at hand must first reach this share of the score in those.
# In a large photo, whose decoding dwarfs a look, so must any unsure one, and a greater share.
_GLANCED_SIZE, _GLANCE, _GLANCE_IF_LARGE = 64, 0.2, 0.3
# A face of which no feature is visible must have this score.
_FEATURES, _COVERED_FACE_SCORE = ("right_eye", "left_eye", "nose", "mouth"), 0.7
_TURNED_ROLL = 50  # Degrees.
_DOUBTFUL_ROLL = 0.25  # Radians.
# A detector's sizes are rough, so `max_faces` places this many more faces than it keeps.
_SPARE_FACES = 6


class Found(NamedTuple):
    faces: list[Face]
    detected: int
    """With the sure detections that `max_faces` spared a fit."""
    min_face_size: float | None


def search(
    photo: Photo, detector: Detector, confirm: Confirm, options: Options, known: Sequence[Face] = ()
) -> Found:
    """The faces of a photo, largest first. The `known` ones count, and are not placed again."""
    settings, area = detector.settings, photo.width * photo.height
    floor = options.min_face_size
    if floor is None:
        floor = max(_LEAST_FACE, min(photo.width, photo.height) * _LEAST_FACE_SHARE)
    finest = min(1, math.sqrt(_MOST_SCANNED_PIXELS / area))
    scale = max(settings.smallest / max(floor, 1), math.sqrt(_LEAST_SCANNED_PIXELS / area))
    scale = min(scale, finest)

    found = _Search(photo, detector, confirm, options)
    found.faces += known
    found.scan(scale)
    rotations = [0]
    if not settings.knows_roll and found.may_be_rotated():
        rotations += [quarters for quarters in (1, 3, 2) if found.scan(scale, quarters)]
    if options.min_face_size is None and found.may_hold_smaller(settings.smallest / scale):
        least, most = _FINER_FACE
        finer = settings.faintest / min(max(floor / 2, least), most)
        finer = min(max(finer, 2 * scale) if found.faces else finer, finest)
        if finer > 1.25 * scale:
            scale = finer
            for quarters in rotations:
                found.scan(scale, quarters, coarser=False)

    faces = distinct(found.faces)
    least_size = options.min_face_size or 0
    faces = [face for face in faces if max(face.box[2:]) >= least_size]
    searched = max(least_size, settings.smallest / scale)
    # A doubtful candidate's crops may have moved onto a face that was only counted.
    counted = _apart(found.unplaced, faces)
    return Found(faces, len(faces) + len(counted), round(searched, 1))


def in_boxes(photo: Photo, boxes: Sequence[Box], confirm: Confirm) -> Found:
    """A face for each box, however poor. One with no upright face in it is tried rotated."""
    given = [Detection(FaceFrame.of_box(box), 1.0, "provided") for box in boxes]
    faces = []
    for detection, face in zip(given, confirm(photo, given, 0), strict=True):
        assert face is not None
        if face.score < DEFAULT_MIN_SCORE:
            face = next(_rotated_faces(photo, detection, confirm), face)
        faces.append(face)
    return Found(faces, len(faces), None)


class _Search:
    """What the scans of one photo have found so far."""

    def __init__(self, photo: Photo, detector: Detector, confirm: Confirm, options: Options):
        self._photo, self._detector = photo, detector
        self._confirm, self._options = confirm, options
        self.faces: list[Face] = []
        self.unplaced: list[Detection] = []
        self._settings = settings = detector.settings
        if (leniency := max(options.min_score / DEFAULT_MIN_SCORE, 0.3)) < 1:
            self._settings = replace(
                settings,
                candidate_score=settings.candidate_score * leniency,
                verified_score=settings.verified_score * leniency,
            )

    def scan(self, scale: float, quarters: int = 0, *, coarser: bool = True) -> bool:
        """Look for faces that are rotated clockwise by `quarters`, and say if any was new."""
        photo, wanted, least = self._photo, self._settings.candidate_score, self._options.min_score
        if quarters:
            wanted, least = self._settings.likely_score, max(least, _TURNED_FACE_SCORE)
        candidates = scan(photo, self._detector, scale, wanted, quarters, coarser=coarser)
        faint, likely = _FAINT * self._settings.smallest / scale, self._settings.likely_score
        candidates = [c for c in candidates if c.frame.size >= faint or c.score >= likely]
        candidates = self._worth_placing(candidates if quarters else self._new(candidates))
        candidates = self._verified(candidates, scale)
        before, sure = len(self.faces), self._settings.sure_score
        self._place([each for each in candidates if each.score >= sure], least, quarters)
        # Many of the rest are only badly framed echoes of those.
        unsure = [each for each in candidates if each.score < sure]
        self._place(_apart(unsure, self.faces[before:]), least, quarters)
        return len(self.faces) > before

    def _place(self, candidates: list[Detection], least_score: float, quarters: int) -> None:
        if not candidates:
            return
        if self._photo.decoded_scale < 1:
            candidates = self._worth_decoding(candidates, least_score)
        faces = self._confirm(self._photo, candidates, least_score)
        for candidate, face in zip(candidates, faces, strict=True):
            kept = self._keep(face, least_score)
            if not quarters and (kept is None or _may_be_toppled(kept)):
                self._keep(next(self._second_tries(candidate, least_score), None), least_score)

    def _keep(self, face: Face | None, least_score: float) -> Face | None:
        if face is None or face.score < least_score or _is_imagined(face):
            return None
        self.faces.append(face)
        return face

    def _second_tries(self, refused: Detection, least_score: float) -> Iterator[Face]:
        """A likely face may have been refused, or toppled, only because its roll is wrong."""
        settings = self._settings
        if not settings.knows_roll:
            if refused.score >= settings.sure_score:
                yield from _rotated_faces(self._photo, refused, self._confirm)
        elif refused.score >= settings.likely_score and abs(refused.frame.roll) > _DOUBTFUL_ROLL:
            upright = refused._replace(frame=replace(refused.frame, roll=0))
            yield from filter(None, self._confirm(self._photo, [upright], least_score))

    def may_be_rotated(self) -> bool:
        return any(abs(face.pose.roll) > _TURNED_ROLL for face in self.faces) or all(
            face.score < _BEYOND_DOUBT for face in self.faces
        )

    def may_hold_smaller(self, limit: float) -> bool:
        sizes = [max(face.box[2:]) for face in self.faces] + [d.frame.size for d in self.unplaced]
        return min(sizes, default=0) < _NEAR_LIMIT * limit

    def _new(self, candidates: list[Detection]) -> list[Detection]:
        return _apart(candidates, self.faces, self.unplaced)

    def _verified(self, candidates: list[Detection], scale: float) -> list[Detection]:
        """Without the lookalikes. A sure and large face is framed well enough as it is."""
        sure, size = self._settings.sure_score, _WELL_FRAMED_SIZE / scale
        plain: list[Detection] = []
        others: list[Detection] = []
        for each in candidates:
            (plain if each.score >= sure and each.frame.size >= size else others).append(each)
        if not others:
            return plain
        verified = self._detector.verify(self._photo.as_decoded(), others)
        return plain + [each for each in verified if each.score >= self._settings.verified_score]

    def _worth_decoding(self, candidates: list[Detection], least_score: float) -> list[Detection]:
        settings, held = self._settings, self._photo.decoded_scale
        trusted, share = settings.likely_score, _GLANCE
        if held < 0.5:
            trusted, share = settings.sure_score, _GLANCE_IF_LARGE
        weak = [c for c in candidates if c.score < trusted and c.frame.size * held < _GLANCED_SIZE]
        if not weak:
            return candidates
        glances = self._confirm(self._photo.as_decoded(), weak, share * least_score)
        refused = {each for each, face in zip(weak, glances, strict=True) if not face}
        return [each for each in candidates if each not in refused]

    def _worth_placing(self, candidates: list[Detection]) -> list[Detection]:
        """Beyond the largest that `max_faces` keeps, a sure detection is only counted.

        An unlikely one that is smaller still is dropped.
        """
        options = self._options
        if least := options.min_face_size:
            candidates = [each for each in candidates if each.frame.size > 0.6 * least]
        if options.max_faces is None or options.min_score > DEFAULT_MIN_SCORE:
            return candidates
        sure = [each for each in candidates if each.score >= self._settings.sure_score]
        sure.sort(key=lambda each: -each.frame.size)
        small = sure[options.max_faces + _SPARE_FACES :]
        spared = {each for each in small if each.frame.size >= 1.2 * (least or 0)}
        self.unplaced += self._new(list(spared))
        counted = max((each.frame.size for each in self.unplaced), default=0)
        likely = self._settings.likely_score
        rest = (each for each in candidates if each not in spared)
        return [each for each in rest if each.score >= likely or each.frame.size >= counted]


def _apart(
    candidates: list[Detection], faces: Sequence[Face], others: Sequence[Detection] = ()
) -> list[Detection]:
    """The candidates that are none of the faces, and none of the other detections."""
    if not (candidates and faces):
        return candidates
    frames = [FaceFrame.of_box(face.box) for face in faces] + [each.frame for each in others]
    x, y, size = np.array([(frame.x, frame.y, frame.size) for frame in frames]).T
    return [
        each
        for each in candidates
        if (np.hypot(x - each.frame.x, y - each.frame.y) > SAME_FACE * size).all()
    ]


def _may_be_toppled(face: Face) -> bool:
    return abs(face.pose.roll) > _TURNED_ROLL and face.score < _BEYOND_DOUBT


def _is_imagined(face: Face) -> bool:
    """The gap between a crowd's heads can pass for a face that is all covered."""
    return face.score < _COVERED_FACE_SCORE and max(map(face.regions.__getitem__, _FEATURES)) <= 0.5


def _rotated_faces(photo: Photo, refused: Detection, confirm: Confirm) -> Iterator[Face]:
    for quarters in (1, -1, 2):
        frame = replace(refused.frame, roll=refused.frame.roll + quarters * math.pi / 2)
        yield from filter(None, confirm(photo, [refused._replace(frame=frame)], _TURNED_FACE_SCORE))

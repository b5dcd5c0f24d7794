"""The checks. Each says which component of ISO/IEC 29794-5 it takes its meaning from."""

import math
from functools import cached_property

import numpy as np

from facealign.checks.answer import Check, PhotoCheck
from facealign.checks.quality import Quality, photo_brightness
from facealign.checks.rules import CheckName, Rules
from facealign.options import DEFAULT_MIN_SCORE
from facealign.photos.photo import Photo
from facealign.result import Alignment, Face
from facealign.shape import scheme
from facealign.shape.pose import facing

_UNJUDGED = Check(None, None)
_TOO_DARK = "Find more light, and face it."
# The forehead has no landmark. Its middle lies this share of the eyes-to-chin line above the eyes.
_FOREHEAD = 0.4
# Past this yaw the eyes are too foreshortened to correct for.
_MOST_CORRECTED_YAW = 60


def check_photo(photo: Photo, alignment: Alignment, rules: Rules) -> PhotoCheck:
    """Judge the largest face. `alignment` must not have been cut by `max_faces`."""
    # A given box gets a face whatever is in it.
    faces = [f for f in alignment.faces if f.detector != "provided" or f.score >= DEFAULT_MIN_SCORE]
    faces.sort(key=_size, reverse=True)
    if faces:
        judge = _Judge(photo, faces, rules)
        checks = {name: getattr(judge, name)() for name in rules.checks}
    else:
        checks = {name: _without_face(name, photo, rules) for name in rules.checks}
    model = alignment.model_name, alignment.model_version
    return PhotoCheck(checks, faces[0] if faces else None, *model, photo.width, photo.height)


def _without_face(name: CheckName, photo: Photo, rules: Rules) -> Check:
    if name == "one_face":
        return Check(False, 0, "No face was found. Face the camera, and uncover your face.")
    # Darkness may be why none was found.
    if (
        name == "exposure"
        and (level := photo_brightness(photo)) < rules.thresholds["min_brightness"]
    ):
        return Check(False, level, _TOO_DARK)
    return _UNJUDGED


class _Judge:
    """A method for each check."""

    def __init__(self, photo: Photo, faces: list[Face], rules: Rules) -> None:
        self._photo, self._faces, self._face = photo, faces, faces[0]
        self._limits = rules.thresholds

    def one_face(self) -> Check:
        """Single face present."""
        least = self._limits["min_other_face"] * _size(self._face)
        count = sum(_size(face) >= least for face in self._faces)
        return _verdict(count == 1, count, "Make sure that nobody else is in the photo.")

    def face_size(self) -> Check:
        """Inter-eye distance: as it would be with the head facing the camera."""
        yaw = math.radians(min(abs(self._face.pose.yaw), _MOST_CORRECTED_YAW))
        distance = math.dist(*self._face.keypoints[:2]) / math.cos(yaw)
        return self._at_least("min_eye_distance", distance, "Move closer to the camera.")

    def inside_frame(self) -> Check:
        """The crop and margins of the face image, taken together."""
        points = self._face.landmarks
        eyes = points[scheme.EYES].mean(0)
        points = np.vstack([points, eyes + _FOREHEAD * (eyes - points[scheme.CHIN])])
        far_corner = self._photo.width - 0.5, self._photo.height - 0.5
        room = min(points.min() + 0.5, (far_corner - points).min())
        advice = "Fit your whole face in the photo, from forehead to chin."
        return self._at_least("min_margin", room / _size(self._face), advice)

    def frontal(self) -> Check:
        """Head pose: the largest of the three angles."""
        yaw, pitch, roll = self._face.pose
        angle, advice = max(
            (abs(yaw), "Turn your face straight to the camera."),
            (abs(pitch), f"{'Lower' if pitch > 0 else 'Raise'} your chin, level with the camera."),
            (abs(roll), "Hold your head and the camera upright."),
        )
        return self._at_most("max_angle", angle, advice)

    def eyes_visible(self) -> Check:
        """Eyes visible."""
        advice = "Uncover your eyes: take off dark glasses, and move hair aside."
        return self._uncovered(advice, "right_eye", "left_eye")

    def nose_visible(self) -> Check:
        """The nose's part of face occlusion prevention."""
        return self._uncovered("Uncover your nose.", "nose")

    def mouth_visible(self) -> Check:
        """Mouth occlusion prevention."""
        return self._uncovered("Uncover your mouth.", "mouth")

    def eyes_open(self) -> Check:
        """Eyes open: the less open of the two."""
        eyes = [self._open["right_eye"], self._open["left_eye"]]
        return self._worst("min_eyes_open", eyes, "Open your eyes.")

    def mouth_shut(self) -> Check:
        """Mouth closed."""
        if (chance := self._open["mouth"]) is None:
            return _UNJUDGED
        return self._at_most("max_mouth_open", chance, "Close your mouth.")

    def sharp(self) -> Check:
        """Sharpness."""
        if self._quality is None:
            return _UNJUDGED
        advice = "Hold the camera still, and let it focus on your face."
        return self._at_least("min_sharpness", self._quality.sharpness, advice)

    def exposure(self) -> Check:
        """Under-exposure and over-exposure prevention."""
        if self._quality is None:
            return _UNJUDGED
        dark = self._at_least("min_brightness", self._quality.brightness, _TOO_DARK)
        burnt = self._at_most("max_burnt", self._quality.burnt, "Move out of the harsh light.")
        return Check(bool(dark and burnt), dark.value, dark.advice or burnt.advice, burnt.value)

    @cached_property
    def _quality(self) -> Quality | None:
        return Quality.of(self._photo, self._face.landmarks)

    @cached_property
    def _open(self) -> dict[str, float | None]:
        return self._face.open

    def _uncovered(self, advice: str, *regions: str) -> Check:
        """Points that are cut off or turned away are another check's fault, with other advice."""
        face = self._face
        in_view = self._photo.holds(face.landmarks) & (facing(face.pose) >= 0.5)
        shares = [
            float(face.visible[span][in_view[span]].mean()) if in_view[span].mean() > 0.5 else None
            for span in (scheme.REGIONS[name] for name in regions)
        ]
        return self._worst("min_visible", shares, advice)

    def _worst(self, threshold: str, values: list[float | None], advice: str) -> Check:
        """One part that fails is enough. To pass, every part must be known."""
        known = [value for value in values if value is not None]
        check = self._at_least(threshold, min(known), advice) if known else _UNJUDGED
        return _UNJUDGED if check and None in values else check

    # A value is rounded first, so that the answer agrees with the number that it shows.
    def _at_least(self, threshold: str, value: float, advice: str) -> Check:
        value = round(float(value), 3)
        return _verdict(value >= self._limits[threshold], value, advice)

    def _at_most(self, threshold: str, value: float, advice: str) -> Check:
        value = round(float(value), 3)
        return _verdict(value <= self._limits[threshold], value, advice)


def _verdict(passed: bool, value: float, advice: str) -> Check:
    return Check(passed, value, None if passed else advice)


def _size(face: Face) -> float:
    return math.sqrt(face.box.width * face.box.height)

"""Calibrating the classic model's confidence, on faces with made-up cover and on non-faces."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np
from sklearn.linear_model import GammaRegressor, LogisticRegression

from facealign.arrays import Flags, Floats, Pixels
from facealign.datasets.labels import LabelledFace
from facealign.fitting.base import Aligner, Fit
from facealign.landmarkers.classic.confidence import ConfidenceFeatures, ConfidenceModel
from facealign.landmarkers.classic.landmarker import ClassicLandmarker
from facealign.photos.crop import cut
from facealign.photos.photo import Photo
from facealign.shape import scheme
from facealign.shape.frame import FaceFrame, transform

_SIDE = 256
_COVERED_SHARE = 0.7
# A fit this far off, in sides of the face's frame, has not found the face.
_LOST = 0.1


def train_confidence(
    faces: Sequence[LabelledFace],
    trials: int,
    landmarker: ClassicLandmarker,
    aligner: Aligner,
    advance: Callable[[], object],
) -> ConfidenceModel:
    """Align `trials` faces and half as many non-faces, and regress what came of them."""
    random = np.random.default_rng(0)
    of_points, covered, errors, of_others = [], [], [], []
    of_faces: list[Floats] = []
    for i in range(trials):
        pixels, points = _portrait(faces[i % len(faces)], random)
        scenery = _scenery(faces[int(random.integers(len(faces)))], random)
        hidden = np.zeros(len(points), bool)
        if random.random() < _COVERED_SHARE:
            pixels, hidden = _cover(pixels, points, scenery, random)
        frame = FaceFrame.around(points)
        shift, growth = random.normal(0, 0.04 * frame.size, 2), np.exp(random.normal(0, 0.06))
        box = FaceFrame(frame.x + shift[0], frame.y + shift[1], frame.size * growth)
        fit, features = _align(pixels, box, landmarker, aligner)
        of_points.append(features.points)
        covered.append(hidden)
        errors.append(np.linalg.norm(fit.shape - points, axis=1) / FaceFrame.around(fit.shape).size)
        if errors[-1].mean() < _LOST or not of_faces:
            of_faces.append(features.face)
        if i % 2:
            box = FaceFrame(_SIDE / 2, _SIDE / 2, random.uniform(0.3, 0.7) * _SIDE)
            of_others.append(_align(scenery, box, landmarker, aligner)[1].face)
        advance()

    inputs = np.vstack(of_points)
    visible = LogisticRegression(fit_intercept=False, solver="newton-cholesky")
    visible.fit(inputs, ~np.concatenate(covered))
    # Gamma regression predicts the mean error, where least squares on logs would fall short of it.
    error = GammaRegressor(alpha=1e-5, fit_intercept=False, solver="newton-cholesky")
    # Newton's first step overflows unless the targets are near 1. Each point's own constant, among
    # the last inputs, takes the scale back.
    targets = np.concatenate(errors).clip(1e-4)
    error.fit(inputs, targets / targets.mean())
    error.coef_[-scheme.COUNT :] += np.log(targets.mean())
    face = LogisticRegression(alpha=0.1, fit_intercept=False, solver="newton-cholesky")
    face.fit(of_faces + of_others, [True] * len(of_faces) + [False] * len(of_others))
    return ConfidenceModel(visible.coef_[0], error.coef_, face.coef_[0])


def _align(
    pixels: Pixels, frame: FaceFrame, landmarker: ClassicLandmarker, aligner: Aligner
) -> tuple[Fit, ConfidenceFeatures]:
    passes = landmarker.passes(Photo.open(pixels), frame, aligner)
    return passes[-1].fit, landmarker.features(passes)


def _portrait(face: LabelledFace, random: np.random.Generator) -> tuple[Pixels, Floats]:
    """The face with its surroundings at a random size, so that small faces are known too."""
    side = round(_SIDE * min(1, random.uniform(0.3, 2)))
    matrix = replace(FaceFrame.around(face.points), roll=0).crop_to_photo(side, 1.6)
    points = transform(np.asarray(cv2.invertAffineTransform(matrix), np.float64), face.points)
    return cut(Photo.open(face.read_photo()), matrix, side, side), points


def _scenery(face: LabelledFace, random: np.random.Generator) -> Pixels:
    """Anything but an upright face: a plain surface, or a photo at any scale, turned far over."""
    if random.random() < 0.15:
        grain = random.normal(0, random.uniform(0, 6), (_SIDE, _SIDE, 1))
        return np.asarray((random.uniform(-40, 255, 3) + grain).clip(0, 255), np.uint8)
    photo, own = Photo.open(face.read_photo()), FaceFrame.around(face.points)
    roll = own.roll + random.uniform(0.4, 1.6) * np.pi
    if random.random() < 0.2:
        piece = FaceFrame(own.x, own.y, 1.6 * own.size, roll)
    else:
        x, y = random.uniform(0, (photo.width, photo.height))
        piece = FaceFrame(x, y, own.size * np.exp(random.uniform(-0.7, 1.5)), roll)
    view = photo.view(_SIDE / piece.size)
    matrix = view.from_photo @ np.vstack([piece.crop_to_photo(_SIDE, 1), (0, 0, 1)])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    pixels = cv2.warpAffine(view.pixels, matrix, (_SIDE, _SIDE), None, flags, cv2.BORDER_REFLECT)
    return np.asarray(pixels, np.uint8)


def _cover(
    pixels: Pixels, points: Floats, scenery: Pixels, random: np.random.Generator
) -> tuple[Pixels, Flags]:
    """The face behind an oval or a slab of scenery, and the points that this hides."""
    side = len(pixels)
    centre = points[random.integers(len(points))] + random.normal(0, 0.03 * side, 2)
    outline = (
        centre.tolist(),
        (random.uniform(0.18, 0.6, 2) * side).tolist(),
        random.normal(0, 30),
    )
    mask = np.zeros((side, side), np.uint8)
    if random.random() < 0.5:
        cv2.ellipse(mask, outline, (1,), cv2.FILLED)
    else:
        cv2.fillConvexPoly(mask, cv2.boxPoints(outline).round().astype(np.int32), (1,))
    x, y = points.round().astype(int).clip(0, side - 1).T
    return np.where(mask[..., None], scenery[:side, :side], pixels), mask[y, x] > 0

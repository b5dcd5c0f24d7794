"""Awkward photos, given boxes, steadiness, and what the fit adds: `robustness.py DATA`.

Each photo of DATA/common is changed in one way, saved as a JPEG and aligned with default settings.
"""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np
from accuracy import arguments, show
from skimage import data as samples

from facealign.arrays import Floats, Pixels
from facealign.datasets.labels import read_folder
from facealign.evaluation import metrics
from facealign.fitting.base import Fit, Responses
from facealign.photos.encode import encode
from facealign.photos.photo import Photo
from facealign.pipeline import Model
from facealign.shape import scheme
from facealign.shape.frame import Box, transform
from facealign.shape.plane import as_xy

Labelled = tuple[Pixels, Floats]


def moved(face: Labelled, zoom: float, size: tuple[float, float], to: Floats, angle=0) -> Labelled:
    """Zoomed and turned about the landmarks' box, whose centre goes `to` a place in a new photo."""
    pixels, points = face
    centre = (points.min(0) + points.max(0)) / 2
    matrix = cv2.getRotationMatrix2D(tuple(centre), angle, zoom)
    matrix[:, 2] += to - centre
    if zoom < 1:
        pixels = cv2.GaussianBlur(pixels, (0, 0), 0.4 / zoom)
    warped = cv2.warpAffine(pixels, matrix, (round(size[0]), round(size[1])), flags=cv2.INTER_CUBIC)
    return warped, transform(matrix, points)


def framed(face: Labelled, zoom: float, size: tuple[float, float], angle: float = 0) -> Labelled:
    return moved(face, zoom, size, np.divide(size, 2), angle)


def width(face: Labelled) -> float:
    return Box.around(face[1]).width


def at_the_edge(face: Labelled) -> Labelled:
    pixels, points = moved(face, 60 / width(face), (120, 140), np.array([45, 70]))
    wide = cv2.resize(samples.coffee(), (1920, 640))
    wide[250:390, :120] = pixels
    return wide, points + np.array([0, 250])


def turned(angle: float) -> Callable[[Labelled], Labelled]:
    return lambda face: framed(face, 1, (2.2 * width(face),) * 2, angle)


CHANGES: dict[str, Callable[[Labelled], Labelled]] = {
    "plain": lambda face: face,
    "40 px face": lambda face: framed(face, 40 / width(face), (640, 480)),
    "fills the frame": lambda face: framed(face, 2, np.ptp(face[1], axis=0) * 2),
    "4,000 px photo": lambda face: framed(face, 1200 / width(face), (4000, 3000)),
    "edge of a wide photo": at_the_edge,
    "quarter brightness": lambda face: (face[0] // 4, face[1]),
    **{f"turned {angle}°": turned(angle) for angle in (45, 90, 180, 270)},
}


def found_points(model: Model, image: bytes | Pixels, truth: Floats, **options) -> Floats:
    """The landmarks of the labelled face; NaN if it is missed."""
    faces = model.align(image, **options).faces
    best = metrics.best_match(truth, [face.box for face in faces])
    return np.full_like(truth, np.nan) if best is None else faces[best].landmarks


def summary(errors: list[Floats], title: str = "nme") -> dict[str, float]:
    nmes = np.mean(errors, axis=1)
    return {"found": 100 * np.isfinite(nmes).mean(), title: np.nanmean(nmes)}


def nmes(model: Model, faces) -> dict[str, float]:
    return summary(
        [metrics.point_errors(found_points(model, encode(p, "jpeg"), t), t) for p, t in faces]
    )


def gap(first: Floats, second: Floats, truth: Floats) -> Floats:
    return np.linalg.norm(first - second, axis=1) * 100 / metrics.eye_distance(truth)


def box_gap(model: Model, face: Labelled, zoom: float, lift: float) -> Floats:
    """How far a given box moves the landmarks from those of our own detection."""
    pixels, truth = face
    x, y, w, h = Box.around(truth)
    box = (x + w * (1 - zoom) / 2, y + h * ((1 - zoom) / 2 - lift), w * zoom, h * zoom)
    given = found_points(model, pixels, truth, boxes=[box])
    return gap(given, found_points(model, pixels, truth), truth)


def shake(model: Model, face: Labelled, rng: np.random.Generator) -> Floats:
    """How far the landmarks move under a shift of up to 4 px and noise of 2 grey levels."""
    pixels, truth = face
    x, y = rng.integers(1, 5, 2)
    shifted = pixels[y:, x:] + rng.normal(0, 2, pixels[y:, x:].shape)
    second = found_points(model, shifted.clip(0, 255).round().astype(np.uint8), truth - (x, y))
    return gap(second + np.array([x, y]), found_points(model, pixels, truth), truth)


def behind_a_cat(face: Labelled, rng: np.random.Generator) -> Labelled:
    """A disc of a cat's face, eyes and all: training pastes no animal."""
    pixels, truth = face
    side = round(0.6 * width(face))
    cat = cv2.resize(samples.chelsea()[40:290, 120:370], (side, side), interpolation=cv2.INTER_AREA)
    disc = cv2.circle(np.zeros((side, side), np.uint8), (side // 2,) * 2, side // 2, 1, -1)
    place = np.c_[np.eye(2), (truth[rng.integers(scheme.COUNT)] - side / 2).round()]
    cat, disc = (cv2.warpAffine(layer, place, pixels.shape[1::-1]) for layer in (cat, disc))
    return np.where(disc[..., None], cat, pixels), truth


class RawPeaks:
    def fit(self, responses: Responses) -> Fit:
        return Fit(as_xy(responses.start), responses.covered < 0.5, 0, 0.0)


def main() -> None:
    model, data = arguments(__doc__)
    faces, covered = (
        [(Photo.open(f.read_photo()).view(1).pixels, f.points) for f in read_folder(data / name)[0]]
        for name in ("common", "occluded")
    )
    rng = np.random.default_rng(0)
    show("steadiness", summary([shake(model, face, rng) for face in faces], "moved"))
    some = faces[:: max(1, len(faces) // 100)]
    for name, change in CHANGES.items():
        show(name, nmes(model, map(change, some)))
    for name, zoom, lift in (
        ("tight box", 0.7, 0),
        ("head box", 1.25, 0.15),
        ("loose box", 1.8, 0.1),
    ):
        show(name, summary([box_gap(model, face, zoom, lift) for face in some], "moved"))
    raw = replace(model, aligners={"ransac": RawPeaks()})
    unseen = [behind_a_cat(face, rng) for face in faces]
    for name, group in (("common", faces), ("occluded", covered), ("behind a cat", unseen)):
        show(f"{name}, peaks", nmes(raw, group))
        show(f"{name}, RANSAC", nmes(model, group))


if __name__ == "__main__":
    main()

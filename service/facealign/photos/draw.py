"""Drawing shapes on a photo: a blue dot for a visible point, an orange ring for a hidden one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import cv2
import numpy as np

from facealign.arrays import Flags, Floats, Pixels
from facealign.errors import BadParameter
from facealign.photos.photo import Photo, View
from facealign.shape import scheme
from facealign.shape.frame import transform

if TYPE_CHECKING:
    from facealign.result import Face

Colour = tuple[int, int, int]

# Blue and orange stay apart for every common kind of colour blindness.
VISIBLE: Colour = (0, 200, 255)
HIDDEN: Colour = (255, 140, 0)
_SHIFT = 4  # OpenCV takes coordinates in sixteenths of a pixel.


def overlay(photo: Photo, faces: Sequence[Face], max_side: int | None = None) -> Pixels:
    """The upright photo with every face drawn, scaled down if a side is over `max_side`."""
    if max_side is not None and not max_side >= 1:
        raise BadParameter(f"`max_side` is {max_side}; the least is 1.")
    canvas = _canvas(photo, max_side)
    for face in faces:
        draw_shape(canvas.pixels, transform(canvas.from_photo, face.landmarks), face.visible)
    return canvas.pixels


def draw_shape(
    pixels: Pixels, points: Floats, visible: Flags | None = None, colour: Colour = VISIBLE
) -> None:
    """Draw contours and marks onto `pixels`, in whose frame `points` (68, 2) lie."""
    seen = np.ones(len(points), bool) if visible is None else visible
    radius = float(np.clip(np.ptp(points, axis=0).max() / 110, 0.8, max(pixels.shape) / 80 + 1))
    thickness = max(1, round(radius / 3))
    spots = (points.clip(-1e6, 1e6) * 2**_SHIFT).round().astype(int).tolist()
    for here, after in enumerate(scheme.NEXT.tolist()):
        line = colour if seen[here] and seen[after] else HIDDEN
        cv2.line(pixels, spots[here], spots[after], line, thickness, cv2.LINE_AA, _SHIFT)
    size = round(radius * 2**_SHIFT)
    for spot, is_seen in zip(spots, seen, strict=True):
        if is_seen:
            cv2.circle(pixels, spot, size, colour, cv2.FILLED, cv2.LINE_AA, _SHIFT)
        else:
            cv2.circle(pixels, spot, size * 3 // 2, HIDDEN, thickness, cv2.LINE_AA, _SHIFT)


def _canvas(photo: Photo, max_side: int | None) -> View:
    """A view of the caller's own."""
    view = photo.view(1 if max_side is None else max_side / max(photo.width, photo.height))
    height, width = view.pixels.shape[:2]
    if max_side is None or max(width, height) <= max_side:
        return View(view.pixels.copy(), view.from_photo)
    shrink = max_side / max(width, height)
    size = max(1, round(width * shrink)), max(1, round(height * shrink))
    pixels = cv2.resize(view.pixels, size, interpolation=cv2.INTER_AREA)
    scales = np.divide(size, (width, height))
    matrix = view.from_photo * scales[:, None]
    matrix[:, 2] += (scales - 1) / 2
    return View(np.asarray(pixels, np.uint8), matrix)

"""Viola-Jones face detection, by the cascade that comes with OpenCV."""

import math
from pathlib import Path
from queue import Empty, SimpleQueue

import cv2
import cv2.data
import numpy as np

from facealign.detection.base import Detection
from facealign.photos.photo import Photo
from facealign.shape.square import Box, Square

_CASCADE = Path(cv2.data.haarcascades) / "haarcascade_frontalface_alt2.xml"
_WINDOW = 20
_SCALE_STEP = 1.15
_NEIGHBOURS = 2
# The landmarks' square in a cascade's box: its side, and its centre's drop, in sides of the box.
_SQUARE_SIDE, _SQUARE_DROP = 0.85, 0.1
_SMALLEST = _WINDOW * _SQUARE_SIDE


class ViolaJones:
    """The cascade's time is in the pixels, so small faces are sought only where they are likely."""

    def __init__(self) -> None:
        # A classifier that two threads share returns wrong boxes, so each scan borrows its own.
        self._idle: SimpleQueue[cv2.CascadeClassifier] = SimpleQueue()

    def detect(self, photo: Photo, min_face_size: float | None) -> list[Detection]:
        longer, shorter = max(photo.width, photo.height), min(photo.width, photo.height)
        root_area = math.sqrt(longer * shorter)
        floor = max(_SMALLEST, root_area / 100)
        if min_face_size is not None:
            # A little under, as the landmarks can come out larger than the box suggests.
            floor = max(_SMALLEST, root_area / 250, 0.8 * min_face_size)
        smallest, largest = max(floor, min(root_area / 12, shorter / 2)), math.inf
        found: list[Detection] = []
        while True:
            found += self._scan(photo, smallest, largest)
            # Large faces and none near the limit make a portrait. Else halve the limit.
            portrait = found and min(face.square.size for face in found) > 2 * smallest
            if smallest <= floor or (portrait and min_face_size is None):
                return _distinct(found)
            smallest, largest = max(floor, smallest / 2), 1.6 * smallest

    def _scan(self, photo: Photo, smallest: float, largest: float) -> list[Detection]:
        """The faces whose squares are from `smallest` to `largest` photo pixels wide."""
        scale = _SMALLEST / smallest
        width, height = max(1, round(photo.width * scale)), max(1, round(photo.height * scale))
        grey = cv2.cvtColor(photo.view(scale).pixels, cv2.COLOR_RGB2GRAY)
        grey = cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)
        most = round(min(largest * scale / _SQUARE_SIDE, 2 * min(width, height)))
        # The window must fit in the picture, and a tight crop's does only with a border.
        border = round(min(most, width, height) * 0.2)
        grey = cv2.copyMakeBorder(grey, border, border, border, border, cv2.BORDER_REPLICATE)
        try:
            cascade = self._idle.get_nowait()
        except Empty:
            cascade = cv2.CascadeClassifier(str(_CASCADE))
        boxes, votes = cascade.detectMultiScale2(
            grey, _SCALE_STEP, _NEIGHBOURS, maxSize=(most, most)
        )
        self._idle.put(cascade)
        found = []
        for (x, y, side, _), count in zip(np.asarray(boxes).tolist(), votes, strict=True):
            square = Square(
                (x - border + side / 2) * photo.width / width - 0.5,
                (y - border + side * (0.5 + _SQUARE_DROP)) * photo.height / height - 0.5,
                side * _SQUARE_SIDE / scale,
            )
            found.append(Detection(square, int(count) / (int(count) + 3), "viola_jones"))
        return found


def _distinct(found: list[Detection]) -> list[Detection]:
    """The best of each cluster, in an order that does not depend on OpenCV's threads."""
    kept: dict[Box, Detection] = {}
    for face in sorted(found, key=lambda face: (-face.score, face.square.x, face.square.y)):
        size = face.square.size
        box = Box(face.square.x - size / 2, face.square.y - size / 2, size, size)
        if all(box.iou(other) < 0.3 for other in kept):
            kept[box] = face
    return list(kept.values())

"""Viola-Jones face detection, by the cascades that come with OpenCV."""

import math
from collections.abc import Sequence
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import cv2
import cv2.data
import numpy as np

from facealign.arrays import Pixels
from facealign.detection.base import Detection, DetectorSettings, Vote
from facealign.detection.tiles import tiles
from facealign.photos.photo import Photo

_WINDOW = 20
# The landmarks' frame in a cascade's box: its side, and its centre's drop, in sides of the box.
_FRAME_SIDE, _FRAME_DROP = 0.87, 0.16
_SMALLEST = _WINDOW * _FRAME_SIDE
_TILE, _TILE_OVERLAP = 640, 128


class ViolaJones:
    name = "viola_jones"
    settings = DetectorSettings(_SMALLEST, _SMALLEST, math.inf, candidate_score=0.2, sure_score=0.7)

    def __init__(self) -> None:
        self._quick = _Cascade("haarcascade_frontalface_alt2.xml", 1.2, least_neighbours=1)
        # Each cascade is blinded by other kinds of cover. This one is slow, so it gets only the
        # large faces, with their contrast evened out, and a lone hit makes a candidate.
        self._eager = _Cascade("haarcascade_frontalface_alt.xml", 1.1, least_neighbours=0)

    def scan(self, pixels: Pixels, least_score: float) -> list[Vote]:
        grey = np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.uint8)
        height, width = grey.shape
        votes = [
            vote._replace(centre=vote.centre + corner)
            for tile, corner in tiles(grey, _TILE, _TILE_OVERLAP)
            for vote in self._quick.scan(tile)
        ]
        zoom = min(1, _SMALLEST / (math.sqrt(width * height) / 7.4))
        large = (v for v in votes if v.size * zoom >= _SMALLEST)
        if min(width, height) * zoom >= 2 and all(v.score < 0.6 for v in large):
            small = cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
            votes += [
                Vote(score, (centre + (0.5 + 0.5j)) / zoom - (0.5 + 0.5j), size / zoom)
                for score, centre, size, _ in self._eager.scan(cv2.equalizeHist(small))
            ]
        return [vote for vote in votes if vote.score >= least_score]

    def verify(self, photo: Photo, found: Sequence[Detection]) -> Sequence[Detection]:
        return found

    def largest_in(self, width: float, height: float) -> float:
        return math.inf if max(width, height) <= _TILE else _TILE_OVERLAP * _FRAME_SIDE


class _Cascade:
    def __init__(self, file: str, scale_step: float, least_neighbours: int) -> None:
        self._path = Path(cv2.data.haarcascades) / file
        self._settings = scale_step, least_neighbours
        # A classifier that two threads share returns wrong boxes, so each scan borrows its own.
        self._idle: SimpleQueue[cv2.CascadeClassifier] = SimpleQueue()

    def scan(self, grey: Any) -> list[Vote]:
        try:
            cascade = self._idle.get_nowait()
        except Empty:
            cascade = cv2.CascadeClassifier(str(self._path))
        votes = []
        # The window must fit in the picture, and a tight crop's does only with a border. Only
        # large faces need a wide one.
        shorter = min(grey.shape)
        for least, most in ((0, 3 * _WINDOW), (3 * _WINDOW + 1, 2 * shorter)):
            border = round(min(most, shorter) * 0.2)
            padded = cv2.copyMakeBorder(grey, border, border, border, border, cv2.BORDER_REPLICATE)
            boxes, counts = cascade.detectMultiScale2(
                padded, *self._settings, minSize=(least, least), maxSize=(most, most)
            )
            # Sorted, as their order depends on OpenCV's threads.
            for (x, y, side, _), count in sorted(zip(*map(_listed, (boxes, counts)), strict=True)):
                corner = complex(x, y) - (border + 0.5) * (1 + 1j)
                centre = corner + side * complex(0.5, 0.5 + _FRAME_DROP)
                votes.append(Vote(count / (count + 3), centre, side * _FRAME_SIDE))
        self._idle.put(cascade)
        return votes


def _listed(values: Any) -> Any:
    return np.asarray(values).tolist()

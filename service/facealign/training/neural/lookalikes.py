"""Finds what the detector mistakes for faces, so that the landmark network learns to refuse it."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from tqdm import tqdm

from facealign.detection.neural import NeuralDetector
from facealign.photos.crop import cut
from facealign.photos.photo import Photo
from facealign.shape.square import Square
from facealign.training.neural.corpus import Scene

_MOST_IN_A_VIEW = 4
# Zoom and roll of the views of each scene that are searched.
_VIEWS = ((1.0, 0.0), (0.45, 0.0), (0.75, math.pi / 2), (0.6, math.pi), (1.3, 0.5))


def find_lookalikes(detector: NeuralDetector, scenes: Sequence[Scene]) -> Iterator[list[float]]:
    """Each one's scene index, then its square: x, y, size and roll."""
    for index, scene in enumerate(tqdm(scenes, desc="lookalikes", unit="photo")):
        width, height = scene.photo.width, scene.photo.height
        for zoom, roll in _VIEWS:
            whole = Square(width / 2, height / 2, max(width, height), roll)
            side = math.ceil(whole.size * zoom)
            to_scene = whole.crop_to_photo(side, 1.0)
            view = Photo.open(cut(scene.photo, to_scene, side, side))
            for found in detector.candidates(view, 0)[:_MOST_IN_A_VIEW]:
                x, y = to_scene @ np.array([found.square.x, found.square.y, 1])
                size = found.square.size / zoom
                if not any(_near(x, y, size, face) for face in scene.squares):
                    yield [index, x, y, size, found.square.roll + roll]


def _near(x: float, y: float, size: float, face: Square) -> bool:
    """Near enough that a crop there could fairly be called this face."""
    apart = math.hypot(x - face.x, y - face.y)
    return apart < 0.9 * max(size, face.size) and 0.35 < size / face.size < 3.5

"""Covers the faces of whole photos, to make validation data."""

from collections.abc import Iterable, Iterator, Sequence
from random import Random

import cv2
import numpy as np

from facealign.arrays import Flags, Pixels
from facealign.shape import scheme
from facealign.training.neural.examples import Example, axis, centre
from facealign.training.neural.occlusion import Occluder
from facealign.training.neural.render import Staging, skin_colour
from facealign.training.neural.sprites import SIDE, Sprite, draw_sprites
from facealign.training.neural.window import Window

_LEAST_COVERED, _MOST_COVERED = 8, 45


def covered_copies(
    faces: Iterable[Example], cutouts: Sequence[Sprite], seed: int = 1
) -> Iterator[tuple[Pixels, Flags]]:
    """Each face's photo with something pasted on the face, and the points that it covers."""
    random, occluder = Random(seed), Occluder(draw_sprites(seed, 40), cutouts)
    for face in faces:
        photo, points = face.photo, Staging.plain(face).points
        pixels, covered = photo.view(1).pixels, np.zeros(scheme.COUNT, bool)
        texture = np.asarray(cv2.resize(pixels[:48, :48], (SIDE, SIDE)), np.uint8)
        while not _LEAST_COVERED <= covered.sum() <= _MOST_COVERED:
            layers = occluder.layers(random, points, skin_colour(face), texture)
            covered = np.any([np.zeros_like(covered), *(each.hides(points) for each in layers)], 0)
        middle = complex(photo.width - 1, photo.height - 1) / 2 - centre(face.frame)
        step = 1 / axis(face.frame)
        for layer in layers:
            pixels = layer.paste(pixels, Window(middle * step, step, photo.width, photo.height))
        yield pixels, covered

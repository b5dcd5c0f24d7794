"""Light and camera faults: colour, exposure, shadow, blur, noise and compression."""

import math
from random import Random
from typing import Any

import cv2
import numpy as np
import simplejpeg

from facealign.arrays import Pixels

_LUMA = np.tile([0.3, 0.59, 0.11], (3, 1))
_SWIRL = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)
_EYE = np.eye(3)
_LEVELS = np.linspace(0, 1, 256)
_GRAIN_SIDE = 512
_random = np.random.default_rng(0)
_GRAINS = [
    (grain * 32 + 128).clip(0, 255).astype(np.uint8)
    for mono in [_random.normal(size=(_GRAIN_SIDE, _GRAIN_SIDE, 1))]
    for grain in (mono.repeat(3, 2), (mono + _random.normal(size=(*mono.shape[:2], 3))) * 0.7)
]
_SHADOWS = (64 * np.exp(_random.normal(0, 0.3, (500, 4, 4, 1)))).repeat(3, 3).astype(np.uint8)


def photograph(picture: Any, random: Random, coarsest: float, noise: Random) -> Pixels:
    """An RGB picture as some camera would have taken it. `noise` draws only its grain.

    A few lose so much detail that they are in effect up to `coarsest` times smaller.
    """
    size = picture.shape[1::-1]
    if random.random() < 0.22:
        picture = cv2.multiply(picture, cv2.resize(random.choice(_SHADOWS), size), scale=1 / 64)
    if random.random() < 0.04:
        picture = cv2.filter2D(picture, -1, _streak(random, 1 + 1.3 * coarsest))
    if random.random() < 0.22:
        factor = 1.2 * (coarsest / 1.2) ** (random.random() ** 1.6)
        soft = cv2.blur(picture, (int(factor) | 1,) * 2) if factor >= 2 else picture
        picture = cv2.resize(soft, [max(4, round(side / factor)) for side in size])
    grey = random.random() < 0.15
    picture = cv2.transform(picture, _LUMA if grey else _colour_matrix(random))
    dusk = random.uniform(0.4, 2) if random.random() < 0.1 else 0
    gain = math.exp(random.gauss(-0.05, 0.18) - dusk)
    haze = random.uniform(0, 0.4) if random.random() < 0.14 else 0
    curve = (_LEVELS ** math.exp(random.gauss(0, 0.27)) * (1 - haze) + 0.6 * haze) * (255 * gain)
    picture = cv2.LUT(picture, np.minimum(curve + 0.5, 255).astype(np.uint8))
    if random.random() < 0.22:
        level = random.uniform(0.5, 3.3) ** 2 * math.sqrt(gain) / 32
        top, left = (noise.randrange(_GRAIN_SIDE - side) for side in picture.shape[:2])
        grain = _GRAINS[not grey][top : top + picture.shape[0], left : left + picture.shape[1]]
        picture = cv2.addWeighted(picture, 1, grain, level, -128 * level)
    if random.random() < 0.12:
        data = simplejpeg.encode_jpeg(picture, random.randint(25, 85), colorsubsampling="420")
        picture = simplejpeg.decode_jpeg(data)
    return np.asarray(picture if picture.shape[1::-1] == size else cv2.resize(picture, size))


def _colour_matrix(random: Random) -> np.ndarray:
    """Saturation, hue and a cast. One in ten has any hue, as paint and stage lights give."""
    wild = random.random() < 0.1
    hue = random.uniform(-math.pi, math.pi) if wild else random.gauss(0, 0.12)
    chroma = (_EYE * math.cos(hue) + _SWIRL * math.sin(hue)) @ (_EYE - _LUMA)
    cast = [[math.exp(random.gauss(0, 0.25 if wild else 0.06))] for _ in range(3)]
    matrix: np.ndarray = (_LUMA + chroma * random.uniform(0.5, 1.4)) * cast
    return matrix


def _streak(random: Random, longest: float) -> np.ndarray:
    """The kernel of a motion blur."""
    reach, angle = random.uniform(1, max(1, longest / 2)), random.uniform(0, math.pi)
    x, y = round(reach * math.cos(angle)), round(reach * math.sin(angle))
    middle = max(abs(x), abs(y))
    kernel = np.zeros((2 * middle + 1,) * 2, np.float32)
    cv2.line(kernel, (middle - x, middle - y), (middle + x, middle + y), (1,))
    return np.asarray(kernel / kernel.sum())

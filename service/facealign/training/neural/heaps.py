"""Drawn heaps of pebbles or leaves. A detector that has seen none takes gravel for a crowd."""

from functools import cache

import cv2
import numpy as np

from facealign.photos.photo import Photo
from facealign.shape.plane import as_xy
from facealign.training.neural.examples import Scene

COUNT = 300
_SIDE = 320
_CORNERS = np.exp(2j * np.pi * np.arange(8) / 8)


@cache
def heap(seed: int) -> Scene:
    """Lumps of like size and colour, each with a shadow and a lit top."""
    rng = np.random.default_rng(seed)
    radius, dark = np.exp(rng.uniform(1.3, 3)), rng.uniform(10, 70)
    count = int(rng.uniform(0.15, 0.6) * (_SIDE / radius) ** 2)
    radii = radius * rng.lognormal(0, rng.uniform(0.1, 0.6), (count, 1))
    ovals = _CORNERS.real + 1j * _CORNERS.imag * rng.uniform(rng.uniform(0.2, 0.9), 1, (count, 1))
    turns = np.exp(2j * np.pi * rng.random((count, 1)))
    outlines = ovals * radii * turns * rng.lognormal(0, 0.12, ovals.shape)
    shadows = radii * complex(*rng.uniform(-0.3, 0.3, 2))
    layers = np.stack([outlines + shadows, outlines, 0.7 * (outlines - shadows)], 1)
    corners = as_xy(layers) + rng.uniform(0, _SIDE, (count, 1, 1, 2))
    tint = rng.uniform(90, 180, 3 if rng.random() < 0.6 else 1)
    colours = tint * rng.lognormal(0, rng.uniform(0.05, 0.4), (count, 1))
    colours = colours * rng.lognormal(0, rng.uniform(0, 0.25) * rng.integers(2), (count, 3))

    pixels = np.full((_SIDE, _SIDE, 3), dark, np.uint8)
    for lump, colour in zip(corners.astype(np.int32), colours, strict=True):
        shades = np.array([[dark] * 3, 0.8 * colour, colour]).tolist()
        for outline, shade in zip(lump, shades, strict=True):
            cv2.fillPoly(pixels, [outline], shade, cv2.LINE_AA)
    grain = cv2.resize(rng.normal(0, rng.uniform(2, 14), (_SIDE // 3,) * 2), (_SIDE, _SIDE))
    soft = cv2.GaussianBlur(pixels, (0, 0), radius * rng.uniform(0.04, 0.15)) + grain[..., None]
    return Scene(Photo.open(soft.clip(0, 255).astype(np.uint8)), [], [])

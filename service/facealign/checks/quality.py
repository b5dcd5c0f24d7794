"""Sharpness and exposure, measured so that the colour of the skin counts for little."""

import math
from typing import NamedTuple, Self

import cv2
import numpy as np

from facealign.arrays import Floats, Pixels
from facealign.photos.crop import warp
from facealign.photos.photo import Photo
from facealign.shape.frame import FaceFrame, transform

# The face is judged at about the size at which a recognition model sees it.
_FACE_SIDE = 80
_MARGIN = 2
# Luma from this up is burnt out, as in OFIQ's OverExposurePrevention.
_BURNT = 247
_HIGHLIGHTS = 0.99
# Bright surroundings vouch for a face down to this share of their level. Less is a silhouette.
_BACKLIGHT = 0.5
# Gaussian sigmas: the first keeps a sensor's noise from passing for detail.
_DENOISE, _REBLUR = 0.8, 1.5
# (8, 3) Takes the Hessian's xx, xy and yy to the second derivative in eight directions.
_COS, _SIN = np.cos(np.arange(8) * np.pi / 8), np.sin(np.arange(8) * np.pi / 8)
_DIRECTIONS = np.c_[_COS**2, 2 * _COS * _SIN, _SIN**2].astype(np.float32)


class Quality(NamedTuple):
    sharpness: float
    brightness: float
    burnt: float

    @classmethod
    def of(cls, photo: Photo, landmarks: Floats) -> Self | None:
        """None for a face of which too little is in the photo."""
        side = _FACE_SIDE * _MARGIN
        pixels, to_crop, inside = _crop(photo, FaceFrame.around(landmarks), side)
        outline = cv2.convexHull(transform(to_crop, landmarks).round().astype(np.int32))
        face = np.zeros((side, side), np.uint8)
        cv2.fillConvexPoly(face, outline, (1,))
        # The outline would lend the background's edge to a blurred face.
        face = np.asarray(cv2.erode(face & inside, np.ones((7, 7), np.uint8)), np.uint8)
        if (area := cv2.countNonZero(face)) < _FACE_SIDE:
            return None
        luma, levels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), _levels(pixels)
        own = _highlights(levels, face)
        brightness = min(max(own, _highlights(levels, inside)), own / _BACKLIGHT)
        burnt = cv2.countNonZero(face & (luma >= _BURNT)) / area
        return cls(_sharpness(np.asarray(luma, np.uint8), face), brightness, burnt)


def photo_brightness(photo: Photo) -> float:
    """The level of the whole photo's highlights."""
    view = photo.view(_FACE_SIDE * _MARGIN / max(photo.width, photo.height))
    return _highlights(_levels(view.pixels), None)


def _crop(photo: Photo, frame: FaceFrame, side: int) -> tuple[Pixels, Floats, Pixels]:
    """The upright crop, the map to it from the photo, and 1 where it lies in the photo.

    It is cut at twice the size and halved. Plain interpolation blurs by an amount that depends on
    the face's size, which would show in the sharpness.
    """
    view = photo.view(2 * side / (frame.size * _MARGIN), finest=True)
    large = warp(view, frame.crop_to_photo(2 * side, _MARGIN), 2 * side, 2 * side)
    pixels = cv2.resize(large, (side, side), interpolation=cv2.INTER_AREA)
    to_crop = np.asarray(cv2.invertAffineTransform(frame.crop_to_photo(side, _MARGIN)), np.float64)
    right, bottom = photo.width - 1, photo.height - 1
    corners = transform(to_crop, np.array([(0, 0), (right, 0), (right, bottom), (0, bottom)]))
    inside = np.zeros((side, side), np.uint8)
    cv2.fillPoly(inside, [corners.round().astype(np.int32)], (1,))
    return np.asarray(pixels, np.uint8), to_crop, inside


def _levels(pixels: Pixels) -> Pixels:
    """Each pixel's brightest channel: on skin the red, which melanin dims the least."""
    red, green, blue = cv2.split(pixels)
    return np.asarray(cv2.max(cv2.max(red, green), blue), np.uint8)


def _highlights(levels: Pixels, mask: Pixels | None) -> float:
    counts = np.cumsum(cv2.calcHist([levels], [0], mask, [256], [0, 256]))
    return float(np.searchsorted(counts, _HIGHLIGHTS * counts[-1]))


def _sharpness(luma: Pixels, face: Pixels) -> float:
    """The share of the second derivative that a slight blur removes, in the worst direction.

    A blurred face has little left to lose. As a ratio, it does not depend on contrast, and the
    second derivative ignores shading. The worst direction shows a shaken camera, which leaves the
    edges along its path sharp.
    """
    left, top, width, height = cv2.boundingRect(face)
    near = np.s_[max(top - 4, 0) : top + height + 4, max(left - 4, 0) : left + width + 4]
    picture, within = luma[near].astype(np.float32), face[near]
    energies = []
    for sigma in (_DENOISE, _REBLUR):
        picture = np.asarray(cv2.GaussianBlur(picture, (0, 0), sigma), np.float32)
        hessian = np.array([cv2.Sobel(picture, -1, 2 - dy, dy) * within for dy in range(3)])
        energies.append(np.square(_DIRECTIONS @ hessian.reshape(3, -1)).sum(1) + 1)
    return max(0.0, 1 - math.sqrt((energies[1] / energies[0]).max()))

"""Upright, aligned crops of a face."""

import base64
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

import cv2
import numpy as np

from facealign.arrays import Floats, Pixels
from facealign.errors import BadParameter
from facealign.photos.crop import cut
from facealign.photos.encode import encode
from facealign.photos.photo import Photo
from facealign.shape.frame import FaceFrame

if TYPE_CHECKING:
    from facealign.result import Face

TemplateName = Literal["arcface", "face", "head"]
TEMPLATES: tuple[TemplateName, ...] = get_args(TemplateName)

# Where ArcFace's 112 px training crops have the eyes, the nose tip and the mouth's corners.
_ARCFACE_SIDE = 112
_ARCFACE_POINTS = (
    38.2946 + 51.6963j,
    73.5318 + 51.5014j,
    56.0252 + 71.7366j,
    41.5493 + 92.3655j,
    70.7299 + 92.2041j,
)
# For multiples of this side, InsightFace keeps the face's size and pads it: left, right and below.
_PADDED_SIDE = 128
_DEFAULT_SIDE = 256
_MAX_SIDE = 32_766  # OpenCV warps nothing longer.


class Crop(NamedTuple):
    pixels: Pixels
    """(size, size, 3) RGB."""
    transform: Floats
    """(2, 3) The similarity from photo pixels to these."""

    def to_dict(self) -> dict[str, Any]:
        image = base64.b64encode(encode(self.pixels, "png")).decode()
        return {"image": image, "transform": self.transform.tolist()}

    def __repr__(self) -> str:
        return f"<Crop {len(self.pixels)}×{len(self.pixels)}>"


def check_template(template: str, size: int | None) -> None:
    if template not in TEMPLATES:
        raise BadParameter(f"The template is {template!r}; use one of {', '.join(TEMPLATES)}.")
    if size is not None and not (isinstance(size, int | np.integer) and 1 <= size <= _MAX_SIDE):
        raise BadParameter(
            f"The crop's size is {size!r}; give a whole number of pixels, up to {_MAX_SIDE:,}."
        )


def aligned_crop(photo: Photo, face: Face, template: TemplateName, size: int | None = None) -> Crop:
    """`arcface` is what recognition models expect, 112 px unless `size` is given.

    `face` holds the landmarks with a small margin, and `head` the hair and ears too; both default
    to 256 px.
    """
    check_template(template, size)
    if template == "arcface":
        size = size or _ARCFACE_SIDE
        crop_to_photo = _inverse(_photo_to_arcface(face.keypoints, size))
    else:
        size = size or _DEFAULT_SIDE
        margin, lift = (1.2, 0.0) if template == "face" else (2.0, 0.2)
        crop_to_photo = FaceFrame.around(face.landmarks).crop_to_photo(size, margin)
        crop_to_photo[:, 2] -= crop_to_photo[:, 1] * size * lift / margin
    return Crop(cut(photo, crop_to_photo, size, size), _inverse(crop_to_photo))


def _photo_to_arcface(keypoints: Floats, size: int) -> Floats:
    """The least-squares similarity from the face's five points to the template's."""
    source = keypoints[:, 0] + 1j * keypoints[:, 1]
    target = np.array(_ARCFACE_POINTS)
    if size % _ARCFACE_SIDE and not size % _PADDED_SIDE:
        target = (target + (_PADDED_SIDE - _ARCFACE_SIDE) / 2) * size / _PADDED_SIDE
    else:
        target = target * size / _ARCFACE_SIDE
    centred = source - source.mean()
    turn = np.vdot(centred, target) / np.vdot(centred, centred)
    shift = target.mean() - turn * source.mean()
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])


def _inverse(matrix: Floats) -> Floats:
    return np.asarray(cv2.invertAffineTransform(matrix), np.float64)

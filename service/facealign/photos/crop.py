"""Cutting a turned, scaled piece out of a photo, for serving and training alike."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from facealign.arrays import Floats, Pixels
from facealign.photos.light import standardised
from facealign.photos.photo import Photo, View

# A crop may be enlarged this little from a coarser view, which is quicker to decode.
_LEAST_DETAIL = 0.85
# A network's crop may have this share of that, where more would take a second decoding.
_THRIFT = 0.76


def cut(photo: Photo, crop_to_photo: Floats, width: int, height: int) -> Pixels:
    """The RGB crop (height, width, 3) that the (2, 3) similarity maps into the photo.

    Black lies beyond the photo's edge.
    """
    return warp(photo.view(_scale(crop_to_photo), finest=True), crop_to_photo, width, height)


def warp(view: View, crop_to_photo: Floats, width: int, height: int) -> Pixels:
    """As `cut`, from a given view."""
    matrix = view.from_photo[:, :2] @ crop_to_photo
    matrix[:, 2] += view.from_photo[:, 2]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(view.pixels, matrix, (width, height), flags=flags), np.uint8)


def cut_all(
    photo: Photo, crops_to_photo: Sequence[Floats], side: int, *, standardise: bool = True
) -> Pixels:
    """Square crops (n, side, side, 3) for a network."""
    scales = list(map(_scale, crops_to_photo))
    if _THRIFT * max(scales) > photo.decoded_scale:
        # The finest view first: the others then come from it, without decoding again.
        photo.view(max(scales), finest=True)
    crops = [
        warp(photo.view(min(scale, photo.decoded_scale)), matrix, side, side)
        for scale, matrix in zip(scales, crops_to_photo, strict=True)
    ]
    if standardise:
        crops = [standardised(crop, crop) for crop in crops]
    return crops[0][None] if len(crops) == 1 else np.stack(crops)


def _scale(crop_to_photo: Floats) -> float:
    return _LEAST_DETAIL / math.hypot(crop_to_photo[0, 0], crop_to_photo[1, 0])

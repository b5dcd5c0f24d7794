"""Cutting a turned, scaled piece out of a photo, for serving and training alike."""

import math

import cv2
import numpy as np

from facealign.arrays import Floats, Pixels
from facealign.photos.photo import Photo


def cut(photo: Photo, crop_to_photo: Floats, width: int, height: int) -> Pixels:
    """The RGB crop (height, width, 3) that the (2, 3) similarity maps into the photo.

    Black lies beyond the photo's edge.
    """
    step = math.hypot(crop_to_photo[0, 0], crop_to_photo[1, 0])
    view = photo.view(1 / step)
    matrix = view.from_photo[:, :2] @ crop_to_photo
    matrix[:, 2] += view.from_photo[:, 2]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(view.pixels, matrix, (width, height), flags=flags), np.uint8)

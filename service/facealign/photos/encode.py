"""Pixels to a file's bytes, with no metadata."""

from typing import Literal

import cv2
import numpy as np
import simplejpeg

from facealign.arrays import Pixels

PictureFormat = Literal["jpeg", "png"]


def encode(pixels: Pixels, picture_format: PictureFormat) -> bytes:
    """Encode RGB pixels (height, width, 3)."""
    if picture_format == "png":
        return cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()
    # Full-size chroma keeps an overlay's small coloured marks apart.
    data: bytes = simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), 92, colorsubsampling="444")
    return data

"""A photo as it is displayed, decoded only at the sizes that are asked for."""

import io
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from facealign.arrays import Floats, Pixels


@dataclass(frozen=True, slots=True)
class PhotoLimits:
    max_jpeg_pixels: int = 260_000_000
    max_pixels: int = 70_000_000


@dataclass(frozen=True, slots=True)
class View:
    """The whole photo, upright, at some scale."""

    pixels: Pixels
    """(height, width, 3) RGB."""
    from_photo: Floats
    """(2, 3) The map from photo pixels to these."""


class Photo:
    """Belongs to one thread at a time."""

    def __init__(self, pixels: Pixels) -> None:
        self.height, self.width = pixels.shape[:2]
        self._views = [View(pixels, np.eye(2, 3))]

    @classmethod
    def open(cls, source: "PhotoSource", limits: PhotoLimits | None = None) -> "Photo":
        if isinstance(source, Photo):
            return source
        if isinstance(source, np.ndarray):
            return cls(source)
        if not isinstance(source, Image.Image):
            source = Image.open(io.BytesIO(source) if isinstance(source, bytes) else source)
        return cls(np.asarray(ImageOps.exif_transpose(source).convert("RGB")))

    def view(self, scale: float) -> View:
        """The smallest of the photo's halvings (1, 1/2, 1/4…) whose scale is at least `scale`."""
        level = max(0, int(np.floor(-np.log2(scale))))
        while len(self._views) <= level:
            last = self._views[-1]
            height, width = last.pixels.shape[:2]
            if min(height, width) < 2:
                return last
            even = last.pixels[: height // 2 * 2, : width // 2 * 2]
            half = cv2.resize(even, (width // 2, height // 2), interpolation=cv2.INTER_AREA)
            matrix = last.from_photo / 2 - [[0, 0, 0.25], [0, 0, 0.25]]
            self._views.append(View(np.asarray(half, np.uint8), matrix))
        return self._views[level]


PhotoSource = Photo | str | Path | bytes | Image.Image | Pixels

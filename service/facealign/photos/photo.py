"""A photo as it is displayed, decoded only at the sizes that are asked for."""

import copy
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import Image

from facealign.arrays import Flags, Floats, Pixels
from facealign.errors import NotAPhoto
from facealign.photos import formats
from facealign.photos.colour import rgb_of_array
from facealign.photos.formats import Raster
from facealign.photos.jpeg import Jpeg
from facealign.photos.limits import PhotoLimits, check_size
from facealign.photos.orientation import swaps_sides, to_reduced, upright

__all__ = ["Photo", "PhotoLimits", "PhotoSource", "View"]

# The finest view of a JPEG has at most this many pixels, so 200 megapixels are seen at half size.
_MAX_VIEW_PIXELS = 66_000_000
_MAX_VIEW_SIDE = 32_766  # OpenCV warps nothing longer.
# Most of a JPEG's time is in its entropy code, which every size must read. So a second decoding
# costs more than a finer first one, and these say how much finer is worth it.
_SMALL_PIXELS, _FIRST_DECODE_PIXELS, _LATER_DECODE_PIXELS = 2_100_000, 600_000, 4_200_000
_COARSEST_JPEG_LEVEL = 3


@dataclass(frozen=True, slots=True)
class View:
    """The whole photo, upright, at some scale."""

    pixels: Pixels
    """(height, width, 3) RGB. Shared with later callers: copy it to draw on it."""
    from_photo: Floats
    """(2, 3) The map from photo pixels to these."""


class Photo:
    """Belongs to one thread at a time. A view's level is the number of times it was halved."""

    def __init__(self, stored: Jpeg | Raster) -> None:
        """Use `Photo.open`."""
        self._stored: Jpeg | Raster | None = stored
        self.orientation = stored.orientation
        """The EXIF orientation (1 to 8) by which the stored pixels are turned."""
        self._views: dict[int, View] = {}
        sides = stored.width, stored.height
        self.width, self.height = sides[::-1] if swaps_sides(stored.orientation) else sides
        self._finest = 0 if max(sides) <= _MAX_VIEW_SIDE else 1
        pixels = self.width * self.height
        if isinstance(stored, Jpeg):
            self._finest = max(self._finest, self._level_within(_MAX_VIEW_PIXELS))
            pixels >>= 2 * self._finest
            working = stored.working_memory(pixels)
        else:
            working = stored.working_memory
        # The finest view, its halvings, and one more copy, to turn it upright or to draw on.
        self.memory_needed = working + 7 * pixels
        """A bound on the bytes that decoding and drawing take, beside the file itself."""

    @classmethod
    def open(cls, source: PhotoSource, limits: PhotoLimits | None = None) -> Photo:
        """Read a file's header, and refuse it if it is no photo or is past `limits`.

        An array or a PIL image is in memory already, so the pixel limits do not apply to it.
        """
        if isinstance(source, Photo):
            return source
        if isinstance(source, np.ndarray):
            pixels = rgb_of_array(source)
            check_size("array", pixels.shape[1], pixels.shape[0], None)
            return cls(Raster(pixels.shape[1], pixels.shape[0], 1, 0, lambda: pixels))
        if isinstance(source, Image.Image):
            return cls(formats.open_image(source))
        data, limits = _read(source), limits or PhotoLimits()
        kind = formats.identify(data)
        if kind is formats.JPEG:
            return cls(Jpeg(data, limits))
        return cls(formats.open_raster(data, kind, limits.max_pixels))

    def view(self, scale: float, *, finest: bool = False) -> View:
        """The smallest of the photo's halvings (1, 1/2, 1/4…) whose scale is at least `scale`.

        A very large photo has no finer view than 1/2, so go by `from_photo`. This is where
        pixels are decoded, and so where `DamagedPhoto` is raised for a file that is cut short.

        `finest` says that no finer view is likely to follow, so a JPEG is decoded no larger.
        """
        coarsest = max(self.width, self.height).bit_length() - 1
        level = max(self._finest, math.floor(-math.log2(min(max(scale, 0.5**coarsest), 1))))
        if level not in self._views:
            held = [finer for finer in self._views if finer < level]
            for finer in range(max(held) if held else self._decode(level, finest), level):
                self._views[finer + 1] = _halved(self._views[finer])
        return self._views[level]

    @property
    def decoded_scale(self) -> float:
        """The scale of the finest view so far; 0 before the first."""
        return 0.5 ** min(self._views, default=math.inf)

    def as_decoded(self) -> Photo:
        """The same photo with no finer view than it has now, so that looking at it is cheap."""
        coarse = copy.copy(self)
        coarse._finest = min(self._views)
        return coarse

    def holds(self, points: Floats) -> Flags:
        """(n,) True for each of the points (n, 2) that lies in the photo."""
        far_corner = self.width - 0.5, self.height - 0.5
        return np.asarray(((points >= -0.5) & (points <= far_corner)).all(1))

    def _decode(self, wanted: int, finest: bool) -> int:
        """Decode a view that is no coarser than `wanted`, and return its level."""
        stored = self._stored
        assert stored is not None
        if isinstance(stored, Raster):
            level, pixels = 0, stored.decode()
        else:
            level = min(wanted, _COARSEST_JPEG_LEVEL)
            if self._views or not finest:
                level = min(level, self._worthwhile_level())
            pixels = stored.decode(1 << level)
        matrix = to_reduced(stored.orientation, 1 << level, self.width, self.height)
        self._views[level] = View(upright(pixels, stored.orientation), matrix)
        if level <= self._finest:
            self._stored = None  # Frees the file, and the decoder's own copy of the pixels.
        return level

    def _worthwhile_level(self) -> int:
        if self.width * self.height <= _SMALL_PIXELS:
            return 0 if self._views else 1
        return self._level_within(_LATER_DECODE_PIXELS if self._views else _FIRST_DECODE_PIXELS)

    def _level_within(self, pixels: int) -> int:
        """The finest level that has at most this many pixels."""
        return max(0, math.ceil(math.log2(self.width * self.height / pixels) / 2))


def _halved(view: View) -> View:
    """Each pixel is the mean of four. An odd last row or column is dropped; a lone one is kept."""
    height, width = view.pixels.shape[:2]
    size = max(1, width // 2), max(1, height // 2)
    half = cv2.resize(view.pixels[: 2 * size[1], : 2 * size[0]], size, interpolation=cv2.INTER_AREA)
    matrix = view.from_photo / 2
    matrix[:, 2] -= 0.25
    return View(np.asarray(half, np.uint8), matrix)


def _read(source: object) -> bytes:
    if isinstance(source, str | os.PathLike):
        with Path(source).open("rb") as file:
            start = file.read(formats.SIGNATURE_BYTES)
            formats.identify(start)  # Refuses a video before reading all of it.
            return start + file.read()
    data = source.read() if hasattr(source, "read") else source
    if not isinstance(data, bytes | bytearray | memoryview):
        raise NotAPhoto(
            f"A {type(source).__name__} is not a photo. "
            "Give a path, bytes, a binary file, a PIL image or an RGB array."
        )
    return bytes(data)


PhotoSource = Photo | str | Path | bytes | bytearray | memoryview | BinaryIO | Image.Image | Pixels

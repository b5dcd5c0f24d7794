"""A Python caller's photo: its colour order, and the way back to it from a result."""

import os
import weakref
from collections import deque
from pathlib import Path
from typing import cast

import cv2
import numpy as np
from PIL import Image

from facealign.arrays import Pixels
from facealign.errors import BadParameter
from facealign.photos.colour import rgb_of_array
from facealign.photos.photo import Photo, PhotoSource

HELD_PHOTOS = 4


def open_photo(image: PhotoSource, bgr: bool = False) -> Photo:
    """`bgr` says that an array is in OpenCV's order."""
    if not bgr or image is None:  # `cv2.imread` gives None, which `Photo.open` refuses.
        return Photo.open(image)
    if not isinstance(image, np.ndarray):
        raise BadParameter(f"`bgr` is for arrays; a {type(image).__name__} knows its own colours.")
    return Photo.open(cast(Pixels, cv2.cvtColor(rgb_of_array(image), cv2.COLOR_BGR2RGB)))


def open_with_origin(image: PhotoSource, bgr: bool) -> tuple[Photo, Origin]:
    image = image.read() if hasattr(image, "read") else image  # A file can be read only once.
    return open_photo(image, bgr), Origin(image, bgr)


class Origin:
    """Lets a result draw itself, without a list of results holding every photo in memory.

    A path is kept. A photo in memory is held by the newest few results; an older one finds an
    array or a PIL image only for as long as the caller has it too.
    """

    __slots__ = ("__weakref__", "_bgr", "_held", "_weak")

    def __init__(self, image: PhotoSource | None = None, bgr: bool = False) -> None:
        self._held, self._bgr = image, bgr
        self._weak = weakref.ref(image) if isinstance(image, np.ndarray | Image.Image) else None
        if isinstance(image, str | os.PathLike):
            self._held = Path(image).absolute()
        elif image is not None:
            _newest.append(weakref.ref(self))
            if len(_newest) > HELD_PHOTOS and (oldest := _newest.popleft()()):
                oldest._held = None

    def open(self) -> Photo | None:
        image = self._weak() if self._weak else self._held
        return None if image is None else open_photo(image, self._bgr)

    def __reduce__(self) -> tuple[type[Origin], tuple[Path | None]]:
        """No photo goes into a pickle."""
        return Origin, (self._held if isinstance(self._held, Path) else None,)


_newest: deque[weakref.ref[Origin]] = deque()
NO_ORIGIN = Origin()

"""Telling the formats apart by their bytes, and opening those that decode at one size only."""

import io
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pillow_heif
from PIL import (
    AvifImagePlugin,
    BmpImagePlugin,
    ExifTags,
    GifImagePlugin,
    Image,
    PngImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from facealign.arrays import Pixels
from facealign.errors import DamagedPhoto, FacealignError, NotAPhoto, TooManyPixels
from facealign.photos.avif import shown_window
from facealign.photos.colour import rgb_of_array, rgb_of_image
from facealign.photos.limits import check_size
from facealign.photos.orientation import read_orientation
from facealign.photos.png import bare_png

SIGNATURE_BYTES = 64


class Format(NamedTuple):
    name: str
    signature: bytes
    """A regular expression for the start of the file."""
    bytes_per_pixel: int = 0
    """What its decoder may hold beside our own copies, for the deepest colour that it has."""
    pillow: Callable[[io.BytesIO], Image.Image] | None = None


JPEG = Format("JPEG", rb"\xff\xd8\xff")
FORMATS = (
    JPEG,
    Format("PNG", rb"\x89PNG\r\n\x1a\n", 4, PngImagePlugin.PngImageFile),
    Format("WebP", rb"RIFF....WEBP", 14, WebPImagePlugin.WebPImageFile),
    Format("AVIF", rb"....ftyp(....)*?avi[fs]", 14, AvifImagePlugin.AvifImageFile),
    Format("HEIC", rb"....ftyp(....)*?he[iv][cxms]", 16),
    Format("TIFF", rb"II[*+]\0|MM\0[*+]", 12, TiffImagePlugin.TiffImageFile),
    Format("BMP", rb"BM.{13}\0\0\0", 4, BmpImagePlugin.BmpImageFile),
    Format("GIF", rb"GIF8[79]a", 5, GifImagePlugin.GifImageFile),
)


class Raster(NamedTuple):
    """A photo, as stored, of which only the header has been read."""

    width: int
    height: int
    orientation: int
    working_memory: int
    decode: Callable[[], Pixels]


def identify(data: bytes) -> Format:
    """The format of a file that starts with `data`."""
    for candidate in FORMATS:
        if re.match(candidate.signature, data[:SIGNATURE_BYTES], re.DOTALL):
            return candidate
    cause = "is not a photo in a supported format" if data else "is empty"
    raise NotAPhoto(f"The file {cause}. The formats are {', '.join(f.name for f in FORMATS)}.")


def open_raster(data: bytes, kind: Format, max_pixels: int) -> Raster:
    """Read the header of a file that is no JPEG. Of several frames or pages, the first counts."""
    with _decoding(kind.name, max_pixels):
        if kind.name == "WebP":  # Pillow reserves a WebP's canvas as it opens the file.
            check_size(kind.name, *_webp_size(data), max_pixels)
        data, orientation = bare_png(data) if kind.name == "PNG" else (data, 1)
        if kind.name == "TIFF":
            # Pillow turns a TIFF by its tag, or else by its XMP, which viewers ignore.
            data = data.replace(b"tiff:Orientation", b"none:Orientation")
        if kind.pillow is None:
            # libheif crops and turns the picture by the container's own tags, which overrule EXIF.
            heif = pillow_heif.open_heif(io.BytesIO(data))
            size = heif.size
        else:
            image = kind.pillow(io.BytesIO(data))
            size = image.size
            if _is_preview(image):
                raise NotAPhoto(
                    "The file is a camera's raw file or a TIFF that starts with a preview."
                )
            if kind.name != "PNG":
                orientation = _orientation(image)
    check_size(kind.name, size[0], size[1], max_pixels)
    left, top, width, height = shown_window(data, *size) if kind.name == "AVIF" else (0, 0, *size)

    def decode() -> Pixels:
        with _decoding(kind.name, max_pixels):
            if kind.pillow is None:
                pixels = rgb_of_array(np.asarray(heif[heif.primary_index]))
            else:
                image.load()
                pixels = rgb_of_image(image)
        if pixels.shape[1::-1] != size:
            raise DamagedPhoto(f"The {kind.name} is damaged: it is not the size that it declares.")
        return np.ascontiguousarray(pixels[top : top + height, left : left + width])

    working_memory = kind.bytes_per_pixel * size[0] * size[1] + len(data)
    return Raster(width, height, orientation, working_memory, decode)


def open_image(image: Image.Image) -> Raster:
    """A caller's PIL image, which is left as it is."""
    check_size("image", *image.size, None)
    with _decoding("image", None):
        image.load()
    return Raster(*image.size, _orientation(image), 0, lambda: rgb_of_image(image))


def _orientation(image: Image.Image) -> int:
    """By the EXIF block alone. `getexif` would go by XMP too."""
    exif = image.info.get("exif")
    return read_orientation(exif) if isinstance(exif, bytes) else 1


def _is_preview(image: Image.Image) -> bool:
    tags = image.tag_v2 if isinstance(image, TiffImagePlugin.TiffImageFile) else None
    return tags is not None and bool(tags.get(ExifTags.Base.NewSubfileType, 0) & 1)


def _webp_size(data: bytes) -> tuple[int, int]:
    if data[12:16] == b"VP8X":
        return int.from_bytes(data[24:27], "little") + 1, int.from_bytes(data[27:30], "little") + 1
    if data[12:16] == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    width, height = struct.unpack_from("<HH", data, 26)
    return width & 0x3FFF, height & 0x3FFF


@contextmanager
def _decoding(name: str, max_pixels: int | None) -> Iterator[None]:
    """Turn a decoder's failure into ours. On bad input they raise nearly every built-in error."""
    try:
        yield
    except FacealignError, MemoryError:
        raise
    except Image.DecompressionBombError as error:
        limit = min(max_pixels or np.inf, 2 * (Image.MAX_IMAGE_PIXELS or np.inf))
        raise TooManyPixels(f"The {name} has more than the limit of {limit:,} pixels.") from error
    except Exception as error:
        cause = " ".join(str(error).split())[:200].rstrip(".")
        raise DamagedPhoto(f"The {name} is cut short or damaged: {cause}.") from error

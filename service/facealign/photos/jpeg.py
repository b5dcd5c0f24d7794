"""JPEG, decoded at 1, 1/2, 1/4 or 1/8 of its size. MPO and motion photos start with one."""

import io
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import simplejpeg
from PIL import Image, JpegImagePlugin

from facealign.arrays import Pixels
from facealign.errors import DamagedPhoto, NotAPhoto
from facealign.photos.colour import rgb_of_image
from facealign.photos.limits import PhotoLimits, check_size
from facealign.photos.orientation import read_orientation

_SOI, _EOI, _SOS, _APP0, _APP1, _APP2 = 0xD8, 0xD9, 0xDA, 0xE0, 0xE1, 0xE2
_SEQUENTIAL, _PROGRESSIVE = (0xC0, 0xC1, 0xC9), (0xC2, 0xCA)
_LOSSLESS_OR_HIERARCHICAL = (0xC3, 0xC5, 0xC6, 0xC7, 0xCB, 0xCD, 0xCE, 0xCF, 0xF7)
# Any marker but a restart. The search for it steps over a scan's data, and over stray bytes.
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")
# Each scan is a pass over the whole picture. Encoders write about ten.
MAX_SCANS, MAX_SEGMENTS = 100, 10_000


class Segment(NamedTuple):
    marker: int
    start: int
    end: int
    body: memoryview


class Jpeg:
    """A JPEG file of which only the header has been read."""

    def __init__(self, data: bytes, limits: PhotoLimits) -> None:
        self._data = data
        frame, exif, first_scan = _header(data)
        bits, self.height, self.width, self._channels = struct.unpack_from(">BHHB", frame.body)
        if frame.marker in _LOSSLESS_OR_HIERARCHICAL or bits != 8:
            raise NotAPhoto("Lossless, hierarchical and 12-bit JPEGs are not supported.")
        self.orientation = read_orientation(exif.body) if exif else 1
        self._progressive = frame.marker in _PROGRESSIVE
        # With several scans the decoder holds every coefficient, whatever size is asked for.
        self._one_scan = not self._progressive and first_scan.body[0] == self._channels
        if self._one_scan:
            check_size("JPEG", self.width, self.height, limits.max_jpeg_pixels)
        else:
            check_size("progressive JPEG", self.width, self.height, limits.max_pixels)

    def working_memory(self, pixels: int) -> int:
        """The bytes that decoding to `pixels` pixels may take, beside those pixels."""
        coefficients = 0 if self._one_scan else 2 * self._channels * self.width * self.height
        return coefficients + (8 * pixels if self._channels == 4 else 0) + len(self._data)

    def decode(self, factor: int) -> Pixels:
        """RGB as stored, each side divided by `factor` and rounded up."""
        if not self._one_scan:
            markers = [segment.marker for segment in _segments(self._data)]
            if markers[-1] != _EOI:
                raise _cut_short()
            if (scans := markers.count(_SOS)) > MAX_SCANS:
                raise DamagedPhoto(f"The JPEG has {scans} scans; the limit is {MAX_SCANS}.")
        try:
            return self._decode_strictly(self._data, factor)
        except ValueError:
            return self._decode_quirky(factor)

    def _decode_strictly(self, data: bytes, factor: int) -> Pixels:
        """Fails on any warning, for libjpeg only warns when it makes up missing pixels."""
        pixels: Pixels = simplejpeg.decode_jpeg(
            data,
            colorspace="CMYK" if self._channels == 4 else "RGB",
            min_width=-(-self.width // factor) if factor > 1 else 0,
            min_height=-(-self.height // factor) if factor > 1 else 0,
            strict=True,
        )
        if self._channels != 4:
            return pixels
        size = pixels.shape[1::-1]
        return rgb_of_image(Image.frombytes("CMYK", size, pixels.data, "raw", "CMYK;I"))

    def _decode_quirky(self, factor: int) -> Pixels:
        """Tell a harmless oddity from damage. libjpeg reports only the first thing it meets."""
        tidy, ended = self._tidied()
        try:
            return self._decode_strictly(tidy, factor)
        except ValueError as error:
            if not ended or "premature end" in str(error).lower():
                raise _cut_short() from error
            # Padding after a scan, or chroma sampling that TurboJPEG has no name for.
            if not re.search("extraneous bytes|subsampling", str(error)):
                raise DamagedPhoto(f"The JPEG is damaged: {error}.") from error
        try:
            image = JpegImagePlugin.JpegImageFile(io.BytesIO(tidy))
            image.draft(None, (self.width // factor, self.height // factor))
            return rgb_of_image(image)
        except (OSError, SyntaxError, ArithmeticError) as error:
            raise DamagedPhoto(f"The JPEG is damaged: {error}.") from error

    def _tidied(self) -> tuple[bytes, bool]:
        """The file without the oddities that viewers ignore, and whether it has its end marker."""
        data = memoryview(self._data)
        parts: list[bytes | memoryview] = [b"\xff\xd8"]
        segments = list(_segments(self._data))
        ends = [segment.start for segment in segments[1:]] + [len(data)]
        for (marker, start, end, _), next_start in zip(segments, ends, strict=True):
            if marker == _SOS:
                # Some phones write zeros for the three fields that a sequential scan never uses.
                fields = data[end - 3 : end] if self._progressive else b"\x00\x3f\x00"
                parts += [data[start : end - 3], fields, data[end:next_start]]
            elif marker not in (_SOI, _EOI, _APP0, _APP2):  # Odd JFIF versions and ICC profiles.
                parts.append(data[start:end])
        return b"".join([*parts, b"\xff\xd9"]), segments[-1].marker == _EOI


def _header(data: bytes) -> tuple[Segment, Segment | None, Segment]:
    """The frame, the EXIF block and the first scan."""
    frame = exif = None
    for segment in _segments(data):
        if segment.marker == _APP1 and bytes(segment.body[:4]) == b"Exif":
            exif = exif or segment
        elif segment.marker in _SEQUENTIAL + _PROGRESSIVE + _LOSSLESS_OR_HIERARCHICAL:
            frame = frame or segment
        elif segment.marker == _SOS:
            if frame is None or len(frame.body) < 6 or not segment.body:
                raise DamagedPhoto("The JPEG is damaged: its header gives no size.")
            return frame, exif, segment
    raise _cut_short()


def _segments(data: bytes) -> Iterator[Segment]:
    """The whole segments of the file's first picture, up to its end marker."""
    view, end = memoryview(data), 2
    for _ in range(MAX_SEGMENTS):
        if not (found := _MARKER.search(data, end)):
            return
        start, end = found.span()
        marker = data[start + 1]
        if marker not in (_SOI, _EOI):
            end += max(2, int.from_bytes(data[end : end + 2]))
        if end > len(data):
            return
        yield Segment(marker, start, end, view[start + 4 : end])
        if marker == _EOI:
            return
    raise DamagedPhoto(f"The JPEG has more than the limit of {MAX_SEGMENTS:,} segments.")


def _cut_short() -> DamagedPhoto:
    return DamagedPhoto("The JPEG is cut short: part of the picture is missing.")

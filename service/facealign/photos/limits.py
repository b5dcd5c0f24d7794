"""How large a photo may be, checked on its header."""

from dataclasses import dataclass

from facealign.errors import DamagedPhoto, TooManyPixels

MAX_SIDE = 65_500
"""The longest side that a JPEG can have, and the limit of every format."""


@dataclass(frozen=True, slots=True)
class PhotoLimits:
    max_jpeg_pixels: int = 260_000_000
    """For an ordinary JPEG, which can be decoded at a smaller size."""
    max_pixels: int = 70_000_000
    """For what is always held whole: the other formats, and a progressive JPEG."""


def check_size(kind: str, width: int, height: int, max_pixels: int | None) -> None:
    what = f"The {kind} is {width}×{height} pixels"
    if min(width, height) < 1:
        raise DamagedPhoto(f"{what}, so it shows nothing.")
    if max_pixels is not None and width * height > max_pixels:
        raise TooManyPixels(f"{what} ({width * height:,}); the limit is {max_pixels:,}.")
    if max(width, height) > MAX_SIDE:
        raise TooManyPixels(f"{what}; the limit for a side is {MAX_SIDE:,}.")

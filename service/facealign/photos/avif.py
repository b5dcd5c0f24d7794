"""An AVIF's crop box (`clap`, ISO/IEC 14496-12), which Pillow does not apply."""

import struct
from collections.abc import Iterator

_MAX_BOXES = 65_536
_VERSION_AND_FLAGS = 4

Window = tuple[int, int, int, int]
"""Left, top, width and height, in stored pixels."""


def shown_window(data: bytes, width: int, height: int) -> Window:
    """The part of the stored picture that is shown. A crop box that does not fit is ignored."""
    whole = 0, 0, width, height
    try:
        fractions = struct.unpack(">IIIIiIiI", _primary_properties(memoryview(data))[b"clap"])
        across, down, x, y = (n / d for n, d in zip(fractions[::2], fractions[1::2], strict=True))
    except LookupError, struct.error, ZeroDivisionError:
        return whole
    # The offsets are those of the box's centre from the picture's.
    left, top = x + (width - across) / 2, y + (height - down) / 2
    fits = 0 <= left <= width - across and 0 <= top <= height - down and min(across, down) >= 1
    return (int(left), int(top), int(across), int(down)) if fits else whole


def _primary_properties(file: memoryview) -> dict[bytes, memoryview]:
    meta = dict(_boxes(dict(_boxes(file))[b"meta"][_VERSION_AND_FLAGS:]))
    primary = int.from_bytes(meta[b"pitm"][_VERSION_AND_FLAGS:])
    properties = dict(_boxes(meta[b"iprp"]))
    listed, links = list(_boxes(properties[b"ipco"])), properties[b"ipma"]
    item_bytes, link_bytes = 4 if links[0] else 2, 2 if links[3] & 1 else 1
    end = _VERSION_AND_FLAGS + 4
    for _ in range(_MAX_BOXES):
        item, count = int.from_bytes(links[end : end + item_bytes]), links[end + item_bytes]
        start = end + item_bytes + 1
        end = start + count * link_bytes
        if item == primary:
            # A link counts from 1, and its top bit only marks the property as essential.
            places = (
                int.from_bytes(links[at : at + link_bytes]) % 2 ** (8 * link_bytes - 1)
                for at in range(start, end, link_bytes)
            )
            return dict(listed[place - 1] for place in places if place)
    return {}


def _boxes(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """Each box's name and content."""
    for _ in range(_MAX_BOXES):
        if len(data) < 8:
            return
        (size, name), header = struct.unpack_from(">I4s", data), 8
        if size == 1:
            size, header = int.from_bytes(data[8:16]), 16
        size = size or len(data)
        yield name, data[header:size]
        data = data[max(size, header) :]

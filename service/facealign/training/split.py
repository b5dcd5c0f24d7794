"""Which files are held out of training, to calibrate and score a model on."""

import re
import zlib
from pathlib import PurePath


def held_out(name: str) -> bool:
    """True for one file name in twelve. `photo_1` and `photo_2` fall on the same side."""
    photo = re.sub(r"_\d$", "", PurePath(name).stem)
    return zlib.crc32(photo.encode()) % 12 == 0

"""The levels that the detector's networks see."""

import cv2
import numpy as np
from cv2.typing import MatLike

# Under this level a photo is mostly noise, which a pure logarithm would blow up.
_BLACK = 24
_LOGS = np.log1p(np.arange(256) / _BLACK)
_LOG_LEVELS = (_LOGS * (255 / _LOGS[-1])).round().astype(np.uint8)
# Two bytes at a time take half as long.
_LOG_PAIRS = _LOG_LEVELS[np.arange(1 << 16, dtype=np.uint16).view(np.uint8)].view(np.uint16)


def log_light(picture: MatLike) -> None:
    """Take each colour's logarithm in place, so that a dark face has a light one's contrast.

    The picture, or stack of them, is contiguous, and its width even.
    """
    pairs = picture.reshape(len(picture), -1).view(np.uint16)
    cv2.LUT(pairs, _LOG_PAIRS, pairs)

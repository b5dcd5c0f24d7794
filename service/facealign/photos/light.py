"""The levels that the networks see."""

import cv2
import numpy as np
from cv2.typing import MatLike

from facealign.arrays import Pixels

CONTRAST = 56
"""About the deviation of a standardised crop's levels."""

# Under this level a photo is mostly noise, which a pure logarithm would blow up.
_BLACK = 24
_LOGS = np.log1p(np.arange(256) / _BLACK)
_LOG_LEVELS = (_LOGS * (255 / _LOGS[-1])).round().astype(np.uint8)
# Two bytes at a time take half as long.
_LOG_PAIRS = _LOG_LEVELS[np.arange(1 << 16, dtype=np.uint16).view(np.uint8)].view(np.uint16)


def log_light(picture: MatLike) -> None:
    """Take each colour's logarithm in place, so that a dark face has a light one's contrast.

    The picture is contiguous, and its width even.
    """
    pairs = picture.reshape(len(picture), -1).view(np.uint16)
    cv2.LUT(pairs, _LOG_PAIRS, pairs)


def standardised(crop: Pixels, out: Pixels | None = None) -> Pixels:
    """With a set brightness and contrast in its middle, so that int8 serves a dark face too."""
    edge = len(crop) // 4
    mean, deviation = (v.item() for v in cv2.meanStdDev(crop[edge:-edge:2, edge:-edge, 1]))
    gain = CONTRAST / (deviation + 0.15 * mean + 4)
    return np.asarray(cv2.addWeighted(crop, gain, crop, 0, 120 - gain * mean, out))

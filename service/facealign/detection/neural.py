"""The neural face detector."""

from dataclasses import dataclass

import cv2
import numpy as np
from cv2.typing import MatLike

from facealign.arrays import Pixels
from facealign.detection.base import DetectorSettings, Vote
from facealign.detection.grid import STRIDES, read_votes
from facealign.detection.tiles import tiles
from facealign.runtime import Network

NETWORK_FILE = "detector.onnx"

_TILE, _TILE_OVERLAP = 1024, 96
# Under this level a photo is mostly noise, which a pure logarithm would blow up.
_BLACK = 24
_LOGS = np.log1p(np.arange(256) / _BLACK)
_LOG_LEVELS = (_LOGS * (255 / _LOGS[-1])).round().astype(np.uint8)
# Two bytes at a time take half as long.
_LOG_PAIRS = _LOG_LEVELS[np.arange(1 << 16, dtype=np.uint16).view(np.uint8)].view(np.uint16)


@dataclass(frozen=True)
class NeuralDetector:
    network: Network
    settings: DetectorSettings
    name = "neural"

    def scan(self, pixels: Pixels, least_score: float) -> list[Vote]:
        votes = []
        for tile, corner in tiles(pixels, _TILE, _TILE_OVERLAP):
            below, beside = -tile.shape[0] % STRIDES[-1], -tile.shape[1] % STRIDES[-1]
            padded = cv2.copyMakeBorder(tile, 0, below, 0, beside, cv2.BORDER_CONSTANT)
            if self.settings.log_light:
                log_light(padded)
            grids = self.network(np.asarray(padded, np.uint8)[None])
            votes += read_votes(grids, least_score, corner)
        return votes

    def largest_in(self, width: float, height: float) -> float:
        return self.settings.largest if max(width, height) <= _TILE else _TILE_OVERLAP


def log_light(picture: MatLike) -> None:
    """Take each colour's logarithm in place, so that a dark face has a light one's contrast.

    The picture is contiguous, and its width even.
    """
    pairs = picture.reshape(len(picture), -1).view(np.uint16)
    cv2.LUT(pairs, _LOG_PAIRS, pairs)

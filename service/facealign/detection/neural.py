"""The neural face detector."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from facealign.arrays import Pixels
from facealign.detection.base import Detection, DetectorSettings, Vote
from facealign.detection.grid import STRIDES, read_votes
from facealign.detection.tiles import tiles
from facealign.detection.verifier import looks
from facealign.detection.votes import bounded_logit, bounded_score
from facealign.photos.light import log_light
from facealign.photos.photo import Photo
from facealign.runtime import Network

NETWORK_FILE = "detector.onnx"

_TILE, _TILE_OVERLAP = 1024, 96


@dataclass(frozen=True)
class NeuralDetector:
    network: Network
    settings: DetectorSettings
    verifier: Network | None = None
    """Format 1 has none."""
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

    def verify(self, photo: Photo, found: Sequence[Detection]) -> Sequence[Detection]:
        if self.verifier is None:
            return found
        settings = self.settings
        seen, verified = looks(self.verifier, photo, [each.frame for each in found]), []
        for each, (frame, score) in zip(found, seen, strict=True):
            own = bounded_logit(each.score)
            change = bounded_logit(score) - own
            joint = bounded_score(own + settings.verifier_share * change)
            evidence = settings.evidence_weight * (own + settings.evidence_share * change)
            verified.append(Detection(frame, joint, self.name, evidence))
        return verified

    def largest_in(self, width: float, height: float) -> float:
        return self.settings.largest if max(width, height) <= _TILE else _TILE_OVERLAP

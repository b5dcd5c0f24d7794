"""What the verifier is trained to do."""

import cmath
import math
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from facealign.arrays import Pixels
from facealign.detection.verifier import MARGIN, SIDE
from facealign.photos.light import standardised
from facealign.training.neural.camera import photograph
from facealign.training.neural.detector_task import SMALLEST
from facealign.training.neural.device import predict
from facealign.training.neural.examples import Example
from facealign.training.neural.render import HEAD_MASKS, Pool, Renderer, Staging, log_uniform
from facealign.training.neural.window import Window

# The shares of the crops that show a face with points, and one whose frame is only guessed.
_PLACED_SHARE, _UNPLACED_SHARE = 0.22, 0.15
_GUESSED_TRUST = 0.1
# It is served the pixels that were decoded for the scan, so this share has as few as a scan's.
_COARSE_SHARE = 0.4
# The detector finds few faces that have every fault, so this share is left as photographed.
_AS_PHOTOGRAPHED = 0.4


class Batch(NamedTuple):
    crops: Tensor
    truth: Tensor
    """(n, 6) As `detection.verifier` describes them, with 1 or 0 for the logit."""
    trust: Tensor
    """(n,) The weight of the frame's place."""


@dataclass(frozen=True)
class VerifierTask:
    renderer: Renderer
    """Its `empties` hold the detector's mistakes."""
    unplaced: Pool[Example]
    count: int

    def batch(self, random: Random) -> Batch:
        renderer, crops, truths, trusts = self.renderer, [], [], []
        for _ in range(self.count):
            kind = random.random()
            if kind < _UNPLACED_SHARE and self.unplaced.items:
                example, cover, trust = self.unplaced.draw(random), 0.1, _GUESSED_TRUST
            elif kind < _UNPLACED_SHARE + _PLACED_SHARE:
                example, cover, trust = renderer.faces.draw(random), 0.7, 1
            else:
                example, cover, trust = renderer.empties.draw(random), 0.06, 0
            staging = renderer.stage(random, example, bend=False, cover=cover, cut=0.08)
            if trust and random.random() < 0.15:
                staging.outline = random.choice(HEAD_MASKS)
            if staging.outline is not None or random.random() < 0.6:
                staging.backdrop = random.choice(renderer.backdrops)
            middle, side = _frame(random, staging)
            crops.append(_crop(random, staging, middle, side))
            shift, (size, roll) = -middle / side, cmath.polar(1 / side)
            place = shift.real, shift.imag, math.log(size), math.cos(roll), math.sin(roll)
            truths.append((trust > 0, *place))
            trusts.append(trust)
        return Batch(torch.from_numpy(np.array(crops)), *map(torch.FloatTensor, (truths, trusts)))

    def losses(self, network: nn.Module, batch: Batch) -> dict[str, Tensor]:
        seen: Tensor = predict(network, batch.crops)
        errors = (seen - batch.truth).abs() * batch.trust[:, None]
        return {
            "score": 2 * functional.binary_cross_entropy_with_logits(seen[:, 0], batch.truth[:, 0]),
            "place": 3 * errors[:, 1:4].sum(1).mean(),
            "roll": errors[:, 4:].sum(1).mean(),
        }


def _frame(random: Random, staging: Staging) -> tuple[complex, complex]:
    """A centre and an axis on the plane, which are off as an unsure detection's are."""
    sloppy = 2 if random.random() < 0.3 and not staging.neighbour else 1
    middle = complex(random.gauss(0, 0.06), random.gauss(0, 0.06)) * sloppy
    roll = random.gauss(0, 0.18 * sloppy)
    if random.random() < 0.12:
        roll = random.uniform(-math.pi, math.pi)
    return middle, cmath.rect(math.exp(random.gauss(0, 0.12 * sloppy)), roll)


def _crop(random: Random, staging: Staging, middle: complex, side: complex) -> Pixels:
    pixels = SIDE
    if random.random() < _COARSE_SHARE:
        pixels = round(log_uniform(random, (SMALLEST - 1) * MARGIN, SIDE))
    window = Window(middle, side * MARGIN / pixels, pixels, pixels)
    picture = staging.draw(window)
    if random.random() > _AS_PHOTOGRAPHED:
        picture = photograph(picture, random, 1.4, random)
    return standardised(np.asarray(cv2.resize(picture, (SIDE, SIDE)), np.uint8))

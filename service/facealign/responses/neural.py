"""Responses from the landmark network: a peak, a covariance and "covered" for each point."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from facealign.photos.crop import cut_all
from facealign.photos.photo import Photo
from facealign.responses.base import Fit, Look, Responses, Verdict
from facealign.responses.crop import MARGIN, SIDE
from facealign.runtime import Network
from facealign.shape import scheme
from facealign.shape.square import Square, transform

NETWORK_FILE, CALIBRATION_FILE = "landmarks.onnx", "calibration.npz"

_BATCH = 4  # Larger batches fall out of the cache, and are slower.
_MOST_LOOKS = 4
# How far a crop may be off before it is cut again: in sides, in log size and in radians.
_OFF_CENTRE, _OFF_SIZE, _OFF_ROLL = 0.075, 0.11, 0.17
# A logistic regression of "face" on validation photos. The sigma is in sides of the face.
_FACE_WEIGHT, _SHARP_WEIGHT, _EVEN_SIGMA = 0.5, 1.4, 0.025
_SHARP_RANK = scheme.COUNT // 8
_CERTAIN = np.ones((scheme.COUNT, 1))


@dataclass(frozen=True, slots=True)
class Calibration:
    """Fitted on held-out faces."""

    slope: float = 1.0
    shift: float = 0.0
    """With `slope`, Platt's scaling of the "covered" logit."""
    visible_sigma: float = 1.0
    covered_sigma: float = 1.0
    """With `visible_sigma`, the mean error over the root of a covariance's trace."""

    def save(self, folder: Path) -> None:
        np.savez(folder / CALIBRATION_FILE, **asdict(self))


class NeuralResponder:
    def __init__(self, network: Network, calibration: Calibration) -> None:
        self._network, self._calibration = network, calibration

    @classmethod
    def load(cls, folder: Path) -> Self:
        with np.load(folder / CALIBRATION_FILE) as arrays:
            calibration = Calibration(**{name: float(value) for name, value in arrays.items()})
        return cls(Network(folder / NETWORK_FILE), calibration)

    def respond(self, photo: Photo, looks: Sequence[Look]) -> list[Responses]:
        maps = [look.square.crop_to_photo(SIDE, MARGIN) for look in looks]
        crops = cut_all(photo, maps, SIDE)
        slope, shift = self._calibration.slope, self._calibration.shift
        found = []
        for start in range(0, len(looks), _BATCH):
            batch = slice(start, start + _BATCH)
            outputs = self._network(crops[batch])
            for to_photo, peaks, roots, logits, face in zip(maps[batch], *outputs, strict=True):
                points = transform(to_photo, peaks)
                turned = to_photo[:, :2] @ roots
                spread = turned @ turned.mT
                found.append(
                    Responses(
                        start=points,
                        peaks=points[:, None],
                        covariances=spread[:, None],
                        confidences=_CERTAIN,
                        cells=points[:, None],
                        strengths=_CERTAIN,
                        spread=spread,
                        covered=0.5 + 0.5 * np.tanh((slope * logits + shift) / 2, dtype=float),
                        score=_score(float(face), roots),
                    )
                )
        return found

    def look_again(self, look: Look, responses: Responses, fit: Fit) -> Look | None:
        """Only a face that the crop framed badly gets another look."""
        if look.stage + 1 >= _MOST_LOOKS:
            return None
        # The peaks, not the fit, so that every aligner is given the same responses.
        seen, wanted = look.square, Square.around(responses.start)
        framed = (
            math.hypot(wanted.x - seen.x, wanted.y - seen.y) < _OFF_CENTRE * wanted.size
            and abs(math.log(wanted.size / seen.size)) < _OFF_SIZE
            and abs(math.remainder(wanted.roll - seen.roll, math.tau)) < _OFF_ROLL
        )
        return None if framed else Look(wanted, look.stage + 1, fit.shape)

    def judge(self, look: Look, responses: Responses, fit: Fit) -> Verdict:
        low, high = self._calibration.visible_sigma, self._calibration.covered_sigma
        deviation = np.sqrt(responses.spread[:, 0, 0] + responses.spread[:, 1, 1])
        sigma = deviation * (low + (high - low) * responses.covered)
        return Verdict(1 - responses.covered, sigma, responses.score)


def _score(face_logit: float, roots: NDArray[np.float32]) -> float:
    """A real face has some sharp peaks however covered it is, and a lookalike has none."""
    variances = np.square(roots).sum((1, 2))
    sharp = math.sqrt(np.partition(variances, _SHARP_RANK)[_SHARP_RANK]) * MARGIN / SIDE
    logit = _FACE_WEIGHT * face_logit - _SHARP_WEIGHT * math.log(sharp / _EVEN_SIGMA)
    return 0.5 + 0.5 * math.tanh(logit / 2)

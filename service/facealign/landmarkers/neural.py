"""The landmark network's landmarker: crop again until the face is framed, then fit once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched

import numpy as np

from facealign.arrays import Floats, Singles
from facealign.detection.base import Detection
from facealign.fitting.base import Aligner, Responses
from facealign.interruption import checkpoint
from facealign.landmarkers.base import Confidence, Placement
from facealign.landmarkers.prediction import Prediction
from facealign.photos.crop import cut_all
from facealign.photos.photo import Photo
from facealign.runtime import Network
from facealign.shape import scheme
from facealign.shape.frame import FaceFrame
from facealign.shape.plane import Ellipses, as_points, as_xy

NETWORK_FILE = "landmarks.onnx"

_CROPS_AT_ONCE = 4  # Larger batches fall out of the cache, and are slower.
_MOST_PASSES = 5
# The looks that a face gets, in turn, while its spread is over this many times the doubtful one.
# Each has its own roll and mirroring, so that their errors differ.
_FURTHER_LOOKS = (1, 0, True), (1.9, 0.1, False), (1.9, -0.1, True)


@dataclass(frozen=True, slots=True)
class NeuralSettings:
    """A manifest's `landmarker`. Training fits them; the defaults are those of format 1."""

    side: int = 96
    """Pixels of the crop that the network sees."""
    margin: float = 1.28
    """The crop's side over the side of the face's frame."""
    standardise: bool = False
    """Whether the network sees crops with a set brightness and contrast."""
    off_centre: float = 0.075
    off_size: float = 0.11
    off_roll: float = 0.17
    """How far a crop may be off before it is cut again: in sides, in log size and in radians."""
    doubtful_spread: float = math.inf
    """A face with a greater `Prediction.spread` gets further looks."""
    first_reject_ratio: float = 0.06
    later_reject_ratio: float = 0.4
    """A better crop can raise a score, but not from under this share of what is needed."""
    face_weight: float = 0.5
    sharp_weight: float = -1.4
    score_shift: float = -1.4 * -math.log(0.025)
    """The logit of `score`, from `Prediction.face` and, in format 1, `Prediction.sharpest`."""
    turned_penalty: float = 0.0
    """Taken from that logit for a face on its side, and twice upside down: few faces are."""
    slope: float = 1.0
    shift: float = 0.0
    jaw_shift: float = 0.0
    """Platt's scaling of the "hidden" logit. Hair beside a jaw is often taken for hair on it."""
    visible_sigma: float = 1.0
    covered_sigma: float = 1.0
    sigma_power: float = 0.0
    """A point's mean error over its deviation: these two, times the face's spread to this power."""
    most_nme: float = math.inf
    """The greatest `Prediction.expected_nme` of a reliable fit."""

    def covered(self, hidden: Singles) -> Floats:
        """The probabilities (68,) that `Prediction.hidden` stands for."""
        halves = hidden * (self.slope / 2) + self.shift / 2
        halves[scheme.REGIONS["jaw"]] += self.jaw_shift / 2
        return 0.5 + 0.5 * np.tanh(halves, dtype=float)

    def sigma(self, seen: Prediction, covered: Floats) -> Floats:
        """(68,) Each point's expected error, in the photo's pixels."""
        scale = seen.spread**self.sigma_power
        low, high = self.visible_sigma * scale, self.covered_sigma * scale
        return np.asarray(seen.deviations * (low + (high - low) * covered))


@dataclass(frozen=True)
class NeuralLandmarker:
    network: Network
    settings: NeuralSettings

    def place(
        self, photo: Photo, found: Sequence[Detection], aligner: Aligner, least_score: float
    ) -> list[Placement | None]:
        return [
            settled and self._placement(*settled, aligner)
            for settled in self.settle(photo, found, least_score)
        ]

    def settle(
        self, photo: Photo, found: Sequence[Detection], least_score: float
    ) -> list[tuple[Prediction, float] | None]:
        """What crops that frame each face show, and its score; None where that is too low."""
        settings = self.settings
        settled: dict[int, Prediction] = {}
        frames: dict[int, FaceFrame] = {}
        pending = {i: detection.frame for i, detection in enumerate(found)}
        for done in range(_MOST_PASSES):
            hope = settings.later_reject_ratio if done else settings.first_reject_ratio
            cropped, pending = pending, {}
            for i, seen in zip(cropped, self.predict(photo, [*cropped.values()]), strict=True):
                frame = seen.frame
                if seen.quarters and not done:
                    pending[i] = replace(frame, roll=frame.roll + seen.quarters * math.pi / 2)
                elif (score := self._score(seen, found[i])) >= least_score * hope:
                    wanted = FaceFrame.around(as_xy(seen.points))
                    if done + 1 < _MOST_PASSES and not self._framed(frame, wanted):
                        pending[i] = wanted
                    elif score >= least_score * settings.later_reject_ratio:
                        settled[i], frames[i] = seen, wanted
            if not pending:
                break
        self._look_again(photo, settled, frames)
        answers: list[tuple[Prediction, float] | None] = [None] * len(found)
        for i, seen in settled.items():
            if (score := self._score(seen, found[i])) >= least_score:
                answers[i] = seen, score
        return answers

    def predict(
        self, photo: Photo, frames: Sequence[FaceFrame], *, mirrored: bool = False
    ) -> Iterator[Prediction]:
        """One pass of the network over each frame, or over its mirror image."""
        side, margin = int(self.settings.side), self.settings.margin
        for some in batched(frames, _CROPS_AT_ONCE, strict=False):
            checkpoint()
            maps = [frame.crop_to_photo(side, margin, mirrored=mirrored) for frame in some]
            crops = cut_all(photo, maps, side, standardise=self.settings.standardise)
            outputs = self.network(crops)
            for i, (frame, to_photo) in enumerate(zip(some, maps, strict=True)):
                yield _in_photo(frame, to_photo, [output[i] for output in outputs], mirrored)

    def _look_again(
        self, photo: Photo, settled: dict[int, Prediction], frames: dict[int, FaceFrame]
    ) -> None:
        """Merge further looks, from about their `frames`, into the doubtful of the `settled`."""
        for looks, (doubt, roll, mirrored) in enumerate(_FURTHER_LOOKS, 1):
            least = doubt * self.settings.doubtful_spread
            frames = {i: frame for i, frame in frames.items() if settled[i].spread > least}
            if not frames:
                return
            views = [replace(frame, roll=frame.roll + roll) for frame in frames.values()]
            for i, seen in zip(frames, self.predict(photo, views, mirrored=mirrored), strict=True):
                settled[i] = settled[i].merged(seen, looks)

    def _score(self, seen: Prediction, found: Detection) -> float:
        settings = self.settings
        logit = settings.face_weight * seen.face + settings.score_shift + found.evidence
        logit -= settings.turned_penalty * (1 - math.cos(seen.frame.roll))
        if settings.sharp_weight:
            logit += settings.sharp_weight * seen.sharpest
        return 0.5 + 0.5 * math.tanh(logit / 2)

    def _framed(self, seen: FaceFrame, wanted: FaceFrame) -> bool:
        settings = self.settings
        return (
            math.hypot(wanted.x - seen.x, wanted.y - seen.y) < settings.off_centre * wanted.size
            and abs(math.log(wanted.size / seen.size)) < settings.off_size
            and abs(math.remainder(wanted.roll - seen.roll, math.tau)) < settings.off_roll
        )

    def _placement(self, seen: Prediction, score: float, aligner: Aligner) -> Placement:
        checkpoint()
        settings = self.settings
        covered = settings.covered(seen.hidden)
        fit = aligner.fit(Responses.of_points(seen.points, seen.covariances, covered))
        sigma = settings.sigma(seen, covered)
        reliable = seen.expected_nme(sigma) <= settings.most_nme
        return Placement(fit, Confidence(1 - covered, sigma, score, reliable, seen.yaw))


def _in_photo(
    frame: FaceFrame, to_photo: Floats, outputs: Sequence[Singles], mirrored: bool
) -> Prediction:
    """The network's outputs for one crop. That of format 1 gives no quarter turns and no yaw."""
    peaks, roots, hidden, face, *rest = outputs
    if mirrored:
        peaks, roots, hidden = peaks[scheme.MIRROR], roots[scheme.MIRROR], hidden[scheme.MIRROR]
    steps = as_points(to_photo.T)
    # A covariance is the sum of the squares of its root's two columns.
    columns = steps[:2] @ roots * math.sqrt(0.5)
    covariances = Ellipses(np.vecdot(columns, columns).real, np.vecdot(columns.conj(), columns))
    sign = -1 if mirrored else 1
    turns = (sign * int(rest[0]) % 4, sign * rest[1].item()) if rest else (0, None)
    return Prediction.of(
        frame, peaks @ steps[:2] + steps[2], covariances, hidden, face.item(), *turns
    )

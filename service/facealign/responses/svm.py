"""The local feature detectors of "Face Alignment Robust to Occlusion", coarse to fine."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from facealign.arrays import Floats, Indices
from facealign.photos.photo import Photo
from facealign.responses.base import Fit, Look, Responses, Verdict
from facealign.responses.features import FeatureImage, Features
from facealign.responses.judge import Clues, Judge, gather_clues, logistic, support
from facealign.responses.peaks import cell_places, find_peaks
from facealign.shape.pdm import ShapeModel
from facealign.shape.plane import Similarity, as_points, as_xy
from facealign.shape.square import Square

PEAKS = 3
# The level of each look. The coarse one comes twice, as a box can be far from the face's square.
LOOKS = (0, 0, 1, 2)


@dataclass(frozen=True, slots=True)
class Level:
    """Every landmark's detector at one resolution. Lengths are pixels of that resolution."""

    size: int
    """The side of the face's square."""
    reach: int
    """A search window goes this far each way."""
    weights: Features
    """(68, features) The linear SVMs, times the slopes of their logistic curves."""
    biases: Floats
    """(68,)"""
    spread: Floats
    """(68, 2, 2) The covariance of each landmark's mean response map (eq. 2)."""

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as saved:
            size, reach, weights, biases, spread = (saved[field.name] for field in fields(cls))
        return cls(int(size), int(reach), weights.astype(np.float32), biases, spread)

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays["weights"] = self.weights.astype(np.float16)
        np.savez(path, **arrays)

    def maps(self, image: FeatureImage, centres: Indices) -> Floats:
        """(68, side, side) The probability of "aligned" in the window around each centre."""
        scores = image.correlate(centres, self.weights, self.reach)
        return logistic(scores + self.biases[:, None, None])


@dataclass(frozen=True, slots=True)
class _LaterLook(Look):
    supports: tuple[Floats, ...] = ()
    """What each finished level saw under its fit, for the judge."""


def _supports(look: Look) -> tuple[Floats, ...]:
    return look.supports if isinstance(look, _LaterLook) else ()


def level_file(level: int) -> str:
    return f"svm_{level}.npz"


class SvmResponder:
    def __init__(self, shape_model: ShapeModel, levels: Sequence[Level], judge: Judge) -> None:
        self._shape_model, self._levels, self._judge = shape_model, levels, judge

    @classmethod
    def load(cls, folder: Path) -> Self:
        levels = [Level.load(folder / level_file(i)) for i in range(max(LOOKS) + 1)]
        return cls(ShapeModel.load(folder / "shape.npz"), levels, Judge.load(folder / "judge.npz"))

    def respond(self, photo: Photo, looks: Sequence[Look]) -> list[Responses]:
        return [self._respond(photo, look) for look in looks]

    def look_again(self, look: Look, responses: Responses, fit: Fit) -> Look | None:
        if look.stage + 1 == len(LOOKS):
            return None
        supports = _supports(look)
        if LOOKS[look.stage + 1] != LOOKS[look.stage]:
            supports += (support(responses, fit),)
        return _LaterLook(Square.around(fit.shape), look.stage + 1, fit.shape, supports)

    def judge(self, look: Look, responses: Responses, fit: Fit) -> Verdict:
        return self._judge.verdict(self.clues(look, responses, fit), fit)

    def clues(self, look: Look, responses: Responses, fit: Fit) -> Clues:
        """What the judge goes by, after the last look."""
        return gather_clues(self._shape_model, [*_supports(look), support(responses, fit)], fit)

    def _respond(self, photo: Photo, look: Look) -> Responses:
        level = self._levels[LOOKS[look.stage]]
        # The face's box sets the first search windows, and each fit the next.
        if look.shape is None:
            start = self._shape_model.placed_in(look.square)
        else:
            start = as_points(look.shape)
        image = FeatureImage.around(photo, start, look.square, level.size, level.reach)
        centres = image.points.round().astype(np.intp)
        maps = level.maps(image, centres)
        corners = centres - level.reach
        windows = sliding_window_view(image.in_photo, maps.shape[1:])
        maps *= windows[corners[:, 1], corners[:, 0]]
        peaks = find_peaks(maps, PEAKS)

        origins = as_points(corners.astype(np.float64))[:, None]
        to_photo, to_image = image.to_photo, Similarity(1 / image.to_photo.turn, 0)
        return Responses(
            start=as_xy(start),
            peaks=as_xy(to_photo.apply(origins + as_points(peaks.places))),
            covariances=to_image.undo_covariances(peaks.covariances),
            confidences=peaks.heights,
            cells=as_xy(to_photo.apply(origins + as_points(cell_places(maps.shape[1])))),
            strengths=maps.reshape(len(maps), -1),
            spread=to_image.undo_covariances(level.spread),
            covered=np.zeros(len(maps)),
        )

"""One scan of a photo: scaled and rotated for a detector, and its votes mapped back."""

from collections.abc import Iterator

import cv2
import numpy as np

from facealign.detection.base import Detection, Detector, Vote
from facealign.detection.votes import count_votes, seconded
from facealign.photos.photo import Photo

_COARSER = 4
# A coarser scan answers for the faces that have this many times the least size in it.
_HANDED_OVER = 3
# Under this many times that size it mostly sees lookalikes, though now and then a covered face that
# the finer scan missed. So an unlikely vote there needs a hint of that scan: a vote with this share
# of the least score.
_BLURRED, _HINT = 1.25, 0.25
# A scan that follows a coarser one drops unlikely faces of over this many times its least size.
_FINER_REACH = 4
# A view that is at most this much finer than is wanted is scanned as it is. The second is for a
# large photo, whose decoding dwarfs the scan.
_NEAR_ENOUGH, _NEAR_ENOUGH_IF_LARGE = 1.08, 1.45
# One that is at most this much too coarse is enlarged: that finds as many as a second decoding.
_MOST_ENLARGED = 1.35
# A face's clockwise quarter turns, and what undoes them.
_UNDO = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}


def scan(
    photo: Photo,
    detector: Detector,
    scale: float,
    least_score: float,
    quarters: int = 0,
    *,
    coarser: bool = True,
) -> list[Detection]:
    """The candidates at `scale`, surest first. With `coarser`, those too large for it as well."""
    settings = detector.settings
    scales = list(_scales(photo, detector, scale)) if coarser else [scale]
    votes: list[Vote] = []
    hints: list[Vote] = []
    for each in scales:
        wanted = least_score * (1 if each == scales[-1] else _HINT)
        seen = list(_votes(photo, detector, each, wanted, quarters))
        new = [vote for vote in seen if vote.score >= least_score]
        if each < scale:
            votes = [v for v in votes if v.size * each < _HANDED_OVER * settings.smallest]
            blurred = _BLURRED * settings.smallest / each
            doubtful = {v for v in new if v.size < blurred and v.score < settings.likely_score}
            doubtful -= seconded(doubtful, hints)
            new = [vote for vote in new if vote not in doubtful]
        votes, hints = votes + new, seen
    if not coarser:
        largest = _FINER_REACH * settings.smallest / scale
        votes = [v for v in votes if v.size < largest or v.score >= settings.likely_score]
    return count_votes(votes, detector.name, settings.evidence_weight)


def _scales(photo: Photo, detector: Detector, scale: float) -> Iterator[float]:
    """This scale and coarser ones, until no face is too large."""
    yield scale
    width, height = photo.width * scale, photo.height * scale
    if min(width, height) > detector.largest_in(width, height):
        yield from _scales(photo, detector, scale / _COARSER)


def _votes(
    photo: Photo, detector: Detector, scale: float, least_score: float, quarters: int
) -> Iterator[Vote]:
    held = photo.decoded_scale
    view = photo.view(min(scale, held) if scale < _MOST_ENLARGED * held else scale)
    (view_scale, _, left), (_, _, top) = view.from_photo.tolist()
    slack = _NEAR_ENOUGH_IF_LARGE if view_scale < 0.5 else _NEAR_ENOUGH
    pixels, zoom = view.pixels, 1 if scale <= view_scale < slack * scale else scale / view_scale
    if min(pixels.shape[:2]) * zoom < detector.settings.faintest / 2:
        return
    if zoom != 1:
        pixels = np.asarray(cv2.resize(pixels, None, fx=zoom, fy=zoom))
    # The pixel z of what is scanned lies at `origin + step * z` in the photo.
    step = 1 / (zoom * view_scale)
    origin = ((0.5 + 0.5j) * (1 / zoom - 1) - complex(left, top)) / view_scale
    rotation = 1j**quarters
    if quarters:
        middle = complex(pixels.shape[1] - 1, pixels.shape[0] - 1) / 2
        pixels = np.asarray(cv2.rotate(pixels, _UNDO[quarters]))
        origin += step * (middle - rotation * complex(pixels.shape[1] - 1, pixels.shape[0] - 1) / 2)
    for score, centre, size, heading in detector.scan(pixels, least_score):
        yield Vote(score, origin + step * rotation * centre, size * step, heading * rotation)

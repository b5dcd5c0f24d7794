"""A detector's closer look at its unsure candidates, at a tenth of a landmarker's cost.

What passed for a face among a scan's few pixels seldom does so again when it is enlarged, upright
and mirrored.
"""

import math
from collections.abc import Sequence
from operator import attrgetter

from facealign.detection.base import Detection, Detector
from facealign.detection.votes import SAME_FACE, bounded_logit
from facealign.photos.crop import cut_all
from facealign.photos.photo import Photo

SIDE, MARGIN = 64, 1.7
"""A crop's pixels, and its side over that of the candidate's frame."""
HINT_SHARE = 0.7
"""A closer look can raise a score, but seldom from under this share of what is needed."""

_UNSURE, _LEAST_VOTE = 0.6, 0.05


def looked_at_closer(
    photo: Photo, detector: Detector, found: Sequence[Detection], least_score: float
) -> list[Detection]:
    """Those that keep `least_score`. An unsure one gets the geometric mean of its two scores."""
    kept = [each for each in found if each.score >= _UNSURE]
    if unsure := [each for each in found if each.score < _UNSURE]:
        for each, closer in zip(unsure, _scores(photo, detector, unsure), strict=True):
            if (score := math.sqrt(each.score * closer)) >= least_score:
                evidence = detector.settings.evidence_weight * bounded_logit(score)
                kept.append(each._replace(score=score, evidence=evidence))
    return sorted(kept, key=attrgetter("score"), reverse=True)


def _scores(photo: Photo, detector: Detector, found: Sequence[Detection]) -> list[float]:
    """By one scan of a column of crops, from the pixels that are decoded already."""
    maps = [each.frame.crop_to_photo(SIDE, MARGIN, mirrored=True) for each in found]
    column = cut_all(photo.as_decoded(), maps, SIDE).reshape(-1, SIDE, 3)
    scores = [_LEAST_VOTE] * len(found)
    for vote in detector.scan(column, _LEAST_VOTE):
        i = min(max(int(vote.centre.imag // SIDE), 0), len(found) - 1)
        if abs(vote.centre - complex(0.5, i + 0.5) * SIDE) < SAME_FACE * SIDE / MARGIN:
            scores[i] = max(scores[i], vote.score)
    return scores

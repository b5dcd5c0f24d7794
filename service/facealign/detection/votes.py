"""Which of a detector's votes are for one face."""

import math
from collections.abc import Iterable, Iterator
from operator import attrgetter

from facealign.detection.base import Detection, Vote
from facealign.shape.frame import FaceFrame

SAME_FACE = 0.4
"""Votes are for one face when their centres are within this share of its size."""


def count_votes(
    votes: Iterable[Vote], detector: str, evidence_weight: float = 0
) -> list[Detection]:
    """One face for each cluster of votes, surest first. Averaging them steadies the crop."""
    clusters: list[list[Vote]] = []
    # Each cluster is listed under the cells that it reaches, for linear time.
    listed: dict[tuple[int, int, int], list[list[Vote]]] = {}
    for vote in sorted(votes, key=attrgetter("score"), reverse=True):
        for cluster in listed.get(_own_cell(vote), ()):
            first = cluster[0]
            if abs(vote.centre - first.centre) < SAME_FACE * max(first.size, vote.size):
                cluster.append(vote)
                break
        else:
            clusters.append([vote])
            for cell in _cells_in_reach(vote):
                listed.setdefault(cell, []).append(clusters[-1])
    return [_average(cluster, detector, evidence_weight) for cluster in clusters]


def seconded(votes: Iterable[Vote], others: Iterable[Vote]) -> set[Vote]:
    """The `votes` for whose face one of the `others` is too."""
    listed: dict[tuple[int, int, int], list[Vote]] = {}
    for vote in votes:
        for cell in _cells_in_reach(vote):
            listed.setdefault(cell, []).append(vote)
    return {
        vote
        for other in others
        for vote in listed.get(_own_cell(other), ())
        if abs(vote.centre - other.centre) < SAME_FACE * vote.size
    }


def _own_cell(vote: Vote) -> tuple[int, int, int]:
    return _cell(vote.centre, math.frexp(vote.size)[1])


def _cells_in_reach(vote: Vote) -> Iterator[tuple[int, int, int]]:
    octave = math.frexp(vote.size)[1]
    for level in (octave - 1, octave, octave + 1):
        reach = SAME_FACE * 2.0 ** max(level, octave)
        corners = (vote.centre + reach * way for way in (1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j))
        yield from {_cell(corner, level) for corner in corners}


def _cell(point: complex, octave: int) -> tuple[int, int, int]:
    side = 2.0 ** (octave + 1)
    return octave, int(point.real // side), int(point.imag // side)


def _average(votes: list[Vote], detector: str, evidence_weight: float) -> Detection:
    total = size = 0.0
    centre = heading = 0j
    for vote in votes:
        weight = vote.score**3
        total += weight
        centre += weight * vote.centre
        size += weight * vote.size
        heading += weight * vote.heading
    roll = math.atan2(heading.imag, heading.real)
    frame = FaceFrame(centre.real / total, centre.imag / total, size / total, roll)
    score = votes[0].score
    return Detection(frame, score, detector, evidence_weight * bounded_logit(score))


def bounded_logit(score: float) -> float:
    """No detector is so sure that a landmarker may not overrule it."""
    return math.log((score + 0.02) / (1.02 - score))


def bounded_score(logit: float) -> float:
    """The inverse of `bounded_logit`."""
    return 0.5 + 0.52 * math.tanh(logit / 2)

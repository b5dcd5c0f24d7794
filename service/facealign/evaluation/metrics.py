"""The error measures. Shapes are (68, 2) in photo pixels; errors and shares are in %.

A label's point that has no place is NaN, and so is its error.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from facealign.arrays import Flags, Floats
from facealign.shape import scheme
from facealign.shape.frame import Box

FOUND_IOU = 0.4
FAILURE_NME = 10.0
_MIN_EYE_DISTANCE = 2.0


def eye_distance(truth: Floats) -> float:
    """The distance between the outer eye corners, which every error is a share of."""
    right, left = scheme.OUTER_EYE_CORNERS
    return float(np.hypot(*(truth[left] - truth[right])))


def has_nme(truth: Floats) -> bool:
    """False where an outer eye corner has no place, or the two coincide, as in a profile."""
    return eye_distance(truth) >= _MIN_EYE_DISTANCE


def best_match(truth: Floats, boxes: Sequence[Box]) -> int | None:
    """Which landmark box overlaps the label's most, if any does by `FOUND_IOU`."""
    label = Box.around(truth[~np.isnan(truth[:, 0])])
    overlaps = [label.iou(box) for box in boxes]
    best = max(overlaps, default=0.0)
    return overlaps.index(best) if best >= FOUND_IOU else None


def point_errors(shape: Floats, truth: Floats) -> Floats:
    """(68,) Each point's distance from its label. Their mean is the face's NME."""
    errors: Floats = np.abs(_complex(shape) - _complex(truth)) * (100 / eye_distance(truth))
    return errors


def edge_errors(shape: Floats, truth: Floats) -> Floats:
    """(68,) The edge-aware error: eq. 9–10 of "Face Alignment Robust to Occlusion".

    The offset is split into a, along the edge to a neighbour, and b, across it. Sliding along
    costs a sin θ, with θ between that edge and the tangent: nothing on a straight contour, and
    nearly all at a corner. The printed b is garbled; it is the distance across the edge.
    """
    g = _complex(truth)
    offset = _complex(shape) - g
    neighbours = np.array([g[scheme.PREVIOUS], g[scheme.NEXT]])
    neighbours = np.where(np.isnan(neighbours), g, neighbours)
    edges, tangent = np.sign(neighbours - g), np.sign(neighbours[1] - neighbours[0])
    along_edge = offset * edges.conj()
    a, b, sin_theta = along_edge.real, along_edge.imag, (tangent * edges.conj()).imag
    distances = np.hypot(a * sin_theta, b).min(0)
    # The paper gives no tangent to a contour's end, or where points coincide: those are corners.
    corner = (edges == 0).any(0) | (tangent == 0)
    errors: Floats = np.where(corner, np.abs(offset), distances)
    return errors * (100 / eye_distance(truth))


def failed_share(nmes: Floats) -> float:
    """The share of faces over `FAILURE_NME`. Here and below, a missed face's NME is infinite."""
    return float(np.mean(nmes > FAILURE_NME) * 100)


def cumulative_curve(nmes: Floats, thresholds: Floats) -> Floats:
    """The share of all faces whose NME is at most each threshold."""
    counts = np.searchsorted(np.sort(nmes), thresholds, side="right")
    return counts.astype(np.float64) * 100 / len(nmes)


def curve_area(nmes: Floats) -> float:
    """The exact area under the cumulative curve up to `FAILURE_NME`, as a share of the most."""
    return float(np.mean(np.maximum(1 - nmes / FAILURE_NME, 0)) * 100)


def precision_recall(flagged: Flags, covered: Flags) -> tuple[float | None, float | None]:
    """Of the points flagged as not visible, against those covered. None where there are none."""
    hits = 100 * int((flagged & covered).sum())
    flags, covers = int(flagged.sum()), int(covered.sum())
    return hits / flags if flags else None, hits / covers if covers else None


def _complex(points: Floats) -> NDArray[np.complex128]:
    return np.ascontiguousarray(points, np.float64).view(np.complex128)[:, 0]

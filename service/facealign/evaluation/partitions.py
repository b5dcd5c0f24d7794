"""The 14 parts of a face that the stability test blacks out."""

import cv2
import numpy as np

from facealign.arrays import Floats, Indices
from facealign.shape import scheme

COUNT = 14
MOST_HIDDEN = COUNT // 2

# How far the partitions reach beyond the landmarks, as a share of the face's size.
_REACH = 0.1


def partition_points(shape: Floats) -> Indices:
    """(68,) Each landmark's partition, of 4 to 6 points.

    The paper's were drawn by hand. These are four lengths of the jaw, each eyebrow and eye, the
    nose's bridge and base, and four upright strips of the mouth.
    """
    points = np.arange(scheme.COUNT)
    jaw, mouth = points[scheme.REGIONS["jaw"]], points[scheme.REGIONS["mouth"]]
    right, left = shape[list(scheme.MOUTH_CORNERS)]
    across = mouth[np.argsort(shape[mouth] @ (left - right), kind="stable")]
    whole = [
        points[c.points] for c in scheme.CONTOURS.values() if c.points[0] not in (*jaw, *mouth)
    ]
    partition = np.empty_like(points)
    for number, group in enumerate([*np.array_split(jaw, 4), *whole, *np.array_split(across, 4)]):
        partition[group] = number
    return partition


def partition_pixels(shape: Floats, partition: Indices, width: int, height: int) -> Indices:
    """(height, width) Each pixel's partition: its nearest landmark's, or `COUNT` off the face."""
    places = np.clip(np.rint(shape), 0, (width - 1, height - 1)).astype(np.int32)
    xs, ys = places.T
    canvas = np.ones((height, width), np.uint8)
    canvas[ys, xs] = 0
    distance, nearest = cv2.distanceTransformWithLabels(
        canvas, cv2.DIST_L2, cv2.DIST_MASK_5, labelType=cv2.DIST_LABEL_PIXEL
    )
    cells = np.asarray(nearest, np.intp)
    lookup = np.full(cells.max() + 1, COUNT)
    lookup[cells[ys, xs]] = partition
    on_face = (distance <= _REACH * np.ptp(shape, axis=0).max()).astype(np.uint8)
    cv2.fillConvexPoly(on_face, cv2.convexHull(places), (1,))
    partitions: Indices = np.where(on_face, lookup[cells], COUNT)
    return partitions


def draw_order(partition: Indices, rng: np.random.Generator) -> Indices:
    """(7,) Partitions to hide one after another, which together hold at most half the points."""
    sizes = np.bincount(partition)
    while True:
        order = rng.permutation(COUNT)[:MOST_HIDDEN]
        if 2 * sizes[order].sum() <= scheme.COUNT:
            return order

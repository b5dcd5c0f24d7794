"""The peaks of response maps, after "Face Alignment Robust to Occlusion" (section III-A).

Maps are (n, side, side) probabilities. Places are in cells, from the first cell.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from facealign.arrays import Floats, Indices, Singles
from facealign.shape.plane import Ellipses, Points

_BANDWIDTH = 0.8
_LEAST_CURVATURE, _MOST_CURVATURE = 0.02, 4.0
# A peak is described by the cells of its segment up to this far from its mode: its summit.
_SUMMIT = 2
_X, _Y = np.mgrid[-_SUMMIT : _SUMMIT + 1, -_SUMMIT : _SUMMIT + 1][::-1].reshape(2, -1)
_NEARNESS = np.exp(-0.5 * (_X**2 + _Y**2) / _BANDWIDTH**2)
# ½vᵀAv + bᵀv + c, with A as an `Ellipses`: its mean, its skew, then b and c.
_TERMS = np.stack([(_X**2 + _Y**2) / 2, (_X**2 - _Y**2) / 2, _X * _Y, _X, _Y, _X**0], 1)
_PRODUCTS = (_TERMS[:, :, None] * _TERMS[:, None]).reshape(-1, 36)
_RIDGE = 1e-7 * np.eye(6).ravel()


class Peaks(NamedTuple):
    places: Points
    """(n, K) Strongest first."""
    covariances: Ellipses
    """(n, K)"""
    heights: Floats
    """(n, K) 0 where a map has fewer than K peaks."""


def cell_places(side: int) -> Floats:
    """(side², 2) The place of each cell of a flattened map."""
    return np.indices((side, side), np.float64)[::-1].reshape(2, -1).T


def map_covariances(maps: Floats) -> Floats:
    """Eq. 2: the covariance (n, 2, 2) of each map, from its central moments."""
    places = cell_places(maps.shape[1])
    mass = maps.reshape(len(maps), -1) / maps.sum((1, 2))[:, None]
    offsets = places - (mass @ places)[:, None]
    covariances: Floats = np.einsum("nv,nvi,nvj->nij", mass, offsets, offsets)
    return covariances


def find_peaks(maps: Singles, count: int) -> Peaks:
    """The `count` strongest peaks of each map, each with the Gaussian of its convex quadratic."""
    n, side, _ = maps.shape
    # With a margin of zeros, all maps are one flat array in which a neighbour is a fixed step away.
    width = side + _SUMMIT
    padded = np.zeros((n, width, width), np.float32)
    padded[:, :side, :side] = maps
    modes, segments = mean_shift_segments(padded, count)
    summits = modes[..., None] + (_Y * width + _X)
    own = segments.take(summits, mode="wrap") == modes[..., None]
    values = (padded.take(summits, mode="wrap") * own).astype(np.float64)
    heights = values.max(2)
    order = np.arange(n)[:, None], np.argsort(-heights, kind="stable")
    offsets, curvatures = fit_quadratics(values[order] + 1e-12)
    rows, columns = np.divmod(modes[order] % width**2, width)
    return Peaks(columns + 1j * rows + offsets, curvatures.inverse(), heights[order])


def mean_shift_segments(maps: Singles, count: int) -> tuple[Indices, Indices]:
    """The highest modes (n, K) of maps with a margin, and the mode that each cell climbs to.

    Cells are numbered through all the maps. Mean shift climbs the map blurred by its kernel, so
    each cell steps to its highest neighbour there, and following those steps segments them all.
    """
    n, width, _ = maps.shape
    kernel = _kernel(width)
    density = (kernel @ maps @ kernel).ravel()
    # A cell's number rides in the low bits of its height, so a maximum also says where it is.
    cells = np.arange(maps.size)
    keys = density.view(np.int32).astype(np.int64) << 32 | cells
    for step in (1, width):
        pairs = np.maximum(keys[step:], keys[:-step])
        keys[:step] = pairs[:step]
        np.maximum(pairs[step:], pairs[:-step], out=keys[step:-step])
    uphill = keys & (2**32 - 1)
    tops = (density * (uphill == cells)).reshape(n, -1)
    modes = np.empty((n, count), np.intp)
    for rank in range(count):
        modes[:, rank] = tops.argmax(1) + cells[:: width**2]
        tops.put(modes[:, rank], -1)
    for _ in range(3):
        uphill = uphill.take(uphill)
    return modes, uphill


def fit_quadratics(summits: Floats) -> tuple[Points, Ellipses]:
    """Eq. 3: each summit's (n, K, 25) lowest cost, from its middle, and its quadratic's Hessian.

    The paper weighs a segment's cells alike. Here the highest count most, as a segment's flat
    outskirts are no quadratic.
    """
    weights = (summits / summits.max(2, keepdims=True)) ** 2
    system = (weights @ _PRODUCTS + _RIDGE).reshape(*summits.shape[:2], 6, 6)
    heights: Floats = (weights * -np.log(summits)) @ _TERMS
    solved: Floats = np.linalg.solve(system, heights[..., None])[..., 0]
    free = Ellipses(solved[..., 0], solved[..., 1] + 1j * solved[..., 2])
    # A step of mean shift finds the mode between the cells.
    pulls = summits * _NEARNESS
    modes = (pulls @ _X + 1j * (pulls @ _Y)) / pulls.sum(2)
    hessians = free.clipped(_LEAST_CURVATURE, _MOST_CURVATURE)  # The constraint A > 0.
    step = hessians.inverse().times(free.times(modes) + solved[..., 3] + 1j * solved[..., 4])
    # On a ridge the lowest point can be far off, so it stays within a cell of the mode.
    return modes - step / np.maximum(np.abs(step), 1), hessians


@cache
def _kernel(width: int) -> Singles:
    """(width, width) Blurs the rows or columns of a map, and keeps its margin at 0."""
    axis = np.arange(width)
    apart = axis[:, None] - axis
    inside = (np.maximum(axis[:, None], axis) < width - _SUMMIT) & (np.abs(apart) < 4)
    return np.asarray(np.exp(-0.5 * (apart / _BANDWIDTH) ** 2) * inside, np.float32)

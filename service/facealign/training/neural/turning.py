"""Turns labelled faces further out of plane, as few training sets have profiles.

The idea is the face profiling of Zhu et al., "Face Alignment Across Large Poses". A turn about
one axis moves pixels only along their rows, so each row is resampled on its own.
"""

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from facealign.arrays import Floats
from facealign.photos.photo import Photo
from facealign.shape import scheme
from facealign.shape.pose import head_pose
from facealign.training.neural.corpus import TILE_SIDE, Tile, face_tile

_GRID = 48
_BACKGROUND = 0.45
"""The depth of all that surrounds the face: about that of the ears."""
_RING = np.array([(x, y) for x in np.linspace(-1, 1, 5) for y in (-1, 0.85)] + [
    (x, y) for x in (-0.85, 0.85) for y in (-0.5, 0, 0.4)
])  # fmt: skip
_LINE = (np.arange(TILE_SIDE) + 0.5) * 2 / TILE_SIDE - 1


def turned_copies(tiles: Sequence[Tile], rng: np.random.Generator) -> Iterator[Tile]:
    """A copy of each face that looks further aside; of one in four, further up or down."""
    for tile in tiles:
        assert tile.points is not None
        yaw, pitch, _ = head_pose(tile.points)
        if rng.uniform() < 0.25:
            yield turned(tile, math.copysign(rng.uniform(12, 28), pitch), nod=True)
        else:
            extra = min(rng.uniform(15, 45), max(70 - abs(yaw), 0))
            yield turned(tile, math.copysign(extra, yaw), nod=False)


def turned(tile: Tile, degrees: float, *, nod: bool) -> Tile:
    """The tile with `degrees` more yaw or, with `nod`, more pitch."""
    assert tile.points is not None
    yaw, pitch, _ = head_pose(tile.points)
    depths = Rotation.from_euler("xy", [-pitch, -yaw], degrees=True).apply(scheme.HEAD)[:, 2]
    surface = _surface(np.c_[tile.points, depths])
    # Work in a frame where the nose moves toward the end of each row.
    sign = math.copysign(1, -degrees if nod else degrees)
    frame = np.array([[0, sign], [1, 0]] if nod else [[sign, 0], [0, 1]])
    pixels = (tile.pixels.swapaxes(0, 1) if nod else tile.pixels)[:, :: int(sign)]
    surface[:, :2], points = surface[:, :2] @ frame.T, tile.points @ frame.T
    cos, sin = math.cos(math.radians(degrees)), abs(math.sin(math.radians(degrees)))

    def swept(known: Floats) -> Floats:
        """Where each pixel goes. A nearer pixel hides those that it overtakes."""
        moved: Floats = np.maximum.accumulate(_LINE * cos - _depth_map(known) * sin, axis=1)
        return moved

    sources = np.stack(
        [np.interp(_LINE, row, np.arange(TILE_SIDE), -9, -9) for row in swept(surface)]
    )
    rows = np.indices(sources.shape, np.float32)[0]
    bent = cv2.remap(
        np.ascontiguousarray(pixels), sources.astype(np.float32), rows, cv2.INTER_LINEAR
    )
    moved = np.c_[points[:, 0] * cos - depths * sin, points[:, 1]]
    if not nod:
        # Labels follow the jaw's outline, which on the far side becomes the cheek's.
        jaw, noseless = scheme.REGIONS["jaw"], np.delete(surface, scheme.REGIONS["nose"], 0)
        moved[jaw, 0] = map_coordinates(swept(noseless), _in_pixels(points[jaw]).T[::-1], order=1)
    bent = bent[:, :: int(sign)]
    photo = Photo.open(np.ascontiguousarray(bent.swapaxes(0, 1) if nod else bent, np.uint8))
    return face_tile(photo, _in_pixels(moved @ frame), tile.covered, 3)


def _surface(face: Floats) -> Floats:
    """The landmarks (68, 3), then guesses at the cheeks, the forehead and the background."""
    jaw, nose = face[scheme.REGIONS["jaw"]], face[scheme.REGIONS["nose"]]
    corners = face[list(scheme.MOUTH_CORNERS)]
    cheeks = np.vstack([jaw[[1, -2]] + nose[[-5, -1]], jaw[[4, -5]] + corners]) / 2 - (0, 0, 0.08)
    brows = np.vstack([face[scheme.REGIONS[f"{side}_eyebrow"]][::2] for side in ("right", "left")])
    ring = np.c_[_RING, np.full(len(_RING), _BACKGROUND)]
    return np.vstack([face, cheeks, brows + np.array([0, -0.25, 0.05]), ring])


def _depth_map(known: Floats) -> Floats:
    line = (np.arange(_GRID) + 0.5) * 2 / _GRID - 1
    places = np.dstack(np.meshgrid(line, line)).reshape(-1, 2)
    smooth = RBFInterpolator(known[:, :2], known[:, 2], kernel="linear", smoothing=0.005)
    return np.asarray(
        cv2.resize(smooth(places).reshape(_GRID, _GRID), (TILE_SIDE, TILE_SIDE)), float
    )


def _in_pixels(points: Floats) -> Floats:
    return (points + 1) * (TILE_SIDE / 2) - 0.5

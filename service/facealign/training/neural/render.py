"""Makes training pictures from examples: mirrored, bent, covered and cut off."""

import cmath
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from random import Random
from typing import Any

import cv2
import numpy as np

from facealign.arrays import Flags, Floats, Pixels
from facealign.shape import scheme
from facealign.shape.plane import Points
from facealign.training.neural.examples import Example, axis, centre
from facealign.training.neural.occlusion import Layer, Occluder
from facealign.training.neural.sprites import SIDE, superellipse
from facealign.training.neural.warp import Warp
from facealign.training.neural.window import Window, affine

_MOST_TURNED_YAW = 18
_DARK_SKIN, _DARK_SHARE = (60, 95), 2.5
_WARP_STRIDE, _LEAST_DETAIL = 4, 0.85
_BORDERS = cv2.BORDER_CONSTANT, cv2.BORDER_CONSTANT, cv2.BORDER_REPLICATE, cv2.BORDER_REFLECT
_SKIN_WINDOW = Window(0.05j, 0.06, 8, 8)
_HEAD_WINDOW = Window(-0.2j, 1.9 / SIDE, SIDE, SIDE)
BACKDROP_SIDE, _BACKDROPS = 256, 2500
_Y, _X = np.abs(np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j])
HEAD_MASKS = [
    ((1 - superellipse(_X / width, _Y / height, power)) * sharpness).clip(0, 255).astype(np.uint8)
    for width, height in ((0.58, 0.8), (0.66, 0.86), (0.75, 0.92), (0.9, 0.97))
    for power in (2, 2.5, 8)
    for sharpness in (3000, 15000)
]
_SKIN_MASK = ((1 - np.hypot(_X, _Y)) * 4).clip(0, 1)[::4, ::4, None]


class Pool[Item]:
    """Items to draw from, each by its share."""

    def __init__(self, items: Sequence[Item], shares: Iterable[float]) -> None:
        self.items, self._bounds = items, list(accumulate(shares))

    def draw(self, random: Random) -> Item:
        return random.choices(self.items, cum_weights=self._bounds)[0]


def pool_of(examples: Sequence[Example]) -> Pool[Example]:
    return Pool(examples, (example.share for example in examples))


@dataclass
class Staging:
    """An example and all that is done to it, which several windows can then show."""

    example: Example
    points: Points
    """(68,) On the plane; the mean face's where the example has none."""
    mirrored: bool = False
    border: int = cv2.BORDER_CONSTANT
    backdrop: Pixels | None = None
    """Shown beyond the photo in place of the `border`, where there is no warp."""
    outline: Pixels | None = None
    """A mask of the head, beyond which the backdrop shows too."""
    warp: Warp | None = None
    tan: Pixels | None = None
    """What the head's colours are multiplied by, in 255ths."""
    layers: list[Layer] = field(default_factory=list)
    edges: tuple[complex, complex] | None = None
    """The top left and bottom right corners of a photo that ends close to the face."""
    neighbour: tuple[complex, complex] | None = None
    """The centre and the axis of another face, in front."""

    @classmethod
    def plain(cls, example: Example) -> Staging:
        """The face as it was photographed."""
        assert example.points is not None
        return cls(example, example.points)

    def hidden(self) -> Floats:
        """(68,) The probability that the photo or a layer hides each point, as far as is known."""
        own = self.example.hidden
        return np.maximum(0.0 if own is None else self.ordered(own), self.pasted)

    @cached_property
    def pasted(self) -> Flags:
        """(68,) True for each point that a layer hides. Read it only once all are laid."""
        hidden = np.zeros(scheme.COUNT, bool)
        for layer in self.layers:
            hidden |= layer.hides(self.points)
        return hidden

    def ordered(self, values: Floats) -> Floats:
        """An example's value for each point, in the order of `points`."""
        return values[scheme.MIRROR] if self.mirrored else values

    def draw(self, window: Window) -> Pixels:
        picture = self._photographed(window)
        if self.tan is not None:
            step = 1.3 / len(self.tan) / window.step
            corner = (-0.65 - 0.95j - window.origin) / window.step
            matrix, white = affine(corner, step, step * 1.25j), (255,) * 3
            tan = cv2.warpAffine(self.tan, matrix, window.size, borderValue=white)
            picture = cv2.multiply(picture, tan, scale=1 / 255)
        if self.outline is not None and self.backdrop is not None:
            corner, step = (_HEAD_WINDOW.origin - window.origin), _HEAD_WINDOW.step / window.step
            matrix = affine(corner / window.step, step, step * 1j)
            head = cv2.warpAffine(self.outline, matrix, window.size).astype(np.float32)
            behind = self.backdrop[-window.height :, -window.width :]
            picture = cv2.blendLinear(picture, behind, head, 255 - head)
        for layer in self.layers:
            picture = layer.paste(picture, window)
        if self.edges:
            low, high = self.edges
            box = np.array([low, complex(high.real, low.imag), high, complex(low.real, high.imag)])
            corners = window.pixels_of(box).view(float).reshape(4, 2).astype(np.int32)
            kept = cv2.fillConvexPoly(np.zeros_like(picture), corners, (255,) * 3)
            picture = cv2.bitwise_and(picture, kept)
        return np.asarray(picture)

    def in_photo(self) -> np.ndarray:
        """(68,) True for each point that the photo, and what is left of it, holds."""
        places = self._to_photo(self.warp.source(self.points) if self.warp else self.points)
        far = complex(self.example.photo.width, self.example.photo.height)
        inside = _within(places, 0j, far)
        return inside & _within(self.points, *self.edges) if self.edges else inside

    def _to_photo(self, places: Any) -> Any:
        frame = self.example.frame
        return (-places.conjugate() if self.mirrored else places) * axis(frame) + centre(frame)

    def _photographed(self, window: Window) -> Any:
        view = self.example.photo.view(_LEAST_DETAIL / abs(window.step) / self.example.frame.size)
        zoom, shift = float(view.from_photo[0, 0]), complex(*view.from_photo[:, 2])
        if not self.warp:
            ways = (window.origin + way * window.step for way in (0, 1, 1j))
            corner, right, below = (self._to_photo(way) * zoom + shift for way in ways)
            matrix = affine(corner, right - corner, below - corner)
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            behind, border = None, self.border
            if self.backdrop is not None:
                behind = self.backdrop[-window.height :, -window.width :].copy()
                border = cv2.BORDER_TRANSPARENT
            return cv2.warpAffine(view.pixels, matrix, window.size, behind, flags, border)
        # The warp is smooth, so a coarse grid carries it. That reaches a cell beyond each edge.
        cells, stride = window.width // _WARP_STRIDE + 2, _WARP_STRIDE
        line = (np.arange(cells, dtype=np.float32) - 0.5) * stride - 0.5
        grid = (line + 1j * line[:, None]).ravel() * window.step + window.origin
        sources = (self._to_photo(self.warp.source(grid)) * zoom + shift).astype(np.complex64)
        fine = cv2.resize(sources.view(np.float32).reshape(cells, cells, 2), (cells * stride,) * 2)
        x, y = cv2.split(fine[stride:-stride, stride:-stride])
        return cv2.remap(view.pixels, x, y, cv2.INTER_LINEAR, None, self.border)


class Renderer:
    """`empties` are frames that hold no face. `blanks` show no part of one either."""

    def __init__(
        self,
        faces: Sequence[Example],
        empties: Sequence[Example],
        blanks: Sequence[Example],
        occluder: Occluder,
    ) -> None:
        placed = [face for face in faces if face.points is not None]
        self.faces, self.empties, self.blanks = map(pool_of, (placed, empties, blanks))
        self._occluder = occluder
        self._mean = np.mean([face.points for face in placed if face.points is not None], axis=0)
        window = Window(0, 1 / BACKDROP_SIDE, BACKDROP_SIDE, BACKDROP_SIDE)
        some = sorted(blanks, key=lambda blank: -blank.frame.size)[:_BACKDROPS]
        self.backdrops = [Staging(blank, self._mean).draw(window) for blank in some]

    def stage(
        self, random: Random, example: Example, *, bend: bool, cover: float, cut: float = 0.2
    ) -> Staging:
        """`cover` scales the chance of each thing that may hide the face.

        `cut` is the chance that the photo ends close to it.
        """
        points = self._mean if example.points is None else example.points
        staging = Staging(example, points, random.random() < 0.5, random.choice(_BORDERS))
        if staging.mirrored:
            staging.points = scheme.mirrored(points)
        if bend:
            # Turning a head that is well turned already would blur which points are turned away.
            turn = example.yaw_trust < 1 and abs(example.yaw) < _MOST_TURNED_YAW
            staging.warp = Warp(random, staging.points, turn=turn)
            staging.points = staging.warp.bend(staging.points)
        skin = skin_colour(example)
        if random.random() < 0.14 and skin.max() > 90:
            # Few training sets have enough dark skin against a bright background.
            depth = random.uniform(0.2, 0.7)
            gains = depth ** np.array([0.9, random.uniform(0.95, 1.1), random.uniform(0.9, 1.2)])
            staging.tan = (255 + _SKIN_MASK * 255 * (gains - 1)).astype(np.uint8)
            skin *= gains
        texture = random.choice(self.backdrops)[:SIDE, :SIDE]
        staging.layers = self._occluder.layers(random, staging.points, skin, texture, cover)
        if example.points is not None and random.random() < 0.06 * cover:
            self._put_head_in_front(random, staging)
        if random.random() < cut:
            close = random.uniform(0.48, 0.62) if random.random() < 0.6 else 0
            left, top, right, bottom = (
                random.gauss(close, 0.04) if close else random.uniform(0.3, 1) for _ in range(4)
            )
            staging.edges = complex(-left, -top - 0.1), complex(right, bottom)
        return staging

    def _put_head_in_front(self, random: Random, staging: Staging) -> None:
        other = self.faces.draw(random)
        head = Staging(other, self._mean, random.random() < 0.5, cv2.BORDER_REPLICATE)
        own_axis = cmath.rect(random.uniform(0.85, 1.4), random.gauss(0, 0.15))
        way = cmath.rect(1, random.gauss(0.25, 0.45))
        way = complex(way.real * random.choice((-1, 1)), way.imag * 1.4)
        place = way * (0.62 * abs(own_axis) + random.uniform(0, 0.42))
        half = own_axis * abs(_HEAD_WINDOW.step) * SIDE / 2
        pose = place + _HEAD_WINDOW.centre * own_axis, half, half * 1j
        staging.layers.append(Layer(head.draw(_HEAD_WINDOW), random.choice(HEAD_MASKS), pose))
        staging.neighbour = place, own_axis


def skin_colour(face: Example) -> Floats:
    """(3,) The mean colour of the frame's middle."""
    return np.array(cv2.mean(Staging(face, np.zeros(0, complex)).draw(_SKIN_WINDOW))[:3])


def dark_share(face: Example) -> float:
    """How much more often a face is drawn for being dark, by its skin or its light: few are."""
    return float(np.interp(skin_colour(face).mean(), _DARK_SKIN, (_DARK_SHARE, 1)))


def log_uniform(random: Random, low: float, high: float) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))


def _within(places: Points, low: complex, high: complex) -> np.ndarray:
    x, y = places.real, places.imag
    inside: np.ndarray = (x > low.real) & (x < high.real) & (y > low.imag) & (y < high.imag)
    return inside

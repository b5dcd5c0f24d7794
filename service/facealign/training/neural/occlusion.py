"""Pastes sprites over faces, where people wear or hold such things."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import cv2
import numpy as np

from facealign.arrays import Flags, Floats, Pixels
from facealign.shape import scheme
from facealign.shape.plane import Points
from facealign.training.neural.sprites import SIDE, Kind, Sprite
from facealign.training.neural.window import Window, affine

_CUTOUT_SHARES = {Kind.HAND: 0.92, Kind.HAIR: 0.7, Kind.THING: 0.3, Kind.SCARF: 0.4}
_LOOSE = {Kind.HAND: 6, Kind.THING: 5, Kind.HAIR: 1.5, Kind.MASK: 0.3, Kind.SCARF: 0.7}
_SEE_THROUGH = Kind.CLEAR_GLASSES, Kind.PAINT

Pose = tuple[complex, complex, complex]
"""Where a layer lies on the plane: its centre, and the steps to its right and lower sides."""


@dataclass(frozen=True, slots=True)
class Layer:
    """A picture that lies over a face."""

    colour: Pixels
    """(SIDE, SIDE, 3)"""
    alpha: Pixels
    """(SIDE, SIDE)"""
    pose: Pose
    covers: bool = True
    shadow: float = 0.0
    """How much it darkens what lies around it."""

    def paste(self, picture: Any, window: Window) -> Pixels:
        corner, step = self._inside(window.origin), window.step
        across, down = (self._inside(window.origin + way) - corner for way in (step, step * 1j))
        matrix, flags = affine(corner, across, down), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        colour: Any = self.colour
        if (stride := int(min(abs(across), abs(down)))) > 1:
            colour = cv2.blur(colour, (stride, stride))
        colour = cv2.warpAffine(colour, matrix, window.size, None, flags, cv2.BORDER_REPLICATE)
        front = cv2.warpAffine(self.alpha, matrix, window.size, flags=flags).astype(np.float32)
        if self.shadow:
            reach = int(0.1 / abs(step)) + 1
            shade = cv2.blur(front, (reach, reach), anchor=(reach // 2, reach * 3 // 4))
            light = cv2.convertScaleAbs(shade, alpha=-self.shadow, beta=255)
            picture = cv2.multiply(picture, cv2.cvtColor(light, cv2.COLOR_GRAY2RGB), scale=1 / 255)
        return np.asarray(cv2.blendLinear(colour, picture, front, 255 - front))

    def hides(self, points: Points) -> Flags:
        """(68,) True for each of the points that lies behind it."""
        inside = self._inside(points)
        x, y = np.rint(inside.real).astype(int), np.rint(inside.imag).astype(int)
        within = (x >= 0) & (x < SIDE) & (y >= 0) & (y < SIDE)
        hidden: Flags = within & (self.alpha[y % SIDE, x % SIDE] > 127) & self.covers
        return hidden

    def _inside(self, places: Any) -> Any:
        """Places of the plane in the layer's pixels."""
        centre, right, down = self.pose
        x, y = ((places - centre) / right).real, ((places - centre) / down).real
        return (x + 1j * y + (1 + 1j)) * (SIDE / 2) - (0.5 + 0.5j)


class Occluder:
    def __init__(self, drawn: Sequence[Sprite], cutouts: Sequence[Sprite]) -> None:
        self._drawn, self._cutouts = (
            {kind: [sprite for sprite in group if sprite.kind == kind] for kind in Kind}
            for group in (drawn, cutouts)
        )

    def layers(
        self, random: Random, points: Points, skin: Floats, texture: Pixels, rate: float = 1
    ) -> list[Layer]:
        """The layers, lowest first, for a face's points (68,) and skin colour (3,).

        `texture` (SIDE, SIDE, 3) is printed on some. At a `rate` of 1, half of all faces get cover.
        """
        layers = []
        for share, kinds, place in (
            (0.03, {Kind.PAINT: 1}, _over_face),
            (0.15, {Kind.MASK: 2.5, Kind.SCARF: 1}, _over_mouth),
            (0.16, {Kind.SUNGLASSES: 2, Kind.CLEAR_GLASSES: 1}, _over_eyes),
            (0.06, {Kind.HEADGEAR: 1}, _over_head),
            (0.27, _LOOSE, _anywhere),
            (0.06, _LOOSE, _anywhere),
        ):
            if random.random() < share * rate:
                sprite = self._pick(random, random.choices(list(kinds), list(kinds.values()))[0])
                colour, alpha = _dyed(random, sprite, skin, texture)
                covers = sprite.kind not in _SEE_THROUGH
                shadow = random.uniform(0.1, 0.6) if covers and random.random() < 0.5 else 0
                layers.append(Layer(colour, alpha, place(random, points, sprite), covers, shadow))
        return layers

    def _pick(self, random: Random, kind: Kind) -> Sprite:
        real = random.random() < _CUTOUT_SHARES.get(kind, 0.5) and self._cutouts[kind]
        return random.choice(real or self._drawn[kind])


def _posed(random: Random, centre: complex, width: float, height: float, roll: float) -> Pose:
    turn = cmath.rect(0.5, roll)
    return complex(centre), turn * width * random.choice((-1, 1)), turn * height * 1j


def _over_face(random: Random, points: Points, sprite: Sprite) -> Pose:
    width = float(np.ptp(points.real))
    return _posed(random, -0.1j, width, sprite.aspect, random.gauss(0, 0.1))


def _over_head(random: Random, points: Points, sprite: Sprite) -> Pose:
    centre = points[scheme.EYES].mean() + complex(random.gauss(0, 0.03), random.gauss(0, 0.015))
    width = random.uniform(1.35, 1.65)
    return _posed(random, centre, width, width * sprite.aspect, random.gauss(0, 0.05))


def _over_eyes(random: Random, points: Points, sprite: Sprite) -> Pose:
    right, left = points[list(scheme.OUTER_EYE_CORNERS)].tolist()
    width = max(abs(left - right), 0.25) * random.uniform(1.35, 1.8)
    height = max(width, 0.8) * sprite.aspect * random.uniform(0.85, 1.3)
    centre = points[scheme.EYES].mean() + complex(random.gauss(0, 0.015), random.gauss(0.02, 0.015))
    roll = min(max(cmath.phase(left - right), -0.3), 0.3) + random.gauss(0, 0.04)
    return _posed(random, centre, width, height, roll)


def _over_mouth(random: Random, points: Points, sprite: Sprite) -> Pose:
    scarf = sprite.kind == Kind.SCARF
    left, right = points.real.min(), points.real.max()
    eyes, nose = points[scheme.EYES].imag.mean(), points[scheme.NOSE_TIP].imag
    top = eyes + (nose - eyes) * (random.uniform(0.15, 1.15) + scarf * 0.25)
    bottom = points[scheme.CHIN].imag + random.uniform(-0.03, 0.15) + scarf * random.uniform(0, 0.5)
    width = (right - left) * (random.uniform(0.85, 1.15) + scarf * random.uniform(0.1, 0.7))
    centre = complex(random.gauss((left + right) / 2, 0.03), (top + bottom) / 2)
    return _posed(random, centre, max(width, 0.3), max(bottom - top, 0.2), random.gauss(0, 0.07))


def _anywhere(random: Random, points: Points, sprite: Sprite) -> Pose:
    """Some solid part of the sprite lies on some part of the face: hair, on its rim."""
    aspect = sprite.aspect * math.exp(random.uniform(-0.2, 0.2))
    least, most = (0.42, 0.85) if sprite.kind in (Kind.HAND, Kind.HAIR) else (0.2, 0.8)
    width = random.uniform(least, most) * SIDE / math.sqrt(len(sprite.solid) * aspect)
    roll, target = random.uniform(-math.pi, math.pi), random.choice(points)
    if sprite.kind == Kind.HAIR:
        roll, target = random.gauss(0, 0.4), cmath.rect(0.55, random.gauss(-math.pi / 2, 1.2))
    elif random.random() < 0.25:
        roll = 0
    target += complex(random.gauss(0, 0.13), random.gauss(0, 0.13))
    _, right, down = _posed(random, 0, width, width * aspect, roll)
    y, x = divmod(int(random.choice(sprite.solid)), SIDE)
    return complex(target - right * (2 * x / SIDE - 1) - down * (2 * y / SIDE - 1)), right, down


def _dyed(random: Random, sprite: Sprite, skin: Floats, texture: Pixels) -> tuple[Pixels, Pixels]:
    """Recoloured, so that the network learns what cover is and not these few pictures."""
    target = mean = sprite.colour + 5
    free = sprite.kind in (Kind.MASK, Kind.SCARF, Kind.THING)
    if free and random.random() < 0.4:
        grey, vivid = random.uniform(-25, 280), random.random() ** 2
        target = np.array([grey + (random.uniform(0, 255) - grey) * vivid for _ in range(3)])
    elif sprite.kind == Kind.HAND and random.random() < 0.8:
        target = skin * [random.gauss(1, 0.03) for _ in range(3)]
    target = target.clip(0, 255) * random.uniform(0.75, 1.2)
    gain = np.minimum(target / mean, 1.6) * random.uniform(0.8, 1.5)
    matrix = np.zeros((3, 5))
    matrix[:, :3], matrix[:, 4] = np.diag(gain), target - mean * gain
    colour, alpha = cv2.transform(sprite.pixels, matrix), cv2.extractChannel(sprite.pixels, 3)
    if free and random.random() < 0.35:
        printed = min(random.uniform(0.4, 1.5), 1)
        colour = cv2.addWeighted(colour, 1 - printed, texture, printed, 0)
    if random.random() < 0.5:
        alpha = cv2.blur(alpha, (random.choice((3, 3, 5)),) * 2)
    return np.asarray(colour), np.asarray(alpha)

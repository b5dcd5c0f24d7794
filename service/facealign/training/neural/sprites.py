"""Things to paste over faces: drawn ones, and the user's cut-outs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from facealign.arrays import Floats, Pixels

SIDE = 128
_DRAWN_OF_EACH_KIND = 200
_Y, _X = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]


class Kind(IntEnum):
    """Decides where a sprite goes. Clear glasses and paint cover nothing."""

    SUNGLASSES = 0
    CLEAR_GLASSES = 1
    MASK = 2
    SCARF = 3
    HAND = 4
    THING = 5
    HAIR = 6
    PAINT = 7
    HEADGEAR = 8


_KINDS_OF_FOLDER = {
    "sunglasses": [Kind.SUNGLASSES],
    "masks": [Kind.MASK],
    "cloth": [Kind.SCARF, Kind.THING],
    "hands": [Kind.HAND],
    "hair": [Kind.HAIR],
}


@dataclass(frozen=True)
class Sprite:
    pixels: Pixels
    """(SIDE, SIDE, 4) RGBA, stretched to a square."""
    aspect: float
    """Height over width before the stretch."""
    kind: Kind

    @cached_property
    def colour(self) -> Floats:
        """(3,) The mean, from 0 to 255."""
        return np.asarray(self.pixels.reshape(-1, 4)[self.solid, :3].mean(0))

    @cached_property
    def solid(self) -> NDArray[np.uint16]:
        """The flat indices of the pixels that are nearly as opaque as any."""
        alpha = self.pixels[..., 3]
        return np.flatnonzero(alpha >= 0.7 * alpha.max()).astype(np.uint16)


def read_cutouts(paths: Iterable[Path]) -> list[Sprite]:
    """Sprites from transparent pictures. The name of a picture's folder gives its kind."""
    sprites = []
    for path in paths:
        with Image.open(path) as opened:
            picture = opened.convert("RGBA")
        picture = picture.crop(picture.getbbox())
        pixels = _with_bleed(np.array(picture.resize((SIDE, SIDE))))
        for kind in _KINDS_OF_FOLDER.get(path.parent.name, [Kind.THING]):
            sprites.append(Sprite(pixels, picture.height / picture.width, kind))
    return sprites


def _with_bleed(pixels: Pixels) -> Pixels:
    """Spread the colours under the transparent pixels, or a scaled sprite gets a dark outline."""
    alpha = pixels[..., 3:] / 255
    near = cv2.blur(pixels[..., :3] * alpha, (9, 9)) / (cv2.blur(alpha, (9, 9))[..., None] + 1e-6)
    pixels[..., :3] = np.where(alpha > 0.8, pixels[..., :3], near)
    return pixels


@cache
def draw_sprites(seed: int, count: int = _DRAWN_OF_EACH_KIND) -> Sequence[Sprite]:
    """`count` made-up sprites of each kind."""
    painters: dict[Kind, Callable[[np.random.Generator], tuple[Floats, Floats, float]]] = {
        Kind.SUNGLASSES: lambda rng: _glasses(rng, dark=True),
        Kind.CLEAR_GLASSES: lambda rng: _glasses(rng, dark=False),
        Kind.MASK: _mask,
        Kind.SCARF: _scarf,
        Kind.HAND: _hand,
        Kind.THING: _thing,
        Kind.HAIR: _hair,
        Kind.PAINT: _paint,
        Kind.HEADGEAR: _headgear,
    }
    rng, sprites = np.random.default_rng(seed), []
    for kind, paint in painters.items():
        for _ in range(count):
            colour, alpha, aspect = paint(rng)
            rgba = np.dstack([colour, alpha]).clip(0, 1) * 255
            sprites.append(Sprite(rgba.astype(np.uint8), aspect, kind))
    return sprites


def _noise(rng: np.random.Generator, columns: int, rows: int) -> Floats:
    coarse = rng.normal(size=(rows, columns))
    return np.asarray(cv2.resize(coarse, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC), np.float64)


def superellipse(x: Floats, y: Floats, power: float) -> Floats:
    """0 at the origin, and 1 on an outline that is round at a `power` of 2 and squarer above."""
    return np.asarray((np.abs(x) ** power + np.abs(y) ** power) ** (1 / power))


def _inside(depth: Floats) -> Floats:
    """An anti-aliased alpha that is 1 where `depth` is positive."""
    return np.clip(depth * SIDE / 3 + 0.5, 0, 1)


def _colour(rng: np.random.Generator) -> Floats:
    grey = rng.beta(0.6, 0.6)
    return np.asarray(grey + rng.uniform() ** 2 * (rng.uniform(size=3) - grey))


def _fabric(rng: np.random.Generator) -> Floats:
    """(SIDE, SIDE, 3) Plain, striped, checked or spotted, with folds."""
    angle, pitch = rng.uniform(0, np.pi), rng.uniform(6, 45)
    along = (_X * np.cos(angle) + _Y * np.sin(angle) + 0.04 * _noise(rng, 4, 4)) * pitch
    across = (_Y * np.cos(angle) - _X * np.sin(angle)) * pitch
    spots = _noise(rng, *rng.integers(4, 30, 2))
    patterns = [np.sin(along), np.sin(along) * np.sin(across), spots, -np.ones_like(_X)]
    pattern = _inside(patterns[rng.choice(4, p=[0.12, 0.08, 0.2, 0.6])] / 8)[..., None]
    shade = 0.1 * _noise(rng, 3, 3) + rng.uniform(0, 0.15) * _noise(
        rng, 3, int(rng.integers(4, 20))
    )
    grain = rng.uniform(0, 0.2) ** 2 * _noise(rng, 64, 64)
    cloth = _colour(rng) * (1 - pattern) + _colour(rng) * pattern
    return np.asarray(cloth * (1 + shade[..., None]) + grain[..., None])


def _glasses(rng: np.random.Generator, *, dark: bool) -> tuple[Floats, Floats, float]:
    power, width = rng.uniform(2, 5), rng.uniform(0.38, 0.46)
    x = (np.abs(_X) - 0.51 + rng.uniform(0, 0.08) * _Y) / width
    depth = 1 - superellipse(x, _Y / 0.95, power)
    lens = _inside(depth / 2)
    rim = lens * _inside((rng.uniform(0.03, 0.2) - depth) / 2)
    bar = _inside(rng.uniform(0.04, 0.14) - np.abs(_Y + rng.uniform(0.2, 0.5))) * (1 - lens)
    frame = np.maximum(rim, bar)
    glare = np.clip(_noise(rng, *rng.integers(4, 14, 2)) - rng.uniform(0.3, 2.5), 0, 1)
    opacity: float | Floats
    if dark:
        tint = _colour(rng) * rng.uniform() ** 3 * (1 + rng.uniform(0, 0.6) * _Y[..., None])
        glass, opacity = tint + glare[..., None] * rng.uniform(), rng.uniform(0.8, 1.3)
    else:
        glass, opacity = (
            np.ones((SIDE, SIDE, 3)),
            rng.uniform(0, 0.15) + rng.uniform(0.5, 1) * glare,
        )
    colour = glass + (_colour(rng) * rng.uniform() - glass) * frame[..., None]
    return colour, np.maximum(frame, lens * opacity), rng.uniform(0.28, 0.42)


def _mask(rng: np.random.Generator) -> tuple[Floats, Floats, float]:
    top = -1 + rng.uniform(0.05, 0.55) * np.abs(_X) ** rng.uniform(1, 2)
    bottom = 1 - rng.uniform(0.3, 1) * np.abs(_X) ** rng.uniform(2, 4)
    colour = _fabric(rng)
    if rng.uniform() < 0.4:
        pleats = 1 + rng.uniform(0, 0.15) * ((_Y + 0.2 * _X**2) * rng.uniform(2, 4) % 1 - 0.5)
        surgical = rng.uniform(0.75, 0.95) - rng.uniform() * np.array([0.4, 0.12, 0])
        colour = surgical * (pleats + 0.04 * _noise(rng, 4, 5) - 0.15 * _X**2)[..., None]
    return colour, _inside(np.minimum(_Y - top, bottom - _Y)), 0.75


def _scarf(rng: np.random.Generator) -> tuple[Floats, Floats, float]:
    top = -0.95 + rng.uniform(-0.05, 0.4) * _X**2 + 0.03 * _noise(rng, 6, 2)
    sides = 0.93 + 0.04 * _noise(rng, 2, 5) - np.abs(_X)
    return _fabric(rng), _inside(np.minimum(_Y - top, sides)), 0.7


def _hand(rng: np.random.Generator) -> tuple[Floats, Floats, float]:
    """A palm and fingers, shaded as round."""
    depth = 0.2 * (1 - np.hypot((_X - 0.55) / 0.6, _Y / 0.7))
    fan = rng.uniform(0, 0.3)
    for finger in np.linspace(-0.45, 0.45, 4):
        beyond = np.maximum(rng.uniform(-0.85, -0.1) - _X, 0) + np.maximum(_X - 0.4, 0)
        aside = _Y - finger * (1 + fan * (0.4 - _X) * 2)
        depth = np.maximum(depth, 0.15 - np.hypot(beyond / 0.6, aside))
    skin = np.array([0.9, 0.68, 0.56]) ** rng.uniform(0.6, 1.6) * rng.uniform(0.4, 1)
    shade = 0.6 + 0.4 * np.sqrt(np.clip(depth / 0.12, 0, 1)) + 0.04 * _noise(rng, 12, 6)
    return skin * shade[..., None], _inside(depth), 0.6


def _thing(rng: np.random.Generator) -> tuple[Floats, Floats, float]:
    """A rectangle, an ellipse or a blob. One in eight is a grille."""
    reach = superellipse(_X, _Y, rng.choice([1.2, 2, 4, 40]))
    ragged = rng.choice([0, 0.2]) * np.abs(_noise(rng, *rng.integers(3, 9, 2)))
    colour = _fabric(rng) if rng.uniform() < 0.75 else np.ones((SIDE, SIDE, 1)) * _colour(rng)
    alpha = _inside(1 - reach - ragged)
    if rng.uniform() < 0.125:
        rows, columns = (np.cos((v + 0.2 * _X**2) * rng.uniform(3, 10)) for v in (_Y, _X))
        alpha *= _inside((np.maximum(rows, columns) - rng.uniform(0.7, 0.95)) / 4)
    return colour, alpha, rng.uniform(0.2, 1)


def _headgear(rng: np.random.Generator) -> tuple[Floats, Floats, float]:
    """A balaclava, a hood, or a helmet with a face guard. The eyes are at the middle."""
    style = rng.choice(["balaclava", "hood", "helmet"], p=[0.3, 0.25, 0.45])
    colour = _fabric(rng)
    top, bottom = -rng.uniform(0.1, 0.3), rng.uniform(0.6, 1.1)
    if style == "balaclava":
        top, bottom = -rng.uniform(0.08, 0.2), rng.uniform(0.08, 0.25)
    x, y = _X / rng.uniform(0.48, 0.65), (2 * _Y - top - bottom) / (bottom - top)
    opening = _inside((1 - superellipse(x, y, rng.uniform(2, 5))) / 3)
    head = _inside(1 - superellipse(_X, _Y, 2.5))
    solid = 1 - opening
    if style == "helmet":
        colour = _colour(rng) * (1.1 - 0.3 * (_X**2 + _Y**2) + 0.08 * _noise(rng, 5, 5))[..., None]
        curved = _Y + rng.uniform(-0.1, 0.3) * _X**2
        rows = [top, *np.arange(rng.uniform(0.12, 0.3), 0.95, rng.uniform(0.13, 0.3))]
        apart = np.min([np.abs(curved - row) for row in rows], 0)
        for column in rng.uniform(0, 0.6, 2):
            post = np.abs(np.abs(_X + rng.normal(0, 0.05)) - column)
            apart = np.minimum(apart, np.where(curved > rows[1], post, 1))
        bars = _inside(rng.uniform(0.015, 0.035) - apart) * (np.abs(_X) < 0.8)
        colour = colour + (_colour(rng) - colour) * bars[..., None]
        solid = np.maximum(solid, bars)
    # The opening lies in shade, which is too thin to count as cover.
    alpha = np.maximum(solid, rng.uniform(0, 0.48))
    return colour * solid[..., None], alpha * head, 1.2


def _hair(rng: np.random.Generator) -> tuple[Floats, Floats, float]:
    """A lock that thins out into strands."""
    strands = _noise(rng, int(rng.integers(25, 90)), int(rng.integers(2, 5)))
    depth = 0.85 - np.hypot(_X, np.maximum(_Y, 0)) + rng.uniform(0.05, 0.25) * strands
    shade = np.array([0.8, 0.62, 0.42]) ** rng.uniform(0.1, 1.5) * rng.uniform(0.25, 1) ** 2
    edge = np.minimum(1 - np.abs(_X), 1 - np.abs(_Y))
    alpha = np.clip(np.minimum(depth, edge) * 6, 0, 1)
    return shade * (1 + 0.2 * strands + 0.2 * _noise(rng, 3, 4))[..., None], alpha, 1.3


def _paint(rng: np.random.Generator) -> tuple[Floats, Floats, float]:
    """Patches or stripes of two strong colours, through which the face shows."""
    first, second = (_inside(_noise(rng, *rng.integers(2, 7, 2)) / 4 + 0.1) for _ in range(2))
    colours = rng.beta(0.4, 0.4, (2, 3))
    colour = colours[0] + (colours[1] - colours[0]) * first[..., None]
    return colour, second * _inside(1 - np.hypot(_X, _Y)) * rng.uniform(0.3, 0.6), 1.15

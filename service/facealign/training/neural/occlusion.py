"""Pastes sprites over faces, where people wear or hold such things."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from facealign.shape import scheme
from facealign.training.neural.sprites import SIDE, Kind, Sprite
from facealign.training.neural.tensors import Dice, fetch, sample, turn

_DRAWS_OF_EACH_KIND = 600


@dataclass(frozen=True)
class Layer:
    """One sprite for each face, placed in the face frame."""

    rgba: Tensor
    """(n, 4, side, side) Premultiplied; all zero for a face that gets none."""
    centre: Tensor
    half: Tensor
    """(n, 2) Half the width and height."""
    roll: Tensor
    covers: Tensor

    def at(self, places: Tensor) -> Tensor:
        """(n, 4, rows, columns) at places (n, rows, columns, 2)."""
        turned = turn(places - self.centre[:, None, None], -self.roll[:, None, None])
        return sample(self.rgba, turned / self.half[:, None, None])

    def hides(self, points: Tensor) -> Tensor:
        """(n, 68) Which of the points (n, 68, 2) lie behind it."""
        return (self.at(points[:, None])[:, 3, 0] > 0.5) & self.covers[:, None]


class Occluder:
    def __init__(
        self, drawn: Sequence[Sprite], cutouts: Sequence[Sprite], device: torch.device
    ) -> None:
        sprites = [*drawn, *cutouts]
        pixels = torch.from_numpy(np.stack([sprite.pixels for sprite in sprites]))
        self._bank = pixels.to(device).permute(0, 3, 1, 2).contiguous()
        self._aspects = torch.tensor([sprite.aspect for sprite in sprites]).float().to(device)
        kinds = np.array([sprite.kind for sprite in sprites])
        self._kinds = torch.from_numpy(kinds).to(device)
        is_cutout = np.arange(len(sprites)) >= len(drawn)

        def choices(*shares: tuple[Kind, float]) -> Tensor:
            """Indices to draw from: each kind by its share, half of it cut-outs if it has any."""
            picks = []
            for kind, share in shares:
                groups = [np.flatnonzero((kinds == kind) & (is_cutout == c)) for c in (0, 1)]
                groups = [group for group in groups if len(group)]
                count = int(_DRAWS_OF_EACH_KIND * share * 2 / len(groups))
                picks += [np.resize(group, count) for group in groups]
            return torch.from_numpy(np.concatenate(picks)).to(device)

        self._glasses = choices((Kind.SUNGLASSES, 2), (Kind.CLEAR_GLASSES, 1))
        self._lower = choices((Kind.MASK, 2), (Kind.SCARF, 1))
        self._loose = choices((Kind.HAND, 4), (Kind.THING, 5), (Kind.MASK, 0.5), (Kind.SCARF, 1))

    def layers(self, points: Tensor, skin: Tensor, textures: Tensor, shrink: int) -> list[Layer]:
        """The layers, lowest first, for faces' points (n, 68, 2) and skin colours (n, 3, 1, 1).

        `textures` (n, 3, h, w) are pictures to print on some of the sprites.
        """
        dice = Dice(len(points), points.device)
        textures = functional.interpolate(textures, SIDE // shrink, mode="bilinear")
        layers = []
        for share, choices, place in (
            (0.21, self._lower, self._over_mouth),
            (0.22, self._glasses, self._over_eyes),
            (0.30, self._loose, self._anywhere),
            (0.07, self._loose, self._anywhere),
        ):
            indices = dice.pick(choices)
            kinds = self._kinds[indices]
            rgba = _dye(dice, fetch(self._bank, indices, shrink), kinds, skin, textures)
            centre, half, roll = place(dice, points, indices)
            half = torch.stack([half[:, 0] * dice.uniform(-1, 1).sign(), half[:, 1]], 1)
            worn = dice.chance(share, 1, 1, 1)
            layers.append(Layer(rgba * worn, centre, half, roll, kinds != Kind.CLEAR_GLASSES))
            textures = textures.roll(1, 0)
        return layers

    def _over_eyes(self, dice: Dice, points: Tensor, indices: Tensor) -> tuple[Tensor, ...]:
        right, left = (points[:, corner] for corner in scheme.OUTER_EYE_CORNERS)
        across = left - right
        width = across.norm(dim=1).clamp(min=0.25) * dice.uniform(1.35, 1.8)
        height = width.clamp(min=0.8) * self._aspects[indices] * dice.uniform(0.85, 1.3)
        x, y = (points[:, scheme.EYES].mean(1) + dice.normal(0.015, 2)).unbind(1)
        roll = torch.atan2(across[:, 1], across[:, 0]).clamp(-0.3, 0.3) + dice.normal(0.04)
        return torch.stack([x, y + 0.02], 1), torch.stack([width, height], 1) / 2, roll

    def _over_mouth(self, dice: Dice, points: Tensor, indices: Tensor) -> tuple[Tensor, ...]:
        scarf = self._kinds[indices] == Kind.SCARF
        left, right = points[..., 0].aminmax(dim=1)
        eyes, nose = points[:, scheme.EYES, 1].mean(1), points[:, scheme.NOSE_TIP, 1]
        top = torch.lerp(eyes, nose, dice.uniform(0.15, 1.15) + scarf * 0.25)
        bottom = points[:, scheme.CHIN, 1] + dice.uniform(-0.03, 0.15)
        bottom = bottom + scarf * dice.uniform(0, 0.5)
        width = (right - left) * (dice.uniform(0.85, 1.15) + scarf * dice.uniform(0.1, 0.7))
        centre = torch.stack([(left + right) / 2 + dice.normal(0.03), (top + bottom) / 2], 1)
        half = torch.stack([width, (bottom - top).clamp(min=0.2)], 1) / 2
        return centre, half, dice.normal(0.07)

    def _anywhere(self, dice: Dice, points: Tensor, indices: Tensor) -> tuple[Tensor, ...]:
        aspect = self._aspects[indices] * dice.log_uniform(0.8, 1.25)
        length = dice.uniform(0.35, 1.15) + (self._kinds[indices] == Kind.HAND) * 0.25
        half = torch.stack([torch.ones_like(aspect), aspect], 1)
        half = half * (length / 2 / aspect.clamp(min=1))[:, None]
        roll = dice.uniform(-math.pi, math.pi) * dice.chance(0.8)
        return points.mean(1) + dice.uniform(-0.48, 0.48, 2), half, roll


def _dye(dice: Dice, rgba: Tensor, kinds: Tensor, skin: Tensor, textures: Tensor) -> Tensor:
    """Recolour sprites, so that the network learns what cover is and not these few pictures."""
    colour, alpha = rgba[:, :3], rgba[:, 3:]
    kinds = kinds[:, None, None, None]
    mean = (colour * alpha).sum((2, 3), keepdim=True) / (alpha.sum((2, 3), keepdim=True) + 1) + 0.02
    free, hand = kinds >= Kind.MASK, kinds == Kind.HAND
    dye = dice.uniform(0, 1, 1, 1, 1) * 1.2 - 0.1
    dye = torch.lerp(dye, dice.uniform(0, 1, 3, 1, 1), dice.uniform(0, 1, 1, 1, 1) ** 2).clamp(0, 1)
    target = torch.where(free & dice.chance(0.4, 1, 1, 1), dye, mean)
    # A hand has the colour of its owner's face.
    target = torch.where(hand & dice.chance(0.6, 1, 1, 1), skin, target)
    target = target * dice.log_uniform(0.75, 1.2, 1, 1, 1)
    colour = target + (colour - mean) * (target / mean).clamp(max=1.5)
    printed = free & ~hand & dice.chance(0.3, 1, 1, 1)
    colour = torch.lerp(colour, textures, printed * dice.uniform(0.4, 1.3, 1, 1, 1).clamp(max=1))
    rgba = torch.cat([colour.clamp(0, 1) * alpha, alpha], 1)
    return torch.lerp(rgba, functional.avg_pool2d(rgba, 3, 1, 1), dice.uniform(0, 1, 1, 1, 1))

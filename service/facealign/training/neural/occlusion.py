"""Pastes sprites over faces, where people wear or hold such things."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from facealign.shape import scheme
from facealign.training.neural.sprites import Kind, Sprite
from facealign.training.neural.tensors import Bank, Dice, blurred, sample, turn

_DRAWS_OF_EACH_KIND = 600


@dataclass(frozen=True)
class Layer:
    """A sprite for each of some faces of a batch, placed in the face frame."""

    wearers: Tensor
    """(k,) The faces' indices."""
    rgba: Tensor
    """(k, 4, side, side) Premultiplied; all zero for a face that is spared."""
    centre: Tensor
    half: Tensor
    """(k, 2) Half the width and height."""
    roll: Tensor
    covers: Tensor

    def paste(self, pictures: Tensor, places: Tensor) -> None:
        """Onto pictures (n, 3, rows, columns), whose pixels lie at places (n, rows, columns, 2)."""
        rgba = self._at(places)
        pasted = torch.addcmul(rgba[:, :3], pictures[self.wearers], 1 - rgba[:, 3:])
        pictures.index_copy_(0, self.wearers, pasted)

    def hides(self, points: Tensor) -> Tensor:
        """(n, 68) 1 for each of the points (n, 68, 2) that lies behind a sprite."""
        hidden = (self._at(points[:, None])[:, 3, 0] > 0.5) & self.covers[:, None]
        return torch.zeros_like(points[..., 0]).index_copy_(0, self.wearers, hidden.float())

    def _at(self, places: Tensor) -> Tensor:
        shifted = places[self.wearers] - self.centre[:, None, None]
        return sample(
            self.rgba, turn(shifted, -self.roll[:, None, None]) / self.half[:, None, None]
        )


class Occluder:
    def __init__(
        self, drawn: Sequence[Sprite], cutouts: Sequence[Sprite], device: torch.device
    ) -> None:
        sprites = [*drawn, *cutouts]
        self._bank = Bank([sprite.pixels for sprite in sprites], device)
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

    def layers(self, points: Tensor, skin: Tensor, textures: Tensor) -> list[Layer]:
        """The layers, lowest first, for faces' points (n, 68, 2) and skin colours (n, 3, 1, 1).

        `textures` (n, 3, side, side) are pictures to print on some sprites, and set their size.
        """
        layers = []
        for share, choices, place in (
            (0.21, self._lower, self._over_mouth),
            (0.22, self._glasses, self._over_eyes),
            (0.30, self._loose, self._anywhere),
            (0.07, self._loose, self._anywhere),
        ):
            wearers = Dice(len(points), points.device).some(share)
            dice = Dice(len(wearers), points.device)
            indices = dice.pick(choices)
            kinds = self._kinds[indices]
            rgba = self._bank.fetch(indices, textures.shape[-1])
            rgba = _dye(dice, rgba, kinds, skin[wearers], textures[wearers])
            # The count was rounded up, so spare a few to keep the share in a small batch.
            rgba = rgba * dice.chance(share * len(points) / len(wearers), 1, 1, 1)
            centre, half, roll = place(dice, points[wearers], indices)
            half = torch.stack([half[:, 0] * dice.uniform(-1, 1).sign(), half[:, 1]], 1)
            layers.append(Layer(wearers, rgba, centre, half, roll, kinds != Kind.CLEAR_GLASSES))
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
    return torch.lerp(rgba, blurred(rgba, 2), dice.uniform(-0.3, 0.8, 1, 1, 1).clamp(min=0))

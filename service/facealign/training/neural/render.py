"""Makes training pictures from tiles: mirrored, turned out of plane, covered and cut off."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from facealign.shape import scheme
from facealign.training.neural.camera import photograph
from facealign.training.neural.corpus import Tile
from facealign.training.neural.occlusion import Occluder
from facealign.training.neural.tensors import Bank, Dice, Views, resized, sample, skin_colour


@dataclass(frozen=True)
class Rendered:
    pictures: Tensor
    """(n * views, 3, side, side) From 0 to 255."""
    points: Tensor
    """(n, views, 68, 2) From -1 to 1 across the picture."""
    covered: Tensor
    """(n, 68)"""


class Warp:
    """A smooth bending of each face, which mimics a turn of the head and another build.

    A place on the bent face shows the tile at `(place + shift(place)) * stretch`.
    """

    def __init__(self, dice: Dice, points: Tensor) -> None:
        nose = points[:, scheme.NOSE_TIP]
        head_turn = torch.stack([dice.normal(0.09), dice.normal(0.055)], 1).clamp(-0.19, 0.19)
        head_turn = head_turn * dice.chance(0.6, 1)
        # Bumps: the dome of the head, the nose on it, and two small ones anywhere.
        near = nose - head_turn
        self._centres = torch.cat([near[:, None] / 2, near[:, None], dice.normal(0.25, 2, 2)], 1)
        self._shifts = torch.cat(
            [head_turn[:, None] * 0.8, head_turn[:, None] * 0.25, dice.normal(0.018, 2, 2)], 1
        )
        self._widths = (0.34, 0.11, 0.17, 0.17)
        self.stretch = dice.normal(0.045, 1, 2).exp()

    def bend(self, points: Tensor) -> Tensor:
        """Where points of the tile go: the inverse of the warp, by fixed-point iteration."""
        bent = target = points / self.stretch
        for _ in range(8):
            bent = target - self.shift(bent)
        return bent

    def shift(self, places: Tensor) -> Tensor:
        x, y = places.unbind(-1)
        shift = torch.zeros_like(places)
        for k, width in enumerate(self._widths):
            far = (x - self._centres[:, k, :1]) ** 2 + (y - self._centres[:, k, 1:]) ** 2
            weight = (far * (-0.5 / width**2)).exp()
            shift = shift.addcmul(weight[..., None], self._shifts[:, k, None])
        return shift


class Renderer:
    """Holds the tiles on the device. `faces` and `empties` are indices to draw from."""

    def __init__(self, tiles: Sequence[Tile], occluder: Occluder, device: torch.device) -> None:
        self.device = device
        self._occluder = occluder
        self._bank = Bank([tile.pixels for tile in tiles], device)
        # Tiles with no face get sprites too, placed as on the mean face.
        mean = np.mean([tile.points for tile in tiles if tile.points is not None], axis=0)
        points = np.stack([mean if tile.points is None else tile.points for tile in tiles])
        self._points = torch.from_numpy(points).float().to(device)
        self._covered = torch.from_numpy(np.stack([t.covered for t in tiles])).float().to(device)
        self._mirror = torch.from_numpy(scheme.MIRROR).to(device)
        self._flip = torch.tensor([-1.0, 1.0], device=device)
        drawn = np.repeat(np.arange(len(tiles)), [tile.repeats for tile in tiles])
        is_face = np.array([tiles[i].points is not None for i in drawn.tolist()])
        self.faces = torch.from_numpy(drawn[is_face]).to(device)
        self.empties = torch.from_numpy(drawn[~is_face]).to(device)

    def render(
        self, indices: Tensor, views: Views, side: int, detail: int, *, backdrop: bool = False
    ) -> Rendered:
        """Views of the tiles, given about each face's square, from tiles `detail` pixels wide.

        With `backdrop`, views that are wider than a tile mostly show another beyond it.
        """
        dice = Dice(len(indices), self.device)
        tiles = self._bank.fetch(indices, detail)
        textures = self._bank.fetch(dice.pick(self.empties), detail // 2)
        points, covered = self._points[indices], self._covered[indices]
        mirrored = dice.chance(0.5, 1, 1)
        points = torch.where(mirrored, points[:, self._mirror] * self._flip, points)
        covered = torch.where(mirrored[:, 0], covered[:, self._mirror], covered)

        warp = Warp(dice, points)
        points = warp.bend(points)
        low, high = points.aminmax(dim=1)
        centre, size = (low + high)[:, None] / 2, (high - low).amax(1, keepdim=True)
        views = Views(centre + views.centre * size[..., None], views.half * size, views.roll)
        places = views.places(side)
        # The warp is smooth, so a coarse grid carries it.
        shift = warp.shift(views.places(side // 4).flatten(1, 2)).view(-1, side // 4, side // 4, 2)
        shift = resized(shift.permute(0, 3, 1, 2), side).permute(0, 2, 3, 1).reshape(places.shape)
        stretch = warp.stretch * torch.where(mirrored, self._flip, 1.0)
        source = (places + shift) * stretch[:, None]
        pictures = sample(tiles, source)
        if backdrop:
            beyond = (source.abs().amax(3) > 0.99)[:, None] & dice.chance(0.7, 1, 1, 1)
            pictures = torch.where(beyond, sample(textures, (places / 1.5).sin()), pictures)

        for layer in self._occluder.layers(points, skin_colour(tiles), textures):
            layer.paste(pictures, places)
            covered = torch.maximum(covered, layer.hides(points))

        # The photo's own edge, close around the face.
        reach = dice.uniform(0.36, 0.85, 2, 2) + 9 * dice.chance(0.84, 1, 1)
        middle, half = centre + reach.diff(dim=1) / 2, reach.mean(1, keepdim=True)

        def outside(where: Tensor) -> Tensor:
            x, y = ((where - middle).abs() > half).unbind(2)
            return x | y

        count = views.half.shape[1]
        pictures = torch.unflatten(pictures, 2, (count, side)).transpose(1, 2).flatten(0, 1)
        pictures = photograph(pictures, count, coarsest=4 if side > 48 else 2)
        pictures = pictures.mul_(~outside(places.flatten(1, 2)).view(-1, 1, side, side) * 255.0)
        return Rendered(pictures, views.into(points), torch.maximum(covered, outside(points)))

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
from facealign.training.neural.tensors import Dice, Views, fetch, sample, skin_colour


@dataclass(frozen=True)
class Rendered:
    pictures: Tensor
    """(n * views, 3, side, side) From 0 to 255."""
    points: Tensor
    """(n, views, 68, 2) From -1 to 1 across the picture."""
    covered: Tensor
    """(n, 68)"""


class Warp:
    """A smooth bending of each face, which mimics a turn of the head and another build."""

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
        self._stretch = dice.normal(0.045, 1, 2).exp()

    def source(self, places: Tensor) -> Tensor:
        """Where places (n, p, 2) of the bent face lie on the tile."""
        return (places + self._shift(places)) * self._stretch

    def bend(self, points: Tensor) -> Tensor:
        """The inverse of `source`, by fixed-point iteration."""
        bent = target = points / self._stretch
        for _ in range(8):
            bent = target - self._shift(bent)
        return bent

    def _shift(self, places: Tensor) -> Tensor:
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
        pixels = torch.from_numpy(np.stack([tile.pixels for tile in tiles]))
        self._bank = pixels.to(device).permute(0, 3, 1, 2).contiguous()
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

    def render(self, indices: Tensor, views: Views, side: int, shrink: int = 1) -> Rendered:
        """Views of the tiles, given about each face's square. `shrink` smooths them first."""
        dice = Dice(len(indices), self.device)
        tiles = fetch(self._bank, indices, shrink)
        textures = fetch(self._bank, dice.pick(self.empties), 2 * shrink)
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
        source = warp.source(places.flatten(1, 2))
        source = torch.where(mirrored, source * self._flip, source).view_as(places)
        pictures = sample(tiles, source)
        beyond = (source.abs().amax(3) > 0.99)[:, None] & dice.chance(0.7, 1, 1, 1)
        backdrop = sample(textures, (places / 1.5).sin())
        pictures = torch.where(beyond, backdrop, pictures)

        for layer in self._occluder.layers(points, skin_colour(tiles), textures, shrink):
            rgba = layer.at(places)
            pictures = torch.addcmul(rgba[:, :3], pictures, 1 - rgba[:, 3:])
            covered = torch.maximum(covered, layer.hides(points))

        # The photo's own edge, close around the face.
        reach = dice.uniform(0.36, 0.85, 2, 2) + 9 * dice.chance(0.84, 1, 1)

        def outside(where: Tensor) -> Tensor:
            return ((where < centre - reach[:, :1]) | (where > centre + reach[:, 1:])).any(2)

        count = views.half.shape[1]
        pictures = torch.unflatten(pictures, 2, (count, side)).transpose(1, 2).flatten(0, 1)
        pictures = photograph(pictures, count, coarsest=4 if shrink == 1 else 2)
        pictures = pictures * ~outside(places.flatten(1, 2)).view(-1, 1, side, side)
        return Rendered(pictures * 255, views.into(points), torch.maximum(covered, outside(points)))

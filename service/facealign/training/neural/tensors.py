"""Random draws and plane geometry on the training device."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from facealign.arrays import Pixels


@dataclass(frozen=True)
class Dice:
    """Each draw has the shape (count, *shape)."""

    count: int
    device: torch.device

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(self.count, *shape, device=self.device).uniform_(low, high)

    def log_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return self.uniform(math.log(low), math.log(high), *shape).exp()

    def normal(self, sigma: float, *shape: int) -> Tensor:
        return torch.empty(self.count, *shape, device=self.device).normal_(0, sigma)

    def chance(self, probability: float, *shape: int) -> Tensor:
        return self.uniform(0, 1, *shape) < probability

    def some(self, share: float) -> Tensor:
        """The indices of a random share of the count, rounded up."""
        return self.uniform(0, 1).argsort()[: math.ceil(share * self.count)]

    def pick(self, choices: Tensor) -> Tensor:
        return choices[torch.randint(len(choices), (self.count,), device=self.device)]


def turn(points: Tensor, angle: Tensor) -> Tensor:
    """Turn points (..., 2) clockwise on the screen. `angle` broadcasts with (...)."""
    x, y = points.unbind(-1)
    cos, sin = angle.cos(), angle.sin()
    return torch.stack([x * cos - y * sin, x * sin + y * cos], -1)


def pixel_centres(side: int, device: torch.device) -> Tensor:
    """(side, side, 2) x and y of a picture that spans -1 to 1."""
    line = (torch.arange(side, device=device) + 0.5) * (2 / side) - 1
    return torch.stack(torch.meshgrid(line, line, indexing="xy"), -1)


def sample(pictures: Tensor, places: Tensor) -> Tensor:
    """Pictures (n, channels, h, w) at places (n, rows, columns, 2); zero beyond the edge."""
    return functional.grid_sample(pictures, places, align_corners=False)


def resized(pictures: Tensor, side: int) -> Tensor:
    return functional.interpolate(pictures, side, mode="bilinear")


def blurred(pictures: Tensor, factor: int) -> Tensor:
    """With only the detail of pictures `factor` times smaller."""
    return resized(functional.avg_pool2d(pictures, factor), pictures.shape[-1])


class Bank:
    """Square pictures, kept on the device as bytes at each size that is asked for."""

    def __init__(self, pictures: Sequence[Pixels], device: torch.device) -> None:
        self._pictures, self._device = pictures, device
        self._sizes: dict[int, Tensor] = {}

    def fetch(self, indices: Tensor, side: int) -> Tensor:
        """(n, channels, side, side) From 0 to 1."""
        if side not in self._sizes:
            sized = [
                cv2.resize(p, (side, side), interpolation=cv2.INTER_AREA) for p in self._pictures
            ]
            stack = torch.from_numpy(np.stack(sized)).to(self._device)
            self._sizes[side] = stack.permute(0, 3, 1, 2).contiguous()
        return self._sizes[side].index_select(0, indices).float().mul_(1 / 255)


def skin_colour(tiles: Tensor) -> Tensor:
    """(n, 3, 1, 1) The mean colour of the middle of each tile."""
    edge = tiles.shape[-1] * 2 // 5
    return tiles[..., edge:-edge, edge:-edge].mean((2, 3), keepdim=True)


@dataclass(frozen=True)
class Views:
    """Square windows on a plane, `v` of them for each of `n` pictures."""

    centre: Tensor
    """(n, v, 2)"""
    half: Tensor
    """(n, v) Half the side."""
    roll: Tensor
    """(n, v)"""

    def places(self, side: int) -> Tensor:
        """(n, v * side, side, 2) Where each pixel lies on the plane, the views stacked."""
        grid = pixel_centres(side, self.half.device)
        turned = turn(grid, self.roll[..., None, None]) * self.half[..., None, None, None]
        return (turned + self.centre[:, :, None, None]).flatten(1, 2)

    def into(self, points: Tensor) -> Tensor:
        """Points of the plane (n, p, 2) in each view (n, v, p, 2), which spans -1 to 1."""
        shifted = (points[:, None] - self.centre[:, :, None]) / self.half[..., None, None]
        return turn(shifted, -self.roll[..., None])

"""The networks that are served. All take RGB from -128 to 127.

They use plain 3×3 convolutions: depthwise ones are slow to train on a CPU and gain nothing from
int8. Channel counts are multiples of 16, the widest block of ONNX Runtime's CPU kernels.
"""

import copy
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from facealign.detection import verifier
from facealign.shape import scheme

SIDE = 128
"""Pixels of the landmark network's crop."""
MARGIN = 1.25
"""The crop's side over the side of the face's frame."""
ERROR_UNIT = 0.03
"""A typical error, in half-crops: the unit of the predicted covariances."""
YAW_UNIT = 45.0
NO_FACE = 4
"""The last of a crop's classes. The others count the face's clockwise quarter turns."""


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """A convolution, its batch norm and a ReLU."""
    padding = (kernel - stride + 1) // 2
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layer = conv(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = x + self.layer(x)
        return y


def stage(inputs: int, outputs: int, depth: int) -> nn.Sequential:
    """Halves the grid."""
    return nn.Sequential(conv(inputs, outputs, 3, 2), *(Residual(outputs) for _ in range(depth)))


def doubled(x: Tensor) -> Tensor:
    with torch.autocast(x.device.type, enabled=False):  # On a GPU it would widen the type.
        return functional.interpolate(x, scale_factor=2)


class Peaks(NamedTuple):
    points: Tensor
    """(n, 68, 2) From -1 to 1 across the crop."""
    factors: Tensor
    """(n, 68, 3) The free terms of each covariance's Cholesky factor."""
    hidden: Tensor
    """(n, 68) The logit of "covered or turned away"."""
    maps: Tensor
    """(n, 68, cells) The log of each response map."""
    classes: Tensor
    """(n, 5) Logits; see `NO_FACE`."""
    yaw: Tensor
    """(n,) In `YAW_UNIT`s."""


class PeakHead(nn.Module):
    """Turns features into a response map for each landmark, and each map into a peak.

    The map weighs the cells' features into one vector a landmark, which gives the peak's offset,
    its covariance and "hidden". That equals six more maps a landmark, at a sixth of the work.
    """

    cells: Tensor

    def __init__(self, channels: int, whole: int, grid: int) -> None:
        super().__init__()
        self.maps = nn.Parameter(torch.randn(scheme.COUNT, channels) * 0.03)
        self.weight = nn.Parameter(torch.randn(scheme.COUNT, channels, 6) * 0.01)
        self.bias = nn.Parameter(torch.zeros(scheme.COUNT, 6))
        self.whole = nn.Linear(whole, NO_FACE + 2)
        line = (torch.arange(grid) + 0.5) / grid * 2 - 1
        self.register_buffer("cells", torch.cartesian_prod(line, line).flip(1), persistent=False)

    def forward(self, features: Tensor, whole: Tensor) -> Peaks:
        cells = features.permute(0, 2, 3, 1).flatten(1, 2)
        logs = functional.linear(cells, self.maps).mT.float().contiguous().log_softmax(2)
        maps = logs.exp()
        read = ((maps @ cells).transpose(0, 1) @ self.weight).transpose(0, 1) + self.bias
        offsets, factors, hidden = torch.split(read, [2, 3, 1], 2)
        # Half precision is too coarse for positions.
        with torch.autocast(features.device.type, enabled=False):
            classes, yaw = self.whole(whole.flatten(1).float()).split([NO_FACE + 1, 1], 1)
            points = maps @ self.cells + offsets * 0.1
        return Peaks(points, factors, hidden.squeeze(2), logs, classes, yaw.squeeze(1))

    @torch.no_grad()
    def narrow(self, logs: Tensor) -> None:
        """Divide each point's two deviations by the exponentials of `logs` (68, 2)."""
        self.bias[:, 2:4] -= logs


class LandmarkNetwork(nn.Module):
    """A U-net from a face's crop to response maps at stride 8."""

    def __init__(self) -> None:
        super().__init__()
        self.to_8 = nn.Sequential(conv(3, 32, 4, 4), Residual(32), stage(32, 64, 1))
        self.to_16 = stage(64, 128, 2)
        self.to_32 = stage(128, 192, 2)
        self.whole = nn.Sequential(conv(192, 48, 1), conv(48, 128, SIDE // 32, SIDE // 32))
        self.from_32 = conv(192, 128, 1)
        self.at_16 = nn.Sequential(Residual(128), conv(128, 64, 1))
        self.at_8 = nn.Sequential(Residual(64), conv(64, 64, 1))
        self.head = PeakHead(64, 128, SIDE // 8)

    def features(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """The part that runs in int8: a grid of features, and one cell for the whole crop."""
        fine = self.to_8(crops)
        middle = self.to_16(fine)
        coarse = self.to_32(middle)
        middle = self.at_16(middle + doubled(self.from_32(coarse)))
        return self.at_8(fine + doubled(middle)), self.whole(coarse)

    def forward(self, crops: Tensor) -> Peaks:
        peaks: Peaks = self.head(*self.features(crops))
        return peaks


class DetectorNetwork(nn.Module):
    """A fully convolutional detector with one grid of cells for each of `grid.STRIDES`."""

    def __init__(self) -> None:
        super().__init__()
        self.to_8 = nn.Sequential(conv(3, 32, 4, 4), stage(32, 32, 1))
        self.to_16 = stage(32, 64, 2)
        self.to_32 = stage(64, 80, 3)
        self.from_32, self.from_16 = conv(80, 64, 1), conv(64, 32, 1)
        self.at_16, self.at_8 = conv(64, 64, 1), conv(32, 32)
        self.heads = nn.ModuleList(nn.Linear(channels, 6) for channels in (32, 64, 80))
        for head in self.heads:
            # Start from "no face", which is true of nearly every cell.
            head.get_parameter("bias").data[0] = -5

    def features(self, photos: Tensor) -> tuple[Tensor, ...]:
        """The part that runs in int8. The photos' sides are multiples of 32."""
        fine = self.to_8(photos)
        middle = self.to_16(fine)
        coarse = self.to_32(middle)
        middle = self.at_16(middle + doubled(self.from_32(coarse)))
        return self.at_8(fine + doubled(self.from_16(middle))), middle, coarse

    def forward(self, photos: Tensor) -> list[Tensor]:
        """Each grid, as (n, rows, columns, 6)."""
        levels = self.features(photos)
        with torch.autocast(photos.device.type, enabled=False):
            return [
                head(level.permute(0, 2, 3, 1).float())
                for head, level in zip(self.heads, levels, strict=True)
            ]


class VerifierNetwork(nn.Module):
    """A copy of a landmark network's first stages. It gives what `detection.verifier` reads."""

    def __init__(self, landmarks: LandmarkNetwork) -> None:
        super().__init__()
        stages, cells = copy.deepcopy([landmarks.to_8, landmarks.to_16]), verifier.SIDE // 16
        self.body = nn.Sequential(*stages, conv(128, 32, 1), conv(32, 128, cells, cells))
        self.head = nn.Linear(128, 6)

    def features(self, crops: Tensor) -> tuple[Tensor]:
        """The part that runs in int8."""
        return (self.body(crops),)

    def forward(self, crops: Tensor) -> Tensor:
        (whole,) = self.features(crops)
        with torch.autocast(crops.device.type, enabled=False):
            answers: Tensor = self.head(whole.flatten(1).float())
        return answers


Served = LandmarkNetwork | DetectorNetwork | VerifierNetwork

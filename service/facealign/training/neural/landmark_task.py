"""What the landmark network is trained to do."""

import cmath
import math
from dataclasses import dataclass
from functools import cache
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from facealign.arrays import Pixels
from facealign.photos.light import standardised
from facealign.shape import scheme
from facealign.shape.plane import as_xy
from facealign.training.neural.camera import photograph
from facealign.training.neural.device import DEVICE, predict
from facealign.training.neural.examples import Example
from facealign.training.neural.networks import ERROR_UNIT, MARGIN, NO_FACE, SIDE, YAW_UNIT, Peaks
from facealign.training.neural.render import Pool, Renderer, Staging
from facealign.training.neural.window import Window

# A photo's own cover is harder to learn than pasted cover. Where a label has no flags, most points
# are visible all the same.
_FLAGGED_TRUST, _UNFLAGGED_TRUST = 1.7, 0.1
_COVER = 0.9
# This share of the crops are left as they were photographed: made-up faults hide fine cover.
_AS_PHOTOGRAPHED = 0.25
# Wide mouths are rare, and a model labelled most of them, too narrow. So as the lips' gap grows
# between these, in frames, a gap that falls short costs this much more, and a wider one less.
_OPEN_GAPS, _NARROWNESS = (0.08, 0.16), 0.6


class Batch(NamedTuple):
    crops: Tensor
    """The views of one face are together."""
    others: Tensor
    """Crops that teach only their class."""
    classes: Tensor
    """Of the `others`. The fields below are of the `crops`."""
    points: Tensor
    """(n, 68, 2) From -1 to 1 across the crop."""
    trust: Tensor
    hidden: Tensor
    hidden_trust: Tensor
    yaw: Tensor
    yaw_trust: Tensor
    half: Tensor
    """(n, 2) The step from the crop's centre to its right side, on the face's plane."""

    def on_plane(self, steps: Tensor) -> Tensor:
        """Steps (n, 68, 2) in the crops as complex ones, in which any zoom counts the same."""
        return torch.view_as_complex(steps) * torch.view_as_complex(self.half)[:, None]


@dataclass(frozen=True)
class LandmarkTask:
    renderer: Renderer
    unplaced: Pool[Example]
    """Faces whose points are unknown."""
    count: int
    """A batch's crops with points. It also has a third as many that teach only the class."""
    views: int
    """Crops of each face. With two, the network also learns to give both the same points."""
    guesses_flags: bool = True
    """False for a network that is to flag the faces with none, and so must learn no guess."""

    def batch(self, random: Random) -> Batch:
        renderer, crops, others, classes, rows = self.renderer, [], [], [], []
        for _ in range(self.count // self.views):
            face = renderer.faces.draw(random)
            staging = renderer.stage(random, face, bend=random.random() < 0.5, cover=_COVER)
            camera = random.random()
            for _ in range(self.views):
                window = _window(random, staging)
                crops.append(_crop(staging, window, Random(camera), random))
                rows.append(_targets(staging, window, self.guesses_flags))
        for _ in range(max(3, self.count // 3)):
            kind, quarters, cover = random.random(), random.randrange(1, 4), 0.3
            if kind < 0.44:
                example, quarters = renderer.empties.draw(random), NO_FACE
            elif kind < 0.78 and self.unplaced.items:
                example, quarters = self.unplaced.draw(random), quarters * (kind < 0.47)
            else:
                # As often covered as an upright face, or a mask would say "upright".
                example, cover = renderer.faces.draw(random), _COVER
            staging = renderer.stage(random, example, bend=False, cover=cover)
            others.append(_crop(staging, _window(random, staging, quarters), random, random))
            classes.append(quarters)
        columns = (np.array(column, np.float32) for column in zip(*rows, strict=True))
        return Batch(*map(torch.from_numpy, [*map(np.array, (crops, others, classes)), *columns]))

    def losses(self, network: nn.Module, truth: Batch) -> dict[str, Tensor]:
        seen: Peaks = predict(network, torch.cat([truth.crops, truth.others]))
        n = len(truth.crops)
        error = seen.points[:n] - truth.points
        miss = truth.on_plane(error)
        weight = truth.trust * (1 - 0.1 * truth.hidden)
        # A label's shape is surer than its place: sets differ in where they put the whole face.
        offset = (miss * weight).sum(1, keepdim=True) / (weight.sum(1, keepdim=True) + 1e-6)
        (upper, lower), (upper_weight, lower_weight) = _at_gaps(miss.imag), _at_gaps(weight)
        short = upper - lower
        gaps = (short.abs() + _NARROWNESS * _openness(truth) * short) * upper_weight * lower_weight
        factors = seen.factors[:n]
        entropy = functional.binary_cross_entropy_with_logits
        # A face with next to nothing showing need not be known for one.
        showing = functional.pad(truth.hidden.mean(1) < 0.88, (0, len(truth.others)), value=True)
        wanted = functional.pad(truth.classes, (n, 0))
        classes = functional.cross_entropy(seen.classes, wanted, reduction="none")
        losses = {
            "place": 10 * ((_length(miss) + _length(miss - offset)) * weight).mean(),
            "gaps": 10 * gaps.mean(),
            "fine": 0.3 * (_fine_loss(factors.detach(), error) * truth.trust).mean(),
            "maps": 0.1 * (_map_loss(seen.maps[:n], truth.points) * (truth.trust + 0.1)).mean(),
            "sigma": 0.1 * (_sigma_loss(factors, error.detach()) * (truth.trust + 0.1)).mean(),
            "hidden": 5 * entropy(seen.hidden[:n], truth.hidden, truth.hidden_trust),
            "yaw": 1.5 * ((seen.yaw[:n] - truth.yaw).abs() * truth.yaw_trust).mean(),
            "class": 0.9 * (classes * showing).mean(),
        }
        if self.views == 2:
            losses["steady"] = 12 * _length(miss[::2] - miss[1::2]).mean()
        return losses


def _window(random: Random, staging: Staging, quarters: int = 0) -> Window:
    """The face as a detector frames it, which now and then is badly."""
    x, y = staging.points.real, staging.points.imag
    low, high = complex(x.min(), y.min()), complex(x.max(), y.max())
    size = max((high - low).real, (high - low).imag)
    sloppy = 3 if random.random() < 0.1 and not staging.neighbour else 1

    def error(sigma: float, most: float) -> float:
        return min(max(random.gauss(0, sigma * sloppy), -most), most)

    middle = (low + high) / 2 + size * complex(error(0.038, 0.28), error(0.038, 0.28))
    side = size * MARGIN * math.exp(error(0.075, 0.5))
    roll = error(0.115, 0.75) - quarters * math.pi / 2
    return Window(middle, cmath.rect(side / SIDE, roll), SIDE, SIDE)


def _crop(staging: Staging, window: Window, camera: Random, noise: Random) -> Pixels:
    # A small face is blurred enough as it is.
    coarsest = min(max(staging.example.frame.size / 16, 1.5), 6)
    picture = staging.draw(window)
    if camera.random() > _AS_PHOTOGRAPHED:
        picture = photograph(picture, camera, coarsest, noise)
    return standardised(picture)


def _targets(staging: Staging, window: Window, guesses_flags: bool) -> tuple[object, ...]:
    """One row of a `Batch`, from `points` on."""
    example, half = staging.example, window.step * SIDE / 2
    if example.hidden is None:
        hidden_trust = np.where(staging.pasted, 1, _UNFLAGGED_TRUST) * guesses_flags
    else:
        hidden_trust = np.where(staging.pasted, 1, _FLAGGED_TRUST)
    yaw_trust = 0 if staging.warp and staging.warp.turns else example.yaw_trust
    return (
        as_xy((staging.points - window.centre) / half),
        staging.ordered(example.trust),
        staging.hidden(),
        hidden_trust * staging.in_photo(),
        example.yaw / YAW_UNIT * (-1 if staging.mirrored else 1) if yaw_trust else 0,
        yaw_trust,
        (half.real, half.imag),
    )


def _at_gaps(values: Tensor) -> list[Tensor]:
    """Of values (n, 68), those at the upper and at the lower side of the lids' and lips' gaps."""
    return [values.index_select(1, side) for side in _gap_sides()]


def _openness(truth: Batch) -> Tensor:
    """From 0 to 1 for each gap. Lids never part so far as to count."""
    upper, lower = _at_gaps(truth.on_plane(truth.points).imag)
    least, most = _OPEN_GAPS
    return ((lower - upper - least) / (most - least)).clamp(0, 1)


@cache
def _gap_sides() -> Tensor:
    return torch.tensor(np.vstack([scheme.LID_GAPS, scheme.LIP_GAPS]).T, device=DEVICE)


def _length(vectors: Tensor) -> Tensor:
    return (vectors.real.square() + vectors.imag.square() + 1e-7).sqrt()


def _map_loss(logs: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy with a Gaussian, two thirds of a cell wide, on the true point."""
    grid = math.isqrt(logs.shape[-1])
    line = (torch.arange(grid, device=truth.device) + 0.5) * (2 / grid) - 1
    x, y = (-((line - truth[..., None]) * grid * 0.75).square() / 2).softmax(-1).unbind(-2)
    # Tails that small would be denormal, which is slow.
    wanted = y.clamp(min=1e-9)[..., None] * x.clamp(min=1e-9)[..., None, :]
    return -(wanted.flatten(-2) * logs).sum(-1)


def _mahalanobis(factors: Tensor, error: Tensor) -> Tensor:
    log_x, log_y, slope = factors.unbind(-1)
    x, y = (error / ERROR_UNIT).unbind(-1)
    return _length(torch.complex(x * (-log_x).exp(), (y - slope * x) * (-log_y).exp()))


def _sigma_loss(factors: Tensor, error: Tensor) -> Tensor:
    """The negative log-likelihood of a Laplace distribution with the predicted covariance."""
    return math.sqrt(3) * _mahalanobis(factors, error) + factors[..., :2].sum(-1)


def _fine_loss(factors: Tensor, error: Tensor) -> Tensor:
    """An error that counts for more where, and in the direction that, a point can be placed."""
    return _mahalanobis(factors, error) * (factors[..., :2].sum(-1) / 6).exp()

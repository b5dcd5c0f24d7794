"""What the detector network is trained to do."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from facealign.detection.grid import NOMINAL, STRIDES
from facealign.training.neural.camera import photograph
from facealign.training.neural.corpus import SCENE_SIDE, Scene, pack_scenes
from facealign.training.neural.networks import predict
from facealign.training.neural.render import Renderer
from facealign.training.neural.tensors import Bank, Dice, Views, pixel_centres, sample

_SIDE = 192
# The face sizes, in pixels, that each grid answers for. Neighbours overlap.
_SIZES = ((8, 34), (28, 76), (62, 400))
# Mosaics of tiles: how many across, the tiles' detail, and the range of face sizes.
_MOSAICS = ((1, 256, 60, 260), (1, 256, 50, 150), (2, 128, 26, 76), (4, 56, 12, 36))


class DetectorTask:
    """A batch holds `count` pictures of each mosaic, and four times `count` of scenes.

    Each picture's faces are (most, 5): x, y and size in pixels, roll, and whether it is exact.
    """

    def __init__(self, renderer: Renderer, scenes: Sequence[Scene], count: int) -> None:
        self._renderer, self._count = renderer, count
        pictures, faces = pack_scenes(scenes)
        device = renderer.device
        self._scenes = Bank(pictures, device)
        self._faces = torch.from_numpy(faces).float().to(device)
        self._indices = torch.arange(len(pictures), device=device)

    def losses(self, network: nn.Module) -> dict[str, Tensor]:
        with torch.no_grad():
            pictures, faces = self.batch()
        levels = [
            _level_losses(grid.float(), faces, stride, sizes)
            for grid, stride, sizes in zip(predict(network, pictures), STRIDES, _SIZES, strict=True)
        ]
        score, place, roll, positives = torch.stack(levels).sum(0)
        positives = positives.clamp(min=1)
        return {"score": score / positives, "place": place / positives, "roll": roll / positives}

    def batch(self) -> tuple[Tensor, Tensor]:
        parts = [self._scene_crops(), *(self._mosaic(*mosaic) for mosaic in _MOSAICS)]
        most = max(faces.shape[1] for _, faces in parts)
        padded = [functional.pad(faces, (0, 0, 0, most - faces.shape[1])) for _, faces in parts]
        return torch.cat([pictures for pictures, _ in parts]), torch.cat(padded)

    def _scene_crops(self) -> tuple[Tensor, Tensor]:
        dice = Dice(4 * self._count, self._renderer.device)
        indices = dice.pick(self._indices)
        faces = self._faces[indices]
        half = dice.log_uniform(0.6, 2.3, 1) * (_SIDE / SCENE_SIDE)
        around = faces[:, :1, :2] * dice.chance(0.6, 1, 1)
        views = Views(around + dice.uniform(-0.4, 0.4, 1, 2), half, _rolls(dice))
        places = views.places(_SIDE)
        pictures = (
            photograph(sample(self._scenes.fetch(indices, SCENE_SIDE), places), coarsest=2) * 255
        )
        x, y = ((views.into(faces[..., :2])[:, 0] + 1) * (_SIDE / 2)).unbind(2)
        size, roll = faces[..., 2] / half * (_SIDE / 2), faces[..., 3] - views.roll
        flip = dice.chance(0.5, 1)
        x, roll = torch.where(flip, _SIDE - x, x), torch.where(flip, -roll, roll)
        pictures = torch.where(flip[..., None, None], pictures.flip(3), pictures)
        return pictures, torch.stack([x, y, size, roll, faces[..., 4]], 2)

    def _mosaic(self, across: int, detail: int, least: int, most: int) -> tuple[Tensor, Tensor]:
        renderer, side = self._renderer, _SIDE // across
        dice = Dice(self._count * across**2, renderer.device)
        is_face = dice.chance(0.85 if across == 1 else 0.6)
        indices = torch.where(is_face, dice.pick(renderer.faces), dice.pick(renderer.empties))
        half = side / 2 / dice.log_uniform(least, most, 1)
        slack = (half - 0.35).clamp(min=0.12)[..., None]
        views = Views(dice.uniform(-0.7, 0.7, 1, 2) * slack, half, _rolls(dice))
        pictures = renderer.render(indices, views, side, detail, backdrop=True).pictures
        pictures = torch.unflatten(pictures, 0, (-1, across, across)).permute(0, 3, 1, 4, 2, 5)
        centres = views.into(torch.zeros_like(views.centre)).view(-1, across**2, 2) * (side / 2)
        centres = centres + (pixel_centres(across, dice.device).view(-1, 2) + 1) * (_SIDE / 2)
        rest = torch.cat([is_face[:, None] * side / 2 / half, -views.roll, half > 0], 1)
        faces = torch.cat([centres, rest.view(-1, across**2, 3)], 2)
        return pictures.reshape(-1, 3, _SIDE, _SIDE), faces


def _rolls(dice: Dice) -> Tensor:
    """Mostly near upright; a quarter at any angle."""
    return dice.normal(0.2, 1) + dice.chance(0.25, 1) * dice.uniform(-math.pi, math.pi, 1)


def _level_losses(grid: Tensor, faces: Tensor, stride: int, sizes: tuple[int, int]) -> Tensor:
    """Summed score, place and roll losses of one grid, and its number of positive cells."""
    predicted = grid.flatten(2).transpose(1, 2)
    with torch.no_grad():
        cells = (pixel_centres(_SIDE // stride, grid.device).view(-1, 2) + 1) * (_SIDE / 2)
        size = faces[:, None, :, 2]
        apart = (faces[:, None, :, :2] - cells[:, None]).norm(dim=3)
        reach = (apart / (0.22 * size).clamp(min=0.75 * stride)).masked_fill(size == 0, 1e4)
        reach, nearest = reach.min(2)
        face = faces.gather(1, nearest[..., None].expand(-1, -1, 5))
        size, roll, exact = face[..., 2].clamp(min=1), face[..., 3], face[..., 4]
        in_frame = ((face[..., :2] > 0) & (face[..., :2] < _SIDE)).all(2)
        positive = (reach < 1) & (size >= sizes[0]) & (size <= sizes[1]) & in_frame
        # A near miss in place or in size is neither right nor wrong.
        counted = positive | (reach > 1.5) | (size > sizes[1] * 1.4)
        counted |= (size < sizes[0] / 1.4) & (stride > STRIDES[0])
    logit, target = predicted[..., 0], positive.float()
    entropy = functional.binary_cross_entropy_with_logits(logit, target, reduction="none")
    score = entropy * (logit.sigmoid() - target).abs() * counted
    shift = (predicted[..., 1:3] * stride + cells - face[..., :2]).abs().sum(2) / size
    zoom = (predicted[..., 3] - (size / (NOMINAL * stride)).log()).abs()
    tilt = (predicted[..., 4] - roll.cos()).abs() + (predicted[..., 5] - roll.sin()).abs()
    place = (3 * shift + 2 * zoom) * target * (0.2 + 0.8 * exact)
    return torch.stack([2 * score.sum(), place.sum(), (tilt * target * exact).sum(), target.sum()])

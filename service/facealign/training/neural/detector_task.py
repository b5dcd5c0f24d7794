"""What the detector network is trained to do."""

import cmath
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from facealign.arrays import Pixels
from facealign.detection.grid import NOMINAL, STRIDES
from facealign.photos.light import log_light
from facealign.shape.frame import FaceFrame
from facealign.training.neural import heaps
from facealign.training.neural.camera import photograph
from facealign.training.neural.device import predict
from facealign.training.neural.examples import Example, Scene, axis, centre
from facealign.training.neural.render import (
    BACKDROP_SIDE,
    HEAD_MASKS,
    Pool,
    Renderer,
    Staging,
    log_uniform,
)
from facealign.training.neural.window import Window

SMALLEST, LARGEST = 9, 250
"""The faces that it learns, in pixels."""
_SIDE = BACKDROP_SIDE
# The face sizes that each grid answers for. Neighbours overlap.
_SIZES = ((7, 34), (28, 76), (62, 400))
# A mosaic's pieces have sides up to one of these, by these weights.
_PIECES = {256: 2.5, 200: 2.5, 130: 3.5, 84: 1.5}
# This share of the single faces are of the least size, which is hardest with no crowd around.
_TINY_SHARE = 0.3
# The shares of the scenes' pieces that show a face, a lookalike and a drawn heap.
_FACE_SHARE, _LOOKALIKE_SHARE, _HEAP_SHARE = 0.6, 0.25, 0.06
_MOST_FACES = 32
# A smaller face weighs more: it fills fewer cells and looks less sure, yet the search promises it.
_FULL_SIZE = 22
_NO_POINTS = np.zeros(0, complex)

Face = tuple[complex, complex, bool]
"""A frame's centre and axis, and whether they are exact."""


class Batch(NamedTuple):
    pictures: Tensor
    faces: Tensor
    """(n, _MOST_FACES, 5) x, y and size in pixels, roll, and whether exact. Size 0 is padding."""
    known: Tensor
    """(n, _SIDE / 8, _SIDE / 8) False where there may be a face that has no label."""


@dataclass(frozen=True)
class DetectorTask:
    """Each picture is a mosaic of faces and of scenes' parts, at every size and roll."""

    renderer: Renderer
    scenes: Sequence[Scene]
    scene_faces: Pool[tuple[Scene, FaceFrame]]
    unplaced: Pool[Example]
    count: int
    lookalikes: Sequence[tuple[Scene, FaceFrame]] = ()
    """What it has taken for a face."""

    def batch(self, random: Random) -> Batch:
        pictures = np.empty((self.count, _SIDE, _SIDE, 3), np.uint8)
        known = np.ones((self.count, _SIDE // 8, _SIDE // 8), bool)
        line = np.arange(4, _SIDE, 8)
        cells = line + 1j * line[:, None]
        packed = np.zeros((self.count, _MOST_FACES, 5), np.float32)
        for picture, mask, table in zip(pictures, known, packed, strict=True):
            rows = []
            longest = random.choices(list(_PIECES), list(_PIECES.values()))[0]
            for left, top, width, height in _pieces(random, 0, 0, _SIDE, _SIDE, longest):
                of_scene = random.random() < 0.5
                piece = self._of_scene if of_scene else self._of_face
                staging, window, faces = piece(random, width, height)
                if staging.outline is not None or random.random() < 0.8:
                    staging.backdrop = self._backdrop(random, width, height)
                pixels = photograph(staging.draw(window), random, 1.6, random)
                picture[top : top + height, left : left + width] = pixels
                corner = complex(left, top) + (0.5 + 0.5j)
                if not of_scene and staging.outline is None:
                    span = np.s_[top // 8 : (top + height) // 8, left // 8 : (left + width) // 8]
                    mask[span] = abs((cells[span] - corner) * window.step + window.origin) < 1
                for middle, side, exact in faces:
                    place = (middle - window.origin) / window.step
                    size, roll = cmath.polar(side / window.step)
                    beyond = max(-place.real, -place.imag, place.real - width, place.imag - height)
                    if beyond < 0.3 * size:
                        place += corner
                        rows.append((place.real, place.imag, size, roll, exact - 2 * (beyond > 0)))
            log_light(picture)
            # Where some faces are left out, no cell is known to be background.
            mask &= len(rows) <= _MOST_FACES
            table[: len(rows)] = np.reshape(rows, (-1, 5))[:_MOST_FACES]
        return Batch(*map(torch.from_numpy, (pictures, packed, known)))

    def losses(self, network: nn.Module, batch: Batch) -> dict[str, Tensor]:
        grids = predict(network, batch.pictures)
        levels = [
            _level_losses(grid, batch, stride, sizes)
            for grid, stride, sizes in zip(grids, STRIDES, _SIZES, strict=True)
        ]
        score, place, roll, positives = torch.stack(levels).sum(0)
        positives = positives.clamp(min=1)
        return {"score": score / positives, "place": place / positives, "roll": roll / positives}

    def _backdrop(self, random: Random, width: int, height: int) -> Pixels:
        """Some are far more vivid than a face, or have its colour."""
        backdrop = random.choice(self.renderer.backdrops)[:height, :width]
        if random.random() < 0.5:
            return backdrop
        gains = [random.uniform(0.6, 1.8), random.uniform(0.3, 1.3), random.uniform(0.1, 1.3)]
        return np.asarray(cv2.transform(backdrop, np.diag(gains)), np.uint8)

    def _of_face(
        self, random: Random, width: int, height: int
    ) -> tuple[Staging, Window, list[Face]]:
        renderer, kind, shorter = self.renderer, random.random(), min(width, height)
        if kind < 0.1:
            example = renderer.blanks.draw(random)
        elif kind < 0.18 and self.unplaced.items:
            example = self.unplaced.draw(random)
        else:
            example = renderer.faces.draw(random)
        staging = renderer.stage(random, example, bend=False, cover=0.9, cut=0.18)
        least = shorter / 3.5
        if kind > 0.65:
            # A head alone, as on a poster: a small one must not be known only by its shoulders.
            staging.outline, least = random.choice(HEAD_MASKS), shorter / 9
        size = log_uniform(random, max(SMALLEST - 1, least), max(SMALLEST, 3.5 * least))
        if random.random() < _TINY_SHARE:
            size = log_uniform(random, SMALLEST - 1, 1.6 * SMALLEST)
        step = cmath.rect(
            1 / size, _roll(random, 0.42) - example.frame.roll * (-1) ** staging.mirrored
        )
        x, y = (random.uniform(-1, 1) * (side / 2 - 0.33 * size) for side in (width, height))
        faces: list[Face] = [(0j, 1, example.points is not None)] if kind >= 0.1 else []
        if staging.neighbour:
            faces.append((*staging.neighbour, True))
        return staging, Window(complex(x, y) * step, step, width, height), faces

    def _of_scene(
        self, random: Random, width: int, height: int
    ) -> tuple[Staging, Window, list[Face]]:
        scene, mirrored = random.choice(self.scenes), random.random() < 0.5
        kind, zoom = random.random(), log_uniform(random, 0.45, 1.8)
        face = None
        if self.scene_faces.items and kind < _FACE_SHARE:
            scene, face = self.scene_faces.draw(random)
        elif self.lookalikes and kind > 1 - _LOOKALIKE_SHARE:
            scene, face = random.choice(self.lookalikes)
        elif 0 < kind - _FACE_SHARE < _HEAP_SHARE:
            scene = heaps.heap(random.randrange(heaps.COUNT))
        photo = scene.photo
        middle = complex(random.uniform(0, photo.width), random.uniform(0, photo.height))
        if face:
            largest = max(min(0.7 * min(width, height), 2.5 * face.size), SMALLEST + 1)
            filling = face.size * min(width, height) / max(photo.width, photo.height)
            zoom = log_uniform(random, max(SMALLEST - 1, filling), largest) / face.size
            reach = 0.35 * min(width, height) / zoom
            middle = centre(face) + reach * complex(random.uniform(-1, 1), random.uniform(-1, 1))
        faces = [
            (centre(frame) - middle, axis(frame), exact)
            for frame, exact in zip(scene.frames, scene.exact, strict=True)
        ]
        if mirrored:
            faces = [(-place.conjugate(), side.conjugate(), exact) for place, side, exact in faces]
        example = Example(photo, FaceFrame(middle.real, middle.imag, 1))
        window = Window(0, cmath.rect(1 / zoom, _roll(random, 0.24)), width, height)
        return Staging(example, _NO_POINTS, mirrored), window, faces


def _pieces(
    random: Random, left: int, top: int, width: int, height: int, longest: int
) -> Iterator[tuple[int, int, int, int]]:
    """Cut a rectangle at random multiples of 8 until no side is over `longest`."""
    if max(width, height) <= longest:
        yield left, top, width, height
        return
    cut = round(max(width, height) * random.uniform(0.36, 0.64) / 8) * 8
    if width > height:
        yield from _pieces(random, left, top, cut, height, longest)
        yield from _pieces(random, left + cut, top, width - cut, height, longest)
    else:
        yield from _pieces(random, left, top, width, cut, longest)
        yield from _pieces(random, left, top + cut, width, height - cut, longest)


def _roll(random: Random, turned: float) -> float:
    """The share `turned` are on a side, upside down, or at any angle."""
    kind = random.random()
    if kind < turned / 2:
        return random.uniform(-math.pi, math.pi)
    return random.gauss(0, 0.12) + (kind < turned) * random.randrange(1, 4) * math.pi / 2


def _level_losses(grid: Tensor, batch: Batch, stride: int, sizes: tuple[int, int]) -> Tensor:
    """Summed score, place and roll losses of one grid, and its number of positive cells."""
    predicted, faces = grid.flatten(1, 2), batch.faces
    with torch.no_grad():
        line = torch.arange(stride / 2, _SIDE, stride, device=grid.device)
        cells = torch.cartesian_prod(line, line).flip(1)
        size = faces[:, None, :, 2]
        # A face that is far too large or small for this grid is background to it.
        absent = (size > sizes[1] * 1.4) | (size < (sizes[0] / 1.4 if stride > STRIDES[0] else 1))
        apart = torch.cdist(cells.expand(len(faces), -1, -1), faces[..., :2].contiguous())
        reach = (apart / (0.22 * size).clamp(min=0.75 * stride)).masked_fill(absent, 1e4)
        reach, nearest = reach.min(2)
        face = faces.gather(1, nearest[..., None].expand(-1, -1, 5))
        size, roll, exact = face[..., 2].clamp(min=1), face[..., 3], face[..., 4]
        # `exact` is negative for a face whose centre lies beyond its piece.
        positive = (reach < 1) & (size >= sizes[0]) & (size <= sizes[1]) & (exact >= 0)
        known = batch.known[:, stride // 16 :: stride // 8, stride // 16 :: stride // 8].flatten(1)
        # A near miss in place or in size is neither right nor wrong.
        counted = positive | ((reach > 1.5) & known)
    logit, target = predicted[..., 0], positive.float()
    entropy = functional.binary_cross_entropy_with_logits(logit, target, reduction="none")
    weight = torch.where(positive, (_FULL_SIZE / size).square().clamp(1, 5), counted)
    score = entropy * (logit.sigmoid() - target).abs() * weight
    shift = (predicted[..., 1:3] * stride + cells - face[..., :2]).abs().sum(2) / size
    zoom = (predicted[..., 3] - (size / (NOMINAL * stride)).log()).abs()
    tilt = (predicted[..., 4] - roll.cos()).abs() + (predicted[..., 5] - roll.sin()).abs()
    # A near miss may vote too, so it must know the frame. A large face's frame is used as it is,
    # where a small one's is nearly always cut again.
    trust = (0.4 * (reach < 1.5) + 0.6 * target) * (0.2 + 0.8 * exact) * (exact >= 0)
    place = (3 * shift + 2.5 * zoom) * trust * (stride / 16) ** 0.5
    return torch.stack([2.5 * score.sum(), place.sum(), 0.5 * (tilt * trust).sum(), target.sum()])

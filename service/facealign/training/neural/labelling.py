"""Has a network label faces, with more care than serving has time for."""

import math
from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from facealign.arrays import Floats
from facealign.photos.crop import cut
from facealign.photos.light import standardised
from facealign.shape import scheme
from facealign.shape.frame import FaceFrame, transform
from facealign.shape.plane import as_points
from facealign.training.neural.device import predict
from facealign.training.neural.examples import Example, centre, to_plane
from facealign.training.neural.networks import ERROR_UNIT, MARGIN, NO_FACE, SIDE, YAW_UNIT, Peaks

_BATCH = 32
# The zoom, roll and mirroring of the views that are averaged.
_VIEWS = ((0.95, 0.08, False), (1.0, 0.08, True), (1.05, -0.08, False), (1.1, -0.08, True))
# In sides of the frame: the most that the views may differ, and a sigma that is fully trusted.
_MOST_VIEW_SPREAD, _TRUSTED_SIGMA = 0.025, 0.02
_LEAST_SIZE, _LEAST_SCORE = 22, 0.6
_YAW_TRUST = 0.5
# How often a model-labelled face is drawn, beside a labelled one, and one that a teacher labelled.
_SHARE, _TEACHERS_SHARE = 0.4, 1.0
# In sides of the frame: a teacher whose points are further from a label's has taken another face.
_SAME_FACE = 0.06


class Skill(IntEnum):
    """What a network's labels are good for."""

    PUPIL = 0
    """Points, on faces that have none."""
    TRAINED = 1
    """Flags and yaw too."""
    TEACHER = 2
    """Also a second opinion on labelled points and flags."""


class ModelLabels(NamedTuple):
    points: Floats
    """(n, 68, 2) In photo pixels."""
    sigma: Floats
    """(n, 68) In sides of the frame."""
    hidden: Floats
    """(n, 68)"""
    yaw: Floats
    classes: Floats
    """(n, 5) The probabilities of `Peaks.classes`."""
    view_spread: Floats
    """(n,) How far the points differ between the views, in sides of the frame."""


def label(network: nn.Module, faces: Sequence[Example], zooms: Sequence[float]) -> ModelLabels:
    """Settle on the face near each frame, tried at several `zooms`, and average views of it."""
    starts = [[replace(f.frame, size=f.frame.size * zoom) for f in faces] for zoom in zooms]
    tries = [_reframed(frames, _look(network, faces, frames)) for frames in starts]
    seen = [_look(network, faces, frames) for frames in tries]
    doubts = [look.sigma.mean(1) / (look.classes[:, 0] + 0.05) for look in seen]
    settled = [_reframed(frames, look) for frames, look in zip(tries, seen, strict=True)]
    frames = [settled[best][i] for i, best in enumerate(np.argmin(doubts, 0).tolist())]
    views = [
        _look(
            network,
            faces,
            [replace(frame, size=frame.size * zoom, roll=frame.roll + roll) for frame in frames],
            mirror=mirror,
        )
        for zoom, roll, mirror in _VIEWS
    ]
    mean = ModelLabels(*(np.mean(values, 0) for values in zip(*views, strict=True)))
    spread = np.mean([np.linalg.norm(view.points - mean.points, axis=2) for view in views], (0, 2))
    return mean._replace(view_spread=spread / [frame.size for frame in frames])


def taught(
    faces: Sequence[Example], labels: ModelLabels, skill: Skill, *, boxed: bool
) -> list[Example | None]:
    """Each face with the network's points, or None where they cannot be trusted.

    A `boxed` face's frame came from a box, which the points must agree with.
    """
    answers: list[Example | None] = []
    faces = with_flags(faces, labels) if skill > Skill.PUPIL else faces
    full_share = _TEACHERS_SHARE if skill is Skill.TEACHER else _SHARE
    for face, points, sigma, _, _, classes, spread in zip(faces, *labels, strict=True):
        placed = face.with_points(points)
        frame, guess = placed.frame, face.frame
        apart = abs(centre(frame) - centre(guess)) / guess.size
        agrees = apart < 0.35 and 0.65 < frame.size / guess.size < 1.5 if boxed else apart < 0.7
        if agrees and classes[0] > _LEAST_SCORE and spread < _MOST_VIEW_SPREAD:
            trust = _trust(sigma)
            share = full_share * min(frame.size / 60, 1) if frame.size >= _LEAST_SIZE else 0
            answers.append(replace(placed, trust=trust, share=1 if face.yaw_trust == 1 else share))
        else:
            answers.append(None)
    return answers


def with_flags(faces: Sequence[Example], labels: ModelLabels) -> list[Example]:
    """Each face with the network's cover and yaw, where it has none of its own."""
    return [
        replace(
            face,
            hidden=hidden if face.hidden is None else face.hidden,
            yaw=face.yaw if face.yaw_trust == 1 else yaw,
            yaw_trust=max(face.yaw_trust, _YAW_TRUST),
        )
        for face, hidden, yaw in zip(faces, labels.hidden, labels.yaw.tolist(), strict=True)
    ]


def corrected(faces: Sequence[Example], labels: ModelLabels) -> list[Example]:
    """Each face's points and flags, half way to the network's. Missing points are the network's.

    A network that has seen every label errs less at random than each of them does.
    """
    answers = []
    rows = zip(faces, as_points(labels.points), labels.sigma, labels.hidden, strict=True)
    for face, points, sigma, hidden in rows:
        if np.nanmean(face.errors(points)) < _SAME_FACE:
            own, kept = np.asarray(face.points), face.trust / 2
            moved = kept * own + (1 - kept) * to_plane(face.frame, points)
            trust = np.maximum(face.trust, _trust(sigma))
            flags = hidden if face.hidden is None else (face.hidden + hidden) / 2
            answers.append(replace(face, points=moved, trust=trust, hidden=flags))
        else:
            answers.append(face)
    return answers


def _trust(sigma: Floats) -> Floats:
    return np.asarray(np.minimum(_TRUSTED_SIGMA / sigma, 1) * 0.8)


def _reframed(frames: Sequence[FaceFrame], seen: ModelLabels) -> list[FaceFrame]:
    quarters = seen.classes[:, :NO_FACE].argmax(1).tolist()
    return [
        replace(frame, roll=frame.roll + turns * math.pi / 2) if turns else FaceFrame.around(points)
        for frame, turns, points in zip(frames, quarters, seen.points, strict=True)
    ]


@torch.no_grad()
def _look(
    network: nn.Module,
    faces: Sequence[Example],
    frames: Sequence[FaceFrame],
    *,
    mirror: bool = False,
) -> ModelLabels:
    maps = [frame.crop_to_photo(SIDE, MARGIN) for frame in frames]
    batches = []
    for start in range(0, len(maps), _BATCH):
        pairs = zip(faces[start : start + _BATCH], maps[start : start + _BATCH], strict=True)
        crops = np.stack([standardised(cut(f.photo, m, SIDE, SIDE)) for f, m in pairs])
        pixels = torch.from_numpy(crops)
        seen: Peaks = predict(network, pixels.flip(2) if mirror else pixels)
        sigma = seen.factors[..., :2].exp().norm(dim=2) * (ERROR_UNIT * MARGIN / 2)
        batches.append(
            (
                seen.points,
                sigma,
                seen.hidden.sigmoid(),
                seen.yaw * YAW_UNIT,
                seen.classes.softmax(1),
            )
        )
    points, sigmas, hidden, yaw, classes = (
        torch.cat(values).double().cpu().numpy() for values in zip(*batches, strict=True)
    )
    if mirror:
        points, yaw = points[:, scheme.MIRROR] * (-1, 1), -yaw
        sigmas, hidden = sigmas[:, scheme.MIRROR], hidden[:, scheme.MIRROR]
    in_crops = (points + 1) * (SIDE / 2) - 0.5
    points = np.stack([transform(*pair) for pair in zip(maps, in_crops, strict=True)])
    return ModelLabels(points, sigmas, hidden, yaw, classes, np.zeros(len(points)))

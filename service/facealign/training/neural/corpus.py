"""The examples that the networks learn from, and what a network's labels add to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import nn

from facealign.arrays import Floats
from facealign.errors import BadParameter
from facealign.shape import scheme
from facealign.shape.frame import FaceFrame
from facealign.shape.plane import as_points
from facealign.training.neural import conventions, labelling
from facealign.training.neural.conventions import Convention
from facealign.training.neural.examples import Example, Scene, backgrounds, is_near, is_touching
from facealign.training.neural.labelling import ModelLabels, Skill
from facealign.training.neural.occlusion import Occluder
from facealign.training.neural.render import Pool, Renderer, dark_share
from facealign.training.neural.shapes import with_yaws
from facealign.training.neural.sources import Sources
from facealign.training.neural.sprites import draw_sprites

_MOST_BACKGROUNDS, _BACKGROUNDS_A_SCENE = 20_000, 15
_LEAST_UNPLACED_SIZE, _FULL_UNPLACED_SIZE, _SHARP_SIZE = 14, 26, 20
# A face that the network could not place is one that it would refuse, so it counts more.
_UNPLACEABLE_SHARE = 5
# An unlabelled photo's face is sought at these sizes, about the guess.
_UNLABELLED_ZOOMS = 0.75, 1.1, 1.5
# Real cover in the middle of a face is rare, so a face with this many such points counts more.
_RARE_COVER_POINTS, _RARE_COVER_SHARE = 10, 2.0
# So are turned heads and wide mouths. A share grows between these yaws, and lip gaps in frames.
_TURNED_YAWS, _TURNED_SHARE = (20, 45), 1.8
_WIDE_GAPS, _WIDE_SHARE = (0.12, 0.22), 2.5


@dataclass(frozen=True)
class Lessons:
    faces: Sequence[Example]
    """Each has points."""
    held_out: Sequence[Example]
    """Never learnt from, but in the same convention."""
    scenes: Sequence[Scene]
    skill: Skill | None = None
    """That of the network which added labels, if one did."""
    unplaceable: Sequence[Example] = ()
    """The unlabelled photos' faces that it could not place."""

    @property
    def boxed(self) -> list[Example]:
        """The scenes' faces whose frames are only guessed."""
        return [
            Example(scene.photo, frame)
            for scene in self.scenes
            for frame, exact in zip(scene.frames, scene.exact, strict=True)
            if not exact
        ]

    @cached_property
    def scene_faces(self) -> Pool[tuple[Scene, FaceFrame]]:
        """Each with its scene. A crowd's faces are much alike, and a tiny one is blurred."""
        pairs = [(scene, frame) for scene in self.scenes for frame in scene.frames]
        shares = (
            min(frame.size / _SHARP_SIZE, 1) ** 2
            * dark_share(Example(scene.photo, frame))
            / len(scene.frames) ** 0.5
            for scene, frame in pairs
        )
        return Pool(pairs, shares)

    @cached_property
    def unplaced(self) -> Pool[Example]:
        """Faces, the hardest and smallest too, to teach only that they are faces."""
        faces = [replace(face, share=_UNPLACEABLE_SHARE) for face in self.unplaceable] + [
            Example(scene.photo, frame, 1 if exact else _UNPLACEABLE_SHARE)
            for scene in self.scenes
            for frame, exact in zip(scene.frames, scene.exact, strict=True)
            if frame.size >= _LEAST_UNPLACED_SIZE
        ]
        shares = (
            face.share * min(face.frame.size / _FULL_UNPLACED_SIZE, 1) ** 2 * dark_share(face)
            for face in faces
        )
        return Pool(faces, shares)


class Labeller(NamedTuple):
    name: str
    """Its labels are kept under this name, so that a resumed run has the same ones."""
    network: Callable[[], nn.Module]
    skill: Skill


def kept(path: Path, work: Callable[[], dict[str, Floats]]) -> dict[str, Floats]:
    """The result of `work`, which an earlier run may have left in this .npz file."""
    if not path.exists():
        np.savez(path.with_stem("partial"), allow_pickle=False, **work())
        path.with_stem("partial").replace(path)
    with np.load(path) as arrays:
        return dict(arrays)


class Corpus:
    def __init__(self, sources: Sources, checkpoints: Path) -> None:
        self._sources, self._checkpoints = sources, checkpoints
        faces = with_yaws(list(map(conventions.under_moustache, sources.labelled())))
        self.labelled = Lessons(faces, sources.labelled(validation=True), sources.whole_scenes())
        rng, scenes = np.random.default_rng(0), self.labelled.scenes
        self._occluder = Occluder(draw_sprites(0), sources.cutouts())
        count = min(_MOST_BACKGROUNDS, 300 + _BACKGROUNDS_A_SCENE * len(scenes))
        self._empties = backgrounds(scenes, count, rng, is_near)
        self._blanks = backgrounds(scenes, count, rng, is_touching)
        if not (self._empties and self._blanks):
            raise BadParameter("The photos show nothing but faces. Add some with --no-face.")

    def renderer(self, lessons: Lessons, lookalikes: Sequence[Example] = ()) -> Renderer:
        return Renderer(lessons.faces, [*self._empties, *lookalikes], self._blanks, self._occluder)

    def in_one_convention(self, labeller: Labeller) -> Lessons:
        """The labelled faces, each folder's moved by how it differs from the first folder's."""
        folders = self._sources.folders
        groups = _in_groups(self.labelled.faces, [len(folder.fitted) for folder in folders])
        held_out = _in_groups(self.labelled.held_out, [len(folder.checked) for folder in folders])
        samples = [conventions.comparable(group, groups[0]) for group in groups]
        measured = {
            i: Convention.measured(some, self._labels(labeller, f"convention{i}", some).points)
            for i, some in enumerate(samples)
            if min(len(some), len(samples[0])) >= conventions.LEAST_FACES
        }
        for i, convention in measured.items():
            for side in (groups, held_out):
                side[i] = [convention.converted(face, measured[0]) for face in side[i]]
        return replace(self.labelled, faces=[*chain(*groups)], held_out=[*chain(*held_out)])

    def taught(self, labelled: Lessons, labeller: Labeller) -> Lessons:
        """`labelled`, and the faces of the scenes and unlabelled photos that `labeller` places."""
        faces, scenes, found = labelled.faces, labelled.scenes, []
        if unlabelled := self._unlabelled:
            answers = self._labels(labeller, "unlabelled", unlabelled, _UNLABELLED_ZOOMS)
            found += labelling.taught(unlabelled, answers, labeller.skill, boxed=False)
        unplaceable = [face for face, placed in zip(unlabelled, found, strict=True) if not placed]
        if boxed := labelled.boxed:
            answers = self._labels(labeller, "scenes", boxed)
            placed = labelling.taught(boxed, answers, labeller.skill, boxed=True)
            found, scenes = found + placed, _with_exact_frames(scenes, placed)
        if labeller.skill > Skill.PUPIL:
            answers = self._labels(labeller, "labelled", faces)
            faces = labelling.with_flags(faces, answers)
            if labeller.skill is Skill.TEACHER:
                faces = labelling.corrected(faces, answers)
        faces = with_yaws([*faces, *(face for face in found if face and face.share)])
        faces = [_favouring_rare(conventions.under_moustache(face)) for face in faces]
        return Lessons(faces, labelled.held_out, scenes, labeller.skill, unplaceable)

    def error(self, held_out: Sequence[Example], labeller: Labeller) -> float:
        """The median of the faces' mean errors, in sides of the frame."""
        points = as_points(self._labels(labeller, "held_out", held_out).points)
        errors = list(map(Example.errors, held_out, points, strict=True))
        return float(np.median(np.nanmean(errors, axis=1)))

    @cached_property
    def _unlabelled(self) -> list[Example]:
        return self._sources.unlabelled_faces()

    def _labels(
        self, labeller: Labeller, part: str, faces: Sequence[Example], zooms: Sequence[float] = (1,)
    ) -> ModelLabels:
        path = self._checkpoints / f"{labeller.name}_{part}.npz"
        return ModelLabels(
            **kept(path, lambda: labelling.label(labeller.network(), faces, zooms)._asdict())
        )


def _in_groups(faces: Sequence[Example], counts: Sequence[int]) -> list[list[Example]]:
    remaining = iter(faces)
    return [list(islice(remaining, count)) for count in counts]


def _with_exact_frames(scenes: Sequence[Scene], placed: Sequence[Example | None]) -> list[Scene]:
    """`placed` has an answer for each inexact frame, in order."""
    answers, better = iter(placed), []
    for scene in scenes:
        frames, exact = list(scene.frames), list(scene.exact)
        for i in range(len(frames)):
            if not exact[i] and (face := next(answers)):
                frames[i], exact[i] = face.frame, True
        better.append(Scene(scene.photo, frames, exact))
    return better


def _favouring_rare(face: Example) -> Example:
    inner = slice(scheme.REGIONS["nose"].start, None)
    covered = 0 if face.hidden is None or abs(face.yaw) > 40 else face.hidden[inner].sum()
    upper, lower = np.asarray(face.points)[scheme.LIP_GAPS[1]]
    factors = (
        dark_share(face),
        _RARE_COVER_SHARE if covered >= _RARE_COVER_POINTS else 1,
        np.interp(abs(face.yaw), _TURNED_YAWS, (1, _TURNED_SHARE)),
        np.interp(abs(lower - upper), _WIDE_GAPS, (1, _WIDE_SHARE)),
    )
    return replace(face, share=face.share * float(np.prod(factors)))

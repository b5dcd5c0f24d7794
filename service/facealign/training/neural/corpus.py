"""The examples that the networks learn from, and what the teachers add to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import numpy as np
import torch
from torch import nn

from facealign.arrays import Floats
from facealign.errors import BadParameter
from facealign.shape import scheme
from facealign.training.neural import conventions, cover_teacher, point_teacher
from facealign.training.neural.examples import Example, Scene, backgrounds, is_near, is_touching
from facealign.training.neural.occlusion import Occluder
from facealign.training.neural.point_teacher import ModelLabels
from facealign.training.neural.render import Pool, Renderer, dark_share
from facealign.training.neural.shapes import with_yaws
from facealign.training.neural.sources import Sources
from facealign.training.neural.sprites import draw_sprites

_MOST_BACKGROUNDS, _BACKGROUNDS_A_SCENE = 20_000, 15
_LEAST_UNPLACED_SIZE, _FULL_UNPLACED_SIZE = 14, 26
# A face that the network could not place is one that it would refuse, so it counts more.
_UNPLACEABLE_SHARE = 5
# An unlabelled photo's face is sought at these sizes, about the guess.
_UNLABELLED_ZOOMS = 0.75, 1.1, 1.5
# Real cover in the middle of a face is rare, so a face with this many such points counts more.
_RARE_COVER_POINTS, _RARE_COVER_SHARE = 10, 2.0


@dataclass(frozen=True)
class Lessons:
    faces: Sequence[Example]
    """Each has points."""
    scenes: Sequence[Scene]

    @cached_property
    def unplaced(self) -> Pool:
        """The scenes' faces, the hardest and smallest too, to teach only that they are faces."""
        faces = []
        for scene in self.scenes:
            for frame, exact in zip(scene.frames, scene.exact, strict=True):
                if frame.size >= _LEAST_UNPLACED_SIZE:
                    face = Example(scene.photo, frame)
                    hardness = 1 if exact else _UNPLACEABLE_SHARE
                    share = min(frame.size / _FULL_UNPLACED_SIZE, 1) ** 2 * dark_share(face)
                    faces.append(replace(face, share=share * hardness))
        return Pool(faces)


def kept(path: Path, work: Callable[[], dict[str, Floats]]) -> dict[str, Floats]:
    """The result of `work`, which an earlier run may have left in this .npz file."""
    if not path.exists():
        np.savez(path.with_stem("partial"), allow_pickle=False, **work())
        path.with_stem("partial").replace(path)
    with np.load(path) as arrays:
        return dict(arrays)


class Corpus:
    def __init__(self, sources: Sources, teacher: str | None, checkpoints: Path) -> None:
        """`teacher` names the backbone of the cover teacher."""
        self._sources, self._checkpoints = sources, checkpoints
        self.labelled = Lessons(with_yaws(sources.labelled()), sources.whole_scenes())
        flagged = sum(face.hidden is not None for face in self.labelled.faces)
        if teacher and flagged < cover_teacher.LEAST_FLAGGED_FACES:
            raise BadParameter(
                f"The teacher learns from faces with .occ flags. There are {flagged}; "
                f"it needs {cover_teacher.LEAST_FLAGGED_FACES}."
            )
        self._backbone = cover_teacher.Backbone(teacher) if teacher else None
        rng, scenes = np.random.default_rng(0), self.labelled.scenes
        self._occluder = Occluder(draw_sprites(rng), sources.cutouts())
        count = min(_MOST_BACKGROUNDS, 300 + _BACKGROUNDS_A_SCENE * len(scenes))
        self._empties = backgrounds(scenes, count, rng, is_near)
        self._blanks = backgrounds(scenes, count, rng, is_touching)
        if not (self._empties and self._blanks):
            raise BadParameter("The photos show nothing but faces. Add some with --no-face.")

    def renderer(self, lessons: Lessons, lookalikes: Sequence[Example] = ()) -> Renderer:
        return Renderer(lessons.faces, [*self._empties, *lookalikes], self._blanks, self._occluder)

    def taught(
        self,
        name: str,
        network: Callable[[], nn.Module],
        *,
        flags: bool = False,
        one_convention: bool = False,
    ) -> Lessons:
        """With the labels that `network` and the cover teacher add, kept under `name`.

        With `flags`, the network is trusted on cover and yaw too, where nothing else says. With
        `one_convention`, all labels are moved to the first folder's.
        """
        faces, scenes = list(self.labelled.faces), self.labelled.scenes
        boxed = [
            Example(scene.photo, frame)
            for scene in scenes
            for frame, exact in zip(scene.frames, scene.exact, strict=True)
            if not exact
        ]

        def labels(part: str, asked: Sequence[Example], zooms: Sequence[float]) -> ModelLabels:
            path = self._checkpoints / f"{name}_{part}.npz"
            work = point_teacher.label
            return ModelLabels(**kept(path, lambda: work(network(), asked, zooms)._asdict()))

        found: list[Example | None] = []
        if self._unlabelled:
            answers = labels("unlabelled", self._unlabelled, _UNLABELLED_ZOOMS)
            rough = list(map(Example.with_points, self._unlabelled, answers.points))
            pairs = zip(self._unlabelled, self._flagged("unlabelled", rough), strict=True)
            asked = [replace(face, hidden=flagged.hidden) for face, flagged in pairs]
            found += point_teacher.taught(asked, answers, boxed=False, flags=flags)
        if boxed:
            placed = point_teacher.taught(
                boxed, labels("scenes", boxed, [1]), boxed=True, flags=flags
            )
            found, scenes = found + placed, _with_exact_frames(scenes, placed)
        faces = self._flagged("labelled", faces)
        if flags:
            faces = point_teacher.with_flags(faces, labels("labelled", faces, [1]))
        added = [face for face in found if face and face.share]
        if one_convention:
            faces = self._in_one_convention(
                faces, added, lambda i, some: labels(f"folder{i}", some, [1])
            )
        else:
            faces += added
        return Lessons([_favouring_rare(face) for face in with_yaws(faces)], scenes)

    def _in_one_convention(
        self,
        labelled: Sequence[Example],
        added: Sequence[Example],
        labels: Callable[[int, Sequence[Example]], ModelLabels],
    ) -> list[Example]:
        remaining = iter(labelled)
        groups = [list(islice(remaining, len(folder.fitted))) for folder in self._sources.folders]
        if len(groups) == 1 or len(groups[0]) < conventions.LEAST_FACES:
            return [*labelled, *added]
        offsets = {}
        for i, group in enumerate(groups):
            if (
                len(some := group[:: len(group) // conventions.MOST_FACES + 1])
                >= conventions.LEAST_FACES
            ):
                offsets[i] = conventions.convention(some, labels(i, some).points)
        moved = (
            conventions.shifted(g, offsets[0] - offsets.get(i, offsets[0]))
            for i, g in enumerate(groups)
        )
        return [*chain(*moved), *conventions.shifted(added, offsets[0])]

    @cached_property
    def _unlabelled(self) -> list[Example]:
        return self._sources.unlabelled_faces()

    def _flagged(self, name: str, faces: list[Example]) -> list[Example]:
        """The faces, with the cover teacher's flags on those that had none."""
        if (backbone := self._backbone) is None:
            return faces
        asked = [face for face in faces if face.hidden is None]
        path = self._checkpoints / f"cover_{name}.npz"
        answers = kept(path, lambda: {"hidden": cover_teacher.flags(backbone, self._head, asked)})
        hidden = iter(answers["hidden"])
        return [replace(f, hidden=next(hidden)) if f.hidden is None else f for f in faces]

    @cached_property
    def _head(self) -> cover_teacher.CoverHead:
        backbone, path = self._backbone, self._checkpoints / "cover_head.pt"
        assert backbone is not None
        if not path.exists():
            flagged = [face for face in self.labelled.faces if face.hidden is not None]
            lessons = cover_teacher.lessons(flagged, self.renderer(self.labelled))
            features = torch.cat([*map(backbone.features, cover_teacher.in_batches(lessons))])
            torch.save(cover_teacher.fit_head(features, lessons).state_dict(), path)
        return cover_teacher.CoverHead.of(torch.load(path, weights_only=True))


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
    share, inner = face.share * dark_share(face), slice(scheme.REGIONS["nose"].start, None)
    covered = 0 if face.hidden is None or abs(face.yaw) > 40 else face.hidden[inner].sum()
    return replace(face, share=share * (_RARE_COVER_SHARE if covered >= _RARE_COVER_POINTS else 1))

"""The stages of training a neural model. Each keeps its result, so a second run resumes."""

import math
import shutil
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from facealign.arrays import Pixels
from facealign.detection import neural as detection
from facealign.detection import verifier
from facealign.detection.base import DetectorSettings
from facealign.errors import BadParameter
from facealign.landmarkers import neural as landmarks
from facealign.runtime import Network
from facealign.shape.pdm import ShapeModel
from facealign.store.manifest import StoredModel
from facealign.training.neural import calibration, going_on, lookalikes
from facealign.training.neural.corpus import Corpus, Labeller, Lessons
from facealign.training.neural.detector_task import DetectorTask
from facealign.training.neural.device import DEVICE
from facealign.training.neural.examples import Example, Scene
from facealign.training.neural.export import export
from facealign.training.neural.labelling import Skill
from facealign.training.neural.landmark_task import LandmarkTask
from facealign.training.neural.lookalikes import Candidate
from facealign.training.neural.loop import Schedule, Task, fit
from facealign.training.neural.networks import (
    DetectorNetwork,
    LandmarkNetwork,
    Served,
    VerifierNetwork,
)
from facealign.training.neural.rounding import rounded
from facealign.training.neural.sources import Sources
from facealign.training.neural.teacher import LEAST_FLAGGED_FACES, Teacher
from facealign.training.neural.verifier_task import VerifierTask
from facealign.training.neural.weights import (
    DETECTOR_WEIGHTS,
    LANDMARK_WEIGHTS,
    VERIFIER_WEIGHTS,
    load_weights,
    save_weights,
)
from facealign.training.release import Trained

# The shares of the landmark network's time at which it labels faces, and at which pairs begin.
_FIRST_LABELS, _SECOND_LABELS, _PAIRS = 0.14, 0.5, 0.85
# The shares of the detector's time after which its mistakes are sought.
_LOOKALIKES = 0.15, 0.45, 0.7
# The share of the detector's minutes that its verifier gets.
_VERIFIER_TIME = 0.25
_LANDMARK_RATE, _DETECTOR_RATE, _VERIFIER_RATE, _TEACHER_RATE = 3e-3, 4e-3, 1.2e-3, 1.3e-3
_LANDMARK_BATCH, _DETECTOR_BATCH, _VERIFIER_BATCH, _TEACHER_BATCH = 52, 14, 128, 9
# With fewer faces or seconds than these, a model that is trained on gets a lower learning rate.
_PLENTY_OF_FACES, _PLENTY_OF_SECONDS = 7000, 4 * 3600
# With fewer faces or held-out ones, it keeps its shape model or its calibration.
_FACES_FOR_SHAPES, _FACES_FOR_CALIBRATION = 3000, 200
# A lookalike is drawn this many times its score as often as a plain background.
_LOOKALIKE_SHARE, _BAD_MISTAKE = 6, 0.25
# One batch sets int8's ranges well enough for a trial. Rounding the kernels takes more.
_TRIAL_BATCHES, _ROUNDING_BATCHES = 1, 8
# A shorter run from nothing is a trial too, and more batches would about double its time.
_TRIAL_SECONDS = 60
_NO_GAIN = "Training placed the held-out faces no better, so the landmark network of {} is kept."


class _Files(NamedTuple):
    served: str
    weights: str


_FILES: dict[type[nn.Module], _Files] = {
    DetectorNetwork: _Files(detection.NETWORK_FILE, DETECTOR_WEIGHTS),
    VerifierNetwork: _Files(verifier.NETWORK_FILE, VERIFIER_WEIGHTS),
    LandmarkNetwork: _Files(landmarks.NETWORK_FILE, LANDMARK_WEIGHTS),
}


@dataclass(frozen=True)
class Budget:
    """Seconds of training for each network."""

    detector: float
    landmarks: float
    teacher: float


class Recipe:
    def __init__(
        self,
        sources: Sources,
        budget: Budget,
        checkpoints: Path,
        start: StoredModel | None = None,
        teacher: str | None = None,
    ) -> None:
        self._sources, self._budget, self._checkpoints = sources, budget, checkpoints
        self._start, self._teacher = start, teacher
        self._steps = {"detector": 0, "verifier": 0, "landmarks": 0}
        torch.manual_seed(0)
        flagged = sum(face.covered is not None for f in sources.folders for face in f.fitted)
        if teacher and flagged < LEAST_FLAGGED_FACES:
            raise BadParameter(
                f"The teacher learns from faces with .occ flags. There are {flagged}; "
                f"it needs {LEAST_FLAGGED_FACES}."
            )
        self._teacher_network = Teacher(teacher) if teacher else None
        self._corpus = Corpus(sources, checkpoints)

    def train(self, folder: Path) -> Trained:
        """Write a model's files into `folder`."""
        if self._start and not self._budget.detector:
            _keep(self._start, folder, *_FILES[DetectorNetwork], *_FILES[VerifierNetwork])
            lessons = self._train_landmarks(folder)
        else:
            self._train_detector(folder)
            lessons = self._train_landmarks(folder)
            self._train_verifier(folder, lessons)
        labelled = lessons.faces[: len(self._corpus.labelled.faces)]
        if self._start and len(labelled) < _FACES_FOR_SHAPES:
            _keep(self._start, folder, "shape.npz")
        else:
            whole = [face.photo_points for face in labelled if face.trust.all()]
            shapes = whole or [face.photo_points for face in labelled]
            ShapeModel.train(np.stack(shapes)).save(folder / "shape.npz")
        landmarker, search = self._calibrated(folder, lessons.held_out)
        settings = {
            "from": self._start and self._start.ref,
            "teacher": self._teacher,
            "teacher_labelled": lessons.skill is Skill.TEACHER,
            "folders": {f.path.name: f.weight for f in self._sources.folders},
            "labelled_faces": len(labelled),
            "model_labelled_faces": len(lessons.faces) - len(labelled),
            "scenes": len(lessons.scenes),
            "seconds": asdict(self._budget),
            "steps": self._steps,
        }
        return Trained(settings, calibration.ALIGNERS, asdict(landmarker), asdict(search))

    def _train_detector(self, folder: Path) -> None:
        lessons, network = self._first_lessons, self._begin(DetectorNetwork())
        renderer, checkpoint = self._corpus.renderer(lessons), self._checkpoints / "detector.pt"
        task = DetectorTask(
            renderer, lessons.scenes, lessons.scene_faces, lessons.unplaced, _DETECTOR_BATCH
        )
        schedule = self._schedule(self._budget.detector * (1 - _VERIFIER_TIME), _DETECTOR_RATE)
        for share in _LOOKALIKES:
            fit(network, task, schedule, checkpoint, share)
            export(network, _samples(task, _TRIAL_BATCHES), folder / detection.NETWORK_FILE)
            found = self._lookalikes(folder, lessons, share)
            mistakes = [(lessons.scenes[c.scene], c.frame) for c in found if c.score > _BAD_MISTAKE]
            task = replace(task, lookalikes=[*task.lookalikes, *mistakes])
        self._steps["detector"] = fit(network, task, schedule, checkpoint)
        self._write(network, task, folder)

    def _train_landmarks(self, folder: Path) -> Lessons:
        """The detector must be in `folder`: this network learns to refuse its mistakes."""
        lessons = self._first_lessons
        if not self._start:
            half_trained = cache(lambda: self._fit(self._task(self._first_lessons), _SECOND_LABELS))
            lessons = self._lessons(Labeller("second", half_trained, Skill.PUPIL))
        mistakes = self._mistakes(folder, lessons)
        self._fit(self._task(lessons, mistakes), _PAIRS)
        # Pairs of crops teach steadiness, but show half as many faces, so they come late.
        task = self._task(lessons, mistakes, views=2)
        network = self._fit(task, 1)
        if self._start:
            start, samples = self._begin(LandmarkNetwork()), _samples(task, _TRIAL_BATCHES)
            going_on.keep_as_sure(start, network, samples)
            path = folder / landmarks.NETWORK_FILE
            network = going_on.best_blend(start, network, samples, lessons.held_out, path)
            if network is start:
                _keep(self._start, folder, *_FILES[LandmarkNetwork])
                print(_NO_GAIN.format(self._start.ref), file=sys.stderr)
                return lessons
        self._write(network, task, folder)
        return lessons

    def _train_verifier(self, folder: Path, lessons: Lessons) -> None:
        """The other two networks must be in `folder`."""
        parent, faces = LandmarkNetwork(), self._corpus.labelled.faces
        load_weights(parent, folder / LANDMARK_WEIGHTS)
        network = self._begin(VerifierNetwork(parent))
        served = Network(folder / landmarks.NETWORK_FILE)
        judge = landmarks.NeuralLandmarker(served, calibration.UNFITTED_LANDMARKER)
        path = self._checkpoints / "lookalikes_beside_faces.npz"
        beside = lookalikes.beside_faces(self._detector(folder), judge, faces, path)
        mistakes = self._mistakes(folder, lessons) + _to_refuse(beside, faces)
        renderer = self._corpus.renderer(lessons, mistakes)
        task = VerifierTask(renderer, lessons.unplaced, _VERIFIER_BATCH)
        schedule = self._schedule(self._budget.detector * _VERIFIER_TIME, _VERIFIER_RATE)
        self._steps["verifier"] = fit(network, task, schedule, self._checkpoints / "verifier.pt")
        self._write(network, task, folder)

    @cached_property
    def _first_lessons(self) -> Lessons:
        @cache
        def network() -> nn.Module:
            if self._start:
                return self._begin(LandmarkNetwork())
            return self._fit(self._task(self._corpus.labelled), _FIRST_LABELS)

        skill = Skill.TRAINED if self._start else Skill.PUPIL
        return self._lessons(Labeller("first", network, skill))

    def _lessons(self, labeller: Labeller) -> Lessons:
        """`labeller` measures the folders' conventions, and labels unless the teacher is better."""
        labelled = self._corpus.in_one_convention(labeller)
        if (teacher := self._teacher_network) is not None:
            if "teacher" not in self._steps:
                self._train_teacher(teacher, labelled)
            rival = Labeller("teacher", lambda: teacher, Skill.TEACHER)
            labeller = min(labeller, rival, key=partial(self._corpus.error, labelled.held_out))
            if labeller is not rival:
                print("The teacher is left out: it needs more --teacher-minutes.", file=sys.stderr)
        return self._corpus.taught(labelled, labeller)

    def _train_teacher(self, teacher: Teacher, lessons: Lessons) -> None:
        task = replace(self._task(lessons), count=_TEACHER_BATCH, guesses_flags=False)
        schedule = Schedule(self._budget.teacher, _TEACHER_RATE)
        self._steps["teacher"] = fit(teacher, task, schedule, self._checkpoints / "teacher.pt")

    def _task(
        self, lessons: Lessons, mistakes: Sequence[Example] = (), views: int = 1
    ) -> LandmarkTask:
        renderer = self._corpus.renderer(lessons, mistakes)
        return LandmarkTask(renderer, lessons.unplaced, _LANDMARK_BATCH, views)

    def _fit(self, task: LandmarkTask, until: float) -> LandmarkNetwork:
        network, checkpoint = self._begin(LandmarkNetwork()), self._checkpoints / "landmarks.pt"
        schedule = self._schedule(self._budget.landmarks, _LANDMARK_RATE)
        self._steps["landmarks"] = fit(network, task, schedule, checkpoint, until)
        return network

    def _begin[N: Served](self, network: N) -> N:
        if self._start:
            load_weights(network, self._start.folder / _FILES[type(network)].weights)
        network.to(DEVICE).eval()
        return network

    def _schedule(self, seconds: float, rate: float) -> Schedule:
        if self._start:
            faces = min(len(self._corpus.labelled.faces) / _PLENTY_OF_FACES, 1)
            rate *= faces * math.sqrt(min(seconds / _PLENTY_OF_SECONDS, 1))
        return Schedule(seconds, rate, keeps_norms=self._start is not None)

    def _write(self, network: Served, task: Task, folder: Path) -> None:
        trial = not self._start and self._budget.landmarks + self._budget.detector < _TRIAL_SECONDS
        samples = _samples(task, _TRIAL_BATCHES if trial else _ROUNDING_BATCHES)
        files = _FILES[type(network)]
        export(rounded(network, samples), samples, folder / files.served)
        save_weights(network, folder / files.weights)

    def _mistakes(self, folder: Path, lessons: Lessons) -> list[Example]:
        """The finished detector's, for the networks after it to refuse."""
        return _to_refuse(self._lookalikes(folder, lessons, 1), lessons.scenes)

    def _lookalikes(self, folder: Path, lessons: Lessons, share: float) -> list[Candidate]:
        """Those of the detector in `folder`, after this share of its time."""
        path = self._checkpoints / f"lookalikes_{share}.npz"
        return lookalikes.in_scenes(self._detector(folder), lessons.scenes, path)

    def _detector(self, folder: Path) -> detection.NeuralDetector:
        given: dict[str, Any] = self._start.manifest.search if self._start else {}
        settings = DetectorSettings(**given) if given else calibration.UNFITTED_SEARCH
        return detection.NeuralDetector(Network(folder / detection.NETWORK_FILE), settings)

    def _calibrated(
        self, folder: Path, held_out: Sequence[Example]
    ) -> tuple[landmarks.NeuralSettings, DetectorSettings]:
        given: dict[str, Any] = self._start.manifest.landmarker if self._start else {}
        begun = landmarks.NeuralSettings(**given) if given else calibration.UNFITTED_LANDMARKER
        network, detector = Network(folder / landmarks.NETWORK_FILE), self._detector(folder)
        cutouts = self._sources.cutouts(validation=True)
        refitted = not self._start or len(held_out) >= _FACES_FOR_CALIBRATION
        settings = begun
        if refitted:
            landmarker = landmarks.NeuralLandmarker(network, begun)
            settings = calibration.fit_points(landmarker, held_out, cutouts)
        if self._start and not (refitted and calibration.has_real_cover(held_out)):
            start = Network(self._start.folder / landmarks.NETWORK_FILE)
            settings = calibration.with_visibility_of(
                landmarks.NeuralLandmarker(start, begun),
                landmarks.NeuralLandmarker(network, settings),
                self._corpus.labelled.faces,
            )
        if self._start and not self._sources.scenes:
            return settings, detector.settings
        scenes = self._sources.whole_scenes(validation=True)
        scenes += calibration.covered_scenes(held_out, cutouts)
        landmarker = landmarks.NeuralLandmarker(network, settings)
        second_look = Network(folder / verifier.NETWORK_FILE)
        return calibration.fit_scores(landmarker, detector, second_look, scenes)


def _to_refuse(found: Sequence[Candidate], among: Sequence[Scene | Example]) -> list[Example]:
    return [Example(among[c.scene].photo, c.frame, _LOOKALIKE_SHARE * c.score) for c in found]


def _keep(start: StoredModel, folder: Path, *names: str) -> None:
    for name in names:
        shutil.copy(start.folder / name, folder)


def _samples(task: Task, count: int) -> list[Pixels]:
    random = Random(0)
    batches = (task.batch(random)[0].numpy() for _ in range(count))
    return [some for b in batches for some in np.array_split(b, max(1, b.size // 400_000))]

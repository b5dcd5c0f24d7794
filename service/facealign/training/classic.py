"""Training a classic model: the shape model, three levels of SVM detectors and their confidence."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from facealign.datasets.labels import LabelledFace
from facealign.errors import BadParameter
from facealign.fitting.settings import build_aligners
from facealign.landmarkers.classic.confidence import ConfidenceModel
from facealign.landmarkers.classic.landmarker import CONFIDENCE_FILE, ClassicLandmarker
from facealign.landmarkers.classic.svm import Level, level_file
from facealign.shape.pdm import ShapeModel
from facealign.training.classic_confidence import train_confidence
from facealign.training.classic_svm import NEGATIVES, SVM_COST, level_steps, train_level
from facealign.training.release import fingerprint
from facealign.training.split import split

# Coarse to fine, in pixels: the side of the face's frame, how far negative patches are shifted, and
# the reach of a search window. The finer levels start near the answer, and need less reach.
_LEVELS = ((32, 7, 7), (60, 6, 5), (100, 5, 4))
# The patches of the most views take 1.4 GB.
_FEWEST_VIEWS, _MOST_VIEWS = 96, 5200
_FEWEST_TRIALS, _MOST_TRIALS = 60, 1000


def train_classic(faces: Sequence[LabelledFace], folder: Path, checkpoints: Path) -> dict[str, Any]:
    """Write a model's files into `folder`, and return the settings of its training.

    Each level is saved under `checkpoints`, where a later run on the same faces takes it up.
    """
    faces = [face for face in faces if face.placed.all()]
    if not faces:
        raise BadParameter("A classic model needs labels that place all 68 points. None does.")
    fitted, calibration = split(faces)
    # Shuffled, so that the views are a fair sample where there are more faces than views.
    fitted = [fitted[i] for i in np.random.default_rng(0).permutation(len(fitted))]
    views = min(max(2 * len(fitted), _FEWEST_VIEWS), _MOST_VIEWS)
    trials = min(max(4 * len(calibration), _FEWEST_TRIALS), _MOST_TRIALS)
    settings = {
        "fitted_faces": len(fitted),
        "calibration_faces": len(calibration),
        "views": views,
        "levels": [dict(zip(("size", "shift", "reach"), own, strict=True)) for own in _LEVELS],
        "negatives": NEGATIVES,
        "svm_cost": SVM_COST,
    }
    saved = checkpoints / f"classic-{fingerprint(fitted, settings)}"
    saved.mkdir(parents=True, exist_ok=True)
    folder.mkdir(parents=True, exist_ok=True)

    shape_model = ShapeModel.train(np.stack([face.points for face in fitted]))
    shape_model.save(folder / "shape.npz")
    levels = []
    for i, (size, shift, reach) in enumerate(_LEVELS):
        path = saved / level_file(i)
        if not path.exists():
            with tqdm(total=level_steps(views), desc=f"Detectors {i + 1}/{len(_LEVELS)}") as bar:
                level = train_level(fitted, size, shift, views, bar.update)
            replace(level, reach=reach).save(saved / "unfinished.npz")
            (saved / "unfinished.npz").replace(path)
        shutil.copyfile(path, folder / path.name)
        levels.append(Level.load(path))

    untrained = ConfidenceModel(np.empty(0), np.empty(0), np.empty(0))
    landmarker = ClassicLandmarker(shape_model, levels, untrained)
    aligner = build_aligners(shape_model, {})["ransac"]
    with tqdm(total=trials, desc="Calibration") as bar:
        train_confidence(calibration, trials, landmarker, aligner, bar.update).save(
            folder / CONFIDENCE_FILE
        )
    return settings

"""From a stored version to a model that aligns: the one place that fills the three seams."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from facealign.arrays import Pixels
from facealign.detection.base import Detection, Detector, DetectorName, DetectorSettings, Vote
from facealign.detection.neural import NETWORK_FILE as DETECTOR_FILE
from facealign.detection.neural import NeuralDetector
from facealign.detection.verifier import NETWORK_FILE as VERIFIER_FILE
from facealign.detection.viola_jones import ViolaJones
from facealign.errors import DamagedModel
from facealign.fitting.settings import build_aligners
from facealign.landmarkers.base import Landmarker
from facealign.photos.photo import Photo
from facealign.pipeline import Model
from facealign.runtime import Network
from facealign.shape.pdm import ShapeModel
from facealign.store.catalogue import Catalogue
from facealign.store.manifest import StoredModel

_FORMAT_1_CALIBRATION = "calibration.npz"


def load_model(stored: StoredModel, *, warm: bool = False) -> Model:
    """Check a version's files and load it. Raises `DamagedModel`, which names it."""
    manifest = stored.manifest
    with _reading(stored):
        shape_model = ShapeModel.load(stored.folder / "shape.npz")
        model = Model(
            name=manifest.name,
            version=manifest.version,
            landmarker=_landmarker(stored),
            aligners=build_aligners(shape_model, manifest.aligners, manifest.kind),
            detectors=_detectors(stored),
            default_detector=manifest.detector,
        )
        if warm:
            model.warm()
    return model


@contextmanager
def _reading(stored: StoredModel) -> Iterator[None]:
    """Check the version's files first, and blame it for whatever fails in the block."""
    stored.verify()
    try:
        yield
    except Exception as error:  # NumPy, zipfile and ONNX Runtime share no narrower base.
        cause = f"{type(error).__name__}: {error}".replace(str(stored.folder), stored.ref)
        raise DamagedModel(f"Model {stored.ref} cannot be loaded ({cause}).") from error


# Each kind's modules are imported on demand, so that neither pays for the other's libraries.
def _landmarker(stored: StoredModel) -> Landmarker:
    if stored.manifest.kind == "classic":
        from facealign.landmarkers.classic.landmarker import ClassicLandmarker

        return ClassicLandmarker.load(stored.folder)
    from facealign.landmarkers.neural import NETWORK_FILE, NeuralLandmarker, NeuralSettings

    settings: dict[str, Any] = stored.manifest.landmarker
    if stored.manifest.format_version == 1:
        with np.load(stored.folder / _FORMAT_1_CALIBRATION) as arrays:
            settings = {name: float(value) for name, value in arrays.items()}
    return NeuralLandmarker(Network(stored.folder / NETWORK_FILE), NeuralSettings(**settings))


def _detectors(stored: StoredModel) -> dict[DetectorName, Detector]:
    neural = _neural_detector(stored) if stored.manifest.kind == "neural" else _Borrowed()
    return {"viola_jones": ViolaJones(), "neural": neural, "auto": neural}


def _neural_detector(stored: StoredModel) -> NeuralDetector:
    settings: dict[str, Any] = stored.manifest.search
    network = Network(stored.folder / DETECTOR_FILE)
    verifier = (
        None if stored.manifest.format_version == 1 else Network(stored.folder / VERIFIER_FILE)
    )
    return NeuralDetector(network, DetectorSettings(**settings), verifier)


class _Borrowed:
    """The bundled detector, for a model that has no network. It is loaded when it is asked for."""

    name = NeuralDetector.name

    @cached_property
    def _lent(self) -> NeuralDetector:
        bundled = Catalogue().resolve("default")
        with _reading(bundled):
            return _neural_detector(bundled)

    @cached_property
    def settings(self) -> DetectorSettings:
        """Only its surer faces count, as no landmark network is there to refuse the others."""
        own = self._lent.settings
        return replace(own, candidate_score=own.likely_score, evidence_weight=0)

    def scan(self, pixels: Pixels, least_score: float) -> list[Vote]:
        return self._lent.scan(pixels, least_score)

    def verify(self, photo: Photo, found: Sequence[Detection]) -> Sequence[Detection]:
        return [each._replace(evidence=0) for each in self._lent.verify(photo, found)]

    def largest_in(self, width: float, height: float) -> float:
        return self._lent.largest_in(width, height)

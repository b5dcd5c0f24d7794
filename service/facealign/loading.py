"""From a stored version to a model that aligns: the one place that fills the three seams."""

import threading
from collections.abc import Callable

from facealign.aligners import build_aligners
from facealign.detection.base import Detection, Detector, DetectorName
from facealign.detection.viola_jones import ViolaJones
from facealign.errors import DamagedModel
from facealign.photos.photo import Photo
from facealign.pipeline import Model
from facealign.responses.base import Responder
from facealign.shape.pdm import ShapeModel
from facealign.store.catalogue import Catalogue
from facealign.store.manifest import StoredModel


def load_model(stored: StoredModel, *, warm: bool = False) -> Model:
    """Check a version's files and load it. Raises `DamagedModel`, which names it."""
    stored.verify()
    manifest = stored.manifest
    try:
        shape_model = ShapeModel.load(stored.folder / "shape.npz")
        model = Model(
            name=manifest.name,
            version=manifest.version,
            responder=_responder(stored),
            aligners=build_aligners(shape_model, manifest.aligners),
            detectors=_detectors(stored),
            default_detector=manifest.detector,
        )
        if warm:
            model.warm()
    except Exception as error:  # NumPy, zipfile and ONNX Runtime share no narrower base.
        cause = f"{type(error).__name__}: {error}".replace(str(stored.folder), stored.ref)
        raise DamagedModel(f"Model {stored.ref} cannot be loaded ({cause}).") from error
    return model


# Each kind's modules are imported on demand, so that neither pays for the other's libraries.
def _responder(stored: StoredModel) -> Responder:
    if stored.manifest.kind == "classic":
        from facealign.responses.svm import SvmResponder

        return SvmResponder.load(stored.folder)
    from facealign.responses.neural import NeuralResponder

    return NeuralResponder.load(stored.folder)


def _detectors(stored: StoredModel) -> dict[DetectorName, Detector]:
    viola_jones = ViolaJones()
    neural = _neural(stored) if stored.manifest.kind == "neural" else _Lazy(_bundled_neural)
    return {
        "viola_jones": viola_jones,
        "neural": neural,
        "auto": _Lazy(lambda: _auto(neural, viola_jones)),
    }


def _neural(stored: StoredModel) -> Detector:
    from facealign.detection.neural import NeuralDetector

    return NeuralDetector.load(stored.folder)


def _bundled_neural() -> Detector:
    """A classic model has no network, and borrows this one when it is asked for."""
    stored = Catalogue().resolve("default")
    stored.verify()
    return _neural(stored)


def _auto(neural: Detector, viola_jones: Detector) -> Detector:
    from facealign.detection.auto import AutoDetector

    return AutoDetector(neural, viola_jones)


class _Lazy:
    """A detector that is built when it is first used."""

    def __init__(self, build: Callable[[], Detector]) -> None:
        self._build = build
        self._detector: Detector | None = None
        self._building = threading.Lock()

    def detect(self, photo: Photo, min_face_size: float | None) -> list[Detection]:
        with self._building:
            if self._detector is None:
                self._detector = self._build()
        return self._detector.detect(photo, min_face_size)

"""From the settings in a manifest to the aligners."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from facealign.errors import DamagedModel
from facealign.fitting.base import Aligner, AlignerName
from facealign.fitting.btsm import Btsm, BtsmSettings
from facealign.fitting.ransac import Ransac, RansacSettings
from facealign.fitting.sparse import Sparse, SparseSettings
from facealign.shape.pdm import ShapeModel

Settings = Mapping[str, Mapping[str, float]]

NEURAL_SETTINGS: dict[str, dict[str, float]] = {
    "ransac": {
        "stiffness": 1,
        "noise": 0.25,
        "least_deviation": 0.04,
        "hough_pairs": 0,
        "subset_size": 4,
        "slack": 0.06,
        "refits": 6,
        "odds": 150,
        "neighbour_power": 0,
        "margin": 0,
        "gate": 9,
        "confidence_penalty": 28,
    },
    "sparse": {"rounds": 1, "noise": 0.7, "threshold": 1.2},
    "btsm": {"modes": 100, "noise": 0.5, "rounds": 1},
}
"""Where a neural model's settings differ from the classes' defaults."""

_MAY_BE_ZERO = frozenset(
    {
        "confidence_penalty",
        "confidence_power",
        "following",
        "hough_pairs",
        "inertia",
        "least_deviation",
        "margin",
        "neighbour_power",
    }
)
# Settings of release 0.1's RANSAC. Values that were tuned beside them do not suit today's.
_RETIRED = frozenset({"doubt", "good_median", "hough_share", "least_confidence", "refined_noise"})


def build_aligners(
    shape_model: ShapeModel, settings: Settings, kind: str = "classic"
) -> dict[AlignerName, Aligner]:
    """The three aligners. `settings`, a manifest's, override the defaults of the model's kind."""
    full = complete_settings(settings, kind)
    return {
        "ransac": Ransac(shape_model, RansacSettings(**full["ransac"])),
        "sparse": Sparse(shape_model, SparseSettings(**full["sparse"])),
        "btsm": Btsm(shape_model, BtsmSettings(**full["btsm"])),
    }


def complete_settings(settings: Settings, kind: str = "classic") -> dict[str, dict[str, Any]]:
    """Every setting of every aligner: the given value, in the default's type, or the default."""
    full = {
        "ransac": asdict(RansacSettings()),
        "sparse": asdict(SparseSettings()),
        "btsm": asdict(BtsmSettings()),
    }
    defaults = NEURAL_SETTINGS if kind == "neural" else {}
    for aligner, given in (*defaults.items(), *settings.items()):
        if aligner == "ransac" and not _RETIRED.isdisjoint(given):
            continue
        for name, value in given.items():
            if name not in full.get(aligner, {}):
                raise DamagedModel(f"The manifest has an unknown setting, {aligner}.{name}.")
            typed = type(full[aligner][name])(value) if math.isfinite(value) else -1
            if typed < 0 or (typed == 0 and name not in _MAY_BE_ZERO):
                raise DamagedModel(f"The manifest's setting {aligner}.{name} cannot be {value}.")
            full[aligner][name] = typed
    return full

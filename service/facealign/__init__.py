"""68 face landmarks with per-point visibility, even behind a mask, sunglasses or a hand."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from facealign.errors import FacealignError

if TYPE_CHECKING:
    from facealign.pipeline import Model

__all__ = ["FacealignError", "load"]


def load(model: str = "default", *, store: str | Path | None = None) -> Model:
    """Load `NAME` or `NAME:VERSION` from the bundled models or from a store beside them.

    `store` defaults to `FACEALIGN_MODEL_STORE`. The model is safe to share between threads.
    """
    # Imported here so that `facealign --help` does not wait for NumPy and ONNX Runtime.
    from facealign.loading import load_model
    from facealign.store.catalogue import Catalogue

    root = store or os.environ.get("FACEALIGN_MODEL_STORE")
    return load_model(Catalogue(Path(root) if root else None).resolve(model))

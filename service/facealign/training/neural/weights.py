"""A version's trainable weights, from which training can go on."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from facealign.errors import BadParameter
from facealign.store.manifest import StoredModel

LANDMARK_WEIGHTS, DETECTOR_WEIGHTS = "landmarks.weights.npz", "detector.weights.npz"
VERIFIER_WEIGHTS = "verifier.weights.npz"


def check_trainable(stored: StoredModel) -> None:
    if not {LANDMARK_WEIGHTS, DETECTOR_WEIGHTS, VERIFIER_WEIGHTS} <= stored.manifest.files.keys():
        raise BadParameter(
            f"Model {stored.ref} keeps no trainable weights, so training cannot go on from it. "
            "Neural models of store format 2 keep them, as the bundled `default` does."
        )
    stored.verify()


def save_weights(network: nn.Module, path: Path) -> None:
    """Kernels go in half precision, which is still far finer than the int8 that is served."""
    arrays = {
        name: (values.half() if values.ndim == 4 else values).cpu().numpy()
        for name, values in network.state_dict().items()
    }
    np.savez(path, allow_pickle=False, **arrays)


def load_weights(network: nn.Module, path: Path) -> None:
    with np.load(path) as arrays:
        state = {name: torch.from_numpy(values) for name, values in arrays.items()}
    try:
        network.load_state_dict(state)
    except RuntimeError as error:
        raise BadParameter(
            f"{path.name} is not of the network that this release trains."
        ) from error


def blended(
    first: Mapping[str, Tensor], second: Mapping[str, Tensor], share: float
) -> dict[str, Tensor]:
    """The weights that lie `share` of the way from `first` to `second`."""
    return {
        name: values.lerp(second[name], share) if values.is_floating_point() else values
        for name, values in first.items()
    }

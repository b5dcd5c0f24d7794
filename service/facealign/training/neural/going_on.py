"""Keeps a landmark network that was trained on from being worse than its start."""

import copy
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from facealign.arrays import Pixels
from facealign.landmarkers.neural import NeuralLandmarker
from facealign.runtime import Network
from facealign.training.neural import calibration
from facealign.training.neural.device import predict
from facealign.training.neural.examples import Example
from facealign.training.neural.export import export
from facealign.training.neural.networks import LandmarkNetwork
from facealign.training.neural.weights import blended


@torch.no_grad()
def keep_as_sure(
    start: LandmarkNetwork, network: LandmarkNetwork, samples: Sequence[Pixels]
) -> None:
    """Take back what each point's deviations have grown by, on average over `samples`.

    They grow with the noise of new labels, though the points are no worse. The start's limits
    would then call good fits unreliable, and the aligner would smooth them.
    """
    crops = torch.from_numpy(np.concatenate(samples))
    before, after = (predict(each, crops).factors[..., :2].mean(0) for each in (start, network))
    network.head.narrow((after - before).clamp(min=0))


def best_blend(
    start: LandmarkNetwork,
    network: LandmarkNetwork,
    samples: Sequence[Pixels],
    held_out: Sequence[Example],
    path: Path,
) -> LandmarkNetwork:
    """Of the start, the end and half way between, what does best when served from `path`."""

    def error(blend: LandmarkNetwork) -> float:
        export(blend, samples, path)
        served = NeuralLandmarker(Network(path), calibration.UNFITTED_LANDMARKER)
        return calibration.mean_error(served, held_out)

    half_way = copy.deepcopy(network)
    half_way.load_state_dict(blended(start.state_dict(), network.state_dict(), 0.5))
    return min(start, half_way, network, key=error)

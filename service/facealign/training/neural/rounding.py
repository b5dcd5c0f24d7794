"""Rounds a network's kernels for int8, as GPTQ does (Frantar et al.).

Rounding each weight by itself moves the landmarks enough to raise their error by 1%. Here the
weights that are still to be rounded make up for each one's error.
"""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from scipy import linalg
from threadpoolctl import threadpool_limits
from torch import Tensor, nn
from torch.nn import functional

from facealign.arrays import Pixels
from facealign.training.neural.networks import Served

# Each way from zero, in ONNX Runtime's reduced range.
_LEVELS = 64
_DAMPING = 0.01


@torch.no_grad()
def rounded[N: Served](network: N, samples: Sequence[Pixels]) -> N:
    """A copy with values that the quantiser keeps. `samples` are batches of typical pictures."""
    network = copy.deepcopy(network)
    network.cpu().eval()
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d)]
    moments = {layer: torch.zeros(2 * [layer.weight[0].numel()]) for layer in layers}

    def add(layer: nn.Conv2d, inputs: tuple[Tensor]) -> None:
        assert not isinstance(layer.padding, str)
        patches = functional.unfold(inputs[0], layer.kernel_size, 1, layer.padding, layer.stride)
        columns = patches.transpose(0, 1).flatten(1).numpy()
        # NumPy computes only half of a symmetric product.
        moments[layer] += torch.from_numpy(columns @ columns.T)

    hooks = [layer.register_forward_pre_hook(add) for layer in layers]
    # BLAS threads spin on one another: beside other work, two take three times as long as one.
    with threadpool_limits(1, "blas"):
        for batch in samples:
            network.features(torch.from_numpy(batch).permute(0, 3, 1, 2).float() - 128)
        for layer, hook in zip(layers, hooks, strict=True):
            hook.remove()
            kernel = _rounded_kernel(layer.weight.flatten(1), moments[layer])
            layer.weight.copy_(kernel.reshape_as(layer.weight))
    return network


def _rounded_kernel(weights: Tensor, moments: Tensor) -> Tensor:
    """`weights` are (outputs, inputs), and `moments` the sums of the inputs' products."""
    damping = _DAMPING * moments.diagonal().mean() + 1e-9
    damped = moments.double() + damping * torch.eye(len(moments))
    # The upper Cholesky factor of the inverse, with only a triangle to invert.
    upper = np.flip(linalg.cholesky(damped.flip(0, 1), lower=True))
    spill = torch.from_numpy(linalg.inv(upper)).float().contiguous()
    peaks = weights.abs().amax(1, keepdim=True)
    # The largest weight of an output sets its step, so it must stay as it is.
    pinned, steps = weights.abs() == peaks, peaks / _LEVELS
    exact = weights / steps
    levels = exact.T.contiguous()
    for i, row in enumerate(levels):
        wanted = torch.where(pinned[:, i], exact[:, i], row.round().clamp(-_LEVELS, _LEVELS))
        levels[i:].addr_(spill[i, i:], (wanted - row) / spill[i, i])
    return levels.T * steps

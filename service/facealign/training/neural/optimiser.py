"""Muon (Jordan et al.) for the hidden matrices, and AdamW for the other weights.

Torch's own Muon takes no convolutions, and always works in bfloat16, which many CPUs lack.
"""

import math

import torch
from torch import Tensor, nn

from facealign.training.neural.device import DEVICE, FAST_TYPE, ON_GPU

_MOMENTUM, _DECAY = 0.95, 0.05
# The share of the rate at which a module named `pretrained` learns, so that it does not forget.
_PRETRAINED_PACE = 0.05


class Optimiser:
    def __init__(self, network: nn.Module) -> None:
        self.rate = torch.zeros((), device=DEVICE)
        """A tensor, so that a recorded step follows it."""
        self._matrices: list[Tensor] = []
        groups: dict[tuple[bool, bool], list[Tensor]] = {}
        for name, weights in network.named_parameters():
            matrix = weights.ndim > 1 and not name.endswith("bias")
            if weights.ndim == 4 and weights.shape[1] >= 16:
                self._matrices.append(weights)
            elif weights.requires_grad:
                groups.setdefault((matrix, name.startswith("pretrained.")), []).append(weights)
        self._velocities = [torch.zeros_like(_flat(matrix)) for matrix in self._matrices]
        self._adam = torch.optim.AdamW(
            [
                {"params": group, "weight_decay": _DECAY * matrix, "pretrained": pretrained}
                for (matrix, pretrained), group in groups.items()
            ],
            betas=(0.9, 0.98),
            fused=True,
            capturable=ON_GPU,
        )

    @property
    def moments(self) -> dict[str, object]:
        """The state to resume from."""
        return {"adam": self._adam.state_dict()["state"], "muon": self._velocities}

    def restore(self, moments: dict[str, list[Tensor]]) -> None:
        self._adam.load_state_dict(self._adam.state_dict() | {"state": moments["adam"]})
        self._velocities = moments["muon"]

    @torch.no_grad()
    def step(self) -> None:
        for group in self._adam.param_groups:
            group["lr"] = self.rate * (_PRETRAINED_PACE if group["pretrained"] else 1)
        self._adam.step()
        kept = 1 - _DECAY * self.rate
        for matrix, velocity in zip(self._matrices, self._velocities, strict=True):
            assert matrix.grad is not None
            gradient = _flat(matrix.grad)
            velocity.lerp_(gradient, 1 - _MOMENTUM)
            update = _orthogonal(gradient.lerp_(velocity, _MOMENTUM))
            # As large as AdamW's steps, so that one rate serves both (Liu et al., Moonlight).
            size = 0.2 * math.sqrt(max(update.shape))
            _flat(matrix).mul_(kept).addcmul_(update, self.rate, value=-size)


def _flat(kernel: Tensor) -> Tensor:
    """A channels-last kernel as a matrix that shares its memory."""
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)


def _orthogonal(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near 1, by Newton-Schulz."""
    tall = matrix.shape[0] > matrix.shape[1]
    x: Tensor = matrix.T if tall else matrix
    x = (x / (torch.linalg.matrix_norm(x) + 1e-12)).to(FAST_TYPE)
    for _ in range(5):
        square = x @ x.T
        x = x.addmm(square.addmm(square, square, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T if tall else x

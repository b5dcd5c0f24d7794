"""Muon (Jordan et al.) for the hidden matrices, and AdamW for the other weights.

Torch's own Muon takes no convolutions, and works in a precision that CPUs are slow at.
"""

import math

import torch
from torch import Tensor, nn

_MOMENTUM, _DECAY = 0.95, 0.05


class Optimiser:
    def __init__(self, network: nn.Module) -> None:
        alike: dict[torch.Size, list[Tensor]] = {}
        groups: dict[bool, list[Tensor]] = {}
        for name, weights in network.named_parameters():
            matrix = weights.ndim > 1 and not name.endswith("bias")
            if matrix and min(weights.shape[:2]) >= 16 and "head" not in name:
                alike.setdefault(weights.shape, []).append(weights)
            else:
                groups.setdefault(matrix, []).append(weights)
        self._matrices = list(alike.values())
        self._velocities = [torch.stack(group).detach().flatten(2) * 0 for group in self._matrices]
        self._adam = torch.optim.AdamW(
            [
                {"params": group, "weight_decay": _DECAY * matrix}
                for matrix, group in groups.items()
            ],
            betas=(0.9, 0.98),
            fused=True,
        )

    @property
    def moments(self) -> dict[str, object]:
        """The state to resume from."""
        return {"adam": self._adam.state_dict()["state"], "muon": self._velocities}

    def restore(self, moments: dict[str, list[Tensor]]) -> None:
        self._adam.load_state_dict(self._adam.state_dict() | {"state": moments["adam"]})
        self._velocities = moments["muon"]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for group in self._adam.param_groups:
            group["lr"] = rate
        self._adam.step()
        for matrices, velocity in zip(self._matrices, self._velocities, strict=True):
            gradient = torch.stack([m.grad for m in matrices if m.grad is not None]).flatten(2)
            velocity.lerp_(gradient, 1 - _MOMENTUM)
            update = _orthogonal(gradient.lerp(velocity, _MOMENTUM))
            # As large as AdamW's steps, so that one rate serves both (Liu et al., Moonlight).
            update *= 0.2 * math.sqrt(max(update.shape[1:])) * rate
            kept = 1 - _DECAY * rate
            for matrix, change in zip(matrices, update, strict=True):
                matrix.mul_(kept).sub_(change.reshape(matrix.shape))


def _orthogonal(matrices: Tensor) -> Tensor:
    """Matrices (n, rows, columns) with their singular values brought near 1, by Newton-Schulz."""
    tall = matrices.shape[1] > matrices.shape[2]
    x: Tensor = matrices.mT if tall else matrices
    x = x / (torch.linalg.matrix_norm(x, keepdim=True) + 1e-12)
    for _ in range(5):
        square = x @ x.mT
        x = x.baddbmm(square.baddbmm(square, square, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if tall else x

"""The training loop: sized by the clock, and resumable."""

import time
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor, nn
from tqdm import tqdm

from facealign.training.neural.optimiser import Optimiser

_SECONDS_BETWEEN_CHECKPOINTS = 30
_WARM_UP, _COOL_DOWN = 0.04, 0.7


class Task(Protocol):
    def losses(self, network: nn.Module) -> dict[str, Tensor]:
        """The terms to minimise, on a fresh random batch."""


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fit(
    network: nn.Module, task: Task, seconds: float, rate: float, checkpoint: Path, until: float = 1
) -> int:
    """Train until the share `until` of `seconds` is spent, and return the steps taken in all.

    The learning rate rises to `rate` and falls to zero by the clock.
    """
    device = best_device()
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimiser = Optimiser(network)
    spent, steps = 0.0, 0
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location=device, weights_only=True)
        network.load_state_dict(state["network"])
        optimiser.restore(state["moments"])
        spent, steps = state["spent"], state["steps"]
    torch.manual_seed(steps)

    def step(rate: float) -> dict[str, str]:
        network.zero_grad()
        losses = task.losses(network)
        torch.stack(list(losses.values())).sum().backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step(rate)
        return {name: f"{loss.item():.3f}" for name, loss in losses.items()}

    def save() -> None:
        partial = checkpoint.with_suffix(".partial")
        state = {"network": network.state_dict(), "moments": optimiser.moments}
        torch.save(state | {"spent": spent, "steps": steps}, partial)
        partial.replace(checkpoint)

    end = until * seconds
    began, saved = time.monotonic() - spent, spent
    with tqdm(desc=checkpoint.stem, total=round(seconds), initial=round(spent), unit="s") as bar:
        while spent < end:
            done = spent / seconds
            losses = step(rate * min(done / _WARM_UP, 1, (1 - done) / _COOL_DOWN))
            spent, steps = time.monotonic() - began, steps + 1
            bar.set_postfix(losses | {"steps": str(steps)}, refresh=False)
            bar.update(min(round(spent), round(seconds)) - bar.n)
            if spent - saved > _SECONDS_BETWEEN_CHECKPOINTS or spent >= end:
                save()
                saved = spent
    network.eval()
    return steps

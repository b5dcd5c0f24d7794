"""The training loop: sized by the clock, and resumable."""

import math
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from tqdm import tqdm

from facealign.training.neural.batches import batches
from facealign.training.neural.device import DEVICE, ON_GPU, recorded
from facealign.training.neural.optimiser import Optimiser

_SECONDS_BETWEEN_CHECKPOINTS = 30
_WARM_UP, _COOL_DOWN = 0.02, 0.8


class Task(Protocol):
    def batch(self, random: Random) -> Any:
        """A fresh random batch, as `batches.Draw` describes it."""

    def losses(self, network: nn.Module, batch: Any) -> dict[str, Tensor]:
        """The terms to minimise."""


@dataclass(frozen=True)
class Schedule:
    """The learning rate rises to `rate`, and falls to zero as `seconds` run out."""

    seconds: float
    rate: float
    keeps_norms: bool = False
    """Whether batch norm's statistics stay as they are. They would be those of the new pictures
    within a few steps, however low the rate."""

    def rate_at(self, spent: float) -> float:
        done = spent / self.seconds
        return self.rate * min(done / _WARM_UP, 1, (1 - done) / _COOL_DOWN)


def learning(
    network: nn.Module, task: Task, optimiser: Optimiser, fed: Iterator[Any]
) -> Iterator[dict[str, float]]:
    """Takes a step on each batch, and gives its losses and the gradient's norm."""

    def step() -> tuple[list[str], Tensor]:
        network.zero_grad()
        losses = task.losses(network, batch)
        terms = torch.stack(list(losses.values()))
        terms.sum().backward()  # type: ignore[no-untyped-call]
        norm = nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step()
        return [*losses, "gradient"], torch.cat([terms.detach(), norm[None]])

    batch = next(fed)
    run = recorded(step) if ON_GPU else step
    while True:
        names, values = run()
        figures = dict(zip(names, values.tolist(), strict=True))
        if not math.isfinite(figures["gradient"]):
            raise FloatingPointError("Training diverged. Run it again to resume.")
        yield figures
        batch = next(fed)


def fit(
    network: nn.Module, task: Task, schedule: Schedule, checkpoint: Path, until: float = 1
) -> int:
    """Train until the share `until` of the time is spent, and return the steps taken in all."""
    network.to(DEVICE, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.train(not schedule.keeps_norms)
    optimiser = Optimiser(network)
    spent, steps = 0.0, 0
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location=DEVICE, weights_only=True)
        network.load_state_dict(state["network"])
        optimiser.restore(state["moments"])
        spent, steps = state["spent"], state["steps"]
    means: dict[str, float] = {}

    def save() -> None:
        partial = checkpoint.with_suffix(".partial")
        state = {"network": network.state_dict(), "moments": optimiser.moments}
        torch.save(state | {"spent": spent, "steps": steps}, partial)
        partial.replace(checkpoint)

    total, end = round(schedule.seconds), until * schedule.seconds
    began, saved = time.monotonic() - spent, spent
    with (
        closing(batches(task.batch, steps)) as fed,
        tqdm(desc=checkpoint.stem, total=total, initial=round(spent), unit="s") as bar,
    ):
        stepping = learning(network, task, optimiser, fed)
        while spent < end:
            for name, value in next(stepping).items():
                means[name] = 0.99 * means.get(name, value) + 0.01 * value
            spent, steps = time.monotonic() - began, steps + 1
            optimiser.rate.fill_(schedule.rate_at(spent))
            shown = {name: f"{mean:.3f}" for name, mean in means.items()}
            bar.set_postfix(shown | {"steps": str(steps)}, refresh=False)
            bar.update(min(round(spent), total) - bar.n)
            if spent - saved > _SECONDS_BETWEEN_CHECKPOINTS or spent >= end:
                save()
                saved = spent
    network.eval()
    return steps

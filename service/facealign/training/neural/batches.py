"""Keeps training fed: pictures are drawn while the network learns from earlier ones."""

import gc
import os
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from random import Random
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from facealign.threads import one_opencv_thread
from facealign.training.neural.device import DEVICE, ON_GPU

Draw = Callable[[Random], Any]
"""Gives a named tuple of tensors with fixed shapes. Two, joined on the first axis, are one too."""

# A GPU's step joins this many batches. A CPU gains nothing from that, and more from frequent steps.
_JOINED = 12
_REPLAY_SHARE = 0.3  # Of the GPU's free memory.


def batches(draw: Draw, seed: int) -> Generator[Any]:
    """Endless, and on the device. On a GPU, each is the same tensors with new contents."""
    return _replayed(draw, seed) if ON_GPU else _fresh(draw, seed)


def _fresh(draw: Draw, seed: int) -> Generator[Any]:
    random = Random(seed)
    with ThreadPoolExecutor(1) as drawing:
        coming = drawing.submit(draw, random)
        while True:
            batch, coming = coming.result(), drawing.submit(draw, random)
            yield batch


def _replayed(draw: Draw, seed: int) -> Generator[Any]:
    """A GPU learns faster than all cores can draw, so it sees a picture several times."""
    gc.collect()  # A forked process cannot free the GPU's tensors.
    with one_opencv_thread, ThreadPoolExecutor(1) as fetching:
        drawn = iter(
            DataLoader(
                _Drawings(draw, seed),
                _JOINED,
                num_workers=max(1, (os.process_cpu_count() or 1) - 1),
                pin_memory=True,
                multiprocessing_context="fork",
            )
        )
        replay = Replay(next(drawn), int(torch.cuda.mem_get_info()[0] * _REPLAY_SHARE))
        coming = deque(fetching.submit(next, drawn) for _ in range(2))
        while True:
            while coming[0].done():
                replay.add(coming.popleft().result())
                coming.append(fetching.submit(next, drawn))
            yield replay.sample()


@dataclass(frozen=True)
class _Drawings(IterableDataset[Any]):
    draw: Draw
    seed: int

    def __iter__(self) -> Iterator[Any]:
        worker = get_worker_info()
        assert worker is not None
        random = Random(f"{self.seed}/{worker.id}")
        while True:
            yield self.draw(random)


class Replay:
    """The newest batches that fit in some bytes of the device: data echoing (Choi et al.)."""

    def __init__(self, stack: Any, memory: int) -> None:
        """A `stack` is a batch whose fields have one more axis, over several batches."""
        self._joined, self._added = len(stack[0]), 0
        self._slots = self._joined * max(1, memory // sum(field.nbytes for field in stack))
        self._kept: list[Tensor] = [
            field.new_empty(self._slots, *field.shape[1:], device=DEVICE) for field in stack
        ]
        self._chosen: list[Tensor] = [torch.empty_like(field, device=DEVICE) for field in stack]
        self._batch = type(stack)(*(field.flatten(0, 1) for field in self._chosen))
        self.add(stack)

    def add(self, stack: Any) -> None:
        first = self._added % self._slots
        for kept, field in zip(self._kept, stack, strict=True):
            kept[first : first + self._joined].copy_(field, non_blocking=True)
        self._added += self._joined

    def sample(self) -> Any:
        """As many batches as a stack has, joined into one."""
        slots = torch.randint(min(self._added, self._slots), (self._joined,), device=DEVICE)
        for kept, chosen in zip(self._kept, self._chosen, strict=True):
            torch.index_select(kept, 0, slots, out=chosen)
        return self._batch

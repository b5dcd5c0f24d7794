"""Where training runs, and in what precision."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda" if ON_GPU else "cpu")
# A processor with no instructions for bfloat16 is many times slower in it.
HAS_BFLOAT16 = ON_GPU or bool(torch.cpu.get_capabilities().get("avx512_bf16"))
FAST_TYPE = torch.bfloat16 if HAS_BFLOAT16 else torch.float32

_REHEARSALS = 3


def predict(network: nn.Module, pictures: Tensor) -> Any:
    """A network's outputs for RGB bytes (n, height, width, 3)."""
    centred = pictures.to(DEVICE, FAST_TYPE).sub_(128).permute(0, 3, 1, 2)
    with torch.autocast(DEVICE.type, torch.bfloat16, enabled=HAS_BFLOAT16):
        return network(centred)


def recorded(work: Callable[[], Any]) -> Callable[[], Any]:
    """`work` as one CUDA graph: launching a small network's kernels takes longer than they run.

    Each call reads the same tensors and overwrites the same result. Recording runs `work` a few
    times.
    """
    torch.backends.cudnn.benchmark = True
    aside, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()  # type: ignore[no-untyped-call]
    torch.cuda.synchronize()
    with torch.cuda.stream(aside):
        for _ in range(_REHEARSALS):
            work()
    with torch.cuda.graph(graph, stream=aside, capture_error_mode="thread_local"):
        result = work()
    # Waiting on this sleeps, where reading the result would spin on a core that could be drawing.
    done = torch.cuda.Event(blocking=True)  # type: ignore[no-untyped-call]

    def replay() -> Any:
        graph.replay()
        done.record()
        done.synchronize()
        return result

    return replay

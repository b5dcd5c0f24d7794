"""A map over all cores that keeps its input's order, in bounded memory."""

import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from itertools import batched
from typing import Any

# Handing over a chunk costs about a tenth of a portrait. A few wait, so that no worker idles.
_LARGEST_CHUNK, _CHUNKS_A_WORKER = 8, 4
_work: Callable[[Any], Any]


def ordered_map[T, R](work: Callable[[T], R], items: Sequence[T], workers: int) -> Generator[R]:
    """Processes, as much of a photo's time is Python's. Close it to stop them."""
    workers = min(workers, len(items) // 2)
    if workers < 2:
        yield from map(work, items)
        return

    import multiprocessing
    from concurrent.futures import Future
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    # A forked worker has the libraries and the model at once. Only Linux forks safely.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    window = workers * _CHUNKS_A_WORKER
    size = min(max(len(items) // window, 1), _LARGEST_CHUNK)
    waiting: deque[Future[list[R]]] = deque()
    pool = ProcessPoolExecutor(workers, context, _start, (work,))
    try:
        for chunk in batched(items, size, strict=False):
            waiting.append(pool.submit(_run, chunk))
            if len(waiting) >= window:
                yield from waiting.popleft().result()
        while waiting:
            yield from waiting.popleft().result()
    except BrokenProcessPool:
        raise ChildProcessError(
            "A worker was ended, most likely for want of memory. Try fewer --workers."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A parent that is killed cannot stop its workers."""
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run(chunk: Sequence[Any]) -> list[Any]:
    return [_work(item) for item in chunk]

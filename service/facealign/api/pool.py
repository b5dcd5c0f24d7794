"""The threads that do a worker's computing, and the bounded queue before them.

There are three lanes, so that an ordinary photo never waits behind long work. The lanes also bound
memory: at most one large photo and one evaluation are in progress, however many are waiting.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

from facealign.api.problems import Overloaded
from facealign.settings import Settings

T = TypeVar("T")


class Places:
    """Counts the requests that wait or run. Entering it when none is free raises `Overloaded`."""

    def __init__(self, count: int, refusal: str) -> None:
        self.taken = 0
        self._count, self._refusal = count, refusal

    def check(self) -> None:
        if self.taken >= self._count:
            raise Overloaded(self._refusal)

    def __enter__(self) -> None:
        self.check()
        self.taken += 1

    def __exit__(self, *_: object) -> None:
        self.taken -= 1


class Lane:
    """Threads that take jobs in order. A hop through it costs half of an executor's."""

    def __init__(self, name: str, threads: int) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]]] = SimpleQueue()
        for _ in range(threads):
            threading.Thread(target=self._work, name=name, daemon=True).start()

    def run(self, job: Callable[[], T]) -> "asyncio.Future[T]":
        future = asyncio.get_running_loop().create_future()
        self._jobs.put((job, future))
        return future

    def _work(self) -> None:
        while True:
            self._do(*self._jobs.get())

    @staticmethod
    def _do(job: Callable[[], T], future: "asyncio.Future[T]") -> None:
        loop = future.get_loop()
        try:
            result = job()
        except BaseException as error:
            loop.call_soon_threadsafe(_settle, future, future.set_exception, error)
            # The traceback holds this frame, and a cycle would keep the photo's pixels alive.
            del future
        else:
            loop.call_soon_threadsafe(_settle, future, future.set_result, result)


def _settle(future: "asyncio.Future[Any]", setter: Callable[[Any], None], value: object) -> None:
    if not future.cancelled():
        setter(value)


class Pool:
    def __init__(self, settings: Settings) -> None:
        self.ordinary = Lane("ordinary", settings.threads)
        self.large = Lane("large", 1)
        self._long = Lane("long", 1)
        self.places = Places(
            settings.threads + settings.max_queue,
            f"The queue of {settings.max_queue} requests is full (FACEALIGN_MAX_QUEUE). "
            "Try again shortly.",
        )
        self.long_places = Places(
            1 + settings.max_evaluation_queue,
            f"The queue of {settings.max_evaluation_queue} evaluations is full "
            "(FACEALIGN_MAX_EVALUATION_QUEUE). Try again later.",
        )

    async def run_long(self, request: Request, job: Callable[[Callable[[], None]], T]) -> T:
        """Run an evaluation, once the request's body has been received.

        `job` gets a function to call between photos, which raises once the client has left.
        """
        with self.long_places, watching(request) as stop_if_left:

            def start() -> T:
                stop_if_left()
                return job(stop_if_left)

            return await self._long.run(start)


@contextmanager
def watching(request: Request) -> Iterator[Callable[[], None]]:
    """Gives a function for any thread, which raises `ClientDisconnect` once the client has left."""
    left = threading.Event()

    def stop_if_left() -> None:
        if left.is_set():
            raise ClientDisconnect

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        left.set()

    watcher = asyncio.create_task(watch())
    try:
        yield stop_if_left
    finally:
        left.set()
        watcher.cancel()

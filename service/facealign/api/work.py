"""One request's computing: its lane, its memory, its limits of time, and its end.

Nothing says beforehand how long a small photo will take, as it may hold one face or thousands.
So each starts in the quick lane, and one that takes long steps out of it as it runs. Outside that
lane, every job runs at once, and it is their shares of the memory that bound their number.
"""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from starlette.requests import HTTPConnection

from facealign.api.client import Client
from facealign.api.gate import Gate
from facealign.api.problems import TooMuchWork
from facealign.api.service import service_of
from facealign.api.trace import trace_of
from facealign.interruption import supervised
from facealign.photos.photo import Photo

# A photo that needs no more than this may start in the quick lane.
_SMALL_PHOTO_MEMORY = 32_000_000
# The search's buffers and the faces of a crowd. So a job takes this much beside its photo's.
_WORKING_MEMORY = 96_000_000
# The file as it was read, and its decoder's copy.
_FILE_COPIES = 2
# A photo steps out of the quick lane after this long. With no memory free it stays, until it has
# had the second, in CPU time, and others wait: then it is dropped, to start again when there is.
_QUICK_SECONDS, _MOST_QUICK_SECONDS = 0.05, 0.15
# Handicaps in a queue: 5 s for a megabyte of upload, and 20 s for a gigabyte of memory.
_UPLOAD_HANDICAP, _MEMORY_HANDICAP = 5e-6, 2e-8


class _NeedsMemory(Exception):
    pass


class _TooSlow(Exception):
    pass


class Work:
    """For a request whose body has been received, or a WebSocket. It runs one job at a time."""

    def __init__(self, connection: HTTPConnection) -> None:
        service = service_of(connection)
        self._pool, self._settings = service.pool, service.settings
        self._loop = asyncio.get_running_loop()
        self.trace = trace_of(connection.scope)
        self.client = Client(connection)
        self._spent = 0.0

    async def on_photo[T](
        self,
        size: int,
        read: Callable[[], bytes],
        job: Callable[[Photo], T],
        extra_memory: Callable[[Photo], int] = lambda _: 0,
    ) -> T:
        """Open a file of `size` bytes and run `job` on it, in one thread, so pixels never wait.

        `job` may be stopped at any checkpoint and run again, so it must change nothing until it
        has passed its last. `extra_memory` is what it needs beside the photo.
        """
        needed = _FILE_COPIES * size

        def open_and_run() -> T:
            nonlocal needed
            photo = Photo.open(read(), self._settings.photo_limits)
            granted = max(needed, _SMALL_PHOTO_MEMORY)
            needed = _FILE_COPIES * size + photo.memory_needed + extra_memory(photo)
            if needed > granted:
                raise _NeedsMemory
            return job(photo)

        with self._pool.places:
            while True:
                try:
                    if needed <= _SMALL_PHOTO_MEMORY:
                        with suppress(_TooSlow):
                            return await self._quick(open_and_run, size * _UPLOAD_HANDICAP)
                    return await self._slow(open_and_run, needed)
                except _NeedsMemory:
                    continue

    async def evaluation[T](self, job: Callable[[], T]) -> T:
        """Run a job over many photos. It opens each within `memory_for`."""
        self.client.watch()
        with self._pool.evaluation_places:
            await self._enter(self._pool.evaluation_lane, 1, 0)
            try:
                return await self._pool.threads.run(partial(self._supervise, job, many=True))
            finally:
                self._pool.evaluation_lane.leave()

    @contextmanager
    def memory_for(self, size: int, photo: Photo) -> Iterator[None]:
        """In an evaluation's thread: wait for the memory that the photo needs, and hold it."""
        amount = _FILE_COPIES * size + photo.memory_needed
        if amount <= _SMALL_PHOTO_MEMORY:
            yield
            return
        taken = asyncio.run_coroutine_threadsafe(self._take_memory(amount), self._loop).result()
        try:
            yield
        finally:
            self._loop.call_soon_threadsafe(self._pool.memory.leave, taken)

    def check_time(self, running: float = 0) -> None:
        """Raise `TooMuchWork` if the request's jobs have together had their time."""
        if self._spent + running > (limit := self._settings.max_request_seconds):
            raise TooMuchWork(
                f"The request took over {limit:g} s of computing (FACEALIGN_MAX_REQUEST_SECONDS). "
                "Send fewer photos at a time."
            )

    async def _quick[T](self, job: Callable[[], T], handicap: float) -> T:
        pool, timer = self._pool, None
        gate, taken = pool.quick_lane, 1

        def step_out() -> None:
            nonlocal gate, taken, timer
            self.client.watch()
            pool.in_the_way.discard(self)
            share = self._share(_SMALL_PHOTO_MEMORY)
            if pool.memory.try_enter(share, share * _MEMORY_HANDICAP):
                gate.leave(taken)
                gate, taken = pool.memory, share
            else:
                if gate.wanted:
                    pool.in_the_way.add(self)
                timer = self._loop.call_later(_QUICK_SECONDS, step_out)

        await self._enter(gate, taken, handicap)
        timer = self._loop.call_later(_QUICK_SECONDS, step_out)
        try:
            return await pool.threads.run(partial(self._supervise, job))
        finally:
            timer.cancel()
            gate.leave(taken)
            pool.in_the_way.discard(self)

    async def _slow[T](self, job: Callable[[], T], memory: int) -> T:
        self.client.watch()
        taken = await self._take_memory(memory)
        try:
            return await self._pool.threads.run(partial(self._supervise, job))
        finally:
            self._pool.memory.leave(taken)

    async def _take_memory(self, amount: int) -> int:
        share = self._share(amount)
        await self._enter(self._pool.memory, share, share * _MEMORY_HANDICAP)
        return share

    def _share(self, amount: int) -> int:
        """A photo that needs more than there is takes all of it, and so runs alone."""
        return min(max(amount, _SMALL_PHOTO_MEMORY) + _WORKING_MEMORY, self._pool.memory.capacity)

    async def _enter(self, gate: Gate, amount: int, handicap: float) -> None:
        started = time.perf_counter()
        try:
            await gate.enter(self.client, amount, handicap)
        finally:
            self.trace.add("queue", time.perf_counter() - started)

    def _supervise[T](self, job: Callable[[], T], *, many: bool = False) -> T:
        """Limits count the thread's CPU time, so that other requests cannot use them up."""
        started, cpu_started = time.perf_counter(), time.thread_time()

        def supervisor() -> None:
            self.client.check()
            spent = time.thread_time() - cpu_started
            if many:
                self.check_time(spent)
            elif spent > (limit := self._settings.max_photo_seconds):
                raise TooMuchWork(
                    f"The photo took over {limit:g} s of computing (FACEALIGN_MAX_PHOTO_SECONDS). "
                    "Raise min_face_size, give fewer boxes, or use a quicker model."
                )
            if self in self._pool.in_the_way:
                if spent > _MOST_QUICK_SECONDS:
                    raise _TooSlow
            elif self._pool.in_the_way:
                time.sleep(_QUICK_SECONDS)  # Leave the processor to that, so it is soon gone.

        try:
            self.client.check()
            with supervised(supervisor):
                return job()
        finally:
            self._spent += time.thread_time() - cpu_started
            self.trace.add("work", time.perf_counter() - started)

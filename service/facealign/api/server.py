"""One worker: the application under uvicorn, on a socket that is open already."""

import asyncio
import contextlib
import ctypes
import gc
import itertools
import platform
import signal
import socket
import sys
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp

from facealign.api.protocol import GuardedProtocol
from facealign.settings import Settings

BACKLOG = 2048
_ACCEPT_PAUSE_SECONDS = 0.002


def run_worker(settings: Settings, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    """Serve until SIGTERM or SIGINT, then finish the requests in flight."""
    # uvicorn handles the signal while it serves, and raises it again when it has finished.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    config = uvicorn.Config(
        _load(settings),
        http=GuardedProtocol,
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=BACKLOG,
        timeout_keep_alive=settings.idle_timeout_seconds,
        timeout_graceful_shutdown=settings.shutdown_timeout_seconds,
    )
    _Server(config, listener, on_ready, shared=settings.workers > 1).run()


def _load(settings: Settings) -> ASGIApp:
    _tune_malloc()
    gc.disable()  # Imports make many objects and no garbage.
    try:
        from facealign.api.app import create_app

        return create_app(settings)
    finally:
        gc.enable()


def _tune_malloc() -> None:
    """Reuse an ordinary photo's buffers, and give a large photo's back to the system at once.

    Left alone, glibc raises both thresholds after one large photo and then keeps far more.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 8 << 20)
        mallopt(trim_threshold, 32 << 20)


class _Server(uvicorn.Server):
    def __init__(
        self,
        config: uvicorn.Config,
        listener: socket.socket,
        on_ready: Callable[[], None],
        *,
        shared: bool,
    ) -> None:
        super().__init__(config)
        self._listener, self._on_ready, self._shared = listener, on_ready, shared
        self._accepting: asyncio.Task[None] | None = None

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([] if self._shared else [self._listener])
        self._on_ready()
        if self._shared:
            self._accepting = asyncio.create_task(self._accept_in_turn())

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self._accepting:
            self._accepting.cancel()
            await asyncio.wait([self._accepting])
            await self._accept_waiting(BACKLOG)
        await super().shutdown([self._listener])

    async def _accept_in_turn(self) -> None:
        """Pause after each connection, which leaves the next to another worker.

        Otherwise the first worker to wake takes all of a client's pool of connections, for as
        long as they are kept alive. Turns grow while a backlog lasts, so pauses cap no rate.
        """
        self._listener.setblocking(False)
        loop = asyncio.get_running_loop()
        while True:
            with contextlib.suppress(OSError):  # The peer has gone, or descriptors have run out.
                connection, _ = await loop.sock_accept(self._listener)
                await self._adopt(connection)
            for turn in itertools.count(1):
                await asyncio.sleep(_ACCEPT_PAUSE_SECONDS)
                if not await self._accept_waiting(turn):
                    break

    async def _accept_waiting(self, most: int) -> int:
        """Take connections that are waiting already, and count them."""
        for taken in range(most):
            try:
                await self._adopt(self._listener.accept()[0])
            except OSError:
                return taken
        return most

    async def _adopt(self, connection: socket.socket) -> None:
        await asyncio.get_running_loop().connect_accepted_socket(
            lambda: GuardedProtocol(self.config, self.server_state, self.lifespan.state), connection
        )

"""Noticing that a request's client has left."""

import asyncio

from starlette.requests import ClientDisconnect, HTTPConnection, Request


class Client:
    """Watching costs a task, so it starts only for a request that waits or takes long.

    A WebSocket is not watched, for that would take its messages: its route sees it close.
    """

    def __init__(self, connection: HTTPConnection) -> None:
        self._connection = connection
        self._left: asyncio.Future[None] | None = None

    def watch(self) -> asyncio.Future[None]:
        """Done once the client has left or has its answer. The body must have been received."""
        if self._left is None:
            if isinstance(self._connection, Request):
                self._left = asyncio.create_task(_disconnection(self._connection))
            else:
                self._left = asyncio.get_running_loop().create_future()
        return self._left

    def check(self) -> None:
        """Raise `ClientDisconnect` if the client was seen to leave. Any thread may call it."""
        if self._left is not None and self._left.done():
            raise ClientDisconnect


async def _disconnection(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass

"""Limits on a connection before it has a request, which is before any middleware sees it."""

import asyncio
from http import HTTPStatus

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from facealign.api.problems import BadRequest, HeadTooLarge, problem_response
from facealign.errors import FacealignError

MAX_HEAD_BYTES = 64 * 1024
_LAST_CALL_SECONDS = 1


class GuardedProtocol(HttpToolsProtocol):
    """uvicorn's protocol waits for a request's headers without end, and holds any amount."""

    _head_timer: asyncio.TimerHandle | None = None
    _head_bytes: int | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_head_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_head_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self._refuse(HeadTooLarge(f"The URL and headers pass {MAX_HEAD_BYTES:,} bytes."))
        # Bytes stop uvicorn's own idle timer, even if they never make up a request.
        if self._head_timer is None and (self.cycle is None or self.cycle.response_complete):
            self._start_head_timer()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = 0

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._stop_head_timer()
        super().on_headers_complete()

    def shutdown(self) -> None:
        # A connection that has just opened, or is sending headers, has a request on its way.
        if self.cycle is None or self._head_bytes is not None:
            self.retire(within=_LAST_CALL_SECONDS)
            self.loop.call_later(_LAST_CALL_SECONDS, super().shutdown)
        else:
            super().shutdown()

    def send_400_response(self, msg: str) -> None:
        self._refuse(BadRequest("The request is not valid HTTP/1.1."))

    def _refuse(self, error: FacealignError) -> None:
        if self.transport.is_closing():
            return
        response = problem_response(error, {"Connection": "close"})
        status_line = f"HTTP/1.1 {error.status} {HTTPStatus(error.status).phrase}".encode()
        headers = map(b": ".join, response.raw_headers)
        self.transport.write(b"\r\n".join([status_line, *headers, b"", response.body]))
        self.transport.close()

    def _start_head_timer(self) -> None:
        self._head_timer = self.loop.call_later(self.timeout_keep_alive, self.transport.close)

    def _stop_head_timer(self) -> None:
        if self._head_timer:
            self._head_timer.cancel()
            self._head_timer = None

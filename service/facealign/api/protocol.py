"""What happens on a connection before it has a request, and so before any middleware."""

import asyncio
from http import HTTPStatus
from typing import cast

import httptools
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
        self._unset_keepalive_if_required()
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError:
            return self._refuse(BadRequest("The request is not valid HTTP/1.1."))
        except httptools.HttpParserUpgrade as upgrade:
            return self._decline_upgrade(data[upgrade.args[0] :])
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self._refuse(HeadTooLarge(f"The URL and headers pass {MAX_HEAD_BYTES:,} bytes."))
        # Bytes stop uvicorn's own idle timer, even if they never make up a request.
        if self._head_timer is None and (self.cycle is None or self.cycle.response_complete):
            self._start_head_timer()
        return None

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = 0

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._stop_head_timer()
        super().on_headers_complete()
        if self.scope["method"] == "POST" and not self.parser.should_upgrade():
            self.cycle.transport = cast(asyncio.Transport, _HeadWithBody(self.transport))

    def shutdown(self) -> None:
        # A connection that has just opened, or is sending headers, has a request on its way.
        if self.cycle is None or self._head_bytes is not None:
            self.retire(within=_LAST_CALL_SECONDS)
            self.loop.call_later(_LAST_CALL_SECONDS, super().shutdown)
        else:
            super().shutdown()

    def _should_upgrade(self) -> bool:
        return True  # So uvicorn starts no request that asks to; `_decline_upgrade` does.

    def _decline_upgrade(self, rest: bytes) -> None:
        """Parse the request again without `Upgrade`, which makes httptools drop the body.

        Java's HttpClient and `curl --http2` offer an upgrade to HTTP/2 with every first request.
        """
        method = self.parser.get_method()
        if method == b"CONNECT":
            return self._refuse(BadRequest("This service is no proxy."))
        headers = [b": ".join(header) for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        return self.data_received(
            b"\r\n".join([b"%b %b HTTP/1.1" % (method, self.url), *headers, b"", rest])
        )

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


class _HeadWithBody:
    """Sends an answer's head in one write with its body, so that the client wakes only once."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._write, self.close = transport.write, transport.close
        self.is_closing = transport.is_closing
        self._head: bytes | None = None

    def write(self, data: bytes) -> None:
        if self._head is None and not data.startswith(b"HTTP/1.1 100"):
            self._head = data
        elif self._head:
            self._write(self._head + data)
            self._head = b""
        else:
            self._write(data)

"""The outermost middleware: request id, `Server-Timing`, log line and metrics."""

import asyncio
import contextlib
import logging

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from facealign.api.logs import exception_field, write_line
from facealign.api.metrics import Metrics
from facealign.api.problems import UploadStalled
from facealign.api.trace import Trace, start_trace

log = logging.getLogger(__name__)

_CLIENT_LEFT = 499  # As nginx logs it.
_LINGER_SECONDS = 10
_QUIET_ROUTES = frozenset({"/health/live", "/health/ready", "/metrics"})


class Observer:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        exchange = _Exchange(start_trace(scope), receive, send)
        counted = scope["path"].startswith("/v1/")
        self._metrics.in_flight.inc(counted)
        fault = None
        try:
            await self._app(scope, exchange.receive, exchange.send)
        except ClientDisconnect:
            pass
        except Exception as error:  # The application has answered with a problem already.
            fault = error
        finally:
            self._metrics.in_flight.dec(counted)
            self._record(scope, exchange, fault)
        return await exchange.finish()

    def _record(self, scope: Scope, exchange: "_Exchange", fault: Exception | None) -> None:
        trace, status = exchange.trace, exchange.status
        seconds = trace.elapsed()
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.record(route, status, seconds, trace)
        level = logging.ERROR if fault else logging.WARNING if status >= 500 else logging.INFO
        if not log.isEnabledFor(level) or (status == 200 and route in _QUIET_ROUTES):
            return
        # No query, file name or body: they are the caller's, and may hold a secret or a name.
        fields = {
            "event": "request",
            "request_id": trace.request_id,
            "method": scope["method"],
            "path": scope["path"][:200],
            "status": status,
            "duration_ms": round(seconds * 1000, 2),
        }
        if trace.error_code:
            fields["code"] = trace.error_code
        if trace.photos:
            fields |= {"model": trace.model, "photos": trace.photos, "faces": trace.faces}
        message = f"{fields['method']} {fields['path']} {status}"
        write_line(level, message, fields | exception_field(fault))


class _Exchange:
    """One request's messages, both ways."""

    __slots__ = ("_lingering", "_receive", "_received_all", "_send", "status", "trace")

    def __init__(self, trace: Trace, receive: Receive, send: Send) -> None:
        self.trace, self._receive, self._send = trace, receive, send
        self.status = _CLIENT_LEFT
        self._received_all = self._lingering = False

    async def receive(self) -> Message:
        message = await self._receive()
        self._received_all = not message.get("more_body", False)
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [
                *message.get("headers", ()),
                (b"x-request-id", self.trace.request_id.encode()),
                (b"server-timing", self.trace.server_timing()),
                (b"x-content-type-options", b"nosniff"),
            ]
        elif self.status >= 400 and self.status != UploadStalled.status and not self._received_all:
            self._lingering = message["more_body"] = True
        await self._send(message)

    async def finish(self) -> None:
        """After an early refusal has gone out whole, discard what the client is still sending.

        Closing at once would reset the connection, and a client that reads only after it has
        written would see a broken pipe in place of the refusal.
        """
        if self._lingering:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    while not self._received_all:
                        await self.receive()
            await self._send({"type": "http.response.body"})

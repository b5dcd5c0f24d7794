"""Rehearsing requests before the first real one, so that it is as quick as the rest."""

import asyncio
import threading

import numpy as np
from starlette.types import ASGIApp, Message

from facealign.api.service import Service
from facealign.api.trace import start_trace
from facealign.photos.encode import encode


async def warm_up(app: ASGIApp, service: Service) -> None:
    """Start and warm each thread for ordinary photos, then send a photo through the routes."""
    threads = service.settings.threads
    together = threading.Barrier(threads)

    def warm_thread() -> None:
        together.wait()  # No thread takes two of these.
        service.registry.get().warm()

    await asyncio.gather(*(service.pool.ordinary.run(warm_thread) for _ in range(threads)))
    photo = encode(np.full((480, 640, 3), 128, np.uint8), "jpeg")
    form = b'--b\r\nContent-Disposition: form-data; name="image"\r\n\r\n%b\r\n--b--\r\n' % photo
    await _post(app, "/v1/align", b"box=200,150,200,200", form)


async def _post(app: ASGIApp, path: str, query: bytes, form: bytes) -> None:
    async def receive() -> Message:
        return {"type": "http.request", "body": form}

    async def send(_: Message) -> None:
        pass

    scope = {
        "type": "http",
        "method": "POST",
        "path": path,
        "query_string": query,
        "headers": [(b"content-type", b"multipart/form-data; boundary=b")],
    }
    start_trace(scope)
    await app(scope, receive, send)

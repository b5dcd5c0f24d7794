"""Rehearsing requests before the first real one, so that it is as quick as the rest."""

import numpy as np
from starlette.types import ASGIApp, Message

from facealign.api.trace import start_trace
from facealign.photos.encode import encode


async def warm_up(app: ASGIApp) -> None:
    """Send a blank photo through the routes and the pool: once to detect, once to align."""
    photo = encode(np.full((480, 640, 3), 128, np.uint8), "jpeg")
    form = b'--b\r\nContent-Disposition: form-data; name="image"\r\n\r\n%b\r\n--b--\r\n' % photo
    for query in (b"", b"box=200,150,200,200"):
        await _post(app, "/v1/align", query, form)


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

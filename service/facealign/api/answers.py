"""Answers of any size in bounded memory, however slowly their clients read."""

from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import orjson
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from facealign.api.client import Client
from facealign.api.scratch import Scratch, Spool
from facealign.interruption import checkpoint
from facealign.result import Alignment, Face

JSON = "application/json"

# The most that the server is handed at once, and so about what a connection holds.
_CHUNK_BYTES = 64 << 10
# An answer that is made as it is sent is held back until it has this size. A smaller one then has
# a length and all its timings, and a proxy can send its request again if this worker dies.
_HELD_BACK_BYTES = 8 << 20
_FACES_AT_ONCE = 32


class Body(NamedTuple):
    """An answer, to be made piece by piece."""

    pieces: Iterable[bytes]
    media_type: str = JSON
    headers: Mapping[str, str] | None = None

    def hold(self, scratch: Scratch) -> HeldBody:
        """Make it, in the job's thread. It waits in the scratch space, which is counted."""
        spool = Spool(scratch)
        for piece in self.pieces:
            spool.write(piece)
        return HeldBody(spool, self.media_type, self.headers)


class HeldBody(NamedTuple):
    spool: Spool
    media_type: str = JSON
    headers: Mapping[str, str] | None = None

    def chunks(self) -> Iterator[bytes]:
        """Read it, once."""
        with self.spool as spool:
            for start in range(0, spool.size, _CHUNK_BYTES):
                yield spool.read(start, _CHUNK_BYTES)


def alignment_json(
    alignment: Alignment, describe: Callable[[Face], dict[str, Any]] | None = None
) -> Iterator[bytes]:
    """The bytes of `to_json`, a face at a time for a crowd, which as objects would fill memory.

    `describe` takes the place of `Face.to_dict`, for faces that carry more.
    """
    if describe is None and len(alignment.faces) <= _FACES_AT_ONCE:
        yield alignment.to_json()
        return
    before, _, after = replace(alignment, faces=()).to_json().partition(b'"faces":[]')
    yield before + b'"faces":['
    for place, face in enumerate(alignment.faces):
        checkpoint()
        yield b"," * (place > 0) + orjson.dumps((describe or Face.to_dict)(face))
    yield b"]" + after


def answer_with(body: HeldBody, client: Client) -> Response:
    if body.spool.size <= _CHUNK_BYTES:
        with body.spool as spool:
            return Response(spool.read(0, spool.size), 200, body.headers, body.media_type)
    headers = {**(body.headers or {}), "Content-Length": str(body.spool.size)}
    return _Streamed(body._replace(headers=headers), None, client)


async def answer_as_made(
    chunks: AsyncGenerator[bytes], scratch: Scratch, client: Client
) -> Response:
    """JSON with no limit of size. Past a point, more is made only as the client reads."""
    start = HeldBody(Spool(scratch))
    try:
        async for chunk in chunks:
            start.spool.write(chunk)
            if start.spool.size >= _HELD_BACK_BYTES:
                return _Streamed(start, chunks, client)
    except BaseException:
        start.spool.close()
        await chunks.aclose()
        raise
    return answer_with(start, client)


class _Streamed(Response):
    """Each send waits until the server has room, so an unread answer stays out of memory."""

    def __init__(self, start: HeldBody, rest: AsyncGenerator[bytes] | None, client: Client) -> None:
        self.status_code, self.media_type, self.background = 200, start.media_type, None
        self.init_headers(start.headers)
        self._start, self._rest, self._client = start, rest, client

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(chunk: bytes) -> None:
            self._client.check()
            await send({"type": "http.response.body", "body": chunk, "more_body": True})

        self._client.watch()
        try:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            for chunk in self._start.chunks():
                await write(chunk)
            if self._rest:
                async for chunk in self._rest:
                    await write(chunk)
            await send({"type": "http.response.body"})
        finally:
            self._start.spool.close()
            if self._rest:
                await self._rest.aclose()

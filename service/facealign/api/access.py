"""Who may call: API keys, and the origins that browsers may call from."""

import hashlib
import hmac
from collections.abc import Sequence

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from facealign.api.problems import OriginNotAllowed, Unauthorized, problem_response
from facealign.api.trace import header, trace_of

_EXPOSED = ("X-Request-ID", "Server-Timing", "Retry-After", "X-Model", "X-Faces", "X-Transform")


class RequireKey:
    """Refuses a request under /v1 that has no valid key, before its body is read."""

    def __init__(self, app: ASGIApp, keys: Sequence[str]) -> None:
        self._app = app
        self._digests = [hashlib.sha256(key.encode()).digest() for key in keys]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and scope["path"].startswith("/v1"):
            scheme, _, token = header(scope, b"authorization").partition(b" ")
            bearer = token.strip() if scheme.lower() == b"bearer" else b""
            offered = [key for key in (header(scope, b"x-api-key"), bearer) if key]
            if not any(map(self._is_valid, offered)):
                cause = "The API key is not valid." if offered else "An API key is needed."
                error = Unauthorized(f"{cause} Send one in X-API-Key or as a bearer token.")
                trace_of(scope).error_code = error.code
                app = problem_response(error)
        await app(scope, receive, send)

    def _is_valid(self, key: bytes) -> bool:
        # Digests hide a key's length, and trying them all hides which one matched.
        digest = hashlib.sha256(key).digest()
        return sum(hmac.compare_digest(digest, known) for known in self._digests) > 0


class AllowOrigins(CORSMiddleware):
    def __init__(self, app: ASGIApp, origins: Sequence[str]) -> None:
        super().__init__(
            app,
            allow_origins=[origin.rstrip("/").lower() for origin in origins],
            allow_methods=("GET", "POST"),
            allow_headers=("*",),
            expose_headers=_EXPOSED,
        )

    def preflight_response(self, request_headers: Headers) -> Response:
        response = super().preflight_response(request_headers)
        if response.status_code == 200:
            return response
        cause = bytes(response.body).decode()
        return problem_response(OriginNotAllowed(f"{cause} (FACEALIGN_CORS_ORIGINS)."))

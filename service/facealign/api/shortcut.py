"""The way around FastAPI's layers, for the routes whose time is counted in microseconds."""

from collections.abc import Awaitable, Callable

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from facealign.errors import FacealignError


class Shortcut:
    """Calls the endpoints of `router` directly, and leaves every other request to `api`.

    These endpoints take only the request and return a finished response, so FastAPI's middleware,
    routing and dependency solving do nothing for them, at a tenth of a small photo's time.
    """

    def __init__(
        self,
        api: FastAPI,
        router: APIRouter,
        answer_error: Callable[[Request, Exception], Awaitable[Response]],
    ) -> None:
        self._api, self._answer_error = api, answer_error
        self._routes = {r.path: r for r in router.routes if isinstance(r, APIRoute)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = self._routes.get(scope["path"]) if scope.get("method") == "POST" else None
        if route is None:
            # Static files are small, and Starlette would refuse a bad range in plain text.
            scope["headers"] = [pair for pair in scope.get("headers", ()) if pair[0] != b"range"]
            return await self._api(scope, receive, send)
        scope["app"], scope["route"] = self._api, route
        request = Request(scope, receive)
        try:
            response = await route.endpoint(request)
        except Exception as error:
            await (await self._answer_error(request, error))(scope, receive, send)
            if not isinstance(error, FacealignError | ClientDisconnect):
                raise  # To be logged, as FastAPI does.
        else:
            await response(scope, receive, send)
        return None

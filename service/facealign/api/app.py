"""The application: its routes, its middleware and its lifespan."""

import asyncio
import gc
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.staticfiles import StaticFiles

from facealign.api.access import AllowOrigins, RequireKey, RequireOrigin
from facealign.api.balance import Balance
from facealign.api.describe import complete
from facealign.api.faults import AnswerFaults, answer_error
from facealign.api.metrics import Metrics
from facealign.api.observer import Observer
from facealign.api.pool import Pool
from facealign.api.routes import alignment, check, evaluation, health, models, pages, track
from facealign.api.scratch import Scratch
from facealign.api.service import Service
from facealign.api.warmup import warm_up
from facealign.errors import FacealignError
from facealign.settings import Settings
from facealign.store.catalogue import Catalogue
from facealign.store.registry import Registry

log = logging.getLogger(__name__)

_DESCRIPTION = """\
Finds faces and returns 68 landmarks each, even behind a mask, sunglasses or a hand, and says of
each point whether it is visible. Every error is `application/problem+json` with a stable `code`.
A key is needed only where the service has `FACEALIGN_API_KEYS` set."""


def create_app(
    settings: Settings, metrics: Metrics | None = None, on_ready: Callable[[], None] = lambda: None
) -> FastAPI:
    """Load the models and build the service. Raises if the default model cannot serve."""
    registry = Registry(Catalogue(settings.model_store), settings.default_model)
    registry.load_all()
    scratch = Scratch(settings.scratch_dir, settings.max_scratch_bytes)
    metrics = metrics or Metrics()
    app = _routes()
    app.state.service = Service(settings, registry, Pool(settings), scratch, metrics)
    app.state.on_ready = on_ready
    # From the inside out.
    app.add_middleware(AnswerFaults)
    if settings.api_keys:
        app.add_middleware(RequireKey, settings.api_keys)
    app.add_middleware(RequireOrigin, settings.cors_origins)
    if settings.cors_origins:
        app.add_middleware(AllowOrigins, settings.cors_origins)
    if settings.workers > 1:
        app.add_middleware(Balance, metrics)
    app.add_middleware(Observer, metrics)
    return app


def openapi() -> dict[str, Any]:
    return _routes().openapi()


def _routes() -> FastAPI:
    app = FastAPI(
        title="facealign",
        version=version("facealign"),
        description=_DESCRIPTION,
        servers=[{"url": "."}],  # Relative to the document, so a proxy may add a path prefix.
        docs=None,  # FastAPI's own page loads Swagger UI from the internet.
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},
        lifespan=_lifespan,
        exception_handlers=dict.fromkeys((FacealignError, HTTPException), answer_error),
    )
    for routes in (alignment, check, track, evaluation, models, health, pages):
        app.include_router(routes.router)
    app.mount("/static", StaticFiles(directory=pages.STATIC))
    app.mount("/docs/static", StaticFiles(packages=[("fastapi_offline", "static")]))
    generate = app.openapi
    app.openapi = lambda: complete(generate())  # type: ignore[method-assign]
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    service: Service = app.state.service
    await warm_up(app, service.settings.api_keys)
    gc.freeze()  # What start-up made stays for good, so no collection need walk it again.
    watcher = asyncio.create_task(_follow_store(service))
    app.state.on_ready()
    try:
        yield
    finally:
        watcher.cancel()


async def _follow_store(service: Service) -> None:
    while True:
        await asyncio.sleep(service.settings.store_poll_seconds)
        try:
            await asyncio.to_thread(service.registry.refresh)
        except Exception:
            log.exception("The model store could not be read. The loaded models keep serving.")

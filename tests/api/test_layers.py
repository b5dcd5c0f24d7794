"""What the application does for any route, shown on some that are added for the purpose."""

import functools
import json
import logging
import socket
import threading

import httpx
import pytest
import uvicorn
from fastapi import Depends, HTTPException, Request, WebSocket
from fastapi.requests import HTTPConnection
from http_helpers import assert_problem, eventually, metric
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from facealign.api import app as application
from facealign.api.jobs import find_model
from facealign.api.work import Work
from facealign.settings import Settings

ORIGIN, KEY = "https://app.example", {"X-API-Key": "secret"}


async def guard(connection: HTTPConnection):
    if "x-banned" in connection.headers:
        raise HTTPException(401, "Banned.")


async def broken(request: Request):
    raise ZeroDivisionError


async def count_faces(socket: WebSocket):
    model, work = await find_model(socket, None), Work(socket)
    await socket.accept()
    async for frame in socket.iter_bytes():
        faces = (await work.on_photo(len(frame), lambda f=frame: f, model.align)).faces
        work.trace.count(model.name, 1, len(faces))
        await socket.send_text(str(len(faces)))


@pytest.fixture(scope="module")
def extended():
    guarded = functools.partial(application.FastAPI, dependencies=[Depends(guard)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(application, "FastAPI", guarded)
        app = application.create_app(Settings(api_keys="secret", cors_origins=ORIGIN))
    app.get("/v1/broken", include_in_schema=False)(broken)
    app.websocket("/v1/frames")(count_faces)
    server = uvicorn.Server(uvicorn.Config(app, http="h11", lifespan="off", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        with httpx.Client(base_url=url, headers=KEY, trust_env=False, timeout=60) as client:
            yield client
        server.should_exit = True
        thread.join()


def open_socket(client, **options):
    return connect(str(client.base_url.copy_with(scheme="ws", path="/v1/frames")), **options)


def test_a_dependency_of_the_application_guards_every_route(extended):
    for path, operations in extended.get("/openapi.json").json()["paths"].items():
        for method in operations:
            response = extended.request(method, path, headers={"X-Banned": "1"})
            assert_problem(response, 401, "unauthorized", "Banned")


def test_a_fault_is_a_problem_that_a_browser_can_read_and_is_logged(extended, capfd):
    response = extended.get("/v1/broken", headers={"Origin": ORIGIN})
    assert_problem(response, 500, "internal_error", response.headers["x-request-id"])
    assert response.headers["access-control-allow-origin"] == ORIGIN
    assert metric(extended, "facealign_errors_total", code="internal_error") == 1
    assert "ZeroDivisionError" in json.loads(capfd.readouterr().out)["exception"]


@pytest.mark.parametrize(
    ("headers", "origin", "code"),
    [({}, None, "unauthorized"), (KEY, "https://other.example", "origin_not_allowed")],
)
def test_a_websocket_needs_a_key_and_a_listed_origin(extended, headers, origin, code):
    with pytest.raises(InvalidStatus) as refusal:
        open_socket(extended, additional_headers=headers, origin=origin, proxy=None)
    assert json.loads(refusal.value.response.body)["code"] == code


@pytest.mark.parametrize("origin", [None, ORIGIN, "own"])
def test_a_websocket_is_counted_as_it_goes_and_logged_at_its_end(
    extended, portrait_jpeg, caplog, capfd, origin
):
    caplog.set_level(logging.INFO, "facealign")
    origin = str(extended.base_url).rstrip("/") if origin == "own" else origin
    before = metric(extended, "facealign_faces_total")
    with open_socket(extended, additional_headers=KEY, origin=origin, proxy=None) as frames:
        frames.send(portrait_jpeg)
        assert frames.recv() == "1"
        assert metric(extended, "facealign_faces_total") == before + 1
        assert metric(extended, "facealign_requests_in_flight") == 1
        request_id = frames.response.headers["x-request-id"]
    eventually(lambda: metric(extended, "facealign_requests_in_flight") == 0)
    line = json.loads(capfd.readouterr().out)
    assert line.items() >= {"request_id": request_id, "status": 101, "photos": 1}.items()

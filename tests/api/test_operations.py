"""What an operator relies on: keys, logs, metrics, shutdown and promotions."""

import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from http_helpers import (
    answer_on,
    assert_problem,
    begin_post,
    eventually,
    metric,
    refuses_connections,
)

from facealign.store.catalogue import Catalogue
from facealign.store.publish import add_version, promote_version

ORIGIN = "https://app.example"
PREFLIGHT = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-api-key"}


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch")


@pytest.fixture(scope="module")
def guarded(launch, scratch):
    with launch(
        FACEALIGN_API_KEYS="first-secret, second-secret",
        FACEALIGN_CORS_ORIGINS=ORIGIN,
        FACEALIGN_SCRATCH_DIR=scratch,
    ) as server:
        yield server


def test_it_binds_loopback_and_allows_no_origin_by_default(server):
    assert server.url.startswith("http://127.0.0.1:")
    response = server.client.get("/v1/models", headers={"Origin": ORIGIN})
    assert "access-control-allow-origin" not in response.headers


def test_every_v1_route_needs_a_key_and_no_other_does(guarded):
    for path, operations in guarded.client.get("/openapi.json").json()["paths"].items():
        for method in operations:
            response = guarded.client.request(method, path)
            if path.startswith("/v1"):
                assert_problem(response, 401, "unauthorized")
                assert response.headers["www-authenticate"] == "Bearer"
            else:
                assert response.status_code == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"X-API-Key": "first-secret"}, 200),
        ({"Authorization": "bearer second-secret"}, 200),
        ({"X-API-Key": "first-secre"}, 401),
        ({"X-API-Key": ""}, 401),
        ({"X-API-Key": "é".encode()}, 401),
        ({"Authorization": "Basic first-secret"}, 401),
    ],
)
def test_a_key_is_taken_from_either_header(guarded, headers, status):
    assert guarded.client.get("/v1/models", headers=headers).status_code == status


def test_only_the_listed_origin_may_call_from_a_browser(guarded):
    def preflight(origin):
        return guarded.client.options("/v1/align", headers=PREFLIGHT | {"Origin": origin})

    assert preflight(ORIGIN).headers["access-control-allow-origin"] == ORIGIN
    assert_problem(preflight("https://other.example"), 403, "origin_not_allowed")
    refused = guarded.client.post("/v1/align", headers={"Origin": ORIGIN})
    assert (refused.status_code, refused.headers["access-control-allow-origin"]) == (401, ORIGIN)


def test_no_photo_name_or_key_is_left_on_disk_or_in_the_log(guarded, scratch, portrait_jpeg):
    photo = portrait_jpeg + bytes(3_000_000)
    headers = {"X-API-Key": "first-secret", "X-Request-ID": "mine-1"}
    files = {"image": ("private.jpg", photo)}
    assert guarded.client.post("/v1/align", files=files, headers=headers).status_code == 200
    with begin_post(guarded, "/v1/align", 2 * len(photo), photo, "X-API-Key: first-secret\r\n"):
        assert list(scratch.iterdir()) == []
    guarded.wait_for_log(lambda line: line.get("status") == 499)
    log = guarded.log.read_text()
    assert len(guarded.log_lines()) == log.count("\n")
    assert not re.search("private|secret|JFIF|exception", log)


def test_a_request_is_logged_under_its_id_and_timed(server, portrait_jpeg):
    response = server.client.post("/v1/align", content=portrait_jpeg)
    request_id = response.headers["x-request-id"]
    line = server.wait_for_log(lambda line: line.get("request_id") == request_id)
    assert line.items() >= {"path": "/v1/align", "status": 200, "faces": 1}.items()
    timing = dict(re.findall(r"(\w+);dur=([\d.]+)", response.headers["server-timing"]))
    assert list(timing) == ["upload", "queue", "work", "total"]
    assert 0 < float(timing["work"]) <= float(timing["total"])


@pytest.mark.parametrize(("given", "kept"), [("abc-123", True), ('"}{ <b>', False)])
def test_a_callers_request_id_is_kept_if_it_is_plain(client, given, kept):
    response = client.get("/nowhere", headers={"X-Request-ID": given})
    assert (response.headers["x-request-id"] == given) == kept


def test_unknown_paths_add_no_metric_series(client):
    before = metric(client, "facealign_requests_total", route="other")
    client.get("/unheard-of")
    client.get("/v1/models/unheard-of")
    assert "unheard-of" not in client.get("/metrics").text
    assert metric(client, "facealign_requests_total", route="other") == before + 1


@pytest.mark.parametrize("workers", ["1", "2"])
def test_sigterm_finishes_the_requests_in_flight(start_server, portrait_jpeg, workers):
    server = start_server("--workers", workers)
    with begin_post(server, "/v1/align", len(portrait_jpeg), portrait_jpeg[:100]) as connection:
        eventually(lambda: metric(server.client, "facealign_requests_in_flight") == 1)
        server.process.terminate()
        eventually(lambda: refuses_connections(server))
        connection.sendall(portrait_jpeg[100:])
        assert answer_on(connection).json()["faces_detected"] == 1
    assert server.process.wait(30) == 0
    assert "exception" not in server.log.read_text()


def test_promotions_are_taken_up_without_dropping_a_request(start_server, tmp_path, portrait_jpeg):
    source = Catalogue().resolve("classic")
    first, second, third = (add_version(tmp_path, "mine", source) for _ in range(3))
    server = start_server(
        FACEALIGN_MODEL_STORE=tmp_path,
        FACEALIGN_DEFAULT_MODEL="mine",
        FACEALIGN_STORE_POLL_SECONDS=0.05,
    )
    served, done = [], threading.Event()

    def keep_asking():
        while not done.is_set():
            response = server.client.post("/v1/align?box=180,80,95,95", content=portrait_jpeg)
            served.append(response.raise_for_status().json()["model"]["version"])

    with ThreadPoolExecutor(1) as background:
        asking = background.submit(keep_asking)
        try:
            for stored in (second, first):
                promote_version(tmp_path, stored)
                eventually(lambda s=stored: asking.done() or served[-1:] == [s.manifest.version])
            (third.folder / "shape.npz").write_bytes(b"damaged")
            (tmp_path / "mine" / "promoted").write_text("3\n1\n")
            server.wait_for_log(lambda line: "mine:3 is damaged" in line["message"])
            count = len(served)
            eventually(lambda: asking.done() or len(served) > count + 1)
        finally:
            done.set()
        asking.result()
    assert (served[-1], 2 in served, 3 in served) == (1, True, False)
    assert server.client.get("/v1/models/mine").json()["current"] == 1
    pinned = server.client.post("/v1/align?model=mine:3", content=portrait_jpeg)
    assert_problem(pinned, 503, "damaged_model", "mine:3", "checksum")


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"FACEALIGN_MAX_QUEUE": "many"}, "FACEALIGN_MAX_QUEUE"),
        ({"FACEALIGN_API_KEYS": " , "}, "FACEALIGN_API_KEYS"),
        ({"FACEALIGN_API_KEYS": "", "FACEALIGN_REQUIRE_KEYS": "true"}, "lists no key"),
        ({"FACEALIGN_DEFAULT_MODEL": "nobody"}, "no model 'nobody'"),
        ({"FACEALIGN_DEFAULT_MODEL": "nobody", "FACEALIGN_WORKERS": "2"}, "no model 'nobody'"),
    ],
)
def test_a_bad_setting_stops_the_start_with_its_cause(env, words):
    command = [sys.executable, "-m", "facealign", "serve", "--port", "0"]
    ended = subprocess.run(
        command, env=os.environ | env, capture_output=True, text=True, timeout=60
    )
    assert ended.returncode != 0
    assert words in ended.stderr
    assert "Traceback" not in ended.stdout + ended.stderr


def test_the_health_routes_answer(server):
    for probe in ("live", "ready"):
        assert server.client.get(f"/health/{probe}").json() == {"status": "ok"}

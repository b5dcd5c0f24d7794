"""No request harms another: not by its time, its memory, its leaving, or its unread answer."""

import contextlib
import select
import socket

import httpx
import numpy as np
import pytest
from http_helpers import answer_on, assert_problem, begin_post, eventually, metric, points, saved

# Many seconds of work, whatever the photo.
SLOW = "/v1/align?model=classic" + "&box=170,70,110,110" * 500


@pytest.fixture(scope="module")
def small(launch):
    with launch(FACEALIGN_PHOTO_MEMORY_BYTES="200MB", FACEALIGN_MAX_SCRATCH_BYTES="20MB") as server:
        yield server


@pytest.fixture(scope="module")
def large_photo(portrait):
    """Like any slow job, it needs over half of the small server's memory."""
    return saved(np.pad(portrait, ((0, 2000), (0, 2000), (0, 0))))


@pytest.fixture(scope="module")
def crowd(portrait):
    return saved(np.tile(portrait[40:200:2, 145:305:2], (8, 8, 1)))


def post(server, path, body, request_id, headers=""):
    return begin_post(server, path, len(body), body, f"X-Request-ID: {request_id}\r\n{headers}")


def post_form(server, path, files, request_id):
    form = httpx.Request("POST", server.url, files=files)
    content_type = f"Content-Type: {form.headers['Content-Type']}\r\n"
    return post(server, path, form.read(), request_id, content_type)


def is_answered(connection):
    return bool(select.select([connection], [], [], 0)[0])


def await_in_flight(server, count):
    eventually(lambda: metric(server.client, "facealign_requests_in_flight") == count)


def log_line(server, request_id):
    return server.wait_for_log(lambda line: line.get("request_id") == request_id)


@pytest.mark.parametrize("count", [1, 4])
def test_a_portrait_passes_slow_requests_which_stop_when_their_clients_leave(
    small, portrait_jpeg, count
):
    names = [f"slow-{count}-{number}" for number in range(count)]
    with contextlib.ExitStack() as stack:
        slow = [stack.enter_context(post(small, SLOW, portrait_jpeg, name)) for name in names]
        await_in_flight(small, count)
        assert small.client.post("/v1/align", content=portrait_jpeg).json()["faces"]
        assert not any(map(is_answered, slow))
    for name in names:
        line = log_line(small, name)
        assert (line["status"], "photos" in line) == (499, False)


def test_large_photos_and_evaluations_wait_for_memory_and_a_portrait_does_not(
    small, large_photo, portrait_jpeg
):
    stability, files = "/v1/evaluate/stability?trials=1", {"files": ("a.jpg", large_photo)}
    with post(small, SLOW, large_photo, "holder") as holder:
        await_in_flight(small, 1)
        small.client.post("/v1/align", content=portrait_jpeg).raise_for_status()
        with (
            post(small, "/v1/align", large_photo, "patient") as patient,
            post_form(small, stability, files, "evaluation") as evaluation,
        ):
            with post(small, "/v1/align", large_photo, "impatient"):
                await_in_flight(small, 4)
            line = log_line(small, "impatient")
            assert (line["status"], "photos" in line) == (499, False)
            for _ in range(20):
                small.client.post("/v1/align", content=portrait_jpeg).raise_for_status()
            assert not any(map(is_answered, (holder, patient, evaluation)))
            holder.close()
            assert answer_on(patient).status_code == answer_on(evaluation).status_code == 200


def test_an_evaluation_stops_when_its_client_leaves(small, portrait_jpeg):
    path = "/v1/evaluate/stability?model=classic&trials=100"
    with post_form(small, path, {"files": ("a.jpg", portrait_jpeg)}, "abandoned"):
        await_in_flight(small, 1)
    assert log_line(small, "abandoned")["status"] == 499


def test_a_photo_a_batch_and_an_evaluation_each_have_a_limit_of_time(start_server, portrait_jpeg):
    client = start_server(
        FACEALIGN_MAX_PHOTO_SECONDS=0.5, FACEALIGN_MAX_REQUEST_SECONDS=0.02
    ).client
    photo = client.post(SLOW, content=portrait_jpeg)
    assert_problem(photo, 413, "too_much_work", "0.5 s", "FACEALIGN_MAX_PHOTO_SECONDS")
    batch = client.post("/v1/align/batch", files=[("images", portrait_jpeg)] * 100)
    first, *_, last = batch.json()["results"]
    assert (first["faces_detected"], last["error"]["code"]) == (1, "too_much_work")
    files = {"files": ("a.jpg", portrait_jpeg)}
    evaluation = client.post("/v1/evaluate/stability?trials=100", files=files)
    assert_problem(evaluation, 413, "too_much_work", "FACEALIGN_MAX_REQUEST_SECONDS")


def test_an_unread_answer_counts_as_scratch_space_until_its_client_leaves(small, portrait_jpeg):
    noise = saved(np.random.default_rng(0).integers(0, 256, (2000, 2000, 3), np.uint8), quality=80)
    path = "/v1/overlay?format=png&box=0,0,99,99"
    with post(small, path, noise, "deaf") as deaf:
        assert deaf.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 200"
        refusal = small.client.post(path, content=noise)
        assert_problem(refusal, 503, "overloaded", "FACEALIGN_MAX_SCRATCH_BYTES")
        assert small.client.post("/v1/align", content=portrait_jpeg).status_code == 200
    assert log_line(small, "deaf")["status"] == 499
    whole = small.client.post(path, content=noise)
    assert len(whole.content) == int(whole.headers["content-length"]) > 10_000_000


def test_a_crowds_answer_is_the_python_calls(client, model, crowd):
    served, expected = client.post("/v1/align", content=crowd).json(), model.align(crowd).to_dict()
    assert len(served["faces"]) == len(expected["faces"]) > 32
    assert served | {"faces": []} == expected | {"faces": []}
    for face, wanted in zip(served["faces"], expected["faces"], strict=True):
        assert face.keys() == wanted.keys()
        assert points(face) == pytest.approx(points(wanted), abs=0.02)


def test_a_batchs_answer_may_be_larger_than_the_scratch_space(small, portrait_jpeg):
    query = {"crop": "arcface", "crop_size": 1024}
    alone = small.client.post("/v1/align", params=query, content=portrait_jpeg)
    count = 21_000_000 // len(alone.raise_for_status().content) + 1
    files = [("images", ("a", portrait_jpeg))] * count
    batch = small.client.post("/v1/align/batch", params=query, files=files)
    assert batch.json()["results"] == [{"filename": "a"} | alone.json()] * count

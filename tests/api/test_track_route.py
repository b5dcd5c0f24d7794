"""`/v1/track`, through the real server."""

import base64
import json
import select

import pytest
from http_helpers import assert_problem, eventually, metric, saved
from http_helpers import connect as connect_tcp
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.frames import Frame, Opcode
from websockets.sync.client import connect

KEY = "a/b+c?=é"
OFFERED = ["facealign", "key." + base64.urlsafe_b64encode(KEY.encode()).decode().rstrip("=")]


def open_track(server, query="", **options):
    url = f"ws://127.0.0.1:{server.port}/v1/track?{query}"
    return connect(url, proxy=None, open_timeout=60, **options)


def ask(track, frame):
    track.send(frame)
    answer = track.recv(60)
    assert isinstance(answer, str)
    return json.loads(answer)


def refusal(server, query="", **options):
    with pytest.raises(InvalidStatus) as refused, open_track(server, query, **options):
        pass
    return refused.value.response.status_code, json.loads(refused.value.response.body)["code"]


@pytest.fixture(scope="module")
def strict(launch):
    limits = {"MAX_TRACKS": 1, "MAX_FRAME_BYTES": "1MB", "IDLE_TIMEOUT_SECONDS": 3, "API_KEYS": KEY}
    with launch(**{f"FACEALIGN_{name}": value for name, value in limits.items()}) as server:
        server.client.headers["Connection"] = "close"  # Never race the short idle timeout.
        yield server


@pytest.fixture
def vacant(strict):
    eventually(lambda: metric(strict.client, "facealign_requests_in_flight") == 0)
    return strict


def test_each_connection_is_a_track_of_its_own_as_in_python(server, model, portrait):
    frames = [saved(portrait[:, 5 * i :][:, :400], kind) for i, kind in enumerate(["JPEG", "PNG"])]
    tracker = model.tracker(aligner="sparse")
    with open_track(server, "aligner=sparse") as one, open_track(server, "aligner=sparse") as other:
        for frame in frames:
            assert ask(one, frame) == ask(other, frame) == tracker.update(frame).to_dict()


def test_a_bad_frame_gets_an_error_and_the_track_goes_on(server, portrait_jpeg):
    before = metric(server.client, "facealign_errors_total", code="damaged_photo")
    with open_track(server) as track:
        frames = portrait_jpeg, b"hello", portrait_jpeg[:9000], "text", b"", portrait_jpeg
        answers = [ask(track, frame) for frame in frames]
    assert [answer["frame"] for answer in answers] == list(range(6))
    codes = [answer["error"]["code"] for answer in answers[1:-1]]
    assert codes == ["not_a_photo", "damaged_photo", "bad_upload", "not_a_photo"]
    assert answers[0]["faces"][0]["id"] == answers[-1]["faces"][0]["id"] == 0
    assert metric(server.client, "facealign_errors_total", code="damaged_photo") == before + 1


def test_frames_that_are_sent_ahead_are_all_answered_in_order(server, portrait_jpeg):
    before = metric(server.client, "facealign_photos_total")
    with open_track(server, max_queue=None) as track:
        for _ in range(20):
            track.send(portrait_jpeg)
        assert [json.loads(track.recv(60))["frame"] for _ in range(20)] == list(range(20))
    assert metric(server.client, "facealign_photos_total") == before + 20


def test_a_client_that_sends_too_fast_is_held_back(server, portrait_jpeg):
    """It reads no answer, so the service stops reading too, and its sending blocks."""
    message = Frame(Opcode.BINARY, portrait_jpeg).serialize(mask=True)
    with connect_tcp(server) as connection:
        connection.sendall(
            b"GET /v1/track HTTP/1.1\r\nHost: test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
            b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: " + b"A" * 22 + b"==\r\n\r\n"
        )
        assert b" 101 " in connection.recv(4096)
        sent, before = 0, None
        while (done := metric(server.client, "facealign_photos_total")) != before:
            before = done
            while select.select([], [connection], [], 1)[1]:
                sent += connection.send(message[sent % len(message) :][:4096])
                assert sent < 100_000_000
        assert server.client.post("/v1/align", content=portrait_jpeg).status_code == 200
    eventually(lambda: metric(server.client, "facealign_requests_in_flight") == 0)
    assert not [
        line
        for line in server.log_lines()
        if line.get("path") == "/v1/track" and "exception" in line
    ]


def test_a_bad_handshake_is_refused_with_a_problem(server):
    assert refusal(server, "model=absent") == (404, "model_not_found")
    assert refusal(server, "box=1,2,3,4") == (422, "bad_parameter")
    assert refusal(server, origin="https://other.example") == (403, "origin_not_allowed")
    assert_problem(server.client.get("/v1/track"), 400, "bad_request", "WebSocket")


def test_a_browser_gives_its_key_as_a_subprotocol(vacant, portrait_jpeg):
    assert refusal(vacant) == (401, "unauthorized")
    assert refusal(vacant, subprotocols=["facealign", "key.d3Jvbmc"]) == (401, "unauthorized")
    with open_track(vacant, subprotocols=OFFERED) as track:
        assert track.subprotocol == "facealign"
        assert ask(track, portrait_jpeg)["faces_detected"] == 1
    assert OFFERED[1] not in vacant.log.read_text()


def test_tracks_are_limited_and_an_idle_one_gives_up_its_place(vacant):
    with open_track(vacant, subprotocols=OFFERED) as track:
        assert refusal(vacant, subprotocols=OFFERED) == (503, "overloaded")
        with pytest.raises(ConnectionClosed, match="IDLE_TIMEOUT"):
            track.recv(60)
    with open_track(vacant, subprotocols=OFFERED) as track:
        assert ask(track, b"")["frame"] == 0


def test_a_message_over_the_limit_closes_the_track(vacant):
    with open_track(vacant, subprotocols=OFFERED) as track, pytest.raises(ConnectionClosed) as end:
        ask(track, bytes(1_000_001))
    assert end.value.rcvd.code == 1009

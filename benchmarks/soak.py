"""The service's memory and manners under load, on Linux.

    python benchmarks/soak.py [--photos FOLDER] [--requests 3000] [--cap-mb 3500] [PART...]

The parts are ordinary, largest, refusals, floods, slow and worst. The worker's memory is capped at
the bound that docs/operations.md states. Prints each figure, and exits with 1 if a check fails.
"""

import argparse
import contextlib
import io
import json
import resource
import select
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import httpx
import numpy as np
from PIL import Image
from skimage import data

CLIENTS = 8
PORTRAIT = Image.fromarray(data.astronaut())


class Worker:
    """A running service, and the checks made on it."""

    def __init__(self, pid: int, url: str) -> None:
        self.pid, self.url, self.failed = pid, httpx.URL(url), False

    @cached_property
    def client(self) -> httpx.Client:
        limits = httpx.Limits(max_connections=None)
        return httpx.Client(base_url=self.url, timeout=600, limits=limits, trust_env=False)

    def align(self, photo: bytes | Iterable[bytes]) -> httpx.Response:
        return self.client.post("/v1/align", content=photo)

    def seconds(self, photo: bytes) -> float:
        """The service's own time for a photo."""
        return float(self.align(photo).headers["server-timing"].rpartition("=")[2]) / 1000

    def megabytes(self, field: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6

    def peak(self) -> float:
        """The most memory held since the last call."""
        peak = self.megabytes("VmHWM")
        Path(f"/proc/{self.pid}/clear_refs").write_text("5")
        return peak

    def connect(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.url.port), timeout=600)

    def send(self, path: str, **sent: object) -> socket.socket:
        """A whole request, whose answer is not read."""
        request = self.client.build_request("POST", path, **sent)
        headers = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
        connection = self.connect()
        connection.sendall(f"POST {path} HTTP/1.1\r\n{headers}\r\n".encode())
        for chunk in request.stream:
            connection.sendall(chunk)
        return connection

    def longest_portrait(self, until: Callable[[], bool]) -> float:
        photo, waits = saved(portrait(640, 480)), []
        while not waits or not until():
            waits.append(self.align(photo).raise_for_status().elapsed.total_seconds())
            time.sleep(0.1)
        return max(waits)

    def is_idle(self) -> bool:
        return "facealign_requests_in_flight 0" in self.client.get("/metrics").text

    def check(self, passed: bool, what: str) -> None:
        self.failed |= not passed
        print("ok  " if passed else "FAIL", what, flush=True)


@contextlib.contextmanager
def running(workers: int = 1, env: dict[str, str] | None = None) -> Iterator[Worker]:
    with tempfile.NamedTemporaryFile() as log:
        command = [sys.executable, "-m", "facealign", "serve", "--port", "0"]
        process = subprocess.Popen([*command, "--workers", str(workers)], stdout=log, env=env)
        try:
            while not (
                ready := [x for x in Path(log.name).read_text().split("\n") if '"url"' in x]
            ):
                if process.poll() is not None:
                    sys.exit("The service did not start.")
                time.sleep(0.005)
            yield Worker(process.pid, json.loads(ready[0])["url"])
        finally:
            process.terminate()
            process.wait()


def saved(image: Image.Image, kind: str = "JPEG", **options: object) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, quality=90, compress_level=1, **options)
    return file.getvalue()


def portrait(width: int, height: int) -> Image.Image:
    return PORTRAIT.resize((width, height), Image.BILINEAR, (0, 0, 512, 512 * height / width))


def group(columns: int = 20, rows: int = 10, side: int = 160) -> bytes:
    face = PORTRAIT.resize((side, side), box=(165, 60, 285, 180))
    sheet = Image.new("RGB", (columns * side, rows * side))
    for place in range(columns * rows):
        sheet.paste(face, (place % columns * side, place // columns * side))
    return saved(sheet)


def ordinary_load(worker: Worker, photos: list[bytes], requests: int) -> None:
    photo = saved(portrait(640, 480))
    first, *rest = (worker.seconds(photo) for _ in range(10))
    usual = statistics.median(rest)
    worker.check(first < 2 * usual, f"first request {first * 1e3:.1f} ms, later {usual * 1e3:.1f}")

    alone = [worker.align(photo).raise_for_status().content for photo in photos]
    before = worker.megabytes()

    def same(number: int) -> bool:
        return worker.align(photos[number % len(photos)]).content == alone[number % len(photos)]

    with ThreadPoolExecutor(CLIENTS) as clients:
        equal = sum(clients.map(same, range(requests)))
    growth, peak = worker.megabytes() - before, worker.peak()
    worker.check(equal == requests, f"{equal} of {requests} answers equal the lone one")
    worker.check(peak < 400, f"peak memory {peak:.0f} MB")
    worker.check(growth < 30, f"growth {growth:.1f} MB")


def largest_photos(worker: Worker) -> None:
    small = saved(portrait(640, 480))
    cases = {
        "200-megapixel JPEG": (saved(portrait(16320, 12240)), 1),
        "54-megapixel PNG": (saved(portrait(8500, 6400), "PNG"), 1),
        "100 MB motion photo": (small + bytes(100_000_000), 1),
        "group of 200": (group(), 200),
    }
    for name, (photo, faces) in cases.items():
        with ThreadPoolExecutor(CLIENTS) as clients:
            pending = [clients.submit(worker.align, photo) for _ in range(CLIENTS)]
            wait = worker.longest_portrait(lambda p=pending: all(future.done() for future in p))
        found = [future.result().json().get("faces_detected", 0) for future in pending]
        worker.check(
            min(found) >= faces,
            f"{CLIENTS} × {name} at once: {min(found)} faces, peak {worker.peak():.0f} MB, "
            f"then {worker.megabytes():.0f} MB; "
            f"portraits meanwhile took up to {wait:.3f} s",
        )


def refusals(worker: Worker) -> None:
    small = saved(portrait(640, 480))
    size_at = small.index(b"\xff\xc0") + 5
    cases = {
        "a header that claims 3.6 gigapixels": (
            small[:size_at] + struct.pack(">HH", 60_000, 60_000) + small[size_at + 4 :]
        ),
        "2 GB in chunks": (bytes(1_000_000) for _ in range(2000)),
    }
    for name, body in cases.items():
        status = worker.align(body).status_code
        worker.check(status == 413, f"{name}: {status}, peak {worker.peak():.0f} MB")


def floods(worker: Worker) -> None:
    photo = saved(portrait(640, 480))
    head = b"POST /v1/align HTTP/1.1\r\nHost: soak\r\nContent-Length: %d\r\n\r\n"
    with contextlib.ExitStack() as stack:
        for _ in range(400):
            stack.enter_context(worker.connect()).sendall(head % 2_000_000 + bytes(900_000))
        status = worker.align(photo).status_code
        peak = worker.peak()
        worker.check(status == 200, f"beside 400 stalled uploads: {status}, peak {peak:.0f} MB")
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(worker.connect()) for _ in range(400)]
        for connection in connections:
            connection.sendall(head % len(photo) + photo)
        statuses = Counter(int(connection.recv(12)[9:]) for connection in connections)
    peak = worker.peak()
    worker.check(set(statuses) == {200, 503}, f"400 at once: {dict(statuses)}, peak {peak:.0f} MB")


def slow_requests(worker: Worker) -> None:
    crowd = group(50, 40, 38)
    for count in (1, CLIENTS):
        with contextlib.ExitStack() as stack:
            for _ in range(count):
                path = "/v1/align?model=classic&min_face_size=20"
                stack.enter_context(worker.send(path, content=crowd))
            end = time.monotonic() + 8
            wait = worker.longest_portrait(lambda end=end: time.monotonic() > end)
        left = time.monotonic()
        worker.longest_portrait(worker.is_idle)
        worker.check(
            wait < 1,
            f"beside {count} × 2,000 faces with classic, a portrait took up to {wait:.2f} s; "
            f"the work ended {time.monotonic() - left:.1f} s after its clients left; "
            f"peak {worker.peak():.0f} MB",
        )


def worst_mix(worker: Worker) -> None:
    """All that takes memory, at once, from clients that never read."""
    sheet = Image.new("RGB", (8360, 8360), "grey")
    sheet.paste(portrait(1500, 1500))
    webp = saved(sheet, "WEBP", lossless=True, method=0).ljust(127_000_000, b"\0")
    noise = np.random.default_rng(0).integers(0, 256, (1500, 2000, 3), np.uint8)
    grainy, crowd, dense = saved(Image.fromarray(noise)), group(side=50), group(50, 40, 38)
    requests = [
        *[("/v1/overlay?format=png&box=0,0,99,99", {"content": grainy})] * 30,
        ("/v1/align/batch", {"files": [("images", crowd)] * 1000}),
        ("/v1/evaluate/stability?trials=1", {"files": [("files", ("a.webp", webp))]}),
        ("/v1/overlay?format=png", {"content": webp}),
        ("/v1/align", {"content": webp}),
        ("/v1/align?detector=viola_jones&min_face_size=1", {"content": saved(sheet)}),
    ]
    head = b"POST /v1/align HTTP/1.1\r\nHost: soak\r\nContent-Length: 2000000\r\n\r\n"
    with contextlib.ExitStack() as stack:
        for _ in range(400):
            stack.enter_context(worker.connect()).sendall(head + bytes(900_000))
        waiting = [stack.enter_context(worker.send(path, **sent)) for path, sent in requests]
        for _ in range(4):
            path = "/v1/align?model=classic&min_face_size=20"
            stack.enter_context(worker.send(path, content=dense))
        wait = worker.longest_portrait(lambda: select.select(waiting, [], [], 0)[0] == waiting)
        statuses = Counter(int(connection.recv(12)[9:]) for connection in waiting)
    worker.longest_portrait(worker.is_idle)
    worker.check(
        set(statuses) == {200},
        f"the worst mix: {dict(statuses)}, peak {worker.peak():.0f} MB, "
        f"then {worker.megabytes():.0f} MB; a portrait took up to {wait:.2f} s",
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--photos", type=Path, help="a folder of JPEGs; by default, one portrait")
    parser.add_argument("--requests", type=int, default=3000)
    parser.add_argument("--cap-mb", type=int, default=3500)
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default, all")
    args = parser.parse_args()
    if args.photos:
        photos = [path.read_bytes() for path in sorted(args.photos.glob("*.jpg"))[:200]]
    else:
        photos = [saved(portrait(width, width * 3 // 4)) for width in range(320, 2000, 56)]

    parts = {
        "ordinary": lambda worker: ordinary_load(worker, photos, args.requests),
        "largest": largest_photos,
        "refusals": refusals,
        "floods": floods,
        "slow": slow_requests,
        "worst": worst_mix,
    }
    if unknown := set(args.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    with running() as worker, worker.client:
        resource.prlimit(worker.pid, resource.RLIMIT_DATA, (args.cap_mb * 10**6,) * 2)
        for name in args.parts or parts:
            parts[name](worker)
        return int(worker.failed)


if __name__ == "__main__":
    sys.exit(main())

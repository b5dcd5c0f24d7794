"""What the service costs and how it scales, on Linux. Both need a quiet machine.

    python benchmarks/serving.py workers
    python benchmarks/serving.py overhead [CHECKOUT]

`workers` compares the portraits a second of two workers and of one. `overhead` gives the CPU time
that HTTP adds to a portrait, in turns with another checkout's if one is named.
"""

import argparse
import contextlib
import http.client
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from soak import CLIENTS, Worker, portrait, running, saved

PHOTO = saved(portrait(640, 480))
ROUNDS, SECONDS = 3, 2.0
# The overhead is a small difference of large times, so the sides take many short turns.
TURNS, CALLS = 80, 20

# Answers each line with the CPU time of that many Python calls.
PYTHON_CALLS = """
import sys, time, facealign
model, photo = facealign.load(), sys.stdin.buffer.read(int(sys.argv[1]))
for line in sys.stdin.buffer:
    started = time.process_time()
    for _ in range(int(line)):
        model.align(photo).to_json()
    print(time.process_time() - started, flush=True)
"""


def post(connection: http.client.HTTPConnection) -> None:
    """The lightest client at hand, for it shares the cores with the service."""
    connection.request("POST", "/v1/align", PHOTO)
    with connection.getresponse() as answer:
        answer.read()
        assert answer.status == 200


def connect(worker: Worker) -> contextlib.closing[http.client.HTTPConnection]:
    return contextlib.closing(http.client.HTTPConnection("127.0.0.1", worker.client.base_url.port))


def rate(worker: Worker) -> float:
    end = time.monotonic() + SECONDS

    def count(_: int) -> int:
        done = 0
        with connect(worker) as connection:
            while time.monotonic() < end:
                post(connection)
                done += 1
        return done

    with ThreadPoolExecutor(CLIENTS) as clients:
        return sum(clients.map(count, range(CLIENTS))) / SECONDS


def compare_workers() -> None:
    with running(1) as one, running(2) as two:
        rates = [(rate(one), rate(two)) for _ in range(ROUNDS)]
    single, double = map(statistics.median, zip(*rates, strict=True))
    print(f"one worker {single:.0f}/s, two {double:.0f}/s: {double / single:.2f} times")


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def added_seconds(worker: Worker, python: subprocess.Popen[bytes]) -> float:
    started = cpu_seconds(worker.pid)
    with connect(worker) as connection:
        for _ in range(CALLS):
            post(connection)
    served = cpu_seconds(worker.pid) - started
    python.stdin.write(b"%d\n" % CALLS)
    return (served - float(python.stdout.readline())) / CALLS


def compare_overheads(checkouts: list[Path]) -> None:
    # The service's own thread settings, or the Python call would count idle threads' spinning.
    pools = dict.fromkeys(
        ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
    )
    with contextlib.ExitStack() as stack:
        sides = []
        for checkout in checkouts:
            env = os.environ | pools | {"PYTHONPATH": str(checkout / "service")}
            command, pipe = [sys.executable, "-c", PYTHON_CALLS, str(len(PHOTO))], subprocess.PIPE
            python = subprocess.Popen(command, 0, env=env, stdin=pipe, stdout=pipe)
            stack.enter_context(python).stdin.write(PHOTO)
            sides.append((stack.enter_context(running(1, env)), python))
        rounds = [[added_seconds(*side) for side in sides] for _ in range(TURNS)]
    for checkout, added in zip(checkouts, zip(*rounds, strict=True), strict=True):
        print(f"{checkout}: HTTP adds {statistics.median(added) * 1e3:.2f} ms of CPU time")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("measure", choices=["workers", "overhead"])
    parser.add_argument("others", nargs="*", type=Path, metavar="CHECKOUT")
    args = parser.parse_args()
    if args.measure == "workers":
        compare_workers()
    else:
        compare_overheads([Path(__file__).resolve().parents[1], *args.others])

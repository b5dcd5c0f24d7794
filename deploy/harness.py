"""What the deployment checks share."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import httpx
from matplotlib import cbook

ROOT = Path(__file__).resolve().parents[1]
# Grace Hopper, by the US Navy (public domain).
PORTRAIT = Path(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)).read_bytes()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def client_of(url):
    return httpx.Client(base_url=url, timeout=3600, trust_env=False)


@contextlib.contextmanager
def serving(command, url, log, **options):
    """Run `command` until the block ends, once `url` says that it is ready."""
    with log.open("ab") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=output, start_new_session=True, **options
        )
    try:
        deadline = time.monotonic() + 60
        with client_of(url) as client:
            while not _ready(client):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _ready(client):
    with contextlib.suppress(httpx.TransportError):
        return client.get("/health/ready").status_code == 200
    return False

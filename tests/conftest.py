"""Photos, loaded models and real servers for every test."""

import contextlib
import io
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import httpx
import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

import facealign

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def own_environment():
    """A command run in this process sets thread counts, which later tests must not inherit."""
    with mock.patch.dict(os.environ):
        yield


def _read_only(pixels):
    pixels = np.array(pixels)
    pixels.flags.writeable = False
    return pixels


@pytest.fixture(scope="session")
def portrait():
    """Eileen Collins, by NASA (public domain), from scikit-image: 512×512 RGB, read-only."""
    from skimage import data

    return _read_only(data.astronaut())


@pytest.fixture(scope="session")
def portrait_jpeg(portrait):
    file = io.BytesIO()
    Image.fromarray(portrait).save(file, "JPEG", quality=95)
    return file.getvalue()


@pytest.fixture(scope="session")
def second_portrait():
    """Grace Hopper, by the US Navy (public domain), from matplotlib: 512×600 RGB, read-only."""
    from matplotlib import cbook

    with Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)) as image:
        return _read_only(image.convert("RGB"))


@pytest.fixture(scope="session")
def model():
    return facealign.load("default")


@pytest.fixture(scope="session")
def classic():
    return facealign.load("classic")


@pytest.fixture(scope="session")
def shared_data():
    """The research data beside the checkout, which may not be redistributed."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the research data is not here")
    return folder


class Server:
    """A `facealign serve` process on a free loopback port."""

    def __init__(self, log, arguments, env):
        self.log = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [Path(sys.executable).with_name("facealign"), "serve", "--port", "0", *arguments],
                env=os.environ | {name: str(value) for name, value in env.items()},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            self.url = self.wait_for_log(lambda line: line.get("event") == "ready")["url"]
        except BaseException:
            self.process.kill()
            self.process.wait()
            raise
        self.port = httpx.URL(self.url).port
        self.client = httpx.Client(base_url=self.url, timeout=120, trust_env=False, verify=False)

    def log_lines(self):
        whole_lines = self.log.read_text().split("\n")[:-1]
        return [json.loads(line) for line in whole_lines if line.startswith("{")]

    def wait_for_log(self, matches, timeout=60):
        """The first log line that `matches`."""
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            ended = self.process.poll() is not None
            if line := next(filter(matches, self.log_lines()), None):
                return line
            if ended:
                break
            time.sleep(0.02)
        raise AssertionError(f"The server never logged the line:\n{self.log.read_text()}")

    def stop(self):
        self.client.close()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@pytest.fixture(scope="session")
def launch(tmp_path_factory):
    """As `start_server`, but a context manager, for fixtures of a wider scope."""

    @contextlib.contextmanager
    def launch(*arguments, **env):
        server = Server(tmp_path_factory.mktemp("server") / "log", arguments, env)
        try:
            yield server
        finally:
            server.stop()

    return launch


@pytest.fixture
def start_server(launch):
    """`start_server("--workers", "2", FACEALIGN_MAX_QUEUE=1)` gives a `Server` for this test."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **env: stack.enter_context(launch(*arguments, **env))


@pytest.fixture(scope="session")
def server(launch):
    """The server with default settings that most tests share."""
    with launch() as server:
        yield server


@pytest.fixture(scope="session")
def client(server):
    return server.client

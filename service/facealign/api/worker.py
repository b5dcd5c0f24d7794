"""One worker: the application under uvicorn, on a socket that is open already."""

import ctypes
import gc
import platform
import signal
import socket
import sys
from collections.abc import Callable, Sequence

import uvicorn

from facealign.api.tally import Tally
from facealign.settings import Settings

BACKLOG = 2048
_MAX_HEAD_BYTES = 64 << 10
# A kept-alive client reconnects this often, and so finds new replicas.
_CONNECTION_SECONDS = 60
# After SIGTERM, a request that is already on its way has this long to arrive.
_LAST_CALL_SECONDS = 1
# A portrait takes the interpreter's lock many times, and a busy thread may keep it this long.
_SWITCH_SECONDS = 0.001


def run_worker(
    settings: Settings,
    listener: socket.socket,
    on_ready: Callable[[], None],
    own: Tally | None = None,
    others: Sequence[Tally] = (),
) -> None:
    """Serve until SIGTERM or SIGINT, then finish the requests in flight."""
    # uvicorn handles the signal while it serves, and raises it again when it has finished.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    sys.setswitchinterval(_SWITCH_SECONDS)
    _tune_malloc()
    gc.disable()  # Imports make many objects and no garbage.
    from facealign.api.app import create_app
    from facealign.api.metrics import Metrics

    app = create_app(settings, Metrics(own, others), on_ready)
    gc.enable()
    config = uvicorn.Config(
        app,
        # httptools is quicker, but drops the body of a request that offers HTTP/2, as the first of
        # Java's HttpClient does.
        http="h11",
        h11_max_incomplete_event_size=_MAX_HEAD_BYTES,
        ws_max_size=settings.max_frame_bytes,
        ws_per_message_deflate=False,  # Photos are compressed already.
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=BACKLOG,
        limit_connection_max_age=_CONNECTION_SECONDS,
        timeout_keep_alive=settings.idle_timeout_seconds,
        timeout_lame_duck=_LAST_CALL_SECONDS,
        timeout_graceful_shutdown=settings.shutdown_timeout_seconds,
    )
    uvicorn.Server(config).run([listener])


def _tune_malloc() -> None:
    """Reuse an ordinary photo's buffers, and give a large photo's back to the system at once.

    Left alone, glibc raises both thresholds after one large photo and then keeps far more.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 8 << 20)
        mallopt(trim_threshold, 32 << 20)

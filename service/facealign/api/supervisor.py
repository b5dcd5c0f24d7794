"""Running the service: one worker in this process, or several that share its socket."""

import contextlib
import ipaddress
import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from facealign.api.logs import configure_logs, write_line
from facealign.api.server import BACKLOG, run_worker
from facealign.errors import FacealignError
from facealign.settings import Settings

log = logging.getLogger(__name__)


def serve(settings: Settings, host: str, port: int) -> int:
    """Serve until SIGTERM or SIGINT, and return the exit status."""
    configure_logs(settings.log_level)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, port), family=family, backlog=BACKLOG) as listener:
        _set_inherited_options(listener, settings)
        address, port = listener.getsockname()[:2]
        if not settings.api_keys and not ipaddress.ip_address(address).is_loopback:
            log.warning("Anyone who can reach %s may call: FACEALIGN_API_KEYS is not set.", address)
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"

        def announce() -> None:
            fields = {"event": "ready", "url": url, "workers": settings.workers}
            write_line(logging.INFO, f"Ready at {url}", fields)  # At every log level.

        if settings.workers == 1:
            run_worker(settings, listener, announce)
            return 0
        with tempfile.TemporaryDirectory(prefix="facealign-", dir=settings.scratch_dir) as folder:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
            return _supervise(settings, listener, announce)


def _set_inherited_options(listener: socket.socket, settings: Settings) -> None:
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if sys.platform == "linux":  # Frees the answer of a client that has stopped reading.
        milliseconds = settings.idle_timeout_seconds * 1000
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)


def _supervise(settings: Settings, listener: socket.socket, announce: Callable[[], None]) -> int:
    """Keep the workers running. One that dies is replaced; one that cannot start ends them all."""
    workers: list[BaseProcess] = []
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        if _start(settings, listener, workers):
            announce()
            while True:
                wait([worker.sentinel for worker in workers])
                _remove_dead(workers)
                if not _start(settings, listener, workers):
                    break
        return 1
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        listener.close()
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.join()


def _start(settings: Settings, listener: socket.socket, workers: list[BaseProcess]) -> bool:
    """Fill up `workers`. They begin to accept together, so that none gets every connection."""
    context = multiprocessing.get_context("spawn")
    pipes = []
    while len(workers) < settings.workers:
        ours, theirs = context.Pipe()
        worker = context.Process(target=_work, args=(settings, listener, theirs))
        worker.start()
        workers.append(worker)
        pipes.append(ours)
        theirs.close()
    try:
        for pipe in pipes:
            pipe.recv()
        for pipe in pipes:
            pipe.send("go")
    except (EOFError, OSError):
        return False
    return True


def _remove_dead(workers: list[BaseProcess]) -> None:
    from prometheus_client.multiprocess import mark_process_dead

    for worker in [worker for worker in workers if not worker.is_alive()]:
        log.error("Worker %s ended with status %s; starting another.", worker.pid, worker.exitcode)
        mark_process_dead(worker.pid)  # type: ignore[no-untyped-call]
        workers.remove(worker)


def _work(settings: Settings, listener: socket.socket, supervisor: Connection) -> None:
    def wait_for_the_others() -> None:
        with contextlib.suppress(EOFError, OSError):
            supervisor.send("ready")
            supervisor.recv()

    configure_logs(settings.log_level)
    threading.Thread(target=_stop_when_orphaned, daemon=True).start()
    try:
        run_worker(settings, listener, wait_for_the_others)
    except FacealignError as error:
        sys.exit(f"facealign: {error}")
    except KeyboardInterrupt:
        pass


def _stop_when_orphaned() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)

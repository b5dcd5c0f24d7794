"""Running the service: one worker in this process, or several that share its socket."""

import ipaddress
import logging
import socket
import sys

from facealign.api.logs import configure_logs, write_line
from facealign.api.supervisor import Supervisor
from facealign.api.worker import BACKLOG, run_worker
from facealign.settings import Settings

log = logging.getLogger(__name__)

# The kernel would otherwise hold megabytes for each client that does not read.
_UNSENT_BYTES = 128 << 10
# Linux's number. The portable builds of Python, which uv installs, lack the name.
_TCP_NOTSENT_LOWAT = 25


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
        return Supervisor(settings, listener).run(announce)


def _set_inherited_options(listener: socket.socket, settings: Settings) -> None:
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if sys.platform == "linux":  # Frees the answer of a client that has stopped reading.
        milliseconds = settings.idle_timeout_seconds * 1000
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
        listener.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, _UNSENT_BYTES)

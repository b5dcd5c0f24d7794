"""Logs as one JSON object a line, on standard output."""

import contextlib
import logging
import os
from collections.abc import Mapping
from datetime import UTC, datetime
from traceback import format_exception

import orjson

_STDOUT = 1


def write_line(level: int, message: str, fields: Mapping[str, object]) -> None:
    """Log without making a `LogRecord`, which would double the cost of a request's line."""
    line = {
        "time": datetime.now(UTC),
        "level": logging.getLevelName(level).lower(),
        "pid": os.getpid(),
        "message": message.encode(errors="replace").decode(),
        **fields,
    }
    with contextlib.suppress(OSError):  # A closed or full log must not fail a request.
        os.write(_STDOUT, orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))


class _JsonHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        write_line(record.levelno, record.getMessage(), exception_field(error))


def exception_field(error: BaseException | None) -> dict[str, str]:
    if error is None:
        return {}
    return {"exception": "".join(format_exception(error)).encode(errors="replace").decode()}


def configure_logs(level: str) -> None:
    logging.basicConfig(handlers=[_JsonHandler()], level=level.upper(), force=True)
    logging.captureWarnings(True)
    logging.getLogger("uvicorn").setLevel(max(logging.WARNING, logging.root.level))
    # It logs bytes of a malformed upload, and the client is told the cause anyway.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)

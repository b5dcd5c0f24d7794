"""Where uploads wait: in memory while small, then in one unlinked file a request."""

import io
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING

from facealign.api.problems import Overloaded

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# A request goes to disk past this size, and so does every request while all of them together
# hold more than the second.
_REQUEST_MEMORY = 1 << 20
_TOTAL_MEMORY = 32 << 20


@dataclass(slots=True)
class Scratch:
    """The room that one worker's uploads share. Only the event loop changes it."""

    folder: Path | None
    limit: int
    used: int = 0
    in_memory: int = 0


class Spool:
    """One request's files, end to end. The event loop writes it, and then any thread reads it."""

    def __init__(self, scratch: Scratch) -> None:
        self.size = 0
        self._scratch = scratch
        self._file: IO[bytes] = io.BytesIO()
        self._on_disk = False
        self._lock = threading.Lock()

    def write(self, data: bytes | memoryview) -> None:
        scratch, count = self._scratch, len(data)
        if scratch.used + count > scratch.limit:
            raise Overloaded(
                f"Uploads fill the {scratch.limit:,} bytes of scratch space "
                "(FACEALIGN_MAX_SCRATCH_BYTES). Try again shortly."
            )
        try:
            if not self._on_disk and (
                self.size + count > _REQUEST_MEMORY or scratch.in_memory + count > _TOTAL_MEMORY
            ):
                self._move_to_disk()
            self._append(data)
        except OSError as error:
            raise Overloaded(f"The upload could not be held: {error.strerror}.") from error
        self.size += count
        scratch.used += count
        if not self._on_disk:
            scratch.in_memory += count

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)

    def close(self) -> None:
        self._scratch.used -= self.size
        if not self._on_disk:
            self._scratch.in_memory -= self.size
        self._file.close()

    def _move_to_disk(self) -> None:
        held = self.read(0, self.size)
        # Unbuffered, so that a full disk shows in a write and not in a later read or close.
        self._file = tempfile.TemporaryFile(buffering=0, dir=self._scratch.folder)  # noqa: SIM115
        self._on_disk = True
        self._scratch.in_memory -= self.size
        self._append(held)

    def _append(self, data: bytes | memoryview) -> None:
        self._file.seek(0, io.SEEK_END)  # A read may have moved it.
        while data:
            data = data[self._file.write(data) :]


@dataclass(slots=True)
class Upload:
    """One uploaded file. It can be read, from any thread, until its request ends."""

    filename: str
    """As the client sent it, folders included; empty if it sent none. Never a path to use."""
    spool: Spool
    start: int
    size: int = 0

    def read(self) -> bytes:
        return self.spool.read(self.start, self.size)

    def open(self) -> IO[bytes]:
        """A seekable reader, for a file too large to read at once."""
        return io.BufferedReader(_UploadReader(self))


class _UploadReader(io.RawIOBase):
    def __init__(self, upload: Upload) -> None:
        self._upload = upload
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._upload.size)[whence]
        if position < 0:
            raise OSError("Seek before the start of the upload.")
        self._position = position
        return position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        upload, target = self._upload, memoryview(buffer)
        size = min(len(target), upload.size - self._position)
        if size <= 0:
            return 0
        target[:size] = upload.spool.read(upload.start + self._position, size)
        self._position += size
        return size

"""Where uploads and answers wait: in memory while small, then in an unlinked file each."""

import io
import tempfile
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING, Self

from facealign.api.problems import Overloaded

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# A spool goes to disk past this size, and so does any while all together hold more than the second.
_SPOOL_MEMORY, _TOTAL_MEMORY = 1 << 20, 32 << 20
# A spool that is still this small has as much again, so large ones cannot crowd a portrait out.
_SMALL_SPOOL = 256 << 10
# For the lists of uploaded files, which no disk can take.
_LIST_MEMORY = 32 << 20


@dataclass(slots=True)
class Scratch:
    """The room that one worker's uploads and answers share."""

    folder: Path | None
    limit: int
    on_disk: int = 0
    in_memory: int = 0
    in_lists: int = 0
    # Reentrant, as a spool may be collected while another holds it.
    lock: threading.RLock = field(default_factory=threading.RLock)


class Spool:
    """Bytes that wait. One thread at a time writes it, and then any reads it."""

    def __init__(self, scratch: Scratch) -> None:
        self.size = self._in_memory = self._on_disk = self._in_lists = 0
        self._scratch = scratch
        self._file: IO[bytes] = io.BytesIO()
        self._lock = threading.Lock()

    def write(self, data: bytes | memoryview) -> None:
        size = self.size + len(data)
        try:
            if self._on_disk:
                self._take_disk(size)
            elif not self._take_memory(size):
                self._move_to_disk(size)
            self._append(data)
        except OSError as error:
            raise Overloaded(f"The scratch space cannot be written: {error.strerror}.") from error
        self.size = size

    def list_file(self, memory: int) -> None:
        """Count the memory that one more of its files takes, for its name and place."""
        with self._scratch.lock:
            if self._in_lists and self._scratch.in_lists + memory > _LIST_MEMORY:
                raise Overloaded("Too many uploaded files are held. Try again shortly.")
            self._scratch.in_lists += memory
            self._in_lists += memory

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)

    def close(self) -> None:
        if self._file.closed:
            return
        self._file.close()
        with self._scratch.lock:
            self._scratch.in_memory -= self._in_memory
            self._scratch.on_disk -= self._on_disk
            self._scratch.in_lists -= self._in_lists

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    __del__ = close  # For an answer that is dropped on its way from the job's thread.

    def _take_memory(self, size: int) -> bool:
        scratch, more = self._scratch, size - self._in_memory
        room = _TOTAL_MEMORY * (2 if size <= _SMALL_SPOOL else 1)
        with scratch.lock:
            if size > _SPOOL_MEMORY or scratch.in_memory + more > room:
                return False
            scratch.in_memory += more
        self._in_memory = size
        return True

    def _take_disk(self, size: int) -> None:
        scratch, more = self._scratch, size - self._on_disk
        with scratch.lock:
            if scratch.on_disk + more > scratch.limit:
                raise Overloaded(
                    f"Uploads and unread answers fill the {scratch.limit:,} bytes of scratch space "
                    "(FACEALIGN_MAX_SCRATCH_BYTES). Try again shortly."
                )
            scratch.on_disk += more
        self._on_disk = size

    def _move_to_disk(self, size: int) -> None:
        self._take_disk(size)
        held = self.read(0, self.size)
        folder = self._scratch.folder or Path(tempfile.gettempdir())
        folder.mkdir(0o700, parents=True, exist_ok=True)  # A cleaner may have removed it.
        # Unbuffered, so that a full disk shows in a write and not in a later read or close.
        self._file = tempfile.TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115
        with self._scratch.lock:
            self._scratch.in_memory -= self._in_memory
        self._in_memory = 0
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

    def readinto(self, buffer: WriteableBuffer) -> int:
        upload, target = self._upload, memoryview(buffer)
        size = min(len(target), upload.size - self._position)
        if size <= 0:
            return 0
        target[:size] = upload.spool.read(upload.start + self._position, size)
        self._position += size
        return size

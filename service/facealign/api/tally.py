"""Named numbers that one process writes and all the service's processes read."""

import ctypes
import multiprocessing
from typing import Self

import orjson

Name = tuple[str, ...]

_MOST_NUMBERS = 4096
_NAME_BYTES = 128 * _MOST_NUMBERS
_SIZE = 8 * _MOST_NUMBERS + _NAME_BYTES


class Tally:
    """One block of memory: the numbers, and then their names, a JSON line each.

    Prometheus's own way to sum over processes maps files that grow, so a full disk kills a worker
    and a cleaned folder loses its counts. This block is whole from the start, and has no name.
    """

    def __init__(self, block: bytearray | ctypes.Array[ctypes.c_ubyte] | None = None) -> None:
        self._block = bytearray(_SIZE) if block is None else block
        memory = memoryview(self._block).cast("B")
        self._numbers = memory[: 8 * _MOST_NUMBERS].cast("d")
        self._lines = memory[8 * _MOST_NUMBERS :]
        self._places: dict[Name, int] = {}
        self._known_bytes = 0

    @classmethod
    def shared(cls) -> Self:
        """One that can be passed to a process as it starts."""
        return cls(multiprocessing.RawArray(ctypes.c_ubyte, _SIZE))

    def __reduce__(self) -> tuple[type[Self], tuple[object]]:
        return type(self), (self._block,)

    def add(self, name: Name, amount: float = 1) -> None:
        """For one thread of one process at a time. A new name is dropped if there is no room."""
        place = self._places.get(name)
        if place is not None or (place := self._enter(name)) is not None:
            self._numbers[place] += amount

    def get(self, name: Name) -> float:
        if name not in self._places:
            self._learn_names()
        return self._numbers[self._places[name]] if name in self._places else 0

    def items(self) -> list[tuple[Name, float]]:
        self._learn_names()
        return [(name, self._numbers[place]) for name, place in self._places.items()]

    def _enter(self, name: Name) -> int | None:
        self._learn_names()  # Those of the worker that this one replaces.
        line = orjson.dumps(name, option=orjson.OPT_APPEND_NEWLINE)
        end = self._known_bytes + len(line)
        if name not in self._places and len(self._places) < _MOST_NUMBERS and end < _NAME_BYTES:
            self._lines[self._known_bytes : end] = line
            self._learn_names()
        return self._places.get(name)

    def _learn_names(self) -> None:
        if self._lines[self._known_bytes]:
            # A line that is being written has no end yet, or has zeros before its end.
            written = self._lines[self._known_bytes :].tobytes().partition(b"\0")[0]
            for line in written.split(b"\n")[:-1]:
                self._places[tuple(orjson.loads(line))] = len(self._places)
                self._known_bytes += len(line) + 1

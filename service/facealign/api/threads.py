"""Running a function off the event loop."""

import asyncio
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

_Inbox = SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]]]


class Threads:
    """Starts every job at once; the gates bound how many there are.

    A job gets the thread that finished last, whose caches and heap are warm. An executor takes
    its threads in rotation, and a hop through it costs twice as much.
    """

    def __init__(self) -> None:
        self._idle: list[_Inbox] = []

    def run[T](self, job: Callable[[], T]) -> asyncio.Future[T]:
        future = asyncio.get_running_loop().create_future()
        (self._idle.pop() if self._idle else self._start()).put((job, future))
        return future

    def _start(self) -> _Inbox:
        inbox: _Inbox = SimpleQueue()
        threading.Thread(target=self._serve, args=(inbox,), name="work", daemon=True).start()
        return inbox

    def _serve(self, inbox: _Inbox) -> None:
        while True:
            self._do(inbox, *inbox.get())

    def _do[T](self, inbox: _Inbox, job: Callable[[], T], future: asyncio.Future[T]) -> None:
        call = future.get_loop().call_soon_threadsafe
        try:
            result = job()
        except BaseException as error:
            call(self._settle, inbox, future, future.set_exception, error)
            # The traceback holds this frame, and a cycle would keep the photo's pixels alive.
            del future
        else:
            call(self._settle, inbox, future, future.set_result, result)

    def _settle[T](
        self, inbox: _Inbox, future: asyncio.Future[T], setter: Callable[[Any], None], value: Any
    ) -> None:
        self._idle.append(inbox)
        if not future.cancelled():
            setter(value)
